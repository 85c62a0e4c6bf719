#include "server/dispatch/modules.h"

#include <stdlib.h>
#include <string.h>

/* A vacant slot has the empty key. There is at most one, and it is first in the order of use. */
typedef struct ck_loaded_module {
    char *table_key;
    ck_key key;
    int64_t slot;
    TAILQ_ENTRY(ck_loaded_module) link;
} module;

static void mark_used(ck_modules *modules, module *used)
{
    TAILQ_REMOVE(&modules->by_use, used, link);
    TAILQ_INSERT_TAIL(&modules->by_use, used, link);
}

static void set_key(ck_modules *modules, module *changed, const ck_key *key)
{
    ck_registry_remove(&modules->by_key, &changed->table_key);
    changed->key = *key;
    ck_registry_add(&modules->by_key, &changed->table_key);
}

int64_t ck_modules_find(ck_modules *modules, const char *key)
{
    char **found = ck_registry_find(&modules->by_key, key);
    if (!found)
        return -1;
    module *loaded = CK_CONTAINER(found, module, table_key);
    mark_used(modules, loaded);
    return loaded->slot;
}

int64_t ck_modules_vacate(ck_modules *modules, int64_t most)
{
    if (modules->by_key.count == 0)
        TAILQ_INIT(&modules->by_use);
    module *oldest = TAILQ_FIRST(&modules->by_use);
    if (oldest && (!oldest->key.hex[0] || modules->by_key.count >= most)) {
        set_key(modules, oldest, &(ck_key){{0}});
        return oldest->slot;
    }
    module *added = ck_allocate(sizeof *added);
    *added = (module){.table_key = added->key.hex, .slot = modules->by_key.count};
    ck_registry_add(&modules->by_key, &added->table_key);
    TAILQ_INSERT_HEAD(&modules->by_use, added, link);
    return added->slot;
}

void ck_modules_fill(ck_modules *modules, const ck_key *key)
{
    module *vacant = TAILQ_FIRST(&modules->by_use);
    set_key(modules, vacant, key);
    mark_used(modules, vacant);
}

void ck_modules_clear(ck_modules *modules)
{
    for (char **key; (key = ck_registry_any(&modules->by_key));) {
        ck_registry_remove(&modules->by_key, key);
        free(CK_CONTAINER(key, module, table_key));
    }
}
