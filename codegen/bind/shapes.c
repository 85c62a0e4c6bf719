/* Matching tensors' shapes with their declarations. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "codegen/bind/binder.h"
#include "codegen/evaluate/loose.h"
#include "protocol/json.h"

static const char *shape_text(ck_binder *binder, const int64_t *sizes, int rank)
{
    CK_AUTO(ck_text) text = {0};
    for (int at = 0; at < rank; at++)
        ck_text_format(&text, "%s%" PRId64, at ? ", " : "", sizes[at]);
    return ck_arena_format(binder->evaluator.arena, "[%s]", ck_text_string(&text));
}

/* False when the product, with each 0 counted as 1, is too large for a tensor. */
static bool count_elements(const ck_shape *shape, int64_t *elements)
{
    ck_view view = {.dtype = CK_U8, .rank = shape->rank};
    memcpy(view.shape, shape->sizes, sizeof view.shape);
    bool fits = ck_view_make_dense(&view);
    *elements = fits ? ck_view_elements(&view) : 0;
    return fits;
}

static ck_shape given_shape(const ck_tensor_state *state, int dimension)
{
    ck_shape shape = {.rank = state->starts[dimension + 1] - state->starts[dimension]};
    for (int at = 0; at < shape.rank; at++)
        shape.sizes[at] = state->view.shape[state->starts[dimension] + at];
    return shape;
}

static const ck_symbol *size_symbol(const ck_binder *binder, const ck_declared_dimension *dimension)
{
    return ck_symbol_named(binder->evaluator.description, dimension->size, CK_SYMBOL_SIZE);
}

static ck_bound_size *bound_size(const ck_binder *binder, const ck_declared_dimension *dimension)
{
    const ck_symbol *symbol = size_symbol(binder, dimension);
    return symbol ? binder->sizes[symbol->index] : NULL;
}

/* A gradient's further inputs come of outputs, and must have just their shapes. */
static ck_tensor_role shape_role(const ck_declared_tensor *tensor)
{
    return tensor->part == CK_PART_OWN ? tensor->role : CK_TENSOR_OUTPUT;
}

static bool refuse_rank(ck_binder *binder, const ck_declared_tensor *tensor, int wanted, const char *bound)
{
    const ck_view *view = &binder->tensors[tensor->symbol->number].view;
    return ck_refuse_argument(binder, "args", tensor->symbol->name,
                              "%s is %s, so it needs %s%d dimension%s, but its shape is %s",
                              tensor->symbol->name, tensor->text, bound, wanted, wanted == 1 ? "" : "s",
                              shape_text(binder, view->shape, view->rank));
}

/* Shares the view's dimensions out among *A, N and *C. */
static bool split_by_axis(ck_binder *binder, const ck_declared_tensor *tensor, int rank, int *counts)
{
    const ck_symbol *choice = binder->evaluator.description->axis_choice;
    int middle = tensor->axis_dimension;
    ck_value axis = {0};
    if (!choice)
        return ck_fail_in(
            binder->evaluator.error, CK_ERROR_INVALID_KERNEL, tensor->symbol->place, 0,
            "a shape with two stars needs a comptime value 'axis' to say which dimension is between");
    if (!ck_binder_read(&binder->evaluator, choice, &axis))
        return false;
    int shared = rank - (tensor->rank - 3);
    if (axis.kind == CK_VALUE_TEXT && strcmp(axis.text, "all") == 0) {
        counts[middle] = shared;
        return shared >= 0 || refuse_rank(binder, tensor, tensor->rank - 3, "at least ");
    }
    ck_serve_as_integer(&binder->evaluator, &axis);
    if (axis.kind != CK_VALUE_INTEGER)
        return ck_refuse_argument(binder, "comptime", "axis", "'axis' must be an integer, or \"all\"");
    ck_wide before = (axis.integer < 0 ? axis.integer + rank : axis.integer) - (middle - 1);
    if (before < 0 || before >= shared)
        return ck_refuse_argument(binder, "comptime", "axis",
                                  "axis %s is out of range for %s, which has %d dimension%s",
                                  ck_wide_text(binder->evaluator.arena, axis.integer), tensor->symbol->name,
                                  rank, rank == 1 ? "" : "s");
    counts[middle - 1] = (int)before;
    counts[middle + 1] = shared - 1 - (int)before;
    return true;
}

