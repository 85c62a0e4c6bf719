/* Vectors within a *run*: 32 places of the vector axis, written as one unrolled stretch. Packed codes need
 * it, since there each vector knows at compile time which bits are its own:
 *
 *     for (i64 run_0 = 0; run_0 < runs_end_0; run_0 += RUN) {
 *         const f32v scale_0 = ...;                                      steady all along the run
 *         EACH_VECTOR_OF_RUN(k_1, run_0) {
 *             const i32v code_0 = vfields(q_row_0, k_1 - run_0, 4, true);
 *
 * A *plain* load is one whose indices only rise across the tile. Its bounds are tested once, at the tile's
 * corners, to find where the runs end. Ordinary loops take the places after that. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/range.h"
#include "codegen/passes/runs.h"

static bool is_steady(const ck_cpu_emitter *emitter, const ck_node *node, int axis)
{
    return ck_steady_places(emitter->pass, node, axis) >= CK_CPU_RUN;
}

/* An index as `dividend // divisor`, which may be by 1. */
static ck_quotient as_quotient(const ck_node *index)
{
    ck_quotient quotient = ck_quotient_of(index);
    return quotient.divisor > 0 && quotient.rounds_down ? quotient : (ck_quotient){index, 1, true};
}

/* Whether the index is within its size all over a tile if it is at the corners, and those can be found. */
static bool has_corners(const ck_cpu_emitter *emitter, const ck_node *load, int dimension, int along)
{
    const ck_node *index = load->operands[dimension];
    ck_quotient quotient = as_quotient(index);
    /* What a kept value was made from may be gone. */
    for (; index != quotient.dividend; index = index->operands[0]) {
        if (index->axes && ck_cpu_tile_of(&emitter->storage, index))
            return false;
    }
    CK_EACH_AXIS (axis, index->axes) {
        int64_t step = 0;
        if (!ck_index_step(index, axis, &step) || step < 0 || (axis == along && step != 1))
            return false;
    }
    return ck_range_of(load->tensor->dimensions[dimension].size).high <= INT64_MAX / quotient.divisor;
}

static bool is_plain(const ck_cpu_emitter *emitter, const ck_node *load, int axis)
{
    const ck_pass *pass = emitter->pass;
    if (load->op != CK_OP_LOAD || load->type == CK_BOOL || !(load->axes & ck_axis_bit(axis)) ||
        (!ck_cpu_places_per_element(pass, load, axis) && !is_steady(emitter, load, axis)))
        return false;
    for (int at = 0; at < load->tensor->rank; at++) {
        if (!ck_access_is_within(pass, load, at) && !has_corners(emitter, load, at, axis))
            return false;
    }
    return true;
}

/* ---- Where runs end */

static void list_loads(const ck_cpu_emitter *emitter, const ck_node *node, const ck_node *root, bool *is_seen,
                       ck_cpu_runs *runs)
{
    if (is_seen[node->id] || !(node->axes & ck_axis_bit(runs->axis)) ||
        (node != root && ck_cpu_tile_of(&emitter->storage, node)))
        return;
    is_seen[node->id] = true;
    if (runs->load_count < CK_CPU_MOST_PLAIN_LOADS && is_plain(emitter, node, runs->axis)) {
        runs->loads[runs->load_count++] = node;
        runs->has_packed_codes |= ck_cpu_places_per_element(emitter->pass, node, runs->axis) != 1;
    }
    for (int at = 0; at < node->operand_count; at++)
        list_loads(emitter, node->operands[at], root, is_seen, runs);
}

void ck_cpu_runs_add(const ck_cpu_emitter *emitter, ck_cpu_runs *runs, const ck_node *value,
                     const ck_node *root)
{
    CK_AUTO(ck_arena) scratch = {0};
    bool *is_seen = CK_NEW_ARRAY(&scratch, bool, emitter->pass->node_count);
    for (int at = 0; at < runs->load_count; at++)
        is_seen[runs->loads[at]->id] = true;
    if (ck_target_allows(emitter->pass->target, CK_FAST_PACKED_CODES))
        list_loads(emitter, value, root, is_seen, runs);
}

/* With the axes in `last` at their tiles' last places, and the others at their first. */
static const char *at_corner(ck_cpu_emitter *emitter, const ck_node *value, ck_axes last)
{
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    const char *corner = CK_CPU_SPELL(&nest, "(i64)%s", ck_cpu_scalar(&nest, value));
    CK_EACH_AXIS (axis, value->axes & last) {
        int64_t step = 0;
        ck_index_step(value, axis, &step);
        corner = CK_CPU_SPELL(&nest, "%s + (%s - 1) * %" PRId64, corner, emitter->spans[axis].count, step);
    }
    ck_cpu_nest_end(&nest);
    return corner;
}

