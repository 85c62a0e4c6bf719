/* A job's cubes are dealt into one share for each thread that is awake. A thread takes chunks of its own
 * share, and then of the others. The job is over when all its cubes have run, so nobody waits for a thread
 * that wakes late or has lost its core, unless that thread holds a chunk. Nothing here takes a lock. */
#include "server/device/cpu_pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    WORKSPACE_ALIGNMENT = 4096,
    LINE_BYTES = 128,            /* processors fetch cache lines in pairs */
    CYCLES_WORTH_WAKING = 40000, /* about what waking a thread costs */
    CYCLES_WORTH_A_SHARE = 4000, /* well above the few cache misses that reach a thread that is awake */
    LEAST_CHUNK_CYCLES = 2000,   /* well above the cost of taking a chunk */
    CHUNKS_A_SHARE = 4,          /* of what is left, so that chunks shrink towards the end */
    PAUSE_NANOSECONDS = 5000,    /* bridges the gap between two launches of a replay */
    SPIN_NANOSECONDS = 50000,    /* bridges a small launch that one thread runs */
};

/* Taking a chunk lowers `left`. Any chunk of at most that many cubes is a valid one, so a thread that was
 * held up since an earlier job does no harm. It reads the job and `end` only once it has a chunk. */
typedef struct {
    alignas(LINE_BYTES) _Atomic int64_t left;
    _Atomic int64_t least_chunk;
    int64_t end;
} share;

typedef struct {
    share share;
    ck_cpu_pool *pool;
    pthread_t thread;
    void *workspace;
    size_t workspace_bytes;
    uint64_t last_job; /* the number of the last that it had a chunk of */
} member;

struct ck_cpu_pool { // NOLINT(clang-analyzer-optin.performance.Padding): writers keep to their own lines
    /* The caller writes these, and the others watch them. */
    atomic_uint generation;
    atomic_int share_count;
    atomic_bool is_stopping;
    ck_cpu_job job;
    uint64_t job_number;

    alignas(LINE_BYTES) _Atomic int64_t unfinished_cubes;
    atomic_uint is_caller_asleep;

    alignas(LINE_BYTES) atomic_int sleepers;
    int64_t backlog_cycles; /* of the jobs in a row that had too few threads */
    int64_t backlog_nanoseconds;
    ck_cpu_team *team;
    atomic_int arrivals; /* of the team's threads, at this job */
    unsigned forks;
    int started; /* the caller is member 0 */
    int capacity;
    member members[];
};

static unsigned forks; /* between the first process and this one */

