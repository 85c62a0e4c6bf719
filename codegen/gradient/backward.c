/* Differentiates a flow in reverse. Each value's gradient is complete by the time that the walk reaches it,
 * since all that read it come later. */
#include "codegen/gradient/derived.h"

typedef enum {
    FIXED,
    VARIES,   /* with an input that has a gradient */
    HAS_BITS, /* an integer that holds the bits of a float that does */
} dependence;

typedef struct {
    ck_derived *derived;
    ck_flow *flow;
    ck_notes idle;
    int node_count; /* of the forward, by whose ids the rest go */
    uint8_t *dependences;
    ck_node **nodes; /* those that have a gradient */
    ck_masked **gradients;
} walk;

static int gradient_of(const ck_derived *derived, ck_symbol_kind kind, int number)
{
    const ck_description *description = derived->description;
    for (int at = 0; at < description->tensor_count; at++) {
        const ck_symbol *like = description->tensors[at]->like;
        if (derived->tensors[at] && description->tensors[at]->part == CK_PART_GRADIENT &&
            like->kind == kind && (kind == CK_SYMBOL_TENSOR ? like->number : like->word) == number)
            return at;
    }
    return -1;
}

int ck_gradient_of_tensor(const ck_derived *derived, int tensor)
{
    return gradient_of(derived, CK_SYMBOL_TENSOR, tensor);
}

int ck_gradient_of_symbol(const ck_derived *derived, const ck_node *symbol)
{
    return symbol->op == CK_OP_SYMBOL ? gradient_of(derived, CK_SYMBOL_SCALAR, symbol->word) : -1;
}

static int gradient_fed_by(const ck_derived *derived, const ck_node *node)
{
    if (node->op != CK_OP_LOAD)
        return ck_gradient_of_symbol(derived, node);
    return ck_gradient_of_tensor(derived, ck_declared_number(derived->tensors, node->tensor));
}

static dependence dependence_of(const walk *self, const ck_node *node)
{
    if (node->block)
        return self->dependences[node->id];
    return gradient_fed_by(self->derived, node) >= 0 ? VARIES : FIXED;
}

static dependence find_dependence(const walk *self, const ck_node *node)
{
    if (node->op == CK_OP_LOAD)
        return gradient_fed_by(self->derived, node) >= 0 ? VARIES : FIXED;
    if (ck_is_blank(node))
        return ck_is_float(node->type) && !ck_note_of(&self->derived->fixed_blanks, node) ? VARIES : FIXED;
    if (node->is_detached || ck_note_of(&self->idle, node) || node->type == CK_BOOL ||
        ck_op_is(node->op, CK_CLASS_SHORTHAND))
        return FIXED;
    bool varies = false;
    bool has_bits = false;
    for (int at = 0; at < (node->op == CK_OP_SHUFFLE ? 1 : node->operand_count); at++) {
        varies |= dependence_of(self, node->operands[at]) == VARIES;
        has_bits |= dependence_of(self, node->operands[at]) == HAS_BITS;
    }
    if (node->op == CK_OP_BITCAST && (varies || has_bits))
        return ck_is_float(node->type) ? VARIES : HAS_BITS;
    return ck_is_float(node->type) ? (varies ? VARIES : FIXED) : has_bits ? HAS_BITS : FIXED;
}

/* `axes` are those that the gradient stands for. Those that the node lacks are summed. */
static void add_gradient(const walk *self, ck_node *node, const ck_masked *gradient, ck_axes axes)
{
    ck_masked sum = ck_masked_sum(self->flow, gradient, axes & ~node->axes);
    ck_masked **total = &self->gradients[node->id];
    self->nodes[node->id] = node;
    if (*total)
        **total = ck_masked_add(self->flow, *total, &sum);
    else
        *total = ck_arena_copy(self->flow->pass->arena, &sum, sizeof sum);
}

static void pass_back(const walk *self, ck_node *node)
{
    ck_flow *flow = self->flow;
    flow->builder.location = node->location;
    if (ck_is_blank(node))
        ck_refuse_blank(flow, node);
    if (node->op == CK_OP_BITCAST)
        ck_refuse_blank(
            flow, ck_flow_blank(flow, node->type, 0, node->location,
                                "it makes a float of another's bits; use detach, or give a 'backward'"));
    bool is_square = node->op == CK_OP_MULTIPLY && node->operands[0] == node->operands[1];
    for (int at = 0; at < node->operand_count - is_square && !flow->has_failed; at++) {
        ck_node *operand = node->operands[at];
        ck_masked gradient = *self->gradients[node->id];
        if (dependence_of(self, operand) != VARIES)
            continue;
        if (is_square)
            gradient.value = ck_flow_map(flow, CK_OP_ADD, gradient.value, gradient.value);
        bool is_map = ck_op_is_map(node->op);
        if ((is_map ? ck_pass_gradient : ck_pass_gradient_across)(flow, node, at, &gradient))
            add_gradient(self, operand, &gradient, is_map ? node->axes : 0);
    }
}

