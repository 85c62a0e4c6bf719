/* The binder matches the example's shapes, and its evaluator works out all that is comptime. What is left of
 * a size's expression is written out. */
#include "clients/local/formulas.h"

#include <inttypes.h>

#include "codegen/bind/binder.h"
#include "protocol/json.h"

enum {
    /* Lets that each use the one before twice would double it again and again. */
    MOST_FORMULA_BYTES = 1 << 16
};

/* Writes one of the dimensions that a size stands for, as that of a tensor which is not broadcast there. */
static void write_dimension(const ck_binder *binder, const ck_symbol *size, int place, ck_text *text)
{
    const ck_description *description = binder->evaluator.description;
    const ck_bound_size *bound = binder->sizes[size->index];
    for (int number = 0; number < description->tensor_count; number++) {
        const ck_declared_tensor *tensor = description->tensors[number];
        const ck_tensor_state *state = &binder->tensors[number];
        bool gives_sizes = state->argument && (tensor->role == CK_TENSOR_INPUT || tensor == bound->source);
        for (int at = 0; gives_sizes && at < tensor->rank; at++) {
            const ck_declared_dimension *declared = &tensor->dimensions[at];
            int own = state->starts[at + 1] - bound->shape.rank + place;
            if (ck_symbol_named(description, declared->size, CK_SYMBOL_SIZE) != size ||
                declared->is_starred != size->is_starred || own < state->starts[at] ||
                state->view.shape[own] != bound->shape.sizes[place])
                continue;
            ck_text_format(text, "[\"size\",\"%s\",%d]", tensor->symbol->name, own);
            return;
        }
    }
    ck_text_format(text, "[\"example\",%" PRId64 "]", bound->shape.sizes[place]);
}

static void write_size(const ck_binder *binder, const ck_symbol *size, ck_text *text)
{
    const ck_bound_size *bound = binder->sizes[size->index];
    if (!bound || bound->shape.rank == 0) {
        ck_text_add(text, bound ? "1" : "0");
        return;
    }
    for (int place = 1; place < bound->shape.rank; place++)
        ck_text_add(text, "[\"multiply\",");
    for (int place = 0; place < bound->shape.rank; place++) {
        ck_text_add(text, place ? "," : "");
        write_dimension(binder, size, place, text);
        ck_text_add(text, place ? "]" : "");
    }
}

static bool write_formula(ck_binder *binder, const ck_expression *expression, ck_text *text);

static bool write_symbol(ck_binder *binder, const ck_symbol *symbol, ck_text *text)
{
    const cJSON *given = binder->arguments[symbol->index];
    if (symbol->kind == CK_SYMBOL_SIZE)
        write_size(binder, symbol, text);
    else if (given && !cJSON_IsNull(given))
        ck_text_format(text, "[\"scalar\",\"%s\"]", symbol->name);
    else
        return symbol->expression && write_formula(binder, symbol->expression, text);
    return true;
}

/* With more than two operands, as a maximum may have, it is applied from the left. */
static bool write_operation(ck_binder *binder, ck_op op, ck_expression *const *operands, int count,
                            ck_text *text)
{
    static const ck_op known[] = {CK_OP_ADD,    CK_OP_SUBTRACT, CK_OP_MULTIPLY, CK_OP_FLOOR_DIVIDE,
                                  CK_OP_MODULO, CK_OP_CDIV,     CK_OP_MIN,      CK_OP_MAX};
    bool is_known = false;
    for (size_t at = 0; at < CK_LENGTH(known); at++)
        is_known |= op == known[at];
    if (!is_known || count < 2)
        return false;
    for (int at = 1; at < count; at++)
        ck_text_format(text, "[\"%s\",", ck_ops[op].name);
    for (int at = 0; at < count; at++) {
        ck_text_add(text, at ? "," : "");
        if (!write_formula(binder, operands[at], text))
            return false;
        ck_text_add(text, at ? "]" : "");
    }
    return true;
}

