/* The statements of one of the forward's passes: variables become values, and stores become writes. */
#include "codegen/check/naming.h"
#include "codegen/gradient/flattener.h"

enum {
    MOST_ADDENDS = 32
};

/* What lies between a statement and one of the blocks around it. */
typedef struct {
    ck_conjunction mask;
    ck_axes loops;
    const ck_node *innermost_loop;
    const ck_node *open_ended; /* a `while` */
} path;

static path path_to(const ck_flattener *self, const ck_node *statement, const ck_node *outside)
{
    ck_flow *flow = self->flow;
    path found = {0};
    for (const ck_node *inner = statement; inner->owner != outside; inner = inner->owner) {
        const ck_node *around = inner->owner;
        if (around->op == CK_OP_IF) {
            ck_node *condition = ck_flat_whole(self, around->operands[0]);
            condition =
                inner->block == &around->body ? condition : ck_flow_map(flow, CK_OP_NOT, condition, NULL);
            ck_conjoin(flow, &found.mask, ck_as_condition(condition));
        } else if (around->op == CK_OP_FOR && around->variable) {
            found.open_ended = around;
        } else if (around->op == CK_OP_FOR) {
            ck_node *coordinate = ck_flow_coordinate(flow, around->axis);
            ck_conjoin(flow, &found.mask,
                       ck_as_condition(ck_flow_map(flow, CK_OP_LESS_EQUAL,
                                                   ck_flat_whole(self, around->operands[0]), coordinate)));
            ck_conjoin(flow, &found.mask,
                       ck_as_condition(ck_flow_map(flow, CK_OP_LESS, coordinate,
                                                   ck_flat_whole(self, around->operands[1]))));
            found.loops |= ck_axis_bit(around->axis);
            found.innermost_loop = found.innermost_loop ? found.innermost_loop : around;
        }
    }
    return found;
}

/* A statement under a `where` acts if its tile keeps any element. A partial that was summed under the same
 * `where` is zero otherwise, so the condition can go on its terms. */
