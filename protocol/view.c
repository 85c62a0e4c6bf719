#include "protocol/view.h"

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
