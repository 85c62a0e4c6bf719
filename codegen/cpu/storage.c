#include "codegen/cpu/storage.h"

#include <limits.h>

#include "codegen/cpu/fields.h"
#include "codegen/cpu/windows.h"
#include "codegen/ir/join.h"
#include "codegen/passes/passes.h"

enum {
    CHEAP_CYCLES = 4,        /* working a value out again costs no more than keeping it */
    MOST_FUSED_CYCLES = 600, /* a longer loop gains nothing more by fusing, and is slow to compile */
    TILE_ALIGNMENT = 64,
    FEWEST_SORTED_KEYS = 32,
    MOST_LASTING_BYTES = 1 << 20, /* more would not stay in a core's caches */
    /* A right operand within both of these stays in the first cache however it lies. */
    WIDEST_PLAIN_OPERAND = 64,
    LARGEST_PLAIN_OPERAND = 8192,
};

typedef struct {
    int position;
    int end_position; /* after all that a statement's blocks hold */
    int readers;
    const ck_node *root; /* the node in whose loops it would be worked out */
    bool is_repeated;    /* in the loops of several nodes, or several times in one's */
    bool is_kept;
    bool is_read_out_of_order; /* by a dot, a shuffle or a transpose */
    bool is_right_operand;
    bool is_tabled; /* an operand or the sums of a product by tables */
    bool is_read_in_place;
    const ck_cpu_product *reader_in_place;
    int cycles; /* for one vector, with its operands that are not kept */
    int last_use;
} value_facts;

typedef struct {
    const ck_pass *pass;
    const ck_cpu_order *order;
    const ck_node **nodes;        /* in program order */
    const ck_node **declarations; /* by variable */
    int node_count;
    int position_count;
    value_facts *facts;
    const ck_axes *followed;
    ck_cpu_tile *placed;
    ck_cpu_storage *storage;
} planner;

ck_dtype ck_cpu_carrier(ck_dtype type)
{
    if (ck_is_narrow_float(type))
        return ck_dtypes[type].bytes == 2 ? CK_U16 : CK_U8;
    return type == CK_BOOL ? CK_I32 : type;
}

ck_cpu_tile *ck_cpu_tile_of(const ck_cpu_storage *storage, const ck_node *node)
{
    if (storage->of_node[node->id] || node->op != CK_OP_READ)
        return storage->of_node[node->id];
    return storage->of_variable[node->variable->id];
}

static value_facts *facts_of(const planner *plan, const ck_node *node)
{
    return &plan->facts[node->id];
}

/* The operands, and then the mask. NULL after the last. */
static const ck_node *input_of(const ck_node *node, int at)
{
    return at < node->operand_count ? node->operands[at] : at == node->operand_count ? node->mask : NULL;
}

static void number_block(planner *plan, const ck_block *block)
{
    CK_EACH_NODE (node, block) {
        plan->nodes[plan->node_count++] = node;
        if (node->op == CK_OP_DECLARE)
            plan->declarations[node->variable->id] = node;
        facts_of(plan, node)->position = plan->position_count++;
        number_block(plan, &node->body);
        number_block(plan, &node->otherwise);
        facts_of(plan, node)->end_position = plan->position_count++;
    }
}

/* The outermost loop that is around the reader and not around the value, or NULL. */
static const ck_node *loop_between(const ck_node *value, const ck_node *reader)
{
    const ck_node *loop = NULL;
    for (const ck_node *around = reader->owner; around && around != value->owner; around = around->owner) {
        if (around->op == CK_OP_FOR)
            loop = around;
    }
    return loop;
}

static bool can_fuse(const ck_pass *pass, const ck_node *node)
{
    if (node->axes == 0)
        return false;
    if (node->op == CK_OP_LOAD)
        return ck_tensor_is_constant(pass, node->tensor);
    return ck_op_is_map(node->op) || node->op == CK_OP_COORDINATE || node->op == CK_OP_READ ||
           node->op == CK_OP_SHUFFLE;
}

/* Whether a product should take its left operand straight from the tensor. Rows that run across memory are
 * copied, unless they are whole and so short: at a long stride their cache lines evict each other. */
static bool can_read_in_place(const ck_pass *pass, const ck_cpu_product *product)
{
    const ck_node *load = product->a;
    return load->op == CK_OP_LOAD && ck_cpu_is_strided(pass, load) &&
           (ck_cpu_is_contiguous(load, product->step) || pass->axes[product->row].role == CK_AXIS_WHOLE);
}

