/* Turns "this value goes to that index" into "this element gets those values". It is how the gradient of a
 * load needs no atomics, and how a stored tensor is read back:
 *
 *     x[i + r] += g[i, r]     becomes     x[at] = sum(g[at - r, r], over=r)
 *     k[h // S] += g[h]       becomes     k[at] = sum(g[at * S + r], over=r)
 */
#include "codegen/gradient/flow.h"
#include "codegen/passes/range.h"

enum {
    /* Solving a window of more places would take a product's rows apart for no gain over atomics. */
    MOST_TAPS = 1024,
    LONGEST_TAP_AXIS = 32,
    DEEPEST_INDEX = 12,
};

static ck_node *integer(ck_flow *flow, int64_t value)
{
    return ck_flow_number(flow, CK_I64, (double)value);
}

/* Whether the index is `step` times the axis, plus what does not vary along it. */
static bool find_step(const ck_node *index, int axis, int64_t *step, int depth)
{
    *step = index->op == CK_OP_COORDINATE && index->axis == axis;
    if (*step || !(index->axes & ck_axis_bit(axis)))
        return true;
    int64_t steps[2] = {0};
    if (depth == 0 || index->type != CK_I64 || !ck_op_is(index->op, CK_CLASS_ARITHMETIC))
        return false;
    for (int at = 0; at < index->operand_count; at++) {
        if (!find_step(index->operands[at], axis, &steps[at], depth - 1))
            return false;
    }
    int varying = steps[1] != 0;
    if (index->op == CK_OP_MULTIPLY && index->operands[1 - varying]->op == CK_OP_CONSTANT) {
        if (__builtin_mul_overflow(steps[varying], index->operands[1 - varying]->constant.integer, step))
            return false;
    } else if (index->op == CK_OP_ADD || index->op == CK_OP_SUBTRACT) {
        *step = index->op == CK_OP_ADD ? steps[0] + steps[1] : steps[0] - steps[1];
    } else if (index->op == CK_OP_NEGATE) {
        *step = -steps[0];
    } else {
        return false;
    }
    return *step > -CK_SMALL_LIMIT && *step < CK_SMALL_LIMIT;
}

/* ---- Whether indices tell their elements apart */

typedef struct {
    ck_flow *flow;
    ck_axes known;
    int fact_count;
    const ck_node *facts[4 * CK_MAX_RANK * DEEPEST_INDEX]; /* values that the indices give away */
} deduction;

static bool is_known(const deduction *work, const ck_node *node)
{
    for (int at = 0; at < work->fact_count; at++) {
        if (work->facts[at] == node)
            return true;
    }
    return ck_axes_within(node->axes, work->known);
}

static void learn(deduction *work, const ck_node *node)
{
    if (node->op == CK_OP_COORDINATE)
        work->known |= node->axes;
    else if (!is_known(work, node) && work->fact_count < (int)CK_LENGTH(work->facts))
        work->facts[work->fact_count++] = node;
}

/* Whether `high + low` is a number in two digits, as `m * N + n` is. */
static bool has_two_digits(const ck_flow *flow, const ck_node *high, const ck_node *low)
{
    for (int at = 0; high->op == CK_OP_MULTIPLY && at < 2; at++) {
        const ck_node *base = high->operands[at];
        bool is_extent = low->op == CK_OP_COORDINATE && flow->pass->axes[low->axis].extent == base;
        if (!base->axes &&
            (is_extent || (ck_range_of(low).low >= 0 && ck_range_of(low).high < base->range.low)))
            return true;
    }
    return false;
}

/* A product that is a digit has a base above zero, or the lower digit has no elements. */
static void learn_digits(deduction *work, const ck_node *high, const ck_node *low)
{
    learn(work, low);
    for (int at = 0; at < 2; at++) {
        if (!high->operands[at]->axes)
            learn(work, high->operands[1 - at]);
    }
}

