#include "server/methods/invocation.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/parse/description.h"
#include "server/kernels/tunings.h"
#include "server/limits.h"
#include "server/methods/params.h"
#include "server/methods/placement.h"

enum {
    /* What to set aside for a description that is yet to be parsed. Its terms are limited in number, and the
     * largest measured took 4 MB. */
    PARSED_BYTES_PER_BYTE = 64,
    MOST_PARSED_BYTES = 8 << 20
};

typedef struct ck_held_kernel {
    ck_kernel *kernel;
    struct ck_held_kernel *next;
} held_kernel;

static bool can_spare_scratch(const ck_request *request, const ck_kernel *kernel)
{
    const ck_invocation *invocation = request->invocation;
    if (invocation->outside)
        return !invocation->outside->lacks_spare_memory;
    return invocation->purpose == CK_TO_COMPILE ||
           ck_placements_can_spare(&ck_user_tenant(request->client->user, invocation->device)->pool,
                                   invocation, kernel);
}

bool ck_invocation_drop_scratch(ck_request *request, const ck_kernel *kernel, ck_facts *facts)
{
    ck_invocation *invocation = request->invocation;
    if (!kernel->artifact.scratch || can_spare_scratch(request, kernel))
        return false;
    *facts = ck_facts_without_scratch(&invocation->arena, invocation->description->parsed, *facts);
    return true;
}

static bool conclude(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    request->rescue = NULL;
    if (ck_invocation_drop_scratch(request, invocation->kernel, &invocation->facts)) {
        ck_kernel_unreference(invocation->kernel);
        invocation->kernel = ck_invocation_acquire(request, invocation->facts, error);
        return invocation->kernel && ck_request_then(request, conclude);
    }
    invocation->origin = ck_kernel_take_origin(invocation->kernel);
    return ck_request_then(request, invocation->next);
}

static ck_toolchain toolchain_of(const ck_invocation *invocation)
{
    return invocation->device ? invocation->device->info.toolchain : ck_toolchain_of(invocation->target);
}

ck_kernel *ck_invocation_acquire(ck_request *request, ck_facts facts, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    ck_kernel_wish wish = {
        .description = invocation->description,
        .facts = facts,
        .target = invocation->target,
        .toolchain = toolchain_of(invocation),
        .user = request->client->user,
    };
    if (invocation->purpose != CK_TO_COMPILE)
        ck_runner_warm(ck_user_tenant(wish.user, invocation->device)->pool.runner);
    ck_kernel *kernel = ck_kernel_acquire(&wish, &request->waiter, error);
    if (!kernel)
        return NULL;
    held_kernel *held = CK_NEW(&invocation->arena, held_kernel);
    *held = (held_kernel){kernel, invocation->held_kernels};
    invocation->held_kernels = held;
    ck_kernel_hold(kernel, invocation->account);
    return kernel;
}

static ck_call call_with(const ck_invocation *invocation, const cJSON *params)
{
    return (ck_call){.target = invocation->target,
                     .tensors = invocation->arguments,
                     .tensor_count = invocation->operand_count,
                     .params = params,
                     .cores = invocation->device ? invocation->device->info.cores : 0};
}

static bool bind_with(ck_invocation *invocation, const cJSON *params, ck_binding *binding, ck_error *error)
{
    ck_call call = call_with(invocation, params);
    return ck_bind(&invocation->arena, invocation->description->parsed, &call, binding, error);
}

bool ck_invocation_facts_under(ck_invocation *invocation, const cJSON *schedule, ck_facts *facts,
                               ck_error *error)
{
    ck_arena *arena = &invocation->arena;
    if (!cJSON_IsObject(schedule)) {
        *facts =
            ck_tuning_narrow(arena, invocation->description->parsed, invocation->binding.facts, schedule);
        return true;
    }
    ck_binding binding;
    if (!bind_with(invocation, ck_params_with(arena, invocation->params, "schedule", schedule), &binding,
                   error))
        return false;
    *facts = binding.facts;
    return true;
}

