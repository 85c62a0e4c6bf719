/* Binding, allocating and launching in one step. */
#include "clients/c/message.h"
#include "clients/local/launcher.h"

static bool is_empty(const DLTensor *tensor)
{
    for (int at = 0; at < tensor->ndim; at++) {
        if (tensor->shape[at] == 0)
            return true;
    }
    return false;
}

static bool allocate_needs(const cubek_binding *binding, const cubek_allocator *allocator, void **addresses,
                           ck_error *error)
{
    size_t count = 0;
    const cubek_argument *needs = cubek_binding_needs(binding, &count);
    for (size_t at = 0; at < count; at++) {
        const char *name = needs[at].name ? needs[at].name : "the scratch";
        if (!allocator)
            return ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "%s has to be made, and there is no allocator",
                           name);
        addresses[at] = allocator->allocate(allocator->context, needs[at].name, needs[at].tensor);
        if (!addresses[at] && !is_empty(needs[at].tensor))
            return ck_fail(error, CK_ERROR_LIMIT, "the allocator has no memory for %s", name);
    }
    return true;
}

bool cubek_launch(cubek_kernel *kernel, const cubek_local_call *call, const cubek_allocator *allocator,
                  void *stream, cubek_error *error)
{
    cubek_binding *binding = cubek_bind(kernel, call, error);
    if (!binding)
        return false;
    void *addresses[CK_MAX_TENSORS + 1];
    for (size_t at = 0; at < call->argument_count; at++) {
        const DLTensor *tensor = call->arguments[at].tensor;
        addresses[at] = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    }
    ck_error cause;
    bool is_launched = allocate_needs(binding, allocator, addresses + call->argument_count, &cause)
                           ? cubek_binding_launch(binding, addresses, stream, error)
                           : ck_error_export(&cause, error);
    cubek_binding_free(binding);
    return is_launched;
}
