/* Turns generated source into a binary with NVRTC, hiprtc or the system's compilers. These calls block, and
 * may crash or hang: only compile workers and tests make them. */
#pragma once

#include "codegen/compile.h"

typedef enum {
    CK_TOOLCHAIN_CPU,
    CK_TOOLCHAIN_NVRTC,
    CK_TOOLCHAIN_HIPRTC,
    CK_TOOLCHAIN_SIMULATOR,
    CK_TOOLCHAIN_COUNT
} ck_toolchain;

/* The fast paths that compile workers leave out, as a list of names. It is part of every cache key. */
#define CK_WITHOUT_VARIABLE "CUBEK_WITHOUT"
uint32_t ck_fast_paths_turned_off(void);

/* The one that compiles for the real chip. Any thread or process may ask. */
ck_toolchain ck_toolchain_of(const ck_target *target);

/* In the caller's arena. */
typedef struct {
    const void *data;
    size_t bytes;
    const char *log;
    /* The program's, with each pass's "registers", "spill_bytes" and "warnings" if known. */
    const char *report;
} ck_binary;

/* All of the toolchain that decides a binary, for the cache key: its version and flags, and for the host the
 * processor's features. Fails as `unsupported`, saying what to install, when it is missing. */
bool ck_toolchain_identity(ck_arena *arena, ck_toolchain toolchain, const char **identity, ck_error *error);

/* A few words for people, such as "NVRTC 13.0". Empty where the toolchain is missing. */
const char *ck_toolchain_version(ck_arena *arena, ck_toolchain toolchain);

/* Whether the installed toolchain is new enough for the target, as far as it can tell without compiling. */
bool ck_toolchain_knows(ck_toolchain toolchain, const ck_target *target, ck_error *error);

bool ck_toolchain_build(ck_arena *arena, ck_toolchain toolchain, const ck_target *target,
                        const ck_program *program, ck_binary *binary, ck_error *error);

/* As ck_target_without, and for the CPU with the features that its compiler may use here, which are part of
 * its identity. The first such call runs the compiler. For one thread at a time. */
ck_target ck_toolchain_target(const ck_target *target, uint32_t without);
