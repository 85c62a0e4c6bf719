/* The CPU back end: one C function for each pass, which runs a range of grid points one after another. */
#include "codegen/backend.h"

#include <inttypes.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/launch.h"
#include "codegen/cpu/lower.h"
#include "codegen/cpu/windows.h"
#include "codegen/emit/scalar.h"
#include "codegen/ir/join.h"
#include "codegen/ir/validate.h"
#include "codegen/passes/passes.h"
#include "kernels/embedded.h"

/* ---- The launch */

static int add_step(const ck_cpu_emitter *emitter, ck_step_op op, int left, int right)
{
    ck_step step = {.op = op, .left = (int16_t)left, .right = (int16_t)right};
    return ck_plan_step(emitter->plan, emitter->pass->word_count, step);
}

static int constant_word(const ck_cpu_emitter *emitter, int64_t value)
{
    ck_step step = {.op = CK_STEP_CONSTANT, .constant = value};
    return ck_plan_step(emitter->plan, emitter->pass->word_count, step);
}

static int tile_count_word(const ck_cpu_emitter *emitter, int axis)
{
    const ck_axis *described = &emitter->pass->axes[axis];
    const ck_node *extent = described->extent;
    if (extent->op == CK_OP_CONSTANT)
        return constant_word(emitter, ck_divide_up(extent->constant.integer, described->tile));
    if (described->tile == 1)
        return extent->word;
    return add_step(emitter, CK_STEP_DIVIDE_UP, extent->word, constant_word(emitter, described->tile));
}

/* The guess at the work runs the whole body as often as the loops around its costliest node. */
static int cycles_word(const ck_cpu_emitter *emitter)
{
    const ck_node *costliest = NULL;
    double most = 0;
    double total = 0;
    for (const ck_node *node = emitter->pass->body.first; node; node = ck_node_following(node)) {
        double cycles = ck_cpu_cycles(emitter->pass, &emitter->order, node);
        total += cycles;
        for (const ck_node *around = node->owner; around; around = around->owner)
            cycles *= around->op == CK_OP_FOR ? CK_CPU_SUPPOSED_TRIPS : 1;
        if (cycles > most) {
            most = cycles;
            costliest = node;
        }
    }
    int word = constant_word(emitter, total < INT32_MAX ? (int64_t)total : INT32_MAX);
    for (const ck_node *around = costliest; around; around = around->owner) {
        if (around->op == CK_OP_FOR)
            word = add_step(emitter, CK_STEP_MULTIPLY, word,
                            around->variable ? constant_word(emitter, CK_CPU_SUPPOSED_TRIPS)
                                             : tile_count_word(emitter, around->axis));
    }
    return add_step(emitter, CK_STEP_MULTIPLY, word, emitter->plan->cubes_word);
}

static void plan_launch(const ck_cpu_emitter *emitter)
{
    int cubes = constant_word(emitter, 1);
    for (int at = 0; at < emitter->pass->grid_count; at++)
        cubes = add_step(emitter, CK_STEP_MULTIPLY, cubes, tile_count_word(emitter, emitter->pass->grid[at]));
    emitter->plan->units = 1;
    emitter->plan->cubes_word = cubes;
    _Static_assert(CK_CPU_CYCLES_PARAMETER == 0, "it is added before any other");
    ck_plan_parameter(emitter->plan, cycles_word(emitter));
}

/* ---- Statements */

static void write_block(ck_cpu_emitter *emitter, const ck_block *block);

static const char *axis_name(ck_cpu_emitter *emitter, int axis, const char *what)
{
    const char *hint = ck_arena_format(emitter->arena, "%s_%s", emitter->pass->axes[axis].name, what);
    return ck_fresh_name(&emitter->writer, hint);
}

/* `is_whole` says that every tile has all its places. */
static void enter_tile(ck_cpu_emitter *emitter, int axis, const char *first, const ck_node *end,
                       bool is_whole)
{
    int64_t tile = emitter->pass->axes[axis].tile;
    ck_cpu_span *span = &emitter->spans[axis];
    *span = (ck_cpu_span){ck_cpu_share(emitter, CK_I64, "first", first),
                          ck_arena_format(emitter->arena, "%" PRId64, tile),
                          is_whole && tile % CK_CPU_ROW_MULTIPLE == 0};
    if (is_whole || tile == 1)
        return;
    span->count = axis_name(emitter, axis, "count");
    ck_line(&emitter->writer, "const i64 %s = lesser(%" PRId64 ", %s - %s);", span->count, tile,
            ck_cpu_uniform(emitter, end), first);
    span->count = ck_cpu_share(emitter, CK_I64, "count", span->count);
}

