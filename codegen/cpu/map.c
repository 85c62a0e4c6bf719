/* Elementwise operations on vectors. What has no vector form is the scalar spelling in a loop over lanes. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/range.h"

const char *ck_cpu_suffix(ck_dtype type)
{
    return ck_spell_type(ck_cpu_carrier(type));
}

const char *ck_cpu_vector_type(const ck_cpu_nest *nest, ck_dtype type)
{
    return type == CK_BOOL ? "boolv" : CK_CPU_SPELL(nest, "%sv", ck_cpu_suffix(type));
}

const char *ck_cpu_to_lane(const ck_cpu_nest *nest, ck_dtype type, const char *scalar)
{
    return type == CK_BOOL ? CK_CPU_SPELL(nest, "-(bool)(%s)", scalar) : scalar;
}

const char *ck_cpu_splat(const ck_cpu_nest *nest, ck_dtype type, const char *scalar)
{
    return CK_CPU_SPELL(nest, "%s(%s, %s)", ck_dtypes[type].bytes == 8 ? "WIDE_SPLAT" : "SPLAT",
                        ck_cpu_suffix(type), ck_cpu_to_lane(nest, type, scalar));
}

const char *ck_cpu_combine(const ck_cpu_nest *nest, ck_op combine, ck_dtype type, const char *left,
                           const char *right)
{
    if (type == CK_BOOL && combine != CK_OP_XOR)
        combine =
            combine == CK_OP_AND || combine == CK_OP_MIN || combine == CK_OP_MULTIPLY ? CK_OP_AND : CK_OP_OR;
    if (ck_ops[combine].symbol)
        return CK_CPU_SPELL(nest, "%s %s %s", left, ck_ops[combine].symbol, right);
    return CK_CPU_SPELL(nest, "v%s_%s(%s, %s)", ck_ops[combine].name, ck_cpu_suffix(type), left, right);
}

static const char *operand(ck_cpu_nest *nest, const ck_node *node, int at)
{
    return ck_cpu_vector(nest, node->operands[at]);
}

/* Operands are written in their order, so that the source does not depend on who compiled this. */
static const char *call(ck_cpu_nest *nest, const ck_node *node, ck_dtype type)
{
    const char *arguments = operand(nest, node, 0);
    for (int at = 1; at < node->operand_count; at++)
        arguments = CK_CPU_SPELL(nest, "%s, %s", arguments, operand(nest, node, at));
    return CK_CPU_SPELL(nest, "v%s_%s(%s)", ck_ops[node->op].name, ck_cpu_suffix(type), arguments);
}

static const char *convert(const ck_cpu_nest *nest, ck_dtype to, const char *value)
{
    return CK_CPU_SPELL(nest, "CONVERT(%s, %s)", ck_cpu_suffix(to), value);
}

/* Whether every value of the type is an f32, so that going by way of f32 rounds only once. */
static bool fits_f32(ck_dtype type)
{
    return type == CK_F32 || type == CK_BOOL || ck_dtypes[type].bytes < 4;
}

static const char *cast(const ck_cpu_nest *nest, ck_dtype to, ck_dtype from, const char *value)
{
    if (to == from)
        return value;
    if (ck_is_narrow_float(from))
        return cast(nest, to, CK_F32, CK_CPU_SPELL(nest, "vf32_from_%s(%s)", ck_spell_type(from), value));
    if (ck_is_narrow_float(to)) {
        if (!fits_f32(from) || ck_dtypes[to].bytes == 1)
            return NULL;
        return CK_CPU_SPELL(nest, "v%s_from_f32(%s)", ck_spell_type(to), cast(nest, CK_F32, from, value));
    }
    if (to == CK_BOOL)
        return CK_CPU_SPELL(nest, "vnot_equal_%s(%s, %s)", ck_cpu_suffix(from), value,
                            ck_cpu_splat(nest, from, "0"));
    if (from == CK_BOOL)
        return convert(nest, to, CK_CPU_SPELL(nest, "-%s", value));
    if (ck_is_float(to) && ck_dtypes[from].bytes < 4)
        return convert(nest, to, convert(nest, CK_I32, value));
    if (ck_is_float(to) || !ck_is_float(from))
        return convert(nest, to, value);
    if (from == CK_F32 && ck_dtypes[to].bytes < 4) {
        ck_range limits = ck_range_of_type(to);
        return convert(
            nest, to,
            CK_CPU_SPELL(nest, "vsaturate(%s, %" PRId64 ", %" PRId64 ")", value, limits.low, limits.high));
    }
    return from == CK_F32 && to == CK_I32 ? CK_CPU_SPELL(nest, "vi32_from_f32(%s)", value) : NULL;
}

static const char *shift(ck_cpu_nest *nest, const ck_node *node)
{
    const ck_node *count = node->operands[1];
    ck_range range = ck_range_of(count);
    if (range.low < 0 || range.high >= 8 * ck_dtypes[node->type].bytes)
        return NULL;
    const char *symbol = node->op == CK_OP_SHIFT_LEFT ? "<<" : ">>";
    const char *value = operand(nest, node, 0);
    if (count->axes & ck_cpu_lane_axes(nest))
        return CK_CPU_SPELL(nest, "%s %s %s", value, symbol,
                            cast(nest, node->type, count->type, operand(nest, node, 1)));
    return CK_CPU_SPELL(nest, "%s %s (%s)%s", value, symbol, ck_spell_type(node->type),
                        ck_cpu_scalar(nest, count));
}

