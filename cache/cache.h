/* Compiled kernels and tuning results in one sqlite file. Calls block, and one thread makes them at a time.
 *
 * The cache is only ever a saving. A damaged row is a miss; a damaged file is set aside as FILE.damaged and
 * begun again; a file that cannot be written is only read; and one that cannot be used is left as it is. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "cache/key.h"

typedef struct ck_cache ck_cache;

typedef struct {
    const char *key;
    const char *name; /* for people */
    const char *target;
    const void *artifact;
    size_t bytes;
    /* These are filled in when a row is read. Times are in seconds since 1970. */
    const char *checksum;
    int64_t created;
    int64_t used;
} ck_cache_row;

/* With a null path it lives in memory. Fails only when another daemon has the file. */
ck_cache *ck_cache_open(const char *path, int64_t most_bytes, ck_error *error);
void ck_cache_close(ck_cache *cache);

/* Why the file is not being written, or "" while it is. */
const char *ck_cache_problem(const ck_cache *cache);

ck_key ck_cache_checksum(const char *key, const void *data, size_t bytes);

/* Appends the artifact, and marks the row as used. */
bool ck_cache_get(ck_cache *cache, const char *key, ck_text *artifact);
void ck_cache_touch(ck_cache *cache, const char *key);

/* Evicts the least recently used rows to make room. */
bool ck_cache_put(ck_cache *cache, const ck_cache_row *row);

/* Visits the rows whose key is not before `first_key`, in order, until the visitor gives false. With
 * `wants_artifacts`, damaged rows are left out. The visitor may not call the cache. */
typedef bool ck_cache_visitor(const ck_cache_row *row, void *context);
void ck_cache_each(ck_cache *cache, const char *first_key, bool wants_artifacts, ck_cache_visitor *visit,
                   void *context);

/* Checks the file and every row, and removes what is damaged. */
void ck_cache_verify(ck_cache *cache, int64_t *sound_rows, int64_t *damaged_rows);

/* Removes kernels and tuning results. */
bool ck_cache_clear(ck_cache *cache, int64_t *removed_rows);

typedef void ck_tuning_visitor(int64_t user, const char *key, const char *schedule, void *context);
bool ck_cache_put_tuning(ck_cache *cache, int64_t user, const char *key, const char *schedule);
void ck_cache_each_tuning(ck_cache *cache, ck_tuning_visitor *visit, void *context);
