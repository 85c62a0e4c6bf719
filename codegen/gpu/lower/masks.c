/* Turns the checker's SELECTs on a WHERE's condition, and the implicit tails, into FILLs; but not where the
 * masked elements can be shown to add nothing as they are. */
#include <math.h>

#include "codegen/gpu/lower/lower.h"
#include "codegen/gpu/lower/spans.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/support.h"

enum {
    LONGEST_ROUTE = 8
};

ck_node *ck_where_of(const ck_node *reader, const ck_node *condition)
{
    for (ck_node *around = reader->owner; around; around = around->owner) {
        if (around->op == CK_OP_WHERE && around->operands[0] == condition)
            return around;
    }
    return NULL;
}

ck_node *ck_where_asked_about(const ck_pass *pass, const ck_node *reduce)
{
    if (reduce->op != CK_OP_REDUCE || reduce->combine != CK_OP_OR || ck_axes_maybe_empty(pass, reduce->over))
        return NULL;
    const ck_node *asked = reduce->operands[0];
    if (asked->op == CK_OP_FILL && asked->operands[0]->op == CK_OP_CONSTANT)
        asked = asked->operands[1];
    return ck_where_of(reduce, asked);
}

typedef struct {
    ck_node *condition; /* NULL for tails alone */
    ck_axes over;
    ck_scalar constant;
} filling;

static ck_node *find_fill(const ck_node *reader, const ck_node *value, filling wanted)
{
    for (ck_node *node = reader->previous; node; node = node->previous) {
        if (node->op != CK_OP_FILL || node->operands[1] != value || node->over != wanted.over)
            continue;
        const ck_node *condition = node->operands[0]->op == CK_OP_CONSTANT ? NULL : node->operands[0];
        if (condition == wanted.condition && node->constant.integer == wanted.constant.integer)
            return node;
    }
    return NULL;
}

static ck_node *build_fill(ck_builder *builder, ck_node *value, filling wanted)
{
    ck_node *fill = find_fill(builder->before, value, wanted);
    if (fill)
        return fill;
    ck_node *condition = wanted.condition ? wanted.condition : ck_constant_integer(builder->pass, CK_BOOL, 1);
    fill = ck_build(builder, CK_OP_FILL, value->type, condition, value);
    fill->name = value->name;
    fill->over = wanted.over;
    fill->axes |= wanted.over;
    fill->constant = wanted.constant;
    return fill;
}

static bool asks_the_same(const ck_pass *pass, const ck_node *node, filling wanted)
{
    const ck_node *where = ck_where_asked_about(pass, node);
    return where && where->operands[0] == wanted.condition && node->over == wanted.over;
}

/* Whether anything is kept along the axes. The checker's own such node, which comes later, is merged with it.
 */
static ck_node *build_some_kept(ck_builder *builder, filling wanted)
{
    /* The earliest, so that a sum and a dot on either side of the checker's node agree. */
    for (ck_node *node = builder->before->block->first; node != builder->before; node = node->next) {
        if (asks_the_same(builder->pass, node, wanted))
            return node;
    }
    ck_node *within = build_fill(builder, wanted.condition, (filling){.over = wanted.over});
    ck_node *some = ck_build_reduce(builder, CK_OP_OR, within, wanted.over);
    some->name = "some_kept";
    for (ck_node *node = builder->before->next; node; node = node->next) {
        if (asks_the_same(builder->pass, node, wanted))
            ck_node_replace(node, some);
    }
    return some;
}

static bool is_twin(const ck_node *node, ck_op op, ck_node *const *operands)
{
    bool is_same = node->op == op;
    for (int at = 0; is_same && at < node->operand_count; at++)
        is_same = ck_node_same(node->operands[at], operands[at]);
    return is_same;
}

/* An elementwise operation on floats. A sum and a dot of one value thus share all that is built for them. */
static ck_node *build_once(ck_builder *builder, ck_op op, ck_dtype type, ck_node *const *operands)
{
    for (ck_node *node = builder->before->previous; node; node = node->previous) {
        if (is_twin(node, op, operands))
            return node;
    }
    return ck_build_list(builder, op, type, operands);
}

