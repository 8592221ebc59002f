/* Prints an HMAC under the secret. The careless twin leaves OpenSSL's context, which holds the keyed states. */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    unsigned char key[64], tag[32];
    size_t tag_length;
    OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string("digest", "SHA256", 6), OSSL_PARAM_END};
    EVP_MAC_CTX *context = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, "HMAC", NULL));
    ssize_t length = read(0, key, sizeof key);
    int is_done = length > 0 && EVP_MAC_init(context, key, length, digest) &&
                  EVP_MAC_update(context, (const unsigned char *)"message", 7) &&
                  EVP_MAC_final(context, tag, &tag_length, sizeof tag);
    OPENSSL_cleanse(key, sizeof key);
    if (!is_done) return 1;
#ifdef WIPE
    EVP_MAC_CTX_free(context);
#endif
    for (size_t i = 0; i < tag_length; i++) printf("%02x", tag[i]);
    return puts("") < 0;
}
