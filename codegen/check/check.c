/* One pass under one schedule. */
#include <string.h>

#include "codegen/check/checker.h"
#include "codegen/check/forward.h"
#include "codegen/gradient/gradient.h"

static const ck_environment kernel = {.read_symbol = ck_check_symbol,
                                      .read_local = ck_check_local,
                                      .read_axis = ck_check_coordinates,
                                      .load = ck_check_load,
                                      .call = ck_check_call,
                                      .run_recipe = ck_check_recipe};

typedef struct {
    const ck_instance *instance;
    ck_launch_facts facts;
    int number;
    const ck_declared_pass *declared;
    const ck_declared_schedule *alternative; /* NULL for the description's own keys, or the request's */
    ck_tiling tiling;
    ck_error *error;
} attempt;

int ck_instance_pass_count(const ck_instance *instance)
{
    ck_pass_list passes = ck_facts_decode_passes(instance->facts);
    if (instance->description->derivation == CK_AS_WRITTEN)
        return passes.count;
    return __builtin_popcountll(ck_copied_tensors(instance->description, &passes)) + 1;
}

bool ck_pass_is_derived(const ck_instance *instance, int pass)
{
    return instance->description->derivation != CK_AS_WRITTEN && pass == ck_instance_pass_count(instance) - 1;
}

int ck_instance_schedule_count(const ck_instance *instance, int pass)
{
    return ck_pass_is_derived(instance, pass)
               ? 1
               : ck_facts_decode_passes(instance->facts).running[pass].schedule_count;
}

/* Makes a pass with its tensors, and nothing else yet. */
static void start_pass(ck_arena *arena, const attempt *work, ck_checker *checker)
{
    const ck_description *description = work->instance->description;
    ck_pass *pass = CK_NEW(arena, ck_pass);
    pass->arena = arena;
    pass->target = work->instance->target;
    pass->number = work->facts.passes.running[work->number].number;
    pass->large_axes = work->facts.prepasses.large_axes;
    pass->lacks_spare_memory = work->facts.prepasses.lacks_spare_memory;
    *checker = (ck_checker){
        .evaluator = {.arena = arena,
                      .error = work->error,
                      .description = description,
                      .target = pass->target,
                      .environment = &kernel,
                      .present_tensors = work->facts.present_tensors,
                      .builder = {.pass = pass, .block = &pass->body},
                      .steps_left = CK_MAX_KERNEL_STEPS},
        .pass = pass,
        .declared = work->declared,
        .facts = &work->facts,
        .symbols = CK_NEW_ARRAY(arena, ck_node *, description->symbol_count),
        .measures = CK_NEW_ARRAY(arena, ck_node *, description->measure_count),
    };
    ck_check_signature(checker);
}

static bool check_body(ck_arena *arena, attempt *work, ck_checker *checker)
{
    start_pass(arena, work, checker);
    checker->locals = CK_NEW_ARRAY(arena, ck_local_state, work->declared->local_count);
    checker->open_axes = work->declared->grid_axes | work->declared->whole_axes;
    ck_check_axes(checker);
    return ck_check_tiles(checker, work->alternative, &work->tiling) &&
           ck_check_block(checker, work->declared->body) && ck_check_partial_sums(checker) &&
           ck_check_scope(checker);
}

/* Tries the grid and loop axes as tiles, making scalars of those that cannot be, and sizes the rest. */
static bool pick_tiles(attempt *work)
{
    ck_axes cut_axes = work->declared->grid_axes | work->declared->loop_axes;
    for (;;) {
        CK_AUTO(ck_arena) scratch = {0};
        ck_checker checker;
        bool is_checked = check_body(&scratch, work, &checker);
        ck_axes wanted = is_checked ? ck_find_stepwise_axes(checker.pass, cut_axes) : checker.wanted_scalar;
        ck_axes demoted = wanted & cut_axes & ~work->tiling.scalars;
        if (!demoted && is_checked && !work->tiling.leaves_unsized)
            ck_pick_tiles(checker.pass, &work->tiling);
        if (!demoted)
            return is_checked;
        work->tiling.scalars |= demoted;
    }
}

/* The schedules that apply come first, then the description's own keys with ever smaller picks. */
static void choose_schedule(attempt *work, int schedule)
{
    uint32_t alternatives = work->facts.passes.running[work->number].alternatives;
    for (; alternatives && schedule > 0; schedule--)
        alternatives &= alternatives - 1;
    work->alternative = alternatives ? &work->declared->alternatives[__builtin_ctz(alternatives)] : NULL;
    work->tiling.shrink = schedule;
}

static attempt start_attempt(ck_arena *arena, const ck_instance *instance, int pass, ck_error *error)
{
    return (attempt){.instance = instance,
                     .facts = ck_facts_decode(arena, instance->description, instance->facts),
                     .number = pass,
                     .error = error};
}

static bool check_declared(ck_arena *arena, attempt *work, int schedule, ck_checker *checker)
{
    const ck_description *description = work->instance->description;
    work->declared = &description->passes[work->facts.passes.running[work->number].number];
    choose_schedule(work, schedule);
    if (!description->schedule.has_tile && !work->declared->schedule.has_tile && !pick_tiles(work))
        return false;
    return check_body(arena, work, checker) && (work->tiling.leaves_unsized || ck_check_layouts(checker)) &&
           ck_check_races(checker);
}

static ck_pass *check(ck_arena *arena, const ck_instance *instance, int pass, int schedule,
                      bool leaves_unsized, ck_error *error)
{
    if (ck_pass_is_derived(instance, pass)) {
        ck_derived *derived = ck_derive(arena, instance, error);
        return derived ? ck_derived_formula(derived) : NULL;
    }
    attempt work = start_attempt(arena, instance, pass, error);
    work.tiling.leaves_unsized = leaves_unsized;
    ck_checker checker;
    int copied = work.facts.passes.running[pass].number - instance->description->pass_count;
    if (copied < 0)
        return check_declared(arena, &work, schedule, &checker) ? checker.pass : NULL;
    start_pass(arena, &work, &checker);
    ck_build_copy(&checker, copied);
    return checker.pass;
}

ck_pass *ck_check(ck_arena *arena, const ck_instance *instance, int pass, int schedule, ck_error *error)
{
    return check(arena, instance, pass, schedule, false, error);
}

ck_pass *ck_check_unsized(ck_arena *arena, const ck_instance *instance, int pass, int schedule,
                          ck_error *error)
{
    return check(arena, instance, pass, schedule, true, error);
}

bool ck_check_forward(ck_arena *arena, const ck_instance *instance, int running, ck_checked *checked,
                      ck_error *error)
{
    attempt work = start_attempt(arena, instance, running, error);
    work.tiling.leaves_unsized = true;
    work.facts.schedule = NULL;
    ck_checker checker;
    if (!check_declared(arena, &work, 0, &checker))
        return false;
    checked->pass = checker.pass;
    memcpy(checked->tensors, checker.tensors, sizeof checked->tensors);
    return true;
}

bool ck_check_frame(ck_arena *arena, const ck_instance *instance, ck_checked *frame, ck_error *error)
{
    attempt work = start_attempt(arena, instance, 0, error);
    const ck_declared_pass all_whole = {.whole_axes = ~(ck_axes)0};
    work.declared = &all_whole;
    ck_checker checker;
    start_pass(arena, &work, &checker);
    checker.pass->number = 0;
    ck_check_axes(&checker);
    frame->pass = checker.pass;
    memcpy(frame->tensors, checker.tensors, sizeof frame->tensors);
    return ck_check_requested_schedule(&checker);
}
