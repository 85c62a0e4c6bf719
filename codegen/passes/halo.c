#include "codegen/passes/halo.h"

#include <stdlib.h>

#include "codegen/passes/support.h"

enum {
    MAX_STEP = 1 << 12,
    MAX_SPAN = 1 << 16,
};

typedef struct {
    ck_builder *builder;
    ck_window *window;
    bool *is_checked; /* these are by node id */
    ck_node **over_halo;
    ck_node **at_first;
} rewriter;

static ck_axes window_axes(const ck_window *slide)
{
    return ck_axis_bit(slide->position) | ck_axis_bit(slide->tap);
}

static int64_t common_factor(int64_t a, int64_t b)
{
    return b == 0 ? llabs(a) : common_factor(b, a % b);
}

/* Whether the value rises evenly with u; if so, by how much. The first such value decides the window's steps.
 */
static bool rises_with_halo(ck_window *slide, const ck_node *node, int64_t *rise)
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

static bool add_halo_axis(ck_pass *pass, ck_window *slide, int largest_percent)
{
    int64_t positions = pass->axes[slide->position].tile;
    int64_t taps = pass->axes[slide->tap].tile;
    if (!slide->position_step || positions > MAX_SPAN || taps > MAX_SPAN || pass->axis_count == CK_MAX_AXES)
        return false;
    int64_t span = slide->position_step * (positions - 1) + llabs(slide->tap_step) * (taps - 1) + 1;
    if (span > MAX_SPAN || 100 * span > largest_percent * positions * taps)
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
static bool try_window(ck_builder *builder, ck_window *slide, int largest_percent, ck_node **data)
{
    CK_AUTO(ck_arena) scratch = {0};
    int node_count = builder->pass->node_count;
    rewriter state = {.builder = builder,
                      .window = slide,
                      .is_checked = CK_NEW_ARRAY(&scratch, bool, node_count),
                      .over_halo = CK_NEW_ARRAY(&scratch, ck_node *, node_count),
                      .at_first = CK_NEW_ARRAY(&scratch, ck_node *, node_count)};
    if (!slides(&state, *data) || !add_halo_axis(builder->pass, slide, largest_percent))
        return false;
    *data = over_halo(&state, *data);
    return true;
}

bool ck_put_over_halo(ck_builder *builder, int tap, ck_axes candidates, int largest_percent, ck_window *slide,
                      ck_node **data)
{
    CK_EACH_AXIS (position, candidates & (*data)->axes) {
        *slide = (ck_window){.position = position, .tap = tap};
        if (try_window(builder, slide, largest_percent, data))
            return true;
    }
    return false;
}

static ck_node *scaled_place(ck_builder *builder, int axis, int64_t step)
{
    ck_node *factor = ck_constant_integer(builder->pass, CK_I64, step);
    return ck_build(builder, CK_OP_MULTIPLY, CK_I64, ck_build_place(builder, axis), factor);
}

ck_node *ck_read_from_halo(ck_builder *builder, const ck_window *slide, ck_node *value)
{
    ck_node *position = scaled_place(builder, slide->position, slide->position_step);
    ck_node *place =
        ck_build(builder, CK_OP_ADD, CK_I64, position, scaled_place(builder, slide->tap, slide->tap_step));
    place = ck_build(builder, CK_OP_ADD, CK_I64, place,
                     ck_constant_integer(builder->pass, CK_I64, slide->offset));
    ck_node *shuffle = ck_build(builder, CK_OP_SHUFFLE, value->type, value, place);
    shuffle->axis = slide->halo;
    shuffle->axes &= ~ck_axis_bit(slide->halo);
    return shuffle;
}