/* A winner may have stopped fitting since it was stored. The call then goes on as if it had none. */
static bool do_without_tuning(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    request->rescue = NULL;
    bool has_failed_to_compile = invocation->kernel->state == CK_KERNEL_FAILED;
    if (!has_failed_to_compile || error->kind == CK_ERROR_TIMEOUT || error->kind == CK_ERROR_DEVICE_LOST)
        return false;
    ck_tuning_set_aside(request->client->user, &invocation->tuning_key);
    invocation->tunings_version = ck_tunings_version();
    invocation->facts = invocation->binding.facts;
    ck_kernel_unreference(invocation->kernel);
    invocation->kernel = ck_invocation_acquire(request, invocation->facts, error);
    return invocation->kernel && ck_request_then(request, conclude);
}

/* Whether the facts are now a winner's. One that an upgrade has made invalid is passed over. */
static bool apply_tuning(ck_invocation *invocation, const ck_user *user)
{
    if (!invocation->device || ck_param(invocation->params, "schedule"))
        return false;
    ck_call call = call_with(invocation, invocation->params);
    const cJSON *winner = ck_tuning_find(&invocation->arena, user, invocation->description, &call,
                                         &invocation->binding, invocation->device, &invocation->tuning_key);
    ck_error unused;
    return winner && ck_invocation_facts_under(invocation, winner, &invocation->facts, &unused);
}

static bool find_kernel(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    if (invocation->purpose == CK_TO_TUNE || invocation->purpose == CK_TO_SHOW)
        return ck_request_then(request, invocation->next);
    invocation->tunings_version = ck_tunings_version();
    if (invocation->kernel)
        return ck_request_then(request, conclude);
    invocation->facts = invocation->binding.facts;
    bool is_tuned = apply_tuning(invocation, request->client->user);
    invocation->kernel = ck_invocation_acquire(request, invocation->facts, error);
    if (invocation->kernel && is_tuned)
        request->rescue = do_without_tuning;
    return invocation->kernel && ck_request_then(request, conclude);
}

ck_operand *ck_invocation_operand(const ck_invocation *invocation, int tensor)
{
    int argument = invocation->binding.tensors[tensor].argument;
    return argument < 0 ? NULL : &invocation->operands[argument];
}

static bool read_contents(const ck_request *request, ck_operand *operand, const ck_bound_tensor *bound,
                          ck_error *error)
{
    ck_purpose purpose = request->invocation->purpose;
    ck_tensor_form form = operand->tensor.form;
    bool is_output = bound->role == CK_TENSOR_OUTPUT;
    operand->tensor.view.dtype = bound->view.dtype;
    if (purpose == CK_TO_RECORD && form != CK_FORM_BUFFER)
        return ck_refuse_operand(error, operand, "a recording's tensors are buffers; `put` this one first");
    if (purpose == CK_TO_PREPARE && (form == CK_FORM_BYTES || form == CK_FORM_FD))
        return ck_refuse_operand(
            error, operand,
            "a prepared launch outlasts this message, so `put` the tensor in a buffer, or give "
            "only its dtype and shape here and its contents to each `launch`");
    bool needs_contents = (purpose == CK_TO_RUN || purpose == CK_TO_SHOW) && !is_output;
    if (purpose == CK_TO_COMPILE || (form == CK_FORM_SHAPE && !needs_contents))
        return true;
    if (purpose == CK_TO_RUN && is_output && !ck_operand_check_writable(operand, error))
        return false;
    return ck_operand_decode(operand, request, error);
}

static bool bind_and_decode(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    if (!invocation->kernel && !bind_with(invocation, invocation->params, &invocation->binding, error))
        return false;
    for (int at = 0; at < invocation->binding.tensor_count; at++) {
        ck_operand *operand = ck_invocation_operand(invocation, at);
        if (operand && !read_contents(request, operand, &invocation->binding.tensors[at], error))
            return false;
    }
    return true;
}

