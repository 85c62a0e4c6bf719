/* Sums and dots, in the form that a person would write. The terms are taken apart into factors and masks, and
 * each goes where it costs least:
 *
 *     dot(d_s * scale, k, over=j)                 becomes    dot(T(d_s), k, over=j) * scale
 *     dot(d_c * scales[n, k], codes, over=n)      becomes    dot(d_c, T(codes * scales[n, k]), over=n)
 *
 * A factor that adds no axis to a gradient stays with it, so that its two products have the same operand. */
#include "codegen/evaluate/value.h"
#include "codegen/gradient/flow.h"

enum {
    MOST_FACTORS = 16
};

typedef struct {
    ck_node *node;
    bool divides;
} factor;

typedef struct {
    ck_flow *flow;
    ck_axes over;
    ck_axes inner; /* a factor with none of these goes outside at once */
    ck_dtype type;
    int inside_count;
    factor inside[MOST_FACTORS];
    ck_node *outside; /* the product of the factors that lack the summed axes, or NULL */
    ck_conjunction mask;
} product;

static ck_node *apply(ck_flow *flow, ck_node *value, factor by)
{
    ck_node *node = ck_flow_cast(flow, ck_working_type(by.node->type), by.node);
    if (!value && !by.divides)
        return node;
    value = value ? value : ck_flow_number(flow, node->type, 1);
    return ck_flow_map(flow, by.divides ? CK_OP_DIVIDE : CK_OP_MULTIPLY, value,
                       ck_flow_cast(flow, value->type, node));
}

static bool is_masking(const ck_node *node)
{
    return node->op == CK_OP_SELECT && ck_node_is(node->operands[2], 0);
}

static ck_node *unmask(product *terms, ck_node *node)
{
    for (; is_masking(node); node = node->operands[1])
        ck_conjoin(terms->flow, &terms->mask, node->operands[0]);
    return node;
}

static bool is_product(const ck_node *node)
{
    return node->op == CK_OP_MULTIPLY || node->op == CK_OP_DIVIDE || node->op == CK_OP_NEGATE;
}

/* A product of equals stays whole, since something else may well need it. */
static bool has_lesser_factor(const ck_node *node, ck_axes axes, int depth)
{
    bool has_one = node->axes != axes;
    for (int at = 0; !has_one && depth > 0 && is_product(node) && at < node->operand_count; at++)
        has_one = has_lesser_factor(node->operands[at], axes, depth - 1);
    return has_one;
}

static void take_apart(product *terms, factor whole, int depth)
{
    ck_node *node = whole.node;
    if (!(node->axes & terms->inner)) {
        terms->outside = apply(terms->flow, terms->outside, whole);
    } else if (depth == 0 || !is_product(node) || !has_lesser_factor(node, node->axes, depth)) {
        terms->inside[terms->inside_count++] = whole;
    } else if (node->op == CK_OP_NEGATE) {
        take_apart(terms, (factor){node->operands[0], whole.divides}, depth - 1);
        take_apart(terms, (factor){ck_flow_number(terms->flow, node->type, -1), false}, 0);
    } else {
        take_apart(terms, (factor){node->operands[0], whole.divides}, depth - 1);
        take_apart(terms, (factor){node->operands[1], whole.divides != (node->op == CK_OP_DIVIDE)},
                   depth - 1);
    }
}

static product product_of(ck_flow *flow, const ck_masked *terms, ck_axes over, ck_axes inner)
{
    product found = {
        .flow = flow, .over = over, .inner = inner, .type = terms->value->type, .mask = terms->pending};
    ck_conjoin_all(flow, &found.mask, &terms->applied);
    take_apart(&found, (factor){unmask(&found, terms->value), false}, __builtin_ctz(MOST_FACTORS));
    return found;
}

/* Leaves the terms that vary along the summed axes in the mask. The others, and whether any element was kept,
 * are the result's. */
static ck_masked start_result(product *terms)
{
    ck_flow *flow = terms->flow;
    ck_masked result = {0};
    ck_conjunction inside = {0};
    for (int at = 0; at < terms->mask.count; at++)
        ck_conjoin(flow, terms->mask.terms[at]->axes & terms->over ? &inside : &result.pending,
                   terms->mask.terms[at]);
    terms->mask = inside;
    ck_node *kept = ck_conjunction_node(flow, &inside);
    if (kept)
        ck_conjoin(flow, &result.applied, ck_flow_reduce(flow, CK_OP_OR, kept, kept->axes & terms->over));
    return result;
}

