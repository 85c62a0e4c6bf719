/* The rule that every grid axis reaches each store's index, or a condition around it.
 *
 * A value is reached by the grid axes that it may depend on, which is more than those it varies along: a
 * reduction over a grid axis still differs from tile to tile, and scalar axes count. Variables carry values
 * backwards through loops, so the walk repeats until nothing changes. */
#include "codegen/check/checker.h"

typedef struct {
    ck_axes reached;
    ck_axes conditions; /* of a FOR, IF or WHERE: what reaches the conditions at and around it */
    ck_axes control;    /* the same, with loops' bounds */
} node_reach;

typedef struct {
    ck_axes grid;
    node_reach *nodes;
    ck_axes *variables;
    ck_axes axes[CK_MAX_AXES]; /* what reaches each axis's coordinates here */
} analysis;

static ck_axes reach_of_axes(const analysis *state, ck_axes axes)
{
    ck_axes reached = 0;
    CK_EACH_AXIS (axis, axes)
        reached |= state->axes[axis];
    return reached;
}

static ck_axes reach_of(const analysis *state, const ck_node *node)
{
    ck_axes reached = node->mask ? state->nodes[node->mask->id].reached : 0;
    for (int at = 0; at < node->operand_count; at++)
        reached |= state->nodes[node->operands[at]->id].reached;
    switch (node->op) {
    case CK_OP_READ:
        return state->variables[node->variable->id];
    case CK_OP_COORDINATE:
    case CK_OP_FIRST:
    case CK_OP_SCAN:
    case CK_OP_SHUFFLE:
    case CK_OP_SHUFFLE_BY:
    case CK_OP_BALLOT:
    case CK_OP_ARG:
    case CK_OP_ELECT:
        return reached | state->axes[node->axis];
    default:
        return reached | reach_of_axes(state, node->over);
    }
}

/* Gives whether a variable gained an axis. */
static bool visit(analysis *state, const ck_node *node)
{
    node_reach *own = &state->nodes[node->id];
    *own = node->owner ? state->nodes[node->owner->id] : (node_reach){0};
    own->reached = reach_of(state, node);
    if (node->op == CK_OP_FOR)
        state->axes[node->axis] = own->reached;
    if (node->op == CK_OP_IF || node->op == CK_OP_WHERE)
        own->conditions |= own->reached;
    if (node->op == CK_OP_IF || node->op == CK_OP_WHERE || node->op == CK_OP_FOR)
        own->control |= own->reached;
    if (node->op != CK_OP_DECLARE && node->op != CK_OP_ASSIGN)
        return false;
    ck_axes *variable = &state->variables[node->variable->id];
    ck_axes gained = (own->reached | (node->op == CK_OP_ASSIGN ? own->control : 0)) & ~*variable;
    *variable |= gained;
    return gained != 0;
}

static bool check_store(ck_checker *checker, const analysis *state, const ck_node *store)
{
    ck_axes reached = state->nodes[store->id].conditions;
    for (int at = 0; at < store->tensor->rank; at++)
        reached |= state->nodes[store->operands[at]->id].reached;
    ck_axes missing = state->grid & ~reached;
    return !missing ||
           ck_fail_at(checker->evaluator.error, CK_ERROR_INVALID_KERNEL, store->location,
                      "cubes would race: this store to %s does not depend on the grid's %s; index by it, add "
                      "atomically with '+=', or loop over it with 'for'",
                      store->tensor->name, ck_axes_text(checker, missing));
}

bool ck_check_races(ck_checker *checker)
{
    const ck_pass *pass = checker->pass;
    analysis state = {.grid = checker->declared->grid_axes,
                      .nodes = CK_NEW_ARRAY(pass->arena, node_reach, pass->node_count),
                      .variables = CK_NEW_ARRAY(pass->arena, ck_axes, pass->variable_count)};
    CK_EACH_AXIS (axis, state.grid)
        state.axes[axis] = ck_axis_bit(axis);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (const ck_node *node = pass->body.first; node; node = ck_node_following(node))
            has_changed |= visit(&state, node);
    }
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_STORE && !check_store(checker, &state, node))
            return false;
    }
    return true;
}