const ck_target *ck_invocation_find_target(const char *name, ck_error *error)
{
    const ck_target *found = ck_target_find(name);
    if (found)
        return found;
    CK_AUTO(ck_text) names = {0};
    for (const ck_target *target = ck_targets; target->name; target++)
        ck_text_format(&names, "%s%s", names.length ? ", " : "", target->name);
    ck_error_set(error, CK_ERROR_NOT_FOUND, (ck_location){.pointer = "/target"},
                 "there is no target '%.64s'; the targets are: %s", name, names.data);
    return NULL;
}

static bool choose_target(ck_invocation *invocation, const char *name, ck_error *error)
{
    if (!ck_device_is_automatic(ck_param(invocation->params, "device")))
        return ck_refuse_param(error, "/target", "give either 'target' or 'device'");
    invocation->target = ck_invocation_find_target(name, error);
    invocation->device = invocation->outside ? &invocation->outside->device : NULL;
    return invocation->target != NULL;
}

static bool choose_device(ck_invocation *invocation, ck_client *client, ck_error *error)
{
    const ck_operand *end = invocation->operands + invocation->operand_count;
    ck_listed_device *usual = NULL;
    for (const ck_operand *operand = invocation->operands; operand < end && !usual; operand++)
        usual = operand->buffer ? ck_buffer_device(operand->buffer) : NULL;
    ck_listed_device *device = ck_client_device(client, ck_param(invocation->params, "device"), usual, error);
    if (!device)
        return false;
    invocation->device = device;
    invocation->target = device->target;
    for (const ck_operand *operand = invocation->operands; operand < end; operand++) {
        if (operand->buffer && ck_buffer_device(operand->buffer) != device &&
            invocation->purpose != CK_TO_COMPILE)
            return ck_refuse_operand(error, operand,
                                     "this buffer is on %s, and the kernel is to run on %s; `copy` moves it",
                                     ck_buffer_device(operand->buffer)->info.id, device->info.id);
    }
    return true;
}

/* Equal for operands that share a buffer, and the same whichever buffer that is. */
static uint64_t storage_of(const ck_invocation *invocation, int number)
{
    if (invocation->outside) {
        const cJSON *storage = ck_json_get(invocation->outside->storages, invocation->arguments[number].name);
        return storage ? (uint64_t)storage->valueint : 0;
    }
    const ck_buffer *buffer = invocation->operands[number].buffer;
    for (int other = 0; buffer && other < invocation->operand_count; other++) {
        if (other != number && invocation->operands[other].buffer == buffer)
            return (uint64_t)ck_min(other, number) + 1;
    }
    return 0;
}

static bool is_same_argument(const ck_argument *left, const ck_argument *right)
{
    return strcmp(left->name, right->name) == 0 && left->is_untyped == right->is_untyped &&
           left->storage == right->storage && memcmp(&left->view, &right->view, sizeof left->view) == 0;
}

static bool matches_precedent(const ck_invocation *invocation)
{
    const ck_invocation *precedent = invocation->precedent;
    bool matches = precedent && !invocation->has_new_scalars && invocation->device == precedent->device &&
                   invocation->operand_count == precedent->operand_count &&
                   precedent->tunings_version == ck_tunings_version();
    for (int at = 0; matches && at < invocation->operand_count; at++)
        matches = is_same_argument(&invocation->arguments[at], &precedent->arguments[at]);
    return matches;
}

static bool start_binding(ck_request *request, ck_error *error)
{
    const ck_invocation *invocation = request->invocation;
    bool is_known_to_compile =
        invocation->outside ? toolchain_of(invocation) == CK_TOOLCHAIN_SIMULATOR : invocation->device != NULL;
    return (is_known_to_compile || ck_inventory_can_compile(invocation->target, error)) &&
           ck_request_compute(request, invocation->is_long, bind_and_decode, find_kernel);
}

