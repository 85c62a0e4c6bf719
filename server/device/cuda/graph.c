/* Recordings as CUDA graphs, by capturing the device's stream. */
#include "server/device/cuda/internal.h"

bool ck_cuda_graph_begin(ck_device *device, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    return CK_CUDA(cuda->driver, error, cuStreamBeginCapture, cuda->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

ck_graph *ck_cuda_graph_end(ck_device *device, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    CUgraph captured = NULL;
    if (!CK_CUDA(cuda->driver, error, cuStreamEndCapture, cuda->stream, &captured))
        return NULL;
    CUgraphExec executable = NULL;
    bool is_made = CK_CUDA(cuda->driver, error, cuGraphInstantiateWithFlags, &executable, captured, 0);
    cuda->driver->cuGraphDestroy(captured);
    return is_made ? (ck_graph *)executable : NULL;
}

bool ck_cuda_graph_launch(ck_device *device, ck_graph *graph, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    return CK_CUDA(cuda->driver, error, cuGraphLaunch, (CUgraphExec)graph, cuda->stream);
}

void ck_cuda_graph_destroy(ck_device *device, ck_graph *graph)
{
    ck_cuda_enter(device)->driver->cuGraphExecDestroy((CUgraphExec)graph);
}
