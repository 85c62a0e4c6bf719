/* What a pass's text shows of its whole axes. The binder has no IR, and decides by this which of their
 * extents the code may do without. Dead branches count too, so it errs towards keeping an extent. */
#include <string.h>

#include "codegen/parse/builtins.h"
#include "codegen/parse/reader.h"

enum {
    MOST_VISITS = 50000, /* of terms, with recipes expanded */
    DEEPEST_RECIPE = 32,
    NO_AXIS = -1
};

typedef struct {
    const ck_description *description;
    ck_pass_traits *traits;
    int visits;
    int depth;
    int branch_depth;
    int scan_count;
    int store_count;
    uint64_t named_tensors;
    uint64_t tensors_named_again;
} survey;

static void visit(survey *found, const ck_expression *expression, const int *parameter_axes);
static void visit_block(survey *found, const ck_statement *first, const int *parameter_axes);

static int axis_named(const survey *found, const ck_expression *expression, const int *parameter_axes)
{
    if (expression->kind == CK_SYNTAX_KEYWORD)
        expression = expression->items[0];
    if (expression->kind == CK_SYNTAX_NAME && expression->meaning == CK_MEANS_PARAMETER)
        return parameter_axes && expression->number < CK_MAX_PARAMETER_NAMES
                   ? parameter_axes[expression->number]
                   : NO_AXIS;
    const ck_symbol *axis = ck_symbol_named(found->description, expression, CK_SYMBOL_AXIS);
    return axis ? axis->number : NO_AXIS;
}

/* All of them, if it cannot tell. */
static ck_axes axes_listed(const survey *found, const ck_expression *over, const int *parameter_axes)
{
    ck_axes axes = 0;
    for (int at = 0; over->kind == CK_SYNTAX_LIST && at < over->count; at++)
        axes |= axes_listed(found, over->items[at], parameter_axes);
    if (over->kind == CK_SYNTAX_LIST)
        return axes;
    int axis = axis_named(found, over, parameter_axes);
    return axis == NO_AXIS ? ~(ck_axes)0 : ck_axis_bit(axis);
}

static void note_builtin(survey *found, const ck_expression *call, const int *parameter_axes)
{
    ck_pass_traits *traits = found->traits;
    ck_builtin_form form = ck_builtins[call->items[0]->number].form;
    traits->has_dot |= form == CK_BUILTIN_DOT;
    found->scan_count += form == CK_BUILTIN_SCAN;
    if (form >= CK_BUILTIN_SEPARABLE && form != CK_BUILTIN_REDUCE && form != CK_BUILTIN_DOT &&
        form != CK_BUILTIN_ARG && form != CK_BUILTIN_SCAN)
        traits->may_hold = true;
    for (int at = 1; at < call->count; at++) {
        const ck_expression *argument = call->items[at];
        if (argument->kind != CK_SYNTAX_KEYWORD || strcmp(argument->text, "over") != 0)
            continue;
        ck_axes over = axes_listed(found, argument->items[0], parameter_axes);
        traits->reread_axes |= traits->reduced_axes & over;
        traits->reduced_axes |= over;
    }
}

static void visit_recipe(survey *found, const ck_expression *call, const ck_symbol *recipe,
                         const int *parameter_axes)
{
    int axes[CK_MAX_PARAMETER_NAMES];
    for (int at = 0; at < CK_MAX_PARAMETER_NAMES; at++)
        axes[at] = NO_AXIS;
    for (int item = 1; item < call->count; item++) {
        int parameter = ck_parameter_of(recipe, call, item);
        if (parameter >= 0)
            axes[parameter] = axis_named(found, call->items[item], parameter_axes);
    }
    if (found->depth == DEEPEST_RECIPE)
        found->visits = MOST_VISITS;
    found->depth++;
    visit_block(found, recipe->statements, axes);
    visit(found, recipe->expression, axes);
    found->depth--;
}

static void note_indices(survey *found, const ck_expression *access, const int *parameter_axes)
{
    const ck_symbol *tensor = ck_symbol_named(found->description, access->items[0], CK_SYMBOL_TENSOR);
    found->traits->hides_a_tensor |= !tensor && access->items[0]->meaning != CK_MEANS_SYMBOL;
    for (int at = 0; tensor && at < access->count - 1 && at < CK_MAX_RANK; at++) {
        int16_t *known = &found->traits->indices[tensor->number][at];
        int axis = axis_named(found, access->items[at + 1], parameter_axes);
        bool is_same = axis != NO_AXIS && (*known == CK_NEVER_INDEXED || *known == axis + 1);
        *known = (int16_t)(is_same ? axis + 1 : CK_INDEXED_VARIOUSLY);
    }
}

