/* The part of the harness that needs no compiler and no device. Each copy of the tensors is one block of
 * memory, so that a run can be checked for what it must leave alone. */
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/reference/reference.h"
#include "protocol/json.h"
#include "server/device/survey.h"
#include "tests/support/harness_tensors.h"

enum {
    GUARD_BYTES = 256,
    UNUSED_BYTE = 0xFF, /* a NaN in every float type */
};

void ck_trial_release(ck_trial *trial)
{
    ck_arena_release(&trial->arena);
    *trial = (ck_trial){0};
}

const ck_target *ck_trial_target(const char *device)
{
    if (strncmp(device, "cuda:", 5) != 0 && strncmp(device, "hip:", 4) != 0)
        return ck_target_find(strncmp(device, "sim:", 4) == 0 ? device + 4 : device);
    static ck_gpu_survey survey;
    ck_gpus_survey(&survey);
    for (int at = 0; at < survey.gpu_count; at++) {
        if (strcmp(survey.gpus[at].id, device) == 0)
            return ck_target_find(survey.gpus[at].target);
    }
    return NULL;
}

static bool bind_sketches(ck_trial *trial, const cJSON *params, const ck_tensor_sketch *sketches, int count)
{
    ck_argument arguments[CK_MAX_TENSORS];
    for (int at = 0; at < count; at++) {
        const ck_tensor_sketch *sketch = &sketches[at];
        arguments[at] = (ck_argument){.name = sketch->tensor.name,
                                      .view = sketch->tensor.view,
                                      .storage = 1 + (uint64_t)(sketch->same_as < 0 ? at : sketch->same_as)};
    }
    ck_call call = {
        .target = trial->instance.target, .tensors = arguments, .tensor_count = count, .params = params};
    const cJSON *kernel = cJSON_GetObjectItemCaseSensitive(params, "kernel");
    trial->instance.description = ck_description_parse(&trial->arena, kernel, &trial->error);
    if (!trial->instance.description ||
        !ck_bind(&trial->arena, trial->instance.description, &call, &trial->binding, &trial->error))
        return false;
    trial->instance.facts = trial->binding.facts;
    return true;
}

static bool bind_text(ck_trial *trial, const char *device, const char *params, const char *tensors,
                      ck_tensor_sketch *sketches, int *count)
{
    trial->device = device;
    trial->instance.target = ck_trial_target(device);
    if (!trial->instance.target)
        return ck_fail(&trial->error, CK_ERROR_NOT_FOUND, "there is no device or target '%s'", device);
    const char *turned_off = getenv("CUBEK_TEST_WITHOUT");
    if (turned_off && !ck_fast_paths_parse(turned_off, &trial->without, &trial->error))
        return false;
    ck_target target = ck_toolchain_target(trial->instance.target, trial->without);
    trial->instance.target = ck_arena_copy(&trial->arena, &target, sizeof target);
    if (!ck_sketches_parse(&trial->arena, tensors, sketches, count, &trial->error))
        return false;
    cJSON *json = ck_json_parse(params, strlen(params), NULL, &trial->error);
    bool is_bound = json && bind_sketches(trial, json, sketches, *count);
    cJSON_Delete(json);
    return is_bound;
}

bool ck_trial_bind_shapes(ck_trial *trial, const char *device, const char *params, const char *tensors)
{
    ck_tensor_sketch sketches[CK_MAX_TENSORS];
    int count = 0;
    return bind_text(trial, device, params, tensors, sketches, &count);
}

static size_t claim(ck_trial *trial, size_t bytes)
{
    size_t start = trial->memory_bytes;
    trial->memory_bytes += (size_t)ck_round_up((int64_t)bytes, GUARD_BYTES) + GUARD_BYTES;
    return start;
}

static void place_given(ck_trial *trial, ck_tensor_sketch *sketches, int count)
{
    for (int at = 0; at < count; at++) {
        ck_trial_tensor *owner = &sketches[sketches[at].same_as < 0 ? at : sketches[at].same_as].tensor;
        owner->bytes = (size_t)ck_max((int64_t)owner->bytes, (int64_t)sketches[at].tensor.bytes);
    }
    for (int at = 0; at < count; at++) {
        ck_trial_tensor *tensor = &sketches[at].tensor;
        int same_as = sketches[at].same_as;
        tensor->start = same_as < 0 ? claim(trial, tensor->bytes) : sketches[same_as].tensor.start;
    }
}

