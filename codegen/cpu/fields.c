#include "codegen/cpu/fields.h"

#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/range.h"
#include "codegen/passes/runs.h"

enum {
    DEEPEST_COUNT = 6
};

static bool divides_run(int64_t number)
{
    return number > 0 && CK_CPU_RUN % number == 0;
}

static bool counts_places(const ck_pass *pass, const ck_node *value, int axis, int64_t from_multiple_of)
{
    int64_t step = 0;
    return ck_index_step(value, axis, &step) && step == 1 &&
           ck_multiple_at_start(pass, value, ck_axis_bit(axis)) % from_multiple_of == 0;
}

int ck_cpu_places_per_element(const ck_pass *pass, const ck_node *load, int axis)
{
    if (load->op != CK_OP_LOAD || load->type == CK_BOOL)
        return 0;
    if (ck_contiguous_dimension(load, axis) >= 0)
        return 1;
    ck_course course = ck_course_of(load, axis);
    ck_quotient quotient = course.quotient;
    bool is_packed = ck_stretched_dimension(course) >= 0 && quotient.rounds_down &&
                     quotient.divisor <= CK_LONGEST_RUN &&
                     counts_places(pass, quotient.dividend, axis, quotient.divisor);
    return is_packed ? (int)quotient.divisor : 0;
}

int ck_cpu_period_of(const ck_pass *pass, const ck_node *value, int axis)
{
    if ((value->op != CK_OP_MODULO && value->op != CK_OP_AND) || !ck_is_integer(value->type) ||
        value->operands[1]->op != CK_OP_CONSTANT)
        return 0;
    int64_t period = ck_min(value->operands[1]->constant.integer, CK_CPU_RUN + 1) + (value->op == CK_OP_AND);
    return divides_run(period) && counts_places(pass, value->operands[0], axis, period) ? (int)period : 0;
}

/* Works out a small number that depends only on the place within a run. */
static bool count_at(const ck_pass *pass, const ck_node *value, int axis, int place, int depth,
                     int64_t *count)
{
    value = ck_without_casts(value);
    int period = ck_cpu_period_of(pass, value, axis);
    if (period || value->op == CK_OP_CONSTANT) {
        *count = period ? place % period : value->constant.integer;
        return ck_is_integer(value->type) && *count >= 0 && *count <= 64;
    }
    int64_t left = 0;
    int64_t right = 0;
    if (depth == 0 || !ck_op_is_map(value->op) || value->operand_count != 2 ||
        !count_at(pass, value->operands[0], axis, place, depth - 1, &left) ||
        !count_at(pass, value->operands[1], axis, place, depth - 1, &right))
        return false;
    switch (value->op) {
    case CK_OP_ADD:
        *count = left + right;
        break;
    case CK_OP_SUBTRACT:
        *count = left - right;
        break;
    case CK_OP_MULTIPLY:
        *count = left * right;
        break;
    case CK_OP_SHIFT_LEFT:
        *count = left << ck_min(right, 8);
        break;
    default:
        return false;
    }
    return *count >= 0 && *count <= 64;
}

/* Whether `shift` moves an element by `first` bits at its first place, and by `rise` more at each next one.
 */
static ck_cpu_field field_under(const ck_pass *pass, const ck_node *shift, int axis, ck_cpu_field field,
                                int first, int rise)
{
    const ck_node *load = ck_without_casts(shift->operands[0]);
    int places = ck_cpu_places_per_element(pass, load, axis);
    if (places == 0 || places * field.bits != 8 * ck_dtypes[load->type].bytes || 8 % field.bits != 0 ||
        ck_dtypes[shift->type].bytes < ck_dtypes[load->type].bytes)
        return (ck_cpu_field){0};
    for (int place = 0; place < CK_CPU_RUN; place++) {
        int64_t count = 0;
        if (!count_at(pass, shift->operands[1], axis, place, DEEPEST_COUNT, &count) ||
            count != first + place % places * rise)
            return (ck_cpu_field){0};
    }
    field.load = load;
    return field;
}

ck_cpu_field ck_cpu_field_of(const ck_pass *pass, const ck_node *value, int axis)
{
    value = ck_without_casts(value);
    if ((value->op != CK_OP_AND && value->op != CK_OP_SHIFT_RIGHT) ||
        value->operands[1]->op != CK_OP_CONSTANT)
        return (ck_cpu_field){0};
    const ck_node *shift = value->operands[0];
    int64_t constant = value->operands[1]->constant.integer;
    int width = 8 * ck_dtypes[value->type].bytes;
    if (value->op == CK_OP_AND && shift->op == CK_OP_SHIFT_RIGHT && constant > 0 && constant < 256 &&
        (constant & (constant + 1)) == 0) {
        int bits = __builtin_popcountll((uint64_t)constant);
        return field_under(pass, shift, axis, (ck_cpu_field){.bits = bits}, 0, bits);
    }
    if (value->op == CK_OP_SHIFT_RIGHT && shift->op == CK_OP_SHIFT_LEFT && constant >= 0 &&
        constant < width) {
        int bits = width - (int)constant;
        ck_cpu_field field = {.bits = bits, .is_signed = ck_is_signed(value->type)};
        return field_under(pass, shift, axis, field, (int)constant, -bits);
    }
    return (ck_cpu_field){0};
}

ck_cpu_field ck_cpu_bytes_of(const ck_pass *pass, const ck_node *value, int axis)
{
    /* No cast between integers changes the low byte. */
    while (ck_op_is(value->op, CK_CLASS_CHANGE) && ck_is_integer(value->type) &&
           ck_is_integer(value->operands[0]->type))
        value = value->operands[0];
    if (ck_dtypes[value->type].bytes == 1 && ck_cpu_places_per_element(pass, value, axis) == 1)
        return (ck_cpu_field){value, 8, true};
    ck_cpu_field field = ck_cpu_field_of(pass, value, axis);
    return field.bits >= 4 ? field : (ck_cpu_field){0};
}
