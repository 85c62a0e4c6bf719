#include "codegen/cpu/access.h"

#include <string.h>

#include "codegen/cpu/windows.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"

static const char *word(const ck_cpu_nest *nest, const ck_tensor *tensor, int word_number, const char *what)
{
    return ck_cpu_argument(nest->emitter, word_number, CK_CPU_SPELL(nest, "%s_%s", tensor->name, what),
                           "const i64", "(i64)");
}

static ck_cpu_dimension tensor_dimension(const ck_cpu_nest *nest, const ck_node *node, int at)
{
    const ck_dimension *described = &node->tensor->dimensions[at];
    ck_cpu_dimension result = {.index = node->operands[at], .piece_count = described->piece_count};
    if (!ck_access_is_within(nest->emitter->pass, node, at))
        result.size = ck_cpu_uniform(nest->emitter, described->size);
    for (int which = 0; which < described->piece_count; which++) {
        const ck_piece *piece = &described->pieces[which];
        if (which > 0)
            result.piece_sizes[which] = word(nest, node->tensor, piece->size_word, "size");
        if (piece->kind == CK_STRIDE_ANY)
            result.strides[which] = word(nest, node->tensor, piece->stride_word, "stride");
        else
            result.strides[which] = piece->kind == CK_STRIDE_ONE ? "1" : "0";
    }
    return result;
}

static void describe_tensor(const ck_cpu_nest *nest, const ck_node *node, ck_cpu_access *to)
{
    const ck_tensor *tensor = node->tensor;
    to->name = tensor->name;
    to->element_type = tensor->type == CK_BOOL ? CK_U8 : ck_cpu_carrier(tensor->type);
    const char *type = ck_spell_type(to->element_type);
    to->base = ck_cpu_argument(nest->emitter, tensor->address_word, tensor->name,
                               CK_CPU_SPELL(nest, "%s *const", type), CK_CPU_SPELL(nest, "(%s *)", type));
    for (int at = 0; at < tensor->rank; at++)
        to->dimensions[to->dimension_count++] = tensor_dimension(nest, node, at);
}

static void describe_shuffle(const ck_cpu_nest *nest, const ck_node *node, ck_cpu_access *to)
{
    const ck_pass *pass = nest->emitter->pass;
    const ck_node *source = ck_cpu_shuffled_value(pass, node);
    const ck_cpu_tile *tile = ck_cpu_tile_of(&nest->emitter->storage, source);
    to->name = "shuffled";
    to->base = tile->name;
    to->element_type = ck_cpu_carrier(tile->type);
    to->may_read_past = ck_cpu_is_window(pass, node);
    nest->emitter->has_windows |= to->may_read_past;
    CK_EACH_AXIS (axis, tile->axes) {
        ck_cpu_dimension *added = &to->dimensions[to->dimension_count++];
        *added = (ck_cpu_dimension){
            .axis = axis, .piece_count = 1, .strides = {ck_cpu_number(nest, tile->strides[axis])}};
        for (const ck_node *shuffle = node; shuffle != source; shuffle = shuffle->operands[0]) {
            if (axis != shuffle->axis)
                continue;
            added->index = shuffle->operands[1];
            added->size = to->may_read_past ? NULL : nest->emitter->spans[axis].count;
        }
    }
}

static ck_axes axes_of(const ck_cpu_dimension *along)
{
    return along->index ? along->index->axes : ck_axis_bit(along->axis);
}

static bool step_of(const ck_cpu_dimension *along, int axis, int64_t *step)
{
    *step = along->axis == axis;
    return !along->index || ck_index_step(along->index, axis, step);
}

static const char *as_index(const ck_cpu_nest *nest, const ck_node *index, const char *text)
{
    return index->type == CK_I64 ? text : CK_CPU_SPELL(nest, "(i64)%s", text);
}

const char *ck_cpu_start_of(ck_cpu_nest *nest, const ck_cpu_dimension *along)
{
    if (along->index)
        return as_index(nest, along->index, ck_cpu_scalar(nest, along->index));
    return along->axis == nest->vector_axis ? "0" : nest->places[along->axis];
}

static void add_index(const ck_cpu_nest *nest, const ck_cpu_dimension *along, const char *index,
                      ck_cpu_offset *to)
{
    if (along->size)
        to->exists =
            ck_cpu_both(nest, to->exists, CK_CPU_SPELL(nest, "(u64)%s < (u64)%s", index, along->size));
    for (int at = along->piece_count - 1; at > 0; at--) {
        const char *digit = CK_CPU_SPELL(nest, "%s %% %s", index, along->piece_sizes[at]);
        to->offset = ck_cpu_plus(nest, to->offset, ck_cpu_times(nest, digit, along->strides[at]));
        index = CK_CPU_SPELL(nest, "%s / %s", index, along->piece_sizes[at]);
    }
    if (along->piece_count > 0)
        to->offset = ck_cpu_plus(nest, to->offset, ck_cpu_times(nest, index, along->strides[0]));
}

