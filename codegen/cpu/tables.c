/* Blocked products whose rows or steps have several axes, as a convolution's do. See prelude/cpu_tables.h. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/windows.h"
#include "codegen/passes/courses.h"

enum {
    EVICTING_STEP = 128 /* elements, which reach 8 of the first cache's 64 sets */
};

static ck_axes long_axes(const ck_pass *pass, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes)
        axes &= ck_cpu_places(pass, axis) > 1 ? axes : ~ck_axis_bit(axis);
    return axes;
}

/* Such as the taps of a 1 x 1 filter, which would only slow a walk down. */
static ck_axes idle_axes(const ck_pass *pass, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes)
        axes &= ck_node_is(pass->axes[axis].extent, 1) ? axes : ~ck_axis_bit(axis);
    return axes;
}

static ck_axes row_axes(const ck_node *dot, const ck_cpu_product *product)
{
    return product->a->axes & ~product->b->axes & ~dot->over;
}

static bool suits_tables(const ck_pass *pass, const ck_node *dot, const ck_cpu_product *product)
{
    bool has_several = ck_axes_count(long_axes(pass, row_axes(dot, product))) > 1 ||
                       ck_axes_count(long_axes(pass, dot->over)) > 1;
    return has_several && ck_cpu_target_type(dot) == CK_F32 && !product->instruction &&
           ck_axes_count(ck_cpu_loop_axes(dot)) <= CK_MAX_RANK;
}

bool ck_cpu_may_read_a_box(const ck_pass *pass, const ck_node *dot, const ck_cpu_product *product)
{
    const ck_node *load = product->a;
    if (load->op != CK_OP_LOAD || !suits_tables(pass, dot, product) ||
        !ck_tensor_is_constant(pass, load->tensor))
        return false;
    CK_EACH_AXIS (axis, load->axes) {
        if (ck_course_of(load, axis).motion != CK_MOTION_STEPS)
            return false;
    }
    return true;
}

/* At a stride of many cache lines, the steps of a block would evict each other. */
const char *ck_cpu_test_in_place(ck_cpu_emitter *emitter, const ck_cpu_product *product)
{
    const ck_node *load = product->a;
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    const char *test = ck_cpu_all_exist(&nest, load);
    if (!ck_cpu_is_contiguous(load, product->step))
        test = CK_CPU_SPELL(&nest, "%s && (%s) %% %d != 0", test,
                            ck_cpu_stride_along(&nest, load, product->step), EVICTING_STEP);
    test = ck_cpu_let(&nest, 0, "bool", "is_in_place", test);
    ck_cpu_nest_end(&nest);
    ck_report_note(emitter->report, "instructions", "%s read in place", load->tensor->name);
    return ck_cpu_share(emitter, CK_BOOL, "is_in_place", test);
}

static const char *stride_in(const ck_cpu_nest *nest, const ck_cpu_tile *tile, int axis)
{
    return ck_cpu_number(nest, tile->axes & ck_axis_bit(axis) ? tile->strides[axis] : 0);
}

static const char *stride_in_left(ck_cpu_nest *nest, const ck_node *left, int axis)
{
    const ck_cpu_tile *tile = ck_cpu_tile_of(&nest->emitter->storage, left);
    if (!tile)
        return ck_cpu_stride_along(nest, left, axis);
    if (!tile->is_in_place)
        return stride_in(nest, tile, axis);
    return CK_CPU_SPELL(nest, "%s ? %s : %s", tile->is_in_place, ck_cpu_stride_along(nest, left, axis),
                        stride_in(nest, tile, axis));
}

static const char *corner_of_left(ck_cpu_nest *nest, const ck_node *left, ck_axes walked)
{
    const ck_cpu_tile *tile = ck_cpu_tile_of(&nest->emitter->storage, left);
    if (!tile)
        return ck_cpu_find_corner(nest, left, walked).address;
    const char *in_tile = CK_CPU_SPELL(nest, "&%s", ck_cpu_element(nest, tile, tile->axes));
    if (!tile->is_in_place)
        return in_tile;
    return CK_CPU_SPELL(nest, "%s ? %s : %s", tile->is_in_place,
                        ck_cpu_find_corner(nest, left, walked).address, in_tile);
}

/* Gives the name of a list of the axes, innermost first, with their strides in `left` and in the other tile.
 */
static const char *list_axes(ck_cpu_nest *nest, const char *hint, ck_axes axes, const ck_node *left,
                             const ck_cpu_tile *other)
{
    ck_cpu_emitter *emitter = nest->emitter;
    const char *list = "";
    while (axes) {
        int axis = ck_cpu_innermost(&emitter->order, axes);
        axes &= ~ck_axis_bit(axis);
        list = CK_CPU_SPELL(nest, "%s{%s, {%s, %s}}%s", list, emitter->spans[axis].count,
                            stride_in_left(nest, left, axis), stride_in(nest, other, axis), axes ? ", " : "");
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
    ck_axes rows = row_axes(node, product);
    bool suits = a && !a->panel_stride && suits_tables(pass, node, product);
    if (!suits && (a || !ck_cpu_reads_a_window(pass, node, product)))
        return false;

    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    ck_cpu_nest_loop(&nest, result->axes & ~rows & ~ck_axis_bit(product->column));
    ck_axes steps = node->over & ~idle_axes(pass, node->over & ~ck_axis_bit(product->step));
    const char *row_list = list_axes(&nest, "rows", rows, product->a, result);
    const char *step_list = list_axes(&nest, "steps", steps, product->a, b);
    const char *corner = corner_of_left(&nest, product->a, rows | node->over);
    const char *ahead = ck_cpu_list_lines_ahead(&nest, node);
    int level = nest.depth;
    ck_cpu_before(&nest, level, "dot_by_tables(&(tabled_product){.a = %s, .b = &%s, .c = &%s,", corner,
                  ck_cpu_element(&nest, b, b->axes), ck_cpu_element(&nest, result, result->axes));
    ck_cpu_before(&nest, level, "    .rows = start_walk(%s, %d), .steps = start_walk(%s, %d),", row_list,
                  ck_axes_count(rows), step_list, ck_axes_count(steps));
    ck_cpu_before(&nest, level,
                  "    .columns = %s, .b_panel = %" PRId64 ", .accumulates = %s, .ahead = &%s});",
                  emitter->spans[product->column].count, ck_cpu_panel_stride(b),
                  node->op == CK_OP_ACCUMULATE ? "true" : "false", ahead);
    ck_cpu_nest_end(&nest);
    emitter->has_tables = emitter->has_fetches = true;
    ck_report_note(emitter->report, "instructions", "register-blocked f32 dot by tables");
    ck_report_fast_path(emitter->report, CK_FAST_BLOCKED_DOT);
    return true;
}
