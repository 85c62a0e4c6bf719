/* Makes a flow of one of the forward's passes.
 *
 * Grid and loop axes become whole. A sum over a tile of one is kept as its terms, a *partial*, until a loop
 * adds it to a variable or an atomic adds it to a tensor, which sums over the whole axis. Whatever else shows
 * where the tiles are cut gives a blank. */
#include "codegen/check/naming.h"
#include "codegen/gradient/derived.h"

enum {
    MOST_ADDENDS = 32
};

typedef struct {
    ck_node *node;
    ck_axes partial;     /* the value is the sum of `node` over a tile of each of these */
    const ck_node *site; /* the block in which those sums were taken, as its owner; itself if they differ */
} flat;

typedef struct {
    flat value;
    const ck_node *declaration;
    const ck_node *loop;    /* the outermost one around here that changes it, or NULL */
    const ck_node *changer; /* the first statement in that loop that does */
} variable_state;

typedef struct {
    ck_derived *derived;
    ck_flow *flow;
    const ck_checked *forward;
    ck_axes grid;
    ck_axes tiled; /* the grid and loop axes that are not scalars */
    flat *values;  /* by the forward's node */
    const ck_node **values_when_read;
    variable_state *variables;
} flattener;

static flat blank_for(const flattener *self, const ck_node *node, const ck_node *culprit, const char *reason)
{
    return (flat){.node = ck_flow_blank(self->flow, node->type, node->axes, culprit->location, reason)};
}

static flat shows_tiles(const flattener *self, const ck_node *node, ck_axes axes)
{
    const char *name = self->forward->pass->axes[ck_axes_first(axes)].name;
    return blank_for(
        self, node, node,
        ck_arena_format(self->flow->pass->arena,
                        "its result depends on where the tiles of '%s' are cut; make that axis whole", name));
}

static flat flat_of(const flattener *self, const ck_node *node)
{
    return node->block ? self->values[node->id] : (flat){.node = ck_flow_add(self->flow, node)};
}

/* NULL for NULL. */
static ck_node *settled(const flattener *self, const ck_node *node)
{
    flat value = node ? flat_of(self, node) : (flat){0};
    return value.partial ? shows_tiles(self, node, value.partial).node : value.node;
}

static ck_node *first_of_tile(const flattener *self, const ck_node *from, int axis)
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
        start = around->op == CK_OP_FOR && around->axis == axis ? settled(self, around->operands[0]) : start;
    ck_node *tile = ck_flow_number(flow, CK_I64, (double)own->tile);
    ck_node *steps =
        ck_flow_map(flow, CK_OP_FLOOR_DIVIDE, ck_flow_map(flow, CK_OP_SUBTRACT, coordinate, start), tile);
    return ck_flow_map(flow, CK_OP_ADD, start, ck_flow_map(flow, CK_OP_MULTIPLY, steps, tile));
}

/* What each tile has once is a partial whose only term is at the tile's first place. */
static flat as_partial(const flattener *self, const ck_node *from, flat value, ck_axes axes)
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

