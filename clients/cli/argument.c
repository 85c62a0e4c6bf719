/* The forms that the value in NAME=VALUE may take. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "clients/cli/files.h"
#include "clients/cli/image.h"
#include "clients/cli/random.h"
#include "clients/cli/request.h"
#include "clients/cli/safetensors.h"
#include "protocol/tensor.h"

/* A tensor is held whole, here and in the daemon. */
static size_t most_tensor_bytes(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 2;
}

static bool make_room(const char *name, ck_array *array, ck_text *storage, ck_error *error)
{
    if (__builtin_mul_overflow(ck_view_elements(&array->view), ck_dtypes[array->view.dtype].bytes,
                               &array->bytes) ||
        array->bytes > most_tensor_bytes())
        return ck_fail(error, CK_ERROR_LIMIT, "'%s' would take more than half of this machine's memory",
                       name);
    array->data = ck_text_reserve(storage, array->bytes);
    return true;
}

static bool make_random(ck_named_array *tensor, const char *value, int64_t seed, ck_request_contents contents,
                        ck_error *error)
{
    ck_random_tensor random;
    if (!ck_random_tensor_parse(value, &random, error))
        return ck_fail(error, error->kind, "%s=%s: %s", tensor->name, value, error->message);
    tensor->array.view = random.view;
    if (contents == CK_SHAPES_ONLY || (contents == CK_DATA_WHERE_CHOSEN && !random.has_range))
        return true;
    if (!make_room(tensor->name, &tensor->array, &tensor->storage, error))
        return false;
    ck_random_tensor_fill(&random, seed, tensor->name, tensor->array.data);
    return true;
}

/* Holds every integer and every float exactly where it is wider than a double. */
static long double widen(ck_dtype type, ck_scalar value)
{
    if (ck_is_float(type))
        return value.real;
    return type == CK_U64 ? (long double)(uint64_t)value.integer : (long double)value.integer;
}

/* Floats are rounded. An integer must keep its value. */
static bool convert(const char *path, ck_named_array *tensor, ck_dtype type, ck_error *error)
{
    const ck_array *from = &tensor->array;
    CK_AUTO(ck_text) storage = {0};
    ck_array to = {.view = from->view};
    to.view.dtype = type;
    if (!make_room(tensor->name, &to, &storage, error))
        return false;
    long double lowest = widen(type, ck_dtype_lowest(type));
    long double highest = widen(type, ck_dtype_highest(type));
    for (int64_t element = 0, count = ck_view_elements(&to.view); element < count; element++) {
        const char *address = (const char *)from->data + element * ck_dtypes[from->view.dtype].bytes;
        long double value = widen(from->view.dtype, ck_scalar_load(from->view.dtype, address));
        ck_scalar converted = {.real = (double)value};
        if (!ck_is_float(type) && !(value >= lowest && value <= highest && value == truncl(value)))
            return ck_refuse(error, "%s holds %.10Lg, which is no value of %s", path, value,
                             ck_dtypes[type].name);
        if (!ck_is_float(type))
            converted.integer = value < 0 ? (int64_t)value : (int64_t)(uint64_t)value;
        ck_scalar_store(type, (char *)to.data + element * ck_dtypes[type].bytes, converted);
    }
    ck_text_release(&tensor->storage);
    tensor->storage = storage;
    storage = (ck_text){0};
    tensor->array = to;
    return true;
}

/* FILE.safetensors or FILE.safetensors:NAME */
static bool parse_safetensors(ck_arena *arena, const char *value, ck_safetensors_choice *choice)
{
    const char *colon = strcasestr(value, ".safetensors:");
    choice->path = value;
    if (colon) {
        choice->name = strchr(colon, ':') + 1;
        choice->path = ck_arena_copy(arena, value, (size_t)(choice->name - 1 - value));
    }
    return ck_path_has_extension(choice->path, ".safetensors");
}

static bool read_safetensors(const ck_safetensors_choice *choice, ck_named_array *tensor, ck_error *error)
{
    int64_t start_bytes = 0;
    if (!ck_safetensors_find(choice, &tensor->array, &start_bytes, error) ||
        !make_room(tensor->name, &tensor->array, &tensor->storage, error) ||
        !ck_file_read_range(choice->path, start_bytes, tensor->array.bytes, &tensor->storage, error))
        return false;
    tensor->array.data = tensor->storage.data;
    return tensor->storage.length == tensor->array.bytes ||
           ck_refuse(error, "%s is cut short: it has %zu of the tensor's %zu bytes", choice->path,
                     tensor->storage.length, tensor->array.bytes);
}

