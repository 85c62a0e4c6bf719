/* The driver calls that the CUDA device makes. NVIDIA's library fills the table, or the simulator does,
 * which leaves out graphs since it checks each launch by itself. */
#pragma once

#include <cuda.h>

#include "base/error.h"

/* cuda.h defines some of these names as their versioned symbols, such as cuMemcpyHtoDAsync_v2. A field, its
 * type and the symbol that fills it all follow that definition, so they cannot disagree. */
#define CK_CUDA_CALLS(X)              \
    X(cuInit)                         \
    X(cuGetErrorString)               \
    X(cuDeviceGetCount)               \
    X(cuDeviceGet)                    \
    X(cuDeviceGetName)                \
    X(cuDeviceTotalMem)               \
    X(cuDeviceGetAttribute)           \
    X(cuDevicePrimaryCtxRetain)       \
    X(cuDevicePrimaryCtxRelease)      \
    X(cuCtxSetCurrent)                \
    X(cuStreamCreate)                 \
    X(cuStreamSynchronize)            \
    X(cuStreamDestroy)                \
    X(cuEventCreate)                  \
    X(cuEventRecord)                  \
    X(cuEventSynchronize)             \
    X(cuEventElapsedTime)             \
    X(cuEventDestroy)                 \
    X(cuMemCreate)                    \
    X(cuMemRelease)                   \
    X(cuMemExportToShareableHandle)   \
    X(cuMemImportFromShareableHandle) \
    X(cuMemAddressReserve)            \
    X(cuMemAddressFree)               \
    X(cuMemMap)                       \
    X(cuMemUnmap)                     \
    X(cuMemSetAccess)                 \
    X(cuMemHostRegister)              \
    X(cuMemHostUnregister)            \
    X(cuMemcpyHtoDAsync)              \
    X(cuMemcpyDtoHAsync)              \
    X(cuMemcpyDtoDAsync)              \
    X(cuMemsetD8Async)                \
    X(cuModuleLoadData)               \
    X(cuModuleGetFunction)            \
    X(cuModuleUnload)                 \
    X(cuFuncSetAttribute)             \
    X(cuStreamBeginCapture)           \
    X(cuStreamEndCapture)             \
    X(cuGraphInstantiateWithFlags)    \
    X(cuGraphLaunch)                  \
    X(cuGraphDestroy)                 \
    X(cuGraphExecDestroy)             \
    X(cuTensorMapEncodeTiled)         \
    X(cuLaunchKernel)

#define CK_AS_CUDA_FIELD(name) __typeof__(name) *(name);
typedef struct {
    CK_CUDA_CALLS(CK_AS_CUDA_FIELD)
    /* Only the simulator has this: a device's `permit`, for the current context. NULL ranges end the limit.
     */
    void (*permit)(const uint64_t (*ranges)[2], int count);
} ck_cuda_driver;

/* NVIDIA's, which stays open. NULL, and `unsupported`, where it is missing. */
const ck_cuda_driver *ck_cuda_driver_open(ck_error *error);

/* Whether a call succeeded. A failure that leaves the context unusable is `device_lost`. */
bool ck_cuda_check(const ck_cuda_driver *driver, CUresult result, const char *call, ck_error *error);

#define CK_CUDA(driver, error, call, ...) ck_cuda_check(driver, (driver)->call(__VA_ARGS__), #call, error)
