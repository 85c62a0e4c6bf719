#include "codegen/cpu/windows.h"

#include "codegen/passes/courses.h"
#include "codegen/passes/halo.h"
#include "codegen/passes/support.h"

enum {
    LARGEST_HALO_PERCENT = 99,
    MOST_UNROLLED_TAPS = 25,
    LONGEST_CHAIN = 5,
    MOST_NODES_TO_UNROLL = 2000,
    DEEPEST_LOAD = 6,
    EVERY_OTHER_CYCLES = 3,
    ROW_END_CYCLES = 4, /* each tap's share of the masks at both ends of a row that the lanes run along */
    LANE_BY_LANE_CYCLES = 32,
};

/* Taps with no tail, so that every place of the halo means the same to each. */
static ck_axes taps_of(const ck_pass *pass, const ck_node *dot)
{
    ck_axes taps = 0;
    CK_EACH_AXIS (axis, dot->over) {
        const ck_axis *own = &pass->axes[axis];
        taps |= own->role == CK_AXIS_WHOLE && own->extent->op == CK_OP_CONSTANT ? ck_axis_bit(axis) : 0;
    }
    return taps;
}

/* The halo holds f32, so that nothing is widened once for each tap. */
static bool put_over_halos(ck_pass *pass, ck_node *dot, int side)
{
    ck_builder builder = ck_builder_before(pass, dot);
    const ck_node *other = dot->operands[1 - side];
    ck_node *data = ck_build_cast(&builder, CK_F32, dot->operands[side]);
    ck_window windows[CK_MAX_AXES];
    int count = 0;
    CK_EACH_AXIS (tap, taps_of(pass, dot) & dot->operands[side]->axes)
        count += ck_put_over_halo(&builder, tap, ck_cpu_target_axes(dot) & ~other->axes, LARGEST_HALO_PERCENT,
                                  &windows[count], &data);
    if (count == 0)
        return false;
    for (int at = 0; at < count; at++)
        data = ck_read_from_halo(&builder, &windows[at], data);
    dot->operands[side] = data;
    dot->operands[1 - side] = ck_build_cast(&builder, CK_F32, dot->operands[1 - side]);
    return true;
}

/* A load within the value whose index has a tap and another axis; or NULL. */
static const ck_node *sliding_load(const ck_node *value, ck_axes taps, int depth)
{
    if (!(value->axes & taps) || depth == 0)
        return NULL;
    for (int at = 0; at < value->operand_count; at++) {
        ck_axes axes = value->operands[at]->axes;
        const ck_node *load = value->op != CK_OP_LOAD ? sliding_load(value->operands[at], taps, depth - 1)
                              : axes & taps && axes & ~taps ? value
                                                            : NULL;
        if (load)
            return load;
    }
    return NULL;
}

/* One tap's copy of a value. */
typedef struct {
    ck_builder builder;
    ck_axes taps;
    int64_t places[CK_MAX_AXES];
    ck_node **copies; /* by node */
} unroller;

static ck_node *at_tap(unroller *self, ck_node *value)
{
    if (!(value->axes & self->taps))
        return value;
    if (value->op == CK_OP_COORDINATE)
        return ck_constant_integer(self->builder.pass, value->type, self->places[value->axis]);
    ck_node **copy = &self->copies[value->id];
    if (*copy)
        return *copy;
    ck_node *made = ck_node_copy(self->builder.pass, value);
    for (int at = 0; at < value->operand_count; at++)
        made->operands[at] = at_tap(self, value->operands[at]);
    made->axes &= ~self->taps;
    ck_node_insert(&self->builder, made);
    return *copy = made;
}

static ck_node *product_at_tap(unroller *self, ck_node *product, int64_t tap)
{
    ck_pass *pass = self->builder.pass;
    CK_AUTO(ck_arena) scratch = {0};
    self->copies = CK_NEW_ARRAY(&scratch, ck_node *, pass->node_count);
    CK_EACH_AXIS (axis, self->taps) {
        self->places[axis] = tap % pass->axes[axis].tile;
        tap /= pass->axes[axis].tile;
    }
    return at_tap(self, product);
}

