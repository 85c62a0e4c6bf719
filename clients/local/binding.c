/* A bound call: its words, its code, and where each tensor's address comes from at a launch. */
#include <string.h>

#include "clients/c/message.h"
#include "clients/local/code.h"

enum {
    NEED_ALIGNMENT = 16,
    SCRATCH_ALIGNMENT = 256, /* as the daemon gives it */
    MOST_PLACED_TENSORS = CK_MAX_TENSORS + CK_MAX_SCRATCH_TENSORS,
};

typedef struct {
    const char *name;
    int address;    /* its place among a launch's addresses, or -1 for a part of the scratch */
    int64_t offset; /* within the scratch */
    int address_word;
    ck_reach reach;
    bool starts_as_zeros;
} placed_tensor;

struct cubek_binding {
    ck_arena arena;
    const ck_loaded_code *code;
    uint64_t *words;
    int word_count;

    int argument_count;
    const ck_reach *reaches;
    const ck_position *positions;

    cubek_argument *needs;
    int need_count;
    int64_t scratch_bytes;
    placed_tensor *tensors;
    int tensor_count;
};

/* Gives its place among a launch's addresses. */
static int add_need(cubek_binding *binding, const char *name, const ck_view *view)
{
    ck_view *kept = ck_arena_copy(&binding->arena, view, sizeof *view);
    DLTensor *tensor = CK_NEW(&binding->arena, DLTensor);
    *tensor = (DLTensor){.device = binding->code->device->place,
                         .ndim = view->rank,
                         .dtype = ck_dlpack_type(view->dtype),
                         .shape = kept->shape,
                         .strides = kept->strides};
    binding->needs[binding->need_count] = (cubek_argument){.name = name, .tensor = tensor};
    return binding->argument_count + binding->need_count++;
}

static bool take_scratch(cubek_binding *binding, int64_t bytes, int64_t *offset, ck_error *error)
{
    *offset = ck_round_up(binding->scratch_bytes, SCRATCH_ALIGNMENT);
    binding->scratch_bytes = *offset + bytes;
    return binding->scratch_bytes <= INT64_C(1) << 61 ||
           ck_fail(error, CK_ERROR_LIMIT, "the scratch is too large to address");
}

static bool place_bound_tensors(cubek_binding *binding, const ck_binding *bound, ck_error *error)
{
    for (int at = 0; at < bound->tensor_count; at++) {
        const ck_bound_tensor *tensor = &bound->tensors[at];
        placed_tensor *placed = &binding->tensors[binding->tensor_count++];
        *placed = (placed_tensor){.name = ck_arena_copy(&binding->arena, tensor->name, strlen(tensor->name)),
                                  .address = tensor->argument,
                                  .address_word = tensor->address_word};
        if (tensor->argument >= 0) {
            placed->reach = binding->reaches[tensor->argument];
            continue;
        }
        placed->reach.end = ck_view_elements(&tensor->view) * ck_dtypes[tensor->view.dtype].bytes;
        placed->starts_as_zeros = !(binding->code->covered_tensors >> at & 1);
        if (tensor->role == CK_TENSOR_OUTPUT)
            placed->address = add_need(binding, placed->name, &tensor->view);
        else if (!take_scratch(binding, placed->reach.end, &placed->offset, error))
            return false;
    }
    return true;
}

static bool place_prepass_tensors(cubek_binding *binding, ck_error *error)
{
    const ck_scratch_plan *plan = binding->code->scratch;
    if (!plan)
        return true;
    ck_scratch_places places = ck_scratch_plan_evaluate(plan, binding->words);
    binding->word_count += CK_SCRATCH_WORDS;
    int64_t start = 0;
    if (!take_scratch(binding, places.bytes, &start, error))
        return false;
    for (int at = 0; at < plan->tensor_count; at++)
        binding->tensors[binding->tensor_count++] =
            (placed_tensor){.address = -1,
                            .offset = start + places.firsts[at],
                            .address_word = ck_scratch_address_word(plan, at),
                            .reach.end = places.ends[at] - places.firsts[at]};
    return true;
}