void ck_cpu_runs_find_end(ck_cpu_emitter *emitter, ck_cpu_runs *runs)
{
    ck_writer *writer = &emitter->writer;
    emitter->has_runs = true;
    runs->start = ck_fresh_name(writer, "run");
    runs->end = ck_fresh_name(writer, "runs_end");
    ck_line(writer, "i64 %s = %s & -RUN;", runs->end, emitter->spans[runs->axis].count);
    for (int which = 0; which < runs->load_count; which++) {
        const ck_node *load = runs->loads[which];
        for (int at = 0; at < load->tensor->rank; at++) {
            if (ck_access_is_within(emitter->pass, load, at))
                continue;
            ck_quotient index = as_quotient(load->operands[at]);
            const char *least = at_corner(emitter, index.dividend, 0);
            const char *greatest = at_corner(emitter, index.dividend, ~ck_axis_bit(runs->axis));
            ck_line(writer, "%s = runs_within(%s, %s, %s, (i64)%s * %" PRId64 ", %s);", runs->end, runs->end,
                    least, greatest, ck_cpu_uniform(emitter, load->tensor->dimensions[at].size),
                    index.divisor, index.dividend->axes & ck_axis_bit(runs->axis) ? "true" : "false");
        }
    }
}

/* ---- Values */

static bool is_listed(const ck_cpu_runs *runs, const ck_node *load)
{
    for (int at = 0; at < runs->load_count; at++) {
        if (runs->loads[at] == load)
            return true;
    }
    return false;
}

/* What is set aside of a nest while it writes scalars of the run's first place. */
typedef struct {
    int number;
    const char *place;
    ck_axes steady_axes;
} vector_state;

/* `place` may be NULL, for the tile's first. */
static vector_state go_to(ck_cpu_nest *nest, const char *place)
{
    int axis = nest->runs->axis;
    vector_state state = {nest->number, nest->places[axis], nest->steady_axes};
    nest->number = place ? nest->start_number : ++nest->emitter->nest_count;
    nest->vector_axis = CK_CPU_NO_AXIS;
    nest->places[axis] = place ? place : "0";
    nest->steady_axes = ck_axis_bit(axis);
    return state;
}

static void come_back(ck_cpu_nest *nest, vector_state state)
{
    nest->number = state.number;
    nest->vector_axis = nest->runs->axis;
    nest->places[nest->vector_axis] = state.place;
    nest->steady_axes = state.steady_axes;
}

/* Where it can, it adds the run's start to an address that stays, which takes the least arithmetic. */
ck_cpu_strided ck_cpu_run_address(ck_cpu_nest *nest, const ck_node *load, int other_axis)
{
    int places = ck_cpu_places_per_element(nest->emitter->pass, load, nest->runs->axis);
    vector_state state = go_to(nest, places ? NULL : nest->runs->start);
    ck_cpu_strided found = ck_cpu_find_strides(nest, load, other_axis, other_axis);
    come_back(nest, state);
    if (places)
        found.address = CK_CPU_SPELL(nest, "(%s + (u64)%s / %d)", found.address, nest->runs->start, places);
    return found;
}

static const char *address_of(ck_cpu_nest *nest, const ck_node *load)
{
    return ck_cpu_run_address(nest, load, nest->runs->axis).address;
}

const char *ck_cpu_place_in_run(const ck_cpu_nest *nest)
{
    return CK_CPU_SPELL(nest, "%s - %s", nest->places[nest->vector_axis], nest->runs->start);
}

static bool has_steady_operands(const ck_cpu_nest *nest, const ck_node *node)
{
    for (int at = 0; at < node->operand_count; at++) {
        if (!is_steady(nest->emitter, node->operands[at], nest->vector_axis))
            return false;
    }
    return true;
}

/* Only loads and quotients are scalars, since a vector converts a narrow float faster. */
static const char *steady_vector(ck_cpu_nest *nest, const ck_node *node)
{
    int axis = nest->vector_axis;
    bool is_map = ck_op_is_map(node->op) && has_steady_operands(nest, node);
    const char *address = is_listed(nest->runs, node) ? address_of(nest, node) : NULL;
    vector_state state = go_to(nest, nest->runs->start);
    const char *name = NULL;
    if (is_map) {
        nest->number = state.number;
        nest->vector_axis = axis;
        name = ck_cpu_map_vector(nest, node);
    } else {
        const char *scalar = address ? CK_CPU_SPELL(nest, "*%s", address) : ck_cpu_scalar(nest, node);
        name = ck_cpu_let(nest, ck_cpu_level(nest, node->axes), ck_cpu_vector_type(nest, node->type),
                          node->name, ck_cpu_splat(nest, node->type, scalar));
    }
    come_back(nest, state);
    return name;
}

static ck_cpu_field listed_field(const ck_cpu_nest *nest, const ck_node *node)
{
    ck_cpu_field field = ck_cpu_field_of(nest->emitter->pass, node, nest->vector_axis);
    return field.load && is_listed(nest->runs, field.load) ? field : (ck_cpu_field){0};
}

