/* What a block's longest loop fetches into the caches while it computes: the tiles that the block loads next
 * time round, and those that will be stored. Otherwise a product's copies wait for memory with the
 * multipliers idle, and a softmax's exponentials leave the memory idle.
 *
 * A prefetch cannot fault or change a result, so no bound is tested, and a next tile is taken to be as large
 * as this one. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "codegen/cpu/emit.h"
#include "codegen/passes/courses.h"

enum {
    MOST_TERMS = 64, /* of an access's indices */
    LEAST_ELEMENTS = 256,
    /* Of a tensor, for a loop that is hurried. A smaller one is in the caches. */
    LEAST_LOADED_BYTES = 2 << 20,
    LEAST_STORED_BYTES = 8 << 20,
    MOST_BYTES_FOR_AN_ELEMENT = 24,
    SMALLEST_SHARE = 4, /* as a divisor of a block's cycles */
};

/* The first coordinate of each axis's tile, at some point of the grid and the loops. */
typedef struct {
    ck_cpu_nest *nest;
    const char *firsts[CK_MAX_AXES];
    int terms_left;
} point;

static point this_point(ck_cpu_nest *nest, const ck_node *node)
{
    const ck_pass *pass = nest->emitter->pass;
    point found = {.nest = nest};
    for (int axis = 0; axis < pass->axis_count; axis++) {
        if (pass->axes[axis].role == CK_AXIS_GRID || pass->axes[axis].role == CK_AXIS_WHOLE)
            found.firsts[axis] = nest->emitter->spans[axis].first;
    }
    for (const ck_node *around = node->owner; around; around = around->owner) {
        if (around->op == CK_OP_FOR)
            found.firsts[around->axis] = nest->emitter->spans[around->axis].first;
    }
    return found;
}

/* Moves one axis on if `moves` holds, as a wheel of a counter. Gives whether it has gone back to its start.
 */
static const char *turn_wheel(point *next, int axis, const char *from, const ck_node *to, const char *moves)
{
    ck_cpu_nest *nest = next->nest;
    const char *now = next->firsts[axis];
    const char *later = CK_CPU_SPELL(nest, "%s + %" PRId64, now, nest->emitter->pass->axes[axis].tile);
    const char *wraps =
        ck_cpu_let(nest, 0, "bool", "wraps",
                   CK_CPU_SPELL(nest, "%s && %s >= %s", moves, later, ck_cpu_uniform(nest->emitter, to)));
    next->firsts[axis] = ck_cpu_let(
        nest, 0, "i64", "next", CK_CPU_SPELL(nest, "%s ? %s : %s ? %s : %s", wraps, from, moves, later, now));
    return wraps;
}

/* Sets `ends_cube` to whether the loops around the node are at their last step. */
static point next_point(point next, const ck_node *node, const char **ends_cube)
{
    ck_cpu_emitter *emitter = next.nest->emitter;
    const char *moves = "true";
    for (const ck_node *around = node->owner; around; around = around->owner) {
        if (around->op == CK_OP_FOR)
            moves = turn_wheel(&next, around->axis, ck_cpu_uniform(emitter, around->operands[0]),
                               around->operands[1], moves);
    }
    *ends_cube = moves;
    for (int at = emitter->pass->grid_count - 1; at >= 0; at--) {
        int axis = emitter->pass->grid[at];
        moves = turn_wheel(&next, axis, "0", emitter->pass->axes[axis].extent, moves);
    }
    return next;
}

/* NULL unless it is made of coordinates, sizes and constants by sums and products. */
static const char *index_at(point *where, const ck_node *index)
{
    if (--where->terms_left < 0 || !ck_is_integer(index->type))
        return NULL;
    if (ck_op_is(index->op, CK_CLASS_LEAF))
        return CK_CPU_SPELL(where->nest, "(i64)%s", ck_cpu_uniform(where->nest->emitter, index));
    if (index->op == CK_OP_COORDINATE || index->op == CK_OP_FIRST)
        return where->firsts[index->axis];
    if (index->op == CK_OP_CAST)
        return index_at(where, index->operands[0]);
    if (index->op != CK_OP_ADD && index->op != CK_OP_SUBTRACT && index->op != CK_OP_MULTIPLY)
        return NULL;
    const char *left = index_at(where, index->operands[0]);
    const char *right = left ? index_at(where, index->operands[1]) : NULL;
    return right ? CK_CPU_SPELL(where->nest, "(%s %s %s)", left, ck_ops[index->op].symbol, right) : NULL;
}

static const char *address_at(point where, const ck_node *access)
{
    const char *indices[CK_MAX_RANK];
    where.terms_left = MOST_TERMS;
    for (int at = 0; at < access->tensor->rank; at++) {
        indices[at] = index_at(&where, access->operands[at]);
        if (!indices[at] || access->tensor->dimensions[at].piece_count != 1)
            return NULL;
    }
    return ck_cpu_address_at(where.nest, access, indices);
}

