/* Contracts a SEPARABLE one axis at a time, and shares partial sums between neighbours in a sliding window.
 *
 *     out[y, x] = sum over r, s of  f(r) * g(s) * image[y + r, x + s]
 *
 * A plain chain of dots makes t[y, x, s], the sum over r, whose elements with equal x + s are equal. So a
 * halo u takes the place of x and s:
 *
 *     t[y, u]   = sum over r of  f(r) * image[y + r, first(x) + u]
 *     out[y, x] = sum over s of  g(s) * shuffle(t, place(x) + s, over=u)
 *
 * Needs ranges. Promises that an element reads only the sums that it would have had alone, so nothing past an
 * axis's end shows. Declines the halo where an earlier factor reads x, and where it would save too little to
 * pay for the shuffle. */
#include "codegen/passes/halo.h"
#include "codegen/passes/support.h"

enum {
    LARGEST_HALO_PERCENT = 67,
    MOST_TAPS = 512,
    FEWEST_OUTPUTS = 64
};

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

    ck_window windows[CK_MAX_RANK];
    bool has_window[CK_MAX_RANK] = {false};
    ck_axes earlier = 0;
    for (int at = 1; at < factor_count; at++) {
        int tap = (uint8_t)node->order[at];
        earlier |= factors[at - 1]->axes;
        if (data->axes & ~earlier & ck_axis_bit(tap))
            has_window[at] = ck_put_over_halo(&builder, tap, node->axes & ~earlier, LARGEST_HALO_PERCENT,
                                              &windows[at], &data);
    }
    note_taps(pass, node, has_window);
    for (int at = 0; at < factor_count; at++) {
        if (has_window[at])
            data = ck_read_from_halo(&builder, &windows[at], data);
        data = contract(&builder, node->type, factors[at], data, node->order[at]);
    }
    return data;
}
