#include "protocol/view.h"

#include <stdlib.h>
#include <string.h>

bool ck_view_make_dense(ck_view *view)
{
    int64_t most_elements = (INT64_C(1) << 62) / ck_dtypes[view->dtype].bytes;
    int64_t stride = 1;
    view->offset = 0;
    for (int dimension = view->rank - 1; dimension >= 0; dimension--) {
        view->strides[dimension] = stride;
        if (__builtin_mul_overflow(stride, ck_max(view->shape[dimension], 1), &stride) ||
            stride > most_elements)
            return false;
    }
    return true;
}

int64_t ck_view_elements(const ck_view *view)
{
    int64_t elements = 1;
    for (int dimension = 0; dimension < view->rank; dimension++)
        elements *= view->shape[dimension];
    return elements;
}

bool ck_view_is_dense(const ck_view *view)
{
    if (ck_view_elements(view) == 0)
        return true;
    int64_t stride = 1;
    for (int dimension = view->rank - 1; dimension >= 0; dimension--) {
        if (view->shape[dimension] > 1 && view->strides[dimension] != stride)
            return false;
        stride *= view->shape[dimension];
    }
    return true;
}

bool ck_view_span(const ck_view *view, int64_t *first_bytes, int64_t *end_bytes)
{
    *first_bytes = *end_bytes = 0;
    if (ck_view_elements(view) == 0)
        return true;
    int64_t first = view->offset;
    int64_t last = view->offset;
    for (int dimension = 0; dimension < view->rank; dimension++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(view->strides[dimension], view->shape[dimension] - 1, &reach))
            return false;
        int64_t *bound = reach < 0 ? &first : &last;
        if (__builtin_add_overflow(*bound, reach, bound))
            return false;
    }
    int64_t bytes = ck_dtypes[view->dtype].bytes;
    return last < INT64_MAX && !__builtin_mul_overflow(first, bytes, first_bytes) &&
           !__builtin_mul_overflow(last + 1, bytes, end_bytes);
}

/* Counts through the first `rank` dimensions in row-major order, keeping `place` in step. */
static bool advance(const ck_view *view, int rank, int64_t *coordinates, int64_t *place)
{
    for (int dimension = rank - 1; dimension >= 0; dimension--) {
        if (++coordinates[dimension] < view->shape[dimension]) {
            *place += view->strides[dimension];
            return true;
        }
        *place -= view->strides[dimension] * (view->shape[dimension] - 1);
        coordinates[dimension] = 0;
    }
    return false;
}

/* Whether each stride steps over all that the smaller ones reach, as in any slice or transpose. */
static bool strides_nest(const ck_view *view)
{
    for (int outer = 0; outer < view->rank; outer++) {
        int64_t stride = llabs(view->strides[outer]);
        int64_t reach = 0;
        for (int inner = 0; inner < view->rank; inner++) {
            if (inner != outer && llabs(view->strides[inner]) <= stride)
                reach += llabs(view->strides[inner]) * (view->shape[inner] - 1);
        }
        if (view->shape[outer] > 1 && stride <= reach)
            return false;
    }
    return true;
}

bool ck_view_may_overlap(const ck_view *view)
{
    enum {
        MOST_PLACES_TRIED = 1 << 16
    };
    if (ck_view_elements(view) == 0 || strides_nest(view))
        return false;
    int64_t first_bytes = 0;
    int64_t end_bytes = 0;
    int bytes = ck_dtypes[view->dtype].bytes;
    if (!ck_view_span(view, &first_bytes, &end_bytes) ||
        (end_bytes - first_bytes) / bytes > MOST_PLACES_TRIED)
        return true;
    uint8_t seen[MOST_PLACES_TRIED / 8] = {0};
    int64_t coordinates[CK_MAX_RANK] = {0};
    int64_t place = view->offset - first_bytes / bytes;
    do {
        if (seen[place / 8] & 1 << place % 8)
            return true;
        seen[place / 8] |= (uint8_t)(1 << place % 8);
    } while (advance(view, view->rank, coordinates, &place));
    return false;
}

/* Moves whole runs: the inner dimensions that lie densely go in one copy. */
static void copy_runs(const ck_view *view, char *to, const char *from, bool to_is_dense)
{
    if (ck_view_elements(view) == 0)
        return;
    int rank = view->rank;
    int64_t run = 1;
    while (rank > 0 && (view->shape[rank - 1] == 1 || view->strides[rank - 1] == run))
        run *= view->shape[--rank];
    int64_t bytes = ck_dtypes[view->dtype].bytes;
    int64_t coordinates[CK_MAX_RANK] = {0};
    int64_t place = view->offset;
    int64_t done = 0;
    do {
        memcpy(to + (to_is_dense ? done : place) * bytes, from + (to_is_dense ? place : done) * bytes,
               (size_t)(run * bytes));
        done += run;
    } while (advance(view, rank, coordinates, &place));
}

void ck_view_gather(const ck_view *view, const void *storage, void *dense)
{
    copy_runs(view, dense, storage, true);
}

void ck_view_scatter(const ck_view *view, void *storage, const void *dense)
{
    copy_runs(view, storage, dense, false);
}
