#include "server/device/cuda/driver.h"

#include <dlfcn.h>

#define QUOTE(symbol) #symbol

static bool find_calls(void *library, ck_cuda_driver *driver)
{
    bool found = true;
#define FIND(name) found = found && (driver->name = (__typeof__(driver->name))dlsym(library, QUOTE(name)));
    CK_CUDA_CALLS(FIND)
    return found;
}

const ck_cuda_driver *ck_cuda_driver_open(ck_error *error)
{
    static ck_cuda_driver driver;
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!library) {
        ck_error_set(error, CK_ERROR_UNSUPPORTED, (ck_location){0}, "NVIDIA's driver is not installed (%s)",
                     dlerror());
        return NULL;
    }
    if (!find_calls(library, &driver)) {
        ck_error_set(error, CK_ERROR_UNSUPPORTED, (ck_location){0},
                     "NVIDIA's driver is too old (%s): install one for CUDA %d or later", dlerror(),
                     CUDA_VERSION / 1000);
        return NULL;
    }
    return &driver;
}

static ck_error_kind error_kind(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return CK_ERROR_LIMIT;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return CK_ERROR_UNSUPPORTED;
    /* These refuse one call, and leave the context as it was. */
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NOT_FOUND:
    case CUDA_ERROR_OPERATING_SYSTEM:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
        return CK_ERROR_INTERNAL;
    default:
        return CK_ERROR_DEVICE_LOST;
    }
}

bool ck_cuda_check(const ck_cuda_driver *driver, CUresult result, const char *call, ck_error *error)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *meaning = NULL;
    driver->cuGetErrorString(result, &meaning);
    return ck_fail(error, error_kind(result), "%s (%s gave error %d)", meaning ? meaning : "unknown error",
                   call, (int)result);
}
