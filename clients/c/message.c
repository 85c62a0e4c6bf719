#include "clients/c/message.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/number.h"
#include "protocol/tensor.h"

_Static_assert(CUBEK_MAX_RANK == CK_MAX_RANK, "the public header states the protocol's limit");

enum {
    PAYLOAD_ALIGNMENT = 64
};

struct cubek_reply {
    ck_arena arena;
    cJSON *message;
    ck_text result;
    void *payload;
    size_t payload_bytes;
};

bool ck_error_export_as(const char *kind, const ck_error *cause, cubek_error *error)
{
    snprintf(error->kind, sizeof error->kind, "%s", kind);
    snprintf(error->pointer, sizeof error->pointer, "%s", cause->pointer);
    snprintf(error->message, sizeof error->message, "%s", cause->message);
    error->column = cause->column;
    return false;
}

bool ck_error_export(const ck_error *cause, cubek_error *error)
{
    return ck_error_export_as(ck_error_kind_name(cause->kind), cause, error);
}

/* The program's own locale may print a decimal comma. */
static void write_json(ck_text *text, const cJSON *json)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        abort();
    locale_t previous = uselocale(plain);
    ck_json_write(text, json);
    uselocale(previous);
    freelocale(plain);
}

/* The view of a tensor within the run of bytes that it reaches. */
static bool find_storage(const cubek_tensor *tensor, ck_view *view, struct iovec *storage, ck_error *error)
{
    const char *name = tensor->name ? tensor->name : "tensor";
    if (!tensor->dtype || !ck_dtype_find(tensor->dtype, &view->dtype))
        return ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "'%s' has no known element type", name);
    if (tensor->rank < 0 || tensor->rank > CK_MAX_RANK)
        return ck_fail(error, CK_ERROR_LIMIT, "'%s' has %d dimensions; the limit is %d", name, tensor->rank,
                       CK_MAX_RANK);
    view->rank = tensor->rank;
    for (int dimension = 0; dimension < view->rank; dimension++) {
        view->shape[dimension] = tensor->shape[dimension];
        if (view->shape[dimension] < 0)
            return ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "'%s' has a negative length", name);
    }
    bool fits = ck_view_make_dense(view);
    if (tensor->strides)
        memcpy(view->strides, tensor->strides, sizeof(int64_t) * (size_t)view->rank);
    int64_t first_bytes = 0;
    int64_t end_bytes = 0;
    if (!fits || !ck_view_span(view, &first_bytes, &end_bytes))
        return ck_fail(error, CK_ERROR_LIMIT, "'%s' is too large to address", name);
    view->offset = -first_bytes / ck_dtypes[view->dtype].bytes;
    *storage = (struct iovec){0};
    if (tensor->data)
        *storage = (struct iovec){(char *)tensor->data + first_bytes, (size_t)(end_bytes - first_bytes)};
    return true;
}

static bool add_tensor(cJSON *params, const cubek_tensor *tensor, ck_outgoing *outgoing,
                       size_t *payload_bytes, ck_error *error)
{
    static char zeros[PAYLOAD_ALIGNMENT];
    ck_view view = {0};
    struct iovec storage;
    if (!find_storage(tensor, &view, &storage, error))
        return false;

    CK_AUTO(ck_text) form = {0};
    ck_text_add(&form, "{");
    ck_view_write_json(&form, &view);
    if (tensor->data || ck_view_elements(&view) == 0) {
        size_t padding = -*payload_bytes % PAYLOAD_ALIGNMENT;
        ck_text_format(&form, ",\"bytes\":[%zu,%zu]", *payload_bytes + padding, storage.iov_len);
        outgoing->parts[outgoing->part_count++] = (struct iovec){zeros, padding};
        outgoing->parts[outgoing->part_count++] = storage;
        *payload_bytes += padding + storage.iov_len;
    }
    ck_text_add(&form, "}");

    cJSON *parent = tensor->name ? cJSON_GetObjectItemCaseSensitive(params, "args") : params;
    if (!parent)
        parent = cJSON_AddObjectToObject(params, "args");
    if (!cJSON_IsObject(parent))
        return ck_fail(error, CK_ERROR_INVALID_REQUEST, "'args' must be an object");
    cJSON_AddRawToObject(parent, tensor->name ? tensor->name : "tensor", form.data);
    return true;
}

static bool replies_with_tensors(const char *method)
{
    return strcmp(method, "run") == 0 || strcmp(method, "launch") == 0 || strcmp(method, "get") == 0;
}

