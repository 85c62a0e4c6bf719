/* The one algebraic rule. A sum whose terms have the factor exp(s - max(s)) can run beside the maximum, and
 * be rescaled as that grows.
 *
 * While the maximum is still -inf, the terms would be NaN. So they subtract a *base*, which is then 0, and
 * the sum is made NaN afterwards if the maximum stays -inf, as the formula says. */
#include <math.h>

#include "codegen/formula/formula.h"

enum {
    LONGEST_CHAIN = CK_MAX_RANK
};

/* From a sum down to its exponential. Each link is the operand `sides[n]` of the one before. */
typedef struct {
    const ck_node *sum;
    int length;
    const ck_node *links[LONGEST_CHAIN];
    int sides[LONGEST_CHAIN];
    ck_node *power;
    ck_node *top;
} chain;

static ck_node *top_of_base(ck_node *base)
{
    if (base->op != CK_OP_SELECT || !ck_node_is(base->operands[1], 0) || base->operands[0]->op != CK_OP_EQUAL)
        return NULL;
    ck_node *const *compared = base->operands[0]->operands;
    ck_node *top = base->operands[2];
    return (compared[0] == top && ck_node_is(compared[1], -INFINITY)) ||
                   (compared[1] == top && ck_node_is(compared[0], -INFINITY))
               ? top
               : NULL;
}

static bool is_masked_by(const chain *found, const ck_node *condition)
{
    for (int at = 0; at < found->length; at++) {
        if (found->links[at]->op == CK_OP_SELECT && found->links[at]->operands[0] == condition)
            return true;
    }
    return false;
}

/* The maximum must have seen every term that counts, or the terms could overflow on the way. */
static bool ends_chain(chain *found, ck_node *node)
{
    if ((node->op != CK_OP_EXP && node->op != CK_OP_EXP2) || node->operands[0]->op != CK_OP_SUBTRACT ||
        node->type != found->sum->type)
        return false;
    const ck_node *scores = node->operands[0]->operands[0];
    ck_node *top = node->operands[0]->operands[1];
    top = top_of_base(top) ? top_of_base(top) : top;
    if (top->op != CK_OP_REDUCE || top->combine != CK_OP_MAX || top->over != found->sum->over)
        return false;
    const ck_node *seen = top->operands[0];
    found->power = node;
    found->top = top;
    return seen == scores ||
           (seen->op == CK_OP_SELECT && seen->operands[1] == scores &&
            ck_node_is(seen->operands[2], -INFINITY) && is_masked_by(found, seen->operands[0]));
}

static bool scales_with(const ck_node *node, int side)
{
    switch (node->op) {
    case CK_OP_REDUCE:
    case CK_OP_DOT:
    case CK_OP_MULTIPLY:
        return true;
    case CK_OP_CAST:
    case CK_OP_DIVIDE:
        return side == 0;
    case CK_OP_SELECT:
        return side == 1 && ck_node_is(node->operands[2], 0);
    default:
        return false;
    }
}

static bool follow(chain *found, const ck_node *node)
{
    if (found->length == LONGEST_CHAIN || !ck_is_float(node->type) || (node != found->sum && node->over))
        return false;
    found->links[found->length++] = node;
    for (int side = 0; side < node->operand_count; side++) {
        found->sides[found->length - 1] = side;
        if (scales_with(node, side) &&
            (ends_chain(found, node->operands[side]) || follow(found, node->operands[side])))
            return true;
    }
    found->length--;
    return false;
}

static bool find_chain(const ck_node *sum, chain *found)
{
    *found = (chain){.sum = sum};
    bool adds = sum->op == CK_OP_DOT || (sum->op == CK_OP_REDUCE && sum->combine == CK_OP_ADD);
    return adds && ck_axes_count(sum->over) == 1 && follow(found, sum);
}

/* What a link multiplies or divides by, or the condition that it selects by; else NULL. */
static ck_node *factor_of(const chain *found, int at)
{
    const ck_node *link = found->links[at];
    return link->operand_count > 1 ? link->operands[link->op == CK_OP_SELECT ? 0 : 1 - found->sides[at]]
                                   : NULL;
}

bool ck_find_softmax(const ck_node *sum, ck_softmax *found)
{
    chain links;
    if (!find_chain(sum, &links) || links.power->operands[0]->operands[1] == links.top)
        return false;
    *found = (ck_softmax){
        .top = links.top, .base = links.power->operands[0]->operands[1], .power = links.power->op};
    for (int at = 0; at < links.length; at++) {
        if (factor_of(&links, at))
            found->factors[found->factor_count++] = factor_of(&links, at);
    }
    return true;
}

static ck_node *real(const ck_builder *builder, ck_dtype type, double value)
{
    return ck_constant(builder->pass, type, (ck_scalar){.real = value});
}

