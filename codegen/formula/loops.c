/* The loops over streamed axes: their bounds, their masks, and the reductions that share each. */
#include "codegen/formula/streamer.h"

enum {
    MOST_TERMS = 16 /* of a condition, that may become bounds */
};

typedef struct {
    ck_node *from;
    ck_node *to;
    const ck_node *terms[MOST_TERMS]; /* that hold between them */
    int term_count;
} bounds;

static ck_node *index_constant(const ck_streamer *streamer, int64_t value)
{
    return ck_constant_integer(streamer->builder.pass, CK_I64, value);
}

static bool is_coordinate_of(const ck_node *node, int axis)
{
    return node->op == CK_OP_COORDINATE && node->axis == axis;
}

/* `j < length` ends the loop, and `start <= j` starts it. Rows that are read from an unknown start lose their
 * alignment, which costs more than the mask unless tiles of a product are saved. */
static void narrow_by(ck_streamer *streamer, const ck_node *term, int axis, bounds *found)
{
    if (term->op == CK_OP_AND) {
        narrow_by(streamer, term->operands[0], axis, found);
        narrow_by(streamer, term->operands[1], axis, found);
    }
    if ((term->op != CK_OP_LESS && term->op != CK_OP_LESS_EQUAL) || found->term_count == MOST_TERMS)
        return;
    bool is_end = is_coordinate_of(term->operands[0], axis);
    ck_node *limit = term->operands[is_end];
    if (!is_coordinate_of(term->operands[!is_end], axis) || !ck_axes_within(limit->axes, streamer->scalars) ||
        (!is_end && ck_is_contiguous_somewhere(&streamer->source, ck_axis_bit(axis))))
        return;
    ck_builder *builder = &streamer->builder;
    ck_node *extent = builder->pass->axes[axis].extent;
    limit = ck_build(builder, CK_OP_MIN, CK_I64, ck_copy_of(streamer, limit), extent);
    if ((term->op == CK_OP_LESS_EQUAL) == is_end)
        limit = ck_build(builder, CK_OP_MIN, CK_I64,
                         ck_build(builder, CK_OP_ADD, CK_I64, limit, index_constant(streamer, 1)), extent);
    limit = ck_build(builder, CK_OP_MAX, CK_I64, limit, index_constant(streamer, 0));
    ck_node **bound = is_end ? &found->to : &found->from;
    *bound = ck_build(builder, is_end ? CK_OP_MIN : CK_OP_MAX, CK_I64, *bound, limit);
    found->terms[found->term_count++] = term;
}

static ck_node *divide_up(ck_streamer *streamer, ck_node *dividend, ck_node *divisor)
{
    ck_builder *builder = &streamer->builder;
    ck_node *spare = ck_build(builder, CK_OP_SUBTRACT, CK_I64, divisor, index_constant(streamer, 1));
    return ck_build(builder, CK_OP_FLOOR_DIVIDE, CK_I64,
                    ck_build(builder, CK_OP_ADD, CK_I64, dividend, spare), divisor);
}

/* A loop that ends early, as at a sequence's length, still gives each part its share. The places are
 * multiplied in last, so that the back ends see the start's alignment. */
static void narrow_to_part(ck_streamer *streamer, ck_node *extent, bounds *found)
{
    const ck_formula *formula = streamer->formula;
    ck_builder *builder = &streamer->builder;
    ck_node *places = index_constant(streamer, formula->step_places);
    ck_node *steps = formula->part_steps;
    if (formula->has_even_parts && found->to != extent)
        steps = divide_up(streamer, divide_up(streamer, found->to, places),
                          builder->pass->axes[formula->part_axis].extent);
    ck_node *earlier_steps =
        ck_build(builder, CK_OP_MULTIPLY, CK_I64, ck_build_first(builder, formula->part_axis), steps);
    ck_node *start = ck_build(builder, CK_OP_MULTIPLY, CK_I64, earlier_steps, places);
    ck_node *end =
        ck_build(builder, CK_OP_ADD, CK_I64, start, ck_build(builder, CK_OP_MULTIPLY, CK_I64, steps, places));
    if (formula->skips_last_part) {
        ck_node *next = ck_build(builder, CK_OP_ADD, CK_I64, ck_build_first(builder, formula->part_axis),
                                 index_constant(streamer, 1));
        ck_node *has_next =
            ck_build(builder, CK_OP_LESS, CK_BOOL, next, builder->pass->axes[formula->part_axis].extent);
        end = ck_build(builder, CK_OP_SELECT, CK_I64, has_next, end, start);
    }
    start = ck_build(builder, CK_OP_MIN, CK_I64, start, extent);
    found->from =
        ck_node_is(found->from, 0) ? start : ck_build(builder, CK_OP_MAX, CK_I64, found->from, start);
    found->to = ck_build(builder, CK_OP_MIN, CK_I64, end, found->to);
}

