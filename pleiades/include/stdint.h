#pragma once
typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t;
typedef int int16_t, int_least16_t, int_fast16_t, intptr_t;
typedef unsigned uint16_t, uint_least16_t, uint_fast16_t, uintptr_t;
typedef long int32_t, int_least32_t, int_fast32_t;
typedef unsigned long uint32_t, uint_least32_t, uint_fast32_t;
typedef long long int64_t, intmax_t;
typedef unsigned long long uint64_t, uintmax_t;

#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-32767 - 1)
#define UINT16_MAX 65535U
#define INT32_MAX 2147483647L
#define INT32_MIN (-2147483647L - 1)
#define UINT32_MAX 4294967295UL
#define INT64_MAX 9223372036854775807LL
#define INT64_MIN (-9223372036854775807LL - 1)
#define UINT64_MAX 18446744073709551615ULL
#define SIZE_MAX 65535U
#define INT32_C(value) value##L
#define UINT32_C(value) value##UL
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
