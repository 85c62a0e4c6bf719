/* A tile *lasts* if a thread keeps it from one cube to the next. A product's packed weights are then made
 * once for all the pixels that the thread takes in a row. Beside the tile lies its *key*: where the axes that
 * it follows stood when it was made. */
#include <inttypes.h>

#include "codegen/cpu/emit.h"

static const ck_axes everything = ~(ck_axes)0;

ck_axes *ck_cpu_find_followed_axes(const ck_pass *pass)
{
    ck_axes *followed = CK_NEW_ARRAY(pass->arena, ck_axes, pass->node_count);
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        ck_axes own =
            node->axes | node->over | (ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0);
        if (node->variable || node->mask || (node->tensor && !ck_tensor_is_constant(pass, node->tensor)))
            own = everything;
        for (int at = 0; at < node->operand_count; at++)
            own |= followed[node->operands[at]->id];
        followed[node->id] = own;
    }
    return followed;
}

/* A tile that follows a loop lasts only while that loop has one step, which is too rare to plan for. */
static ck_axes slowest_axes(const ck_cpu_emitter *emitter)
{
    const ck_cpu_tile *largest = NULL;
    for (const ck_cpu_tile *tile = emitter->storage.lasting; tile; tile = tile->next) {
        bool follows_a_loop = false;
        CK_EACH_AXIS (axis, tile->followed)
            follows_a_loop |= emitter->pass->axes[axis].role == CK_AXIS_LOOP;
        if (!follows_a_loop && (!largest || tile->bytes > largest->bytes))
            largest = tile;
    }
    return largest ? largest->followed : 0;
}

void ck_cpu_order_grid(const ck_cpu_emitter *emitter, int *grid)
{
    const ck_pass *pass = emitter->pass;
    ck_axes slowest = slowest_axes(emitter);
    for (int at = 0; at < pass->grid_count; at++) {
        if (slowest & ck_axis_bit(pass->grid[at]))
            *grid++ = pass->grid[at];
    }
    for (int at = 0; at < pass->grid_count; at++) {
        if (!(slowest & ck_axis_bit(pass->grid[at])))
            *grid++ = pass->grid[at];
    }
}

void ck_cpu_forget_lasting_tiles(ck_cpu_emitter *emitter)
{
    for (const ck_cpu_tile *tile = emitter->storage.lasting; tile; tile = tile->next)
        ck_line(&emitter->writer, "if (starts_launch) forget_tile(workspace + %" PRId64 ");",
                tile->offset_bytes + tile->bytes);
}

/* A loop's last tile may be shorter in one cube than in another. */
const char *ck_cpu_is_another_tile(ck_cpu_emitter *emitter, const ck_cpu_tile *tile)
{
    const char *key = "1";
    int words = 1;
    CK_EACH_AXIS (axis, tile->followed) {
        const ck_cpu_span *span = &emitter->spans[axis];
        ck_axis_role role = emitter->pass->axes[axis].role;
        if (role == CK_AXIS_WHOLE)
            continue;
        key = ck_arena_format(emitter->arena, "%s, %s", key, span->first);
        key = role == CK_AXIS_LOOP ? ck_arena_format(emitter->arena, "%s, %s", key, span->count) : key;
        words += 1 + (role == CK_AXIS_LOOP);
    }
    ck_report_fast_path(emitter->report, CK_FAST_PERSISTENT);
    return ck_arena_format(emitter->arena, "is_another_tile(workspace + %" PRId64 ", %d, (const i64[]){%s})",
                           tile->offset_bytes + tile->bytes, words, key);
}
