/* Where a load, a store or a shuffle finds its elements. A shuffle is a load from a tile. The dimensions
 * whose indices lack the vector axis give a row: its address and whether it exists are worked out ahead of
 * the inner loop. The rest are a window, whose lanes are adjacent in memory, or else are gathered or reached
 * lane by lane. */
#pragma once

#include "codegen/cpu/emit.h"

typedef struct {
    const ck_node *index; /* NULL for the place along `axis` */
    int axis;
    const char *size; /* NULL if every index is within it */
    int piece_count;
    const char *piece_sizes[CK_MAX_RANK];
    const char *strides[CK_MAX_RANK];
} ck_cpu_dimension;

typedef struct {
    const char *name;
    const char *base;
    ck_dtype element_type; /* as the prelude's loads know it */
    int dimension_count;
    ck_cpu_dimension dimensions[CK_MAX_AXES];
    ck_axes axes;
    bool may_read_past; /* spare lanes, since it lies in the workspace */

    const char *row;
    const char *row_exists; /* NULL if it always does */
    int varying_count;
    const ck_cpu_dimension *varying[CK_MAX_AXES];
} ck_cpu_access;

/* The offset of an element within a row, and whether it exists (NULL if it always does). */
typedef struct {
    const char *offset;
    const char *exists;
} ck_cpu_offset;

typedef struct {
    const char *address;
    const char *lanes; /* "low, high" */
} ck_cpu_window;

static inline const char *ck_cpu_both(const ck_cpu_nest *nest, const char *left, const char *right)
{
    if (!left || !right)
        return left ? left : right;
    return CK_CPU_SPELL(nest, "%s && %s", left, right);
}

static inline bool ck_cpu_allows(const ck_cpu_nest *nest, ck_fast_path_id id)
{
    return ck_target_allows(nest->emitter->pass->target, id);
}

/* At place 0 of the vector axis. */
const char *ck_cpu_start_of(ck_cpu_nest *nest, const ck_cpu_dimension *along);
/* Dimensions whose indices have one of `lane_axes` are left to the caller. */
void ck_cpu_find_row(ck_cpu_nest *nest, const ck_node *node, ck_axes lane_axes, ck_cpu_access *to);
/* How far one index rises from lane to lane, if no other changes; else 0. */
int64_t ck_cpu_lane_step(const ck_cpu_nest *nest, const ck_cpu_access *to);
bool ck_cpu_has_adjacent_lanes(const ck_cpu_nest *nest, const ck_cpu_access *to);
ck_cpu_window ck_cpu_find_window(ck_cpu_nest *nest, const ck_cpu_access *to);
ck_cpu_offset ck_cpu_find_lane(ck_cpu_nest *nest, const ck_cpu_access *to);
void ck_cpu_report_lanes(const ck_cpu_nest *nest, const ck_cpu_access *to);
