/* Copies a formula's statements in order. What has no streamed axis is worked out where it stands, and the
 * stores that have one get loops. */
#include <string.h>

#include "codegen/formula/streamer.h"

/* The values and stores since the last statement of another kind. */
typedef struct {
    ck_node **nodes;
    int count;
    bool has_store;
} segment;

ck_place_in_copy ck_here(const ck_streamer *streamer)
{
    ck_place_in_copy place = {
        .builder = streamer->builder, .closed = streamer->closed, .trail_length = streamer->trail.length};
    memcpy(place.names, streamer->names, sizeof place.names);
    return place;
}

void ck_enter(ck_streamer *streamer, ck_node *owner, ck_block *block)
{
    streamer->builder.owner = owner;
    streamer->builder.block = block;
}

void ck_return_to(ck_streamer *streamer, ck_place_in_copy place)
{
    while (streamer->trail.length > place.trail_length) {
        ck_old_copy old;
        streamer->trail.length -= sizeof old;
        memcpy(&old, streamer->trail.data + streamer->trail.length, sizeof old);
        streamer->copies[old.node->id] = old.copy;
    }
    memcpy(streamer->names, place.names, sizeof place.names);
    streamer->builder = place.builder;
    streamer->closed = place.closed;
}

void ck_set_copy(ck_streamer *streamer, const ck_node *node, ck_node *copy)
{
    ck_text_append(&streamer->trail, &(ck_old_copy){node, streamer->copies[node->id]}, sizeof(ck_old_copy));
    streamer->copies[node->id] = copy;
}

ck_axes ck_axes_here(const ck_streamer *streamer, ck_axes axes)
{
    ck_axes here = 0;
    CK_EACH_AXIS (axis, axes & ~streamer->scalars)
        here |= ck_axis_bit(streamer->names[axis]);
    return here;
}

void ck_reopen(ck_streamer *streamer, int axis)
{
    ck_pass *pass = streamer->builder.pass;
    uint8_t *twin = &streamer->twins[streamer->names[axis]];
    streamer->lacks_axes |= !*twin && pass->axis_count == CK_MAX_AXES;
    if (!*twin && !streamer->lacks_axes) {
        *twin = (uint8_t)pass->axis_count++;
        pass->axes[*twin] = pass->axes[axis];
        pass->axes[*twin].name =
            ck_arena_format(pass->arena, "%s_again", pass->axes[streamer->names[axis]].name);
    }
    streamer->names[axis] = *twin;
    streamer->closed |= ck_axis_bit(axis);
    for (const ck_node *node = streamer->source.body.first; node; node = ck_node_following(node)) {
        if (node->axes & ck_axis_bit(axis) && streamer->copies[node->id])
            ck_set_copy(streamer, node, NULL);
    }
}

/* The loops over a reversed axis still count upwards, and the coordinates are turned round. */
static ck_node *coordinate_of(ck_streamer *streamer, int axis)
{
    ck_builder *builder = &streamer->builder;
    ck_node *coordinate = ck_build_coordinate(builder, streamer->names[axis]);
    if (!(streamer->formula->reversed & streamer->formula->streamed & ck_axis_bit(axis)))
        return coordinate;
    ck_node *last = ck_build(builder, CK_OP_SUBTRACT, CK_I64, builder->pass->axes[axis].extent,
                             ck_constant_integer(builder->pass, CK_I64, 1));
    return ck_build(builder, CK_OP_SUBTRACT, CK_I64, last, coordinate);
}

ck_node *ck_copy_anew(ck_streamer *streamer, ck_node *node)
{
    ck_node *copy = ck_node_copy(streamer->builder.pass, node);
    for (int at = 0; at < node->operand_count; at++)
        copy->operands[at] = ck_copy_of(streamer, node->operands[at]);
    copy->mask = node->mask ? ck_copy_of(streamer, node->mask) : NULL;
    copy->axes = ck_axes_here(streamer, node->axes);
    copy->over = ck_axes_here(streamer, node->over);
    if (ck_op_has(node->op, CK_HAS_AXIS))
        copy->axis = streamer->names[node->axis];
    if (node->variable)
        node->variable->axes &= ~streamer->scalars;
    streamer->builder.location = node->location;
    ck_node_insert(&streamer->builder, copy);
    return copy;
}

