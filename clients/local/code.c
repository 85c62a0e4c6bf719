/* Facts decide the code, but for a user who has tunings: a tuning also goes by each size's power of two. So
 * such a user's launcher asks again when those change, and loads only a binary that it lacks. */
#include "clients/local/code.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/message.h"
#include "clients/local/fetch.h"

typedef enum {
    BY_FACTS,
    BY_FACTS_AND_SIZES,
    BY_CACHE_KEY, /* these entries own the modules */
} entry_kind;

typedef struct {
    ck_bytes name; /* the kind, the device, and what the kind says */
    ck_loaded_code code;
    bool owns_module;
    bool has_tunings;
} entry;

static int compare_entries(const void *left, const void *right)
{
    const ck_bytes *a = &((const entry *)left)->name;
    const ck_bytes *b = &((const entry *)right)->name;
    return a->bytes == b->bytes ? memcmp(a->data, b->data, a->bytes) : a->bytes < b->bytes ? -1 : 1;
}

static ck_text start_name(entry_kind kind, const ck_local_device *device)
{
    const uintptr_t words[] = {kind, (uintptr_t)device};
    ck_text name = {0};
    ck_text_append(&name, words, sizeof words);
    return name;
}

static ck_text name_call(entry_kind kind, const ck_local_device *device, const ck_binding *binding,
                         bool allows_prepasses)
{
    ck_text name = start_name(kind, device);
    ck_text_append(&name, &allows_prepasses, sizeof allows_prepasses);
    ck_text_append(&name, binding->facts.data, binding->facts.bytes);
    for (int at = 0; kind == BY_FACTS_AND_SIZES && at < binding->tensor_count; at++) {
        uint8_t powers[CK_MAX_RANK] = {0};
        ck_view_size_powers(&binding->tensors[at].view, powers);
        ck_text_append(&name, powers, sizeof powers);
    }
    return name;
}

static const entry *find_entry(cubek_kernel *kernel, const ck_text *name)
{
    pthread_mutex_lock(&kernel->launcher->lock);
    entry **node = tfind(&(entry){.name = {name->data, name->length}}, &kernel->code, compare_entries);
    const entry *found = node ? *node : NULL;
    pthread_mutex_unlock(&kernel->launcher->lock);
    return found;
}

/* Gives an earlier entry of that name, if another thread was first. */
static const entry *add_entry(cubek_kernel *kernel, const ck_text *name, entry added)
{
    ck_arena *arena = &kernel->arena;
    pthread_mutex_lock(&kernel->launcher->lock);
    added.name = (ck_bytes){ck_arena_copy(arena, name->data, name->length), name->length};
    if (added.owns_module) {
        added.code.json = ck_arena_copy(arena, added.code.json, strlen(added.code.json));
        if (added.code.scratch)
            added.code.scratch = ck_arena_copy(arena, added.code.scratch, sizeof *added.code.scratch);
    }
    entry **node = tsearch(ck_arena_copy(arena, &added, sizeof added), &kernel->code, compare_entries);
    if (!node)
        abort();
    const entry *kept = *node;
    pthread_mutex_unlock(&kernel->launcher->lock);
    return kept;
}

static const entry *load(cubek_kernel *kernel, ck_local_device *device, const ck_fetched_code *fetched,
                         cubek_error *error)
{
    CK_AUTO(ck_text) name = start_name(BY_CACHE_KEY, device);
    ck_text_add(&name, fetched->key);
    /* No other thread loads onto the device during the visit, so nothing is loaded twice. */
    CK_AUTO(ck_visit) visit = ck_visit_begin(device, NULL);
    const entry *found = find_entry(kernel, &name);
    if (found)
        return found;
    ck_error cause;
    ck_module *module = visit.device->calls->module_load(visit.device, fetched->binary.data,
                                                         fetched->binary.bytes, fetched->plan, &cause);
    if (!module) {
        ck_error_export(&cause, error);
        return NULL;
    }
    ck_loaded_code code = {device, module, fetched->plan->covered_tensors, fetched->scratch, fetched->json};
    return add_entry(kernel, &name, (entry){.code = code, .owns_module = true});
}

const ck_loaded_code *ck_code_find(cubek_kernel *kernel, const ck_read_call *read, const ck_binding *binding,
                                   bool allows_prepasses, cubek_error *error)
{
    CK_AUTO(ck_text) facts_name = name_call(BY_FACTS, read->device, binding, allows_prepasses);
    const entry *by_facts = find_entry(kernel, &facts_name);
    if (by_facts && !by_facts->has_tunings)
        return &by_facts->code;
    CK_AUTO(ck_text) sizes_name = name_call(BY_FACTS_AND_SIZES, read->device, binding, allows_prepasses);
    const entry *by_sizes = find_entry(kernel, &sizes_name);
    if (by_sizes)
        return &by_sizes->code;

    CK_AUTO(ck_arena) arena = {0};
    ck_fetched_code fetched;
    if (!ck_fetch_code(&arena, kernel, read, binding, allows_prepasses, &fetched, error)) {
        /* A tuning only adds speed, so it is not worth failing for while the daemon is away. */
        return by_facts ? &add_entry(kernel, &sizes_name, (entry){.code = by_facts->code})->code : NULL;
    }
    const entry *loaded = load(kernel, read->device, &fetched, error);
    if (!loaded)
        return NULL;
    entry added = {.code = loaded->code, .has_tunings = fetched.has_tunings};
    if (!by_facts)
        add_entry(kernel, &facts_name, added);
    return &add_entry(kernel, &sizes_name, added)->code;
}

static void unload(void *node)
{
    const entry *kept = node;
    if (!kept->owns_module)
        return;
    CK_AUTO(ck_visit) visit = ck_visit_begin(kept->code.device, NULL);
    visit.device->calls->module_unload(visit.device, kept->code.module);
}

void ck_code_unload_all(cubek_kernel *kernel)
{
    tdestroy(kernel->code, unload);
    kernel->code = NULL;
}