static bool place_tensors(cubek_binding *binding, const ck_read_call *read, const ck_binding *bound,
                          ck_error *error)
{
    ck_arena *arena = &binding->arena;
    size_t count = (size_t)read->call.tensor_count;
    binding->argument_count = (int)count;
    binding->reaches = ck_arena_copy(arena, read->reaches, count * sizeof *read->reaches);
    binding->positions = ck_arena_copy(arena, read->positions, count * sizeof *read->positions);
    binding->needs = CK_NEW_ARRAY(arena, cubek_argument, bound->tensor_count + 1);
    binding->tensors = CK_NEW_ARRAY(arena, placed_tensor, bound->tensor_count + CK_MAX_SCRATCH_TENSORS);
    if (!place_bound_tensors(binding, bound, error) || !place_prepass_tensors(binding, error))
        return false;
    if (binding->scratch_bytes > 0) {
        ck_view scratch = {
            .dtype = CK_U8, .rank = 1, .shape = {binding->scratch_bytes + SCRATCH_ALIGNMENT}, .strides = {1}};
        add_need(binding, NULL, &scratch);
    }
    return true;
}

/* Prepasses only add speed, so code that would need too much for them gives way to code that has none. */
static bool find_code(cubek_binding *binding, cubek_kernel *kernel, const ck_read_call *read,
                      const ck_binding *bound, cubek_error *error)
{
    binding->word_count = bound->word_count;
    binding->words = CK_NEW_ARRAY(&binding->arena, uint64_t, bound->word_count + CK_SCRATCH_WORDS);
    memcpy(binding->words, bound->words, (size_t)bound->word_count * sizeof *bound->words);
    const ck_loaded_code *code = ck_code_find(kernel, read, bound, true, error);
    if (code && code->scratch &&
        ck_scratch_plan_evaluate(code->scratch, binding->words).bytes > CK_MOST_SCRATCH_BYTES)
        code = ck_code_find(kernel, read, bound, false, error);
    binding->code = code;
    return code != NULL;
}

static bool fill_binding(cubek_binding *binding, cubek_kernel *kernel, const cubek_local_call *call,
                         cubek_error *error)
{
    CK_USE_PLAIN_LOCALE(kernel->launcher);
    CK_AUTO(ck_read_call) read = {0};
    ck_binding bound;
    ck_error cause;
    if (!ck_call_read(kernel, call, &read, &cause) ||
        !ck_bind(&read.arena, kernel->description, &read.call, &bound, &cause))
        return ck_error_export(&cause, error);
    return find_code(binding, kernel, &read, &bound, error) &&
           (place_tensors(binding, &read, &bound, &cause) || ck_error_export(&cause, error));
}

cubek_binding *cubek_bind(cubek_kernel *kernel, const cubek_local_call *call, cubek_error *error)
{
    ck_arena arena = {0};
    cubek_binding *binding = CK_NEW(&arena, cubek_binding);
    binding->arena = arena;
    if (fill_binding(binding, kernel, call, error))
        return binding;
    cubek_binding_free(binding);
    return NULL;
}

void cubek_binding_free(cubek_binding *binding)
{
    if (!binding)
        return;
    ck_arena arena = binding->arena;
    ck_arena_release(&arena);
}

const cubek_argument *cubek_binding_needs(const cubek_binding *binding, size_t *count)
{
    *count = (size_t)binding->need_count;
    return binding->needs;
}

const char *cubek_binding_json(const cubek_binding *binding)
{
    return binding->code->json;
}

/* The first argument that does not lie as it did, or -1. */
static int find_moved(const cubek_binding *binding, void *const *addresses)
{
    ck_position positions[CK_MAX_TENSORS];
    ck_find_positions(binding->reaches, addresses, binding->argument_count, positions);
    for (int at = 0; at < binding->argument_count; at++) {
        if (positions[at].storage != binding->positions[at].storage ||
            positions[at].offset_bytes != binding->positions[at].offset_bytes)
            return at;
    }
    return -1;
}

