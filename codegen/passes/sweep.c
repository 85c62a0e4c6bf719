/* Drops what has no effect.
 *
 * Needs valid IR. Promises that each value that is left has a reader, and after pruning that each statement
 * leads to a store or to a pinned variable. */
#include "codegen/passes/support.h"

typedef struct {
    bool *is_live;             /* by node id */
    const ck_node **unvisited; /* live, but what they need is not yet marked */
    int unvisited_count;
    /* The statements that set a variable, as a list that is taken when the variable turns out to be read. */
    const ck_node **first_setters; /* by variable id */
    const ck_node **next_setters;  /* by node id */
} liveness;

static void mark(liveness *state, const ck_node *node)
{
    if (!node || state->is_live[node->id])
        return;
    state->is_live[node->id] = true;
    state->unvisited[state->unvisited_count++] = node;
}

static void mark_needs(liveness *state, const ck_node *node)
{
    for (int at = 0; at < node->operand_count; at++)
        mark(state, node->operands[at]);
    mark(state, node->mask);
    mark(state, node->owner);
    if (!node->variable)
        return;
    const ck_node **setter = &state->first_setters[node->variable->id];
    for (; *setter; *setter = state->next_setters[(*setter)->id])
        mark(state, *setter);
}

static void note_statement(liveness *state, const ck_node *node, bool is_kept)
{
    if (is_kept || node->tensor || (node->variable && node->variable->pin != CK_PIN_NONE)) {
        mark(state, node);
    } else if (node->variable) {
        state->next_setters[node->id] = state->first_setters[node->variable->id];
        state->first_setters[node->variable->id] = node;
    }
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
    liveness state = {.is_live = CK_NEW_ARRAY(&scratch, bool, pass->node_count),
                      .unvisited = CK_NEW_ARRAY(&scratch, const ck_node *, pass->node_count),
                      .first_setters = CK_NEW_ARRAY(&scratch, const ck_node *, pass->variable_count),
                      .next_setters = CK_NEW_ARRAY(&scratch, const ck_node *, pass->node_count)};
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_op_is_statement(node->op))
            note_statement(&state, node, keeps_statements);
    }
    while (state.unvisited_count > 0)
        mark_needs(&state, state.unvisited[--state.unvisited_count]);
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
