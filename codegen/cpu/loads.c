/* Loads from tensors, and shuffles, each in the widest form that its lanes allow. */
#include <string.h>

#include "codegen/cpu/access.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/courses.h"

enum {
    ZERO_ROW_BYTES = 4096 /* as in prelude/cpu_move.h */
};

static const char *load_element(const ck_cpu_nest *nest, const ck_cpu_access *from, ck_cpu_offset at)
{
    const char *value = CK_CPU_SPELL(nest, "%s[%s]", from->row, at.offset);
    return at.exists ? CK_CPU_SPELL(nest, "%s ? %s : 0", at.exists, value) : value;
}

const char *ck_cpu_load_scalar(ck_cpu_nest *nest, const ck_node *node)
{
    ck_cpu_access from;
    ck_cpu_find_row(nest, node, 0, &from);
    return ck_cpu_let(nest, ck_cpu_level(nest, node->axes & ~ck_cpu_lane_axes(nest)),
                      ck_spell_type(node->type), node->name,
                      load_element(nest, &from, (ck_cpu_offset){"0", from.row_exists}));
}

static const char *load_lanes(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *from, int level)
{
    const char *value =
        ck_cpu_to_lane(nest, node->type, load_element(nest, from, ck_cpu_find_lane(nest, from)));
    const char *name = ck_fresh_name(&nest->emitter->writer, node->name);
    ck_cpu_before(nest, level, "%s %s = {0};", ck_cpu_vector_type(nest, node->type), name);
    ck_cpu_before(nest, level, "EACH_LANE_BELOW(%s) %s[lane] = %s;", ck_cpu_lanes_left(nest), name, value);
    ck_cpu_report_lanes(nest, from);
    return name;
}

/* Offsets must fit 32 bits, and then so does the size of a dimension whose stride is not 0. */
static bool can_gather(const ck_node *node, const ck_cpu_access *from)
{
    for (int at = 0; at < from->varying_count; at++) {
        if (from->varying[at]->piece_count != 1 || strcmp(from->varying[at]->strides[0], "0") == 0)
            return false;
    }
    return ck_dtypes[from->element_type].bytes == 4 && (node->op == CK_OP_SHUFFLE || node->tensor->is_near);
}

static const char *gather(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *from)
{
    const char *offsets = "0";
    const char *wanted = CK_CPU_SPELL(nest, "lanes_below(%s)", ck_cpu_lanes_left(nest));
    for (int at = 0; at < from->varying_count; at++) {
        const ck_cpu_dimension *along = from->varying[at];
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

static const char *stretch(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *from, int along)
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
static const char *load_from_halo(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *from)
{
    int64_t step = ck_cpu_lane_step(nest, from);
    if (!from->may_read_past || step < 1 || step > (ck_dtypes[from->element_type].bytes == 4 ? 2 : 1) ||
        strcmp(from->varying[0]->strides[0], "1") != 0)
        return NULL;
    const char *place = ck_cpu_times(nest, nest->places[nest->vector_axis], ck_cpu_number(nest, step));
    const char *first = CK_CPU_SPELL(nest, "%s[%s]", from->row,
                                     ck_cpu_plus(nest, ck_cpu_start_of(nest, from->varying[0]), place));
    ck_report_fast_path(nest->emitter->report, CK_FAST_WIDE_ACCESS);
    if (step == 1)
        return CK_CPU_SPELL(nest, "AT(%s, %s)", ck_spell_type(from->element_type), first);
    return CK_CPU_SPELL(nest, "(%s)vevery_other(&%s)", ck_cpu_vector_type(nest, node->type), first);
}

/* A short row that does not exist is read from a row of zeros. The loads of a filter's taps then all have the
 * same lanes, and none needs a mask for its row's sake. */
static void read_zeros_if_absent(ck_cpu_nest *nest, ck_cpu_access *from)
{
    const ck_cpu_dimension *along = from->varying[0];
    int64_t places = ck_cpu_places(nest->emitter->pass, nest->vector_axis);
    if (!from->row_exists || places * ck_dtypes[from->element_type].bytes > ZERO_ROW_BYTES)
        return;
    const char *type = ck_spell_type(from->element_type);
    const char *row = ck_fresh_name(&nest->emitter->writer, CK_CPU_SPELL(nest, "%s_row", from->name));
    ck_cpu_before(nest, ck_cpu_level(nest, from->axes & ~ck_cpu_lane_axes(nest)),
                  "const %s *const %s = %s ? %s : ZERO_ROW(%s, %s);", type, row, from->row_exists, from->row,
                  type, ck_cpu_start_of(nest, along));
    from->row = row;
    from->row_exists = NULL;
}

/* As of one channel of a picture whose channels come last. Wider elements are gathered. */
static bool has_spaced_bytes(const ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *from)
{
    return node->op == CK_OP_LOAD && ck_dtypes[from->element_type].bytes == 1 &&
           ck_cpu_lane_step(nest, from) == 1 && ck_cpu_allows(nest, CK_FAST_GATHER);
}

static const char *load_spaced_bytes(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *from)
{
    const char *stride = from->varying[0]->strides[0];
    const char *spacing =
        ck_cpu_let(nest, 0, "spacing", "spacing", CK_CPU_SPELL(nest, "spacing_of(%s)", stride));
    ck_cpu_window found = ck_cpu_find_window(nest, from);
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
    ck_cpu_access from;
    ck_cpu_find_row(nest, node, ck_cpu_lane_axes(nest), &from);
    int level = ck_cpu_level(nest, node->axes);
    int stretched = ck_cpu_stretched_dimension(node, nest->vector_axis);
    const char *value = load_from_halo(nest, node, &from);
    if (value)
        return ck_cpu_let(nest, level, ck_cpu_vector_type(nest, node->type), node->name, value);
    if (from.varying_count == 0) {
        value =
            ck_cpu_splat(nest, node->type, load_element(nest, &from, (ck_cpu_offset){"0", from.row_exists}));
    } else if (ck_cpu_has_adjacent_lanes(nest, &from)) {
        read_zeros_if_absent(nest, &from);
        ck_cpu_window found = ck_cpu_find_window(nest, &from);
        value = CK_CPU_SPELL(nest, "vload_%s(%s, %s)", ck_spell_type(from.element_type), found.address,
                             found.lanes);
        value = from_memory_form(nest, node, value);
    } else if (stretched >= 0 && ck_cpu_allows(nest, CK_FAST_PACKED_CODES)) {
        value = from_memory_form(nest, node, stretch(nest, node, &from, stretched));
    } else if (has_spaced_bytes(nest, node, &from)) {
        value = from_memory_form(nest, node, load_spaced_bytes(nest, node, &from));
    } else if (can_gather(node, &from) && ck_cpu_allows(nest, CK_FAST_GATHER)) {
        value = gather(nest, node, &from);
    } else {
        return load_lanes(nest, node, &from, level);
    }
    return ck_cpu_let(nest, level, ck_cpu_vector_type(nest, node->type), node->name, value);
}
