/* The daemon's own devices, on a caller's memory, context and streams. */
#pragma once

#include <dlpack/dlpack.h>
#include <pthread.h>

#include "server/device/borrowed.h"
#include "server/device/cpu_pool.h"

typedef struct {
    int threads;
    ck_cpu_team *team;
    const ck_target *simulated; /* stands in for the CPU; may be NULL */
    /* Tests put tables of their own here. NULL for the vendor's. */
    const void *cuda_driver;
    const void *hip_runtime;
} ck_device_choices;

typedef struct ck_local_device {
    DLDevice place;
    void *context;
    ck_device_info info;
    const ck_target *target;
    struct ck_local_device *next;

    /* The rest is private. */
    pthread_mutex_t lock;
    ck_device *device;
    const ck_lender *lender; /* NULL for the CPU */
} ck_local_device;

/* The device for tensors in that place, and for this thread's context. A new one joins the list. */
ck_local_device *ck_local_device_find(ck_local_device **list, const ck_device_choices *choices,
                                      DLDevice place, ck_error *error);
void ck_local_device_close(ck_local_device *local);

/* One thread's use of a device, to the end of a block: CK_AUTO(ck_visit) visit = ck_visit_begin(...). */
typedef struct {
    ck_device *device;
    ck_local_device *local;
    intptr_t earlier;
} ck_visit;

ck_visit ck_visit_begin(ck_local_device *local, void *stream);
void ck_visit_release(const ck_visit *visit);

/* "cpu", "cuda:0", "hip:1", or for a kind that has no device here its number. */
const char *ck_place_name(ck_arena *arena, DLDevice place);

/* Pinned memory is the CPU's, and managed memory its GPU's. */
DLDevice ck_place_of(const DLTensor *tensor);
