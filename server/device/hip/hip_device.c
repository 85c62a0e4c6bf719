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

static bool zero_bytes(ck_device *device, uint64_t to, uint64_t bytes, ck_error *error)
{
    return !bytes || QUEUE(device, error, hipMemsetD8Async, ck_hip_pointer(to), 0, bytes);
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

static bool timer_start(ck_device *device, ck_error *error)
{
    return QUEUE(device, error, hipEventRecord, ((ck_hip_device *)device)->timer_events[0]);
}

static bool timer_stop(ck_device *device, double *seconds, ck_error *error)
{
    const ck_hip_device *hip = (ck_hip_device *)device;
    void *const *events = hip->timer_events;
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
    for (size_t at = 0; at < CK_LENGTH(hip->timer_events); at++) {
        if (hip->timer_events[at])
            hip->runtime->hipEventDestroy(hip->timer_events[at]);
    }
    if (hip->stream)
        ck_hip_enter(device)->runtime->hipStreamDestroy(hip->stream);
    free(hip);
}

#define HIP_CALLS                                                                                      \
    .slab_create = ck_hip_slab_create, .slab_import = ck_hip_slab_import,                              \
    .slab_release = ck_hip_slab_release, .write = write_bytes, .read = read_bytes, .zero = zero_bytes, \
    .copy = copy_bytes, .module_load = module_load, .module_unload = module_unload, .launch = launch,  \
    .synchronize = synchronize, .timer_start = timer_start, .timer_stop = timer_stop, .close = close_device

static const ck_device_calls gpu_calls = {HIP_CALLS};
static const ck_device_calls checking_calls = {HIP_CALLS, .permit = permit};

ck_device *ck_hip_device_open(const ck_hip_runtime *runtime, int ordinal, ck_error *error)
{
    ck_hip_device *hip = calloc(1, sizeof *hip);
    if (!hip) {
        ck_error_set(error, CK_ERROR_LIMIT, (ck_location){0}, "the host is out of memory");
        return NULL;
    }
    hip->base.calls = runtime->permit ? &checking_calls : &gpu_calls;
    hip->runtime = runtime;
    hip->ordinal = ordinal;
    if (ck_hip_identify(hip, error) && CK_HIP(runtime, error, hipSetDevice, ordinal) &&
        CK_HIP(runtime, error, hipStreamCreateWithFlags, &hip->stream, CK_HIP_STREAM_NON_BLOCKING) &&
        CK_HIP(runtime, error, hipEventCreate, &hip->timer_events[0]) &&
        CK_HIP(runtime, error, hipEventCreate, &hip->timer_events[1]))
        return &hip->base;
    close_device(&hip->base);
    return NULL;
}
