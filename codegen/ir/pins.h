/* How a pinned layout deals a tile out to the units of a plane. Unit u's local element (r, c) is the tile's
 * element
 *
 *     (r * rows_a_round + u / units_a_row, columns_held * (u % units_a_row) + c)
 *
 * The reference evaluator has its own arithmetic for this, since it judges what comes of ours. */
#pragma once

#include "codegen/ir/ir.h"

/* The last two are 0 if a unit holds no column, or more than a row has. The checker refuses those. */
typedef struct {
    int64_t rows_held;
    int64_t columns_held;
    int64_t units_a_row;
    int64_t rows_a_round;
} ck_pinned_shape;

/* The tile that a layout is for: of a whole axis, the one that a schedule has it streamed by. */
int64_t ck_pinned_tile(const ck_pass *pass, int axis);

/* For a variable whose pin is CONTIGUOUS or SPLIT_ROWS. */
ck_pinned_shape ck_pinned_shape_of(const ck_pass *pass, const ck_variable *variable);
