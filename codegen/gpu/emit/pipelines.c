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

/* Whether each index that follows an axis does so place by place, and stays in the tensor. */
static bool is_plain_window(const ck_pass *pass, const ck_node *load)
{
    for (int at = 0; at < ck_access_rank(load); at++) {
        const ck_node *index = load->operands[at];
        if (index->axes &&
            (!ck_access_is_within(pass, load, at) || load->tensor->dimensions[at].piece_count > 1))
            return false;
        int64_t step = 0;
        CK_EACH_AXIS (axis, index->axes) {
            if (!ck_index_step(index, axis, &step) || step != 1)
                return false;
        }
    }
    return true;
}

/* Goes from the unit's first element by constants. Left to itself, the vendor's compiler would keep each
 * copy's row in a register for the whole loop. */
static ck_located locate_in_window(ck_emitter *emitter, const ck_node *load, const ck_point *point,
                                   const char *is_wanted)
{
    ck_point first = ck_point_at(emitter, point->layout, "0");
    ck_located found = ck_locate(emitter, load, &first);
    const char *has_first = ck_both(emitter, is_wanted, found.guard);
    found.guard = NULL;
    CK_EACH_AXIS (axis, load->axes) {
        const char *distance = ck_register_place(emitter, point, axis);
        const ck_tile *tile = &emitter->tiles[axis];
        if (ck_layout_span(point->layout, axis) > tile->least_count) {
            const char *left = ck_let(emitter, CK_I32, "left",
                                      ck_spell(emitter, "%s ? %s - %s : 0", has_first, tile->count,
                                               ck_place(emitter, &first, axis)));
            found.guard = ck_both(emitter, found.guard, ck_spell(emitter, "(%s < %s)", distance, left));
        }
        for (int at = 0; at < ck_access_rank(load); at++) {
            const ck_piece *piece = &load->tensor->dimensions[at].pieces[0];
            if (!(load->operands[at]->axes & ck_axis_bit(axis)) || piece->kind == CK_STRIDE_ZERO)
                continue;
            const char *stride =
                piece->kind == CK_STRIDE_ONE
                    ? "1"
                    : ck_word(emitter, piece->stride_word, load->tensor->is_near ? CK_I32 : CK_I64,
                              ck_spell(emitter, "%s_stride", load->tensor->name));
            found.pointer = ck_spell(emitter, "(%s + (i64)%s * %s)", found.pointer, distance, stride);
        }
    }
    if (!found.guard)
        found.guard = has_first;
    return found;
}

static ck_located locate_run(ck_emitter *emitter, const ck_node *load, const ck_point *point,
                             const char *is_wanted)
{
    if (is_plain_window(emitter->pass, load))
        return locate_in_window(emitter, load, point, is_wanted);
    ck_located found = ck_locate(emitter, load, point);
    found.guard = ck_both(emitter, is_wanted, found.guard);
    return found;
}

static const char *run_address(ck_emitter *emitter, const ck_region *region, const char *base,
                               const ck_point *point)
{
    ck_point first = ck_point_at(emitter, point->layout, "0");
    ck_point distance = ck_origin(emitter);
    CK_EACH_AXIS (axis, region->axes)
        distance.places[axis] = ck_register_place(emitter, point, axis);
    return ck_region_address_beyond(emitter, region, base, &first, &distance);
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
        has_place = ck_both(emitter, has_place,
                            ck_spell(emitter, "(%s * %d / %d == %s)", point.index, order->parts,
                                     layout->registers, order->part));
    ck_begin_if(emitter, has_place);

    ck_located from = locate_run(emitter, load, &point, order->is_wanted);
    const char *guard = from.guard;
    const char *count = elements_inside(emitter, stage, &point, CK_VECTOR_BYTES / bytes);
    /* Places past the tile repeat its last, whose address need not be aligned. */
    if (guard && ck_layout_span(layout, region->inner_axis) > emitter->pass->axes[region->inner_axis].tile)
        from.pointer =
            ck_spell(emitter, "%s ? %s : %s", guard, from.pointer, ck_address(emitter, load->tensor));
    const char *to = run_address(emitter, region, order->base, &point);
    ck_say(emitter, "copy_async(%s, %s, %s ? %s * %d : 0);", to, from.pointer, guard ? guard : "true", count,
           bytes);
    ck_end_if(emitter, has_place);
    ck_end(emitter);
}

static void copy_batch(ck_emitter *emitter, const ck_pipeline *pipeline, int batch, const char *slot,
                       const char *first, ck_copy_order order)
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

static void copy_if_it_exists(ck_emitter *emitter, const ck_pipeline *pipeline, int batch, const char *slot,
                              coming_step step)
{
    ck_begin(emitter, "if %s", step.exists);
    copy_batch(emitter, pipeline, batch, slot, step.first, (ck_copy_order){0});
    ck_end(emitter);
    ck_say(emitter, "copies_commit();");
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

/* Between a product's steps, a branch would keep the copies from being mixed with its instructions. So there,
 * past the last step, they take no bytes of the present one. */
void ck_refill(ck_emitter *emitter, const ck_node *position, const char *part, int parts)
{
    const ck_stage *stage = ring_stage_at(emitter, position);
    if (!stage)
        return;
    const ck_pipeline *pipeline = stage->pipeline;
    const ck_pipeline_state *state = state_of(emitter, pipeline);
    bool wraps = stage->batch == 0;
    int batch = (wraps ? pipeline->batches : stage->batch) - 1;
    const char *slot = wraps ? state->earlier_slot : state->slot;
    int distance = pipeline->slots - wraps;
    coming_step step = step_ahead(emitter, pipeline, ck_spell(emitter, "%d", distance));
    if (!part) {
        copy_if_it_exists(emitter, pipeline, batch, slot, step);
        return;
    }
    /* The only batch in flight is needed as soon as this product ends. */
    if (pipeline->batches * pipeline->slots == 2)
        parts = (int)ck_divide_up(parts, 2);
    const char *first = emitter->tiles[pipeline->loop->axis].first;
    if (distance > 0)
        first = ck_spell(emitter, "%s ? %s : %s", step.exists, step.first, first);
    copy_batch(emitter, pipeline, batch, slot, first,
               (ck_copy_order){.is_wanted = distance > 0 ? step.exists : NULL, .part = part, .parts = parts});
    ck_say(emitter, "if (%s == %d) copies_commit();", part, parts - 1);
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
        copy_if_it_exists(emitter, pipeline, batch, slot, step);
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
    if (!ck_pipeline_has_ring(pipeline) || pipeline->slots == 1)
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