static void deduce_from(deduction *work, const ck_node *fact)
{
    if (fact->op == CK_OP_NEGATE || (fact->op == CK_OP_CAST && ck_cast_keeps_value(fact)))
        learn(work, fact->operands[0]);
    for (int at = 0; fact->operand_count == 2 && ck_op_is_map(fact->op) && at < 2; at++) {
        const ck_node *own = fact->operands[at];
        const ck_node *other = fact->operands[1 - at];
        bool can_be_undone =
            fact->op == CK_OP_ADD || fact->op == CK_OP_SUBTRACT || fact->op == CK_OP_XOR ||
            (fact->op == CK_OP_MULTIPLY && fact->type == CK_I64 && other->op == CK_OP_CONSTANT);
        if (can_be_undone && is_known(work, other))
            learn(work, own);
        if (fact->op == CK_OP_ADD && has_two_digits(work->flow, own, other))
            learn_digits(work, own, other);
    }
    for (int at = 0; fact->op == CK_OP_MODULO && !fact->operands[1]->axes && at < work->fact_count; at++) {
        const ck_node *quotient = work->facts[at];
        if (quotient->op == CK_OP_FLOOR_DIVIDE && quotient->operands[0] == fact->operands[0] &&
            quotient->operands[1] == fact->operands[1])
            learn(work, fact->operands[0]);
    }
}

bool ck_scatter_is_distinct(ck_flow *flow, const ck_scatter *scatter, ck_node *mask)
{
    deduction work = {.flow = flow};
    CK_EACH_AXIS (axis, scatter->domain)
        work.known |= flow->pass->axes[axis].extent->range.high <= 1 ? ck_axis_bit(axis) : 0;
    for (int at = 0; at < scatter->tensor->rank; at++)
        learn(&work, scatter->indices[at]);
    ck_conjunction terms = {0};
    ck_conjoin(flow, &terms, mask);
    for (int round = 0; round < DEEPEST_INDEX; round++) {
        for (int at = 0; at < work.fact_count; at++)
            deduce_from(&work, work.facts[at]);
        for (int at = 0; at < 2 * terms.count; at++) {
            const ck_node *term = terms.terms[at / 2];
            if (term->op == CK_OP_EQUAL && ck_is_integer(term->operands[0]->type) &&
                is_known(&work, term->operands[at % 2]))
                learn(&work, term->operands[1 - at % 2]);
        }
    }
    return ck_axes_within(scatter->domain, work.known);
}

/* ---- Solving */

typedef struct {
    ck_flow *flow;
    ck_scatter *scatter;
    int *homes;
    ck_axes home_axes;
    bool is_solved[CK_MAX_RANK];
} solver;

static void keep_where(solver *work, ck_node *condition)
{
    ck_node *value = work->scatter->value;
    work->scatter->value =
        ck_flow_select(work->flow, condition, value, ck_flow_number(work->flow, value->type, 0));
}

static void move_axis(solver *work, int axis, ck_node *place)
{
    ck_scatter *scatter = work->scatter;
    scatter->value = ck_flow_shuffle(work->flow, scatter->value, axis, place);
    ck_note_set(work->flow, &work->flow->rearranged, scatter->value, scatter->value);
    scatter->domain = (scatter->domain & ~ck_axis_bit(axis)) | place->axes;
}

static ck_axes axes_in_use(const solver *work)
{
    return work->home_axes | work->scatter->domain | work->scatter->value->axes;
}

/* Those that the other unsolved indices have. */
static ck_axes axes_elsewhere(const solver *work, int dimension)
{
    ck_axes axes = 0;
    for (int at = 0; at < work->scatter->tensor->rank; at++)
        axes |= at == dimension || work->is_solved[at] ? 0 : work->scatter->indices[at]->axes;
    return axes;
}

static bool is_own_axis(const solver *work, int dimension)
{
    const ck_node *index = work->scatter->indices[dimension];
    return index->op == CK_OP_COORDINATE &&
           work->flow->pass->axes[index->axis].extent == work->scatter->tensor->dimensions[dimension].size;
}

/* An index that is an axis of the right extent stays as it is. Any other use of a home is given a new name.
 */
static void settle_homes(solver *work)
{
    ck_flow *flow = work->flow;
    ck_scatter *scatter = work->scatter;
    int rank = scatter->tensor->rank;
    for (int at = 0; at < rank; at++)
        work->home_axes |= work->homes[at] >= 0 ? ck_axis_bit(work->homes[at]) : 0;
    ck_axes kept = 0;
    for (int at = 0; at < rank; at++) {
        const ck_node *index = scatter->indices[at];
        if (work->homes[at] < 0 && is_own_axis(work, at) && !(index->axes & work->home_axes))
            work->homes[at] = index->axis;
        if (work->homes[at] < 0)
            work->homes[at] = ck_flow_axis(flow, scatter->tensor->dimensions[at].size, axes_in_use(work),
                                           scatter->tensor->name);
        work->home_axes |= ck_axis_bit(work->homes[at]);
        work->is_solved[at] = index->op == CK_OP_COORDINATE && index->axis == work->homes[at];
        kept |= work->is_solved[at] ? index->axes : 0;
    }
    CK_EACH_AXIS (axis, scatter->domain & work->home_axes & ~kept) {
        const ck_axis *own = &flow->pass->axes[axis];
        ck_node *twin =
            ck_flow_coordinate(flow, ck_flow_axis(flow, own->extent, axes_in_use(work), own->name));
        move_axis(work, axis, twin);
        for (int at = 0; at < rank; at++)
            scatter->indices[at] = ck_flow_substitute(flow, scatter->indices[at], axis, twin);
    }
}

