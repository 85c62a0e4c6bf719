/* What the files behind gradient.h share. */
#pragma once

#include "codegen/check/forward.h"
#include "codegen/gradient/flow.h"
#include "codegen/gradient/gradient.h"
#include "codegen/parse/description.h"

/* A store or an atomic update. */
typedef struct ck_write {
    ck_op op;
    ck_op combine;
    bool rounds_once;
    int tensor; /* by the description's numbers */
    ck_scatter scatter;
    ck_node *mask; /* may be NULL */
    ck_location location;
    struct ck_write *next;
} ck_write;

typedef struct {
    ck_write *first;
    ck_write *last;
} ck_write_list;

/* What a tensor holds after some of the forward's writes, as a value along its `homes`. */
typedef struct {
    ck_node *value;
    int homes[CK_MAX_RANK];
    const ck_write *last;
} ck_contents;

typedef struct ck_flow_name {
    const ck_expression *name;
    ck_node *value;
    ck_node *condition;        /* of the `where`s around it, or NULL */
    struct ck_flow_name *next; /* in the order of the text */
} ck_flow_name;

struct ck_derived {
    ck_flow flow;
    const ck_description *description;
    ck_tensor *tensors[CK_MAX_TENSORS]; /* by the description's numbers; NULL when absent */

    ck_write_list forward;
    ck_contents contents[CK_MAX_TENSORS];
    bool reads_back;
    uint64_t varying_tensors; /* that may hold what depends on an input with a gradient */
    ck_notes fixed_blanks;    /* set for those that do not */
    const ck_node *last_forward_value;
    ck_flow_name *first_name;
    ck_flow_name *last_name;

    ck_write_list results;
    int savable_count;
    const char *savable[CK_MAX_TENSORS];
};

/* The tensor's number in the description, given a list by those numbers that has it. */
static inline int ck_declared_number(ck_tensor *const *tensors, const ck_tensor *tensor)
{
    int number = 0;
    while (tensors[number] != tensor)
        number++;
    return number;
}

/* flatten.c */

void ck_flatten(ck_derived *derived, const ck_checked *forward);

/* writes.c */

void ck_add_write(ck_derived *derived, ck_write_list *list, const ck_write *model);
/* What a load of an output or of scratch gives after the forward's writes so far. */
ck_node *ck_read_back(ck_derived *derived, int tensor, ck_node *const *indices);
/* Which elements of a write are still there once all the later ones are done. */
ck_conjunction ck_lasting_elements(ck_derived *derived, const ck_write *write);
/* Fails if the write cannot be differentiated. */
void ck_check_write(ck_derived *derived, const ck_write *write);

/* maxima.c */

/* Sets a note for each maximum that none of the values depend on, as a softmax does not. */
void ck_find_idle_maxima(ck_flow *flow, ck_node *const *values, int count, ck_notes *idle);

/* compared.c */

/* Finds the values that the results compare with something chosen from them, and that could round
 * differently if they were worked out twice. Each has itself as a note, and so has all that is chosen from
 * it. */
ck_notes ck_find_compared(ck_derived *derived, ck_arena *arena);

/* derivatives.c */

/* An elementwise node's gradient, passed on to one operand, and still with the node's axes. False if that is
 * zero. */
bool ck_pass_gradient(ck_flow *flow, ck_node *node, int operand, ck_masked *gradient);

/* crossings.c: the same for a reduction, a scan, a dot or a shuffle. It has no axis that the operand lacks.
 */

bool ck_pass_gradient_across(ck_flow *flow, ck_node *node, int operand, ck_masked *gradient);

/* backward.c */

/* The d_NAME that is for an input tensor, by its number, or for a SYMBOL; else -1. */
int ck_gradient_of_tensor(const ck_derived *derived, int tensor);
int ck_gradient_of_symbol(const ck_derived *derived, const ck_node *symbol);
/* The d_NAME of the output that a write is to, or NULL. */
ck_tensor *ck_seed_of(const ck_derived *derived, const ck_write *write);
/* Adds the writes of each d_NAME to the results. */
void ck_differentiate(ck_derived *derived);

/* inputs.c */

/* Adds the writes of one d_NAME, from the gradients of the loads or the symbol that it is for. */
void ck_write_gradient(ck_derived *derived, int tensor, ck_node *const *reads,
                       const ck_masked *const *gradients, int count);

/* saved.c */

/* For a gradient: lists what could be saved, and loads what is. */
void ck_use_saved(ck_derived *derived);
/* For a forward: makes the results its own writes, and those of the saved reductions. */
void ck_fill_saved(ck_derived *derived);

/* derive.c */

/* Sets a note for all that the writes are made of, short of the nodes that `stops` has. That and the arena
 * may be NULL. */
ck_notes ck_find_needed(ck_flow *flow, const ck_write_list *writes, const ck_notes *stops, ck_arena *arena);
void ck_rebuild_write(ck_flow *flow, ck_write *write, ck_notes *made, bool resolves_shuffles);
/* A new pass with the flow's axes, for ck_emit_write to fill. */
ck_prepass *ck_start_emitting(ck_derived *derived);
void ck_emit_write(ck_prepass *emitted, const ck_write *write);
/* Makes whole the axes that the pass has come to use. */
void ck_finish_emitting(ck_prepass *emitted);