static bool is_multiple(const ck_node *node, int64_t of)
{
    return node->op == CK_OP_CONSTANT && node->constant.integer % of == 0;
}

static void write_for(ck_cpu_emitter *emitter, const ck_node *node)
{
    const ck_node *from = node->operands[0];
    const ck_node *to = node->operands[1];
    int64_t tile = emitter->pass->axes[node->axis].tile;
    const char *first = axis_name(emitter, node->axis, "first");
    const char *start = ck_cpu_uniform(emitter, from);
    ck_open(&emitter->writer, "for (i64 %s = %s; %s < %s; %s += %" PRId64 ")", first, start, first,
            ck_cpu_uniform(emitter, to), first, tile);
    enter_tile(emitter, node->axis, first, to, is_multiple(from, tile) && is_multiple(to, tile));
    write_block(emitter, &node->body);
    if (node->variable)
        ck_line(&emitter->writer, "if (!goes_on(%s)) break;",
                emitter->storage.of_variable[node->variable->id]->name);
    ck_close(&emitter->writer);
}

static void write_if(ck_cpu_emitter *emitter, const ck_node *node)
{
    ck_open(&emitter->writer, "if (%s)", ck_cpu_uniform(emitter, node->operands[0]));
    write_block(emitter, &node->body);
    if (node->otherwise.first) {
        ck_else(&emitter->writer);
        write_block(emitter, &node->otherwise);
    }
    ck_close(&emitter->writer);
}

static void declare_tile(ck_cpu_emitter *emitter, ck_cpu_tile *tile, const char *hint)
{
    const char *type = ck_cpu_suffix(tile->type);
    if (!tile->axes) {
        tile->name = ck_cpu_lasting_scalar(emitter, tile->type, hint);
    } else if (emitter->part_lasts) {
        tile->name =
            ck_arena_format(emitter->arena, "((%s *)(workspace + %" PRId64 "))", type, tile->offset_bytes);
    } else {
        tile->name = ck_fresh_name(&emitter->writer, hint);
        ck_line(&emitter->writer, "%s *const %s = workspace + %" PRId64 ";", type, tile->name,
                tile->offset_bytes);
    }
}

/* Sets a tile to a value, where the mask (if any) is true. `root` is the value if this is its own tile. */
static void write_assignment(ck_cpu_emitter *emitter, const ck_cpu_tile *tile, const ck_node *root,
                             const ck_node *value, const ck_node *mask)
{
    if (!tile->axes) {
        const char *test =
            mask ? ck_arena_format(emitter->arena, "if (%s) ", ck_cpu_uniform(emitter, mask)) : "";
        ck_line(&emitter->writer, "%s%s = %s;", test, tile->name, ck_cpu_uniform(emitter, value));
        return;
    }
    ck_cpu_runs runs = {.axis = tile->inner_axis};
    if (!mask && ck_cpu_places(emitter->pass, runs.axis) >= CK_CPU_RUN)
        ck_cpu_runs_add(emitter, &runs, value, root);
    if (runs.has_packed_codes) {
        ck_cpu_runs_find_end(emitter, &runs);
        ck_cpu_assign_runs(emitter, tile, root, value, &runs);
    }
    ck_cpu_nest nest;
    ck_cpu_nest_for(&nest, emitter, root, tile->axes, value);
    nest.vector_start = runs.end;
    const char *target = ck_cpu_tile_vector(&nest, tile);
    const char *vector = ck_cpu_vector(&nest, value);
    if (mask) {
        vector = CK_CPU_SPELL(&nest, "vselect_%s(%s, %s, %s)", ck_cpu_suffix(tile->type),
                              ck_cpu_vector(&nest, mask), vector, target);
    }
    ck_cpu_before(&nest, nest.depth, "%s = %s;", target, vector);
    if (value->op == CK_OP_LOAD && nest.depth > 1)
        ck_cpu_before(&nest, nest.depth, "NO_MEMCPY;");
    ck_cpu_nest_end(&nest);
}

