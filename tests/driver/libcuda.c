/* Stands in for the libcuda.so.1 of version DRIVER, with one H100. Memory, streams and events are the
 * simulator's. It cannot run machine code, so it notes loads and launches in the file $STAND_IN_LOG instead.
 *
 * $STAND_IN_INIT is what cuInit gives. $STAND_IN_MEMORY is "virtual-gpu", which cannot export memory, or
 * "wsl", which says that it can and is then out of memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/simulator/simulator.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define VERSION (DRIVER >= 580 ? 13000 : DRIVER >= 570 ? 12080 : DRIVER >= 535 ? 12020 : 11040)
#define SIMULATOR ck_simulator_driver

static bool is_capturing;
static char handle; /* of every module, function and graph */

static CUresult note(const char *event, uint64_t detail)
{
    FILE *log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "ae") : NULL;
    if (log) {
        fprintf(log, "%s: %llu\n", event, (unsigned long long)detail);
        fclose(log);
    }
    return CUDA_SUCCESS;
}

static bool memory_is(const char *kind)
{
    const char *chosen = getenv("STAND_IN_MEMORY");
    return chosen && strcmp(chosen, kind) == 0;
}

/* The symbol is the simulator's own call. */
#define BORROW(name, suffix)                                            \
    __attribute__((used)) static ck_##name##_call *resolve_##name(void) \
    {                                                                   \
        return SIMULATOR.name;                                          \
    }                                                                   \
    ck_##name##_call name##suffix __attribute__((ifunc("resolve_" #name)));

// NOLINTBEGIN(misc-unused-parameters,readability-identifier-naming,bugprone-macro-parentheses)
BORROW(cuGetErrorString, )
BORROW(cuDeviceTotalMem, _v2)
BORROW(cuDevicePrimaryCtxRetain, )
BORROW(cuDevicePrimaryCtxRelease, _v2)
BORROW(cuCtxSetCurrent, )
BORROW(cuCtxGetCurrent, )
BORROW(cuCtxGetDevice, )
BORROW(cuStreamCreate, )
BORROW(cuStreamSynchronize, )
BORROW(cuStreamDestroy, _v2)
BORROW(cuEventCreate, )
BORROW(cuEventRecord, )
BORROW(cuEventQuery, )
BORROW(cuEventSynchronize, )
BORROW(cuEventElapsedTime, )
BORROW(cuEventDestroy, _v2)
BORROW(cuMemFree, _v2)
BORROW(cuMemRelease, )
BORROW(cuMemExportToShareableHandle, )
BORROW(cuMemImportFromShareableHandle, )
BORROW(cuMemAddressReserve, )
BORROW(cuMemAddressFree, )
BORROW(cuMemMap, )
BORROW(cuMemUnmap, )
BORROW(cuMemSetAccess, )
BORROW(cuMemHostRegister, _v2)
BORROW(cuMemHostUnregister, )
BORROW(cuMemcpyHtoDAsync, _v2)
BORROW(cuMemcpyDtoDAsync, _v2)
BORROW(cuMemsetD8Async, )
#if DRIVER >= 525
BORROW(cuTensorMapEncodeTiled, )
#endif

CUresult cuDriverGetVersion(int *version)
{
    *version = VERSION;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    const char *result = getenv("STAND_IN_INIT");
    return result ? (CUresult)strtol(result, NULL, 10) : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return SIMULATOR.cuDeviceGet(device, ck_simulator_ordinal(ck_target_find("sm_90a")));
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device)
{
    snprintf(name, (size_t)capacity, "stand-in H100");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    CUresult result = SIMULATOR.cuDeviceGetAttribute(value, attribute, device);
    if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED && memory_is("virtual-gpu"))
        *value = false;
    if (attribute != CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        return result;
    *value = 1 << 20;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    note("plain memory", bytes);
    return SIMULATOR.cuMemAlloc(address, bytes);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *memory, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (memory_is("virtual-gpu"))
        abort();
    if (memory_is("wsl"))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return SIMULATOR.cuMemCreate(memory, bytes, properties, flags);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    note("download", bytes);
    return SIMULATOR.cuMemcpyDtoHAsync(to, from, bytes, stream);
}

/* A real cubin tells its CUDA by the version of its ELF ABI, which went from 7 to 8 with CUDA 13. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    const char *bytes = image;
    bool is_cubin = memcmp(bytes, "\177ELF", 4) == 0;
    bool is_of_13 = is_cubin ? bytes[8] >= 8 : strcmp(bytes, "NVRTC 13") == 0;
    if (is_of_13 && VERSION < 13000)
        return CUDA_ERROR_INVALID_IMAGE;
    *module = (CUmodule)&handle;
    return note("load", is_of_13 ? 13 : 12);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    *function = (CUfunction)&handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned cubes, unsigned cubes_y, unsigned cubes_z,
                        unsigned units, unsigned units_y, unsigned units_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    /* Launches on other tensors have other sums. */
    uint64_t sum = 0;
    for (; *arguments; arguments++)
        sum += *(const uint64_t *)*arguments;
    return note(is_capturing ? "captured launch" : "launch", sum);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    is_capturing = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    is_capturing = false;
    *graph = (CUgraph)&handle;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    *executable = (CUgraphExec)&handle;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    return note("graph", 0);
}

CUresult cuGraphDestroy(CUgraph graph)
{
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    return CUDA_SUCCESS;
}
// NOLINTEND(misc-unused-parameters,readability-identifier-naming,bugprone-macro-parentheses)
