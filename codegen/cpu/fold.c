/* Reductions, scans and matrix products: what carries a running value through a loop. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/emit/scalar.h"

enum {
    /* Below these a reduction's strips would cost more to compile than they save. */
    LEAST_STRIPPED_PLACES = 32,
    LEAST_STRIPPED_ELEMENTS = 256,
    /* Up to this many rows are walked down together, a strip at a time, with the running values in registers.
     * More, if they are also wide, would defeat the prefetchers: those go a group of rows at a time. */
    MOST_WALKED_ROWS = 64,
    WIDEST_COLUMN_WALK = 64,
    GROUPED_ROWS = 8,
    /* Memory serves four streams a fifth faster than one, once each is about a page long. */
    LEAST_PARTED_ROW = 4096,
};

static const char *identity_of(const ck_cpu_emitter *emitter, ck_op combine, ck_dtype type)
{
    return ck_spell_constant(emitter->arena, type, ck_identity(combine, type));
}

static void fill_with_identity(ck_cpu_emitter *emitter, const ck_cpu_tile *tile, ck_op combine)
{
    ck_cpu_nest nest;
    ck_cpu_nest_over(&nest, emitter, NULL, tile->axes);
    ck_cpu_before(&nest, nest.depth, "%s = %s;", ck_cpu_tile_vector(&nest, tile),
                  ck_cpu_splat(&nest, tile->type, identity_of(emitter, combine, tile->type)));
    ck_cpu_nest_end(&nest);
}

static const char *declare_running(ck_cpu_nest *nest, const ck_node *node, int level)
{
    const char *name = ck_fresh_name(&nest->emitter->writer, "running");
    ck_cpu_before(nest, level, "%s %s = %s;", ck_cpu_vector_type(nest, node->type), name,
                  ck_cpu_splat(nest, node->type, identity_of(nest->emitter, node->combine, node->type)));
    return name;
}

/* The value, with the identity in its spare lanes if the fold runs across them. */
static const char *trimmed(ck_cpu_nest *nest, const ck_node *fold, const ck_node *value)
{
    ck_axes folded = fold->op == CK_OP_SCAN ? ck_axis_bit(fold->axis) : fold->over;
    const char *vector = ck_cpu_vector(nest, value);
    if (!(folded & ck_cpu_lane_axes(nest)) || nest->emitter->spans[nest->vector_axis].fills_vectors)
        return vector;
    const char *identity = identity_of(nest->emitter, fold->combine, fold->type);
    return CK_CPU_SPELL(nest, "vtrim_%s(%s, %s, %s)", ck_cpu_suffix(fold->type), vector,
                        ck_cpu_lanes_left(nest), ck_cpu_to_lane(nest, fold->type, identity));
}

/* ---- Reductions */

static void take_in(ck_cpu_nest *nest, const ck_node *node, const char *running)
{
    const ck_node *value = node->operands[0];
    const char *next = NULL;
    if (node->combine == CK_OP_ADD && node->type == CK_F32 && value->op == CK_OP_MULTIPLY &&
        !ck_cpu_tile_of(&nest->emitter->storage, value)) {
        const char *left = trimmed(nest, node, value->operands[0]);
        next = CK_CPU_SPELL(nest, "vmultiply_add(%s, %s, %s)", left, trimmed(nest, node, value->operands[1]),
                            running);
    } else if (node->op == CK_OP_REDUCE && node->combine == CK_OP_MAX && node->type == CK_F32) {
        next = CK_CPU_SPELL(nest, "vrunning_max(%s, %s)", running, trimmed(nest, node, value));
    } else {
        next = ck_cpu_combine(nest, node->combine, node->type, running, trimmed(nest, node, value));
    }
    ck_cpu_before(nest, nest->depth, "%s = %s;", running, next);
}

static void finish_across_lanes(ck_cpu_nest *nest, const ck_node *node, const char *running, int level)
{
    ck_cpu_tile *tile = nest->emitter->storage.of_node[node->id];
    const char *swapped =
        CK_CPU_SPELL(nest, "vpermute_%s(%s, LANE(i32) ^ distance)", ck_cpu_suffix(node->type), running);
    ck_cpu_after(nest, level, "EACH_DISTANCE %s = %s;", running,
                 ck_cpu_combine(nest, node->combine, node->type, running, swapped));
    if (tile->axes) {
        ck_cpu_after(nest, level, "%s = %s[0];", ck_cpu_element(nest, tile, tile->axes), running);
    } else {
        tile->name = ck_fresh_name(&nest->emitter->writer, node->name);
        ck_cpu_after(nest, level, "const %s %s = %s[0];", ck_spell_type(node->type), tile->name, running);
    }
}