/* The axis along which the access's elements are neighbours, or nearly; CK_CPU_NO_AXIS if it is no box. */
static int densest_axis(const ck_pass *pass, const ck_node *access)
{
    int densest = CK_CPU_NO_AXIS;
    if (ck_axes_count(access->axes) > CK_MAX_RANK || ck_cpu_elements(pass, access->axes) < LEAST_ELEMENTS)
        return CK_CPU_NO_AXIS;
    CK_EACH_AXIS (axis, access->axes) {
        ck_course course = ck_course_of(access, axis);
        if (course.motion != CK_MOTION_STEPS && course.motion != CK_MOTION_STAYS)
            return CK_CPU_NO_AXIS;
        if (course.motion == CK_MOTION_STEPS && course.stride == CK_STRIDE_ONE && course.step > 0)
            densest = axis;
    }
    return densest;
}

static bool has_open_axes(const point *where, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes) {
        if (!where->firsts[axis])
            return false;
    }
    return true;
}

/* What is listed for the loops of one node. */
typedef struct {
    ck_cpu_nest *nest;
    const ck_node *node;
    bool is_hurried; /* it takes only a few cycles for each vector */
    const char *name;
    point now;
    point next;
    const char *ends_cube;
    double bytes;
} listing;

static bool can_list(point now, const ck_node *access)
{
    return has_open_axes(&now, access->axes) &&
           densest_axis(now.nest->emitter->pass, access) != CK_CPU_NO_AXIS && address_at(now, access);
}

static void add_box(listing *list, const ck_node *access, const char *address, const char *condition)
{
    ck_cpu_nest *nest = list->nest;
    ck_cpu_emitter *emitter = nest->emitter;
    int axes[CK_MAX_AXES];
    int count = ck_cpu_list_outwards(access, access->axes, densest_axis(emitter->pass, access), axes);
    const char *sides = "";
    for (int at = 0; at < count; at++)
        sides = CK_CPU_SPELL(nest, "%s%s{%s, {%s}}", sides, at ? ", " : "", emitter->spans[axes[at]].count,
                             ck_cpu_stride_along(nest, access, axes[at]));
    if (list->is_hurried)
        condition =
            CK_CPU_SPELL(nest, "%s && %s", condition,
                         ck_cpu_is_large(nest, access->tensor,
                                         access->op == CK_OP_LOAD ? LEAST_LOADED_BYTES : LEAST_STORED_BYTES));
    int bytes = ck_dtypes[access->tensor->type].bytes;
    ck_cpu_before(nest, 0, "if (%s) list_lines(&%s, %s, %d, %d, (const walked_axis[]){%s});", condition,
                  list->name, address, bytes, count, sides);
    list->bytes += bytes * ck_cpu_elements(emitter->pass, access->axes);
}

/* A store that the node itself makes is fetched for the next time round, and a later one for this cube. */
static void add_store(listing *list, const ck_node *store)
{
    bool is_own = store == list->node;
    const char *condition = is_own ? "true" : list->ends_cube;
    const char *is_streamed = ck_cpu_is_streamed(list->nest, store);
    if (is_streamed)
        condition = CK_CPU_SPELL(list->nest, "%s && !%s", condition, is_streamed);
    add_box(list, store, address_at(is_own ? list->next : list->now, store), condition);
}

static void add_load(listing *list, const ck_node *load)
{
    const char *here = address_at(list->now, load);
    const char *there = address_at(list->next, load);
    if (strcmp(here, there) != 0)
        add_box(list, load, there, CK_CPU_SPELL(list->nest, "%s != %s", there, here));
}

static void note_reader(const ck_cpu_storage *storage, const ck_node *reader, const ck_node *value,
                        const ck_node **first_readers)
{
    if (first_readers[value->id])
        return;
    first_readers[value->id] = reader;
    for (int at = 0; at < value->operand_count; at++) {
        if (!storage->of_node[value->operands[at]->id])
            note_reader(storage, reader, value->operands[at], first_readers);
    }
}

static bool has_loops(const ck_cpu_storage *storage, const ck_node *node)
{
    return ck_cpu_loop_axes(node) && (ck_op_is_statement(node->op) || storage->of_node[node->id]);
}

/* By node: the one in whose loops it is first worked out. */
static const ck_node **find_first_readers(const ck_cpu_emitter *emitter, const ck_block *block,
                                          ck_arena *arena)
{
    const ck_node **first_readers = CK_NEW_ARRAY(arena, const ck_node *, emitter->pass->node_count);
    CK_EACH_NODE (reader, block) {
        if (has_loops(&emitter->storage, reader))
            note_reader(&emitter->storage, reader, reader, first_readers);
    }
    return first_readers;
}

