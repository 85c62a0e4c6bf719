#include "codegen/passes/runs.h"

#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"

/* Shared operands can make a walk exponential. */
enum {
    DEEPEST_MULTIPLE = 12,
    MOST_STEADY_NODES = 64,
};

static const ck_node *loop_over(const ck_node *from, int axis)
{
    const ck_node *around = from->owner;
    while (around && !(around->op == CK_OP_FOR && around->axis == axis))
        around = around->owner;
    return around;
}

static int lowest_bit(int64_t number)
{
    return 1 << __builtin_ctzll((uint64_t)number | CK_LONGEST_RUN);
}

/* `ignored` is a value that it is known not to take: a loop that starts at its axis's extent has no steps. */
static int multiple_of(const ck_pass *pass, const ck_node *value, ck_axes axes, const ck_node *ignored,
                       int depth)
{
    if (value == ignored)
        return CK_LONGEST_RUN;
    if (!ck_is_integer(value->type))
        return 1;
    if (value->op == CK_OP_CONSTANT)
        return lowest_bit(value->constant.integer);
    if (depth == 0)
        return 1;
    switch (value->op) {
    case CK_OP_COORDINATE:
    case CK_OP_FIRST: {
        if (!ck_axes_within(value->axes, axes))
            return 1;
        const ck_axis *axis = &pass->axes[value->axis];
        const ck_node *loop = loop_over(value, value->axis);
        int start = loop ? multiple_of(pass, loop->operands[0], 0, axis->extent, depth - 1) : CK_LONGEST_RUN;
        return axis->role == CK_AXIS_WHOLE ? start : (int)ck_min(start, lowest_bit(axis->tile));
    }
    case CK_OP_CAST:
        return multiple_of(pass, value->operands[0], axes, ignored, depth - 1);
    case CK_OP_FLOOR_DIVIDE:
    case CK_OP_SHIFT_RIGHT: {
        int64_t by = ck_quotient_of(value).divisor;
        if (__builtin_popcountll((uint64_t)by) != 1)
            return 1;
        return (int)ck_max(multiple_of(pass, value->operands[0], axes, NULL, depth - 1) / by, 1);
    }
    case CK_OP_MIN:
    case CK_OP_MAX:
        return (int)ck_min(multiple_of(pass, value->operands[0], axes, ignored, depth - 1),
                           multiple_of(pass, value->operands[1], axes, ignored, depth - 1));
    case CK_OP_ADD:
    case CK_OP_SUBTRACT:
    case CK_OP_MULTIPLY: {
        int64_t left = multiple_of(pass, value->operands[0], axes, NULL, depth - 1);
        int64_t right = multiple_of(pass, value->operands[1], axes, NULL, depth - 1);
        return value->op == CK_OP_MULTIPLY ? lowest_bit(left * right) : (int)ck_min(left, right);
    }
    default:
        return 1;
    }
}

int ck_multiple_at_start(const ck_pass *pass, const ck_node *value, ck_axes axes)
{
    return multiple_of(pass, value, axes, NULL, DEEPEST_MULTIPLE);
}

static int steady_places(const ck_pass *pass, const ck_node *value, int axis, int *budget)
{
    if (!(value->axes & ck_axis_bit(axis)))
        return CK_LONGEST_RUN;
    bool is_pure =
        value->op == CK_OP_LOAD ? ck_tensor_is_constant(pass, value->tensor) : ck_op_is_map(value->op);
    if (--*budget < 0 || !is_pure)
        return 1;
    ck_quotient quotient = ck_quotient_of(value);
    int64_t step = 0;
    if (quotient.divisor > 0 && quotient.rounds_down && ck_index_step(quotient.dividend, axis, &step) &&
        step == 1)
        return (int)ck_min(lowest_bit(quotient.divisor),
                           ck_multiple_at_start(pass, quotient.dividend, ck_axis_bit(axis)));
    int places = CK_LONGEST_RUN;
    for (int at = 0; at < value->operand_count && places > 1; at++)
        places = (int)ck_min(places, steady_places(pass, value->operands[at], axis, budget));
    return places;
}

int ck_steady_places(const ck_pass *pass, const ck_node *value, int axis)
{
    int budget = MOST_STEADY_NODES;
    return steady_places(pass, value, axis, &budget);
}
