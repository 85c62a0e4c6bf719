/* What a product fetches into the caches while it multiplies: the tiles that its block loads next time round,
 * and those that the cube will store. Copying a tile otherwise waits for memory with the multipliers idle.
 *
 * A prefetch cannot fault or change a result, so no bound is tested, and a next tile is taken to be as large
 * as this one. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/passes/courses.h"

enum {
    MOST_TERMS = 64, /* of an access's indices */
    LEAST_ELEMENTS = 256,
};

/* The first coordinate of each axis's tile, at some point of the grid and the loops. */
typedef struct {
    ck_cpu_nest *nest;
    const char *firsts[CK_MAX_AXES];
    int terms_left;
} point;

static point this_point(ck_cpu_nest *nest, const ck_node *dot)
{
    const ck_pass *pass = nest->emitter->pass;
    point found = {.nest = nest};
    for (int axis = 0; axis < pass->axis_count; axis++) {
        if (pass->axes[axis].role == CK_AXIS_GRID || pass->axes[axis].role == CK_AXIS_WHOLE)
            found.firsts[axis] = nest->emitter->spans[axis].first;
    }
    for (const ck_node *around = dot->owner; around; around = around->owner) {
        if (around->op == CK_OP_FOR)
            found.firsts[around->axis] = nest->emitter->spans[around->axis].first;
    }
    return found;
}

/* Moves one axis on if `moves` holds, as a wheel of a counter. Gives whether it has gone back to its start.
 */
static const char *turn_wheel(point *next, int axis, const char *from, const ck_node *to, const char *moves)
{
    ck_cpu_nest *nest = next->nest;
    const char *now = next->firsts[axis];
    const char *later = CK_CPU_SPELL(nest, "%s + %" PRId64, now, nest->emitter->pass->axes[axis].tile);
    const char *wraps =
        ck_cpu_let(nest, 0, "bool", "wraps",
                   CK_CPU_SPELL(nest, "%s && %s >= %s", moves, later, ck_cpu_uniform(nest->emitter, to)));
    next->firsts[axis] = ck_cpu_let(
        nest, 0, "i64", "next", CK_CPU_SPELL(nest, "%s ? %s : %s ? %s : %s", wraps, from, moves, later, now));
    return wraps;
}

/* Sets `ends_cube` to whether the loops around the dot are at their last step. */
static point next_point(point next, const ck_node *dot, const char **ends_cube)
{
    ck_cpu_emitter *emitter = next.nest->emitter;
    const char *moves = "true";
    for (const ck_node *around = dot->owner; around; around = around->owner) {
        if (around->op == CK_OP_FOR)
            moves = turn_wheel(&next, around->axis, ck_cpu_uniform(emitter, around->operands[0]),
                               around->operands[1], moves);
    }
    *ends_cube = moves;
    for (int at = emitter->pass->grid_count - 1; at >= 0; at--) {
        int axis = emitter->pass->grid[at];
        moves = turn_wheel(&next, axis, "0", emitter->pass->axes[axis].extent, moves);
    }
    return next;
}

/* NULL unless it is made of coordinates, sizes and constants by sums and products. */
static const char *index_at(point *where, const ck_node *index)
{
    if (--where->terms_left < 0 || !ck_is_integer(index->type))
        return NULL;
    if (ck_op_is(index->op, CK_CLASS_LEAF))
        return CK_CPU_SPELL(where->nest, "(i64)%s", ck_cpu_uniform(where->nest->emitter, index));
    if (index->op == CK_OP_COORDINATE || index->op == CK_OP_FIRST)
        return where->firsts[index->axis];
    if (index->op == CK_OP_CAST)
        return index_at(where, index->operands[0]);
    if (index->op != CK_OP_ADD && index->op != CK_OP_SUBTRACT && index->op != CK_OP_MULTIPLY)
        return NULL;
    const char *left = index_at(where, index->operands[0]);
    const char *right = left ? index_at(where, index->operands[1]) : NULL;
    return right ? CK_CPU_SPELL(where->nest, "(%s %s %s)", left, ck_ops[index->op].symbol, right) : NULL;
}

