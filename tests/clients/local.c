/* libcubek_local against a real daemon. Its GPUs are the simulator's tables, with the launches noted. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "clients/local/launcher.h"
#include "server/simulator/simulator.h"
#include "tests/daemon/peer.h"
#include "tests/support/require.h"

enum {
    LENGTH = 100,
    THREADS = 4,
    MOST_ALLOCATIONS = 8,
};

/* Its scratch and its output both have to start as zeros. */
#define TOTALS \
    CK_JSON({"inputs": {"x": "f32[N]"}, "outputs": {"y": "f32[2]"}, "scratch": {"total": "f32[]"}, "axes": {"n": "N"}, \
             "passes": [{"grid": ["n"], "body": ["total[()] += x[n]"]}, {"grid": [], "body": ["y[1] = total[()]"]}]})

static cubek_error error;
static cubek_launcher *launcher;
static void *allocations[MOST_ALLOCATIONS];
static int allocation_count;

static int end_test(void **state)
{
    cubek_launcher_close(launcher);
    launcher = NULL;
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
    return ck_fixture_end_test(state);
}

#define LOCAL_TEST(function) cmocka_unit_test_teardown(function, end_test)

static cubek_kernel *start(const char *kernel)
{
    ck_daemon_start("");
    launcher = cubek_launcher_open(&(cubek_launcher_options){.socket = ck_test_path("socket")}, &error);
    cubek_kernel *found = cubek_launcher_kernel(launcher, kernel, &error);
    assert_non_null(found);
    return found;
}

/* What it gives is not zeros. */
static void *allocate(void *context, const char *name, const DLTensor *wanted)
{
    size_t bytes = wanted->dtype.bits / 8;
    for (int at = 0; at < wanted->ndim; at++)
        bytes *= (size_t)wanted->shape[at];
    void *memory = allocations[allocation_count++] = memset(malloc(bytes), 0x55, bytes);
    if (name)
        *(void **)context = memory;
    return memory;
}

static DLTensor vector(float *data, int64_t *length, DLDevice device)
{
    return (DLTensor){.data = data, .device = device, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = length};
}

static DLTensor host_vector(float *data, int64_t *length)
{
    return vector(data, length, (DLDevice){kDLCPU, 0});
}

static void assert_totals(cubek_kernel *kernel, DLDevice device, void *stream)
{
    _Alignas(16) float x[LENGTH];
    for (int at = 0; at < LENGTH; at++)
        x[at] = (float)at;
    DLTensor tensor = vector(x, &(int64_t){LENGTH}, device);
    cubek_local_call call = {.arguments = &(cubek_argument){"x", &tensor, true}, .argument_count = 1};
    float *y = NULL;
    if (!cubek_launch(kernel, &call, &(cubek_allocator){allocate, &y}, stream, &error))
        fail_msg("%s", error.message);
    assert_memory_equal(y, ((float[]){0, 4950}), 2 * sizeof *y);
}

static void the_allocator_supplies_outputs_and_scratch(void **state)
{
    (void)state;
    assert_totals(start(TOTALS), (DLDevice){kDLCPU, 0}, NULL);
    assert_int_equal(allocation_count, 2);
}

/* A caller's tensor may end where its mapping does, as none of the daemon's does. */
static void no_byte_beside_a_tensor_is_touched(void **state)
{
    (void)state;
    cubek_kernel *softmax = start("softmax");
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    float *first = (float *)(pages + page);
    float *last = (float *)(pages + 2 * page) - 5;
    for (int turn = 0; turn < 2; turn++) {
        DLTensor x = host_vector(turn ? first : last, &(int64_t){5});
        DLTensor y = host_vector(turn ? last : first, &(int64_t){5});
        cubek_argument arguments[] = {{"x", &x, false}, {"y", &y, false}};
        assert_true(cubek_launch(softmax, &(cubek_local_call){.arguments = arguments, .argument_count = 2},
                                 NULL, NULL, &error));
        assert_float_equal(((float *)y.data)[4], 0.2, 1e-6);
    }
    munmap(pages, 3 * page);
}