/* False, with any text, if the expression has no formula. */
static bool write_formula(ck_binder *binder, const ck_expression *expression, ck_text *text)
{
    ck_evaluator *evaluator = &binder->evaluator;
    ck_value value = {0};
    ck_wide integer = 0;
    if (text->length > MOST_FORMULA_BYTES || !ck_evaluate(evaluator, expression, &value) ||
        !ck_value_is_whole(&value, &integer))
        return false;
    if (ck_value_is_comptime(&value)) {
        ck_text_add(text, ck_wide_text(evaluator->arena, integer));
        return true;
    }
    switch (expression->kind) {
    case CK_SYNTAX_NAME:
        return expression->meaning == CK_MEANS_SYMBOL &&
               write_symbol(binder, evaluator->description->symbols[expression->number], text);
    case CK_SYNTAX_OPERATOR:
        return write_operation(binder, expression->op, expression->items, expression->count, text);
    case CK_SYNTAX_CALL:
        return expression->items[0]->meaning == CK_MEANS_BUILTIN &&
               write_operation(binder, ck_builtins[expression->items[0]->number].op, expression->items + 1,
                               expression->count - 1, text);
    case CK_SYNTAX_CHOICE:
        return ck_evaluate_condition(evaluator, expression->items[0], &value) &&
               value.kind == CK_VALUE_BOOLEAN &&
               write_formula(binder, expression->items[value.integer ? 1 : 2], text);
    default:
        return false;
    }
}

static bool write_declared_dimension(ck_binder *binder, const ck_declared_tensor *tensor, int at,
                                     ck_text *text)
{
    const ck_declared_dimension *declared = &tensor->dimensions[at];
    const ck_symbol *size = ck_symbol_named(binder->evaluator.description, declared->size, CK_SYMBOL_SIZE);
    if (size && binder->sizes[size->index] && (declared->is_starred || at == tensor->axis_dimension)) {
        for (int place = 0; place < binder->sizes[size->index]->shape.rank; place++) {
            ck_json_separate(text);
            write_dimension(binder, size, place, text);
        }
        return true;
    }
    int64_t example = 0;
    binder->evaluator.steps_left = CK_MAX_HOST_STEPS;
    if (!ck_measure_value(binder, declared->measure, &example))
        return false;
    CK_AUTO(ck_text) formula = {0};
    ck_json_separate(text);
    if (write_formula(binder, declared->size, &formula))
        ck_text_add(text, formula.data);
    else
        ck_text_format(text, "[\"example\",%" PRId64 "]", example);
    binder->evaluator.steps_left = CK_MAX_HOST_STEPS;
    return true;
}

/* A gradient has its argument's own shape, which may be broadcast. That of a scalar has no dimensions. */
static void write_gradient_shape(const ck_binder *binder, const ck_symbol *argument, ck_text *text)
{
    for (int at = 0; argument->kind == CK_SYMBOL_TENSOR && at < binder->tensors[argument->number].view.rank;
         at++) {
        ck_json_separate(text);
        ck_text_format(text, "[\"size\",\"%s\",%d]", argument->name, at);
    }
}

static bool write_output(ck_binder *binder, const ck_declared_tensor *tensor, ck_text *text)
{
    ck_dtype type = CK_BOOL;
    if (!ck_evaluate_type(&binder->evaluator, tensor->type, &type))
        return false;
    ck_json_separate(text);
    ck_text_format(text, "{\"name\":\"%s\",\"dtype\":\"%s\",\"shape\":[", tensor->symbol->name,
                   ck_dtypes[type].name);
    bool is_gradient = tensor->part == CK_PART_GRADIENT;
    if (is_gradient)
        write_gradient_shape(binder, tensor->like, text);
    for (int at = 0; !is_gradient && at < tensor->rank; at++) {
        if (!write_declared_dimension(binder, tensor, at, text))
            return false;
    }
    ck_text_add(text, "]}");
    return true;
}

bool ck_write_output_formulas(ck_arena *arena, const ck_description *description, const ck_call *call,
                              ck_text *text, ck_error *error)
{
    ck_binder binder = ck_binder_make(arena, description, call, error);
    if (!ck_read_request(&binder) || !ck_bind_sizes(&binder))
        return false;
    ck_text_add(text, "[");
    for (int at = 0; at < description->tensor_count; at++) {
        bool is_made = description->tensors[at]->role == CK_TENSOR_OUTPUT && !binder.tensors[at].argument &&
                       (binder.evaluator.present_tensors >> at & 1);
        if (is_made && !write_output(&binder, description->tensors[at], text))
            return false;
    }
    ck_text_add(text, "]");
    return true;
}
