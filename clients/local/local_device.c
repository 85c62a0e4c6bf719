#include "clients/local/local_device.h"

#include <stdlib.h>

#include "server/device/cpu.h"
#include "server/simulator/simulator.h"

/* Where a device comes from. The CPU has no lender. */
typedef struct {
    const ck_lender *lender;
    const void *table;
    int ordinal;
} device_source;

const char *ck_place_name(ck_arena *arena, DLDevice place)
{
    switch (place.device_type) {
    case kDLCPU:
        return "cpu";
    case kDLCUDA:
        return ck_arena_format(arena, "cuda:%d", place.device_id);
    case kDLROCM:
        return ck_arena_format(arena, "hip:%d", place.device_id);
    default:
        return ck_arena_format(arena, "a device of DLPack's type %d", (int)place.device_type);
    }
}

DLDevice ck_place_of(const DLTensor *tensor)
{
    switch (tensor->device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
        return (DLDevice){kDLCPU, 0};
    case kDLCUDAManaged:
        return (DLDevice){kDLCUDA, tensor->device.device_id};
    default:
        return tensor->device;
    }
}

static device_source simulator_of(const ck_target *target)
{
    if (target->family == CK_FAMILY_HIP)
        return (device_source){&ck_hip_lender, &ck_simulator_runtime, ck_simulator_ordinal(target)};
    return (device_source){&ck_cuda_lender, &ck_simulator_driver, ck_simulator_ordinal(target)};
}

static bool find_source(const ck_device_choices *choices, DLDevice place, device_source *source,
                        ck_error *error)
{
    if (place.device_type == kDLCPU) {
        *source = choices->simulated ? simulator_of(choices->simulated) : (device_source){0};
        return true;
    }
    if (place.device_id >= 0 && place.device_type == kDLCUDA) {
        const void *driver = choices->cuda_driver ? choices->cuda_driver : ck_cuda_driver_open(error);
        *source = (device_source){&ck_cuda_lender, driver, place.device_id};
        return driver != NULL;
    }
    if (place.device_id >= 0 && place.device_type == kDLROCM) {
        const void *runtime = choices->hip_runtime ? choices->hip_runtime : ck_hip_runtime_open(error);
        *source = (device_source){&ck_hip_lender, runtime, place.device_id};
        return runtime != NULL;
    }
    CK_AUTO(ck_arena) arena = {0};
    return ck_fail(error, CK_ERROR_NOT_FOUND, "kernels run on the CPU and on CUDA and ROCm GPUs, not on %s",
                   ck_place_name(&arena, place));
}

ck_local_device *ck_local_device_find(ck_local_device **list, const ck_device_choices *choices,
                                      DLDevice place, ck_error *error)
{
    device_source source;
    if (!find_source(choices, place, &source, error))
        return NULL;
    void *context =
        place.device_type == kDLCPU ? NULL : source.lender->find_context(source.table, source.ordinal);
    for (ck_local_device *local = *list; local; local = local->next) {
        if (local->place.device_type == place.device_type && local->place.device_id == place.device_id &&
            local->context == context)
            return local;
    }
    ck_device *device = source.lender ? source.lender->borrow(source.table, source.ordinal, context, error)
                                      : ck_cpu_device_borrow(choices->threads, choices->team, error);
    if (!device)
        return NULL;
    ck_local_device *local = malloc(sizeof *local);
    if (!local)
        abort();
    *local = (ck_local_device){.place = place,
                               .context = context,
                               .info = device->info,
                               .target = ck_target_find(device->info.target),
                               .next = *list,
                               .device = device,
                               .lender = source.lender};
    pthread_mutex_init(&local->lock, NULL);
    return *list = local;
}

void ck_local_device_close(ck_local_device *local)
{
    local->device->calls->close(local->device);
    pthread_mutex_destroy(&local->lock);
    free(local);
}

ck_visit ck_visit_begin(ck_local_device *local, void *stream)
{
    pthread_mutex_lock(&local->lock);
    return (ck_visit){local->device, local,
                      local->lender ? local->lender->begin_visit(local->device, stream) : 0};
}

void ck_visit_release(const ck_visit *visit)
{
    if (visit->local->lender)
        visit->local->lender->end_visit(visit->device, visit->earlier);
    pthread_mutex_unlock(&visit->local->lock);
}
