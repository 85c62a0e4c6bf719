/* The administrator's methods on the cache file. What takes a `cache` runs on a pool thread. */
#include <string.h>

#include "server/kernels/tunings.h"
#include "server/methods/compile.h"
#include "server/methods/methods.h"
#include "server/methods/params.h"

enum {
    PAGE_BYTES = 4 << 20
};

static const char *text_param(const cJSON *params, const char *key)
{
    const cJSON *value = ck_param(params, key);
    return value ? value->valuestring : "";
}

/* Leaves the object open. */
static void write_row(ck_text *text, const ck_cache_row *row)
{
    const char *const fields[][2] = {
        {"{\"key\":", row->key}, {",\"name\":", row->name}, {",\"target\":", row->target}};
    for (size_t at = 0; at < CK_LENGTH(fields); at++) {
        ck_text_add(text, fields[at][0]);
        ck_json_write_string(text, fields[at][1]);
    }
    if (!row->artifact) {
        ck_text_format(text, ",\"bytes\":%zu,\"created\":%lld,\"used\":%lld", row->bytes,
                       (long long)row->created, (long long)row->used);
        return;
    }
    ck_text_format(text, ",\"checksum\":\"%s\",\"artifact\":", row->checksum);
    ck_base64_write_json(text, row->artifact, row->bytes);
}

typedef struct {
    ck_text *text;
    const char *target; /* "" for all */
    int count;
    ck_text next_key;
} page;

static bool add_to_page(const ck_cache_row *row, void *context)
{
    page *listing = context;
    if (*listing->target && strcmp(listing->target, row->target) != 0)
        return true;
    if (listing->text->length > PAGE_BYTES) {
        ck_json_write_string(&listing->next_key, row->key);
        return false;
    }
    ck_text_add(listing->text, listing->count++ ? "," : "");
    write_row(listing->text, row);
    ck_text_add(listing->text, "}");
    return true;
}

static bool write_page(ck_request *request, ck_cache *cache, ck_error *error)
{
    (void)error;
    page listing = {.text = &request->result, .target = text_param(request->params, "target")};
    ck_text_add(listing.text, "{\"kernels\":[");
    ck_cache_each(cache, text_param(request->params, "from"), request->method == &ck_method_cache_export,
                  add_to_page, &listing);
    ck_text_format(listing.text, "]%s%s}", listing.next_key.data ? ",\"next\":" : "",
                   ck_text_string(&listing.next_key));
    ck_text_release(&listing.next_key);
    return true;
}

static bool begin_page(ck_request *request, ck_error *error)
{
    (void)error;
    ck_kernels_record_uses();
    return ck_request_errand(request, write_page, NULL);
}

typedef struct {
    ck_request *request;
    const char *start;
    const char *key;
    int matches;
} search;

static bool note_match(const ck_cache_row *row, void *context)
{
    search *wanted = context;
    if (strncmp(row->key, wanted->start, strlen(wanted->start)) != 0 || ++wanted->matches > 1)
        return false;
    wanted->key = ck_arena_copy(&wanted->request->arena, row->key, strlen(row->key));
    write_row(&wanted->request->result, row);
    return true;
}

static bool show(ck_request *request, ck_cache *cache, ck_error *error)
{
    ck_location at_key = {.pointer = "/key"};
    search wanted = {.request = request, .start = text_param(request->params, "key")};
    unsigned emitted = 0;
    if (!ck_emit_read(request->params, &emitted, error))
        return false;
    ck_cache_each(cache, wanted.start, false, note_match, &wanted);
    if (wanted.matches > 1)
        return ck_fail_at(error, CK_ERROR_INVALID_ARGUMENT, at_key,
                          "several keys start with '%s'; give more of it", wanted.start);
    CK_AUTO(ck_text) packed = {0};
    ck_artifact artifact;
    if (!wanted.key || !ck_cache_get(cache, wanted.key, &packed) ||
        !ck_artifact_read((ck_bytes){packed.data, packed.length}, &artifact))
        return ck_fail_at(error, CK_ERROR_NOT_FOUND, at_key,
                          "the cache has no sound kernel whose key starts with '%.64s'", wanted.start);
    ck_text_add(&request->result, ",");
    ck_emit_write_json(&request->result, &artifact, emitted);
    ck_text_add(&request->result, "}");
    return true;
}

static bool begin_show(ck_request *request, ck_error *error)
{
    (void)error;
    ck_kernels_record_uses();
    return ck_request_errand(request, show, NULL);
}

