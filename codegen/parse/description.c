/* A description's top level, and the library kernels that it uses. */
#include <assert.h>
#include <string.h>

#include "codegen/parse/include.h"
#include "codegen/parse/reader.h"
#include "kernels/embedded.h"
#include "protocol/json.h"

/* The request's description first, then each one that is used. */
typedef struct {
    const cJSON *released_library; /* NULL for today's */
    int count;
    const cJSON *json[CK_MAX_USES + 1];
    cJSON *owned[CK_MAX_USES + 1];
    ck_place *places[CK_MAX_USES + 1];
} layer_stack;

static void layer_stack_release(layer_stack *stack)
{
    for (int at = 0; at < stack->count; at++)
        cJSON_Delete(stack->owned[at]);
}

static void push_layer(ck_reader *reader, layer_stack *stack, const cJSON *json, ck_place place)
{
    stack->places[stack->count] = CK_NEW(reader->arena, ck_place);
    *stack->places[stack->count] = place;
    stack->json[stack->count++] = json;
}

static bool reject_library_name(ck_reader *reader, const char *name, const ck_place *place)
{
    size_t file_count = 0;
    while (ck_embedded_files[file_count].path)
        file_count++;
    const char **names = CK_NEW_ARRAY(reader->arena, const char *, file_count + 1);
    const char **end = names;
    for (const ck_embedded_file *file = ck_embedded_files; file->path; file++) {
        const char *suffix = strstr(file->path, ".json");
        if (suffix && !strchr(file->path, '/'))
            *end++ = ck_arena_copy(reader->arena, file->path, (size_t)(suffix - file->path));
    }
    return ck_fail_in(reader->error, CK_ERROR_NOT_FOUND, place, 0, "the library has no kernel '%s'%s", name,
                      ck_word_hint(reader->arena, names, name));
}

static bool push_library_kernel(ck_reader *reader, layer_stack *stack, ck_field name)
{
    const char *library = ck_arena_format(reader->arena, "%.*s", CK_MAX_NAME_BYTES, name.json->valuestring);
    if (stack->count > CK_MAX_USES)
        return ck_reject_excess(reader, name.place, "kernels that use each other", CK_MAX_USES);
    if (stack->released_library) {
        const cJSON *released = ck_json_get(stack->released_library, library);
        if (released)
            push_layer(reader, stack, released, (ck_place){.pointer = "", .library = library});
        return released || reject_library_name(reader, library, name.place);
    }
    const char *text =
        ck_is_name(library) ? ck_embedded_text(ck_arena_format(reader->arena, "%s.json", library)) : NULL;
    if (!text)
        return reject_library_name(reader, name.json->valuestring, name.place);
    cJSON *json = ck_json_parse(text, strlen(text), NULL, reader->error);
    if (!json)
        return ck_fail(reader->error, CK_ERROR_INTERNAL, "the library's %s is not valid JSON", library);
    stack->owned[stack->count] = json;
    push_layer(reader, stack, json, (ck_place){.pointer = "", .library = library});
    return ck_expand_include(json, reader->error);
}

static bool push_used(ck_reader *reader, layer_stack *stack, ck_field use)
{
    if (cJSON_IsString(use.json))
        return push_library_kernel(reader, stack, use);
    if (!cJSON_IsObject(use.json))
        return ck_reject(reader, use.place, "this must be a library kernel's name, or a description");
    if (ck_json_get(use.json, "gradient") || ck_json_get(use.json, "forward"))
        return ck_reject(reader, use.place,
                         "a gradient cannot be extended or differentiated; extend the kernel inside it");
    if (stack->count > CK_MAX_USES)
        return ck_reject_excess(reader, use.place, "kernels that use each other", CK_MAX_USES);
    push_layer(reader, stack, use.json, *use.place);
    return true;
}

static ck_field layer_field(const layer_stack *stack, int at)
{
    assert(stack->json[at]);
    return (ck_field){stack->json[at], stack->places[at]};
}

/* Stops as soon as the room is used up. cJSON bounds the depth. */
static bool fits_within(const cJSON *json, int64_t *room_bytes)
{
    *room_bytes -= 1;
    if (json->string)
        *room_bytes -= (int64_t)strnlen(json->string, CK_MAX_DESCRIPTION_BYTES);
    if (cJSON_IsString(json))
        *room_bytes -= (int64_t)strnlen(json->valuestring, CK_MAX_DESCRIPTION_BYTES);
    for (const cJSON *item = json->child; item && *room_bytes >= 0; item = item->next)
        fits_within(item, room_bytes);
    return *room_bytes >= 0;
}

static bool read_top(ck_reader *reader, const cJSON *kernel, ck_wrapper *wrapper)
{
    static const ck_place top = {.pointer = "/kernel"};
    if (!kernel || !(cJSON_IsObject(kernel) || cJSON_IsString(kernel)))
        return ck_fail_in(reader->error, CK_ERROR_INVALID_REQUEST, &top, 0,
                          "'kernel' must be a library kernel's name, or a description");
    if (!fits_within(kernel, &(int64_t){CK_MAX_DESCRIPTION_BYTES}))
        return ck_reject_excess(reader, &top, "bytes in the description", CK_MAX_DESCRIPTION_BYTES);
    return ck_read_wrapper(reader, (ck_field){kernel, &top}, wrapper);
}

static bool gather_layers(ck_reader *reader, layer_stack *stack, ck_field kernel)
{
    if (!push_used(reader, stack, kernel))
        return false;
    for (;;) {
        ck_field use = ck_field_member(reader, layer_field(stack, stack->count - 1), "use");
        if (!use.json)
            break;
        if (!push_used(reader, stack, use))
            return false;
    }
    for (int at = 0; at < stack->count; at++)
        stack->places[at]->layer = stack->count - 1 - at;
    return true;
}

