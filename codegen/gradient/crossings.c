/* The gradients of the operations that run along an axis. */
#include "codegen/gradient/derived.h"

static ck_node *number_like(ck_flow *flow, const ck_node *node, double value)
{
    return ck_flow_number(flow, node->type, value);
}

/* A NaN wins every minimum and maximum. */
static ck_node *wins(ck_flow *flow, ck_node *value, ck_node *extreme)
{
    ck_node *is_extreme = ck_flow_map(flow, CK_OP_OR, ck_flow_map(flow, CK_OP_EQUAL, value, extreme),
                                      ck_flow_map(flow, CK_OP_ISNAN, value, NULL));
    bool is_masked = value->op == CK_OP_SELECT && value->operands[0]->is_condition &&
                     value->operands[2]->op == CK_OP_CONSTANT && extreme->op == CK_OP_REDUCE &&
                     value->operands[2]->constant.real == ck_identity(extreme->combine, value->type).real;
    return is_masked ? ck_flow_map(flow, CK_OP_AND, value->operands[0], is_extreme) : is_extreme;
}

static void share_among(ck_flow *flow, ck_node *winners, ck_axes over, ck_masked *gradient)
{
    ck_node *count =
        ck_flow_reduce(flow, CK_OP_ADD, ck_flow_cast(flow, gradient->value->type, winners), over);
    *gradient = ck_masked_scale(flow, *gradient, CK_OP_DIVIDE, count);
    ck_conjoin(flow, &gradient->pending, winners);
}

/* The product of the other elements, without dividing by a zero. */
static ck_node *product_of_others(ck_flow *flow, const ck_node *product)
{
    ck_node *value = product->operands[0];
    ck_node *is_zero = ck_flow_map(flow, CK_OP_EQUAL, value, number_like(flow, value, 0));
    ck_node *own_zeros = ck_flow_cast(flow, value->type, is_zero);
    ck_node *safe = ck_flow_select(flow, is_zero, number_like(flow, value, 1), value);
    ck_node *others =
        ck_flow_map(flow, CK_OP_DIVIDE, ck_flow_reduce(flow, CK_OP_MULTIPLY, safe, product->over), safe);
    ck_node *has_no_other_zero =
        ck_flow_map(flow, CK_OP_EQUAL, ck_flow_reduce(flow, CK_OP_ADD, own_zeros, product->over), own_zeros);
    return ck_flow_select(flow, has_no_other_zero, others, number_like(flow, value, 0));
}

/* Gives the axes that the gradient now stands for. */
static ck_axes pass_through_reduction(ck_flow *flow, ck_node *node, ck_masked *gradient)
{
    if (node->combine == CK_OP_MULTIPLY)
        *gradient = ck_masked_scale(flow, *gradient, CK_OP_MULTIPLY, product_of_others(flow, node));
    else if (node->combine != CK_OP_ADD)
        share_among(flow, wins(flow, node->operands[0], node), node->over, gradient);
    return node->axes | node->over;
}

static ck_node *scan_like(ck_flow *flow, const ck_node *scan, ck_op combine, ck_node *value, bool exclusive,
                          bool reverse)
{
    return ck_flow_add(flow, &(ck_node){.op = CK_OP_SCAN,
                                        .type = value->type,
                                        .axis = scan->axis,
                                        .combine = combine,
                                        .exclusive = exclusive,
                                        .reverse = reverse,
                                        .operand_count = 1,
                                        .operands = {value}});
}

/* The join of h = gain * h + input. */
static const ck_join *make_recurrence(ck_pass *pass, ck_dtype type)
{
    ck_block block = {0};
    ck_builder builder = {.pass = pass, .block = &block};
    ck_join_source source = {.name = "recurrence", .value_count = 2, .input_count = 4};
    for (int at = 0; at < source.input_count; at++)
        source.inputs[at] = ck_node_make(pass, CK_OP_SYMBOL, type);
    ck_node *const *inputs = source.inputs;
    source.results[0] = ck_build(&builder, CK_OP_MULTIPLY, type, inputs[0], inputs[2]);
    source.results[1] = ck_build(&builder, CK_OP_ADD, type,
                                 ck_build(&builder, CK_OP_MULTIPLY, type, inputs[1], inputs[2]), inputs[3]);
    source.identities[0] = ck_constant_integer(pass, type, 1);
    source.identities[1] = ck_constant_integer(pass, type, 0);
    return ck_join_make(pass, &source);
}

/* The product before each element, times a recurrence from the far end. Nothing is divided, so zeros are
 * safe. */
static ck_node *of_running_product(ck_flow *flow, const ck_node *scan, ck_node *gradient)
{
    ck_node *value = scan->operands[0];
    ck_node *input = scan->exclusive ? gradient : ck_flow_map(flow, CK_OP_MULTIPLY, gradient, value);
    ck_node *later = ck_flow_add(flow, &(ck_node){.op = CK_OP_SCAN_BY,
                                                  .type = value->type,
                                                  .axis = scan->axis,
                                                  .join = make_recurrence(flow->pass, value->type),
                                                  .word = 1,
                                                  .exclusive = true,
                                                  .reverse = !scan->reverse,
                                                  .operand_count = 2,
                                                  .operands = {value, input}});
    later = scan->exclusive ? later : ck_flow_map(flow, CK_OP_ADD, gradient, later);
    return ck_flow_map(flow, CK_OP_MULTIPLY, later,
                       scan_like(flow, scan, CK_OP_MULTIPLY, value, true, scan->reverse));
}

