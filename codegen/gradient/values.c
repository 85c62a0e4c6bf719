/* The values of one of the forward's passes, as those of a flow. */
#include "codegen/formula/formula.h"
#include "codegen/gradient/flattener.h"

ck_flat ck_flat_blank(const ck_flattener *self, const ck_node *node, const ck_node *culprit,
                      const char *reason)
{
    ck_node *blank = ck_flow_blank(self->flow, node->type, node->axes, culprit->location, reason);
    if (!self->varies[node->id])
        ck_note_set(self->flow, &self->derived->fixed_blanks, blank, blank);
    return (ck_flat){.node = blank};
}

ck_flat ck_flat_shows_tiles(const ck_flattener *self, const ck_node *node, ck_axes axes)
{
    const char *name = self->forward->pass->axes[ck_axes_first(axes)].name;
    return ck_flat_blank(
        self, node, node,
        ck_arena_format(self->flow->pass->arena,
                        "its result depends on where the tiles of '%s' are cut; make that axis whole", name));
}

ck_flat ck_flat_of(const ck_flattener *self, const ck_node *node)
{
    return node->block ? self->values[node->id] : (ck_flat){.node = ck_flow_add(self->flow, node)};
}

ck_node *ck_flat_whole(const ck_flattener *self, const ck_node *node)
{
    ck_flat value = node ? ck_flat_of(self, node) : (ck_flat){0};
    return value.partial ? ck_flat_shows_tiles(self, node, value.partial).node : value.node;
}

static ck_node *first_of_tile(const ck_flattener *self, const ck_node *from, int axis)
{
    ck_flow *flow = self->flow;
    const ck_axis *own = &self->forward->pass->axes[axis];
    ck_node *start = ck_flow_number(flow, CK_I64, 0);
    if (own->role == CK_AXIS_WHOLE)
        return start;
    ck_node *coordinate = ck_flow_coordinate(flow, axis);
    if (own->is_scalar)
        return coordinate;
    for (const ck_node *around = from->owner; around; around = around->owner)
        start = around->op == CK_OP_FOR && around->axis == axis ? ck_flat_whole(self, around->operands[0])
                                                                : start;
    ck_node *tile = ck_flow_number(flow, CK_I64, (double)own->tile);
    ck_node *steps =
        ck_flow_map(flow, CK_OP_FLOOR_DIVIDE, ck_flow_map(flow, CK_OP_SUBTRACT, coordinate, start), tile);
    return ck_flow_map(flow, CK_OP_ADD, start, ck_flow_map(flow, CK_OP_MULTIPLY, steps, tile));
}

ck_flat ck_flat_as_partial(const ck_flattener *self, const ck_node *from, ck_flat value, ck_axes axes)
{
    ck_flow *flow = self->flow;
    CK_EACH_AXIS (axis, ck_node_is(value.node, 0) ? 0 : axes & ~value.partial) {
        ck_node *is_first =
            ck_flow_map(flow, CK_OP_EQUAL, ck_flow_coordinate(flow, axis), first_of_tile(self, from, axis));
        value.node = ck_flow_select(flow, is_first, value.node, ck_flow_number(flow, value.node->type, 0));
        value.site = from;
    }
    value.partial |= axes;
    return value;
}

static bool adds(const ck_node *node)
{
    return node->op == CK_OP_DOT || (node->op == CK_OP_REDUCE && node->combine == CK_OP_ADD);
}

/* Whether the node is linear in an operand, either together with its other such operands or by itself. */
static bool is_linear_in(const ck_node *node, int operand, bool *is_jointly)
{
    *is_jointly = node->op == CK_OP_ADD || node->op == CK_OP_SUBTRACT || node->op == CK_OP_SELECT;
    if (node->op == CK_OP_CAST)
        return ck_is_float(node->type) ||
               (ck_is_integer(node->type) && ck_is_integer(node->operands[0]->type));
    if (node->op == CK_OP_SELECT || node->op == CK_OP_DIVIDE)
        return (operand == 0) == (node->op == CK_OP_DIVIDE);
    return *is_jointly || node->op == CK_OP_NEGATE || node->op == CK_OP_MULTIPLY || adds(node);
}

