#include "codegen/cpu/lower.h"

#include "codegen/ir/axes.h"
#include "codegen/ir/build.h"
#include "codegen/ir/pins.h"
#include "codegen/passes/passes.h"

enum {
    MOST_COPIED_NODES = 400 /* a copy costs compile time */
};

static void replace(ck_node *old, ck_node *replacement)
{
    ck_node_replace(old, replacement);
    ck_node_remove(old);
}

static ck_node *build_place(ck_builder *builder, int axis)
{
    ck_node *coordinate = ck_build_coordinate(builder, axis);
    return ck_build(builder, CK_OP_SUBTRACT, CK_I64, coordinate, ck_build_first(builder, axis));
}

static ck_node *with_number(ck_builder *builder, ck_op op, ck_node *left, int64_t right)
{
    return ck_build(builder, op, left->type, left, ck_constant_integer(builder->pass, left->type, right));
}

static ck_node *build_or_zero(ck_builder *builder, ck_node *condition, ck_node *value)
{
    ck_node *zero = ck_constant_integer(builder->pass, value->type, 0);
    return ck_build(builder, CK_OP_SELECT, value->type, condition, value, zero);
}

static ck_node *build_ballot(ck_builder *builder, const ck_node *node)
{
    ck_node *one = ck_constant_integer(builder->pass, CK_U64, 1);
    ck_node *bit = ck_build(builder, CK_OP_SHIFT_LEFT, CK_U64, one, build_place(builder, node->axis));
    return ck_build_reduce(builder, CK_OP_OR, build_or_zero(builder, node->operands[0], bit),
                           bit->axes & ck_axis_bit(node->axis));
}

/* A CPU has no planes, so the answer is the unit that the layout names. */
static ck_node *build_owner(ck_builder *builder, const ck_node *node)
{
    const ck_pass *pass = builder->pass;
    const ck_variable *variable = node->variable;
    if (variable->pin == CK_PIN_UNIT)
        return ck_constant_integer(builder->pass, node->type, 0);
    ck_pinned_shape shape = ck_pinned_shape_of(pass, variable);
    ck_node *row = build_place(builder, variable->row_axis);
    ck_node *column = build_place(builder, variable->column_axis);
    ck_node *down = with_number(builder, CK_OP_MODULO, row, shape.rows_a_round);
    ck_node *row_start = with_number(builder, CK_OP_MULTIPLY, down, shape.units_a_row);
    ck_node *across = with_number(builder, CK_OP_FLOOR_DIVIDE, column, shape.columns_held);
    return ck_build_cast(builder, node->type, ck_build(builder, CK_OP_ADD, CK_I64, row_start, across));
}

static ck_node *build_repeated_shuffle(ck_builder *builder, const ck_node *node)
{
    ck_pass *pass = builder->pass;
    ck_node *first = ck_build_first(builder, node->axis);
    ck_node *left = ck_build(builder, CK_OP_SUBTRACT, CK_I64, ck_axis_end(pass, node, node->axis), first);
    ck_node *count = with_number(builder, CK_OP_MIN, left, pass->axes[node->axis].tile);
    /* As unsigned, a negative place is past any count. */
    ck_node *place = ck_build_cast(builder, CK_U64, node->operands[1]);
    ck_node *is_inside = ck_build(builder, CK_OP_LESS, CK_BOOL, place, ck_build_cast(builder, CK_U64, count));
    return build_or_zero(builder, is_inside, node->operands[0]);
}

static bool is_repeated_shuffle(const ck_node *node)
{
    return node->op == CK_OP_SHUFFLE && !(node->operands[0]->axes & ck_axis_bit(node->axis));
}

static bool has_repeated_shuffle(const ck_pass *pass)
{
    const ck_node *node = pass->body.first;
    while (node && !is_repeated_shuffle(node))
        node = ck_node_following(node);
    return node;
}

static void lower_values(ck_pass *pass)
{
    for (ck_node *node = pass->body.first, *following; node; node = following) {
        following = ck_node_following(node);
        ck_builder builder = ck_builder_before(pass, node);
        if (node->op == CK_OP_BALLOT) {
            replace(node, build_ballot(&builder, node));
        } else if (node->op == CK_OP_OWNER) {
            replace(node, build_owner(&builder, node));
        } else if (is_repeated_shuffle(node)) {
            replace(node, build_repeated_shuffle(&builder, node));
        } else if (node->op == CK_OP_BOUND) {
            node->op = CK_OP_REDUCE;
            node->over = node->operands[0]->axes;
        }
    }
}

