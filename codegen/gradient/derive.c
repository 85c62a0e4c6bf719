/* From a derived kernel's facts to its flow, and from writes of a flow to a pass. */
#include <string.h>

#include "codegen/bind/facts.h"
#include "codegen/check/naming.h"
#include "codegen/gradient/derived.h"

static void mark(ck_flow *flow, ck_notes *needed, ck_node *node)
{
    if (node)
        ck_note_set(flow, needed, node, node);
}

ck_notes ck_find_needed(ck_flow *flow, const ck_write_list *writes, const ck_notes *stops, ck_arena *arena)
{
    ck_notes needed = {.arena = arena};
    for (const ck_write *write = writes->first; write; write = write->next) {
        for (int at = 0; at < write->scatter.tensor->rank; at++)
            mark(flow, &needed, write->scatter.indices[at]);
        mark(flow, &needed, write->scatter.value);
        mark(flow, &needed, write->mask);
    }
    for (ck_node *node = flow->pass->body.last; node; node = node->previous) {
        if (!ck_note_of(&needed, node) || (stops && ck_note_of(stops, node)))
            continue;
        for (int at = 0; at < node->operand_count; at++)
            mark(flow, &needed, node->operands[at]);
        mark(flow, &needed, node->mask);
    }
    return needed;
}

void ck_rebuild_write(ck_flow *flow, ck_write *write, ck_notes *made, bool resolves_shuffles)
{
    ck_scatter *scatter = &write->scatter;
    for (int at = 0; at < scatter->tensor->rank; at++)
        scatter->indices[at] = ck_flow_rebuild(flow, scatter->indices[at], made, resolves_shuffles);
    scatter->value = ck_flow_rebuild(flow, scatter->value, made, resolves_shuffles);
    if (write->mask)
        write->mask = ck_flow_rebuild(flow, write->mask, made, resolves_shuffles);
}

static void start_flow(ck_derived *derived, const ck_checked *frame, ck_error *error)
{
    ck_flow *flow = &derived->flow;
    ck_pass *pass = flow->pass = frame->pass;
    flow->builder = (ck_builder){.pass = pass, .block = &pass->body, .location = pass->location};
    flow->error = error;
    flow->declared_axis_count = pass->axis_count;
    for (int axis = 0; axis < pass->axis_count; axis++)
        pass->axes[axis].extent = ck_flow_add(flow, pass->axes[axis].extent);
    memcpy(derived->tensors, frame->tensors, sizeof derived->tensors);
    for (int number = 0; number < derived->description->tensor_count; number++) {
        ck_tensor *tensor = derived->tensors[number];
        for (int at = 0; tensor && at < tensor->rank; at++)
            tensor->dimensions[at].size = ck_flow_add(flow, tensor->dimensions[at].size);
    }
    /* What overlapped an output has been copied. */
    for (int number = 0; number < pass->tensor_count; number++) {
        pass->tensors[number]->is_aliased = false;
        pass->tensors[number]->storage = number;
    }
}

static void refuse_blanks(ck_derived *derived)
{
    ck_flow *flow = &derived->flow;
    ck_notes needed = ck_find_needed(flow, &derived->results, NULL, NULL);
    CK_EACH_NODE (node, &flow->pass->body) {
        if (ck_is_blank(node) && ck_note_of(&needed, node))
            ck_refuse_blank(flow, node);
    }
}

ck_derived *ck_derive(ck_arena *arena, const ck_instance *instance, ck_error *error)
{
    ck_derived *derived = CK_NEW(arena, ck_derived);
    derived->description = instance->description;
    ck_checked checked;
    if (!ck_check_frame(arena, instance, &checked, error))
        return NULL;
    start_flow(derived, &checked, error);
    int running = ck_facts_decode_passes(instance->facts).count;
    for (int number = ck_instance_pass_count(instance) - 1; number < running && !derived->flow.has_failed;
         number++) {
        if (!ck_check_forward(arena, instance, number, &checked, error))
            return NULL;
        ck_flatten(derived, &checked);
    }
    derived->last_forward_value = derived->flow.pass->body.last;
    if (derived->description->derivation == CK_AS_FORWARD) {
        ck_fill_saved(derived);
    } else {
        ck_differentiate(derived);
        ck_use_saved(derived);
    }
    refuse_blanks(derived);
    return derived->flow.has_failed ? NULL : derived;
}

ck_pass *ck_derived_frame(ck_derived *derived)
{
    return derived->flow.pass;
}

ck_prepass *ck_start_emitting(ck_derived *derived)
{
    const ck_pass *frame = derived->flow.pass;
    ck_prepass *emitted = ck_prepass_add(&(ck_prepass_site){.pass = derived->flow.pass});
    ck_pass *pass = emitted->pass;
    pass->may_spread = true;
    pass->large_axes = frame->large_axes;
    pass->scope = frame->scope;
    pass->planes = frame->planes;
    pass->stages = frame->stages;
    pass->wait = frame->wait;
    return emitted;
}

