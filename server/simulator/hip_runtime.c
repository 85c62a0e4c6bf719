/* The simulator's table of HIP runtime calls. Each adds HIP's own rules, by release, to the CUDA driver call
 * that does the same work; the two share their error numbers. */
#include <stdio.h>
#include <stdlib.h>

#include "server/simulator/context.h"

#define CUDA(call, ...) (int)ck_simulator_driver.call(__VA_ARGS__)
#define NUMBER(pointer) ((uintptr_t)(pointer))

enum {
    MOST_TARGETS = 64
};

/* HIP has no contexts to hand out. Here a device has one for as long as it has a stream. */
static _Thread_local struct {
    CUcontext context;
    int stream_count;
} devices[MOST_TARGETS], *current;

static int get_version(int *version)
{
    const char *wanted = getenv("CUBEK_SIMULATOR_ROCM");
    char *rest = NULL;
    long major = strtol(wanted && *wanted ? wanted : "7.1", &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    *version = (int)(major % 100 * 100 + minor % 100) * 100000;
    return CK_HIP_SUCCESS;
}

static int release(void)
{
    return ck_hip_release(&ck_simulator_runtime);
}

static const char *get_error_string(int result)
{
    const char *text = NULL;
    ck_simulator_driver.cuGetErrorString((CUresult)result, &text);
    return text;
}

/* ---- Devices */

static int get_count(int *count)
{
    return CUDA(cuDeviceGetCount, count);
}

static int get_name(char *name, int capacity, int ordinal)
{
    return CUDA(cuDeviceGetName, name, capacity, ordinal);
}

static int get_memory(size_t *bytes, int ordinal)
{
    return CUDA(cuDeviceTotalMem, bytes, ordinal);
}

static int get_attribute(int *value, int attribute, int ordinal)
{
    if (attribute == CK_HIP_MULTIPROCESSOR_COUNT)
        return CUDA(cuDeviceGetAttribute, value, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, ordinal);
    if (attribute != CK_HIP_HAS_VIRTUAL_MEMORY)
        return (int)ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "the simulator has no attribute %d", attribute);
    *value = release() >= 601;
    return CK_HIP_SUCCESS;
}

static int get_properties(ck_hip_properties *properties, int ordinal)
{
    snprintf(release() >= 600 ? properties->second.architecture : properties->first.architecture,
             sizeof properties->first.architecture, "%s:sramecc+:xnack-", ck_targets[ordinal].name);
    return CK_HIP_SUCCESS;
}

static int set_device(int ordinal)
{
    current = &devices[ordinal];
    return CUDA(cuCtxSetCurrent, current->context);
}

static int get_device(int *ordinal)
{
    *ordinal = current ? (int)(current - devices) : 0;
    return CK_HIP_SUCCESS;
}

static void permit(const uint64_t (*ranges)[2], int count)
{
    ck_simulator_driver.permit(ranges, count);
}

/* ---- Streams and events */

static int stream_create(void **stream, unsigned flags)
{
    int result =
        current->context ? 0 : CUDA(cuDevicePrimaryCtxRetain, &current->context, (int)(current - devices));
    if (result)
        return result;
    current->stream_count++;
    ck_sim_context = current->context;
    return CUDA(cuStreamCreate, (CUstream *)stream, flags);
}

static int stream_synchronize(void *stream)
{
    return CUDA(cuStreamSynchronize, stream);
}

static int stream_destroy(void *stream)
{
    (void)stream;
    if (--current->stream_count > 0)
        return CK_HIP_SUCCESS;
    current->context = NULL;
    return CUDA(cuDevicePrimaryCtxRelease, (int)(current - devices));
}

static int event_create(void **event)
{
    return CUDA(cuEventCreate, (CUevent *)event, 0);
}

static int event_record(void *event, void *stream)
{
    return CUDA(cuEventRecord, event, stream);
}

static int event_synchronize(void *event)
{
    return CUDA(cuEventSynchronize, event);
}

static int event_elapsed(float *milliseconds, void *start, void *stop)
{
    return CUDA(cuEventElapsedTime, milliseconds, start, stop);
}

static int event_destroy(void *event)
{
    return CUDA(cuEventDestroy, event);
}

/* ---- Memory */

static int memory_create(void **handle, size_t bytes, const ck_hip_allocation *allocation, uint64_t flags)
{
    if (release() < CK_HIP_EXPORTS_FROM)
        return (int)ck_sim_refuse(CUDA_ERROR_NOT_SUPPORTED, "this ROCm cannot export memory");
    if (flags || allocation->type != CK_HIP_ALLOCATION_PINNED ||
        allocation->handle_type != CK_HIP_HANDLE_FILE_DESCRIPTOR ||
        allocation->location.type != CK_HIP_LOCATION_DEVICE ||
        &devices[allocation->location.ordinal] != current)
        return (int)ck_sim_refuse(CUDA_ERROR_INVALID_VALUE,
                                  "memory comes pinned, exportable and on this device");
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    return CUDA(cuMemCreate, (CUmemGenericAllocationHandle *)handle, bytes, &properties, 0);
}

static int memory_release(void *handle)
{
    return CUDA(cuMemRelease, NUMBER(handle));
}

static int memory_export(void *descriptor, void *handle, int type, uint64_t flags)
{
    return CUDA(cuMemExportToShareableHandle, descriptor, NUMBER(handle), (CUmemAllocationHandleType)type,
                flags);
}

