/* What is known of a value over a *run*: a stretch of a tile's places along one axis, whose length is a power
 * of two and whose start within the tile is a multiple of that. With k tiled at 256:
 *
 *     value                 its multiple    is steady for
 *     k                     256             1
 *     32 * part + k         32              1
 *     scales[n, k // 48]    1               16
 *     (k + 1) // 32         1               1
 *
 * Both need ranges, and a low answer only means that no proof was found. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    CK_LONGEST_RUN = 256
};

/* A power of two, up to CK_LONGEST_RUN, that divides the value wherever `axes` are at their tiles' first
 * places. */
int ck_multiple_at_start(const ck_pass *pass, const ck_node *value, ck_axes axes);

/* The longest run, up to CK_LONGEST_RUN, all along which the value stays the same. */
int ck_steady_places(const ck_pass *pass, const ck_node *value, int axis);
