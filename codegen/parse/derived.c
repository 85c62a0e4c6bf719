/* The signatures of derived kernels. A gradient keeps its kernel's inputs, and gains d_NAME for the outputs
 * and the inputs. Those names are declared one layer above all the text, which therefore never sees them. */
#include <stdlib.h>
#include <string.h>

#include "codegen/parse/reader.h"
#include "protocol/json.h"

enum {
    FINGERPRINT_DIGITS = 8
};

static bool check_name(ck_reader *reader, ck_field item, void *list)
{
    if (!ck_field_check_string(reader, item, "x"))
        return false;
    for (const cJSON *earlier = ((const cJSON *)list)->child; earlier != item.json; earlier = earlier->next) {
        if (strcmp(earlier->valuestring, item.json->valuestring) == 0)
            return ck_reject(reader, item.place, "'%.64s' is listed twice", earlier->valuestring);
    }
    return true;
}

static bool check_list(ck_reader *reader, ck_field list)
{
    if (cJSON_GetArraySize(list.json) > CK_MAX_TENSORS)
        return ck_reject_excess(reader, list.place, "tensors", CK_MAX_TENSORS);
    return ck_field_each_item(reader, list, check_name, (void *)list.json);
}

bool ck_read_wrapper(ck_reader *reader, ck_field top, ck_wrapper *wrapper)
{
    bool is_gradient = cJSON_IsObject(top.json) && ck_json_get(top.json, "gradient");
    bool is_forward = cJSON_IsObject(top.json) && ck_json_get(top.json, "forward");
    *wrapper = (ck_wrapper){.kernel = top};
    if (reader->description->is_as_released || (!is_gradient && !is_forward))
        return true;
    const char *key = is_gradient ? "gradient" : "forward";
    const char *const keys[] = {CK_REMARK_KEYS, "$schema", key, "of", "saved", NULL};
    *wrapper = (ck_wrapper){.derivation = is_gradient ? CK_AS_GRADIENT : CK_AS_FORWARD,
                            .kernel = ck_field_member(reader, top, key),
                            .of = ck_field_member(reader, top, "of"),
                            .saved = ck_field_member(reader, top, "saved")};
    if (!ck_field_check_keys(reader, top, keys) || !ck_field_check_remarks(reader, top) ||
        !check_list(reader, wrapper->of) || !check_list(reader, wrapper->saved))
        return false;
    if (is_gradient && wrapper->of.json && !wrapper->of.json->child)
        return ck_reject(reader, wrapper->of.place, "'of' must name at least one input");
    if (!is_gradient && cJSON_GetArraySize(wrapper->saved.json) == 0)
        *wrapper = (ck_wrapper){.kernel = wrapper->kernel};
    return true;
}

void ck_write_wrapper(const ck_wrapper *wrapper, ck_text *text)
{
    if (wrapper->derivation == CK_AS_WRITTEN)
        return;
    ck_text_add(text, wrapper->derivation == CK_AS_GRADIENT ? "gradient of " : "forward ");
    if (wrapper->derivation == CK_AS_GRADIENT && wrapper->of.json)
        ck_json_write(text, wrapper->of.json);
    ck_text_add(text, " saved ");
    if (cJSON_GetArraySize(wrapper->saved.json) > 0)
        ck_json_write(text, wrapper->saved.json);
}

