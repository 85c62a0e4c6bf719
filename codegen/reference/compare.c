#include "codegen/reference/compare.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

int64_t ck_view_locate(const ck_view *view, int64_t element)
{
    int64_t offset = view->offset;
    for (int dimension = view->rank - 1; dimension >= 0; dimension--) {
        offset += element % view->shape[dimension] * view->strides[dimension];
        element /= view->shape[dimension];
    }
    return offset;
}

static ck_scalar element_of(ck_host_tensor tensor, int64_t element)
{
    ck_dtype type = tensor.view->dtype;
    const char *storage = tensor.storage;
    return ck_scalar_load(type, storage + ck_view_locate(tensor.view, element) * ck_dtypes[type].bytes);
}

/* The root mean square of the finite values, by hypot so that it cannot overflow. */
static double typical_size(ck_host_tensor tensor)
{
    int64_t count = ck_view_elements(tensor.view);
    int64_t finite = 0;
    double root = 0;
    for (int64_t element = 0; element < count; element++) {
        double value = element_of(tensor, element).real;
        if (isfinite(value)) {
            root = hypot(root, value / sqrt((double)count));
            finite++;
        }
    }
    return finite > 0 ? root * sqrt((double)count / (double)finite) : 0;
}

static double float_gap(double actual, double expected)
{
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return 0;
    return isfinite(actual) && isfinite(expected) ? fabs(actual - expected) : INFINITY;
}

static double integer_gap(ck_dtype type, int64_t actual, int64_t expected)
{
    bool is_above = type == CK_U64 ? (uint64_t)actual > (uint64_t)expected : actual > expected;
    uint64_t rise = (uint64_t)actual - (uint64_t)expected;
    return (double)(is_above ? rise : -rise);
}

/* 1 if few enough integers differ for boundaries to explain it, else 0. */
static double integer_allowance(ck_host_tensor actual, ck_host_tensor expected, const ck_tolerance *tolerance)
{
    int64_t count = ck_view_elements(expected.view);
    if (tolerance->off_by_one_share == 0)
        return 0;
    int64_t unequal = 0;
    for (int64_t element = 0; element < count; element++)
        unequal += element_of(actual, element).integer != element_of(expected, element).integer;
    return (double)unequal <= tolerance->off_by_one_share * (double)count;
}

static void write_element(ck_text *text, ck_host_tensor tensor, int64_t element)
{
    ck_dtype type = tensor.view->dtype;
    ck_scalar value = element_of(tensor, element);
    if (ck_is_float(type))
        ck_text_format(text, "%.*g", type == CK_F64 ? 17 : 9, value.real);
    else if (type == CK_U64)
        ck_text_format(text, "%" PRIu64, (uint64_t)value.integer);
    else
        ck_text_format(text, "%" PRId64, value.integer);
}

static void write_index(ck_text *text, const ck_view *view, int64_t element)
{
    int64_t span = ck_view_elements(view);
    ck_text_add(text, "[");
    for (int dimension = 0; dimension < view->rank; dimension++) {
        span /= view->shape[dimension];
        ck_text_format(text, "%s%" PRId64, dimension > 0 ? ", " : "", element / span);
        element %= span;
    }
    ck_text_add(text, "]");
}

static void describe(ck_host_tensor actual, ck_host_tensor expected, int64_t worst, double allowed,
                     ck_difference *difference)
{
    CK_AUTO(ck_text) text = {0};
    int64_t count = ck_view_elements(expected.view);
    if (difference->wrong_count > 0)
        ck_text_format(&text, "%" PRId64 " of %" PRId64 " differ", difference->wrong_count, count);
    else
        ck_text_format(&text, "all %" PRId64 " %s", count, worst < 0 ? "are equal" : "agree");
    if (worst >= 0) {
        ck_text_add(&text, "; the worst is ");
        write_index(&text, expected.view, worst);
        ck_text_add(&text, ": ");
        write_element(&text, actual, worst);
        ck_text_add(&text, difference->wrong_count > 0 ? ", not " : " for ");
        write_element(&text, expected, worst);
        ck_text_format(&text, " (allowed %.2g)", allowed);
    }
    snprintf(difference->description, sizeof difference->description, "%s", ck_text_string(&text));
}

bool ck_compare(ck_host_tensor actual, ck_host_tensor expected, const ck_tolerance *tolerance,
                ck_difference *difference)
{
    ck_dtype type = expected.view->dtype;
    bool is_float = ck_is_float(type);
    double least_allowed = is_float ? tolerance->absolute + tolerance->of_typical * typical_size(expected)
                                    : integer_allowance(actual, expected, tolerance);
    *difference = (ck_difference){0};
    int64_t worst = -1;
    double allowed_at_worst = 0;
    int64_t count = ck_view_elements(expected.view);
    for (int64_t element = 0; element < count; element++) {
        ck_scalar got = element_of(actual, element);
        ck_scalar wanted = element_of(expected, element);
        double gap =
            is_float ? float_gap(got.real, wanted.real) : integer_gap(type, got.integer, wanted.integer);
        if (gap == 0)
            continue;
        double allowed = least_allowed;
        if (is_float && isfinite(wanted.real))
            allowed += tolerance->relative * fabs(wanted.real);
        double share = allowed > 0 && isfinite(gap) ? gap / allowed : INFINITY;
        difference->wrong_count += share > 1;
        if (share > difference->worst_share) {
            difference->worst_share = share;
            worst = element;
            allowed_at_worst = allowed;
        }
    }
    describe(actual, expected, worst, allowed_at_worst, difference);
    return difference->wrong_count == 0;
}
