/* A device's one stream, and the copies, launches and timer that go on it. */
#include <stdlib.h>

#include "server/device/gpu.h"
#include "server/device/hip/internal.h"

/* Makes a call whose last argument is the device's stream. */
#define QUEUE(device, error, call, ...) \
    CK_HIP(ck_hip_enter(device)->runtime, error, call, __VA_ARGS__, ((ck_hip_device *)(device))->stream)

static bool synchronize(ck_device *device, ck_error *error)
{
    const ck_hip_device *hip = ck_hip_enter(device);
    return CK_HIP(hip->runtime, error, hipStreamSynchronize, hip->stream);
}

/* The runtime pins the host's pages for a long copy by itself. */
static bool write_bytes(ck_device *device, uint64_t to, const void *from, uint64_t bytes, ck_error *error)
{
    return (!bytes || QUEUE(device, error, hipMemcpyHtoDAsync, ck_hip_pointer(to), from, bytes)) &&
           synchronize(device, error);
}

static bool read_bytes(ck_device *device, void *to, uint64_t from, uint64_t bytes, ck_error *error)
{
    return (!bytes || QUEUE(device, error, hipMemcpyDtoHAsync, to, ck_hip_pointer(from), bytes)) &&
           synchronize(device, error);
}

static bool pin(ck_device *device, void *pages, uint64_t bytes)
{
    return ck_hip_enter(device)->runtime->hipHostRegister(pages, bytes, 0) == CK_HIP_SUCCESS;
}

static void unpin(ck_device *device, void *pages)
{
    ck_hip_enter(device)->runtime->hipHostUnregister(pages);
}

/* Not hipMemsetD8Async, which some releases run at once while a graph is being captured. */
static bool zero_bytes(ck_device *device, uint64_t to, uint64_t bytes, ck_error *error)
{
    return !bytes || QUEUE(device, error, hipMemsetAsync, ck_hip_pointer(to), 0, bytes);
}

static bool copy_bytes(ck_device *device, uint64_t to, uint64_t from, uint64_t bytes, ck_error *error)
{
    return !bytes ||
           QUEUE(device, error, hipMemcpyDtoDAsync, ck_hip_pointer(to), ck_hip_pointer(from), bytes);
}

static void module_unload(ck_device *device, ck_module *module)
{
    const ck_hip_device *hip = ck_hip_enter(device);
    ck_gpu_module *loaded = (ck_gpu_module *)module;
    hip->runtime->hipStreamSynchronize(hip->stream);
    if (loaded->handle)
        hip->runtime->hipModuleUnload(loaded->handle);
    ck_gpu_module_destroy(loaded);
}

static ck_module *module_load(ck_device *device, const void *binary, size_t bytes, const ck_plan *plan,
                              ck_error *error)
{
    const ck_hip_runtime *runtime = ck_hip_enter(device)->runtime;
    ck_gpu_module *module = ck_gpu_module_create(binary, bytes, plan);
    bool is_loaded = CK_HIP(runtime, error, hipModuleLoadData, &module->handle, module->image);
    for (int number = 0; is_loaded && number < plan->pass_count; number++)
        is_loaded = CK_HIP(runtime, error, hipModuleGetFunction, &module->entries[number], module->handle,
                           plan->passes[number].entry);
    if (is_loaded)
        return (ck_module *)module;
    module_unload(device, (ck_module *)module);
    return NULL;
}

/* The hardware counts a launch's units, and not its cubes, in 32 bits. */
static bool launch_pass(ck_device *device, ck_gpu_launch *launch, ck_error *error)
{
    const ck_hip_device *hip = ck_hip_enter(device);
    unsigned units = (unsigned)launch->pass->units;
    return ck_gpu_check_cubes(launch, (uint64_t)ck_min(UINT32_MAX / units, INT32_MAX), error) &&
           CK_HIP(hip->runtime, error, hipModuleLaunchKernel, launch->entry, (unsigned)launch->cubes, 1, 1,
                  units, 1, 1, (unsigned)launch->pass->shared_bytes, hip->stream, launch->arguments, NULL);
}

static bool launch(ck_device *device, ck_module *module, const uint64_t *words, ck_error *error)
{
    return ck_gpu_launch_passes(device, module, words, launch_pass, error);
}

static void permit(ck_device *device, const uint64_t (*ranges)[2], int count)
{
    ck_hip_enter(device)->runtime->permit(ranges, count);
}

static bool mark(ck_device *device, int number, ck_error *error)
{
    return QUEUE(device, error, hipEventRecord, ((ck_hip_device *)device)->events[number]);
}

