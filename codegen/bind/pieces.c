/* A view as the code sees it: each declared dimension as runs with one stride, and coarse facts about them.
 */
#include "codegen/bind/binder.h"

typedef struct {
    int64_t size;
    int64_t stride;
} run;

/* Merges what can be merged, so that ranks and sizes of 1 leave no trace. Gives at least one run. */
static int find_runs(const ck_shape *full, const ck_tensor_state *state, int dimension, run *runs)
{
    int count = 0;
    for (int at = 0; at < full->rank; at++) {
        int64_t size = full->sizes[at];
        int own = state->starts[dimension + 1] - full->rank + at;
        bool is_broadcast = own < state->starts[dimension] || state->view.shape[own] != size;
        int64_t stride = is_broadcast ? 0 : state->view.strides[own];
        if (size == 0) {
            runs[0] = (run){0, 0};
            return 1;
        }
        if (size == 1)
            continue;
        if (count > 0 && runs[count - 1].stride == (ck_wide)size * stride)
            runs[count - 1] = (run){runs[count - 1].size * size, stride};
        else
            runs[count++] = (run){size, stride};
    }
    if (count == 0)
        runs[count++] = (run){1, 0};
    return count;
}

/* The run to call ONE, or -1. A last run of size 1 is taken too, so that short tensors share the long ones'
 * code.
 */
static int find_unit_run(const run *runs, int count)
{
    for (int at = count - 1; at >= 0; at--) {
        if (runs[at].stride == 1)
            return at;
    }
    return count > 0 && runs[count - 1].size <= 1 ? count - 1 : -1;
}

static bool is_aliased(const ck_binder *binder, int number)
{
    const ck_description *description = binder->evaluator.description;
    const ck_argument *own = binder->tensors[number].argument;
    for (int at = 0; own && own->storage && at < description->tensor_count; at++) {
        const ck_argument *other = binder->tensors[at].argument;
        if (at != number && other && other->storage == own->storage &&
            (description->tensors[at]->role != CK_TENSOR_INPUT ||
             description->tensors[number]->role != CK_TENSOR_INPUT))
            return true;
    }
    return false;
}

static void describe_addresses(const ck_view *view, const run *runs, int count, int unit_run,
                               ck_tensor_facts *facts)
{
    int64_t grain = 16 / ck_dtypes[view->dtype].bytes;
    ck_wide reach = 0;
    facts->is_aligned = view->offset % grain == 0;
    for (int at = 0; at < count; at++) {
        ck_wide stride = runs[at].stride;
        facts->is_aligned &=
            runs[at].size > 0 && (at == unit_run || (stride >= 0 && runs[at].stride % grain == 0));
        if (reach <= INT32_MAX)
            reach += (stride < 0 ? -stride : stride) * ck_max(runs[at].size - 1, 0);
    }
    facts->is_near = reach <= INT32_MAX;
}

/* `facts` has its piece counts already. */
static void bind_runs(ck_binder *binder, const ck_view *view, int rank, const run *runs, int count,
                      ck_tensor_facts *facts)
{
    int unit_run = find_unit_run(runs, count);
    facts->type = (uint8_t)view->dtype;
    describe_addresses(view, runs, count, unit_run, facts);

    binder->word_count++;
    for (int dimension = 0, at = 0; dimension < rank; dimension++) {
        for (int piece = 0; piece < facts->piece_counts[dimension]; piece++, at++) {
            ck_stride_kind kind = runs[at].size > 1 && runs[at].stride == 0 ? CK_STRIDE_ZERO : CK_STRIDE_ANY;
            facts->stride_kinds[dimension][piece] = (uint8_t)(at == unit_run ? CK_STRIDE_ONE : kind);
            binder->words[binder->word_count++] = (uint64_t)runs[at].size;
            binder->words[binder->word_count++] = at == unit_run ? 1 : (uint64_t)runs[at].stride;
        }
    }
}

static int find_all_runs(const ck_binder *binder, int number, run *runs, uint8_t *piece_counts)
{
    const ck_declared_tensor *tensor = binder->evaluator.description->tensors[number];
    int count = 0;
    for (int dimension = 0; dimension < tensor->rank; dimension++) {
        ck_shape full = ck_full_shape(binder, tensor, dimension);
        piece_counts[dimension] =
            (uint8_t)find_runs(&full, &binder->tensors[number], dimension, runs + count);
        count += piece_counts[dimension];
    }
    return count;
}

bool ck_input_is_contiguous(const ck_evaluator *evaluator, int number, int dimension)
{
    if (!(evaluator->present_tensors >> number & 1))
        return false;
    run runs[CK_MAX_RANK * CK_MAX_RANK] = {0};
    uint8_t piece_counts[CK_MAX_RANK] = {0};
    int count = find_all_runs((const ck_binder *)evaluator, number, runs, piece_counts);
    int first_run = 0;
    for (int at = 0; at < dimension; at++)
        first_run += piece_counts[at];
    return piece_counts[dimension] == 1 && find_unit_run(runs, count) == first_run;
}

void ck_bind_pieces(ck_binder *binder, int number)
{
    const ck_declared_tensor *tensor = binder->evaluator.description->tensors[number];
    ck_tensor_facts *facts = &binder->facts.tensors[number];
    run runs[CK_MAX_RANK * CK_MAX_RANK] = {0};
    int count = find_all_runs(binder, number, runs, facts->piece_counts);
    facts->is_aliased = is_aliased(binder, number);
    bind_runs(binder, &binder->tensors[number].view, tensor->rank, runs, count, facts);
}

bool ck_bind_copy(ck_binder *binder, int number, ck_view *view)
{
    const ck_description *description = binder->evaluator.description;
    const ck_declared_tensor *tensor = description->tensors[number];
    *view = (ck_view){.dtype = binder->tensors[number].view.dtype, .rank = tensor->rank};
    for (int at = 0; at < tensor->rank; at++)
        view->shape[at] = (int64_t)binder->words[description->measures[tensor->dimensions[at].measure]->word];
    if (!ck_view_make_dense(view)) {
        ck_binder_error(binder, CK_ERROR_LIMIT, "args", tensor->symbol->name,
                        "%s overlaps an output, and is too large to copy", tensor->symbol->name);
        return false;
    }
    ck_tensor_facts *facts = &binder->facts.copies[number];
    run runs[CK_MAX_RANK] = {0};
    for (int at = 0; at < tensor->rank; at++) {
        runs[at] = (run){view->shape[at], view->shape[at] > 1 ? view->strides[at] : 0};
        facts->piece_counts[at] = 1;
    }
    bind_runs(binder, view, tensor->rank, runs, tensor->rank, facts);
    return true;
}
