#include "clients/cli/request.h"

#include <stdlib.h>
#include <string.h>

#include "clients/cli/numeral.h"
#include "kernels/embedded.h"

/* NAME=VALUE, as one word of the command line. */
typedef struct {
    const char *name;
    const char *value;
    const char *words; /* with its option, for messages */
} assignment;

static const char *trim(ck_arena *arena, const char *start, size_t length)
{
    for (; length && *start == ' '; length--)
        start++;
    while (length && start[length - 1] == ' ')
        length--;
    return ck_arena_copy(arena, start, length);
}

static bool split(ck_arena *arena, const char *option, const char *word, assignment *parts, ck_error *error)
{
    size_t length = strcspn(word, "=");
    parts->name = trim(arena, word, length);
    if (!word[length] || !parts->name[0] || !word[length + 1])
        return ck_refuse(error, "%s'%s' is not of the form NAME=VALUE", option, word);
    parts->value = word + length + 1 + strspn(word + length + 1, " ");
    parts->words = ck_arena_format(arena, "%s%s=%.60s%s", option, parts->name, parts->value,
                                   strlen(parts->value) > 60 ? "..." : "");
    return true;
}

/* False when another word has already made that part. */
static bool add_origin(ck_cli_request *request, const char *parent, const char *key, const char *words)
{
    ck_origin *origin = CK_NEW(&request->arena, ck_origin);
    *origin = (ck_origin){ck_json_pointer(&request->arena, parent, key), words, request->origins};
    request->origins = origin;
    for (const ck_origin *other = origin->next; other; other = other->next)
        if (strcmp(other->pointer, origin->pointer) == 0)
            return false;
    return true;
}

static cJSON *object_under(cJSON *parent, const char *key)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(parent, key);
    return object ? object : cJSON_AddObjectToObject(parent, key);
}

static void set_member(cJSON *object, const char *key, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    cJSON_AddItemToObject(object, key, value);
}

static bool add_kernel(ck_cli_request *request, const ck_options *options, ck_error *error)
{
    const char *word = options->operands.items[0];
    cJSON *kernel = NULL;
    if (ck_names_a_file(word)) {
        if (!ck_source_read(&request->arena, word, &request->description, error))
            return false;
        kernel = ck_source_parse(&request->description, error);
    } else if (options->recipes.count || options->inputs.count) {
        kernel = cJSON_CreateObject();
        cJSON_AddStringToObject(kernel, "use", word);
    } else {
        kernel = cJSON_CreateString(word);
    }
    if (!kernel)
        return false;
    cJSON_AddItemToObject(request->params, "kernel", kernel);
    if (request->description.text && !cJSON_IsObject(kernel))
        return ck_refuse(error, "%s is not a kernel description, which is a JSON object", word);
    return true;
}

/* A description's own recipes are keyed by their whole heads: "mask(b, h, i, j)". */
static const char *declared_key(const cJSON *section, const char *name)
{
    size_t length = strcspn(name, "( ");
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, section) {
        if (strcspn(member->string, "( ") == length && strncmp(member->string, name, length) == 0)
            return member->string;
    }
    return name;
}

/* The description that --recipe and --input change, and its pointer. A gradient's is the one that it is of.
 */
static cJSON *find_extended(ck_cli_request *request, const char **pointer)
{
    static const char *const deriving_keys[] = {"gradient", "forward"};
    cJSON *kernel = cJSON_GetObjectItemCaseSensitive(request->params, "kernel");
    *pointer = "/kernel";
    for (size_t at = 0; at < CK_LENGTH(deriving_keys); at++) {
        cJSON *inner = cJSON_GetObjectItemCaseSensitive(kernel, deriving_keys[at]);
        if (cJSON_IsString(inner)) {
            cJSON *user = cJSON_CreateObject();
            cJSON_AddStringToObject(user, "use", inner->valuestring);
            set_member(kernel, deriving_keys[at], user);
            inner = user;
        }
        if (cJSON_IsObject(inner)) {
            *pointer = ck_json_pointer(&request->arena, *pointer, deriving_keys[at]);
            return inner;
        }
    }
    return kernel;
}

/* Lays --recipe or --input over a section of the description. */
static bool extend_kernel(ck_cli_request *request, const char *option, const char *key, const ck_words *words,
                          ck_error *error)
{
    ck_arena *arena = &request->arena;
    for (int index = 0; index < words->count; index++) {
        assignment parts;
        if (!split(arena, option, words->items[index], &parts, error))
            return false;
        const char *pointer = NULL;
        cJSON *section = object_under(find_extended(request, &pointer), key);
        if (!cJSON_IsObject(section))
            return ck_refuse(error, "%s: \"%s\" must be an object", request->description.name, key);
        const char *old_key = ck_arena_format(arena, "%s", declared_key(section, parts.name));
        const char *new_key = strchr(parts.name, '(') ? parts.name : old_key;
        const char *label = ck_arena_format(arena, "%s%s", option, parts.name);
        if (!add_origin(request, ck_json_pointer(arena, pointer, key), new_key, label))
            return ck_refuse(error, "%s is given twice", label);
        cJSON_DeleteItemFromObjectCaseSensitive(section, old_key);
        set_member(section, new_key, cJSON_CreateString(parts.value));
    }
    return true;
}

