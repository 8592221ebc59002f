/* Hashes a secret, keeps the hash and wipes the secret. With an argument, it makes a key and keeps that instead. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

unsigned char secret[64], hash[16], key[32];

int main(int count, char **arguments) {
#ifdef LOADED
    void *library = dlopen(LOADED, RTLD_NOW);
    int (*make_key)(unsigned char *, size_t) = dlsym(library, "make_key");
    int (*digest)(const unsigned char *, size_t, unsigned char *) = dlsym(library, "digest");
#else
    int make_key(unsigned char *, size_t), digest(const unsigned char *, size_t, unsigned char *);
#endif
    if (count > 1) return make_key(key, sizeof key) || digest(secret, 7, hash);
    int status = digest(secret, read(0, secret, sizeof secret), hash);
    explicit_bzero(secret, sizeof secret);
    return status;
}
