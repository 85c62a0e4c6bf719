/* Keeps a value in scratch where fusing would work a product or a long reduction out more than about twice.
 */
#include "codegen/formula/formula.h"

/* Whether the dot has more tiles, along the axes that this operand lacks, than it is worth working the
 * operand out for. */
static bool is_wide_beside(const ck_formula *formula, const ck_node *dot, int side)
{
    int64_t tiles = 1;
    CK_EACH_AXIS (axis, dot->axes & ~dot->operands[side]->axes) {
        int64_t longest = ck_min(formula->pass->axes[axis].extent->range.high, CK_MAX_TILE);
        bool is_chosen =
            formula->pass->axes[axis].is_unsized || formula->pass->axes[axis].role == CK_AXIS_WHOLE;
        tiles = ck_min(tiles * (is_chosen ? ck_divide_up(longest, formula->tiles[axis]) : 1), CK_MAX_TILE);
    }
    return tiles > CK_MOST_FUSED_TILES;
}

static ck_node *operand_to_store(const ck_formula *formula, int *inner)
{
    const ck_pass *pass = formula->pass;
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        for (int side = 0; side < 2 && ck_is_matrix_product(pass, node); side++) {
            *inner = ck_axes_first(node->over);
            if (is_wide_beside(formula, node, side) && ck_product_within(pass, node->operands[side]))
                return node->operands[side];
        }
    }
    return NULL;
}

/* The loops over the axis that need the value: a layer of reductions has one, and so have the stores. */
static int loops_reading(const ck_formula *formula, const ck_node *value, int axis)
{
    const ck_pass *pass = formula->pass;
    CK_AUTO(ck_arena) scratch = {0};
    bool *reads = CK_NEW_ARRAY(&scratch, bool, pass->node_count);
    ck_node **roots = CK_NEW_ARRAY(&scratch, ck_node *, pass->node_count);
    ck_demand demand = {.roots = roots, .over = ck_axis_bit(axis)};
    bool is_stored = false;
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        reads[node->id] = node == value;
        for (int at = 0; at < node->operand_count; at++)
            reads[node->id] |= reads[node->operands[at]->id] && node->operands[at]->axes & ck_axis_bit(axis);
        if (ck_changes_tensor(node)) {
            roots[demand.root_count++] = node;
            is_stored |= reads[node->id];
        }
    }
    ck_reduction *list = NULL;
    uint64_t layers = 0;
    for (int at = ck_list_reductions(&scratch, pass, &demand, &list) - 1; at >= 0; at--)
        layers |= reads[list[at].node->id] ? UINT64_C(1) << list[at].layer % 64 : 0;
    return __builtin_popcountll(layers) + is_stored;
}

static ck_node *product_to_store(const ck_formula *formula, int *inner)
{
    for (ck_node *node = formula->pass->body.first; node; node = ck_node_following(node)) {
        CK_EACH_AXIS (axis, ck_is_matrix_product(formula->pass, node) ? node->axes & formula->streamed : 0) {
            *inner = axis;
            if (loops_reading(formula, node, axis) > CK_MOST_FUSED_TILES)
                return node;
        }
    }
    return NULL;
}

/* The streamed axes, and in a pass that one cube would run also those that only just fit it. */
static ck_axes long_axes_of(const ck_formula *formula)
{
    const ck_pass *pass = formula->pass;
    ck_axes axes = formula->streamed;
    bool is_one_cube = axes && !formula->spread && pass->grid_count == 0 && !pass->size.may_split;
    CK_EACH_AXIS (axis, is_one_cube ? formula->streamable & formula->used : 0) {
        if (pass->axes[axis].role == CK_AXIS_WHOLE && pass->axes[axis].tile > CK_LARGE_EXTENT)
            axes |= ck_axis_bit(axis);
    }
    return axes;
}

/* Sums of rows and of columns cannot each have their loop inside the other's, and leave no axis to spread. */
static ck_node *crossing_reduction(const ck_formula *formula, int *inner)
{
    ck_axes long_axes = ck_has_riders(formula) ? 0 : long_axes_of(formula);
    ck_axes kept_beside[CK_MAX_AXES] = {0}; /* by an axis: those that a reduction over it keeps */
    for (ck_node *node = formula->pass->body.first; node; node = ck_node_following(node)) {
        CK_EACH_AXIS (axis, ck_reduced_axes(node) & long_axes)
            kept_beside[axis] |= node->axes & long_axes;
    }
    for (ck_node *node = formula->pass->body.first; node; node = ck_node_following(node)) {
        CK_EACH_AXIS (axis, ck_reduced_axes(node) & long_axes ? node->axes & long_axes : 0) {
            *inner = axis;
            if (kept_beside[axis] & ck_reduced_axes(node))
                return node;
        }
    }
    return NULL;
}

bool ck_store_value(ck_formula *formula, ck_node *value, int inner, ck_error *error)
{
    ck_detached detached;
    ck_detach_start(&detached, formula, value->axes);
    ck_tensor *kept = ck_detach_value(&detached, value, inner);
    ck_builder builder = ck_builder_after(formula->pass, value);
    ck_node_replace(value, ck_detach_load(&detached, &builder, value, kept, NULL));

    ck_formula earlier = ck_detach_finish(&detached);
    earlier.pass->may_spread = true;
    earlier.pass->large_axes |= earlier.pass->large_axes ? value->axes & formula->streamed : 0;
    if (!ck_cut_formula(&earlier, error))
        return false;
    ck_report_note(earlier.report, "stored", "%s", value->name ? value->name : value->location.pointer);
    return true;
}

bool ck_store_costly_value(ck_formula *formula, bool *has_changed, ck_error *error)
{
    int inner = 0;
    static ck_node *(*const rules[])(const ck_formula *, int *) = {operand_to_store, product_to_store,
                                                                   crossing_reduction};
    ck_node *value = NULL;
    for (size_t rule = 0; rule < CK_LENGTH(rules) && !value && !formula->is_merged; rule++)
        value = rules[rule](formula, &inner);
    if (!value)
        return true;
    const char *why_not = ck_why_not_detached(formula, 1, 1, value->axes);
    if (why_not) {
        ck_report_note(formula->report, "declined", "storing the value at %s: %s", value->location.pointer,
                       why_not);
        return true;
    }
    *has_changed = true;
    return ck_store_value(formula, value, inner, error);
}
