/* Values at other coordinates. */
#include "codegen/gradient/flow.h"

static ck_node *marked(ck_flow *flow, ck_node *test)
{
    if (test->block && !test->is_condition)
        ck_note_set(flow, &flow->range_tests, test, test);
    return ck_as_condition(test);
}

ck_node *ck_flow_range_test(ck_flow *flow, ck_node *place, ck_node *end)
{
    ck_node *has_started = ck_flow_map(flow, CK_OP_LESS_EQUAL, ck_flow_number(flow, CK_I64, 0), place);
    ck_node *has_not_ended = ck_flow_map(flow, CK_OP_LESS, place, end);
    return ck_as_condition(
        ck_flow_map(flow, CK_OP_AND, marked(flow, has_started), marked(flow, has_not_ended)));
}

static ck_node *zero_outside_axis(ck_flow *flow, ck_node *value, int axis, ck_node *place)
{
    return ck_flow_select(flow, ck_flow_range_test(flow, place, flow->pass->axes[axis].extent), value,
                          ck_flow_number(flow, value->type, 0));
}

static ck_node *add_shuffle(ck_flow *flow, ck_node *value, int axis, ck_node *place)
{
    return ck_flow_add(flow, &(ck_node){.op = CK_OP_SHUFFLE,
                                        .type = value->type,
                                        .axis = axis,
                                        .operand_count = 2,
                                        .operands = {value, place}});
}

ck_node *ck_flow_shuffle(ck_flow *flow, ck_node *value, int axis, ck_node *place)
{
    if (place->op == CK_OP_COORDINATE && place->axis == axis)
        return value;
    return value->axes & ck_axis_bit(axis) ? add_shuffle(flow, value, axis, place)
                                           : zero_outside_axis(flow, value, axis, place);
}

typedef struct {
    ck_flow *flow;
    int axis;
    ck_node *place;
    ck_notes made;
} substitution;

/* The axis that a node runs along and keeps, as a set. */
static ck_axes own_axis(const ck_node *node)
{
    bool keeps_it = ck_op_has(node->op, CK_HAS_AXIS) && node->op != CK_OP_SHUFFLE && node->op != CK_OP_ARG &&
                    node->op != CK_OP_BALLOT;
    return keeps_it ? ck_axis_bit(node->axis) : 0;
}

static ck_axes inner_axes(const ck_node *node)
{
    return node->over | (ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0);
}

/* The place of a SHUFFLE lies outside the axis that it picks along. */
static int inner_operand_count(const ck_node *node)
{
    return node->op == CK_OP_SHUFFLE ? 1 : node->operand_count;
}

/* Has the model run over another axis of the same extent. */
static void rename_inner_axis(ck_flow *flow, ck_node *model, int axis, int twin)
{
    ck_node *coordinate = ck_flow_coordinate(flow, twin);
    for (int at = 0; at < inner_operand_count(model); at++)
        model->operands[at] = ck_flow_substitute(flow, model->operands[at], axis, coordinate);
    if (model->mask)
        model->mask = ck_flow_substitute(flow, model->mask, axis, coordinate);
    if (model->over & ck_axis_bit(axis))
        model->over = (model->over & ~ck_axis_bit(axis)) | ck_axis_bit(twin);
    else
        model->axis = twin;
}

static ck_node *substitute(substitution *work, ck_node *node);

static ck_node *substitute_within(substitution *work, ck_node *node)
{
    ck_flow *flow = work->flow;
    const ck_axis *axes = flow->pass->axes;
    ck_node model = *node;
    ck_axes taken = work->place->axes | node->axes | inner_axes(node) | ck_axis_bit(work->axis);
    bool reaches_inside = node->op != CK_OP_SHUFFLE || node->axis != work->axis;
    CK_EACH_AXIS (axis, reaches_inside ? inner_axes(node) & work->place->axes : 0) {
        int twin = ck_flow_axis(flow, axes[axis].extent, taken, axes[axis].name);
        rename_inner_axis(flow, &model, axis, twin);
        taken |= ck_axis_bit(twin);
    }
    for (int at = reaches_inside ? 0 : 1; at < model.operand_count; at++)
        model.operands[at] = substitute(work, model.operands[at]);
    if (model.mask)
        model.mask = substitute(work, model.mask);
    ck_node *made = ck_flow_add(flow, &model);
    if (node->is_condition)
        ck_as_condition(made);
    if (ck_note_of(&flow->range_tests, node))
        ck_note_set(flow, &flow->range_tests, made, made);
    if (ck_note_of(&flow->rearranged, node))
        ck_note_set(flow, &flow->rearranged, made, made);
    bool is_renamed = own_axis(node) && model.axis != node->axis;
    return is_renamed ? add_shuffle(flow, made, model.axis, ck_flow_coordinate(flow, node->axis)) : made;
}

