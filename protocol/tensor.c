#include "protocol/tensor.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "protocol/number.h"

/* Fails at one of the tensor's keys, or with NULL at the tensor. */
#define REFUSE(key, ...)                                                            \
    (ck_error_set(error, CK_ERROR_INVALID_ARGUMENT, (ck_location){0}, __VA_ARGS__), \
     point_at(tensor, key, error), ck_failed())

static void point_at(const ck_wire_tensor *tensor, const char *key, ck_error *error)
{
    CK_AUTO(ck_arena) arena = {0};
    ck_location location = {.pointer = key ? ck_json_pointer(&arena, tensor->pointer, key) : tensor->pointer};
    ck_error_set(error, error->kind, location, "%s", error->message);
}

static bool make_dense(ck_wire_tensor *tensor, ck_error *error)
{
    ck_view dense = tensor->view;
    if (!ck_view_make_dense(&dense))
        return REFUSE("shape", "the tensor would take more than 2^62 bytes");
    if (!tensor->has_strides)
        memcpy(tensor->view.strides, dense.strides, sizeof dense.strides);
    return true;
}

/* The shape that nested lists have along their first elements. Gives the first leaf, if any. */
static bool measure_lists(const ck_wire_tensor *tensor, ck_view *view, const cJSON **leaf, ck_error *error)
{
    view->rank = 0;
    for (*leaf = tensor->contents; cJSON_IsArray(*leaf); *leaf = (*leaf)->child) {
        if (view->rank == CK_MAX_RANK)
            return REFUSE(NULL, "a tensor has at most %d dimensions", CK_MAX_RANK);
        view->shape[view->rank++] = cJSON_GetArraySize(*leaf);
    }
    return true;
}

static bool is_regular(const cJSON *json, const ck_view *view, int dimension)
{
    if (dimension == view->rank || !cJSON_IsArray(json))
        return dimension == view->rank && !cJSON_IsArray(json);
    int64_t count = 0;
    for (const cJSON *child = json->child; child; child = child->next, count++) {
        if (!is_regular(child, view, dimension + 1))
            return false;
    }
    return count == view->shape[dimension];
}

static bool read_lists(const ck_wire_tensor *tensor, ck_view *view, ck_error *error)
{
    const cJSON *leaf = NULL;
    if (!measure_lists(tensor, view, &leaf, error))
        return false;
    if (!is_regular(tensor->contents, view, 0))
        return REFUSE(tensor->form == CK_FORM_DATA ? "data" : NULL,
                      "the lists are ragged: all lists at one depth must have the same length");
    view->dtype = cJSON_IsBool(leaf) ? CK_BOOL : CK_F32;
    return true;
}

static bool read_integers(const ck_wire_tensor *tensor, const cJSON *list, int64_t *values, int *count,
                          ck_error *error)
{
    *count = 0;
    for (const cJSON *item = list->child; item; item = item->next) {
        if (*count == CK_MAX_RANK)
            return REFUSE(list->string, "a tensor has at most %d dimensions", CK_MAX_RANK);
        if (!ck_json_integer(item, &values[(*count)++]))
            return REFUSE(list->string, "'%s' must be a list of whole numbers", list->string);
    }
    return true;
}

static bool read_shape(ck_wire_tensor *tensor, const cJSON *shape, ck_error *error)
{
    if (!read_integers(tensor, shape, tensor->view.shape, &tensor->view.rank, error))
        return false;
    for (int dimension = 0; dimension < tensor->view.rank; dimension++) {
        if (tensor->view.shape[dimension] < 0)
            return REFUSE("shape", "a size cannot be negative");
    }
    return true;
}

static bool read_strides(ck_wire_tensor *tensor, const cJSON *strides, ck_error *error)
{
    int count = 0;
    if (!tensor->has_shape)
        return REFUSE("strides", "'strides' needs a 'shape'");
    if (!read_integers(tensor, strides, tensor->view.strides, &count, error))
        return false;
    return count == tensor->view.rank ||
           REFUSE("strides", "there are %d strides for %d dimensions", count, tensor->view.rank);
}

static bool read_dtype(ck_wire_tensor *tensor, const char *name, ck_error *error)
{
    if (ck_dtype_find(name, &tensor->view.dtype))
        return true;
    CK_AUTO(ck_text) names = {0};
    for (int type = 0; type < CK_DTYPE_COUNT; type++)
        ck_text_format(&names, " %s", ck_dtypes[type].name);
    return REFUSE("dtype", "unknown dtype '%s'; the types are%s", name, names.data);
}