bool cubek_binding_suits(const cubek_binding *binding, void *const *addresses)
{
    return find_moved(binding, addresses) < 0;
}

static bool check_addresses(const cubek_binding *binding, void *const *addresses, ck_error *error)
{
    int moved = find_moved(binding, addresses);
    for (int at = 0; at < binding->tensor_count; at++) {
        const placed_tensor *tensor = &binding->tensors[at];
        if (tensor->address < 0 || tensor->reach.end == 0)
            continue;
        if (!addresses[tensor->address])
            return ck_refuse_tensor(error, tensor->name, "has no memory");
        if (tensor->address == moved)
            return ck_refuse_tensor(error, tensor->name,
                                    "is not aligned as it was when bound, or overlaps an output in another "
                                    "way; bind the call again");
        if (tensor->address >= binding->argument_count &&
            (uintptr_t)addresses[tensor->address] % NEED_ALIGNMENT)
            return ck_refuse_tensor(error, tensor->name,
                                    "was given memory that does not start at a multiple of %d bytes",
                                    NEED_ALIGNMENT);
    }
    return binding->scratch_bytes == 0 || addresses[binding->argument_count + binding->need_count - 1] ||
           ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "the scratch has no memory");
}

static bool launch(const cubek_binding *binding, void *const *addresses, void *stream, ck_error *error)
{
    uint64_t scratch = 0;
    if (binding->scratch_bytes > 0)
        scratch = (uint64_t)ck_round_up(
            (intptr_t)addresses[binding->argument_count + binding->need_count - 1], SCRATCH_ALIGNMENT);
    uint64_t words[CK_MAX_WORDS + CK_SCRATCH_WORDS];
    uint64_t ranges[MOST_PLACED_TENSORS][2];
    memcpy(words, binding->words, (size_t)binding->word_count * sizeof *words);
    for (int at = 0; at < binding->tensor_count; at++) {
        const placed_tensor *tensor = &binding->tensors[at];
        uint64_t origin =
            tensor->address < 0 ? scratch + (uint64_t)tensor->offset : (uintptr_t)addresses[tensor->address];
        words[tensor->address_word] = origin;
        ranges[at][0] = origin + (uint64_t)tensor->reach.first;
        ranges[at][1] = origin + (uint64_t)tensor->reach.end;
    }

    CK_AUTO(ck_visit) visit = ck_visit_begin(binding->code->device, stream);
    ck_device *device = visit.device;
    if (device->calls->permit)
        device->calls->permit(device, (const uint64_t(*)[2])ranges, binding->tensor_count);
    for (int at = 0; at < binding->tensor_count; at++) {
        if (binding->tensors[at].starts_as_zeros &&
            !device->calls->zero(device, ranges[at][0], ranges[at][1] - ranges[at][0], error))
            return false;
    }
    /* The owner of tensors on the CPU has no stream to wait for, even where a simulator stands in for it. */
    return device->calls->launch(device, binding->code->module, words, error) &&
           (visit.local->place.device_type != kDLCPU || device->calls->synchronize(device, error));
}

bool cubek_binding_launch(const cubek_binding *binding, void *const *addresses, void *stream,
                          cubek_error *error)
{
    ck_error cause;
    return (check_addresses(binding, addresses, &cause) && launch(binding, addresses, stream, &cause)) ||
           ck_error_export(&cause, error);
}

bool cubek_binding_wait(const cubek_binding *binding, void *stream, cubek_error *error)
{
    CK_AUTO(ck_visit) visit = ck_visit_begin(binding->code->device, stream);
    ck_error cause;
    return visit.device->calls->synchronize(visit.device, &cause) || ck_error_export(&cause, error);
}
