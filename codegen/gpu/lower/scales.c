/* With s = dot * scale, a softmax step costs three operations an element before its exponential. When the
 * scale is positive, max(s) is max(dot) * scale, and exp(s - base) is exp2(dot * (scale * log2 e) - base *
 * log2 e): one. The same goes for exp2, and for more such scales around s or around the difference. After a
 * bias that biases.c leaves, s itself stands for the dot, with a scale of 1.
 *
 * The two products round differently, so where s is base they leave up to 3 * 2^-24 * |base| instead of zero.
 * At 1e9 that overflows the exponential, and near the end of the floats the products overflow themselves. A
 * row with a large base therefore subtracts first, in a branch. */
#include <math.h>

#include "codegen/gpu/lower/lower.h"
#include "codegen/gpu/lower/spans.h"
#include "codegen/ir/build.h"

/* Below this the error is under 1e-4 of the result, less than half of an f16's last place. */
#define LARGE_BASE 512.0

static ck_node *real(ck_pass *pass, double value)
{
    return ck_constant(pass, CK_F32, (ck_scalar){.real = (float)value});
}

/* Which operand of a product or quotient is a positive scalar factor or divisor, or -1. */
static int scale_position(const ck_node *node)
{
    if ((node->op != CK_OP_MULTIPLY && node->op != CK_OP_DIVIDE) || node->type != CK_F32)
        return -1;
    if (ck_is_moderate_scale(node->operands[1]))
        return 1;
    return node->op == CK_OP_MULTIPLY && ck_is_moderate_scale(node->operands[0]) ? 0 : -1;
}

static ck_node *under_scale(const ck_node *node)
{
    return node->operands[1 - scale_position(node)];
}

/* Whether the node is a dot, a tanh or the FMA that adds a bias, perhaps masked, under one or more scales. */
static bool is_scaled_dot(const ck_node *node)
{
    if (scale_position(node) < 0)
        return false;
    while (scale_position(node) >= 0)
        node = under_scale(node);
    const ck_node *unmasked = node->op == CK_OP_FILL ? node->operands[1] : node;
    return unmasked->op == CK_OP_DOT || unmasked->op == CK_OP_TANH || unmasked->op == CK_OP_FMA;
}

/* The operation of `scaled`, on another value. */
static ck_node *scale_alike(ck_builder *builder, const ck_node *scaled, ck_node *value)
{
    return ck_build(builder, scaled->op, CK_F32, value, scaled->operands[scale_position(scaled)]);
}

/* Applies the node to the bare dot, and scales its result. */
static void move_scales_after(ck_pass *pass, ck_node *node, int operand)
{
    while (is_scaled_dot(node->operands[operand])) {
        const ck_node *scaled = node->operands[operand];
        node->operands[operand] = under_scale(scaled);
        ck_builder builder = ck_builder_after(pass, node);
        ck_node_replace(node, scale_alike(&builder, scaled, node));
    }
}

/* Takes scales off a value for as long as their product is a moderate one, and gives that, or NULL. */
static ck_node *take_scales(ck_builder *builder, ck_node **value)
{
    ck_node *taken = NULL;
    for (; scale_position(*value) >= 0; *value = under_scale(*value)) {
        ck_node *product = taken || (*value)->op == CK_OP_DIVIDE
                               ? scale_alike(builder, *value, taken ? taken : real(builder->pass, 1))
                               : (*value)->operands[scale_position(*value)];
        if (!ck_is_moderate_scale(product))
            break;
        taken = product;
    }
    return taken;
}

/* Either may be NULL, for 1. */
static ck_node *times(ck_builder *builder, ck_node *one, ck_node *other)
{
    if (!one || !other)
        return one ? one : other;
    return ck_build(builder, CK_OP_MULTIPLY, CK_F32, one, other);
}

static bool is_masked_or_dot(const ck_node *node)
{
    return node->op == CK_OP_FILL || node->op == CK_OP_DOT;
}

