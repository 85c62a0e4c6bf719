#include <inttypes.h>
#include <string.h>

#include "codegen/cpu/emit.h"
#include "codegen/emit/scalar.h"

enum {
    FEWEST_STEADY_VECTORS = 6, /* that repay a walk across memory */
    FEWEST_REUSES = 4,
};

const char *ck_cpu_argument(ck_cpu_emitter *emitter, int word, const char *hint, const char *declaration,
                            const char *conversion)
{
    if (!emitter->word_names[word]) {
        emitter->word_names[word] = ck_fresh_name(&emitter->writer, hint);
        ck_text_format(&emitter->arguments, "    %s %s = %s(parameters[%d]);\n", declaration,
                       emitter->word_names[word], conversion, ck_plan_parameter(emitter->plan, word));
    }
    return emitter->word_names[word];
}

/* One word may be read as several integer types, so each is declared as i64. */
static const char *symbol(ck_cpu_emitter *emitter, const ck_node *node)
{
    const char *type = ck_spell_type(node->type);
    const char *hint = node->name ? node->name : "size";
    if (node->type == CK_F32 || node->type == CK_F64) {
        return ck_cpu_argument(emitter, node->word, hint, ck_arena_format(emitter->arena, "const %s", type),
                               ck_arena_format(emitter->arena, "%s_of_bits", type));
    }
    const char *name = ck_cpu_argument(emitter, node->word, hint, "const i64", "(i64)");
    return node->type == CK_I64 ? name : ck_arena_format(emitter->arena, "((%s)%s)", type, name);
}

const char *ck_cpu_uniform(ck_cpu_emitter *emitter, const ck_node *node)
{
    if (node->op == CK_OP_CONSTANT)
        return ck_spell_constant(emitter->arena, node->type, node->constant);
    if (node->op == CK_OP_SYMBOL)
        return symbol(emitter, node);
    return emitter->storage.of_node[node->id]->name;
}

/* ---- Loops */

void ck_cpu_nest_begin(ck_cpu_nest *nest, ck_cpu_emitter *emitter, const ck_node *root, int vector_axis)
{
    *nest = (ck_cpu_nest){.emitter = emitter,
                          .root = root,
                          .number = ++emitter->nest_count,
                          .vector_axis = vector_axis,
                          .reversed_axis = CK_CPU_NO_AXIS,
                          .grouped_axis = CK_CPU_NO_AXIS};
}

void ck_cpu_nest_loop(ck_cpu_nest *nest, ck_axes axes)
{
    ck_cpu_emitter *emitter = nest->emitter;
    for (int at = 0; at < CK_MAX_AXES; at++) {
        int axis = (int)emitter->order.axes[at];
        if (axes & ck_axis_bit(axis)) {
            nest->axes[nest->depth++] = axis;
            nest->places[axis] = ck_fresh_name(&emitter->writer, emitter->pass->axes[axis].name);
        }
    }
}

void ck_cpu_nest_over(ck_cpu_nest *nest, ck_cpu_emitter *emitter, const ck_node *root, ck_axes axes)
{
    ck_cpu_nest_begin(nest, emitter, root, ck_cpu_innermost(&emitter->order, axes));
    ck_cpu_nest_loop(nest, axes);
}

/* The vectors that the value reads, and that stay the same along the axis. */
static int count_steady_vectors(const ck_cpu_nest *nest, const ck_node *value, int axis, bool *is_seen)
{
    if (is_seen[value->id] || !(value->axes & ck_cpu_lane_axes(nest)))
        return 0;
    is_seen[value->id] = true;
    if (!(value->axes & ck_axis_bit(axis)))
        return ck_is_float(value->type);
    if (value != nest->root && ck_cpu_tile_of(&nest->emitter->storage, value))
        return 0;
    int count = 0;
    for (int at = 0; at < value->operand_count; at++)
        count += count_steady_vectors(nest, value->operands[at], axis, is_seen);
    return count;
}

void ck_cpu_nest_for(ck_cpu_nest *nest, ck_cpu_emitter *emitter, const ck_node *root, ck_axes axes,
                     const ck_node *value)
{
    ck_cpu_nest_begin(nest, emitter, root, ck_cpu_innermost(&emitter->order, axes));
    int last = ck_cpu_innermost(&emitter->order, axes & ~ck_cpu_lane_axes(nest));
    CK_AUTO(ck_arena) scratch = {0};
    bool goes_inside =
        last != CK_CPU_NO_AXIS && ck_cpu_places(emitter->pass, last) >= FEWEST_REUSES &&
        count_steady_vectors(nest, value, last, CK_NEW_ARRAY(&scratch, bool, emitter->pass->node_count)) >=
            FEWEST_STEADY_VECTORS;
    ck_axes inside = goes_inside ? ck_axis_bit(last) : 0;
    ck_cpu_nest_loop(nest, axes & ~inside);
    ck_cpu_nest_loop(nest, inside);
}