/* ---- Values */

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
static bool take_operands(const flattener *self, const ck_node *node, ck_node *model, flat *result)
{
    bool is_jointly = false;
    for (int at = 0; at < node->operand_count; at++) {
        flat operand = flat_of(self, node->operands[at]);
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
        flat operand = flat_of(self, node->operands[at]);
        if (result->partial && is_jointly && is_linear_in(node, at, &is_jointly) &&
            operand.partial != result->partial) {
            operand = as_partial(self, node, operand, result->partial);
            result->site = node;
        }
        model->operands[at] = operand.node;
    }
    model->mask = settled(self, node->mask);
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

static ck_node *add_value(ck_flow *flow, ck_node *model)
{
    switch (model->op) {
    case CK_OP_BROADCAST:
        return model->operands[0];
    case CK_OP_REDUCE:
        return model->over ? ck_flow_add(flow, model) : model->operands[0];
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

static int declared_number(const flattener *self, const ck_tensor *tensor)
{
    int number = 0;
    while (self->forward->tensors[number] != tensor)
        number++;
    return number;
}

static bool has_same_indices(const flattener *self, const ck_node *one, const ck_node *other)
{
    for (int at = 0; at < one->tensor->rank; at++) {
        if (flat_of(self, one->operands[at]).node != flat_of(self, other->operands[at]).node)
            return false;
    }
    return true;
}

/* Whether a load may see what an earlier step of a loop around it has written. */
static bool sees_earlier_steps(const flattener *self, const ck_node *load)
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

static flat flatten_load(const flattener *self, const ck_node *load)
{
    int number = declared_number(self, load->tensor);
    ck_node *indices[CK_MAX_RANK];
    for (int at = 0; at < load->operand_count; at++)
        indices[at] = settled(self, load->operands[at]);
    if (load->tensor->is_input)
        return (flat){.node = ck_flow_load(self->flow, self->derived->tensors[number], indices)};
    if (sees_earlier_steps(self, load))
        return blank_for(self, load, load, "it may read what an earlier step of the loop has stored");
    return (flat){.node = ck_read_back(self->derived, number, indices)};
}

static flat flatten_read(const flattener *self, const ck_node *read)
{
    const variable_state *state = &self->variables[read->variable->id];
    self->values_when_read[read->id] = state->value.node;
    if (!state->loop)
        return state->value;
    return blank_for(self, read, state->changer,
                     ck_arena_format(self->flow->pass->arena,
                                     "the loop reads '%s' while it changes it, and only a loop that adds to "
                                     "its variables is a sum; write a formula, or give a 'backward'",
                                     read->variable->name));
}

static flat flatten_value(const flattener *self, const ck_node *node)
{
    if (node->op == CK_OP_COORDINATE)
        return (flat){.node = ck_flow_coordinate(self->flow, node->axis)};
    if (node->op == CK_OP_FIRST)
        return (flat){.node = first_of_tile(self, node, node->axis)};
    if (node->op == CK_OP_READ)
        return flatten_read(self, node);
    if (node->op == CK_OP_LOAD)
        return flatten_load(self, node);
    if (node->op == CK_OP_OWNER)
        return blank_for(self, node, node, "a gradient has no layouts");
    ck_axes along = node->over | (ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0);
    if (along & self->tiled && !adds(node))
        return shows_tiles(self, node, along & self->tiled);
    ck_node model = *node;
    flat result = {0};
    if (!take_operands(self, node, &model, &result))
        return shows_tiles(self, node, result.partial);
    if (along & self->tiled)
        result.site = !result.partial || result.site == node->owner ? node->owner : node;
    result.partial |= along & self->tiled;
    model.over &= ~self->tiled;
    result.node = add_value(self->flow, &model);
    return result;
}

/* ---- Statements */

/* What lies between a statement and one of the blocks around it. */
typedef struct {
    ck_conjunction mask;
    ck_axes loops;
    const ck_node *innermost_loop;
    const ck_node *open_ended; /* a `while` */
} path;

static path path_to(const flattener *self, const ck_node *statement, const ck_node *outside)
{
    ck_flow *flow = self->flow;
    path found = {0};
    for (const ck_node *inner = statement; inner->owner != outside; inner = inner->owner) {
        const ck_node *around = inner->owner;
        if (around->op == CK_OP_IF) {
            ck_node *condition = settled(self, around->operands[0]);
            condition =
                inner->block == &around->body ? condition : ck_flow_map(flow, CK_OP_NOT, condition, NULL);
            ck_conjoin(flow, &found.mask, ck_as_condition(condition));
        } else if (around->op == CK_OP_FOR && around->variable) {
            found.open_ended = around;
        } else if (around->op == CK_OP_FOR) {
            ck_node *coordinate = ck_flow_coordinate(flow, around->axis);
            ck_conjoin(flow, &found.mask,
                       ck_as_condition(ck_flow_map(flow, CK_OP_LESS_EQUAL, settled(self, around->operands[0]),
                                                   coordinate)));
            ck_conjoin(flow, &found.mask,
                       ck_as_condition(
                           ck_flow_map(flow, CK_OP_LESS, coordinate, settled(self, around->operands[1]))));
            found.loops |= ck_axis_bit(around->axis);
            found.innermost_loop = found.innermost_loop ? found.innermost_loop : around;
        }
    }
    return found;
}

/* A statement under a `where` acts if its tile keeps any element. A partial that was summed under the same
 * `where` is zero otherwise, so the condition can go on its terms. */
static ck_node *mask_of_terms(const flattener *self, const ck_node *statement, const flat *terms)
{
    const ck_node *mask = statement->mask;
    if (!mask || mask->op != CK_OP_REDUCE || mask->combine != CK_OP_OR || !(mask->over & self->tiled) ||
        !ck_axes_within(mask->over & self->tiled, terms->partial) || terms->site != statement->owner)
        return settled(self, mask);
    return ck_flow_reduce(self->flow, CK_OP_OR, settled(self, mask->operands[0]), mask->over & ~self->tiled);
}

typedef struct {
    const ck_node *read; /* of the variable itself */
    int count;
    const ck_node *nodes[MOST_ADDENDS];
    bool is_subtracted[MOST_ADDENDS];
} addends;

/* Whether the value is the variable plus or minus some addends. */
static bool find_addends(const ck_node *value, const ck_variable *variable, addends *found)
{
    if (value->op == CK_OP_READ && value->variable == variable) {
        found->read = value;
        return true;
    }
    if (value->op == CK_OP_CAST && !value->is_detached &&
        ck_is_float(value->type) == ck_is_float(variable->type) && value->type != CK_BOOL)
        return ck_is_float(value->operands[0]->type) == ck_is_float(variable->type) &&
               find_addends(value->operands[0], variable, found);
    if ((value->op != CK_OP_ADD && value->op != CK_OP_SUBTRACT) || found->count == MOST_ADDENDS)
        return false;
    int own = found->count++;
    for (int side = 0; side < (value->op == CK_OP_ADD ? 2 : 1); side++) {
        found->nodes[own] = value->operands[1 - side];
        found->is_subtracted[own] = value->op == CK_OP_SUBTRACT;
        /* A second side is tried only one level down, which keeps the search short. */
        if ((side == 0 || !ck_op_is(value->operands[1]->op, CK_CLASS_ARITHMETIC)) &&
            find_addends(value->operands[side], variable, found))
            return true;
    }
    found->count = own;
    return false;
}

static flat accumulate(const flattener *self, const ck_node *assignment, const path *way,
                       const addends *found)
{
    ck_flow *flow = self->flow;
    flat total = self->variables[assignment->variable->id].value;
    ck_dtype type = ck_working_type(assignment->type);
    total.node = ck_flow_cast(flow, type, total.node);
    for (int at = found->count - 1; at >= 0; at--) {
        flat addend = flat_of(self, found->nodes[at]);
        ck_masked terms = {.pending = way->mask};
        ck_conjoin(flow, &terms.pending, mask_of_terms(self, assignment, &addend));
        addend = as_partial(self, assignment, addend, way->loops & self->tiled);
        terms.value = ck_flow_cast(flow, type, addend.node);
        terms = ck_masked_sum(flow, &terms, way->loops);
        addend = (flat){ck_masked_node(flow, &terms), addend.partial & ~way->loops, assignment};
        total = as_partial(self, assignment, total, addend.partial);
        addend = as_partial(self, assignment, addend, total.partial);
        total.site = assignment;
        if (ck_node_is(total.node, 0) && !found->is_subtracted[at])
            total.node = addend.node;
        else
            total.node = ck_flow_map(flow, found->is_subtracted[at] ? CK_OP_SUBTRACT : CK_OP_ADD, total.node,
                                     addend.node);
    }
    total.node = ck_flow_cast(flow, assignment->type, total.node);
    return total;
}

static flat flatten_assignment(const flattener *self, const ck_node *assignment)
{
    const variable_state *state = &self->variables[assignment->variable->id];
    path way = path_to(self, assignment, state->declaration->owner);
    if (way.open_ended)
        return blank_for(self, assignment, way.open_ended, "a 'while' has no gradient; give a 'backward'");
    if (!way.loops) {
        ck_conjoin(self->flow, &way.mask, settled(self, assignment->mask));
        if (way.mask.count == 0)
            return flat_of(self, assignment->operands[0]);
        if (state->value.partial)
            return shows_tiles(self, assignment, state->value.partial);
        return (flat){.node = ck_flow_select(self->flow, ck_conjunction_node(self->flow, &way.mask),
                                             settled(self, assignment->operands[0]), state->value.node)};
    }
    addends found = {0};
    if (find_addends(assignment->operands[0], assignment->variable, &found) &&
        ck_node_is_inside(found.read, way.innermost_loop) &&
        self->values_when_read[found.read->id] == state->value.node)
        return accumulate(self, assignment, &way, &found);
    return blank_for(self, assignment, assignment,
                     ck_arena_format(self->flow->pass->arena,
                                     "the loop does more to '%s' than add to it, so it is not a sum; write a "
                                     "formula, or give a 'backward'",
                                     assignment->variable->name));
}

static void flatten_write(const flattener *self, const ck_node *node)
{
    ck_flow *flow = self->flow;
    int number = declared_number(self, node->tensor);
    int rank = node->tensor->rank;
    path way = path_to(self, node, NULL);
    ck_write write = {
        .op = node->op,
        .combine = node->combine,
        .tensor = number,
        .scatter = {.tensor = self->derived->tensors[number], .domain = node->axes | way.loops | self->grid},
        .location = node->location};
    for (int at = 0; at < rank; at++)
        write.scatter.indices[at] = settled(self, node->operands[at]);
    bool is_sum = node->op == CK_OP_ATOMIC && node->combine == CK_OP_ADD;
    flat value =
        is_sum ? flat_of(self, node->operands[rank]) : (flat){.node = settled(self, node->operands[rank])};
    ck_conjoin(flow, &way.mask, mask_of_terms(self, node, &value));
    if (value.partial & node->axes)
        value = shows_tiles(self, node->operands[rank], value.partial);
    if (is_sum)
        value = as_partial(self, node, value, write.scatter.domain & self->tiled & ~node->axes);
    if (way.open_ended)
        value = blank_for(self, node->operands[rank], way.open_ended,
                          "a 'while' has no gradient; give a 'backward'");
    write.scatter.value = value.node;
    write.mask = ck_conjunction_node(flow, &way.mask);
    ck_add_write(self->derived, &self->derived->forward, &write);
    if (node->variable)
        self->variables[node->variable->id].value =
            blank_for(self, node, node, "what fetch_add gives depends on the order of the grid");
}

static void flatten_block(const flattener *self, const ck_block *block);

static void flatten_loop(const flattener *self, const ck_node *loop)
{
    for (const ck_node *node = loop->body.first; node && ck_node_is_inside(node, loop);
         node = ck_node_following(node)) {
        variable_state *state = ck_changes_variable(node) ? &self->variables[node->variable->id] : NULL;
        if (state && state->declaration && !state->loop) {
            state->loop = loop;
            state->changer = loop->variable ? loop : node;
        }
    }
    flatten_block(self, &loop->body);
    for (int id = 0; id < self->forward->pass->variable_count; id++)
        self->variables[id].loop = self->variables[id].loop == loop ? NULL : self->variables[id].loop;
}

static void flatten_block(const flattener *self, const ck_block *block)
{
    CK_EACH_NODE (node, block) {
        self->flow->builder.location = node->location;
        if (node->op == CK_OP_DECLARE) {
            self->variables[node->variable->id] =
                (variable_state){.value = flat_of(self, node->operands[0]), .declaration = node};
        } else if (node->op == CK_OP_ASSIGN) {
            self->variables[node->variable->id].value = flatten_assignment(self, node);
        } else if (ck_op_is(node->op, CK_CLASS_WRITE)) {
            flatten_write(self, node);
        } else if (node->op == CK_OP_FOR) {
            flatten_loop(self, node);
        } else if (ck_op_is(node->op, CK_CLASS_CONTROL)) {
            ck_as_condition(settled(self, node->operands[0]));
            flatten_block(self, &node->body);
            flatten_block(self, &node->otherwise);
        } else {
            self->values[node->id] = flatten_value(self, node);
        }
    }
}

static void keep_names(const flattener *self)
{
    ck_derived *derived = self->derived;
    ck_flow_name **end = derived->last_name ? &derived->last_name->next : &derived->first_name;
    for (const ck_naming *naming = self->forward->pass->last_naming; naming; naming = naming->earlier) {
        flat value = naming->variable ? self->variables[naming->variable->id].value : (flat){0};
        if (!naming->variable && naming->value.kind == CK_VALUE_NODE)
            value = flat_of(self, naming->value.node);
        if (!value.node || value.partial || naming->name->place->layer == CK_STANDARD_LAYER)
            continue;
        if (value.node->block && !value.node->name)
            value.node->name = naming->name->text;
        ck_flow_name *name = CK_NEW(self->flow->pass->arena, ck_flow_name);
        *name = (ck_flow_name){naming->name, value.node, settled(self, naming->condition), *end};
        derived->last_name = *end ? derived->last_name : name;
        *end = name;
    }
}

void ck_flatten(ck_derived *derived, const ck_checked *forward)
{
    const ck_pass *pass = forward->pass;
    flattener self = {.derived = derived,
                      .flow = &derived->flow,
                      .forward = forward,
                      .values = CK_NEW_ARRAY(pass->arena, flat, pass->node_count),
                      .values_when_read = CK_NEW_ARRAY(pass->arena, const ck_node *, pass->node_count),
                      .variables = CK_NEW_ARRAY(pass->arena, variable_state, pass->variable_count)};
    for (int axis = 0; axis < pass->axis_count; axis++) {
        ck_axis_role role = pass->axes[axis].role;
        self.grid |= role == CK_AXIS_GRID ? ck_axis_bit(axis) : 0;
        self.tiled |= (role == CK_AXIS_GRID || role == CK_AXIS_LOOP) && !pass->axes[axis].is_scalar
                          ? ck_axis_bit(axis)
                          : 0;
    }
    flatten_block(&self, &pass->body);
    keep_names(&self);
}
