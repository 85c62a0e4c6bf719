/* Loads and stores whose tensor is contiguous along another axis than their tile. See prelude/cpu_move.h. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"

enum {
    SHORTEST_SIDE = 8
};

/* Whether the elements that exist are a box of the tile. The lanes' side of it starts at place 0. */
static bool is_a_box(const ck_pass *pass, const ck_node *access, int inner)
{
    CK_EACH_AXIS (axis, access->axes) {
        ck_motion motion = ck_course_of(access, axis).motion;
        if (motion == CK_MOTION_STRETCHED || motion == CK_MOTION_SCATTERED)
            return false;
    }
    for (int at = 0; at < access->tensor->rank; at++) {
        const ck_node *index = access->operands[at];
        if (!index->axes || ck_access_is_within(pass, access, at))
            continue;
        int axis = ck_axes_first(index->axes);
        if (ck_axes_count(index->axes) > 1 || !ck_course_is_window(ck_course_of(access, axis)) ||
            (axis == inner && index->range.low < 0))
            return false;
    }
    return true;
}

int ck_cpu_list_outwards(const ck_node *access, ck_axes among, int first, int *axes)
{
    int rank = access->tensor->rank;
    int densest = ck_course_of(access, first).dimension;
    ck_axes left = among & ~ck_axis_bit(first);
    int count = 0;
    axes[count++] = first;
    for (int back = 0; back < rank; back++) {
        const ck_node *index = access->operands[(densest - back + rank) % rank];
        CK_EACH_AXIS (axis, index->axes & left)
            axes[count++] = axis;
        left &= ~index->axes;
    }
    /* A store repeats its value along any others. */
    CK_EACH_AXIS (axis, left)
        axes[count++] = axis;
    return count;
}

/* The places that are adjacent in a tensor with no gaps: a short axis is taken to span its dimension, and
 * leads on to the next. */
static int64_t likely_run(const ck_pass *pass, const ck_node *access, int inner, int across)
{
    int axes[CK_MAX_AXES];
    int count = ck_cpu_list_outwards(access, access->axes, across, axes);
    int64_t run = 1;
    for (int at = 0; at < count && axes[at] != inner && run < SHORTEST_SIDE; at++) {
        run *= ck_cpu_places(pass, axes[at]);
        if (run == 1)
            break;
    }
    return run;
}

int ck_cpu_transposed_axis(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node)
{
    if ((node->op != CK_OP_LOAD && node->op != CK_OP_STORE) || ck_axes_count(node->axes) < 2 ||
        ck_axes_count(node->axes) > CK_MAX_RANK || node->mask ||
        !ck_target_allows(pass->target, CK_FAST_TRANSPOSE))
        return CK_CPU_NO_AXIS;
    const ck_tensor *tensor = node->tensor;
    int inner = ck_cpu_innermost(order, node->axes);
    if (tensor->type == CK_BOOL || ck_dtypes[tensor->type].bytes > 4 || ck_cpu_is_contiguous(node, inner) ||
        ck_cpu_places(pass, inner) < SHORTEST_SIDE || !is_a_box(pass, node, inner) ||
        (node->op == CK_OP_STORE && node->operands[tensor->rank]->axes != node->axes))
        return CK_CPU_NO_AXIS;
    CK_EACH_AXIS (axis, node->axes) {
        if (ck_contiguous_dimension(node, axis) >= 0 && likely_run(pass, node, inner, axis) >= SHORTEST_SIDE)
            return axis;
    }
    return CK_CPU_NO_AXIS;
}

/* The places of one axis whose elements exist. */
typedef struct {
    const char *low;
    const char *count;
    bool may_be_cut;
} side;