void ck_cpu_nest_loop_in_strips(ck_cpu_nest *nest, ck_axes axes)
{
    ck_cpu_emitter *emitter = nest->emitter;
    nest->strip_level = nest->depth;
    nest->strip_lanes_left = ck_fresh_name(&emitter->writer, "left");
    ck_cpu_nest_loop(nest, axes & ~ck_cpu_lane_axes(nest));
    ck_cpu_nest_loop(nest, ck_cpu_lane_axes(nest));
}

void ck_cpu_open_loop(const ck_cpu_nest *nest, int axis)
{
    ck_writer *writer = &nest->emitter->writer;
    const char *place = nest->places[axis];
    const char *count = nest->emitter->spans[axis].count;
    bool is_vector = axis == nest->vector_axis;
    if (axis == nest->grouped_axis)
        ck_open(writer, "for (i64 %s = %s; %s < %s; %s++)", place, nest->group_first, place, nest->group_end,
                place);
    else if (axis != nest->reversed_axis)
        ck_open(writer, "for (i64 %s = %s; %s < %s; %s%s)", place,
                is_vector && nest->vector_start ? nest->vector_start : "0", place, count, place,
                is_vector ? " += LANES" : "++");
    else if (is_vector)
        ck_open(writer, "for (i64 %s = (%s - 1) & -LANES; %s >= 0; %s -= LANES)", place, count, place, place);
    else
        ck_open(writer, "for (i64 %s = %s - 1; %s >= 0; %s--)", place, count, place, place);
}

static void write_lines(ck_writer *writer, const ck_text *lines)
{
    for (const char *line = ck_text_string(lines); *line;) {
        int length = (int)strcspn(line, "\n");
        ck_line(writer, "%.*s", length, line);
        line += length + 1;
    }
}

void ck_cpu_nest_write(const ck_cpu_nest *nest, int first, int last)
{
    for (int level = first; level <= last; level++)
        write_lines(&nest->emitter->writer, &nest->before[level]);
}

/* Opens the loops of the levels after `outer`, up to and including `inner`. */
static void open_levels(const ck_cpu_nest *nest, int outer, int inner)
{
    for (int level = outer + 1; level <= inner; level++) {
        ck_cpu_open_loop(nest, nest->axes[level - 1]);
        write_lines(&nest->emitter->writer, &nest->before[level]);
    }
}

static void close_levels(const ck_cpu_nest *nest, int outer, int inner)
{
    for (int level = inner; level > outer; level--) {
        write_lines(&nest->emitter->writer, &nest->after[level]);
        ck_close(&nest->emitter->writer);
    }
}

static void write_strips(const ck_cpu_nest *nest, const char *first, bool are_whole)
{
    ck_writer *writer = &nest->emitter->writer;
    const char *place = nest->places[nest->vector_axis];
    const char *count = nest->emitter->spans[nest->vector_axis].count;
    bool are_apart = are_whole && nest->has_parts_apart;
    const char *gap = are_apart ? CK_CPU_SPELL(nest, "%s / STRIP * LANES", count) : "LANES";
    const char *each_part =
        CK_CPU_SPELL(nest, "EACH_PART(%s, %s, %s, %s)", place, first, are_whole ? "PARTS" : "1", gap);
    if (are_whole && !are_apart)
        ck_open(writer, "for (; %s <= %s - STRIP; %s += STRIP)", first, count, first);
    else
        ck_open(writer, "for (; %s < %s; %s += LANES)", first, are_apart ? gap : count, first);
    if (nest->strip_start)
        ck_line(writer, "%s %s", each_part, nest->strip_start);

    open_levels(nest, nest->strip_level, nest->depth - 1);
    ck_open(writer, "%s", each_part);
    ck_line(writer, "const i64 %s = %s;", nest->strip_lanes_left,
            are_whole ? "LANES" : CK_CPU_SPELL(nest, "%s - %s", count, place));
    write_lines(writer, &nest->before[nest->depth]);
    close_levels(nest, nest->strip_level, nest->depth);

    if (nest->strip_finish)
        ck_line(writer, "%s %s", each_part, nest->strip_finish);
    ck_close(writer);
    if (are_apart)
        ck_line(writer, "%s *= PARTS;", first);
}

