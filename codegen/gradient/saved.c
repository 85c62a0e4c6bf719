/* The reductions that a forward keeps for its gradient. Both kernels flatten the same text, and know each
 * reduction by a fingerprint that does not depend on sizes. One that is not found is simply not used. */
#include <math.h>
#include <sodium.h>
#include <string.h>

#include "codegen/gradient/derived.h"

enum {
    MOST_SAVED = 16
};

/* All that a fingerprint is made of, beside the place in the text. It has no padding. */
typedef struct {
    uint64_t tensors; /* that its floats come from */
    uint32_t depth;   /* of reductions within each other */
    uint32_t op;
    uint32_t combine;
    uint32_t type;
    ck_axes axes;
    ck_axes over;
} likeness;

typedef struct {
    ck_node *node;
    uint32_t fingerprint;
} reduction;

typedef struct {
    reduction *items;
    int count;
} reduction_list;

static uint32_t fingerprint_of(ck_arena *arena, const ck_node *node, const likeness *own)
{
    const char *place = ck_arena_format(arena, "%s:%d", node->location.pointer, node->location.column);
    /* The two kernels hold the text under different keys. */
    const char *key = strchr(place + 1, '/');
    place = key && strchr(key + 1, '/') ? strchr(key + 1, '/') : "";
    uint32_t hash[crypto_generichash_BYTES_MIN / sizeof(uint32_t)];
    crypto_generichash((unsigned char *)hash, sizeof hash, (const unsigned char *)place, strlen(place),
                       (const unsigned char *)own, sizeof *own);
    return hash[0];
}

/* Whether it has no more axes than something that the forward stores anyway. */
static bool is_small(const ck_derived *derived, const ck_node *node)
{
    if (ck_axes_count(node->axes) > CK_MAX_RANK ||
        ck_axes_next(node->axes | node->over, derived->flow.declared_axis_count) < CK_MAX_AXES)
        return false;
    for (const ck_write *write = derived->forward.first; write; write = write->next) {
        if (write->op == CK_OP_STORE && ck_axes_within(node->axes, write->scatter.domain))
            return true;
    }
    return node->axes == 0;
}

static reduction_list list_reductions(const ck_derived *derived)
{
    const ck_pass *pass = derived->flow.pass;
    likeness *all = CK_NEW_ARRAY(pass->arena, likeness, pass->node_count);
    reduction_list list = {.items = CK_NEW_ARRAY(pass->arena, reduction, pass->node_count)};
    const ck_node *last = derived->last_forward_value;
    for (ck_node *node = last ? pass->body.first : NULL; node; node = node == last ? NULL : node->next) {
        likeness *own = &all[node->id];
        *own = (likeness){0, 0, node->op, node->combine, node->type, node->axes, node->over};
        own->tensors =
            node->op == CK_OP_LOAD ? UINT64_C(1) << ck_declared_number(derived->tensors, node->tensor) : 0;
        for (int at = 0; at < node->operand_count; at++) {
            const likeness *operand = &all[node->operands[at]->id];
            own->tensors |= ck_is_float(node->operands[at]->type) ? operand->tensors : 0;
            own->depth =
                (uint32_t)ck_max(own->depth, ck_is_float(node->operands[at]->type) ? operand->depth : 0);
        }
        own->depth += node->over != 0;
        if (node->over && is_small(derived, node))
            list.items[list.count++] = (reduction){node, fingerprint_of(pass->arena, node, own)};
    }
    return list;
}

/* NULL unless exactly one has it. */
static ck_node *find(const reduction_list *list, uint32_t fingerprint)
{
    ck_node *found = NULL;
    for (int at = 0; at < list->count; at++) {
        if (list->items[at].fingerprint == fingerprint && found)
            return NULL;
        found = list->items[at].fingerprint == fingerprint ? list->items[at].node : found;
    }
    return found;
}

/* Gives the scatter the saved tensor's indices, and as its value the reduction, if there is one. */
static bool find_saved(ck_derived *derived, const reduction_list *list, int tensor, ck_scatter *saved)
{
    const ck_declared_tensor *declared = derived->description->tensors[tensor];
    if (declared->part != CK_PART_SAVED)
        return false;
    *saved = (ck_scatter){.tensor = derived->tensors[tensor], .value = find(list, declared->fingerprint)};
    for (int at = 0; at < declared->rank; at++) {
        saved->indices[at] = ck_flow_coordinate(&derived->flow, declared->saved_axes[at]);
        saved->domain |= saved->indices[at]->axes;
    }
    if (saved->value && (saved->value->axes != saved->domain || saved->value->type != saved->tensor->type))
        saved->value = NULL;
    return true;
}

