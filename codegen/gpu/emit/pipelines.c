/* Loads for steps that are still to come: by cp.async into a ring of slots, or into registers.
 *
 * The copies for one position of one step are a batch. Batches are used in the order that they are issued,
 * and the barrier that makes one visible also shows that all units are done with the one before, whose buffer
 * is then filled again. So a ring needs one barrier a batch, and all its buffers but one are in flight:
 *
 *     a product, 3 slots       wait for a0 b0, start a2 b2; wait for a1 b1, start a3 b3
 *     attention, 1 slot        wait for k0, start v0; wait for v0, start k1 */
#include "codegen/gpu/emit/emitter.h"
#include "codegen/passes/passes.h"

/* What is set aside while the source is about another step. */
typedef struct {
    int axis;
    ck_tile tile;
    ck_held **held;
    const char **cuts;
} present;

typedef struct {
    const char *first;
    const char *exists;
} coming_step;

static present look_ahead(ck_emitter *emitter, const ck_node *loop, const char *first)
{
    present saved = {loop->axis, emitter->tiles[loop->axis], emitter->held, emitter->cuts};
    int count = emitter->pass->node_count;
    emitter->held = ck_arena_copy(emitter->arena, saved.held, count * sizeof(ck_held *));
    emitter->cuts = ck_arena_copy(emitter->arena, saved.cuts, count * sizeof(const char *));
    for (const ck_node *node = loop->body.first; node && ck_node_is_inside(node, loop);
         node = ck_node_following(node)) {
        emitter->held[node->id] = NULL;
        emitter->cuts[node->id] = NULL;
    }
    ck_open_block(&emitter->writer);
    const char *name =
        ck_let(emitter, ck_axis_type(emitter->pass, loop->axis), emitter->pass->axes[loop->axis].name, first);
    ck_enter_tile(emitter, loop->axis, name, loop->operands[1], ck_node_is(loop->operands[0], 0));
    return saved;
}

static void come_back(ck_emitter *emitter, const present *saved)
{
    ck_end(emitter);
    emitter->tiles[saved->axis] = saved->tile;
    emitter->held = saved->held;
    emitter->cuts = saved->cuts;
}

static ck_pipeline_state *state_of(ck_emitter *emitter, const ck_pipeline *pipeline)
{
    return &emitter->pipelines[pipeline->number];
}

static coming_step step_ahead(ck_emitter *emitter, const ck_pipeline *pipeline, const char *distance)
{
    const ck_pipeline_state *state = state_of(emitter, pipeline);
    if (state->queue)
        return (coming_step){ck_spell(emitter, "(%s[%s] >> 1)", state->queue, distance),
                             ck_spell(emitter, "(%s[%s] >= 0)", state->queue, distance)};
    const char *first = ck_spell(emitter, "(%s + %s * %d)", state->first, distance,
                                 (int)emitter->pass->axes[pipeline->loop->axis].tile);
    return (coming_step){first, ck_spell(emitter, "(%s < %s)", first, state->to)};
}

static const char *at_most(ck_emitter *emitter, const char *count, const char *limit)
{
    return ck_let(emitter, CK_I32, "count",
                  ck_spell(emitter, "%s < %s ? (i32)%s : %s", limit, count, limit, count));
}

/* Of the run that starts at the point, the elements that lie before the axis's end and in the tensor. */
static const char *elements_inside(ck_emitter *emitter, const ck_stage *stage, const ck_point *point, int run)
{
    const ck_node *load = stage->source;
    int axis = stage->region.inner_axis;
    int dimension = ck_contiguous_dimension(load, axis);
    const ck_tile *tile = &emitter->tiles[axis];
    const char *count = ck_spell(emitter, "%d", run);
    if (tile->least_count < ck_layout_span(stage->layout, axis))
        count = at_most(emitter, count,
                        ck_spell(emitter, "(%s - %s)", tile->count, ck_place(emitter, point, axis)));
    if (!ck_access_is_within(emitter->pass, load, dimension))
        count = at_most(emitter, count,
                        ck_spell(emitter, "(%s - %s)",
                                 ck_scalar_value(emitter, load->tensor->dimensions[dimension].size),
                                 ck_element(emitter, load->operands[dimension], point)));
    return count;
}

