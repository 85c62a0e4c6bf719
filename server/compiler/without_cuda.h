/* What a build without the CUDA headers answers for NVRTC, the CUDA device and the simulator. */
#pragma once

#include "base/error.h"

static inline bool ck_fail_without_cuda(ck_error *error, const char *what)
{
    return ck_fail(
        error, CK_ERROR_UNSUPPORTED,
        "%s was left out of this build, which found no CUDA headers: install the CUDA toolkit (12 or "
        "later), or `pip install nvidia-cuda-nvrtc nvidia-cuda-runtime`, and build again",
        what);
}
