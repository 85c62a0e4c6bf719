/* A device on its caller's context and streams. */
#include "server/device/borrowed.h"

#include <stdlib.h>

#include "server/device/cuda/internal.h"

static void *find_context(const void *table, int ordinal)
{
    const ck_cuda_driver *driver = table;
    CUcontext context = NULL;
    CUdevice current = 0;
    CUdevice wanted = 0;
    bool is_current = driver->cuCtxGetCurrent(&context) == CUDA_SUCCESS && context &&
                      driver->cuCtxGetDevice(&current) == CUDA_SUCCESS &&
                      driver->cuDeviceGet(&wanted, ordinal) == CUDA_SUCCESS && current == wanted;
    return is_current ? context : NULL;
}

static intptr_t begin_visit(ck_device *device, void *stream)
{
    ck_cuda_device *cuda = (ck_cuda_device *)device;
    CUcontext earlier = NULL;
    cuda->driver->cuCtxGetCurrent(&earlier);
    cuda->stream = stream;
    return (intptr_t)earlier;
}

static void end_visit(ck_device *device, intptr_t earlier)
{
    ck_cuda_device *cuda = (ck_cuda_device *)device;
    cuda->stream = NULL;
    if (earlier != (intptr_t)cuda->context)
        cuda->driver->cuCtxSetCurrent((CUcontext)earlier);
}

static ck_device *borrow(const void *table, int ordinal, void *context, ck_error *error)
{
    ck_cuda_device *cuda = ck_cuda_device_make(table, ordinal, error);
    if (!cuda)
        return NULL;
    cuda->context = context;
    if (context || ck_cuda_retain_context(cuda, error))
        return &cuda->base;
    free(cuda);
    return NULL;
}

const ck_lender ck_cuda_lender = {find_context, borrow, begin_visit, end_visit};
