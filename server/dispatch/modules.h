/* Which kernels a device's worker has loaded, and in which slots. A zeroed set is empty. */
#pragma once

#include <sys/queue.h>

#include "cache/key.h"
#include "server/registry.h"

typedef struct {
    ck_registry by_key;
    TAILQ_HEAD(, ck_loaded_module) by_use; /* the least recently used first; unset while the table is empty */
} ck_modules;

/* The slot, or -1. It counts as a use. */
int64_t ck_modules_find(ck_modules *modules, const char *key);

/* Empties a slot for the next load: a new one, unless there are `most` already. */
int64_t ck_modules_vacate(ck_modules *modules, int64_t most);

/* Says that the slot last vacated now holds this kernel. */
void ck_modules_fill(ck_modules *modules, const ck_key *key);

void ck_modules_clear(ck_modules *modules);
