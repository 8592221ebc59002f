/* many COUNT LENGTH [fresh]: `known` leaves COUNT copies of LENGTH bytes of the secret, and `fresh` one amid them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char password[32];

__attribute__((noipa)) void known(char *to, int length) { memcpy(to, password, length); __asm__ volatile(""); }
__attribute__((noipa)) void fresh(char *to, int length) { memcpy(to, password, length); __asm__ volatile(""); }

int main(int count, char **arguments) {
    long copies = atol(arguments[1]);
    char *all = aligned_alloc(32, 32 * copies);
    if (read(0, password, 24) <= 0) return 1;
    for (long i = 0; i < copies; i++) (count > 3 && i == copies / 2 + 1 ? fresh : known)(all + 32 * i, atoi(arguments[2]));
    explicit_bzero(password, sizeof password);
    return 0;
}
