/* Which GPUs there are, and which target each runs. None of this makes a context. */
#include <stdlib.h>
#include <string.h>

#include "server/device/cuda/internal.h"
#include "server/device/gpu.h"

/* A binary runs on later chips of its major version, unless a suffix (sm_90a) ties it to one chip. */
static bool runs_on(const ck_target *target, int major, int minor)
{
    char *suffix = NULL;
    long capability = strtol(target->name + strlen("sm_"), &suffix, 10);
    return capability / 10 == major && (*suffix ? capability % 10 == minor : capability % 10 <= minor);
}

const ck_target *ck_cuda_target(int major, int minor, int shared_bytes, bool is_portable)
{
    const ck_target *latest = NULL;
    for (const ck_target *target = ck_targets; target->name; target++) {
        if (target->family == CK_FAMILY_CUDA && runs_on(target, major, minor) &&
            target->shared_bytes <= shared_bytes && !(is_portable && target->has_group_matrix))
            latest = target;
    }
    return latest;
}

bool ck_cuda_count(const ck_cuda_driver *driver, int *count, ck_error *error)
{
    if (CK_CUDA(driver, error, cuInit, 0) && CK_CUDA(driver, error, cuDeviceGetCount, count))
        return true;
    return ck_fail(error, CK_ERROR_UNSUPPORTED, "NVIDIA's driver does not start: %s", error->message);
}

static int attribute(const ck_cuda_driver *driver, CUdevice handle, CUdevice_attribute which)
{
    int value = 0;
    return driver->cuDeviceGetAttribute(&value, which, handle) == CUDA_SUCCESS ? value : 0;
}

bool ck_cuda_identify(const ck_cuda_driver *driver, int ordinal, CUdevice *handle, ck_device_info *info,
                      ck_error *error)
{
    *info = (ck_device_info){0};
    size_t memory_bytes = 0;
    if (!CK_CUDA(driver, error, cuDeviceGet, handle, ordinal) ||
        !CK_CUDA(driver, error, cuDeviceGetName, info->name, (int)sizeof info->name, *handle) ||
        !CK_CUDA(driver, error, cuDeviceTotalMem, &memory_bytes, *handle))
        return false;

    int major = attribute(driver, *handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    int minor = attribute(driver, *handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    int shared_bytes = attribute(driver, *handle, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    /* A simulated device is named after its target, and keeps it. */
    bool is_portable = getenv(CK_PORTABLE_GPU_VARIABLE) && !driver->permit;
    const ck_target *target = ck_cuda_target(major, minor, shared_bytes, is_portable);
    if (!target)
        return ck_fail(error, CK_ERROR_UNSUPPORTED, "no target runs on the %s, of compute capability %d.%d",
                       info->name, major, minor);
    if (!attribute(driver, *handle, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
        return ck_fail(error, CK_ERROR_UNSUPPORTED,
                       "the driver cannot share the memory of the %s through file descriptors", info->name);

    ck_gpu_name(info, driver->permit ? NULL : "cuda", ordinal, target);
    info->memory_bytes = memory_bytes;
    info->cores = attribute(driver, *handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    return true;
}

int ck_cuda_device_list(const ck_cuda_driver *driver, ck_device_info *devices, int capacity,
                        ck_error *why_none)
{
    int count = 0;
    if (!ck_cuda_count(driver, &count, why_none))
        return 0;
    if (count == 0)
        ck_error_set(why_none, CK_ERROR_UNSUPPORTED, (ck_location){0}, "NVIDIA's driver finds no GPU");
    int listed = 0;
    for (int ordinal = 0; ordinal < count && listed < capacity; ordinal++) {
        CUdevice handle = 0;
        listed += ck_cuda_identify(driver, ordinal, &handle, &devices[listed], why_none);
    }
    return listed;
}
