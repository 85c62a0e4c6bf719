/* The derivatives of the elementwise operations. */
#include <math.h>

#include "codegen/gradient/derived.h"

enum {
    MOST_RIVALS = CK_MAX_ITEMS
};

/* y = f(a) or f(a, b). */
typedef struct {
    ck_flow *flow;
    ck_node *y;
    ck_node *a;
    ck_node *b;
} site;

static ck_node *number(const site *at, double value)
{
    return ck_flow_number(at->flow, at->y->type, value);
}

static ck_node *call(const site *at, ck_op op, ck_node *value)
{
    return ck_flow_map(at->flow, op, value, NULL);
}

static ck_node *plus(const site *at, ck_node *one, ck_node *other)
{
    return ck_flow_map(at->flow, CK_OP_ADD, one, other);
}

static ck_node *minus(const site *at, ck_node *one, ck_node *other)
{
    return ck_flow_map(at->flow, CK_OP_SUBTRACT, one, other);
}

static ck_node *times(const site *at, ck_node *one, ck_node *other)
{
    return ck_flow_map(at->flow, CK_OP_MULTIPLY, one, other);
}

static ck_node *over(const site *at, ck_node *one, ck_node *other)
{
    return ck_flow_map(at->flow, CK_OP_DIVIDE, one, other);
}

static ck_node *square(const site *at, ck_node *value)
{
    return times(at, value, value);
}

static ck_node *is_zero(const site *at, ck_node *value)
{
    return ck_flow_map(at->flow, CK_OP_EQUAL, value, number(at, 0));
}

static ck_node *sign_of(const site *at, ck_node *value)
{
    return ck_flow_map(at->flow, CK_OP_COPYSIGN, number(at, 1), value);
}

/* NULL where it is zero. */
static ck_node *of_function(const site *at)
{
    ck_node *one = number(at, 1);
    ck_node *a = at->a;
    ck_node *y = at->y;
    switch (y->op) {
    case CK_OP_NEGATE:
        return number(at, -1);
    case CK_OP_ABS:
        return sign_of(at, a);
    case CK_OP_EXP:
        return y;
    case CK_OP_EXP2:
        return times(at, y, number(at, M_LN2));
    case CK_OP_EXPM1:
        return call(at, CK_OP_EXP, a);
    case CK_OP_LOG:
        return over(at, one, a);
    case CK_OP_LOG2:
        return over(at, number(at, M_LOG2E), a);
    case CK_OP_LOG10:
        return over(at, number(at, M_LOG10E), a);
    case CK_OP_LOG1P:
        return over(at, one, plus(at, one, a));
    case CK_OP_SQRT:
        return over(at, number(at, 0.5), y);
    case CK_OP_RSQRT:
        return times(at, times(at, y, number(at, -0.5)), square(at, y));
    case CK_OP_CBRT:
        return over(at, number(at, 1.0 / 3), square(at, y));
    case CK_OP_SIN:
        return call(at, CK_OP_COS, a);
    case CK_OP_COS:
        return call(at, CK_OP_NEGATE, call(at, CK_OP_SIN, a));
    case CK_OP_TAN:
        return plus(at, one, square(at, y));
    case CK_OP_ASIN:
    case CK_OP_ACOS:
        return times(at, call(at, CK_OP_RSQRT, times(at, minus(at, one, a), plus(at, one, a))),
                     number(at, y->op == CK_OP_ASIN ? 1 : -1));
    case CK_OP_ATAN:
        return over(at, one, plus(at, one, square(at, a)));
    case CK_OP_SINH:
        return call(at, CK_OP_COSH, a);
    case CK_OP_COSH:
        return call(at, CK_OP_SINH, a);
    case CK_OP_TANH:
        return minus(at, one, square(at, y));
    case CK_OP_SIGMOID:
        return times(at, y, minus(at, one, y));
    case CK_OP_ERF:
    case CK_OP_ERFC:
        return times(at, call(at, CK_OP_EXP, call(at, CK_OP_NEGATE, square(at, a))),
                     number(at, y->op == CK_OP_ERF ? M_2_SQRTPI : -M_2_SQRTPI));
    default:
        if (!ck_op_is(y->op, CK_CLASS_ROUNDING))
            ck_flow_fail(at->flow, CK_ERROR_INTERNAL, y->location, "%s has no rule for its gradient",
                         ck_ops[y->op].name);
        return NULL;
    }
}

/* x ** 0 is 1 for every x, and 0 ** x is 0 for every x above 0. */
static ck_node *of_power(const site *at, int operand)
{
    ck_node *lower = ck_flow_map(at->flow, CK_OP_POWER, at->a, minus(at, at->b, number(at, 1)));
    ck_node *slope = operand == 0 ? times(at, at->b, lower) : times(at, at->y, call(at, CK_OP_LOG, at->a));
    return ck_flow_select(at->flow, is_zero(at, operand == 0 ? at->b : at->a), number(at, 0), slope);
}

