/* The facts about a pass's whole axes. An axis that may be held needs a bound on its extent, and each bound
 * is a compile. One that is sure to be spread or streamed needs none. */
#include "codegen/bind/binder.h"
#include "codegen/bind/outline.h"

enum {
    MOST_EXACT_SPREAD = 4, /* as of a pixel's channels */
    FEWEST_SPLIT_COLUMNS = 1024,
};

/* 1 and 1.5 times the powers of two. */
static int64_t bucket_of(int64_t extent)
{
    int64_t power = INT64_C(1) << (64 - __builtin_clzll((uint64_t)extent - 1));
    return extent <= power / 4 * 3 ? power / 4 * 3 : power;
}

/* Beyond this, the compiler cuts the axis up if it can. */
static int64_t longest_held(const ck_binder *binder, const ck_declared_pass *pass, int axis)
{
    const ck_pass_traits *traits = &pass->traits;
    if (traits->has_dot)
        return CK_MOST_EXACT_EXTENT;
    if (!(traits->reduced_axes & ck_axis_bit(axis)))
        return pass->has_grid ? CK_LONGEST_HELD_RUN : CK_MOST_EXACT_EXTENT;
    if (traits->has_scan)
        return CK_LONGEST_HELD_RUN;
    if (traits->reread_axes & ck_axis_bit(axis))
        return binder->call->target->family == CK_FAMILY_CPU ? CK_LONGEST_HELD_ROW / 2 : CK_LONGEST_HELD_ROW;
    return CK_MOST_EXACT_EXTENT;
}

/* The axes along which each place reaches only its own elements of the buffers that are shared. */
static ck_axes axes_in_place(const ck_binder *binder, const ck_declared_pass *pass)
{
    const ck_description *description = binder->evaluator.description;
    const ck_pass_traits *traits = &pass->traits;
    ck_axes axes = ~(ck_axes)0;
    for (int tensor = 0; tensor < description->tensor_count; tensor++) {
        int twin = ck_find_storage(binder, tensor);
        if (twin == tensor)
            continue;
        if (twin < 0 || traits->hides_a_tensor || !traits->has_one_store)
            return 0;
        ck_axes alike = 0;
        int rank = description->tensors[tensor]->rank;
        for (int at = 0; at < rank; at++) {
            int index = traits->indices[tensor][at];
            alike |= index > 0 && index == traits->indices[twin][at] ? ck_axis_bit(index - 1) : 0;
        }
        /* A load from elsewhere is made before the loops, which keeps its own axes from being streamed. */
        axes &= ck_axes_count(alike) == rank ? alike : pass->has_grid ? 0 : alike & ~traits->reduced_axes;
    }
    return axes;
}

static int64_t extent_of(const ck_binder *binder, int axis)
{
    const ck_description *description = binder->evaluator.description;
    return (int64_t)binder->words[description->measures[description->axes[axis].measure]->word];
}

/* Those of a reduction's results, less any of one place. */
static ck_axes result_axes(const ck_binder *binder, const ck_declared_pass *pass)
{
    ck_axes axes = 0;
    CK_EACH_AXIS (axis, pass->grid_axes | (pass->whole_axes & ~pass->traits.reduced_axes))
        axes |= extent_of(binder, axis) == 1 ? 0 : ck_axis_bit(axis);
    return axes;
}

static bool is_contiguous(const ck_tensor_state *state, int dimension)
{
    for (int at = state->starts[dimension]; at < state->starts[dimension + 1]; at++) {
        if (state->argument->view.strides[at] == 1 && state->argument->view.shape[at] > 1)
            return true;
    }
    return false;
}

/* Where one input has all the results' axes, those of them that count its rows, and do not run along one. */
static ck_axes row_axes(const ck_binder *binder, const ck_declared_pass *pass)
{
    const ck_description *description = binder->evaluator.description;
    ck_axes results = result_axes(binder, pass);
    if (pass->traits.has_dot || !(pass->traits.reduced_axes & pass->whole_axes))
        return 0;
    for (int tensor = 0; tensor < description->tensor_count; tensor++) {
        const ck_declared_tensor *declared = description->tensors[tensor];
        if (declared->role != CK_TENSOR_INPUT || !binder->tensors[tensor].argument || declared->rank < 2)
            continue;
        ck_axes all = 0;
        ck_axes rows = 0;
        for (int at = 0; at < declared->rank; at++) {
            int index = pass->traits.indices[tensor][at];
            ck_axes axis = index > 0 ? ck_axis_bit(index - 1) : 0;
            all |= axis;
            rows |= is_contiguous(&binder->tensors[tensor], at) ? 0 : axis;
        }
        if (ck_axes_within(results, all))
            return rows & results;
    }
    return 0;
}

