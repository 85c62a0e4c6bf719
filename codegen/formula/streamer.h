/* What the files behind ck_stream share. The formula stays as it is while its *copy* is built, in a new
 * block. A value that has a streamed axis is copied into each loop that needs it. */
#pragma once

#include "codegen/formula/formula.h"

typedef struct {
    ck_formula *formula;
    ck_pass source; /* the formula's body, and its count of nodes */
    ck_builder builder;
    ck_axes scalars; /* those that have become so */
    ck_axes closed;  /* streamed, and outside their loops here */
    /* A loop within another over the same axis runs along a twin of it. */
    uint8_t names[CK_MAX_AXES]; /* the axis that stands for each here */
    uint8_t twins[CK_MAX_AXES]; /* of each axis, once it has one */
    bool lacks_axes;
    bool has_waiting_riders;

    ck_node **copies;   /* by node, of those in scope */
    ck_variable **pins; /* by node: the pinned variable that it is the value of, or NULL */
    ck_text trail;      /* of ck_old_copy, the latest last */
} ck_streamer;

typedef struct {
    const ck_node *node;
    ck_node *copy;
} ck_old_copy;

/* What leaving a block goes back to. */
typedef struct {
    ck_builder builder;
    ck_axes closed;
    uint8_t names[CK_MAX_AXES];
    size_t trail_length;
} ck_place_in_copy;

/* stream.c */

ck_place_in_copy ck_here(const ck_streamer *streamer);
void ck_enter(ck_streamer *streamer, ck_node *owner, ck_block *block);
void ck_return_to(ck_streamer *streamer, ck_place_in_copy place);
void ck_set_copy(ck_streamer *streamer, const ck_node *node, ck_node *copy);
/* The copy's axes for these of the formula. */
ck_axes ck_axes_here(const ck_streamer *streamer, ck_axes axes);
/* Closes an open axis again, so that the next loop over it can stand within the present one. */
void ck_reopen(ck_streamer *streamer, int axis);
/* Its loops must have been made. */
ck_node *ck_copy_of(ck_streamer *streamer, ck_node *node);
/* A new copy, of a reduction over only the current tiles. */
ck_node *ck_copy_anew(ck_streamer *streamer, ck_node *node);

/* loops.c */

/* Makes the loops of the reductions that the roots need, and that have no closed axis. */
void ck_make_loops(ck_streamer *streamer, ck_node *const *roots, int count);
/* Opens a loop for each of these closed axes, and within them makes the loops that the roots need. */
void ck_open_loops(ck_streamer *streamer, ck_axes axes, ck_node *guard, ck_node *const *roots, int count);

/* carries.c */

/* What a reduction or a scan has come to so far. */
typedef struct {
    ck_variable *value;
    ck_variable *place;                 /* of an ARG */
    ck_node *before;                    /* what `value` held when the step began */
    ck_variable *joined[CK_MAX_JOINED]; /* all the values of a join, `value` among them */
} ck_carry;

ck_carry ck_start_carry(ck_streamer *streamer, const ck_node *node);
/* Takes in the current tile, and gives the new value. `leader` is its leader's carry, or NULL. */
ck_node *ck_carry_on(ck_streamer *streamer, const ck_reduction *reduction, ck_carry *carry,
                     const ck_carry *leader);
ck_node *ck_finish_carry(ck_streamer *streamer, const ck_carry *carry);
ck_node *ck_carry_scan(ck_streamer *streamer, ck_node *scan, const ck_carry *carry);

/* joins.c. The same for a REDUCE_BY or a SCAN_BY. */

ck_carry ck_start_join(ck_streamer *streamer, const ck_node *node);
ck_node *ck_carry_join(ck_streamer *streamer, const ck_node *node, const ck_carry *carry);