static ck_masked finish_result(const product *terms, ck_masked result)
{
    result.value = ck_flow_cast(terms->flow, terms->type, result.value);
    if (!terms->outside)
        return result;
    if (terms->outside->axes)
        return ck_masked_scale(terms->flow, result, CK_OP_MULTIPLY, terms->outside);
    result.value = ck_flow_map(terms->flow, CK_OP_MULTIPLY, result.value, terms->outside);
    return result;
}

/* Gives the summed axes that `axes` has, and counts the repeats along the others. */
static ck_axes count_repeats(product *terms, ck_axes axes)
{
    CK_EACH_AXIS (axis, terms->over & ~axes) {
        ck_node *extent = ck_flow_cast(terms->flow, terms->type, terms->flow->pass->axes[axis].extent);
        terms->outside = apply(terms->flow, terms->outside, (factor){extent, false});
    }
    return terms->over & axes;
}

static ck_masked sum_of(product *terms)
{
    ck_flow *flow = terms->flow;
    ck_masked result = start_result(terms);
    ck_node *value = NULL;
    for (int at = 0; at < terms->inside_count; at++)
        value = apply(flow, value, terms->inside[at]);
    value = ck_zero_outside(flow, &terms->mask, value ? value : ck_flow_number(flow, terms->type, 1));
    result.value = ck_flow_reduce(flow, CK_OP_ADD, value, count_repeats(terms, value->axes));
    return finish_result(terms, result);
}

static bool is_loaded(const ck_node *node)
{
    while (node->op == CK_OP_CAST)
        node = node->operands[0];
    return node->op == CK_OP_LOAD;
}

/* An operand as it was before it was rounded for its dot. */
static ck_node *unrounded(ck_flow *flow, ck_node *operand, ck_dtype type)
{
    bool is_rounded =
        operand->op == CK_OP_CAST && operand->operands[0]->type == type && !operand->is_detached;
    return is_rounded ? operand->operands[0] : ck_flow_cast(flow, type, operand);
}

/* Of the sides that have all these axes, one that is worked out anyway. The first may also gain axes. */
static int side_for(ck_node *const *sides, ck_axes axes)
{
    bool fits_first = ck_axes_within(axes, sides[0]->axes);
    return ck_axes_within(axes, sides[1]->axes) &&
           (!fits_first || (is_loaded(sides[0]) && !is_loaded(sides[1])));
}

/* What a user's condition hides may hold anything, so it is hidden on each side that can. A gradient that is
 * worked out also takes the choices that could wait, so that it is the same value in both of its products. */
static void mask_sides(product *terms, const ck_conjunction *outside, ck_node **sides)
{
    ck_flow *flow = terms->flow;
    ck_conjunction masks[2] = {0};
    for (int at = 0; at < outside->count && !is_loaded(sides[0]); at++) {
        ck_node *term = outside->terms[at];
        if (!term->is_condition && term->op != CK_OP_REDUCE && ck_axes_within(term->axes, sides[0]->axes))
            ck_conjoin(flow, &masks[0], term);
    }
    for (int at = 0; at < terms->mask.count; at++) {
        ck_node *term = terms->mask.terms[at];
        bool hides_data = term->op != CK_OP_REDUCE && !ck_note_of(&flow->range_tests, term);
        int chosen = side_for(sides, term->axes);
        for (int side = 0; side < 2; side++) {
            if (side == chosen || (hides_data && ck_axes_within(term->axes, sides[side]->axes)))
                ck_conjoin(flow, &masks[side], term);
        }
    }
    for (int side = 0; side < 2; side++)
        sides[side] = ck_zero_outside(flow, &masks[side], sides[side]);
}

static ck_masked dot_of(product *terms, ck_node **sides, ck_dtype operand_type, ck_dot_form form)
{
    ck_flow *flow = terms->flow;
    ck_masked result = start_result(terms);
    for (int at = 0; at < terms->inside_count; at++) {
        ck_axes axes = terms->inside[at].node->axes;
        bool fits_first = ck_axes_within(axes, sides[0]->axes);
        ck_node **side = &sides[!fits_first && ck_axes_within(axes, sides[1]->axes)];
        if (fits_first || axes & terms->over)
            *side = apply(flow, unrounded(flow, *side, terms->type), terms->inside[at]);
        else
            terms->outside = apply(flow, terms->outside, terms->inside[at]);
    }
    for (int side = 0; side < 2; side++)
        sides[side] = ck_flow_cast(flow, operand_type, sides[side]);
    mask_sides(terms, &result.pending, sides);
    result.value =
        ck_flow_add(flow, &(ck_node){.op = CK_OP_DOT,
                                     .type = ck_accumulator_type(operand_type),
                                     .over = count_repeats(terms, sides[0]->axes | sides[1]->axes),
                                     .precision = form.precision,
                                     .operand_count = 2,
                                     .operands = {sides[form.is_swapped], sides[!form.is_swapped]}});
    return finish_result(terms, result);
}

