#include "codegen/backend.h"

static bool generate(ck_pass *pass, ck_generated *generated, ck_error *error)
{
    (void)generated;
    return ck_fail(error, CK_ERROR_UNSUPPORTED, "there is no code generator for %s yet", pass->target->name);
}

const ck_backend ck_gpu_backend = {generate, ck_target_write_prelude};
