/* A *flow* is a kernel as pure values: every axis is whole, and there are no blocks, variables or stores.
 * Equal values are one node, and nodes never change, so a flow can be differentiated by adding to it.
 *
 *     acc: f32[m] = 0
 *     for k: acc += sum(x[m, k], over=k)        becomes        y[m] <- tanh(sum(x[m, k], over=k))
 *     y[m] = tanh(acc)
 *
 * A SHUFFLE stands for a value at other coordinates, until ck_flow_rebuild moves it down to the loads. What
 * cannot be put this way is a *blank*, which is an error only if something needs it.
 *
 * After a failure the functions here go on giving nodes, which mean nothing. */
#pragma once

#include "codegen/ir/join.h"

enum {
    CK_FLOW_BUCKETS = 4096,
    CK_MOST_FLOW_NODES = 60000,
    CK_MOST_FLOW_STEPS = 20000000,
    CK_DEEPEST_FLOW = 3000, /* which bounds the recursion of all that walk it */
    CK_MOST_MASK_TERMS = 24,
};

/* A pointer for each node, NULL at first. A zeroed one is ready. */
typedef struct {
    void **items;
    int room;
    ck_arena *arena; /* if NULL, the flow's */
} ck_notes;

typedef struct {
    ck_pass *pass; /* holds all the nodes, each after its operands */
    ck_builder builder;
    ck_error *error;
    bool has_failed;
    int declared_axis_count;
    int steps;
    uint16_t depths[CK_MOST_FLOW_NODES]; /* by node */
    struct ck_flow_entry *buckets[CK_FLOW_BUCKETS];
    ck_notes simpler;     /* what an index is known to come to */
    ck_notes range_tests; /* set for a test that only says whether a place exists */
    ck_notes rearranged;  /* set for a SHUFFLE that takes each element at most once */
} ck_flow;

/* flow.c */

void *ck_note_of(const ck_notes *notes, const ck_node *node);
void ck_note_set(ck_flow *flow, ck_notes *notes, const ck_node *node, void *item);

/* The first failure is the one that is kept. */
void ck_flow_fail(ck_flow *flow, ck_error_kind kind, ck_location location, const char *format, ...)
    CK_PRINTF(4, 5);

/* The node that equals the model, whose operands are the flow's. */
ck_node *ck_flow_add(ck_flow *flow, const ck_node *model);
ck_node *ck_flow_number(ck_flow *flow, ck_dtype type, double value);
ck_node *ck_flow_coordinate(ck_flow *flow, int axis);
/* Elementwise, on one operand or two. */
ck_node *ck_flow_map(ck_flow *flow, ck_op op, ck_node *first, ck_node *second);
ck_node *ck_flow_cast(ck_flow *flow, ck_dtype type, ck_node *value);
ck_node *ck_flow_select(ck_flow *flow, ck_node *condition, ck_node *chosen, ck_node *otherwise);
ck_node *ck_flow_reduce(ck_flow *flow, ck_op combine, ck_node *value, ck_axes over);
ck_node *ck_flow_load(ck_flow *flow, ck_tensor *tensor, ck_node *const *indices);

/* `reason` ends the sentence "this cannot be differentiated: ". */
ck_node *ck_flow_blank(ck_flow *flow, ck_dtype type, ck_axes axes, ck_location location, const char *reason);
void ck_refuse_blank(ck_flow *flow, const ck_node *blank);

static inline bool ck_is_blank(const ck_node *node)
{
    return node->op == CK_OP_READ;
}

/* An axis that the description does not declare, with this extent, and not one of `taken`. */
int ck_flow_axis(ck_flow *flow, ck_node *extent, ck_axes taken, const char *name);

/* The type in which a value's gradient is worked out. */
static inline ck_dtype ck_working_type(ck_dtype type)
{
    return ck_is_narrow_float(type) ? CK_F32 : type;
}

/* terms.c: conditions as sets of terms, and values that are zero outside them. */

