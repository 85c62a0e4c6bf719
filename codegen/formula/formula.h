/* What the files behind ck_formula_cut share. */
#pragma once

#include "codegen/formula/cut.h"
#include "codegen/ir/join.h"
#include "codegen/ir/tiles.h"
#include "codegen/passes/support.h"

enum {
    CK_MOST_STORAGES = 3 * CK_MAX_TENSORS, /* the tensors, their copies, and scratch */
    CK_MOST_FUSED_TILES = 2,               /* each works a product out again */
    CK_WIDEST_PRODUCT = 256,
};

typedef struct {
    ck_pass *pass;
    ck_cut *cut;
    cJSON *report;

    /* In a pass that works on one part of a split axis. */
    int split_axis; /* else -1 */
    int part_axis;  /* a scalar of the grid */
    ck_node *part_steps;
    int64_t step_places;
    bool runs_backwards;  /* along that axis, for a scan in this pass or a later one */
    bool skips_last_part; /* it finds only the totals that later parts' scans start from */
    bool has_even_parts;  /* each loop shares out its own range, since no scan needs the parts to agree */
    bool is_merged;       /* it was made by a split, and is not split again */

    /* From ck_find_obstacles. */
    ck_axes used;
    ck_axes spreadable;
    ck_axes streamable;
    ck_axes reversed;                    /* the scans along these run backwards */
    ck_axes stepped;                     /* something needs their places, so they cannot become scalars */
    const ck_node *holders[CK_MAX_AXES]; /* why an axis is not streamable */
    ck_node *early_loads[CK_MAX_AXES];   /* a load that lacks the axis, of what is then stored along it */
    bool is_plain;                       /* any value can be worked out in an earlier pass */
    bool is_changed[CK_MOST_STORAGES];
    ck_axes ridden; /* the rows, if it has riders; see riders.c */

    /* From ck_choose_tiles. */
    ck_axes spread;
    ck_axes streamed;
    int64_t tiles[CK_MAX_AXES];
} ck_formula;

/* A store or an atomic update. */
static inline bool ck_changes_tensor(const ck_node *node)
{
    return node->tensor && node->op != CK_OP_LOAD;
}

static inline bool ck_is_scan(const ck_node *node)
{
    return node->op == CK_OP_SCAN || node->op == CK_OP_SCAN_BY;
}

/* The axes that a reduction takes away, or none for another node. */
static inline ck_axes ck_reduced_axes(const ck_node *node)
{
    return node->op == CK_OP_ARG ? ck_axis_bit(node->axis) : node->over;
}

/* obstacles.c */

void ck_find_obstacles(ck_formula *formula);
/* Tensors that may overlap in unknown ways count as one. */
int ck_storage_of(const ck_formula *formula, const ck_tensor *tensor);
bool ck_loads_what_changes(const ck_formula *formula, const ck_node *node);

/* riders.c */

/* Whether a loop over these rows pays, when it holds each row along the other axes. */
bool ck_can_walk_rows(const ck_pass *pass, int rows, ck_axes held);
/* One axis or none. Needs the other obstacles. */
ck_axes ck_find_ridden_rows(const ck_formula *formula);
/* Both need the tiles. */
bool ck_has_riders(const ck_formula *formula);
bool ck_is_rider(const ck_formula *formula, const ck_node *node);

/* variables.c */

/* Only those that would keep an axis from being cut as the schedule or the facts ask. Gives whether one was
 * pinned: its layout was checked for the asked tiles, so the pass cannot then stay as it was written. */
bool ck_forward_variables(ck_pass *pass);
/* Whether the node is a DECLARE that is left only to give its value a layout. */
bool ck_only_pins(const ck_pass *pass, const ck_node *node);
void ck_drop_pins(ck_pass *pass);

/* tiles.c */

void ck_choose_tiles(ck_formula *formula);
/* Puts a dot of another's result, and that one, the way round in which the result stays in registers: its
 * rows are the rows of both. */
void ck_orient_chains(ck_pass *pass);
/* Whether the node is a dot each of whose operands has a long axis that the other lacks. */
bool ck_is_matrix_product(const ck_pass *pass, const ck_node *node);
/* The last such dot that goes into the value, without passing through another; or NULL. */
ck_node *ck_product_within(const ck_pass *pass, ck_node *value);

/* softmax.c */

/* Gives the sums over streamed axes that can share a maximum's loop the form that the next function finds. */
void ck_prepare_softmaxes(ck_formula *formula);

