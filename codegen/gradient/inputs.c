/* From the gradients of an input's loads to the writes of its d_NAME. Those whose indices can be solved are
 * summed and stored once. The rest are added to that atomically. */
#include "codegen/gradient/derived.h"

static bool is_broadcast(const ck_dimension *dimension)
{
    for (int at = 0; at < dimension->piece_count; at++) {
        if (dimension->pieces[at].kind == CK_STRIDE_ZERO)
            return true;
    }
    return false;
}

/* Gives each piece of a dimension an axis. Those of stride zero are left out of the index, to be summed. */
static void take_apart(ck_flow *flow, ck_scatter *store, int dimension, ck_axes *summed)
{
    const ck_dimension *own = &store->tensor->dimensions[dimension];
    int home = store->indices[dimension]->axis;
    ck_node *place = ck_flow_number(flow, CK_I64, 0);
    ck_node *index = place;
    for (int at = 0; at < own->piece_count; at++) {
        ck_node *size = ck_flow_add(flow, &(ck_node){.op = CK_OP_SYMBOL,
                                                     .type = CK_I64,
                                                     .word = own->pieces[at].size_word,
                                                     .range = {1, own->size->range.high}});
        ck_node *digit = ck_flow_coordinate(
            flow, ck_flow_axis(flow, size, store->domain | *summed, flow->pass->axes[home].name));
        bool is_summed = own->pieces[at].kind == CK_STRIDE_ZERO;
        *(is_summed ? summed : &store->domain) |= digit->axes;
        place = ck_flow_map(flow, CK_OP_ADD, ck_flow_map(flow, CK_OP_MULTIPLY, place, size), digit);
        index = ck_flow_map(flow, CK_OP_MULTIPLY, index, size);
        index = is_summed ? index : ck_flow_map(flow, CK_OP_ADD, index, digit);
    }
    store->value = ck_flow_shuffle(flow, store->value, home, place);
    ck_note_set(flow, &flow->rearranged, store->value, store->value);
    store->indices[dimension] = index;
    store->domain &= ~ck_axis_bit(home);
}

static void sum_broadcast_dimensions(ck_flow *flow, ck_scatter *store)
{
    ck_axes summed = 0;
    for (int at = 0; at < store->tensor->rank; at++) {
        const ck_dimension *dimension = &store->tensor->dimensions[at];
        if (!is_broadcast(dimension))
            continue;
        if (dimension->piece_count > 1) {
            take_apart(flow, store, at, &summed);
            continue;
        }
        summed |= store->indices[at]->axes;
        store->domain &= ~store->indices[at]->axes;
        store->indices[at] = ck_flow_number(flow, CK_I64, 0);
    }
    if (ck_node_is(store->value, 0))
        return;
    ck_masked sum = ck_masked_sum(flow, &(ck_masked){.value = store->value}, summed);
    store->value = ck_masked_node(flow, &sum);
}

static ck_write dense_write(ck_derived *derived, int tensor, int *homes, ck_node *value)
{
    ck_flow *flow = &derived->flow;
    const ck_tensor *gradient = derived->tensors[tensor];
    ck_write write = {.op = CK_OP_STORE,
                      .tensor = tensor,
                      .scatter = {.tensor = gradient, .value = value},
                      .location = flow->builder.location};
    for (int at = 0; at < gradient->rank; at++) {
        if (homes[at] < 0)
            homes[at] =
                ck_flow_axis(flow, gradient->dimensions[at].size, write.scatter.domain, gradient->name);
        write.scatter.indices[at] = ck_flow_coordinate(flow, homes[at]);
        write.scatter.domain |= ck_axis_bit(homes[at]);
    }
    sum_broadcast_dimensions(flow, &write.scatter);
    write.scatter.value = ck_flow_cast(flow, gradient->type, write.scatter.value);
    return write;
}

/* Nothing is added where the value is masked, which lets whole tiles be skipped. */
static ck_write scattered_write(ck_flow *flow, int tensor, const ck_scatter *scatter, bool is_alone)
{
    ck_write write = {.op = CK_OP_ATOMIC,
                      .combine = CK_OP_ADD,
                      .rounds_once = ck_is_narrow_float(scatter->tensor->type),
                      .tensor = tensor,
                      .scatter = *scatter,
                      .location = flow->builder.location};
    ck_node *value = scatter->value;
    if (value->op == CK_OP_SELECT && ck_node_is(value->operands[2], 0)) {
        write.mask = value->operands[0];
        write.scatter.value = value->operands[1];
    }
    for (int at = 0; at < scatter->tensor->rank; at++)
        is_alone &= !is_broadcast(&scatter->tensor->dimensions[at]);
    if (is_alone && ck_scatter_is_distinct(flow, scatter, NULL))
        write.op = CK_OP_STORE;
    write.scatter.value = ck_flow_cast(flow, scatter->tensor->type, write.scatter.value);
    return write;
}

static int count_bare_indices(const ck_node *read)
{
    int count = 0;
    for (int at = 0; at < read->operand_count; at++)
        count += read->operands[at]->op == CK_OP_COORDINATE;
    return count;
}

void ck_write_gradient(ck_derived *derived, int tensor, ck_node *const *reads,
                       const ck_masked *const *gradients, int count)
{
    ck_flow *flow = &derived->flow;
    const ck_tensor *gradient = derived->tensors[tensor];
    int homes[CK_MAX_RANK];
    for (int at = 0; at < CK_MAX_RANK; at++)
        homes[at] = -1;
    /* The plainest load goes first, so that the gradient's axes are the formula's own. */
    int plainest = 0;
    for (int at = 1; at < count; at++)
        plainest = count_bare_indices(reads[at]) > count_bare_indices(reads[plainest]) ? at : plainest;
    ck_node *sum = NULL;
    ck_write_list scattered = {0};
    for (int turn = 0; turn < count; turn++) {
        int at = (plainest + turn) % count;
        flow->builder.location = reads[at]->block ? reads[at]->location : flow->pass->location;
        ck_scatter scatter = {
            .tensor = gradient, .value = ck_masked_node(flow, gradients[at]), .domain = reads[at]->axes};
        for (int dimension = 0; dimension < gradient->rank; dimension++)
            scatter.indices[dimension] = reads[at]->operands[dimension];
        if (ck_scatter_solve(flow, &scatter, homes, false)) {
            sum = sum ? ck_flow_map(flow, CK_OP_ADD, sum, scatter.value) : scatter.value;
            continue;
        }
        ck_write write = scattered_write(flow, tensor, &scatter, count == 1);
        ck_add_write(derived, &scattered, &write);
    }
    ck_write dense = dense_write(derived, tensor, homes,
                                 sum ? sum : ck_flow_number(flow, ck_working_type(gradient->type), 0));
    ck_add_write(derived, &derived->results, &dense);
    for (const ck_write *write = scattered.first; write; write = write->next)
        ck_add_write(derived, &derived->results, write);
}
