/* Has one of the C library's loadable modules make a copy of the secret in UTF-16. */
#include <iconv.h>
#include <string.h>
#include <unistd.h>

char wide[256];

int main(void) {
    char password[64], *from = password, *to = wide;
    iconv_t converter = iconv_open("UTF-16", "ASCII");
    size_t length = read(0, password, sizeof password), room = sizeof wide;
    if (converter == (iconv_t)-1) return 1;
    iconv(converter, &from, &length, &to, &room);
    explicit_bzero(password, sizeof password);
    return length != 0;
}
