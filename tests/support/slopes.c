#include "tests/support/slopes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "protocol/json.h"

/* The difference errs by the square of its step, and by the rounding of the outputs over that step. */
typedef struct {
    double step;
    double tolerance;
} stride;

static const stride of_f64 = {1e-6, 2e-6};
static const stride of_f32 = {1e-3, 1e-3}; /* for a kernel with an output that is f32 whatever it is given */

enum {
    SINGLE_ELEMENTS = 3
};

static const char *with_type(ck_arena *arena, const char *tensors, const char *type)
{
    CK_AUTO(ck_text) text = {0};
    for (const char *at = tensors; *at; at++)
        ck_text_append(&text, *at == '@' ? type : at, *at == '@' ? strlen(type) : 1);
    return ck_arena_format(arena, "%s", ck_text_string(&text));
}

/* `key` wraps the kernel, unless it is NULL. */
static const char *params_of(ck_arena *arena, const ck_gradient_call *call, const char *key,
                             const char *saved)
{
    CK_AUTO(ck_text) text = {0};
    if (key)
        ck_text_format(&text, "{\"kernel\": {\"%s\": %s%s%s, \"saved\": %s}", key, call->kernel,
                       call->of ? ", \"of\": " : "", call->of ? call->of : "", saved ? saved : "[]");
    else
        ck_text_format(&text, "{\"kernel\": %s", call->kernel);
    if (call->params)
        ck_text_format(&text, ", %s", call->params);
    if (call->outputs && !(key && strcmp(key, "gradient") == 0))
        ck_text_format(&text, ", \"outputs\": %s", call->outputs);
    return ck_arena_format(arena, "%s}", ck_text_string(&text));
}

static bool bind_forward(ck_trial *trial, const char *device, const ck_gradient_call *call, const char *type,
                         const char *saved)
{
    return ck_trial_bind(trial, device, params_of(&trial->arena, call, saved ? "forward" : NULL, saved),
                         with_type(&trial->arena, call->tensors, type));
}

static bool is_saved(const char *name)
{
    return strncmp(name, "saved_", strlen("saved_")) == 0;
}

static bool has_failed(ck_error *error, const ck_trial *cause)
{
    *error = cause->error;
    return false;
}

bool ck_gradient_bind(ck_trial *trial, const char *device, const ck_gradient_call *call, const char *type,
                      const char *saved)
{
    CK_AUTO(ck_trial) forward = {0};
    if (!bind_forward(&forward, device, call, type, saved))
        return has_failed(&trial->error, &forward);
    CK_AUTO(ck_text) tensors = {0};
    ck_text_add(&tensors, with_type(&forward.arena, call->tensors, type));
    for (int at = 0; at < forward.binding.tensor_count; at++) {
        const ck_bound_tensor *output = &forward.binding.tensors[at];
        if (output->role != CK_TENSOR_OUTPUT || !(ck_is_float(output->view.dtype) || is_saved(output->name)))
            continue;
        ck_text_format(&tensors, " %s%s=%s[", is_saved(output->name) ? "" : "d_", output->name,
                       ck_dtypes[output->view.dtype].name);
        for (int dimension = 0; dimension < output->view.rank; dimension++)
            ck_text_format(&tensors, "%s%lld", dimension ? "," : "",
                           (long long)output->view.shape[dimension]);
        ck_text_add(&tensors, "]");
    }
    return ck_trial_bind(trial, device, params_of(&trial->arena, call, "gradient", saved),
                         ck_arena_format(&trial->arena, "%s", tensors.data));
}

typedef struct {
    ck_trial forward;
    ck_trial gradient;
    unsigned short dice[3];
    stride stride;
} comparison;

static void comparison_release(comparison *both)
{
    ck_trial_release(&both->forward);
    ck_trial_release(&both->gradient);
}

/* The sum of each output times its d_NAME, with an input moved along a direction. Outputs that are not finite
 * must be masked, or stay as they are. */
static bool find_loss(comparison *both, const char *input, const double *direction, double step, double *loss)
{
    ck_trial *forward = &both->forward;
    for (int64_t at = ck_view_elements(&ck_trial_tensor_find(forward, input)->view); at-- > 0;)
        ck_trial_set(forward, input, at,
                     ck_trial_get(&both->gradient, CK_TRIAL_INITIAL, input, at) + step * direction[at]);
    if (!ck_trial_run_reference(forward))
        return false;
    *loss = 0;
    for (int number = 0; number < forward->binding.tensor_count; number++) {
        const ck_bound_tensor *output = &forward->binding.tensors[number];
        const char *seed = ck_arena_format(&forward->arena, "d_%s", output->name);
        for (int64_t at = output->role == CK_TENSOR_OUTPUT && ck_is_float(output->view.dtype)
                              ? ck_view_elements(&output->view)
                              : 0;
             at-- > 0;) {
            double value = ck_trial_get(forward, CK_TRIAL_EXPECTED, output->name, at);
            *loss += isfinite(value) ? value * ck_trial_get(&both->gradient, CK_TRIAL_INITIAL, seed, at) : 0;
        }
    }
    return true;
}