/* One star takes what is left over; any others have the rank that an earlier tensor gave them. */
static bool split_by_stars(ck_binder *binder, const ck_declared_tensor *tensor, int rank, int *counts)
{
    int open = -1;
    int taken = 0;
    for (int at = 0; at < tensor->rank; at++) {
        const ck_bound_size *size =
            tensor->star_count > 1 ? bound_size(binder, &tensor->dimensions[at]) : NULL;
        if (tensor->dimensions[at].is_starred && !size && open >= 0)
            return ck_fail_in(binder->evaluator.error, CK_ERROR_INVALID_KERNEL, tensor->symbol->place, 0,
                              "nothing says how many dimensions each star of %s has", tensor->symbol->name);
        if (tensor->dimensions[at].is_starred && !size)
            open = at;
        else if (tensor->dimensions[at].is_starred)
            counts[at] = size->shape.rank;
        taken += counts[at];
    }
    if (open < 0)
        return rank == taken || refuse_rank(binder, tensor, taken, "");
    counts[open] = rank - taken;
    return rank >= taken || refuse_rank(binder, tensor, taken, "at least ");
}

static bool split_dimensions(ck_binder *binder, const ck_declared_tensor *tensor, ck_tensor_state *state)
{
    int counts[CK_MAX_RANK] = {0};
    for (int at = 0; at < tensor->rank; at++)
        counts[at] = !tensor->dimensions[at].is_starred;
    if (!(tensor->axis_dimension >= 0 ? split_by_axis : split_by_stars)(binder, tensor, state->view.rank,
                                                                        counts))
        return false;
    for (int at = 0; at < tensor->rank; at++)
        state->starts[at + 1] = state->starts[at] + counts[at];
    return true;
}

/* NumPy's rule. */
static bool broadcast(ck_shape *shape, const ck_shape *other)
{
    ck_shape longer = shape->rank >= other->rank ? *shape : *other;
    const ck_shape *shorter = shape->rank >= other->rank ? other : shape;
    for (int at = 0; at < shorter->rank; at++) {
        int64_t *size = &longer.sizes[longer.rank - shorter->rank + at];
        if (*size != 1 && shorter->sizes[at] != 1 && *size != shorter->sizes[at])
            return false;
        if (*size == 1)
            *size = shorter->sizes[at];
    }
    *shape = longer;
    return true;
}

static bool is_same_shape(const ck_shape *a, const int64_t *sizes, int rank)
{
    return a->rank == rank && memcmp(a->sizes, sizes, (size_t)rank * sizeof *sizes) == 0;
}

static bool refuse_mismatch(ck_binder *binder, const ck_declared_tensor *tensor, const ck_symbol *symbol,
                            const ck_shape *shape)
{
    const ck_bound_size *size = binder->sizes[symbol->index];
    const ck_shape *shapes[] = {&size->shape, shape};
    const char *texts[2];
    for (int at = 0; at < 2; at++) {
        texts[at] = shapes[at]->rank == 1 && !symbol->is_starred
                        ? ck_wide_text(binder->evaluator.arena, shapes[at]->sizes[0])
                        : shape_text(binder, shapes[at]->sizes, shapes[at]->rank);
    }
    return ck_refuse_argument(binder, "args", tensor->symbol->name, "%s%s is %s in %s, but %s in %s%s",
                              symbol->is_starred ? "*" : "", symbol->name, texts[0],
                              size->source->symbol->name, texts[1], tensor->symbol->name,
                              symbol->is_starred ? ", which do not broadcast" : "");
}