static const char *declare_parts(ck_cpu_nest *nest, const ck_node *node)
{
    const char *parts = ck_fresh_name(&nest->emitter->writer, "parts");
    ck_cpu_before(nest, nest->depth, "%s %s[PARTS];", ck_cpu_vector_type(nest, node->type), parts);
    return parts;
}

/* Leaves the loop over groups open. */
static void reduce_by_groups(ck_cpu_nest *nest, const ck_node *node)
{
    const ck_cpu_tile *tile = nest->emitter->storage.of_node[node->id];
    fill_with_identity(nest->emitter, tile, node->combine);
    ck_writer *writer = &nest->emitter->writer;
    nest->grouped_axis = ck_cpu_longest_axis(nest->emitter->pass, node->over);
    const char *count = nest->emitter->spans[nest->grouped_axis].count;
    const char *first = nest->group_first = ck_fresh_name(writer, "group");
    nest->group_end = CK_CPU_SPELL(nest, "lesser(%s + %d, %s)", first, GROUPED_ROWS, count);
    ck_open(writer, "for (i64 %s = 0; %s < %s; %s += %d)", first, first, count, first, GROUPED_ROWS);

    ck_cpu_nest_loop(nest,
                     (node->axes | node->over) & ~ck_cpu_lane_axes(nest) & ~ck_axis_bit(nest->grouped_axis));
    const char *part = CK_CPU_SPELL(nest, "%s[part]", declare_parts(nest, node));
    ck_cpu_nest_loop_in_strips(nest, ck_axis_bit(nest->grouped_axis));
    nest->strip_start = CK_CPU_SPELL(nest, "%s = %s;", part, ck_cpu_tile_vector(nest, tile));
    nest->strip_finish = CK_CPU_SPELL(nest, "%s = %s;", ck_cpu_tile_vector(nest, tile), part);
    take_in(nest, node, part);
}

static void reduce_by_vectors(ck_cpu_nest *nest, const ck_node *node)
{
    ck_cpu_nest_loop(nest, node->axes);
    int level = nest->depth;
    ck_cpu_nest_loop(nest, node->over);
    const char *running = declare_running(nest, node, level);
    take_in(nest, node, running);
    if (node->over & ck_cpu_lane_axes(nest)) {
        finish_across_lanes(nest, node, running, level);
    } else {
        const ck_cpu_tile *tile = nest->emitter->storage.of_node[node->id];
        ck_cpu_after(nest, level, "%s = %s;", ck_cpu_tile_vector(nest, tile), running);
    }
}

static void reduce_by_strips(ck_cpu_nest *nest, const ck_node *node)
{
    ck_cpu_nest_loop(nest, node->axes & ~ck_cpu_lane_axes(nest));
    int level = nest->depth;
    const char *parts = declare_parts(nest, node);
    const char *part = CK_CPU_SPELL(nest, "%s[part]", parts);
    const char *identity = identity_of(nest->emitter, node->combine, node->type);
    const char *start = CK_CPU_SPELL(nest, "%s = %s;", part, ck_cpu_splat(nest, node->type, identity));
    if (node->over & ck_cpu_lane_axes(nest)) {
        const char *running = CK_CPU_SPELL(nest, "%s[0]", parts);
        ck_cpu_nest_loop(nest, node->over & ~ck_cpu_lane_axes(nest));
        ck_cpu_nest_loop_in_strips(nest, 0);
        nest->has_parts_apart = ck_cpu_places(nest->emitter->pass, nest->vector_axis) >= LEAST_PARTED_ROW;
        ck_cpu_before(nest, level, "EACH_PART_FROM(0) %s", start);
        ck_cpu_after(nest, level, "EACH_PART_FROM(1) %s = %s;", running,
                     ck_cpu_combine(nest, node->combine, node->type, running, part));
        finish_across_lanes(nest, node, running, level);
    } else {
        const ck_cpu_tile *tile = nest->emitter->storage.of_node[node->id];
        ck_cpu_nest_loop_in_strips(nest, node->over);
        nest->strip_start = start;
        nest->strip_finish = CK_CPU_SPELL(nest, "%s = %s;", ck_cpu_tile_vector(nest, tile), part);
    }
    take_in(nest, node, part);
}

