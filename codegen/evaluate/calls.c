/* Casts, recipes, and the built-in functions that need no tile. */
#include <math.h>
#include <string.h>

#include "codegen/evaluate/evaluator.h"

const ck_expression *ck_call_keyword(const ck_expression *call, const char *keyword)
{
    for (int at = 1; at < call->count; at++) {
        if (call->items[at]->kind == CK_SYNTAX_KEYWORD && strcmp(call->items[at]->text, keyword) == 0)
            return call->items[at]->items[0];
    }
    return NULL;
}

/* `keywords` are those that the function takes, and `wanted` counts the other arguments; -1 is any number. */
static bool check_arguments(ck_evaluator *evaluator, const ck_expression *call, const char *name, int wanted,
                            const char *const *keywords)
{
    int given = 0;
    for (int at = 1; at < call->count; at++) {
        const ck_expression *argument = call->items[at];
        if (argument->kind != CK_SYNTAX_KEYWORD) {
            if (++given != at)
                return ck_refuse(evaluator, argument, "an argument without a name cannot follow a named one");
        } else if (ck_word_find(keywords, argument->text) < 0) {
            return ck_refuse(evaluator, argument, "%s takes no '%s='%s", name, argument->text,
                             ck_word_hint(evaluator->arena, keywords, argument->text));
        } else if (ck_call_keyword(call, argument->text) != argument->items[0]) {
            return ck_refuse(evaluator, argument, "'%s=' is given twice", argument->text);
        }
    }
    if (wanted < 0 || given == wanted)
        return true;
    return ck_refuse(evaluator, call, "%s takes %d argument%s, not %d%s", name, wanted,
                     wanted == 1 ? "" : "s", given,
                     ck_word_find(keywords, "over") >= 0 ? "; its axis is named, as in over=n" : "");
}

static const char *const no_keywords[] = {NULL};

static bool apply_extreme(ck_evaluator *evaluator, const ck_expression *call, ck_op op, ck_ties ties,
                          const ck_value *operands, ck_value *result)
{
    if (!ck_apply(evaluator, call, op, operands, result))
        return false;
    if (result->kind == CK_VALUE_NODE && result->node->op == op)
        result->node->ties = ties;
    return true;
}

static bool call_map(ck_evaluator *evaluator, const ck_expression *call, const ck_builtin *builtin,
                     ck_value *result)
{
    ck_value operands[3] = {0};
    for (int at = 0; at < builtin->arguments; at++) {
        if (!ck_evaluate_number(evaluator, call->items[at + 1], &operands[at]))
            return false;
    }
    if (builtin->form == CK_BUILTIN_MAP)
        return ck_apply(evaluator, call, builtin->op, operands, result);
    return apply_extreme(evaluator, call, CK_OP_MAX, CK_TIES_TO_BOUND, operands, &operands[1]) &&
           apply_extreme(evaluator, call, CK_OP_MIN, CK_TIES_TO_BOUND, &operands[1], result);
}

/* As NumPy's, it keeps the type and a NaN, and gives 0 for -0.0. */
static bool call_sign(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    ck_value x = {0};
    if (!ck_evaluate_number(evaluator, call->items[1], &x))
        return false;
    ck_value size = {0};
    if (!ck_is_float(ck_value_type(&x))) {
        bool is_signed = ck_is_signed(ck_value_type(&x));
        return ck_apply(evaluator, call, CK_OP_MIN, (ck_value[]){x, ck_integer_value(1)}, &size) &&
               ck_apply(evaluator, call, CK_OP_MAX, (ck_value[]){size, ck_integer_value(-is_signed)}, result);
    }
    ck_value plain = {0};
    return ck_apply(evaluator, call, CK_OP_ABS, &x, &size) &&
           ck_apply(evaluator, call, CK_OP_MIN, (ck_value[]){size, ck_integer_value(1)}, &size) &&
           ck_apply(evaluator, call, CK_OP_CEIL, &size, &size) &&
           ck_apply(evaluator, call, CK_OP_COPYSIGN, (ck_value[]){size, x}, &plain) &&
           ck_apply(evaluator, call, CK_OP_ADD, (ck_value[]){plain, ck_integer_value(0)}, result);
}

