/* From a call to its words and its facts. */
#include "base/text.h"
#include "codegen/bind/binder.h"
#include "protocol/json.h"
#include "protocol/number.h"

static const ck_environment host = {.read_symbol = ck_binder_read};

/* A condition that is left out holds. */
static bool test(ck_binder *binder, const ck_expression *condition, bool *holds)
{
    ck_value value = ck_boolean_value(true);
    if (condition && !ck_evaluate_condition(&binder->evaluator, condition, &value))
        return false;
    *holds = value.kind == CK_VALUE_BOOLEAN ? value.integer != 0 : value.scalar.integer != 0;
    return true;
}

static void write_value(ck_binder *binder, const ck_value *value, ck_text *text)
{
    if (value->kind == CK_VALUE_KNOWN)
        ck_scalar_write_json(text, value->type, value->scalar);
    else if (value->kind == CK_VALUE_INTEGER)
        ck_text_add(text, ck_wide_text(binder->evaluator.arena, value->integer));
    else if (value->kind == CK_VALUE_BOOLEAN)
        ck_text_add(text, value->integer ? "true" : "false");
    else if (value->kind == CK_VALUE_REAL)
        ck_text_format(text, "%g", value->real);
    else if (value->kind == CK_VALUE_TEXT)
        ck_text_format(text, "'%s'", value->text);
    else if (value->kind == CK_VALUE_TYPE)
        ck_text_add(text, ck_dtypes[value->type].name);
    for (int at = 0; value->kind == CK_VALUE_LIST && at < value->count; at++) {
        ck_text_add(text, at ? ", " : "[");
        write_value(binder, &value->items[at], text);
    }
    if (value->kind == CK_VALUE_LIST)
        ck_text_add(text, value->count ? "]" : "[]");
}

static bool refuse_requirement(ck_binder *binder, const ck_requirement *requirement)
{
    const ck_description *description = binder->evaluator.description;
    CK_AUTO(ck_text) values = {0};
    bool reads_only_comptime = true;
    for (int at = 0; at < description->symbol_count; at++) {
        if (!ck_symbol_set_has(&requirement->reads, at) || binder->values[at].kind == CK_VALUE_NONE)
            continue;
        const ck_symbol *symbol = description->symbols[at];
        reads_only_comptime &= symbol->kind != CK_SYMBOL_SLOT && ck_value_is_comptime(&binder->values[at]);
        if (symbol->place->library && symbol->name[0] == '_')
            continue;
        ck_text_format(&values, "%s%s = ", values.length ? ", " : ", with ", symbol->name);
        write_value(binder, &binder->values[at], &values);
    }
    return ck_refuse_argument(binder, reads_only_comptime && values.length ? "comptime" : "args", NULL,
                              "%s (\"%s\" fails%s)", requirement->message, requirement->text,
                              ck_text_string(&values));
}

static bool check_requirements(ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->requirement_count; at++) {
        bool holds = false;
        if (!test(binder, description->requirements[at]->condition, &holds))
            return false;
        if (!holds)
            return refuse_requirement(binder, description->requirements[at]);
    }
    return true;
}

static bool read_schedule(ck_binder *binder)
{
    ck_evaluator *evaluator = &binder->evaluator;
    const cJSON *json = ck_json_get(binder->call->params, "schedule");
    if (!json || cJSON_IsNull(json))
        return true;
    ck_declared_schedule *written = CK_NEW(evaluator->arena, ck_declared_schedule);
    if (!ck_schedule_parse(evaluator->arena, evaluator->description, json, written, evaluator->error))
        return false;
    ck_requested_schedule *schedule = binder->facts.schedule =
        CK_NEW(evaluator->arena, ck_requested_schedule);
    schedule->arrangement = written->arrangement;
    for (int axis = 0; axis < evaluator->description->axis_count; axis++) {
        if (written->tiles[axis] &&
            !ck_evaluate_tile(evaluator, written->tiles[axis], &schedule->tiles[axis]))
            return false;
    }
    return true;
}

/* A let cannot ask for strides, since it may be worked out before they are known. */
static bool read_for_when(ck_evaluator *evaluator, const ck_symbol *symbol, ck_value *result)
{
    const ck_environment *own = evaluator->environment;
    evaluator->environment = &host;
    bool is_read = ck_binder_read(evaluator, symbol, result);
    evaluator->environment = own;
    return is_read;
}

