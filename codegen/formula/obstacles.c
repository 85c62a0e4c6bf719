/* Finds which whole axes can be spread, streamed and split without changing what the formula means. */
#include <string.h>

#include "codegen/formula/formula.h"

enum {
    UNKNOWN_STORAGE = CK_MOST_STORAGES - 1
};

int ck_storage_of(const ck_formula *formula, const ck_tensor *tensor)
{
    for (int at = 0; tensor->is_aliased && at < formula->pass->tensor_count; at++) {
        if (formula->pass->tensors[at]->storage < 0)
            return UNKNOWN_STORAGE;
    }
    return tensor->storage;
}

bool ck_loads_what_changes(const ck_formula *formula, const ck_node *node)
{
    return node->op == CK_OP_LOAD && formula->is_changed[ck_storage_of(formula, node->tensor)];
}

static void forbid_streaming(ck_formula *formula, ck_axes axes, const ck_node *holder)
{
    CK_EACH_AXIS (axis, axes & formula->streamable)
        formula->holders[axis] = holder;
    formula->streamable &= ~axes;
}

static void hold(ck_formula *formula, ck_axes axes, const ck_node *holder)
{
    formula->spreadable &= ~axes;
    forbid_streaming(formula, axes, holder);
}

static ck_axes axis_of(const ck_node *node)
{
    return ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0;
}

static bool runs_along_its_axis(const ck_node *node)
{
    return ck_op_has(node->op, CK_HAS_AXIS) && node->op != CK_OP_COORDINATE && node->op != CK_OP_FIRST &&
           node->op != CK_OP_FOR;
}

/* By node: whether it only says that a `while` goes on. Each tile may stop when its own elements have. */
static bool *find_while_tests(const ck_pass *pass, ck_arena *arena)
{
    bool *is_test = CK_NEW_ARRAY(arena, bool, pass->node_count);
    bool *ends_a_loop = CK_NEW_ARRAY(arena, bool, pass->variable_count);
    bool *is_read_otherwise = CK_NEW_ARRAY(arena, bool, pass->node_count);
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_FOR && node->variable)
            ends_a_loop[node->variable->id] = true;
        bool takes_a_test = node->op == CK_OP_ASSIGN && ends_a_loop[node->variable->id];
        bool follows_it = node->op == CK_OP_IF && is_test[node->operands[0]->id];
        for (int at = 0; at < node->operand_count; at++)
            (takes_a_test || follows_it ? is_test : is_read_otherwise)[node->operands[at]->id] = true;
        if (node->mask)
            is_read_otherwise[node->mask->id] = true;
    }
    for (int id = 0; id < pass->node_count; id++)
        is_test[id] &= !is_read_otherwise[id];
    return is_test;
}

static void note_node(ck_formula *formula, const ck_node *node, ck_axes grid, bool is_while_test)
{
    ck_axes along = (is_while_test ? 0 : node->over) | (runs_along_its_axis(node) ? axis_of(node) : 0);
    formula->used |= node->axes | node->over | axis_of(node);
    formula->spreadable &= ~along;
    formula->stepped |= node->join ? along : along & ~node->over;
    if (node->op == CK_OP_SEPARABLE ||
        (runs_along_its_axis(node) && !ck_is_scan(node) && node->op != CK_OP_ARG))
        hold(formula, along, node);
    if (node->variable)
        (node->variable->pin == CK_PIN_NONE ? forbid_streaming : hold)(formula, node->variable->axes, node);
    if (ck_changes_tensor(node)) {
        formula->spreadable &= node->axes;
        formula->is_changed[ck_storage_of(formula, node->tensor)] = true;
    }
    bool is_simple = !node->variable && node->op != CK_OP_FOR && node->op != CK_OP_IF;
    bool shows_a_tile =
        along & grid || (node->op == CK_OP_FIRST && !formula->pass->axes[node->axis].is_scalar);
    formula->is_plain &= is_simple && !shows_a_tile;
}

/* Whether each access reaches its own elements at each place of the axis, and the same ones as the others. */
static bool meet_only_in_place(const ck_node *one, const ck_node *other, int axis)
{
    for (int at = 0; at < one->tensor->rank && at < other->tensor->rank; at++) {
        const ck_node *index = one->operands[at];
        int64_t step = 0;
        if (index == other->operands[at] && index->axes == ck_axis_bit(axis) &&
            ck_index_step(index, axis, &step) && step != 0)
            return true;
    }
    return false;
}

static bool only_adds_beside(const ck_node *one, const ck_node *other)
{
    return one->op == CK_OP_ATOMIC && other->op == CK_OP_ATOMIC && one->combine == other->combine &&
           !one->variable && !other->variable;
}

/* A load that lacks an axis can be made before that axis's loop, unless it has loops of its own. */
static void compare_accesses(ck_formula *formula, ck_node *access, const ck_node *store, bool comes_first)
{
    bool is_known =
        ck_storage_of(formula, store->tensor) != UNKNOWN_STORAGE || access->tensor == store->tensor;
    CK_EACH_AXIS (axis, access->axes | store->axes) {
        if (is_known && meet_only_in_place(access, store, axis))
            continue;
        formula->spreadable &= ~ck_axis_bit(axis);
        bool is_read_before = access->op == CK_OP_LOAD && comes_first && !(access->axes & ck_axis_bit(axis));
        forbid_streaming(formula, is_read_before ? access->axes : ck_axis_bit(axis), access);
        if (is_read_before)
            formula->early_loads[axis] = access;
    }
}

