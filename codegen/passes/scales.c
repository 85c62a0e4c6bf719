/* Takes a block's scale and offset out of a dot, so that a matrix instruction can multiply its codes:
 *
 *     dot(f32(a), code * scale + offset)    becomes    dot(a, T(code)) * scale + sum(f32(a)) * offset
 *
 * Here a has the 16-bit type T, which holds every code, and the scale and the offset are the same all along
 * the summed axis's tile. Needs simplified IR. Promises the same sums, rounded in another order. Declines
 * targets with no such instruction, and dots over several axes. */
#include <math.h>

#include "codegen/passes/runs.h"
#include "codegen/passes/support.h"

enum {
    DEEPEST_CODE = 6
};

static bool is_small_integer(const ck_node *value, ck_dtype narrow)
{
    if (value->op != CK_OP_CAST || !ck_is_integer(value->operands[0]->type))
        return false;
    int64_t most = narrow == CK_BF16 ? 256 : 2048;
    ck_range range = ck_range_of(value->operands[0]);
    return range.low >= -most && range.high <= most;
}

/* Whether f16 or bf16 holds every value that an f32 can take. */
static bool is_exact_in(const ck_node *value, ck_dtype narrow, int depth)
{
    if (depth == 0)
        return false;
    ck_node *const *operands = value->operands;
    switch (value->op) {
    case CK_OP_CAST:
        return operands[0]->type == narrow || operands[0]->type == CK_E4M3 || operands[0]->type == CK_E5M2 ||
               is_small_integer(value, narrow);
    case CK_OP_NEGATE:
        return is_exact_in(operands[0], narrow, depth - 1);
    case CK_OP_SELECT:
        return is_exact_in(operands[1], narrow, depth - 1) && is_exact_in(operands[2], narrow, depth - 1);
    case CK_OP_MULTIPLY: {
        int side = operands[1]->op == CK_OP_CONSTANT;
        int exponent = 0;
        return operands[side]->op == CK_OP_CONSTANT &&
               frexp(operands[side]->constant.real, &exponent) == 0.5 && exponent >= -8 && exponent <= 4 &&
               is_small_integer(operands[!side], narrow);
    }
    default:
        return false;
    }
}

/* For a value that is `op` of two operands, one of them steady over the tile: takes the other's place, and
 * gives the steady one. Else NULL. */
static ck_node *peel(const ck_pass *pass, ck_node **value, ck_op op, int axis)
{
    for (int side = 1; (*value)->op == op && side >= 0; side--) {
        ck_node *steady = (*value)->operands[side];
        if (ck_steady_places(pass, steady, axis) >= pass->axes[axis].tile) {
            *value = (*value)->operands[!side];
            return steady;
        }
    }
    return NULL;
}

static ck_node *at_first_place(ck_builder *builder, ck_node *value, int axis)
{
    if (!(value->axes & ck_axis_bit(axis)))
        return value;
    if (value->op == CK_OP_COORDINATE)
        return ck_build_first(builder, axis);
    ck_node *operands[CK_MAX_OPERANDS + 1] = {0};
    for (int at = 0; at < value->operand_count; at++)
        operands[at] = at_first_place(builder, value->operands[at], axis);
    ck_node *copy = ck_build_list(builder, value->op, value->type, operands);
    copy->tensor = value->tensor;
    copy->location = value->location;
    return copy;
}

static bool take_scale_out(ck_pass *pass, ck_node *dot, int side)
{
    ck_node *plain = dot->operands[!side];
    ck_dtype narrow = plain->op == CK_OP_CAST ? plain->operands[0]->type : CK_F32;
    if ((narrow != CK_F16 && narrow != CK_BF16) ||
        !ck_target_multiplies(pass->target, narrow, dot->precision))
        return false;
    int axis = ck_axes_first(dot->over);
    ck_node *code = dot->operands[side];
    ck_node *offset = peel(pass, &code, CK_OP_ADD, axis);
    ck_node *scale = peel(pass, &code, CK_OP_MULTIPLY, axis);
    if (!scale || !is_exact_in(code, narrow, DEEPEST_CODE))
        return false;

    ck_builder before = ck_builder_before(pass, dot);
    ck_node *product = ck_node_copy(pass, dot);
    product->operands[!side] = plain->operands[0];
    product->operands[side] = ck_build_cast(&before, narrow, code);
    product->axes = ck_node_least_axes(pass, product);
    ck_node_insert(&before, product);
    ck_node *result =
        ck_build(&before, CK_OP_MULTIPLY, CK_F32, product, at_first_place(&before, scale, axis));
    if (offset) {
        ck_node *total = ck_build_reduce(&before, CK_OP_ADD, plain, dot->over);
        ck_node *added =
            ck_build(&before, CK_OP_MULTIPLY, CK_F32, total, at_first_place(&before, offset, axis));
        result = ck_build(&before, CK_OP_ADD, CK_F32, result, added);
    }
    ck_node_replace(dot, result);
    ck_node_remove(dot);
    return true;
}

void ck_pass_scales(ck_pass *pass)
{
    for (ck_node *node = pass->body.first, *following; node; node = following) {
        following = ck_node_following(node);
        if (node->op != CK_OP_DOT || node->operands[0]->type != CK_F32 || ck_axes_count(node->over) != 1 ||
            ck_axes_maybe_empty(pass, node->over))
            continue;
        if (!take_scale_out(pass, node, 1))
            take_scale_out(pass, node, 0);
    }
}
