/* Encrypts a message with OpenSSL under the secret, and prints it. The careless twin leaves the key schedule. */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static const unsigned char message[] = "Attack at dawn, and bring enough sandwiches for everyone.", nonce[16] = {1};
    unsigned char key[32] = {0}, sealed[128];
    int length, rest;
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    if (read(0, key, sizeof key) <= 0) return 1;
    int is_done = EVP_EncryptInit_ex(context, EVP_get_cipherbyname(arguments[count - 1]), NULL, key, nonce) &&
                  EVP_EncryptUpdate(context, sealed, &length, message, sizeof message) &&
                  EVP_EncryptFinal_ex(context, sealed + length, &rest);
    OPENSSL_cleanse(key, sizeof key);
    if (!is_done) return 1;
#ifdef WIPE
    EVP_CIPHER_CTX_free(context);
#endif
    for (int i = 0; i < length + rest; i++) printf("%02x", sealed[i]);
    return puts("") < 0;
}