static ck_node *mask_of_terms(const ck_flattener *self, const ck_node *statement, const ck_flat *terms)
{
    const ck_node *mask = statement->mask;
    if (!mask || mask->op != CK_OP_REDUCE || mask->combine != CK_OP_OR || !(mask->over & self->tiled) ||
        !ck_axes_within(mask->over & self->tiled, terms->partial) || terms->site != statement->owner)
        return ck_flat_whole(self, mask);
    return ck_flow_reduce(self->flow, CK_OP_OR, ck_flat_whole(self, mask->operands[0]),
                          mask->over & ~self->tiled);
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

static ck_flat accumulate(const ck_flattener *self, const ck_node *assignment, const path *way,
                          const addends *found)
{
    ck_flow *flow = self->flow;
    ck_flat total = self->variables[assignment->variable->id].value;
    ck_dtype type = ck_working_type(assignment->type);
    total.node = ck_flow_cast(flow, type, total.node);
    for (int at = found->count - 1; at >= 0; at--) {
        ck_flat addend = ck_flat_of(self, found->nodes[at]);
        ck_masked terms = {.pending = way->mask};
        ck_conjoin(flow, &terms.pending, mask_of_terms(self, assignment, &addend));
        addend = ck_flat_as_partial(self, assignment, addend, way->loops & self->tiled);
        terms.value = ck_flow_cast(flow, type, addend.node);
        terms = ck_masked_sum(flow, &terms, way->loops);
        addend = (ck_flat){ck_masked_node(flow, &terms), addend.partial & ~way->loops, assignment};
        total = ck_flat_as_partial(self, assignment, total, addend.partial);
        addend = ck_flat_as_partial(self, assignment, addend, total.partial);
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

static ck_flat flatten_assignment(const ck_flattener *self, const ck_node *assignment)
{
    const ck_flat_variable *state = &self->variables[assignment->variable->id];
    path way = path_to(self, assignment, state->declaration->owner);
    if (way.open_ended)
        return ck_flat_blank(self, assignment, way.open_ended,
                             "a 'while' has no gradient; give a 'backward'");
    if (!way.loops) {
        ck_conjoin(self->flow, &way.mask, ck_flat_whole(self, assignment->mask));
        if (way.mask.count == 0)
            return ck_flat_of(self, assignment->operands[0]);
        if (state->value.partial)
            return ck_flat_shows_tiles(self, assignment, state->value.partial);
        return (ck_flat){.node =
                             ck_flow_select(self->flow, ck_conjunction_node(self->flow, &way.mask),
                                            ck_flat_whole(self, assignment->operands[0]), state->value.node)};
    }
    addends found = {0};
    if (find_addends(assignment->operands[0], assignment->variable, &found) &&
        ck_node_is_inside(found.read, way.innermost_loop) &&
        self->values_when_read[found.read->id] == state->value.node)
        return accumulate(self, assignment, &way, &found);
    return ck_flat_blank(
        self, assignment, assignment,
        ck_arena_format(self->flow->pass->arena,
                        "the loop does more to '%s' than add to it, so it is not a sum; write a "
                        "formula, or give a 'backward'",
                        assignment->variable->name));
}

static void flatten_write(const ck_flattener *self, const ck_node *node)
{
    ck_flow *flow = self->flow;
    int number = ck_declared_number(self->forward->tensors, node->tensor);
    int rank = node->tensor->rank;
    path way = path_to(self, node, NULL);
    ck_write write = {
        .op = node->op,
        .combine = node->combine,
        .tensor = number,
        .scatter = {.tensor = self->derived->tensors[number], .domain = node->axes | way.loops | self->grid},
        .location = node->location};
    for (int at = 0; at < rank; at++)
        write.scatter.indices[at] = ck_flat_whole(self, node->operands[at]);
    bool is_sum = node->op == CK_OP_ATOMIC && node->combine == CK_OP_ADD;
    ck_flat value = is_sum ? ck_flat_of(self, node->operands[rank])
                           : (ck_flat){.node = ck_flat_whole(self, node->operands[rank])};
    ck_conjoin(flow, &way.mask, mask_of_terms(self, node, &value));
    if (value.partial & node->axes)
        value = ck_flat_shows_tiles(self, node->operands[rank], value.partial);
    if (is_sum)
        value = ck_flat_as_partial(self, node, value, write.scatter.domain & self->tiled & ~node->axes);
    if (way.open_ended)
        value = ck_flat_blank(self, node->operands[rank], way.open_ended,
                              "a 'while' has no gradient; give a 'backward'");
    write.scatter.value = value.node;
    write.mask = ck_conjunction_node(flow, &way.mask);
    ck_add_write(self->derived, &self->derived->forward, &write);
    if (node->variable)
        self->variables[node->variable->id].value =
            ck_flat_blank(self, node, node, "what fetch_add gives depends on the order of the grid");
}

static void flatten_block(const ck_flattener *self, const ck_block *block);

static void flatten_loop(const ck_flattener *self, const ck_node *loop)
{
    for (const ck_node *node = loop->body.first; node && ck_node_is_inside(node, loop);
         node = ck_node_following(node)) {
        ck_flat_variable *state = ck_changes_variable(node) ? &self->variables[node->variable->id] : NULL;
        if (state && state->declaration && !state->loop) {
            state->loop = loop;
            state->changer = loop->variable ? loop : node;
        }
    }
    flatten_block(self, &loop->body);
    for (int id = 0; id < self->forward->pass->variable_count; id++)
        self->variables[id].loop = self->variables[id].loop == loop ? NULL : self->variables[id].loop;
}

static void flatten_block(const ck_flattener *self, const ck_block *block)
{
    CK_EACH_NODE (node, block) {
        self->flow->builder.location = node->location;
        if (node->op == CK_OP_DECLARE) {
            self->variables[node->variable->id] =
                (ck_flat_variable){.value = ck_flat_of(self, node->operands[0]), .declaration = node};
        } else if (node->op == CK_OP_ASSIGN) {
            self->variables[node->variable->id].value = flatten_assignment(self, node);
        } else if (ck_op_is(node->op, CK_CLASS_WRITE)) {
            flatten_write(self, node);
        } else if (node->op == CK_OP_FOR) {
            flatten_loop(self, node);
        } else if (ck_op_is(node->op, CK_CLASS_CONTROL)) {
            ck_as_condition(ck_flat_whole(self, node->operands[0]));
            flatten_block(self, &node->body);
            flatten_block(self, &node->otherwise);
        } else {
            self->values[node->id] = ck_flatten_value(self, node);
        }
    }
}

static void keep_names(const ck_flattener *self)
{
    ck_derived *derived = self->derived;
    ck_flow_name **end = derived->last_name ? &derived->last_name->next : &derived->first_name;
    for (const ck_naming *naming = self->forward->pass->last_naming; naming; naming = naming->earlier) {
        ck_flat value = naming->variable ? self->variables[naming->variable->id].value : (ck_flat){0};
        if (!naming->variable && naming->value.kind == CK_VALUE_NODE)
            value = ck_flat_of(self, naming->value.node);
        if (!value.node || value.partial || naming->name->place->layer == CK_STANDARD_LAYER)
            continue;
        if (value.node->block && !value.node->name)
            value.node->name = naming->name->text;
        ck_flow_name *name = CK_NEW(self->flow->pass->arena, ck_flow_name);
        *name = (ck_flow_name){naming->name, value.node, ck_flat_whole(self, naming->condition), *end};
        derived->last_name = *end ? derived->last_name : name;
        *end = name;
    }
}

/* Gives whether a variable or a tensor was found to vary, which calls for another round. */
static bool trace_dependence(ck_derived *derived, const ck_checked *forward, bool *of_nodes,
                             bool *of_variables)
{
    bool has_grown = false;
    for (const ck_node *node = forward->pass->body.first; node; node = ck_node_following(node)) {
        int tensor = node->tensor ? ck_declared_number(forward->tensors, node->tensor) : -1;
        bool varies = node->variable && of_variables[node->variable->id];
        varies |= tensor >= 0 &&
                  (derived->varying_tensors >> tensor & 1 || ck_gradient_of_tensor(derived, tensor) >= 0);
        bool was_known = varies;
        for (int at = 0; at < node->operand_count; at++) {
            const ck_node *operand = node->operands[at];
            of_nodes[operand->id] |= ck_gradient_of_symbol(derived, operand) >= 0;
            varies |= of_nodes[operand->id] && !node->is_detached;
        }
        of_nodes[node->id] = varies;
        if (!ck_op_is_statement(node->op) || !varies)
            continue;
        has_grown |= !was_known && (node->variable || tensor >= 0);
        derived->varying_tensors |= tensor >= 0 ? UINT64_C(1) << tensor : 0;
        if (node->variable)
            of_variables[node->variable->id] = true;
    }
    return has_grown;
}

/* It errs towards dependence, since it is only for the blanks, whose insides the flow does not have. */
static const bool *find_dependence(ck_derived *derived, const ck_checked *forward)
{
    enum {
        MOST_ROUNDS = 16
    };
    const ck_pass *pass = forward->pass;
    bool *of_nodes = CK_NEW_ARRAY(pass->arena, bool, pass->node_count);
    bool *of_variables = CK_NEW_ARRAY(pass->arena, bool, pass->variable_count);
    for (int round = 1; trace_dependence(derived, forward, of_nodes, of_variables); round++) {
        for (int id = 0; round == MOST_ROUNDS && id < pass->variable_count; id++)
            of_variables[id] = true;
    }
    return of_nodes;
}

void ck_flatten(ck_derived *derived, const ck_checked *forward)
{
    const ck_pass *pass = forward->pass;
    ck_flattener self = {.derived = derived,
                         .flow = &derived->flow,
                         .forward = forward,
                         .varies = find_dependence(derived, forward),
                         .values = CK_NEW_ARRAY(pass->arena, ck_flat, pass->node_count),
                         .values_when_read = CK_NEW_ARRAY(pass->arena, const ck_node *, pass->node_count),
                         .variables = CK_NEW_ARRAY(pass->arena, ck_flat_variable, pass->variable_count)};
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