/* JSON where it is that, so that axis=0 is a number and op=max needs no quotes. */
static cJSON *parse_setting(const char *value)
{
    ck_error unused;
    cJSON *json = ck_json_parse(value, strlen(value), NULL, &unused);
    json = json ? json : ck_numeral_parse(value);
    return json ? json : cJSON_CreateString(value);
}

static bool add_settings(ck_cli_request *request, const char *option, const char *key, const ck_words *words,
                         ck_error *error)
{
    for (int index = 0; index < words->count; index++) {
        assignment parts;
        if (!split(&request->arena, option, words->items[index], &parts, error))
            return false;
        if (!add_origin(request, ck_json_pointer(&request->arena, "", key), parts.name, parts.words))
            return ck_refuse(error, "%s%s is given twice", option, parts.name);
        set_member(object_under(request->params, key), parts.name, parse_setting(parts.value));
    }
    return true;
}

static cJSON *read_schedule(ck_cli_request *request, const char *option, const char *value, ck_error *error)
{
    ck_source source = {option, value};
    if (!strchr(value, '{') && !ck_source_read(&request->arena, value, &source, error))
        return NULL;
    return ck_source_parse(&source, error);
}

static bool add_schedules(ck_cli_request *request, const ck_options *options, ck_error *error)
{
    cJSON *candidates =
        options->candidates.count ? cJSON_AddArrayToObject(request->params, "schedules") : NULL;
    for (int index = 0; index < options->candidates.count; index++)
        if (!cJSON_AddItemToArray(candidates,
                                  read_schedule(request, "--try", options->candidates.items[index], error)))
            return false;
    if (!options->schedule)
        return true;
    add_origin(request, "", "schedule", "--schedule");
    return cJSON_AddItemToObject(request->params, "schedule",
                                 read_schedule(request, "--schedule", options->schedule, error));
}

/* Whether the kernel, or the kernel that it uses, has that compile-time value. */
static bool declares_comptime(ck_arena *arena, const cJSON *kernel, const char *name)
{
    if (ck_json_get(ck_json_get(kernel, "comptime"), name))
        return true;
    if (cJSON_IsObject(ck_json_get(kernel, "use")))
        return declares_comptime(arena, ck_json_get(kernel, "use"), name);
    const char *used = cJSON_GetStringValue(cJSON_IsString(kernel) ? kernel : ck_json_get(kernel, "use"));
    const char *text = used ? ck_embedded_text(ck_arena_format(arena, "%s.json", used)) : NULL;
    cJSON *description = text ? cJSON_Parse(text) : NULL;
    bool is_declared = description && declares_comptime(arena, description, name);
    cJSON_Delete(description);
    return is_declared;
}

/* A tensor does not say that one of its channels is alpha, so a kernel that cares is told. */
static void point_out_alpha(ck_cli_request *request)
{
    static const char name[] = "alpha_channel";
    const cJSON *kernel = ck_json_get(request->params, "kernel");
    for (int index = 0; index < request->tensor_count; index++) {
        int channel = request->tensors[index].alpha_channel;
        if (channel && !ck_json_get(ck_json_get(request->params, "comptime"), name) &&
            declares_comptime(&request->arena, kernel, name))
            cJSON_AddNumberToObject(object_under(request->params, "comptime"), name, channel);
    }
}

static bool add_arguments(ck_cli_request *request, const ck_options *options,
                          ck_cli_request_contents contents, ck_error *error)
{
    cJSON_AddObjectToObject(request->params, "args");
    request->decimal_mark = options->decimal_mark;
    request->tensors = CK_NEW_ARRAY(&request->arena, ck_named_array, options->operands.count);
    for (int index = 1; index < options->operands.count; index++) {
        assignment parts;
        if (!split(&request->arena, "", options->operands.items[index], &parts, error))
            return false;
        if (!add_origin(request, "/args", parts.name, parts.words))
            return ck_refuse(error, "'%s' is given twice", parts.name);
        if (!ck_cli_request_add_argument(request, parts.name, parts.value, options->seed, contents, error))
            return false;
    }
    point_out_alpha(request);
    return true;
}

/* To the list of names at `pointer`, unless it is there. */
static void add_name(ck_cli_request *request, const char *pointer, const char *name, const char *words)
{
    cJSON *names = cJSON_GetObjectItemCaseSensitive(request->params, pointer + 1);
    if (!names)
        names = cJSON_AddArrayToObject(request->params, pointer + 1);
    const cJSON *other = NULL;
    cJSON_ArrayForEach (other, names) {
        if (strcmp(other->valuestring, name) == 0)
            return;
    }
    add_origin(request, pointer, ck_arena_format(&request->arena, "%d", cJSON_GetArraySize(names)), words);
    cJSON_AddItemToArray(names, cJSON_CreateString(name));
}

