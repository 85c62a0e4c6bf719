/* Random descriptions of floats that can be differentiated: formulas, loops that add, masks, scans, windows,
 * gathers, broadcasts and a second pass. Every value stays near 1 in size, so finite differences are good. */
#pragma once

#include "tests/support/slopes.h"

ck_gradient_call ck_random_smooth_make(ck_arena *arena, uint64_t seed);