/* A real runtime would crash on a descriptor given in the wrong way. */
static int memory_import(void **handle, void *descriptor, int type)
{
    bool is_by_value = NUMBER(descriptor) <= INT32_MAX;
    if (is_by_value != (release() >= CK_HIP_IMPORTS_BY_VALUE_FROM))
        return (int)ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "this ROCm takes a descriptor's %s",
                                  is_by_value ? "address" : "value");
    return CUDA(cuMemImportFromShareableHandle, (CUmemGenericAllocationHandle *)handle,
                is_by_value ? descriptor : (void *)(intptr_t) * (int *)descriptor,
                (CUmemAllocationHandleType)type);
}

static int address_reserve(void **address, size_t bytes, size_t alignment, void *wanted, uint64_t flags)
{
    return CUDA(cuMemAddressReserve, (CUdeviceptr *)address, bytes, alignment, NUMBER(wanted), flags);
}

static int address_free(void *address, size_t bytes)
{
    return CUDA(cuMemAddressFree, NUMBER(address), bytes);
}

static int memory_map(void *address, size_t bytes, size_t offset, void *handle, uint64_t flags)
{
    return CUDA(cuMemMap, NUMBER(address), bytes, offset, NUMBER(handle), flags);
}

static int memory_unmap(void *address, size_t bytes)
{
    return CUDA(cuMemUnmap, NUMBER(address), bytes);
}

static int memory_set_access(void *address, size_t bytes, const ck_hip_access *access, size_t count)
{
    CUmemAccessDesc same = {.flags = (unsigned)access->flags};
    return CUDA(cuMemSetAccess, NUMBER(address), bytes, &same, count);
}

static int allocate(void **address, size_t bytes)
{
    return CUDA(cuMemAlloc, (CUdeviceptr *)address, bytes);
}

static int free_memory(void *address)
{
    return CUDA(cuMemFree, NUMBER(address));
}

static int host_register(void *pages, size_t bytes, unsigned flags)
{
    return CUDA(cuMemHostRegister, pages, bytes, flags);
}

static int host_unregister(void *pages)
{
    return CUDA(cuMemHostUnregister, pages);
}

static int copy_in(void *to, const void *from, size_t bytes, void *stream)
{
    return CUDA(cuMemcpyHtoDAsync, NUMBER(to), from, bytes, stream);
}

static int copy_out(void *to, const void *from, size_t bytes, void *stream)
{
    return CUDA(cuMemcpyDtoHAsync, to, NUMBER(from), bytes, stream);
}

static int copy_within(void *to, const void *from, size_t bytes, void *stream)
{
    return CUDA(cuMemcpyDtoDAsync, NUMBER(to), NUMBER(from), bytes, stream);
}

static int fill(void *to, int value, size_t bytes, void *stream)
{
    return CUDA(cuMemsetD8Async, NUMBER(to), (unsigned char)value, bytes, stream);
}

/* ---- Launches */

static int module_load(void **module, const void *image)
{
    return CUDA(cuModuleLoadData, (CUmodule *)module, image);
}

/* An entry may have all of the shared memory without asking. */
static int module_function(void **entry, void *module, const char *name)
{
    int result = CUDA(cuModuleGetFunction, (CUfunction *)entry, module, name);
    return result ? result
                  : CUDA(cuFuncSetAttribute, *entry, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                         ck_sim_context->target->shared_bytes);
}

static int module_unload(void *module)
{
    return CUDA(cuModuleUnload, module);
}

static int launch(void *entry, unsigned cubes, unsigned cubes_y, unsigned cubes_z, unsigned units,
                  unsigned units_y, unsigned units_z, unsigned shared_bytes, void *stream, void **arguments,
                  void **extra)
{
    if ((uint64_t)cubes * units > UINT32_MAX)
        return (int)ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "a launch must have fewer than 2^32 units");
    return CUDA(cuLaunchKernel, entry, cubes, cubes_y, cubes_z, units, units_y, units_z, shared_bytes, stream,
                arguments, extra);
}

const ck_hip_runtime ck_simulator_runtime = {
    .hipRuntimeGetVersion = get_version,
    .hipGetErrorString = get_error_string,
    .hipGetDeviceCount = get_count,
    .hipDeviceGetName = get_name,
    .hipDeviceTotalMem = get_memory,
    .hipDeviceGetAttribute = get_attribute,
    .hipGetDeviceProperties = get_properties,
    .hipSetDevice = set_device,
    .hipGetDevice = get_device,
    .hipStreamCreateWithFlags = stream_create,
    .hipStreamSynchronize = stream_synchronize,
    .hipStreamDestroy = stream_destroy,
    .hipEventCreate = event_create,
    .hipEventRecord = event_record,
    .hipEventQuery = event_synchronize,
    .hipEventSynchronize = event_synchronize,
    .hipEventElapsedTime = event_elapsed,
    .hipEventDestroy = event_destroy,
    .hipMalloc = allocate,
    .hipFree = free_memory,
    .hipMemCreate = memory_create,
    .hipMemRelease = memory_release,
    .hipMemExportToShareableHandle = memory_export,
    .hipMemImportFromShareableHandle = memory_import,
    .hipMemAddressReserve = address_reserve,
    .hipMemAddressFree = address_free,
    .hipMemMap = memory_map,
    .hipMemUnmap = memory_unmap,
    .hipMemSetAccess = memory_set_access,
    .hipMemcpyHtoDAsync = copy_in,
    .hipMemcpyDtoHAsync = copy_out,
    .hipMemcpyDtoDAsync = copy_within,
    .hipMemsetAsync = fill,
    .hipHostRegister = host_register,
    .hipHostUnregister = host_unregister,
    .hipModuleLoadData = module_load,
    .hipModuleGetFunction = module_function,
    .hipModuleUnload = module_unload,
    .hipModuleLaunchKernel = launch,
    .permit = permit,
};
