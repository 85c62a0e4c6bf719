/* The names that a request gives values to, and the values of the rest. */
#include <string.h>

#include "codegen/bind/binder.h"
#include "protocol/json.h"
#include "protocol/number.h"

typedef bool symbol_test(const ck_description *description, const ck_symbol *symbol);
typedef bool member_reader(ck_binder *binder, const ck_symbol *symbol, const cJSON *member);

void ck_binder_error(ck_binder *binder, ck_error_kind kind, const char *section, const char *name,
                     const char *format, ...)
{
    ck_arena *arena = binder->evaluator.arena;
    va_list arguments;
    va_start(arguments, format);
    const char *message = ck_arena_format_list(arena, format, arguments);
    va_end(arguments);
    const char *pointer = ck_json_pointer(arena, "", section);
    ck_error_set(binder->evaluator.error, kind,
                 (ck_location){.pointer = name ? ck_json_pointer(arena, pointer, name) : pointer}, "%s",
                 message);
}

static bool is_slot(const ck_description *description, const ck_symbol *symbol)
{
    (void)description;
    return symbol->kind == CK_SYMBOL_SLOT;
}

static bool is_comptime(const ck_description *description, const ck_symbol *symbol)
{
    (void)description;
    return symbol->kind == CK_SYMBOL_COMPTIME;
}

static bool is_output(const ck_description *description, const ck_symbol *symbol)
{
    return symbol->kind == CK_SYMBOL_TENSOR && description->tensors[symbol->number]->role == CK_TENSOR_OUTPUT;
}

static bool is_argument(const ck_description *description, const ck_symbol *symbol)
{
    return symbol->kind == CK_SYMBOL_SCALAR ||
           (symbol->kind == CK_SYMBOL_TENSOR &&
            description->tensors[symbol->number]->role != CK_TENSOR_SCRATCH);
}

/* The symbol of this name that passes the test. Else NULL, and an error at /section/key. */
static const ck_symbol *find(ck_binder *binder, const char *name, symbol_test *test, const char *what,
                             const char *section, const char *key)
{
    const ck_description *description = binder->evaluator.description;
    const ck_symbol *argument = ck_argument_find(description, name);
    if (argument && test(description, argument))
        return argument;
    const ck_symbol *symbol = ck_symbol_find(description, name, description->top_layer);
    if (symbol && test(description, symbol))
        return symbol;
    const char **names = CK_NEW_ARRAY(binder->evaluator.arena, const char *, description->symbol_count + 1);
    for (int at = 0, count = 0; at < description->symbol_count; at++) {
        if (test(description, description->symbols[at]) && description->symbols[at]->name[0] != '_')
            names[count++] = description->symbols[at]->name;
    }
    const char *hint = ck_word_hint(binder->evaluator.arena, names, name);
    if (symbol && symbol->kind == CK_SYMBOL_COMPTIME)
        hint = "; it is a comptime value, so give it under 'comptime'";
    else if (symbol && symbol->kind == CK_SYMBOL_SCALAR)
        hint = "; it is a scalar input, so give it under 'args'";
    (void)ck_refuse_argument(binder, section, key, "the kernel has no %s '%s'%s", what, name, hint);
    return NULL;
}

/* Each key of the section must name a symbol that passes the test. */
static bool read_section(ck_binder *binder, const char *section, symbol_test *test, const char *what,
                         member_reader *read)
{
    const cJSON *object = ck_json_get(binder->call->params, section);
    if (!object || cJSON_IsNull(object))
        return true;
    if (!cJSON_IsObject(object)) {
        ck_binder_error(binder, CK_ERROR_INVALID_REQUEST, section, NULL, "'%s' must be an object", section);
        return false;
    }
    ck_symbol_set seen = {0};
    for (const cJSON *member = object->child; member; member = member->next) {
        const ck_symbol *symbol = find(binder, member->string, test, what, section, member->string);
        if (!symbol)
            return false;
        if (ck_symbol_set_has(&seen, symbol->index)) {
            ck_binder_error(binder, CK_ERROR_INVALID_REQUEST, section, member->string, "'%s' is given twice",
                            member->string);
            return false;
        }
        ck_symbol_set_add(&seen, symbol->index);
        if (!read(binder, symbol, member))
            return false;
    }
    return true;
}

