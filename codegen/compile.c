#include "codegen/compile.h"

#include <stdio.h>
#include <string.h>

#include "codegen/backend.h"
#include "codegen/formula/cut.h"
#include "codegen/gradient/gradient.h"
#include "codegen/ir/print.h"
#include "codegen/misfit.h"
#include "codegen/parse/description.h"
#include "codegen/passes/passes.h"
#include "codegen/prepasses/prepass.h"

static const ck_backend *const backends[] = {
    [CK_FAMILY_CPU] = &ck_cpu_backend,
    [CK_FAMILY_CUDA] = &ck_gpu_backend,
    [CK_FAMILY_HIP] = &ck_gpu_backend,
};

static void (*const prepass_rules[])(ck_prepass_site *site) = {ck_prepass_repack, ck_prepass_tile_bounds};

/* What the passes add up to. */
typedef struct {
    const ck_instance *instance;
    ck_pass_watcher *watcher; /* may be NULL */
    ck_plan *plan;            /* with room for CK_MAX_PASSES */
    ck_scratch_plan scratch;
    bool has_scratch_words;
    ck_text prelude;
    ck_text source;
    ck_text ir;
    ck_text schedule;
    cJSON *report;
    uint64_t touched_tensors;
    bool has_calls;
} assembly;

static void assembly_release(assembly *whole)
{
    ck_text_release(&whole->prelude);
    ck_text_release(&whole->source);
    ck_text_release(&whole->ir);
    ck_text_release(&whole->schedule);
    cJSON_Delete(whole->report);
}

static void ck_generated_release(ck_generated *generated)
{
    ck_text_release(&generated->source);
    ck_text_release(&generated->prelude);
    ck_text_release(&generated->schedule);
    cJSON_Delete(generated->report);
}

static void report_turned_off(const ck_target *target, cJSON *report)
{
    ck_target whole = *target;
    whole.without = 0;
    for (ck_fast_path_id id = 0; id < CK_FAST_PATH_COUNT; id++) {
        if (ck_target_allows(&whole, id) && !ck_target_allows(target, id))
            ck_report_note(report, "declined", "%s: %s", ck_fast_paths[id].name,
                           target->without & CK_FAST_BIT(id) ? "it is turned off"
                                                             : "it needs a fast path that is turned off");
    }
}

static cJSON *start_report(const ck_pass *pass)
{
    cJSON *report = cJSON_CreateObject();
    cJSON *tile = cJSON_AddObjectToObject(report, "tile");
    for (int axis = 0; axis < pass->axis_count; axis++) {
        if (pass->axes[axis].role != CK_AXIS_UNUSED)
            cJSON_AddNumberToObject(tile, pass->axes[axis].name, (double)pass->axes[axis].tile);
    }
    cJSON_AddArrayToObject(report, "fast_paths");
    cJSON_AddArrayToObject(report, "instructions");
    cJSON_AddArrayToObject(report, "declined");
    report_turned_off(pass->target, report);
    return report;
}

static uint64_t touched_tensors(const ck_pass *pass)
{
    uint64_t tensors = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->tensor)
            tensors |= UINT64_C(1) << node->tensor->number;
    }
    return tensors;
}

static bool plan_has_room(const ck_pass *pass, const ck_pass_plan *plan, ck_error *error)
{
    if (plan->step_count <= CK_MAX_STEPS && plan->parameter_count <= CK_MAX_PARAMETERS)
        return true;
    return ck_fail_at(
        error, CK_ERROR_LIMIT, pass->location,
        "a launch may take %d sizes, strides and scalars, and %d values derived from them; this "
        "one needs %d and %d",
        CK_MAX_PARAMETERS, CK_MAX_STEPS, plan->parameter_count, plan->step_count);
}

/* What a back end makes of one pass. */
typedef struct {
    ck_pass *pass;
    ck_text ir;
    ck_generated generated;
} piece;

/* A pass after its prepasses. They join the assembly together or not at all. */
typedef struct {
    piece pieces[CK_MAX_PASSES];
    int count;
    ck_text formula; /* as it was before it was cut up */
} piece_list;

static void piece_list_release(piece_list *list)
{
    ck_text_release(&list->formula);
    for (int at = 0; at < list->count; at++) {
        ck_text_release(&list->pieces[at].ir);
        ck_generated_release(&list->pieces[at].generated);
    }
}

