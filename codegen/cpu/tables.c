/* Blocked products whose rows or steps have several axes, as a convolution's do. See prelude/cpu_tables.h. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/windows.h"

static ck_axes long_axes(const ck_pass *pass, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes)
        axes &= ck_cpu_places(pass, axis) > 1 ? axes : ~ck_axis_bit(axis);
    return axes;
}

static const char *stride_in(const ck_cpu_nest *nest, const ck_cpu_tile *tile, int axis)
{
    return CK_CPU_SPELL(nest, "%" PRId64, tile->axes & ck_axis_bit(axis) ? tile->strides[axis] : 0);
}

/* Gives the name of a list of the axes, innermost first, with their strides in `left` and in the other tile.
 */
static const char *list_axes(ck_cpu_nest *nest, const char *hint, ck_axes axes, const ck_node *left,
                             const ck_cpu_tile *other)
{
    ck_cpu_emitter *emitter = nest->emitter;
    const ck_cpu_tile *tile = ck_cpu_tile_of(&emitter->storage, left);
    const char *list = "";
    while (axes) {
        int axis = ck_cpu_innermost(&emitter->order, axes);
        axes &= ~ck_axis_bit(axis);
        list = CK_CPU_SPELL(nest, "%s{%s, {%s, %s}}%s", list, emitter->spans[axis].count,
                            tile ? stride_in(nest, tile, axis) : ck_cpu_stride_along(nest, left, axis),
                            stride_in(nest, other, axis), axes ? ", " : "");
    }
    const char *name = ck_fresh_name(&emitter->writer, hint);
    ck_cpu_before(nest, 0, "const walked_axis %s[] = {%s};", name, list);
    return name;
}

bool ck_cpu_write_by_tables(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_product *product,
                            const ck_cpu_tile *result)
{
    const ck_pass *pass = emitter->pass;
    const ck_cpu_tile *a = ck_cpu_tile_of(&emitter->storage, product->a);
    const ck_cpu_tile *b = ck_cpu_tile_of(&emitter->storage, product->b);
    ck_axes rows = product->a->axes & ~product->b->axes & ~node->over;
    bool has_several =
        ck_axes_count(long_axes(pass, rows)) > 1 || ck_axes_count(long_axes(pass, node->over)) > 1;
    bool suits = a && !a->panel_stride && has_several && result->type == CK_F32 && !product->instruction &&
                 ck_axes_count(ck_cpu_loop_axes(node)) <= CK_MAX_RANK;
    if (!suits && (a || !ck_cpu_reads_a_window(pass, node, product)))
        return false;

    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    ck_cpu_nest_loop(&nest, result->axes & ~rows & ~ck_axis_bit(product->column));
    const char *row_list = list_axes(&nest, "rows", rows, product->a, result);
    const char *step_list = list_axes(&nest, "steps", node->over, product->a, b);
    const char *corner = a ? CK_CPU_SPELL(&nest, "&%s", ck_cpu_element(&nest, a, a->axes))
                           : ck_cpu_find_corner(&nest, product->a, rows | node->over).address;
    const char *ahead = ck_cpu_list_lines_ahead(&nest, node);
    int level = nest.depth;
    ck_cpu_before(&nest, level, "dot_by_tables(&(tabled_product){.a = %s, .b = &%s, .c = &%s,", corner,
                  ck_cpu_element(&nest, b, b->axes), ck_cpu_element(&nest, result, result->axes));
    ck_cpu_before(&nest, level, "    .rows = start_walk(%s, %d), .steps = start_walk(%s, %d),", row_list,
                  ck_axes_count(rows), step_list, ck_axes_count(node->over));
    ck_cpu_before(&nest, level,
                  "    .columns = %s, .b_panel = %" PRId64 ", .accumulates = %s, .ahead = &%s});",
                  emitter->spans[product->column].count, ck_cpu_panel_stride(b),
                  node->op == CK_OP_ACCUMULATE ? "true" : "false", ahead);
    ck_cpu_nest_end(&nest);
    emitter->has_tables = true;
    ck_report_note(emitter->report, "instructions", "register-blocked f32 dot by tables");
    ck_report_fast_path(emitter->report, CK_FAST_BLOCKED_DOT);
    return true;
}
