/* The prelude picks its instructions by the compiler's macros. Hiding those lets one machine test the code
 * for older processors too. */
#pragma once

#include "codegen/processor.h"
#include "tests/support/harness.h"

static const struct {
    const char *name;
    const char *hidden;
} ck_processors[] = {
    {"this processor", ""},
    {"four lanes", "#undef __AVX512F__\n#undef __AVX2__\n"},
    {"AVX2", "#undef __AVX512F__\n"},
};

/* Those that differ on this machine. */
static inline int ck_processor_count(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512f") ? 3 : 2;
#else
    return 1;
#endif
}

/* For a bound trial. An instruction that this machine lacks runs as the prelude's model of it. */
static inline void ck_processor_give_features(ck_trial *trial, uint32_t features)
{
    ck_target target = *trial->instance.target;
    target.features = features;
    trial->instance.target = ck_arena_copy(&trial->arena, &target, sizeof target);
}

static inline bool ck_processor_compile(ck_trial *trial, int processor)
{
    if (!ck_trial_compile(trial))
        return false;
    trial->program.prelude =
        ck_arena_format(&trial->arena, "%s%s", ck_processors[processor].hidden, trial->program.prelude);
    return true;
}
