// Loses blocks from call stacks that look alike: each has the same top, and the same innermost call.
#include <alloca.h>
#include <stdlib.h>

#define APART __attribute__((noipa))

static char *goal;

// Its frame reaches down to the same address from any caller, and leaves the frames of earlier calls as they were.
APART static void allocate(void) {
    char *volatile room = alloca((char *)__builtin_frame_address(0) - goal);
    void *volatile block = malloc(1);
    block = room = 0;
}

APART static int lost_from_one(void) {
    allocate();
    return 1;
}

APART static int lost_from_its_twin(void) {
    allocate();
    return 2;
}

APART static int lost_from_further_down(void) {
    volatile char padding[512];
    padding[0] = 3;
    allocate();
    return padding[0];
}

int main(void) {
    static int (*const callers[])(void) = {lost_from_one, lost_from_its_twin, lost_from_further_down};
    goal = (char *)__builtin_frame_address(0) - 2048;
    // Each follows each, and the three are called 100, 200 and 400 times.
    for (int round = 0; round < 100; round++)
        for (const char *turn = round % 2 ? "0112222" : "2021221"; *turn; turn++)
            callers[*turn - '0']();
}