void ck_cli_request_add_output(ck_cli_request *request, const char *name, const char *words)
{
    add_name(request, "/outputs", name, words);
}

void ck_cli_request_add_shown(ck_cli_request *request, const char *name)
{
    add_name(request, "/names", name, ck_arena_format(&request->arena, "--show %s", name));
}

static bool add_options(ck_cli_request *request, const ck_options *options, ck_cli_request_contents contents,
                        ck_error *error)
{
    if (options->device)
        cJSON_AddStringToObject(request->params, "device", options->device);
    if (options->target)
        cJSON_AddStringToObject(request->params, "target", options->target);
    for (int index = 0; index < options->optional_outputs.count; index++) {
        const char *name = options->optional_outputs.items[index];
        ck_cli_request_add_output(request, name, ck_arena_format(&request->arena, "--with %s", name));
    }
    return extend_kernel(request, "--input ", "inputs", &options->inputs, error) &&
           extend_kernel(request, "--recipe ", "recipes", &options->recipes, error) &&
           add_settings(request, "--comptime ", "comptime", &options->comptime, error) &&
           add_settings(request, "--type ", "types", &options->types, error) &&
           add_schedules(request, options, error) && add_arguments(request, options, contents, error);
}

bool ck_cli_request_build(ck_cli_request *request, const ck_options *options,
                          ck_cli_request_contents contents, ck_error *error)
{
    request->params = cJSON_CreateObject();
    return add_kernel(request, options, error) && add_options(request, options, contents, error);
}

bool ck_options_shape_a_call(const ck_options *options)
{
    return options->recipes.count || options->inputs.count || options->comptime.count ||
           options->types.count || options->optional_outputs.count || options->schedule || options->device;
}

bool ck_cli_request_build_on(ck_cli_request *request, cJSON *description, const ck_options *options,
                             ck_error *error)
{
    request->params = cJSON_CreateObject();
    cJSON_AddItemToObject(request->params, "kernel", description);
    return add_options(request, options, CK_WITH_DATA, error);
}

void ck_cli_request_release(ck_cli_request *request)
{
    for (int index = 0; index < request->tensor_count; index++)
        ck_text_release(&request->tensors[index].storage);
    cJSON_Delete(request->params);
    ck_arena_release(&request->arena);
    *request = (ck_cli_request){0};
}

cubek_reply *ck_cli_request_send(cubek_connection *connection, const char *method,
                                 const ck_cli_request *request, cubek_error *error)
{
    if (!request)
        return cubek_call(connection, method, NULL, NULL, 0, error);
    CK_AUTO(ck_arena) arena = {0};
    CK_AUTO(ck_text) params = {0};
    ck_json_write(&params, request->params);
    cubek_tensor *tensors = CK_NEW_ARRAY(&arena, cubek_tensor, request->tensor_count);
    for (int index = 0; index < request->tensor_count; index++) {
        const ck_array *array = &request->tensors[index].array;
        tensors[index] = (cubek_tensor){.name = request->tensors[index].name,
                                        .dtype = ck_dtypes[array->view.dtype].name,
                                        .rank = array->view.rank,
                                        .strides = array->view.strides,
                                        .data = array->data};
        memcpy(tensors[index].shape, array->view.shape, sizeof array->view.shape);
    }
    return cubek_call(connection, method, params.data, tensors, (size_t)request->tensor_count, error);
}

/* The rest of the pointer, if it lies under `parent`; else NULL. */
static const char *under(const char *pointer, const char *parent)
{
    size_t length = strlen(parent);
    bool is_under = strncmp(pointer, parent, length) == 0 && (!pointer[length] || pointer[length] == '/');
    return is_under ? pointer + length : NULL;
}

static void format_place(const ck_cli_request *request, ck_location location, ck_text *text)
{
    for (const ck_origin *origin = request->origins; origin; origin = origin->next) {
        if (under(location.pointer, origin->pointer)) {
            ck_text_format(text, "%s: ", origin->words);
            return;
        }
    }
    location.pointer = under(location.pointer, "/kernel");
    if (location.pointer && request->description.text) {
        ck_source_locate(&request->description, location, text);
        ck_text_add(text, ": ");
    }
}

/* The string that a pointer names, or NULL. */
static const char *find_string(const cJSON *json, const char *pointer)
{
    CK_AUTO(ck_arena) arena = {0};
    while (json && *pointer) {
        const char *key = ck_pointer_take(&arena, &pointer);
        json = cJSON_IsArray(json) ? cJSON_GetArrayItem(json, (int)strtol(key, NULL, 10))
                                   : ck_json_get(json, key);
    }
    return cJSON_GetStringValue(json);
}

void ck_cli_request_explain(const ck_cli_request *request, ck_location location, const char *message,
                            ck_text *text)
{
    format_place(request, location, text);
    ck_text_add(text, message);
    const char *statement = location.column > 0 ? find_string(request->params, location.pointer) : NULL;
    if (statement)
        ck_caret_format(statement, statement + strnlen(statement, (size_t)location.column - 1), text);
}