static bool read_array(ck_arena *arena, const char *path, const ck_dtype *stated, ck_named_array *tensor,
                       ck_error *error)
{
    ck_safetensors_choice choice = {.argument = tensor->name};
    if (parse_safetensors(arena, path, &choice))
        return read_safetensors(&choice, tensor, error);
    if (!ck_file_read(path, most_tensor_bytes(), &tensor->storage, error))
        return false;
    if (ck_image_format_of(&tensor->storage) != CK_IMAGE_NONE)
        return ck_image_decode(path, &tensor->storage, stated && *stated == CK_U16, &tensor->array, error);
    return ck_npy_parse(path, &tensor->storage, stated, &tensor->array, error);
}

/* Takes "bf16:" or the like off the front of a value. */
static bool take_type(ck_arena *arena, const char **value, ck_dtype *type)
{
    size_t length = strcspn(*value, ":");
    if (!(*value)[length] || !ck_dtype_find(ck_arena_copy(arena, *value, length), type))
        return false;
    *value += length + 1;
    return true;
}

static bool read_file(ck_arena *arena, ck_named_array *tensor, const char *path, const ck_dtype *stated,
                      ck_request_contents contents, ck_error *error)
{
    if (!read_array(arena, path, stated, tensor, error))
        return false;
    if (stated && *stated != tensor->array.view.dtype && !convert(path, tensor, *stated, error))
        return false;
    if (contents == CK_SHAPES_ONLY)
        tensor->array.data = NULL;
    return true;
}

/* Nested lists, as a tensor of that type. Takes the lists. */
static cJSON *with_type(const char *name, cJSON *lists, ck_dtype type, ck_error *error)
{
    ck_wire_tensor form;
    if (!ck_tensor_parse(lists, "", &form, error) || form.form != CK_FORM_LISTS) {
        ck_refuse(error,
                  "'%s': a type goes before a file, or before nested lists whose rows are of one length",
                  name);
        cJSON_Delete(lists);
        return NULL;
    }
    cJSON *tensor = cJSON_CreateObject();
    cJSON_AddStringToObject(tensor, "dtype", ck_dtypes[type].name);
    cJSON *shape = cJSON_AddArrayToObject(tensor, "shape");
    for (int dimension = 0; dimension < form.view.rank; dimension++)
        cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)form.view.shape[dimension]));
    cJSON_AddItemToObject(tensor, "data", lists);
    return tensor;
}

/* NULL for anything but a number or a bool, spelled as in JSON, C or Python. */
static cJSON *parse_scalar(const char *value)
{
    if (strcasecmp(value, "true") == 0 || strcasecmp(value, "false") == 0)
        return cJSON_CreateBool(strcasecmp(value, "true") == 0);
    char *end = NULL;
    double number = strtod(value, &end);
    if (end == value || *end)
        return NULL;
    if (!isfinite(number))
        return cJSON_CreateString(isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
    bool is_long_integer = fabs(number) >= 0x1p53 && strspn(value, "-0123456789") == strlen(value);
    return is_long_integer ? cJSON_CreateString(value) : cJSON_CreateNumber(number);
}

static bool is_random_form(const char *value)
{
    size_t length = 0;
    while (isalnum((unsigned char)value[length]) || value[length] == '_')
        length++;
    return length > 0 && value[length] == '[' && access(value, F_OK) != 0;
}

bool ck_request_add_argument(ck_request *request, const char *name, const char *value, int64_t seed,
                             ck_request_contents contents, ck_error *error)
{
    ck_dtype type = CK_F32;
    const ck_dtype *stated = take_type(&request->arena, &value, &type) ? &type : NULL;
    bool is_inline = *value == '[' || *value == '{';
    cJSON *json = parse_scalar(value);
    if (!json && (is_inline || ck_path_has_extension(value, ".json"))) {
        ck_source source = {name, value};
        if (!is_inline && !ck_source_read(&request->arena, value, &source, error))
            return false;
        json = ck_source_parse(&source, error);
        if (!json)
            return false;
    }
    if (json && stated) {
        json = with_type(name, json, type, error);
        if (!json)
            return false;
    }
    if (json)
        return cJSON_AddItemToObject(cJSON_GetObjectItemCaseSensitive(request->params, "args"), name, json);

    ck_named_array *tensor = &request->tensors[request->tensor_count++];
    tensor->name = name;
    return !stated && is_random_form(value)
               ? make_random(tensor, value, seed, contents, error)
               : read_file(&request->arena, tensor, value, stated, contents, error);
}
