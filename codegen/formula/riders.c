/* A *rider* is a store along the rows that some sums of columns run over, and that needs none of those sums.
 * It is made in their loop, so each row is read once. A normalisation's gradient has one:
 *
 *     d_x[b, n]   = ... sum(d_y[b, n] * x[b, n], over=n) ...      the rider
 *     d_weight[n] = sum(d_y[b, n] * x[b, n], over=b)
 *
 * The rows are streamed and split, and each is held whole. */
#include "codegen/bind/facts.h"
#include "codegen/formula/formula.h"

bool ck_can_walk_rows(const ck_pass *pass, int rows, ck_axes held)
{
    /* A GPU's registers hold the row, the next row and the sums. */
    int64_t longest = CK_LONGEST_HELD_ROW / (pass->target->family == CK_FAMILY_CPU ? 2 : 4);
    return !ck_is_contiguous_somewhere(pass, ck_axis_bit(rows)) && ck_tile_elements(pass, held) <= longest;
}

/* Whether the stores may be made in any order, and at any time. */
static bool has_free_stores(const ck_formula *formula)
{
    const ck_pass *pass = formula->pass;
    bool is_stored[CK_MOST_STORAGES] = {0};
    for (int at = 0; at < pass->grid_count; at++) {
        if (!pass->axes[pass->grid[at]].is_scalar)
            return false;
    }
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_loads_what_changes(formula, node) || ck_is_matrix_product(pass, node))
            return false;
        if (!ck_op_is_statement(node->op) || node->op == CK_OP_WHERE)
            continue;
        if (node->op != CK_OP_STORE || is_stored[ck_storage_of(formula, node->tensor)])
            return false;
        is_stored[ck_storage_of(formula, node->tensor)] = true;
    }
    return formula->is_plain;
}

static bool stores_beside_sums(const ck_pass *pass, int rows)
{
    CK_AUTO(ck_arena) scratch = {0};
    bool *needs_a_sum = CK_NEW_ARRAY(&scratch, bool, pass->node_count);
    bool has_rider = false;
    bool has_sum = false;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        bool *needs = &needs_a_sum[node->id];
        *needs = node->over & ck_axis_bit(rows) || (node->mask && needs_a_sum[node->mask->id]);
        for (int at = 0; at < node->operand_count; at++)
            *needs |= needs_a_sum[node->operands[at]->id];
        bool is_rider = ck_changes_tensor(node) && node->axes & ck_axis_bit(rows);
        /* Only a `where` on the rows is opened when they are streamed. */
        if ((is_rider && *needs) ||
            (node->op == CK_OP_WHERE && !(node->operands[0]->axes & ck_axis_bit(rows))))
            return false;
        has_rider |= is_rider;
        has_sum |= ck_changes_tensor(node) && *needs;
    }
    return has_rider && has_sum;
}

ck_axes ck_find_ridden_rows(const ck_formula *formula)
{
    const ck_pass *pass = formula->pass;
    CK_EACH_AXIS (rows, has_free_stores(formula) ? formula->streamable & ~formula->stepped : 0) {
        ck_axes columns = formula->used & ~ck_axis_bit(rows);
        if (ck_is_contiguous_somewhere(pass, columns) &&
            ck_can_walk_rows(pass, rows, columns & ~formula->spreadable) && stores_beside_sums(pass, rows))
            return ck_axis_bit(rows);
    }
    return 0;
}

bool ck_has_riders(const ck_formula *formula)
{
    return formula->ridden && formula->streamed == formula->ridden;
}

bool ck_is_rider(const ck_formula *formula, const ck_node *node)
{
    return ck_has_riders(formula) && ck_changes_tensor(node) && node->axes & formula->ridden;
}
