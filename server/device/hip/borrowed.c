/* A device on its caller's streams. HIP has one context for each GPU, and a thread has a current GPU. */
#include "server/device/borrowed.h"

#include "server/device/hip/internal.h"

static void *find_context(const void *table, int ordinal)
{
    (void)table;
    (void)ordinal;
    return NULL;
}

/* A simulated GPU exists only while the thread has a stream on it, so a visit that brings none makes one. */
static intptr_t begin_visit(ck_device *device, void *stream)
{
    ck_hip_device *hip = (ck_hip_device *)device;
    int earlier = hip->ordinal;
    hip->runtime->hipGetDevice(&earlier);
    hip->stream = stream;
    hip->has_passing_stream = !stream && hip->runtime->permit;
    if (hip->has_passing_stream)
        ck_hip_enter(device)->runtime->hipStreamCreateWithFlags(&hip->stream, CK_HIP_STREAM_NON_BLOCKING);
    return earlier;
}

static void end_visit(ck_device *device, intptr_t earlier)
{
    ck_hip_device *hip = (ck_hip_device *)device;
    if (hip->has_passing_stream)
        hip->runtime->hipStreamDestroy(hip->stream);
    hip->stream = NULL;
    if (earlier != hip->ordinal)
        hip->runtime->hipSetDevice((int)earlier);
}

static ck_device *borrow(const void *table, int ordinal, void *context, ck_error *error)
{
    (void)context;
    ck_hip_device *hip = ck_hip_device_make(table, ordinal, error);
    return hip ? &hip->base : NULL;
}

const ck_lender ck_hip_lender = {find_context, borrow, begin_visit, end_visit};
