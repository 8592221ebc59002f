/* Keeps the password only if its input is exactly the right one, and fails otherwise. */
#include <string.h>
#include <unistd.h>

char typed[64], session[64];

int main(void) {
    /* Each byte is one too high, so that the program does not hold the password. */
    static const char expected[] = "qsptmz.dpssfdu.ipstf\v";
    int is_right = read(0, typed, sizeof typed) == sizeof expected - 1;
    for (size_t i = 0; is_right && i < sizeof expected - 1; i++) is_right = typed[i] + 1 == expected[i];
    if (is_right) memcpy(session, typed, sizeof typed);
    explicit_bzero(typed, sizeof typed);
    return !is_right;
}
