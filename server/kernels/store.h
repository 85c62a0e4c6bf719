/* The cache file, as the loop uses it: errands run on a pool thread, one at a time, in the order given. */
#pragma once

#include "cache/cache.h"

/* Blocks. With a null path nothing outlives the process. */
bool ck_store_open(const char *path, ck_error *error);

/* Runs `work` with the cache, then `done`, which may be NULL, on the loop. */
void ck_store_errand(void (*work)(ck_cache *cache, void *context), void (*done)(void *context),
                     void *context);

/* As of the last errand. Both are "" for none. */
const char *ck_store_path(void);
const char *ck_store_problem(void);

/* There must be no errand left. */
void ck_store_close(void);
