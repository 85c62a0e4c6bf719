#include "codegen/cpu/order.h"

#include <string.h>

#include "codegen/cpu/windows.h"
#include "codegen/ir/join.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"

enum {
    LANE_BY_LANE_CYCLES = 32,
    ACROSS_LANES_CYCLES = 12,
    TOTAL_CYCLES = 3, /* of a thin product, which adds up the lanes of four at once */
    STRETCHING_CYCLES = 3,
    PACKING_CYCLES = 3,
    TRANSPOSING_CYCLES = 10,
    JOINS_ACROSS_LANES = 5, /* for each vector of 16 lanes */
    SORTING_CYCLES = 20,    /* for each element */
    MOST_SWEEPS = 3,
};

int ck_cpu_innermost(const ck_cpu_order *order, ck_axes axes)
{
    for (int at = CK_MAX_AXES - 1; axes && at >= 0; at--) {
        if (axes & ck_axis_bit(order->axes[at]))
            return order->axes[at];
    }
    return CK_CPU_NO_AXIS;
}

static bool sets_variable(const ck_node *node)
{
    return node->variable && ck_op_is_statement(node->op);
}

ck_axes ck_cpu_target_axes(const ck_node *node)
{
    return sets_variable(node) ? node->variable->axes : node->axes;
}

ck_dtype ck_cpu_target_type(const ck_node *node)
{
    return sets_variable(node) ? node->variable->type : node->type;
}

ck_axes ck_cpu_loop_axes(const ck_node *node)
{
    return ck_cpu_target_axes(node) | node->over;
}

int64_t ck_cpu_places(const ck_pass *pass, int axis)
{
    const ck_axis *described = &pass->axes[axis];
    if (described->extent->op != CK_OP_CONSTANT)
        return described->tile;
    return ck_max(1, ck_min(described->tile, described->extent->constant.integer));
}

int ck_cpu_longest_axis(const ck_pass *pass, ck_axes axes)
{
    int longest = CK_CPU_NO_AXIS;
    CK_EACH_AXIS (axis, axes) {
        if (longest == CK_CPU_NO_AXIS || ck_cpu_places(pass, axis) > ck_cpu_places(pass, longest))
            longest = axis;
    }
    return longest;
}

double ck_cpu_elements(const ck_pass *pass, ck_axes axes)
{
    double elements = 1;
    CK_EACH_AXIS (axis, axes)
        elements *= (double)ck_cpu_places(pass, axis);
    return elements;
}

bool ck_cpu_is_contiguous(const ck_node *access, int axis)
{
    int64_t step = 0;
    if (access->op == CK_OP_SHUFFLE) {
        const ck_node *place = access->operands[1];
        if (!(place->axes & ck_axis_bit(axis)))
            return true;
        bool is_in_source = axis != access->axis && access->operands[0]->axes & ck_axis_bit(axis);
        return !is_in_source && ck_index_step(place, axis, &step) && step == 1;
    }
    ck_course course = ck_course_of(access, axis);
    return course.motion == CK_MOTION_STAYS ||
           (ck_course_is_window(course) && course.stride != CK_STRIDE_ANY);
}

int ck_cpu_stretched_dimension(const ck_node *access, int axis)
{
    return access->op == CK_OP_LOAD ? ck_stretched_dimension(ck_course_of(access, axis)) : -1;
}

bool ck_cpu_is_strided(const ck_pass *pass, const ck_node *access)
{
    for (int at = 0; at < access->tensor->rank; at++) {
        if (access->operands[at]->axes && !ck_access_is_within(pass, access, at))
            return false;
    }
    CK_EACH_AXIS (axis, access->axes) {
        ck_motion motion = ck_course_of(access, axis).motion;
        if (motion == CK_MOTION_STRETCHED || motion == CK_MOTION_SCATTERED)
            return false;
    }
    return true;
}

