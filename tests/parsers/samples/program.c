// Has one of each thing that the readers of DWARF and BTF look for.
typedef const volatile unsigned long word;
enum state { RUNNING, STOPPED };
struct list { struct list *next, *prev; };
struct task {
    enum state state;
    word flags : 3;
    struct list tasks;
    union { struct { int pid; }; char name[4][4]; };
    int (*handler)(struct task *);
} first_task;
struct orc_entry { short sp_offset, bp_offset; unsigned sp_reg : 4, bp_reg : 4, type : 3; } entry;
static _Atomic int calls;

static inline __attribute__((always_inline)) int mix(int value) {
    volatile char key[16] = {value};
    return key[calls] * 31;
}

__attribute__((noinline)) int work(int value, double scale) {
    static float total;
    for (int index = 0; index < value; index++) total += scale * mix(index);
    return total + first_task.handler(&first_task);
}

int main(void) { return work(calls, 2); }
