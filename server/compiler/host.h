/* The system's own compilers, which make shared objects for this processor. */
#pragma once

#include "server/compiler/toolchain.h"

#ifdef __aarch64__
#define CK_THIS_PROCESSOR "-mcpu=native"
#else
#define CK_THIS_PROCESSOR "-march=native"
#endif

typedef struct {
    const char *command;
    const char *package;        /* what to install when the command is missing */
    const char *const *options; /* these lists end with NULL */
    const char *const *libraries;
} ck_host_compiler;

/* Its predefined macros, which hold its version and, under -march=native, each feature of the processor. */
bool ck_host_macros(ck_arena *arena, const ck_host_compiler *compiler, const char **macros, ck_error *error);

/* `extra` is any other text that decides the binaries. */
bool ck_host_identity(ck_arena *arena, const ck_host_compiler *compiler, const char *extra,
                      const char **identity, ck_error *error);

/* What a command prints, or an empty string if it fails. NULL ends its words. */
const char *ck_host_ask(ck_arena *arena, const char *const *words);

/* The first line of its --version, or an empty string. */
const char *ck_host_version(ck_arena *arena, const ck_host_compiler *compiler);

/* Fills all of the binary but its report. */
bool ck_host_build(ck_arena *arena, const ck_host_compiler *compiler, const char *source, ck_binary *binary,
                   ck_error *error);
