/* The threads of the CPU device. One thread at a time calls these, and takes its share of the work.
 * A forked child may go on using a pool, which starts new threads there. */
#pragma once

#include "base/error.h"
#include "codegen/plan.h"

typedef struct ck_cpu_pool ck_cpu_pool;

typedef struct {
    ck_cpu_entry *entry;
    const uint64_t *parameters;
    int64_t cubes;
    int64_t cycles; /* a guess at all the work, which decides whether other threads are worth waking */
    size_t workspace_bytes;
} ck_cpu_job;

/* Calls `work` on each of at most so many threads, and returns when they all have. */
typedef void ck_cpu_team(void (*work)(void *), void *data, unsigned threads, unsigned flags);

/* `threads` counts the caller. The others start with the first job that needs them, or are the team's if that
 * is not NULL. Gives NULL without memory. */
ck_cpu_pool *ck_cpu_pool_create(int threads, ck_cpu_team *team);
void ck_cpu_pool_destroy(ck_cpu_pool *pool);

/* Returns when every cube has run once. Fails, with nothing run, if the workspaces cannot be had. */
bool ck_cpu_pool_run(ck_cpu_pool *pool, const ck_cpu_job *job, ck_error *error);