static void need_in_memory(const planner *plan, const ck_node *value)
{
    facts_of(plan, value)->is_read_out_of_order = true;
    facts_of(plan, value)->is_kept |= value->op != CK_OP_READ;
}

/* The small operand is read for each block of columns, so it is worked out just once. */
static void note_thin_needs(const planner *plan, const ck_node *node, const ck_cpu_product *product)
{
    const ck_pass *pass = plan->pass;
    bool is_ready = product->a->op == CK_OP_LOAD && (product->form == CK_CPU_THIN_ALONG_COLUMNS ||
                                                     ck_cpu_is_contiguous(product->a, product->step));
    if (!is_ready && (product->b->axes & ~product->a->axes || product->instruction))
        need_in_memory(plan, product->a);
    if (product->instruction && !ck_cpu_bytes_of(pass, product->b, product->step).load)
        need_in_memory(plan, product->b);
    else if (!product->instruction &&
             ck_cpu_elements(pass, ck_cpu_loop_axes(node) & ~product->b->axes) > CK_CPU_FEW_ROWS)
        facts_of(plan, product->b)->is_repeated = true;
}

static void note_needs(const planner *plan, const ck_node *node)
{
    if (ck_cpu_transposed_axis(plan->pass, plan->order, node) != CK_CPU_NO_AXIS) {
        if (node->op == CK_OP_STORE)
            need_in_memory(plan, node->operands[node->tensor->rank]);
        else
            facts_of(plan, node)->is_kept |= !facts_of(plan, node)->is_read_in_place;
    }
    if (node->op == CK_OP_SHUFFLE)
        need_in_memory(plan, ck_cpu_shuffled_value(plan->pass, node));
    if (!ck_is_dot(node))
        return;
    ck_cpu_product product = ck_cpu_product_of(plan->pass, plan->order, node);
    if (product.form == CK_CPU_SLIDING) {
        need_in_memory(plan, product.b);
        facts_of(plan, node)->is_tabled = facts_of(plan, product.b)->is_tabled = true;
        return;
    }
    if (product.form != CK_CPU_BLOCKED) {
        note_thin_needs(plan, node, &product);
        return;
    }
    need_in_memory(plan, product.b);
    facts_of(plan, product.b)->is_right_operand |=
        ck_cpu_innermost(plan->order, product.b->axes) == product.column;
    bool is_window = ck_cpu_reads_a_window(plan->pass, node, &product);
    if (ck_axes_count(product.a->axes) > 2) {
        facts_of(plan, is_window ? ck_cpu_shuffled_value(plan->pass, product.a) : product.a)->is_tabled =
            true;
        facts_of(plan, product.b)->is_tabled = true;
        facts_of(plan, node->variable ? plan->declarations[node->variable->id] : node)->is_tabled = true;
    }
    if (can_read_in_place(plan->pass, &product) || is_window)
        facts_of(plan, product.a)->is_read_in_place = true;
    else
        need_in_memory(plan, product.a);
    if (ck_cpu_may_read_a_box(plan->pass, node, &product))
        facts_of(plan, product.a)->reader_in_place =
            ck_arena_copy(plan->pass->arena, &product, sizeof product);
}

static bool is_read_many_times(const ck_pass *pass, const ck_node *value, const ck_node *reader)
{
    return ck_tile_elements(pass, value->axes ^ ck_cpu_loop_axes(reader)) > 1 || loop_between(value, reader);
}

/* Supposes for now that every repeated value will be kept. */
static void find_repeats(const planner *plan)
{
    for (int at = plan->node_count - 1; at >= 0; at--) {
        const ck_node *node = plan->nodes[at];
        value_facts *own = facts_of(plan, node);
        own->is_kept |= !can_fuse(plan->pass, node) || ck_op_is_statement(node->op);
        note_needs(plan, node);
        const ck_node *root = own->is_kept || own->is_repeated ? ck_join_first_sibling(node) : own->root;
        bool is_product = ck_is_dot(node);
        const ck_node *input = NULL;
        for (int which = 0; (input = input_of(node, which)); which++) {
            value_facts *facts = facts_of(plan, input);
            bool is_spread = !is_product && is_read_many_times(plan->pass, input, node);
            facts->is_repeated |= is_spread || (facts->root && facts->root != root);
            facts->root = root;
            facts->readers++;
        }
    }
}