static bool find_operands(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    for (int at = 0; at < invocation->operand_count; at++) {
        if (!ck_operand_find(&invocation->operands[at], request, error))
            return false;
    }
    for (int at = 0; at < invocation->operand_count; at++) {
        const ck_wire_tensor *tensor = &invocation->operands[at].tensor;
        invocation->arguments[at].view = tensor->view;
        invocation->arguments[at].is_untyped = !tensor->has_dtype;
        invocation->arguments[at].storage = storage_of(invocation, at);
    }
    const cJSON *target = ck_param(invocation->params, "target");
    if (!(target ? choose_target(invocation, target->valuestring, error)
                 : choose_device(invocation, request->client, error)))
        return false;
    if (matches_precedent(invocation)) {
        invocation->binding = invocation->precedent->binding;
        invocation->facts = invocation->precedent->facts;
        invocation->kernel = invocation->precedent->kernel;
        invocation->kernel->references++;
    }
    /* A compiler may have been installed since the daemon last looked. */
    if (!ck_inventory.toolchains[toolchain_of(invocation)].is_present &&
        ck_inventory_look_again(&request->waiter))
        return ck_request_then(request, start_binding);
    return start_binding(request, error);
}

static bool is_tensor(const ck_invocation *invocation, const cJSON *argument)
{
    return !cJSON_IsNull(argument) &&
           ck_description_has_tensor(invocation->description->parsed, argument->string);
}

/* Past CK_MAX_TENSORS a name is repeated, which the binder refuses. */
static bool parse_operands(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    ck_arena *arena = &invocation->arena;
    const cJSON *args = ck_param(invocation->params, "args");
    int room = (int)ck_min(cJSON_GetArraySize(args), CK_MAX_TENSORS);
    invocation->operands = CK_NEW_ARRAY(arena, ck_operand, room);
    invocation->arguments = CK_NEW_ARRAY(arena, ck_argument, room);
    const cJSON *argument = NULL;
    cJSON_ArrayForEach (argument, args) {
        if (invocation->operand_count == room || !is_tensor(invocation, argument))
            continue;
        int number = invocation->operand_count++;
        invocation->arguments[number].name = argument->string;
        if (!ck_tensor_parse(argument, ck_json_pointer(arena, "/args", argument->string),
                             &invocation->operands[number].tensor, error))
            return false;
    }
    return true;
}

static bool read_operands(ck_request *request, ck_error *error)
{
    (void)error;
    ck_invocation *invocation = request->invocation;
    ck_text_release(&invocation->kernel_text);
    ck_holders_add(&invocation->description->holders, invocation->account);
    invocation->holds_description = true;
    return ck_request_compute(request, invocation->is_long, parse_operands, find_operands);
}

static bool parse_description(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    invocation->unlisted =
        ck_descriptions_parse(ck_param(invocation->params, "kernel"), invocation->kernel_text.data, error);
    return invocation->unlisted != NULL;
}

static void list_description(ck_invocation *invocation)
{
    if (invocation->unlisted)
        invocation->description = ck_descriptions_add(invocation->unlisted);
    invocation->unlisted = NULL;
}

static bool keep_description(ck_request *request, ck_error *error)
{
    list_description(request->invocation);
    return read_operands(request, error);
}

static bool find_description(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    invocation->description = ck_descriptions_find(invocation->kernel_text.data);
    return invocation->description ? read_operands(request, error)
                                   : ck_request_compute(request, true, parse_description, keep_description);
}

static bool spell_kernel(ck_request *request, ck_error *error)
{
    ck_invocation *invocation = request->invocation;
    ck_json_write(&invocation->kernel_text, ck_param(invocation->params, "kernel"));
    return (int64_t)invocation->kernel_text.length <= ck_limits.description_bytes ||
           ck_fail_limit(error, description_bytes, "the description");
}

static ck_invocation *replace_invocation(ck_request *request, ck_purpose purpose, ck_request_stage *next)
{
    ck_invocation_destroy(request->invocation);
    ck_invocation *invocation = request->invocation = ck_allocate(sizeof *invocation);
    *invocation = (ck_invocation){.purpose = purpose,
                                  .next = next,
                                  .account = &request->client->user->account,
                                  .is_long = ck_request_is_long(request)};
    return invocation;
}

bool ck_invocation_begin(ck_request *request, const cJSON *params, ck_purpose purpose, ck_request_stage *next)
{
    ck_invocation *invocation = replace_invocation(request, purpose, next);
    invocation->params = params;
    return ck_request_compute(request, invocation->is_long, spell_kernel, find_description);
}

