#include "tests/random/judge.h"

#include <string.h>

#include "codegen/ir/validate.h"
#include "codegen/passes/passes.h"

static bool compare_exactly(ck_trial *trial)
{
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        const ck_trial_tensor *tensor = &trial->tensors[at];
        if (trial->binding.tensors[at].role != CK_TENSOR_OUTPUT ||
            strncmp(tensor->name, CK_ROUNDED_PREFIX, strlen(CK_ROUNDED_PREFIX)) == 0)
            continue;
        ck_host_tensor actual = {&tensor->view, trial->memory[CK_TRIAL_ACTUAL] + tensor->start};
        ck_host_tensor expected = {&tensor->view, trial->memory[CK_TRIAL_EXPECTED] + tensor->start};
        ck_difference difference;
        if (!ck_compare(actual, expected, &(ck_tolerance){0}, &difference))
            return ck_fail(&trial->error, CK_ERROR_INTERNAL, "in '%s', %s", tensor->name,
                           difference.description);
    }
    return ck_trial_compare(trial);
}

static bool run_and_narrow(ck_pass *pass, ck_error *error)
{
    if (!ck_passes_run(pass, error))
        return false;
    ck_pass_narrow(pass);
    return ck_pass_validate(pass, "narrow", error);
}

ck_verdict ck_random_kernel_judge(ck_trial *trial, const char *device, ck_random_kernel kernel)
{
    if (!ck_trial_bind(trial, device ? device : "cpu", kernel.params, kernel.tensors) ||
        !ck_trial_run_reference(trial))
        return CK_VERDICT_WRONG;
    if (device && !ck_trial_compile(trial))
        return trial->error.kind == CK_ERROR_LIMIT ? CK_VERDICT_TOO_LARGE : CK_VERDICT_WRONG;
    if (device && strstr(trial->program.report, "schedules_passed_over"))
        return CK_VERDICT_TOO_LARGE;
    bool has_run = device ? ck_trial_run_device(trial) : ck_trial_run_rewritten(trial, run_and_narrow);
    return has_run && compare_exactly(trial) ? CK_VERDICT_RIGHT : CK_VERDICT_WRONG;
}
