/* Puts dots' operands in shared memory. */
#include "codegen/gpu/emit/emitter.h"

enum {
    STAGED_BYTES_A_ROUND = 64
};

const char *ck_stage_address(ck_emitter *emitter, const ck_stage *stage)
{
    const ck_ring *ring = stage->ring;
    if (!ring)
        return ck_spell(emitter, "(shared + %d)", stage->offset);
    return ck_spell(emitter, "(shared + %d + %s * %d)", ring->offset + stage->offset,
                    emitter->rings[ring->number].slot, ring->slot_bytes);
}

/* The value's own layout, if that reaches all the padding that is summed; else one that suits its loads. */
static const ck_layout *writing_layout(const ck_emitter *emitter, const ck_stage *stage)
{
    const ck_region *region = &stage->region;
    const ck_node_schedule *facts = ck_scheduled(emitter->schedule, stage->source);
    if (!facts->is_pure && facts->layout &&
        ck_layout_span(facts->layout, stage->sum_axis) >= region->extents[stage->sum_axis])
        return facts->layout;

    int first = ck_contiguous_axis(emitter->schedule, stage->source);
    if (first < 0 || !(region->axes & ck_axis_bit(first)))
        first = region->inner_axis;
    ck_spread spread = {.axis_count = 1,
                        .order = {first},
                        .units = emitter->schedule->team_units,
                        .plane_dim = emitter->pass->target->plane_dim};
    int64_t elements = 1;
    CK_EACH_AXIS (axis, region->axes) {
        spread.extents[axis] = region->extents[axis];
        elements *= region->extents[axis];
        if (axis != first)
            spread.order[spread.axis_count++] = axis;
    }
    int bytes = ck_dtypes[region->type].bytes;
    spread.run = CK_VECTOR_BYTES / bytes;
    while (spread.run > 1 &&
           (spread.extents[first] % spread.run != 0 || spread.run > elements / spread.units))
        spread.run /= 2;
    const ck_layout *layout = ck_layout_spread(emitter->arena, &spread);
    return facts->is_pure ? ck_layout_looped(emitter->arena, layout, STAGED_BYTES_A_ROUND / bytes) : layout;
}

static bool is_read_by_group(const ck_schedule *schedule, const ck_stage *stage)
{
    for (const ck_product *product = schedule->products; product; product = product->next) {
        if (product->method == CK_PRODUCT_GROUP &&
            (product->stages[0] == stage || product->stages[1] == stage))
            return true;
    }
    return false;
}

static bool is_written_at(const ck_stage *stage, const ck_node *position)
{
    return stage->position == position && !stage->ring;
}

static void write_stages(ck_emitter *emitter, const ck_node *position)
{
    const ck_schedule *schedule = emitter->schedule;
    bool has_any = false;
    bool needs_fence = false;
    /* Loads that fit in the registers start before the wait for the last readers. */
    for (const ck_stage *stage = schedule->stages; stage; stage = stage->next) {
        if (!is_written_at(stage, position))
            continue;
        has_any = true;
        needs_fence |= is_read_by_group(schedule, stage);
        const ck_layout *layout = writing_layout(emitter, stage);
        if (layout->iterations == 1)
            ck_prepare(emitter, stage->source, layout);
    }
    if (!has_any)
        return;
    ck_sync_team(emitter);
    for (const ck_stage *stage = schedule->stages; stage; stage = stage->next) {
        if (!is_written_at(stage, position))
            continue;
        const ck_layout *layout = writing_layout(emitter, stage);
        ck_begin_iterations(emitter, layout);
        ck_prepare(emitter, stage->source, layout);
        ck_write_region(emitter, stage->source, layout, &stage->region, ck_stage_address(emitter, stage));
        ck_end_iterations(emitter, layout);
    }
    if (needs_fence)
        ck_say(emitter, "fence_async();");
    ck_sync_team(emitter);
}

void ck_zero_tails(ck_emitter *emitter, const ck_ring *ring, const char *count)
{
    for (const ck_stage *stage = emitter->schedule->stages; stage; stage = stage->next) {
        if (stage->ring != ring || !stage->has_tail)
            continue;
        const ck_region *region = &stage->region;
        int free_axis = region->inner_axis == stage->sum_axis ? region->row_axis : region->inner_axis;
        int depth = region->extents[stage->sum_axis];
        int width = region->extents[free_axis];
        const char *kept = count ? count : emitter->tiles[stage->sum_axis].count;
        const char *at = ck_fresh_name(&emitter->writer, "at");
        ck_begin(emitter, "if (%s < %d)", kept, depth);
        ck_begin(emitter, "UNROLL_NONE for (u32 %s = %s * %d + unit; %s < %d; %s += %d)", at, kept, width, at,
                 depth * width, at, emitter->schedule->team_units);
        ck_point point = ck_origin(emitter);
        point.places[stage->sum_axis] = ck_spell(emitter, "(%s / %d)", at, width);
        point.places[free_axis] = ck_spell(emitter, "(%s %% %d)", at, width);
        ck_say(emitter, "store_shared(%s, (%s)0);",
               ck_region_address(emitter, region, ck_stage_address(emitter, stage), &point),
               ck_spell_type(region->type));
        ck_end(emitter);
        ck_say(emitter, "fence_async();");
        ck_sync_team(emitter);
        ck_end(emitter);
    }
}

void ck_fill_stages(ck_emitter *emitter, const ck_node *position)
{
    write_stages(emitter, position);
    for (const ck_ring *ring = emitter->schedule->rings; ring; ring = ring->next) {
        if (ring->position != position)
            continue;
        ck_ring_state *state = &emitter->rings[ring->number];
        if (!state->is_taken)
            ck_take_slot(emitter, ring);
        state->is_taken = false;
        ck_zero_tails(emitter, ring, NULL);
    }
}