/* A scan or a sort needs its axis in order, so it can follow only a change of name. */
static ck_node *substitute_own_axis(const substitution *work, ck_node *node)
{
    const ck_axis *axes = work->flow->pass->axes;
    const ck_node *place = work->place;
    if (place->op != CK_OP_COORDINATE || place->axes & node->axes ||
        axes[place->axis].extent != axes[work->axis].extent)
        return add_shuffle(work->flow, node, work->axis, work->place);
    ck_node model = *node;
    rename_inner_axis(work->flow, &model, work->axis, place->axis);
    return ck_flow_add(work->flow, &model);
}

static ck_node *substitute(substitution *work, ck_node *node)
{
    if (!(node->axes & ck_axis_bit(work->axis)) || ck_is_blank(node) || work->flow->has_failed)
        return node;
    if (node->op == CK_OP_COORDINATE)
        return work->place;
    ck_node *made = ck_note_of(&work->made, node);
    if (made)
        return made;
    made = own_axis(node) & ck_axis_bit(work->axis) ? substitute_own_axis(work, node)
                                                    : substitute_within(work, node);
    ck_note_set(work->flow, &work->made, node, made);
    return made;
}

ck_node *ck_flow_substitute(ck_flow *flow, ck_node *value, int axis, ck_node *place)
{
    CK_AUTO(ck_arena) scratch = {0};
    return substitute(&(substitution){.flow = flow, .axis = axis, .place = place, .made.arena = &scratch},
                      value);
}

ck_node *ck_flow_move(ck_flow *flow, ck_node *value, int axis, ck_node *place)
{
    return zero_outside_axis(flow, ck_flow_substitute(flow, value, axis, place), axis, place);
}

/* A sum over what a SHUFFLE has brought in can now join the dot that lay beneath it. */
static bool sums_a_shuffle(const ck_node *node)
{
    if (node->op != CK_OP_REDUCE || node->combine != CK_OP_ADD || !ck_is_float(node->type))
        return false;
    const ck_node *terms = node->operands[0];
    while (terms->op == CK_OP_SELECT)
        terms = terms->operands[1];
    return terms->op == CK_OP_SHUFFLE;
}

ck_node *ck_flow_rebuild(ck_flow *flow, ck_node *value, ck_notes *made, bool resolves_shuffles)
{
    ck_node *again = ck_note_of(made, value);
    if (again || !value->block || ck_is_blank(value) || flow->has_failed)
        return again ? again : value;
    ck_node model = *value;
    for (int at = 0; at < model.operand_count; at++)
        model.operands[at] = ck_flow_rebuild(flow, model.operands[at], made, resolves_shuffles);
    if (model.mask)
        model.mask = ck_flow_rebuild(flow, model.mask, made, resolves_shuffles);
    /* Operands are worked out in order. With the forward's first, its exponential overlaps the other's dot.
     */
    ck_node *const *factors = value->operands;
    if (resolves_shuffles && value->op == CK_OP_MULTIPLY && factors[0]->axes == factors[1]->axes &&
        factors[1]->id < factors[0]->id) {
        ck_node *later = model.operands[0];
        model.operands[0] = model.operands[1];
        model.operands[1] = later;
    }
    flow->builder.location = value->location;
    if (resolves_shuffles && value->op == CK_OP_SHUFFLE) {
        again = ck_flow_move(flow, model.operands[0], model.axis, model.operands[1]);
    } else if (resolves_shuffles && sums_a_shuffle(value)) {
        ck_masked sum = ck_masked_sum(flow, &(ck_masked){.value = model.operands[0]}, model.over);
        again = ck_masked_node(flow, &sum);
    } else {
        again = ck_flow_add(flow, &model);
    }
    if (value->is_condition)
        ck_as_condition(again);
    if (ck_note_of(&flow->range_tests, value))
        ck_note_set(flow, &flow->range_tests, again, again);
    if (ck_note_of(&flow->rearranged, value))
        ck_note_set(flow, &flow->rearranged, again, again);
    ck_note_set(flow, made, value, again);
    return again;
}
