/* Contracts a SEPARABLE one axis at a time, and shares partial sums between neighbours in a sliding window.
 *
 *     out[y, x] = sum over r, s of  f(r) * g(s) * image[y + r, x + s]
 *
 * A plain chain of dots makes t[y, x, s], the sum over r, whose elements with equal x + s are equal. So a new
 * whole axis u takes the place of x and s, and spans every value of that sum in the tile:
 *
 *     t[y, u]   = sum over r of  f(r) * image[y + r, first(x) + u]
 *     out[y, x] = sum over s of  g(s) * shuffle(t, place(x) + s, over=u)
 *
 * Needs ranges. Promises that an element reads only the sums that it would have had alone, so nothing past an
 * axis's end shows. Declines the halo where the data reads x or s other than through one such sum with
 * constant steps, where an earlier factor reads x, and where it would save too little to pay for the shuffle.
 */
#include <stdlib.h>

#include "codegen/passes/support.h"

enum {
    MAX_STEP = 1 << 12,
    MAX_SPAN = 1 << 16,
    MOST_TAPS = 512,
    FEWEST_OUTPUTS = 64
};

/* u = position_step * place(position) + tap_step * place(tap) + offset */
typedef struct {
    int position;
    int tap;
    int64_t position_step; /* positive, and with no factor in common with the next; 0 until it is known */
    int64_t tap_step;
    int64_t offset;
    int halo; /* the axis u */
} window;

typedef struct {
    ck_builder *builder;
    window *window;
    bool *is_checked; /* these are by node id */
    ck_node **over_halo;
    ck_node **at_first;
} rewriter;

static ck_axes window_axes(const window *slide)
{
    return ck_axis_bit(slide->position) | ck_axis_bit(slide->tap);
}

static int64_t common_factor(int64_t a, int64_t b)
{
    return b == 0 ? llabs(a) : common_factor(b, a % b);
}

/* Whether the value rises evenly with u; if so, by how much. The first such value decides the window's steps.
 */
static bool rises_with_halo(window *slide, const ck_node *node, int64_t *rise)
{
    int64_t by_position;
    int64_t by_tap;
    if (!ck_index_step(node, slide->position, &by_position) || !ck_index_step(node, slide->tap, &by_tap))
        return false;
    if (!by_position || !by_tap || ck_min(by_position, by_tap) < -MAX_STEP ||
        ck_max(by_position, by_tap) > MAX_STEP)
        return false;
    *rise = common_factor(by_position, by_tap) * (by_position < 0 ? -1 : 1);
    if (!slide->position_step) {
        slide->position_step = by_position / *rise;
        slide->tap_step = by_tap / *rise;
    }
    return by_position == *rise * slide->position_step && by_tap == *rise * slide->tap_step;
}

/* Whether the value reads the window's axes only through u. */
static bool slides(rewriter *state, const ck_node *node)
{
    int64_t rise;
    if (!(node->axes & window_axes(state->window)) || state->is_checked[node->id])
        return true;
    state->is_checked[node->id] = true;
    if (rises_with_halo(state->window, node, &rise))
        return true;
    if (node->op == CK_OP_LOAD ? !ck_tensor_is_constant(state->builder->pass, node->tensor)
                               : !ck_op_is_map(node->op))
        return false;
    for (int at = 0; at < node->operand_count; at++) {
        if (!slides(state, node->operands[at]))
            return false;
    }
    return true;
}

static ck_node *with_range(const rewriter *state, ck_node *node)
{
    ck_node_find_range(state->builder->pass, node);
    return node;
}

static ck_node *copy_with(rewriter *state, const ck_node *node, ck_node *(*rewrite)(rewriter *, ck_node *))
{
    ck_node *copy = ck_node_make(state->builder->pass, node->op, node->type);
    copy->tensor = node->tensor;
    copy->location = node->location;
    for (int at = 0; at < node->operand_count; at++)
        ck_node_add_operand(copy, rewrite(state, node->operands[at]));
    ck_node_insert(state->builder, copy);
    return with_range(state, copy);
}

/* The value where both of the window's axes are at their first coordinates. */
static ck_node *at_first(rewriter *state, ck_node *node)
{
    if (!(node->axes & window_axes(state->window)))
        return node;
    ck_node **made = &state->at_first[node->id];
    if (!*made && node->op == CK_OP_COORDINATE)
        *made = with_range(state, ck_build_first(state->builder, node->axis));
    else if (!*made)
        *made = copy_with(state, node, at_first);
    return *made;
}

static ck_node *with_constant(const rewriter *state, ck_op op, ck_node *value, int64_t constant)
{
    ck_node *operand = ck_constant_integer(state->builder->pass, value->type, constant);
    return with_range(state, ck_build(state->builder, op, value->type, value, operand));
}

/* The value with u in place of the window's axes. */
static ck_node *over_halo(rewriter *state, ck_node *node)
{
    if (!(node->axes & window_axes(state->window)))
        return node;
    ck_node **made = &state->over_halo[node->id];
    int64_t rise;
    if (*made)
        return *made;
    if (!rises_with_halo(state->window, node, &rise))
        return *made = copy_with(state, node, over_halo);

    ck_node *moved = with_range(state, ck_build_coordinate(state->builder, state->window->halo));
    moved = with_constant(state, CK_OP_SUBTRACT, moved, state->window->offset);
    moved = with_constant(state, CK_OP_MULTIPLY, moved, rise);
    moved = with_range(state, ck_build_cast(state->builder, node->type, moved));
    return *made = with_range(state,
                              ck_build(state->builder, CK_OP_ADD, node->type, at_first(state, node), moved));
}

