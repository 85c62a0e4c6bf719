/* The identities that ck_pass_simplify applies to one value.
 *
 * Each is exact for every input, NaNs, signed zeros and wrapping included. So it declines `x + 0` and `x * 0`
 * on floats. It never turns a SELECT around, since back ends know a mask by its very node. */
#include <math.h>

#include "codegen/passes/support.h"

static ck_node *truth(ck_pass *pass, bool value)
{
    return ck_constant_integer(pass, CK_BOOL, value);
}

static bool is_constant(const ck_node *node, ck_scalar value)
{
    return node->op == CK_OP_CONSTANT && node->constant.integer == value.integer;
}

/* Whether `a <= b` holds for all the values that two integers can have, with this much to spare. */
static bool is_always_below(const ck_node *a, const ck_node *b, int margin)
{
    ck_range a_range = ck_range_of(a);
    ck_range b_range = ck_range_of(b);
    if (!ck_range_fits(a_range, a->type) || !ck_range_fits(b_range, b->type))
        return false;
    return margin ? a_range.high < b_range.low : a_range.high <= b_range.low;
}

static bool is_float_widening(const ck_node *cast)
{
    ck_dtype from = cast->operands[0]->type;
    return ck_is_float(from) && (cast->type == CK_F64 || (cast->type == CK_F32 && from != CK_F64));
}

static ck_node *simplify_cast(ck_node *node)
{
    ck_node *inner = node->operands[0];
    /* The way back to e5m2 is no identity: it saturates the infinities. */
    if (inner->op == CK_OP_CAST && node->type != CK_E5M2 &&
        (ck_cast_keeps_value(inner) || is_float_widening(inner)))
        node->operands[0] = inner->operands[0];
    return node->operands[0]->type == node->type ? node->operands[0] : node;
}

static ck_node *simplify_select(ck_node *node)
{
    ck_node **operands = node->operands;
    if (operands[0]->op == CK_OP_CONSTANT)
        return operands[operands[0]->constant.integer ? 1 : 2];
    for (int arm = 1; arm <= 2; arm++) {
        if (operands[arm]->op == CK_OP_SELECT && operands[arm]->operands[0] == operands[0])
            operands[arm] = operands[arm]->operands[arm];
    }
    if (ck_node_same(operands[1], operands[2]))
        return operands[1];
    if (node->type == CK_BOOL && (operands[1] == operands[0] || ck_node_is(operands[1], 1)) &&
        ck_node_is(operands[2], 0))
        return operands[0];
    return node;
}

static ck_node *simplify_comparison(ck_pass *pass, ck_node *node)
{
    const ck_node *a = node->operands[0];
    const ck_node *b = node->operands[1];
    if (ck_is_float(a->type))
        return node;
    if (a == b)
        return truth(pass, node->op == CK_OP_EQUAL || node->op == CK_OP_LESS_EQUAL);
    if (node->op == CK_OP_EQUAL || node->op == CK_OP_NOT_EQUAL) {
        bool differ = is_always_below(a, b, 1) || is_always_below(b, a, 1);
        return differ ? truth(pass, node->op == CK_OP_NOT_EQUAL) : node;
    }
    bool is_strict = node->op == CK_OP_LESS;
    if (is_always_below(a, b, is_strict))
        return truth(pass, true);
    return is_always_below(b, a, !is_strict) ? truth(pass, false) : node;
}

/* For ADD, MULTIPLY, MIN, MAX, AND, OR and XOR: `a` if `b` changes nothing, or `b` if it decides alone. */
static ck_node *simplify_commutative(ck_op op, ck_node *a, ck_node *b)
{
    bool is_float = ck_is_float(a->type);
    ck_scalar identity = op == CK_OP_ADD && is_float ? (ck_scalar){.real = -0.0} : ck_identity(op, a->type);
    if (is_constant(b, identity))
        return a;
    switch (op) {
    case CK_OP_MULTIPLY:
        return !is_float && ck_node_is(b, 0) ? b : NULL;
    case CK_OP_AND:
    case CK_OP_OR:
        return a == b || is_constant(b, ck_identity(op == CK_OP_AND ? CK_OP_OR : CK_OP_AND, a->type)) ? b
                                                                                                      : NULL;
    case CK_OP_MIN:
        return a == b || is_always_below(b, a, 0) ? b : NULL;
    case CK_OP_MAX:
        return a == b || is_always_below(a, b, 0) ? b : NULL;
    default:
        return NULL;
    }
}

static ck_node *simplify_subtract(ck_pass *pass, ck_node *node)
{
    ck_node *a = node->operands[0];
    const ck_node *b = node->operands[1];
    if (ck_node_is(b, 0))
        return a;
    if (ck_is_float(node->type))
        return node;
    if (a == b)
        return ck_constant_integer(pass, node->type, 0);
    if (a->op == CK_OP_ADD && (a->operands[0] == b || a->operands[1] == b))
        return a->operands[a->operands[0] == b];
    return node;
}

