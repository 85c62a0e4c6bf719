#include "server/kernels/tunings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/bind/facts.h"
#include "codegen/released.h"
#include "server/kernels/store.h"
#include "server/limits.h"

/* In the cache file this leads each key, but for those of release 0.1.0. */
#define KEY_PREFIX "2:"

typedef struct {
    char *key;
    cJSON *winner; /* NULL once it is set aside */
    ck_charge charge;
} tuning;

static uint64_t version;

uint64_t ck_tunings_version(void)
{
    return version;
}

ck_key ck_tuning_key(const ck_key *digest, const ck_binding *binding, const ck_listed_device *device)
{
    ck_hasher hasher;
    ck_hasher_start(&hasher);
    ck_hasher_add_string(&hasher, digest->hex);
    ck_hasher_add_string(&hasher, device->info.name);
    ck_hasher_add_string(&hasher, device->info.target);
    ck_hasher_add(&hasher, binding->facts.data, binding->facts.bytes);
    for (int at = 0; at < binding->tensor_count; at++) {
        const ck_view *view = &binding->tensors[at].view;
        uint8_t powers[CK_MAX_RANK] = {0};
        ck_view_size_powers(view, powers);
        ck_hasher_add(&hasher, powers, (size_t)view->rank);
    }
    return ck_hasher_finish(&hasher);
}

ck_facts ck_tuning_narrow(ck_arena *arena, const ck_description *description, ck_facts facts,
                          const cJSON *winner)
{
    bool is_index = cJSON_IsNumber(winner) && winner->valueint >= 0 && winner->valueint < CK_MAX_ALTERNATIVES;
    uint32_t chosen = is_index ? UINT32_C(1) << winner->valueint : 0;
    ck_launch_facts decoded = ck_facts_decode(arena, description, facts);
    for (int at = 0; at < decoded.passes.count; at++) {
        ck_pass_facts *pass = &decoded.passes.running[at];
        if ((pass->alternatives & chosen) != chosen)
            continue;
        pass->schedule_count -= __builtin_popcount(pass->alternatives & ~chosen);
        pass->alternatives = chosen;
    }
    return ck_facts_encode(arena, description, &decoded);
}

uint32_t ck_tuning_alternatives(ck_facts facts)
{
    ck_pass_list passes = ck_facts_decode_passes(facts);
    uint32_t alternatives = 0;
    for (int at = 0; at < passes.count; at++)
        alternatives |= passes.running[at].alternatives;
    return alternatives;
}

static tuning *find(const ck_registry *tunings, const char *key)
{
    char **found = ck_registry_find(tunings, key);
    return found ? CK_CONTAINER(found, tuning, key) : NULL;
}

/* The release's lists of schedules are not today's. An index becomes that of the same schedule, or the
 * schedule itself if that is no longer offered for this call. */
static const cJSON *translate_index(ck_arena *arena, const ck_known_description *description, tuning *kept,
                                    ck_facts released_facts, ck_facts facts)
{
    const char *text = ck_listed_schedule_text(description->released, released_facts, kept->winner->valueint);
    if (!text)
        return NULL;
    int index = ck_listed_schedule_find(description->parsed, facts, text, kept->winner->valueint);
    if (index >= 0) {
        cJSON number = {.type = cJSON_Number, .valueint = index, .valuedouble = index};
        return ck_arena_copy(arena, &number, sizeof number);
    }
    ck_error unused;
    cJSON_Delete(kept->winner);
    return kept->winner = ck_json_parse(text, strlen(text), NULL, &unused);
}

const cJSON *ck_tuning_find(ck_arena *arena, const ck_user *user, const ck_known_description *description,
                            const ck_call *call, const ck_binding *binding, const ck_listed_device *device,
                            ck_key *key)
{
    if (user->tunings.count > 0) {
        *key = ck_tuning_key(&description->digest, binding, device);
        const tuning *kept = find(&user->tunings, key->hex);
        if (kept)
            return kept->winner;
    }
    ck_binding released;
    if (user->released_tunings.count == 0 || !description->released ||
        !ck_released_bind(arena, description->released, call, &released))
        return NULL;
    *key = ck_tuning_key(&description->released_digest, &released, device);
    tuning *kept = find(&user->released_tunings, key->hex);
    if (kept && cJSON_IsNumber(kept->winner))
        return translate_index(arena, description, kept, released.facts, binding->facts);
    return kept ? kept->winner : NULL;
}

