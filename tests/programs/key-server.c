/* Takes a key over TCP on loopback, and keeps it. */
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

static char key[64];

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7000), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 1) != 0)
        return 1;
    int client = accept(listener, NULL, NULL);
    return recv(client, key, sizeof key, MSG_WAITALL) <= 0;
}