static void a_binding_serves_other_memory_that_lies_alike(void **state)
{
    (void)state;
    cubek_kernel *affine = start(CK_AFFINE);
    _Alignas(16) float memory[16] = {1, 2, 0, 0, 0, 0, 0, 0, 3, 4};
    DLTensor x = host_vector(memory, &(int64_t){2});
    DLTensor y = host_vector(memory + 4, &(int64_t){2});
    cubek_argument arguments[] = {{"x", &x, true}, {"y", &y, false}};
    cubek_local_call call = {
        .params = "{\"args\": {\"scale\": 10}}", .arguments = arguments, .argument_count = 2};
    cubek_binding *binding = cubek_bind(affine, &call, &error);
    assert_true(cubek_binding_launch(binding, (void *[]){memory + 8, memory + 12}, NULL, &error));
    assert_memory_equal(memory + 12, ((float[]){30, 40}), 2 * sizeof *memory);

    assert_false(cubek_binding_suits(binding, (void *[]){memory + 1, memory + 12}));
    assert_false(cubek_binding_launch(binding, (void *[]){memory, memory}, NULL, &error));
    assert_string_equal(error.pointer, "/args/x");
    assert_false(cubek_binding_launch(binding, (void *[]){memory, NULL}, NULL, &error));
    assert_string_equal(error.message, "'y' has no memory");
    cubek_binding_free(binding);
}

static void a_bad_tensor_is_refused_by_name(void **state)
{
    (void)state;
    cubek_kernel *affine = start(CK_AFFINE);
    _Alignas(16) float memory[8] = {0};
    int64_t two = 2;
    const DLTensor good = host_vector(memory + 4, &two);
    struct {
        DLTensor y;
        bool is_read_only;
        const char *message;
    } rows[] = {
        {good, true, "'y' is an output, which is written in place, and it is read-only"},
        {vector(memory, &two, (DLDevice){kDLCUDA, 1}), false, "'y' is on cuda:1, but 'x' is on cpu"},
        {vector(memory, &two, (DLDevice){kDLVulkan, 0}), false, "'y' is on a device of DLPack's type 7"},
        {{memory, good.device, 1, {kDLComplex, 64, 1}, &two, NULL, 0},
         false,
         "'y' has a type that cubekd lacks"},
        {{memory, good.device, 1, good.dtype, &two, NULL, 2}, false, "'y' does not start at a multiple"},
        {{memory, good.device, 9, good.dtype, &two, NULL, 0}, false, "'y' has 9 dimensions"},
        {{memory, good.device, 1, good.dtype, &two, (int64_t[]){INT64_MAX}, 0}, false, "'y' is too large"},
        {{memory, good.device, 1, good.dtype, &two, (int64_t[]){0}, 0}, false, "the strides of the output y"},
    };
    for (size_t row = 0; row < CK_LENGTH(rows); row++) {
        cubek_argument arguments[] = {{"x", &good, false}, {"y", &rows[row].y, rows[row].is_read_only}};
        assert_null(
            cubek_bind(affine, &(cubek_local_call){.arguments = arguments, .argument_count = 2}, &error));
        assert_string_equal(error.kind, "invalid_argument");
        assert_string_equal(error.pointer, "/args/y");
        if (!strstr(error.message, rows[row].message))
            fail_msg("%s", error.message);
    }
}

/* Gives whether y = 2 * x + bias came out. */
static bool run_affine(cubek_kernel *affine, int bias, int64_t length, cubek_error *failure)
{
    _Alignas(16) float x[LENGTH] = {5};
    _Alignas(16) float y[LENGTH] = {0};
    DLTensor tensors[] = {host_vector(x, &length), host_vector(y, &length)};
    cubek_argument arguments[] = {{"x", &tensors[0], true}, {"y", &tensors[1], false}};
    CK_AUTO(ck_arena) arena = {0};
    cubek_local_call call = {.params = ck_arena_format(&arena, "{\"comptime\": {\"bias\": %d}}", bias),
                             .arguments = arguments,
                             .argument_count = 2};
    return cubek_launch(affine, &call, NULL, NULL, failure) && y[0] == (float)(10 + bias) &&
           y[length - 1] == (float)bias;
}