static bool call_is_finite(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    ck_value size = {0};
    return ck_evaluate_number(evaluator, call->items[1], &size) &&
           ck_apply(evaluator, call, CK_OP_ABS, &size, &size) &&
           ck_apply(evaluator, call, CK_OP_LESS, (ck_value[]){size, ck_real_value(INFINITY)}, result);
}

/* Only a float that comes of tensors or scalars can have a gradient. */
static bool call_detach(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    if (!ck_evaluate_number(evaluator, call->items[1], result))
        return false;
    if (result->kind != CK_VALUE_NODE || !ck_is_float(result->type) || result->is_loose)
        return true;
    *result = ck_node_value(ck_build(ck_builder_at(evaluator, call), CK_OP_CAST, result->type, result->node));
    result->node->is_detached = true;
    return true;
}

static bool call_extreme(ck_evaluator *evaluator, const ck_expression *call, const ck_builtin *builtin,
                         ck_value *result)
{
    if (call->count < 3)
        return ck_refuse(evaluator, call,
                         "%s takes two or more values, or one and an axis, as in %s(x, over=n)",
                         builtin->name, builtin->name);
    if (!ck_evaluate_number(evaluator, call->items[1], result))
        return false;
    for (int at = 2; at < call->count; at++) {
        ck_value operands[2] = {*result};
        if (!ck_evaluate_number(evaluator, call->items[at], &operands[1]) ||
            !apply_extreme(evaluator, call, builtin->op, at > 2 ? CK_TIES_CHAINED : CK_TIES_SHARED, operands,
                           result))
            return false;
    }
    return true;
}

/* A literal has the width of the type that it is to become, where there is one of its kind. */
static ck_dtype bitcast_source_type(const ck_value *value, ck_dtype target)
{
    static const ck_dtype signed_types[] = {[1] = CK_I8, [2] = CK_I16, [4] = CK_I32, [8] = CK_I64};
    static const ck_dtype unsigned_types[] = {[1] = CK_U8, [2] = CK_U16, [4] = CK_U32, [8] = CK_U64};
    int bytes = ck_dtypes[target].bytes;
    if (value->kind == CK_VALUE_INTEGER)
        return value->integer < 0 ? signed_types[bytes] : unsigned_types[bytes];
    return value->kind == CK_VALUE_REAL && bytes == 8 ? CK_F64 : ck_value_type(value);
}

static bool call_bitcast(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    ck_dtype type = CK_BOOL;
    if (!ck_evaluate_number(evaluator, call->items[1], result) ||
        !ck_evaluate_type(evaluator, call->items[2], &type) ||
        !ck_convert(evaluator, call, result, bitcast_source_type(result, type)))
        return false;
    ck_dtype source = result->type;
    if (ck_dtypes[source].bytes != ck_dtypes[type].bytes)
        return ck_refuse(evaluator, call,
                         "bitcast needs types of one width, but %s has %d bits and %s has %d",
                         ck_dtypes[source].name, 8 * ck_dtypes[source].bytes, ck_dtypes[type].name,
                         8 * ck_dtypes[type].bytes);
    if (source == type)
        return true;
    if (type == CK_BOOL)
        return ck_refuse(evaluator, call, "not every byte is a bool; write x != 0");
    /* A double does not keep a NaN's bits, so a kernel does the bitcast itself. */
    if (!evaluator->builder.pass) {
        *result = ck_known_value(type, ck_scalar_decode(type, ck_scalar_encode(source, result->scalar)));
        return true;
    }
    ck_node *operand = ck_value_node(evaluator, result);
    *result = ck_node_value(ck_build(ck_builder_at(evaluator, call), CK_OP_BITCAST, type, operand));
    return true;
}

