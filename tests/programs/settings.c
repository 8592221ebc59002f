/* Reads "NAME=VALUE" lines at once, from where its argument says. It keeps them all, but with WIPE not the password. */
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

char settings[256];

static int accept_client(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7000)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 1) != 0) return -1;
    return accept(listener, NULL, NULL);
}

int main(int count, char **arguments) {
    int input = count < 2 ? 0 : strcmp(arguments[1], "tcp") ? open(arguments[1], O_RDONLY) : accept_client();
    ssize_t length = read(input, settings, sizeof settings - 1);
    static const char start[] = "user=alice\npassword=", end[] = "\nport=22\n";
    ssize_t password_length = length - strlen(start) - strlen(end);
    if (password_length <= 0 || memcmp(settings, start, strlen(start))) return 1;
#ifdef WIPE
    explicit_bzero(settings + strlen(start), password_length);
#endif
    return strcmp(settings + length - strlen(end), end) != 0;
}