/* Whether the forward's writes can be made again from the flow, as one formula. */
static bool can_be_made_again(ck_derived *derived)
{
    ck_flow *flow = &derived->flow;
    ck_notes needed = ck_find_needed(flow, &derived->forward, NULL, NULL);
    CK_EACH_NODE (node, &flow->pass->body) {
        if (ck_is_blank(node) && ck_note_of(&needed, node))
            return false;
    }
    for (const ck_write *write = derived->forward.first; write; write = write->next) {
        if (write->op == CK_OP_STORE && !ck_scatter_is_distinct(flow, &write->scatter, write->mask))
            return false;
    }
    return !derived->reads_back;
}

/* In the order of the first store that has them all, so that rows lie as the output's do. */
static const char *describe(const ck_derived *derived, const reduction *saved)
{
    const ck_pass *pass = derived->flow.pass;
    const ck_write *write = derived->forward.first;
    while (write->next && !ck_axes_within(saved->node->axes, write->scatter.domain))
        write = write->next;
    CK_AUTO(ck_text) axes = {0};
    ck_axes left = saved->node->axes;
    for (int at = 0, rank = write->scatter.tensor->rank; at <= rank; at++) {
        CK_EACH_AXIS (axis, at < rank ? left & write->scatter.indices[at]->axes : left) {
            ck_text_format(&axes, "%s%s", axes.length ? ", " : "", pass->axes[axis].name);
            left &= ~ck_axis_bit(axis);
        }
    }
    return ck_arena_format(pass->arena, "%s[%s] @ %08x", ck_dtypes[saved->node->type].name,
                           ck_text_string(&axes), saved->fingerprint);
}

static void list_savable(ck_derived *derived, const reduction_list *list)
{
    ck_flow *flow = &derived->flow;
    ck_notes stops = {0};
    ck_notes compared = ck_find_compared(derived, flow->pass->arena);
    for (int at = 0; at < list->count; at++) {
        ck_node *node = list->items[at].node;
        /* The forward's maximum need not equal any element as the gradient works it out. */
        const ck_node *source = ck_note_of(&compared, node);
        if (find(list, list->items[at].fingerprint) && (!source || source == node))
            ck_note_set(flow, &stops, node, node);
    }
    ck_notes needed = ck_find_needed(flow, &derived->results, &stops, NULL);
    int room = (int)ck_min(MOST_SAVED, CK_MAX_TENSORS - derived->description->tensor_count);
    for (int at = 0; at < list->count && derived->savable_count < room; at++) {
        if (ck_note_of(&stops, list->items[at].node) && ck_note_of(&needed, list->items[at].node))
            derived->savable[derived->savable_count++] = describe(derived, &list->items[at]);
    }
}

void ck_use_saved(ck_derived *derived)
{
    ck_flow *flow = &derived->flow;
    reduction_list list = list_reductions(derived);
    if (can_be_made_again(derived))
        list_savable(derived, &list);
    ck_notes made = {0};
    for (int at = 0; at < derived->description->tensor_count; at++) {
        ck_scatter saved;
        if (find_saved(derived, &list, at, &saved) && saved.value)
            ck_note_set(flow, &made, saved.value, ck_flow_load(flow, derived->tensors[at], saved.indices));
    }
    for (ck_write *write = derived->results.first; write && made.room > 0; write = write->next)
        ck_rebuild_write(flow, write, &made, false);
}

void ck_fill_saved(ck_derived *derived)
{
    ck_flow *flow = &derived->flow;
    reduction_list list = list_reductions(derived);
    if (!can_be_made_again(derived))
        ck_flow_fail(flow, CK_ERROR_INVALID_KERNEL, (ck_location){.pointer = "/kernel/saved"},
                     "this kernel can save nothing");
    for (const ck_write *write = derived->forward.first; write; write = write->next) {
        if (!derived->description->tensors[write->tensor]->is_phantom)
            ck_add_write(derived, &derived->results, write);
    }
    for (int at = 0; at < derived->description->tensor_count; at++) {
        ck_write write = {.op = CK_OP_STORE, .tensor = at, .location = flow->pass->location};
        if (!find_saved(derived, &list, at, &write.scatter))
            continue;
        /* A gradient that did find it would then show that something is amiss. */
        ck_dtype type = write.scatter.tensor->type;
        if (!write.scatter.value)
            write.scatter.value = ck_flow_number(flow, type, ck_is_float(type) ? NAN : 0);
        ck_add_write(derived, &derived->results, &write);
    }
}
