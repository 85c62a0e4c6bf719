/* Stores and atomics on tensors. */
#include "codegen/cpu/access.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/courses.h"

enum {
    LEAST_STREAMED_BYTES = 32 << 20, /* of a tensor: a smaller one may be in a cache when it is next read */
    LEAST_STREAMED_RUN_BYTES = 256,  /* a cache line that is streamed in pieces costs more than it saves */
};

static const char *store_element(const ck_cpu_nest *nest, const ck_node *node, const char *target,
                                 const char *value)
{
    ck_dtype type = node->tensor->type;
    if (node->op == CK_OP_STORE)
        return CK_CPU_SPELL(nest, "%s = %s", target, value);
    ck_report_note(nest->emitter->report, "instructions", "atomics");
    if (node->combine == CK_OP_ADD && ck_is_integer(type))
        return CK_CPU_SPELL(nest, "ATOMIC_ADD(%s, %s)", target, value);
    ck_arena *arena = nest->emitter->arena;
    ck_dtype wide = ck_is_narrow_float(type) ? CK_F32 : type;
    const char *update = ck_spell_combine(arena, node->combine, wide, ck_spell_cast(arena, wide, type, "old"),
                                          ck_spell_cast(arena, wide, type, value));
    return CK_CPU_SPELL(nest, "ATOMIC_UPDATE(%s, %s, %s)", ck_spell_type(type), target,
                        ck_spell_cast(arena, type, wide, update));
}

/* Where an atomic update leaves this lane's old value. */
static const char *fetched_lane(const ck_cpu_nest *nest, const ck_node *node)
{
    const ck_cpu_tile *tile = nest->emitter->storage.of_variable[node->variable->id];
    if (!tile->axes)
        return tile->name;
    return CK_CPU_SPELL(nest, "(&%s)[lane]", ck_cpu_element(nest, tile, tile->axes));
}

static void store_lanes(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *to)
{
    ck_cpu_offset at = ck_cpu_find_lane(nest, to);
    const char *condition = ck_cpu_both(nest, at.exists, node->mask ? ck_cpu_lane(nest, node->mask) : NULL);
    const char *value = ck_cpu_lane(nest, node->operands[node->tensor->rank]);
    const char *line = store_element(nest, node, CK_CPU_SPELL(nest, "%s[%s]", to->row, at.offset), value);
    if (node->variable)
        line = CK_CPU_SPELL(nest, "%s = %s", fetched_lane(nest, node), line);
    if (condition)
        line = CK_CPU_SPELL(nest, "if (%s) %s", condition, line);
    if (nest->depth > 0)
        line = CK_CPU_SPELL(nest, "EACH_LANE_BELOW(%s) %s", ck_cpu_lanes_left(nest), line);
    if (nest->depth > 0 && node->op == CK_OP_STORE)
        ck_cpu_report_lanes(nest, to);
    ck_cpu_before(nest, nest->depth, "%s;", line);
}

static bool may_stream(const ck_cpu_nest *nest, const ck_node *store)
{
    const ck_pass *pass = nest->emitter->pass;
    const ck_tensor *tensor = store->tensor;
    int bytes = ck_dtypes[tensor->type].bytes;
    int axis = ck_cpu_innermost(&nest->emitter->order, store->axes);
    if (!ck_cpu_allows(nest, CK_FAST_STREAMING_STORE) || store->mask || (bytes != 2 && bytes != 4) ||
        tensor->is_aliased || !tensor->is_aligned || ck_contiguous_dimension(store, axis) < 0 ||
        ck_cpu_places(pass, axis) * bytes < LEAST_STREAMED_RUN_BYTES)
        return false;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->tensor == tensor && node != store)
            return false;
    }
    return true;
}

const char *ck_cpu_is_streamed(ck_cpu_nest *nest, const ck_node *store)
{
    return may_stream(nest, store) ? ck_cpu_is_large(nest, store->tensor, LEAST_STREAMED_BYTES) : NULL;
}

static void store_window(ck_cpu_nest *nest, const ck_node *node, const ck_cpu_access *to)
{
    ck_cpu_window found = ck_cpu_find_window(nest, to);
    const char *type = ck_spell_type(to->element_type);
    const char *value = ck_cpu_vector(nest, node->operands[node->tensor->rank]);
    if (node->tensor->type == CK_BOOL)
        value = CK_CPU_SPELL(nest, "CONVERT(u8, -%s)", value);
    const char *is_streamed = ck_cpu_is_streamed(nest, node);
    /* Short runs, such as a pixel's channels, end before the processor starts to fetch ahead by itself. */
    if (nest->depth >= 3 && !nest->emitter->fetching)
        ck_cpu_before(nest, nest->depth, "fetch_to_store(%s, %s);", found.address,
                      is_streamed ? is_streamed : "false");
    if (node->mask) {
        ck_cpu_before(nest, nest->depth, "vstore_where_%s(%s, %s, %s, %s);", type, found.address, value,
                      found.lanes, ck_cpu_vector(nest, node->mask));
    } else if (is_streamed) {
        ck_report_fast_path(nest->emitter->report, CK_FAST_STREAMING_STORE);
        nest->emitter->has_streams = true;
        ck_cpu_before(nest, nest->depth, "vstream_%s(%s, %s, %s, %s);", type, found.address, value,
                      found.lanes, is_streamed);
    } else {
        ck_cpu_before(nest, nest->depth, "vstore_%s(%s, %s, %s);", type, found.address, value, found.lanes);
    }
}

void ck_cpu_write_store(ck_cpu_emitter *emitter, const ck_node *node)
{
    int across = ck_cpu_transposed_axis(emitter->pass, &emitter->order, node);
    if (across != CK_CPU_NO_AXIS) {
        ck_cpu_write_transpose(emitter, node, across);
        return;
    }
    ck_cpu_nest nest;
    ck_cpu_nest_for(&nest, emitter, node, node->axes, node->operands[node->tensor->rank]);
    ck_cpu_access to;
    ck_cpu_find_row(&nest, node, ck_cpu_lane_axes(&nest), &to);
    if (node->op == CK_OP_STORE && ck_cpu_has_adjacent_lanes(&nest, &to))
        store_window(&nest, node, &to);
    else
        store_lanes(&nest, node, &to);
    ck_cpu_nest_end(&nest);
}
