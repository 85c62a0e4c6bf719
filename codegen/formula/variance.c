/* The second algebraic rule. A sum of squared distances from the mean can run beside the sum that gives the
 * mean. Each tile, and each part of a split, measures from its own mean, and two stretches join as
 *
 *     squares = squares1 + squares2 + (mean2 - mean1) ** 2 * count1 * count2 / (count1 + count2)
 *
 * in which nothing cancels. */
#include "codegen/formula/formula.h"

static bool counts(const ck_node *node, const ck_node *extent)
{
    if (extent->op == CK_OP_CONSTANT)
        return ck_node_is(node, (double)extent->constant.integer);
    return node->op == CK_OP_CAST && node->operands[0] == extent;
}

/* The simplifier turns a division by a power of two into a product. */
static bool divides_by(const ck_node *node, const ck_node *extent)
{
    if (node->op == CK_OP_MULTIPLY && extent->op == CK_OP_CONSTANT && extent->constant.integer > 0)
        return ck_node_is(node->operands[1], 1 / (double)extent->constant.integer);
    return node->op == CK_OP_DIVIDE && counts(node->operands[1], extent);
}

static bool is_sum_over(const ck_node *node, ck_axes over)
{
    return node->op == CK_OP_REDUCE && node->combine == CK_OP_ADD && node->over == over && !node->exclusive;
}

bool ck_find_variance(const ck_pass *pass, const ck_node *sum, ck_variance *found)
{
    if (ck_axes_count(sum->over) != 1 || !is_sum_over(sum, sum->over) || !ck_is_float(sum->type))
        return false;
    const ck_node *square = sum->operands[0];
    const ck_node *gap = square->operands[0];
    if (square->op != CK_OP_MULTIPLY || square->operands[1] != gap || gap->op != CK_OP_SUBTRACT)
        return false;
    ck_node *mean = gap->operands[1];
    if (!divides_by(mean, pass->axes[ck_axes_first(sum->over)].extent))
        return false;
    ck_node *total = mean->operands[0];
    if (!is_sum_over(total, sum->over) || total->operands[0] != gap->operands[0])
        return false;
    *found = (ck_variance){.total = total, .mean = mean};
    return true;
}

ck_node *ck_build_mean(ck_builder *builder, ck_node *total, ck_node *count)
{
    ck_node *one = ck_constant_integer(builder->pass, total->type, 1);
    return ck_build(builder, CK_OP_DIVIDE, total->type, total,
                    ck_build(builder, CK_OP_MAX, total->type, count, one));
}

/* The weight goes in first, so that one of 0 hides a gap whose square would overflow. */
ck_node *ck_build_weighed_square(ck_builder *builder, ck_node *one, ck_node *other, ck_node *weight)
{
    ck_node *gap = ck_build(builder, CK_OP_SUBTRACT, one->type, one, other);
    return ck_build(builder, CK_OP_MULTIPLY, gap->type,
                    ck_build(builder, CK_OP_MULTIPLY, gap->type, gap, weight), gap);
}
