/* Which AMD GPUs there are, and which target each runs. */
#include <string.h>

#include "server/device/gpu.h"
#include "server/device/hip/internal.h"

static bool count_gpus(const ck_hip_runtime *runtime, int *count, ck_error *error)
{
    int result = runtime->hipGetDeviceCount(count);
    if (result == CK_HIP_NO_DEVICE || (result == CK_HIP_SUCCESS && *count == 0))
        return ck_fail(
            error, CK_ERROR_UNSUPPORTED,
            "ROCm finds no GPU; its user must be able to open /dev/kfd, usually by the group 'render'");
    return ck_hip_check(runtime, result, "hipGetDeviceCount", error) ||
           ck_fail(error, CK_ERROR_UNSUPPORTED, "ROCm does not start: %s", error->message);
}

static const ck_target *find_target(const ck_hip_device *hip, ck_error *error)
{
    ck_hip_properties properties = {.room = {0}};
    if (!CK_HIP(hip->runtime, error, hipGetDeviceProperties, &properties, hip->ordinal))
        return NULL;
    /* Features follow, as in gfx90a:sramecc+:xnack-. A binary that names none runs with any. */
    char *architecture =
        ck_hip_release(hip->runtime) >= 600 ? properties.second.architecture : properties.first.architecture;
    architecture[strcspn(architecture, ":")] = 0;
    const ck_target *target = ck_target_find(architecture);
    if (!target)
        ck_error_set(error, CK_ERROR_UNSUPPORTED, (ck_location){0}, "no target runs on the %s, which is a %s",
                     hip->base.info.name, architecture);
    return target;
}

bool ck_hip_identify(ck_hip_device *hip, ck_error *error)
{
    const ck_hip_runtime *runtime = hip->runtime;
    ck_device_info *info = &hip->base.info;
    int count = 0;
    if (!count_gpus(runtime, &count, error))
        return false;
    if (hip->ordinal >= count)
        return ck_fail(error, CK_ERROR_NOT_FOUND, "there is no device 'hip:%d': ROCm finds %d GPUs",
                       hip->ordinal, count);
    size_t memory_bytes = 0;
    if (!CK_HIP(runtime, error, hipDeviceGetName, info->name, (int)sizeof info->name, hip->ordinal) ||
        !CK_HIP(runtime, error, hipDeviceTotalMem, &memory_bytes, hip->ordinal) ||
        !CK_HIP(runtime, error, hipDeviceGetAttribute, &info->cores, CK_HIP_MULTIPROCESSOR_COUNT,
                hip->ordinal))
        return false;
    const ck_target *target = find_target(hip, error);
    if (!target)
        return false;
    info->memory_bytes = memory_bytes;
    ck_gpu_name(info, runtime->permit ? NULL : "hip", hip->ordinal, target);

    int has_virtual_memory = false;
    if (ck_hip_release(runtime) >= CK_HIP_EXPORTS_FROM)
        runtime->hipDeviceGetAttribute(&has_virtual_memory, CK_HIP_HAS_VIRTUAL_MEMORY, hip->ordinal);
    hip->exports_memory = has_virtual_memory;
    return true;
}

int ck_hip_device_list(const ck_hip_runtime *runtime, ck_device_info *devices, int capacity,
                       ck_error *why_none)
{
    int count = 0;
    if (!count_gpus(runtime, &count, why_none))
        return 0;
    int listed = 0;
    for (int ordinal = 0; ordinal < count && listed < capacity; ordinal++) {
        ck_hip_device hip = {.runtime = runtime, .ordinal = ordinal};
        if (ck_hip_identify(&hip, why_none))
            devices[listed++] = hip.base.info;
    }
    return listed;
}
