/* Loads, stores and atomics on tensors, and shuffles, which are loads from a tile. The dimensions whose
 * indices lack the vector axis give a row: its address and whether it exists are worked out ahead of the
 * inner loop. The rest are a window, whose lanes are adjacent in memory, or else are gathered or reached lane
 * by lane.
 */
#include <inttypes.h>
#include <string.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/windows.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"

enum {
    ZERO_ROW_BYTES = 4096,           /* as in prelude/cpu_move.h */
    LEAST_STREAMED_BYTES = 32 << 20, /* of a tensor: a smaller one may be in a cache when it is next read */
    LEAST_STREAMED_RUN_BYTES = 256,  /* a cache line that is streamed in pieces costs more than it saves */
};

typedef struct {
    const ck_node *index; /* NULL for the place along `axis` */
    int axis;
    const char *size; /* NULL if every index is within it */
    int piece_count;
    const char *piece_sizes[CK_MAX_RANK];
    const char *strides[CK_MAX_RANK];
} dimension;

typedef struct {
    const char *name;
    const char *base;
    ck_dtype element_type; /* as the prelude's loads know it */
    int dimension_count;
    dimension dimensions[CK_MAX_AXES];
    ck_axes axes;
    bool may_read_past; /* spare lanes, since it lies in the workspace */

    const char *row;
    const char *row_exists; /* NULL if it always does */
    int varying_count;
    const dimension *varying[CK_MAX_AXES];
} access;

/* The offset of an element within a row, and whether it exists (NULL if it always does). */
typedef struct {
    const char *offset;
    const char *exists;
} element;

static const char *number(const ck_cpu_nest *nest, int64_t value)
{
    return CK_CPU_SPELL(nest, "%" PRId64, value);
}

static const char *both(const ck_cpu_nest *nest, const char *left, const char *right)
{
    if (!left || !right)
        return left ? left : right;
    return CK_CPU_SPELL(nest, "%s && %s", left, right);
}

static const char *word(const ck_cpu_nest *nest, const ck_tensor *tensor, int word_number, const char *what)
{
    return ck_cpu_argument(nest->emitter, word_number, CK_CPU_SPELL(nest, "%s_%s", tensor->name, what),
                           "const i64", "(i64)");
}

static dimension tensor_dimension(const ck_cpu_nest *nest, const ck_node *node, int at)
{
    const ck_dimension *described = &node->tensor->dimensions[at];
    dimension result = {.index = node->operands[at], .piece_count = described->piece_count};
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

static void describe_tensor(const ck_cpu_nest *nest, const ck_node *node, access *to)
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

static void describe_shuffle(const ck_cpu_nest *nest, const ck_node *node, access *to)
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
        dimension *added = &to->dimensions[to->dimension_count++];
        *added = (dimension){.axis = axis, .piece_count = 1, .strides = {number(nest, tile->strides[axis])}};
        for (const ck_node *shuffle = node; shuffle != source; shuffle = shuffle->operands[0]) {
            if (axis != shuffle->axis)
                continue;
            added->index = shuffle->operands[1];
            added->size = to->may_read_past ? NULL : nest->emitter->spans[axis].count;
        }
    }
}

static ck_axes axes_of(const dimension *along)
{
    return along->index ? along->index->axes : ck_axis_bit(along->axis);
}

static bool step_of(const dimension *along, int axis, int64_t *step)
{
    *step = along->axis == axis;
    return !along->index || ck_index_step(along->index, axis, step);
}

static const char *as_index(const ck_cpu_nest *nest, const ck_node *index, const char *text)
{
    return index->type == CK_I64 ? text : CK_CPU_SPELL(nest, "(i64)%s", text);
}

/* At place 0 of the vector axis. */
static const char *start_of(ck_cpu_nest *nest, const dimension *along)
{
    if (along->index)
        return as_index(nest, along->index, ck_cpu_scalar(nest, along->index));
    return along->axis == nest->vector_axis ? "0" : nest->places[along->axis];
}

