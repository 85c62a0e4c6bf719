/* Spells where an element lies: in its tile, in its unit's registers, and against its axes' ends. */
#include "codegen/gpu/emit/emitter.h"

/* Below this, twice a coordinate and a step of a whole plane's tiles both fit in 32 bits. */
enum {
    SHORT_AXIS_LIMIT = 1 << 29
};

ck_point ck_point_at(ck_emitter *emitter, const ck_layout *layout, const char *index)
{
    return (ck_point){.layout = layout, .index = index, .id = ++emitter->point_count};
}

ck_point ck_origin(ck_emitter *emitter)
{
    return ck_point_at(emitter, ck_layout_make(emitter->arena, 0), "0");
}

ck_point ck_begin_registers(ck_emitter *emitter, const ck_layout *layout, int step)
{
    return ck_point_at(emitter, layout, ck_begin_count(emitter, "r", layout->registers, step));
}

void ck_begin_iterations(ck_emitter *emitter, const ck_layout *layout)
{
    if (layout->iterations == 1)
        return;
    const char *counter = ck_fresh_name(&emitter->writer, "round");
    ck_begin(emitter, "UNROLL_NONE for (i32 %s = 0; %s < %d; %s++)", counter, counter, layout->iterations,
             counter);
    emitter->looped = layout;
    emitter->iteration = counter;
}

void ck_end_iterations(ck_emitter *emitter, const ck_layout *layout)
{
    if (layout->iterations > 1)
        ck_end(emitter);
}

/* The digit of a number that is below `limit`, times `scale`. */
static const char *scaled_digit(ck_emitter *emitter, const char *number, int limit, const ck_digit *digit,
                                int scale)
{
    if (digit->step > 1)
        number = ck_spell(emitter, "%s / %d", number, digit->step);
    if (digit->step * digit->size < limit)
        number = ck_spell(emitter, "%s %% %d", number, digit->size);
    return scale > 1 ? ck_spell(emitter, "%s * %d", number, scale) : number;
}

static const char *plus(ck_emitter *emitter, const char *sum, const char *term)
{
    if (!sum || !term)
        return sum ? sum : term;
    return ck_spell(emitter, "%s + %s", sum, term);
}

static const char *as_operand(ck_emitter *emitter, const char *sum)
{
    return sum ? ck_spell(emitter, "(%s)", sum) : "0";
}

const char *ck_unit_digit(ck_emitter *emitter, const ck_digit *digit)
{
    return ck_spell(emitter, "(i32)(%s)",
                    scaled_digit(emitter, "unit", emitter->schedule->team_units, digit, 1));
}

const char *ck_register_place(ck_emitter *emitter, const ck_point *point, int axis)
{
    const char *place = NULL;
    CK_EACH_DIGIT (digit, point->layout) {
        if (digit->axis == axis && digit->owner == CK_OWNER_REGISTER)
            place =
                plus(emitter, place,
                     scaled_digit(emitter, point->index, point->layout->registers, digit, digit->place_step));
    }
    return as_operand(emitter, place);
}

const char *ck_place(ck_emitter *emitter, const ck_point *point, int axis)
{
    if (point->places[axis])
        return point->places[axis];
    const char *of_unit = NULL;
    const char *of_loop = NULL;
    const char *of_register = NULL;
    CK_EACH_DIGIT (digit, point->layout) {
        if (digit->axis != axis)
            continue;
        int scale = digit->place_step;
        if (digit->owner == CK_OWNER_UNIT) {
            int units = emitter->schedule->team_units;
            of_unit = plus(emitter, of_unit, scaled_digit(emitter, "unit", units, digit, scale));
        } else if (digit->owner == CK_OWNER_LOOP) {
            /* A projection numbers its iterations anew, but the counter is the open loop's. */
            const ck_digit *counted = ck_layout_find(emitter->looped, digit);
            int rounds = emitter->looped->iterations;
            of_loop =
                plus(emitter, of_loop, scaled_digit(emitter, emitter->iteration, rounds, counted, scale));
        } else {
            of_register = ck_register_place(emitter, point, axis);
        }
    }
    /* What is constant once unrolled comes last, where it can become an instruction's offset. */
    const char *place = plus(emitter, of_unit ? ck_spell(emitter, "(i32)(%s)", of_unit) : NULL, of_loop);
    return as_operand(emitter, plus(emitter, place, of_register));
}

