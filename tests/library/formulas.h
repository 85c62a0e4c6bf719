/* Each kernel of the library as plain C, which gives one element of its first output. */
#pragma once

#include <math.h>
#include <string.h>

#include "protocol/json.h"
#include "tests/support/harness.h"

typedef struct {
    const ck_trial *trial;
    const cJSON *params;
    int64_t element;
    int64_t index[CK_MAX_RANK]; /* of that element */
} question;

static bool has(const question *ask, const char *name)
{
    for (int at = 0; at < ask->trial->binding.tensor_count; at++) {
        if (strcmp(ask->trial->tensors[at].name, name) == 0)
            return true;
    }
    return false;
}

static int64_t size_of(const question *ask, const char *name, int dimension)
{
    const ck_view *view = &ck_trial_tensor_find(ask->trial, name)->view;
    return view->shape[dimension < 0 ? view->rank + dimension : dimension];
}

static double flat(const question *ask, const char *name, int64_t element)
{
    return ck_trial_get(ask->trial, CK_TRIAL_INITIAL, name, element);
}

/* A dimension of 1 broadcasts. */
static double element_at(const question *ask, const char *name, const int64_t index[CK_MAX_RANK])
{
    const ck_view *view = &ck_trial_tensor_find(ask->trial, name)->view;
    int64_t element = 0;
    for (int dimension = 0; dimension < view->rank; dimension++)
        element = element * view->shape[dimension] + (view->shape[dimension] == 1 ? 0 : index[dimension]);
    return flat(ask, name, element);
}
#define AT(name, ...) element_at(ask, name, (const int64_t[CK_MAX_RANK]){__VA_ARGS__})

static const cJSON *option(const question *ask, const char *name)
{
    return ck_json_get(ck_json_get(ask->params, "comptime"), name);
}

static bool option_is(const question *ask, const char *name, const char *value)
{
    return cJSON_IsString(option(ask, name)) && strcmp(option(ask, name)->valuestring, value) == 0;
}

static int64_t pair_option(const question *ask, const char *name, int which, int64_t otherwise)
{
    return option(ask, name) ? cJSON_GetArrayItem(option(ask, name), which)->valueint : otherwise;
}

/* The elements of x along the chosen axis are `length` apart by `step`. */
typedef struct {
    int64_t length;
    int64_t step;
} line;

static line line_of(const question *ask)
{
    const ck_view *view = &ck_trial_tensor_find(ask->trial, "x")->view;
    if (option_is(ask, "axis", "all"))
        return (line){ck_view_elements(view), 1};
    int axis = ((option(ask, "axis") ? option(ask, "axis")->valueint : -1) + view->rank) % view->rank;
    line along = {view->shape[axis], 1};
    for (int dimension = axis + 1; dimension < view->rank; dimension++)
        along.step *= view->shape[dimension];
    return along;
}

static double reduce_formula(const question *ask)
{
    line along = line_of(ask);
    int64_t start = ask->element / along.step * along.step * along.length + ask->element % along.step;
    double sign = option_is(ask, "op", "min") || option_is(ask, "op", "argmin") ? -1 : 1;
    double sum = 0;
    double product = 1;
    double best = flat(ask, "x", start);
    int64_t place = 0;
    for (int64_t n = 0; n < along.length; n++) {
        double x = flat(ask, "x", start + n * along.step);
        sum += x;
        product *= x;
        if (sign * x > sign * best) {
            best = x;
            place = n;
        }
    }
    if (option_is(ask, "op", "min") || option_is(ask, "op", "max"))
        return best;
    if (option_is(ask, "op", "argmin") || option_is(ask, "op", "argmax"))
        return (double)place;
    if (option_is(ask, "op", "prod"))
        return product;
    return option_is(ask, "op", "mean") ? sum / (double)along.length : sum;
}

static double scan_formula(const question *ask)
{
    line along = line_of(ask);
    int64_t own = ask->element / along.step % along.length;
    int64_t back = cJSON_IsTrue(option(ask, "reverse")) ? 1 : -1;
    bool multiplies = option_is(ask, "op", "prod");
    double total = multiplies;
    for (int64_t n = own + back * cJSON_IsTrue(option(ask, "exclusive")); n >= 0 && n < along.length;
         n += back) {
        double x = flat(ask, "x", ask->element + (n - own) * along.step);
        total = multiplies ? total * x : total + x;
    }
    return total;
}

static double softmax_formula(const question *ask)
{
    line along = line_of(ask);
    int64_t start = ask->element - ask->element / along.step % along.length * along.step;
    double own = flat(ask, "x", ask->element);
    double total = 0;
    for (int64_t n = 0; n < along.length; n++)
        total += exp(flat(ask, "x", start + n * along.step) - own);
    return cJSON_IsTrue(option(ask, "logarithm")) ? -log(total) : 1 / total;
}

static double norm_formula(const question *ask, bool centres)
{
    int64_t length = size_of(ask, "x", -1);
    int64_t own = ask->element % length;
    double mean = 0;
    for (int64_t n = 0; centres && n < length; n++)
        mean += flat(ask, "x", ask->element - own + n) / (double)length;
    double variance = 0;
    for (int64_t n = 0; n < length; n++)
        variance += pow(flat(ask, "x", ask->element - own + n) - mean, 2) / (double)length;
    double y = (flat(ask, "x", ask->element) - mean) / sqrt(variance + 1e-5);
    return y * (has(ask, "weight") ? AT("weight", own) : 1) + (has(ask, "bias") ? AT("bias", own) : 0);
}

static double layer_norm_formula(const question *ask)
{
    return norm_formula(ask, true);
}

static double rms_norm_formula(const question *ask)
{
    return norm_formula(ask, false);
}