static bool compare_along(comparison *both, const char *gradient, const double *direction, int64_t elements,
                          ck_error *error)
{
    const char *input = gradient + strlen("d_");
    double losses[3];
    double step = both->stride.step;
    if (!find_loss(both, input, direction, step, &losses[0]) ||
        !find_loss(both, input, direction, -step, &losses[1]) ||
        !find_loss(both, input, direction, 0, &losses[2]))
        return has_failed(error, &both->forward);
    double slope = 0;
    for (int64_t at = 0; at < elements; at++)
        slope += direction[at] * ck_trial_get(&both->gradient, CK_TRIAL_EXPECTED, gradient, at);
    double measured = (losses[0] - losses[1]) / (2 * step);
    return fabs(slope - measured) <=
               both->stride.tolerance * (1 + fabs(measured)) + fabs(losses[2]) * 1e-14 / step ||
           ck_fail(error, CK_ERROR_INTERNAL, "%s gives a slope of %.9g, and finite differences %.9g",
                   gradient, slope, measured);
}

static bool compare_slopes(comparison *both, const ck_bound_tensor *gradient, ck_error *error)
{
    int64_t elements = ck_view_elements(&gradient->view);
    for (int round = 0; elements > 0 && round <= SINGLE_ELEMENTS; round++) {
        double *direction = CK_NEW_ARRAY(&both->forward.arena, double, elements);
        for (int64_t at = 0; round == 0 && at < elements; at++)
            direction[at] = 2 * erand48(both->dice) - 1;
        direction[(int64_t)(erand48(both->dice) * (double)elements)] = 1;
        if (!compare_along(both, gradient->name, direction, elements, error))
            return false;
    }
    return true;
}

bool ck_gradient_has_the_slopes(const ck_gradient_call *call, ck_error *error)
{
    CK_AUTO(comparison) both = {.dice = {1, 2, 3}, .stride = of_f64};
    if (!ck_gradient_bind(&both.gradient, "cpu", call, "f64", NULL) ||
        !ck_trial_run_reference(&both.gradient))
        return has_failed(error, &both.gradient);
    if (!bind_forward(&both.forward, "cpu", call, "f64", NULL))
        return has_failed(error, &both.forward);
    for (int at = 0; at < both.forward.binding.tensor_count; at++) {
        const ck_bound_tensor *output = &both.forward.binding.tensors[at];
        both.stride = output->role == CK_TENSOR_OUTPUT && output->view.dtype == CK_F32 ? of_f32 : both.stride;
    }
    int compared = 0;
    for (int at = 0; at < both.gradient.binding.tensor_count; at++) {
        const ck_bound_tensor *gradient = &both.gradient.binding.tensors[at];
        if (gradient->role != CK_TENSOR_OUTPUT || gradient->view.dtype != CK_F64 || gradient->view.rank == 0)
            continue;
        compared++;
        if (!compare_slopes(&both, gradient, error))
            return false;
    }
    return compared > 0 || ck_fail(error, CK_ERROR_INTERNAL, "there is no gradient in f64 to compare");
}

/* Copies the outputs that both have, or the saved ones. */
static void copy_tensors(const ck_trial *from, ck_trial_copy source, ck_trial *to, ck_trial_copy copy,
                         bool are_saved)
{
    for (int number = 0; number < from->binding.tensor_count; number++) {
        const ck_bound_tensor *tensor = &from->binding.tensors[number];
        if (tensor->role != CK_TENSOR_OUTPUT || is_saved(tensor->name) != are_saved)
            continue;
        for (int64_t at = ck_view_elements(&tensor->view); at-- > 0;)
            memcpy(ck_trial_address(to, copy, tensor->name, at),
                   ck_trial_address(from, source, tensor->name, at),
                   (size_t)ck_dtypes[tensor->view.dtype].bytes);
    }
}

/* Runs the trial, and holds it to what another's reference gave. */
static bool gives_the_same(ck_trial *trial, const ck_trial *other)
{
    trial->size_of_terms = other->size_of_terms;
    if (!ck_trial_run_reference(trial) || !ck_trial_run_device(trial))
        return false;
    copy_tensors(other, CK_TRIAL_EXPECTED, trial, CK_TRIAL_EXPECTED, false);
    return ck_trial_compare(trial);
}

static const char *saved_list(ck_trial *trial)
{
    cJSON *report = ck_json_parse(trial->program.report, strlen(trial->program.report), NULL, &trial->error);
    CK_AUTO(ck_text) list = {0};
    if (cJSON_GetArraySize(ck_json_get(report, "saved")) > 0)
        ck_json_write(&list, ck_json_get(report, "saved"));
    cJSON_Delete(report);
    return list.length ? ck_arena_format(&trial->arena, "%s", list.data) : NULL;
}

bool ck_gradient_agrees_when_saved(ck_trial *trial, const ck_gradient_call *call, const char *type)
{
    const char *saved = saved_list(trial);
    if (!saved)
        return true;
    CK_AUTO(ck_trial) plain = {.size_of_terms = trial->size_of_terms};
    CK_AUTO(ck_trial) forward = {0};
    CK_AUTO(ck_trial) gradient = {0};
    if (!bind_forward(&plain, trial->device, call, type, NULL) || !ck_trial_run_reference(&plain))
        return has_failed(&trial->error, &plain);
    if (!bind_forward(&forward, trial->device, call, type, saved) || !gives_the_same(&forward, &plain))
        return ck_fail(&trial->error, CK_ERROR_INTERNAL, "in the forward that saves: %s",
                       forward.error.message);
    bool is_bound = ck_gradient_bind(&gradient, trial->device, call, type, saved);
    if (is_bound)
        copy_tensors(&forward, CK_TRIAL_ACTUAL, &gradient, CK_TRIAL_INITIAL, true);
    return (is_bound && gives_the_same(&gradient, trial)) ||
           ck_fail(&trial->error, CK_ERROR_INTERNAL, "with saved reductions: %s", gradient.error.message);
}
