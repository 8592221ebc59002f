// Built without unwind tables and without frame pointers, as busybox is.
#include <unistd.h>

__attribute__((noinline)) static int inner(int count) {
    volatile int variable_length[count];
    variable_length[0] = getppid();
    return variable_length[0] + count;
}

int without_tables(int count) {
    volatile int sum[8] = {0};
    for (int index = 1; index < count; index++) sum[index % 8] += inner(index);
    return sum[1];
}
