/* Fibers whose switch saves only what a function call must, and makes no system call.
 *
 * AddressSanitizer is not told of the switches. That is sound while no code on a fiber calls a function that
 * is declared never to return, before which it would try to clean the whole of the thread's stack. */
#pragma once

#include "base/common.h"

/* A zeroed one has no stack of its own: it stands for the thread that switches away from it. */
typedef struct {
    void *stack_pointer;
    char *mapping;
    char *top;
} ck_fiber;

/* `number` staggers the stacks, so that they do not all fall in the same cache sets. */
bool ck_fiber_create(ck_fiber *fiber, int number);
void ck_fiber_destroy(ck_fiber *fiber);

/* Abandons what the fiber was doing. The next switch to it calls `body`, which must not return. */
void ck_fiber_restart(ck_fiber *fiber, void (*body)(void));
void ck_fiber_switch(ck_fiber *from, const ck_fiber *to);

/* A cube's stacks do not fit the first cache, and a switch would otherwise spend most of its time on the
 * miss. */
static inline void ck_fiber_prefetch(const ck_fiber *fiber)
{
    for (int offset = 0; offset < 256; offset += 64)
        __builtin_prefetch((const char *)fiber->stack_pointer + offset);
}