void ck_cpu_nest_end(ck_cpu_nest *nest)
{
    ck_writer *writer = &nest->emitter->writer;
    int plain_levels = nest->strip_lanes_left ? nest->strip_level : nest->depth;
    ck_axes looped = 0;
    for (int at = 0; at < nest->depth; at++)
        looped |= ck_axis_bit(nest->axes[at]);
    if (nest->emitter->fetching && looped == nest->emitter->fetching_axes)
        ck_cpu_before(nest, nest->depth, "%s", nest->emitter->fetching);
    write_lines(writer, &nest->before[0]);
    open_levels(nest, 0, plain_levels);
    if (nest->strip_lanes_left) {
        const char *first = ck_fresh_name(writer, "strip");
        ck_line(writer, "i64 %s = 0;", first);
        write_strips(nest, first, true);
        write_strips(nest, first, false);
    }
    close_levels(nest, 0, plain_levels);
    write_lines(writer, &nest->after[0]);
    ck_cpu_nest_release(nest);
}

void ck_cpu_nest_release(ck_cpu_nest *nest)
{
    for (int level = 0; level <= nest->depth; level++) {
        ck_text_release(&nest->before[level]);
        ck_text_release(&nest->after[level]);
    }
}

int ck_cpu_level(const ck_cpu_nest *nest, ck_axes axes)
{
    int level = nest->depth;
    while (level > 0 && !(axes & ~nest->steady_axes & ck_axis_bit(nest->axes[level - 1])))
        level--;
    return level;
}

ck_axes ck_cpu_lane_axes(const ck_cpu_nest *nest)
{
    return nest->vector_axis == CK_CPU_NO_AXIS ? 0 : ck_axis_bit(nest->vector_axis);
}

const char *ck_cpu_lanes_left(const ck_cpu_nest *nest)
{
    const ck_cpu_span *span = &nest->emitter->spans[nest->vector_axis];
    if (nest->join_names || nest->runs)
        return "LANES";
    if (nest->strip_lanes_left && !span->fills_vectors)
        return nest->strip_lanes_left;
    return span->fills_vectors ? "LANES"
                               : CK_CPU_SPELL(nest, "%s - %s", span->count, nest->places[nest->vector_axis]);
}

void ck_cpu_before(ck_cpu_nest *nest, int level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ck_text_format_list(&nest->before[level], format, arguments);
    va_end(arguments);
    ck_text_add(&nest->before[level], "\n");
}

void ck_cpu_after(ck_cpu_nest *nest, int level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ck_text_format_list(&nest->after[level], format, arguments);
    va_end(arguments);
    ck_text_add(&nest->after[level], "\n");
}

const char *ck_cpu_let(ck_cpu_nest *nest, int level, const char *type, const char *hint, const char *value)
{
    const char *name = ck_fresh_name(&nest->emitter->writer, hint);
    ck_cpu_before(nest, level, "const %s %s = %s;", type, name, value);
    return name;
}

/* ---- Addresses */

const char *ck_cpu_number(const ck_cpu_nest *nest, int64_t value)
{
    return CK_CPU_SPELL(nest, "%" PRId64, value);
}

const char *ck_cpu_plus(const ck_cpu_nest *nest, const char *left, const char *right)
{
    if (strcmp(left, "0") == 0)
        return right;
    return strcmp(right, "0") == 0 ? left : CK_CPU_SPELL(nest, "%s + %s", left, right);
}

const char *ck_cpu_times(const ck_cpu_nest *nest, const char *left, const char *right)
{
    if (strcmp(left, "0") == 0 || strcmp(right, "1") == 0)
        return left;
    if (strcmp(right, "0") == 0 || strcmp(left, "1") == 0)
        return right;
    return CK_CPU_SPELL(nest, "%s * %s", left, right);
}

const char *ck_cpu_element(const ck_cpu_nest *nest, const ck_cpu_tile *tile, ck_axes axes)
{
    const char *offset = "0";
    for (int at = 0; at < nest->depth; at++) {
        int axis = nest->axes[at];
        if (!(tile->axes & axes & ck_axis_bit(axis)))
            continue;
        const char *place = nest->places[axis];
        const char *term = ck_cpu_times(nest, place, ck_cpu_number(nest, tile->strides[axis]));
        if (tile->panel_stride && axis == tile->inner_axis)
            term = CK_CPU_SPELL(nest, "IN_PANELS(%s, %" PRId64 ")", place, tile->panel_stride);
        offset = ck_cpu_plus(nest, offset, term);
    }
    return CK_CPU_SPELL(nest, "%s[%s]", tile->name, offset);
}

const char *ck_cpu_tile_vector(const ck_cpu_nest *nest, const ck_cpu_tile *tile)
{
    return CK_CPU_SPELL(nest, "AT(%s, %s)", ck_cpu_suffix(tile->type),
                        ck_cpu_element(nest, tile, tile->axes));
}

/* ---- Values */

