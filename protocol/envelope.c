#include "protocol/envelope.h"

#include <string.h>

#include "protocol/number.h"

static bool add_count(const cJSON *member, const char *key, int64_t *total, ck_error *error)
{
    bool is_seen = false;
    for (const cJSON *item = cJSON_IsObject(member) ? member->child : NULL; item; item = item->next) {
        int64_t count = 0;
        if (strcmp(item->string, key) != 0 || cJSON_IsNull(item))
            continue;
        if (is_seen || !ck_json_integer(item, &count) || count < 0 ||
            __builtin_add_overflow(*total, count, total))
            return ck_fail(error, CK_ERROR_INVALID_REQUEST, "'%s' must be one whole number, not negative",
                           key);
        is_seen = true;
    }
    return true;
}

bool ck_envelope_attachments(const cJSON *message, ck_attachments *attachments, ck_error *error)
{
    *attachments = (ck_attachments){0};
    bool is_batch = cJSON_IsArray(message);
    for (const cJSON *member = is_batch ? message->child : message; member;
         member = is_batch ? member->next : NULL) {
        if (!add_count(member, "payload", &attachments->payload_bytes, error) ||
            !add_count(member, "fds", &attachments->descriptors, error))
            return false;
    }
    return true;
}

bool ck_envelope_read(const cJSON *request, ck_envelope *envelope, ck_error *error)
{
    enum {
        VERSION,
        METHOD,
        PARAMS,
        ID,
        PAYLOAD,
        FDS,
        COUNT
    };
    static const ck_json_field fields[COUNT] = {
        [VERSION] = {"jsonrpc", cJSON_String, false},
        [METHOD] = {"method", cJSON_String, true},
        [PARAMS] = {"params", cJSON_Object | cJSON_Array, false},
        [ID] = {"id", cJSON_String | cJSON_Number, false},
        [PAYLOAD] = {"payload", cJSON_Number, false},
        [FDS] = {"fds", cJSON_Number, false},
    };
    const cJSON *id = ck_json_get(request, "id");
    *envelope = (ck_envelope){.id = cJSON_IsString(id) || cJSON_IsNumber(id) || cJSON_IsNull(id) ? id : NULL};
    if (!cJSON_IsObject(request))
        return ck_fail(
            error, CK_ERROR_INVALID_REQUEST,
            "a message is an object with \"jsonrpc\" and \"method\", or a list of one or more of them");
    const cJSON *values[COUNT];
    if (!ck_json_read_fields(request, "", fields, COUNT, values, error)) {
        error->pointer[0] = '\0'; /* pointers are into params */
        return false;
    }
    if (!values[VERSION] || strcmp(values[VERSION]->valuestring, "2.0") != 0)
        return ck_fail(error, CK_ERROR_INVALID_REQUEST, "a request needs \"jsonrpc\": \"2.0\"");
    envelope->method = values[METHOD]->valuestring;
    bool is_empty_list = cJSON_IsArray(values[PARAMS]) && !values[PARAMS]->child;
    envelope->params = is_empty_list ? NULL : values[PARAMS];
    return true;
}

void ck_error_write_json(ck_text *text, const ck_error *error, int code)
{
    ck_text_format(text, "{\"code\":%d,\"message\":", code ? code : ck_error_kind_code(error->kind));
    ck_json_write_string(text, error->message);
    ck_text_format(text, ",\"data\":{\"kind\":\"%s\"", ck_error_kind_name(error->kind));
    if (error->pointer[0]) {
        ck_text_add(text, ",\"pointer\":");
        ck_json_write_string(text, error->pointer);
    }
    if (error->column)
        ck_text_format(text, ",\"column\":%d", error->column);
    ck_text_add(text, "}}");
}