/* The first five are in the order of their forms. */
enum {
    FIELD_DATA,
    FIELD_BASE64,
    FIELD_BYTES,
    FIELD_FD,
    FIELD_BUFFER,
    FIELD_DTYPE,
    FIELD_SHAPE,
    FIELD_STRIDES,
    FIELD_OFFSET,
    FIELD_DEVICE,
    FIELD_COUNT
};

static const ck_json_field fields[FIELD_COUNT] = {
    [FIELD_DATA] = {"data", CK_JSON_ANY & ~cJSON_Object, false},
    [FIELD_BASE64] = {"base64", cJSON_String, false},
    [FIELD_BYTES] = {"bytes", cJSON_Array, false},
    [FIELD_FD] = {"fd", cJSON_Number, false},
    [FIELD_BUFFER] = {"buffer", cJSON_Number | cJSON_String, false},
    [FIELD_DTYPE] = {"dtype", cJSON_String, false},
    [FIELD_SHAPE] = {"shape", cJSON_Array, false},
    [FIELD_STRIDES] = {"strides", cJSON_Array, false},
    [FIELD_OFFSET] = {"offset", cJSON_Number, false},
    /* Replies say where a buffer is, and clients send them back as they are. */
    [FIELD_DEVICE] = {"device", cJSON_String, false},
};

static bool read_form(ck_wire_tensor *tensor, const cJSON **values, ck_error *error)
{
    tensor->form = CK_FORM_SHAPE;
    for (int field = FIELD_DATA; field <= FIELD_BUFFER; field++) {
        if (!values[field])
            continue;
        if (tensor->contents)
            return REFUSE(fields[field].key, "a tensor cannot have both '%s' and '%s'",
                          tensor->contents->string, fields[field].key);
        tensor->form = (ck_tensor_form)(CK_FORM_DATA + field);
        tensor->contents = values[field];
    }
    tensor->has_dtype = values[FIELD_DTYPE];
    tensor->has_shape = values[FIELD_SHAPE];
    tensor->has_strides = values[FIELD_STRIDES];
    tensor->has_offset = values[FIELD_OFFSET];
    if (tensor->form == CK_FORM_DATA && !tensor->has_shape)
        return read_lists(tensor, &tensor->view, error);
    if (tensor->form == CK_FORM_DATA) {
        const cJSON *leaf = tensor->contents;
        while (cJSON_IsArray(leaf))
            leaf = leaf->child;
        tensor->view.dtype = cJSON_IsBool(leaf) ? CK_BOOL : CK_F32;
    } else if (tensor->form != CK_FORM_BUFFER && !(tensor->has_dtype && tensor->has_shape)) {
        return REFUSE(NULL, "the tensor's '%s' is missing", tensor->has_dtype ? "shape" : "dtype");
    }
    return true;
}

bool ck_tensor_parse(const cJSON *json, const char *pointer, ck_wire_tensor *tensor, ck_error *error)
{
    *tensor = (ck_wire_tensor){.pointer = pointer};
    if (!cJSON_IsObject(json)) {
        tensor->contents = json;
        return read_lists(tensor, &tensor->view, error) && make_dense(tensor, error);
    }
    const cJSON *values[FIELD_COUNT];
    if (!ck_json_read_fields(json, pointer, fields, FIELD_COUNT, values, error) ||
        !read_form(tensor, values, error))
        return false;
    if (tensor->has_dtype && !read_dtype(tensor, values[FIELD_DTYPE]->valuestring, error))
        return false;
    if (tensor->has_shape && !read_shape(tensor, values[FIELD_SHAPE], error))
        return false;
    if (tensor->has_strides && !read_strides(tensor, values[FIELD_STRIDES], error))
        return false;
    if (tensor->has_offset && !ck_json_integer(values[FIELD_OFFSET], &tensor->view.offset))
        return REFUSE("offset", "'offset' must be a whole number");
    return make_dense(tensor, error);
}

bool ck_tensor_complete(ck_wire_tensor *tensor, const ck_view *made_with, ck_error *error)
{
    if (!tensor->has_dtype)
        tensor->view.dtype = made_with->dtype;
    if (!tensor->has_shape) {
        tensor->view.rank = made_with->rank;
        memcpy(tensor->view.shape, made_with->shape, sizeof made_with->shape);
    }
    tensor->has_dtype = tensor->has_shape = true;
    return make_dense(tensor, error);
}