static void write_value(ck_cpu_emitter *emitter, const ck_node *node, ck_cpu_tile *tile)
{
    int across = ck_cpu_transposed_axis(emitter->pass, &emitter->order, node);
    if (across != CK_CPU_NO_AXIS) {
        ck_cpu_write_transpose(emitter, node, across);
    } else if (node->op == CK_OP_REDUCE) {
        ck_cpu_write_reduce(emitter, node);
    } else if (node->op == CK_OP_SCAN) {
        ck_cpu_write_scan(emitter, node);
    } else if (node->op == CK_OP_SORT) {
        write_assignment(emitter, tile, NULL, node->operands[0], NULL);
        ck_cpu_write_sort(emitter, node);
    } else if (node->op == CK_OP_DOT) {
        ck_cpu_write_product(emitter, node);
    } else if (tile->axes) {
        write_assignment(emitter, tile, node, node, NULL);
    } else {
        ck_cpu_nest nest;
        ck_cpu_nest_begin(&nest, emitter, node, CK_CPU_NO_AXIS);
        tile->name = ck_cpu_scalar(&nest, node);
        ck_cpu_nest_end(&nest);
    }
}

/* NULL if it always is. */
static const char *is_needed(ck_cpu_emitter *emitter, ck_cpu_tile *tile)
{
    if (!tile->reader_in_place)
        return tile->lasts ? ck_cpu_is_another_tile(emitter, tile) : NULL;
    tile->is_in_place = ck_cpu_test_in_place(emitter, tile->reader_in_place);
    return ck_arena_format(emitter->arena, "!%s", tile->is_in_place);
}

static void write_kept_value(ck_cpu_emitter *emitter, const ck_node *node, ck_cpu_tile *tile)
{
    if (tile->axes)
        declare_tile(emitter, tile, node->name ? node->name : node->tensor ? node->tensor->name : "tile");
    const char *condition = is_needed(emitter, tile);
    if (condition)
        ck_open(&emitter->writer, "if (%s)", condition);
    write_value(emitter, node, tile);
    if (condition)
        ck_close(&emitter->writer);
    if (!tile->axes)
        tile->name = ck_cpu_share(emitter, tile->type, node->name, tile->name);
}

static void write_siblings(ck_cpu_emitter *emitter, const ck_node *first)
{
    for (const ck_node *node = first; node; node = ck_join_next_sibling(node))
        declare_tile(emitter, emitter->storage.of_node[node->id], node->name ? node->name : "joined");
    ck_cpu_write_join(emitter, first);
}

static void write_node(ck_cpu_emitter *emitter, const ck_node *node)
{
    const ck_cpu_storage *storage = &emitter->storage;
    switch (node->op) {
    case CK_OP_DECLARE:
    case CK_OP_ASSIGN:
        if (node->op == CK_OP_DECLARE)
            declare_tile(emitter, storage->of_variable[node->variable->id], node->variable->name);
        write_assignment(emitter, storage->of_variable[node->variable->id], NULL, node->operands[0],
                         node->mask);
        break;
    case CK_OP_STORE:
    case CK_OP_ATOMIC:
        ck_cpu_write_store(emitter, node);
        break;
    case CK_OP_FOR:
        write_for(emitter, node);
        break;
    case CK_OP_IF:
        write_if(emitter, node);
        break;
    case CK_OP_REDUCE_BY:
    case CK_OP_SCAN_BY:
        if (ck_join_first_sibling(node) == node)
            write_siblings(emitter, node);
        break;
    case CK_OP_ACCUMULATE:
        ck_cpu_write_product(emitter, node);
        break;
    default:
        if (storage->of_node[node->id])
            write_kept_value(emitter, node, storage->of_node[node->id]);
    }
}

static void write_block(ck_cpu_emitter *emitter, const ck_block *block)
{
    const ck_node *part_last = NULL;
    const ck_node *fetching = ck_cpu_fetching_node(emitter, block);
    ck_cpu_function caller;
    CK_EACH_NODE (node, block) {
        if (emitter->part_lasts && emitter->part_lasts[node->id]) {
            part_last = emitter->part_lasts[node->id];
            caller = ck_cpu_begin_part(emitter);
        }
        if (node == fetching)
            ck_cpu_start_fetching(emitter, node);
        write_node(emitter, node);
        emitter->fetching = NULL;
        if (node == part_last)
            ck_cpu_end_part(emitter, &caller);
    }
}