static void add_index(const ck_cpu_nest *nest, const dimension *along, const char *index, element *to)
{
    if (along->size)
        to->exists = both(nest, to->exists, CK_CPU_SPELL(nest, "(u64)%s < (u64)%s", index, along->size));
    for (int at = along->piece_count - 1; at > 0; at--) {
        const char *digit = CK_CPU_SPELL(nest, "%s %% %s", index, along->piece_sizes[at]);
        to->offset = ck_cpu_plus(nest, to->offset, ck_cpu_times(nest, digit, along->strides[at]));
        index = CK_CPU_SPELL(nest, "%s / %s", index, along->piece_sizes[at]);
    }
    if (along->piece_count > 0)
        to->offset = ck_cpu_plus(nest, to->offset, ck_cpu_times(nest, index, along->strides[0]));
}

static bool changes_nothing(const dimension *along)
{
    return !along->size && along->piece_count == 1 && strcmp(along->strides[0], "0") == 0;
}

static void describe(const ck_cpu_nest *nest, const ck_node *node, access *to)
{
    *to = (access){.axes = node->axes};
    if (node->op == CK_OP_SHUFFLE)
        describe_shuffle(nest, node, to);
    else
        describe_tensor(nest, node, to);
}

/* Dimensions whose indices have one of `lane_axes` are left to the caller. */
static void find_row(ck_cpu_nest *nest, const ck_node *node, ck_axes lane_axes, access *to)
{
    describe(nest, node, to);
    element row = {.offset = "0"};
    ck_axes row_axes = 0;
    bool divides = false;
    for (int at = 0; at < to->dimension_count; at++) {
        const dimension *along = &to->dimensions[at];
        if (changes_nothing(along))
            continue;
        if (axes_of(along) & lane_axes) {
            to->varying[to->varying_count++] = along;
        } else {
            add_index(nest, along, start_of(nest, along), &row);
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

static bool allows(const ck_cpu_nest *nest, ck_fast_path_id id)
{
    return ck_target_allows(nest->emitter->pass->target, id);
}

/* How far one index rises from lane to lane, if no other changes; else 0. */
static int64_t lane_step(const ck_cpu_nest *nest, const access *to)
{
    int64_t step = 0;
    bool is_even = allows(nest, CK_FAST_WIDE_ACCESS) && to->varying_count == 1 &&
                   to->varying[0]->piece_count == 1 && step_of(to->varying[0], nest->vector_axis, &step);
    return is_even ? step : 0;
}

static bool has_adjacent_lanes(const ck_cpu_nest *nest, const access *to)
{
    return lane_step(nest, to) == 1 && strcmp(to->varying[0]->strides[0], "1") == 0;
}

typedef struct {
    const char *address;
    const char *lanes; /* "low, high" */
} window;

static window find_window(ck_cpu_nest *nest, const access *to)
{
    const dimension *along = to->varying[0];
    const char *place = nest->places[nest->vector_axis];
    const char *count = nest->emitter->spans[nest->vector_axis].count;
    const char *start = start_of(nest, along);
    ck_report_fast_path(nest->emitter->report, CK_FAST_WIDE_ACCESS);
    window found = {.address = ck_cpu_plus(nest, ck_cpu_plus(nest, to->row, start), place)};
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

static element find_lane(ck_cpu_nest *nest, const access *to)
{
    element found = {.offset = "0", .exists = to->row_exists};
    for (int at = 0; at < to->varying_count; at++) {
        const dimension *along = to->varying[at];
        int64_t step = 0;
        const char *index = NULL;
        if (step_of(along, nest->vector_axis, &step)) {
            const char *place = CK_CPU_SPELL(nest, "(%s + lane)", nest->places[nest->vector_axis]);
            const char *rise = ck_cpu_times(nest, place, number(nest, step));
            index = CK_CPU_SPELL(nest, "(%s)", ck_cpu_plus(nest, start_of(nest, along), rise));
        } else {
            index = as_index(nest, along->index, ck_cpu_lane(nest, along->index));
        }
        add_index(nest, along, index, &found);
    }
    return found;
}

static void report_lanes(const ck_cpu_nest *nest, const access *to)
{
    ck_report_note(nest->emitter->report, "declined",
                   "vector access to %s: its elements along %s are not known to be adjacent", to->name,
                   nest->emitter->pass->axes[nest->vector_axis].name);
}

/* ---- Loads */

static const char *load_element(const ck_cpu_nest *nest, const access *from, element at)
{
    const char *value = CK_CPU_SPELL(nest, "%s[%s]", from->row, at.offset);
    return at.exists ? CK_CPU_SPELL(nest, "%s ? %s : 0", at.exists, value) : value;
}

const char *ck_cpu_load_scalar(ck_cpu_nest *nest, const ck_node *node)
{
    access from;
    find_row(nest, node, 0, &from);
    return ck_cpu_let(nest, ck_cpu_level(nest, node->axes & ~ck_cpu_lane_axes(nest)),
                      ck_spell_type(node->type), node->name,
                      load_element(nest, &from, (element){"0", from.row_exists}));
}

static const char *load_lanes(ck_cpu_nest *nest, const ck_node *node, const access *from, int level)
{
    const char *value = ck_cpu_to_lane(nest, node->type, load_element(nest, from, find_lane(nest, from)));
    const char *name = ck_fresh_name(&nest->emitter->writer, node->name);
    ck_cpu_before(nest, level, "%s %s = {0};", ck_cpu_vector_type(nest, node->type), name);
    ck_cpu_before(nest, level, "EACH_LANE_BELOW(%s) %s[lane] = %s;", ck_cpu_lanes_left(nest), name, value);
    report_lanes(nest, from);
    return name;
}

/* Offsets must fit 32 bits, and then so does the size of a dimension whose stride is not 0. */
static bool can_gather(const ck_node *node, const access *from)
{
    for (int at = 0; at < from->varying_count; at++) {
        if (from->varying[at]->piece_count != 1 || strcmp(from->varying[at]->strides[0], "0") == 0)
            return false;
    }
    return ck_dtypes[from->element_type].bytes == 4 && (node->op == CK_OP_SHUFFLE || node->tensor->is_near);
}

static const char *gather(ck_cpu_nest *nest, const ck_node *node, const access *from)
{
    const char *offsets = "0";
    const char *wanted = CK_CPU_SPELL(nest, "lanes_below(%s)", ck_cpu_lanes_left(nest));
    for (int at = 0; at < from->varying_count; at++) {
        const dimension *along = from->varying[at];
        const char *given = along->index
                                ? ck_cpu_vector(nest, along->index)
                                : CK_CPU_SPELL(nest, "(LANE(i32) + (i32)%s)", nest->places[along->axis]);
        ck_dtype type = along->index ? along->index->type : CK_I32;
        const char *index = type == CK_I32 ? given : CK_CPU_SPELL(nest, "CONVERT(i32, %s)", given);
        const char *stride = along->strides[0];
        if (strcmp(stride, "1") != 0)
            stride = CK_CPU_SPELL(nest, "(i32)%s", stride);
        offsets = ck_cpu_plus(nest, offsets, ck_cpu_times(nest, index, stride));
        if (along->size) {
            bool is_wide = ck_dtypes[type].bytes == 8;
            const char *as = is_wide ? "u64" : "u32";
            wanted = CK_CPU_SPELL(nest, "%s & lanes_where(vless_%s((%sv)%s, SPLAT(%s, %s)))", wanted, as, as,
                                  is_wide ? given : index, as, along->size);
        }
    }
    if (from->row_exists)
        wanted = CK_CPU_SPELL(nest, "%s ? %s : 0", from->row_exists, wanted);
    ck_report_note(nest->emitter->report, "instructions", "gather from %s", from->name);
    ck_report_fast_path(nest->emitter->report, CK_FAST_GATHER);
    return CK_CPU_SPELL(nest, "(%s)vgather(%s, %s, %s)", ck_cpu_vector_type(nest, node->type), from->row,
                        offsets, wanted);
}

static const char *stretch(ck_cpu_nest *nest, const ck_node *node, const access *from, int along)
{
    const char *size = ck_cpu_uniform(nest->emitter, node->tensor->dimensions[along].size);
    if (from->row_exists)
        size = CK_CPU_SPELL(nest, "%s ? %s : 0", from->row_exists, size);
    const char *indices = ck_cpu_vector(nest, node->operands[along]);
    ck_report_note(nest->emitter->report, "instructions", "stretched window of %s", from->name);
    ck_report_fast_path(nest->emitter->report, CK_FAST_PACKED_CODES);
    return CK_CPU_SPELL(nest, "vstretch_%s(%s, (i64)%s[0], %s, CONVERT(i32, %s - %s[0]))",
                        ck_spell_type(from->element_type), from->row, indices, size, indices, indices);
}

/* A window's lanes, if they are neighbours or every other element of 32 bits; else NULL. */
static const char *load_from_halo(ck_cpu_nest *nest, const ck_node *node, const access *from)
{
    int64_t step = lane_step(nest, from);
    if (!from->may_read_past || step < 1 || step > (ck_dtypes[from->element_type].bytes == 4 ? 2 : 1) ||
        strcmp(from->varying[0]->strides[0], "1") != 0)
        return NULL;
    const char *place = ck_cpu_times(nest, nest->places[nest->vector_axis], number(nest, step));
    const char *first =
        CK_CPU_SPELL(nest, "%s[%s]", from->row, ck_cpu_plus(nest, start_of(nest, from->varying[0]), place));
    ck_report_fast_path(nest->emitter->report, CK_FAST_WIDE_ACCESS);
    if (step == 1)
        return CK_CPU_SPELL(nest, "AT(%s, %s)", ck_spell_type(from->element_type), first);
    return CK_CPU_SPELL(nest, "(%s)vevery_other(&%s)", ck_cpu_vector_type(nest, node->type), first);
}

/* A short row that does not exist is read from a row of zeros. The loads of a filter's taps then all have the
 * same lanes, and none needs a mask for its row's sake. */
static void read_zeros_if_absent(ck_cpu_nest *nest, access *from)
{
    const dimension *along = from->varying[0];
    int64_t places = ck_cpu_places(nest->emitter->pass, nest->vector_axis);
    if (!from->row_exists || places * ck_dtypes[from->element_type].bytes > ZERO_ROW_BYTES)
        return;
    const char *type = ck_spell_type(from->element_type);
    const char *row = ck_fresh_name(&nest->emitter->writer, CK_CPU_SPELL(nest, "%s_row", from->name));
    ck_cpu_before(nest, ck_cpu_level(nest, from->axes & ~ck_cpu_lane_axes(nest)),
                  "const %s *const %s = %s ? %s : ZERO_ROW(%s, %s);", type, row, from->row_exists, from->row,
                  type, start_of(nest, along));
    from->row = row;
    from->row_exists = NULL;
}

/* As of one channel of a picture whose channels come last. Wider elements are gathered. */
static bool has_spaced_bytes(const ck_cpu_nest *nest, const ck_node *node, const access *from)
{
    return node->op == CK_OP_LOAD && ck_dtypes[from->element_type].bytes == 1 && lane_step(nest, from) == 1 &&
           allows(nest, CK_FAST_GATHER);
}

static const char *load_spaced_bytes(ck_cpu_nest *nest, const ck_node *node, const access *from)
{
    const char *stride = from->varying[0]->strides[0];
    const char *spacing =
        ck_cpu_let(nest, 0, "spacing", "spacing", CK_CPU_SPELL(nest, "spacing_of(%s)", stride));
    window found = find_window(nest, from);
    ck_report_note(nest->emitter->report, "instructions", "spaced bytes of %s", node->tensor->name);
    ck_report_fast_path(nest->emitter->report, CK_FAST_GATHER);
    return CK_CPU_SPELL(nest, "(%sv)vload_spaced(%s, %s, %s)", ck_spell_type(from->element_type),
                        found.address, spacing, found.lanes);
}

static const char *from_memory_form(const ck_cpu_nest *nest, const ck_node *node, const char *value)
{
    bool is_bytes = node->type == CK_BOOL && node->op == CK_OP_LOAD;
    return is_bytes ? CK_CPU_SPELL(nest, "CONVERT(i32, %s) != 0", value) : value;
}

const char *ck_cpu_load_vector(ck_cpu_nest *nest, const ck_node *node)
{
    access from;
    find_row(nest, node, ck_cpu_lane_axes(nest), &from);
    int level = ck_cpu_level(nest, node->axes);
    int stretched = ck_cpu_stretched_dimension(node, nest->vector_axis);
    const char *value = load_from_halo(nest, node, &from);
    if (value)
        return ck_cpu_let(nest, level, ck_cpu_vector_type(nest, node->type), node->name, value);
    if (from.varying_count == 0) {
        value = ck_cpu_splat(nest, node->type, load_element(nest, &from, (element){"0", from.row_exists}));
    } else if (has_adjacent_lanes(nest, &from)) {
        read_zeros_if_absent(nest, &from);
        window found = find_window(nest, &from);
        value = CK_CPU_SPELL(nest, "vload_%s(%s, %s)", ck_spell_type(from.element_type), found.address,
                             found.lanes);
        value = from_memory_form(nest, node, value);
    } else if (stretched >= 0 && allows(nest, CK_FAST_PACKED_CODES)) {
        value = from_memory_form(nest, node, stretch(nest, node, &from, stretched));
    } else if (has_spaced_bytes(nest, node, &from)) {
        value = from_memory_form(nest, node, load_spaced_bytes(nest, node, &from));
    } else if (can_gather(node, &from) && allows(nest, CK_FAST_GATHER)) {
        value = gather(nest, node, &from);
    } else {
        return load_lanes(nest, node, &from, level);
    }
    return ck_cpu_let(nest, level, ck_cpu_vector_type(nest, node->type), node->name, value);
}

static const char *stride_along(const ck_cpu_nest *nest, const access *to, int axis)
{
    const char *stride = "0";
    for (int at = 0; at < to->dimension_count; at++) {
        const dimension *along = &to->dimensions[at];
        int64_t step = 0;
        if (step_of(along, axis, &step) && step != 0)
            stride = ck_cpu_plus(nest, stride, ck_cpu_times(nest, along->strides[0], number(nest, step)));
    }
    return stride;
}

const char *ck_cpu_stride_along(ck_cpu_nest *nest, const ck_node *node, int axis)
{
    access to;
    describe(nest, node, &to);
    return stride_along(nest, &to, axis);
}

ck_cpu_strided ck_cpu_find_strides(ck_cpu_nest *nest, const ck_node *node, int first_axis, int second_axis)
{
    access to;
    find_row(nest, node, 0, &to);
    return (ck_cpu_strided){
        to.row, {stride_along(nest, &to, first_axis), stride_along(nest, &to, second_axis)}, to.row_exists};
}

ck_cpu_strided ck_cpu_find_corner(ck_cpu_nest *nest, const ck_node *node, ck_axes axes)
{
    access to;
    find_row(nest, node, axes, &to);
    const char *address = to.row;
    for (int at = 0; at < to.varying_count; at++) {
        const dimension *along = to.varying[at];
        if (along->index)
            address =
                ck_cpu_plus(nest, address, ck_cpu_times(nest, start_of(nest, along), along->strides[0]));
    }
    return (ck_cpu_strided){.address = address, .exists = to.row_exists};
}

const char *ck_cpu_all_exist(ck_cpu_nest *nest, const ck_node *node)
{
    access to;
    describe(nest, node, &to);
    const char *all = NULL;
    for (const dimension *along = to.dimensions; along < to.dimensions + to.dimension_count; along++) {
        if (!along->size)
            continue;
        const char *ends[] = {start_of(nest, along), start_of(nest, along)};
        CK_EACH_AXIS (axis, axes_of(along)) {
            int64_t step = 0;
            step_of(along, axis, &step);
            const char *last = CK_CPU_SPELL(nest, "(%s - 1)", nest->emitter->spans[axis].count);
            ends[step > 0] = ck_cpu_plus(nest, ends[step > 0], ck_cpu_times(nest, last, number(nest, step)));
        }
        all = both(nest, all, CK_CPU_SPELL(nest, "%s >= 0 && %s < %s", ends[0], ends[1], along->size));
    }
    return all ? all : "true";
}

const char *ck_cpu_address_at(ck_cpu_nest *nest, const ck_node *node, const char *const *indices)
{
    access to;
    describe(nest, node, &to);
    const char *address = to.base;
    for (int at = 0; at < to.dimension_count; at++)
        address = ck_cpu_plus(nest, address, ck_cpu_times(nest, indices[at], to.dimensions[at].strides[0]));
    return address;
}

/* ---- Stores */

static const char *store_element(const ck_cpu_nest *nest, const ck_node *node, const char *target,
                                 const char *value)
{
    ck_dtype type = node->tensor->type;
    if (node->op == CK_OP_STORE)
        return CK_CPU_SPELL(nest, "%s = %s", target, value);
    ck_report_note(nest->emitter->report, "instructions", "atomics");
    if (node->combine == CK_OP_ADD && ck_is_integer(type))
        return CK_CPU_SPELL(nest, "ATOMIC_ADD(%s, %s)", target, value);
    ck_arena *arena = nest->emitter->arena;
    ck_dtype wide = ck_is_narrow_float(type) ? CK_F32 : type;
    const char *update = ck_spell_combine(arena, node->combine, wide, ck_spell_cast(arena, wide, type, "old"),
                                          ck_spell_cast(arena, wide, type, value));
    return CK_CPU_SPELL(nest, "ATOMIC_UPDATE(%s, %s, %s)", ck_spell_type(type), target,
                        ck_spell_cast(arena, type, wide, update));
}

/* Where an atomic update leaves this lane's old value. */
static const char *fetched_lane(const ck_cpu_nest *nest, const ck_node *node)
{
    const ck_cpu_tile *tile = nest->emitter->storage.of_variable[node->variable->id];
    if (!tile->axes)
        return tile->name;
    return CK_CPU_SPELL(nest, "(&%s)[lane]", ck_cpu_element(nest, tile, tile->axes));
}

static void store_lanes(ck_cpu_nest *nest, const ck_node *node, const access *to)
{
    element at = find_lane(nest, to);
    const char *condition = both(nest, at.exists, node->mask ? ck_cpu_lane(nest, node->mask) : NULL);
    const char *value = ck_cpu_lane(nest, node->operands[node->tensor->rank]);
    const char *line = store_element(nest, node, CK_CPU_SPELL(nest, "%s[%s]", to->row, at.offset), value);
    if (node->variable)
        line = CK_CPU_SPELL(nest, "%s = %s", fetched_lane(nest, node), line);
    if (condition)
        line = CK_CPU_SPELL(nest, "if (%s) %s", condition, line);
    if (nest->depth > 0)
        line = CK_CPU_SPELL(nest, "EACH_LANE_BELOW(%s) %s", ck_cpu_lanes_left(nest), line);
    if (nest->depth > 0 && node->op == CK_OP_STORE)
        report_lanes(nest, to);
    ck_cpu_before(nest, nest->depth, "%s;", line);
}

static bool may_stream(const ck_cpu_nest *nest, const ck_node *store)
{
    const ck_pass *pass = nest->emitter->pass;
    const ck_tensor *tensor = store->tensor;
    int bytes = ck_dtypes[tensor->type].bytes;
    int axis = ck_cpu_innermost(&nest->emitter->order, store->axes);
    if (!allows(nest, CK_FAST_STREAMING_STORE) || store->mask || (bytes != 2 && bytes != 4) ||
        tensor->is_aliased || !tensor->is_aligned || ck_contiguous_dimension(store, axis) < 0 ||
        ck_cpu_places(pass, axis) * bytes < LEAST_STREAMED_RUN_BYTES)
        return false;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->tensor == tensor && node != store)
            return false;
    }
    return true;
}

const char *ck_cpu_is_large(ck_cpu_nest *nest, const ck_tensor *tensor, int least_bytes)
{
    const char *bytes = number(nest, ck_dtypes[tensor->type].bytes);
    for (int at = 0; at < tensor->rank; at++)
        bytes = CK_CPU_SPELL(nest, "%s * (i64)%s", bytes,
                             ck_cpu_uniform(nest->emitter, tensor->dimensions[at].size));
    return ck_cpu_let(nest, 0, "bool", "is_large", CK_CPU_SPELL(nest, "%s >= %d", bytes, least_bytes));
}

const char *ck_cpu_is_streamed(ck_cpu_nest *nest, const ck_node *store)
{
    return may_stream(nest, store) ? ck_cpu_is_large(nest, store->tensor, LEAST_STREAMED_BYTES) : NULL;
}

static void store_window(ck_cpu_nest *nest, const ck_node *node, const access *to)
{
    window found = find_window(nest, to);
    const char *type = ck_spell_type(to->element_type);
    const char *value = ck_cpu_vector(nest, node->operands[node->tensor->rank]);
    if (node->tensor->type == CK_BOOL)
        value = CK_CPU_SPELL(nest, "CONVERT(u8, -%s)", value);
    const char *is_streamed = ck_cpu_is_streamed(nest, node);
    /* Short runs, such as a pixel's channels, end before the processor starts to fetch ahead by itself. */
    if (nest->depth >= 3 && !nest->emitter->fetching)
        ck_cpu_before(nest, nest->depth, "fetch_to_store(%s, %s);", found.address,
                      is_streamed ? is_streamed : "false");
    if (node->mask) {
        ck_cpu_before(nest, nest->depth, "vstore_where_%s(%s, %s, %s, %s);", type, found.address, value,
                      found.lanes, ck_cpu_vector(nest, node->mask));
    } else if (is_streamed) {
        ck_report_fast_path(nest->emitter->report, CK_FAST_STREAMING_STORE);
        nest->emitter->has_streams = true;
        ck_cpu_before(nest, nest->depth, "vstream_%s(%s, %s, %s, %s);", type, found.address, value,
                      found.lanes, is_streamed);
    } else {
        ck_cpu_before(nest, nest->depth, "vstore_%s(%s, %s, %s);", type, found.address, value, found.lanes);
    }
}

void ck_cpu_write_store(ck_cpu_emitter *emitter, const ck_node *node)
{
    int across = ck_cpu_transposed_axis(emitter->pass, &emitter->order, node);
    if (across != CK_CPU_NO_AXIS) {
        ck_cpu_write_transpose(emitter, node, across);
        return;
    }
    ck_cpu_nest nest;
    ck_cpu_nest_for(&nest, emitter, node, node->axes, node->operands[node->tensor->rank]);
    access to;
    find_row(&nest, node, ck_cpu_lane_axes(&nest), &to);
    if (node->op == CK_OP_STORE && has_adjacent_lanes(&nest, &to))
        store_window(&nest, node, &to);
    else
        store_lanes(&nest, node, &to);
    ck_cpu_nest_end(&nest);
}