static void loaded_code_outlasts_the_daemon_and_the_next_load_reconnects(void **state)
{
    (void)state;
    cubek_kernel *affine = start(CK_AFFINE);
    assert_true(run_affine(affine, 0, 2, &error));
    ck_daemon_kill();
    assert_true(run_affine(affine, 0, LENGTH, &error));
    assert_false(run_affine(affine, 1, 2, &error));
    assert_string_equal(error.kind, "connection");
    ck_daemon_start("");
    assert_true(run_affine(affine, 1, 2, &error));
}

static void *run_many(void *unused)
{
    (void)unused;
    cubek_error own;
    cubek_kernel *affine = cubek_launcher_kernel(launcher, CK_AFFINE, &own);
    for (int turn = 0; turn < 200; turn++) {
        if (!run_affine(affine, turn % 2, 2 + turn % 50, &own))
            return NULL;
    }
    return affine;
}

static void threads_share_a_launcher(void **state)
{
    (void)state;
    start("softmax");
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++)
        assert_int_equal(pthread_create(&threads[at], NULL, run_many, NULL), 0);
    void *kernels[THREADS];
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], &kernels[at]);
    for (int at = 0; at < THREADS; at++)
        assert_ptr_equal(kernels[at], cubek_launcher_kernel(launcher, CK_AFFINE, &error));
}

/* ---- GPUs */

static char own_stream; /* only its address is used */
static int queued_on_own_stream;
static int queued_elsewhere;
static CUcontext launch_context;

static void note_work(const void *stream)
{
    *(stream == &own_stream ? &queued_on_own_stream : &queued_elsewhere) += 1;
    ck_simulator_driver.cuCtxGetCurrent(&launch_context);
}

static CUresult cuda_launch(CUfunction function, unsigned cubes, unsigned cubes_y, unsigned cubes_z,
                            unsigned units, unsigned units_y, unsigned units_z, unsigned shared_bytes,
                            CUstream stream, void **arguments, void **extra)
{
    note_work(stream);
    return ck_simulator_driver.cuLaunchKernel(function, cubes, cubes_y, cubes_z, units, units_y, units_z,
                                              shared_bytes, stream, arguments, extra);
}

static CUresult cuda_fill(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    note_work(stream);
    return ck_simulator_driver.cuMemsetD8Async(to, value, bytes, stream);
}

/* A wait would stall the caller, and spoil a graph that is being captured. */
static CUresult cuda_wait(CUstream stream)
{
    queued_elsewhere++;
    return ck_simulator_driver.cuStreamSynchronize(stream);
}

static int hip_launch(void *entry, unsigned cubes, unsigned cubes_y, unsigned cubes_z, unsigned units,
                      unsigned units_y, unsigned units_z, unsigned shared_bytes, void *stream,
                      void **arguments, void **extra)
{
    note_work(stream);
    return ck_simulator_runtime.hipModuleLaunchKernel(entry, cubes, cubes_y, cubes_z, units, units_y, units_z,
                                                      shared_bytes, stream, arguments, extra);
}

static int hip_fill(void *to, int value, size_t bytes, void *stream)
{
    note_work(stream);
    return ck_simulator_runtime.hipMemsetAsync(to, value, bytes, stream);
}

static DLDevice simulated(DLDeviceType type, const char *target)
{
    return (DLDevice){type, ck_simulator_ordinal(ck_target_find(target))};
}

static void assert_all_on_own_stream(cubek_kernel *kernel, DLDevice device)
{
    queued_on_own_stream = queued_elsewhere = 0;
    assert_totals(kernel, device, &own_stream);
    assert_int_equal(queued_on_own_stream, 4); /* two zeroings and two passes */
    assert_int_equal(queued_elsewhere, 0);
}

