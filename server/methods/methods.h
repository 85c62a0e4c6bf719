/* The protocol's methods. */
#pragma once

#include "server/methods/request.h"

#define CK_METHODS(X)                                                                                      \
    X(launch), X(run), X(replay), X(put), X(get), X(free), X(sync), X(alloc), X(copy), X(buffers),         \
        X(prepare), X(record), X(compile), X(load), X(bench), X(tune), X(show), X(info), X(kernels),       \
        X(stats), X(stop), X(cache_list), X(cache_show), X(cache_verify), X(cache_clear), X(cache_export), \
        X(cache_import)

#define CK_AS_METHOD_NAME(id) ck_method_##id
extern const ck_method CK_METHODS(CK_AS_METHOD_NAME);

/* NULL, as `not_found`. */
const ck_method *ck_method_find(const char *name, ck_error *error);

/* A method's fields, each {key, types, is_required}. */
#define CK_FIELDS(...) ((const ck_json_field[]){__VA_ARGS__, {0}})
#define CK_NO_FIELDS ((const ck_json_field[]){{0}})
#define CK_OPTIONAL(key, types) \
    {                           \
        key, types, false       \
    }
#define CK_REQUIRED(key, types) \
    {                           \
        key, types, true        \
    }

/* The params that say which kernel to call, and on what. */
#define CK_CALL_FIELDS CK_REQUIRED("kernel", cJSON_String | cJSON_Object), CK_CALL_OPTIONS
#define CK_CALL_OPTIONS CK_BINDING_OPTIONS, CK_OPTIONAL("device", cJSON_String)
#define CK_BINDING_OPTIONS                                                           \
    CK_OPTIONAL("args", cJSON_Object), CK_OPTIONAL("types", cJSON_Object),           \
        CK_OPTIONAL("comptime", cJSON_Object), CK_OPTIONAL("schedule", CK_JSON_ANY), \
        CK_OPTIONAL("outputs", cJSON_Array)
#define CK_ANY_BUFFER (cJSON_Number | cJSON_String | cJSON_Object)
#define CK_TIMEOUT_FIELD CK_OPTIONAL("timeout_ms", cJSON_Number)
#define CK_REPLY_FIELD CK_OPTIONAL("reply", cJSON_String)
#define CK_HANDLE_FIELD CK_REQUIRED("handle", cJSON_Number | cJSON_String)
