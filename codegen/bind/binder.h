/* What the files behind ck_bind share. */
#pragma once

#include "codegen/bind/facts.h"

typedef struct {
    int rank;
    int64_t sizes[CK_MAX_RANK];
} ck_shape;

/* A size, with the dimensions that it stands for: any number if it is starred, or is N with an `axis` of
 * "all". */
typedef struct {
    ck_shape shape;
    const ck_declared_tensor *source; /* where it was taken from */
    bool is_provisional;              /* only a 1 that may broadcast has been seen */
} ck_bound_size;

typedef struct {
    const ck_argument *argument; /* NULL for a tensor that is not given */
    ck_view view;
    int starts[CK_MAX_RANK + 1]; /* each declared dimension's first one in the view */
} ck_tensor_state;

typedef struct {
    ck_evaluator evaluator;
    const ck_call *call;
    const cJSON **arguments; /* of each symbol that the request's `args` has */
    ck_value *values;        /* of each symbol; NONE until it is needed */
    ck_bound_size **sizes;   /* of each symbol that a tensor has given a size */
    ck_tensor_state *tensors;
    ck_launch_facts facts;
    uint64_t *words;
    int word_count;
} ck_binder;

/* The pointer is "/section/name", or "/section" when the name is NULL. */
void ck_binder_error(ck_binder *binder, ck_error_kind kind, const char *section, const char *name,
                     const char *format, ...) CK_PRINTF(5, 6);
#define ck_refuse_argument(binder, section, name, ...) \
    (ck_binder_error(binder, CK_ERROR_INVALID_ARGUMENT, section, name, __VA_ARGS__), ck_failed())

/* bind.c */

/* One that has read nothing of the call yet. */
ck_binder ck_binder_make(ck_arena *arena, const ck_description *description, const ck_call *call,
                         ck_error *error);

/* request.c */

/* Takes in `args`, `outputs`, `comptime` and `types`, and binds the slots that tensors decide. */
bool ck_read_request(ck_binder *binder);
/* Works out a slot, a scalar or a let the first time that it is read. */
bool ck_binder_read(ck_evaluator *evaluator, const ck_symbol *symbol, ck_value *result);

/* shapes.c */

/* Takes the sizes from the given tensors. */
bool ck_bind_sizes(ck_binder *binder);
/* Works a measure out, once, into its word and its facts. */
bool ck_measure_value(ck_binder *binder, int measure, int64_t *value);
/* Settles a present tensor's view, and checks a given one against its declaration. */
bool ck_settle_view(ck_binder *binder, int tensor);
/* What a declared dimension stands for after broadcasting, once the view is settled. */
ck_shape ck_full_shape(const ck_binder *binder, const ck_declared_tensor *tensor, int dimension);

/* pieces.c */

/* What its facts will say. Needs its view. */
bool ck_input_is_contiguous(const ck_evaluator *evaluator, int number, int dimension);
/* Appends the tensor's words, its address first, and fills its facts. */
void ck_bind_pieces(ck_binder *binder, int number);
/* The same for an input's copy, which is dense and has one dimension for each that is declared. Gives its
 * view. False if it is too large to address. */
bool ck_bind_copy(ck_binder *binder, int number, ck_view *view);

/* whole.c */

/* Works out the extents of a running pass's axes, and what its code may know of the whole ones. */
bool ck_measure_axes(ck_binder *binder, int pass);

/* Bounds every size, for a derived kernel. */
void ck_bound_all_measures(ck_binder *binder);

/* gradient.c */

/* Settles which d_NAME outputs and which of the forward's optional outputs are present. */
bool ck_choose_gradients(ck_binder *binder);

/* large.c */

/* Sets the facts' large axes, once the tensors are bound. */
void ck_find_large_axes(ck_binder *binder);

/* empty.c */

/* Whether a pass would take long and change no element of an output. */
bool ck_find_futile(ck_binder *binder, const ck_declared_pass *pass, bool *is_futile);

/* overlap.c */

/* Once all views are settled: refuses the overlaps that the description forbids, and puts a pass first for
 * each input that is read and must be copied. */
bool ck_settle_overlaps(ck_binder *binder, const ck_symbol_set *reads);
/* The first tensor that has the very same elements under the same indices, which may be this one; or -1 if it
 * overlaps another in some other way. Inputs do not count against each other. */
int ck_find_storage(const ck_binder *binder, int number);
