/* What the forward's writes leave in its tensors. */
#include "codegen/gradient/derived.h"

static const char *const may_collide =
    "several elements may be stored to one place, and any of them could win; "
    "add with '+=', or index by every axis";
static const char *const takes_extreme = "an atomic min or max reads what the output was given";

void ck_add_write(ck_derived *derived, ck_write_list *list, const ck_write *model)
{
    ck_write *write = ck_arena_copy(derived->flow.pass->arena, model, sizeof *model);
    write->next = NULL;
    *(list->last ? &list->last->next : &list->first) = write;
    list->last = write;
}

/* NULL if there is nothing against it. */
static const char *fault_of(ck_flow *flow, const ck_write *write)
{
    if (write->op == CK_OP_ATOMIC)
        return write->combine == CK_OP_ADD ? NULL : takes_extreme;
    return ck_scatter_is_distinct(flow, &write->scatter, write->mask) ? NULL : may_collide;
}

void ck_check_write(ck_derived *derived, const ck_write *write)
{
    ck_flow *flow = &derived->flow;
    const char *fault = fault_of(flow, write);
    for (const ck_write *later = write->next; later && !fault; later = later->next) {
        if (later->tensor == write->tensor && later->op == CK_OP_ATOMIC && later->combine != CK_OP_ADD) {
            write = later;
            fault = takes_extreme;
        }
    }
    if (fault)
        ck_refuse_blank(flow, ck_flow_blank(flow, CK_BOOL, 0, write->location, fault));
}

/* What the write would leave along the homes, with this value and in a tensor of zeros. */
static ck_node *scattered(ck_flow *flow, const ck_write *write, ck_node *value, int *homes)
{
    ck_scatter scatter = write->scatter;
    scatter.value =
        write->mask ? ck_flow_select(flow, write->mask, value, ck_flow_number(flow, value->type, 0)) : value;
    ck_scatter_solve(flow, &scatter, homes, true);
    return scatter.value;
}

static void clear_homes(int *homes)
{
    for (int at = 0; at < CK_MAX_RANK; at++)
        homes[at] = -1;
}

/* The value along the homes, at these indices. A home that another index reads is renamed first. */
static ck_node *at_indices(ck_flow *flow, ck_node *value, const int *homes, ck_node *const *indices, int rank)
{
    int axes[CK_MAX_RANK];
    ck_axes taken = value->axes;
    for (int at = 0; at < rank; at++)
        taken |= indices[at]->axes | ck_axis_bit(homes[at]);
    for (int at = 0; at < rank; at++) {
        ck_axes elsewhere = 0;
        for (int other = 0; other < rank; other++)
            elsewhere |= other == at ? 0 : indices[other]->axes;
        const ck_axis *home = &flow->pass->axes[homes[at]];
        bool stays = indices[at] == ck_flow_coordinate(flow, homes[at]);
        axes[at] = stays || !(elsewhere & ck_axis_bit(homes[at]))
                       ? homes[at]
                       : ck_flow_axis(flow, home->extent, taken, home->name);
        taken |= ck_axis_bit(axes[at]);
        value = ck_flow_shuffle(flow, value, homes[at], ck_flow_coordinate(flow, axes[at]));
    }
    for (int at = 0; at < rank; at++)
        value = ck_flow_pick(flow, value, axes[at], indices[at]);
    return value;
}

static ck_node *after_write(ck_flow *flow, ck_contents *contents, const ck_write *write)
{
    ck_dtype type = write->scatter.tensor->type;
    ck_node *written = scattered(flow, write, write->scatter.value, contents->homes);
    const char *fault = fault_of(flow, write);
    if (fault)
        return ck_flow_blank(flow, type, written->axes, write->location, fault);
    if (write->op == CK_OP_STORE)
        return ck_flow_select(flow, scattered(flow, write, ck_flow_number(flow, CK_BOOL, 1), contents->homes),
                              written, contents->value);
    if (ck_node_is(contents->value, 0))
        return written;
    ck_dtype working = ck_working_type(type);
    return ck_flow_cast(flow, type,
                        ck_flow_map(flow, CK_OP_ADD, ck_flow_cast(flow, working, contents->value),
                                    ck_flow_cast(flow, working, written)));
}

ck_node *ck_read_back(ck_derived *derived, int tensor, ck_node *const *indices)
{
    ck_flow *flow = &derived->flow;
    ck_contents *contents = &derived->contents[tensor];
    ck_dtype type = derived->tensors[tensor]->type;
    derived->reads_back = true;
    if (!contents->value) {
        clear_homes(contents->homes);
        contents->value =
            derived->description->tensors[tensor]->starts_as_given
                ? ck_flow_blank(flow, type, 0, flow->builder.location,
                                "it may read what an output was given, which a gradient does not have")
                : ck_flow_number(flow, type, 0);
    }
    for (const ck_write *write = contents->last ? contents->last->next : derived->forward.first; write;
         write = write->next) {
        if (write->tensor != tensor)
            continue;
        contents->value = after_write(flow, contents, write);
        contents->last = write;
    }
    return contents->last
               ? at_indices(flow, contents->value, contents->homes, indices, derived->tensors[tensor]->rank)
               : contents->value;
}

ck_conjunction ck_lasting_elements(ck_derived *derived, const ck_write *write)
{
    ck_flow *flow = &derived->flow;
    const ck_tensor *tensor = write->scatter.tensor;
    ck_conjunction lasting = {0};
    ck_conjoin(flow, &lasting, write->mask);
    for (int at = 0; at < tensor->rank; at++)
        ck_conjoin(flow, &lasting,
                   ck_flow_range_test(flow, ck_flow_cast(flow, CK_I64, write->scatter.indices[at]),
                                      tensor->dimensions[at].size));
    for (const ck_write *later = write->next; later && !flow->has_failed; later = later->next) {
        if (later->tensor != write->tensor || later->op != CK_OP_STORE)
            continue;
        CK_AUTO(ck_arena) scratch = {0};
        int homes[CK_MAX_RANK];
        clear_homes(homes);
        ck_node *is_written = scattered(flow, later, ck_flow_number(flow, CK_BOOL, 1), homes);
        is_written = at_indices(flow, is_written, homes, write->scatter.indices, tensor->rank);
        /* With its SHUFFLEs gone, a test that can never hold is mostly seen to be false. */
        ck_conjoin(flow, &lasting,
                   ck_flow_map(flow, CK_OP_NOT,
                               ck_flow_rebuild(flow, is_written, &(ck_notes){.arena = &scratch}, true),
                               NULL));
    }
    return lasting;
}
