/* What the passes share among themselves. */
#pragma once

#include "codegen/ir/axes.h"
#include "codegen/ir/build.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/range.h"

/* Whether two nodes are one, or are equal constants or the same symbol. */
bool ck_node_same(const ck_node *a, const ck_node *b);

/* By variable id: the first value of each variable that nothing changes, else NULL. */
ck_node **ck_unchanged_values(const ck_pass *pass, ck_arena *arena);

/* Each element's place along an axis, as an i64. */
ck_node *ck_build_place(ck_builder *builder, int axis);

/* The extreme that an ARG finds the place of. */
ck_node *ck_build_best(ck_builder *builder, const ck_node *node);

/* Sets one node's range from those of its operands. */
void ck_node_find_range(const ck_pass *pass, ck_node *node);

/* As ck_pass_sweep, and also drops the unpinned variables and the blocks that no store depends on. */
void ck_pass_prune(ck_pass *pass);

/* What an elementwise node gives for constant operands. False where that is left to the vendor's compiler. */
bool ck_fold(const ck_node *node, ck_scalar *result);

/* A simpler value that is exactly equal, or the node itself, perhaps changed. Needs its operands' ranges. */
ck_node *ck_apply_identities(ck_pass *pass, ck_node *node);

/* The chain of DOTs that a SEPARABLE comes to, built before it. Needs ranges. */
ck_node *ck_expand_separable(ck_pass *pass, ck_node *node);

/* Takes block scales out of the dots whose codes a matrix instruction can then multiply. */
void ck_pass_scales(ck_pass *pass);

/* What an ORDER comes to, built before it. */
ck_node *ck_expand_order(ck_pass *pass, ck_node *node);

/* Gives each REDUCE_BY and SCAN_BY a join that is simpler and exactly equal. */
void ck_simplify_joins(ck_pass *pass);