bool ck_tensor_check_storage(const ck_wire_tensor *tensor, int64_t storage_bytes, ck_error *error)
{
    int64_t first = 0;
    int64_t end = 0;
    int64_t bytes = ck_dtypes[tensor->view.dtype].bytes;
    if (!ck_view_span(&tensor->view, &first, &end))
        return REFUSE(NULL, "the strides and offset reach past any storage");
    if (first < 0)
        return REFUSE(NULL, "the view reaches element %" PRId64 ", before its storage; raise 'offset'",
                      first / bytes);
    if (end > storage_bytes)
        return REFUSE(NULL, "the view needs %" PRId64 " elements of %s, and its storage holds %" PRId64,
                      end / bytes, ck_dtypes[tensor->view.dtype].name, storage_bytes / bytes);
    return true;
}

/* With no strides or offset, spare contents mean a mistaken shape or type. */
static bool check_contents(const ck_wire_tensor *tensor, int64_t bytes, ck_error *error)
{
    if (tensor->has_strides || tensor->has_offset)
        return ck_tensor_check_storage(tensor, bytes, error);
    const ck_dtype_info *type = &ck_dtypes[tensor->view.dtype];
    int64_t elements = ck_view_elements(&tensor->view);
    if (bytes == elements * type->bytes)
        return true;
    if (tensor->form == CK_FORM_DATA)
        return REFUSE("data", "the shape has %" PRId64 " elements, and 'data' has %" PRId64, elements,
                      bytes / type->bytes);
    return REFUSE(tensor->contents->string,
                  "%" PRId64 " elements of %s take %" PRId64 " bytes, and there are %" PRId64, elements,
                  type->name, elements * type->bytes, bytes);
}

/* On failure, `path` points at the bad element. */
static bool store_leaves(const cJSON *json, ck_dtype type, char **to, ck_text *path, ck_error *error)
{
    if (!cJSON_IsArray(json)) {
        ck_scalar value;
        if (!ck_scalar_from_json(type, json, &value, NULL, error))
            return false;
        ck_scalar_store(type, *to, value);
        *to += ck_dtypes[type].bytes;
        return true;
    }
    int64_t place = 0;
    for (const cJSON *child = json->child; child; child = child->next, place++) {
        if (!store_leaves(child, type, to, path, error)) {
            ck_text inner = *path;
            *path = (ck_text){0};
            ck_text_format(path, "/%" PRId64 "%s", place, ck_text_string(&inner));
            ck_text_release(&inner);
            return false;
        }
    }
    return true;
}

static bool decode_lists(ck_arena *arena, const ck_wire_tensor *tensor, ck_bytes *storage, ck_error *error)
{
    const ck_view *view = &tensor->view;
    ck_view nesting = *view;
    if (tensor->form == CK_FORM_DATA && !read_lists(tensor, &nesting, error))
        return false;
    int64_t bytes = ck_view_elements(&nesting) * ck_dtypes[view->dtype].bytes;
    if (!check_contents(tensor, bytes, error))
        return false;
    bool is_same_shape = nesting.rank == view->rank &&
                         memcmp(nesting.shape, view->shape, (size_t)view->rank * sizeof view->shape[0]) == 0;
    if (nesting.rank > 1 && bytes > 0 && !is_same_shape && !tensor->has_strides && !tensor->has_offset)
        return REFUSE("data", "nested 'data' must have the tensor's shape; a flat list also works");

    char *to = ck_arena_allocate(arena, (size_t)bytes);
    *storage = (ck_bytes){to, (size_t)bytes};
    CK_AUTO(ck_text) path = {0};
    if (store_leaves(tensor->contents, view->dtype, &to, &path, error))
        return true;
    const char *pointer = ck_arena_format(arena, "%s%s%s", tensor->pointer,
                                          tensor->form == CK_FORM_DATA ? "/data" : "", ck_text_string(&path));
    return ck_fail_at(error, error->kind, (ck_location){.pointer = pointer}, "%s", error->message);
}

static bool find_range(const ck_wire_tensor *tensor, ck_bytes payload, ck_bytes *storage, ck_error *error)
{
    const cJSON *first = tensor->contents->child;
    int64_t start = 0;
    int64_t length = 0;
    if (!ck_json_integer(first, &start) || !ck_json_integer(first->next, &length) || first->next->next ||
        start < 0 || length < 0)
        return REFUSE("bytes", "'bytes' must be [start, length]");
    if (start + length > (int64_t)payload.bytes)
        return REFUSE("bytes", "the range ends at byte %" PRId64 ", and the message's \"payload\" has %zu",
                      start + length, payload.bytes);
    *storage = (ck_bytes){length ? (const char *)payload.data + start : "", (size_t)length};
    return true;
}

