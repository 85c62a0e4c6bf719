#include "server/compiler/toolchain.h"

#include <stdlib.h>

#include "codegen/processor.h"
#include "server/compiler/hiprtc/hiprtc.h"
#include "server/compiler/host.h"
#include "server/compiler/nvrtc/nvrtc.h"
#include "server/compiler/simulated.h"

/* Kernels read neither errno nor the exception flags, so giving those up changes no value. The code relies on
 * wrapping integers, on any aliasing, and on products being fused only where it says so. */
static const ck_host_compiler cpu_compiler = {
    .command = "cc",
    .package = "a C compiler (gcc or clang)",
    .options = (const char *const[]){"-x", "c", "-std=gnu11", "-O2", CK_THIS_PROCESSOR, "-fPIC",
                                     "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing",
                                     "-fwrapv", "-ffp-contract=off", "-w", "-Wno-psabi", NULL},
    .libraries = (const char *const[]){"-lm", NULL},
};

static bool build_for_cpu(ck_arena *arena, const ck_program *program, ck_binary *binary, ck_error *error)
{
    const char *source = ck_arena_format(arena, "%s%s", program->prelude, program->source);
    return ck_host_build(arena, &cpu_compiler, source, binary, error);
}

uint32_t ck_fast_paths_turned_off(void)
{
    const char *names = getenv(CK_WITHOUT_VARIABLE);
    uint32_t set = 0;
    ck_error unused;
    if (names && *names)
        ck_fast_paths_parse(names, &set, &unused);
    return set;
}

/* With no compiler there are none, and the build says what is wrong. */
static uint32_t features_of_this_processor(void)
{
    static bool are_known;
    static uint32_t features;
    CK_AUTO(ck_arena) arena = {0};
    const char *macros = NULL;
    if (!are_known && ck_host_macros(&arena, &cpu_compiler, &macros, &(ck_error){0})) {
        features = ck_features_of_macros(macros);
        are_known = true;
    }
    return features;
}

ck_target ck_toolchain_target(const ck_target *target, uint32_t without)
{
    ck_target own = ck_target_without(target, without);
    if (target->family == CK_FAMILY_CPU)
        own.features = features_of_this_processor();
    return own;
}

ck_toolchain ck_toolchain_of(const ck_target *target)
{
    static const ck_toolchain toolchains[] = {[CK_FAMILY_CPU] = CK_TOOLCHAIN_CPU,
                                              [CK_FAMILY_CUDA] = CK_TOOLCHAIN_NVRTC,
                                              [CK_FAMILY_HIP] = CK_TOOLCHAIN_HIPRTC};
    return toolchains[target->family];
}

bool ck_toolchain_knows(ck_toolchain toolchain, const ck_target *target, ck_error *error)
{
    if (toolchain == CK_TOOLCHAIN_HIPRTC)
        return ck_hiprtc_knows(target, error);
    if (toolchain == CK_TOOLCHAIN_NVRTC)
        return ck_nvrtc_knows(target, error);
    return true;
}

bool ck_toolchain_identity(ck_arena *arena, ck_toolchain toolchain, const char **identity, ck_error *error)
{
    if (toolchain == CK_TOOLCHAIN_CPU)
        return ck_host_identity(arena, &cpu_compiler, "", identity, error);
    if (toolchain == CK_TOOLCHAIN_HIPRTC)
        return ck_hiprtc_identity(arena, identity, error);
    return toolchain == CK_TOOLCHAIN_NVRTC ? ck_nvrtc_identity(arena, identity, error)
                                           : ck_simulator_identity(arena, identity, error);
}

const char *ck_toolchain_version(ck_arena *arena, ck_toolchain toolchain)
{
    if (toolchain == CK_TOOLCHAIN_CPU)
        return ck_host_version(arena, &cpu_compiler);
    if (toolchain == CK_TOOLCHAIN_HIPRTC)
        return ck_hiprtc_version(arena);
    return toolchain == CK_TOOLCHAIN_NVRTC ? ck_nvrtc_version(arena) : ck_simulator_version(arena);
}

bool ck_toolchain_build(ck_arena *arena, ck_toolchain toolchain, const ck_target *target,
                        const ck_program *program, ck_binary *binary, ck_error *error)
{
    *binary = (ck_binary){.log = "", .report = program->report};
    if (toolchain == CK_TOOLCHAIN_CPU)
        return build_for_cpu(arena, program, binary, error);
    if (toolchain == CK_TOOLCHAIN_HIPRTC)
        return ck_hiprtc_build(arena, target, program, binary, error);
    return toolchain == CK_TOOLCHAIN_NVRTC ? ck_nvrtc_build(arena, target, program, binary, error)
                                           : ck_simulator_build(arena, target, program, binary, error);
}
