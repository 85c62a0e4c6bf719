/* Depthwise filters whose channels are neighbours in memory. See prelude/cpu_slides.h. In
 *
 *     dot(w[c, r, s], x[2 * row + r, 2 * column + s, c], over=(r, s))
 *
 * the filter slides along `column`, by a step of 2, with the taps s. It has a line for each place of r. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/windows.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/range.h"

enum {
    MOST_TAPS = 9, /* as in the prelude */
    MOST_WEIGHTS = 49,
    FEWEST_CHANNELS = 8,
};

const ck_node *ck_cpu_sliding_load(const ck_node *operand)
{
    const ck_node *load =
        operand->op == CK_OP_CAST && operand->type == CK_F32 ? operand->operands[0] : operand;
    bool is_float = load->type == CK_F32 || load->type == CK_F16 || load->type == CK_BF16;
    return load->op == CK_OP_LOAD && is_float ? load : NULL;
}

static bool has_whole_taps(const ck_pass *pass, const ck_node *load, ck_axes taps)
{
    CK_EACH_AXIS (axis, taps) {
        if (pass->axes[axis].role != CK_AXIS_WHOLE ||
            !ck_node_is(pass->axes[axis].extent, pass->axes[axis].tile))
            return false;
    }
    return ck_axes_within(taps, load->axes) && ck_tile_elements(pass, taps) <= MOST_WEIGHTS;
}

static bool find_channels(const ck_pass *pass, const ck_node *load, ck_axes taps, ck_cpu_product *product)
{
    CK_EACH_AXIS (axis, load->axes & ~taps) {
        int at = ck_contiguous_dimension(load, axis);
        product->column = axis;
        if (at >= 0 && load->operands[at]->axes == ck_axis_bit(axis) &&
            ck_range_of(load->operands[at]).low >= 0 && ck_cpu_places(pass, axis) >= FEWEST_CHANNELS)
            return true;
    }
    return false;
}

/* The last dimension whose index adds a tap to a position that the weights lack. */
static bool find_slide(const ck_pass *pass, const ck_node *load, ck_axes taps, ck_cpu_product *product)
{
    for (int at = load->tensor->rank - 1; at >= 0; at--) {
        ck_axes axes = load->operands[at]->axes;
        if (ck_axes_count(axes) != 2 || ck_axes_count(axes & taps) != 1 || axes & ~taps & product->b->axes)
            continue;
        product->step = ck_axes_first(axes & taps);
        product->row = ck_axes_first(axes & ~taps);
        ck_course along = ck_course_of(load, product->row);
        int64_t tap_count = pass->axes[product->step].tile;
        if (ck_course_is_window(ck_course_of(load, product->step)) && along.motion == CK_MOTION_STEPS &&
            along.step > 0 && along.step <= tap_count && tap_count <= MOST_TAPS &&
            ck_tile_elements(pass, taps) <= MOST_TAPS * tap_count)
            return true;
    }
    return false;
}

bool ck_cpu_find_sliding(const ck_pass *pass, const ck_node *dot, ck_cpu_product *product)
{
    for (int side = 0; side < 2 && ck_cpu_target_type(dot) == CK_F32; side++) {
        *product =
            (ck_cpu_product){.form = CK_CPU_SLIDING, .a = dot->operands[side], .b = dot->operands[1 - side]};
        const ck_node *load = ck_cpu_sliding_load(product->a);
        if (load && ck_tensor_is_constant(pass, load->tensor) && has_whole_taps(pass, load, dot->over) &&
            ck_cpu_elements(pass, ck_cpu_loop_axes(dot) & ~load->axes) == 1 && product->b->axes &&
            find_channels(pass, load, dot->over, product) && find_slide(pass, load, dot->over, product))
            return true;
    }
    return false;
}

static const char *line_stride(ck_cpu_nest *nest, const ck_node *load, const ck_node *dot,
                               const ck_cpu_product *product)
{
    for (int at = load->tensor->rank - 1; at >= 0; at--) {
        CK_EACH_AXIS (axis, load->operands[at]->axes & dot->over & ~ck_axis_bit(product->step)) {
            if (ck_course_of(load, axis).motion == CK_MOTION_STEPS)
                return ck_cpu_stride_along(nest, load, axis);
        }
    }
    return "0";
}