static ck_cpu_names *names_of(const ck_cpu_nest *nest, const ck_node *node)
{
    ck_cpu_names *names = &nest->emitter->names[node->id];
    if (names->nest != nest->number)
        *names = (ck_cpu_names){.nest = nest->number};
    return names;
}

/* The tile to read the value from, or NULL to work it out. */
static const ck_cpu_tile *source_tile(const ck_cpu_nest *nest, const ck_node *node)
{
    const ck_cpu_storage *storage = &nest->emitter->storage;
    if (node != nest->root)
        return ck_cpu_tile_of(storage, node);
    return node->op == CK_OP_READ ? storage->of_variable[node->variable->id] : NULL;
}

static const char *hint_for(const ck_cpu_nest *nest, const ck_node *node)
{
    if (ck_op_is(node->op, CK_CLASS_POSITION))
        return nest->emitter->pass->axes[node->axis].name;
    return node->op == CK_OP_READ ? node->variable->name : node->name;
}

static const char *write_scalar(ck_cpu_nest *nest, const ck_node *node)
{
    ck_axes placed = node->axes & ~ck_cpu_lane_axes(nest);
    const ck_cpu_tile *tile = source_tile(nest, node);
    const char *value = NULL;
    if (tile) {
        value = tile->axes ? ck_cpu_element(nest, tile, placed) : tile->name;
    } else if (node->op == CK_OP_LOAD || node->op == CK_OP_SHUFFLE) {
        return ck_cpu_load_scalar(nest, node);
    } else if (ck_op_is(node->op, CK_CLASS_POSITION)) {
        const char *place = placed && nest->places[node->axis] ? nest->places[node->axis] : "0";
        value = ck_cpu_plus(nest, nest->emitter->spans[node->axis].first, place);
    } else {
        const char *operands[CK_MAX_OPERANDS];
        for (int at = 0; at < node->operand_count; at++)
            operands[at] = ck_cpu_scalar(nest, node->operands[at]);
        value = ck_spell_map(nest->emitter->arena, node, operands);
    }
    return ck_cpu_let(nest, ck_cpu_level(nest, placed), ck_spell_type(node->type), hint_for(nest, node),
                      value);
}

const char *ck_cpu_scalar(ck_cpu_nest *nest, const ck_node *node)
{
    if (node->axes == 0 && node != nest->root)
        return ck_cpu_uniform(nest->emitter, node);
    ck_cpu_names *names = names_of(nest, node);
    if (!names->scalar)
        names->scalar = write_scalar(nest, node);
    return names->scalar;
}

static const char *write_vector(ck_cpu_nest *nest, const ck_node *node)
{
    const ck_cpu_tile *tile = source_tile(nest, node);
    const char *value = NULL;
    if (!(node->axes & ck_cpu_lane_axes(nest))) {
        value = ck_cpu_splat(nest, node->type, ck_cpu_scalar(nest, node));
        if (node->op == CK_OP_CONSTANT)
            return value;
    } else if (tile) {
        value = ck_cpu_tile_vector(nest, tile);
    } else if (node->op == CK_OP_COORDINATE) {
        const char *type = ck_spell_type(node->type);
        value =
            CK_CPU_SPELL(nest, "LANE(%s) + (%s)(%s)", type, type,
                         ck_cpu_plus(nest, nest->emitter->spans[node->axis].first, nest->places[node->axis]));
    } else {
        const char *name = nest->runs ? ck_cpu_run_vector(nest, node) : NULL;
        if (name)
            return name;
        return ck_op_is_map(node->op) ? ck_cpu_map_vector(nest, node) : ck_cpu_load_vector(nest, node);
    }
    return ck_cpu_let(nest, ck_cpu_level(nest, node->axes), ck_cpu_vector_type(nest, node->type),
                      hint_for(nest, node), value);
}

const char *ck_cpu_vector(ck_cpu_nest *nest, const ck_node *node)
{
    if (nest->join_names)
        return nest->join_names[node->id];
    if (names_of(nest, node)->vector)
        return names_of(nest, node)->vector;
    /* Writing it may give the node's names to the scalars of a run's start. */
    const char *vector = write_vector(nest, node);
    return names_of(nest, node)->vector = vector;
}

const char *ck_cpu_lane(ck_cpu_nest *nest, const ck_node *node)
{
    if (!(node->axes & ck_cpu_lane_axes(nest)))
        return ck_cpu_scalar(nest, node);
    const char *vector = ck_cpu_vector(nest, node);
    return node->type == CK_BOOL ? CK_CPU_SPELL(nest, "(%s[lane] != 0)", vector)
                                 : CK_CPU_SPELL(nest, "%s[lane]", vector);
}