/* Fills the model's operands, and gives what its result is a partial of. False if it cannot be one. */
static bool take_operands(const ck_flattener *self, const ck_node *node, ck_node *model, ck_flat *result)
{
    bool is_jointly = false;
    for (int at = 0; at < node->operand_count; at++) {
        ck_flat operand = ck_flat_of(self, node->operands[at]);
        if (!operand.partial)
            continue;
        bool is_linear =
            is_linear_in(node, at, &is_jointly) && (is_jointly || !(operand.partial & result->partial));
        result->site = !result->partial || result->site == operand.site ? operand.site : node;
        result->partial |= operand.partial;
        if (!is_linear || (node->axes | node->over) & operand.partial)
            return false;
    }
    for (int at = 0; at < node->operand_count; at++) {
        ck_flat operand = ck_flat_of(self, node->operands[at]);
        if (result->partial && is_jointly && is_linear_in(node, at, &is_jointly) &&
            operand.partial != result->partial) {
            operand = ck_flat_as_partial(self, node, operand, result->partial);
            result->site = node;
        }
        model->operands[at] = operand.node;
    }
    model->mask = ck_flat_whole(self, node->mask);
    return true;
}

/* The weights of `dot(softmax(s), v)` without their division, or NULL. Dividing after the dot, as the
 * streamer does, spares the gradient a product. */
static ck_node *undivided(ck_flow *flow, ck_node *weights, ck_axes over, ck_node **total)
{
    if (weights->op == CK_OP_DIVIDE) {
        *total = weights->operands[1];
        bool is_softmax = weights->operands[0]->op == CK_OP_EXP &&
                          weights->operands[0]->operands[0]->op == CK_OP_SUBTRACT &&
                          (*total)->op == CK_OP_REDUCE && (*total)->combine == CK_OP_ADD &&
                          (*total)->over == over;
        return is_softmax ? weights->operands[0] : NULL;
    }
    bool is_masked = weights->op == CK_OP_SELECT && ck_node_is(weights->operands[2], 0);
    ck_node model = *weights;
    if (!is_masked && (weights->op != CK_OP_CAST || !ck_is_float(weights->type)))
        return NULL;
    model.operands[is_masked] = undivided(flow, weights->operands[is_masked], over, total);
    return model.operands[is_masked] ? ck_flow_add(flow, &model) : NULL;
}

static ck_node *add_dot(ck_flow *flow, ck_node *model)
{
    for (int side = 0; side < 2; side++) {
        ck_node *total = NULL;
        ck_node *weights = undivided(flow, model->operands[side], model->over, &total);
        if (!weights || total->type != model->type)
            continue;
        model->operands[side] = weights;
        /* With no weights at all, the sum is 0 and not 0 / 0. */
        ck_node *is_empty = ck_flow_map(flow, CK_OP_EQUAL, total, ck_flow_number(flow, total->type, 0));
        return ck_flow_map(flow, CK_OP_DIVIDE, ck_flow_add(flow, model),
                           ck_flow_select(flow, is_empty, ck_flow_number(flow, total->type, 1), total));
    }
    return ck_flow_add(flow, model);
}

static ck_node *add_separable(ck_flow *flow, const ck_node *model)
{
    ck_node *value = model->operands[0];
    for (int at = 1; at < model->operand_count; at++)
        value = ck_flow_add(flow, &(ck_node){.op = CK_OP_DOT,
                                             .type = model->type,
                                             .over = ck_axis_bit(model->order[at - 1]),
                                             .operand_count = 2,
                                             .operands = {model->operands[at], value}});
    return value;
}

static ck_node *add_shuffle_by(ck_flow *flow, const ck_node *model)
{
    ck_node *place =
        ck_flow_map(flow, model->combine, ck_flow_coordinate(flow, model->axis), model->operands[1]);
    return ck_flow_select(flow, ck_flow_range_test(flow, place, flow->pass->axes[model->axis].extent),
                          ck_flow_pick(flow, model->operands[0], model->axis, place), model->operands[0]);
}

/* The streamer scales a softmax's scores by the reciprocal. A gradient must round them in just the same way,
 * since it subtracts the maximum that the forward found. */
static ck_node *add_quotient(ck_flow *flow, ck_node *model)
{
    if (ck_divides_a_dot(model)) {
        model->op = CK_OP_MULTIPLY;
        model->operands[1] = ck_flow_number(flow, model->type, 1 / model->operands[1]->constant.real);
    }
    return ck_flow_add(flow, model);
}