void ck_cpu_write_reduce(ck_cpu_emitter *emitter, const ck_node *node)
{
    const ck_pass *pass = emitter->pass;
    int axis = ck_cpu_innermost(&emitter->order, node->axes | node->over);
    if (axis == CK_CPU_NO_AXIS) {
        emitter->storage.of_node[node->id]->name = ck_cpu_uniform(emitter, node->operands[0]);
        return;
    }
    int64_t places = ck_cpu_places(pass, axis);
    bool is_across_lanes = node->over & ck_axis_bit(axis);
    /* One integer operation takes a cycle, so there is no wait to fill. */
    bool waits = ck_is_float(node->type);
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, axis);
    if (!is_across_lanes && places > WIDEST_COLUMN_WALK &&
        ck_tile_elements(pass, node->over) > MOST_WALKED_ROWS)
        reduce_by_groups(&nest, node);
    else if (waits && places >= LEAST_STRIPPED_PLACES * (is_across_lanes ? 2 : 1) &&
             ck_tile_elements(pass, node->axes | node->over) >= LEAST_STRIPPED_ELEMENTS)
        reduce_by_strips(&nest, node);
    else
        reduce_by_vectors(&nest, node);
    ck_cpu_nest_end(&nest);
    if (nest.grouped_axis != CK_CPU_NO_AXIS)
        ck_close(&emitter->writer);
}

/* ---- Scans */

/* Each lane takes `moved` from the lane `distance` earlier in the scan, or `own` where there is none. */
static const char *from_earlier_lane(const ck_cpu_nest *nest, const ck_node *node, const char *moved,
                                     const char *distance, const char *own)
{
    const char *suffix = ck_cpu_suffix(node->type);
    return CK_CPU_SPELL(nest, "vslide_%s(%s, %s%s, %s)", suffix, moved, node->reverse ? "-" : "", distance,
                        own);
}

static void scan_across_lanes(ck_cpu_nest *nest, const ck_node *node, const char *running, const char *target)
{
    const char *identity =
        ck_cpu_splat(nest, node->type, identity_of(nest->emitter, node->combine, node->type));
    const char *value = trimmed(nest, node, node->operands[0]);
    const char *part = ck_fresh_name(&nest->emitter->writer, "part");
    const char *earlier = from_earlier_lane(nest, node, part, "distance", identity);
    int level = nest->depth;
    ck_cpu_before(nest, level, "%s %s = %s;", ck_cpu_vector_type(nest, node->type), part, value);
    ck_cpu_before(nest, level, "EACH_DISTANCE %s = %s;", part,
                  ck_cpu_combine(nest, node->combine, node->type, earlier, part));
    ck_cpu_before(nest, level, "%s = %s;", part,
                  ck_cpu_combine(nest, node->combine, node->type, running, part));
    ck_cpu_before(nest, level, "%s = %s;", target,
                  node->exclusive ? from_earlier_lane(nest, node, part, "1", running) : part);
    ck_cpu_before(nest, level, "%s = vpermute_%s(%s, SPLAT(i32, %s));", running, ck_cpu_suffix(node->type),
                  part, node->reverse ? "0" : "LANES - 1");
}

void ck_cpu_write_scan(ck_cpu_emitter *emitter, const ck_node *node)
{
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, ck_cpu_innermost(&emitter->order, node->axes));
    ck_cpu_nest_loop(&nest, node->axes & ~ck_axis_bit(node->axis));
    ck_cpu_nest_loop(&nest, ck_axis_bit(node->axis));
    nest.reversed_axis = node->reverse ? node->axis : CK_CPU_NO_AXIS;
    const char *running = declare_running(&nest, node, nest.depth - 1);
    const char *target = ck_cpu_tile_vector(&nest, emitter->storage.of_node[node->id]);
    if (node->axis == nest.vector_axis) {
        scan_across_lanes(&nest, node, running, target);
    } else {
        if (node->exclusive)
            ck_cpu_before(&nest, nest.depth, "%s = %s;", target, running);
        take_in(&nest, node, running);
        if (!node->exclusive)
            ck_cpu_before(&nest, nest.depth, "%s = %s;", target, running);
    }
    ck_cpu_nest_end(&nest);
}

/* ---- Matrix products */

static ck_cpu_strided operand_in_place(ck_cpu_nest *nest, const ck_cpu_product *product)
{
    ck_report_note(nest->emitter->report, "instructions", "%s read in place", product->a->tensor->name);
    ck_cpu_strided a = ck_cpu_find_strides(nest, product->a, product->row, product->step);
    if (a.exists) {
        a.address = CK_CPU_SPELL(nest, "%s ? %s : (const void *)&zero_element", a.exists, a.address);
        for (int which = 0; which < 2; which++)
            a.strides[which] = CK_CPU_SPELL(nest, "%s ? %s : 0", a.exists, a.strides[which]);
    }
    return a;
}