static const char *fields(ck_cpu_nest *nest, const char *address, int bits, bool is_signed)
{
    ck_report_fast_path(nest->emitter->report, CK_FAST_PACKED_CODES);
    ck_report_note(nest->emitter->report, "instructions", "codes of %d bits unpacked in registers", bits);
    return CK_CPU_SPELL(nest, "vfields(%s, %s, %d, %s)", address, ck_cpu_place_in_run(nest), bits,
                        is_signed ? "true" : "false");
}

/* A field comes as i32s, so a cast to f32 need not pass through a narrower type. */
static const char *field_value(ck_cpu_nest *nest, const ck_node *node)
{
    bool is_converted = node->op == CK_OP_CAST && node->type == CK_F32;
    ck_cpu_field field = listed_field(nest, is_converted ? node->operands[0] : node);
    if (!field.load || node->type == CK_BOOL)
        return NULL;
    const char *value = fields(nest, address_of(nest, field.load), field.bits, field.is_signed);
    return node->type == CK_I32 ? value
                                : CK_CPU_SPELL(nest, "CONVERT(%s, %s)", ck_cpu_suffix(node->type), value);
}

static const char *loaded_value(ck_cpu_nest *nest, const ck_node *load)
{
    const char *address = address_of(nest, load);
    const char *type = ck_cpu_suffix(load->type);
    int places = ck_cpu_places_per_element(nest->emitter->pass, load, nest->vector_axis);
    ck_report_fast_path(nest->emitter->report, places == 1 ? CK_FAST_WIDE_ACCESS : CK_FAST_PACKED_CODES);
    if (places == 1)
        return CK_CPU_SPELL(nest, "AT(%s, %s[%s])", type, address, ck_cpu_place_in_run(nest));
    return CK_CPU_SPELL(nest, "vrepeated_%s(%s, %s, %d)", type, address, ck_cpu_place_in_run(nest), places);
}

const char *ck_cpu_run_vector(ck_cpu_nest *nest, const ck_node *node)
{
    if (is_steady(nest->emitter, node, nest->vector_axis))
        return steady_vector(nest, node);
    const char *value = is_listed(nest->runs, node) ? loaded_value(nest, node) : field_value(nest, node);
    if (!value)
        return NULL;
    return ck_cpu_let(nest, ck_cpu_level(nest, node->axes), ck_cpu_vector_type(nest, node->type), node->name,
                      value);
}

const char *ck_cpu_run_bytes(ck_cpu_nest *nest, const ck_node *node)
{
    const ck_cpu_tile *tile = ck_cpu_tile_of(&nest->emitter->storage, node);
    const char *place = ck_cpu_place_in_run(nest);
    ck_cpu_field field = ck_cpu_bytes_of(nest->emitter->pass, node, nest->vector_axis);
    const char *value = NULL;
    if (tile) {
        value = CK_CPU_SPELL(nest, "vbytes(&%s, 0, 8, true)", ck_cpu_element(nest, tile, tile->axes));
    } else if (field.load && is_listed(nest->runs, field.load)) {
        value = CK_CPU_SPELL(nest, "vbytes(%s, %s, %d, %s)", address_of(nest, field.load), place, field.bits,
                             field.is_signed ? "true" : "false");
    } else {
        return NULL;
    }
    return ck_cpu_let(nest, ck_cpu_level(nest, node->axes), "bytes", node->name, value);
}

void ck_cpu_nest_enter_runs(ck_cpu_nest *nest, const ck_cpu_runs *runs)
{
    nest->runs = runs;
    nest->number = ++nest->emitter->nest_count;
    nest->start_number = ++nest->emitter->nest_count;
}

/* ---- Tiles */

void ck_cpu_assign_runs(ck_cpu_emitter *emitter, const ck_cpu_tile *tile, const ck_node *root,
                        const ck_node *value, const ck_cpu_runs *runs)
{
    ck_writer *writer = &emitter->writer;
    ck_cpu_nest nest;
    ck_cpu_nest_over(&nest, emitter, root, tile->axes);
    ck_cpu_nest_enter_runs(&nest, runs);
    const char *vector = ck_cpu_vector(&nest, value);
    ck_cpu_before(&nest, nest.depth, "%s = %s;", ck_cpu_tile_vector(&nest, tile), vector);

    int outer = nest.depth - 1;
    for (int level = 0; level < outer; level++)
        ck_cpu_open_loop(&nest, nest.axes[level]);
    ck_open(writer, "for (i64 %s = 0; %s < %s; %s += RUN)", runs->start, runs->start, runs->end, runs->start);
    ck_cpu_nest_write(&nest, 0, outer);
    ck_open(writer, "EACH_IN_RUN(%s, %s, LANES)", nest.places[runs->axis], runs->start);
    ck_cpu_nest_write(&nest, nest.depth, nest.depth);
    for (int level = 0; level <= nest.depth; level++)
        ck_close(writer);
    ck_cpu_nest_release(&nest);
}
