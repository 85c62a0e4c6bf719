/* Turns generated source into a binary with NVRTC or the system's compilers. These calls block, and may crash
 * or hang: only compile workers and tests make them. */
#pragma once

#include "codegen/compile.h"

typedef enum {
    CK_TOOLCHAIN_CPU,
    CK_TOOLCHAIN_NVRTC,
    CK_TOOLCHAIN_SIMULATOR
} ck_toolchain;

/* In the caller's arena. */
typedef struct {
    const void *data;
    size_t bytes;
    const char *log;
    const char
        *report; /* the program's, with each pass's "registers", "spill_bytes" and "warnings" if known */
} ck_binary;

/* All of the toolchain that decides a binary, for the cache key: its version and flags, and for the host the
 * processor's features. Fails as `unsupported`, saying what to install, when it is missing. */
bool ck_toolchain_identity(ck_arena *arena, ck_toolchain toolchain, const char **identity, ck_error *error);

bool ck_toolchain_build(ck_arena *arena, ck_toolchain toolchain, const ck_target *target,
                        const ck_program *program, ck_binary *binary, ck_error *error);