static bool read_tensor(ck_binder *binder, const ck_argument *argument)
{
    const ck_symbol *symbol = find(binder, argument->name, is_argument, "argument", "args", argument->name);
    if (!symbol)
        return false;
    if (symbol->kind == CK_SYMBOL_SCALAR)
        return ck_refuse_argument(binder, "args", symbol->name, "'%s' is a scalar; give a plain number",
                                  symbol->name);
    binder->tensors[symbol->number].argument = argument;
    binder->tensors[symbol->number].view = argument->view;
    binder->evaluator.present_tensors |= UINT64_C(1) << symbol->number;
    return true;
}

static bool note_argument(ck_binder *binder, const ck_symbol *symbol, const cJSON *member)
{
    binder->arguments[symbol->index] = member;
    return true;
}

static bool read_wanted_outputs(ck_binder *binder)
{
    const cJSON *list = ck_json_get(binder->call->params, "outputs");
    if (!list || cJSON_IsNull(list))
        return true;
    bool is_list_of_names = cJSON_IsArray(list);
    int index = 0;
    for (const cJSON *item = list->child; item && is_list_of_names; item = item->next) {
        is_list_of_names = cJSON_IsString(item);
        if (!is_list_of_names)
            break;
        const char *key = ck_arena_format(binder->evaluator.arena, "%d", index++);
        const ck_symbol *symbol = find(binder, item->valuestring, is_output, "output", "outputs", key);
        if (!symbol)
            return false;
        binder->evaluator.present_tensors |= UINT64_C(1) << symbol->number;
    }
    if (!is_list_of_names)
        ck_binder_error(binder, CK_ERROR_INVALID_REQUEST, "outputs", NULL,
                        "'outputs' must be a list of names");
    return is_list_of_names;
}

static bool read_tensors(ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < binder->call->tensor_count; at++) {
        if (!read_tensor(binder, &binder->call->tensors[at]))
            return false;
    }
    if (!read_section(binder, "args", is_argument, "argument", note_argument))
        return false;
    for (int at = 0; at < description->tensor_count; at++) {
        const ck_declared_tensor *tensor = description->tensors[at];
        if (tensor->is_optional)
            continue;
        if (tensor->role == CK_TENSOR_INPUT && !binder->tensors[at].argument)
            return ck_refuse_argument(binder, "args", NULL, "the input '%s' is missing; it is %s",
                                      tensor->symbol->name, tensor->text);
        binder->evaluator.present_tensors |= UINT64_C(1) << at;
    }
    return read_wanted_outputs(binder);
}

static bool is_number_or_text(const ck_value *value)
{
    return value->kind == CK_VALUE_INTEGER || value->kind == CK_VALUE_REAL || value->kind == CK_VALUE_TEXT;
}

static bool read_comptime(ck_binder *binder, const ck_symbol *symbol, const cJSON *member)
{
    ck_arena *arena = binder->evaluator.arena;
    const char *name = member->string;
    const ck_value *usual = &symbol->constant;
    ck_value *value = &binder->values[symbol->index];
    if (!ck_comptime_from_json(arena, member, value))
        return ck_refuse_argument(
            binder, "comptime", name,
            "a comptime value is a number, a boolean, a string or a list of up to %d numbers", CK_MAX_ITEMS);
    ck_value spelled = {0};
    if (value->kind == CK_VALUE_TEXT && usual->kind != CK_VALUE_TEXT &&
        ck_literal_from_text(value->text, &spelled))
        *value = spelled;
    if (binder->evaluator.description->is_as_released)
        *value = ck_comptime_as_released(arena, *value);
    else
        ck_comptime_follow(arena, usual, value);
    if (value->kind == usual->kind || (is_number_or_text(value) && is_number_or_text(usual)))
        return true;
    return ck_refuse_argument(binder, "comptime", name, "'%s' must be %s, as its default is, not %s", name,
                              ck_value_describe(arena, usual), ck_value_describe(arena, value));
}

