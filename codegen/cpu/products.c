/* Decides how a dot is multiplied under an order of the axes. */
#include "codegen/cpu/fields.h"
#include "codegen/cpu/order.h"
#include "codegen/cpu/windows.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/range.h"

enum {
    THIN_SUMS = 8, /* vectors of 8 lanes, which leave half of AVX2's registers for working operands out */
    MOST_ROWS_WITHOUT_INSTRUCTION = 4, /* with more, a dot instruction repays the packing of its operands */
};

static int64_t rows_of(const ck_pass *pass, const ck_cpu_product *product)
{
    return product->row == CK_CPU_NO_AXIS ? 1 : ck_cpu_places(pass, product->row);
}

static const ck_dot_instruction *instruction_for(const ck_pass *pass, const ck_cpu_product *product, int use)
{
    if (product->a->type != product->b->type)
        return NULL;
    return ck_dot_instruction_for(pass->target, product->a->type, use,
                                  ck_range_of(product->a).low > INT8_MIN);
}

static bool may_be_thin(const ck_pass *pass, const ck_node *node, int step)
{
    return step != CK_CPU_NO_AXIS && node->over == ck_axis_bit(step) &&
           node->over & node->operands[0]->axes & node->operands[1]->axes &&
           ck_cpu_target_type(node) != CK_F64 && ck_cpu_places(pass, step) >= CK_CPU_RUN;
}

static bool find_along_steps(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node,
                             ck_cpu_product *product)
{
    *product = (ck_cpu_product){.form = CK_CPU_THIN_ALONG_STEPS,
                                .step = ck_cpu_innermost(order, ck_cpu_loop_axes(node))};
    if (!may_be_thin(pass, node, product->step))
        return false;
    ck_node *const *operands = node->operands;
    bool is_left_larger = ck_cpu_elements(pass, operands[0]->axes) > ck_cpu_elements(pass, operands[1]->axes);
    product->a = operands[is_left_larger];
    product->b = operands[!is_left_larger];
    ck_axes columns = 0;
    CK_EACH_AXIS (axis, product->b->axes & ~node->over)
        columns |= ck_cpu_places(pass, axis) > 1 ? ck_axis_bit(axis) : 0;
    product->column = ck_cpu_innermost(order, columns);
    product->row = ck_cpu_longest_axis(pass, product->a->axes & ~product->b->axes);
    product->instruction = instruction_for(pass, product, CK_IN_THIN);

    /* Bytes take little unpacking, and their totals are cheapest four at a time. */
    int most_rows = product->instruction ? THIN_SUMS / CK_CPU_MOST_THIN_COLUMNS : THIN_SUMS;
    product->block_rows = (int)ck_min(rows_of(pass, product), most_rows);
    product->block_columns = (int)ck_min(THIN_SUMS / product->block_rows, CK_CPU_MOST_THIN_COLUMNS);
    return columns;
}

/* An instruction's operands are packed anyway, so they can be turned on the way. */
static bool is_better_packed(const ck_pass *pass, const ck_node *node)
{
    ck_axes left = node->operands[0]->axes;
    ck_axes right = node->operands[1]->axes;
    return ck_dot_instruction_for(pass->target, node->operands[0]->type, CK_IN_BLOCKED, false) &&
           ck_cpu_elements(pass, left & ~right) > CK_CPU_FEW_ROWS &&
           ck_cpu_elements(pass, right & ~left) > CK_CPU_FEW_ROWS;
}

/* For a product whose b runs along the columns. One that a loop does not change is better packed once. */
static bool is_thin_along_columns(const ck_pass *pass, const ck_node *node, const ck_cpu_product *product)
{
    bool has_instruction = instruction_for(pass, product, CK_IN_BLOCKED);
    return may_be_thin(pass, node, product->step) && ck_cpu_places(pass, product->column) >= CK_CPU_RUN &&
           ck_cpu_elements(pass, product->a->axes & ~product->b->axes) <=
               (has_instruction ? MOST_ROWS_WITHOUT_INSTRUCTION : CK_CPU_FEW_ROWS) &&
           product->b->owner == node->owner && ck_node_is_pure(pass, product->b);
}

ck_cpu_product ck_cpu_product_of(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node)
{
    ck_dtype type = ck_cpu_target_type(node);
    if (!ck_target_allows(pass->target, CK_FAST_BLOCKED_DOT))
        return (ck_cpu_product){.why_not = "they are turned off"};
    if (type != CK_F32 && type != CK_F64 && type != CK_I32)
        return (ck_cpu_product){.why_not = "it sums in none of f32, f64 and i32"};
    ck_cpu_product product;
    if (ck_cpu_find_sliding(pass, node, &product) &&
        ck_cpu_innermost(order, ck_cpu_loop_axes(node)) == product.column)
        return product;
    if (!is_better_packed(pass, node) && find_along_steps(pass, order, node, &product))
        return product;
    product = (ck_cpu_product){.column = ck_cpu_innermost(order, ck_cpu_target_axes(node))};
    if (product.column == CK_CPU_NO_AXIS)
        return (ck_cpu_product){.why_not = "its result is a scalar"};
    bool left_has_columns = node->operands[0]->axes & ck_axis_bit(product.column);
    product.b = node->operands[left_has_columns ? 0 : 1];
    product.a = node->operands[left_has_columns ? 1 : 0];
    product.row = ck_cpu_longest_axis(pass, product.a->axes & ~product.b->axes & ~node->over);
    product.step = ck_cpu_longest_axis(pass, product.a->axes & product.b->axes & node->over);
    int inner = ck_cpu_innermost(order, product.b->axes);
    bool has_columns_inside = inner == product.column;
    if (!((product.b->axes & ~product.a->axes) & ck_axis_bit(product.column))) {
        product.why_not = "its result's innermost axis is not in just one operand";
    } else if (has_columns_inside && is_thin_along_columns(pass, node, &product)) {
        product.form = CK_CPU_THIN_ALONG_COLUMNS;
        product.block_rows = (int)ck_min(rows_of(pass, &product), THIN_SUMS * 8 / CK_CPU_RUN);
    } else if (rows_of(pass, &product) == 1) {
        product.why_not = "no row of an operand would be used twice";
    } else if (product.step == CK_CPU_NO_AXIS) {
        product.why_not = "its operands share no summed axis";
    } else if (!has_columns_inside &&
               !(inner == product.step && instruction_for(pass, &product, CK_IN_BLOCKED))) {
        product.why_not = "vectors suit a summed axis better";
    } else {
        product.instruction = instruction_for(pass, &product, CK_IN_BLOCKED);
    }
    return product;
}