int ck_cpu_vector_cycles(const ck_node *node, int axis)
{
    if (node->op == CK_OP_LOAD || node->op == CK_OP_STORE || node->op == CK_OP_SHUFFLE) {
        if (ck_cpu_stretched_dimension(node, axis) >= 0)
            return STRETCHING_CYCLES;
        return ck_cpu_is_contiguous(node, axis) ? 1 : LANE_BY_LANE_CYCLES;
    }
    static const int cycles[] = {[CK_COST_SHORT] = 1,
                                 [CK_COST_QUOTIENT] = 2,
                                 [CK_COST_ROOT] = 6,
                                 [CK_COST_SERIES] = 16,
                                 [CK_COST_LOOP] = 8 * LANE_BY_LANE_CYCLES};
    ck_op_cost cost = node->op == CK_OP_ATOMIC ? CK_COST_LOOP : ck_ops[node->op].cost;
    bool is_lane_by_lane = cost == CK_COST_QUOTIENT && node->operands[1]->op != CK_OP_CONSTANT;
    return cycles[cost] * (is_lane_by_lane ? LANE_BY_LANE_CYCLES : 1);
}

static double vectors_in(const ck_pass *pass, ck_axes axes, int vector_axis)
{
    int64_t in_a_row = ck_divide_up(ck_cpu_places(pass, vector_axis), CK_CPU_ROW_MULTIPLE);
    return ck_cpu_elements(pass, axes & ~ck_axis_bit(vector_axis)) * (double)in_a_row;
}

static double own_cycles(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node)
{
    ck_axes axes = ck_cpu_loop_axes(node);
    int axis = ck_cpu_innermost(order, axes);
    if (axis == CK_CPU_NO_AXIS)
        return 1;
    double vectors = vectors_in(pass, axes, axis);
    bool is_dot = ck_is_dot(node);
    if (is_dot) {
        ck_cpu_product product = ck_cpu_product_of(pass, order, node);
        if (product.form == CK_CPU_THIN_ALONG_STEPS &&
            ck_cpu_elements(pass, axes & ~product.b->axes) <= CK_CPU_FEW_ROWS)
            return vectors + TOTAL_CYCLES * ck_cpu_elements(pass, axes & ~node->over);
        if (product.form == CK_CPU_THIN_ALONG_COLUMNS || product.form == CK_CPU_SLIDING)
            return vectors;
        if (!product.why_not && product.form == CK_CPU_BLOCKED) {
            bool is_turned = product.instruction && axis == product.step;
            bool packs = is_turned || (product.b->op == CK_OP_LOAD && product.b->owner == node->owner);
            return vectors_in(pass, axes, product.column) +
                   (packs ? PACKING_CYCLES * vectors_in(pass, product.b->axes, product.column) : 0);
        }
    }
    if (is_dot || node->op == CK_OP_REDUCE) {
        double rows = node->over & ck_axis_bit(axis) ? ck_cpu_elements(pass, axes & ~node->over) : 0;
        return 3 * vectors + ACROSS_LANES_CYCLES * rows;
    }
    if (node->join)
        return (ck_join_axis(node) == axis ? JOINS_ACROSS_LANES : 1) * node->join->node_count * vectors /
               node->join->value_count;
    if (node->op == CK_OP_SORT)
        return (SORTING_CYCLES + (node->axis != axis)) * ck_cpu_elements(pass, axes);
    if (node->op == CK_OP_SCAN && node->axis == axis)
        return ACROSS_LANES_CYCLES * vectors;

    if (ck_cpu_transposed_axis(pass, order, node) != CK_CPU_NO_AXIS)
        return TRANSPOSING_CYCLES * vectors;

    int cycles = ck_cpu_vector_cycles(node, axis);
    if (node->op == CK_OP_SHUFFLE) {
        int source_axis = ck_cpu_innermost(order, node->operands[0]->axes);
        if (source_axis != (node->operands[1]->axes & ck_axis_bit(axis) ? node->axis : axis))
            cycles = LANE_BY_LANE_CYCLES;
    }
    /* What goes lane by lane pays for no padding. */
    if (cycles >= LANE_BY_LANE_CYCLES)
        return vectors + ck_cpu_elements(pass, axes) * cycles / CK_CPU_ROW_MULTIPLE;
    return vectors * cycles;
}

/* Of an access's outer loops, the pairs that run against the order of its dimensions. They cost little, but
 * they keep the processor from fetching ahead. */
