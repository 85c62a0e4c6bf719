/* Folds, merges and forwards values in one walk, then prunes; and again while that changes anything.
 *
 * Needs valid IR. Promises that equal values in scope of each other are one node, and that
 * each has exactly its own axes. Two READs or loads are equal when nothing between them can change what they
 * see. Declines to carry an assigned value on to a later READ. */
#include "codegen/passes/support.h"

enum {
    MAX_ROUNDS = 8
};

typedef struct entry {
    ck_node *node;
    int epoch;
    struct entry *next;
} entry;

typedef struct {
    ck_pass *pass;
    ck_arena scratch;
    int known_count;        /* nodes that were there when the round began */
    ck_node **replacements; /* by node id, for those */
    ck_node **unchanged_values;
    /* An epoch counts the changes so far to a variable, or to the tensors. */
    int *variable_epochs;
    int tensor_epoch;
    entry **buckets;
    size_t bucket_count;
    bool has_changed;
} simplifier;

static void simplifier_release(simplifier *state)
{
    ck_arena_release(&state->scratch);
}

/* ---- Equal values */

static int epoch_of(const simplifier *state, const ck_node *node)
{
    if (node->op == CK_OP_READ)
        return state->variable_epochs[node->variable->id];
    if (node->op == CK_OP_LOAD && !ck_tensor_is_constant(state->pass, node->tensor))
        return state->tensor_epoch;
    return 0;
}

static void note_change(simplifier *state, const ck_node *node)
{
    if (ck_changes_variable(node))
        state->variable_epochs[node->variable->id]++;
    if (ck_op_is(node->op, CK_CLASS_WRITE))
        state->tensor_epoch++;
}

static bool is_in_scope(const ck_node *earlier, const ck_node *reader)
{
    for (; reader; reader = reader->owner) {
        if (reader->block == earlier->block)
            return true;
    }
    return false;
}

/* The earliest node with this value. */
static ck_node *merge(simplifier *state, ck_node *node)
{
    int epoch = epoch_of(state, node);
    entry **bucket = &state->buckets[ck_node_hash(node, (uint64_t)epoch) % state->bucket_count];
    for (entry *seen = *bucket; seen; seen = seen->next) {
        if (seen->epoch != epoch || !ck_nodes_match(seen->node, node))
            continue;
        /* The walk never returns to a block that it has left. */
        if (!is_in_scope(seen->node, node))
            seen->node = node;
        return seen->node;
    }
    entry *added = CK_NEW(&state->scratch, entry);
    *added = (entry){node, epoch, *bucket};
    *bucket = added;
    return node;
}

/* ---- The walk */

static ck_node *resolve(simplifier *state, ck_node *operand)
{
    if (ck_op_is(operand->op, CK_CLASS_LEAF))
        return merge(state, operand);
    bool is_replaced = operand->id < state->known_count && state->replacements[operand->id];
    return is_replaced ? state->replacements[operand->id] : operand;
}

static void drop(simplifier *state, ck_node *node)
{
    ck_node_remove(node);
    state->has_changed = true;
}

static ck_node *forward_or_rewrite(simplifier *state, ck_node *node)
{
    if (node->op == CK_OP_READ && node->variable->pin == CK_PIN_NONE &&
        state->unchanged_values[node->variable->id])
        return state->unchanged_values[node->variable->id];
    ck_op op = node->op;
    ck_node *simpler = ck_apply_identities(state->pass, node);
    state->has_changed |= node->op != op;
    return simpler;
}

static void simplify_value(simplifier *state, ck_node *node)
{
    ck_node *simpler = resolve(state, forward_or_rewrite(state, node));
    if (simpler == node) {
        node->axes = ck_node_least_axes(state->pass, node);
        ck_node_find_range(state->pass, node);
        simpler = merge(state, node);
    }
    if (simpler == node)
        return;
    if (simpler->block && !simpler->name)
        simpler->name = node->name;
    state->replacements[node->id] = simpler;
    drop(state, node);
}