static bool class_has(ck_slot_class slot_class, ck_dtype type)
{
    switch (slot_class) {
    case CK_SLOT_FLOAT:
        return ck_is_float(type);
    case CK_SLOT_INT:
        return ck_is_integer(type);
    case CK_SLOT_SIGNED:
        return ck_is_signed(type);
    case CK_SLOT_UNSIGNED:
        return ck_is_integer(type) && !ck_is_signed(type);
    case CK_SLOT_NUMERIC:
        return type != CK_BOOL;
    default:
        return true;
    }
}

static bool bind_slot(ck_binder *binder, const ck_symbol *slot, ck_dtype type, const char *section,
                      const char *name)
{
    binder->values[slot->index] = ck_type_value(type);
    return class_has(slot->slot_class, type) ||
           ck_refuse_argument(binder, section, name, "%s takes only %s types, not %s", slot->name,
                              ck_slot_class_names[slot->slot_class], ck_dtypes[type].name);
}

static bool read_type(ck_binder *binder, const ck_symbol *slot, const cJSON *member)
{
    const char *word = cJSON_IsString(member) ? member->valuestring : "";
    ck_dtype type = CK_BOOL;
    if (ck_dtype_find(word, &type))
        return bind_slot(binder, slot, type, "types", slot->name);
    const char *names[CK_DTYPE_COUNT + 1] = {0};
    for (int at = 0; at < CK_DTYPE_COUNT; at++)
        names[at] = ck_dtypes[at].name;
    return ck_refuse_argument(binder, "types", slot->name, "unknown type '%s'%s", word,
                              ck_word_hint(binder->evaluator.arena, names, word));
}

static bool bind_slots_by_tensors(ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->tensor_count; at++) {
        const ck_argument *argument = binder->tensors[at].argument;
        const ck_symbol *slot = ck_symbol_named(description, description->tensors[at]->type, CK_SYMBOL_SLOT);
        if (argument && !argument->is_untyped && slot && binder->values[slot->index].kind == CK_VALUE_NONE &&
            !bind_slot(binder, slot, argument->view.dtype, "args", argument->name))
            return false;
    }
    return true;
}

bool ck_read_request(ck_binder *binder)
{
    return read_tensors(binder) &&
           read_section(binder, "comptime", is_comptime, "comptime value", read_comptime) &&
           read_section(binder, "types", is_slot, "type slot", read_type) && bind_slots_by_tensors(binder) &&
           ck_choose_gradients(binder);
}

/* For a slot that nothing binds, but whose inputs are nested lists, scalars, or left out. */
static bool guess_slot(ck_binder *binder, const ck_symbol *slot, ck_dtype *type)
{
    static const ck_dtype usual[] = {CK_F32, CK_I32, CK_I32, CK_U32, CK_F32, CK_F32};
    const ck_description *description = binder->evaluator.description;
    bool has_input = false;
    bool has_booleans = false;
    bool has_numbers = false;
    for (int at = 0; at < description->symbol_count; at++) {
        const ck_symbol *symbol = description->symbols[at];
        const ck_declared_tensor *tensor =
            symbol->kind == CK_SYMBOL_TENSOR ? description->tensors[symbol->number] : NULL;
        const ck_expression *written = tensor ? tensor->type : symbol->type;
        if (!written || ck_symbol_named(description, written, CK_SYMBOL_SLOT) != slot)
            continue;
        has_input |= !tensor || tensor->role == CK_TENSOR_INPUT || tensor->is_optional;
        if (tensor && binder->tensors[symbol->number].argument) {
            bool is_boolean = binder->tensors[symbol->number].argument->view.dtype == CK_BOOL;
            has_booleans |= is_boolean;
            has_numbers |= !is_boolean;
            has_input = true;
        }
    }
    *type =
        has_booleans && !has_numbers && slot->slot_class == CK_SLOT_ANY ? CK_BOOL : usual[slot->slot_class];
    return has_input || ck_refuse_argument(binder, "types", NULL,
                                           "nothing says what type %s is; give it under 'types'", slot->name);
}

