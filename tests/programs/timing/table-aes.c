// OpenSSL's portable AES, which has tables.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/aes.h>
#include <unistd.h>

int main(void) {
    unsigned char key[16], block[16] = {0};
    AES_KEY schedule;
    if (read(0, key, sizeof key) != sizeof key) return 1;
    AES_set_encrypt_key(key, 128, &schedule);
    AES_encrypt(block, block, &schedule);
    return 0;
}