static listing list_lines(ck_cpu_nest *nest, const ck_node *node, bool is_hurried)
{
    ck_cpu_emitter *emitter = nest->emitter;
    listing list = {.nest = nest,
                    .node = node,
                    .is_hurried = is_hurried,
                    .name = ck_fresh_name(&emitter->writer, "lines"),
                    .now = this_point(nest, node)};
    ck_cpu_before(nest, 0, "lines_ahead %s;", list.name);
    ck_cpu_before(nest, 0, "%s.count = %s.bytes = 0;", list.name, list.name);
    emitter->has_fetches = true;
    if (!ck_target_allows(emitter->pass->target, CK_FAST_PREFETCH))
        return list;
    ck_report_fast_path(emitter->report, CK_FAST_PREFETCH);
    list.next = next_point(list.now, node, &list.ends_cube);
    for (const ck_node *store = node; store; store = ck_node_following(store)) {
        if (store->op == CK_OP_STORE && can_list(list.now, store))
            add_store(&list, store);
    }
    CK_AUTO(ck_arena) scratch = {0};
    const ck_node **first_readers = find_first_readers(emitter, node->block, &scratch);
    CK_EACH_NODE (load, node->block) {
        /* The processor follows a loop's own loads by itself. */
        if (load->op == CK_OP_LOAD && first_readers[load->id] != node && can_list(list.now, load))
            add_load(&list, load);
    }
    return list;
}

const char *ck_cpu_list_lines_ahead(ck_cpu_nest *nest, const ck_node *dot)
{
    return list_lines(nest, dot, false).name;
}

static bool is_plain_loop(const ck_cpu_emitter *emitter, const ck_node *node)
{
    return has_loops(&emitter->storage, node) && node->op != CK_OP_LOAD &&
           ck_cpu_elements(emitter->pass, ck_cpu_loop_axes(node)) >= LEAST_ELEMENTS &&
           ck_cpu_transposed_axis(emitter->pass, &emitter->order, node) == CK_CPU_NO_AXIS;
}

static bool has_blocks_or_products(const ck_block *block)
{
    CK_EACH_NODE (node, block) {
        if (node->body.first || ck_is_dot(node))
            return true;
    }
    return false;
}

/* The longest loop after the first that waits for a large tile. One that is a small part of the block would
 * fetch in a burst, and wait as long as the loads do. */
const ck_node *ck_cpu_fetching_node(const ck_cpu_emitter *emitter, const ck_block *block)
{
    const ck_pass *pass = emitter->pass;
    if (emitter->part_lasts || !ck_target_allows(pass->target, CK_FAST_PREFETCH) ||
        has_blocks_or_products(block))
        return NULL;
    CK_AUTO(ck_arena) scratch = {0};
    const ck_node **first_readers = find_first_readers(emitter, block, &scratch);
    bool *waits = CK_NEW_ARRAY(&scratch, bool, pass->node_count);
    double *cycles = CK_NEW_ARRAY(&scratch, double, pass->node_count); /* with its fused operands' */
    const ck_node *longest = NULL;
    bool has_waited = false;
    double all_cycles = 0;
    CK_EACH_NODE (node, block) {
        if (node->op == CK_OP_LOAD && node->tensor->rank > 1 && first_readers[node->id] &&
            densest_axis(pass, node) != CK_CPU_NO_AXIS)
            waits[first_readers[node->id]->id] = true;
        cycles[node->id] = ck_cpu_cycles(pass, &emitter->order, node);
        for (int at = 0; at < node->operand_count; at++) {
            int operand = node->operands[at]->id;
            cycles[node->id] += emitter->storage.of_node[operand] ? 0 : cycles[operand];
        }
        if (has_waited && is_plain_loop(emitter, node) &&
            (!longest || cycles[node->id] >= cycles[longest->id]))
            longest = node;
        has_waited |= waits[node->id];
        all_cycles += has_loops(&emitter->storage, node) ? cycles[node->id] : 0;
    }
    return longest && cycles[longest->id] * SMALLEST_SHARE >= all_cycles ? longest : NULL;
}

ck_cpu_fetcher ck_cpu_declare_fetcher(ck_cpu_nest *nest, const ck_node *node, ck_axes axes)
{
    ck_cpu_emitter *emitter = nest->emitter;
    listing list = list_lines(nest, node, true);
    int lanes = ck_cpu_innermost(&emitter->order, axes);
    int bytes = (int)fmin(ceil(list.bytes / ck_cpu_elements(emitter->pass, axes)), MOST_BYTES_FOR_AN_ELEMENT);
    const char *vectors = CK_CPU_SPELL(nest, "tiles_in(%s, LANES)", emitter->spans[lanes].count);
    CK_EACH_AXIS (axis, axes & ~ck_axis_bit(lanes))
        vectors = ck_cpu_times(nest, vectors, emitter->spans[axis].count);
    ck_cpu_fetcher ahead = {ck_fresh_name(&emitter->writer, "ahead"),
                            CK_CPU_SPELL(nest, "FETCHES(%d)", bytes)};
    ck_cpu_before(nest, 0, "fetcher %s = start_fetching(&%s, %s * %s);", ahead.name, list.name, vectors,
                  ahead.fetches);
    return ahead;
}

void ck_cpu_start_fetching(ck_cpu_emitter *emitter, const ck_node *node)
{
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, emitter, NULL, CK_CPU_NO_AXIS);
    emitter->fetching_axes = ck_cpu_loop_axes(node);
    ck_cpu_fetcher ahead = ck_cpu_declare_fetcher(&nest, node, emitter->fetching_axes);
    ck_cpu_nest_end(&nest);
    emitter->fetching = ck_arena_format(emitter->arena, "fetch_on(&%s, %s);", ahead.name, ahead.fetches);
}
