/* Which tiles are kept in the workspace, and where. Every other tile value is worked out inside the loops of
 * whatever reads it, which is how elementwise work fuses. A value is kept when it is not elementwise, when a
 * dot, a shuffle or a transpose needs it in memory, when what it reads changes before its last use, or when
 * it is costly and would be worked out more than once. Scalars are always kept, as C variables. */
#pragma once

#include "codegen/cpu/order.h"
#include "codegen/misfit.h"

enum {
    CK_CPU_PANEL_COLUMNS = 16,          /* as in prelude/cpu_move.h */
    CK_CPU_WORKSPACE_LIMIT = 256 << 20, /* bytes for each thread */
};

typedef struct ck_cpu_tile {
    const char *name; /* given when it is declared */
    ck_dtype type;
    ck_axes axes;
    int inner_axis;
    int64_t strides[CK_MAX_AXES];
    /* Not 0 for the right operand of a wide product, which is cut along the inner axis into panels. */
    int64_t panel_stride;
    int64_t spare_start; /* a SORT's tile has room to work in, from this element on */

    bool lasts;       /* from cube to cube; see lasting.c */
    ck_axes followed; /* by one that does */
    /* A product that reads this LOAD where it lies, whenever the named condition holds; or NULL. */
    const ck_cpu_product *reader_in_place;
    const char *is_in_place;

    int64_t offset_bytes;
    int64_t bytes;
    int first_position; /* tiles whose lives do not meet may share memory */
    int last_position;
    struct ck_cpu_tile *next; /* at the next higher offset */
} ck_cpu_tile;

typedef struct {
    ck_cpu_tile **of_node;     /* NULL for a value that is not kept */
    ck_cpu_tile **of_variable; /* never NULL for one that is declared */
    ck_cpu_tile **words_of;    /* by node: where a blocked product packs its operands for an instruction */
    ck_cpu_tile *lasting;      /* a list */
    int64_t workspace_bytes;
} ck_cpu_storage;

/* False when the tiles need more than the limit; `largest` then has those to blame. */
bool ck_cpu_storage_plan(const ck_pass *pass, const ck_cpu_order *order, ck_cpu_storage *storage,
                         ck_largest_buffers *largest);

/* By node: the axes whose tiles a value depends on. All of them, if it depends on anything else that changes
 * during a launch. It is in lasting.c. */
ck_axes *ck_cpu_find_followed_axes(const ck_pass *pass);

/* Where a value can be read from: its own tile, or its variable's. NULL if it must be worked out. */
ck_cpu_tile *ck_cpu_tile_of(const ck_cpu_storage *storage, const ck_node *node);

/* A tile that is not cut into panels can be addressed as though it were. */
static inline int64_t ck_cpu_panel_stride(const ck_cpu_tile *tile)
{
    return tile->panel_stride ? tile->panel_stride : CK_CPU_PANEL_COLUMNS;
}

/* The type of an element in a vector or a tile: bools are 32-bit masks, and narrow floats are their bits. */
ck_dtype ck_cpu_carrier(ck_dtype type);