static void open_loop(ck_streamer *streamer, int axis, const ck_node *guard)
{
    ck_builder *builder = &streamer->builder;
    ck_node *extent = builder->pass->axes[axis].extent;
    bounds found = {.from = index_constant(streamer, 0), .to = extent};
    if (guard && !(streamer->formula->reversed & ck_axis_bit(axis)))
        narrow_by(streamer, guard, axis, &found);
    if (axis == streamer->formula->split_axis)
        narrow_to_part(streamer, extent, &found);
    ck_node *loop = ck_build(builder, CK_OP_FOR, CK_BOOL, found.from, found.to);
    loop->axis = streamer->names[axis];
    ck_enter(streamer, loop, &loop->body);
    streamer->closed &= ~ck_axis_bit(axis);
    for (int at = 0; at < found.term_count; at++)
        ck_set_copy(streamer, found.terms[at], ck_constant_integer(builder->pass, CK_BOOL, 1));
}

static void find_scans(const ck_streamer *streamer, ck_node *node, int axis, bool *is_seen, ck_node **scans,
                       int *count)
{
    if (is_seen[node->id] || streamer->copies[node->id])
        return;
    is_seen[node->id] = true;
    for (int at = 0; at < node->operand_count; at++)
        find_scans(streamer, node->operands[at], axis, is_seen, scans, count);
    if (node->mask)
        find_scans(streamer, node->mask, axis, is_seen, scans, count);
    if (ck_is_scan(node) && node->axis == axis)
        scans[(*count)++] = node;
}

/* An axis goes outside the one that a reduction along it runs over, as a softmax's rows do. Otherwise the
 * longest tile goes innermost, where a product's steps follow each other. */
static int outermost_of(const ck_pass *source, ck_axes axes)
{
    ck_axes inner = 0;
    for (const ck_node *node = source->body.first; node && ck_axes_count(axes) > 1;
         node = ck_node_following(node))
        inner |= node->axes & axes ? ck_reduced_axes(node) : 0;
    axes = axes & ~inner ? axes & ~inner : axes;
    int outermost = ck_axes_first(axes);
    CK_EACH_AXIS (axis, axes)
        outermost = source->axes[axis].tile < source->axes[outermost].tile ? axis : outermost;
    return outermost;
}

void ck_open_loops(ck_streamer *streamer, ck_axes axes, ck_node *guard, ck_node *const *roots, int count)
{
    CK_AUTO(ck_arena) scratch = {0};
    int axis = outermost_of(&streamer->source, axes);
    ck_node **scans = CK_NEW_ARRAY(&scratch, ck_node *, streamer->source.node_count);
    bool *is_seen = CK_NEW_ARRAY(&scratch, bool, streamer->source.node_count);
    int scan_count = 0;
    for (int at = 0; at < count; at++)
        find_scans(streamer, roots[at], axis, is_seen, scans, &scan_count);
    ck_carry *carries = CK_NEW_ARRAY(&scratch, ck_carry, scan_count);
    for (int at = 0; at < scan_count; at++)
        carries[at] = ck_start_carry(streamer, scans[at]);

    /* A scan needs the tiles that its readers do not. */
    guard = scan_count > 0 ? NULL : guard;
    open_loop(streamer, axis, guard);
    if (guard && guard->axes & ck_axis_bit(axis) && !(guard->axes & streamer->closed)) {
        ck_make_loops(streamer, &guard, 1);
        ck_node *where = ck_build(&streamer->builder, CK_OP_WHERE, CK_BOOL, ck_copy_of(streamer, guard));
        ck_enter(streamer, where, &where->body);
    }
    /* Each moves its carry on, so it must come before any inner loop that reads it. */
    for (int at = 0; at < scan_count; at++) {
        ck_make_loops(streamer, &scans[at], 1);
        ck_set_copy(streamer, scans[at], ck_carry_scan(streamer, scans[at], &carries[at]));
    }
    ck_make_loops(streamer, roots, count);
    if (axes & streamer->closed)
        ck_open_loops(streamer, axes & streamer->closed, guard, roots, count);
}