ck_tensor *ck_seed_of(const ck_derived *derived, const ck_write *write)
{
    const ck_description *description = derived->description;
    for (int at = 0; at < description->tensor_count; at++) {
        if (description->tensors[at]->part == CK_PART_SEED &&
            description->tensors[at]->like->number == write->tensor)
            return derived->tensors[at];
    }
    return NULL;
}

static void find_idle_maxima(walk *self)
{
    int count = 0;
    for (const ck_write *write = self->derived->forward.first; write; write = write->next)
        count++;
    ck_node **values = CK_NEW_ARRAY(self->flow->pass->arena, ck_node *, count);
    count = 0;
    for (const ck_write *write = self->derived->forward.first; write; write = write->next) {
        if (ck_seed_of(self->derived, write))
            values[count++] = write->scatter.value;
    }
    ck_find_idle_maxima(self->flow, values, count, &self->idle);
}

static void plant_seeds(const walk *self)
{
    ck_flow *flow = self->flow;
    for (const ck_write *write = self->derived->forward.first; write && !flow->has_failed;
         write = write->next) {
        ck_tensor *seed = ck_seed_of(self->derived, write);
        if (!seed || dependence_of(self, write->scatter.value) != VARIES)
            continue;
        flow->builder.location = write->location;
        if (ck_is_blank(write->scatter.value))
            ck_refuse_blank(flow, write->scatter.value);
        ck_check_write(self->derived, write);
        ck_masked gradient = {.value = ck_flow_cast(flow, ck_working_type(seed->type),
                                                    ck_flow_load(flow, seed, write->scatter.indices)),
                              .pending = ck_lasting_elements(self->derived, write)};
        add_gradient(self, write->scatter.value, &gradient, write->scatter.domain);
    }
}

/* So that each can be shown, and is printed under its name. */
static void name_gradients(const walk *self)
{
    ck_derived *derived = self->derived;
    ck_arena *arena = self->flow->pass->arena;
    const ck_flow_name *last = derived->last_name;
    for (const ck_flow_name *name = derived->first_name; name; name = name == last ? NULL : name->next) {
        const ck_masked *gradient = self->gradients[name->value->id];
        if (!gradient)
            continue;
        ck_expression *written = ck_arena_copy(arena, name->name, sizeof *written);
        written->text = ck_arena_format(arena, "d_%s", written->text);
        if (gradient->value->block && !gradient->value->name)
            gradient->value->name = written->text;
        ck_flow_name *added = CK_NEW(arena, ck_flow_name);
        *added = (ck_flow_name){.name = written, .value = ck_masked_node(self->flow, gradient)};
        derived->last_name = derived->last_name->next = added;
    }
}

static int list_reads(const walk *self, int tensor, ck_node **reads, const ck_masked **gradients)
{
    int count = 0;
    for (int id = 0; id < self->node_count; id++) {
        if (!self->gradients[id] || gradient_fed_by(self->derived, self->nodes[id]) != tensor)
            continue;
        reads[count] = self->nodes[id];
        gradients[count++] = self->gradients[id];
    }
    return count;
}

void ck_differentiate(ck_derived *derived)
{
    ck_flow *flow = &derived->flow;
    ck_arena *arena = flow->pass->arena;
    int count = flow->pass->node_count;
    walk self = {.derived = derived,
                 .flow = flow,
                 .node_count = count,
                 .nodes = CK_NEW_ARRAY(arena, ck_node *, count),
                 .dependences = CK_NEW_ARRAY(arena, uint8_t, count),
                 .gradients = CK_NEW_ARRAY(arena, ck_masked *, count)};
    ck_node *last = flow->pass->body.last;
    find_idle_maxima(&self);
    CK_EACH_NODE (node, &flow->pass->body)
        self.dependences[node->id] = (uint8_t)find_dependence(&self, node);
    plant_seeds(&self);
    for (ck_node *node = last; node && !flow->has_failed; node = node->previous) {
        if (self.gradients[node->id] && node->op != CK_OP_LOAD)
            pass_back(&self, node);
    }
    name_gradients(&self);

    ck_node **reads = CK_NEW_ARRAY(arena, ck_node *, count);
    const ck_masked **gradients = CK_NEW_ARRAY(arena, const ck_masked *, count);
    for (int at = 0; at < derived->description->tensor_count && !flow->has_failed; at++) {
        if (derived->tensors[at] && derived->description->tensors[at]->part == CK_PART_GRADIENT)
            ck_write_gradient(derived, at, reads, gradients, list_reads(&self, at, reads, gradients));
    }
}
