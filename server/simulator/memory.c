/* Ordinary accesses to global and shared memory. */
#include <inttypes.h>
#include <string.h>

#include "server/simulator/primitives.h"
#include "server/simulator/races.h"

static uint64_t distance(const uint64_t range[2], uint64_t address)
{
    return address < range[0] ? range[0] - address : address < range[1] ? 0 : address - range[1] + 1;
}

static void report_outside(ck_sim_core *core, const char *action, uint64_t address, uint64_t bytes)
{
    static const uint64_t nothing[2] = {0, 0};
    const uint64_t *nearest = nothing;
    for (int at = 0; at < core->launch.range_count; at++) {
        if (distance(core->launch.ranges[at], address) < distance(nearest, address))
            nearest = core->launch.ranges[at];
    }
    ck_sim_fault(core,
                 "out of bounds: a global %s of %" PRIu64 " bytes at offset %" PRId64
                 " of the nearest buffer, "
                 "which has %" PRIu64 " bytes",
                 action, bytes, (int64_t)(address - nearest[0]), nearest[1] - nearest[0]);
}

void ck_sim_check_global_range(ck_sim_core *core, const char *action, uint64_t address, uint64_t bytes)
{
    for (int at = 0; at < core->launch.range_count; at++) {
        const uint64_t *range = core->launch.ranges[at];
        if (address >= range[0] && address < range[1] && bytes <= range[1] - address)
            return;
    }
    report_outside(core, action, address, bytes);
}

void ck_sim_check_global(int line, const char *action, const void *address, unsigned bytes)
{
    ck_sim_core *core = ck_sim_enter(action, line);
    if ((uintptr_t)address & (bytes - 1))
        ck_sim_fault(core, "misaligned: a global %s of %u bytes at %p", action, bytes, address);
    ck_sim_check_global_range(core, action, (uintptr_t)address, bytes);
}

void ck_sim_check_shared_range(ck_sim_core *core, uint32_t address, uint32_t bytes, uint32_t alignment)
{
    uint32_t offset = address - CK_SIM_SHARED_BASE;
    if ((uint64_t)offset + bytes > core->launch.shared_bytes)
        ck_sim_fault(core, "out of bounds: %u bytes at shared byte %d, of %u", bytes, (int32_t)offset,
                     core->launch.shared_bytes);
    if (address & (alignment - 1))
        ck_sim_fault(core, "misaligned: shared byte %u is not a multiple of %u", offset, alignment);
}

/* A copy whose size the compiler knows is one instruction. */
static inline void copy_small(void *to, const void *from, uint32_t bytes)
{
    if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 16)
        memcpy(to, from, 16);
    else
        memcpy(to, from, bytes);
}

void ck_sim_read_shared(ck_sim_core *core, void *to, uint32_t from, uint32_t bytes)
{
    ck_sim_check_shared_range(core, from, bytes, bytes);
    ck_sim_access access = ck_sim_access_make(core, CK_SIM_LOAD, ck_sim_plane_number(core));
    ck_sim_note_read(core, &access, from, bytes);
    copy_small(to, &core->shared[from], bytes);
}

void ck_sim_write_shared(ck_sim_core *core, uint32_t to, const void *from, uint32_t bytes)
{
    ck_sim_check_shared_range(core, to, bytes, bytes);
    ck_sim_access access = ck_sim_access_make(core, CK_SIM_STORE, ck_sim_plane_number(core));
    access.changes_nothing = memcmp(&core->shared[to], from, bytes) == 0;
    ck_sim_note_write(core, &access, to, bytes);
    copy_small(&core->shared[to], from, bytes);
}

void ck_sim_load_shared(int line, void *to, unsigned from, unsigned bytes)
{
    ck_sim_read_shared(ck_sim_enter("load_shared", line), to, from, bytes);
}

void ck_sim_store_shared(int line, unsigned to, const void *from, unsigned bytes)
{
    ck_sim_write_shared(ck_sim_enter("store_shared", line), to, from, bytes);
}
