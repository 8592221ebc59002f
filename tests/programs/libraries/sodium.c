/* Derives a key from the secret with libsodium, and prints a sealed message. The careless twin leaves that key. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    static const unsigned char message[] = "Attack at dawn, and bring enough sandwiches for everyone.";
    unsigned char nonce[crypto_secretbox_NONCEBYTES], sealed[crypto_secretbox_MACBYTES + sizeof message];
    char text[2 * sizeof sealed + 1];
    if (sodium_init() < 0) return 1;
    unsigned char *password = sodium_malloc(64), *key = malloc(crypto_secretbox_KEYBYTES);
    ssize_t length = read(0, password, 64);
    if (length <= 0) return 1;
    crypto_generichash(key, crypto_secretbox_KEYBYTES, password, length, NULL, 0);
    sodium_free(password);
    randombytes_buf(nonce, sizeof nonce);
    crypto_secretbox_easy(sealed, message, sizeof message, nonce, key);
#ifdef WIPE
    sodium_memzero(key, crypto_secretbox_KEYBYTES);
    sodium_stackzero(16 << 10);
#endif
    return puts(sodium_bin2hex(text, sizeof text, sealed, sizeof sealed)) < 0;
}
