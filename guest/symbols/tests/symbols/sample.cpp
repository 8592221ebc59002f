// Has a method, a template, an inlined function and a static local variable.
#include <cstdio>

namespace vault {
struct Cipher {
    int key;
    int encrypt(int block);
};

template <typename T> __attribute__((noinline)) T twice(T value) { return value + value; }

static inline __attribute__((always_inline)) int mix(int value) {
    std::printf("%d\n", value);
    return value * 31;
}

__attribute__((noinline)) int Cipher::encrypt(int block) {
    static volatile int calls;
    calls = calls + 1;
    return mix(block) ^ twice(key);
}
}  // namespace vault

int main(int count, char **) { return vault::Cipher{count}.encrypt(count) + vault::mix(count); }