static bool generate(piece *made, const assembly *whole, int place, ck_error *error)
{
    if (whole->watcher)
        whole->watcher->see(whole->watcher, made->pass, place);
    ck_pass_plan *own = made->generated.plan = &whole->plan->passes[place];
    memset(own, 0, sizeof *own);
    snprintf(own->entry, sizeof own->entry, "pass%d", place);
    ck_pass_print(made->pass, &made->ir);
    return backends[made->pass->target->family]->generate(made->pass, &made->generated, error) &&
           plan_has_room(made->pass, own, error);
}

static void join(assembly *whole, piece *made)
{
    ck_generated *generated = &made->generated;
    whole->plan->pass_count++;
    whole->has_calls |= generated->has_calls;
    ck_text_add(&whole->ir, ck_text_string(&made->ir));
    CK_AUTO(ck_text) rewritten = {0};
    ck_pass_print(made->pass, &rewritten);
    ck_text_format(&whole->ir, "# after the back end's rewrites\n%s", ck_text_string(&rewritten));
    ck_text_add(&whole->schedule, ck_text_string(&rewritten));
    ck_text_add(&whole->schedule, ck_text_string(&generated->schedule));
    ck_text_add(&whole->prelude, ck_text_string(&generated->prelude));
    ck_text_format(&whole->source, "\n%s", ck_text_string(&generated->source));
    cJSON_AddItemToArray(cJSON_GetObjectItemCaseSensitive(whole->report, "passes"), generated->report);
    generated->report = NULL;
}

/* One try at one of the description's passes. */
typedef struct {
    assembly *whole;
    int number;
    int schedule;
    int cutting; /* the attempt at cutting up whole axes */
    bool has_cut;
    bool does_not_fit;
    ck_derived *derived; /* NULL for a pass as it was written */
    ck_scratch_plan scratch;
    piece_list list;
} trial;

static void trial_release(trial *own)
{
    piece_list_release(&own->list);
}

static void ck_cut_release(ck_cut *cut)
{
    for (int at = 0; at < cut->count; at++)
        cJSON_Delete(cut->reports[at]);
}

/* Far more than any device holds, but few enough that nothing later overflows. */
static bool has_room_to_count(const ck_pass *pass, ck_error *error)
{
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        bool is_huge = ck_tile_elements(pass, node->axes) > INT64_C(1) << 31;
        CK_EACH_AXIS (axis, node->axes | node->over)
            is_huge |= pass->axes[axis].tile > CK_MAX_TILE;
        if (is_huge)
            return ck_misfit_fail(pass,
                                  ck_arena_format(pass->arena, "has a tile that no device can hold, %s",
                                                  ck_tile_describe(pass, node)),
                                  error);
    }
    return true;
}

static void add_cutting_to(cJSON *report, const ck_pass *pass, const cJSON *cutting)
{
    const cJSON *list = NULL;
    cJSON_ArrayForEach (list, cutting) {
        if (list->child && !cJSON_HasObjectItem(report, list->string))
            cJSON_AddArrayToObject(report, list->string);
        for (const cJSON *line = list->child; line; line = line->next)
            ck_report_note(report, list->string, "%s", line->valuestring);
    }
    ck_formula_report_reads(pass, report);
}

/* Lists the pass after its prepasses. `cutting` is the report of the rewrites that made it, or NULL. */
static bool add_pieces(trial *own, ck_pass *pass, const cJSON *cutting, int *room, ck_error *error)
{
    own->does_not_fit = !has_room_to_count(pass, error);
    if (own->does_not_fit || !ck_passes_run(pass, error))
        return false;
    piece_list *list = &own->list;
    ck_prepass_site site = {.pass = pass,
                            .report = start_report(pass),
                            .scratch = pass->lacks_spare_memory ? NULL : &own->scratch,
                            .room = *room};
    if (cutting)
        add_cutting_to(site.report, pass, cutting);
    for (size_t rule = 0; rule < CK_LENGTH(prepass_rules); rule++)
        prepass_rules[rule](&site);
    *room -= site.count;
    for (int at = 0; at < site.count; at++)
        list->pieces[list->count++] =
            (piece){.pass = site.added[at], .generated.report = start_report(site.added[at])};
    list->pieces[list->count++] = (piece){.pass = pass, .generated.report = site.report};
    for (int at = 0; site.count > 0 && at <= site.count; at++) {
        if (!ck_passes_run(list->pieces[list->count - 1 - at].pass, error))
            return false;
    }
    return true;
}

