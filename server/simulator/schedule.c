/* Who runs next. A unit runs until it must wait, then another lane of its plane, and another plane only when
 * the whole of this one waits: so each plane gets as far ahead of the rest as the kernel lets it. */
#include "server/simulator/cube.h"

_Thread_local ck_sim_core *ck_sim_current;

/* SplitMix64. */
uint64_t ck_sim_random(ck_sim_core *core)
{
    uint64_t bits = core->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static int choose_plane(ck_sim_core *core)
{
    uint32_t planes = core->ready_planes;
    for (uint64_t skipped = ck_sim_random(core) % (uint64_t)__builtin_popcount(planes); skipped > 0;
         skipped--)
        planes &= planes - 1;
    return __builtin_ctz(planes);
}

static inline int next_lane(const ck_sim_plane *plane)
{
    return plane->goes_down ? 63 - __builtin_clzll(plane->ready_lanes) : __builtin_ctzll(plane->ready_lanes);
}

static inline const ck_fiber *take_lane(ck_sim_core *core, int number)
{
    ck_sim_plane *plane = &core->planes[number];
    int lane = next_lane(plane);
    plane->ready_lanes &= ~(UINT64_C(1) << lane);
    if (plane->ready_lanes)
        ck_fiber_prefetch(&core->units[number * core->lanes + next_lane(plane)].fiber);
    else
        core->ready_planes &= ~(1U << number);
    core->unit = &core->units[number * core->lanes + lane];
    core->launch.machine->unit.x = (unsigned)core->unit->number;
    return &core->unit->fiber;
}

void ck_sim_run_units(ck_sim_core *core)
{
    ck_fiber_switch(&core->host, take_lane(core, choose_plane(core)));
}

void ck_sim_block(ck_sim_core *core)
{
    ck_fiber *self = &core->unit->fiber;
    int plane = ck_sim_plane_number(core);
    if (core->planes[plane].ready_lanes)
        ck_fiber_switch(self, take_lane(core, plane));
    else if (core->ready_planes)
        ck_fiber_switch(self, take_lane(core, choose_plane(core)));
    else
        ck_fiber_switch(self, &core->host);
}

void ck_sim_wake(ck_sim_core *core, int plane, uint64_t lanes)
{
    if (core->unit && plane == ck_sim_plane_number(core))
        lanes &= ~(UINT64_C(1) << core->unit->lane);
    if (!lanes)
        return;
    core->planes[plane].ready_lanes |= lanes;
    core->planes[plane].goes_down = ck_sim_random(core) & 1;
    core->ready_planes |= 1U << plane;
}

void ck_sim_wake_plane(ck_sim_core *core, int plane)
{
    ck_sim_wake(core, plane, UINT64_MAX >> (64 - core->lanes));
}

void ck_sim_wake_group(ck_sim_core *core, int group)
{
    for (int plane = 0; plane < CK_SIM_GROUP_PLANES; plane++)
        ck_sim_wake_plane(core, group * CK_SIM_GROUP_PLANES + plane);
}

static inline bool meet(ck_sim_core *core, ck_sim_meeting *meeting, int size, const char *others)
{
    const ck_sim_unit *unit = core->unit;
    if (meeting->count == 0) {
        meeting->primitive = unit->waits_at;
        meeting->line = unit->line;
    } else if (meeting->primitive != unit->waits_at || meeting->line != unit->line) {
        ck_sim_fault(core, "divergence: other %s are at %s on line %d", others, meeting->primitive,
                     meeting->line);
    }
    if (++meeting->count < size) {
        ck_sim_block(core);
        return false;
    }
    meeting->count = 0;
    return true;
}

bool ck_sim_meet_plane(ck_sim_core *core)
{
    return meet(core, &core->planes[ck_sim_plane_number(core)].meeting, core->lanes, "lanes of its plane");
}

bool ck_sim_meet_group(ck_sim_core *core)
{
    return ck_sim_meet_plane(core) && meet(core, &core->groups[ck_sim_group_number(core)].meeting,
                                           CK_SIM_GROUP_PLANES, "planes of its group");
}

static void record_fault(ck_sim_core *core, const char *format, va_list arguments) CK_PRINTF(2, 0);
static void record_fault(ck_sim_core *core, const char *format, va_list arguments)
{
    CK_AUTO(ck_text) cause = {0};
    ck_text_format_list(&cause, format, arguments);
    ck_error_set(core->error, CK_ERROR_DEVICE_LOST, (ck_location){0}, "unit %d, %s on line %d: %s",
                 core->unit->number, core->unit->waits_at, core->unit->line, ck_text_string(&cause));
    core->has_faulted = true;
}

void ck_sim_fault(ck_sim_core *core, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record_fault(core, format, arguments);
    va_end(arguments);
    ck_fiber_switch(&core->unit->fiber, &core->host);
}