static ck_cpu_strided left_operand(ck_cpu_nest *nest, const ck_cpu_product *product)
{
    const ck_cpu_tile *tile = ck_cpu_tile_of(&nest->emitter->storage, product->a);
    if (!tile)
        return operand_in_place(nest, product);
    return (ck_cpu_strided){.address = CK_CPU_SPELL(nest, "&%s", ck_cpu_element(nest, tile, tile->axes)),
                            .strides = {ck_cpu_number(nest, tile->strides[product->row]),
                                        ck_cpu_number(nest, tile->strides[product->step])}};
}

void ck_cpu_use_instruction(ck_cpu_emitter *emitter, const ck_dot_instruction *instruction)
{
    emitter->used_instructions |= UINT32_C(1) << (instruction - ck_dot_instructions);
    ck_report_note(emitter->report, "instructions", "%s", instruction->name);
}

void ck_cpu_write_product(ck_cpu_emitter *emitter, const ck_node *node)
{
    ck_cpu_product product = ck_cpu_product_of(emitter->pass, &emitter->order, node);
    bool accumulates = node->op == CK_OP_ACCUMULATE;
    const ck_cpu_tile *b = ck_cpu_tile_of(&emitter->storage, product.b);
    const ck_cpu_tile *c =
        accumulates ? emitter->storage.of_variable[node->variable->id] : emitter->storage.of_node[node->id];
    if (product.form == CK_CPU_SLIDING) {
        ck_cpu_write_slides(emitter, node, &product, c);
        return;
    }
    if (product.form != CK_CPU_BLOCKED) {
        if (product.form == CK_CPU_THIN_ALONG_COLUMNS && !accumulates)
            fill_with_identity(emitter, c, CK_OP_ADD);
        ck_cpu_write_thin_product(emitter, node, c);
        return;
    }
    if (ck_cpu_write_by_tables(emitter, node, &product, c))
        return;
    ck_axes other_sums = node->over & ~ck_axis_bit(product.step);
    if (other_sums && !accumulates)
        fill_with_identity(emitter, c, CK_OP_ADD);

    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    ck_cpu_nest_loop(&nest, c->axes & ~ck_axis_bit(product.row) & ~ck_axis_bit(product.column));
    ck_cpu_nest_loop(&nest, other_sums);
    ck_cpu_strided a = left_operand(&nest, &product);
    const ck_cpu_span *spans = emitter->spans;
    const char *type = ck_spell_type(c->type);
    const ck_cpu_tile *words = emitter->storage.words_of[node->id];
    const char *function = type;
    if (words) {
        ck_cpu_use_instruction(emitter, product.instruction);
        function = CK_CPU_SPELL(&nest, "%s_%s", product.instruction->name, ck_dtypes[product.a->type].name);
    }
    int level = nest.depth;
    ck_cpu_before(&nest, level, "dot_%s(&(product){.rows = %s, .columns = %s, .depth = %s,", function,
                  spans[product.row].count, spans[product.column].count, spans[product.step].count);
    ck_cpu_before(&nest, level, "    .a = %s, .a_row = %s, .a_step = %s,", a.address, a.strides[0],
                  a.strides[1]);
    ck_cpu_before(&nest, level, "    .b = &%s, .b_step = %" PRId64 ", .b_panel = %" PRId64 ",",
                  ck_cpu_element(&nest, b, b->axes), b->strides[product.step], ck_cpu_panel_stride(b));
    if (b->inner_axis != product.column)
        ck_cpu_before(&nest, level, "    .b_column = %" PRId64 ",", b->strides[product.column]);
    ck_cpu_before(&nest, level, "    .c = &%s, .c_row = %" PRId64 ", .accumulates = %s}%s);",
                  ck_cpu_element(&nest, c, c->axes), c->strides[product.row],
                  accumulates || other_sums ? "true" : "false",
                  words ? CK_CPU_SPELL(&nest, ", workspace + %" PRId64, words->offset_bytes) : "");
    ck_report_note(emitter->report, "instructions", "register-blocked %s dot", type);
    ck_report_fast_path(emitter->report, CK_FAST_BLOCKED_DOT);
    ck_cpu_nest_end(&nest);
}
