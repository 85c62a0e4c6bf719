/* A gradient finds a maximum's place by `s == max(s)`. If one pass worked out `s` for the maximum and another
 * for the comparison, they could round differently, and no element would match. So such a value is stored,
 * and both read the same bits. */
#include "codegen/gradient/derived.h"

typedef struct {
    ck_flow *flow;
    int *visits; /* by node: the last walk that reached it */
    int walk;
    ck_notes compared;
} search;

/* Whether each element is one of its float operands', give or take an exact change. */
static bool chooses(const ck_node *node)
{
    switch (node->op) {
    case CK_OP_SELECT:
    case CK_OP_SHUFFLE:
    case CK_OP_CAST:
    case CK_OP_NEGATE:
    case CK_OP_ABS:
    case CK_OP_MIN:
    case CK_OP_MAX:
        return true;
    case CK_OP_REDUCE:
    case CK_OP_SCAN:
        return node->combine == CK_OP_MIN || node->combine == CK_OP_MAX;
    default:
        return false;
    }
}

static bool is_given(const ck_node *node)
{
    return node->op == CK_OP_CAST ? is_given(node->operands[0])
                                  : node->op == CK_OP_LOAD || ck_op_is(node->op, CK_CLASS_LEAF);
}

/* One sum or product of what is given has one rounding, with nothing to fuse or reorder. */
static bool always_rounds_alike(const ck_node *node)
{
    bool is_one_step = node->op == CK_OP_ADD || node->op == CK_OP_SUBTRACT || node->op == CK_OP_MULTIPLY;
    return is_given(node) || (is_one_step && is_given(node->operands[0]) && is_given(node->operands[1]));
}

/* Visits all that the value is chosen from. A comparison's second walk notes what its first has reached. */
static void visit_sources(search *self, ck_node *node, bool is_second)
{
    int *last_walk = &self->visits[node->id];
    if (!ck_is_float(node->type) || *last_walk == self->walk)
        return;
    if (is_second && *last_walk == self->walk - 1 && !chooses(node) && !always_rounds_alike(node))
        ck_note_set(self->flow, &self->compared, node, node);
    *last_walk = self->walk;
    for (int at = 0; chooses(node) && at < node->operand_count; at++)
        visit_sources(self, node->operands[at], is_second);
}

ck_notes ck_find_compared(ck_derived *derived, ck_arena *arena)
{
    ck_flow *flow = &derived->flow;
    ck_notes needed = ck_find_needed(flow, &derived->results, NULL, arena);
    search self = {flow, CK_NEW_ARRAY(arena, int, flow->pass->node_count), .compared = {.arena = arena}};
    CK_EACH_NODE (node, &flow->pass->body) {
        for (int at = 0; at < 2 && ck_op_is(node->op, CK_CLASS_COMPARISON) && ck_note_of(&needed, node);
             at++) {
            self.walk++;
            visit_sources(&self, node->operands[at], at == 1);
        }
    }
    CK_EACH_NODE (node, &flow->pass->body) {
        for (int at = 0; chooses(node) && at < node->operand_count; at++) {
            ck_node *source = ck_note_of(&self.compared, node->operands[at]);
            if (source)
                ck_note_set(flow, &self.compared, node, source);
        }
    }
    return self.compared;
}
