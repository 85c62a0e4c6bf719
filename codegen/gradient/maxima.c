/* Proves that results do not depend on a maximum, so that its gradient can be left out. Suppose that the
 * maximum alone were raised by t. Each value then either *shifts* by a multiple of t, or *scales* by the
 * exponential of one, or is unknown:
 *
 *     s - top      shifts by -t         p = exp(s - top)    scales by exp(-t)
 *     sum(p)       scales by exp(-t)    p / sum(p)          stays
 */
#include <math.h>

#include "codegen/gradient/derived.h"

typedef enum {
    STAYS,
    SHIFTS,
    SCALES,
    UNKNOWN
} change_kind;

/* By `amount * factor * t`, or by `amount / factor * t`. */
typedef struct {
    change_kind kind;
    double amount;
    const ck_node *factor; /* may be NULL */
    bool divides;
} change;

typedef struct {
    const ck_node *top;
    change *changes; /* by node */
} proof;

static const change unknown = {.kind = UNKNOWN};

static change times(change own, double factor)
{
    own.amount *= factor;
    return own.kind == UNKNOWN || own.kind == STAYS || (own.amount != 0 && isfinite(own.amount)) ? own
                                                                                                 : unknown;
}

static bool is_alike(change one, change other)
{
    return one.kind == other.kind && one.factor == other.factor && one.divides == other.divides;
}

/* For changes of this kind whose amounts add up. */
static change add(change one, change other, change_kind kind)
{
    if (one.kind == STAYS || other.kind == STAYS) {
        change own = one.kind == STAYS ? other : one;
        return own.kind == STAYS || own.kind == kind ? own : unknown;
    }
    if (one.kind != kind || !is_alike(one, other))
        return unknown;
    one.amount += other.amount;
    return one.amount == 0 ? (change){0} : one;
}

static change both(change one, change other)
{
    return is_alike(one, other) && one.amount == other.amount ? one : unknown;
}

static change become(change own, change_kind from, change_kind to, double factor)
{
    if (own.kind != from)
        return unknown;
    own.kind = to;
    return times(own, factor);
}

static change of_operand(const proof *work, const ck_node *node, int at)
{
    return at < node->operand_count ? work->changes[node->operands[at]->id] : (change){0};
}

static bool is_infinite(const ck_node *node)
{
    return node->op == CK_OP_CONSTANT && ck_is_float(node->type) && !isfinite(node->constant.real);
}

/* Whether the constant is the same after such a change. */
static bool is_fixed_by(const ck_node *node, change own)
{
    return is_infinite(node) || (own.kind == SCALES && ck_node_is(node, 0));
}

/* Whether a test holds only where a value is 0 or infinite, and so has no say in a gradient. */
static bool tests_for_an_end(const proof *work, const ck_node *test)
{
    change own = of_operand(work, test, 0);
    if (own.kind != SHIFTS && own.kind != SCALES)
        return false;
    return ck_op_is(test->op, CK_CLASS_FLOAT_TEST) ||
           (test->op == CK_OP_EQUAL && is_fixed_by(test->operands[1], own));
}

static change of_choice(const proof *work, const ck_node *node)
{
    change chosen = of_operand(work, node, 1);
    change otherwise = of_operand(work, node, 2);
    if (of_operand(work, node, 0).kind != STAYS)
        return unknown;
    /* The guard of a value that is otherwise passed on, or of the maximum itself. */
    const ck_node *test = node->operands[0];
    bool is_guard = tests_for_an_end(work, test) &&
                    (node->operands[1]->op == CK_OP_CONSTANT ? test->operands[0] == node->operands[2]
                                                             : node->operands[1] == test->operands[0]);
    if (is_guard || is_fixed_by(node->operands[1], otherwise))
        return otherwise;
    return is_fixed_by(node->operands[2], chosen) ? chosen : both(chosen, otherwise);
}

static change of_product(const proof *work, const ck_node *node)
{
    bool divides = node->op == CK_OP_DIVIDE;
    change sides[] = {of_operand(work, node, 0), of_operand(work, node, 1)};
    for (int at = 0; at < 2 - divides && node->op != CK_OP_DOT; at++) {
        const ck_node *other = node->operands[1 - at];
        if (sides[at].kind != SHIFTS || sides[1 - at].kind != STAYS)
            continue;
        if (other->op == CK_OP_CONSTANT)
            return times(sides[at], divides ? 1 / other->constant.real : other->constant.real);
        return sides[at].factor ? unknown : (change){SHIFTS, sides[at].amount, other, divides};
    }
    return add(sides[0], times(sides[1], divides ? -1 : 1), SCALES);
}