/* By a positive constant, which the C compiler turns into a multiplication. */
static const char *division(ck_cpu_nest *nest, const ck_node *node)
{
    const ck_node *divisor = node->operands[1];
    if (divisor->op != CK_OP_CONSTANT || divisor->constant.integer <= 0)
        return NULL;
    int64_t by = divisor->constant.integer;
    bool floors = node->op == CK_OP_FLOOR_DIVIDE || node->op == CK_OP_MODULO;
    bool is_remainder = node->op == CK_OP_MODULO || node->op == CK_OP_REM_TRUNC;
    bool may_be_negative = ck_is_signed(node->type) && ck_range_of(node->operands[0]).low < 0;
    const char *value = operand(nest, node, 0);
    if ((by & (by - 1)) == 0 && (floors || !may_be_negative)) {
        return is_remainder ? CK_CPU_SPELL(nest, "%s & %" PRId64, value, by - 1)
                            : CK_CPU_SPELL(nest, "%s >> %d", value, __builtin_ctzll((uint64_t)by));
    }
    if (floors && may_be_negative)
        return NULL;
    return CK_CPU_SPELL(nest, "%s %s %s", value, is_remainder ? "%" : "/", operand(nest, node, 1));
}

static const char *integer_form(ck_cpu_nest *nest, const ck_node *node)
{
    if (ck_op_is(node->op, CK_CLASS_SHIFT))
        return shift(nest, node);
    return ck_op_is(node->op, CK_CLASS_DIVISION) && node->op != CK_OP_CDIV ? division(nest, node) : NULL;
}

static const char *f32_form(ck_cpu_nest *nest, const ck_node *node)
{
    bool has_function = node->op == CK_OP_ABS || ck_ops[node->op].takes == CK_TAKES_FLOATS;
    return has_function ? call(nest, node, CK_F32) : NULL;
}

/* Such as `k % 2`, which the C compiler can then make a constant of. */
static const char *lane_remainders(const ck_cpu_nest *nest, const ck_node *node)
{
    int period = ck_cpu_period_of(nest->emitter->pass, node, nest->vector_axis);
    if (!period)
        return NULL;
    const char *place = nest->runs ? ck_cpu_place_in_run(nest) : nest->places[nest->vector_axis];
    return CK_CPU_SPELL(nest, "LANE_REMAINDERS(%s, %s, %d)", ck_cpu_suffix(node->type), place, period);
}

/* NULL if it has none. */
static const char *vector_form(ck_cpu_nest *nest, const ck_node *node)
{
    ck_dtype from = node->operands[0]->type;
    const char *remainders = nest->join_names ? NULL : lane_remainders(nest, node);
    if (remainders)
        return remainders;
    switch (node->op) {
    case CK_OP_CAST:
        return cast(nest, node->type, from, operand(nest, node, 0));
    case CK_OP_BITCAST:
        if (from == CK_BOOL || node->type == CK_BOOL)
            return NULL;
        return CK_CPU_SPELL(nest, "(%s)%s", ck_cpu_vector_type(nest, node->type), operand(nest, node, 0));
    case CK_OP_SELECT:
        return call(nest, node, node->type);
    case CK_OP_NEGATE:
    case CK_OP_NOT:
        return CK_CPU_SPELL(nest, "%s%s", node->op == CK_OP_NOT ? "~" : "-", operand(nest, node, 0));
    case CK_OP_AND:
    case CK_OP_OR:
    case CK_OP_XOR:
    case CK_OP_ADD:
    case CK_OP_SUBTRACT:
    case CK_OP_MULTIPLY:
    case CK_OP_DIVIDE:
    case CK_OP_MIN:
    case CK_OP_MAX: {
        const char *left = operand(nest, node, 0);
        return ck_cpu_combine(nest, node->op, node->type, left, operand(nest, node, 1));
    }
    case CK_OP_EQUAL:
    case CK_OP_NOT_EQUAL:
    case CK_OP_LESS:
    case CK_OP_LESS_EQUAL:
        return from == CK_BOOL && (node->op == CK_OP_LESS || node->op == CK_OP_LESS_EQUAL)
                   ? NULL
                   : call(nest, node, from);
    default:
        return from == CK_F32 ? f32_form(nest, node) : ck_is_integer(from) ? integer_form(nest, node) : NULL;
    }
}

static const char *by_lanes(ck_cpu_nest *nest, const ck_node *node, int level)
{
    ck_cpu_emitter *emitter = nest->emitter;
    const char *operands[CK_MAX_OPERANDS];
    for (int at = 0; at < node->operand_count; at++)
        operands[at] = ck_cpu_lane(nest, node->operands[at]);
    const char *value = ck_cpu_to_lane(nest, node->type, ck_spell_map(emitter->arena, node, operands));
    const char *name = ck_fresh_name(&emitter->writer, node->name);
    /* A spare lane may hold a divisor that the ranges rule out, and is not worth a library call. A loop over
     * all lanes, though, is one that the C compiler can make a vector operation of. */
    bool is_cheap = ck_cpu_vector_cycles(node, nest->vector_axis) <= 2;
    ck_cpu_before(nest, level, "%s %s = {0};", ck_cpu_vector_type(nest, node->type), name);
    if (is_cheap) {
        ck_cpu_before(nest, level, "EACH_LANE %s[lane] = %s;", name, value);
    } else {
        ck_cpu_before(nest, level, "EACH_LANE_BELOW(%s) %s[lane] = %s;", ck_cpu_lanes_left(nest), name,
                      value);
        ck_report_note(emitter->report, "declined", "vectors for %s of %s: it goes lane by lane",
                       ck_ops[node->op].name, ck_spell_type(node->type));
    }
    return name;
}

const char *ck_cpu_map_vector(ck_cpu_nest *nest, const ck_node *node)
{
    int level = ck_cpu_level(nest, node->axes);
    const char *value = vector_form(nest, node);
    if (!value)
        return by_lanes(nest, node, level);
    return ck_cpu_let(nest, level, ck_cpu_vector_type(nest, node->type), node->name, value);
}