static void visit(survey *found, const ck_expression *expression, const int *parameter_axes)
{
    if (!expression || ++found->visits > MOST_VISITS)
        return;
    const ck_expression *called = expression->kind == CK_SYNTAX_CALL ? expression->items[0] : NULL;
    if (called && called->kind == CK_SYNTAX_NAME && called->meaning == CK_MEANS_BUILTIN) {
        if (ck_builtins[called->number].form == CK_BUILTIN_HAS)
            return;
        note_builtin(found, expression, parameter_axes);
    }
    const ck_symbol *recipe = called ? ck_symbol_named(found->description, called, CK_SYMBOL_RECIPE) : NULL;
    if (recipe)
        visit_recipe(found, expression, recipe, parameter_axes);
    else if (called && called->meaning != CK_MEANS_BUILTIN && called->meaning != CK_MEANS_TYPE &&
             called->meaning != CK_MEANS_SYMBOL && called->kind != CK_SYNTAX_ATTRIBUTE)
        found->traits->may_hold = true;

    if (expression->kind == CK_SYNTAX_INDEX)
        note_indices(found, expression, parameter_axes);
    const ck_symbol *tensor = ck_symbol_named(found->description, expression, CK_SYMBOL_TENSOR);
    if (tensor) {
        found->tensors_named_again |= found->named_tensors & UINT64_C(1) << tensor->number;
        found->named_tensors |= UINT64_C(1) << tensor->number;
    }
    for (int at = 0; at < expression->count; at++)
        visit(found, expression->items[at], parameter_axes);
}

static void note_stored_axes(survey *found, const ck_expression *index)
{
    const ck_symbol *axis = ck_symbol_named(found->description, index, CK_SYMBOL_AXIS);
    found->traits->stored_axes |= axis ? ck_axis_bit(axis->number) : 0;
    for (int at = 0; at < index->count; at++)
        note_stored_axes(found, index->items[at]);
}

static void visit_block(survey *found, const ck_statement *first, const int *parameter_axes)
{
    for (const ck_statement *statement = first; statement && found->visits <= MOST_VISITS;
         statement = statement->next) {
        if (statement->kind == CK_STATEMENT_STORE) {
            found->store_count++;
            note_stored_axes(found, statement->target);
        } else if (statement->kind == CK_STATEMENT_DECLARE || statement->kind == CK_STATEMENT_ASSIGN) {
            found->traits->has_variables = true;
            found->traits->may_hold |= statement->kind == CK_STATEMENT_ASSIGN && found->branch_depth > 0;
        } else if (statement->kind != CK_STATEMENT_NAME && statement->kind != CK_STATEMENT_WHERE &&
                   statement->kind != CK_STATEMENT_IF) {
            found->traits->may_hold = true;
        }
        const ck_expression *parts[] = {statement->target, statement->value, statement->from, statement->to};
        for (size_t at = 0; at < CK_LENGTH(parts); at++)
            visit(found, parts[at], parameter_axes);
        found->branch_depth += statement->kind == CK_STATEMENT_IF;
        visit_block(found, statement->body, parameter_axes);
        visit_block(found, statement->otherwise, parameter_axes);
        found->branch_depth -= statement->kind == CK_STATEMENT_IF;
    }
}

void ck_find_traits(const ck_description *description, ck_declared_pass *pass)
{
    ck_pass_traits *traits = &pass->traits;
    survey found = {.description = description, .traits = traits};
    if (pass->whole_axes)
        visit_block(&found, pass->body, NULL);
    if (found.visits > MOST_VISITS)
        *traits = (ck_pass_traits){.reduced_axes = ~(ck_axes)0, .may_hold = true};
    traits->has_scan = found.scan_count > 0;
    traits->has_one_store = found.store_count == 1;
    /* A scan's carry has its other axes, so those must be spread, and one loop has one direction. */
    bool is_lone_scan = found.scan_count == 1 && found.store_count == 1 && !traits->reread_axes &&
                        ck_axes_count(pass->has_grid ? pass->whole_axes : traits->reduced_axes) == 1;
    traits->may_hold |=
        (found.tensors_named_again & pass->stored_tensors) || (traits->has_scan && !is_lone_scan);
    traits->reread_axes |= traits->reduced_axes & traits->stored_axes;
}
