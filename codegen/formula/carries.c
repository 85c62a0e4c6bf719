/* How each kind of reduction, and a scan, takes in one more tile. */
#include "codegen/formula/streamer.h"

static ck_op combine_of(const ck_node *node)
{
    return node->op == CK_OP_DOT ? CK_OP_ADD : node->combine;
}

static ck_variable *declare_carry(ck_streamer *streamer, const ck_node *node, ck_axes axes)
{
    ck_dtype type = node->op == CK_OP_ARG ? node->operands[0]->type : node->type;
    ck_op combine = combine_of(node);
    const char *usual = combine == CK_OP_ADD ? "sums" : ck_ops[combine].name;
    streamer->builder.location = node->location;
    return ck_build_variable(&streamer->builder, node->name ? node->name : usual,
                             ck_axes_here(streamer, axes),
                             ck_constant(streamer->builder.pass, type, ck_identity(combine, type)));
}

ck_carry ck_start_carry(ck_streamer *streamer, const ck_node *node)
{
    if (node->join)
        return ck_start_join(streamer, node);
    ck_axes axes = node->axes & ~(node->op == CK_OP_SCAN ? ck_axis_bit(node->axis) : 0);
    ck_carry carry = {.value = declare_carry(streamer, node, axes)};
    if (node->op == CK_OP_ARG)
        carry.place = ck_build_variable(&streamer->builder, "place", carry.value->axes,
                                        ck_constant_integer(streamer->builder.pass, CK_I64, -1));
    return carry;
}

/* A tile's winner takes over only if it is the first, or strictly better. A NaN is better than any number. */
static ck_node *carry_arg(ck_streamer *streamer, ck_node *node, ck_carry *carry)
{
    ck_builder *builder = &streamer->builder;
    ck_node *found = ck_copy_anew(streamer, node);
    ck_node *best = ck_build_best(builder, found);
    ck_node *old = ck_build_read(builder, carry->value);
    ck_node *now = ck_build(builder, node->combine, old->type, old, best);
    ck_node *is_better = node->combine == CK_OP_MAX ? ck_build(builder, CK_OP_LESS, CK_BOOL, old, best)
                                                    : ck_build(builder, CK_OP_LESS, CK_BOOL, best, old);
    if (ck_is_float(old->type))
        is_better =
            ck_build(builder, CK_OP_OR, CK_BOOL, is_better,
                     ck_build(builder, CK_OP_XOR, CK_BOOL, ck_build(builder, CK_OP_ISNAN, CK_BOOL, old),
                              ck_build(builder, CK_OP_ISNAN, CK_BOOL, now)));
    ck_node *place = ck_build_read(builder, carry->place);
    ck_node *is_first =
        ck_build(builder, CK_OP_LESS, CK_BOOL, place, ck_constant_integer(builder->pass, CK_I64, 0));
    place = ck_build(builder, CK_OP_SELECT, CK_I64, ck_build(builder, CK_OP_OR, CK_BOOL, is_first, is_better),
                     found, place);
    ck_build_assign(builder, carry->place, place);
    ck_build_assign(builder, carry->value, now);
    return place;
}

/* What a tile adds to a sum of squared distances from the mean; see variance.c. */
static ck_node *squares_of_tile(ck_streamer *streamer, const ck_variance *variance, ck_node *total_before)
{
    ck_builder *builder = &streamer->builder;
    ck_node *total = ck_copy_anew(streamer, variance->total);
    ck_dtype type = total->type;
    const ck_node *loop = builder->owner;
    int axis = loop->axis;
    ck_node *first = ck_build_first(builder, axis);
    ck_node *left = ck_build(builder, CK_OP_SUBTRACT, CK_I64, loop->operands[1], first);
    ck_node *tile = ck_constant_integer(builder->pass, CK_I64, builder->pass->axes[axis].tile);
    ck_node *count = ck_build_cast(builder, type, ck_build(builder, CK_OP_MIN, CK_I64, left, tile));
    ck_node *seen =
        ck_build_cast(builder, type, ck_build(builder, CK_OP_SUBTRACT, CK_I64, first, loop->operands[0]));

    ck_node *mean = ck_build_mean(builder, total, count);
    ck_node *gap = ck_build(builder, CK_OP_SUBTRACT, type, total->operands[0], mean);
    ck_node *squares =
        ck_build_reduce(builder, CK_OP_ADD, ck_build(builder, CK_OP_MULTIPLY, type, gap, gap), total->over);
    ck_node *share =
        ck_build(builder, CK_OP_DIVIDE, type, count, ck_build(builder, CK_OP_ADD, type, seen, count));
    ck_node *between = ck_build_weighed_square(builder, mean, ck_build_mean(builder, total_before, seen),
                                               ck_build(builder, CK_OP_MULTIPLY, type, seen, share));
    return ck_build(builder, CK_OP_ADD, type, squares, between);
}

ck_node *ck_carry_on(ck_streamer *streamer, const ck_reduction *reduction, ck_carry *carry,
                     const ck_carry *leader)
{
    ck_builder *builder = &streamer->builder;
    ck_node *node = reduction->node;
    if (node->op == CK_OP_ARG)
        return carry_arg(streamer, node, carry);
    if (node->join)
        return ck_carry_join(streamer, node, carry);
    ck_node *shrink = NULL;
    if (reduction->softmax.top) {
        ck_node *base = ck_copy_of(streamer, reduction->softmax.base);
        shrink = ck_build(builder, reduction->softmax.power, node->type,
                          ck_build(builder, CK_OP_SUBTRACT, node->type, leader->before, base));
    }
    ck_node *of_tile = reduction->variance.total
                           ? squares_of_tile(streamer, &reduction->variance, leader->before)
                           : ck_copy_anew(streamer, node);
    ck_node *old = carry->before = ck_build_read(builder, carry->value);
    if (shrink)
        old = ck_build(builder, CK_OP_MULTIPLY, node->type, old, shrink);
    ck_node *now = ck_build(builder, combine_of(node), node->type, old, of_tile);
    ck_build_assign(builder, carry->value, now);
    return now;
}

ck_node *ck_finish_carry(ck_streamer *streamer, const ck_carry *carry)
{
    return ck_build_read(&streamer->builder, carry->place ? carry->place : carry->value);
}

ck_node *ck_carry_scan(ck_streamer *streamer, ck_node *scan, const ck_carry *carry)
{
    if (scan->join)
        return ck_carry_join(streamer, scan, carry);
    ck_builder *builder = &streamer->builder;
    ck_node *within = ck_copy_anew(streamer, scan);
    within->reverse = false;
    ck_node *before = ck_build_read(builder, carry->value);
    ck_node *total = ck_build_reduce(builder, scan->combine, within->operands[0], ck_axis_bit(within->axis));
    ck_build_assign(builder, carry->value, ck_build(builder, scan->combine, scan->type, before, total));
    return ck_build(builder, scan->combine, scan->type, before, within);
}
