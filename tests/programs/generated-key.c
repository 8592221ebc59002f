/* Makes its own key, and copies it into a session. With WIPE the session is erased too. */
#include <string.h>
#include <sys/random.h>

struct { int id; unsigned char key[32]; } session;

/* Its last byte is what was there before, as happens by chance. */
__attribute__((noipa)) int generate_key(unsigned char *key) { return getrandom(key, 31, 0) == 31; }

__attribute__((noipa)) void open_session(const unsigned char *key) { memcpy(session.key, key, 32); }

int main(void) {
    unsigned char key[32] = {0};
    if (!generate_key(key)) return 1;
    open_session(key);
    explicit_bzero(key, sizeof key);
#ifdef WIPE
    explicit_bzero(&session, sizeof session);
#endif
    return 0;
}
