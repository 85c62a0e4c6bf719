#include "codegen/passes/range.h"

#include <assert.h>

/* Holds any sum or product of two i64 values. */
typedef __int128 wide;

typedef struct {
    wide low;
    wide high;
} wide_range;

static const ck_range widest = {INT64_MIN, INT64_MAX};

ck_range ck_range_of_type(ck_dtype type)
{
    if (ck_is_float(type) || type == CK_U64)
        return widest;
    return (ck_range){ck_dtype_lowest(type).integer, ck_dtype_highest(type).integer};
}

ck_range ck_range_of(const ck_node *node)
{
    if (ck_is_float(node->type) || (node->type == CK_U64 && node->range.low < 0))
        return widest;
    ck_range limits = ck_range_of_type(node->type);
    return (ck_range){ck_max(node->range.low, limits.low), ck_min(node->range.high, limits.high)};
}

bool ck_range_fits(ck_range range, ck_dtype type)
{
    if (ck_is_float(type))
        return false;
    ck_range limits = ck_range_of_type(type);
    return range.low >= (type == CK_U64 ? 0 : limits.low) && range.high <= limits.high;
}

static wide least(wide a, wide b)
{
    return a < b ? a : b;
}

static wide greatest(wide a, wide b)
{
    return a > b ? a : b;
}

static wide_range widen(const ck_node *node)
{
    ck_range range = ck_range_of(node);
    if (node->type == CK_U64 && range.low < 0)
        return (wide_range){0, UINT64_MAX};
    return (wide_range){range.low, range.high};
}

static wide_range join(wide_range a, wide_range b)
{
    return (wide_range){least(a.low, b.low), greatest(a.high, b.high)};
}

static wide magnitude(wide_range range)
{
    return greatest(-range.low, range.high);
}

static wide apply(ck_op op, wide a, wide b)
{
    switch (op) {
    case CK_OP_MULTIPLY:
        return a * b;
    case CK_OP_SHIFT_LEFT:
        assert(b >= 0);
        return a * ((wide)1 << b);
    case CK_OP_SHIFT_RIGHT:
        return a >> least(b, 64);
    case CK_OP_FLOOR_DIVIDE:
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case CK_OP_CDIV:
        return a / b + (a % b != 0 && (a < 0) == (b < 0));
    default:
        return a / b;
    }
}

/* For an operation that is monotonic in each operand while the other is fixed. */
static wide_range corners(ck_op op, wide_range a, wide_range b)
{
    wide values[] = {apply(op, a.low, b.low), apply(op, a.low, b.high), apply(op, a.high, b.low),
                     apply(op, a.high, b.high)};
    wide_range range = {values[0], values[0]};
    for (size_t at = 1; at < CK_LENGTH(values); at++)
        range = join(range, (wide_range){values[at], values[at]});
    return range;
}

static wide_range quotient(ck_op op, wide_range a, wide_range b)
{
    if (b.low > 0 || b.high < 0)
        return corners(op, a, b);
    wide_range range = {0, 0};
    if (b.high > 0)
        range = join(range, corners(op, a, (wide_range){1, b.high}));
    if (b.low < 0)
        range = join(range, corners(op, a, (wide_range){b.low, -1}));
    return range;
}

static wide_range floor_remainder(wide_range a, wide_range b)
{
    if (a.low >= 0 && a.high < b.low)
        return a;
    wide high = greatest(b.high - 1, 0);
    return (wide_range){least(b.low + 1, 0), a.low >= 0 ? least(a.high, high) : high};
}

static wide_range truncated_remainder(wide_range a, wide_range b)
{
    wide most = greatest(magnitude(b) - 1, 0);
    return (wide_range){greatest(least(a.low, 0), -most), least(greatest(a.high, 0), most)};
}

static wide ones_covering(wide value)
{
    wide ones = 0;
    while (ones < value)
        ones = 2 * ones + 1;
    return ones;
}

