/* What a compiled program and the runtime know of each other. The compiler writes config.h and program.c. */
#pragma once
#include "config.h"

typedef unsigned char pl_byte;

/* A mote's place in the topology, from 1. NULL is 0. */
typedef pl_byte pl_node;
enum { PL_FIRST_MOTE = 1 };

typedef struct {
    pl_byte bits[PL_SET_BYTES];
} pl_set;

typedef struct {
    pl_set members;
    pl_node cursor; /* what get_first or get_next returned last */
} pl_nodeset;

enum { PL_NO_LOCK = 0xff, PL_NOWHERE = 0xffff };

/* The output lock is the first of every cfor. */
enum { PL_OUTPUT_LOCK };

/* Where a node-local variable's value comes from. Values below these are channels of the ADC. */
enum { PL_MEMORY = 8, PL_UNRELIABLE, PL_CLOCK };

struct pl_nodelocal {
    void *address;
    unsigned size;
    const void *fallback; /* its `default`, if it has one */
    pl_byte source;
};

/* Room for the value that a node-local variable had before an iteration of that module and level first wrote it. */
struct pl_undo {
    pl_byte variable, module, level;
    void *value;
};

/* How an iteration comes by a central variable. A frame holds a loose one twice: as it is, and as it was at the fork. */
enum { PL_PRIVATE, PL_COPIED, PL_LOCKED, PL_LOOSE };

/* A unit of one byte, whose bits merge one by one. */
enum { PL_BITS = 0xff };

struct pl_central {
    void *address;
    unsigned size;
    unsigned offset, parent_offset; /* in the frames of the thread and of its coordinator */
    pl_byte sharing, lock;
    const __flash pl_byte *units; /* the sizes of the parts of a loose one that merge as one, up to a 0, and again */
};

/* The code of a thread: a module, or the body of a cfor, whose first variable is the one that it iterates with. */
struct pl_task {
    const __flash char *place;
    const __flash struct pl_central *variables;
    pl_byte variable_count;
    unsigned entry;
    pl_byte tolerated_percent;
    pl_byte stays_home; /* an iteration touches no mote but its own */
    pl_byte lock_count;
    const __flash pl_byte *lock_levels; /* the level of the thread that has each lock without asking */
};

enum { PL_READ = 1, PL_WRITE = 2 };

/* A `variable@node` of a nodecut. */
struct pl_reference {
    const __flash char *place;
    pl_byte variable;
    unsigned node_offset; /* in the frame */
    pl_byte mode;
    pl_byte lock; /* the first of PL_STRIPES */
};

/* A lock's number, and whether it is wanted for writing. */
enum { PL_EXCLUSIVE = 0x80 };

enum { PL_CHEAPEST_MOTE, PL_ON_FIRST_MOTE };

struct pl_nodecut {
    void (*run)(void);
    pl_byte task;
    pl_byte placement;
    pl_byte trips_to_first_mote; /* to print, and to go on there */
    const __flash pl_byte *live; /* a bit for each variable of the task */
    const __flash struct pl_reference *references;
    pl_byte reference_count;
    const __flash pl_byte *locks;
    pl_byte lock_count;
};

/* Who may use a slot: any thread, a child of the thread in `parent`, or the iteration for this mote. */
enum { PL_FOR_ANY, PL_FOR_CHILD, PL_FOR_OWN };

/* A coordinator's knowledge of one iteration. */
struct pl_child {
    pl_byte state, attempt, wanted;
    pl_node host;
};

struct pl_lock {
    pl_set holders;
    pl_byte is_exclusive;
};

/* Room for one thread on each mote. */
struct pl_slot {
    pl_byte module, level, use, parent;
    pl_byte *frame;
    struct pl_child *children;
    struct pl_lock *locks;
};

struct pl_mote {
    unsigned id;
    long x, y;
    pl_set neighbors;
    pl_byte hops[PL_MOTES];
};

extern const __flash struct pl_mote pl_motes[];
extern const __flash struct pl_nodelocal pl_nodelocals[];
extern const __flash struct pl_undo pl_undos[];
extern const __flash struct pl_task pl_tasks[]; /* the modules come first */
extern const __flash struct pl_nodecut pl_nodecuts[];
extern const __flash struct pl_slot pl_slots[];

/* A nodecut ends with one of these. */
void pl_continue_at(unsigned nodecut);
void pl_sleep(unsigned long period, unsigned nodecut);
void pl_cfor(pl_byte task, pl_nodeset nodes, unsigned nodecut);
void pl_end(void);
void pl_break(void);

/* The value of the running nodecut's reference. They do not return if it cannot be had. */
void *pl_read(pl_byte reference);
void *pl_write(pl_byte reference);
#define PL_GET(variable, reference) (*(__typeof__(variable) *)pl_read(reference))
#define PL_PUT(variable, reference) (*(__typeof__(variable) *)pl_write(reference))

#define PL_TEXT(text) ({ static const __flash char pl_text[] = text; pl_text; })
int pl_printf(const __flash char *format, ...);
int pl_snprintf(char *buffer, unsigned size, const __flash char *format, ...);
void pl_exit(int status) __attribute__((noreturn));
void pl_check_stack(const __flash char *place);

#define PL_CLEAR(variable) __builtin_memset(&(variable), 0, sizeof(variable))
#define PL_EMPTY_NODESET ((pl_nodeset){})

pl_nodeset pl_get_network_nodes(void);
pl_nodeset pl_get_neighbors(pl_node node);
pl_nodeset pl_with(pl_node node, pl_nodeset set);
pl_nodeset pl_without(pl_node node, pl_nodeset set);
pl_nodeset pl_add_node(pl_node node, pl_nodeset *set);
pl_nodeset pl_remove_node(pl_node node, pl_nodeset *set);
pl_node pl_first(pl_nodeset set);
pl_node pl_get_first(pl_nodeset *set);
pl_node pl_get_next(pl_nodeset *set);
int pl_member(pl_node node, pl_nodeset set);
int pl_count_nodes(pl_nodeset set);
int pl_node_id(pl_node node);
pl_node pl_node_with_id(unsigned id);
int pl_hop_count(pl_node from, pl_node to);
long pl_node_x(pl_node node);
long pl_node_y(pl_node node);

/* avr-libc's, under names that leave the usual ones to the program. */
#define PL_MATH(name, ...) float pl_##name(__VA_ARGS__) __asm__(#name)
PL_MATH(sqrt, float);
PL_MATH(fabs, float);
PL_MATH(floor, float);
PL_MATH(ceil, float);
PL_MATH(round, float);
PL_MATH(sin, float);
PL_MATH(cos, float);
PL_MATH(tan, float);
PL_MATH(exp, float);
PL_MATH(log, float);
PL_MATH(pow, float, float);
PL_MATH(atan2, float, float);
PL_MATH(fmod, float, float);