typedef struct {
    int count;
    ck_node *terms[CK_MOST_MASK_TERMS]; /* by rising id */
} ck_conjunction;

/* Adds the terms of a condition, which may be NULL. */
void ck_conjoin(ck_flow *flow, ck_conjunction *mask, ck_node *condition);
void ck_conjoin_all(ck_flow *flow, ck_conjunction *mask, const ck_conjunction *other);
bool ck_conjunction_has(const ck_conjunction *mask, const ck_node *term);
/* NULL with no terms. */
ck_node *ck_conjunction_node(ck_flow *flow, const ck_conjunction *mask);
/* Marks it and its terms as those of a `where`, which let tiles be skipped. */
ck_node *ck_as_condition(ck_node *condition);
/* The value where the mask holds, and else zero. */
ck_node *ck_zero_outside(ck_flow *flow, const ck_conjunction *mask, ck_node *value);

/* A value that counts as exactly zero outside its masks, whatever it holds there. The masks are applied as
 * late as they can be, so that no zero is ever multiplied by a NaN or an infinity. */
typedef struct {
    ck_node *value;
    ck_conjunction pending;
    ck_conjunction applied; /* the value is zero outside this already */
} ck_masked;

ck_node *ck_masked_node(ck_flow *flow, const ck_masked *masked);
/* Multiplies or divides. */
ck_masked ck_masked_scale(ck_flow *flow, ck_masked masked, ck_op op, ck_node *factor);
ck_masked ck_masked_add(ck_flow *flow, const ck_masked *one, const ck_masked *other);

/* sums.c. Both take what does not vary along `over` out of the sum. */

/* A sum of dots becomes one dot. */
ck_masked ck_masked_sum(ck_flow *flow, const ck_masked *terms, ck_axes over);

typedef struct {
    ck_axes over;
    ck_precision precision;
    bool is_swapped; /* the operands change places */
} ck_dot_form;

/* A dot with an operand of the forward's, and in that operand's type. */
ck_masked ck_masked_dot(ck_flow *flow, const ck_masked *left, ck_node *right, ck_dot_form form);

/* places.c */

/* The value with `place` for each of the axis's coordinates, or zero where that is outside the axis. */
ck_node *ck_flow_shuffle(ck_flow *flow, ck_node *value, int axis, ck_node *place);
/* The same by changing the loads, and that again for a place that is within the axis. */
ck_node *ck_flow_move(ck_flow *flow, ck_node *value, int axis, ck_node *place);
ck_node *ck_flow_substitute(ck_flow *flow, ck_node *value, int axis, ck_node *place);
/* Whether 0 <= place < end. */
ck_node *ck_flow_range_test(ck_flow *flow, ck_node *place, ck_node *end);

/* Makes the value again with the nodes that `made` gives for others, which it adds to. */
ck_node *ck_flow_rebuild(ck_flow *flow, ck_node *value, ck_notes *made, bool resolves_shuffles);

/* scatter.c */

/* ck_flow_shuffle or ck_flow_move, whichever has the cheaper gradient. */
ck_node *ck_flow_pick(ck_flow *flow, ck_node *value, int axis, ck_node *place);

/* For each element of `domain`, the value goes to these indices of a tensor. */
typedef struct {
    const ck_tensor *tensor;
    ck_node *indices[CK_MAX_RANK];
    ck_node *value;
    ck_axes domain;
} ck_scatter;

/* Whether no two elements have the same indices. The mask may be NULL. */
bool ck_scatter_is_distinct(ck_flow *flow, const ck_scatter *scatter, ck_node *mask);

/* Rewrites it so that the indices are the axes `homes`, by summing what meets in an element. A home of -1 is
 * chosen here. An index that cannot be solved cheaply stays, unless `at_any_cost`; if so it gives false. */
bool ck_scatter_solve(ck_flow *flow, ck_scatter *scatter, int *homes, bool at_any_cost);