const char *ck_register(ck_emitter *emitter, const ck_layout *held, const ck_point *point)
{
    if (ck_layout_equal(held, point->layout))
        return point->index;
    const char *number = NULL;
    CK_EACH_DIGIT (digit, held) {
        if (digit->owner != CK_OWNER_REGISTER)
            continue;
        const ck_digit *read = ck_layout_find(point->layout, digit);
        number = plus(emitter, number,
                      scaled_digit(emitter, point->index, point->layout->registers, read, digit->step));
    }
    return as_operand(emitter, number);
}

const char *ck_at(ck_emitter *emitter, const char *array, const ck_layout *held, const ck_point *point)
{
    return ck_spell(emitter, "%s[%s]", array, ck_register(emitter, held, point));
}

const char *ck_within(ck_emitter *emitter, const ck_point *point, ck_axes axes)
{
    const char *test = NULL;
    CK_EACH_AXIS (axis, axes) {
        const ck_tile *tile = &emitter->tiles[axis];
        if (!point->places[axis] && ck_layout_span(point->layout, axis) > tile->least_count)
            test = ck_both(emitter, test,
                           ck_spell(emitter, "(%s < %s)", ck_place(emitter, point, axis), tile->count));
    }
    return test;
}

const char *ck_is_leader(ck_emitter *emitter, const ck_layout *layout)
{
    int units = emitter->schedule->team_units;
    int holders = 1;
    const char *leader = NULL;
    CK_EACH_DIGIT (digit, layout) {
        if (digit->owner != CK_OWNER_UNIT)
            continue;
        holders *= digit->size;
        leader = plus(emitter, leader, scaled_digit(emitter, "unit", units, digit, digit->step));
    }
    return holders < units ? ck_spell(emitter, "(unit == %s)", as_operand(emitter, leader)) : NULL;
}

ck_dtype ck_axis_type(const ck_pass *pass, int axis)
{
    const ck_node *extent = pass->axes[axis].extent;
    int64_t most = extent->op == CK_OP_CONSTANT ? extent->constant.integer : extent->range.high;
    return most < SHORT_AXIS_LIMIT ? CK_I32 : CK_I64;
}

void ck_enter_tile(ck_emitter *emitter, int axis, const char *first, const ck_node *end, bool starts_at_zero)
{
    const ck_axis *described = &emitter->pass->axes[axis];
    ck_tile *tile = &emitter->tiles[axis];
    bool is_whole = described->role == CK_AXIS_WHOLE;
    *tile = (ck_tile){.type = ck_axis_type(emitter->pass, axis), .first = first, .least_count = !is_whole};

    bool has_fixed_end = end->op == CK_OP_CONSTANT && starts_at_zero;
    if (has_fixed_end && (is_whole || end->constant.integer <= described->tile))
        tile->least_count = (int)end->constant.integer;
    else if (!is_whole &&
             (described->tile == 1 || (has_fixed_end && end->constant.integer % described->tile == 0)))
        tile->least_count = (int)described->tile;
    else {
        const char *left = ck_let(emitter, tile->type, "left",
                                  ck_spell(emitter, "%s - %s", ck_scalar_value(emitter, end), first));
        const char *count =
            ck_spell(emitter, "%s < %d ? %s : %d", left, (int)described->tile, left, (int)described->tile);
        tile->count = ck_let(emitter, CK_I32, ck_spell(emitter, "%s_count", described->name), count);
        return;
    }
    tile->count = ck_spell(emitter, "%d", tile->least_count);
}