static int64_t now_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void pause_briefly(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void sleep_while(atomic_uint *word, unsigned value)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

static void wake(atomic_uint *word, int count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

/* Gives the number of cubes that it ran. */
static int64_t drain(member *self, share *from)
{
    const ck_cpu_job *job = &self->pool->job;
    int64_t done = 0;
    for (int64_t left = from->left; left > 0;) {
        int64_t count = ck_min(left, ck_max(from->least_chunk, left / CHUNKS_A_SHARE));
        if (atomic_compare_exchange_weak(&from->left, &left, left - count)) {
            int64_t first = from->end - left;
            job->entry(job->parameters, first, first + count, self->workspace,
                       self->last_job != self->pool->job_number);
            self->last_job = self->pool->job_number;
            done += count;
            left = from->left;
        }
    }
    return done;
}

static void work(member *self)
{
    ck_cpu_pool *pool = self->pool;
    int count = pool->share_count;
    int64_t done = 0;
    for (int step = 0; step < count; step++)
        done += drain(self, &pool->members[(self - pool->members + step) % count].share);
    if (done > 0 && atomic_fetch_sub(&pool->unfinished_cubes, done) == done && pool->is_caller_asleep) {
        pool->is_caller_asleep = false;
        wake(&pool->is_caller_asleep, 1);
    }
}

/* It soon starts to yield, since the end of a request is just when its reply needs a core. On a busy machine
 * that is also the best moment to lose the core, as it holds no chunk. */
static void await_job(ck_cpu_pool *pool, unsigned seen)
{
    int64_t idle_since = now_nanoseconds();
    while (pool->generation == seen) {
        int64_t idle = now_nanoseconds() - idle_since;
        if (idle < PAUSE_NANOSECONDS) {
            pause_briefly();
        } else if (idle < SPIN_NANOSECONDS) {
            sched_yield();
        } else {
            pool->sleepers++;
            sleep_while(&pool->generation, seen);
            pool->sleepers--;
        }
    }
}

static void *serve(void *argument)
{
    member *self = argument;
    ck_cpu_pool *pool = self->pool;
    for (unsigned seen = pool->generation; !pool->is_stopping; seen = pool->generation) {
        work(self);
        await_job(pool, seen);
    }
    return NULL;
}

/* The caller never yields: on a busy machine that would cost a whole time slice for each launch. */
static void await_chunks(ck_cpu_pool *pool)
{
    if (pool->unfinished_cubes == 0)
        return;
    int64_t deadline = now_nanoseconds() + SPIN_NANOSECONDS;
    while (pool->unfinished_cubes > 0 && now_nanoseconds() < deadline)
        pause_briefly();
    while (pool->unfinished_cubes > 0) {
        pool->is_caller_asleep = true;
        if (pool->unfinished_cubes > 0)
            sleep_while(&pool->is_caller_asleep, true);
        pool->is_caller_asleep = false;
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

static void count_fork(void)
{
    forks++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

/* A forked child has only the thread that forked, and no job that another thread was running. */
static void forget_lost_threads(ck_cpu_pool *pool)
{
    if (pool->forks == forks)
        return;
    pool->forks = forks;
    pool->team = NULL;
    pool->started = 1;
    pool->sleepers = 0;
    for (int at = 0; at < pool->capacity; at++)
        pool->members[at].share.left = 0;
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

/* Jobs that are each too small to pay for waking a thread do pay for it when they come in a row. */
static int choose_threads(ck_cpu_pool *pool, const ck_cpu_job *job)
{
    int useful = (int)ck_min(ck_min(pool->capacity, job->cubes), job->cycles / CYCLES_WORTH_A_SHARE);
    if (pool->team)
        return job->cycles >= CYCLES_WORTH_WAKING ? useful : 1;
    int awake = pool->started - pool->sleepers;
    if (useful <= awake)
        return useful;
    int64_t now = now_nanoseconds();
    if (now - pool->backlog_nanoseconds > SPIN_NANOSECONDS)
        pool->backlog_cycles = 0;
    pool->backlog_nanoseconds = now;
    pool->backlog_cycles += ck_min(job->cycles, INT32_MAX);
    if (pool->backlog_cycles / CYCLES_WORTH_WAKING <= awake)
        return awake;
    int threads = (int)ck_min(useful, pool->backlog_cycles / CYCLES_WORTH_WAKING);
    pool->backlog_cycles = 0;
    if (threads > pool->started)
        start_threads(pool, threads);
    return (int)ck_min(threads, pool->started);
}

static void deal(ck_cpu_pool *pool, const ck_cpu_job *job, int threads)
{
    pool->job = *job;
    pool->job_number++;
    atomic_store_explicit(&pool->unfinished_cubes, job->cubes, memory_order_relaxed);
    atomic_store_explicit(&pool->share_count, threads, memory_order_relaxed);
    int64_t least_chunk = ck_divide_up(LEAST_CHUNK_CYCLES, ck_max(1, job->cycles / job->cubes));
    int64_t end = 0;
    for (int at = 0; at < threads; at++) {
        share *next = &pool->members[at].share;
        int64_t cubes = ck_divide_up(job->cubes - end, threads - at);
        end += cubes;
        next->end = end;
        atomic_store_explicit(&next->least_chunk, least_chunk, memory_order_relaxed);
        atomic_store_explicit(&next->left, cubes, memory_order_release);
    }
}

static void run_on_own_threads(ck_cpu_pool *pool, int threads)
{
    pool->generation++;
    int missing = threads - (pool->started - pool->sleepers);
    if (missing > 0)
        wake(&pool->generation, missing);
    work(&pool->members[0]);
    await_chunks(pool);
}

static void work_in_team(void *data)
{
    ck_cpu_pool *pool = data;
    int number = pool->arrivals++;
    if (number < pool->share_count)
        work(&pool->members[number]);
}

/* It asks for the whole team, since OpenMP ends the threads that a smaller one leaves out. */
static void run_on_team(ck_cpu_pool *pool)
{
    pool->arrivals = 0;
    pool->team(work_in_team, pool, (unsigned)pool->capacity, 0);
}

bool ck_cpu_pool_run(ck_cpu_pool *pool, const ck_cpu_job *job, ck_error *error)
{
    if (job->cubes <= 0)
        return true;
    forget_lost_threads(pool);
    int threads = choose_threads(pool, job);
    for (int at = 0; at < (threads > 1 ? ck_max(threads, pool->started) : 1); at++) {
        if (!reserve_workspace(&pool->members[at], job->workspace_bytes, error))
            return false;
    }
    if (threads <= 1) {
        job->entry(job->parameters, 0, job->cubes, pool->members[0].workspace, true);
        return true;
    }
    deal(pool, job, threads);
    if (pool->team)
        run_on_team(pool);
    else
        run_on_own_threads(pool, threads);
    return true;
}

ck_cpu_pool *ck_cpu_pool_create(int threads, ck_cpu_team *team)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    size_t bytes = sizeof(ck_cpu_pool) + (size_t)threads * sizeof(member);
    ck_cpu_pool *pool = aligned_alloc(LINE_BYTES, bytes);
    if (!pool)
        return NULL;
    memset(pool, 0, bytes);
    pool->forks = forks;
    pool->started = 1;
    pool->capacity = threads;
    /* A team's threads may be from before a fork. */
    pool->team = forks == 0 ? team : NULL;
    for (int at = 0; at < threads; at++)
        pool->members[at].pool = pool;
    return pool;
}

void ck_cpu_pool_destroy(ck_cpu_pool *pool)
{
    forget_lost_threads(pool);
    pool->is_stopping = true;
    pool->generation++;
    wake(&pool->generation, INT_MAX);
    for (int at = 1; at < pool->started; at++)
        pthread_join(pool->members[at].thread, NULL);
    for (int at = 0; at < pool->capacity; at++)
        free(pool->members[at].workspace);
    free(pool);
}