/* The layout was checked for the asked tiles, so it holds only for a copy that has just those. */
static ck_node *pinned(ck_streamer *streamer, const ck_variable *model, ck_node *copy)
{
    if (!model || copy->axes != model->axes)
        return copy;
    CK_EACH_AXIS (axis, model->axes) {
        const ck_axis *own = &streamer->builder.pass->axes[axis];
        bool is_cut = (streamer->formula->spread | streamer->formula->streamed) & ck_axis_bit(axis);
        if (own->asked_tile ? own->asked_tile != own->tile : is_cut)
            return copy;
    }
    ck_variable *variable = ck_build_variable(&streamer->builder, model->name, model->axes, copy);
    variable->pin = model->pin;
    variable->row_axis = model->row_axis;
    variable->column_axis = model->column_axis;
    return ck_build_read(&streamer->builder, variable);
}

ck_node *ck_copy_of(ck_streamer *streamer, ck_node *node)
{
    if (!node->block)
        return node;
    if (streamer->copies[node->id])
        return streamer->copies[node->id];
    ck_node *copy =
        node->op == CK_OP_COORDINATE ? coordinate_of(streamer, node->axis) : ck_copy_anew(streamer, node);
    copy = pinned(streamer, streamer->pins[node->id], copy);
    ck_set_copy(streamer, node, copy);
    return copy;
}

static void copy_operands(ck_streamer *streamer, const ck_node *node)
{
    for (int at = 0; at < node->operand_count; at++)
        ck_copy_of(streamer, node->operands[at]);
    if (node->mask)
        ck_copy_of(streamer, node->mask);
}

/* All of them are worked out before any is stored, since one may read what another overwrites. */
static void copy_stores(ck_streamer *streamer, ck_node *const *stores, int count)
{
    ck_node *guard = ck_guard_of(stores[0]);
    for (int at = 1; at < count; at++)
        guard = ck_guard_of(stores[at]) == guard ? guard : NULL;
    ck_place_in_copy outside = ck_here(streamer);
    ck_open_loops(streamer, stores[0]->axes & streamer->closed, guard, stores, count);
    for (int at = 0; at < count; at++)
        copy_operands(streamer, stores[at]);
    for (int at = 0; at < count; at++)
        ck_copy_anew(streamer, stores[at]);
    ck_return_to(streamer, outside);
}

/* Stores that follow each other with the same streamed axes share their loops. */
static void end_segment(ck_streamer *streamer, segment *pending)
{
    ck_make_loops(streamer, pending->nodes, pending->count);
    for (int at = 0; at < pending->count; at++) {
        ck_node *node = pending->nodes[at];
        if (!ck_op_is_statement(node->op) && !(node->axes & streamer->closed))
            ck_copy_of(streamer, node);
    }
    int waiting = 0;
    for (int at = 0; at < pending->count; at++) {
        ck_node *node = pending->nodes[at];
        if (!ck_op_is_statement(node->op) || ck_is_rider(streamer->formula, node))
            continue;
        if (!(node->axes & streamer->closed)) {
            ck_copy_anew(streamer, node);
            continue;
        }
        if (waiting > 0 && (node->axes ^ pending->nodes[0]->axes) & streamer->closed) {
            copy_stores(streamer, pending->nodes, waiting);
            waiting = 0;
        }
        pending->nodes[waiting++] = node;
    }
    if (waiting > 0)
        copy_stores(streamer, pending->nodes, waiting);
    *pending = (segment){.nodes = pending->nodes};
}

static void copy_block(ck_streamer *streamer, const ck_block *block);

static void copy_inner_block(ck_streamer *streamer, ck_node *owner, ck_block *copy, const ck_block *block)
{
    ck_place_in_copy outside = ck_here(streamer);
    ck_enter(streamer, owner, copy);
    copy_block(streamer, block);
    ck_return_to(streamer, outside);
}