bool ck_tensor_decode(ck_arena *arena, const ck_wire_tensor *tensor, ck_bytes payload, ck_bytes *storage,
                      ck_error *error)
{
    switch (tensor->form) {
    case CK_FORM_LISTS:
    case CK_FORM_DATA:
        return decode_lists(arena, tensor, storage, error);
    case CK_FORM_BASE64:
        if (!ck_base64_read(arena, tensor->contents->valuestring, storage))
            return REFUSE("base64", "this is not standard base64 (letters, digits, + and /, padded with =)");
        return check_contents(tensor, (int64_t)storage->bytes, error);
    case CK_FORM_BYTES:
        return find_range(tensor, payload, storage, error) &&
               check_contents(tensor, (int64_t)storage->bytes, error);
    default:
        return REFUSE(NULL, "the tensor needs its contents here: 'data', 'base64' or 'bytes'");
    }
}

static void write_integers(ck_text *text, const char *key, const int64_t *values, int count)
{
    ck_text_add(text, key);
    for (int at = 0; at < count; at++) {
        ck_text_add(text, at ? "," : "");
        ck_scalar_write_json(text, CK_I64, (ck_scalar){.integer = values[at]});
    }
    ck_text_add(text, "]");
}

static void write_type_and_shape(ck_text *text, const ck_view *view)
{
    ck_text_add(text, "\"dtype\":");
    ck_json_write_string(text, ck_dtypes[view->dtype].name);
    write_integers(text, ",\"shape\":[", view->shape, view->rank);
}

void ck_view_size_powers(const ck_view *view, uint8_t powers[CK_MAX_RANK])
{
    for (int dimension = 0; dimension < view->rank; dimension++) {
        int64_t size = view->shape[dimension];
        powers[dimension] = size > 1 ? (uint8_t)(64 - __builtin_clzll((uint64_t)size - 1)) : 0;
    }
}

void ck_view_write_json(ck_text *text, const ck_view *view)
{
    write_type_and_shape(text, view);
    if (!ck_view_is_dense(view))
        write_integers(text, ",\"strides\":[", view->strides, view->rank);
    if (view->offset != 0)
        ck_text_format(text, ",\"offset\":%" PRId64, view->offset);
}

void ck_tensor_write(ck_text *text, const ck_view *view, const void *dense, ck_tensor_form form)
{
    static const atomic_bool never;
    ck_tensor_write_until(text, view, dense, form, &never);
}

void ck_tensor_write_until(ck_text *text, const ck_view *view, const void *dense, ck_tensor_form form,
                           const atomic_bool *is_unwanted)
{
    int64_t elements = ck_view_elements(view);
    int64_t bytes = ck_dtypes[view->dtype].bytes;
    ck_text_add(text, "{");
    write_type_and_shape(text, view);
    if (form == CK_FORM_BASE64) {
        ck_text_add(text, ",\"base64\":");
        ck_base64_write_json(text, dense, (size_t)(elements * bytes));
        ck_text_add(text, "}");
        return;
    }
    ck_text_add(text, ",\"data\":[");
    for (int64_t at = 0; at < elements && !*is_unwanted; at++) {
        ck_text_add(text, at ? "," : "");
        ck_scalar_write_json(text, view->dtype,
                             ck_scalar_load(view->dtype, (const char *)dense + at * bytes));
    }
    ck_text_add(text, "]}");
}

void ck_tensor_write_range(ck_text *text, const ck_view *view, int64_t payload_start)
{
    ck_text_add(text, "{");
    write_type_and_shape(text, view);
    ck_text_format(text, ",\"bytes\":[%" PRId64 ",%" PRId64 "]}", payload_start,
                   ck_view_elements(view) * ck_dtypes[view->dtype].bytes);
}

void ck_base64_write_json(ck_text *text, const void *data, size_t bytes)
{
    size_t capacity = sodium_base64_encoded_len(bytes, sodium_base64_VARIANT_ORIGINAL);
    ck_text_add(text, "\"");
    sodium_bin2base64(ck_text_reserve(text, capacity), capacity, bytes ? data : "", bytes,
                      sodium_base64_VARIANT_ORIGINAL);
    text->length += capacity - 1;
    ck_text_add(text, "\"");
}

bool ck_base64_read(ck_arena *arena, const char *base64, ck_bytes *decoded)
{
    size_t length = strlen(base64);
    size_t capacity = length / 4 * 3 + 3;
    unsigned char *data = ck_arena_allocate(arena, capacity);
    decoded->data = data;
    return sodium_base642bin(data, capacity, base64, length, " \r\n", &decoded->bytes, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0;
}
