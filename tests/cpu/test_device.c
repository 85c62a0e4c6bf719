/* The CPU device and its pool of threads. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "server/device/cpu.h"
#include "server/device/cpu_pool.h"
#include "tests/support/harness.h"

enum {
    MOST_CUBES = 1000,
    WORKSPACE_BYTES = 256
};

static atomic_int visits[MOST_CUBES];
static atomic_int faults;
static atomic_int chunks_elsewhere;
static pthread_t caller;
static int64_t launch_number = INT64_C(0x5eed) << 32;

/* A workspace that another thread also has would not keep its mark. A call that does not start the launch
 * finds the launch's number there, and one that does finds none of this launch. */
static void visit(const uint64_t *parameters, int64_t first, int64_t end, void *workspace, bool starts_launch)
{
    volatile int64_t *mark = (int64_t *)workspace + parameters[0] / sizeof *mark - 1;
    faults += starts_launch ? *(int64_t *)workspace == launch_number : *(int64_t *)workspace != launch_number;
    *(int64_t *)workspace = launch_number;
    *mark = first;
    for (int64_t cube = first; cube < end; cube++)
        visits[cube]++;
    faults += *mark != first || (uintptr_t)workspace % 64 != 0;
    chunks_elsewhere += !pthread_equal(pthread_self(), caller);
}

static void run_each(ck_cpu_pool *pool, ck_cpu_entry *entry, int cubes, int64_t cycles,
                     uint64_t workspace_bytes)
{
    ck_error error;
    caller = pthread_self();
    launch_number++;
    assert_true(ck_cpu_pool_run(pool, &(ck_cpu_job){entry, &workspace_bytes, cubes, cycles, workspace_bytes},
                                &error));
    for (int cube = 0; cube < MOST_CUBES; cube++)
        assert_int_equal(atomic_exchange(&visits[cube], 0), cube < cubes);
    assert_int_equal(faults, 0);
}

static void test_every_cube_runs_once(void **state)
{
    (void)state;
    ck_cpu_pool *pool = ck_cpu_pool_create(5, NULL);
    for (int round = 0; round < 500; round++)
        run_each(pool, visit, round * 37 % MOST_CUBES, round % 3 ? INT64_MAX : 100000,
                 WORKSPACE_BYTES + 64 * round);
    ck_cpu_pool_destroy(pool);
}

static void test_small_jobs_stay_on_the_caller(void **state)
{
    (void)state;
    ck_cpu_pool *pool = ck_cpu_pool_create(4, NULL);
    run_each(pool, visit, MOST_CUBES, INT64_MAX, WORKSPACE_BYTES);
    chunks_elsewhere = 0;
    for (int round = 0; round < 100; round++)
        run_each(pool, visit, MOST_CUBES, 5000, WORKSPACE_BYTES);
    assert_int_equal(chunks_elsewhere, 0);
    ck_cpu_pool_destroy(pool);
}

static void meet(const uint64_t *parameters, int64_t first, int64_t end, void *workspace, bool starts_launch)
{
    (void)workspace;
    (void)starts_launch;
    visits[0] += (int)(end - first);
    for (int waited = 0; visits[0] < (int)parameters[0] && waited < 20000; waited++)
        usleep(1000);
    faults += visits[0] < (int)parameters[0];
}

static void test_large_jobs_use_every_thread_at_once(void **state)
{
    (void)state;
    ck_error error;
    const uint64_t threads = 4;
    ck_cpu_pool *pool = ck_cpu_pool_create((int)threads, NULL);
    for (int round = 0; round < 3; round++) {
        assert_true(
            ck_cpu_pool_run(pool, &(ck_cpu_job){meet, &threads, (int64_t)threads, INT64_MAX, 0}, &error));
        visits[0] = 0;
        usleep(2000); /* so that the next round finds them asleep */
    }
    assert_int_equal(faults, 0);
    ck_cpu_pool_destroy(pool);
}

static void dawdle(const uint64_t *parameters, int64_t first, int64_t end, void *workspace,
                   bool starts_launch)
{
    if (!pthread_equal(pthread_self(), caller))
        usleep(500);
    visit(parameters, first, end, workspace, starts_launch);
}

static void test_the_caller_sleeps_until_a_slow_chunk_is_done(void **state)
{
    (void)state;
    ck_cpu_pool *pool = ck_cpu_pool_create(3, NULL);
    chunks_elsewhere = 0;
    while (chunks_elsewhere < 20)
        run_each(pool, dawdle, MOST_CUBES, INT64_MAX, WORKSPACE_BYTES);
    ck_cpu_pool_destroy(pool);
}

static int team_calls;
static void (*team_work)(void *);

static void *serve_in_team(void *data)
{
    team_work(data);
    return NULL;
}