/* Adds a copy of the model. NULL on failure. */
static ck_declared_tensor *declare(ck_reader *reader, const ck_wrapper *wrapper, const char *name,
                                   const ck_declared_tensor *model)
{
    ck_description *draft = reader->draft;
    const ck_symbol *rival = ck_argument_find(draft, name);
    if (rival) {
        (void)ck_reject(reader, rival->place, "the gradient needs the name '%s' for itself; rename this",
                        name);
        return NULL;
    }
    if (draft->tensor_count == CK_MAX_TENSORS) {
        (void)ck_reject_excess(reader, wrapper->kernel.place, "tensors, with the gradients", CK_MAX_TENSORS);
        return NULL;
    }
    ck_place *place = ck_arena_copy(reader->arena, wrapper->kernel.place, sizeof *place);
    place->layer = draft->top_layer + 1;
    ck_symbol *symbol = ck_symbol_make(reader, name, CK_SYMBOL_TENSOR, place);
    if (!symbol)
        return NULL;
    ck_table_add(reader->arena, &draft->symbols_by_name, symbol->name, symbol);
    ck_declared_tensor *tensor = ck_arena_copy(reader->arena, model, sizeof *model);
    tensor->symbol = symbol;
    symbol->number = draft->tensor_count++;
    for (int pass = 0; pass < draft->pass_count; pass++)
        ck_symbol_set_add(&draft->passes[pass].reads, symbol->index);
    return draft->tensors[symbol->number] = tensor;
}

static ck_declared_tensor *declare_for(ck_reader *reader, const ck_wrapper *wrapper, const ck_symbol *like,
                                       ck_tensor_part part)
{
    ck_declared_tensor model = {.text = "a float", .type = like->type, .axis_dimension = -1};
    if (like->kind == CK_SYMBOL_TENSOR)
        model = *reader->description->tensors[like->number];
    model.part = part;
    model.like = like;
    model.role = part == CK_PART_SEED ? CK_TENSOR_INPUT : CK_TENSOR_OUTPUT;
    model.is_optional = true;
    model.is_phantom = false;
    return declare(reader, wrapper, ck_arena_format(reader->arena, "d_%s", like->name), &model);
}

static bool may_be_float(const ck_expression *type)
{
    return type->kind != CK_SYNTAX_NAME || type->meaning != CK_MEANS_TYPE ||
           ck_is_float((ck_dtype)type->number);
}

static bool is_input(const ck_description *description, const ck_symbol *symbol)
{
    const ck_declared_tensor *tensor =
        symbol->kind == CK_SYMBOL_TENSOR ? description->tensors[symbol->number] : NULL;
    return symbol->kind == CK_SYMBOL_SCALAR ||
           (tensor && tensor->role == CK_TENSOR_INPUT && tensor->part == CK_PART_OWN);
}

/* The input that an item of `of` names. NULL on failure. */
static const ck_symbol *find_named(ck_reader *reader, ck_field item)
{
    const ck_description *description = reader->description;
    const char *name = item.json->valuestring;
    const ck_symbol *symbol = ck_symbol_find(description, name, description->top_layer);
    if (symbol && is_input(description, symbol))
        return symbol;
    const char **names = CK_NEW_ARRAY(reader->arena, const char *, description->symbol_count + 1);
    for (int at = 0, count = 0; at < description->symbol_count; at++) {
        if (is_input(description, description->symbols[at]) && !description->symbols[at]->is_private)
            names[count++] = description->symbols[at]->name;
    }
    (void)ck_reject(reader, item.place, "the kernel has no input '%.64s'%s", name,
                    ck_word_hint(reader->arena, names, name));
    return NULL;
}

static bool declare_named(ck_reader *reader, ck_field item, void *wrapper)
{
    const ck_symbol *input = find_named(reader, item);
    if (!input)
        return false;
    if (!may_be_float(input->type ? input->type : reader->description->tensors[input->number]->type))
        return ck_reject(reader, item.place, "'%s' is not a float, so it has no gradient", input->name);
    ck_declared_tensor *gradient = declare_for(reader, wrapper, input, CK_PART_GRADIENT);
    if (!gradient)
        return false;
    gradient->is_named = true;
    if (input->kind == CK_SYMBOL_SCALAR)
        ck_symbol_set_add(&reader->draft->differentiated, input->index);
    return true;
}