static bool check_top_level(ck_reader *reader, ck_field layer)
{
#define SHARED_KEYS                                                                                          \
    CK_REMARK_KEYS, "$schema", "version", "use", "types", "comptime", "inputs", "let", "require", "recipes", \
        "overlap", "hideable", "backward"
    static const char *const extending_keys[] = {SHARED_KEYS, NULL};
    static const char *const keys[] = {SHARED_KEYS, "outputs", "scratch",   "axes",           "grid", "body",
                                       "passes",    "formula", "schedules", CK_SCHEDULE_KEYS, NULL};
    ck_field version = ck_field_member(reader, layer, "version");
    if (version.json && !cJSON_IsNumber(version.json))
        return ck_reject(reader, version.place, "the version must be a number");
    if (version.json && version.json->valuedouble != 1)
        return ck_fail_in(reader->error, CK_ERROR_UNSUPPORTED, version.place, 0,
                          "this daemon knows version 1 of the language, not %g", version.json->valuedouble);
    if (!ck_field_check_keys(reader, layer, keys))
        return false;
    for (const cJSON *member = layer.json->child; layer.place->layer > 0 && member; member = member->next) {
        if (ck_word_find(extending_keys, member->string) < 0)
            return ck_reject(reader, ck_place_member(reader->arena, layer.place, member->string),
                             "'%s' cannot stand beside 'use'; edit a copy of the kernel, or for a schedule "
                             "give the request a 'schedule'",
                             member->string);
    }
    ck_field schema = ck_field_member(reader, layer, "$schema");
    return (!schema.json || ck_field_check_string(reader, schema, "description.schema.json")) &&
           ck_field_check_remarks(reader, layer);
}

static const char *canonical_text(ck_arena *arena, const ck_wrapper *wrapper, const layer_stack *stack)
{
    CK_AUTO(ck_arena) scratch = {0};
    CK_AUTO(ck_text) text = {0};
    ck_write_wrapper(wrapper, &text);
    for (int at = 0; at < stack->count; at++)
        ck_write_canonical(&scratch, stack->json[at], &text);
    return ck_arena_copy(arena, text.data, text.length);
}

/* A `backward` knows nothing of what is added beside `use`, so only the outermost layer's can be right. */
static bool find_backward(ck_reader *reader, const layer_stack *stack, ck_field *backward)
{
    for (int at = 0; at < stack->count; at++) {
        *backward = ck_field_member(reader, layer_field(stack, at), "backward");
        if (backward->json)
            return at == 0 || ck_reject(reader, stack->places[0],
                                        "the kernel in use has a 'backward' of its own, which knows nothing "
                                        "of what stands beside 'use'; give one here too");
    }
    return true;
}

static bool read_layers(ck_reader *reader, const layer_stack *stack, ck_derivation derivation)
{
    reader->draft->top_layer = stack->count - 1;
    for (int at = stack->count - 1; at >= 0; at--) {
        if (!check_top_level(reader, layer_field(stack, at)) ||
            !ck_read_signature(reader, layer_field(stack, at)))
            return false;
    }
    if (!ck_finish_signature(reader))
        return false;
    ck_field root = layer_field(stack, stack->count - 1);
    if (derivation != CK_AS_WRITTEN && ck_json_get(root.json, "formula"))
        return ck_read_formula(reader, root);
    return ck_read_passes(reader, root) && ck_read_schedules(reader, root);
}

static bool read_backward(ck_reader *reader, const ck_wrapper *wrapper, ck_field backward)
{
    CK_AUTO(layer_stack) stack = {0};
    if (!gather_layers(reader, &stack, backward) || !read_layers(reader, &stack, CK_AS_WRITTEN) ||
        !ck_adopt_backward(reader, wrapper))
        return false;
    reader->draft->canonical =
        ck_arena_format(reader->arena, "backward %s", canonical_text(reader->arena, wrapper, &stack));
    return true;
}

const ck_description *ck_description_parse_with(ck_arena *arena, const cJSON *kernel,
                                                const cJSON *released_library, ck_error *error)
{
    ck_description *description = CK_NEW(arena, ck_description);
    description->is_as_released = released_library != NULL;
    ck_local *locals[CK_MAX_LOCALS];
    ck_table locals_by_name = {0};
    CK_AUTO(ck_recipe_notes) notes = {0};
    ck_reader reader = {.arena = arena,
                        .error = error,
                        .description = description,
                        .draft = description,
                        .notes = &notes,
                        .locals = locals,
                        .locals_by_name = &locals_by_name};
    CK_AUTO(layer_stack) stack = {.released_library = released_library};
    ck_wrapper wrapper = {0};
    ck_field backward = {0};
    if (!read_top(&reader, kernel, &wrapper) || !gather_layers(&reader, &stack, wrapper.kernel) ||
        (wrapper.derivation == CK_AS_GRADIENT && !find_backward(&reader, &stack, &backward)))
        return NULL;
    if (backward.json)
        return read_backward(&reader, &wrapper, backward) ? description : NULL;
    if (!read_layers(&reader, &stack, wrapper.derivation) || !ck_derive_signature(&reader, &wrapper))
        return NULL;
    description->canonical = canonical_text(arena, &wrapper, &stack);
    return description;
}

const ck_description *ck_description_parse(ck_arena *arena, const cJSON *kernel, ck_error *error)
{
    return ck_description_parse_with(arena, kernel, NULL, error);
}

const char *ck_description_canonical(const ck_description *description)
{
    return description->canonical;
}

bool ck_description_has_tensor(const ck_description *description, const char *name)
{
    const ck_symbol *symbol = ck_argument_find(description, name);
    return symbol && symbol->kind == CK_SYMBOL_TENSOR;
}
