#pragma once
#define static_assert _Static_assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define __assert_text(line) #line
#define __assert_place(line) __FILE__ ":" __assert_text(line)
#define assert(condition) \
    ((condition) ? (void)0 : (printf("pleiades: %s: assertion failed\n", __assert_place(__LINE__)), exit(1)))
#endif
