/* For tests that need what a machine may lack. Include it after cmocka.h. */
#pragma once

#include <stdlib.h>

#include "server/compiler/toolchain.h"

/* Skips the test when the toolchain is missing, or fails it when CUBEK_REQUIRE_NVRTC is set, as CI has it.
 * Call it before the test allocates anything: a skip does not return. */
static inline void ck_require_toolchain(ck_toolchain toolchain)
{
    static bool was_found[CK_TOOLCHAIN_COUNT];
    if (was_found[toolchain])
        return;
    ck_arena arena = {0};
    ck_error error = {0};
    const char *identity = NULL;
    was_found[toolchain] = ck_toolchain_identity(&arena, toolchain, &identity, &error);
    ck_arena_release(&arena);
    if (was_found[toolchain])
        return;
    if (getenv("CUBEK_REQUIRE_NVRTC") || error.kind != CK_ERROR_UNSUPPORTED)
        fail_msg("%s", error.message);
    print_message("%s\n", error.message);
    skip();
}

/* The same for a target's real compiler. A release that is too old for the target skips the test in CI too.
 */
static inline void ck_require_compiler(const ck_target *target)
{
    ck_require_toolchain(ck_toolchain_of(target));
    ck_error error = {0};
    if (ck_toolchain_knows(ck_toolchain_of(target), target, &error))
        return;
    print_message("%s\n", error.message);
    skip();
}