static bool add_halo_axis(ck_pass *pass, window *slide)
{
    int64_t positions = pass->axes[slide->position].tile;
    int64_t taps = pass->axes[slide->tap].tile;
    if (!slide->position_step || positions > MAX_SPAN || taps > MAX_SPAN || pass->axis_count == CK_MAX_AXES)
        return false;
    int64_t span = slide->position_step * (positions - 1) + llabs(slide->tap_step) * (taps - 1) + 1;
    if (span > MAX_SPAN || 3 * span > 2 * positions * taps)
        return false;

    slide->offset = ck_max(-slide->tap_step, 0) * (taps - 1);
    slide->halo = pass->axis_count++;
    pass->axes[slide->halo] = (ck_axis){
        .name = ck_arena_format(pass->arena, "%s_halo%d", pass->axes[slide->position].name, slide->halo),
        .role = CK_AXIS_WHOLE,
        .tile = span,
        .extent = ck_constant_integer(pass, CK_I64, span)};
    return true;
}

/* Puts the data over a halo, if it slides in this window. */
static bool try_window(ck_builder *builder, window *slide, ck_node **data)
{
    CK_AUTO(ck_arena) scratch = {0};
    int node_count = builder->pass->node_count;
    rewriter state = {.builder = builder,
                      .window = slide,
                      .is_checked = CK_NEW_ARRAY(&scratch, bool, node_count),
                      .over_halo = CK_NEW_ARRAY(&scratch, ck_node *, node_count),
                      .at_first = CK_NEW_ARRAY(&scratch, ck_node *, node_count)};
    if (!slides(&state, *data) || !add_halo_axis(builder->pass, slide))
        return false;
    *data = over_halo(&state, *data);
    return true;
}

static bool find_window(ck_builder *builder, int tap, ck_axes candidates, window *slide, ck_node **data)
{
    CK_EACH_AXIS (position, candidates & (*data)->axes) {
        *slide = (window){.position = position, .tap = tap};
        if (try_window(builder, slide, data))
            return true;
    }
    return false;
}

static ck_node *scaled_place(ck_builder *builder, int axis, int64_t step)
{
    ck_node *factor = ck_constant_integer(builder->pass, CK_I64, step);
    return ck_build(builder, CK_OP_MULTIPLY, CK_I64, ck_build_place(builder, axis), factor);
}

/* The inverse of over_halo. */
static ck_node *over_window(ck_builder *builder, const window *slide, ck_node *sums)
{
    ck_node *position = scaled_place(builder, slide->position, slide->position_step);
    ck_node *place =
        ck_build(builder, CK_OP_ADD, CK_I64, position, scaled_place(builder, slide->tap, slide->tap_step));
    place = ck_build(builder, CK_OP_ADD, CK_I64, place,
                     ck_constant_integer(builder->pass, CK_I64, slide->offset));
    ck_node *shuffle = ck_build(builder, CK_OP_SHUFFLE, sums->type, sums, place);
    shuffle->axis = slide->halo;
    shuffle->axes &= ~ck_axis_bit(slide->halo);
    return shuffle;
}

static ck_node *contract(ck_builder *builder, ck_dtype type, ck_node *factor, ck_node *data, int axis)
{
    if (factor->type != data->type) {
        factor = ck_build_cast(builder, type, factor);
        data = ck_build_cast(builder, type, data);
    }
    ck_node *dot = ck_build(builder, CK_OP_DOT, type, factor, data);
    dot->over = ck_tile_axis(builder->pass, axis);
    dot->axes &= ~dot->over;
    return dot;
}

/* Without its window, a later factor's taps would multiply the partial sums that are held. */
static void note_taps(ck_pass *pass, const ck_node *node, const bool *has_window)
{
    ck_axes taps = 0;
    for (int at = 0; at < node->operand_count - 1; at++) {
        const ck_axis *tap = &pass->axes[(uint8_t)node->order[at]];
        if ((at > 0 && !has_window[at]) || tap->role != CK_AXIS_WHOLE || tap->tile > MOST_TAPS)
            return;
        taps |= ck_axis_bit(node->order[at]);
    }
    if (ck_tile_elements(pass, node->axes) >= FEWEST_OUTPUTS)
        pass->tap_axes |= taps;
}

ck_node *ck_expand_separable(ck_pass *pass, ck_node *node)
{
    ck_builder builder = ck_builder_before(pass, node);
    ck_node *const *factors = node->operands + 1;
    int factor_count = node->operand_count - 1;
    ck_node *data = node->operands[0];

    window windows[CK_MAX_RANK];
    bool has_window[CK_MAX_RANK] = {false};
    ck_axes earlier = 0;
    for (int at = 1; at < factor_count; at++) {
        int tap = (uint8_t)node->order[at];
        earlier |= factors[at - 1]->axes;
        if (data->axes & ~earlier & ck_axis_bit(tap))
            has_window[at] = find_window(&builder, tap, node->axes & ~earlier, &windows[at], &data);
    }
    note_taps(pass, node, has_window);
    for (int at = 0; at < factor_count; at++) {
        if (has_window[at])
            data = over_window(&builder, &windows[at], data);
        data = contract(&builder, node->type, factors[at], data, node->order[at]);
    }
    return data;
}