static void compare_with_store(ck_formula *formula, const ck_node *store)
{
    int storage = ck_storage_of(formula, store->tensor);
    bool comes_first = true;
    for (ck_node *node = formula->pass->body.first; node; node = ck_node_following(node)) {
        comes_first &= node != store;
        if (node == store || !node->tensor || ck_storage_of(formula, node->tensor) != storage ||
            only_adds_beside(node, store))
            continue;
        compare_accesses(formula, node, store, comes_first);
        formula->is_plain &= comes_first || node->op != CK_OP_LOAD;
    }
}

/* A value with a streamed axis is worked out again in each loop that needs it, so the tensors that it loads
 * must not have changed since. An *epoch* ends at the first thing after a store that cannot share that
 * store's loop. */
typedef struct {
    const ck_node *load;
    int epoch;
    ck_axes axes;
} oldest_load;

static bool ends_epoch(const ck_formula *formula, const ck_node *node, const ck_node *store)
{
    if (ck_changes_tensor(node) && !node->variable) {
        ck_axes loops = formula->streamable & ~formula->spreadable;
        return node->block != store->block ||
               (node->axes & loops && (node->axes & loops) != (store->axes & loops));
    }
    return ck_op_is_statement(node->op) || node->block != store->block ||
           ck_loads_what_changes(formula, node);
}

static void note_reading(ck_formula *formula, const oldest_load *read, int epoch, oldest_load *own)
{
    if (!read->axes)
        return;
    if (read->epoch < epoch)
        forbid_streaming(formula, read->axes, read->load);
    if (!own->axes || read->epoch < own->epoch)
        *own = (oldest_load){read->load, read->epoch, own->axes};
    own->axes |= read->axes;
}

static void find_stale_loads(ck_formula *formula)
{
    const ck_pass *pass = formula->pass;
    CK_AUTO(ck_arena) scratch = {0};
    oldest_load *oldest = CK_NEW_ARRAY(&scratch, oldest_load, pass->node_count);
    const ck_node *store = NULL;
    int epoch = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        /* A loop's first statement also comes after its last. */
        bool repeats = node->body.first && node->op != CK_OP_WHERE && node->op != CK_OP_IF;
        if (repeats || (store && ends_epoch(formula, node, store))) {
            epoch++;
            store = NULL;
        }
        oldest_load *own = &oldest[node->id];
        if (ck_loads_what_changes(formula, node))
            *own = (oldest_load){node, epoch, node->axes};
        for (int at = 0; at < node->operand_count; at++)
            note_reading(formula, &oldest[node->operands[at]->id], epoch, own);
        if (node->mask)
            note_reading(formula, &oldest[node->mask->id], epoch, own);
        /* What has no axis that may be streamed is worked out once, where it stands. */
        if (!(node->axes & formula->streamable & ~formula->spreadable))
            own->axes = 0;
        if (ck_changes_tensor(node) && (!store || node->axes & formula->streamable & ~formula->spreadable))
            store = node;
    }
}

/* One loop has one direction, and a scan's carry cannot have an axis whose loop is inside the scan's. */
static void note_scans(ck_formula *formula)
{
    ck_axes forward = 0;
    for (const ck_node *node = formula->pass->body.first; node; node = ck_node_following(node)) {
        if (!ck_is_scan(node) && node->op != CK_OP_ARG && node->op != CK_OP_REDUCE_BY)
            continue;
        *(node->reverse ? &formula->reversed : &forward) |= axis_of(node) | node->over;
        forbid_streaming(formula, formula->reversed & forward, node);
        if (ck_is_scan(node) && formula->streamable & axis_of(node))
            forbid_streaming(formula, node->axes & ~axis_of(node), node);
    }
}

void ck_find_obstacles(ck_formula *formula)
{
    const ck_pass *pass = formula->pass;
    ck_axes whole = 0;
    ck_axes grid = 0;
    for (int axis = 0; axis < pass->axis_count; axis++) {
        whole |= pass->axes[axis].role == CK_AXIS_WHOLE ? ck_axis_bit(axis) : 0;
        grid |= pass->axes[axis].role == CK_AXIS_GRID ? ck_axis_bit(axis) : 0;
    }
    formula->used = formula->reversed = formula->stepped = 0;
    formula->streamable = whole;
    formula->spreadable = pass->may_spread ? whole : 0;
    formula->is_plain = true;
    memset(formula->early_loads, 0, sizeof formula->early_loads);
    memset(formula->is_changed, 0, sizeof formula->is_changed);
    if (formula->split_axis >= 0) {
        formula->spreadable &= ~ck_axis_bit(formula->split_axis);
        formula->reversed = formula->runs_backwards ? ck_axis_bit(formula->split_axis) : 0;
    }

    CK_AUTO(ck_arena) scratch = {0};
    const bool *is_while_test = find_while_tests(pass, &scratch);
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (!ck_only_pins(pass, node))
            note_node(formula, node, grid, is_while_test[node->id]);
    }
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_changes_tensor(node))
            compare_with_store(formula, node);
    }
    find_stale_loads(formula);
    note_scans(formula);
    formula->spreadable &= formula->used;
    formula->streamable &= formula->used & ~formula->spreadable;
    formula->ridden = ck_find_ridden_rows(formula);
}
