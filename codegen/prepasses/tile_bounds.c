/* Finds once for a launch the least and greatest value in each tile of what a mask loads.
 *
 * For `doc[i] == doc[j]`, a lane would otherwise read a whole tile of `doc` for each interval test, in every
 * cube. With a table, the test is two loads. A table's tile runs to its axis's end, so where a loop stops
 * sooner the interval may be wider than it need be, which is safe. */
#include "codegen/gpu/lower/lower.h"
#include "codegen/passes/courses.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/runs.h"
#include "codegen/prepasses/prepass.h"

enum {
    FEWEST_ELEMENTS = 32, /* of a tile; a lane reads fewer in about the time of one load */
    LEAST = 0,            /* the table's last index */
    GREATEST = 1,
};

/* What a bounded value is made of. */
typedef struct {
    const ck_pass *pass;
    bool *is_seen;
    ck_axes followed; /* scalar axes too */
    const ck_tensor *tensor;
    bool is_in_blocks;
} survey;

static bool is_broadcast_index(const ck_pass *pass, const ck_node *load, int at)
{
    const ck_dimension *dimension = &load->tensor->dimensions[at];
    int axis = 0;
    return ck_dimension_is(dimension, CK_STRIDE_ZERO) && ck_index_is_axis(pass, load->operands[at], &axis) &&
           ck_access_is_within(pass, load, at);
}

static bool gives_a_coordinate(const ck_node *node)
{
    return ck_op_is(node->op, CK_CLASS_POSITION);
}

static void look_at(survey *found, const ck_node *node)
{
    if (!node->block || found->is_seen[node->id])
        return;
    found->is_seen[node->id] = true;
    if (gives_a_coordinate(node))
        found->followed |= ck_axis_bit(node->axis);
    if (!found->tensor)
        found->tensor = node->tensor;
    found->is_in_blocks |= node->op == CK_OP_FLOOR_DIVIDE && node->axes && !node->operands[1]->block;
    for (int at = 0; at < node->operand_count; at++) {
        if (node->op != CK_OP_LOAD || !is_broadcast_index(found->pass, node, at))
            look_at(found, node->operands[at]);
    }
}

/* Those that the grid or a loop steps along. */
static ck_axes stepped_axes(const ck_pass *pass, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes) {
        if (pass->axes[axis].role == CK_AXIS_WHOLE)
            axes &= ~ck_axis_bit(axis);
    }
    return axes;
}

/* As the parts of a split do. */
static bool starts_on_a_tile(const ck_pass *pass, const ck_node *loop)
{
    ck_node first = {.op = CK_OP_FIRST, .type = CK_I64, .axis = loop->axis, .owner = loop->body.first->owner};
    return ck_node_is(loop->operands[0], 0) ||
           ck_multiple_at_start(pass, &first, 0) == pass->axes[loop->axis].tile;
}

static const char *why_no_table(const survey *found, const ck_node *where)
{
    const ck_pass *pass = found->pass;
    ck_axes around_it = 0;
    for (int at = 0; at < pass->grid_count; at++)
        around_it |= ck_axis_bit(pass->grid[at]);
    for (const ck_node *loop = where->owner; loop; loop = loop->owner) {
        if (loop->op != CK_OP_FOR)
            continue;
        around_it |= ck_axis_bit(loop->axis);
        if (found->followed & ck_axis_bit(loop->axis) && !starts_on_a_tile(pass, loop))
            return "its loop may start inside a tile";
    }
    if (ck_axes_count(stepped_axes(pass, found->followed)) >= CK_MAX_RANK)
        return "it varies along too many axes";
    CK_EACH_AXIS (axis, around_it & ~found->followed) {
        if (pass->axes[axis].extent->range.high > pass->axes[axis].tile)
            return NULL;
    }
    return "each tile is tested only once anyway";
}

/* A LOAD or STORE of the current tile's entry, in no block yet. */
static ck_node *make_access(ck_builder *builder, ck_op op, ck_tensor *table, ck_axes stepped, int end)
{
    ck_pass *pass = builder->pass;
    ck_node *access = ck_node_make(pass, op, table->type);
    access->tensor = table;
    CK_EACH_AXIS (axis, stepped) {
        ck_node *tile = ck_constant_integer(pass, CK_I64, pass->axes[axis].tile);
        ck_node_add_operand(
            access, ck_build(builder, CK_OP_FLOOR_DIVIDE, CK_I64, ck_build_first(builder, axis), tile));
    }
    ck_node_add_operand(access, ck_constant_integer(pass, CK_I64, end));
    return access;
}

/* Along an axis that it does not follow, the value is the same as at 0. */
static ck_node *import_value(ck_prepass *prepass, const survey *found, const ck_node *value)
{
    for (const ck_node *node = found->pass->body.first; node; node = ck_node_following(node)) {
        if (gives_a_coordinate(node) && !(found->followed & ck_axis_bit(node->axis)))
            prepass->twins[node->id] = ck_constant_integer(prepass->pass, node->type, 0);
    }
    ck_node *twin = ck_prepass_import(prepass, value);
    CK_EACH_NODE (node, &prepass->pass->body)
        node->axes &= found->followed;
    return twin;
}

