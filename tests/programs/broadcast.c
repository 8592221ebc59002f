/* Sends a line to the whole network, where nothing answers it. */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    char line[64];
    int out = socket(AF_INET, SOCK_DGRAM, 0), on = 1;
    struct sockaddr_in all = {AF_INET, htons(9), {inet_addr("10.0.2.255")}};
    setsockopt(out, SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
    puts("ready");
    ssize_t length = read(0, line, sizeof line);
    if (sendto(out, line, length, 0, (struct sockaddr *)&all, sizeof all) == length) puts("sent");
}