/* The reciprocal of a power of two is exact. */
static ck_node *simplify_divide(ck_pass *pass, ck_node *node)
{
    const ck_node *divisor = node->operands[1];
    int exponent;
    if (ck_node_is(divisor, 1))
        return node->operands[0];
    if (divisor->op == CK_OP_CONSTANT && fabs(frexp(divisor->constant.real, &exponent)) == 0.5 &&
        exponent > -100 && exponent < 100) {
        node->op = CK_OP_MULTIPLY;
        node->operands[1] = ck_constant(pass, node->type, (ck_scalar){.real = 1 / divisor->constant.real});
    }
    return node;
}

static ck_node *simplify_power(ck_pass *pass, ck_node *node)
{
    if (ck_node_is(node->operands[1], 0))
        return ck_constant_integer(pass, node->type, 1);
    if (ck_node_is(node->operands[1], 1))
        return node->operands[0];
    if (ck_node_is(node->operands[1], 2)) {
        node->op = CK_OP_MULTIPLY;
        node->operands[1] = node->operands[0];
    }
    return node;
}

static ck_node *simplify_map(ck_pass *pass, ck_node *node)
{
    ck_node *a = node->operands[0];
    ck_node *b = node->operands[node->operand_count - 1];
    ck_node *simpler;
    switch (node->op) {
    case CK_OP_CAST:
        return simplify_cast(node);
    case CK_OP_BITCAST:
        return a->type == node->type ? a : node;
    case CK_OP_SELECT:
        return simplify_select(node);
    case CK_OP_NEGATE:
    case CK_OP_NOT:
        return a->op == node->op ? a->operands[0] : node;
    case CK_OP_ABS:
        return ck_is_integer(a->type) && (!ck_is_signed(a->type) || ck_range_of(a).low >= 0) ? a : node;
    case CK_OP_EQUAL:
    case CK_OP_NOT_EQUAL:
    case CK_OP_LESS:
    case CK_OP_LESS_EQUAL:
        return simplify_comparison(pass, node);
    case CK_OP_ADD:
    case CK_OP_MULTIPLY:
    case CK_OP_MIN:
    case CK_OP_MAX:
    case CK_OP_AND:
    case CK_OP_OR:
    case CK_OP_XOR:
        simpler = simplify_commutative(node->op, a, b);
        if (!simpler)
            simpler = simplify_commutative(node->op, b, a);
        return simpler ? simpler : node;
    case CK_OP_SUBTRACT:
        return simplify_subtract(pass, node);
    case CK_OP_DIVIDE:
        return simplify_divide(pass, node);
    case CK_OP_FLOOR_DIVIDE:
    case CK_OP_DIV_TRUNC:
    case CK_OP_CDIV:
        return ck_is_integer(node->type) && ck_node_is(b, 1) ? a : node;
    case CK_OP_MODULO:
    case CK_OP_REM_TRUNC:
        return ck_range_of(a).low >= 0 && is_always_below(a, b, 1) ? a : node;
    case CK_OP_SHIFT_LEFT:
    case CK_OP_SHIFT_RIGHT:
        return ck_node_is(b, 0) ? a : node;
    case CK_OP_POWER:
        return simplify_power(pass, node);
    default:
        return node;
    }
}

static ck_node *simplify_reduce(const ck_pass *pass, ck_node *node)
{
    ck_node *value = node->operands[0];
    /* Repeating a value changes only its sum and product, unless it is repeated no times. */
    if (node->combine != CK_OP_ADD && node->combine != CK_OP_MULTIPLY)
        node->over &= value->axes | ck_axes_maybe_empty(pass, node->over);
    return !node->over || is_constant(value, ck_identity(node->combine, node->type)) ? value : node;
}

static ck_node *simplify_dot(ck_pass *pass, ck_node *node)
{
    if (node->over)
        return node;
    ck_builder builder = ck_builder_before(pass, node);
    node->op = CK_OP_MULTIPLY;
    for (int at = 0; at < 2; at++)
        node->operands[at] = ck_build_cast(&builder, node->type, node->operands[at]);
    return node;
}

ck_node *ck_apply_identities(ck_pass *pass, ck_node *node)
{
    if (ck_op_is_map(node->op)) {
        ck_scalar value;
        ck_range range;
        if (ck_fold(node, &value))
            return ck_constant(pass, node->type, value);
        if (ck_range_of_map(node, &range) && range.low == range.high)
            return ck_constant_integer(pass, node->type, range.low);
        return simplify_map(pass, node);
    }
    switch (node->op) {
    case CK_OP_FIRST:
        return pass->axes[node->axis].role == CK_AXIS_WHOLE ? ck_constant_integer(pass, node->type, 0) : node;
    case CK_OP_REDUCE:
        return simplify_reduce(pass, node);
    case CK_OP_DOT:
        return simplify_dot(pass, node);
    case CK_OP_BOUND:
        node->over = node->operands[0]->axes;
        return node->over ? node : node->operands[0];
    default:
        return node;
    }
}
