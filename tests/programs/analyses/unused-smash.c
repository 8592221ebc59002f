// Overwrites the return address of `outer`, which then never returns, or only after a switch of stacks.
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noipa)) static void

static jmp_buf back;
static ucontext_t first, second;
static char second_stack[1 << 16];
static const char *how;

NOINLINE inner(void *volatile *slot) {
    *slot = (void *)0x41414141;
    if (!strcmp(how, "exit")) _exit(0);
    if (!strcmp(how, "trap")) __builtin_trap();
    if (!strcmp(how, "jump")) longjmp(back, 1);
}

NOINLINE outer(void) {
    if (!strcmp(how, "switch")) swapcontext(&second, &first);
    inner((void **)__builtin_frame_address(0) + 1);
    __asm__ volatile("");
}

NOINLINE coroutine(void) { outer(), _exit(0); }

int main(int count, char **arguments) {
    how = arguments[1];
    if (!strcmp(how, "switch")) {
        getcontext(&second), second.uc_stack = (stack_t){second_stack, 0, sizeof second_stack};
        makecontext(&second, coroutine, 0), swapcontext(&first, &second), swapcontext(&first, &second);
    } else if (!setjmp(back))
        outer();
}