/* Like OpenMP, it may give fewer threads than were asked for. */
static void lend_threads(void (*work)(void *), void *data, unsigned threads, unsigned flags)
{
    (void)flags;
    pthread_t lent[8];
    unsigned count = 1 + (unsigned)team_calls++ % threads;
    team_work = work;
    for (unsigned at = 0; at < count; at++)
        assert_int_equal(pthread_create(&lent[at], NULL, serve_in_team, data), 0);
    for (unsigned at = 0; at < count; at++)
        pthread_join(lent[at], NULL);
}

static void test_a_team_runs_the_large_jobs(void **state)
{
    (void)state;
    ck_cpu_pool *pool = ck_cpu_pool_create(4, lend_threads);
    for (int round = 0; round < 40; round++)
        run_each(pool, visit, round % 5 ? MOST_CUBES : 2, INT64_MAX, WORKSPACE_BYTES + 64 * round);
    run_each(pool, visit, MOST_CUBES, 5000, WORKSPACE_BYTES);
    assert_int_equal(team_calls, 40);
    ck_cpu_pool_destroy(pool);
}

/* The child has none of the pool's threads, and a job of one cube for each of them cannot end without. */
static void test_a_forked_child_gets_threads_of_its_own(void **state)
{
    (void)state;
    ck_error error;
    const uint64_t threads = 3;
    ck_cpu_pool *pool = ck_cpu_pool_create((int)threads, NULL);
    run_each(pool, visit, MOST_CUBES, INT64_MAX, WORKSPACE_BYTES);
    usleep(20000); /* a sanitizer's own locks do not survive a fork while a thread is starting */
    pid_t child = fork();
    if (child == 0) {
        ck_cpu_pool_run(pool, &(ck_cpu_job){meet, &threads, (int64_t)threads, INT64_MAX, 0}, &error);
        ck_cpu_pool_destroy(pool);
        _exit(faults || visits[0] != (int)threads);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    ck_cpu_pool_destroy(pool);
}

static int open_device(void **state)
{
    ck_error error;
    *state = ck_cpu_device_open(&error);
    return *state ? 0 : -1;
}

static int close_device(void **state)
{
    ck_device *device = *state;
    device->calls->close(device);
    return 0;
}

static void test_a_slab_outlives_its_maker(void **state)
{
    ck_device *device = *state;
    const ck_device_calls *calls = device->calls;
    ck_error error;
    ck_slab slab;
    assert_true(calls->slab_create(device, CK_SLAB_GRAIN_BYTES, &slab, &error));
    assert_true(calls->write(device, slab.address + 100, "kept", 5, &error));
    int descriptor = dup(slab.descriptor);
    calls->slab_release(device, &slab);
    assert_int_not_equal(ftruncate(descriptor, 0), 0);

    char text[5];
    assert_true(calls->slab_import(device, descriptor, CK_SLAB_GRAIN_BYTES, &slab, &error));
    assert_true(calls->read(device, text, slab.address + 100, sizeof text, &error));
    assert_string_equal(text, "kept");
    calls->slab_release(device, &slab);

    assert_false(calls->slab_create(device, UINT64_C(1) << 60, &slab, &error));
    assert_int_equal(error.kind, CK_ERROR_LIMIT);
}

static void test_large_moves_touch_just_their_bytes(void **state)
{
    enum {
        BYTES = 4 * CK_SLAB_GRAIN_BYTES,
        MOVED = 3000001
    };
    ck_device *device = *state;
    const ck_device_calls *calls = device->calls;
    CK_AUTO(ck_arena) arena = {0};
    unsigned char *expected = ck_arena_allocate(&arena, BYTES);
    unsigned char *actual = ck_arena_allocate(&arena, BYTES);
    for (int at = 0; at < BYTES; at++)
        expected[at] = (unsigned char)(at % 251 + 1);
    ck_error error;
    ck_slab slab;
    assert_true(calls->slab_create(device, BYTES, &slab, &error));
    assert_true(calls->write(device, slab.address, expected, BYTES, &error));
    assert_true(calls->copy(device, slab.address + BYTES / 2, slab.address + 3, MOVED, &error));
    memmove(expected + BYTES / 2, expected + 3, MOVED);
    assert_true(calls->zero(device, slab.address + 7, MOVED, &error));
    memset(expected + 7, 0, MOVED);
    assert_true(calls->copy(device, slab.address + BYTES / 2 + 9, slab.address + BYTES / 2, MOVED, &error));
    memmove(expected + BYTES / 2 + 9, expected + BYTES / 2, MOVED);
    assert_true(calls->read(device, actual, slab.address, BYTES, &error));
    assert_true(memcmp(actual, expected, BYTES) == 0);
    calls->slab_release(device, &slab);
}

static void test_huge_pages_keep_the_neighbours(void **state)
{
    enum {
        BYTES = 3 * CK_SLAB_GRAIN_BYTES,
        START = 256,
        END = BYTES - CK_SLAB_GRAIN_BYTES / 2
    };
    ck_device *device = *state;
    const ck_device_calls *calls = device->calls;
    ck_error error;
    ck_slab slab;
    assert_true(calls->slab_create(device, BYTES, &slab, &error));
    assert_int_equal(slab.address % CK_SLAB_GRAIN_BYTES, 0);
    const uint64_t neighbours[] = {slab.address, slab.address + BYTES - 5};
    for (size_t at = 0; at < CK_LENGTH(neighbours); at++)
        assert_true(calls->write(device, neighbours[at], "kept", 5, &error));
    calls->permit(device, (const uint64_t[][2]){{slab.address + START, slab.address + END}}, 1);
    for (size_t at = 0; at < CK_LENGTH(neighbours); at++) {
        char text[5];
        assert_true(calls->read(device, text, neighbours[at], sizeof text, &error));
        assert_string_equal(text, "kept");
    }
    calls->slab_release(device, &slab);
}

static void test_a_borrowed_device_stays_within_the_bytes_named(void **state)
{
    (void)state;
    const size_t bytes = (size_t)3 * CK_SLAB_GRAIN_BYTES;
    char *room = mmap(NULL, 3 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = room + bytes + getpagesize();
    assert_int_equal(mprotect(start, bytes, PROT_READ | PROT_WRITE), 0);
    start[0] = 1;
    ck_error error;
    ck_device *device = ck_cpu_device_borrow(1, NULL, &error);
    assert_int_equal(device->info.cores, 1);
    assert_null(device->calls->permit);
    assert_true(device->calls->zero(device, (uintptr_t)start, bytes, &error));
    assert_int_equal(start[0], 0);
    device->calls->close(device);
    munmap(room, 3 * bytes);
}

static ck_module *load_constant_kernel(ck_device *device, ck_trial *trial, int value)
{
    const char *params = ck_arena_format(
        &trial->arena,
        CK_JSON({"kernel" : {"outputs" : {"y" : "i32[]"}, "grid" : [], "body" : ["y[()] = %d"]}}), value);
    if (!ck_trial_bind(trial, "cpu", params, "") || !ck_trial_build(trial))
        fail_msg("%s", trial->error.message);
    ck_module *module = device->calls->module_load(device, trial->binary.data, trial->binary.bytes,
                                                   trial->program.plan, &trial->error);
    assert_non_null(module);
    return module;
}

static int32_t launch_constant_kernel(ck_device *device, ck_trial *trial, ck_module *module)
{
    int32_t result = 0;
    trial->binding.words[trial->binding.tensors[0].address_word] = (uintptr_t)&result;
    assert_true(device->calls->launch(device, module, trial->binding.words, &trial->error));
    return result;
}

/* The third is loaded through the descriptor number that the first had. */
static void test_modules_are_never_mistaken_for_each_other(void **state)
{
    ck_device *device = *state;
    CK_AUTO(ck_trial) one = {0};
    CK_AUTO(ck_trial) two = {0};
    CK_AUTO(ck_trial) three = {0};
    ck_module *first = load_constant_kernel(device, &one, 1);
    ck_module *second = load_constant_kernel(device, &two, 2);
    assert_int_equal(launch_constant_kernel(device, &one, first), 1);
    device->calls->module_unload(device, first);
    ck_module *third = load_constant_kernel(device, &three, 3);
    assert_int_equal(launch_constant_kernel(device, &two, second), 2);
    assert_int_equal(launch_constant_kernel(device, &three, third), 3);
    device->calls->module_unload(device, second);
    device->calls->module_unload(device, third);

    assert_null(device->calls->module_load(device, "not code", 8, one.program.plan, &one.error));
    assert_non_null(strstr(one.error.message, "cannot load"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_cube_runs_once),
        cmocka_unit_test(test_small_jobs_stay_on_the_caller),
        cmocka_unit_test(test_large_jobs_use_every_thread_at_once),
        cmocka_unit_test(test_the_caller_sleeps_until_a_slow_chunk_is_done),
        cmocka_unit_test(test_a_team_runs_the_large_jobs),
        cmocka_unit_test(test_a_forked_child_gets_threads_of_its_own),
        cmocka_unit_test(test_a_slab_outlives_its_maker),
        cmocka_unit_test(test_large_moves_touch_just_their_bytes),
        cmocka_unit_test(test_huge_pages_keep_the_neighbours),
        cmocka_unit_test(test_a_borrowed_device_stays_within_the_bytes_named),
        cmocka_unit_test(test_modules_are_never_mistaken_for_each_other),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