void ck_emit_write(ck_prepass *emitted, const ck_write *write)
{
    const ck_scatter *scatter = &write->scatter;
    ck_node *node = ck_node_make(emitted->pass, write->op, scatter->tensor->type);
    node->tensor = ck_prepass_import_tensor(emitted, scatter->tensor);
    node->tensor->is_input = false;
    node->combine = write->op == CK_OP_ATOMIC ? write->combine : node->combine;
    node->rounds_once = write->rounds_once;
    node->location = write->location;
    node->mask = write->mask ? ck_prepass_import(emitted, write->mask) : NULL;
    for (int at = 0; at < scatter->tensor->rank; at++)
        ck_node_add_operand(node, ck_prepass_import(emitted, scatter->indices[at]));
    ck_node_add_operand(node, ck_prepass_import(emitted, scatter->value));
    node->axes |= scatter->domain | (node->mask ? node->mask->axes : 0);
    ck_node_insert(&emitted->builder, node);
}

void ck_finish_emitting(ck_prepass *emitted)
{
    ck_pass *pass = emitted->pass;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        CK_EACH_AXIS (axis, node->axes | node->over |
                                (ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0))
            pass->axes[axis].role = CK_AXIS_WHOLE;
    }
}

/* By node: whether there is a blank in it. */
static bool *find_blanks(const ck_pass *pass)
{
    bool *is_blank = CK_NEW_ARRAY(pass->arena, bool, pass->node_count);
    CK_EACH_NODE (node, &pass->body) {
        is_blank[node->id] = ck_is_blank(node) || (node->mask && is_blank[node->mask->id]);
        for (int at = 0; at < node->operand_count; at++)
            is_blank[node->id] |= is_blank[node->operands[at]->id];
    }
    return is_blank;
}

/* A bool that comes of all that the forward would store, and of the seeds at those places. NULL if none. */
static ck_node *make_probe(ck_derived *derived)
{
    ck_flow *flow = &derived->flow;
    const bool *is_blank = find_blanks(flow->pass);
    ck_node *probe = NULL;
    for (const ck_write *write = derived->forward.first; write; write = write->next) {
        const ck_scatter *stored = &write->scatter;
        ck_tensor *seed = ck_seed_of(derived, write);
        bool is_known = seed && !is_blank[stored->value->id] && !(write->mask && is_blank[write->mask->id]);
        for (int at = 0; at < stored->tensor->rank; at++)
            is_known &= !is_blank[stored->indices[at]->id];
        if (!is_known)
            continue;
        flow->builder.location = write->location;
        ck_node *test = ck_flow_map(flow, CK_OP_EQUAL, ck_flow_cast(flow, CK_F64, stored->value),
                                    ck_flow_cast(flow, CK_F64, ck_flow_load(flow, seed, stored->indices)));
        test = write->mask ? ck_flow_map(flow, CK_OP_AND, write->mask, test) : test;
        test = ck_flow_reduce(flow, CK_OP_OR, test, test->axes);
        probe = probe ? ck_flow_map(flow, CK_OP_XOR, probe, test) : test;
    }
    return probe;
}

static void emit_names(const ck_derived *derived, ck_prepass *emitted)
{
    ck_pass *pass = emitted->pass;
    const bool *is_blank = find_blanks(derived->flow.pass);
    for (const ck_flow_name *name = derived->first_name; name; name = name->next) {
        if (is_blank[name->value->id] || (name->condition && is_blank[name->condition->id]))
            continue;
        ck_naming *naming = CK_NEW(pass->arena, ck_naming);
        *naming =
            (ck_naming){.name = name->name,
                        .value = ck_node_value(ck_prepass_import(emitted, name->value)),
                        .block = &pass->body,
                        .condition = name->condition ? ck_prepass_import(emitted, name->condition) : NULL,
                        .earlier = pass->last_naming};
        pass->last_naming = naming;
    }
}

ck_pass *ck_derived_formula(ck_derived *derived)
{
    ck_node *probe = make_probe(derived);
    ck_prepass *emitted = ck_start_emitting(derived);
    for (int number = 0; number < derived->flow.pass->tensor_count; number++)
        ck_prepass_import_tensor(emitted, derived->flow.pass->tensors[number]);
    /* A load outside a tensor has no gradient, so a strict run would miss it but for this empty branch. */
    if (probe)
        ck_build(&emitted->builder, CK_OP_IF, CK_BOOL, ck_prepass_import(emitted, probe));
    for (const ck_write *write = derived->results.first; write; write = write->next)
        ck_emit_write(emitted, write);
    emit_names(derived, emitted);
    ck_finish_emitting(emitted);
    return emitted->pass;
}

/* A gradient with a broadcast dimension has elements even where that dimension is empty. */
uint64_t ck_derived_coverable(const ck_derived *derived)
{
    uint64_t tensors = 0;
    for (const ck_write *write = derived->results.first; write; write = write->next) {
        const ck_tensor *tensor = derived->tensors[write->tensor];
        bool is_populated = true;
        for (int at = 0; at < tensor->rank; at++)
            is_populated &= tensor->dimensions[at].size->range.low > 0;
        tensors |= (uint64_t)is_populated << tensor->number;
    }
    return tensors;
}

void ck_derived_report(const ck_derived *derived, cJSON *report)
{
    if (!derived->description->is_gradient)
        return;
    for (int at = 0; at < derived->savable_count; at++)
        ck_report_note(report, "saved", "%s", derived->savable[at]);
    for (const ck_write *write = derived->results.first; write; write = write->next) {
        if (write->op == CK_OP_ATOMIC)
            ck_report_note(report, "atomic", "%s", derived->tensors[write->tensor]->name);
    }
}
