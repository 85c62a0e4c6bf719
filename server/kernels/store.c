#include "server/kernels/store.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/io/task.h"
#include "server/limits.h"
#include "server/registry.h"

typedef struct errand {
    void (*work)(ck_cache *cache, void *context);
    void (*done)(void *context);
    void *context;
    TAILQ_ENTRY(errand) link;
} errand;

static TAILQ_HEAD(, errand) errands = TAILQ_HEAD_INITIALIZER(errands); /* the first is running */
static ck_cache *the_cache;
static const char *the_path;
static char problem[256];

static void note_problem(void)
{
    snprintf(problem, sizeof problem, "%s", ck_cache_problem(the_cache));
}

bool ck_store_open(const char *path, ck_error *error)
{
    the_cache = ck_cache_open(path, ck_limits.cache_bytes, error);
    if (!the_cache)
        return false;
    the_path = path;
    note_problem();
    return true;
}

static void run_errand(void *context)
{
    const errand *running = context;
    running->work(the_cache, running->context);
}

static void on_errand_done(void *context)
{
    errand *finished = context;
    if (the_cache)
        note_problem();
    TAILQ_REMOVE(&errands, finished, link);
    if (!TAILQ_EMPTY(&errands))
        ck_offload(run_errand, on_errand_done, TAILQ_FIRST(&errands));
    if (finished->done)
        finished->done(finished->context);
    free(finished);
}

void ck_store_errand(void (*work)(ck_cache *cache, void *context), void (*done)(void *context), void *context)
{
    errand *added = ck_allocate(sizeof *added);
    *added = (errand){.work = work, .done = done, .context = context};
    if (TAILQ_EMPTY(&errands))
        ck_offload(run_errand, on_errand_done, added);
    TAILQ_INSERT_TAIL(&errands, added, link);
}

const char *ck_store_path(void)
{
    return the_path ? the_path : "";
}

const char *ck_store_problem(void)
{
    return problem;
}

void ck_store_close(void)
{
    if (the_cache)
        ck_cache_close(the_cache);
    the_cache = NULL;
}