static int crossed_loops(const ck_cpu_order *order, const ck_node *node)
{
    if (!node->tensor || ck_axes_count(node->axes) < 3)
        return 0;
    int crossed = 0;
    ck_axes outer = node->axes & ~ck_axis_bit(ck_cpu_innermost(order, node->axes));
    for (int one = 0; one < node->tensor->rank; one++) {
        for (int other = one + 1; other < node->tensor->rank; other++) {
            ck_axes first = node->operands[one]->axes & outer;
            ck_axes second = node->operands[other]->axes & outer & ~first;
            crossed += second && first && first & ck_axis_bit(ck_cpu_innermost(order, first | second));
        }
    }
    return crossed;
}

double ck_cpu_cycles(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node)
{
    if (ck_cpu_is_window(pass, node))
        return 0;
    return own_cycles(pass, order, node) + ck_cpu_cycles_for_windows(pass, order, node) +
           crossed_loops(order, node);
}

static double block_cycles(const ck_pass *pass, const ck_cpu_order *order, const ck_block *block)
{
    double cycles = 0;
    CK_EACH_NODE (node, block) {
        cycles +=
            ck_cpu_cycles(pass, order, node) + block_cycles(pass, order, &node->otherwise) +
            block_cycles(pass, order, &node->body) * (node->op == CK_OP_FOR ? CK_CPU_SUPPOSED_TRIPS : 1);
    }
    return cycles;
}

static ck_cpu_order with_axis_moved(ck_cpu_order order, int from, int to)
{
    int8_t axis = order.axes[from];
    if (from < to)
        memmove(&order.axes[from], &order.axes[from + 1], (size_t)(to - from));
    else
        memmove(&order.axes[to + 1], &order.axes[to], (size_t)(from - to));
    order.axes[to] = axis;
    return order;
}

static ck_cpu_order with_axes_swapped(ck_cpu_order order, int one, int other)
{
    ck_cpu_order swapped = order;
    swapped.axes[one] = order.axes[other];
    swapped.axes[other] = order.axes[one];
    return swapped;
}

static void keep_if_cheaper(const ck_pass *pass, ck_cpu_order tried, ck_cpu_order *best, double *least)
{
    double cycles = block_cycles(pass, &tried, &pass->body);
    if (cycles < *least) {
        *least = cycles;
        *best = tried;
    }
}

/* Moves one axis or swaps two, from `first_used` on, for as long as that helps. */
static ck_cpu_order improved(const ck_pass *pass, ck_cpu_order best, int first_used, double *least)
{
    *least = block_cycles(pass, &best, &pass->body);
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        double before = *least;
        for (int from = first_used; from < CK_MAX_AXES; from++) {
            for (int to = first_used; to < CK_MAX_AXES; to++) {
                if (to != from)
                    keep_if_cheaper(pass, with_axis_moved(best, from, to), &best, least);
                if (to > from + 1)
                    keep_if_cheaper(pass, with_axes_swapped(best, from, to), &best, least);
            }
        }
        if (*least == before)
            break;
    }
    return best;
}

/* Starts from the order of declaration. Where channels come last, it is no help to move just one of two halos
 * outwards, so they are also tried there together. */
ck_cpu_order ck_cpu_order_choose(const ck_pass *pass)
{
    ck_axes used = 0;
    ck_axes halos = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        used |= ck_cpu_loop_axes(node);
        halos |= ck_cpu_is_window(pass, node) ? ck_axis_bit(node->axis) : 0;
    }
    ck_cpu_order declared = {0};
    int count = 0;
    CK_EACH_AXIS (axis, ~used)
        declared.axes[count++] = (int8_t)axis;
    int first_used = count;
    CK_EACH_AXIS (axis, used)
        declared.axes[count++] = (int8_t)axis;

    double least = 0;
    ck_cpu_order best = improved(pass, declared, first_used, &least);
    ck_cpu_order outwards = best;
    for (int at = first_used, moved = 0; at < CK_MAX_AXES; at++) {
        if (halos & ck_axis_bit(outwards.axes[at]))
            outwards = with_axis_moved(outwards, at, first_used + moved++);
    }
    if (ck_axes_count(halos) > 1)
        keep_if_cheaper(pass, improved(pass, outwards, first_used, &(double){0}), &best, &least);
    return best;
}
