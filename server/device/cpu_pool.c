/* The caller opens a job, takes chunks of it like any other thread, and closes it when none is left. It then
 * waits only for the threads that joined in time, so one that wakes late delays nobody. */
#include "server/device/cpu_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum {
    WORKSPACE_ALIGNMENT = 4096,
    CYCLES_WORTH_A_THREAD = 40000, /* about what waking one costs */
    LEAST_CHUNK_CYCLES = 4000,     /* well above the cost of taking a chunk */
    CHUNKS_A_THREAD = 4,           /* of what is left, so that chunks shrink towards the end */
    SPIN_NANOSECONDS = 50000,      /* long enough to bridge the passes of a launch */
};

typedef struct {
    ck_cpu_pool *pool;
    pthread_t thread;
    void *workspace;
    size_t workspace_bytes;
} member;

struct ck_cpu_pool {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    pthread_cond_t finished;

    /* Changed only under the lock. The atomic ones are also watched without it. */
    const ck_cpu_job *job; /* NULL when closed */
    int places;            /* for threads that may still join */
    bool is_stopping;
    atomic_uint generation;
    atomic_uint working;

    _Atomic int64_t next_cube;
    int started; /* the caller is member 0 */
    int capacity;
    member members[];
};

static int64_t now_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Gives up after a short while, so the caller must check again under the lock. It yields, since a job's end
 * is just when the daemon's loop needs a core to send the reply. */
static void spin_until(const atomic_uint *word, unsigned value)
{
    int64_t deadline = now_nanoseconds() + SPIN_NANOSECONDS;
    while (atomic_load(word) != value && now_nanoseconds() < deadline)
        sched_yield();
}

static void take_chunks(const member *self, const ck_cpu_job *job)
{
    ck_cpu_pool *pool = self->pool;
    int64_t least = ck_divide_up(LEAST_CHUNK_CYCLES, ck_max(1, job->cycles / job->cubes));
    int64_t first = atomic_load(&pool->next_cube);
    while (first < job->cubes) {
        int64_t left = job->cubes - first;
        int64_t end = first + ck_min(left, ck_max(least, left / pool->capacity / CHUNKS_A_THREAD));
        if (atomic_compare_exchange_weak(&pool->next_cube, &first, end)) {
            job->entry(job->parameters, first, end, self->workspace);
            first = atomic_load(&pool->next_cube);
        }
    }
}

/* Called and left with the lock held. */
static void join_job(const member *self)
{
    ck_cpu_pool *pool = self->pool;
    const ck_cpu_job *job = pool->job;
    pool->places--;
    pool->working++;
    pthread_mutex_unlock(&pool->lock);
    take_chunks(self, job);
    pthread_mutex_lock(&pool->lock);
    if (--pool->working == 0)
        pthread_cond_signal(&pool->finished);
}

static void *serve(void *argument)
{
    const member *self = argument;
    ck_cpu_pool *pool = self->pool;
    unsigned seen = 0;
    for (;;) {
        pthread_mutex_lock(&pool->lock);
        while (pool->generation == seen && !pool->is_stopping)
            pthread_cond_wait(&pool->opened, &pool->lock);
        seen = pool->generation;
        if (pool->job && pool->places > 0)
            join_job(self);
        bool is_stopping = pool->is_stopping;
        pthread_mutex_unlock(&pool->lock);
        if (is_stopping)
            return NULL;
        spin_until(&pool->generation, seen + 1);
    }
}

/* A thread that the system refuses only costs speed. Signals stay with the thread that owns the process. */
static void start_threads(ck_cpu_pool *pool, int wanted)
{
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    while (pool->started < wanted) {
        member *next = &pool->members[pool->started];
        if (pthread_create(&next->thread, NULL, serve, next) != 0)
            break;
        pool->started++;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static bool reserve_workspace(member *owner, size_t bytes, ck_error *error)
{
    if (bytes <= owner->workspace_bytes)
        return true;
    void *workspace = NULL;
    if (posix_memalign(&workspace, WORKSPACE_ALIGNMENT, bytes) != 0)
        return ck_fail(error, CK_ERROR_LIMIT, "out of memory for a thread's %zu bytes of tiles", bytes);
    free(owner->workspace);
    owner->workspace = workspace;
    owner->workspace_bytes = bytes;
    return true;
}

static void share(ck_cpu_pool *pool, const ck_cpu_job *job, int threads)
{
    pthread_mutex_lock(&pool->lock);
    pool->job = job;
    pool->places = threads - 1;
    pool->next_cube = 0;
    pool->generation++;
    pthread_mutex_unlock(&pool->lock);
    if (threads >= pool->started) {
        pthread_cond_broadcast(&pool->opened);
    } else {
        for (int woken = 1; woken < threads; woken++)
            pthread_cond_signal(&pool->opened);
    }

    take_chunks(&pool->members[0], job);

    spin_until(&pool->working, 0);
    pthread_mutex_lock(&pool->lock);
    pool->job = NULL;
    while (pool->working > 0)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

bool ck_cpu_pool_run(ck_cpu_pool *pool, const ck_cpu_job *job, ck_error *error)
{
    if (job->cubes <= 0)
        return true;
    int threads = (int)ck_min(ck_min(pool->capacity, job->cubes), job->cycles / CYCLES_WORTH_A_THREAD);
    if (threads > pool->started)
        start_threads(pool, threads);
    bool is_shared = threads > 1 && pool->started > 1;
    for (int at = 0; at < (is_shared ? pool->started : 1); at++) {
        if (!reserve_workspace(&pool->members[at], job->workspace_bytes, error))
            return false;
    }
    if (is_shared)
        share(pool, job, threads);
    else
        job->entry(job->parameters, 0, job->cubes, pool->members[0].workspace);
    return true;
}

ck_cpu_pool *ck_cpu_pool_create(int threads)
{
    ck_cpu_pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof pool->members[0]);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->opened, NULL);
    pthread_cond_init(&pool->finished, NULL);
    pool->started = 1;
    pool->capacity = threads;
    for (int at = 0; at < threads; at++)
        pool->members[at].pool = pool;
    return pool;
}

void ck_cpu_pool_destroy(ck_cpu_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->opened);
    pthread_mutex_unlock(&pool->lock);
    for (int at = 1; at < pool->started; at++)
        pthread_join(pool->members[at].thread, NULL);
    for (int at = 0; at < pool->started; at++)
        free(pool->members[at].workspace);
    pthread_cond_destroy(&pool->finished);
    pthread_cond_destroy(&pool->opened);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