static bool bind_size(ck_binder *binder, const ck_declared_tensor *tensor, int at)
{
    const ck_declared_dimension *dimension = &tensor->dimensions[at];
    const ck_symbol *symbol = size_symbol(binder, dimension);
    /* The rest are checked with the view: expressions, and a starred size that stands for its product. */
    if (!symbol || symbol->is_starred != dimension->is_starred)
        return true;
    ck_shape shape = given_shape(&binder->tensors[tensor->symbol->number], at);
    bool is_provisional = dimension->may_broadcast && shape.rank == 1 && shape.sizes[0] == 1;
    ck_bound_size *size = binder->sizes[symbol->index];
    if (!size || size->is_provisional) {
        size = binder->sizes[symbol->index] = CK_NEW(binder->evaluator.arena, ck_bound_size);
        *size = (ck_bound_size){shape, tensor, is_provisional};
    } else if (shape_role(tensor) != CK_TENSOR_INPUT || is_provisional) {
        return true;
    } else if (dimension->is_starred ? !broadcast(&size->shape, &shape)
                                     : !is_same_shape(&size->shape, shape.sizes, shape.rank)) {
        return refuse_mismatch(binder, tensor, symbol, &shape);
    }
    int64_t elements = 0;
    if (!count_elements(&size->shape, &elements)) {
        ck_binder_error(binder, CK_ERROR_LIMIT, "args", tensor->symbol->name, "%s is too large",
                        symbol->name);
        return false;
    }
    binder->values[symbol->index] = ck_known_value(CK_I64, (ck_scalar){.integer = elements});
    return true;
}

/* A size that no given input has, or NULL. */
static const ck_symbol *first_open_size(const ck_binder *binder, const ck_declared_tensor *tensor)
{
    for (int at = 0; at < tensor->rank; at++) {
        const ck_symbol *symbol = size_symbol(binder, &tensor->dimensions[at]);
        if (symbol && !binder->sizes[symbol->index])
            return symbol;
    }
    return NULL;
}

static bool bind_sizes_of(ck_binder *binder, ck_tensor_role role, bool has_adjacent_stars)
{
    const ck_description *description = binder->evaluator.description;
    for (int number = 0; number < description->tensor_count; number++) {
        const ck_declared_tensor *tensor = description->tensors[number];
        if (shape_role(tensor) != role || !binder->tensors[number].argument ||
            (tensor->star_count > 1 && tensor->axis_dimension < 0) != has_adjacent_stars ||
            (role == CK_TENSOR_OUTPUT && !first_open_size(binder, tensor)))
            continue;
        if (!split_dimensions(binder, tensor, &binder->tensors[number]))
            return false;
        for (int at = 0; at < tensor->rank; at++) {
            if (!bind_size(binder, tensor, at))
                return false;
        }
    }
    return true;
}

static bool refuse_open_size(ck_binder *binder, const ck_declared_tensor *tensor, const ck_symbol *size)
{
    const ck_description *description = binder->evaluator.description;
    ck_suggestion suggestion = {.word = size->name};
    for (int at = 0; at < description->symbol_count; at++) {
        if (binder->sizes[at] || description->symbols[at]->kind == CK_SYMBOL_LET)
            ck_suggestion_offer(&suggestion, description->symbols[at]->name);
    }
    return ck_refuse_argument(
        binder, "args", NULL, "no input has the size %s, so the output %s must be given as a buffer%s",
        size->name, tensor->symbol->name, ck_suggestion_text(binder->evaluator.arena, &suggestion));
}

bool ck_bind_sizes(ck_binder *binder)
{
    if (!bind_sizes_of(binder, CK_TENSOR_INPUT, false) || !bind_sizes_of(binder, CK_TENSOR_INPUT, true) ||
        !bind_sizes_of(binder, CK_TENSOR_OUTPUT, false) || !bind_sizes_of(binder, CK_TENSOR_OUTPUT, true))
        return false;
    const ck_description *description = binder->evaluator.description;
    for (int number = 0; number < description->tensor_count; number++) {
        const ck_declared_tensor *tensor = description->tensors[number];
        bool is_present = binder->evaluator.present_tensors >> number & 1;
        const ck_symbol *size =
            is_present && tensor->role == CK_TENSOR_OUTPUT ? first_open_size(binder, tensor) : NULL;
        if (size && description->tensors[size->number]->role == CK_TENSOR_OUTPUT)
            return refuse_open_size(binder, tensor, size);
    }
    return true;
}