static void fill_table(ck_prepass_site *site, const survey *found, const ck_node *value,
                       const ck_tensor *table)
{
    ck_prepass *prepass = ck_prepass_add(site);
    ck_pass *pass = prepass->pass;
    ck_builder *builder = &prepass->builder;
    pass->location = builder->location = value->location;
    ck_axes stepped = stepped_axes(site->pass, found->followed);
    CK_EACH_AXIS (axis, found->followed)
        pass->axes[axis].role = stepped & ck_axis_bit(axis) ? CK_AXIS_GRID : CK_AXIS_WHOLE;
    CK_EACH_AXIS (axis, stepped)
        pass->grid[pass->grid_count++] = axis;
    ck_tensor *filled = ck_prepass_import_tensor(prepass, table);
    filled->is_input = false;

    ck_node *tile = import_value(prepass, found, value);
    ck_op combines[] = {[LEAST] = value->type == CK_BOOL ? CK_OP_AND : CK_OP_MIN,
                        [GREATEST] = value->type == CK_BOOL ? CK_OP_OR : CK_OP_MAX};
    for (int end = LEAST; end <= GREATEST; end++) {
        ck_node *store = make_access(builder, CK_OP_STORE, filled, stepped, end);
        ck_node_add_operand(store, ck_build_reduce(builder, combines[end], tile, tile->axes));
        ck_node_insert(builder, store);
    }
}

static void read_table(ck_pass *pass, const ck_node *value, ck_tensor *table, ck_axes stepped)
{
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op != CK_OP_BOUND || node->operands[0] != value)
            continue;
        ck_builder builder = ck_builder_before(pass, node);
        ck_node *load =
            make_access(&builder, CK_OP_LOAD, table, stepped, node->combine == CK_OP_MIN ? LEAST : GREATEST);
        ck_node_insert(&builder, load);
        ck_node_replace(node, load);
    }
}

static void tabulate(ck_prepass_site *site, const ck_node *where, const ck_node *value)
{
    ck_pass *pass = site->pass;
    CK_AUTO(ck_arena) scratch = {0};
    survey found = {.pass = pass, .is_seen = CK_NEW_ARRAY(&scratch, bool, pass->node_count)};
    look_at(&found, value);
    /* Of `blocks[j // 128]`, a lane reads only one element for each block as it is. */
    if (!found.tensor || found.is_in_blocks ||
        ck_tile_elements(pass, value->axes & found.followed) < FEWEST_ELEMENTS)
        return;
    const char *why_not = why_no_table(&found, where);
    if (!why_not)
        why_not = ck_prepass_why_no_room(site);
    if (why_not) {
        ck_report_note(site->report, "declined", "tile-bounds for %s: %s", found.tensor->name, why_not);
        return;
    }
    ck_axes stepped = stepped_axes(pass, found.followed);
    ck_scratch_shape shape = {0};
    CK_EACH_AXIS (axis, stepped)
        shape.sizes[shape.rank++] = ck_prepass_tile_count(site, axis);
    shape.inner = shape.rank;
    shape.sizes[shape.rank++] = ck_constant_integer(pass, CK_I64, GREATEST + 1);
    const char *name = ck_arena_format(pass->arena, "%s_bounds", found.tensor->name);
    ck_tensor *table = ck_prepass_tensor(site, name, value->type, &shape);
    fill_table(site, &found, value, table);
    read_table(pass, value, table, stepped);
    ck_report_fast_path(site->report, CK_FAST_TILE_BOUNDS);
}

/* Only a skipped product saves more than the prepass's launch costs. */
static bool holds_a_product(const ck_pass *pass, const ck_node *where)
{
    for (const ck_node *node = where->body.first; node && ck_node_is_inside(node, where);
         node = ck_node_following(node)) {
        if (ck_is_dot(node) && ck_dot_reuses_operands(pass, node))
            return true;
    }
    return false;
}

/* Sets, by the node of each value that the test bounds, the first WHERE that does. */
static void find_bounded(const ck_node *test, const ck_node *where, bool *is_seen, const ck_node **wheres)
{
    if (!test->block || is_seen[test->id])
        return;
    is_seen[test->id] = true;
    if (test->op == CK_OP_BOUND && !wheres[test->operands[0]->id])
        wheres[test->operands[0]->id] = where;
    for (int at = 0; ck_op_is_map(test->op) && at < test->operand_count; at++)
        find_bounded(test->operands[at], where, is_seen, wheres);
}

void ck_prepass_tile_bounds(ck_prepass_site *site)
{
    const ck_pass *pass = site->pass;
    if (!ck_target_allows(pass->target, CK_FAST_TILE_BOUNDS) || pass->scope == CK_SCOPE_UNIT)
        return;
    CK_AUTO(ck_arena) scratch = {0};
    int node_count = pass->node_count;
    bool *is_seen = CK_NEW_ARRAY(&scratch, bool, node_count);
    const ck_node **wheres = CK_NEW_ARRAY(&scratch, const ck_node *, node_count);
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op != CK_OP_WHERE || !holds_a_product(pass, node))
            continue;
        find_bounded(node->operands[1], node, is_seen, wheres);
        find_bounded(node->operands[2], node, is_seen, wheres);
    }
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->id < node_count && wheres[node->id])
            tabulate(site, wheres[node->id], node);
    }
}