void ck_copy_stage(ck_emitter *emitter, const ck_stage *stage, const ck_copy_order *order)
{
    const ck_node *load = stage->source;
    const ck_layout *layout = stage->layout;
    const ck_region *region = &stage->region;
    int bytes = ck_dtypes[region->type].bytes;
    ck_prepare_operands(emitter, load, layout);
    ck_point point = ck_begin_registers(emitter, layout, CK_VECTOR_BYTES / bytes);
    const char *has_place =
        ck_both(emitter, ck_is_leader(emitter, layout), ck_is_in_region(emitter, region, &point));
    if (order->part)
        has_place = ck_both(emitter, has_place, ck_spell(emitter, "(%s * %d / %d == %s)", point.index, order->parts, layout->registers, order->part));
    ck_begin_if(emitter, has_place);

    ck_located from = ck_locate(emitter, load, &point);
    const char *guard = ck_both(emitter, order->is_wanted, from.guard);
    const char *count = elements_inside(emitter, stage, &point, CK_VECTOR_BYTES / bytes);
    /* Places past the tile repeat its last, whose address need not be aligned. */
    if (guard && ck_layout_span(layout, region->inner_axis) > emitter->pass->axes[region->inner_axis].tile)
        from.pointer =
            ck_spell(emitter, "%s ? %s : %s", guard, from.pointer, ck_address(emitter, load->tensor));
    const char *to = ck_region_address(emitter, region, order->base, &point);
    ck_say(emitter, "copy_async(%s, %s, %s ? %s * %d : 0);", to, from.pointer, guard ? guard : "true", count,
           bytes);
    ck_end_if(emitter, has_place);
    ck_end(emitter);
}

static void copy_batch(ck_emitter *emitter, const ck_pipeline *pipeline, int batch, const char *slot, const char *first, ck_copy_order order)
{
    present saved = look_ahead(emitter, pipeline->loop, first);
    for (const ck_stage *stage = emitter->schedule->stages; stage; stage = stage->next) {
        if (stage->pipeline != pipeline || !stage->is_copied || stage->batch != batch)
            continue;
        order.base = ck_slot_address(emitter, stage, slot);
        ck_copy_stage(emitter, stage, &order);
    }
    come_back(emitter, &saved);
}

static const ck_stage *ring_stage_at(const ck_emitter *emitter, const ck_node *position)
{
    const ck_stage *stage = emitter->schedule->stages;
    while (stage && !(stage->position == position && ck_stage_is_in_copy_ring(stage)))
        stage = stage->next;
    return stage;
}

bool ck_await_batch(ck_emitter *emitter, const ck_node *position)
{
    const ck_stage *stage = ring_stage_at(emitter, position);
    if (stage)
        ck_say(emitter, "copies_wait<%d>();", stage->pipeline->batches * stage->pipeline->slots - 2);
    return stage;
}

/* Past the last step it copies no bytes of the present one. A branch would keep the copies from being mixed
 * with the matrix instructions. */
void ck_refill(ck_emitter *emitter, const ck_node *position, const char *part, int parts)
{
    const ck_stage *stage = ring_stage_at(emitter, position);
    if (!stage)
        return;
    const ck_pipeline *pipeline = stage->pipeline;
    const ck_pipeline_state *state = state_of(emitter, pipeline);
    bool wraps = stage->batch == 0;
    coming_step step = step_ahead(emitter, pipeline, ck_spell(emitter, "%d", pipeline->slots - wraps));
    /* The only batch in flight is needed as soon as this product ends. */
    if (pipeline->batches * pipeline->slots == 2)
        parts = (int)ck_divide_up(parts, 2);
    copy_batch(emitter, pipeline, (wraps ? pipeline->batches : stage->batch) - 1,
               wraps ? state->earlier_slot : state->slot,
               ck_spell(emitter, "%s ? %s : %s", step.exists, step.first,
                        emitter->tiles[pipeline->loop->axis].first),
               (ck_copy_order){.is_wanted = step.exists, .part = part, .parts = parts});
    if (part)
        ck_say(emitter, "if (%s == %d) copies_commit();", part, parts - 1);
    else
        ck_say(emitter, "copies_commit();");
}

