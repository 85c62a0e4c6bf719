#include <stdlib.h>
#include <string.h>

#include "server/compiler/without_cuda.h"
#include "server/device/device.h"

#ifdef CK_HAVE_CUDA
#include "server/device/cuda/cuda_device.h"
#include "server/simulator/simulator.h"

static ck_device *open_gpu(int ordinal, ck_error *error)
{
    const ck_cuda_driver *driver = ck_cuda_driver_open(error);
    return driver ? ck_cuda_device_open(driver, ordinal, error) : NULL;
}

static ck_device *open_simulator(const ck_target *target, ck_error *error)
{
    return ck_cuda_device_open(&ck_simulator_driver, ck_simulator_ordinal(target), error);
}

int ck_device_list_gpus(ck_device_info *devices, int capacity, ck_error *why_none)
{
    const ck_cuda_driver *driver = ck_cuda_driver_open(why_none);
    return driver ? ck_cuda_device_list(driver, devices, capacity, why_none) : 0;
}
#else
static ck_device *open_gpu(int ordinal, ck_error *error)
{
    (void)ordinal;
    ck_fail_without_cuda(error, "the CUDA device");
    return NULL;
}

static ck_device *open_simulator(const ck_target *target, ck_error *error)
{
    (void)target;
    ck_fail_without_cuda(error, "the simulator");
    return NULL;
}

int ck_device_list_gpus(ck_device_info *devices, int capacity, ck_error *why_none)
{
    (void)devices;
    (void)capacity;
    ck_fail_without_cuda(why_none, "the CUDA device");
    return 0;
}
#endif

/* What follows the prefix, or an empty string. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : "";
}

ck_device *ck_device_open(const char *id, ck_error *error)
{
    if (strcmp(id, "cpu") == 0)
        return ck_cpu_device_open(error);

    const char *ordinal = after(id, "cuda:");
    size_t digits = strspn(ordinal, "0123456789");
    if (digits >= 1 && digits <= 4 && !ordinal[digits])
        return open_gpu((int)strtol(ordinal, NULL, 10), error);

    const ck_target *target = ck_target_find(after(id, "sim:"));
    if (target && target->family == CK_FAMILY_CUDA)
        return open_simulator(target, error);

    ck_error_set(error, CK_ERROR_NOT_FOUND, (ck_location){0},
                 "there is no device '%s': an id is cpu, cuda:N, or sim: and a GPU target such as sm_90a",
                 id);
    return NULL;
}
