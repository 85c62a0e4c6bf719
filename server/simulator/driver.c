/* The simulator's table of driver calls: its devices, contexts, streams and events. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/simulator/context.h"

enum {
    /* Few, so that persistent cubes go round their loops even on small tensors. */
    MULTIPROCESSORS = 3
};

struct CUevent_st {
    struct timespec time;
};

_Thread_local CUcontext ck_sim_context;
static _Thread_local char reason[sizeof((ck_error *)0)->message];

CUresult ck_sim_refuse(CUresult result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return result;
}

CUresult ck_sim_status(void)
{
    if (!ck_sim_context->is_lost)
        return CUDA_SUCCESS;
    return ck_sim_refuse(CUDA_ERROR_LAUNCH_FAILED, "%s", ck_sim_context->fault.message);
}

static CUresult get_error_string(CUresult result, const char **text)
{
    (void)result;
    *text = reason;
    return CUDA_SUCCESS;
}

/* ---- Devices. An ordinal is a place in ck_targets. */

int ck_simulator_ordinal(const ck_target *target)
{
    return (int)(target - ck_targets);
}

static CUresult init(unsigned flags)
{
    (void)flags;
    return CUDA_SUCCESS;
}

static CUresult device_count(int *count)
{
    for (*count = 0; ck_targets[*count].name;)
        ++*count;
    return CUDA_SUCCESS;
}

static CUresult device_get(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

static CUresult device_name(char *name, int capacity, CUdevice device)
{
    snprintf(name, (size_t)capacity, "simulated %s", ck_targets[device].name);
    return CUDA_SUCCESS;
}

static CUresult device_memory(size_t *bytes, CUdevice device)
{
    (void)device;
    *bytes = ck_sim_memory_bytes();
    return CUDA_SUCCESS;
}

static CUresult device_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    int capability = (int)strtol(ck_targets[device].name + strlen("sm_"), NULL, 10);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = capability / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = capability % 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = ck_targets[device].shared_bytes;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = MULTIPROCESSORS;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        *value = true;
        return CUDA_SUCCESS;
    default:
        return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "the simulator has no attribute %d", (int)attribute);
    }
}

/* ---- Contexts */

static CUresult context_retain(CUcontext *made, CUdevice device)
{
    const char *seed = getenv("CUBEK_SIMULATOR_SEED");
    CUcontext context = calloc(1, sizeof *context);
    ck_sim_core *core =
        context ? ck_sim_core_create(&ck_targets[device], seed ? strtoull(seed, NULL, 0) : 0) : NULL;
    if (!core) {
        free(context);
        return ck_sim_refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
    }
    context->target = &ck_targets[device];
    context->core = core;
    *made = context;
    return CUDA_SUCCESS;
}

static CUresult context_release(CUdevice device)
{
    (void)device;
    ck_sim_core_destroy(ck_sim_context->core);
    ck_text_release(&ck_sim_context->mapped);
    ck_text_release(&ck_sim_context->permitted);
    free(ck_sim_context);
    ck_sim_context = NULL;
    return CUDA_SUCCESS;
}

static CUresult context_set(CUcontext context)
{
    ck_sim_context = context;
    return CUDA_SUCCESS;
}

static CUresult context_get(CUcontext *context)
{
    *context = ck_sim_context;
    return CUDA_SUCCESS;
}

static CUresult context_device(CUdevice *device)
{
    *device = ck_simulator_ordinal(ck_sim_context->target);
    return CUDA_SUCCESS;
}

static void permit(const uint64_t (*ranges)[2], int count)
{
    ck_sim_context->has_permit = ranges != NULL;
    ck_sim_context->permitted.length = 0;
    if (ranges)
        ck_text_append(&ck_sim_context->permitted, ranges, (size_t)count * sizeof *ranges);
}

/* ---- Streams, events and pinned pages, which mean little where nothing is queued */

static CUresult stream_create(CUstream *stream, unsigned flags)
{
    (void)flags;
    *stream = (CUstream)ck_sim_context;
    return CUDA_SUCCESS;
}

static CUresult stream_status(CUstream stream)
{
    (void)stream;
    return ck_sim_status();
}

static CUresult event_create(CUevent *event, unsigned flags)
{
    (void)flags;
    *event = calloc(1, sizeof **event);
    return *event ? CUDA_SUCCESS : ck_sim_refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

static CUresult event_record(CUevent event, CUstream stream)
{
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    return stream_status(stream);
}

static CUresult event_status(CUevent event)
{
    (void)event;
    return ck_sim_status();
}

static CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = (float)((double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
                            (double)(end->time.tv_nsec - start->time.tv_nsec) / 1e6);
    return CUDA_SUCCESS;
}

static CUresult event_destroy(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

static CUresult host_unregister(void *pages)
{
    (void)pages;
    return ck_sim_status();
}

static CUresult host_register(void *pages, size_t bytes, unsigned flags)
{
    (void)pages;
    (void)bytes;
    (void)flags;
    return ck_sim_status();
}

const ck_cuda_driver ck_simulator_driver = {
    .cuInit = init,
    .cuGetErrorString = get_error_string,
    .cuDeviceGetCount = device_count,
    .cuDeviceGet = device_get,
    .cuDeviceGetName = device_name,
    .cuDeviceTotalMem = device_memory,
    .cuDeviceGetAttribute = device_attribute,
    .cuDevicePrimaryCtxRetain = context_retain,
    .cuDevicePrimaryCtxRelease = context_release,
    .cuCtxSetCurrent = context_set,
    .cuCtxGetCurrent = context_get,
    .cuCtxGetDevice = context_device,
    .cuStreamCreate = stream_create,
    .cuStreamSynchronize = stream_status,
    .cuStreamDestroy = stream_status,
    .cuEventCreate = event_create,
    .cuEventRecord = event_record,
    .cuEventQuery = event_status,
    .cuEventSynchronize = event_status,
    .cuEventElapsedTime = event_elapsed,
    .cuEventDestroy = event_destroy,
    .cuMemAlloc = ck_sim_memory_allocate,
    .cuMemFree = ck_sim_memory_free,
    .cuMemCreate = ck_sim_memory_create,
    .cuMemRelease = ck_sim_memory_release,
    .cuMemExportToShareableHandle = ck_sim_memory_export,
    .cuMemImportFromShareableHandle = ck_sim_memory_import,
    .cuMemAddressReserve = ck_sim_address_reserve,
    .cuMemAddressFree = ck_sim_address_free,
    .cuMemMap = ck_sim_memory_map,
    .cuMemUnmap = ck_sim_memory_unmap,
    .cuMemSetAccess = ck_sim_memory_set_access,
    .cuMemHostRegister = host_register,
    .cuMemHostUnregister = host_unregister,
    .cuMemcpyHtoDAsync = ck_sim_copy_in,
    .cuMemcpyDtoHAsync = ck_sim_copy_out,
    .cuMemcpyDtoDAsync = ck_sim_copy_within,
    .cuMemsetD8Async = ck_sim_fill,
    .cuModuleLoadData = ck_sim_module_load,
    .cuModuleGetFunction = ck_sim_module_function,
    .cuModuleUnload = ck_sim_module_unload,
    .cuFuncSetAttribute = ck_sim_function_set,
    .cuTensorMapEncodeTiled = ck_sim_map_encode,
    .cuLaunchKernel = ck_sim_launch_kernel,
    .permit = permit,
};