/* Moves one of a statement's blocks to just after it, where the walk comes next, and drops the statement. */
static ck_node *dissolve(simplifier *state, ck_node *node, ck_block *kept)
{
    ck_builder builder = ck_builder_after(state->pass, node);
    while (kept && kept->first) {
        ck_node *moved = kept->first;
        ck_node_remove(moved);
        ck_node_insert(&builder, moved);
    }
    ck_node *next = node->next;
    drop(state, node);
    return next;
}

static void simplify_block(simplifier *state, ck_block *block);

static bool never_runs(const ck_node *node)
{
    if (node->op == CK_OP_FOR)
        return ck_range_of(node->operands[0]).low >= ck_range_of(node->operands[1]).high;
    if (node->op == CK_OP_WHERE)
        return ck_node_is(node->operands[0], 0) ||
               (node->operand_count == 3 && ck_node_is(node->operands[1], 0));
    return node->mask && ck_node_is(node->mask, 0);
}

/* Gives the node to visit next. */
static ck_node *simplify_statement(simplifier *state, ck_node *node)
{
    if (never_runs(node))
        return dissolve(state, node, NULL);
    if (node->op == CK_OP_IF && node->operands[0]->op == CK_OP_CONSTANT)
        return dissolve(state, node, ck_node_is(node->operands[0], 1) ? &node->body : &node->otherwise);
    if (node->op == CK_OP_WHERE && ck_node_is(node->operands[0], 1))
        return dissolve(state, node, &node->body);

    if (node->mask && ck_node_is(node->mask, 1))
        node->mask = NULL;
    if (node->op == CK_OP_WHERE)
        node->axes = node->operands[0]->axes;
    /* A loop's first statement also comes after its last. */
    if (node->op == CK_OP_FOR) {
        for (const ck_node *inner = node->body.first; inner && ck_node_is_inside(inner, node);
             inner = ck_node_following(inner))
            note_change(state, inner);
    }
    note_change(state, node);
    simplify_block(state, &node->body);
    simplify_block(state, &node->otherwise);
    return node->next;
}

static void simplify_block(simplifier *state, ck_block *block)
{
    ck_node *next;
    for (ck_node *node = block->first; node; node = next) {
        for (int at = 0; at < node->operand_count; at++)
            node->operands[at] = resolve(state, node->operands[at]);
        if (node->mask)
            node->mask = resolve(state, node->mask);

        if (ck_op_is_statement(node->op)) {
            next = simplify_statement(state, node);
        } else {
            next = node->next;
            simplify_value(state, node);
        }
    }
}

static bool run_round(ck_pass *pass)
{
    CK_AUTO(simplifier)
    state = {.pass = pass, .known_count = pass->node_count, .bucket_count = (size_t)pass->node_count + 1};
    state.replacements = CK_NEW_ARRAY(&state.scratch, ck_node *, pass->node_count);
    state.unchanged_values = ck_unchanged_values(pass, &state.scratch);
    state.variable_epochs = CK_NEW_ARRAY(&state.scratch, int, pass->variable_count);
    state.buckets = CK_NEW_ARRAY(&state.scratch, entry *, state.bucket_count);

    /* Extents go in first, so that a loop's `to` stays the very node of its axis's extent. */
    for (int axis = 0; axis < pass->axis_count; axis++) {
        if (pass->axes[axis].role != CK_AXIS_UNUSED)
            pass->axes[axis].extent = merge(&state, pass->axes[axis].extent);
    }
    for (int tensor = 0; tensor < pass->tensor_count; tensor++) {
        ck_dimension *dimensions = pass->tensors[tensor]->dimensions;
        for (int at = 0; at < pass->tensors[tensor]->rank; at++)
            dimensions[at].size = merge(&state, dimensions[at].size);
    }
    simplify_block(&state, &pass->body);
    ck_pass_prune(pass);
    return state.has_changed;
}

void ck_pass_simplify(ck_pass *pass)
{
    int round = 1;
    while (run_round(pass) && round < MAX_ROUNDS)
        round++;
}
