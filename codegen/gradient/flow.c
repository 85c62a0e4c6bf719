#include "codegen/gradient/flow.h"

#include "codegen/passes/support.h"

typedef struct ck_flow_entry {
    ck_node *node;
    struct ck_flow_entry *next;
} entry;

void *ck_note_of(const ck_notes *notes, const ck_node *node)
{
    return node->id < notes->room ? notes->items[node->id] : NULL;
}

void ck_note_set(ck_flow *flow, ck_notes *notes, const ck_node *node, void *item)
{
    if (node->id >= notes->room) {
        int room = 2 * node->id + 1;
        void **items = CK_NEW_ARRAY(notes->arena ? notes->arena : flow->pass->arena, void *, room);
        for (int at = 0; at < notes->room; at++)
            items[at] = notes->items[at];
        *notes = (ck_notes){items, room, notes->arena};
    }
    notes->items[node->id] = item;
}

void ck_flow_fail(ck_flow *flow, ck_error_kind kind, ck_location location, const char *format, ...)
{
    if (flow->has_failed)
        return;
    flow->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    ck_error_set(flow->error, kind, location, "%s",
                 ck_arena_format_list(flow->pass->arena, format, arguments));
    va_end(arguments);
}

static bool are_equal(const ck_node *a, const ck_node *b)
{
    return ck_nodes_match(a, b) && a->is_detached == b->is_detached && a->ties == b->ties;
}

static void refuse_size(ck_flow *flow, const char *excess, int most)
{
    ck_flow_fail(flow, CK_ERROR_LIMIT, flow->builder.location, "the gradient would have more than %d %s",
                 most, excess);
}

static void check_size(ck_flow *flow, const ck_node *node)
{
    if (node->id >= CK_MOST_FLOW_NODES)
        refuse_size(flow, "operations", CK_MOST_FLOW_NODES);
    for (int at = 0; at < node->operand_count && !flow->has_failed; at++) {
        flow->depths[node->id] =
            (uint16_t)ck_max(flow->depths[node->id], flow->depths[node->operands[at]->id] + 1);
        if (flow->depths[node->id] > CK_DEEPEST_FLOW)
            refuse_size(flow, "operations in a chain", CK_DEEPEST_FLOW);
    }
}

static ck_node *find_or_make(ck_flow *flow, const ck_node *model)
{
    if (!flow->has_failed && ++flow->steps > CK_MOST_FLOW_STEPS)
        refuse_size(flow, "steps in its derivation", CK_MOST_FLOW_STEPS);
    entry **bucket = &flow->buckets[ck_node_hash(model, 0) % CK_FLOW_BUCKETS];
    for (const entry *seen = *bucket; seen; seen = seen->next) {
        if (are_equal(seen->node, model))
            return seen->node;
    }
    ck_pass *pass = flow->pass;
    ck_node *node = ck_node_copy(pass, model);
    node->is_condition = false;
    check_size(flow, node);
    if (!ck_op_is(node->op, CK_CLASS_LEAF)) {
        node->axes = ck_node_least_axes(pass, node);
        ck_node_insert(&flow->builder, node);
        ck_node_find_range(pass, node);
    }
    entry *added = CK_NEW(pass->arena, entry);
    *added = (entry){node, *bucket};
    *bucket = added;
    return node;
}

static bool is_within_its_axis(const ck_flow *flow, const ck_node *test)
{
    const ck_node *place = test->operands[0];
    return test->op == CK_OP_LESS && place->op == CK_OP_COORDINATE &&
           flow->pass->axes[place->axis].extent == test->operands[1];
}

/* The identities drop a cast to a value's own type, and look through one. */
static bool involves_detach(const ck_node *node)
{
    return node->is_detached || (node->op == CK_OP_CAST && node->operands[0]->is_detached);
}

ck_node *ck_flow_add(ck_flow *flow, const ck_node *model)
{
    ck_node trial = *model;
    if (ck_op_is_map(trial.op) && !involves_detach(&trial)) {
        if (is_within_its_axis(flow, &trial))
            return ck_flow_number(flow, CK_BOOL, 1);
        ck_node *simpler = ck_apply_identities(flow->pass, &trial);
        if (simpler != &trial)
            return simpler->block ? simpler : find_or_make(flow, simpler);
        for (int at = 0; at < trial.operand_count; at++)
            trial.operands[at] =
                trial.operands[at]->block ? trial.operands[at] : find_or_make(flow, trial.operands[at]);
    }
    ck_node *node = find_or_make(flow, &trial);
    ck_node *known = ck_note_of(&flow->simpler, node);
    return known ? known : node;
}