static bool has_few_taps(const ck_flow *flow, ck_axes taps)
{
    CK_EACH_AXIS (axis, taps) {
        if (flow->pass->axes[axis].tile > LONGEST_TAP_AXIS)
            return false;
    }
    return ck_tile_elements(flow->pass, taps) <= MOST_TAPS;
}

/* What a SHUFFLE's gradient could not solve cheaply is better picked by the loads, whose own has atomics. */
ck_node *ck_flow_pick(ck_flow *flow, ck_node *value, int axis, ck_node *place)
{
    place = ck_flow_cast(flow, CK_I64, place);
    bool is_solvable = !place->axes;
    CK_EACH_AXIS (each, place->axes) {
        int64_t step = 0;
        is_solvable |= find_step(place, each, &step, DEEPEST_INDEX) && step != 0 &&
                       has_few_taps(flow, place->axes & ~ck_axis_bit(each));
    }
    return is_solvable ? ck_flow_shuffle(flow, value, axis, place) : ck_flow_move(flow, value, axis, place);
}

/* Lets loads at the old index, once it is moved, be seen to be at the home. */
static void note_solution(solver *work, int dimension, int axis, ck_node *place)
{
    ck_flow *flow = work->flow;
    ck_node *moved = ck_flow_substitute(flow, work->scatter->indices[dimension], axis, place);
    if (moved != place && moved->op != CK_OP_COORDINATE && moved->block)
        ck_note_set(flow, &flow->simpler, moved, ck_flow_coordinate(flow, work->homes[dimension]));
    move_axis(work, axis, place);
}

/* As in `group * CG + c`. Such an index is distinct as it stands, and solving it would try every group. */
static bool has_two_long_digits(const ck_flow *flow, const ck_node *index)
{
    bool are_long = index->op == CK_OP_ADD && ck_axes_count(index->axes) == 2;
    CK_EACH_AXIS (axis, index->axes)
        are_long &= flow->pass->axes[axis].tile > 1;
    return are_long && (has_two_digits(flow, index->operands[0], index->operands[1]) ||
                        has_two_digits(flow, index->operands[1], index->operands[0]));
}

/* For `step * axis + rest`, by the longest such axis. */
static bool solve_line(solver *work, int dimension, bool at_any_cost)
{
    ck_flow *flow = work->flow;
    ck_node *index = work->scatter->indices[dimension];
    int axis = -1;
    int64_t step = 0;
    CK_EACH_AXIS (each, index->axes & ~work->home_axes & ~axes_elsewhere(work, dimension)) {
        int64_t own = 0;
        if (find_step(index, each, &own, DEEPEST_INDEX) && own != 0 &&
            (axis < 0 || flow->pass->axes[each].tile > flow->pass->axes[axis].tile)) {
            axis = each;
            step = own;
        }
    }
    if (axis < 0 || !(at_any_cost || has_few_taps(flow, index->axes & ~ck_axis_bit(axis) & ~work->home_axes)))
        return false;
    ck_node *rest = ck_flow_substitute(flow, index, axis, integer(flow, 0));
    ck_node *home = ck_flow_coordinate(flow, work->homes[dimension]);
    ck_node *distance = step > 0 ? ck_flow_map(flow, CK_OP_SUBTRACT, home, rest)
                                 : ck_flow_map(flow, CK_OP_SUBTRACT, rest, home);
    ck_node *stride = integer(flow, step > 0 ? step : -step);
    ck_node *place = ck_flow_map(flow, CK_OP_FLOOR_DIVIDE, distance, stride);
    if (ck_node_is(stride, 1)) {
        note_solution(work, dimension, axis, place);
        return true;
    }
    move_axis(work, axis, place);
    keep_where(work,
               ck_flow_range_test(flow, ck_flow_map(flow, CK_OP_MODULO, distance, stride), integer(flow, 1)));
    return true;
}