static side find_side(ck_cpu_nest *nest, const ck_node *access, int axis)
{
    ck_cpu_emitter *emitter = nest->emitter;
    side found = {"0", emitter->spans[axis].count, false};
    int at = ck_course_of(access, axis).dimension;
    if (at < 0 || ck_access_is_within(emitter->pass, access, at))
        return found;
    const char *start = ck_cpu_scalar(nest, access->operands[at]);
    const char *size = ck_cpu_uniform(emitter, access->tensor->dimensions[at].size);
    if (access->operands[at]->range.low < 0)
        found.low =
            ck_cpu_let(nest, 0, "i64", "low", CK_CPU_SPELL(nest, "window_low(%s, %s)", start, found.count));
    found.count =
        ck_cpu_let(nest, 0, "i64", "count",
                   CK_CPU_SPELL(nest, "window_high(%s, %s, %s) - %s", start, found.count, size, found.low));
    found.may_be_cut = true;
    return found;
}

typedef struct {
    const char *in_tile; /* addresses of its first element */
    const char *in_tensor;
    const char *is_whole; /* NULL if it always is */
} box;

static side add_side(ck_cpu_nest *nest, const ck_node *access, const ck_cpu_tile *tile, int axis, box *to)
{
    side found = find_side(nest, access, axis);
    const char *tile_stride = ck_cpu_number(nest, tile->strides[axis]);
    const char *tensor_stride = CK_CPU_SPELL(nest, "(%s)", ck_cpu_stride_along(nest, access, axis));
    to->in_tile = ck_cpu_plus(nest, to->in_tile, ck_cpu_times(nest, found.low, tile_stride));
    to->in_tensor = ck_cpu_plus(nest, to->in_tensor, ck_cpu_times(nest, found.low, tensor_stride));
    if (found.may_be_cut)
        to->is_whole =
            CK_CPU_SPELL(nest, "%s%s%s == %s", to->is_whole ? to->is_whole : "", to->is_whole ? " && " : "",
                         found.count, nest->emitter->spans[axis].count);
    return found;
}

void ck_cpu_write_transpose(ck_cpu_emitter *emitter, const ck_node *node, int across)
{
    bool is_load = node->op == CK_OP_LOAD;
    const ck_cpu_tile *tile =
        ck_cpu_tile_of(&emitter->storage, is_load ? node : node->operands[node->tensor->rank]);
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    ck_cpu_strided corner = ck_cpu_find_corner(&nest, node, node->axes);
    box part = {tile->name, corner.address, corner.exists};
    side rows = add_side(&nest, node, tile, tile->inner_axis, &part);

    int axes[CK_MAX_AXES];
    int count = ck_cpu_list_outwards(node, node->axes & ~ck_axis_bit(tile->inner_axis), across, axes);
    const char *list = "";
    for (int at = 0; at < count; at++) {
        side columns = add_side(&nest, node, tile, axes[at], &part);
        list = CK_CPU_SPELL(&nest, "%s%s{%s, {%" PRId64 ", %s}}", list, at ? ", " : "", columns.count,
                            tile->strides[axes[at]], ck_cpu_stride_along(&nest, node, axes[at]));
    }
    if (is_load && part.is_whole)
        ck_cpu_before(&nest, 0, "if (!(%s)) __builtin_memset(%s, 0, %" PRId64 ");", part.is_whole, tile->name,
                      tile->bytes);
    ck_cpu_before(&nest, 0, "%s%s_turned_u%d(&(turned){%s, %" PRId64 ", %s, %s, %s,",
                  corner.exists ? CK_CPU_SPELL(&nest, "if (%s) ", corner.exists) : "",
                  is_load ? "load" : "store", 8 * ck_dtypes[tile->type].bytes, part.in_tile,
                  ck_cpu_panel_stride(tile), part.in_tensor, rows.count,
                  ck_cpu_stride_along(&nest, node, tile->inner_axis));
    ck_cpu_before(&nest, 0, "    %d, (const walked_axis[]){%s}});", count, list);
    ck_report_note(emitter->report, "instructions", "transpose of %s", node->tensor->name);
    ck_report_fast_path(emitter->report, CK_FAST_TRANSPOSE);
    ck_cpu_nest_end(&nest);
}
