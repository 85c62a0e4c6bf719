/* The facts about a pass's whole axes. An axis that may be held needs a bound on its extent, and each bound
 * is a compile. One that is sure to be spread or streamed needs none. */
#include "codegen/bind/binder.h"

enum {
    MOST_EXACT_SPREAD = 4,      /* as of a pixel's channels */
    LEAST_SPLIT_PRODUCT = 1024, /* places of the summed axis */
    LEAST_SPLIT_WORK = 1 << 16, /* elements that one cube would read */
    LEAST_SPLIT_ROW = 1 << 15,
    LONGEST_SHARED_ROW = 2048, /* that shares its cube with others */
    USUAL_COLUMNS = 64,
    CPU_COLUMNS = 2048,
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

/* By the elements of the result, as the library's matmul picks its tiles. */
static uint8_t fill_of_product(const ck_binder *binder, double points)
{
    static const double gpu_steps[] = {1 << 19, 96 << 14, 96 << 15};
    static const double cpu_steps[] = {1 << 16, (1 << 20) - 1, (1 << 22) - 1};
    const double *steps = binder->call->target->family == CK_FAMILY_CPU ? cpu_steps : gpu_steps;
    /* The tiles of a softmax do not depend on it, so it has fewer cases to compile. */
    if (binder->evaluator.description->calls_exp)
        return points > steps[0] ? CK_FULLEST : 0;
    return (uint8_t)((points > steps[0]) + (points > steps[1]) + (points > steps[2]));
}

/* A cube takes one long row, or many columns. A scan that is split reads its input twice, so it waits
 * until the device is emptier. */
static bool fills_device(const ck_binder *binder, const ck_declared_pass *pass, double points, bool has_rows)
{
    bool is_cpu = binder->call->target->family == CK_FAMILY_CPU;
    double cubes = has_rows ? points : points / (is_cpu ? CPU_COLUMNS : USUAL_COLUMNS);
    return cubes >= (is_cpu ? 16 : 256) >> (pass->traits.has_scan ? 1 + is_cpu : 0);
}

static void weigh_pass(const ck_binder *binder, const ck_declared_pass *pass, ck_pass_size *size)
{
    double points = 1;
    double longest_reduced = 0;
    size->is_cut = size->is_populated = true;
    CK_EACH_AXIS (axis, pass->grid_axes | pass->whole_axes) {
        double extent = (double)extent_of(binder, axis);
        size->is_populated &= extent > 0;
        if (pass->traits.reduced_axes & pass->whole_axes & ck_axis_bit(axis))
            longest_reduced = extent > longest_reduced ? extent : longest_reduced;
        else
            points *= extent;
    }
    if (pass->traits.has_dot) {
        size->fill = fill_of_product(binder, points);
        size->may_split = size->fill == 0 && longest_reduced >= LEAST_SPLIT_PRODUCT;
        return;
    }
    if (longest_reduced <= CK_MOST_EXACT_EXTENT)
        return;
    bool has_rows = row_axes(binder, pass) == result_axes(binder, pass);
    double work = longest_reduced * (points < USUAL_COLUMNS ? points : USUAL_COLUMNS);
    bool is_long = has_rows ? longest_reduced >= LEAST_SPLIT_ROW
                            : longest_reduced >= LEAST_SPLIT_PRODUCT && work >= LEAST_SPLIT_WORK;
    bool is_filled = fills_device(binder, pass, points, has_rows);
    size->has_lone_rows = has_rows && (!is_filled || longest_reduced > LONGEST_SHARED_ROW);
    size->may_split = !is_filled && is_long;
}

bool ck_measure_axes(ck_binder *binder, int number)
{
    const ck_description *description = binder->evaluator.description;
    const ck_declared_pass *pass = &description->passes[number];
    CK_EACH_AXIS (axis, pass->grid_axes | pass->loop_axes | pass->whole_axes) {
        if (!ck_measure_value(binder, description->axes[axis].measure, &(int64_t){0}))
            return false;
    }
    if (!pass->whole_axes)
        return true;
    ck_axes sure = pass->traits.may_hold || description->is_as_released ? 0 : axes_in_place(binder, pass);
    ck_axes asked = ck_asked_axes(description, pass, NULL, binder->facts.schedule);
    /* A variable holds its axes, except those that a schedule cuts. */
    sure &= pass->traits.has_variables ? asked : sure;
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
    weigh_pass(binder, pass, &binder->facts.formulas.sizes[number]);
    for (int at = 0; at < description->tensor_count; at++) {
        int storage = ck_find_storage(binder, at);
        binder->facts.formulas.storages[at] = (uint8_t)(storage + 1);
    }
    return true;
}
