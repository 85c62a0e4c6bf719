#include "codegen/ir/pins.h"

int64_t ck_pinned_tile(const ck_pass *pass, int axis)
{
    return pass->axes[axis].asked_tile ? pass->axes[axis].asked_tile : pass->axes[axis].tile;
}

ck_pinned_shape ck_pinned_shape_of(const ck_pass *pass, const ck_variable *variable)
{
    int64_t units = pass->target->plane_dim;
    int64_t columns = ck_pinned_tile(pass, variable->column_axis);
    ck_pinned_shape shape = {.rows_held = variable->pin == CK_PIN_SPLIT_ROWS ? 2 : 1};
    shape.columns_held =
        ck_divide_up(ck_pinned_tile(pass, variable->row_axis) * columns, units) / shape.rows_held;
    shape.units_a_row = shape.columns_held ? columns / shape.columns_held : 0;
    shape.rows_a_round = shape.units_a_row ? units / shape.units_a_row : 0;
    return shape;
}
