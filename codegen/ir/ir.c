#include "codegen/ir/ir.h"

#include <math.h>
#include <string.h>

#define AS_MAP(id, text, count, kind, domain, expense, infix) \
    {.name = (text),                                          \
     .operands = (count),                                     \
     .op_class = CK_CLASS_##kind,                             \
     .takes = CK_TAKES_##domain,                              \
     .cost = CK_COST_##expense,                               \
     .symbol = (infix),                                       \
     .is_map = true},
#define AS_VALUE(id, text, count, kind, used) \
    {.name = (text), .operands = (count), .op_class = CK_CLASS_##kind, .fields = (used)},
#define AS_STATEMENT(id, text, count, kind, used) \
    {.name = (text),                              \
     .operands = (count),                         \
     .op_class = CK_CLASS_##kind,                 \
     .fields = (used),                            \
     .is_statement = true},
const ck_op_info ck_ops[CK_OP_COUNT] = {CK_MAP_OPS(AS_MAP) CK_VALUE_OPS(AS_VALUE)
                                            CK_STATEMENT_OPS(AS_STATEMENT)};

ck_node *ck_node_following(const ck_node *node)
{
    if (node->body.first)
        return node->body.first;
    if (node->otherwise.first)
        return node->otherwise.first;
    for (; node; node = node->owner) {
        if (node->next)
            return node->next;
        if (node->owner && node->block == &node->owner->body && node->owner->otherwise.first)
            return node->owner->otherwise.first;
    }
    return NULL;
}

bool ck_node_is_inside(const ck_node *node, const ck_node *owner)
{
    for (const ck_node *around = node->owner; around; around = around->owner) {
        if (around == owner)
            return true;
    }
    return false;
}

ck_node *ck_axis_end(const ck_pass *pass, const ck_node *from, int axis)
{
    for (const ck_node *around = from->owner; around; around = around->owner) {
        if (around->op == CK_OP_FOR && around->axis == axis)
            return around->operands[1];
    }
    return pass->axes[axis].extent;
}

int64_t ck_tile_elements(const ck_pass *pass, ck_axes axes)
{
    int64_t elements = 1;
    CK_EACH_AXIS (axis, axes) {
        if (__builtin_mul_overflow(elements, pass->axes[axis].tile, &elements))
            return INT64_MAX;
    }
    return elements;
}

bool ck_tensor_is_constant(const ck_pass *pass, const ck_tensor *tensor)
{
    if (tensor->is_aliased)
        return false;
    if (tensor->is_input)
        return true;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_op_is(node->op, CK_CLASS_WRITE) && node->tensor == tensor)
            return false;
    }
    return true;
}

bool ck_nodes_match(const ck_node *a, const ck_node *b)
{
    return a->op == b->op && a->type == b->type && a->operand_count == b->operand_count &&
           memcmp(a->operands, b->operands, sizeof(ck_node *) * (size_t)a->operand_count) == 0 &&
           a->constant.integer == b->constant.integer && a->word == b->word && a->axis == b->axis &&
           a->over == b->over && a->combine == b->combine && a->exclusive == b->exclusive &&
           a->reverse == b->reverse && a->precision == b->precision && a->join == b->join &&
           a->tensor == b->tensor && a->variable == b->variable && a->mask == b->mask &&
           memcmp(a->order, b->order, sizeof a->order) == 0;
}

uint32_t ck_node_hash(const ck_node *node, uint64_t seed)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t key =
        (uint64_t)node->constant.integer + (uint64_t)(node->op + CK_OP_COUNT * (node->word + node->axis));
    key = key * golden_ratio + seed;
    key = key * golden_ratio + (uint64_t)(node->variable ? node->variable->id : 0);
    for (int at = 0; at < node->operand_count; at++)
        key = key * golden_ratio + (uint64_t)node->operands[at]->id;
    return (uint32_t)((key * golden_ratio) >> 32);
}

bool ck_node_is(const ck_node *node, double value)
{
    if (node->op != CK_OP_CONSTANT)
        return false;
    if (ck_is_float(node->type))
        return node->constant.real == value && !signbit(node->constant.real) == !signbit(value);
    if (node->type == CK_U64)
        return (double)(uint64_t)node->constant.integer == value;
    return (double)node->constant.integer == value;
}

ck_scalar ck_identity(ck_op combine, ck_dtype type)
{
    bool is_float = ck_is_float(type);
    switch (combine) {
    case CK_OP_MULTIPLY:
        return is_float ? (ck_scalar){.real = 1} : (ck_scalar){.integer = 1};
    case CK_OP_MIN:
        return is_float ? (ck_scalar){.real = INFINITY} : ck_dtype_highest(type);
    case CK_OP_MAX:
        return is_float ? (ck_scalar){.real = -INFINITY} : ck_dtype_lowest(type);
    case CK_OP_AND:
        return ck_scalar_decode(type, UINT64_MAX);
    default:
        return (ck_scalar){0};
    }
}
