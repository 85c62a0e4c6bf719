/* What the files of the HIP device share. */
#pragma once

#include "server/device/hip/hip_device.h"

typedef struct {
    ck_device base;
    const ck_hip_runtime *runtime;
    int ordinal;
    bool exports_memory;
    bool has_passing_stream; /* see borrowed.c */
    void *stream;
    void *events[CK_MARK_COUNT + 2]; /* the marks, then the timer's start and end */
} ck_hip_device;

/* Every call starts with this, since a process may have several devices open. */
static inline ck_hip_device *ck_hip_enter(ck_device *device)
{
    ck_hip_device *hip = (ck_hip_device *)device;
    hip->runtime->hipSetDevice(hip->ordinal);
    return hip;
}

static inline void *ck_hip_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

/* hip_device.c */
ck_hip_device *ck_hip_device_make(const ck_hip_runtime *runtime, int ordinal,
                                  ck_error *error); /* with no stream */

/* graph.c */
bool ck_hip_graph_begin(ck_device *device, ck_error *error);
ck_graph *ck_hip_graph_end(ck_device *device, ck_error *error);
bool ck_hip_graph_launch(ck_device *device, ck_graph *graph, ck_error *error);
void ck_hip_graph_destroy(ck_device *device, ck_graph *graph);

/* slabs.c */
bool ck_hip_exports_memory(const ck_hip_runtime *runtime, int ordinal);
bool ck_hip_slab_create(ck_device *device, uint64_t bytes, ck_slab *slab, ck_error *error);
bool ck_hip_slab_import(ck_device *device, int descriptor, uint64_t bytes, ck_slab *slab, ck_error *error);
void ck_hip_slab_release(ck_device *device, ck_slab *slab);
