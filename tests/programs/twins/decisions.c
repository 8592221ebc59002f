/* Each argument selects something that the secret decides, without being computed from it. The secret is wiped. */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static unsigned char password[64];
static ssize_t length;
char message[256];
const char *chosen[128];
volatile int bits[512];
struct timespec times[8];
unsigned char nonce[64];
static const char *const words[16] = {"abandon", "ability", "able",    "about",  "above",  "absent",  "absorb",   "abstract",
                                      "absurd",  "abuse",   "access",  "accident", "account", "accuse", "achieve", "acid"};

/* Takes as long as the secret says. */
static void dawdle(void) {
    for (ssize_t i = 0; i < length; i++)
        for (volatile int turn = 0; turn < 100 * password[i]; turn++) {}
}

static void choose_messages(void) {
    static const char *const verdicts[] = {"This password is weak, so choose a longer one. ", "Fair enough. ", "Good. "};
    if (password[0] & 1) strcpy(message, "The first character of this password is an odd one. ");
    else snprintf(message, sizeof message, "This password has %zd characters, and starts evenly. ", length);
    strcat(message, verdicts[password[1] % 3]);
    puts(message);
}

static void spell(int descriptor) {
    for (ssize_t i = 0; i < length; i++) dprintf(descriptor, "%s %s ", words[password[i] >> 4], words[password[i] & 15]);
}

static void keep_pointers(void) {
    for (ssize_t i = 0; i < length; i++) chosen[i] = words[password[i] & 15];
}

static void keep_wide_bits(void) {
    for (ssize_t i = 0; i < 8 * length; i++)
        if (password[i / 8] >> i % 8 & 1) bits[i] = 1;
}

static void scatter(void) {
    for (ssize_t i = 0; i < length; i++) {
        volatile unsigned char *node = calloc(1, 200);
        for (int bit = 1; bit < 256; bit <<= 1)
            if (password[i] & bit) *node |= bit;
    }
}

int main(int count, char **arguments) {
    const char *mode = arguments[count - 1];
    length = read(0, password, sizeof password) - 1;
    if (!strcmp(mode, "messages")) choose_messages();
    if (!strcmp(mode, "clock")) {
        dawdle();
        for (int i = 0; i < 8; i++) clock_gettime(CLOCK_REALTIME, times + i), usleep(300000);
        if (getrandom(nonce, sizeof nonce, 0) < 0) return 1;
    }
    if (!strcmp(mode, "pointers")) keep_pointers();
    if (!strcmp(mode, "wide-bits")) keep_wide_bits();
    if (!strcmp(mode, "scattered")) scatter();
    if (!strcmp(mode, "file")) spell(creat("/tmp/phrase", 0600));
    if (!strcmp(mode, "print")) spell(1);
    if (!strcmp(mode, "child")) {
        if (fork() == 0) keep_wide_bits();
        else wait(0);
    }
    explicit_bzero(password, sizeof password);
    return 0;
}