ck_node *ck_flow_number(ck_flow *flow, ck_dtype type, double value)
{
    ck_node model = {.op = CK_OP_CONSTANT, .type = type, .range = {INT64_MIN, INT64_MAX}};
    if (ck_is_float(type)) {
        model.constant = ck_scalar_decode(type, ck_scalar_encode(type, (ck_scalar){.real = value}));
    } else {
        model.constant.integer = (int64_t)value;
        model.range = (ck_range){model.constant.integer, model.constant.integer};
    }
    return find_or_make(flow, &model);
}

ck_node *ck_flow_coordinate(ck_flow *flow, int axis)
{
    return ck_flow_add(flow, &(ck_node){.op = CK_OP_COORDINATE, .type = CK_I64, .axis = axis});
}

ck_node *ck_flow_map(ck_flow *flow, ck_op op, ck_node *first, ck_node *second)
{
    return ck_flow_add(flow, &(ck_node){.op = op,
                                        .type = ck_op_is_test(op) ? CK_BOOL : first->type,
                                        .operand_count = second ? 2 : 1,
                                        .operands = {first, second}});
}

ck_node *ck_flow_cast(ck_flow *flow, ck_dtype type, ck_node *value)
{
    if (value->type == type)
        return value;
    return ck_flow_add(flow,
                       &(ck_node){.op = CK_OP_CAST, .type = type, .operand_count = 1, .operands = {value}});
}

ck_node *ck_flow_select(ck_flow *flow, ck_node *condition, ck_node *chosen, ck_node *otherwise)
{
    return ck_flow_add(flow, &(ck_node){.op = CK_OP_SELECT,
                                        .type = chosen->type,
                                        .operand_count = 3,
                                        .operands = {condition, chosen, otherwise}});
}

ck_node *ck_flow_reduce(ck_flow *flow, ck_op combine, ck_node *value, ck_axes over)
{
    if (!over)
        return value;
    return ck_flow_add(flow, &(ck_node){.op = CK_OP_REDUCE,
                                        .type = value->type,
                                        .combine = combine,
                                        .over = over,
                                        .operand_count = 1,
                                        .operands = {value}});
}

ck_node *ck_flow_load(ck_flow *flow, ck_tensor *tensor, ck_node *const *indices)
{
    ck_node model = {.op = CK_OP_LOAD, .type = tensor->type, .tensor = tensor};
    for (int at = 0; at < tensor->rank; at++)
        ck_node_add_operand(&model, indices[at]);
    return ck_flow_add(flow, &model);
}

ck_node *ck_flow_blank(ck_flow *flow, ck_dtype type, ck_axes axes, ck_location location, const char *reason)
{
    ck_node *blank = ck_node_make(flow->pass, CK_OP_READ, type);
    blank->axes = axes;
    blank->name = reason;
    blank->location = location;
    ck_node_insert(&flow->builder, blank);
    return blank;
}

void ck_refuse_blank(ck_flow *flow, const ck_node *blank)
{
    ck_flow_fail(flow, CK_ERROR_INVALID_KERNEL, blank->location, "this cannot be differentiated: %s",
                 blank->name);
}

int ck_flow_axis(ck_flow *flow, ck_node *extent, ck_axes taken, const char *name)
{
    ck_pass *pass = flow->pass;
    for (int axis = flow->declared_axis_count; axis < pass->axis_count; axis++) {
        if (pass->axes[axis].extent == extent && !(taken & ck_axis_bit(axis)))
            return axis;
    }
    if (pass->axis_count == CK_MAX_AXES) {
        ck_flow_fail(flow, CK_ERROR_LIMIT, flow->builder.location,
                     "the gradient would take more than %d axes", CK_MAX_AXES);
        return CK_MAX_AXES - 1;
    }
    pass->axes[pass->axis_count] =
        (ck_axis){.name = ck_arena_format(pass->arena, "%s_%d", name, pass->axis_count),
                  .role = CK_AXIS_WHOLE,
                  .tile = ck_max(ck_min(extent->range.high, INT64_C(1) << 62), 1),
                  .extent = extent};
    return pass->axis_count++;
}
