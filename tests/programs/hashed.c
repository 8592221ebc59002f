/* Hashes a password, as a login does, and then makes and wipes copies of it. */
#include <crypt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct crypt_data state;
char password[64], brief[64], late[64];

static void report(const char *stage) {
    puts(stage);
    usleep(20000);
}

int main(void) {
    puts("ready");
    ssize_t length = read(0, password, sizeof password - 1) - 1;
    password[length] = 0;
    crypt_r(password, "$6$salt", &state);
    memcpy(brief, password, length);
    report("hashed");
    explicit_bzero(&state, sizeof state);
    memcpy(late, password, length);
    explicit_bzero(brief, sizeof brief);
    explicit_bzero(password, sizeof password);
    report("wiped");
    pause();
}