static const char *address_at(point where, const ck_node *access)
{
    const char *indices[CK_MAX_RANK];
    where.terms_left = MOST_TERMS;
    for (int at = 0; at < access->tensor->rank; at++) {
        indices[at] = index_at(&where, access->operands[at]);
        if (!indices[at] || access->tensor->dimensions[at].piece_count != 1)
            return NULL;
    }
    return ck_cpu_address_at(where.nest, access, indices);
}

/* The axis along which the access's elements are neighbours, or nearly; CK_CPU_NO_AXIS if it is no box. */
static int densest_axis(const ck_pass *pass, const ck_node *access)
{
    int densest = CK_CPU_NO_AXIS;
    if (ck_axes_count(access->axes) > CK_MAX_RANK || ck_cpu_elements(pass, access->axes) < LEAST_ELEMENTS)
        return CK_CPU_NO_AXIS;
    CK_EACH_AXIS (axis, access->axes) {
        ck_course course = ck_course_of(access, axis);
        if (course.motion != CK_MOTION_STEPS && course.motion != CK_MOTION_STAYS)
            return CK_CPU_NO_AXIS;
        if (course.motion == CK_MOTION_STEPS && course.stride == CK_STRIDE_ONE && course.step > 0)
            densest = axis;
    }
    return densest;
}

static void add_box(ck_cpu_nest *nest, const char *list, const ck_node *access, const char *address,
                    const char *condition)
{
    ck_cpu_emitter *emitter = nest->emitter;
    int axes[CK_MAX_AXES];
    int count = ck_cpu_list_outwards(access, access->axes, densest_axis(emitter->pass, access), axes);
    const char *sides = "";
    for (int at = 0; at < count; at++)
        sides = CK_CPU_SPELL(nest, "%s%s{%s, {%s}}", sides, at ? ", " : "", emitter->spans[axes[at]].count,
                             ck_cpu_stride_along(nest, access, axes[at]));
    ck_cpu_before(nest, 0, "if (%s) list_lines(&%s, %s, %d, %d, (const walked_axis[]){%s});", condition, list,
                  address, ck_dtypes[access->tensor->type].bytes, count, sides);
}

static bool has_open_axes(const point *where, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes) {
        if (!where->firsts[axis])
            return false;
    }
    return true;
}

const char *ck_cpu_list_lines_ahead(ck_cpu_nest *nest, const ck_node *dot)
{
    const ck_pass *pass = nest->emitter->pass;
    const char *list = ck_fresh_name(&nest->emitter->writer, "ahead");
    ck_cpu_before(nest, 0, "lines_ahead %s;", list);
    ck_cpu_before(nest, 0, "%s.count = %s.fetched = 0;", list, list);
    const char *ends_cube = NULL;
    point now = this_point(nest, dot);
    point next = next_point(now, dot, &ends_cube);
    for (const ck_node *node = dot; node; node = ck_node_following(node)) {
        if (node->op != CK_OP_STORE || !has_open_axes(&now, node->axes) ||
            densest_axis(pass, node) == CK_CPU_NO_AXIS)
            continue;
        const char *address = address_at(now, node);
        const char *is_streamed = ck_cpu_is_streamed(nest, node);
        if (address)
            add_box(nest, list, node, address,
                    is_streamed ? CK_CPU_SPELL(nest, "%s && !%s", ends_cube, is_streamed) : ends_cube);
    }
    for (const ck_node *node = dot->block->first; node != dot; node = node->next) {
        if (node->op != CK_OP_LOAD || densest_axis(pass, node) == CK_CPU_NO_AXIS || !address_at(now, node))
            continue;
        const char *address = address_at(next, node);
        add_box(nest, list, node, address, CK_CPU_SPELL(nest, "%s != %s", address, address_at(now, node)));
    }
    return list;
}