static bool call_query(ck_evaluator *evaluator, const ck_expression *call, const ck_builtin *builtin,
                       ck_value *result)
{
    ck_value subject = {0};
    if (!ck_evaluate(evaluator, call->items[1], &subject))
        return false;
    bool is_has = builtin->form == CK_BUILTIN_HAS;
    if (subject.kind != (is_has ? CK_VALUE_TENSOR : CK_VALUE_LIST))
        return ck_refuse(evaluator, call->items[1], "%s takes %s, not %s", builtin->name,
                         is_has ? "a tensor's name" : "a list",
                         ck_value_describe(evaluator->arena, &subject));
    *result = is_has ? ck_boolean_value(evaluator->present_tensors >> subject.number & 1)
                     : ck_integer_value(subject.count);
    return true;
}

static bool call_is_literal(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    const ck_symbol *recipe = ck_symbol_named(evaluator->description, call->items[1], CK_SYMBOL_RECIPE);
    if (!recipe)
        return ck_refuse(evaluator, call->items[1], "is_literal takes a recipe's name");
    const ck_expression *body = recipe->expression;
    bool is_constant = body->meaning == CK_MEANS_BUILTIN && ck_builtins[body->number].form < CK_BUILTIN_MAP;
    *result = ck_boolean_value(!recipe->statements && (is_constant || body->kind <= CK_SYNTAX_TEXT));
    return true;
}

/* A let whose value is comptime is among a launch's facts, so the kernel is compiled for each answer. */
static bool call_fact(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    ck_value condition = {0};
    if (!ck_evaluate_condition(evaluator, call->items[1], &condition))
        return false;
    if (condition.kind == CK_VALUE_NODE)
        return ck_refuse(evaluator, call,
                         "fact is worked out on the host; name it under 'let', and use that");
    *result =
        condition.kind == CK_VALUE_BOOLEAN ? condition : ck_boolean_value(condition.scalar.integer != 0);
    return true;
}

/* Which strides are 1 is a fact, but only once a launch is bound. The inputs are bound by the time that its
 * schedules are chosen. */
static bool call_is_contiguous(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    const ck_pass *pass = evaluator->builder.pass;
    const ck_symbol *symbol = ck_symbol_named(evaluator->description, call->items[1], CK_SYMBOL_TENSOR);
    if (!symbol)
        return ck_refuse(evaluator, call->items[1], "is_contiguous takes a tensor's name");
    const ck_declared_tensor *tensor = evaluator->description->tensors[symbol->number];
    if (!pass && !(evaluator->environment->is_contiguous && tensor->role == CK_TENSOR_INPUT))
        return ck_refuse(
            evaluator, call,
            "is_contiguous works only in a body, in a description's 'tile', and for an input in 'when'");
    int rank = tensor->rank;
    ck_value written = {0};
    ck_wide dimension = 0;
    if (!ck_evaluate_number(evaluator, call->items[2], &written))
        return false;
    if (!ck_value_is_comptime(&written) || !ck_value_is_whole(&written, &dimension) || dimension < 0 ||
        dimension >= rank)
        return ck_refuse(evaluator, call->items[2],
                         "this must be a comptime number of one of the %d dimensions of %s", rank,
                         symbol->name);
    if (!pass) {
        *result = ck_boolean_value(
            evaluator->environment->is_contiguous(evaluator, symbol->number, (int)dimension));
        return true;
    }
    *result = ck_boolean_value(false);
    for (int at = 0; at < pass->tensor_count; at++) {
        const ck_dimension *along = &pass->tensors[at]->dimensions[dimension];
        if (strcmp(pass->tensors[at]->name, symbol->name) == 0)
            *result = ck_boolean_value(along->piece_count == 1 && along->pieces[0].kind == CK_STRIDE_ONE);
    }
    return true;
}