/* With one batch dimension. */
static double matmul_formula(const question *ask)
{
    const int64_t *at = ask->index;
    double sum = has(ask, "bias") ? AT("bias", at[2]) : 0;
    for (int64_t k = 0; k < size_of(ask, "a", -1); k++)
        sum += AT("a", at[0], at[1], k) * AT("b", at[0], k, at[2]);
    return sum;
}

static double cached(const question *ask, const char *name, int64_t j, int64_t d)
{
    int64_t b = ask->index[0];
    bool is_paged = has(ask, "pages");
    int64_t g = ask->index[1] / (size_of(ask, "q", 1) / size_of(ask, "k", is_paged ? 2 : 1));
    if (!is_paged)
        return AT(name, b, g, j, d);
    int64_t page_size = size_of(ask, "k", 1);
    return AT(name, (int64_t)AT("pages", b, j / page_size), j % page_size, g, d);
}

/* A kernel that is not called by its name has the bottom-right causal mask. */
static double attention_formula(const question *ask)
{
    const int64_t *at = ask->index;
    int64_t keys = has(ask, "lengths") ? (int64_t)AT("lengths", at[0]) : size_of(ask, "k", 2);
    if (cJSON_IsObject(ck_json_get(ask->params, "kernel")))
        keys -= size_of(ask, "q", 2) - 1 - at[2];
    int64_t depth = size_of(ask, "q", 3);
    double total = 0;
    double sum = 0;
    for (int64_t j = 0; j < keys; j++) {
        if (has(ask, "keep") && AT("keep", at[0], at[1], at[2], j) == 0)
            continue;
        double score = has(ask, "bias") ? AT("bias", at[0], at[1], at[2], j) : 0;
        for (int64_t d = 0; d < depth; d++)
            score += AT("q", at[0], at[1], at[2], d) * cached(ask, "k", j, d) / sqrt((double)depth);
        total += exp(score);
        sum += exp(score) * cached(ask, "v", j, at[3]);
    }
    return total == 0 ? 0 : sum / total;
}

static double conv2d_formula(const question *ask)
{
    const int64_t *at = ask->index;
    int64_t channels = size_of(ask, "w", 1);
    int64_t group = at[1] / (size_of(ask, "w", 0) / (size_of(ask, "x", 1) / channels));
    double sum = has(ask, "bias") ? AT("bias", at[1]) : 0;
    for (int64_t tap = 0; tap < size_of(ask, "w", 2) * size_of(ask, "w", 3); tap++) {
        int64_t within[] = {tap / size_of(ask, "w", 3), tap % size_of(ask, "w", 3)};
        int64_t source[2];
        bool is_inside = true;
        for (int side = 0; side < 2; side++) {
            source[side] = at[2 + side] * pair_option(ask, "stride", side, 1) +
                           within[side] * pair_option(ask, "dilation", side, 1) -
                           pair_option(ask, "padding", side, 0);
            is_inside = is_inside && source[side] >= 0 && source[side] < size_of(ask, "x", 2 + side);
        }
        for (int64_t c = 0; is_inside && c < channels; c++)
            sum += AT("w", at[1], c, within[0], within[1]) *
                   AT("x", at[0], group * channels + c, source[0], source[1]);
    }
    return sum;
}

static double filter_at(const question *ask, double t)
{
    double a = option(ask, "cubic_a") ? option(ask, "cubic_a")->valuedouble : -0.75;
    if (option_is(ask, "filter", "lanczos3")) {
        double lobes = t == 0 ? 1 : 3 * sin(M_PI * t) * sin(M_PI * t / 3) / pow(M_PI * t, 2);
        return t < 3 ? lobes : 0;
    }
    if (!option_is(ask, "filter", "cubic"))
        return fmax(1 - t, 0);
    if (t < 1)
        return (a + 2) * t * t * t - (a + 3) * t * t + 1;
    return t < 2 ? a * (t * t * t - 5 * t * t + 8 * t - 4) : 0;
}

/* Resamples the dimensions from this one on, where `outer` numbers the source's earlier ones. */
static double resampled(const question *ask, int dimension, int64_t outer)
{
    if (dimension == ck_trial_tensor_find(ask->trial, "x")->view.rank)
        return flat(ask, "x", outer);
    int64_t size = size_of(ask, "x", dimension);
    double ratio = (double)size / (double)size_of(ask, "y", dimension);
    double own = (double)ask->index[dimension];
    double source = cJSON_IsTrue(option(ask, "align_corners"))
                        ? own * (double)(size - 1) / (double)ck_max(size_of(ask, "y", dimension) - 1, 1)
                        : (own + 0.5) * ratio - 0.5;
    if (option_is(ask, "filter", "nearest"))
        return resampled(ask, dimension + 1, outer * size + (int64_t)floor(source + 0.5 + 1e-9));
    double widening = cJSON_IsTrue(option(ask, "antialias")) ? fmax(ratio, 1) : 1;
    double total = 0;
    double sum = 0;
    for (int64_t tap = (int64_t)floor(source - 3 * widening); (double)tap < source + 3 * widening; tap++) {
        double weight = filter_at(ask, fabs((double)tap - source) / widening);
        int64_t inside = ck_min(ck_max(tap, 0), size - 1);
        if (weight == 0 || (inside != tap && option_is(ask, "border", "renormalize")))
            continue;
        total += weight;
        sum += weight * resampled(ask, dimension + 1, outer * size + inside);
    }
    return sum / total;
}

/* With one batch dimension. */
static double resample_formula(const question *ask)
{
    double value = resampled(ask, 1, ask->index[0]);
    return ck_trial_tensor_find(ask->trial, "x")->view.dtype == CK_U8 ? fmin(fmax(nearbyint(value), 0), 255)
                                                                      : value;
}