static ck_node *is_minus_infinity(ck_builder *builder, ck_node *value)
{
    return ck_build(builder, CK_OP_EQUAL, CK_BOOL, value, real(builder, value->type, -INFINITY));
}

ck_node *ck_build_base(ck_builder *builder, ck_node *top)
{
    return ck_build(builder, CK_OP_SELECT, top->type, is_minus_infinity(builder, top),
                    real(builder, top->type, 0), top);
}

/* Such as the division by a softmax's sum, which is known only after the loop. */
static bool moves_outside(const chain *found, int at, const bool *follows_a_loop)
{
    const ck_node *link = found->links[at];
    const ck_node *factor = factor_of(found, at);
    return (link->op == CK_OP_MULTIPLY || link->op == CK_OP_DIVIDE) && link->type == found->sum->type &&
           !(factor->axes & found->sum->over) && follows_a_loop[factor->id];
}

static ck_node *build_has_terms(ck_builder *builder, const chain *found)
{
    ck_pass *pass = builder->pass;
    for (int at = 0; at < found->length; at++) {
        if (found->links[at]->op == CK_OP_SELECT && found->links[at]->operands[0]->is_condition)
            return ck_build_reduce(builder, CK_OP_OR, found->links[at]->operands[0], found->sum->over);
    }
    return ck_build(builder, CK_OP_LESS, CK_BOOL, ck_constant_integer(pass, CK_I64, 0),
                    pass->axes[ck_axes_first(found->sum->over)].extent);
}

static ck_node *rebuild(ck_builder *builder, const chain *found, const bool *follows_a_loop)
{
    ck_dtype type = found->sum->type;
    ck_node *lowered = ck_build(builder, CK_OP_SUBTRACT, type, found->power->operands[0]->operands[0],
                                ck_build_base(builder, found->top));
    ck_node *value = ck_build(builder, found->power->op, type, lowered);
    ck_node *outside = ck_build(builder, CK_OP_SELECT, type, is_minus_infinity(builder, found->top),
                                real(builder, type, NAN), real(builder, type, 1));
    for (int at = found->length - 1; at >= 0; at--) {
        if (moves_outside(found, at, follows_a_loop)) {
            outside = ck_build(builder, found->links[at]->op, type, outside, factor_of(found, at));
            continue;
        }
        ck_node *link = ck_node_copy(builder->pass, found->links[at]);
        link->operands[found->sides[at]] = value;
        ck_node_insert(builder, link);
        value = link;
    }
    outside = ck_build(builder, CK_OP_SELECT, type, build_has_terms(builder, found), outside,
                       real(builder, type, 1));
    return ck_build(builder, CK_OP_MULTIPLY, type, value, outside);
}

bool ck_divides_a_dot(const ck_node *node)
{
    const ck_node *divisor = node->operands[1];
    return node->op == CK_OP_DIVIDE && node->operands[0]->op == CK_OP_DOT && divisor->op == CK_OP_CONSTANT &&
           fabs(divisor->constant.real) > 0x1p-60 && fabs(divisor->constant.real) < 0x1p60;
}

static void multiply_instead(ck_pass *pass, ck_node *scores)
{
    const ck_node *divisor = scores->operands[1];
    if (!ck_divides_a_dot(scores))
        return;
    scores->op = CK_OP_MULTIPLY;
    scores->operands[1] = ck_constant(pass, scores->type, (ck_scalar){.real = 1 / divisor->constant.real});
}

void ck_prepare_softmaxes(ck_formula *formula)
{
    ck_pass *pass = formula->pass;
    CK_AUTO(ck_arena) scratch = {0};
    /* With room for the nodes that each rewrite adds. */
    bool *follows_a_loop = CK_NEW_ARRAY(&scratch, bool, (size_t)pass->node_count * 4 * LONGEST_CHAIN);
    ck_node *next;
    for (ck_node *node = pass->body.first; node; node = next) {
        next = ck_node_following(node);
        follows_a_loop[node->id] = ck_reduced_axes(node) & formula->streamed;
        for (int at = 0; at < node->operand_count; at++)
            follows_a_loop[node->id] |= follows_a_loop[node->operands[at]->id];
        chain found;
        if (!(node->over & formula->streamed) || !find_chain(node, &found) ||
            found.power->operands[0]->operands[1] != found.top)
            continue;
        multiply_instead(pass, found.power->operands[0]->operands[0]);
        ck_builder builder = ck_builder_before(pass, node);
        ck_node *rebuilt = rebuild(&builder, &found, follows_a_loop);
        follows_a_loop[rebuilt->id] = true;
        ck_node_replace(node, rebuilt);
    }
}