static bool call_sum_type(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    ck_dtype terms = CK_BOOL;
    ck_dtype total = CK_BOOL;
    if (!ck_evaluate_type(evaluator, call->items[1], &terms) ||
        !ck_evaluate_type(evaluator, call->items[2], &total))
        return false;
    *result = ck_type_value(ck_sum_type(terms, total));
    return true;
}

bool ck_call_precision(ck_evaluator *evaluator, const ck_expression *call, ck_precision *precision)
{
    static const char *const names[] = {[CK_PRECISION_FULL] = "full", [CK_PRECISION_TF32] = "tf32", NULL};
    const ck_expression *written = ck_call_keyword(call, "precision");
    ck_value value = {.kind = CK_VALUE_TEXT, .text = names[CK_PRECISION_FULL]};
    if (written && !ck_evaluate(evaluator, written, &value))
        return false;
    bool is_text = value.kind == CK_VALUE_TEXT;
    int found = is_text ? ck_word_find(names, value.text) : -1;
    if (found < 0)
        return ck_refuse(evaluator, written, "precision must be 'full' or 'tf32', not %s",
                         is_text ? ck_arena_format(evaluator->arena, "'%s'", value.text)
                                 : ck_value_describe(evaluator->arena, &value));
    *precision = (ck_precision)found;
    return true;
}

static bool asks_about_matrices(ck_builtin_form form)
{
    return form >= CK_BUILTIN_HAS_MATRIX && form <= CK_BUILTIN_MATRIX_BITS;
}

static int measure_instruction(const ck_target *target, const ck_matrix_instruction *row,
                               ck_builtin_form question)
{
    enum {
        PLANES_OF_A_GROUP = 4
    };
    const ck_matrix_form *form = row->form;
    int bytes = ck_dtypes[row->type].bytes;
    bool is_by_group = form->issuer == CK_BY_GROUP;
    if (question == CK_BUILTIN_MATRIX_ROWS)
        return CK_BLOCK_ROWS * (is_by_group ? PLANES_OF_A_GROUP : 1);
    if (question == CK_BUILTIN_MATRIX_DEPTH)
        return (is_by_group ? form->step_bytes : form->call_bytes) / bytes;
    bool is_doubled = form->reading == CK_READS_ROWS || (target->widens_fp8 && ck_is_fp8(row->type));
    return 8 * bytes * (is_doubled ? 2 : 1);
}

/* The fastest instruction answers, whether or not its fast path is turned off. */
static bool call_matrix_question(ck_evaluator *evaluator, const ck_expression *call, ck_builtin_form question,
                                 ck_value *result)
{
    ck_dtype type = CK_BOOL;
    ck_precision precision = CK_PRECISION_FULL;
    if (!ck_evaluate_type(evaluator, call->items[1], &type) ||
        !ck_call_precision(evaluator, call, &precision))
        return false;
    const ck_matrix_instruction *row = evaluator->target->matrices;
    while (row->form && (row->type != type || row->precision > precision))
        row++;
    if (question == CK_BUILTIN_HAS_MATRIX)
        *result = ck_boolean_value(ck_target_multiplies(evaluator->target, type, precision));
    else
        *result = ck_integer_value(row->form ? measure_instruction(evaluator->target, row, question) : 0);
    return true;
}

static const char *const *keywords_of(ck_builtin_form form)
{
    static const char *const axis_keywords[] = {"over", NULL};
    static const char *const scan_keywords[] = {"over", "exclusive", "reverse", NULL};
    static const char *const dot_keywords[] = {"over", "precision", NULL};
    static const char *const matrix_keywords[] = {"precision", NULL};
    static const char *const sort_keywords[] = {"over", "descending", NULL};
    if (form == CK_BUILTIN_SORT || form == CK_BUILTIN_ARGSORT)
        return sort_keywords;
    if (form == CK_BUILTIN_SCAN)
        return scan_keywords;
    if (form == CK_BUILTIN_DOT)
        return dot_keywords;
    if (asks_about_matrices(form))
        return matrix_keywords;
    return form == CK_BUILTIN_EXTREME || form >= CK_BUILTIN_REDUCE ? axis_keywords : no_keywords;
}