/* Without a position, for all of the pipeline's. */
static void load_carried(ck_emitter *emitter, const ck_pipeline *pipeline, const ck_node *position,
                         const char *distance)
{
    coming_step step = step_ahead(emitter, pipeline, distance);
    ck_begin(emitter, "if %s", step.exists);
    present saved = look_ahead(emitter, pipeline->loop, step.first);
    for (const ck_stage *stage = emitter->schedule->stages; stage; stage = stage->next) {
        if (stage->pipeline != pipeline || (position && stage->position != position))
            continue;
        for (const ck_carried *carried = stage->carried; carried; carried = carried->next) {
            ck_hold_load(emitter, carried->load, carried->layout);
            ck_say(emitter, "UNROLL for (i32 at = 0; at < %d; at++) %s[at] = %s[at];",
                   carried->layout->registers / carried->packing, emitter->carried[carried->number],
                   emitter->held[carried->load->id]->name);
        }
    }
    come_back(emitter, &saved);
    ck_end(emitter);
}

void ck_carry_next(ck_emitter *emitter, const ck_node *position)
{
    for (const ck_stage *stage = emitter->schedule->stages; stage; stage = stage->next) {
        if (stage->position == position && stage->carried) {
            load_carried(emitter, stage->pipeline, position, "1");
            return;
        }
    }
}

int ck_steps_ahead(const ck_pipeline *pipeline)
{
    return (int)ck_max(pipeline->slots - (pipeline->batches == 1), 1);
}

static void fill_ring(ck_emitter *emitter, const ck_pipeline *pipeline)
{
    ck_pipeline_state *state = state_of(emitter, pipeline);
    int last = pipeline->slots - 1;
    state->slot = last ? ck_mutable(emitter, CK_U32, "slot", "0") : "0";
    state->earlier_slot =
        last ? ck_mutable(emitter, CK_U32, "earlier_slot", ck_spell(emitter, "%d", last)) : "0";
    /* An earlier run of the loop may still be reading. */
    if (pipeline->loop->owner || emitter->schedule->is_persistent)
        ck_sync_team(emitter);

    /* A queue stays in registers only if its indices are constants. */
    const char *slot = ck_fresh_name(&emitter->writer, "slot");
    ck_begin(emitter, "%s for (i32 %s = 0; %s < %d; %s++)", state->queue ? "UNROLL" : "UNROLL_NONE", slot,
             slot, ck_steps_ahead(pipeline), slot);
    coming_step step = step_ahead(emitter, pipeline, slot);
    for (int batch = 0; batch < pipeline->batches; batch++) {
        if (batch > 0 && batch == pipeline->batches - 1)
            ck_say(emitter, "if (%s == %d) break;", slot, last);
        ck_begin(emitter, "if %s", step.exists);
        copy_batch(emitter, pipeline, batch, slot, step.first, (ck_copy_order){0});
        ck_end(emitter);
        ck_say(emitter, "copies_commit();");
    }
    ck_end(emitter);
}

void ck_start_pipeline(ck_emitter *emitter, const ck_pipeline *pipeline)
{
    if (ck_pipeline_has_ring(pipeline))
        fill_ring(emitter, pipeline);
    bool carries = false;
    for (const ck_stage *stage = emitter->schedule->stages; stage; stage = stage->next) {
        for (const ck_carried *carried = stage->carried; carried && stage->pipeline == pipeline;
             carried = carried->next) {
            const ck_node *load = carried->load;
            emitter->carried[carried->number] =
                ck_array(emitter, carried->packing > 1 ? CK_U32 : load->type, load->tensor->name,
                         carried->layout->registers / carried->packing, NULL);
            carries = true;
        }
    }
    if (carries)
        load_carried(emitter, pipeline, NULL, "0");
}

void ck_turn_pipeline(ck_emitter *emitter, const ck_pipeline *pipeline)
{
    const ck_pipeline_state *state = state_of(emitter, pipeline);
    if (pipeline->batches == 0 || pipeline->slots == 1)
        return;
    ck_say(emitter, "%s = %s;", state->earlier_slot, state->slot);
    ck_say(emitter, "%s = %s == %d ? 0 : %s + 1;", state->slot, state->slot, pipeline->slots - 1,
           state->slot);
}

void ck_drain_pipeline(ck_emitter *emitter, const ck_pipeline *pipeline)
{
    if (ck_pipeline_has_ring(pipeline))
        ck_say(emitter, "copies_wait<0>();");
}