static bool changes_nothing(const ck_cpu_dimension *along)
{
    return !along->size && along->piece_count == 1 && strcmp(along->strides[0], "0") == 0;
}

static void describe(const ck_cpu_nest *nest, const ck_node *node, ck_cpu_access *to)
{
    *to = (ck_cpu_access){.axes = node->axes};
    if (node->op == CK_OP_SHUFFLE)
        describe_shuffle(nest, node, to);
    else
        describe_tensor(nest, node, to);
}

void ck_cpu_find_row(ck_cpu_nest *nest, const ck_node *node, ck_axes lane_axes, ck_cpu_access *to)
{
    describe(nest, node, to);
    ck_cpu_offset row = {.offset = "0"};
    ck_axes row_axes = 0;
    bool divides = false;
    for (int at = 0; at < to->dimension_count; at++) {
        const ck_cpu_dimension *along = &to->dimensions[at];
        if (changes_nothing(along))
            continue;
        if (axes_of(along) & lane_axes) {
            to->varying[to->varying_count++] = along;
        } else {
            add_index(nest, along, ck_cpu_start_of(nest, along), &row);
            row_axes |= axes_of(along);
            divides |= along->piece_count > 1;
        }
    }
    int level = ck_cpu_level(nest, row_axes & ~ck_cpu_lane_axes(nest));
    if (row.exists)
        to->row_exists =
            ck_cpu_let(nest, level, "bool", CK_CPU_SPELL(nest, "%s_exists", to->name), row.exists);
    /* An empty tensor has a piece of size 0. */
    if (row.exists && divides)
        row.offset = CK_CPU_SPELL(nest, "(%s ? %s : 0)", to->row_exists, row.offset);
    to->row = to->base;
    if (strcmp(row.offset, "0") != 0) {
        to->row = ck_fresh_name(&nest->emitter->writer, CK_CPU_SPELL(nest, "%s_row", to->name));
        ck_cpu_before(nest, level, "%s *const %s = %s + (%s);", ck_spell_type(to->element_type), to->row,
                      to->base, row.offset);
    }
}

int64_t ck_cpu_lane_step(const ck_cpu_nest *nest, const ck_cpu_access *to)
{
    int64_t step = 0;
    bool is_even = ck_cpu_allows(nest, CK_FAST_WIDE_ACCESS) && to->varying_count == 1 &&
                   to->varying[0]->piece_count == 1 && step_of(to->varying[0], nest->vector_axis, &step);
    return is_even ? step : 0;
}

bool ck_cpu_has_adjacent_lanes(const ck_cpu_nest *nest, const ck_cpu_access *to)
{
    return ck_cpu_lane_step(nest, to) == 1 && strcmp(to->varying[0]->strides[0], "1") == 0;
}

ck_cpu_window ck_cpu_find_window(ck_cpu_nest *nest, const ck_cpu_access *to)
{
    const ck_cpu_dimension *along = to->varying[0];
    const char *place = nest->places[nest->vector_axis];
    const char *count = nest->emitter->spans[nest->vector_axis].count;
    const char *start = ck_cpu_start_of(nest, along);
    ck_report_fast_path(nest->emitter->report, CK_FAST_WIDE_ACCESS);
    ck_cpu_window found = {.address = ck_cpu_plus(nest, ck_cpu_plus(nest, to->row, start), place)};
    if (strcmp(along->strides[0], "1") != 0)
        found.address =
            CK_CPU_SPELL(nest, "%s + (%s) * %s", to->row, ck_cpu_plus(nest, start, place), along->strides[0]);
    if (!along->size && !to->row_exists) {
        found.lanes = CK_CPU_SPELL(nest, "0, %s", ck_cpu_lanes_left(nest));
        return found;
    }
    if (!along->size) {
        found.lanes = CK_CPU_SPELL(nest, "0, %s ? %s : 0", to->row_exists, ck_cpu_lanes_left(nest));
        return found;
    }
    ck_axes waits_for = to->row_exists ? to->axes : axes_of(along);
    int level = ck_cpu_level(nest, waits_for & ~ck_cpu_lane_axes(nest));
    const char *high = CK_CPU_SPELL(nest, "window_high(%s, %s, %s)", start, count, along->size);
    if (to->row_exists)
        high = CK_CPU_SPELL(nest, "%s ? %s : 0", to->row_exists, high);
    high = ck_cpu_let(nest, level, "i64", "high", high);
    const char *low = "0";
    if (along->index->range.low < 0) {
        low = ck_cpu_let(nest, level, "i64", "low", CK_CPU_SPELL(nest, "window_low(%s, %s)", start, count));
        low = CK_CPU_SPELL(nest, "%s - %s", low, place);
    }
    found.lanes = CK_CPU_SPELL(nest, "%s, %s - %s", low, high, place);
    return found;
}