static ck_node *of_pair(const site *at, int operand)
{
    ck_node *own = operand == 0 ? at->a : at->b;
    ck_node *other = operand == 0 ? at->b : at->a;
    switch (at->y->op) {
    case CK_OP_ADD:
        return number(at, 1);
    case CK_OP_SUBTRACT:
        return number(at, operand == 0 ? 1 : -1);
    case CK_OP_MULTIPLY:
        return other;
    case CK_OP_FMA:
        return operand == 2 ? number(at, 1) : other;
    case CK_OP_DIVIDE:
        return operand == 0 ? over(at, number(at, 1), at->b)
                            : times(at, at->y, over(at, number(at, -1), at->b));
    case CK_OP_MODULO:
        return operand == 0 ? number(at, 1)
                            : call(at, CK_OP_NEGATE, ck_flow_map(at->flow, CK_OP_FLOOR_DIVIDE, at->a, at->b));
    case CK_OP_POWER:
        return of_power(at, operand);
    case CK_OP_ATAN2: {
        ck_node *length = ck_flow_map(at->flow, CK_OP_HYPOT, at->a, at->b);
        return over(at, over(at, operand == 0 ? other : call(at, CK_OP_NEGATE, other), length), length);
    }
    case CK_OP_HYPOT:
        return over(at, own, at->y);
    case CK_OP_COPYSIGN:
        return operand == 0 ? times(at, sign_of(at, at->a), sign_of(at, at->b)) : NULL;
    default:
        if (!ck_op_is(at->y->op, CK_CLASS_DIVISION))
            ck_flow_fail(at->flow, CK_ERROR_INTERNAL, at->y->location, "%s has no rule for its gradient",
                         ck_ops[at->y->op].name);
        return NULL;
    }
}

/* A NaN wins every minimum and maximum. */
static ck_node *wins(const site *at, ck_node *value, ck_node *rival)
{
    bool is_least = at->y->op == CK_OP_MIN;
    ck_node *is_no_worse =
        ck_flow_map(at->flow, CK_OP_LESS_EQUAL, is_least ? value : rival, is_least ? rival : value);
    return ck_flow_map(at->flow, CK_OP_OR, is_no_worse, call(at, CK_OP_ISNAN, value));
}

/* How many of the operands of one call of min or max have its result. */
static ck_node *count_winners(const site *at, ck_node *node)
{
    ck_node *count = number(at, 0);
    ck_node *extreme = node;
    for (int rivals = 0; rivals < MOST_RIVALS; rivals++, node = node->operands[0]) {
        count = plus(at, count, ck_flow_cast(at->flow, count->type, wins(at, node->operands[1], extreme)));
        if (node->ties != CK_TIES_CHAINED || node->operands[0]->op != node->op)
            break;
    }
    return plus(at, count, ck_flow_cast(at->flow, count->type, wins(at, node->operands[0], extreme)));
}

static void pass_through_extreme(const site *at, int operand, ck_masked *gradient)
{
    ck_flow *flow = at->flow;
    ck_node *y = at->y;
    ck_node *is_tie = ck_flow_map(flow, CK_OP_EQUAL, at->a, at->b);
    ck_conjoin(flow, &gradient->pending, wins(at, y->operands[operand], y->operands[1 - operand]));
    if (y->ties == CK_TIES_TO_BOUND) {
        if (operand == 0)
            ck_conjoin(flow, &gradient->pending, call(at, CK_OP_NOT, is_tie));
        return;
    }
    ck_node *share = number(at, 0.5);
    if (y->ties == CK_TIES_CHAINED && at->a->op == y->op) {
        ck_node *earlier = count_winners(at, at->a);
        share = over(at, operand == 0 ? earlier : number(at, 1), plus(at, earlier, number(at, 1)));
    }
    gradient->value = times(at, gradient->value, ck_flow_select(flow, is_tie, share, number(at, 1)));
}

bool ck_pass_gradient(ck_flow *flow, ck_node *node, int operand, ck_masked *gradient)
{
    site at = {flow, node, node->operands[0], node->operands[node->operand_count > 1]};
    if (node->op == CK_OP_CAST) {
        gradient->value = ck_flow_cast(flow, ck_working_type(at.a->type), gradient->value);
        return true;
    }
    if (node->op == CK_OP_SELECT) {
        ck_conjoin(flow, &gradient->pending, operand == 1 ? at.a : call(&at, CK_OP_NOT, at.a));
        return true;
    }
    if (node->op == CK_OP_MIN || node->op == CK_OP_MAX) {
        pass_through_extreme(&at, operand, gradient);
        return true;
    }
    if (operand == 0 && (node->op == CK_OP_ABS || node->op == CK_OP_COPYSIGN))
        ck_conjoin(flow, &gradient->pending, call(&at, CK_OP_NOT, is_zero(&at, at.a)));
    ck_node *slope = node->operand_count == 1 ? of_function(&at) : of_pair(&at, operand);
    if (slope && slope->op == CK_OP_CONSTANT && isfinite(slope->constant.real))
        gradient->value = times(&at, gradient->value, slope);
    else if (slope)
        *gradient = ck_masked_scale(flow, *gradient, CK_OP_MULTIPLY, slope);
    return slope != NULL;
}