static bool call_builtin(ck_evaluator *evaluator, const ck_expression *call, const ck_builtin *builtin,
                         ck_value *result)
{
    bool is_extreme = builtin->form == CK_BUILTIN_EXTREME;
    bool reduces = is_extreme && ck_call_keyword(call, "over");
    if (!check_arguments(evaluator, call, builtin->name, reduces ? 1 : builtin->arguments,
                         keywords_of(builtin->form)))
        return false;
    if (builtin->form == CK_BUILTIN_MAP || builtin->form == CK_BUILTIN_CLAMP)
        return call_map(evaluator, call, builtin, result);
    if (builtin->form == CK_BUILTIN_DETACH)
        return call_detach(evaluator, call, result);
    if (builtin->form == CK_BUILTIN_SIGN)
        return call_sign(evaluator, call, result);
    if (builtin->form == CK_BUILTIN_IS_FINITE)
        return call_is_finite(evaluator, call, result);
    if (is_extreme && !reduces)
        return call_extreme(evaluator, call, builtin, result);
    if (builtin->form == CK_BUILTIN_BITCAST)
        return call_bitcast(evaluator, call, result);
    if (builtin->form == CK_BUILTIN_HAS || builtin->form == CK_BUILTIN_LEN)
        return call_query(evaluator, call, builtin, result);
    if (builtin->form == CK_BUILTIN_IS_LITERAL)
        return call_is_literal(evaluator, call, result);
    if (builtin->form == CK_BUILTIN_FACT)
        return call_fact(evaluator, call, result);
    if (builtin->form == CK_BUILTIN_IS_CONTIGUOUS)
        return call_is_contiguous(evaluator, call, result);
    if (builtin->form == CK_BUILTIN_SUM_TYPE)
        return call_sum_type(evaluator, call, result);
    if (asks_about_matrices(builtin->form))
        return call_matrix_question(evaluator, call, builtin->form, result);
    if (!evaluator->environment->call)
        return ck_refuse(evaluator, call, "%s works on tiles, so only in a body", builtin->name);
    if (builtin->form >= CK_BUILTIN_REDUCE && !ck_call_keyword(call, "over"))
        return ck_refuse(evaluator, call, "%s needs an axis, as in over=n", builtin->name);
    return evaluator->environment->call(evaluator, call, builtin, result);
}

static bool call_type(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    const ck_expression *callee = call->items[0];
    ck_value type = {0};
    if (!ck_evaluate(evaluator, callee, &type))
        return false;
    if (type.kind == CK_VALUE_TENSOR)
        return ck_refuse(evaluator, call, "a tensor is indexed with square brackets");
    if (type.kind != CK_VALUE_TYPE)
        return ck_refuse(evaluator, call, "'%s' is %s here, which cannot be called",
                         callee->text ? callee->text : "this", ck_value_describe(evaluator->arena, &type));
    return check_arguments(evaluator, call, "a cast", 1, no_keywords) &&
           ck_evaluate_as(evaluator, call->items[1], type.type, result);
}

bool ck_evaluate_call(ck_evaluator *evaluator, const ck_expression *call, ck_value *result)
{
    const ck_expression *callee = call->items[0];
    const ck_symbol *recipe = ck_symbol_named(evaluator->description, callee, CK_SYMBOL_RECIPE);
    if (recipe)
        return ck_call_recipe(evaluator, call, recipe, result);
    if (callee->meaning == CK_MEANS_BUILTIN && ck_builtins[callee->number].form >= CK_BUILTIN_MAP)
        return call_builtin(evaluator, call, &ck_builtins[callee->number], result);
    return call_type(evaluator, call, result);
}