ck_cpu_offset ck_cpu_find_lane(ck_cpu_nest *nest, const ck_cpu_access *to)
{
    ck_cpu_offset found = {.offset = "0", .exists = to->row_exists};
    for (int at = 0; at < to->varying_count; at++) {
        const ck_cpu_dimension *along = to->varying[at];
        int64_t step = 0;
        const char *index = NULL;
        if (step_of(along, nest->vector_axis, &step)) {
            const char *place = CK_CPU_SPELL(nest, "(%s + lane)", nest->places[nest->vector_axis]);
            const char *rise = ck_cpu_times(nest, place, ck_cpu_number(nest, step));
            index = CK_CPU_SPELL(nest, "(%s)", ck_cpu_plus(nest, ck_cpu_start_of(nest, along), rise));
        } else {
            index = as_index(nest, along->index, ck_cpu_lane(nest, along->index));
        }
        add_index(nest, along, index, &found);
    }
    return found;
}

void ck_cpu_report_lanes(const ck_cpu_nest *nest, const ck_cpu_access *to)
{
    ck_report_note(nest->emitter->report, "declined",
                   "vector access to %s: its elements along %s are not known to be adjacent", to->name,
                   nest->emitter->pass->axes[nest->vector_axis].name);
}

static const char *stride_along(const ck_cpu_nest *nest, const ck_cpu_access *to, int axis)
{
    const char *stride = "0";
    for (int at = 0; at < to->dimension_count; at++) {
        const ck_cpu_dimension *along = &to->dimensions[at];
        int64_t step = 0;
        if (step_of(along, axis, &step) && step != 0)
            stride =
                ck_cpu_plus(nest, stride, ck_cpu_times(nest, along->strides[0], ck_cpu_number(nest, step)));
    }
    return stride;
}

const char *ck_cpu_stride_along(ck_cpu_nest *nest, const ck_node *node, int axis)
{
    ck_cpu_access to;
    describe(nest, node, &to);
    return stride_along(nest, &to, axis);
}

ck_cpu_strided ck_cpu_find_strides(ck_cpu_nest *nest, const ck_node *node, int first_axis, int second_axis)
{
    ck_cpu_access to;
    ck_cpu_find_row(nest, node, 0, &to);
    return (ck_cpu_strided){
        to.row, {stride_along(nest, &to, first_axis), stride_along(nest, &to, second_axis)}, to.row_exists};
}

ck_cpu_strided ck_cpu_find_corner(ck_cpu_nest *nest, const ck_node *node, ck_axes axes)
{
    ck_cpu_access to;
    ck_cpu_find_row(nest, node, axes, &to);
    const char *address = to.row;
    for (int at = 0; at < to.varying_count; at++) {
        const ck_cpu_dimension *along = to.varying[at];
        if (along->index)
            address = ck_cpu_plus(nest, address,
                                  ck_cpu_times(nest, ck_cpu_start_of(nest, along), along->strides[0]));
    }
    return (ck_cpu_strided){.address = address, .exists = to.row_exists};
}

const char *ck_cpu_all_exist(ck_cpu_nest *nest, const ck_node *node)
{
    ck_cpu_access to;
    describe(nest, node, &to);
    const char *all = NULL;
    for (const ck_cpu_dimension *along = to.dimensions; along < to.dimensions + to.dimension_count; along++) {
        if (!along->size)
            continue;
        const char *ends[] = {ck_cpu_start_of(nest, along), ck_cpu_start_of(nest, along)};
        CK_EACH_AXIS (axis, axes_of(along)) {
            int64_t step = 0;
            step_of(along, axis, &step);
            const char *last = CK_CPU_SPELL(nest, "(%s - 1)", nest->emitter->spans[axis].count);
            ends[step > 0] =
                ck_cpu_plus(nest, ends[step > 0], ck_cpu_times(nest, last, ck_cpu_number(nest, step)));
        }
        all = ck_cpu_both(nest, all, CK_CPU_SPELL(nest, "%s >= 0 && %s < %s", ends[0], ends[1], along->size));
    }
    return all ? all : "true";
}

const char *ck_cpu_address_at(ck_cpu_nest *nest, const ck_node *node, const char *const *indices)
{
    ck_cpu_access to;
    describe(nest, node, &to);
    const char *address = to.base;
    for (int at = 0; at < to.dimension_count; at++)
        address = ck_cpu_plus(nest, address, ck_cpu_times(nest, indices[at], to.dimensions[at].strides[0]));
    return address;
}

const char *ck_cpu_is_large(ck_cpu_nest *nest, const ck_tensor *tensor, int least_bytes)
{
    const char *bytes = ck_cpu_number(nest, ck_dtypes[tensor->type].bytes);
    for (int at = 0; at < tensor->rank; at++)
        bytes = CK_CPU_SPELL(nest, "%s * (i64)%s", bytes,
                             ck_cpu_uniform(nest->emitter, tensor->dimensions[at].size));
    return ck_cpu_let(nest, 0, "bool", "is_large", CK_CPU_SPELL(nest, "%s >= %d", bytes, least_bytes));
}
