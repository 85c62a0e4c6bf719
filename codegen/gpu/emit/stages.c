/* Puts dots' operands in shared memory. */
#include "codegen/gpu/emit/emitter.h"
#include "codegen/gpu/lower/lower.h"

const char *ck_slot_address(ck_emitter *emitter, const ck_stage *stage, const char *slot)
{
    return ck_spell(emitter, "(shared + %d + %s * %d)", stage->offset, slot, stage->region.bytes);
}

const char *ck_stage_address(ck_emitter *emitter, const ck_stage *stage)
{
    const ck_ring *ring = stage->ring;
    if (ring)
        return ck_spell(emitter, "(shared + %d + %s * %d)", ring->offset + stage->offset,
                        emitter->rings[ring->number].slot, ring->slot_bytes);
    if (ck_stage_is_in_copy_ring(stage))
        return ck_slot_address(emitter, stage, emitter->pipelines[stage->pipeline->number].slot);
    return ck_spell(emitter, "(shared + %d)", stage->offset);
}

static bool is_fetched_at(const ck_stage *stage, const ck_node *position)
{
    return stage->position == position && !stage->ring && !ck_stage_is_in_copy_ring(stage);
}

/* The same holders, with the registers numbered so that runs lie along the region's rows. */
static const ck_layout *writing_order(ck_emitter *emitter, const ck_stage *stage)
{
    const ck_layout *layout = stage->layout;
    const ck_digit *digits = layout->digits;
    if (layout->digit_count < 2 || digits[0].owner != CK_OWNER_REGISTER ||
        digits[1].owner != CK_OWNER_REGISTER || digits[1].axis != stage->region.inner_axis ||
        digits[1].place_step != 1)
        return layout;
    ck_layout *turned = ck_arena_copy(emitter->arena, layout, sizeof *layout);
    turned->digits[0] = digits[1];
    turned->digits[0].step = 1;
    turned->digits[1] = digits[0];
    turned->digits[1].step = digits[1].size;
    return turned;
}

static void write_stage(ck_emitter *emitter, const ck_stage *stage)
{
    /* The carried arrays hold this step's loads only until the next are started. */
    if (stage->carried)
        ck_open_block(&emitter->writer);
    for (const ck_carried *carried = stage->carried; carried; carried = carried->next)
        ck_hold(emitter, carried->load, emitter->carried[carried->number], carried->layout)->packing =
            carried->packing;
    ck_begin_iterations(emitter, stage->layout);
    ck_prepare(emitter, stage->source, stage->layout);
    ck_write_region(emitter, stage->source, writing_order(emitter, stage), &stage->region,
                    ck_stage_address(emitter, stage));
    ck_end_iterations(emitter, stage->layout);
    if (stage->carried)
        ck_end(emitter);
}

/* Not on the first visit, nor when another dot of the block has a barrier between any two visits. */
static bool may_still_be_read(const ck_schedule *schedule, const ck_node *position)
{
    if (schedule->overlays_stages)
        return true;
    for (const ck_stage *stage = schedule->stages; stage; stage = stage->next) {
        const ck_node *other = stage->position;
        if (other != position && other->owner == position->owner && !stage->ring && ck_is_dot(other))
            return false;
    }
    return position->owner || schedule->is_persistent;
}

/* Whether the position is a loop whose first dot waits for the loop's own copies, and so for earlier ones. */
static bool loop_awaits_copies(const ck_schedule *schedule, const ck_node *position)
{
    const ck_product *first = schedule->products;
    while (first && !ck_node_is_inside(first->node, position))
        first = first->next;
    const ck_stage *stage = first ? first->stages[1] : NULL;
    return stage && ck_stage_is_in_copy_ring(stage) && stage->pipeline->loop == position;
}

/* Gives whether the team must meet before it reads them. */
static bool fetch_stages(ck_emitter *emitter, const ck_node *position)
{
    const ck_schedule *schedule = emitter->schedule;
    bool copies = false;
    bool writes = false;
    /* Loads that fit in the registers start before the wait for the last readers. */
    for (const ck_stage *stage = schedule->stages; stage; stage = stage->next) {
        if (!is_fetched_at(stage, position))
            continue;
        copies |= stage->is_copied;
        writes |= !stage->is_copied;
        if (!stage->is_copied && !stage->carried && stage->layout->iterations == 1)
            ck_prepare(emitter, stage->source, stage->layout);
    }
    if ((copies || writes) && may_still_be_read(schedule, position))
        ck_sync_team(emitter);
    for (const ck_stage *stage = schedule->stages; stage; stage = stage->next) {
        if (is_fetched_at(stage, position) && stage->is_copied)
            ck_copy_stage(emitter, stage, &(ck_copy_order){.base = ck_stage_address(emitter, stage)});
    }
    for (const ck_stage *stage = schedule->stages; stage; stage = stage->next) {
        if (is_fetched_at(stage, position) && !stage->is_copied)
            write_stage(emitter, stage);
    }
    if (!copies || loop_awaits_copies(schedule, position))
        return writes;
    ck_say(emitter, "copies_commit();");
    ck_say(emitter, "copies_wait<0>();");
    return true;
}

static void write_stages(ck_emitter *emitter, const ck_node *position)
{
    bool has_fetched = fetch_stages(emitter, position);
    if (!ck_await_batch(emitter, position) && !has_fetched)
        return;
    if (ck_has_group_product(emitter->schedule))
        ck_say(emitter, "fence_async();");
    ck_sync_team(emitter);
    /* A plane's product starts the copies itself, between its steps. */
    const ck_product *product = ck_scheduled(emitter->schedule, position)->product;
    if (!product || product->method != CK_PRODUCT_PLANE)
        ck_refill(emitter, position, NULL, 1);
    ck_carry_next(emitter, position);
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