/* A let that reads such a scalar is worked out in the kernel, which then reads all that the let does. */
static void follow_scalars(ck_description *draft)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int at = 0; at < draft->symbol_count; at++) {
            const ck_symbol *symbol = draft->symbols[at];
            if ((symbol->kind != CK_SYMBOL_LET && symbol->kind != CK_SYMBOL_RECIPE) ||
                ck_symbol_set_has(&draft->differentiated, at) ||
                !ck_symbol_sets_meet(&symbol->reads, &draft->differentiated))
                continue;
            ck_symbol_set_add(&draft->differentiated, at);
            has_grown = true;
        }
    }
    for (int pass = 0; pass < draft->pass_count; pass++) {
        ck_symbol_set *reads = &draft->passes[pass].reads;
        for (ck_symbol_set before = {0}; memcmp(&before, reads, sizeof before) != 0;) {
            before = *reads;
            for (int at = 0; at < draft->symbol_count; at++) {
                if (ck_symbol_set_has(&before, at) && ck_symbol_set_has(&draft->differentiated, at))
                    ck_symbol_set_join(reads, &draft->symbols[at]->reads);
            }
            ck_follow_recipes(draft, reads);
        }
    }
}

static bool declare_gradients(ck_reader *reader, const ck_wrapper *wrapper, uint64_t outputs)
{
    const ck_description *description = reader->description;
    for (int at = 0, count = description->tensor_count; at < count; at++) {
        const ck_declared_tensor *tensor = description->tensors[at];
        bool is_output = outputs >> at & 1;
        bool is_wanted = is_output || (tensor->role == CK_TENSOR_INPUT && !wrapper->of.json);
        if (is_wanted && may_be_float(tensor->type) &&
            !declare_for(reader, wrapper, tensor->symbol, is_output ? CK_PART_SEED : CK_PART_GRADIENT))
            return false;
    }
    return ck_field_each_item(reader, wrapper->of, declare_named, (void *)wrapper);
}

/* "f32[b, i] @ 9f3a51c2". */
static bool read_saved_shape(ck_reader *reader, ck_field item, ck_declared_tensor *model)
{
    const char *text = item.json->valuestring;
    const char *mark = strstr(text, " @ ");
    char *end = NULL;
    model->fingerprint = mark ? (uint32_t)strtoul(mark + 3, &end, 16) : 0;
    ck_parser parser;
    if (!mark || end != mark + 3 + FINGERPRINT_DIGITS || *end ||
        !ck_reader_start(reader, ck_arena_copy(reader->arena, text, (size_t)(mark - text)), item.place,
                         &parser))
        return false;
    const ck_expression *written = ck_parse_expression(&parser);
    ck_dtype type = CK_BOOL;
    if (!written || !ck_parser_finish(&parser) || written->kind != CK_SYNTAX_INDEX ||
        written->count > 1 + CK_MAX_RANK || written->items[0]->kind != CK_SYNTAX_NAME ||
        !ck_dtype_find(written->items[0]->text, &type))
        return false;
    model->type = written->items[0];
    model->type->meaning = CK_MEANS_TYPE;
    model->type->number = (int)type;
    for (; model->rank < written->count - 1; model->rank++) {
        const ck_expression *name = written->items[1 + model->rank];
        int axis = name->kind == CK_SYNTAX_NAME ? ck_resolve_axis(reader, name->text, item.place) : -1;
        if (axis < 0)
            return false;
        const ck_declared_axis *declared = &reader->description->axes[axis];
        model->saved_axes[model->rank] = axis;
        model->dimensions[model->rank] =
            (ck_declared_dimension){.size = declared->symbol->expression, .measure = declared->measure};
    }
    return true;
}