/* A sum or dot of terms `exp(s - base) * factors`, where base is the maximum of s, or 0 if that is -inf. */
typedef struct {
    ck_node *top;
    ck_node *base;
    ck_op power; /* EXP or EXP2 */
    int factor_count;
    ck_node *factors[CK_MAX_RANK];
} ck_softmax;

bool ck_find_softmax(const ck_node *sum, ck_softmax *found);
/* By a constant whose reciprocal can serve, since a dot's own rounding is coarser. */
bool ck_divides_a_dot(const ck_node *node);
ck_node *ck_build_base(ck_builder *builder, ck_node *top);

/* variance.c */

/* A sum of terms `(v - mean) ** 2`. */
typedef struct {
    ck_node *total; /* the sum of v */
    ck_node *mean;
} ck_variance;

bool ck_find_variance(const ck_pass *pass, const ck_node *sum, ck_variance *found);
/* It is 0 for a count of 0. */
ck_node *ck_build_mean(ck_builder *builder, ck_node *total, ck_node *count);
/* `weight * (one - other) ** 2` */
ck_node *ck_build_weighed_square(ck_builder *builder, ck_node *one, ck_node *other, ck_node *weight);

/* layers.c */

typedef struct {
    ck_node *node;
    int layer;      /* it needs only those of earlier layers, and its leader */
    ck_node *guard; /* the condition of a `where`: it gains nothing from what that rules out. May be NULL */
    ck_softmax softmax;   /* `top` is NULL unless it shares that one's layer */
    ck_variance variance; /* and so is `total` */
} ck_reduction;

/* The reduction of its own layer that it is corrected by, or NULL. */
static inline ck_node *ck_leader_of(const ck_reduction *reduction)
{
    return reduction->softmax.top ? reduction->softmax.top : reduction->variance.total;
}

typedef struct {
    ck_node *const *roots;
    int root_count;
    ck_node *const *done; /* by node: not NULL for those that need no more work. May be NULL */
    ck_axes over;
    ck_axes closed; /* reductions that have one of these are left out */
} ck_demand;

/* The reductions over some of `over` that the roots need, each after those that it needs. */
int ck_list_reductions(ck_arena *arena, const ck_pass *pass, const ck_demand *demand, ck_reduction **list);
ck_node *ck_guard_of(const ck_node *node);

/* stream.c */

/* Gives the axes their roles and tiles, and builds the body anew with its loops. */
bool ck_stream(ck_formula *formula, ck_error *error);

/* detach.c: moving values to an earlier pass. */

typedef struct {
    ck_formula *served;
    ck_prepass_site site;
    ck_prepass *prepass;
    ck_axes indices; /* of all that it keeps */
} ck_detached;

/* NULL if there is room for so many passes and tensors, with these indices; else why not. */
const char *ck_why_not_detached(const ck_formula *formula, int passes, int tensors, ck_axes indices);
ck_prepass_site ck_formula_site(const ck_formula *formula);
/* The earlier pass has those of the grid's axes that are scalars or among the indices. */
void ck_detach_start(ck_detached *detached, ck_formula *served, ck_axes indices);
/* Has the earlier pass store the value, in rows along `inner`. */
ck_tensor *ck_detach_value(ck_detached *detached, const ck_node *value, int inner);
/* A load of what was kept of the value. Where `places[axis]` is set, it stands for that axis's coordinate. */
ck_node *ck_detach_load(const ck_detached *detached, ck_builder *builder, const ck_node *value,
                        ck_tensor *kept, ck_node *const *places);
ck_formula ck_detach_finish(ck_detached *detached);

/* joins.c. For a split: replaces a SCAN_BY, and the siblings after it, by ones that go on from a total. Gives
 * the last node that it has built. */

ck_node *ck_start_joins_from_totals(ck_pass *pass, ck_node *scan);

/* store.c, split.c. Each gives false on an error, and sets `has_changed` if it rewrote the formula. */

bool ck_store_costly_value(ck_formula *formula, bool *has_changed, ck_error *error);
bool ck_split(ck_formula *formula, bool *has_changed, ck_error *error);
/* Has an earlier pass keep the value, in rows along `inner`. There must be room for that. */
bool ck_store_value(ck_formula *formula, ck_node *value, int inner, ck_error *error);

/* cut.c */

/* Moves a WHERE's statements out of it. Its condition can still guard the loops that they get. */
void ck_open_where(ck_pass *pass, ck_node *where);
/* Adds the formula's passes to its cut. */
bool ck_cut_formula(ck_formula *formula, ck_error *error);