void ck_tuning_set_aside(ck_user *user, const ck_key *key)
{
    tuning *kept = find(&user->tunings, key->hex);
    if (!kept)
        kept = find(&user->released_tunings, key->hex);
    if (!kept)
        return;
    cJSON_Delete(kept->winner);
    kept->winner = NULL;
    version++;
}

static bool keep(ck_user *user, ck_registry *tunings, const char *key, const char *winner)
{
    ck_error unused;
    ck_json_survey survey;
    ck_json_take_survey(winner, strlen(winner), NULL, &survey, &unused);
    int64_t bytes =
        2 * ((int64_t)(sizeof(tuning) + sizeof(ck_key)) + survey.tree_bytes); /* with malloc's own */
    tuning *kept = find(tunings, key);
    if ((!kept && tunings->count >= ck_limits.user_tunings) ||
        !ck_account_has_room(&user->account, CK_STATE_BYTES, bytes, "a tuning", &unused))
        return false;
    if (!kept) {
        kept = ck_allocate(sizeof *kept);
        kept->key = ck_duplicate(key);
        kept->charge.account = &user->account;
        ck_registry_add(tunings, &kept->key);
    }
    ck_charge_set(&kept->charge, CK_STATE_BYTES, bytes);
    cJSON_Delete(kept->winner);
    kept->winner = ck_json_parse(winner, strlen(winner), NULL, &unused);
    version++;
    return true;
}

/* Rows cross between threads as sections: a user, a key and a winner. */
static void put_row(int64_t user, const char *key, const char *winner, void *context)
{
    ck_wire_put(context, &user, sizeof user);
    ck_wire_put_string(context, key);
    ck_wire_put_string(context, winner);
}

static void each_row(const ck_text *rows, ck_tuning_visitor *visit, void *context)
{
    for (ck_bytes rest = {rows->data, rows->length}; rest.bytes > 0;) {
        int64_t user = *CK_WIRE_TAKE(&rest, int64_t);
        const char *key = ck_wire_take(&rest).data;
        visit(user, key, ck_wire_take(&rest).data, context);
    }
}

static void free_rows(void *context)
{
    ck_text_release(context);
    free(context);
}

static void write_row(int64_t user, const char *key, const char *winner, void *context)
{
    ck_cache_put_tuning(context, user, key, winner);
}

static void write_rows(ck_cache *cache, void *context)
{
    each_row(context, write_row, cache);
}

bool ck_tuning_remember(ck_user *user, const ck_key *key, const char *winner)
{
    if (!keep(user, &user->tunings, key->hex, winner))
        return false;
    ck_text *rows = ck_allocate(sizeof *rows);
    char stored_key[sizeof KEY_PREFIX + sizeof key->hex];
    snprintf(stored_key, sizeof stored_key, KEY_PREFIX "%s", key->hex);
    put_row(user->id, stored_key, winner, rows);
    ck_store_errand(write_rows, free_rows, rows);
    return true;
}

static void (*on_loaded)(void);

static void read_rows(ck_cache *cache, void *context)
{
    ck_cache_each_tuning(cache, put_row, context);
}

static void keep_row(int64_t id, const char *key, const char *winner, void *context)
{
    (void)context;
    ck_user *user = ck_user_of((uid_t)id);
    if (strncmp(key, KEY_PREFIX, strlen(KEY_PREFIX)) == 0)
        keep(user, &user->tunings, key + strlen(KEY_PREFIX), winner);
    else if (keep(user, &user->released_tunings, key, winner))
        ck_descriptions_want_released();
}

static void keep_rows(void *context)
{
    each_row(context, keep_row, NULL);
    free_rows(context);
    on_loaded();
}

void ck_tunings_load(void (*done)(void))
{
    on_loaded = done;
    ck_store_errand(read_rows, keep_rows, ck_allocate(sizeof(ck_text)));
}

static void forget_all(ck_registry *tunings)
{
    for (char **key; (key = ck_registry_any(tunings));) {
        tuning *kept = CK_CONTAINER(key, tuning, key);
        ck_registry_remove(tunings, key);
        cJSON_Delete(kept->winner);
        ck_charge_release(&kept->charge);
        free(kept->key);
        free(kept);
    }
}

void ck_tunings_forget(void)
{
    version++;
    for (ck_user *user = NULL; (user = ck_user_next(user));) {
        forget_all(&user->tunings);
        forget_all(&user->released_tunings);
    }
}