/* ---- WHERE */

/* What stands for each node and variable in a copy; NULL for itself. */
typedef struct {
    ck_pass *pass;
    ck_node **nodes;
    ck_variable **variables;
} copier;

static ck_node *copy_of(const copier *copies, ck_node *node)
{
    return node && copies->nodes[node->id] ? copies->nodes[node->id] : node;
}

static bool is_any_of_true(const copier *copies, const ck_node *node)
{
    return node->op == CK_OP_REDUCE && node->type == CK_BOOL && node->combine == CK_OP_OR &&
           ck_node_is(copy_of(copies, node->operands[0]), 1) &&
           !ck_axes_maybe_empty(copies->pass, node->over);
}

static void copy_block(copier *copies, const ck_block *from, ck_block *to, ck_node *owner)
{
    ck_pass *pass = copies->pass;
    ck_builder builder = {.pass = pass, .block = to, .owner = owner};
    CK_EACH_NODE (node, from) {
        if (is_any_of_true(copies, node)) {
            copies->nodes[node->id] = copy_of(copies, node->operands[0]);
            continue;
        }
        ck_node *copy = ck_arena_copy(pass->arena, node, sizeof *node);
        copy->id = pass->node_count++;
        copy->body = copy->otherwise = (ck_block){0};
        copy->mask = copy_of(copies, node->mask);
        for (int at = 0; at < node->operand_count; at++)
            copy->operands[at] = copy_of(copies, node->operands[at]);
        if (node->op == CK_OP_DECLARE) {
            ck_variable *variable = ck_arena_copy(pass->arena, node->variable, sizeof *variable);
            variable->id = pass->variable_count++;
            copies->variables[node->variable->id] = variable;
        }
        if (node->variable && copies->variables[node->variable->id])
            copy->variable = copies->variables[node->variable->id];
        copies->nodes[node->id] = copy;
        ck_node_insert(&builder, copy);
        copy_block(copies, &node->body, &copy->body, copy);
        copy_block(copies, &node->otherwise, &copy->otherwise, copy);
    }
}

static void move_node(ck_node *node, ck_builder *to)
{
    ck_node_remove(node);
    ck_node_insert(to, node);
}

/* Only an innermost WHERE is copied, or nested ones would double and double again. */
static bool is_worth_copying(const ck_node *where)
{
    int count = 0;
    for (const ck_node *node = where->body.first; node && ck_node_is_inside(node, where);
         node = ck_node_following(node)) {
        if (node->op == CK_OP_WHERE || ++count > MOST_COPIED_NODES)
            return false;
    }
    return !ck_node_is(where->operands[2], 0);
}

static void add_unmasked_copy(ck_pass *pass, ck_node *where)
{
    copier copies = {pass, CK_NEW_ARRAY(pass->arena, ck_node *, pass->node_count),
                     CK_NEW_ARRAY(pass->arena, ck_variable *, pass->variable_count)};
    copies.nodes[where->operands[0]->id] = ck_constant_integer(pass, CK_BOOL, 1);
    ck_node *choice = ck_node_make(pass, CK_OP_IF, where->type);
    ck_node_add_operand(choice, where->operands[2]);
    copy_block(&copies, &where->body, &choice->body, choice);

    ck_builder masked = {.pass = pass, .block = &choice->otherwise, .owner = choice};
    while (where->body.first)
        move_node(where->body.first, &masked);
    ck_node_insert(&(ck_builder){pass, &where->body, where, NULL, where->location}, choice);
}

static void lower_wheres(ck_pass *pass, cJSON *report)
{
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op != CK_OP_WHERE)
            continue;
        if (is_worth_copying(node)) {
            add_unmasked_copy(pass, node);
            ck_report_note(report, "instructions", "no mask on wholly kept tiles");
            ck_report_fast_path(report, CK_FAST_WHOLE_TILES);
        }
        if (node->operands[1]->op != CK_OP_CONSTANT)
            ck_report_fast_path(report, CK_FAST_TILE_SKIPPING);
        node->op = CK_OP_IF;
        node->operands[0] = node->operands[1];
        node->operand_count = 1;
        node->axes = 0;
    }
}