static wide_range bitwise(ck_op op, wide_range a, wide_range b)
{
    if (op == CK_OP_AND && (a.low >= 0 || b.low >= 0))
        return (wide_range){0, least(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
    wide_range both = join(a, b);
    wide ones = ones_covering(greatest(both.high, -both.low - 1));
    return (wide_range){both.low >= 0 ? 0 : -ones - 1, ones};
}

static wide_range shifted_right(wide_range a, wide_range count)
{
    if (count.low < 0)
        count = (wide_range){0, 64};
    return corners(CK_OP_SHIFT_RIGHT, a, count);
}

static wide_range absolute(wide_range a)
{
    return (wide_range){greatest(greatest(a.low, -a.high), 0), magnitude(a)};
}

static bool unary_range(const ck_node *node, wide_range a, wide_range *range)
{
    switch (node->op) {
    case CK_OP_CAST:
    case CK_OP_BITCAST:
        *range = a;
        return true;
    case CK_OP_NEGATE:
        *range = (wide_range){-a.high, -a.low};
        return true;
    case CK_OP_NOT:
        *range = (wide_range){-a.high - 1, -a.low - 1};
        return true;
    case CK_OP_ABS:
        *range = absolute(a);
        return true;
    case CK_OP_COUNT_ONES:
    case CK_OP_LEADING_ZEROS:
    case CK_OP_TRAILING_ZEROS:
    case CK_OP_FIND_FIRST_SET:
        *range = (wide_range){0, (wide)8 * ck_dtypes[node->type].bytes};
        return true;
    default:
        return false;
    }
}

static bool binary_range(ck_op op, wide_range a, wide_range b, wide_range *range)
{
    switch (op) {
    case CK_OP_ADD:
    case CK_OP_SATURATING_ADD:
        *range = (wide_range){a.low + b.low, a.high + b.high};
        return true;
    case CK_OP_SUBTRACT:
    case CK_OP_SATURATING_SUB:
        *range = (wide_range){a.low - b.high, a.high - b.low};
        return true;
    case CK_OP_MULTIPLY:
        if (a.high > INT64_MAX || b.high > INT64_MAX)
            return false;
        *range = corners(op, a, b);
        return true;
    case CK_OP_FLOOR_DIVIDE:
    case CK_OP_DIV_TRUNC:
    case CK_OP_CDIV:
        *range = quotient(op, a, b);
        return true;
    case CK_OP_MODULO:
        *range = floor_remainder(a, b);
        return true;
    case CK_OP_REM_TRUNC:
        *range = truncated_remainder(a, b);
        return true;
    case CK_OP_SHIFT_LEFT:
        if (b.low < 0 || b.high > 62)
            return false;
        *range = corners(op, a, b);
        return true;
    case CK_OP_SHIFT_RIGHT:
        *range = shifted_right(a, b);
        return true;
    case CK_OP_AND:
    case CK_OP_OR:
    case CK_OP_XOR:
        *range = bitwise(op, a, b);
        return true;
    case CK_OP_MIN:
        *range = (wide_range){least(a.low, b.low), least(a.high, b.high)};
        return true;
    case CK_OP_MAX:
        *range = (wide_range){greatest(a.low, b.low), greatest(a.high, b.high)};
        return true;
    default:
        return false;
    }
}

bool ck_range_of_map(const ck_node *node, ck_range *range)
{
    ck_node *const *operands = node->operands;
    if (!ck_is_integer(node->type) || ck_is_float(operands[0]->type))
        return false;

    wide_range exact = {0};
    if (node->op == CK_OP_SELECT)
        exact = join(widen(operands[1]), widen(operands[2]));
    else if (node->operand_count == 1
                 ? !unary_range(node, widen(operands[0]), &exact)
                 : !binary_range(node->op, widen(operands[0]), widen(operands[1]), &exact))
        return false;

    if (exact.low < INT64_MIN || exact.high > INT64_MAX)
        return false;
    ck_range result = {(int64_t)exact.low, (int64_t)exact.high};
    if (!ck_range_fits(result, node->type))
        return false;
    *range = result;
    return true;
}

bool ck_cast_keeps_value(const ck_node *cast)
{
    ck_range range;
    return cast->op == CK_OP_CAST && ck_range_of_map(cast, &range);
}

const ck_node *ck_without_casts(const ck_node *node)
{
    while (ck_cast_keeps_value(node))
        node = node->operands[0];
    return node;
}
