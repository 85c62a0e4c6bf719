#include "clients/local/fetch.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "clients/c/discovery.h"
#include "clients/c/message.h"

#define SERVICE_USER "cubekd"

extern const char ck_generator_digest[];

const char *cubek_generator(void)
{
    return ck_generator_digest;
}

static bool is_trusted(uid_t user)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];
    return user == 0 || user == geteuid() ||
           (getpwnam_r(SERVICE_USER, &entry, strings, sizeof strings, &found) == 0 && found &&
            found->pw_uid == user);
}

static bool check_trust(const cubek_connection *connection, cubek_error *error)
{
    uid_t user = ck_connection_peer_user(connection);
    if (is_trusted(user))
        return true;
    ck_error cause;
    ck_error_set(
        &cause, CK_ERROR_DENIED, (ck_location){0},
        "the daemon on %s belongs to user %u. Its machine code would run in this process, so it must "
        "belong to root, to '" SERVICE_USER "' or to you; start your own, and name it in CUBEK_SOCKET",
        ck_connection_path(connection), user);
    return ck_error_export(&cause, error);
}

static void write_key(ck_text *text, const char *key)
{
    ck_json_separate(text);
    ck_json_write_string(text, key);
    ck_text_add(text, ":");
}

static void write_arguments(ck_text *text, const ck_call *call)
{
    ck_text_add(text, ",\"args\":{");
    const cJSON *scalar = NULL;
    cJSON_ArrayForEach (scalar, ck_json_get(call->params, "args")) {
        write_key(text, scalar->string);
        ck_json_write(text, scalar);
    }
    for (int at = 0; at < call->tensor_count; at++) {
        write_key(text, call->tensors[at].name);
        ck_text_add(text, "{");
        ck_view_write_json(text, &call->tensors[at].view);
        ck_text_add(text, "}");
    }
    ck_text_add(text, "},\"storages\":{");
    for (int at = 0; at < call->tensor_count; at++) {
        if (!call->tensors[at].storage)
            continue;
        write_key(text, call->tensors[at].name);
        ck_text_format(text, "%" PRIu64, call->tensors[at].storage);
    }
    ck_text_add(text, "}");
}

static void write_params(ck_text *text, const cubek_kernel *kernel, const ck_read_call *read,
                         bool allows_prepasses)
{
    const ck_device_info *info = &read->device->info;
    ck_text_format(
        text,
        "{\"generator\":\"%s\",\"target\":\"%s\",\"cores\":%d,\"simulated\":%s,\"prepasses\":%s,\"model\":",
        ck_generator_digest, info->target, info->cores,
        info->toolchain == CK_TOOLCHAIN_SIMULATOR ? "true" : "false", allows_prepasses ? "true" : "false");
    ck_json_write_string(text, info->name);
    ck_text_format(text, ",\"kernel\":%s", kernel->json);
    write_arguments(text, &read->call);
    for (const cJSON *param = read->params->child; param; param = param->next) {
        if (strcmp(param->string, "args") == 0)
            continue;
        write_key(text, param->string);
        ck_json_write(text, param);
    }
    ck_text_add(text, "}");
}

static cubek_reply *ask(const cubek_launcher *launcher, const char *params, cubek_error *error)
{
    bool is_absent = false;
    cubek_connection *connection =
        ck_connect_to_running(launcher->socket, launcher->timeout_seconds, &is_absent, error);
    if (!connection)
        return NULL;
    cubek_reply *reply =
        check_trust(connection, error) ? cubek_call(connection, "load", params, NULL, 0, error) : NULL;
    if (!reply && strstr(error->message, "there is no method 'load'")) {
        ck_error cause;
        ck_error_set(&cause, CK_ERROR_UNSUPPORTED, (ck_location){0},
                     "the daemon on %s is too old to hand out kernels; restart it from this client's package",
                     ck_connection_path(connection));
        ck_error_export(&cause, error);
    }
    cubek_disconnect(connection);
    return reply;
}

static ck_bytes read_bytes(ck_arena *arena, const cJSON *result, const char *key)
{
    const char *base64 = cJSON_GetStringValue(ck_json_get(result, key));
    ck_bytes bytes = {0};
    return base64 && ck_base64_read(arena, base64, &bytes) ? bytes : (ck_bytes){0};
}

static const char *describe_load(ck_arena *arena, const cJSON *result, const ck_device_info *info)
{
    static const char *const keys[] = {"key", "cache", "report"};
    CK_AUTO(ck_text) text = {0};
    ck_text_format(&text, "{\"device\":\"%s\"", info->id);
    for (size_t at = 0; at < CK_LENGTH(keys); at++) {
        if (!ck_json_get(result, keys[at]))
            continue;
        write_key(&text, keys[at]);
        ck_json_write(&text, ck_json_get(result, keys[at]));
    }
    return ck_arena_format(arena, "%s}", text.data);
}

/* Code that was made for other facts would read or write the wrong memory. */
static bool read_result(ck_arena *arena, const cJSON *result, const ck_binding *binding,
                        ck_fetched_code *code)
{
    ck_bytes facts = read_bytes(arena, result, "facts");
    ck_bytes plan = read_bytes(arena, result, "plan");
    ck_bytes scratch = read_bytes(arena, result, "scratch_plan");
    const char *key = cJSON_GetStringValue(ck_json_get(result, "key"));
    *code = (ck_fetched_code){.plan = plan.data,
                              .scratch = scratch.data,
                              .binary = read_bytes(arena, result, "binary"),
                              .key = key ? ck_arena_copy(arena, key, strlen(key)) : NULL,
                              .has_tunings = cJSON_IsTrue(ck_json_get(result, "has_tunings"))};
    return key && code->binary.data && facts.data && facts.bytes == binding->facts.bytes &&
           memcmp(facts.data, binding->facts.data, facts.bytes) == 0 && plan.bytes >= sizeof(ck_plan) &&
           plan.bytes == ck_plan_bytes(code->plan) &&
           (!scratch.data || scratch.bytes == sizeof(ck_scratch_plan)) &&
           code->plan->word_count == binding->word_count + (scratch.data ? CK_SCRATCH_WORDS : 0);
}

bool ck_fetch_code(ck_arena *arena, const cubek_kernel *kernel, const ck_read_call *read,
                   const ck_binding *binding, bool allows_prepasses, ck_fetched_code *code,
                   cubek_error *error)
{
    CK_AUTO(ck_text) params = {0};
    write_params(&params, kernel, read, allows_prepasses);
    cubek_reply *reply = ask(kernel->launcher, params.data, error);
    if (!reply)
        return false;
    ck_error cause;
    const char *text = cubek_reply_json(reply);
    cJSON *result = ck_json_parse(text, strlen(text), NULL, &cause);
    cubek_reply_free(reply);
    bool is_read = read_result(arena, result, binding, code);
    if (is_read)
        code->json = describe_load(arena, result, &read->device->info);
    cJSON_Delete(result);
    if (is_read)
        return true;
    ck_error_set(&cause, CK_ERROR_INTERNAL, (ck_location){0},
                 "the daemon's plan does not fit the call as this client bound it");
    return ck_error_export(&cause, error);
}
