/* Picks a dot's matrix instruction from the target's table, and shares its tile among the planes. */
#include "codegen/ir/instructions.h"
#include "codegen/gpu/lower/lower.h"
#include "codegen/gpu/schedule/groups.h"

enum {
    PANEL_COLUMNS = 64, /* of 16 bits */
};

static const char *why_no_instruction(const ck_pass *pass, const ck_node *dot)
{
    ck_dtype type = dot->operands[0]->type;
    if (!pass->target->matrices->form)
        return "the target has none";
    CK_EACH_INSTRUCTION (row, pass->target) {
        if (ck_instruction_takes(row, type, dot->operands[1]->type))
            return row->precision <= dot->precision ? "they are turned off"
                                                    : "they take f32 only with precision='tf32'";
    }
    return ck_arena_format(pass->arena, "its operands are %s, which those of %s do not take",
                           ck_dtypes[type].name, pass->target->name);
}

ck_axes ck_free_axes(const ck_pass *pass, const ck_node *dot, const ck_node *operand, const ck_node *other)
{
    return ck_long_axes(pass, operand->axes & ~other->axes & ~dot->over);
}

const ck_matrix_instruction *ck_first_instruction(const ck_pass *pass, const ck_node *dot,
                                                  const char **why_not)
{
    const ck_node *left = dot->operands[0];
    const ck_node *right = dot->operands[1];
    const ck_matrix_instruction *row = ck_instruction_for(pass, dot);
    if (!row)
        *why_not = why_no_instruction(pass, dot);
    else if (ck_axes_count(dot->over) != 1)
        *why_not = "it sums over several axes";
    else if (ck_long_axes(pass, left->axes & right->axes & ~dot->over))
        *why_not = "it has a batch axis whose tile is above 1";
    else if (ck_axes_count(ck_free_axes(pass, dot, left, right)) != 1 ||
             ck_axes_count(ck_free_axes(pass, dot, right, left)) != 1)
        *why_not = "an operand has more than two axes";
    else
        return row;
    return NULL;
}

static int tile_of(const ck_schedule *schedule, int axis)
{
    return (int)schedule->pass->axes[axis].tile;
}

bool ck_lies_across(const ck_schedule *schedule, const ck_product *product, int side)
{
    int free_axis = side == 0 ? product->shape.row_axis : product->shape.column_axis;
    return ck_contiguous_axis(schedule, product->operands[side]) == free_axis;
}

/* The groups that the rows have no use for share the columns. The rows alone decide, so that all the products
 * of a chain agree on who holds a row. */
static int column_groups(const ck_schedule *schedule, int rows)
{
    int groups = schedule->planes / CK_GROUP_PLANES;
    int across = groups;
    while (across > 1 && (groups % across != 0 || groups / across * CK_GROUP_ROWS < rows))
        across--;
    return across;
}

static ck_fragments group_shape(const ck_schedule *schedule, const ck_product *product,
                                const ck_matrix_instruction *row)
{
    ck_fragments shape = product->shape;
    int rows = tile_of(schedule, shape.row_axis);
    shape.column_planes = column_groups(schedule, rows);
    shape.row_planes = schedule->planes / shape.column_planes;
    shape.rows = (int)ck_round_up(rows, (int64_t)CK_BLOCK_ROWS * shape.row_planes);

    int64_t share = ck_divide_up(tile_of(schedule, shape.column_axis), shape.column_planes);
    int64_t grain = row->form->block_columns;
    /* An operand whose panels' rows run along the columns is taken in whole panels. */
    if ((share > PANEL_COLUMNS || shape.column_planes > 1) && row->places[1] & CK_ACROSS_K &&
        ck_lies_across(schedule, product, 1))
        grain = PANEL_COLUMNS;
    shape.columns =
        (int)ck_round_up(share, grain * ck_divide_up(share, ck_widest_columns(row))) * shape.column_planes;
    return shape;
}

static const char *why_not_group(const ck_schedule *schedule, const ck_product *product,
                                 const ck_matrix_instruction *row)
{
    const ck_target *target = schedule->pass->target;
    if (schedule->scope != CK_SCOPE_CUBE || schedule->planes % CK_GROUP_PLANES != 0)
        return "it needs cube scope with a multiple of 4 planes";
    ck_fragments shape = group_shape(schedule, product, row);
    int64_t sums = (int64_t)shape.rows * shape.columns / schedule->team_units;
    int instruction_sums = ck_instruction_columns(row, &shape) / 2;
    int beside = row->promoted_places ? instruction_sums + CK_REGISTERS_BESIDE_PROMOTED_SUMS
                                      : CK_REGISTERS_BESIDE_GROUP_SUMS;
    if (sums + beside > ck_registers_of_each(target, schedule->team_units + CK_GROUP_UNITS / 4))
        return "the sums do not fit in the registers";
    int needed = instruction_sums + CK_GROUP_INSTRUCTION_REGISTERS;
    if (product->operands[0]->op != CK_OP_LOAD || !ck_scheduled(schedule, product->operands[0])->is_pure)
        needed += CK_LEFT_OPERAND_REGISTERS;
    int loader_units = ck_schedule_allows(schedule, CK_FAST_TMA_LOAD) ? CK_GROUP_UNITS : 0;
    if (needed > ck_registers_at_launch(target, schedule->team_units + loader_units))
        return "one instruction needs more registers than a unit has at launch";
    return NULL;
}