/* The terms of so many taps, in short chains so that few additions wait for each other. Each starts from 0.0,
 * which shows when every term is -0.0. A processor with none of the features may have no fused instruction.
 */
static ck_node *add_taps(unroller *self, ck_node *product, int64_t first, int64_t count)
{
    ck_builder *builder = &self->builder;
    if (count > LONGEST_CHAIN) {
        ck_node *earlier = add_taps(self, product, first, count / 2);
        return ck_build(builder, CK_OP_ADD, CK_F32, earlier,
                        add_taps(self, product, first + count / 2, count - count / 2));
    }
    ck_node *sum = ck_constant_integer(builder->pass, CK_F32, 0);
    for (int64_t tap = first; tap < first + count; tap++) {
        ck_node *term = product_at_tap(self, product, tap);
        sum = builder->pass->target->features
                  ? ck_build(builder, CK_OP_FMA, CK_F32, term->operands[0], term->operands[1], sum)
                  : ck_build(builder, CK_OP_ADD, CK_F32, sum, term);
    }
    return sum;
}

/* Makes the dot a sum of one term for each tap. That is elementwise, so it runs in its reader's loop. */
static void unroll(ck_pass *pass, ck_node *dot, ck_axes taps)
{
    ck_node *sum = ck_dot_to_sum(pass, dot);
    unroller self = {.builder = ck_builder_before(pass, sum), .taps = taps};
    sum->operands[0] = add_taps(&self, sum->operands[0], 0, ck_tile_elements(pass, taps));
    sum->over &= ~taps;
}

static bool can_unroll(const ck_pass *pass, const ck_node *dot, ck_axes taps)
{
    CK_EACH_AXIS (axis, taps) {
        if (pass->axes[axis].extent->constant.integer != pass->axes[axis].tile)
            return false;
    }
    return ck_tile_elements(pass, taps) <= MOST_UNROLLED_TAPS && pass->node_count < MOST_NODES_TO_UNROLL &&
           ck_node_is_pure(pass, dot->operands[0]) && ck_node_is_pure(pass, dot->operands[1]);
}

static bool rewrite_filter(ck_pass *pass, ck_node *dot, cJSON *report)
{
    ck_axes taps = taps_of(pass, dot);
    int side = !sliding_load(dot->operands[0], taps, DEEPEST_LOAD);
    const ck_node *load = sliding_load(dot->operands[side], taps, DEEPEST_LOAD);
    if (!load || ck_cpu_find_sliding(pass, dot, &(ck_cpu_product){0}))
        return false;
    bool has_one_filter =
        ck_cpu_elements(pass, dot->operands[1 - side]->axes & ~load->axes & ~dot->over) == 1;
    bool unrolls = has_one_filter && can_unroll(pass, dot, taps);
    if (put_over_halos(pass, dot, side))
        ck_report_note(report, "instructions", "windows of a halo of %s", load->tensor->name);
    if (unrolls) {
        unroll(pass, dot, taps);
        ck_report_note(report, "instructions", "unrolled taps");
    }
    return true;
}

/* A filter along one axis, with no channels, gains nothing: its loads are as plain as a window's. */
void ck_cpu_find_windows(ck_pass *pass, cJSON *report)
{
    bool has_changed = false;
    for (ck_node *node = pass->body.first, *next; node; node = next) {
        next = ck_node_following(node);
        if (ck_is_dot(node) && ck_cpu_target_type(node) == CK_F32 && ck_axes_count(node->over) > 1 &&
            ck_target_allows(pass->target, CK_FAST_BLOCKED_DOT))
            has_changed |= rewrite_filter(pass, node, report);
    }
    if (!has_changed)
        return;
    ck_pass_simplify(pass);
    ck_pass_hoist(pass);
    ck_pass_ranges(pass);
}