static void bound_extent(const ck_declared_pass *pass, int axis, int64_t extent, bool is_as_released,
                         ck_measure_facts *facts)
{
    bool is_spread = !pass->has_grid && !pass->traits.may_hold && !pass->traits.has_variables &&
                     !(pass->traits.reduced_axes & ck_axis_bit(axis)) && !is_as_released;
    bool is_usual =
        extent <= MOST_EXACT_SPREAD || (extent >= CK_BLOCK_ROWS && ck_power_of_two_within(extent) == extent);
    /* Another axis with the same extent may have rounded the bound up already. */
    if (extent <= CK_MOST_EXACT_EXTENT && (is_usual || !is_spread))
        *facts = (ck_measure_facts){.kind = CK_MEASURE_EXACT, .bound = extent};
    else if (facts->kind != CK_MEASURE_EXACT)
        *facts = (ck_measure_facts){.kind = CK_MEASURE_BOUNDED,
                                    .bound = extent <= CK_MOST_EXACT_EXTENT ? ck_power_of_two_above(extent)
                                                                            : bucket_of(extent)};
}

static ck_pass_size weigh_pass(const ck_binder *binder, const ck_declared_pass *pass)
{
    ck_pass_outline outline = {.points = 1,
                               .has_dot = pass->traits.has_dot,
                               .has_exp = binder->evaluator.description->calls_exp,
                               .has_scan = pass->traits.has_scan,
                               .has_rows = row_axes(binder, pass) == result_axes(binder, pass),
                               .is_populated = true};
    CK_EACH_AXIS (axis, pass->grid_axes | pass->whole_axes) {
        int64_t extent = extent_of(binder, axis);
        outline.is_populated &= extent > 0;
        /* A product's columns count as results even if something also runs over them, unless they are so many
         * that it takes a split to share them. */
        bool is_column = pass->traits.has_dot && pass->traits.stored_axes & ck_axis_bit(axis) &&
                         extent < FEWEST_SPLIT_COLUMNS;
        if (pass->traits.reduced_axes & pass->whole_axes & ck_axis_bit(axis) && !is_column)
            outline.longest_reduced = ck_max(outline.longest_reduced, extent);
        else
            outline.points *= (double)extent;
    }
    return ck_weigh_outline(binder->call->target, &outline);
}

bool ck_measure_axes(ck_binder *binder, int number)
{
    const ck_description *description = binder->evaluator.description;
    const ck_declared_pass *pass = &description->passes[number];
    CK_EACH_AXIS (axis, pass->grid_axes | pass->loop_axes | pass->whole_axes) {
        if (!ck_measure_value(binder, description->axes[axis].measure, &(int64_t){0}))
            return false;
    }
    if (!pass->whole_axes || description->derivation != CK_AS_WRITTEN)
        return true;
    ck_axes sure = pass->traits.may_hold || description->is_as_released ? 0 : axes_in_place(binder, pass);
    ck_axes asked = ck_asked_axes(description, pass, NULL, binder->facts.schedule);
    /* A variable holds its axes, except the summed ones that a schedule cuts. */
    sure &= pass->traits.has_variables ? asked & pass->traits.reduced_axes : sure;
    /* Rows are spread however few they are, so a new batch size compiles nothing. */
    ck_axes rows = pass->has_grid ? 0 : row_axes(binder, pass);
    bool is_cut = !pass->has_grid || asked;
    CK_EACH_AXIS (axis, pass->whole_axes) {
        int64_t extent = extent_of(binder, axis);
        bool is_long = extent > longest_held(binder, pass, axis);
        is_cut |= is_long;
        if (!(sure & ck_axis_bit(axis)) || !(is_long || (asked | rows) & ck_axis_bit(axis)))
            bound_extent(pass, axis, extent, description->is_as_released,
                         &binder->facts.measures[description->axes[axis].measure]);
    }
    if (!is_cut || description->is_as_released)
        return true;
    binder->facts.formulas.sizes[number] = weigh_pass(binder, pass);
    for (int at = 0; at < description->tensor_count; at++) {
        int storage = ck_find_storage(binder, at);
        binder->facts.formulas.storages[at] = (uint8_t)(storage + 1);
    }
    return true;
}

/* Any axis may be spread in one of a gradient's passes and summed in another, and only the compiler knows
 * which. So it gets a rough size for each. The finer steps are for rows that may be held. */
void ck_bound_all_measures(ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    bool *is_row = CK_NEW_ARRAY(binder->evaluator.arena, bool, description->measure_count);
    for (int pass = 0; pass < description->pass_count && !description->calls_dot; pass++) {
        CK_EACH_AXIS (axis,
                      description->passes[pass].traits.reduced_axes & description->passes[pass].whole_axes)
            is_row[description->axes[axis].measure] = true;
    }
    for (int at = 0; at < description->measure_count; at++) {
        ck_measure_facts *facts = &binder->facts.measures[at];
        int64_t size = facts->bound;
        if (facts->kind != CK_MEASURE_SMALL)
            continue;
        bool is_short = size <= CK_MOST_EXACT_EXTENT;
        if (size <= MOST_EXACT_SPREAD || (is_short && size % (CK_BLOCK_ROWS / 2) == 0))
            facts->kind = CK_MEASURE_EXACT;
        else
            *facts = (ck_measure_facts){.kind = CK_MEASURE_BOUNDED,
                                        .bound = is_row[at] && !is_short ? bucket_of(size)
                                                                         : ck_power_of_two_above(size)};
    }
}