bool ck_outgoing_encode(ck_arena *arena, int64_t id, const char *method, const char *params,
                        const cubek_tensor *tensors, size_t tensor_count, ck_outgoing *outgoing,
                        ck_error *error)
{
    cJSON *json = params ? ck_json_parse(params, strlen(params), NULL, error) : cJSON_CreateObject();
    if (!json)
        return false;
    *outgoing = (ck_outgoing){CK_NEW_ARRAY(arena, struct iovec, 1 + 2 * tensor_count), 1};
    size_t payload_bytes = 0;
    bool is_good =
        cJSON_IsObject(json) || ck_fail(error, CK_ERROR_INVALID_REQUEST, "params must be an object");
    for (size_t index = 0; is_good && index < tensor_count; index++)
        is_good = add_tensor(json, &tensors[index], outgoing, &payload_bytes, error);

    if (is_good) {
        if (replies_with_tensors(method) && !ck_json_get(json, "reply"))
            cJSON_AddStringToObject(json, "reply", "bytes");
        CK_AUTO(ck_text) line = {0};
        ck_text_format(&line, "{\"jsonrpc\":\"2.0\",\"id\":%" PRId64 ",\"payload\":%zu,\"method\":", id,
                       payload_bytes);
        ck_json_write_string(&line, method);
        ck_text_add(&line, ",\"params\":");
        write_json(&line, json);
        ck_text_add(&line, "}\n");
        outgoing->parts[0] = (struct iovec){ck_arena_copy(arena, line.data, line.length), line.length};
    }
    cJSON_Delete(json);
    return is_good;
}

cubek_reply *ck_reply_decode(const char *line, size_t length, struct iovec *payload)
{
    ck_error unused;
    cJSON *message = ck_json_parse(line, length, NULL, &unused);
    const cJSON *result = ck_json_get(message, "result");
    const cJSON *claimed = ck_json_get(message, "payload");
    int64_t bytes = 0;
    if ((!result && !ck_json_get(message, "error")) ||
        (claimed && (!ck_json_integer(claimed, &bytes) || bytes < 0))) {
        cJSON_Delete(message);
        return NULL;
    }
    cubek_reply *reply = calloc(1, sizeof *reply);
    *payload = (struct iovec){malloc((size_t)bytes + 1), (size_t)bytes};
    if (!reply || !payload->iov_base)
        abort();
    reply->message = message;
    reply->payload = payload->iov_base;
    reply->payload_bytes = payload->iov_len;
    if (result)
        write_json(&reply->result, result);
    return reply;
}

static const char *string_or(const cJSON *object, const char *key, const char *otherwise)
{
    const char *string = cJSON_GetStringValue(ck_json_get(object, key));
    return string ? string : otherwise;
}

bool ck_reply_is_error(const cubek_reply *reply, cubek_error *error)
{
    const cJSON *refusal = ck_json_get(reply->message, "error");
    if (!refusal)
        return false;
    const cJSON *data = ck_json_get(refusal, "data");
    const cJSON *column = ck_json_get(data, "column");
    ck_location location = {string_or(data, "pointer", ""), column ? column->valueint : 0};
    ck_error cause;
    ck_error_set(&cause, CK_ERROR_INTERNAL, location, "%s", string_or(refusal, "message", ""));
    ck_error_export_as(string_or(data, "kind", "internal"), &cause, error);
    return true;
}

const char *cubek_reply_json(const cubek_reply *reply)
{
    return ck_text_string(&reply->result);
}

static bool read_tensor(cubek_reply *reply, const char *name, cubek_tensor *tensor, ck_error *error)
{
    const cJSON *result = ck_json_get(reply->message, "result");
    const cJSON *json =
        name ? ck_json_get(ck_json_get(result, "outputs"), name) : ck_json_get(result, "tensor");
    if (!json)
        return ck_fail(error, CK_ERROR_NOT_FOUND, "the reply has no tensor '%s'", name ? name : "tensor");
    ck_wire_tensor form;
    ck_bytes storage;
    if (!ck_tensor_parse(json, "", &form, error))
        return false;
    if (form.form == CK_FORM_BUFFER)
        return ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "'%s' stayed on the device; fetch it with 'get'",
                       json->string);
    if (!ck_tensor_decode(&reply->arena, &form, (ck_bytes){reply->payload, reply->payload_bytes}, &storage,
                          error))
        return false;
    const ck_dtype_info *type = &ck_dtypes[form.view.dtype];
    if ((uintptr_t)storage.data % (uintptr_t)type->bytes != 0)
        storage.data = ck_arena_copy(&reply->arena, storage.data, storage.bytes);
    *tensor = (cubek_tensor){.name = name ? json->string : NULL,
                             .dtype = type->name,
                             .rank = form.view.rank,
                             .data = storage.data};
    memcpy(tensor->shape, form.view.shape, sizeof tensor->shape);
    return true;
}

bool cubek_reply_tensor(cubek_reply *reply, const char *name, cubek_tensor *tensor, cubek_error *error)
{
    ck_error cause;
    return read_tensor(reply, name, tensor, &cause) || ck_error_export(&cause, error);
}

void cubek_reply_free(cubek_reply *reply)
{
    if (!reply)
        return;
    ck_arena_release(&reply->arena);
    ck_text_release(&reply->result);
    cJSON_Delete(reply->message);
    free(reply->payload);
    free(reply);
}
