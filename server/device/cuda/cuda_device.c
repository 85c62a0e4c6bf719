/* A device's context, its one stream, and its timer. */
#include <stdlib.h>

#include "server/device/cuda/internal.h"

static void permit(ck_device *device, const uint64_t (*ranges)[2], int count)
{
    ck_cuda_enter(device)->driver->permit(ranges, count);
}

static bool synchronize(ck_device *device, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    return CK_CUDA(cuda->driver, error, cuStreamSynchronize, cuda->stream);
}

static bool mark(ck_device *device, int number, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    return CK_CUDA(cuda->driver, error, cuEventRecord, cuda->marks[number], cuda->stream);
}

static bool has_reached(ck_device *device, int number, bool *is_reached, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    CUresult result = cuda->driver->cuEventQuery(cuda->marks[number]);
    *is_reached = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY || ck_cuda_check(cuda->driver, result, "cuEventQuery", error);
}

static bool timer_start(ck_device *device, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    return CK_CUDA(cuda->driver, error, cuEventRecord, cuda->started, cuda->stream);
}

static bool timer_stop(ck_device *device, double *seconds, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    float milliseconds = 0;
    if (!CK_CUDA(cuda->driver, error, cuEventRecord, cuda->stopped, cuda->stream) ||
        !CK_CUDA(cuda->driver, error, cuEventSynchronize, cuda->stopped) ||
        !CK_CUDA(cuda->driver, error, cuEventElapsedTime, &milliseconds, cuda->started, cuda->stopped))
        return false;
    *seconds = milliseconds / 1e3;
    return true;
}

static void close_device(ck_device *device)
{
    CUcontext earlier = NULL;
    ((ck_cuda_device *)device)->driver->cuCtxGetCurrent(&earlier);
    ck_cuda_device *cuda = ck_cuda_enter(device);
    const CUevent events[] = {cuda->started, cuda->stopped, cuda->marks[0], cuda->marks[1]};
    for (size_t at = 0; at < CK_LENGTH(events); at++) {
        if (events[at])
            cuda->driver->cuEventDestroy(events[at]);
    }
    if (cuda->stream)
        cuda->driver->cuStreamDestroy(cuda->stream);
    if (cuda->holds_context)
        cuda->driver->cuDevicePrimaryCtxRelease(cuda->handle);
    if (earlier != cuda->context)
        cuda->driver->cuCtxSetCurrent(earlier);
    free(cuda);
}

#define COMMON_CALLS                                                                                        \
    .slab_create = ck_cuda_slab_create, .slab_import = ck_cuda_slab_import,                                 \
    .slab_release = ck_cuda_slab_release, .write = ck_cuda_write, .read = ck_cuda_read, .pin = ck_cuda_pin, \
    .unpin = ck_cuda_unpin, .zero = ck_cuda_zero, .copy = ck_cuda_copy, .module_load = ck_cuda_module_load, \
    .module_unload = ck_cuda_module_unload, .launch = ck_cuda_launch, .synchronize = synchronize,           \
    .mark = mark, .has_reached = has_reached, .timer_start = timer_start, .timer_stop = timer_stop,         \
    .close = close_device

static const ck_device_calls gpu_calls = {
    COMMON_CALLS, .graph_begin = ck_cuda_graph_begin, .graph_end = ck_cuda_graph_end,
    .graph_launch = ck_cuda_graph_launch, .graph_destroy = ck_cuda_graph_destroy};
static const ck_device_calls checking_calls = {COMMON_CALLS, .permit = permit};

static bool find_gpu(ck_cuda_device *cuda, int ordinal, ck_error *error)
{
    const ck_cuda_driver *driver = cuda->driver;
    int count = 0;
    if (!ck_cuda_count(driver, &count, error))
        return false;
    if (ordinal >= count)
        return ck_fail(error, CK_ERROR_NOT_FOUND, "there is no device 'cuda:%d': the driver finds %d GPUs",
                       ordinal, count);
    return ck_cuda_identify(driver, ordinal, &cuda->base.info, error) &&
           CK_CUDA(driver, error, cuDeviceGet, &cuda->handle, ordinal);
}

ck_cuda_device *ck_cuda_device_make(const ck_cuda_driver *driver, int ordinal, ck_error *error)
{
    ck_cuda_device *cuda = calloc(1, sizeof *cuda);
    if (!cuda) {
        ck_error_set(error, CK_ERROR_LIMIT, (ck_location){0}, "the host is out of memory");
        return NULL;
    }
    cuda->base.calls = driver->permit ? &checking_calls : &gpu_calls;
    cuda->driver = driver;
    if (find_gpu(cuda, ordinal, error))
        return cuda;
    free(cuda);
    return NULL;
}

bool ck_cuda_retain_context(ck_cuda_device *cuda, ck_error *error)
{
    cuda->holds_context =
        CK_CUDA(cuda->driver, error, cuDevicePrimaryCtxRetain, &cuda->context, cuda->handle);
    return cuda->holds_context;
}

static bool start(ck_cuda_device *cuda, ck_error *error)
{
    const ck_cuda_driver *driver = cuda->driver;
    cuda->exports_memory =
        ck_cuda_attribute(driver, cuda->handle, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
        ck_cuda_attribute(driver, cuda->handle,
                          CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    return ck_cuda_retain_context(cuda, error) && CK_CUDA(driver, error, cuCtxSetCurrent, cuda->context) &&
           CK_CUDA(driver, error, cuStreamCreate, &cuda->stream, CU_STREAM_NON_BLOCKING) &&
           CK_CUDA(driver, error, cuEventCreate, &cuda->started, CU_EVENT_DEFAULT) &&
           CK_CUDA(driver, error, cuEventCreate, &cuda->stopped, CU_EVENT_DEFAULT) &&
           CK_CUDA(driver, error, cuEventCreate, &cuda->marks[0], CU_EVENT_DISABLE_TIMING) &&
           CK_CUDA(driver, error, cuEventCreate, &cuda->marks[1], CU_EVENT_DISABLE_TIMING);
}

ck_device *ck_cuda_device_open(const ck_cuda_driver *driver, int ordinal, ck_error *error)
{
    ck_cuda_device *cuda = ck_cuda_device_make(driver, ordinal, error);
    if (!cuda)
        return NULL;
    if (start(cuda, error))
        return &cuda->base;
    close_device(&cuda->base);
    return NULL;
}