static void place_bound(ck_trial *trial, const ck_tensor_sketch *sketches)
{
    trial->tensors = CK_NEW_ARRAY(&trial->arena, ck_trial_tensor, trial->binding.tensor_count);
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        const ck_bound_tensor *bound = &trial->binding.tensors[at];
        if (bound->argument >= 0) {
            trial->tensors[at] = sketches[bound->argument].tensor;
            continue;
        }
        size_t bytes = (size_t)(ck_view_elements(&bound->view) * ck_dtypes[bound->view.dtype].bytes);
        trial->tensors[at] = (ck_trial_tensor){bound->name, bound->view, claim(trial, bytes), bytes};
    }
}

bool ck_trial_bind(ck_trial *trial, const char *device, const char *params, const char *tensors)
{
    ck_tensor_sketch sketches[CK_MAX_TENSORS];
    int count = 0;
    if (!bind_text(trial, device, params, tensors, sketches, &count))
        return false;
    trial->memory_bytes = GUARD_BYTES;
    place_given(trial, sketches, count);
    place_bound(trial, sketches);
    for (int copy = 0; copy < CK_TRIAL_COPY_COUNT; copy++)
        trial->memory[copy] = ck_arena_allocate(&trial->arena, trial->memory_bytes);

    unsigned char *initial = trial->memory[CK_TRIAL_INITIAL];
    memset(initial, UNUSED_BYTE, trial->memory_bytes);
    /* Backwards, so that the owner of a shared storage has the last word. */
    for (int at = count - 1; at >= 0; at--)
        ck_sketch_fill(&sketches[at], trial->seed, initial + sketches[at].tensor.start);
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        if (trial->binding.tensors[at].argument < 0)
            memset(initial + trial->tensors[at].start, 0, trial->tensors[at].bytes);
    }
    return true;
}

void ck_trial_set_addresses(ck_trial *trial, uint64_t base)
{
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        const ck_trial_tensor *tensor = &trial->tensors[at];
        trial->binding.words[trial->binding.tensors[at].address_word] =
            base + tensor->start + (uint64_t)(tensor->view.offset * ck_dtypes[tensor->view.dtype].bytes);
    }
}

static void start_on_host(ck_trial *trial, ck_trial_copy copy)
{
    memcpy(trial->memory[copy], trial->memory[CK_TRIAL_INITIAL], trial->memory_bytes);
    ck_trial_set_addresses(trial, (uintptr_t)trial->memory[copy]);
}

bool ck_trial_run_reference(ck_trial *trial)
{
    start_on_host(trial, CK_TRIAL_EXPECTED);
    return ck_reference_run(&trial->instance, trial->binding.words, &trial->error);
}

bool ck_trial_run_rewritten(ck_trial *trial, bool (*rewrite)(ck_pass *pass, ck_error *error))
{
    start_on_host(trial, CK_TRIAL_ACTUAL);
    for (int number = 0; number < ck_instance_pass_count(&trial->instance); number++) {
        CK_AUTO(ck_arena) arena = {0};
        ck_pass *pass = ck_check(&arena, &trial->instance, number, 0, &trial->error);
        if (!pass || !rewrite(pass, &trial->error) ||
            !ck_reference_run_pass(pass, trial->binding.words, &trial->error))
            return false;
    }
    return true;
}

static size_t byte_of(const ck_trial_tensor *tensor, int64_t element)
{
    return tensor->start +
           (size_t)(ck_view_locate(&tensor->view, element) * ck_dtypes[tensor->view.dtype].bytes);
}

static bool check_the_rest_is_unchanged(ck_trial *trial)
{
    CK_AUTO(ck_arena) arena = {0};
    const unsigned char *initial = trial->memory[CK_TRIAL_INITIAL];
    unsigned char *rest = ck_arena_copy(&arena, trial->memory[CK_TRIAL_ACTUAL], trial->memory_bytes);
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        const ck_trial_tensor *tensor = &trial->tensors[at];
        int64_t count =
            trial->binding.tensors[at].role == CK_TENSOR_INPUT ? 0 : ck_view_elements(&tensor->view);
        for (int64_t element = 0; element < count; element++) {
            size_t byte = byte_of(tensor, element);
            memcpy(rest + byte, initial + byte, (size_t)ck_dtypes[tensor->view.dtype].bytes);
        }
    }
    if (memcmp(rest, initial, trial->memory_bytes) == 0)
        return true;

    size_t byte = 0;
    while (rest[byte] == initial[byte])
        byte++;
    const ck_trial_tensor *nearest = &trial->tensors[0];
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        const ck_trial_tensor *tensor = &trial->tensors[at];
        if (byte + GUARD_BYTES / 2 >= tensor->start && byte < tensor->start + tensor->bytes + GUARD_BYTES)
            nearest = tensor;
    }
    return ck_fail(&trial->error, CK_ERROR_INTERNAL,
                   "a byte outside the outputs changed: at %td from the start of '%s', which has %zu",
                   (ptrdiff_t)(byte - nearest->start), nearest->name, nearest->bytes);
}