/* Sums of coordinates cost nothing, since accesses work them out ahead of the inner loop. */
static bool is_index_arithmetic(const ck_node *node)
{
    return ck_is_integer(node->type) &&
           (node->op == CK_OP_COORDINATE || node->op == CK_OP_ADD || node->op == CK_OP_SUBTRACT ||
            node->op == CK_OP_MULTIPLY || node->op == CK_OP_CAST);
}

static void keep_costly_repeats(const planner *plan)
{
    for (int at = 0; at < plan->node_count; at++) {
        const ck_node *node = plan->nodes[at];
        value_facts *own = facts_of(plan, node);
        if (own->is_kept)
            continue;
        int64_t cycles = 0;
        for (int which = 0; which < node->operand_count; which++) {
            const ck_node *operand = node->operands[which];
            if (operand->axes)
                cycles += facts_of(plan, operand)->is_kept ? 1 : facts_of(plan, operand)->cycles;
        }
        int axis = ck_cpu_innermost(plan->order, node->axes);
        if (ck_cpu_period_of(plan->pass, node, axis) || ck_cpu_is_window(plan->pass, node))
            cycles = 0;
        else if (cycles > 0 || !is_index_arithmetic(node))
            cycles += ck_cpu_vector_cycles(node, axis);
        own->cycles = (int)ck_min(cycles, INT_MAX);
        own->is_kept = cycles > (own->is_repeated ? CHEAP_CYCLES : MOST_FUSED_CYCLES) &&
                       (own->is_repeated || ck_is_float(node->type));
    }
}

/* Also keeps each READ whose variable changes too soon. `v = f(v)` is in time: it reads each element just
 * before it writes it. */
static void find_last_uses(const planner *plan)
{
    int *next_write = CK_NEW_ARRAY(plan->pass->arena, int, plan->pass->variable_count);
    for (int at = plan->node_count - 1; at >= 0; at--) {
        const ck_node *node = plan->nodes[at];
        value_facts *own = facts_of(plan, node);
        if (ck_changes_variable(node))
            next_write[node->variable->id] = own->position;
        if (node->op == CK_OP_READ && next_write[node->variable->id])
            own->is_kept |= next_write[node->variable->id] < own->last_use + own->is_read_out_of_order;

        const ck_node *input = NULL;
        for (int which = 0; (input = input_of(node, which)); which++) {
            const ck_node *loop = loop_between(input, node);
            /* A thin product works its operands out again after it has begun to change its variable. */
            bool is_late = node->op == CK_OP_ACCUMULATE &&
                           ck_cpu_product_of(plan->pass, plan->order, node).form != CK_CPU_BLOCKED;
            int use = is_late ? own->end_position : own->is_kept ? own->position : own->last_use;
            value_facts *facts = facts_of(plan, input);
            facts->last_use = (int)ck_max(facts->last_use, loop ? facts_of(plan, loop)->end_position : use);
        }
    }
}

static bool lay_out(const planner *plan, ck_cpu_tile *tile, bool may_have_panels, bool is_tabled)
{
    if (ck_tile_elements(plan->pass, tile->axes) > CK_CPU_WORKSPACE_LIMIT)
        return false;
    tile->inner_axis = ck_cpu_innermost(plan->order, tile->axes);
    int64_t columns = ck_cpu_places(plan->pass, tile->inner_axis);
    bool is_large = ck_cpu_elements(plan->pass, tile->axes) > LARGEST_PLAIN_OPERAND;
    bool has_panels =
        may_have_panels && columns > (is_large || is_tabled ? CK_CPU_PANEL_COLUMNS : WIDEST_PLAIN_OPERAND);
    bool is_staggered = is_tabled && !may_have_panels;
    int64_t elements = has_panels ? CK_CPU_PANEL_COLUMNS : ck_round_up(columns, CK_CPU_ROW_MULTIPLE);
    tile->strides[tile->inner_axis] = 1;
    for (ck_axes left = tile->axes & ~ck_axis_bit(tile->inner_axis); left;) {
        int axis = ck_cpu_innermost(plan->order, left);
        /* An odd line keeps a product's steps, or its rows, in different cache sets. */
        elements += is_staggered && elements % (8 * CK_CPU_ROW_MULTIPLE) == 0 ? CK_CPU_ROW_MULTIPLE : 0;
        tile->strides[axis] = elements;
        elements *= ck_cpu_places(plan->pass, axis);
        left &= ~ck_axis_bit(axis);
    }
    if (has_panels) {
        /* The odd line keeps the panels of one row in different cache sets. */
        tile->panel_stride = elements + CK_CPU_ROW_MULTIPLE;
        elements = tile->panel_stride * ck_divide_up(columns, CK_CPU_PANEL_COLUMNS);
    }
    tile->bytes = ck_round_up(elements * ck_dtypes[ck_cpu_carrier(tile->type)].bytes, TILE_ALIGNMENT);
    return true;
}