bool ck_measure_value(ck_binder *binder, int measure, int64_t *value)
{
    ck_evaluator *evaluator = &binder->evaluator;
    const ck_expression *expression = evaluator->description->measures[measure]->expression;
    uint64_t *word = &binder->words[evaluator->description->measures[measure]->word];
    ck_measure_facts *facts = &binder->facts.measures[measure];
    *value = (int64_t)*word;
    if (facts->kind != CK_MEASURE_UNUSED)
        return true;
    ck_value result = {0};
    ck_wide size = 0;
    if (!ck_evaluate_number(evaluator, expression, &result))
        return false;
    if (!ck_value_is_whole(&result, &size))
        return ck_refuse(evaluator, expression, "a size must be an integer, not %s; divide with // or cdiv",
                         ck_value_describe(evaluator->arena, &result));
    if (result.has_wrapped || size > INT64_C(1) << 62)
        return ck_fail_in(evaluator->error, CK_ERROR_INVALID_ARGUMENT, expression->place, expression->column,
                          "this size overflows");
    if (size < 0)
        return ck_fail_in(
            evaluator->error,
            expression->kind != CK_SYNTAX_INTEGER ? CK_ERROR_INVALID_ARGUMENT : CK_ERROR_INVALID_KERNEL,
            expression->place, expression->column, "%s comes to %s, and a size cannot be negative",
            expression->kind == CK_SYNTAX_NAME ? expression->text : "this size",
            ck_wide_text(evaluator->arena, size));
    *value = (int64_t)size;
    *word = (uint64_t)size;
    facts->bound = *value;
    facts->kind = size < CK_SMALL_LIMIT ? CK_MEASURE_SMALL : CK_MEASURE_LARGE;
    if (ck_value_is_comptime(&result))
        facts->kind = CK_MEASURE_EXACT;
    return true;
}

ck_shape ck_full_shape(const ck_binder *binder, const ck_declared_tensor *tensor, int dimension)
{
    const ck_declared_dimension *declared = &tensor->dimensions[dimension];
    const ck_bound_size *size = bound_size(binder, declared);
    if (size && (declared->is_starred || dimension == tensor->axis_dimension))
        return size->shape;
    return (ck_shape){
        1, {(int64_t)binder->words[binder->evaluator.description->measures[declared->measure]->word]}};
}

/* What the given tensor's type disagrees with. */
static const char *type_source(ck_binder *binder, const ck_declared_tensor *tensor)
{
    const ck_description *description = binder->evaluator.description;
    const ck_symbol *slot = ck_symbol_named(description, tensor->type, CK_SYMBOL_SLOT);
    if (slot && ck_json_get(ck_json_get(binder->call->params, "types"), slot->name))
        return ", as 'types' says";
    for (int at = 0; slot && at < tensor->symbol->number; at++) {
        const ck_argument *argument = binder->tensors[at].argument;
        if (argument && !argument->is_untyped &&
            ck_expression_equals(description->tensors[at]->type, tensor->type))
            return ck_arena_format(binder->evaluator.arena, ", as %s is", argument->name);
    }
    return "";
}

static bool check_input(ck_binder *binder, const ck_declared_tensor *tensor, const ck_tensor_state *state)
{
    for (int at = 0; at < tensor->rank; at++) {
        const ck_declared_dimension *dimension = &tensor->dimensions[at];
        ck_shape full = ck_full_shape(binder, tensor, at);
        ck_shape given = given_shape(state, at);
        if (dimension->is_starred || is_same_shape(&full, given.sizes, given.rank) ||
            (dimension->may_broadcast && given.rank == 1 && given.sizes[0] == 1))
            continue;
        return ck_refuse_argument(binder, "args", tensor->symbol->name,
                                  "%s is %s, so its dimension %d must be %" PRId64 "%s, but its shape is %s",
                                  tensor->symbol->name, tensor->text, state->starts[at], full.sizes[0],
                                  dimension->may_broadcast ? " or 1" : "",
                                  shape_text(binder, state->view.shape, state->view.rank));
    }
    return true;
}