/* ---- Sinking */

static int depth_of(const ck_node *node)
{
    int depth = 0;
    for (; node->owner; node = node->owner)
        depth++;
    return depth;
}

/* A node of the innermost block that holds both. */
static ck_node *in_common_block(ck_node *a, ck_node *b)
{
    for (int deeper = depth_of(a) - depth_of(b); deeper > 0; deeper--)
        a = a->owner;
    for (int deeper = depth_of(b) - depth_of(a); deeper > 0; deeper--)
        b = b->owner;
    while (a->block != b->block) {
        a = a->owner;
        b = b->owner;
    }
    return a;
}

static bool can_wait(const ck_pass *pass, const ck_node *node)
{
    if (ck_op_is_statement(node->op) || node->op == CK_OP_READ)
        return false;
    return node->op != CK_OP_LOAD || ck_tensor_is_constant(pass, node->tensor);
}

/* `reader` is in the innermost block that holds all the readers. The value goes as far towards it as it can
 * without entering a loop. */
static void sink_value(ck_pass *pass, ck_node *node, ck_node *reader)
{
    ck_node *neighbour = reader;
    for (ck_node *at = reader; at->block != node->block; at = at->owner) {
        if (at->owner->op == CK_OP_FOR)
            neighbour = at->owner;
    }
    if (neighbour->block != node->block) {
        ck_builder start = ck_builder_before(pass, neighbour->block->first);
        move_node(node, &start);
    }
}

static void note_reader(ck_node **readers, const ck_node *value, ck_node *reader)
{
    readers[value->id] = readers[value->id] ? in_common_block(readers[value->id], reader) : reader;
}

static void sink_block(ck_pass *pass, const ck_block *block, ck_node **readers)
{
    for (ck_node *node = block->last, *previous; node; node = previous) {
        previous = node->previous;
        sink_block(pass, &node->otherwise, readers);
        sink_block(pass, &node->body, readers);
        if (readers[node->id] && can_wait(pass, node))
            sink_value(pass, node, readers[node->id]);
        for (int at = 0; at < node->operand_count; at++)
            note_reader(readers, node->operands[at], node);
        if (node->mask)
            note_reader(readers, node->mask, node);
    }
}

void ck_cpu_lower(ck_pass *pass, cJSON *report)
{
    lower_values(pass);
    lower_wheres(pass, report);
    ck_pass_simplify(pass);
    /* Simplifying can take the axis from another shuffle's source. */
    while (has_repeated_shuffle(pass)) {
        lower_values(pass);
        ck_pass_simplify(pass);
    }
    sink_block(pass, &pass->body, CK_NEW_ARRAY(pass->arena, ck_node *, pass->node_count));
    ck_pass_ranges(pass);
}

/* ---- Dots */

/* The cast stands beside its operand, so that one that a loop does not change is widened once. */
static ck_node *widened(ck_pass *pass, ck_node *dot, ck_node *operand, ck_dtype type)
{
    ck_builder builder = operand->block ? ck_builder_after(pass, operand) : ck_builder_before(pass, dot);
    return ck_build_cast(&builder, type, operand);
}

void ck_cpu_lower_dots(ck_pass *pass, const ck_cpu_order *order, cJSON *report)
{
    for (ck_node *node = pass->body.first, *following; node; node = following) {
        if (!ck_is_dot(node)) {
            following = ck_node_following(node);
            continue;
        }
        ck_dtype type = ck_cpu_target_type(node);
        bool stays_narrow = ck_cpu_product_of(pass, order, node).instruction;
        for (int at = 0; at < 2 && !stays_narrow; at++)
            node->operands[at] = widened(pass, node, node->operands[at], type);
        following = ck_node_following(node);
        ck_cpu_product product = ck_cpu_product_of(pass, order, node);
        if (product.why_not) {
            const char *pointer = node->location.pointer ? node->location.pointer : "";
            ck_report_note(report, "declined", "register blocks for the dot at %s: %s", pointer,
                           product.why_not);
            ck_dot_to_sum(pass, node);
        }
    }
    ck_pass_ranges(pass);
}