/* First fit. Tiles come in the order of their first positions. */
static void place(planner *plan, ck_cpu_tile *tile)
{
    ck_cpu_tile **link = &plan->placed;
    while (*link) {
        ck_cpu_tile *other = *link;
        if (other->last_position < tile->first_position) {
            *link = other->next;
        } else if (tile->offset_bytes + tile->bytes <= other->offset_bytes) {
            break;
        } else {
            tile->offset_bytes = other->offset_bytes + other->bytes;
            link = &other->next;
        }
    }
    tile->next = *link;
    *link = tile;
    plan->storage->workspace_bytes = ck_max(plan->storage->workspace_bytes, tile->offset_bytes + tile->bytes);
}

/* As prelude/cpu_sort.h asks. */
static void add_room_to_sort(const planner *plan, ck_cpu_tile *tile, int axis)
{
    int64_t keys = FEWEST_SORTED_KEYS;
    while (keys < ck_cpu_places(plan->pass, axis))
        keys *= 2;
    tile->spare_start = tile->bytes / ck_dtypes[tile->type].bytes;
    tile->bytes += keys * ck_dtypes[CK_U64].bytes;
}

/* Only what is costly to make, since no other tile can share a lasting one's memory. */
static bool should_last(const planner *plan, const ck_node *node, const ck_cpu_tile *tile)
{
    const ck_pass *pass = plan->pass;
    bool is_costly = facts_of(plan, node)->is_right_operand ||
                     (node->op == CK_OP_LOAD && !ck_cpu_is_contiguous(node, tile->inner_axis));
    ck_axes grid = 0;
    for (int at = 0; at < pass->grid_count; at++)
        grid |= ck_axis_bit(pass->grid[at]);
    int64_t bytes = tile->bytes;
    for (const ck_cpu_tile *other = plan->storage->lasting; other; other = other->next)
        bytes += other->bytes;
    return is_costly && grid & ~plan->followed[node->id] && bytes <= MOST_LASTING_BYTES &&
           !tile->reader_in_place && ck_target_allows(pass->target, CK_FAST_PERSISTENT);
}

/* After all the others, each with its key. */
static bool place_lasting_tiles(ck_cpu_storage *storage)
{
    for (ck_cpu_tile *tile = storage->lasting; tile; tile = tile->next) {
        int key_bytes = (1 + 2 * ck_axes_count(tile->followed)) * ck_dtypes[CK_I64].bytes;
        tile->offset_bytes = storage->workspace_bytes;
        storage->workspace_bytes += tile->bytes + ck_round_up(key_bytes, TILE_ALIGNMENT);
    }
    return storage->workspace_bytes <= CK_CPU_WORKSPACE_LIMIT;
}

static bool add_tile(planner *plan, const ck_node *node)
{
    const value_facts *facts = facts_of(plan, node);
    ck_cpu_tile *tile = CK_NEW(plan->pass->arena, ck_cpu_tile);
    *tile = (ck_cpu_tile){.type = ck_cpu_target_type(node),
                          .axes = ck_cpu_target_axes(node),
                          .first_position = facts_of(plan, ck_join_first_sibling(node))->position,
                          .last_position = facts->last_use};
    if (node->op == CK_OP_DECLARE) {
        tile->last_position = facts_of(plan, node->block->last)->end_position;
        plan->storage->of_variable[node->variable->id] = tile;
    } else {
        plan->storage->of_node[node->id] = tile;
    }
    if (tile->axes == 0)
        return true;
    bool is_elementwise = ck_op_is_map(node->op) || node->op == CK_OP_LOAD;
    bool is_private = is_elementwise && facts->readers == 1;
    if (!lay_out(plan, tile, is_private && facts->is_right_operand, facts->is_tabled))
        return false;
    if (node->op == CK_OP_SORT)
        add_room_to_sort(plan, tile, node->axis);
    tile->reader_in_place = is_private ? facts->reader_in_place : NULL;
    tile->lasts = is_elementwise && should_last(plan, node, tile);
    if (tile->lasts) {
        tile->followed = plan->followed[node->id];
        tile->next = plan->storage->lasting;
        plan->storage->lasting = tile;
    } else {
        place(plan, tile);
    }
    return plan->storage->workspace_bytes <= CK_CPU_WORKSPACE_LIMIT;
}