/* ---- The entry */

static void enter_whole_axes(ck_cpu_emitter *emitter)
{
    for (int axis = 0; axis < emitter->pass->axis_count; axis++) {
        const ck_node *extent = emitter->pass->axes[axis].extent;
        if (emitter->pass->axes[axis].role != CK_AXIS_WHOLE)
            continue;
        const char *count = ck_cpu_uniform(emitter, extent);
        if (extent->op != CK_OP_CONSTANT)
            count = ck_cpu_share(emitter, CK_I64, "count", count);
        emitter->spans[axis] = (ck_cpu_span){"0", count, is_multiple(extent, CK_CPU_ROW_MULTIPLE)};
    }
}

/* The last grid axis runs fastest. Only the first cube is divided into coordinates; the rest are counted. */
static void write_cubes(ck_cpu_emitter *emitter)
{
    const ck_pass *pass = emitter->pass;
    ck_writer *writer = &emitter->writer;
    int grid[CK_MAX_AXES];
    ck_cpu_order_grid(emitter, grid);
    const char *firsts[CK_MAX_AXES] = {0};
    const char *rest = "first";
    for (int at = pass->grid_count - 1; at >= 0; at--) {
        const ck_axis *axis = &pass->axes[grid[at]];
        const char *tiles = ck_arena_format(emitter->arena, "tiles_in(%s, %" PRId64 ")",
                                            ck_cpu_uniform(emitter, axis->extent), axis->tile);
        firsts[at] = axis_name(emitter, grid[at], "first");
        ck_line(writer, "i64 %s = %s %% %s * %" PRId64 ";", firsts[at], rest, tiles, axis->tile);
        rest = ck_arena_format(emitter->arena, "%s / %s", rest, tiles);
    }
    ck_open(writer, "for (i64 cube = first; cube < end; cube++)");
    for (int at = 0; at < pass->grid_count; at++) {
        const ck_axis *axis = &pass->axes[grid[at]];
        enter_tile(emitter, grid[at], firsts[at], axis->extent, is_multiple(axis->extent, axis->tile));
    }
    write_block(emitter, &pass->body);
    for (int at = pass->grid_count - 1; at >= 0; at--) {
        const ck_axis *axis = &pass->axes[grid[at]];
        ck_line(writer, "%s += %" PRId64 ";", firsts[at], axis->tile);
        if (at > 0) {
            ck_line(writer, "if (%s < %s) continue;", firsts[at], ck_cpu_uniform(emitter, axis->extent));
            ck_line(writer, "%s = 0;", firsts[at]);
        }
    }
    ck_close(writer);
    if (emitter->has_streams)
        ck_line(writer, "finish_streams();");
}

static void write_entry(ck_cpu_emitter *emitter, ck_text *source)
{
    emitter->word_names = CK_NEW_ARRAY(emitter->arena, const char *, emitter->pass->word_count);
    emitter->names = CK_NEW_ARRAY(emitter->arena, ck_cpu_names, emitter->pass->node_count);
    emitter->writer = (ck_writer){.arena = emitter->arena, .depth = 1};
    ck_cpu_plan_parts(emitter);
    ck_cpu_forget_lasting_tiles(emitter);
    enter_whole_axes(emitter);
    write_cubes(emitter);
    ck_text_add(source, ck_text_string(&emitter->slides));
    ck_cpu_write_parts(emitter, source);
    ck_text_format(source,
                   "ENTRY void %s(const u64 *parameters, i64 first, i64 end, void *workspace, bool "
                   "starts_launch)\n{\n%s%s}\n",
                   emitter->plan->entry, ck_text_string(&emitter->arguments),
                   ck_text_string(&emitter->writer.text));
    ck_text_release(&emitter->arguments);
    ck_writer_release(&emitter->writer);
}