bool ck_invocation_begin_outside(ck_request *request, ck_outside_launch *outside, ck_request_stage *next)
{
    ck_invocation *invocation = replace_invocation(request, CK_TO_COMPILE, next);
    invocation->params = request->params;
    invocation->outside = outside;
    return ck_request_compute(request, invocation->is_long, spell_kernel, find_description);
}

bool ck_invocation_repeat(ck_request *request, const ck_invocation *precedent, const cJSON *params,
                          ck_purpose purpose, ck_request_stage *next, ck_error *error)
{
    ck_invocation *invocation = replace_invocation(request, purpose, next);
    invocation->precedent = precedent;
    invocation->is_long |= precedent->is_long;
    invocation->description = precedent->description;
    invocation->description->references++;
    const cJSON *args = ck_param(params, "args");
    int count = 0;
    for (const cJSON *argument = args ? args->child : NULL; argument; argument = argument->next) {
        if (++count > CK_MAX_SYMBOLS)
            return ck_refuse_param(error, "/args", "no kernel has so many arguments");
        invocation->has_new_scalars |= !is_tensor(invocation, argument);
    }
    ck_arena *arena = &invocation->arena;
    const cJSON *all_args = ck_params_overlay(arena, ck_param(precedent->params, "args"), args);
    invocation->params =
        ck_params_with(arena, ck_params_overlay(arena, precedent->params, params), "args", all_args);
    return ck_params_timeout(invocation->params, &request->timeout_ms, error) &&
           read_operands(request, error);
}

int ck_invocation_find_output(const ck_invocation *invocation, const char *name, const char *pointer,
                              ck_error *error)
{
    for (int at = 0; at < invocation->binding.tensor_count; at++) {
        const ck_bound_tensor *tensor = &invocation->binding.tensors[at];
        if (tensor->role == CK_TENSOR_OUTPUT && strcmp(tensor->name, name) == 0)
            return at;
    }
    ck_error_set(error, CK_ERROR_INVALID_ARGUMENT, (ck_location){.pointer = pointer},
                 "this call has no output '%.64s'", name);
    return -1;
}

void ck_invocation_write_json(ck_text *text, const ck_invocation *invocation)
{
    if (invocation->device) {
        ck_text_add(text, "\"device\":\"");
        ck_text_add(text, invocation->device->info.id);
        ck_text_add(text, "\",");
    }
    ck_text_add(text, "\"key\":\"");
    ck_text_add(text, invocation->kernel->key.hex);
    ck_text_add(text, "\",\"cache\":\"");
    ck_text_add(text, invocation->origin);
    ck_text_add(text, "\"");
}

int64_t ck_invocation_held_bytes(const ck_invocation *invocation)
{
    if (!invocation)
        return 0;
    int64_t text_bytes = (int64_t)invocation->kernel_text.length;
    return (int64_t)(sizeof *invocation + invocation->arena.held_bytes) + text_bytes +
           ck_min(text_bytes * PARSED_BYTES_PER_BYTE, MOST_PARSED_BYTES);
}

int ck_invocation_descriptor_count(const ck_invocation *invocation)
{
    int count = 0;
    for (int at = 0; invocation && at < invocation->operand_count; at++)
        count += invocation->operands[at].decoded.is_shared;
    return count;
}

void ck_invocation_drop_operands(ck_invocation *invocation)
{
    for (int at = 0; at < invocation->operand_count; at++)
        ck_operand_release(&invocation->operands[at]);
}

void ck_invocation_destroy(ck_invocation *invocation)
{
    if (!invocation)
        return;
    list_description(invocation);
    ck_invocation_drop_operands(invocation);
    ck_kernel_unreference(invocation->kernel);
    for (const held_kernel *held = invocation->held_kernels; held; held = held->next)
        ck_kernel_let_go(held->kernel, invocation->account);
    if (invocation->holds_description)
        ck_holders_remove(&invocation->description->holders, invocation->account);
    ck_description_unreference(invocation->description);
    ck_text_release(&invocation->kernel_text);
    ck_arena_release(&invocation->arena);
    free(invocation);
}