static bool can_share_a_loop(const ck_streamer *streamer, const ck_reduction *one, const ck_reduction *other)
{
    return one->layer == other->layer && one->guard == other->guard &&
           !((ck_reduced_axes(one->node) ^ ck_reduced_axes(other->node)) & streamer->formula->streamed);
}

/* Gives those of the members, less those that need their leader's result. */
static int list_operands(const ck_reduction *members, int count, ck_node **operands)
{
    int listed = 0;
    for (const ck_reduction *member = members; member < members + count; member++) {
        const ck_softmax *softmax = &member->softmax;
        if (member->variance.total)
            continue;
        for (int at = 0; at < (softmax->top ? softmax->factor_count : member->node->operand_count); at++)
            operands[listed++] = softmax->top ? softmax->factors[at] : member->node->operands[at];
        if (member->node->mask)
            operands[listed++] = member->node->mask;
    }
    return listed;
}

/* Leaders come before the sums that they correct. A step that starts and ends with its dots can overlap the
 * next, so whether a row has kept anything is noted between them. */
static int turn_of(const ck_reduction *member)
{
    return member->node->op == CK_OP_DOT ? 2 : ck_leader_of(member) || member->node->type == CK_BOOL;
}

static const ck_carry *carry_of_leader(const ck_reduction *members, const ck_carry *carries, int at)
{
    for (int other = 0; other < at; other++) {
        if (members[other].node == ck_leader_of(&members[at]))
            return &carries[other];
    }
    return NULL;
}

/* The first loop takes them all. */
static void copy_riders(ck_streamer *streamer)
{
    CK_EACH_NODE (node, &streamer->source.body) {
        if (ck_is_rider(streamer->formula, node))
            ck_copy_anew(streamer, node);
    }
    streamer->has_waiting_riders = false;
}

static void make_loop(ck_streamer *streamer, const ck_reduction *members, int count)
{
    CK_AUTO(ck_arena) scratch = {0};
    ck_carry *carries = CK_NEW_ARRAY(&scratch, ck_carry, count);
    ck_node **operands = CK_NEW_ARRAY(&scratch, ck_node *, (size_t)count * (CK_MAX_OPERANDS + 1));
    for (int at = 0; at < count; at++)
        carries[at] = ck_start_carry(streamer, members[at].node);

    ck_place_in_copy outside = ck_here(streamer);
    ck_axes over = ck_reduced_axes(members->node) & streamer->formula->streamed;
    CK_EACH_AXIS (axis, over & ~streamer->closed)
        ck_reopen(streamer, axis);
    /* A guard would skip tiles that the riders store. */
    ck_node *guard = streamer->has_waiting_riders ? NULL : members->guard;
    ck_open_loops(streamer, over, guard, operands, list_operands(members, count, operands));
    if (streamer->has_waiting_riders)
        copy_riders(streamer);
    for (int turn = 0; turn <= 2; turn++) {
        for (int at = 0; at < count; at++) {
            if (turn_of(&members[at]) == turn)
                ck_set_copy(
                    streamer, members[at].node,
                    ck_carry_on(streamer, &members[at], &carries[at], carry_of_leader(members, carries, at)));
        }
    }
    ck_return_to(streamer, outside);
    for (int at = 0; at < count; at++)
        ck_set_copy(streamer, members[at].node, ck_finish_carry(streamer, &carries[at]));
}

void ck_make_loops(ck_streamer *streamer, ck_node *const *roots, int count)
{
    if (!streamer->formula->streamed || count == 0)
        return;
    CK_AUTO(ck_arena) scratch = {0};
    ck_demand demand = {roots, count, streamer->copies, streamer->formula->streamed, streamer->closed};
    ck_reduction *list = NULL;
    int length = ck_list_reductions(&scratch, &streamer->source, &demand, &list);
    ck_reduction *members = CK_NEW_ARRAY(&scratch, ck_reduction, length);
    for (int layer = 0; layer < length; layer++) {
        for (const ck_reduction *first = list; first < list + length; first++) {
            if (first->layer != layer || streamer->copies[first->node->id])
                continue;
            int member_count = 0;
            for (const ck_reduction *other = first; other < list + length; other++) {
                if (can_share_a_loop(streamer, first, other) && !streamer->copies[other->node->id])
                    members[member_count++] = *other;
            }
            make_loop(streamer, members, member_count);
        }
    }
}
