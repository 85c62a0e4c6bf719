/* Sorts reductions into layers by what they depend on. Those of one layer can share a loop. */
#include "codegen/formula/formula.h"

typedef struct {
    const ck_pass *pass;
    const ck_demand *demand;
    int *levels; /* by node: one more than the layers that must end before it is known; 0 until it is visited
                  */
    int *places; /* by node: one more than its place in the list */
    ck_reduction *list;
    int count;
} sorter;

static ck_node *guard_of_operand(const ck_node *operand, ck_op combine)
{
    while (operand->op == CK_OP_CAST && combine == CK_OP_ADD)
        operand = operand->operands[0];
    if (operand->op != CK_OP_SELECT || !operand->operands[0]->is_condition ||
        operand->operands[2]->op != CK_OP_CONSTANT)
        return NULL;
    return operand->operands[2]->constant.integer == ck_identity(combine, operand->type).integer
               ? operand->operands[0]
               : NULL;
}

static bool is_identity(const ck_node *node, int which, const ck_node *value)
{
    const ck_node *identity = node->join->identities[which];
    if (identity->op != CK_OP_CONSTANT)
        return value == node->operands[identity->id - node->join->value_count];
    return value->op == CK_OP_CONSTANT && value->constant.integer == identity->constant.integer;
}

static ck_node *guard_of_join(const ck_node *node)
{
    ck_node *guard = node->operands[0]->operands[0];
    for (int which = 0; which < node->join->value_count; which++) {
        const ck_node *value = node->operands[which];
        if (value->op != CK_OP_SELECT || value->operands[0] != guard ||
            !is_identity(node, which, value->operands[2]))
            return NULL;
    }
    return guard->is_condition ? guard : NULL;
}

ck_node *ck_guard_of(const ck_node *node)
{
    if (node->mask)
        return node->mask->is_condition ? node->mask : NULL;
    if (node->op == CK_OP_REDUCE && node->combine == CK_OP_OR && node->operands[0]->is_condition)
        return node->operands[0];
    if (node->op == CK_OP_REDUCE)
        return guard_of_operand(node->operands[0], node->combine);
    if (node->op == CK_OP_REDUCE_BY)
        return guard_of_join(node);
    if (node->op != CK_OP_DOT)
        return NULL;
    ck_node *left = guard_of_operand(node->operands[0], CK_OP_ADD);
    ck_node *right = guard_of_operand(node->operands[1], CK_OP_ADD);
    return !left || (right && ck_axes_count(right->axes) > ck_axes_count(left->axes)) ? right : left;
}

/* Whether its factors are known by the time that its maximum's loop starts. */
static bool joins_its_maximum(const sorter *self, ck_reduction *sum)
{
    if (!ck_find_softmax(sum->node, &sum->softmax) || !self->places[sum->softmax.top->id])
        return false;
    const ck_reduction *top = &self->list[self->places[sum->softmax.top->id] - 1];
    for (int at = 0; at < sum->softmax.factor_count; at++) {
        if (self->levels[sum->softmax.factors[at]->id] - 1 > top->layer)
            return false;
    }
    if (top->guard != sum->guard)
        return false;
    sum->layer = top->layer;
    return true;
}

static bool joins_its_mean(const sorter *self, ck_reduction *sum)
{
    if (!ck_find_variance(self->pass, sum->node, &sum->variance) || !self->places[sum->variance.total->id])
        return false;
    /* A guard would skip tiles whose zeros count. */
    const ck_reduction *total = &self->list[self->places[sum->variance.total->id] - 1];
    if (total->guard || ck_leader_of(total))
        return false;
    sum->layer = total->layer;
    return true;
}

static int visit(sorter *self, ck_node *node)
{
    const ck_demand *demand = self->demand;
    if (self->levels[node->id])
        return self->levels[node->id];
    int level = 1;
    if (demand->done && demand->done[node->id])
        return self->levels[node->id] = level;
    for (int at = 0; at < node->operand_count; at++)
        level = (int)ck_max(level, visit(self, node->operands[at]));
    if (node->mask)
        level = (int)ck_max(level, visit(self, node->mask));
    if (ck_reduced_axes(node) & demand->over && !(node->axes & demand->closed)) {
        ck_reduction *added = &self->list[self->count];
        *added = (ck_reduction){.node = node, .layer = level - 1, .guard = ck_guard_of(node)};
        if (!joins_its_maximum(self, added))
            added->softmax.top = NULL;
        if (!joins_its_mean(self, added))
            added->variance.total = NULL;
        self->places[node->id] = ++self->count;
        level = added->layer + 2;
    }
    return self->levels[node->id] = level;
}

int ck_list_reductions(ck_arena *arena, const ck_pass *pass, const ck_demand *demand, ck_reduction **list)
{
    sorter self = {.pass = pass,
                   .demand = demand,
                   .levels = CK_NEW_ARRAY(arena, int, pass->node_count),
                   .places = CK_NEW_ARRAY(arena, int, pass->node_count)};
    int most = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node))
        most += (ck_reduced_axes(node) & demand->over) != 0;
    *list = self.list = CK_NEW_ARRAY(arena, ck_reduction, most);
    for (int at = 0; at < demand->root_count; at++)
        visit(&self, demand->roots[at]);
    return self.count;
}