static bool test_when(ck_binder *binder, const ck_expression *when, bool *applies)
{
    static const ck_environment choosing = {.read_symbol = read_for_when,
                                            .is_contiguous = ck_input_is_contiguous};
    binder->evaluator.environment = &choosing;
    bool is_tested = test(binder, when, applies);
    binder->evaluator.environment = &host;
    return is_tested;
}

static bool choose_schedules(ck_binder *binder, const ck_declared_pass *pass, ck_pass_facts *facts)
{
    /* A derived kernel is one formula, which the forward's schedules say nothing of. */
    facts->schedule_count = 1;
    if (binder->evaluator.description->derivation != CK_AS_WRITTEN)
        return true;
    bool is_picked = !binder->evaluator.description->schedule.has_tile && !pass->schedule.has_tile &&
                     (pass->grid_axes || pass->loop_axes);
    facts->schedule_count = is_picked ? CK_PICK_COUNT : 1;
    for (int at = 0; at < pass->alternative_count && !binder->facts.schedule; at++) {
        bool applies = false;
        if (!test_when(binder, pass->alternatives[at].when, &applies))
            return false;
        facts->alternatives |= (uint32_t)applies << at;
        facts->schedule_count += applies;
    }
    return true;
}

/* `reads` gains what the running passes read. */
static bool choose_passes(ck_binder *binder, ck_symbol_set *reads)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->pass_count; at++) {
        const ck_declared_pass *pass = &description->passes[at];
        bool runs = false;
        bool is_futile = false;
        if (!test(binder, pass->condition, &runs) || (runs && !ck_find_futile(binder, pass, &is_futile)))
            return false;
        if (!runs || is_futile)
            continue;
        ck_pass_facts *facts = &binder->facts.passes.running[binder->facts.passes.count++];
        facts->number = (uint16_t)at;
        ck_symbol_set_join(reads, &pass->reads);
        if (!choose_schedules(binder, pass, facts) || !ck_measure_axes(binder, at))
            return false;
    }
    return true;
}

static bool bind_symbols(ck_binder *binder, const ck_symbol_set *reads)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->symbol_count; at++) {
        const ck_symbol *symbol = description->symbols[at];
        bool is_read = ck_symbol_set_has(reads, at);
        ck_value value = {0};
        /* A scalar is checked even where nothing reads it. */
        if (symbol->kind > CK_SYMBOL_LET || (!is_read && symbol->kind != CK_SYMBOL_SCALAR))
            continue;
        if (!ck_binder_read(&binder->evaluator, symbol, &value))
            return false;
        if (!is_read)
            continue;
        ck_symbol_facts *facts = &binder->facts.symbols[at];
        facts->value = value;
        if (ck_value_is_comptime(&value))
            continue;
        binder->words[symbol->word] = ck_scalar_encode(value.type, value.scalar);
        if (value.is_loose)
            binder->words[binder->word_count++] = ck_scalar_encode(CK_F64, (ck_scalar){.real = value.wide});
        if (ck_is_float(value.type)) {
            facts->is_positive = description->calls_dot && description->calls_exp &&
                                 value.scalar.real >= 0x1p-60 && value.scalar.real <= 0x1p60;
        } else {
            ck_wide integer = ck_widen(value.type, value.scalar);
            facts->is_small = integer > -CK_SMALL_LIMIT && integer < CK_SMALL_LIMIT;
        }
    }
    return true;
}

static bool settle_views(ck_binder *binder, bool of_inputs, uint64_t tensors)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->tensor_count; at++) {
        if ((tensors >> at & 1) && (description->tensors[at]->role == CK_TENSOR_INPUT) == of_inputs &&
            !ck_settle_view(binder, at))
            return false;
    }
    return true;
}

/* Scratch that no running pass uses is not made. */
static uint64_t tensors_in_use(const ck_binder *binder, const ck_symbol_set *reads)
{
    const ck_description *description = binder->evaluator.description;
    uint64_t tensors = binder->evaluator.present_tensors;
    for (int at = 0; at < description->tensor_count; at++) {
        const ck_declared_tensor *tensor = description->tensors[at];
        if (tensor->role == CK_TENSOR_SCRATCH && !ck_symbol_set_has(reads, tensor->symbol->index))
            tensors &= ~(UINT64_C(1) << at);
    }
    return tensors;
}

static bool bind_copies(ck_binder *binder, uint64_t copied, ck_binding *binding)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->tensor_count; at++) {
        if (!(copied >> at & 1))
            continue;
        ck_bound_tensor *copy = &binding->tensors[binding->tensor_count++];
        *copy = (ck_bound_tensor){.name = ck_arena_format(binder->evaluator.arena, "the copy of %s",
                                                          description->tensors[at]->symbol->name),
                                  .role = CK_TENSOR_SCRATCH,
                                  .argument = -1,
                                  .address_word = binder->word_count};
        if (!ck_bind_copy(binder, at, &copy->view))
            return false;
    }
    return true;
}

