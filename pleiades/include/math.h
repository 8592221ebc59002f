/* sqrt, fabs, floor, ceil, round, sin, cos, tan, exp, log, pow, atan2 and fmod are built into the compiler. */
#pragma once
#define M_PI 3.14159265358979323846
#define sqrtf sqrt
#define fabsf fabs
#define floorf floor
#define ceilf ceil
#define roundf round
#define sinf sin
#define cosf cos
#define tanf tan
#define fmodf fmod
#define expf exp
#define logf log
#define powf pow
#define atan2f atan2
