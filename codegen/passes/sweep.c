/* Drops what has no effect.
 *
 * Needs valid IR. Promises that each value that is left has a reader, and after pruning that each statement
 * leads to a store or to a pinned variable. */
#include "codegen/passes/support.h"

typedef struct {
    bool keeps_statements;
    bool *is_live;          /* by node id */
    bool *is_live_variable; /* by variable id */
    bool found_variable;    /* in this round: statements that were passed over may matter after all */
} liveness;

static bool is_needed(const liveness *state, const ck_node *node)
{
    if (!ck_op_is_statement(node->op))
        return state->is_live[node->id];
    if (state->keeps_statements || node->tensor)
        return true;
    return node->variable &&
           (node->variable->pin != CK_PIN_NONE || state->is_live_variable[node->variable->id]);
}

static void mark(liveness *state, const ck_node *node)
{
    state->is_live[node->id] = true;
    for (int at = 0; at < node->operand_count; at++)
        state->is_live[node->operands[at]->id] = true;
    if (node->mask)
        state->is_live[node->mask->id] = true;
    if (node->variable && !state->is_live_variable[node->variable->id]) {
        state->is_live_variable[node->variable->id] = true;
        state->found_variable = true;
    }
}

/* Gives whether anything in the block is live. */
static bool mark_block(liveness *state, const ck_block *block)
{
    bool has_live = false;
    for (const ck_node *node = block->last; node; node = node->previous) {
        bool otherwise_is_live = mark_block(state, &node->otherwise);
        if (mark_block(state, &node->body) || otherwise_is_live || is_needed(state, node)) {
            mark(state, node);
            has_live = true;
        }
    }
    return has_live;
}

static void drop_unmarked(const liveness *state, ck_block *block)
{
    ck_node *next;
    for (ck_node *node = block->first; node; node = next) {
        next = node->next;
        drop_unmarked(state, &node->body);
        drop_unmarked(state, &node->otherwise);
        if (!state->is_live[node->id])
            ck_node_remove(node);
    }
}

static void sweep(ck_pass *pass, bool keeps_statements)
{
    CK_AUTO(ck_arena) scratch = {0};
    liveness state = {.keeps_statements = keeps_statements,
                      .is_live = CK_NEW_ARRAY(&scratch, bool, pass->node_count),
                      .is_live_variable = CK_NEW_ARRAY(&scratch, bool, pass->variable_count)};
    do {
        state.found_variable = false;
        mark_block(&state, &pass->body);
    } while (state.found_variable && !keeps_statements);
    drop_unmarked(&state, &pass->body);
}

void ck_pass_sweep(ck_pass *pass)
{
    sweep(pass, true);
}

void ck_pass_prune(ck_pass *pass)
{
    sweep(pass, false);
}
