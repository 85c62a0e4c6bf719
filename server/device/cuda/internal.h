/* What the files of the CUDA device share. */
#pragma once

#include "server/device/cuda/cuda_device.h"

typedef struct {
    ck_device base;
    const ck_cuda_driver *driver;
    CUdevice handle;
    bool exports_memory;
    bool holds_context; /* it has retained the primary one */
    CUcontext context;
    CUstream stream;
    CUevent started;
    CUevent stopped;
    CUevent marks[CK_MARK_COUNT];
} ck_cuda_device;

/* Every call starts with this, since a process may have several devices open. */
static inline ck_cuda_device *ck_cuda_enter(ck_device *device)
{
    ck_cuda_device *cuda = (ck_cuda_device *)device;
    cuda->driver->cuCtxSetCurrent(cuda->context);
    return cuda;
}

/* cuda_device.c */
ck_cuda_device *ck_cuda_device_make(const ck_cuda_driver *driver, int ordinal,
                                    ck_error *error); /* with no context */
bool ck_cuda_retain_context(ck_cuda_device *cuda, ck_error *error);

/* identify.c */
int ck_cuda_attribute(const ck_cuda_driver *driver, CUdevice handle, CUdevice_attribute which); /* or 0 */

/* memory.c */
bool ck_cuda_slab_create(ck_device *device, uint64_t bytes, ck_slab *slab, ck_error *error);
bool ck_cuda_slab_import(ck_device *device, int descriptor, uint64_t bytes, ck_slab *slab, ck_error *error);
void ck_cuda_slab_release(ck_device *device, ck_slab *slab);
bool ck_cuda_pin(ck_device *device, void *pages, uint64_t bytes);
void ck_cuda_unpin(ck_device *device, void *pages);
bool ck_cuda_write(ck_device *device, uint64_t to, const void *from, uint64_t bytes, ck_error *error);
bool ck_cuda_read(ck_device *device, void *to, uint64_t from, uint64_t bytes, ck_error *error);
bool ck_cuda_zero(ck_device *device, uint64_t to, uint64_t bytes, ck_error *error);
bool ck_cuda_copy(ck_device *device, uint64_t to, uint64_t from, uint64_t bytes, ck_error *error);

/* graph.c */
bool ck_cuda_graph_begin(ck_device *device, ck_error *error);
ck_graph *ck_cuda_graph_end(ck_device *device, ck_error *error);
bool ck_cuda_graph_launch(ck_device *device, ck_graph *graph, ck_error *error);
void ck_cuda_graph_destroy(ck_device *device, ck_graph *graph);

/* launch.c */
ck_module *ck_cuda_module_load(ck_device *device, const void *binary, size_t bytes, const ck_plan *plan,
                               ck_error *error);
void ck_cuda_module_unload(ck_device *device, ck_module *module);
bool ck_cuda_launch(ck_device *device, ck_module *module, const uint64_t *words, ck_error *error);