/* As prelude/cpu_words.h asks. */
static bool add_words(planner *plan, const ck_node *node)
{
    ck_cpu_product product = ck_cpu_product_of(plan->pass, plan->order, node);
    if (product.form != CK_CPU_BLOCKED || !product.instruction)
        return true;
    int64_t words = ck_divide_up(ck_cpu_places(plan->pass, product.step), product.instruction->places);
    int64_t lines = ck_round_up(ck_cpu_places(plan->pass, product.column), CK_CPU_ROW_MULTIPLE) +
                    ck_round_up(ck_cpu_places(plan->pass, product.row), CK_CPU_ROW_MULTIPLE);
    int position = facts_of(plan, node)->position;
    ck_cpu_tile *tile = plan->storage->words_of[node->id] = CK_NEW(plan->pass->arena, ck_cpu_tile);
    *tile =
        (ck_cpu_tile){.type = CK_I32,
                      .bytes = lines * ck_round_up(words + 1, CK_CPU_ROW_MULTIPLE) * ck_dtypes[CK_I32].bytes,
                      .first_position = position,
                      .last_position = position};
    place(plan, tile);
    return plan->storage->workspace_bytes <= CK_CPU_WORKSPACE_LIMIT;
}

static bool needs_tile(const planner *plan, const ck_node *node)
{
    return ck_op_is_statement(node->op) ? node->op == CK_OP_DECLARE : facts_of(plan, node)->is_kept;
}

static void find_largest(const planner *plan, ck_largest_buffers *largest)
{
    for (int at = 0; at < plan->node_count; at++) {
        const ck_node *node = plan->nodes[at];
        if (!needs_tile(plan, node) || !ck_cpu_target_axes(node))
            continue;
        int64_t elements = ck_min(ck_tile_elements(plan->pass, ck_cpu_target_axes(node)), INT64_MAX / 8);
        ck_largest_add(largest, ck_tile_describe(plan->pass, node),
                       elements * ck_dtypes[ck_cpu_carrier(ck_cpu_target_type(node))].bytes);
    }
}

bool ck_cpu_storage_plan(const ck_pass *pass, const ck_cpu_order *order, ck_cpu_storage *storage,
                         ck_largest_buffers *largest)
{
    *storage =
        (ck_cpu_storage){.of_node = CK_NEW_ARRAY(pass->arena, ck_cpu_tile *, pass->node_count),
                         .words_of = CK_NEW_ARRAY(pass->arena, ck_cpu_tile *, pass->node_count),
                         .of_variable = CK_NEW_ARRAY(pass->arena, ck_cpu_tile *, pass->variable_count)};
    planner plan = {.pass = pass,
                    .order = order,
                    .nodes = CK_NEW_ARRAY(pass->arena, const ck_node *, pass->node_count),
                    .declarations = CK_NEW_ARRAY(pass->arena, const ck_node *, pass->variable_count),
                    .position_count = 1,
                    .facts = CK_NEW_ARRAY(pass->arena, value_facts, pass->node_count),
                    .followed = ck_cpu_find_followed_axes(pass),
                    .storage = storage};
    number_block(&plan, &pass->body);
    find_repeats(&plan);
    keep_costly_repeats(&plan);
    find_last_uses(&plan);
    bool fits = true;
    for (int at = 0; fits && at < plan.node_count; at++) {
        const ck_node *node = plan.nodes[at];
        fits = (!needs_tile(&plan, node) || add_tile(&plan, node)) &&
               (!ck_is_dot(node) || add_words(&plan, node));
    }
    fits = fits && place_lasting_tiles(storage);
    if (!fits)
        find_largest(&plan, largest);
    return fits;
}
