/* The one thing about sizes that the compiler needs, to tell whether repacking a dot's operand pays. */
#include "codegen/bind/binder.h"

/* A launch whose inputs are all smaller than this takes about as long as starting a prepass would. */
enum {
    LEAST_ELEMENTS = 1 << 15
};

/* Matrix instructions take nothing wider than an f32. wgmma takes all but 16 bits along one axis only. */
static bool may_be_repacked(const ck_target *target, const ck_declared_tensor *tensor,
                            const ck_tensor_facts *facts)
{
    int bytes = ck_dtypes[facts->type].bytes;
    if (tensor->rank < 2 || facts->type == CK_BOOL || (bytes > 2 && facts->type != CK_F32))
        return false;
    return !facts->is_aligned || (bytes != 2 && ck_target_allows(target, CK_FAST_WGMMA));
}

static bool has_operand_to_repack(const ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    uint64_t copied = ck_copied_tensors(description, &binder->facts.passes);
    bool has_one = false;
    int64_t most_elements = 0;
    for (int at = 0; at < description->tensor_count; at++) {
        if (!(binder->facts.present_tensors >> at & 1) || description->tensors[at]->is_phantom)
            continue;
        int64_t elements = ck_view_elements(&binder->tensors[at].view);
        if (elements == 0)
            return false;
        if (description->tensors[at]->role == CK_TENSOR_OUTPUT)
            continue;
        const ck_tensor_facts *facts = &(copied >> at & 1 ? binder->facts.copies : binder->facts.tensors)[at];
        has_one |= may_be_repacked(binder->call->target, description->tensors[at], facts);
        most_elements = ck_max(most_elements, elements);
    }
    return has_one && most_elements >= LEAST_ELEMENTS;
}

void ck_find_large_axes(ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    if (!description->calls_dot || !ck_target_allows(binder->call->target, CK_FAST_REPACK) ||
        !has_operand_to_repack(binder))
        return;
    const ck_pass_list *passes = &binder->facts.passes;
    for (const ck_pass_facts *pass = passes->running; pass < passes->running + passes->count; pass++) {
        if (pass->number >= description->pass_count)
            continue;
        const ck_declared_pass *declared = &description->passes[pass->number];
        ck_axes spread = declared->has_grid ? 0 : declared->whole_axes & ~declared->traits.reduced_axes;
        if (description->derivation != CK_AS_WRITTEN)
            spread = declared->whole_axes | declared->loop_axes;
        CK_EACH_AXIS (axis, declared->grid_axes | spread) {
            if (binder->words[description->measures[description->axes[axis].measure]->word] > CK_LARGE_EXTENT)
                binder->facts.prepasses.large_axes |= ck_axis_bit(axis);
        }
    }
}
