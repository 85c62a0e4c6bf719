#include "server/simulator/fiber.h"

#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif
#endif

enum {
    /* Only address space, until it is touched: room for 64 arrays of 16K 8-byte elements. */
    STACK_BYTES = 8 << 20,
    /* Stacks lie an odd number of pages and of cache lines apart. */
    GUARD_BYTES = 17 * 4096,
    STAGGER_BYTES = 7 * 64,
    STAGGER_STEPS = 64,
};

/* A stopped fiber's stack holds the registers that a callee saves, and where to go on. */
#if defined(__x86_64__)
enum {
    FRAME_WORDS = 8, /* the last keeps the stack aligned as a call would */
    RESUME_WORD = 6,
};

__asm__(".pushsection .text\n"
        ".globl ck_fiber_switch\n"
        ".hidden ck_fiber_switch\n"
        ".type ck_fiber_switch, @function\n"
        "ck_fiber_switch:\n"
        "    push %rbp\n"
        "    push %rbx\n"
        "    push %r12\n"
        "    push %r13\n"
        "    push %r14\n"
        "    push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15\n"
        "    pop %r14\n"
        "    pop %r13\n"
        "    pop %r12\n"
        "    pop %rbx\n"
        "    pop %rbp\n"
        "    ret\n"
        ".size ck_fiber_switch, . - ck_fiber_switch\n"
        ".popsection\n");
#elif defined(__aarch64__)
enum {
    FRAME_WORDS = 20,
    RESUME_WORD = 11,
};

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl ck_fiber_switch\n"
        ".hidden ck_fiber_switch\n"
        ".type ck_fiber_switch, %function\n"
        "ck_fiber_switch:\n"
        "    stp x19, x20, [sp, #-160]!\n"
        "    stp x21, x22, [sp, #16]\n"
        "    stp x23, x24, [sp, #32]\n"
        "    stp x25, x26, [sp, #48]\n"
        "    stp x27, x28, [sp, #64]\n"
        "    stp x29, x30, [sp, #80]\n"
        "    stp d8, d9, [sp, #96]\n"
        "    stp d10, d11, [sp, #112]\n"
        "    stp d12, d13, [sp, #128]\n"
        "    stp d14, d15, [sp, #144]\n"
        "    mov x9, sp\n"
        "    str x9, [x0]\n"
        "    ldr x9, [x1]\n"
        "    mov sp, x9\n"
        "    ldp d14, d15, [sp, #144]\n"
        "    ldp d12, d13, [sp, #128]\n"
        "    ldp d10, d11, [sp, #112]\n"
        "    ldp d8, d9, [sp, #96]\n"
        "    ldp x29, x30, [sp, #80]\n"
        "    ldp x27, x28, [sp, #64]\n"
        "    ldp x25, x26, [sp, #48]\n"
        "    ldp x23, x24, [sp, #32]\n"
        "    ldp x21, x22, [sp, #16]\n"
        "    ldp x19, x20, [sp], #160\n"
        "    ret\n"
        ".size ck_fiber_switch, . - ck_fiber_switch\n"
        ".popsection\n");
#else
#error "The simulator's fibers need x86-64 or AArch64. Configure with -DCUBEK_CUDA=OFF."
#endif

bool ck_fiber_create(ck_fiber *fiber, int number)
{
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    mprotect(mapping, GUARD_BYTES, PROT_NONE);
    madvise(mapping, GUARD_BYTES + STACK_BYTES, MADV_NOHUGEPAGE);
    char *top = mapping + GUARD_BYTES + STACK_BYTES - number % STAGGER_STEPS * STAGGER_BYTES;
    *fiber = (ck_fiber){.stack_pointer = top, .mapping = mapping, .top = top};
    return true;
}

/* Frames that never return leave their red zones behind. */
static void abandon(ck_fiber *fiber)
{
#ifdef ASAN_UNPOISON_MEMORY_REGION
    ASAN_UNPOISON_MEMORY_REGION(fiber->stack_pointer, (size_t)(fiber->top - (char *)fiber->stack_pointer));
#endif
    fiber->stack_pointer = fiber->top;
}

void ck_fiber_destroy(ck_fiber *fiber)
{
    abandon(fiber);
    munmap(fiber->mapping, GUARD_BYTES + STACK_BYTES);
}

void ck_fiber_restart(ck_fiber *fiber, void (*body)(void))
{
    abandon(fiber);
    uintptr_t *frame = (uintptr_t *)fiber->top - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    frame[RESUME_WORD] = (uintptr_t)body;
    fiber->stack_pointer = frame;
}