/* ---- Masking once. Scores that were filled with -inf for their maximum stay -inf through shifts and
 * positive scales. An exponential makes that zero, which stays zero through finite factors. */

/* The operations from a summed value down to such scores. */
typedef struct {
    const ck_builder *builder;
    filling wanted;
    int length;
    struct {
        const ck_node *node;
        int towards_scores; /* an operand */
        bool is_in_exponent;
    } steps[LONGEST_ROUTE];
    ck_node *masked;
} route;

static bool is_exponential(const ck_node *node)
{
    return node->op == CK_OP_EXP || node->op == CK_OP_EXP2;
}

/* How many of the first operands may lead to the scores. */
static int ways_through(const ck_node *node, bool is_in_exponent)
{
    switch (node->op) {
    case CK_OP_MULTIPLY:
        return 2;
    case CK_OP_DIVIDE:
        return 1;
    case CK_OP_ADD:
    case CK_OP_FMA:
        return is_in_exponent ? 2 : 0;
    case CK_OP_SUBTRACT:
        return is_in_exponent;
    default:
        return is_exponential(node) && !is_in_exponent;
    }
}

static bool find_route(route *found, const ck_node *node, bool is_in_exponent)
{
    filling for_maximum = {found->wanted.condition, found->wanted.over, {.real = -INFINITY}};
    found->masked = is_in_exponent ? find_fill(found->builder->before, node, for_maximum) : NULL;
    if (found->masked || found->length == LONGEST_ROUTE)
        return found->masked;
    int number = found->length++;
    for (int at = 0; at < ways_through(node, is_in_exponent); at++) {
        found->steps[number].node = node;
        found->steps[number].towards_scores = at;
        found->steps[number].is_in_exponent = is_in_exponent;
        if (find_route(found, node->operands[at], is_in_exponent || is_exponential(node)))
            return true;
    }
    found->length--;
    return false;
}

/* What a READ gives in the rows that keep something, if a statement of its own block shows that; or NULL. */
static const ck_node *last_assigned(const route *found, const ck_node *read)
{
    for (const ck_node *node = read->previous; node && !node->body.first; node = node->previous) {
        if (node->op == CK_OP_IF)
            return NULL;
        if (node->variable != read->variable || !ck_op_is_statement(node->op))
            continue;
        bool is_whole = !node->mask || asks_the_same(found->builder->pass, node->mask, found->wanted);
        return node->op != CK_OP_ACCUMULATE && is_whole ? node->operands[0] : NULL;
    }
    return NULL;
}

/* Whether the value is at least each kept score of its row, or else too high for a scale to make it -inf. */
static bool tops_scores(const route *found, const ck_node *value, int depth)
{
    if (!value || depth == LONGEST_ROUTE)
        return false;
    if (ck_span_of(value).low >= -0x1p60)
        return true;
    switch (value->op) {
    case CK_OP_REDUCE:
        return value->combine == CK_OP_MAX && value->operands[0] == found->masked;
    case CK_OP_MAX:
        return tops_scores(found, value->operands[0], depth + 1) ||
               tops_scores(found, value->operands[1], depth + 1);
    case CK_OP_SELECT:
        return tops_scores(found, value->operands[1], depth + 1) &&
               tops_scores(found, value->operands[2], depth + 1);
    case CK_OP_READ:
        return tops_scores(found, last_assigned(found, value), depth + 1);
    default:
        return false;
    }
}

/* Whether `base` is -inf only when each kept `value` is too, so that their difference is NaN anyway. Without
 * a mask or a dot that is not worth the registers of a masked copy. */
static bool is_row_maximum(const route *found, const ck_node *value, const ck_node *base)
{
    if (!found->wanted.condition && ck_dot_count(found->builder->pass) == 0)
        return false;
    const ck_node *scores = found->masked->operands[1];
    if (value == scores)
        return tops_scores(found, base, 0);
    if (value->op != CK_OP_MULTIPLY || base->op != CK_OP_MULTIPLY)
        return false;
    int scores_at = value->operands[1] == scores;
    const ck_node *scale = value->operands[!scores_at];
    int top_at = ck_node_same(base->operands[0], scale);
    return value->operands[scores_at] == scores && ck_is_moderate_scale(scale) &&
           ck_node_same(base->operands[!top_at], scale) && tops_scores(found, base->operands[top_at], 0);
}

