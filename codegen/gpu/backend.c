#include "codegen/backend.h"

#include "kernels/embedded.h"

static bool generate(ck_pass *pass, ck_generated *generated, ck_error *error)
{
    (void)generated;
    return ck_fail(error, CK_ERROR_UNSUPPORTED, "there is no code generator for %s yet", pass->target->name);
}

static void write_prelude(const ck_target *target, ck_text *prelude)
{
    ck_text_add(prelude, ck_embedded_text("prelude/scalar.h"));
    ck_text_add(prelude, ck_embedded_text("prelude/cuda.cuh"));
    if (target->has_bulk_copy)
        ck_text_add(prelude, ck_embedded_text("prelude/hopper.cuh"));
}

const ck_backend ck_gpu_backend = {generate, write_prelude};
