/* Huge pages for the CPU device's slabs. A kernel that streams through 4 KiB pages stalls at each one's
 * start, and most systems give a memfd huge pages only on request, a range at a time. */
#pragma once

#include <stdint.h>

/* As mmap of the whole file, at an address that huge pages can back. MAP_FAILED on failure. */
void *ck_cpu_pages_map(int descriptor, uint64_t bytes);

/* Asks for huge pages under a range of such a mapping, if it is about to be used for the first time.
 * The range is not empty, and the mapping's size is a multiple of CK_SLAB_GRAIN_BYTES. No contents change. */
void ck_cpu_pages_prepare(void *start, uint64_t bytes);
