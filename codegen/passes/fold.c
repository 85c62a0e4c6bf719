/* Works out elementwise operations on constants, exactly as a device would.
 *
 * Declines those whose rounding differs between targets, and rare ones that no other pass needs to see
 * through: the vendor's compiler folds them. */
#include <math.h>

#include "codegen/passes/support.h"

static bool fold_cast(ck_dtype to, ck_dtype from, ck_scalar value, ck_scalar *result)
{
    if (ck_is_float(from) && ck_is_integer(to)) {
        /* The greatest 64-bit values round up to a power of two, which is just as good a limit. */
        double highest = to == CK_U64 ? 0x1p64 : (double)ck_dtype_highest(to).integer;
        if (isnan(value.real))
            result->integer = 0;
        else if (value.real >= highest)
            *result = ck_dtype_highest(to);
        else if (value.real <= (double)ck_dtype_lowest(to).integer)
            *result = ck_dtype_lowest(to);
        else
            result->integer = to == CK_U64 ? (int64_t)(uint64_t)value.real : (int64_t)value.real;
    } else if (ck_is_float(from) && to == CK_BOOL) {
        result->integer = value.real != 0;
    } else if (ck_is_float(to) && !ck_is_float(from)) {
        /* Beyond 2^53 the way through a double would round twice. */
        const int64_t exact_limit = INT64_C(1) << 53;
        if (value.integer > exact_limit || value.integer < (from == CK_U64 ? 0 : -exact_limit))
            return false;
        result->real = (double)value.integer;
    } else {
        *result = value;
    }
    return true;
}

static bool is_less(ck_dtype type, ck_scalar a, ck_scalar b)
{
    if (ck_is_float(type))
        return a.real < b.real;
    return type == CK_U64 ? (uint64_t)a.integer < (uint64_t)b.integer : a.integer < b.integer;
}

static bool is_equal(ck_dtype type, ck_scalar a, ck_scalar b)
{
    return ck_is_float(type) ? a.real == b.real : a.integer == b.integer;
}

static double float_extreme(ck_op op, double a, double b)
{
    if (isnan(a) || isnan(b))
        return NAN;
    bool a_is_lower = a == b ? signbit(a) != 0 : a < b;
    return a_is_lower == (op == CK_OP_MIN) ? a : b;
}

/* A double has so many bits more that rounding it again to f32 is harmless for these operations. */
static bool fold_float(ck_op op, double a, double b, double *result)
{
    switch (op) {
    case CK_OP_NEGATE:
        *result = -a;
        return true;
    case CK_OP_ABS:
        *result = fabs(a);
        return true;
    case CK_OP_SQRT:
        *result = sqrt(a);
        return true;
    case CK_OP_ADD:
        *result = a + b;
        return true;
    case CK_OP_SUBTRACT:
        *result = a - b;
        return true;
    case CK_OP_MULTIPLY:
        *result = a * b;
        return true;
    case CK_OP_DIVIDE:
        *result = a / b;
        return true;
    case CK_OP_MIN:
    case CK_OP_MAX:
        *result = float_extreme(op, a, b);
        return true;
    default:
        return false;
    }
}

/* The caller wraps the result to its type. Divisions and shifts are folded by their ranges. */
static bool fold_integer(ck_op op, ck_dtype type, ck_scalar left, ck_scalar right, ck_scalar *result)
{
    uint64_t a = (uint64_t)left.integer;
    uint64_t b = (uint64_t)right.integer;
    uint64_t bits;
    switch (op) {
    case CK_OP_NEGATE:
        bits = -a;
        break;
    case CK_OP_NOT:
        bits = type == CK_BOOL ? !a : ~a;
        break;
    case CK_OP_AND:
        bits = a & b;
        break;
    case CK_OP_OR:
        bits = a | b;
        break;
    case CK_OP_XOR:
        bits = a ^ b;
        break;
    case CK_OP_ADD:
        bits = a + b;
        break;
    case CK_OP_SUBTRACT:
        bits = a - b;
        break;
    case CK_OP_MULTIPLY:
        bits = a * b;
        break;
    case CK_OP_MIN:
    case CK_OP_MAX:
        bits = is_less(type, left, right) == (op == CK_OP_MIN) ? a : b;
        break;
    default:
        return false;
    }
    result->integer = (int64_t)bits;
    return true;
}

bool ck_fold(const ck_node *node, ck_scalar *result)
{
    for (int at = 0; at < node->operand_count; at++) {
        if (node->operands[at]->op != CK_OP_CONSTANT)
            return false;
    }
    ck_dtype type = node->operands[0]->type;
    ck_scalar a = node->operands[0]->constant;
    ck_scalar b = node->operands[node->operand_count - 1]->constant;

    switch (node->op) {
    case CK_OP_CAST:
        return fold_cast(node->type, type, a, result);
    case CK_OP_EQUAL:
    case CK_OP_NOT_EQUAL:
        result->integer = is_equal(type, a, b) == (node->op == CK_OP_EQUAL);
        return true;
    case CK_OP_LESS:
    case CK_OP_LESS_EQUAL:
        result->integer = is_less(type, a, b) || (node->op == CK_OP_LESS_EQUAL && is_equal(type, a, b));
        return true;
    case CK_OP_ISNAN:
        result->integer = ck_is_float(type) && isnan(a.real);
        return true;
    case CK_OP_ISINF:
        result->integer = ck_is_float(type) && isinf(a.real);
        return true;
    default:
        return ck_is_float(type) ? fold_float(node->op, a.real, b.real, &result->real)
                                 : fold_integer(node->op, type, a, b, result);
    }
}