static bool declare_saved(ck_reader *reader, ck_field item, void *context)
{
    const ck_wrapper *wrapper = context;
    ck_declared_tensor model = {.text = "what the forward saved",
                                .part = CK_PART_SAVED,
                                .role = wrapper->derivation == CK_AS_GRADIENT ? CK_TENSOR_INPUT
                                                                              : CK_TENSOR_OUTPUT,
                                .axis_dimension = -1};
    if (!read_saved_shape(reader, item, &model))
        return ck_reject(reader, item.place,
                         "this must be an entry of 'saved' from the gradient's compile report");
    int place = 0;
    for (const cJSON *earlier = wrapper->saved.json->child; earlier != item.json; earlier = earlier->next)
        place++;
    return declare(reader, wrapper, ck_arena_format(reader->arena, "saved_%d", place), &model) != NULL;
}

bool ck_derive_signature(ck_reader *reader, const ck_wrapper *wrapper)
{
    ck_description *draft = reader->draft;
    draft->derivation = wrapper->derivation;
    draft->is_gradient = wrapper->derivation == CK_AS_GRADIENT;
    if (wrapper->derivation == CK_AS_WRITTEN)
        return true;
    uint64_t outputs = 0;
    for (int at = 0; at < draft->tensor_count; at++) {
        ck_declared_tensor *tensor = draft->tensors[at];
        outputs |= (uint64_t)(tensor->role == CK_TENSOR_OUTPUT) << at;
        tensor->starts_as_given = tensor->role == CK_TENSOR_OUTPUT;
        if (tensor->role == CK_TENSOR_OUTPUT && draft->is_gradient)
            tensor->role = CK_TENSOR_SCRATCH;
        tensor->is_phantom = tensor->role == CK_TENSOR_SCRATCH;
    }
    if ((draft->is_gradient && !declare_gradients(reader, wrapper, outputs)) ||
        !ck_field_each_item(reader, wrapper->saved, declare_saved, (void *)wrapper))
        return false;
    follow_scalars(draft);
    /* The passes are the compiler's own, so nobody could tell what an overlap would do. */
    for (int at = 0; at < draft->tensor_count; at++)
        draft->tensors[at]->overlap =
            draft->tensors[at]->role == CK_TENSOR_INPUT ? CK_OVERLAP_COPY : CK_OVERLAP_REFUSE;
    return true;
}

static bool name_in_backward(ck_reader *reader, ck_field item, void *unused)
{
    (void)unused;
    const ck_symbol *input = find_named(reader, item);
    for (int at = 0; input && at < reader->draft->tensor_count; at++) {
        ck_declared_tensor *tensor = reader->draft->tensors[at];
        const char *name = tensor->symbol->name;
        if (tensor->role == CK_TENSOR_OUTPUT && strncmp(name, "d_", 2) == 0 &&
            strcmp(name + 2, input->name) == 0) {
            tensor->like = input;
            tensor->is_named = true;
            return true;
        }
    }
    return input &&
           ck_reject(reader, item.place, "the kernel's 'backward' has no output 'd_%s'", input->name);
}

bool ck_adopt_backward(ck_reader *reader, const ck_wrapper *wrapper)
{
    ck_description *draft = reader->draft;
    draft->is_gradient = true;
    if (cJSON_GetArraySize(wrapper->saved.json) > 0)
        return ck_reject(reader, wrapper->saved.place, "a kernel with a 'backward' of its own saves nothing");
    for (int at = 0; at < draft->tensor_count; at++) {
        ck_declared_tensor *tensor = draft->tensors[at];
        if (tensor->role != CK_TENSOR_OUTPUT)
            continue;
        const char *name = tensor->symbol->name;
        const ck_symbol *input = strncmp(name, "d_", 2) == 0 ? ck_argument_find(draft, name + 2) : NULL;
        if (!input || !is_input(draft, input))
            return ck_reject(reader, tensor->symbol->place,
                             "each output of a 'backward' is d_NAME for one of its inputs, and '%s' is not",
                             name);
        tensor->is_optional = true;
        tensor->like = !wrapper->of.json && input->kind == CK_SYMBOL_TENSOR ? input : NULL;
    }
    return ck_field_each_item(reader, wrapper->of, name_in_backward, NULL);
}