static ck_node *add_value(ck_flow *flow, ck_node *model)
{
    switch (model->op) {
    case CK_OP_BROADCAST:
        return model->operands[0];
    case CK_OP_REDUCE:
        return model->over ? ck_flow_add(flow, model) : model->operands[0];
    case CK_OP_DIVIDE:
        return add_quotient(flow, model);
    case CK_OP_DOT:
        return add_dot(flow, model);
    case CK_OP_SEPARABLE:
        return add_separable(flow, model);
    case CK_OP_SHUFFLE:
        return ck_flow_pick(flow, model->operands[0], model->axis, model->operands[1]);
    case CK_OP_SHUFFLE_BY:
        return add_shuffle_by(flow, model);
    default:
        return ck_flow_add(flow, model);
    }
}

static bool has_same_indices(const ck_flattener *self, const ck_node *one, const ck_node *other)
{
    for (int at = 0; at < one->tensor->rank; at++) {
        if (ck_flat_of(self, one->operands[at]).node != ck_flat_of(self, other->operands[at]).node)
            return false;
    }
    return true;
}

/* Whether a load may see what an earlier step of a loop around it has written. */
static bool sees_earlier_steps(const ck_flattener *self, const ck_node *load)
{
    const ck_node *loop = NULL;
    for (const ck_node *around = load->owner; around; around = around->owner)
        loop = around->op == CK_OP_FOR ? around : loop;
    bool comes_first = true;
    for (const ck_node *node = loop ? loop->body.first : NULL; node && ck_node_is_inside(node, loop);
         node = ck_node_following(node)) {
        comes_first &= node != load;
        if (!ck_op_is(node->op, CK_CLASS_WRITE) || node->tensor != load->tensor)
            continue;
        if (!comes_first || node->op != CK_OP_STORE || !has_same_indices(self, node, load))
            return true;
    }
    return false;
}

static ck_flat flatten_load(const ck_flattener *self, const ck_node *load)
{
    int number = ck_declared_number(self->forward->tensors, load->tensor);
    ck_node *indices[CK_MAX_RANK];
    for (int at = 0; at < load->operand_count; at++)
        indices[at] = ck_flat_whole(self, load->operands[at]);
    if (load->tensor->is_input)
        return (ck_flat){.node = ck_flow_load(self->flow, self->derived->tensors[number], indices)};
    if (sees_earlier_steps(self, load))
        return ck_flat_blank(self, load, load, "it may read what an earlier step of the loop has stored");
    return (ck_flat){.node = ck_read_back(self->derived, number, indices)};
}

static ck_flat flatten_read(const ck_flattener *self, const ck_node *read)
{
    const ck_flat_variable *state = &self->variables[read->variable->id];
    self->values_when_read[read->id] = state->value.node;
    if (!state->loop)
        return state->value;
    return ck_flat_blank(
        self, read, state->changer,
        ck_arena_format(self->flow->pass->arena,
                        "the loop reads '%s' while it changes it, and only a loop that adds to "
                        "its variables is a sum; write a formula, or give a 'backward'",
                        read->variable->name));
}

ck_flat ck_flatten_value(const ck_flattener *self, const ck_node *node)
{
    if (node->op == CK_OP_COORDINATE)
        return (ck_flat){.node = ck_flow_coordinate(self->flow, node->axis)};
    if (node->op == CK_OP_FIRST)
        return (ck_flat){.node = first_of_tile(self, node, node->axis)};
    if (node->op == CK_OP_READ)
        return flatten_read(self, node);
    if (node->op == CK_OP_LOAD)
        return flatten_load(self, node);
    if (node->op == CK_OP_OWNER)
        return ck_flat_blank(self, node, node, "a gradient has no layouts");
    ck_axes along = node->over | (ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0);
    if (along & self->tiled && !adds(node))
        return ck_flat_shows_tiles(self, node, along & self->tiled);
    ck_node model = *node;
    ck_flat result = {0};
    if (!take_operands(self, node, &model, &result))
        return ck_flat_shows_tiles(self, node, result.partial);
    if (along & self->tiled)
        result.site = !result.partial || result.site == node->owner ? node->owner : node;
    result.partial |= along & self->tiled;
    model.over &= ~self->tiled;
    result.node = add_value(self->flow, &model);
    return result;
}
