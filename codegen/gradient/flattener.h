/* What the files that make a flow of one of the forward's passes share.
 *
 * Grid and loop axes become whole. A sum over a tile of one is kept as its terms, a *partial*, until a loop
 * adds it to a variable or an atomic adds it to a tensor, which sums over the whole axis. Whatever else shows
 * where the tiles are cut gives a blank. */
#pragma once

#include "codegen/gradient/derived.h"

typedef struct {
    ck_node *node;
    ck_axes partial;     /* the value is the sum of `node` over a tile of each of these */
    const ck_node *site; /* the block in which those sums were taken, as its owner; itself if they differ */
} ck_flat;

typedef struct {
    ck_flat value;
    const ck_node *declaration;
    const ck_node *loop;    /* the outermost one around here that changes it, or NULL */
    const ck_node *changer; /* the first statement in that loop that does */
} ck_flat_variable;

typedef struct {
    ck_derived *derived;
    ck_flow *flow;
    const ck_checked *forward;
    ck_axes grid;
    ck_axes tiled;   /* the grid and loop axes that are not scalars */
    ck_flat *values; /* by the forward's node */
    const ck_node **values_when_read;
    ck_flat_variable *variables;
    const bool *varies; /* by the forward's node: whether it may depend on an input that has a gradient */
} ck_flattener;

/* values.c */

ck_flat ck_flat_of(const ck_flattener *self, const ck_node *node);
/* The same where a partial will not do. NULL for NULL. */
ck_node *ck_flat_whole(const ck_flattener *self, const ck_node *node);
/* What each tile has once is a partial whose only term is at the tile's first place. */
ck_flat ck_flat_as_partial(const ck_flattener *self, const ck_node *from, ck_flat value, ck_axes axes);
/* In place of the node, and pointing at the culprit. */
ck_flat ck_flat_blank(const ck_flattener *self, const ck_node *node, const ck_node *culprit,
                      const char *reason);
ck_flat ck_flat_shows_tiles(const ck_flattener *self, const ck_node *node, ck_axes axes);
ck_flat ck_flatten_value(const ck_flattener *self, const ck_node *node);