static bool verify(ck_request *request, ck_cache *cache, ck_error *error)
{
    (void)error;
    int64_t sound = 0;
    int64_t damaged = 0;
    ck_cache_verify(cache, &sound, &damaged);
    ck_text_format(&request->result, "{\"sound\":%lld,\"damaged\":%lld}", (long long)sound,
                   (long long)damaged);
    return true;
}

static bool begin_verify(ck_request *request, ck_error *error)
{
    (void)error;
    return ck_request_errand(request, verify, NULL);
}

static bool refuse_writing(const ck_cache *cache, ck_error *error)
{
    const char *problem = ck_cache_problem(cache);
    return ck_fail(error, CK_ERROR_LIMIT, "the cache cannot be written: %s",
                   *problem ? problem : "one kernel is larger than the limit cache_bytes");
}

static bool clear(ck_request *request, ck_cache *cache, ck_error *error)
{
    int64_t removed = 0;
    if (!ck_cache_clear(cache, &removed))
        return refuse_writing(cache, error);
    ck_text_format(&request->result, "{\"removed\":%lld}", (long long)removed);
    return true;
}

static bool forget(ck_request *request, ck_error *error)
{
    (void)request;
    (void)error;
    ck_kernels_forget();
    ck_tunings_forget();
    return true;
}

static bool begin_clear(ck_request *request, ck_error *error)
{
    (void)error;
    return ck_request_errand(request, clear, forget);
}

static bool read_row(ck_arena *arena, const cJSON *entry, ck_cache_row *row, ck_error *error)
{
    const ck_json_field *fields =
        CK_FIELDS(CK_REQUIRED("key", cJSON_String), CK_OPTIONAL("name", cJSON_String),
                  CK_REQUIRED("target", cJSON_String), CK_REQUIRED("checksum", cJSON_String),
                  CK_REQUIRED("artifact", cJSON_String));
    if (!ck_params_check(entry, fields, error))
        return false;
    const char *key = text_param(entry, "key");
    ck_bytes packed;
    ck_artifact artifact;
    if (!ck_base64_read(arena, text_param(entry, "artifact"), &packed) ||
        strcmp(ck_cache_checksum(key, packed.data, packed.bytes).hex, text_param(entry, "checksum")) != 0 ||
        !ck_artifact_read(packed, &artifact))
        return ck_fail(error, CK_ERROR_INVALID_ARGUMENT,
                       "the kernel %.12s is damaged: it does not match its checksum; nothing was imported",
                       key);
    *row = (ck_cache_row){.key = key,
                          .name = text_param(entry, "name"),
                          .target = text_param(entry, "target"),
                          .artifact = packed.data,
                          .bytes = packed.bytes};
    return true;
}

/* With a null cache it only checks. */
static bool import_rows(ck_request *request, ck_cache *cache, ck_error *error)
{
    int count = 0;
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, ck_param(request->params, "kernels")) {
        CK_AUTO(ck_arena) arena = {0};
        ck_cache_row row;
        if (!read_row(&arena, entry, &row, error)) {
            request->pointer_prefix = ck_arena_format(&request->arena, "/kernels/%d", count);
            return false;
        }
        if (cache && !ck_cache_put(cache, &row))
            return refuse_writing(cache, error);
        count++;
    }
    if (cache)
        ck_text_format(&request->result, "{\"imported\":%d}", count);
    return true;
}

static bool import(ck_request *request, ck_cache *cache, ck_error *error)
{
    return import_rows(request, NULL, error) && import_rows(request, cache, error);
}

static bool begin_import(ck_request *request, ck_error *error)
{
    (void)error;
    return ck_request_errand(request, import, NULL);
}

#define PAGE_FIELDS CK_FIELDS(CK_OPTIONAL("from", cJSON_String), CK_OPTIONAL("target", cJSON_String))
#define ADMINISTRATIVE(id, first_stage, its_fields) \
    const ck_method ck_method_cache_##id = {        \
        .name = "cache." #id, .begin = first_stage, .fields = its_fields, .is_administrative = true}

ADMINISTRATIVE(list, begin_page, PAGE_FIELDS);
ADMINISTRATIVE(export, begin_page, PAGE_FIELDS);
ADMINISTRATIVE(show, begin_show,
               CK_FIELDS(CK_REQUIRED("key", cJSON_String), CK_OPTIONAL("emit", cJSON_Array | cJSON_String)));
ADMINISTRATIVE(verify, begin_verify, CK_NO_FIELDS);
ADMINISTRATIVE(clear, begin_clear, CK_NO_FIELDS);
ADMINISTRATIVE(import, begin_import, CK_FIELDS(CK_REQUIRED("kernels", cJSON_Array)));
