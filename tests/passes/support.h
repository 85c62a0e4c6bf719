/* What the tests of the passes share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "codegen/ir/validate.h"
#include "codegen/passes/passes.h"
#include "tests/support/harness.h"

/* All that a back end sees done. */
static inline bool run_and_narrow(ck_pass *pass, ck_error *error)
{
    if (!ck_passes_run(pass, error))
        return false;
    ck_pass_narrow(pass);
    return ck_pass_validate(pass, "narrow", error);
}

/* Binds the trial, and gives its first pass after `rewrite`, if that is not NULL. */
static inline ck_pass *first_pass(ck_trial *trial, const char *params, const char *tensors,
                                  bool (*rewrite)(ck_pass *, ck_error *))
{
    ck_pass *pass = NULL;
    if (ck_trial_bind(trial, "cpu", params, tensors))
        pass = ck_check(&trial->arena, &trial->instance, 0, 0, &trial->error);
    if (!pass || (rewrite && !rewrite(pass, &trial->error))) {
        fail_msg("%s: %s\nin %s", trial->error.pointer, trial->error.message, params);
        __builtin_unreachable();
    }
    return pass;
}

/* The reference evaluator also holds the rewritten IR to its ranges, and each WHERE to `may` and `must`. */
static inline bool keeps_meaning(ck_trial *trial)
{
    return ck_trial_run_reference(trial) && ck_trial_run_rewritten(trial, ck_passes_run) &&
           ck_trial_compare(trial) && ck_trial_run_rewritten(trial, run_and_narrow) &&
           ck_trial_compare(trial);
}

static inline ck_node *first_node(const ck_pass *pass, ck_op op)
{
    ck_node *node = pass->body.first;
    while (node && node->op != op)
        node = ck_node_following(node);
    if (!node) {
        fail_msg("there is no %s", ck_ops[op].name);
        __builtin_unreachable();
    }
    return node;
}

/* Makes a test of each row of a table whose rows have a `name`, from `tests[count]` on. */
#define ADD_ROWS(tests, count, rows, function)                                                       \
    for (size_t row = 0; row < CK_LENGTH(rows); row++)                                               \
        (tests)[(count)++] = (struct CMUnitTest)                                                     \
        {                                                                                            \
            .name = (rows)[row].name, .test_func = (function), .initial_state = (void *)&(rows)[row] \
        }
