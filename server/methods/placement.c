#include "server/methods/placement.h"

#include <string.h>

ck_placement *ck_placements_make(ck_arena *arena, const ck_invocation *invocation)
{
    return CK_NEW_ARRAY(arena, ck_placement, invocation->binding.tensor_count);
}

ck_device_place ck_placement_storage(const ck_placement *placement)
{
    return ck_buffer_place(placement->buffer, -placement->skipped_bytes);
}

static bool is_covered(const ck_kernel *kernel, int tensor)
{
    return kernel->artifact.plan->covered_tensors >> tensor & 1;
}

static bool is_measured(const ck_invocation *invocation)
{
    return invocation->purpose == CK_TO_BENCH || invocation->purpose == CK_TO_TUNE;
}

/* An output that is not covered may be read by its kernel, and keeps what is not stored. */
static int access_to(const ck_operand *operand, ck_tensor_role role, bool is_overwritten)
{
    if (role == CK_TENSOR_INPUT)
        return CK_READS;
    if (!is_overwritten)
        return CK_READS | CK_WRITES;
    return ck_operand_is_whole(operand) ? CK_FILLS : CK_WRITES;
}

/* Only the part of the storage that the view reaches, from a start that keeps its alignment. */
static bool make_buffer(ck_script *script, const ck_bound_tensor *tensor, ck_placement *placement,
                        ck_error *error)
{
    int64_t first = 0;
    int64_t end = 0;
    ck_view_span(&tensor->view, &first, &end);
    if (first < 0 || end > INT64_MAX / 2)
        return ck_fail(error, CK_ERROR_INVALID_ARGUMENT,
                       "the strides and offset of '%s' reach past any storage", tensor->name);
    ck_view dense = tensor->view;
    ck_view_make_dense(&dense);
    placement->skipped_bytes = first - first % CK_EXTENT_ALIGNMENT;
    placement->buffer = ck_script_make_buffer(script, end - placement->skipped_bytes,
                                              placement->is_kept ? &dense : NULL, error);
    return placement->buffer != NULL;
}

static void fill_buffer(ck_script *script, const ck_operand *operand, int seed, const ck_placement *placement)
{
    ck_device_place start = ck_buffer_place(placement->buffer, 0);
    int64_t bytes = placement->buffer->bytes;
    if (bytes == 0)
        return;
    if (operand->buffer) {
        ck_script_use(script, operand->buffer, CK_READS);
        ck_script_copy(script, start, ck_buffer_place(operand->buffer, placement->skipped_bytes), bytes);
    } else if (operand->tensor.form == CK_FORM_SHAPE) {
        ck_script_add(script, (ck_command){.kind = CK_COMMAND_FILL_RANDOM,
                                           .place = start,
                                           .bytes = bytes,
                                           .number = seed,
                                           .view = operand->tensor.view});
    } else {
        ck_script_write(script, start, operand->host, placement->skipped_bytes, bytes);
    }
}

bool ck_placements_fill(ck_script *script, const ck_invocation *invocation, const ck_kernel *kernel,
                        ck_placement *placements, ck_error *error)
{
    for (int at = 0; at < invocation->binding.tensor_count; at++) {
        const ck_bound_tensor *tensor = &invocation->binding.tensors[at];
        const ck_operand *operand = ck_invocation_operand(invocation, at);
        ck_placement *placement = &placements[at];
        bool is_input = tensor->role == CK_TENSOR_INPUT;
        bool is_overwritten = !is_input && (is_covered(kernel, at) || placement->starts_as_zeros);
        if (operand && operand->buffer && !is_measured(invocation)) {
            placement->buffer = operand->buffer;
            ck_script_use(script, operand->buffer, access_to(operand, tensor->role, is_overwritten));
            continue;
        }
        if (!make_buffer(script, tensor, placement, error))
            return false;
        placement->starts_as_zeros = !operand || (!is_input && operand->tensor.form == CK_FORM_SHAPE);
        if (operand && !placement->starts_as_zeros && !is_overwritten)
            fill_buffer(script, operand, at + 1, placement);
    }
    return true;
}

void ck_placements_launch(ck_script *script, const ck_invocation *invocation, ck_kernel *kernel,
                          const ck_placement *placements)
{
    const ck_binding *binding = &invocation->binding;
    size_t word_bytes = (size_t)binding->word_count * sizeof binding->words[0];
    size_t bytes = (size_t)binding->tensor_count * sizeof(ck_launch_tensor) + word_bytes;
    ck_launch_tensor *tensors = ck_arena_allocate(&script->arena, bytes);
    memcpy(tensors + binding->tensor_count, binding->words, word_bytes);
    for (int at = 0; at < binding->tensor_count; at++) {
        const ck_view *view = &binding->tensors[at].view;
        ck_device_place storage = ck_placement_storage(&placements[at]);
        int64_t first = 0;
        int64_t end = 0;
        ck_view_span(view, &first, &end);
        tensors[at] = (ck_launch_tensor){.slab = storage.slab,
                                         .origin = storage.offset + ck_view_origin_bytes(view),
                                         .first = storage.offset + first,
                                         .end = storage.offset + end,
                                         .address_word = binding->tensors[at].address_word};
        if (placements[at].starts_as_zeros && !is_covered(kernel, at))
            ck_script_zero(script, (ck_device_place){storage.slab, tensors[at].first}, end - first);
    }
    ck_script_launch(script, kernel, binding->tensor_count, (ck_bytes){tensors, bytes});
}