static bool compare_output(ck_trial *trial, const ck_trial_tensor *tensor, ck_trial_copy copy,
                           ck_host_tensor expected)
{
    ck_tolerance tolerance;
    if (!ck_tolerance_find(&trial->instance, tensor->view.dtype, &tolerance, &trial->error))
        return false;
    tolerance.absolute += tolerance.of_typical * trial->size_of_terms;
    ck_host_tensor actual = {&tensor->view, trial->memory[copy] + tensor->start};
    ck_difference difference;
    if (ck_compare(actual, expected, &tolerance, &difference))
        return true;
    return ck_fail(&trial->error, CK_ERROR_INTERNAL, "in %s'%s', %s",
                   copy == CK_TRIAL_EXPECTED ? "the reference's " : "", tensor->name, difference.description);
}

bool ck_trial_compare_known(ck_trial *trial, ck_trial_copy copy, const char *outputs)
{
    ck_tensor_sketch sketches[CK_MAX_TENSORS];
    int count = 0;
    if (!ck_sketches_parse(&trial->arena, outputs, sketches, &count, &trial->error))
        return false;
    for (int at = 0; at < count; at++) {
        const ck_view *view = &sketches[at].tensor.view;
        const ck_trial_tensor *tensor = ck_trial_tensor_find(trial, sketches[at].tensor.name);
        if (view->dtype != tensor->view.dtype || view->rank != tensor->view.rank ||
            memcmp(view->shape, tensor->view.shape, sizeof view->shape[0] * (size_t)view->rank) != 0)
            return ck_fail(&trial->error, CK_ERROR_INTERNAL, "'%s' has another type or shape", tensor->name);
        unsigned char *storage = ck_arena_allocate(&trial->arena, sketches[at].tensor.bytes);
        ck_sketch_fill(&sketches[at], trial->seed, storage);
        if (!compare_output(trial, tensor, copy, (ck_host_tensor){view, storage}))
            return false;
    }
    return true;
}

bool ck_trial_compare(ck_trial *trial)
{
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        if (trial->binding.tensors[at].role != CK_TENSOR_OUTPUT)
            continue;
        const ck_trial_tensor *tensor = &trial->tensors[at];
        ck_host_tensor expected = {&tensor->view, trial->memory[CK_TRIAL_EXPECTED] + tensor->start};
        if (!compare_output(trial, tensor, CK_TRIAL_ACTUAL, expected))
            return false;
    }
    return check_the_rest_is_unchanged(trial);
}

const ck_trial_tensor *ck_trial_tensor_find(const ck_trial *trial, const char *name)
{
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        if (strcmp(trial->tensors[at].name, name) == 0)
            return &trial->tensors[at];
    }
    fprintf(stderr, "the trial has no tensor '%s'\n", name);
    abort();
}

void *ck_trial_address(const ck_trial *trial, ck_trial_copy copy, const char *name, int64_t element)
{
    return trial->memory[copy] + byte_of(ck_trial_tensor_find(trial, name), element);
}

double ck_trial_get(const ck_trial *trial, ck_trial_copy copy, const char *name, int64_t element)
{
    ck_dtype type = ck_trial_tensor_find(trial, name)->view.dtype;
    ck_scalar value = ck_scalar_load(type, ck_trial_address(trial, copy, name, element));
    if (ck_is_float(type))
        return value.real;
    return type == CK_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
}

void ck_trial_set(ck_trial *trial, const char *name, int64_t element, double value)
{
    ck_dtype type = ck_trial_tensor_find(trial, name)->view.dtype;
    ck_scalar_store(type, ck_trial_address(trial, CK_TRIAL_INITIAL, name, element),
                    ck_is_float(type) ? (ck_scalar){.real = value} : (ck_scalar){.integer = (int64_t)value});
}