/* Each running extreme is shared among all the elements so far that equal it, which takes every pair. */
static ck_masked of_running_extreme(ck_flow *flow, ck_node *scan, ck_node *gradient)
{
    const ck_axis *axis = &flow->pass->axes[scan->axis];
    ck_node *own = ck_flow_coordinate(flow, scan->axis);
    ck_node *later = ck_flow_coordinate(flow, ck_flow_axis(flow, axis->extent, scan->axes, axis->name));
    ck_node *has_seen = ck_flow_map(flow, scan->exclusive ? CK_OP_LESS : CK_OP_LESS_EQUAL,
                                    scan->reverse ? later : own, scan->reverse ? own : later);
    ck_node *winners = wins(flow, scan->operands[0], ck_flow_shuffle(flow, scan, scan->axis, later));
    ck_masked shares = {.value = ck_flow_shuffle(flow, gradient, scan->axis, later)};
    share_among(flow, ck_flow_map(flow, CK_OP_AND, has_seen, winners), own->axes, &shares);
    return ck_masked_sum(flow, &shares, later->axes);
}

static void pass_through_scan(ck_flow *flow, ck_node *scan, ck_masked *gradient)
{
    ck_conjunction all = gradient->pending;
    ck_conjoin_all(flow, &all, &gradient->applied);
    ck_node *kept = ck_conjunction_node(flow, &all);
    ck_node *value = ck_masked_node(flow, gradient);
    if (scan->combine == CK_OP_MIN || scan->combine == CK_OP_MAX) {
        *gradient = of_running_extreme(flow, scan, value);
        return;
    }
    *gradient = (ck_masked){.value = scan->combine == CK_OP_ADD ? scan_like(flow, scan, CK_OP_ADD, value,
                                                                            scan->exclusive, !scan->reverse)
                                                                : of_running_product(flow, scan, value)};
    if (kept && kept->axes & ck_axis_bit(scan->axis))
        kept = scan_like(flow, scan, CK_OP_OR, kept, scan->exclusive, !scan->reverse);
    ck_conjoin(flow, scan->combine == CK_OP_ADD ? &gradient->applied : &gradient->pending, kept);
}

/* The operand is taken as a tensor along its own axes, and the shuffle as a load from it. */
static ck_node *scatter_back(ck_flow *flow, const ck_node *shuffle, ck_node *value)
{
    ck_tensor source = {.name = flow->pass->axes[shuffle->axis].name};
    ck_scatter scatter = {.tensor = &source, .value = value, .domain = shuffle->axes};
    int homes[CK_MAX_RANK];
    CK_EACH_AXIS (axis, shuffle->operands[0]->axes) {
        homes[source.rank] = axis;
        scatter.indices[source.rank] =
            axis == shuffle->axis ? shuffle->operands[1] : ck_flow_coordinate(flow, axis);
        source.dimensions[source.rank++].size = flow->pass->axes[axis].extent;
    }
    ck_scatter_solve(flow, &scatter, homes, true);
    return scatter.value;
}

static void pass_through_shuffle(ck_flow *flow, const ck_node *shuffle, ck_masked *gradient)
{
    if (ck_axes_count(shuffle->operands[0]->axes) > CK_MAX_RANK) {
        ck_flow_fail(flow, CK_ERROR_LIMIT, shuffle->location, "a gradient can move a value of up to %d axes",
                     CK_MAX_RANK);
        return;
    }
    ck_conjunction all = gradient->pending;
    ck_conjoin_all(flow, &all, &gradient->applied);
    ck_node *kept = all.count > 0 ? ck_conjunction_node(flow, &all) : ck_flow_number(flow, CK_BOOL, 1);
    *gradient = (ck_masked){.value = scatter_back(flow, shuffle, ck_masked_node(flow, gradient))};
    ck_conjoin(flow, &gradient->applied, scatter_back(flow, shuffle, kept));
}

/* A product's columns are its right operand's, and should lie along the rows of the tensor that it is for. */
static bool goes_on_the_right(const ck_node *dot, int operand)
{
    const ck_node *load = dot->operands[operand];
    while (load->op == CK_OP_CAST || load->op == CK_OP_SELECT)
        load = load->operands[load->op == CK_OP_SELECT];
    if (load->op != CK_OP_LOAD || load->tensor->rank == 0)
        return operand == 1;
    return !(load->operands[load->tensor->rank - 1]->axes & dot->over);
}

static void pass_through_dot(ck_flow *flow, const ck_node *dot, int operand, ck_masked *gradient)
{
    ck_axes over = (dot->axes | dot->over) & ~dot->operands[operand]->axes;
    *gradient = ck_masked_dot(flow, gradient, dot->operands[1 - operand],
                              (ck_dot_form){over, dot->precision, goes_on_the_right(dot, operand)});
}

bool ck_pass_gradient_across(ck_flow *flow, ck_node *node, int operand, ck_masked *gradient)
{
    ck_axes lacked = ~node->operands[operand]->axes;
    if (node->op == CK_OP_DOT) {
        pass_through_dot(flow, node, operand, gradient);
    } else if (node->op == CK_OP_REDUCE) {
        ck_axes axes = pass_through_reduction(flow, node, gradient);
        *gradient = ck_masked_sum(flow, gradient, axes & lacked);
    } else if (node->op == CK_OP_SCAN) {
        pass_through_scan(flow, node, gradient);
        *gradient = ck_masked_sum(flow, gradient, node->axes & lacked);
    } else if (node->op == CK_OP_SHUFFLE) {
        pass_through_shuffle(flow, node, gradient);
    } else {
        ck_refuse_blank(flow,
                        ck_flow_blank(flow, node->type, 0, node->location,
                                      "a reduce or a scan by a recipe has no gradient; give a 'backward'"));
    }
    return !flow->has_failed;
}