bool ck_cpu_is_window(const ck_pass *pass, const ck_node *node)
{
    if (node->op != CK_OP_SHUFFLE)
        return false;
    const ck_axis *halo = &pass->axes[node->axis];
    const ck_node *place = node->operands[1];
    ck_range range = ck_range_of(place);
    if (halo->role != CK_AXIS_WHOLE || halo->extent->op != CK_OP_CONSTANT || range.low < 0 ||
        range.high >= halo->extent->constant.integer || place->axes & node->operands[0]->axes ||
        !(node->operands[0]->axes & ck_axis_bit(node->axis)))
        return false;
    CK_EACH_AXIS (axis, place->axes) {
        if (!ck_index_step(place, axis, &(int64_t){0}))
            return false;
    }
    return true;
}

/* A window whose place has an axis that a later one shuffles stays a value of its own. */
const ck_node *ck_cpu_shuffled_value(const ck_pass *pass, const ck_node *shuffle)
{
    const ck_node *value = shuffle->operands[0];
    ck_axes shuffled = ck_axis_bit(shuffle->axis);
    ck_axes placed = shuffle->operands[1]->axes;
    while (ck_cpu_is_window(pass, shuffle) && ck_cpu_is_window(pass, value) &&
           !(value->operands[1]->axes & shuffled) && !(placed & ck_axis_bit(value->axis))) {
        shuffled |= ck_axis_bit(value->axis);
        placed |= value->operands[1]->axes;
        value = value->operands[0];
    }
    return value;
}

bool ck_cpu_reads_a_window(const ck_pass *pass, const ck_node *dot, const ck_cpu_product *product)
{
    return !product->why_not && product->form == CK_CPU_BLOCKED && !product->instruction &&
           ck_cpu_target_type(dot) == CK_F32 && product->a->type == CK_F32 &&
           ck_cpu_is_window(pass, product->a) && ck_axes_count(ck_cpu_loop_axes(dot)) <= CK_MAX_RANK;
}

static int cycles_of_a_vector(const ck_pass *pass, const ck_cpu_order *order, const ck_node *window, int axis)
{
    const ck_node *source = ck_cpu_shuffled_value(pass, window);
    int inner = ck_cpu_innermost(order, source->axes);
    for (const ck_node *shuffle = window; shuffle != source; shuffle = shuffle->operands[0]) {
        int64_t step = 0;
        if (!ck_index_step(shuffle->operands[1], axis, &step) || step == 0)
            continue;
        if (shuffle->axis != inner || step < 0 || step > 2)
            return LANE_BY_LANE_CYCLES;
        return step == 1 ? 1 : EVERY_OTHER_CYCLES;
    }
    return axis == inner ? 1 : LANE_BY_LANE_CYCLES;
}

/* A product's columns are not taken from a window if anything else will do, since that copies each patch. */
double ck_cpu_cycles_for_windows(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node)
{
    double cycles = 0;
    for (int at = 0; at < node->operand_count; at++) {
        const ck_node *window = node->operands[at];
        int axis = ck_cpu_innermost(order, window->axes);
        if (axis == CK_CPU_NO_AXIS || !ck_cpu_is_window(pass, window))
            continue;
        int each = cycles_of_a_vector(pass, order, window, axis);
        if (ck_is_dot(node)) {
            ck_cpu_product product = ck_cpu_product_of(pass, order, node);
            if (window == product.a && ck_cpu_reads_a_window(pass, node, &product))
                continue;
            each = !product.why_not && product.form == CK_CPU_BLOCKED ? LANE_BY_LANE_CYCLES : each;
        }
        int64_t vectors_in_a_row = ck_divide_up(ck_cpu_places(pass, axis), CK_CPU_ROW_MULTIPLE);
        cycles += each * ck_cpu_elements(pass, window->axes & ~ck_axis_bit(axis)) * (double)vectors_in_a_row;
        if (!ck_is_dot(node) && !(ck_cpu_shuffled_value(pass, window)->axes & ck_axis_bit(axis)))
            cycles += ROW_END_CYCLES * ck_cpu_elements(pass, window->axes & ~ck_axis_bit(axis));
    }
    return cycles;
}
