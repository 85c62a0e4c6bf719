/* Tiles for a filter on the CPU, whose back end needs the taps whole to read them from a halo. Its products
 * take their rows from several axes, so all the positions share a tile. */
#include "codegen/formula/filters.h"

#include "codegen/ir/tiles.h"

enum {
    MOST_TAPS = 64,
    DEEPEST_LOAD = 6,
    LONGEST_RUN = 64,
    PIXELS = 512,
    FILTERS = 64,
    DEPTH = 512,
    CHANNELS_LAST = 256,
    CHANNELS_FIRST = 8,
};

/* The summed axes that an index adds to one of the result's. */
static ck_axes taps_of(const ck_node *load, const ck_node *dot)
{
    ck_axes taps = 0;
    for (int at = 0; at < load->operand_count; at++)
        taps |= load->operands[at]->axes & dot->axes ? load->operands[at]->axes & dot->over : 0;
    return taps;
}

static const ck_node *load_with_taps(const ck_node *value, const ck_node *dot, int depth)
{
    if (value->op == CK_OP_LOAD)
        return taps_of(value, dot) ? value : NULL;
    const ck_node *load = NULL;
    for (int at = 0; !load && depth > 0 && ck_op_is_map(value->op) && at < value->operand_count; at++)
        load = load_with_taps(value->operands[at], dot, depth - 1);
    return load;
}

/* From the tensor's last dimension outwards. */
static void share_pixels(const ck_node *load, ck_axes positions, const int64_t *bounds, int64_t *tiles)
{
    int64_t room = PIXELS;
    for (int at = load->operand_count - 1; at >= 0; at--) {
        CK_EACH_AXIS (axis, load->operands[at]->axes & positions) {
            bool is_alone = ck_axes_count(positions) == 1;
            tiles[axis] =
                ck_min(ck_power_of_two_above(ck_min(bounds[axis], room)), is_alone ? room : LONGEST_RUN);
            room /= tiles[axis];
        }
    }
}

static void give_to_longest(ck_axes axes, int64_t tile, const int64_t *bounds, int64_t *tiles)
{
    int longest = -1;
    CK_EACH_AXIS (axis, axes)
        longest = longest < 0 || bounds[axis] > bounds[longest] ? axis : longest;
    CK_EACH_AXIS (axis, axes)
        tiles[axis] = axis == longest ? tile : 1;
}

static bool size_filter(const ck_node *dot, int side, const int64_t *bounds, int64_t *tiles)
{
    const ck_node *load = load_with_taps(dot->operands[side], dot, DEEPEST_LOAD);
    ck_axes taps = load ? taps_of(load, dot) : 0;
    int64_t tap_count = 1;
    CK_EACH_AXIS (axis, taps)
        tap_count = ck_min(tap_count * ck_min(bounds[axis], MOST_TAPS + 1), MOST_TAPS + 1);
    ck_axes weights = dot->operands[1 - side]->axes;
    ck_axes channels = load ? load->axes & weights & dot->axes : 0;
    ck_axes filters = load ? weights & dot->axes & ~load->axes : 0;
    if (!taps || tap_count > MOST_TAPS || !(channels | filters))
        return false;
    CK_EACH_AXIS (axis, taps)
        tiles[axis] = bounds[axis];
    share_pixels(load, load->axes & dot->axes & ~weights, bounds, tiles);
    give_to_longest(filters, FILTERS, bounds, tiles);
    give_to_longest(dot->over & ~taps, filters ? ck_power_of_two_within(DEPTH / tap_count) : 1, bounds,
                    tiles);
    bool come_last = load->operands[ck_densest_dimension(load->tensor)]->axes & channels;
    give_to_longest(channels, filters ? 1 : come_last ? CHANNELS_LAST : CHANNELS_FIRST, bounds, tiles);
    return true;
}

void ck_find_filter_tiles(const ck_pass *pass, const int64_t *bounds, int64_t *tiles)
{
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_DOT && node->type == CK_F32 && ck_axes_count(node->over) > 1 &&
            (size_filter(node, 0, bounds, tiles) || size_filter(node, 1, bounds, tiles)))
            return;
    }
}
