/* Moves values to a formula of their own, which runs first and keeps them in scratch. */
#include <string.h>

#include "codegen/formula/formula.h"

ck_prepass_site ck_formula_site(const ck_formula *formula)
{
    return (ck_prepass_site){.pass = formula->pass, .scratch = formula->cut->scratch, .room = 1};
}

/* Any value may differ along these, though none has them. */
static ck_axes scalars_of(const ck_pass *pass)
{
    ck_axes scalars = 0;
    for (int at = 0; at < pass->grid_count; at++)
        scalars |= pass->axes[pass->grid[at]].is_scalar ? ck_axis_bit(pass->grid[at]) : 0;
    return scalars;
}

const char *ck_why_not_detached(const ck_formula *formula, int passes, int tensors, ck_axes indices)
{
    if (!formula->is_plain)
        return "the pass has variables or loops of its own, or reads back what it has stored";
    ck_prepass_site site = ck_formula_site(formula);
    site.room = formula->cut->room;
    int rank = ck_axes_count(indices | scalars_of(formula->pass));
    bool has_room_for_parts = formula->pass->axis_count + 2 <= CK_MAX_AXES;
    return rank >= CK_MAX_RANK || !has_room_for_parts
               ? "it has too many axes"
               : ck_prepass_why_no_room_for(&site, passes, tensors, rank + 1);
}

void ck_detach_start(ck_detached *detached, ck_formula *served, ck_axes indices)
{
    *detached = (ck_detached){
        .served = served, .site = ck_formula_site(served), .indices = indices | scalars_of(served->pass)};
    detached->prepass = ck_prepass_add(&detached->site);
    served->cut->room--;
    const ck_pass *from = served->pass;
    ck_pass *pass = detached->prepass->pass;
    for (int axis = 0; axis < pass->axis_count; axis++)
        pass->axes[axis].role =
            from->axes[axis].role == CK_AXIS_GRID ? CK_AXIS_UNUSED : from->axes[axis].role;
    for (int at = 0; at < from->grid_count; at++) {
        if (detached->indices & ck_axis_bit(from->grid[at])) {
            pass->axes[from->grid[at]].role = CK_AXIS_GRID;
            pass->grid[pass->grid_count++] = from->grid[at];
        }
    }
    pass->may_spread = from->may_spread;
    pass->size = from->size;
    pass->large_axes = from->large_axes;
    pass->scope = from->scope;
    pass->planes = from->planes;
    pass->stages = from->stages;
    pass->wait = from->wait;
}

static ck_node *start_access(ck_builder *builder, ck_op op, ck_tensor *tensor, ck_axes indices,
                             ck_node *const *places)
{
    ck_node *access = ck_node_make(builder->pass, op, tensor->type);
    access->tensor = tensor;
    CK_EACH_AXIS (axis, indices)
        ck_node_add_operand(access,
                            places && places[axis] ? places[axis] : ck_build_coordinate(builder, axis));
    return access;
}

/* Reports tell tensors apart by their names. */
static const char *name_for(const ck_pass *pass, const ck_node *value)
{
    const char *name =
        ck_arena_format(pass->arena, "%s_kept", value->name ? value->name : ck_ops[value->op].name);
    for (int at = 0; at < pass->tensor_count; at++) {
        if (strcmp(pass->tensors[at]->name, name) == 0)
            return ck_arena_format(pass->arena, "%s_%d", name, pass->tensor_count);
    }
    return name;
}

ck_tensor *ck_detach_value(ck_detached *detached, const ck_node *value, int inner)
{
    const ck_pass *pass = detached->served->pass;
    ck_axes indices = detached->indices | value->axes;
    ck_scratch_shape shape = {.is_aligned = pass->size.is_populated};
    CK_EACH_AXIS (axis, indices) {
        if (axis == inner ||
            (!(indices & ck_axis_bit(inner)) && ck_axes_next(indices, axis + 1) == CK_MAX_AXES))
            shape.inner = shape.rank;
        shape.sizes[shape.rank++] = pass->axes[axis].extent;
    }
    ck_tensor *kept = ck_prepass_tensor(&detached->site, name_for(pass, value), value->type, &shape);

    ck_prepass *prepass = detached->prepass;
    ck_tensor *filled = ck_prepass_import_tensor(prepass, kept);
    filled->is_input = false;
    prepass->builder.location = value->location;
    ck_node *twin = ck_prepass_import(prepass, value);
    ck_node *store = start_access(&prepass->builder, CK_OP_STORE, filled, indices, NULL);
    ck_node_add_operand(store, twin);
    ck_node_insert(&prepass->builder, store);
    return kept;
}

ck_node *ck_detach_load(const ck_detached *detached, ck_builder *builder, const ck_node *value,
                        ck_tensor *kept, ck_node *const *places)
{
    ck_node *load = start_access(builder, CK_OP_LOAD, kept, detached->indices | value->axes, places);
    ck_node_insert(builder, load);
    return load;
}

ck_formula ck_detach_finish(ck_detached *detached)
{
    const ck_formula *served = detached->served;
    return (ck_formula){.pass = detached->prepass->pass, .cut = served->cut, .split_axis = -1};
}
