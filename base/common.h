/* Small things that every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CK_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CK_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Declares a variable that type_release() frees on every way out of its block. */
#define CK_AUTO(type) __attribute__((cleanup(type##_release))) type

static inline int64_t ck_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ck_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a count that is not negative and a positive divisor. */
static inline int64_t ck_divide_up(int64_t count, int64_t divisor)
{
    return count / divisor + (count % divisor != 0);
}

static inline int64_t ck_round_up(int64_t count, int64_t multiple)
{
    return ck_divide_up(count, multiple) * multiple;
}