static void copy_block(ck_streamer *streamer, const ck_block *block)
{
    CK_AUTO(ck_arena) scratch = {0};
    int length = 0;
    CK_EACH_NODE (node, block)
        length++;
    segment pending = {.nodes = CK_NEW_ARRAY(&scratch, ck_node *, length)};
    CK_EACH_NODE (node, block) {
        bool is_store = ck_changes_tensor(node) && !node->variable;
        bool stands_alone = !is_store && ck_op_is_statement(node->op);
        if (stands_alone || (pending.has_store && ck_loads_what_changes(streamer->formula, node)))
            end_segment(streamer, &pending);
        if (!stands_alone) {
            pending.nodes[pending.count++] = node;
            pending.has_store |= is_store;
            continue;
        }
        ck_node *copy = ck_copy_anew(streamer, node);
        copy_inner_block(streamer, copy, &copy->body, &node->body);
        copy_inner_block(streamer, copy, &copy->otherwise, &node->otherwise);
    }
    end_segment(streamer, &pending);
}

/* In the order of the first store's indices, so that neighbouring cubes write neighbouring memory. */
static void add_to_grid(ck_pass *pass, ck_axes spread)
{
    const ck_node *store = pass->body.first;
    while (store && !ck_changes_tensor(store))
        store = ck_node_following(store);
    int rank = store ? store->tensor->rank : 0;
    for (int at = 0; at <= rank; at++) {
        CK_EACH_AXIS (axis, at < rank ? spread & store->operands[at]->axes : spread) {
            pass->axes[axis].role = CK_AXIS_GRID;
            pass->grid[pass->grid_count++] = axis;
            spread &= ~ck_axis_bit(axis);
        }
    }
}

/* Gives the axes that have become scalars. */
static ck_axes assign_roles(const ck_formula *formula)
{
    ck_pass *pass = formula->pass;
    ck_axes scalars = 0;
    add_to_grid(pass, formula->spread);
    for (int axis = 0; axis < pass->axis_count; axis++) {
        ck_axis *own = &pass->axes[axis];
        if (formula->streamed & ck_axis_bit(axis))
            own->role = CK_AXIS_LOOP;
        else if (own->role == CK_AXIS_WHOLE && !(formula->used & ck_axis_bit(axis)))
            own->role = CK_AXIS_UNUSED;
        if (!own->is_unsized && !((formula->spread | formula->streamed) & ck_axis_bit(axis)))
            continue;
        own->tile = formula->tiles[axis];
        own->is_scalar = own->tile == 1 && !(formula->stepped & ck_axis_bit(axis));
        scalars |= own->is_scalar ? ck_axis_bit(axis) : 0;
    }
    return scalars;
}

bool ck_stream(ck_formula *formula, ck_error *error)
{
    ck_pass *pass = formula->pass;
    CK_AUTO(ck_arena) scratch = {0};
    ck_variable **pins = CK_NEW_ARRAY(&scratch, ck_variable *, pass->node_count);
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_only_pins(pass, node))
            pins[node->operands[0]->id] = node->variable;
    }
    ck_drop_pins(pass);
    ck_axes scalars = assign_roles(formula);
    ck_streamer streamer = {.formula = formula,
                            .source = *pass,
                            .builder = {.pass = pass, .block = &pass->body, .location = pass->location},
                            .scalars = scalars,
                            .closed = formula->streamed,
                            .has_waiting_riders = ck_has_riders(formula),
                            .pins = pins,
                            .copies = CK_NEW_ARRAY(&scratch, ck_node *, pass->node_count)};
    for (int axis = 0; axis < CK_MAX_AXES; axis++)
        streamer.names[axis] = (uint8_t)axis;
    pass->body = (ck_block){0};
    copy_block(&streamer, &streamer.source.body);
    ck_text_release(&streamer.trail);
    return !streamer.lacks_axes || ck_fail_at(error, CK_ERROR_LIMIT, pass->location,
                                              "its loops within each other would take more than %d axes; "
                                              "store a reduction in a pass of its own",
                                              CK_MAX_AXES);
}
