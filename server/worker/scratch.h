/* Compilers' temporary files. A compile has a folder under $TMPDIR that is named after its worker, so that
 * the loop can remove what a killed one leaves. */
#pragma once

#include <sys/types.h>

/* Makes one, and points $TMPDIR at it until it is left. If it cannot be made, compilers will say why. */
void ck_scratch_enter(void);
void ck_scratch_leave(void);

/* Removes that worker's. It blocks, and any thread may call. */
void ck_scratch_remove(pid_t worker);