static bool is_shift(const ck_node *node, int operand)
{
    return node->op == CK_OP_ADD || node->op == CK_OP_SUBTRACT || operand == 2;
}

/* Why another operand of a step could change what the masked elements hold; or NULL. One that is the same all
 * along a row may be NaN, since that spoils the row's sum anyway. */
static const char *why_not_kept_through(const route *found, int step, int operand)
{
    const ck_node *node = found->steps[step].node;
    const ck_node *other = node->operands[operand];
    ck_span span = ck_span_of(other);
    bool varies = other->axes & found->wanted.over;
    if (varies && span.may_be_nan)
        return "a term varies along the summed axis, and may be NaN";
    if (node->op == CK_OP_SUBTRACT)
        return span.low > -INFINITY || (!varies && is_row_maximum(found, node->operands[0], other))
                   ? NULL
                   : "what it subtracts may be -inf; write that as `0 if x == -inf else x`";
    if (is_shift(node, operand))
        return span.high < INFINITY ? NULL : "what it adds may be +inf";
    if (found->steps[step].is_in_exponent)
        return span.low > 0 && span.high < INFINITY ? NULL : "a factor of the scores may not be positive";
    if (node->op == CK_OP_DIVIDE)
        return span.low > 0 || span.high < 0 ? NULL : "its divisor may be zero";
    return span.low > -INFINITY && span.high < INFINITY ? NULL : "its factor may be infinite";
}

static const char *why_not_masked_once(const route *found)
{
    for (int step = 0; step < found->length; step++) {
        for (int at = 0; at < found->steps[step].node->operand_count; at++) {
            const char *why_not =
                at == found->steps[step].towards_scores ? NULL : why_not_kept_through(found, step, at);
            if (why_not)
                return why_not;
        }
    }
    return ck_axes_maybe_empty(found->builder->pass, found->wanted.over) ? "the summed axis may be empty"
                                                                         : NULL;
}

/* A row that keeps nothing must sum to zero whatever its terms are, so it gets harmless ones. */
static ck_node *harmless_term(ck_builder *builder, const route *found, const ck_node *node, int operand)
{
    ck_node *term = node->operands[operand];
    if (!found->wanted.condition || ck_span_is_finite(ck_span_of(term)) || term->axes & found->wanted.over)
        return term;
    ck_node *neutral = ck_constant_integer(builder->pass, term->type, !is_shift(node, operand));
    ck_node *operands[] = {build_some_kept(builder, found->wanted), term, neutral, NULL};
    return build_once(builder, CK_OP_SELECT, term->type, operands);
}

static ck_node *build_from_masked(ck_builder *builder, const route *found)
{
    ck_node *value = found->masked;
    for (int step = found->length - 1; step >= 0; step--) {
        const ck_node *node = found->steps[step].node;
        ck_node *operands[CK_MAX_OPERANDS] = {0};
        for (int at = 0; at < node->operand_count; at++)
            operands[at] =
                at == found->steps[step].towards_scores ? value : harmless_term(builder, found, node, at);
        value = build_once(builder, node->op, node->type, operands);
        if (!found->steps[step].is_in_exponent)
            value->name = node->name;
    }
    return value;
}

static bool follows_maximum(const ck_node *node, ck_axes over)
{
    while (node && !(node->op == CK_OP_REDUCE && node->combine == CK_OP_MAX && node->over == over))
        node = node->previous;
    return node;
}

/* The same value, made so that its masked elements are zero; or NULL. */
static ck_node *reuse_masked_scores(ck_builder *builder, cJSON *report, ck_node *value, filling wanted)
{
    if (!ck_target_allows(builder->pass->target, CK_FAST_MASK_ONCE) || !ck_is_float(value->type))
        return NULL;
    route found = {.builder = builder, .wanted = wanted};
    bool is_found = find_route(&found, value, false);
    if (!is_found && !(is_exponential(value) && follows_maximum(builder->before, wanted.over)))
        return NULL;
    const char *why_not = is_found
                              ? why_not_masked_once(&found)
                              : "it does not come by shifts and scales of the very s whose maximum is taken";
    /* A sum of products is the usual way to ask for a mask that hides a NaN in the other factor. */
    if (why_not && (is_exponential(value) || ck_is_dot(builder->before)))
        ck_report_note(report, "declined", "mask-once for the %s at %s: %s", ck_ops[value->op].name,
                       value->location.pointer, why_not);
    if (why_not)
        return NULL;
    ck_report_fast_path(report, CK_FAST_MASK_ONCE);
    return build_from_masked(builder, &found);
}