static change of_operation(const proof *work, const ck_node *node)
{
    change first = of_operand(work, node, 0);
    change second = of_operand(work, node, 1);
    switch (node->op) {
    case CK_OP_CAST:
        return ck_is_float(node->type) && !node->is_detached ? first : unknown;
    case CK_OP_NEGATE:
        return first.kind == SHIFTS ? times(first, -1) : first;
    case CK_OP_ADD:
    case CK_OP_SUBTRACT:
        if (first.kind == SCALES)
            return both(first, second);
        return add(first, times(second, node->op == CK_OP_ADD ? 1 : -1), SHIFTS);
    case CK_OP_MULTIPLY:
    case CK_OP_DIVIDE:
    case CK_OP_DOT:
        return of_product(work, node);
    case CK_OP_EXP:
    case CK_OP_EXP2:
        return become(first, SHIFTS, SCALES, node->op == CK_OP_EXP ? 1 : M_LN2);
    case CK_OP_LOG:
    case CK_OP_LOG2:
        return become(first, SCALES, SHIFTS, node->op == CK_OP_LOG ? 1 : 1 / M_LN2);
    case CK_OP_SELECT:
        return of_choice(work, node);
    case CK_OP_MIN:
    case CK_OP_MAX:
        return both(first, second);
    case CK_OP_REDUCE:
        if (node->combine == CK_OP_ADD)
            return become(first, SCALES, SCALES, 1);
        return node->combine == CK_OP_MIN || node->combine == CK_OP_MAX ? first : unknown;
    default:
        return tests_for_an_end(work, node) ? (change){0} : unknown;
    }
}

static change of_node(const proof *work, const ck_node *node, const ck_notes *idle)
{
    bool stays = !node->mask || work->changes[node->mask->id].kind == STAYS;
    for (int at = 0; at < node->operand_count; at++)
        stays &= of_operand(work, node, at).kind == STAYS;
    /* A later maximum that is idle can be held where it is. */
    if (stays || ck_note_of(idle, node))
        return (change){0};
    change own = of_operation(work, node);
    /* Each row has a t of its own. */
    ck_axes rows = work->top->axes | (own.factor ? own.factor->axes : 0);
    for (int at = 0; at < node->operand_count; at++)
        rows |= of_operand(work, node, at).factor ? of_operand(work, node, at).factor->axes : 0;
    return own.kind != STAYS && node->over & rows ? unknown : own;
}

static bool is_extreme(const ck_node *node)
{
    return node->op == CK_OP_REDUCE && (node->combine == CK_OP_MAX || node->combine == CK_OP_MIN);
}

/* One over an axis, perhaps after a choice or a further maximum. */
static bool is_candidate(const ck_node *node, int depth)
{
    if (!ck_is_float(node->type) || is_extreme(node))
        return ck_is_float(node->type);
    bool follows_one = false;
    for (int at = 0;
         depth > 0 && (node->op == CK_OP_MAX || node->op == CK_OP_SELECT) && at < node->operand_count; at++)
        follows_one |= is_candidate(node->operands[at], depth - 1);
    return follows_one;
}

void ck_find_idle_maxima(ck_flow *flow, ck_node *const *values, int count, ck_notes *idle)
{
    enum {
        MOST_PROOFS = 256,
        DEEPEST_CHOICE = 3
    };
    CK_AUTO(ck_arena) scratch = {0};
    proof work = {.changes = CK_NEW_ARRAY(&scratch, change, flow->pass->node_count)};
    int proofs = 0;
    for (ck_node *top = flow->pass->body.last; top && proofs < MOST_PROOFS; top = top->previous) {
        if (!is_candidate(top, DEEPEST_CHOICE))
            continue;
        proofs++;
        work.top = top;
        work.changes[top->id] = (change){.kind = SHIFTS, .amount = 1};
        for (const ck_node *node = top->next; node; node = node->next)
            work.changes[node->id] = of_node(&work, node, idle);
        bool all_stay = true;
        for (int at = 0; at < count; at++)
            all_stay &= work.changes[values[at]->id].kind == STAYS;
        if (all_stay)
            ck_note_set(flow, idle, top, top);
    }
}
