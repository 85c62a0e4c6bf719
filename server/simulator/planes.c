/* Shuffles, votes, barriers between units, and the trade in registers. */
#include <inttypes.h>
#include <string.h>

#include "server/simulator/primitives.h"
#include "server/simulator/races.h"

enum {
    CORE_REGISTERS = 65536,
    MAX_REGISTERS = 256,
    MIN_REGISTERS = 24,
    REGISTER_GRAIN = 8,
};

static void wake_own_plane(ck_sim_core *core)
{
    ck_sim_wake_plane(core, ck_sim_plane_number(core));
}

static uint64_t bits_of(const void *value, unsigned bytes)
{
    if (bytes == sizeof(uint32_t))
        return *(const uint32_t *)value;
    uint64_t bits = 0;
    memcpy(&bits, value, bytes);
    return bits;
}

static void check_agreement(ck_sim_core *core, const char *what)
{
    const ck_sim_unit *lanes = ck_sim_plane_units(core);
    for (int lane = 1; lane < core->lanes; lane++) {
        if (lanes[lane].value != lanes[0].value)
            ck_sim_fault(core, "the lanes disagree on %s: lane 0 has %#" PRIx64 " and lane %d has %#" PRIx64,
                         what, lanes[0].value, lane, lanes[lane].value);
    }
}

void ck_sim_uniform(int line, const void *value, unsigned bytes)
{
    ck_sim_core *core = ck_sim_enter("uniform", line);
    core->unit->value = bits_of(value, bytes);
    if (!ck_sim_meet_plane(core))
        return;
    check_agreement(core, "the value");
    wake_own_plane(core);
}

void ck_sim_shuffle(int line, void *value, unsigned bytes, unsigned lane)
{
    ck_sim_core *core = ck_sim_enter("shuffle", line);
    ck_sim_unit *lanes = ck_sim_plane_units(core);
    uint64_t taken = 0;
    core->unit->value = bits_of(value, bytes);
    core->unit->input = &lanes[lane & (unsigned)(core->lanes - 1)].value;
    core->unit->output = &taken;
    if (ck_sim_meet_plane(core)) {
        for (int at = 0; at < core->lanes; at++)
            *(uint64_t *)lanes[at].output = *(const uint64_t *)lanes[at].input;
        wake_own_plane(core);
    }
    if (bytes == sizeof(uint32_t))
        *(uint32_t *)value = (uint32_t)taken;
    else
        memcpy(value, &taken, bytes);
}

unsigned long long ck_sim_ballot(int line, int value)
{
    ck_sim_core *core = ck_sim_enter("ballot", line);
    core->unit->value = value != 0;
    if (ck_sim_meet_plane(core)) {
        ck_sim_unit *lanes = ck_sim_plane_units(core);
        uint64_t votes = 0;
        for (int lane = 0; lane < core->lanes; lane++)
            votes |= lanes[lane].value << lane;
        for (int lane = 0; lane < core->lanes; lane++)
            lanes[lane].value = votes;
        wake_own_plane(core);
    }
    return core->unit->value;
}

void ck_sim_sync_plane(int line)
{
    ck_sim_core *core = ck_sim_enter("sync_plane", line);
    if (!ck_sim_meet_plane(core))
        return;
    int plane = ck_sim_plane_number(core);
    core->planes[plane].known.times[plane] = ++core->now;
    wake_own_plane(core);
}

static void open_barrier(ck_sim_core *core, uint32_t planes)
{
    ck_sim_clock *all = &core->planes[ck_sim_plane_number(core)].known;
    for (uint32_t rest = planes; rest; rest &= rest - 1)
        ck_sim_release(core, __builtin_ctz(rest), all);
    for (uint32_t rest = planes; rest; rest &= rest - 1) {
        ck_sim_clock_join(core, &core->planes[__builtin_ctz(rest)].known, all);
        ck_sim_wake_plane(core, __builtin_ctz(rest));
    }
}

void ck_sim_sync_units(int line, unsigned barrier, unsigned units)
{
    ck_sim_core *core = ck_sim_enter("sync_units", line);
    core->unit->value = (uint64_t)barrier << 32 | units;
    if (!ck_sim_meet_plane(core))
        return;
    check_agreement(core, "the barrier and its count");
    if (core->target->family == CK_FAMILY_HIP && (barrier != 0 || units != core->launch.units))
        ck_sim_fault(core, "%s has only barrier 0, for all of this cube's %u units", core->target->name,
                     core->launch.units);
    if (barrier >= CK_SIM_NAMED_BARRIERS)
        ck_sim_fault(core, "there is no barrier %u: a cube has %d", barrier, CK_SIM_NAMED_BARRIERS);
    if (units == 0 || units % core->lanes || units > core->launch.units)
        ck_sim_fault(core, "a barrier is for whole planes of this cube's %u units, not for %u",
                     core->launch.units, units);

    ck_sim_named_barrier *named = &core->named_barriers[barrier];
    if (named->planes && named->units != units)
        ck_sim_fault(core, "barrier %u is waiting for %u units, not for %u", barrier, named->units, units);
    uint32_t planes = named->planes | 1U << ck_sim_plane_number(core);
    bool is_full = (unsigned)__builtin_popcount(planes) * core->lanes == units;
    *named = (ck_sim_named_barrier){.planes = is_full ? 0 : planes, .units = units};
    if (is_full)
        open_barrier(core, planes);
    else
        ck_sim_block(core);
}

/* The assembler gives a kernel that trades registers all that its launch bounds allow. */
void ck_sim_registers_start(ck_sim_core *core)
{
    const ck_sim_entry *entry = core->launch.entry;
    int64_t each =
        CORE_REGISTERS / (ck_round_up(entry->max_units, CK_SIM_GROUP_UNITS) * ck_max(entry->min_cubes, 1));
    for (int group = 0; group < CK_SIM_GROUPS; group++) {
        core->groups[group].registers = (int)ck_min(each / REGISTER_GRAIN * REGISTER_GRAIN, MAX_REGISTERS);
        core->groups[group].wanted_registers = 0;
    }
    core->spare_registers = 0;
}

/* Counts are for each unit of a group. A group that wants more than is spare waits for them. */
void ck_sim_set_registers(int line, int count, int takes)
{
    ck_sim_core *core = ck_sim_enter(takes ? "registers_take" : "registers_give_up", line);
    if (!ck_sim_meet_group(core))
        return;
    ck_sim_group *own = &core->groups[ck_sim_group_number(core)];
    if (count < MIN_REGISTERS || count > MAX_REGISTERS || count % REGISTER_GRAIN)
        ck_sim_fault(core, "a unit may have a multiple of %d registers from %d to %d, not %d", REGISTER_GRAIN,
                     MIN_REGISTERS, MAX_REGISTERS, count);
    if (takes ? count < own->registers : count > own->registers)
        ck_sim_fault(core, "this cannot bring its %d registers to %d", own->registers, count);

    own->wanted_registers = count;
    for (int step = 0; step < CK_SIM_GROUPS; step++) {
        int number = (ck_sim_group_number(core) + step) % CK_SIM_GROUPS;
        ck_sim_group *group = &core->groups[number];
        if (!group->wanted_registers || group->wanted_registers - group->registers > core->spare_registers)
            continue;
        core->spare_registers -= group->wanted_registers - group->registers;
        group->registers = group->wanted_registers;
        group->wanted_registers = 0;
        ck_sim_wake_group(core, number);
    }
    if (own->wanted_registers)
        ck_sim_block(core);
}