/* Whether the exponent is the scaled difference of a dot's scores and something for each of their rows. */
static bool is_softmax_of_dot(const ck_pass *pass, const ck_node *exponent)
{
    while (scale_position(exponent) >= 0)
        exponent = under_scale(exponent);
    if (exponent->op != CK_OP_SUBTRACT || exponent->type != CK_F32)
        return false;
    const ck_node *scores = exponent->operands[0];
    return !ck_axes_within(scores->axes, exponent->operands[1]->axes) &&
           (is_scaled_dot(scores) || (is_masked_or_dot(scores) && ck_dot_count(pass) > 0));
}

/* power is exp2(outer * (dot * inner - base)). */
static void fuse_scales(ck_pass *pass, ck_node *power)
{
    ck_builder builder = ck_builder_before(pass, power);
    ck_node *difference = power->operands[0];
    ck_node *outer = take_scales(&builder, &difference);
    if (difference->op != CK_OP_SUBTRACT)
        return;
    ck_node *base = difference->operands[1];
    ck_node *dot = difference->operands[0];
    ck_node *inner = take_scales(&builder, &dot);
    if (!inner && !outer && power->op == CK_OP_EXP2)
        return;
    ck_node *size = ck_build(&builder, CK_OP_ABS, CK_F32, times(&builder, base, outer));
    ck_node *is_large = ck_build(&builder, CK_OP_LESS, CK_BOOL, real(pass, LARGE_BASE), size);
    ck_node *lowered = ck_build(&builder, CK_OP_SUBTRACT, CK_F32, difference->operands[0], base);
    if (inner)
        lowered = times(&builder, lowered, ck_build(&builder, CK_OP_DIVIDE, CK_F32, real(pass, 1), inner));
    double unit = power->op == CK_OP_EXP ? M_LOG2E : 1;
    ck_node *slope = times(&builder, times(&builder, inner, outer), real(pass, unit));
    ck_node *value = ck_build(&builder, CK_OP_SELECT, CK_F32, is_large, lowered, dot);
    /* Scaled after the branch, so that only one form of each base takes a register across it. */
    ck_node *left = ck_build(&builder, CK_OP_SELECT, CK_F32, is_large, real(pass, 0), base);
    ck_node *shift = times(&builder, left, times(&builder, outer, real(pass, -unit)));
    value->over = dot->axes & ~base->axes;
    power->op = CK_OP_EXP2;
    power->operands[0] = ck_build(&builder, CK_OP_FMA, CK_F32, value, slope, shift);
}

/* f(x * a / b) is f(x * (a / b)) for an approximate f. Elsewhere a quotient stays exact, since it may be
 * rounded or compared. Two such scalars cannot overflow, and three could. */
static void gather_scales(ck_pass *pass, ck_node *function)
{
    ck_node *value = function->operands[0];
    if (function->type != CK_F32 || !value->axes || scale_position(value) < 0)
        return;
    ck_builder builder = ck_builder_before(pass, function);
    ck_node *factor = real(pass, 1);
    for (int taken = 0; taken < 2 && scale_position(value) >= 0; taken++) {
        factor = scale_alike(&builder, value, factor);
        value = under_scale(value);
    }
    function->operands[0] = ck_build(&builder, CK_OP_MULTIPLY, CK_F32, value, factor);
}

void ck_lower_scales(ck_pass *pass, cJSON *report)
{
    int node_count = pass->node_count;
    ck_lower_biases(pass);
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_FILL && node->type == CK_F32 && node->constant.real == -INFINITY)
            move_scales_after(pass, node, 1);
        else if (node->op == CK_OP_REDUCE && node->combine == CK_OP_MAX)
            move_scales_after(pass, node, 0);
        else if ((node->op == CK_OP_EXP || node->op == CK_OP_EXP2) &&
                 is_softmax_of_dot(pass, node->operands[0]))
            fuse_scales(pass, node);
        if (node->op == CK_OP_TANH || node->op == CK_OP_EXP || node->op == CK_OP_SIGMOID)
            gather_scales(pass, node);
    }
    if (pass->node_count > node_count)
        ck_report_fast_path(report, CK_FAST_FUSED_SCALE);
}