static bool take_shape(ck_binder *binder, const ck_declared_tensor *tensor, ck_tensor_state *state,
                       const ck_shape *whole)
{
    const char *name = tensor->symbol->name;
    if (state->argument)
        return is_same_shape(whole, state->view.shape, state->view.rank) ||
               ck_refuse_argument(binder, "args", name, "the %s %s must have the shape %s, not %s",
                                  tensor->role == CK_TENSOR_INPUT ? "input" : "output", name,
                                  shape_text(binder, whole->sizes, whole->rank),
                                  shape_text(binder, state->view.shape, state->view.rank));
    state->view.rank = whole->rank;
    memcpy(state->view.shape, whole->sizes, sizeof whole->sizes);
    return true;
}

/* It has its argument's shape, and so is broadcast where that is. */
static bool settle_gradient(ck_binder *binder, const ck_declared_tensor *tensor, ck_tensor_state *state)
{
    ck_shape whole = {0};
    if (tensor->like->kind == CK_SYMBOL_TENSOR) {
        const ck_tensor_state *like = &binder->tensors[tensor->like->number];
        whole.rank = like->view.rank;
        memcpy(whole.sizes, like->view.shape, sizeof whole.sizes);
        memcpy(state->starts, like->starts, sizeof state->starts);
    }
    return take_shape(binder, tensor, state, &whole);
}

static bool settle_output(ck_binder *binder, const ck_declared_tensor *tensor, ck_tensor_state *state)
{
    if (tensor->part == CK_PART_GRADIENT)
        return settle_gradient(binder, tensor, state);
    const char *name = tensor->symbol->name;
    ck_shape whole = {0};
    for (int at = 0; at < tensor->rank; at++) {
        ck_shape part = ck_full_shape(binder, tensor, at);
        if (whole.rank + part.rank > CK_MAX_RANK) {
            ck_binder_error(binder, CK_ERROR_LIMIT, "args", NULL, "%s would have more than %d dimensions",
                            name, CK_MAX_RANK);
            return false;
        }
        for (int size = 0; size < part.rank; size++)
            whole.sizes[whole.rank++] = part.sizes[size];
        state->starts[at + 1] = whole.rank;
    }
    return take_shape(binder, tensor, state, &whole);
}

static bool settle_storage(ck_binder *binder, const ck_declared_tensor *tensor, ck_tensor_state *state)
{
    const char *name = tensor->symbol->name;
    ck_view dense = state->view;
    int64_t first_bytes = 0;
    int64_t end_bytes = 0;
    if (!ck_view_make_dense(&dense) ||
        (state->argument && !ck_view_span(&state->view, &first_bytes, &end_bytes))) {
        ck_binder_error(binder, CK_ERROR_LIMIT, "args", state->argument ? name : NULL,
                        "%s, of shape %s, is too large to address", name,
                        shape_text(binder, dense.shape, dense.rank));
        return false;
    }
    if (!state->argument)
        state->view = dense;
    else if (tensor->role == CK_TENSOR_OUTPUT && ck_view_may_overlap(&state->view))
        return ck_refuse_argument(binder, "args", name, "the strides of the output %s make it overlap itself",
                                  name);
    return true;
}

bool ck_settle_view(ck_binder *binder, int number)
{
    const ck_declared_tensor *tensor = binder->evaluator.description->tensors[number];
    ck_tensor_state *state = &binder->tensors[number];
    const ck_argument *argument = state->argument;
    if (!ck_evaluate_type(&binder->evaluator, tensor->type, &state->view.dtype))
        return false;
    if (argument && !argument->is_untyped && argument->view.dtype != state->view.dtype)
        return ck_refuse_argument(binder, "args", argument->name, "%s is %s, but it must be %s%s",
                                  argument->name, ck_dtypes[argument->view.dtype].name,
                                  ck_dtypes[state->view.dtype].name, type_source(binder, tensor));
    for (int at = 0; at < tensor->rank; at++) {
        int64_t size = 0;
        if (!ck_measure_value(binder, tensor->dimensions[at].measure, &size))
            return false;
    }
    return (shape_role(tensor) == CK_TENSOR_INPUT ? check_input(binder, tensor, state)
                                                  : settle_output(binder, tensor, state)) &&
           settle_storage(binder, tensor, state);
}
