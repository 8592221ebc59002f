/* Copies a secret about, as letters on the serial line tell it to. It is a PC's kernel, or a mote's firmware. */
#ifdef __AVR__
#include <avr/io.h>

static void start(void) { UBRR0L = 47 /* 9,600 baud */, UCSR0B = _BV(RXEN0); }
static char has_byte(void) { return UCSR0A & _BV(RXC0); }
static char take_byte(void) { return UDR0; }
#else
_Alignas(4096) char stack[4096];
__asm__(".text\n.globl _start\n_start: lea stack+4096(%rip), %rsp\n call main");

static char in(unsigned short port) {
    char byte;
    __asm__ volatile("in %1, %0" : "=a"(byte) : "d"(port));
    return byte;
}

static void start(void) {}
static char has_byte(void) { return in(0x3fd) & 1; }
static char take_byte(void) { return in(0x3f8); }
#endif

static char get(void) {
    while (!has_byte())
        for (volatile int pause = 0; pause < 50; pause++) {}
    return take_byte();
}

enum { LENGTH = 8 };

/* The rest of each stays clean, which keeps the copies apart. */
volatile char secret[32], early[32], busy[32], late[32];

#define COPIER(name, to) \
    void __attribute__((noinline)) name(void) { for (int i = 0; i < LENGTH; i++) to[i] = secret[i]; }

COPIER(copy_early, early)
COPIER(copy_early_again, early)
COPIER(copy_busy, busy)
COPIER(copy_busy_again, busy)
COPIER(copy_late, late)

void __attribute__((noinline)) read_secret(void) {
    for (int i = 0; i < LENGTH; i++) secret[i] = get();
}

int main(void) {
    start();
    for (;;) switch (get()) {
    case 'r': read_secret(); break;
    case 'e': copy_early(); break;
    case 'w': for (int i = 0; i < LENGTH; i++) early[i] = 0; break;
    case 'a': copy_early_again(); break;
    case 'l': copy_late(); break;
    case 'b':
        copy_busy();
        /* 80,000 stores, none of which changes a byte. */
        for (int round = 0; round < 10000; round++) copy_busy_again();
    }
}