static bool has_reached(ck_device *device, int number, bool *is_reached, ck_error *error)
{
    const ck_hip_device *hip = ck_hip_enter(device);
    int result = hip->runtime->hipEventQuery(hip->events[number]);
    *is_reached = result == CK_HIP_SUCCESS;
    return result == CK_HIP_NOT_READY || ck_hip_check(hip->runtime, result, "hipEventQuery", error);
}

static bool timer_start(ck_device *device, ck_error *error)
{
    return mark(device, CK_MARK_COUNT, error);
}

static bool timer_stop(ck_device *device, double *seconds, ck_error *error)
{
    const ck_hip_device *hip = (ck_hip_device *)device;
    void *const *events = hip->events + CK_MARK_COUNT;
    float milliseconds = 0;
    bool is_timed = QUEUE(device, error, hipEventRecord, events[1]) &&
                    CK_HIP(hip->runtime, error, hipEventSynchronize, events[1]) &&
                    CK_HIP(hip->runtime, error, hipEventElapsedTime, &milliseconds, events[0], events[1]);
    *seconds = milliseconds / 1e3;
    return is_timed;
}

static void close_device(ck_device *device)
{
    ck_hip_device *hip = (ck_hip_device *)device;
    for (size_t at = 0; at < CK_LENGTH(hip->events); at++) {
        if (hip->events[at])
            hip->runtime->hipEventDestroy(hip->events[at]);
    }
    if (hip->stream)
        ck_hip_enter(device)->runtime->hipStreamDestroy(hip->stream);
    free(hip);
}

#define HIP_CALLS                                                                                      \
    .slab_create = ck_hip_slab_create, .slab_import = ck_hip_slab_import,                              \
    .slab_release = ck_hip_slab_release, .write = write_bytes, .read = read_bytes, .zero = zero_bytes, \
    .pin = pin, .unpin = unpin, .copy = copy_bytes, .module_load = module_load,                        \
    .module_unload = module_unload, .launch = launch, .synchronize = synchronize, .mark = mark,        \
    .has_reached = has_reached, .timer_start = timer_start, .timer_stop = timer_stop, .close = close_device

static const ck_device_calls gpu_calls = {HIP_CALLS, .graph_begin = ck_hip_graph_begin,
                                          .graph_end = ck_hip_graph_end, .graph_launch = ck_hip_graph_launch,
                                          .graph_destroy = ck_hip_graph_destroy};
static const ck_device_calls checking_calls = {HIP_CALLS, .permit = permit};

static bool find_gpu(ck_hip_device *hip, ck_error *error)
{
    int count = 0;
    if (!ck_hip_count(hip->runtime, &count, error))
        return false;
    if (hip->ordinal >= count)
        return ck_fail(error, CK_ERROR_NOT_FOUND, "there is no device 'hip:%d': ROCm finds %d GPUs",
                       hip->ordinal, count);
    return ck_hip_identify(hip->runtime, hip->ordinal, &hip->base.info, error);
}

ck_hip_device *ck_hip_device_make(const ck_hip_runtime *runtime, int ordinal, ck_error *error)
{
    ck_hip_device *hip = calloc(1, sizeof *hip);
    if (!hip) {
        ck_error_set(error, CK_ERROR_LIMIT, (ck_location){0}, "the host is out of memory");
        return NULL;
    }
    hip->base.calls = runtime->permit ? &checking_calls : &gpu_calls;
    hip->runtime = runtime;
    hip->ordinal = ordinal;
    if (find_gpu(hip, error))
        return hip;
    free(hip);
    return NULL;
}

static bool start(ck_hip_device *hip, ck_error *error)
{
    const ck_hip_runtime *runtime = hip->runtime;
    hip->exports_memory = ck_hip_exports_memory(runtime, hip->ordinal);
    bool is_started =
        CK_HIP(runtime, error, hipSetDevice, hip->ordinal) &&
        CK_HIP(runtime, error, hipStreamCreateWithFlags, &hip->stream, CK_HIP_STREAM_NON_BLOCKING);
    for (size_t at = 0; is_started && at < CK_LENGTH(hip->events); at++)
        is_started = CK_HIP(runtime, error, hipEventCreate, &hip->events[at]);
    return is_started;
}

ck_device *ck_hip_device_open(const ck_hip_runtime *runtime, int ordinal, ck_error *error)
{
    ck_hip_device *hip = ck_hip_device_make(runtime, ordinal, error);
    if (!hip)
        return NULL;
    if (start(hip, error))
        return &hip->base;
    close_device(&hip->base);
    return NULL;
}