static void make_room_for_scratch(trial *own, ck_pass *pass)
{
    own->scratch.first_word = pass->word_count;
    if (own->whole->has_scratch_words)
        pass->word_count += CK_SCRATCH_WORDS;
}

static bool cut_formula(ck_arena *arena, trial *own, ck_cut *cut, ck_error *error)
{
    ck_pass *formula = own->derived
                           ? ck_derived_frame(own->derived)
                           : ck_check_unsized(arena, own->whole->instance, own->number, own->schedule, error);
    if (!formula)
        return false;
    make_room_for_scratch(own, formula);
    cut->scratch = formula->lacks_spare_memory ? NULL : &own->scratch;
    return own->derived ? ck_derived_cut(own->derived, cut) : ck_formula_cut(formula, cut, error);
}

static bool list_pieces(trial *own, ck_pass *pass, ck_error *error)
{
    const assembly *whole = own->whole;
    int passes_left = ck_instance_pass_count(whole->instance) - own->number;
    CK_AUTO(ck_cut)
    cut = {.room = CK_MAX_PASSES - whole->plan->pass_count - passes_left, .attempt = own->cutting};
    bool must_cut = own->cutting > 0; /* though the facts do not call for it */
    if ((must_cut || own->derived || ck_formula_wants_cutting(pass)) &&
        !cut_formula(pass->arena, own, &cut, error))
        return false;
    own->has_cut = cut.count > 0;
    if (must_cut && !own->has_cut) {
        own->does_not_fit = true;
        return false;
    }
    make_room_for_scratch(own, pass);
    if (!own->has_cut)
        return add_pieces(own, pass, NULL, &cut.room, error);
    for (int at = 0; at < cut.count; at++) {
        if (!add_pieces(own, cut.passes[at], cut.reports[at], &cut.room, error))
            return false;
    }
    return true;
}

static ck_pass *check_pass(ck_arena *arena, trial *own, ck_error *error)
{
    const ck_instance *instance = own->whole->instance;
    if (!ck_pass_is_derived(instance, own->number))
        return ck_check(arena, instance, own->number, own->schedule, error);
    own->derived = ck_derive(arena, instance, error);
    return own->derived ? ck_derived_formula(own->derived) : NULL;
}

/* On success the pass joins the assembly, and its report takes `passed_over`. */
static bool try_schedule(ck_arena *arena, trial *own, cJSON *passed_over, ck_error *error)
{
    assembly *whole = own->whole;
    piece_list *list = &own->list;
    ck_pass *pass = check_pass(arena, own, error);
    if (!pass)
        return false;
    uint64_t touched = touched_tensors(pass);
    if (!list_pieces(own, pass, error))
        return false;
    /* What a formula stores and reads is plainer to see before it is cut up. */
    if (own->derived) {
        ck_derived_print(own->derived, &list->formula);
    } else if (own->has_cut) {
        ck_pass_simplify(pass);
        ck_text_add(&list->formula, "formula of ");
        ck_pass_print(pass, &list->formula);
    }
    uint64_t covered = ck_pass_covered_tensors(pass) & ~whole->touched_tensors;
    if (own->derived)
        covered &= ck_derived_coverable(own->derived);
    for (int at = 0; at < list->count; at++) {
        /* This code will be thrown away, but must have the words that it reads. */
        if (own->scratch.step_count > 0 && !whole->has_scratch_words)
            list->pieces[at].pass->word_count += CK_SCRATCH_WORDS;
        if (!generate(&list->pieces[at], whole, whole->plan->pass_count + at, error)) {
            own->does_not_fit = list->pieces[at].generated.does_not_fit;
            return false;
        }
    }

    if (passed_over->child)
        cJSON_AddItemToObject(list->pieces[list->count - 1].generated.report, "schedules_passed_over",
                              cJSON_Duplicate(passed_over, true));
    ck_text_add(&whole->ir, ck_text_string(&list->formula));
    for (int at = 0; at < list->count; at++)
        join(whole, &list->pieces[at]);
    if (own->derived)
        ck_derived_report(own->derived, whole->report);
    whole->scratch = own->scratch;
    whole->plan->word_count = pass->word_count;
    whole->plan->covered_tensors |= covered;
    whole->touched_tensors |= touched;
    return true;
}

