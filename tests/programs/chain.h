/* The parts of the programs that audit_generated.rs makes. Each conversion returns the length of what it wrote. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define SIZE 256
#define CONVERSION(name) KEEP size_t by_##name(volatile byte *out, const byte *in, size_t length)
#define EACH_BYTE for (size_t at = 0; at < length; at++)

typedef unsigned char byte;

CONVERSION(copy) {
    memcpy((byte *)out, in, length);
    return length;
}

CONVERSION(bytewise) {
    EACH_BYTE out[at] = in[at];
    return length;
}

CONVERSION(reverse) {
    EACH_BYTE out[at] = in[length - 1 - at];
    return length;
}

CONVERSION(mask) {
    EACH_BYTE out[at] = in[at] ^ (0x85 + 7 * at % 64);
    return length;
}

CONVERSION(hex) {
    EACH_BYTE out[2 * at] = "0123456789abcdef"[in[at] >> 4], out[2 * at + 1] = "0123456789abcdef"[in[at] & 15];
    return 2 * length;
}

CONVERSION(base64) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t count = (8 * length + 5) / 6;
    for (size_t digit = 0; digit < count; digit++) {
        size_t at = 6 * digit / 8;
        out[digit] = digits[(in[at] << 8 | (at + 1 < length ? in[at + 1] : 0)) >> (10 - 6 * digit % 8) & 63];
    }
    return count;
}

CONVERSION(widen) {
    EACH_BYTE out[2 * at] = in[at], out[2 * at + 1] = 0;
    return 2 * length;
}

/* These two copy by control flow alone. */
CONVERSION(search) {
    EACH_BYTE for (out[at] = 0; out[at] != in[at];) out[at]++;
    return length;
}

CONVERSION(branches) {
    EACH_BYTE {
        out[at] = 0;
        for (int bit = 0; bit < 8; bit++)
            if (in[at] >> bit & 1) out[at] |= 1 << bit;
    }
    return length;
}

KEEP byte *map(void) {
    return mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

KEEP void fill(byte *place, size_t length) {
    memset(place, 'x', length);
}

KEEP void reuse_heap(void) {
    fill(malloc(SIZE), SIZE);
}

KEEP void reuse_pages(void) {
    for (int count = 0; count < 64; count++) fill(map(), SIZE);
}

KEEP void reuse_stack(void) {
    byte text[4 * SIZE];
    fill(text, sizeof text);
}

KEEP void burn_stack(void) {
    byte stack[16 * SIZE];
    explicit_bzero(stack, sizeof stack);
}

KEEP void print(const byte *text, size_t length) {
    if (write(1, text, length) < 0) exit(1);
}

void enter0(const byte *in, size_t length);

int main(void) {
    static byte secret[24];
    if (read(0, secret, sizeof secret) != sizeof secret) return 1;
    enter0(secret, sizeof secret);
    explicit_bzero(secret, sizeof secret);
    return 0;
}
