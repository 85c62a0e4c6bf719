#pragma once

#include "codegen/ir/ir.h"

/* For the pass's first filter with channels, if it has one: sets the tiles of its axes. Both lists are by
 * axis, and `bounds` has the most places of each. */
void ck_find_filter_tiles(const ck_pass *pass, const int64_t *bounds, int64_t *tiles);