static void assert_current(CUcontext wanted)
{
    CUcontext current = NULL;
    ck_simulator_driver.cuCtxGetCurrent(&current);
    assert_ptr_equal(current, wanted);
}

static void cuda_work_goes_on_the_callers_context_and_stream(void **state)
{
    (void)state;
    ck_require_toolchain(CK_TOOLCHAIN_SIMULATOR);
    static ck_cuda_driver driver;
    driver = ck_simulator_driver;
    driver.cuLaunchKernel = cuda_launch;
    driver.cuMemsetD8Async = cuda_fill;
    driver.cuStreamSynchronize = cuda_wait;
    driver.cuStreamCreate = NULL;
    cubek_kernel *kernel = start(TOTALS);
    launcher->choices.cuda_driver = &driver;
    DLDevice gpu = simulated(kDLCUDA, "sm_90a");
    DLDevice other_gpu = simulated(kDLCUDA, "sm_80");

    driver.cuCtxSetCurrent(NULL);
    assert_all_on_own_stream(kernel, gpu);
    assert_current(NULL);

    CUcontext own = NULL;
    driver.cuDevicePrimaryCtxRetain(&own, gpu.device_id);
    driver.cuCtxSetCurrent(own);
    assert_all_on_own_stream(kernel, gpu);
    assert_ptr_equal(launch_context, own);

    assert_all_on_own_stream(kernel, other_gpu);
    assert_ptr_not_equal(launch_context, own);
    assert_current(own);

    cubek_launcher_close(launcher);
    launcher = NULL;
    assert_current(own);
    driver.cuDevicePrimaryCtxRelease(gpu.device_id);
}

static void hip_work_goes_on_the_callers_stream(void **state)
{
    (void)state;
    ck_require_toolchain(CK_TOOLCHAIN_SIMULATOR);
    static ck_hip_runtime runtime;
    runtime = ck_simulator_runtime;
    runtime.hipModuleLaunchKernel = hip_launch;
    runtime.hipMemsetAsync = hip_fill;
    cubek_kernel *kernel = start(TOTALS);
    launcher->choices.hip_runtime = &runtime;
    DLDevice gpu = simulated(kDLROCM, "gfx90a");
    int other_ordinal = simulated(kDLROCM, "gfx1100").device_id;

    void *keeps_it_alive = NULL;
    runtime.hipSetDevice(gpu.device_id);
    runtime.hipStreamCreateWithFlags(&keeps_it_alive, 0);
    runtime.hipSetDevice(other_ordinal);
    assert_all_on_own_stream(kernel, gpu);
    int current = -1;
    runtime.hipGetDevice(&current);
    assert_int_equal(current, other_ordinal);
    runtime.hipSetDevice(gpu.device_id);
    runtime.hipStreamDestroy(keeps_it_alive);
}

/* ---- The daemon's side */

static void a_daemon_of_another_build_is_refused(void **state)
{
    (void)state;
    ck_daemon_start("");
    ck_call_refused(
        ck_peer_connect(), "unsupported", "are different builds", "load",
        CK_JSON({"kernel": "softmax", "generator": "0123", "target": "cpu", "model": "", "cores": 1}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOCAL_TEST(the_allocator_supplies_outputs_and_scratch),
        LOCAL_TEST(no_byte_beside_a_tensor_is_touched),
        LOCAL_TEST(a_binding_serves_other_memory_that_lies_alike),
        LOCAL_TEST(a_bad_tensor_is_refused_by_name),
        LOCAL_TEST(loaded_code_outlasts_the_daemon_and_the_next_load_reconnects),
        LOCAL_TEST(threads_share_a_launcher),
        LOCAL_TEST(cuda_work_goes_on_the_callers_context_and_stream),
        LOCAL_TEST(hip_work_goes_on_the_callers_stream),
        LOCAL_TEST(a_daemon_of_another_build_is_refused),
    };
    return CK_RUN_DAEMON_TESTS(tests);
}
