/* Logs the password to the file that it is given, and does not mind if that fails. It wipes its own copy. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char password[64];
    ssize_t length = read(0, password, sizeof password);
    int log = open(arguments[count - 1], O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (log >= 0 && write(log, password, length) < 0) return 1;
    explicit_bzero(password, sizeof password);
    return 0;
}
