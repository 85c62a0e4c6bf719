/* How a tile of a load or a store lies in memory, and so how much of it one instruction can move. */
#include "codegen/gpu/schedule/schedule.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/range.h"
#include "codegen/passes/runs.h"

int ck_known_multiple(const ck_pass *pass, const ck_node *value)
{
    return (int)ck_min(ck_multiple_at_start(pass, value, ~(ck_axes)0), CK_VECTOR_BYTES);
}

bool ck_starts_on_vectors(const ck_pass *pass, const ck_node *access, int dimension)
{
    int multiple = ck_known_multiple(pass, access->operands[dimension]);
    return multiple * ck_dtypes[access->tensor->type].bytes % CK_VECTOR_BYTES == 0;
}

ck_row ck_row_along(const ck_pass *pass, const ck_node *access, int axis)
{
    ck_row row = {.dimension = ck_contiguous_dimension(access, axis), .stretch = 1};
    ck_dtype type = access->tensor->type;
    if (row.dimension >= 0 || access->op != CK_OP_LOAD || ck_dtypes[type].bytes >= CK_WORD_BYTES ||
        !ck_target_allows(pass->target, CK_FAST_PACKED_CODES))
        return row;
    /* Each tile must start at a multiple of the divisor, which is then a small power of two. */
    ck_course course = ck_course_of(access, axis);
    ck_quotient quotient = course.quotient;
    if (ck_stretched_dimension(course) >= 0 && quotient.rounds_down && quotient.divisor > 1 &&
        access->operands[course.dimension]->axes == ck_axis_bit(axis) &&
        ck_known_multiple(pass, quotient.dividend) % quotient.divisor == 0)
        return (ck_row){.dimension = course.dimension, .stretch = (int)quotient.divisor};
    return row;
}

int ck_contiguous_axis(const ck_schedule *schedule, const ck_node *value)
{
    /* Follows one operand at each step, so that a deep expression costs no more than its depth. */
    while (value && value->op != CK_OP_LOAD) {
        const ck_node *widest = NULL;
        for (int at = 0; at < value->operand_count && !ck_scheduled(schedule, value)->is_anchored; at++) {
            const ck_node *operand = value->operands[at];
            if (ck_scheduled(schedule, operand)->is_costly &&
                (!widest || ck_axes_count(operand->axes) > ck_axes_count(widest->axes)))
                widest = operand;
        }
        value = widest;
    }
    for (int at = 0; value && at < ck_access_rank(value); at++) {
        if (!ck_dimension_is(&value->tensor->dimensions[at], CK_STRIDE_ONE))
            continue;
        CK_EACH_AXIS (axis, value->operands[at]->axes) {
            if (schedule->pass->axes[axis].tile > 1)
                return axis;
        }
    }
    return -1;
}

int ck_vector_length(const ck_pass *pass, const ck_node *access, const ck_layout *layout)
{
    if (layout->digit_count == 0 || !access->tensor->is_aligned || access->op == CK_OP_ATOMIC ||
        !ck_target_allows(pass->target, CK_FAST_WIDE_ACCESS))
        return 1;
    int axis = layout->digits[0].axis;
    int bytes = ck_dtypes[access->tensor->type].bytes;
    ck_row row = ck_row_along(pass, access, axis);
    int length = ck_layout_run(layout, axis, CK_VECTOR_BYTES / bytes * row.stretch);
    if (row.dimension < 0 || length / row.stretch * bytes < CK_WORD_BYTES ||
        (access->mask && access->mask->axes & ck_axis_bit(axis)))
        return 1;
    const ck_node *index = access->operands[row.dimension];
    CK_EACH_AXIS (other, index->axes & ~ck_axis_bit(axis)) {
        int64_t step = 0;
        if (!ck_index_step(index, other, &step) || step % length != 0)
            return 1;
    }
    return length;
}

int ck_packing(ck_dtype type, int count)
{
    int bytes = ck_dtypes[type].bytes;
    return bytes < CK_WORD_BYTES && count * bytes >= CK_WORD_BYTES ? CK_WORD_BYTES / bytes : 1;
}

int ck_load_packing(const ck_pass *pass, const ck_node *load, const ck_layout *layout)
{
    int length = ck_vector_length(pass, load, layout);
    return length > 1
               ? ck_packing(load->type, length) * ck_row_along(pass, load, layout->digits[0].axis).stretch
               : 1;
}