/* ---- Tails */

static bool has_divided_index(const ck_node *load)
{
    CK_EACH_AXIS (axis, load->axes) {
        int dimension = ck_course_of(load, axis).unit_dimension;
        if (dimension >= 0 && ck_quotient_of(load->operands[dimension]).rounds_down)
            return true;
    }
    return false;
}

/* A load is zero past its axes' ends, unless places on both sides of one share an element. Casts keep that,
 * since zero bits mean zero in every type. */
static bool has_zero_tails(const ck_pass *pass, const ck_node *value, ck_axes over)
{
    if (value->op == CK_OP_CAST || value->op == CK_OP_BITCAST)
        return has_zero_tails(pass, value->operands[0], over);
    return value->op == CK_OP_LOAD && ck_axes_within(over, value->axes) &&
           ck_tensor_is_constant(pass, value->tensor) && !has_divided_index(value);
}

/* Whether the other operand's zeros cancel whatever this one has past the summed axes' ends. */
static bool has_harmless_tails(const ck_pass *pass, const ck_node *dot, int side)
{
    const ck_node *value = dot->operands[side];
    return ck_axes_within(dot->over, value->axes) && has_zero_tails(pass, dot->operands[!side], dot->over) &&
           ck_span_is_finite(ck_span_of(value)) && ck_node_is_pure(pass, value);
}

static ck_node *mask_value(ck_builder *builder, cJSON *report, ck_node *value, filling wanted, bool is_summed)
{
    if (!is_summed)
        return build_fill(builder, value, wanted);
    if (!wanted.condition && has_zero_tails(builder->pass, value, wanted.over))
        return value;
    /* Masking before the rounding lets a sum and a dot share the work. */
    if (value->op == CK_OP_CAST && ck_is_narrow_float(value->type) && value->operands[0]->type == CK_F32) {
        ck_node *wide = mask_value(builder, report, value->operands[0], wanted, true);
        return ck_build(builder, CK_OP_CAST, value->type, wide);
    }
    ck_node *reused = reuse_masked_scores(builder, report, value, wanted);
    return reused ? reused : build_fill(builder, value, wanted);
}

static void mask_operand(ck_pass *pass, cJSON *report, ck_node *reader, int at, ck_op combine, ck_axes over)
{
    ck_node *value = reader->operands[at];
    filling wanted = {.over = over, .constant = ck_identity(combine, value->type)};
    if (value->op == CK_OP_SELECT && value->operands[2]->op == CK_OP_CONSTANT &&
        value->operands[2]->constant.integer == wanted.constant.integer &&
        ck_where_of(reader, value->operands[0])) {
        wanted.condition = value->operands[0];
        value = value->operands[1];
    }
    if (ck_is_dot(reader) && !wanted.condition && has_harmless_tails(pass, reader, at))
        return;
    ck_builder builder = ck_builder_before(pass, reader);
    bool is_summed = combine == CK_OP_ADD && reader->op != CK_OP_SCAN;
    reader->operands[at] = mask_value(&builder, report, value, wanted, is_summed);
}

void ck_lower_masks(ck_pass *pass, cJSON *report)
{
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_REDUCE) {
            mask_operand(pass, report, node, 0, node->combine, node->over);
        } else if (node->op == CK_OP_SCAN) {
            mask_operand(pass, report, node, 0, node->combine, ck_axis_bit(node->axis));
        } else if (node->op == CK_OP_BALLOT) {
            mask_operand(pass, report, node, 0, CK_OP_OR, ck_axis_bit(node->axis));
        } else if (ck_is_dot(node)) {
            mask_operand(pass, report, node, 0, CK_OP_ADD, node->over);
            mask_operand(pass, report, node, 1, CK_OP_ADD, node->over);
        }
    }
}
