/* Masks as sets of terms, so that two which have terms in common are seen to. */
#include "codegen/gradient/flow.h"

bool ck_conjunction_has(const ck_conjunction *mask, const ck_node *term)
{
    for (int at = 0; at < mask->count; at++) {
        if (mask->terms[at] == term)
            return true;
    }
    return false;
}

static bool is_both(const ck_node *condition)
{
    return condition->op == CK_OP_AND && condition->type == CK_BOOL;
}

/* Where an element is kept, so is some element of its row. The depth bounds the work. */
static bool implies(const ck_conjunction *mask, const ck_node *condition, int depth)
{
    if (ck_conjunction_has(mask, condition))
        return true;
    if (depth == 0)
        return false;
    if (is_both(condition))
        return implies(mask, condition->operands[0], depth - 1) &&
               implies(mask, condition->operands[1], depth - 1);
    return condition->op == CK_OP_REDUCE && condition->combine == CK_OP_OR &&
           ck_axes_within(condition->over, condition->operands[0]->axes) &&
           implies(mask, condition->operands[0], depth - 1);
}

static void drop_implied(ck_conjunction *mask)
{
    enum {
        DEEPEST_TERM = 8
    };
    ck_conjunction all = *mask;
    mask->count = 0;
    for (int at = 0; at < all.count; at++) {
        ck_node *term = all.terms[at];
        bool is_any = term->op == CK_OP_REDUCE && term->combine == CK_OP_OR &&
                      ck_axes_within(term->over, term->operands[0]->axes);
        if (!is_any || !implies(&all, term->operands[0], DEEPEST_TERM))
            mask->terms[mask->count++] = term;
    }
}

static void add_terms(ck_flow *flow, ck_conjunction *mask, ck_node *condition, int depth)
{
    if (ck_node_is(condition, 1) || ck_conjunction_has(mask, condition))
        return;
    if (is_both(condition) && depth > 0 && mask->count < CK_MOST_MASK_TERMS) {
        add_terms(flow, mask, condition->operands[0], depth - 1);
        add_terms(flow, mask, condition->operands[1], depth - 1);
        return;
    }
    if (mask->count == CK_MOST_MASK_TERMS)
        condition = ck_flow_map(flow, CK_OP_AND, mask->terms[--mask->count], condition);
    int at = mask->count++;
    for (; at > 0 && mask->terms[at - 1]->id > condition->id; at--)
        mask->terms[at] = mask->terms[at - 1];
    mask->terms[at] = condition;
}

void ck_conjoin(ck_flow *flow, ck_conjunction *mask, ck_node *condition)
{
    enum {
        DEEPEST_SPLIT = 10
    };
    if (condition)
        add_terms(flow, mask, condition, DEEPEST_SPLIT);
    drop_implied(mask);
}

void ck_conjoin_all(ck_flow *flow, ck_conjunction *mask, const ck_conjunction *other)
{
    for (int at = 0; at < other->count; at++)
        ck_conjoin(flow, mask, other->terms[at]);
}

ck_node *ck_conjunction_node(ck_flow *flow, const ck_conjunction *mask)
{
    ck_node *all = NULL;
    for (int at = 0; at < mask->count; at++) {
        bool is_condition = all && all->is_condition && mask->terms[at]->is_condition;
        all = all ? ck_flow_map(flow, CK_OP_AND, all, mask->terms[at]) : mask->terms[at];
        all->is_condition |= is_condition;
    }
    return all;
}

ck_node *ck_as_condition(ck_node *condition)
{
    if (condition->is_condition)
        return condition;
    condition->is_condition = true;
    for (int at = 0; is_both(condition) && at < condition->operand_count; at++)
        ck_as_condition(condition->operands[at]);
    return condition;
}

/* The terms of a `where` go outermost and together, where the streamer looks for them. */
ck_node *ck_zero_outside(ck_flow *flow, const ck_conjunction *mask, ck_node *value)
{
    for (int is_condition = 0; is_condition <= 1; is_condition++) {
        ck_conjunction some = {0};
        for (int at = 0; at < mask->count; at++) {
            if (mask->terms[at]->is_condition == is_condition)
                some.terms[some.count++] = mask->terms[at];
        }
        if (some.count > 0)
            value = ck_flow_select(flow, ck_conjunction_node(flow, &some), value,
                                   ck_flow_number(flow, value->type, 0));
    }
    return value;
}

ck_node *ck_masked_node(ck_flow *flow, const ck_masked *masked)
{
    return ck_zero_outside(flow, &masked->pending, masked->value);
}

ck_masked ck_masked_scale(ck_flow *flow, ck_masked masked, ck_op op, ck_node *factor)
{
    masked.value = ck_flow_map(flow, op, masked.value, factor);
    ck_conjoin_all(flow, &masked.pending, &masked.applied);
    masked.applied.count = 0;
    return masked;
}

static bool is_masked_by(const ck_masked *masked, const ck_node *term)
{
    return ck_conjunction_has(&masked->pending, term) || ck_conjunction_has(&masked->applied, term);
}

/* Moves the terms that the other has too into the sum's masks. Gives the value under the rest, and those. */
static ck_node *take_common(ck_flow *flow, const ck_masked *own, const ck_masked *other, ck_masked *sum,
                            ck_conjunction *rest)
{
    ck_conjunction unapplied = {0};
    for (int at = 0; at < own->pending.count; at++) {
        ck_node *term = own->pending.terms[at];
        ck_conjoin(flow, is_masked_by(other, term) ? &sum->pending : &unapplied, term);
    }
    for (int at = 0; at < own->applied.count; at++) {
        ck_node *term = own->applied.terms[at];
        if (!ck_conjunction_has(&other->pending, term))
            ck_conjoin(flow, is_masked_by(other, term) ? &sum->applied : rest, term);
    }
    ck_conjoin_all(flow, rest, &unapplied);
    return ck_zero_outside(flow, &unapplied, own->value);
}

static bool are_opposite(const ck_node *one, const ck_node *other)
{
    return (one->op == CK_OP_NOT && one->operands[0] == other) ||
           (other->op == CK_OP_NOT && other->operands[0] == one);
}

ck_masked ck_masked_add(ck_flow *flow, const ck_masked *one, const ck_masked *other)
{
    ck_masked sum = {0};
    ck_conjunction rests[2] = {0};
    ck_node *first = take_common(flow, one, other, &sum, &rests[0]);
    ck_node *second = take_common(flow, other, one, &sum, &rests[1]);
    sum.value = ck_flow_map(flow, CK_OP_ADD, first, second);
    if (rests[0].count == 0 || rests[1].count == 0)
        return sum;
    ck_node *kept[] = {ck_conjunction_node(flow, &rests[0]), ck_conjunction_node(flow, &rests[1])};
    if (!are_opposite(kept[0], kept[1]))
        ck_conjoin(flow, &sum.applied, ck_flow_map(flow, CK_OP_OR, kept[0], kept[1]));
    return sum;
}