static void explain_misfit(const assembly *whole, int number, ck_error *error)
{
    CK_AUTO(ck_arena) arena = {0};
    ck_pass *pass = ck_check(&arena, whole->instance, number, 0, &(ck_error){0});
    if (pass)
        ck_formula_explain_misfit(pass, error);
}

/* The schedules come first, in their order. The last is then tried with whole axes cut ever smaller. */
static bool compile_pass(assembly *whole, int number, ck_error *error)
{
    int last = ck_instance_schedule_count(whole->instance, number) - 1;
    cJSON *passed_over = cJSON_CreateArray();
    bool compiled = false;
    bool does_not_fit = true;
    for (int turn = 0; does_not_fit && turn < last + CK_CUT_ATTEMPTS; turn++) {
        CK_AUTO(ck_arena) arena = {0};
        CK_AUTO(trial)
        own = {.whole = whole,
               .number = number,
               .schedule = (int)ck_min(turn, last),
               .cutting = (int)ck_max(turn - last, 0),
               .scratch = whole->scratch};
        compiled = try_schedule(&arena, &own, passed_over, error);
        does_not_fit = own.does_not_fit;
        if (does_not_fit && (turn <= last || own.has_cut))
            cJSON_AddItemToArray(passed_over, cJSON_CreateString(error->message));
    }
    cJSON_Delete(passed_over);
    if (does_not_fit)
        explain_misfit(whole, number, error);
    return compiled;
}

static const char *keep(ck_arena *arena, const ck_text *text)
{
    return ck_arena_copy(arena, text->data, text->length);
}

static bool assemble(ck_arena *arena, assembly *whole, ck_error *error)
{
    const ck_target *target = whole->instance->target;
    whole->plan = ck_arena_allocate(arena, ck_plan_bytes(&(ck_plan){.pass_count = CK_MAX_PASSES}));
    whole->report = cJSON_CreateObject();
    cJSON_AddStringToObject(whole->report, "target", target->name);
    cJSON_AddArrayToObject(whole->report, "passes");
    if (whole->instance->description->is_gradient) {
        cJSON_AddArrayToObject(whole->report, "saved");
        cJSON_AddArrayToObject(whole->report, "atomic");
    }
    backends[target->family]->write_prelude(target, &whole->prelude);
    for (int number = 0; number < ck_instance_pass_count(whole->instance); number++) {
        if (!compile_pass(whole, number, error))
            return false;
    }
    return true;
}

bool ck_compile(ck_arena *arena, const ck_instance *instance, ck_program *program, ck_error *error)
{
    return ck_compile_watched(arena, instance, NULL, program, error);
}

bool ck_compile_watched(ck_arena *arena, const ck_instance *instance, ck_pass_watcher *watcher,
                        ck_program *program, ck_error *error)
{
    CK_AUTO(ck_arena) plans = {0};
    CK_AUTO(assembly) whole = {.instance = instance, .watcher = watcher};
    if (!assemble(&plans, &whole, error))
        return false;
    /* Every pass numbers its own words from after the scratch's, so all start again once there is some. */
    if (whole.scratch.tensor_count > 0) {
        assembly_release(&whole);
        whole = (assembly){.instance = instance, .watcher = watcher, .has_scratch_words = true};
        if (!assemble(&plans, &whole, error))
            return false;
    }

    char *report = cJSON_PrintUnformatted(whole.report);
    *program = (ck_program){.prelude = keep(arena, &whole.prelude),
                            .source = keep(arena, &whole.source),
                            .ir = keep(arena, &whole.ir),
                            .schedule = keep(arena, &whole.schedule),
                            .report = ck_arena_copy(arena, report, strlen(report)),
                            .plan = ck_arena_copy(arena, whole.plan, ck_plan_bytes(whole.plan)),
                            .has_calls = whole.has_calls};
    if (whole.has_scratch_words)
        program->scratch = ck_arena_copy(arena, &whole.scratch, sizeof whole.scratch);
    cJSON_free(report);
    return true;
}