static bool feeds_a_product(const ck_schedule *schedule, const ck_product *product)
{
    for (const ck_node *node = product->node; node; node = ck_node_following(node)) {
        if (ck_is_dot(node) && node->over == ck_axis_bit(product->shape.column_axis))
            return true;
    }
    return !ck_scheduled(schedule, product->operands[0])->is_pure;
}

/* Planes take squarish blocks, which load the least; but whole rows in a chain of products. Planes that a
 * small tile has no use for repeat the others' work, since padding for them would take shared memory. */
static ck_fragments plane_shape(const ck_schedule *schedule, const ck_product *product,
                                const ck_matrix_instruction *row)
{
    ck_fragments shape = product->shape;
    int64_t rows = tile_of(schedule, shape.row_axis);
    int64_t columns = tile_of(schedule, shape.column_axis);
    int64_t row_weight = feeds_a_product(schedule, product) ? 64 : 1;
    int block_columns = row->form->block_columns;
    int64_t least_cost = INT64_MAX;
    for (int planes = 1; planes <= schedule->planes; planes++) {
        for (int row_planes = planes; row_planes >= 1 && schedule->planes % planes == 0; row_planes--) {
            int column_planes = planes / row_planes;
            int64_t row_blocks = ck_divide_up(rows, (int64_t)CK_BLOCK_ROWS * row_planes);
            int64_t column_blocks = ck_divide_up(columns, (int64_t)block_columns * column_planes);
            int64_t cost =
                (row_blocks + 1) * column_blocks * block_columns / CK_BLOCK_ROWS + row_weight * row_blocks;
            if (planes % row_planes != 0 || cost >= least_cost)
                continue;
            least_cost = cost;
            shape.row_planes = row_planes;
            shape.column_planes = column_planes;
            shape.rows = (int)row_blocks * CK_BLOCK_ROWS * row_planes;
            shape.columns = (int)column_blocks * block_columns * column_planes;
        }
    }
    return shape;
}

static void decline(const ck_schedule *schedule, const ck_product *product, const ck_matrix_instruction *row,
                    const char *why_not)
{
    ck_report_note(schedule->report, "declined", "%s for the dot at %s: %s", row->form->name,
                   product->node->location.pointer, why_not);
}

static bool can_use(const ck_schedule *schedule, const ck_product *product, const ck_matrix_instruction *row)
{
    if (!ck_instruction_suits(schedule->pass, row, product->node, product->operands) ||
        !(row->places[1] & CK_ALONG_K || ck_lies_across(schedule, product, 1)))
        return false;
    const char *why_not = row->form->issuer == CK_BY_GROUP ? why_not_group(schedule, product, row) : NULL;
    if (why_not)
        decline(schedule, product, row, why_not);
    return !why_not;
}

/* The operands that could be copied as they are in each step, but that this instruction would have the team
 * transpose in its registers. */
static int turned_operands(const ck_schedule *schedule, const ck_product *product,
                           const ck_matrix_instruction *row)
{
    int count = 0;
    for (int side = 0; side < 2; side++) {
        const ck_node *operand = product->operands[side];
        count += operand->op == CK_OP_LOAD && operand->owner && operand->tensor->is_aligned &&
                 ck_lies_across(schedule, product, side) && !(row->places[side] & CK_ACROSS_K);
    }
    return count;
}

/* The first that turns the fewest operands: a slower instruction that is fed steadily beats a
 * faster one that waits for the team to write its operand. */
static const ck_matrix_instruction *best_instruction(const ck_schedule *schedule, const ck_product *product)
{
    const ck_matrix_instruction *best = NULL;
    CK_EACH_INSTRUCTION (row, schedule->pass->target) {
        if ((best && turned_operands(schedule, product, row) >= turned_operands(schedule, product, best)) ||
            !can_use(schedule, product, row))
            continue;
        if (best)
            decline(schedule, product, best,
                    ck_arena_format(schedule->arena, "it takes %s only along %s, and %s takes it as it lies",
                                    ck_dtypes[row->type].name, schedule->pass->axes[product->sum_axis].name,
                                    row->form->name));
        best = row;
    }
    return best;
}

void ck_choose_instruction(const ck_schedule *schedule, ck_product *product)
{
    const char *why_not = NULL;
    const ck_matrix_instruction *row = ck_first_instruction(schedule->pass, product->node, &why_not);
    if (!row) {
        ck_report_note(schedule->report, "declined", "matrix instructions for the dot at %s: %s",
                       product->node->location.pointer, why_not);
        return;
    }
    product->instruction = row = best_instruction(schedule, product);
    if (!row)
        return;
    bool is_by_group = row->form->issuer == CK_BY_GROUP;
    product->method = is_by_group ? CK_PRODUCT_GROUP : CK_PRODUCT_PLANE;
    product->shape = (is_by_group ? group_shape : plane_shape)(schedule, product, row);
    if (is_by_group && product->shape.column_planes > 1)
        ck_report_note(schedule->report, "chosen", "the groups share the columns of the dot at %s",
                       product->node->location.pointer);
}