static void describe_slides(ck_cpu_nest *nest, const char *slide, const ck_node *dot,
                            const ck_cpu_product *product)
{
    ck_cpu_emitter *emitter = nest->emitter;
    const ck_node *load = ck_cpu_sliding_load(product->a);
    int along = ck_course_of(load, product->row).dimension;
    int across = ck_course_of(load, product->column).dimension;
    const char *channels = emitter->spans[product->column].count;
    const char *first = ck_cpu_scalar(nest, load->operands[along]);
    const char *first_channel = ck_cpu_scalar(nest, load->operands[across]);
    const char *size = ck_cpu_uniform(emitter, load->tensor->dimensions[along].size);
    const char *all_channels = ck_cpu_uniform(emitter, load->tensor->dimensions[across].size);
    const char *stride = ck_cpu_stride_along(nest, load, product->step);
    ck_cpu_before(nest, 0, "slide %s = {.first = %s, .size = %s, .stride = %s, .line_stride = %s,", slide,
                  first, size, stride, line_stride(nest, load, dot, product));
    ck_cpu_before(nest, 0, "    .places = %s, .channels = %s, .existing_channels = window_high(%s, %s, %s)};",
                  emitter->spans[product->row].count, channels, first_channel, channels, all_channels);
}

/* Apart from the entry, so that it has all the registers. */
static const char *write_function(ck_cpu_emitter *emitter, const ck_node *dot, const ck_cpu_product *product,
                                  const ck_cpu_tile *result, const char *fetches)
{
    const ck_pass *pass = emitter->pass;
    const ck_node *load = ck_cpu_sliding_load(product->a);
    const ck_cpu_tile *weights = ck_cpu_tile_of(&emitter->storage, product->b);
    const char *name =
        ck_fresh_name(&emitter->writer, ck_arena_format(emitter->arena, "%s_slide", emitter->plan->entry));
    int64_t taps = pass->axes[product->step].tile;
    ck_text *text = &emitter->slides;
    ck_text_format(text, "APART void %s(const slide *along, fetcher *ahead)\n{\n", name);
    ck_text_format(text,
                   "    const slide_form form = {.lines = %" PRId64 ", .taps = %" PRId64 ", .step = %" PRId64
                   ", .type = OF_%s,\n",
                   ck_tile_elements(pass, dot->over) / taps, taps, ck_course_of(load, product->row).step,
                   ck_dtypes[load->type].name);
    ck_text_format(text, "        .shares_weights = %d, .accumulates = %d, .fetches = %s,\n",
                   !(weights->axes & ck_axis_bit(product->column)), dot->op == CK_OP_ACCUMULATE, fetches);
    ck_text_format(text, "        .tap_stride = %" PRId64 ", .sums_stride = %" PRId64 "};\n",
                   weights->strides[product->step], result->strides[product->row]);
    ck_text_add(text, "    slide_along(along, ahead, form);\n}\n\n");
    return name;
}

void ck_cpu_write_slides(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_product *product,
                         const ck_cpu_tile *result)
{
    const ck_node *load = ck_cpu_sliding_load(product->a);
    const ck_cpu_tile *weights = ck_cpu_tile_of(&emitter->storage, product->b);
    ck_axes slid = ck_axis_bit(product->row) | ck_axis_bit(product->step) | ck_axis_bit(product->column);
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    ck_cpu_fetcher ahead = ck_cpu_declare_fetcher(&nest, node, result->axes);
    const char *slide = ck_fresh_name(&emitter->writer, "slide");
    describe_slides(&nest, slide, node, product);

    ck_cpu_nest_loop(&nest, result->axes & ~slid);
    int level = nest.depth;
    const char *line = ck_fresh_name(&emitter->writer, "line");
    ck_cpu_before(&nest, level, "int %s = 0;", line);
    ck_cpu_before(&nest, level, "%s.sums = &%s;", slide, ck_cpu_element(&nest, result, result->axes));
    ck_cpu_nest_loop(&nest, node->over & ~slid);
    ck_cpu_strided corner = ck_cpu_find_corner(&nest, load, slid);
    ck_cpu_before(&nest, nest.depth, "%s.lines[%s] = %s ? %s : 0;", slide, line,
                  corner.exists ? corner.exists : "true", corner.address);
    ck_cpu_before(&nest, nest.depth, "%s.weights[%s++] = &%s;", slide, line,
                  ck_cpu_element(&nest, weights, weights->axes));

    ck_cpu_after(&nest, level, "%s(&%s, &%s);", write_function(emitter, node, product, result, ahead.fetches),
                 slide, ahead.name);
    ck_cpu_nest_end(&nest);
    ck_report_note(emitter->report, "instructions", "slides along %s", load->tensor->name);
    ck_report_fast_path(emitter->report, CK_FAST_BLOCKED_DOT);
}