static void report_order(const ck_cpu_emitter *emitter, cJSON *report)
{
    ck_axes used = 0;
    for (const ck_node *node = emitter->pass->body.first; node; node = ck_node_following(node))
        used |= ck_cpu_loop_axes(node);
    cJSON *names = cJSON_AddArrayToObject(report, "axis_order");
    for (int at = 0; at < CK_MAX_AXES; at++) {
        if (used & ck_axis_bit(emitter->order.axes[at]))
            cJSON_AddItemToArray(names,
                                 cJSON_CreateString(emitter->pass->axes[emitter->order.axes[at]].name));
    }
    if (used)
        ck_report_note(emitter->report, "instructions", "vectors");
}

/* Most passes need none of this, and a C compiler would take a while to read it. Each piece has a guard,
 * since another pass may add it too. */
static void write_own_prelude(const ck_cpu_emitter *emitter, ck_text *prelude)
{
    if (emitter->has_fetches)
        ck_text_format(prelude, "%s\n", ck_embedded_text("prelude/cpu_ahead.h"));
    if (emitter->slides.length)
        ck_text_format(prelude, "%s\n", ck_embedded_text("prelude/cpu_slides.h"));
    if (emitter->has_tables)
        ck_text_format(prelude, "%s\n", ck_embedded_text("prelude/cpu_tables.h"));
    if (emitter->has_runs || emitter->used_instructions)
        ck_text_format(prelude, "%s\n", ck_embedded_text("prelude/cpu_runs.h"));
    if (emitter->used_instructions)
        ck_text_format(prelude, "%s\n", ck_embedded_text("prelude/cpu_words.h"));
    for (int at = 0; ck_dot_instructions[at].name; at++) {
        const ck_dot_instruction *row = &ck_dot_instructions[at];
        if (!(emitter->used_instructions >> at & 1) || !(row->uses & CK_IN_BLOCKED))
            continue;
        const char *macro =
            ck_arena_format(emitter->arena, "DEFINE_%s_%s", row->name, ck_dtypes[row->type].name);
        ck_text_format(prelude, "#ifdef %s\n%s\n#undef %s\n#endif\n", macro, macro, macro);
    }
}

static bool generate(ck_pass *pass, ck_generated *generated, ck_error *error)
{
    ck_cpu_emitter emitter = {
        .pass = pass, .arena = pass->arena, .plan = generated->plan, .report = generated->report};
    ck_cpu_find_windows(pass, emitter.report);
    ck_cpu_lower(pass, emitter.report);
    if (!ck_pass_validate(pass, "lowering for the CPU", error))
        return false;
    emitter.order = ck_cpu_order_choose(pass);
    plan_launch(&emitter);
    ck_cpu_lower_dots(pass, &emitter.order, emitter.report);
    ck_pass_narrow(pass);
    if (!ck_pass_validate(pass, "lowering dots and narrowing", error))
        return false;
    ck_largest_buffers largest = {0};
    if (!ck_cpu_storage_plan(pass, &emitter.order, &emitter.storage, &largest)) {
        const char *needs =
            ck_arena_format(pass->arena, "needs more than the %d MiB of a CPU thread; %s",
                            CK_CPU_WORKSPACE_LIMIT >> 20, ck_largest_spell(pass->arena, &largest));
        return ck_refuse_tiles(pass, generated, needs, error);
    }
    generated->plan->shared_bytes = (int32_t)emitter.storage.workspace_bytes;
    cJSON_AddNumberToObject(generated->report, "workspace_bytes", generated->plan->shared_bytes);
    report_order(&emitter, generated->report);
    write_entry(&emitter, &generated->source);
    write_own_prelude(&emitter, &generated->prelude);
    ck_text_release(&emitter.slides);
    generated->plan->shared_bytes += emitter.has_windows ? CK_CPU_WINDOW_SLACK_BYTES : 0;
    return true;
}

static void write_prelude(const ck_target *target, ck_text *prelude)
{
    static const char *const paths[] = {"prelude/scalar.h",        "prelude/cpu.h",      "prelude/cpu_math.h",
                                        "prelude/cpu_functions.h", "prelude/cpu_move.h", "prelude/cpu_dot.h",
                                        "prelude/cpu_sort.h"};
    (void)target;
    for (size_t at = 0; at < CK_LENGTH(paths); at++)
        ck_text_format(prelude, "%s\n", ck_embedded_text(paths[at]));
}

const ck_backend ck_cpu_backend = {generate, write_prelude};
