/* Turns variables into values, so that they stand in the way of neither streaming nor splitting. A variable
 * is how a result gets out of a `where`:
 *
 *     top: f32[i] = -inf
 *     where c: top = max(s, over=j)      becomes      top = max(s, over=j) if any(c, over=j) else -inf
 *
 * Declines one that a loop or a branch changes. A pinned one leaves its DECLARE behind, which nothing reads,
 * so that the loop that works its value out can pin that. */
#include "codegen/formula/formula.h"

enum {
    LEAST_SPLIT_EXTENT = 1024 /* as the binder has it */
};

static ck_axes axes_with_asked_tiles(const ck_pass *pass)
{
    ck_axes asked = 0;
    for (int axis = 0; axis < pass->axis_count; axis++)
        asked |=
            pass->axes[axis].role == CK_AXIS_WHOLE && pass->axes[axis].asked_tile ? ck_axis_bit(axis) : 0;
    return asked;
}

static bool may_be_split(const ck_pass *pass)
{
    for (const ck_axis *axis = pass->axes; axis < pass->axes + pass->axis_count; axis++) {
        bool is_long = pass->size.may_split && !axis->asked_parts && axis->tile >= LEAST_SPLIT_EXTENT;
        if (axis->role == CK_AXIS_WHOLE && (axis->asked_parts > 1 || is_long))
            return true;
    }
    return false;
}

bool ck_only_pins(const ck_pass *pass, const ck_node *node)
{
    return node->op == CK_OP_DECLARE && node->variable->pin != CK_PIN_NONE &&
           node->variable->axes & axes_with_asked_tiles(pass);
}

/* Whether only masks lie between the declaration and each change. */
static bool changes_in_a_line(const ck_node *declaration)
{
    for (const ck_node *node = ck_node_following(declaration); node; node = ck_node_following(node)) {
        if (node->variable != declaration->variable || node->op == CK_OP_READ)
            continue;
        if (node->op != CK_OP_ASSIGN)
            return false;
        for (const ck_node *owner = node->owner; owner != declaration->owner; owner = owner->owner) {
            if (owner->op != CK_OP_WHERE)
                return false;
        }
    }
    return true;
}

static void forward(ck_pass *pass, ck_node *declaration)
{
    ck_node *value = declaration->operands[0];
    for (ck_node *node = ck_node_following(declaration), *next; node; node = next) {
        while (node->op == CK_OP_ASSIGN && node->variable == declaration->variable &&
               node->owner != declaration->owner)
            ck_open_where(pass, node->owner);
        next = ck_node_following(node);
        if (node->variable != declaration->variable)
            continue;
        ck_builder builder = ck_builder_before(pass, node);
        if (node->op == CK_OP_READ)
            ck_node_replace(node, value);
        else if (node->mask)
            value = ck_build(&builder, CK_OP_SELECT, value->type, node->mask, node->operands[0], value);
        else
            value = node->operands[0];
        ck_node_remove(node);
    }
    if (!ck_only_pins(pass, declaration))
        ck_node_remove(declaration);
}

bool ck_forward_variables(ck_pass *pass)
{
    ck_axes asked = axes_with_asked_tiles(pass);
    bool wants_all = may_be_split(pass);
    CK_AUTO(ck_arena) scratch = {0};
    ck_node **declarations = CK_NEW_ARRAY(&scratch, ck_node *, pass->variable_count);
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_DECLARE &&
            (node->variable->axes & asked || (wants_all && node->variable->pin == CK_PIN_NONE)))
            declarations[node->variable->id] = node;
    }
    bool has_pins = false;
    for (int id = 0; id < pass->variable_count; id++) {
        if (!declarations[id] || !changes_in_a_line(declarations[id]))
            continue;
        has_pins |= ck_only_pins(pass, declarations[id]);
        forward(pass, declarations[id]);
    }
    return has_pins;
}

void ck_drop_pins(ck_pass *pass)
{
    for (ck_node *node = pass->body.first, *next; node; node = next) {
        next = ck_node_following(node);
        if (ck_only_pins(pass, node))
            ck_node_remove(node);
    }
}
