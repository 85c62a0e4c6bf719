/* What the files behind ck_check share. */
#pragma once

#include "codegen/bind/facts.h"
#include "codegen/evaluate/loose.h"

enum {
    CK_SCHEDULE_LAYERS = 3 /* the top level, the pass, then an alternative or the request's */
};

typedef struct {
    const ck_arrangement *arrangement;
    const ck_place *place;
} ck_schedule_layer;

/* What is decided of the grid and loop axes before a body is checked. */
typedef struct {
    ck_axes scalars;
    ck_axes picked;                      /* no schedule gives these a size */
    int64_t tiles[CK_MAX_DECLARED_AXES]; /* of the picked ones; 0 while they are on trial */
    int shrink;                          /* from 0 for the first pick */
    bool leaves_unsized;                 /* picks only the scalars */
} ck_tiling;

typedef struct {
    ck_value value;
    ck_variable *variable; /* NULL for a named value */
    const ck_symbol *blamed;
    int where_depth; /* at its declaration */
} ck_local_state;

/* A sum over a grid axis whose tile is not fixed. See partials.c. */
typedef struct ck_partial_sum {
    ck_node *node;
    const ck_expression *call;
    int axis;
    struct ck_partial_sum *next;
} ck_partial_sum;

typedef struct {
    ck_evaluator evaluator;
    ck_pass *pass;
    const ck_declared_pass *declared;
    const ck_launch_facts *facts;

    ck_node **symbols; /* each made when first read */
    ck_node **measures;
    ck_tensor *tensors[CK_MAX_TENSORS];   /* by the description's numbers; NULL when absent */
    ck_tensor *originals[CK_MAX_TENSORS]; /* of the inputs for which `tensors` has a copy */
    ck_local_state *locals;               /* of the body, or of the recipe that is being expanded */
    bool is_in_recipe;
    int block_depth; /* through recipes */

    ck_schedule_layer layers[CK_SCHEDULE_LAYERS];
    bool has_own_tiles;                      /* the description or the pass has a `tile` key */
    int64_t own_tiles[CK_MAX_DECLARED_AXES]; /* what those say, or 1 */
    ck_axes open_axes;                       /* those that can be read here */
    ck_node *condition;                      /* of the enclosing `where`s, joined; NULL outside them */
    ck_node *conditions[CK_MAX_BLOCK_DEPTH]; /* each one's own, the outermost first */
    int where_depth;
    int while_depth;
    ck_partial_sum *partial_sums;
    ck_axes wanted_scalar; /* after a failure: axes that would not have caused it as scalars */
} ck_checker;

static inline ck_checker *ck_checker_of(ck_evaluator *evaluator)
{
    return (ck_checker *)evaluator;
}

/* symbols.c */

/* Make the pass's tensors and its axes from the facts. */
void ck_check_signature(ck_checker *checker);
void ck_check_axes(ck_checker *checker);
bool ck_check_symbol(ck_evaluator *evaluator, const ck_symbol *symbol, ck_value *result);

/* schedule.c */

/* Sizes the grid and loop axes. `alternative` may be NULL. */
bool ck_check_tiles(ck_checker *checker, const ck_declared_schedule *alternative, ck_tiling *tiling);
/* Whether the description states this grid or loop axis's tile, and no schedule has changed it. */
bool ck_tile_is_as_stated(const ck_checker *checker, int axis);
/* For an operation whose result shows the size of this axis's tile. */
bool ck_check_tile_shown(ck_checker *checker, const ck_expression *call, int axis);
ck_pin ck_pin_of(const ck_checker *checker, const char *variable);
/* For a pass of whole axes that follows only the request's schedule. */
bool ck_check_requested_schedule(ck_checker *checker);
/* Both run after the body. The first settles scope, planes and stages. */
bool ck_check_scope(ck_checker *checker);
bool ck_check_layouts(ck_checker *checker);

/* statements.c */

bool ck_check_block(ck_checker *checker, const ck_statement *first);
bool ck_check_recipe(ck_evaluator *evaluator, const ck_symbol *recipe, ck_value *result);
/* For the block of a FOR, an IF or a WHERE. */
bool ck_check_inner_block(ck_checker *checker, ck_node *owner, ck_block *block, const ck_statement *first);
/* Checks the statement's block as a WHERE, under this condition and the enclosing ones. */
bool ck_check_masked(ck_checker *checker, const ck_statement *statement, ck_node *own);
bool ck_check_local(ck_evaluator *evaluator, const ck_expression *name, ck_value *result);

/* while.c */

bool ck_check_while(ck_checker *checker, const ck_statement *statement);

/* partials.c */

/* Lets a sum's result show the tiles of these grid axes for now. */
void ck_note_partial_sum(ck_checker *checker, const ck_expression *call, ck_axes axes, ck_value *result);
/* After the body: refuses those that do more than feed an atomic `+=`. */
bool ck_check_partial_sums(ck_checker *checker);

/* access.c */

bool ck_check_axis_open(ck_checker *checker, const ck_expression *at, int axis);
bool ck_check_coordinates(ck_evaluator *evaluator, const ck_expression *at, int axis, ck_value *result);
bool ck_check_load(ck_evaluator *evaluator, const ck_expression *access, int tensor, ck_value *result);
bool ck_check_store(ck_checker *checker, const ck_statement *store);
bool ck_check_fetch_add(ck_checker *checker, const ck_expression *call, ck_value *result);
/* An integer of any type; `what` names it in a message. */
bool ck_check_integer(ck_checker *checker, const ck_expression *expression, const char *what,
                      ck_value *result);
/* What the enclosing `where` keeps of a target with these axes; NULL outside one. */
ck_node *ck_mask_for(ck_checker *checker, const ck_expression *at, ck_axes axes);
/* "'m'", or "'m' and 'n'". */
const char *ck_axes_text(ck_checker *checker, ck_axes axes);

/* tiles.c, dot.c: the functions that run over axes. */

typedef struct {
    int count;
    int order[CK_MAX_DECLARED_AXES]; /* as written, scalar axes included */
    ck_axes tile_axes;
} ck_over;

bool ck_check_call(ck_evaluator *evaluator, const ck_expression *call, const ck_builtin *builtin,
                   ck_value *result);
bool ck_check_separable(ck_checker *checker, const ck_expression *call, ck_value *result);
bool ck_check_dot(ck_checker *checker, const ck_expression *call, const ck_over *over, ck_value *result);
/* What the enclosing `where`s that read one of these axes keep; NULL if there are none. */
ck_node *ck_mask_over(ck_checker *checker, const ck_expression *at, ck_axes over);
/* The value, with the identity of `combine` where the mask is false. The mask may be NULL. */
ck_node *ck_keep_masked(ck_checker *checker, const ck_expression *at, ck_node *mask, ck_node *value,
                        ck_op combine);

/* joins.c. `model` has the op, the axis and the flags of the call, and `along` is empty for a scalar axis. */

bool ck_check_join(ck_checker *checker, const ck_expression *call, ck_node *model, ck_axes along,
                   ck_value *result);

/* copy.c */

/* Makes the pass one that copies this input. */
void ck_build_copy(ck_checker *checker, int number);

/* races.c */

bool ck_check_races(ck_checker *checker);

/* pick.c: on a pass that was checked with its picked axes on trial. */

/* The picked axes whose tile would change what the pass means. */
ck_axes ck_find_stepwise_axes(const ck_pass *pass, ck_axes picked);
/* Fills tiling->tiles, and makes scalars of the axes that get 1. */
void ck_pick_tiles(ck_pass *pass, ck_tiling *tiling);