static factor take_factor(product *terms, int which)
{
    factor taken = terms->inside[which];
    terms->inside_count--;
    for (int at = which; at < terms->inside_count; at++)
        terms->inside[at] = terms->inside[at + 1];
    return taken;
}

ck_masked ck_masked_dot(ck_flow *flow, const ck_masked *left, ck_node *right, ck_dot_form form)
{
    ck_axes over = form.over;
    /* Eight bits are too few for a gradient, and bf16 holds every fp8 value. */
    ck_dtype operand_type = ck_is_fp8(right->type) ? CK_BF16 : right->type;
    if (!(right->axes & over) || !(left->value->axes & over)) {
        ck_masked terms =
            ck_masked_scale(flow, *left, CK_OP_MULTIPLY, ck_flow_cast(flow, left->value->type, right));
        return ck_masked_sum(flow, &terms, over);
    }
    product terms = product_of(flow, left, over, ~(ck_axes)0);
    /* The factor that has most of the axes which the other operand lacks stands for the gradient. */
    int core = 0;
    for (int at = 1; at < terms.inside_count; at++) {
        ck_axes own = ~right->axes | over;
        core = ck_axes_count(terms.inside[at].node->axes & own) >
                       ck_axes_count(terms.inside[core].node->axes & own)
                   ? at
                   : core;
    }
    ck_node *first = terms.inside_count > 0 ? apply(flow, NULL, take_factor(&terms, core))
                                            : ck_flow_number(flow, terms.type, 1);
    ck_node *sides[] = {first, unmask(&terms, right)};
    return dot_of(&terms, sides, operand_type, form);
}

/* Whether the sum can join the dot that is this factor: both operands vary along it, and each other factor
 * goes with one of them. */
static bool can_join(const product *terms, int which)
{
    const ck_node *dot = terms->inside[which].node;
    if (dot->op != CK_OP_DOT || terms->inside[which].divides ||
        !ck_axes_within(terms->over, dot->operands[0]->axes & dot->operands[1]->axes))
        return false;
    ck_axes others[MOST_FACTORS + CK_MOST_MASK_TERMS];
    int count = 0;
    for (int at = 0; at < terms->inside_count; at++)
        others[count++] = at == which ? 0 : terms->inside[at].node->axes;
    for (int at = 0; at < terms->mask.count; at++)
        others[count++] = terms->mask.terms[at]->axes & terms->over ? terms->mask.terms[at]->axes : 0;
    for (int at = 0; at < count; at++) {
        bool fits = ck_axes_within(others[at], dot->operands[0]->axes) ||
                    ck_axes_within(others[at], dot->operands[1]->axes);
        if (!fits || others[at] & dot->over)
            return false;
    }
    return true;
}

static bool has_term_along(const ck_conjunction *mask, ck_axes axes)
{
    for (int at = 0; at < mask->count; at++) {
        if (mask->terms[at]->axes & axes)
            return true;
    }
    return false;
}

ck_masked ck_masked_sum(ck_flow *flow, const ck_masked *terms, ck_axes over)
{
    if (!over)
        return *terms;
    ck_masked plain = {.value = terms->value, .pending = terms->pending};
    product found = product_of(flow, &plain, over, over);
    for (int at = 0; at < found.inside_count; at++) {
        const ck_node *dot = found.inside[at].node;
        if (!can_join(&found, at) || has_term_along(&found.mask, dot->over))
            continue;
        take_factor(&found, at);
        found.over |= dot->over;
        ck_node *sides[] = {unmask(&found, dot->operands[0]), unmask(&found, dot->operands[1])};
        /* A factor would be rounded with the operand that it joins. */
        bool is_widened = found.inside_count > 0 || sides[0]->type != sides[1]->type;
        return dot_of(&found, sides, is_widened ? found.type : sides[0]->type,
                      (ck_dot_form){.precision = dot->precision});
    }
    found = product_of(flow, terms, over, over);
    return sum_of(&found);
}