static bool bind_tensors(ck_binder *binder, ck_binding *binding)
{
    const ck_description *description = binder->evaluator.description;
    uint64_t copied = ck_copied_tensors(description, &binder->facts.passes);
    binding->tensors = CK_NEW_ARRAY(binder->evaluator.arena, ck_bound_tensor,
                                    description->tensor_count + __builtin_popcountll(copied));
    for (int role = CK_TENSOR_INPUT; role <= CK_TENSOR_SCRATCH; role++) {
        for (int at = 0; at < description->tensor_count; at++) {
            const ck_tensor_state *state = &binder->tensors[at];
            if ((int)description->tensors[at]->role != role || !(binder->facts.present_tensors >> at & 1))
                continue;
            binder->facts.tensors[at].type = (uint8_t)state->view.dtype;
            if (description->tensors[at]->is_phantom)
                continue;
            binding->tensors[binding->tensor_count++] = (ck_bound_tensor){
                .name = description->tensors[at]->symbol->name,
                .role = (ck_tensor_role)role,
                .argument = state->argument ? (int)(state->argument - binder->call->tensors) : -1,
                .view = state->view,
                .address_word = binder->word_count,
            };
            ck_bind_pieces(binder, at);
        }
    }
    if (!bind_copies(binder, copied, binding))
        return false;
    return binder->word_count <= CK_MAX_WORDS ||
           ck_fail(binder->evaluator.error, CK_ERROR_LIMIT, "a launch may have %d sizes, strides and scalars",
                   CK_MAX_WORDS);
}

static int most_words(const ck_description *description)
{
    int words = description->word_count + description->symbol_count;
    for (int at = 0; at < description->tensor_count; at++) {
        const ck_declared_tensor *tensor = description->tensors[at];
        int split_dimensions = tensor->star_count + (tensor->axis_dimension >= 0);
        words += 1 + 2 * (tensor->rank + split_dimensions * (CK_MAX_RANK - 1));
        if (tensor->overlap >= CK_OVERLAP_COPY)
            words += 1 + 2 * tensor->rank;
    }
    return words;
}

ck_binder ck_binder_make(ck_arena *arena, const ck_description *description, const ck_call *call,
                         ck_error *error)
{
    return (ck_binder){
        .evaluator = {.arena = arena,
                      .error = error,
                      .description = description,
                      .target = call->target,
                      .environment = &host,
                      .cores = call->cores ? call->cores : call->target->typical_cores,
                      .steps_left = CK_MAX_HOST_STEPS},
        .call = call,
        .arguments = CK_NEW_ARRAY(arena, const cJSON *, description->symbol_count),
        .values = CK_NEW_ARRAY(arena, ck_value, description->symbol_count),
        .sizes = CK_NEW_ARRAY(arena, ck_bound_size *, description->symbol_count),
        .tensors = CK_NEW_ARRAY(arena, ck_tensor_state, description->tensor_count),
        .facts = ck_facts_make(arena, description),
        .words = CK_NEW_ARRAY(arena, uint64_t, most_words(description)),
        .word_count = description->word_count,
    };
}

bool ck_bind(ck_arena *arena, const ck_description *description, const ck_call *call, ck_binding *binding,
             ck_error *error)
{
    ck_binder binder = ck_binder_make(arena, description, call, error);
    ck_symbol_set reads = {0};
    if (!ck_read_request(&binder) || !ck_bind_sizes(&binder) || !check_requirements(&binder) ||
        !settle_views(&binder, true, binder.evaluator.present_tensors) || !read_schedule(&binder) ||
        !choose_passes(&binder, &reads) || !bind_symbols(&binder, &reads))
        return false;
    binder.facts.present_tensors = tensors_in_use(&binder, &reads);
    ck_binding bound = {.words = binder.words};
    if (!settle_views(&binder, false, binder.facts.present_tensors) || !ck_settle_overlaps(&binder, &reads) ||
        !bind_tensors(&binder, &bound))
        return false;
    if (description->derivation != CK_AS_WRITTEN)
        ck_bound_all_measures(&binder);
    ck_find_large_axes(&binder);
    bound.word_count = binder.word_count;
    bound.facts = ck_facts_encode(arena, description, &binder.facts);
    *binding = bound;
    return true;
}
