#include "server/device/cpu_pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/device/device.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1; earlier ones refuse it, which costs only speed */
#endif

enum {
    HUGE_PAGE_BYTES = CK_SLAB_GRAIN_BYTES
};

static char *round_down(char *address, uintptr_t multiple)
{
    return address - (uintptr_t)address % multiple;
}

void *ck_cpu_pages_map(int descriptor, uint64_t bytes)
{
    uint64_t room_bytes = bytes + HUGE_PAGE_BYTES;
    char *room = mmap(NULL, room_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return MAP_FAILED;
    char *start = round_down(room + HUGE_PAGE_BYTES - 1, HUGE_PAGE_BYTES);
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
        int cause = errno;
        munmap(room, room_bytes);
        errno = cause;
        return MAP_FAILED;
    }
    if (start > room)
        munmap(room, (size_t)(start - room));
    munmap(start + bytes, (size_t)(room + HUGE_PAGE_BYTES - start));
    return start;
}

static bool is_untouched(char *address)
{
    unsigned char state = 0;
    return mincore(round_down(address, (uintptr_t)getpagesize()), 1, &state) == 0 && !(state & 1);
}

void ck_cpu_pages_prepare(void *start, uint64_t bytes)
{
    char *end = (char *)start + bytes;
    /* The first page may be shared with an earlier buffer, so the last one tells more. */
    if (!is_untouched(end - 1))
        return;
    char *first = round_down(start, HUGE_PAGE_BYTES);
    char *page = first;
    /* The system leaves a range alone until some of it exists. */
    for (; page < end; page += HUGE_PAGE_BYTES)
        (void)*(volatile char *)page;
    madvise(first, (size_t)(page - first), MADV_COLLAPSE);
}
