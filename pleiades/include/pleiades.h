/* The Pleiades language. Its functions are built into the compiler: see docs/pleiades.md. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct __node node;
typedef struct __nodeset nodeset;

typedef unsigned char boolean;
#define TRUE 1
#define FALSE 0

/* Its initialiser names the channel, and it holds the reading that `wait` took last. */
typedef int __attribute__((__sensor)) sensor;
enum { LIGHT = 1, TEMPERATURE = 1, MICROPHONE, ACCEL_X, ACCEL_Y, MAG_X, MAG_Y };

/* It holds its period, in milliseconds. */
typedef unsigned long timer;