/* For `axis // divisor`. A divisor of 0 sends all to element 0, and a negative one only the first. */
static bool solve_quotient(solver *work, int dimension)
{
    ck_flow *flow = work->flow;
    const ck_node *index = work->scatter->indices[dimension];
    if (index->op != CK_OP_FLOOR_DIVIDE || index->operands[0]->op != CK_OP_COORDINATE ||
        index->operands[1]->axes || index->axes & (work->home_axes | axes_elsewhere(work, dimension)))
        return false;
    const ck_axis *divided = &flow->pass->axes[index->operands[0]->axis];
    ck_node *divisor = index->operands[1];
    ck_node *zero = integer(flow, 0);
    ck_node *stride = ck_flow_select(flow, ck_flow_map(flow, CK_OP_LESS, zero, divisor),
                                     ck_flow_map(flow, CK_OP_MIN, divisor, divided->extent), divided->extent);
    ck_node *count =
        ck_flow_select(flow, ck_flow_map(flow, CK_OP_LESS, divisor, zero), integer(flow, 1), stride);
    bool is_fixed =
        divisor->op == CK_OP_CONSTANT && divisor->range.low > 0 && divisor->range.low <= divided->tile;
    if (is_fixed)
        stride = count = divisor;
    ck_node *member = ck_flow_coordinate(
        flow, ck_flow_axis(flow, is_fixed ? count : divided->extent, axes_in_use(work), divided->name));
    ck_node *first =
        ck_flow_map(flow, CK_OP_MULTIPLY, ck_flow_coordinate(flow, work->homes[dimension]), stride);
    ck_node *place = ck_flow_map(flow, CK_OP_ADD, first, member);
    note_solution(work, dimension, index->operands[0]->axis, place);
    work->scatter->domain |= member->axes;
    /* One test, which can end a loop, then says all that there is to say of the place. */
    count = ck_flow_map(flow, CK_OP_MIN, count, ck_flow_map(flow, CK_OP_SUBTRACT, divided->extent, first));
    ck_node *exists = ck_flow_range_test(flow, place, divided->extent);
    if (exists->block && place->op == CK_OP_ADD)
        ck_note_set(flow, &flow->simpler, exists, ck_flow_number(flow, CK_BOOL, 1));
    keep_where(work, ck_flow_range_test(flow, member, count));
    return true;
}

static bool solve_index(solver *work, int dimension, bool at_any_cost)
{
    ck_flow *flow = work->flow;
    ck_node *index = work->scatter->indices[dimension];
    if (!at_any_cost && has_two_long_digits(flow, index))
        return false;
    if (solve_line(work, dimension, at_any_cost) || solve_quotient(work, dimension))
        return true;
    if (index->axes & ~work->home_axes && !at_any_cost)
        return false;
    keep_where(work, ck_flow_map(flow, CK_OP_EQUAL, ck_flow_coordinate(flow, work->homes[dimension]), index));
    return true;
}

static void add_up(solver *work)
{
    ck_flow *flow = work->flow;
    ck_scatter *scatter = work->scatter;
    ck_axes indexed = 0;
    for (int at = 0; at < scatter->tensor->rank; at++)
        indexed |= scatter->indices[at]->axes;
    ck_axes over = scatter->domain & ~indexed;
    ck_dtype type = scatter->value->type;
    if (type == CK_BOOL) {
        scatter->value = ck_flow_reduce(flow, CK_OP_OR, scatter->value, over);
    } else if (over) {
        ck_masked terms = {.value = ck_flow_cast(flow, ck_working_type(type), scatter->value)};
        ck_masked sum = ck_masked_sum(flow, &terms, over);
        scatter->value = ck_flow_cast(flow, type, ck_masked_node(flow, &sum));
    }
    scatter->domain = indexed;
}

bool ck_scatter_solve(ck_flow *flow, ck_scatter *scatter, int *homes, bool at_any_cost)
{
    solver work = {.flow = flow, .scatter = scatter, .homes = homes};
    int rank = scatter->tensor->rank;
    for (int at = 0; at < rank; at++)
        scatter->indices[at] = ck_flow_cast(flow, CK_I64, scatter->indices[at]);
    settle_homes(&work);
    /* Solving one index may free another's axis, so the costly way waits for a round without it. */
    bool has_solved_all = true;
    for (int round = 0; round < 3; round++) {
        has_solved_all = true;
        for (int at = 0; at < rank; at++) {
            if (!work.is_solved[at] && solve_index(&work, at, at_any_cost && round == 2)) {
                work.is_solved[at] = true;
                scatter->indices[at] = ck_flow_coordinate(flow, homes[at]);
            }
            has_solved_all &= work.is_solved[at];
        }
    }
    add_up(&work);
    return has_solved_all;
}