static bool work_out_slot(ck_binder *binder, const ck_symbol *slot)
{
    if (slot->partner && binder->values[slot->partner->index].kind == CK_VALUE_TYPE)
        return bind_slot(binder, slot, binder->values[slot->partner->index].type, "types", NULL);
    ck_dtype type = CK_BOOL;
    if (slot->expression ? !ck_evaluate_type(&binder->evaluator, slot->expression, &type)
                         : !guess_slot(binder, slot, &type))
        return false;
    return bind_slot(binder, slot, type, "types", NULL);
}

static bool work_out_scalar(ck_binder *binder, const ck_symbol *scalar, ck_value *value)
{
    ck_evaluator *evaluator = &binder->evaluator;
    ck_dtype type = CK_BOOL;
    if (!ck_evaluate_type(evaluator, scalar->type, &type))
        return false;
    const cJSON *given = binder->arguments[scalar->index];
    if ((!given || cJSON_IsNull(given)) && scalar->expression) {
        bool is_evaluated = ck_evaluate_as(evaluator, scalar->expression, type, value);
        value->is_comptime = false; /* another launch may give it */
        return is_evaluated;
    }
    if (!given)
        return ck_refuse_argument(binder, "args", NULL, "the scalar '%s' is missing", scalar->name);
    ck_scalar number = {0};
    if (!ck_scalar_from_json(type, given, &number, "", evaluator->error))
        return ck_refuse_argument(binder, "args", scalar->name, "%s: %s", scalar->name,
                                  evaluator->error->message);
    *value = ck_known_value(type, ck_scalar_decode(type, ck_scalar_encode(type, number)));
    return true;
}

static bool work_out_let(ck_binder *binder, const ck_symbol *let, ck_value *value)
{
    if (!ck_evaluate(&binder->evaluator, let->expression, value))
        return false;
    for (int at = 0; value->kind == CK_VALUE_LIST && at < value->count; at++) {
        if (!ck_value_is_literal(&value->items[at]))
            return ck_refuse(&binder->evaluator, let->expression,
                             "a list in a let may hold only comptime numbers");
    }
    return value->kind != CK_VALUE_TENSOR ||
           ck_refuse(&binder->evaluator, let->expression, "a let cannot stand for a tensor");
}

static bool work_out(ck_binder *binder, const ck_symbol *symbol, ck_value *value)
{
    switch (symbol->kind) {
    case CK_SYMBOL_SLOT:
        return work_out_slot(binder, symbol);
    case CK_SYMBOL_SCALAR:
        return work_out_scalar(binder, symbol, value);
    case CK_SYMBOL_LET:
        return work_out_let(binder, symbol, value);
    case CK_SYMBOL_COMPTIME:
        *value = symbol->constant;
        return true;
    default: /* a size that only absent tensors name */
        *value = ck_known_value(CK_I64, (ck_scalar){0});
        return true;
    }
}

bool ck_binder_read(ck_evaluator *evaluator, const ck_symbol *symbol, ck_value *result)
{
    ck_binder *binder = (ck_binder *)evaluator;
    ck_value *value = &binder->values[symbol->index];
    if (value->kind == CK_VALUE_NONE && !work_out(binder, symbol, value))
        return false;
    *result = *value;
    return true;
}
