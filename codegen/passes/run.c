#include "codegen/ir/validate.h"
#include "codegen/passes/support.h"

static const struct {
    const char *name;
    void (*run)(ck_pass *pass);
} steps[] = {
    {"expand", ck_pass_expand},
    {"simplify", ck_pass_simplify},
    {"taking scales out of dots", ck_pass_scales},
    {"intervals", ck_pass_intervals},
    {"simplifying the intervals", ck_pass_simplify},
    {"accumulate", ck_pass_accumulate}, /* after simplify, which merges the nodes that it matches */
    {"hoist", ck_pass_hoist},
    {"ranges", ck_pass_ranges},
};

bool ck_passes_run(ck_pass *pass, ck_error *error)
{
    if (!ck_pass_validate(pass, "checking", error))
        return false;
    for (size_t step = 0; step < CK_LENGTH(steps); step++) {
        steps[step].run(pass);
        if (!ck_pass_validate(pass, steps[step].name, error))
            return false;
    }
    return true;
}
