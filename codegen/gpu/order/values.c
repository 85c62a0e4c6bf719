/* Adds the work that stores and streams do away from their statements; see schedule/panels.c and
 * schedule/streams.c. */
#include "codegen/gpu/order/actions.h"

static bool runs_loop(const ck_action *action, const ck_node *loop)
{
    return action->node == loop && (action->kind == CK_DO_COUNT || action->kind == CK_DO_WALK);
}

static void keep_partial(ck_order *order, const ck_action *update, const ck_node *loop)
{
    ck_action *around = update->list->owner;
    while (!runs_loop(around, loop))
        around = around->list->owner;
    ck_action_add_before(order, around, (ck_action){.kind = CK_DO_SPLIT, .node = update->node});
    ck_action_add_after(order, around, (ck_action){.kind = CK_DO_JOIN, .node = update->node});
}

static void stream_loads(ck_order *order, ck_action *loop)
{
    ck_action_add_before(order, loop, (ck_action){.kind = CK_DO_START_STREAM, .node = loop->node});
    ck_action_add_before(order, loop->body.first, (ck_action){.kind = CK_DO_STREAM, .node = loop->node});
    ck_report_note(order->schedule->report, "chosen", "loads in the loop over %s run a step ahead",
                   order->schedule->pass->axes[loop->node->axis].name);
    ck_report_fast_path(order->schedule->report, CK_FAST_PREFETCH);
}

/* After stores that some lanes skip, ptxas loses sight of the lanes having the same turn. It then works out
 * each wgmma's descriptors in every lane, which makes a step half as long again. */
static void agree_on_turns(ck_order *order)
{
    for (const ck_ring *ring = order->schedule->rings; ring; ring = ring->next) {
        if (ring->repeats)
            ck_action_add_before(order, order->team.first, (ck_action){.kind = CK_DO_AGREE, .ring = ring});
    }
}

/* It does so too where a loop that the loader ends is entered again, and then only agreeing at each step
 * helps. */
static bool begins_a_nested_step(const ck_action *action)
{
    const ck_action *loop = action->list->owner;
    if (action->kind != CK_DO_TAKE || !loop || loop->kind != CK_DO_REPEAT || action != loop->body.first)
        return false;
    return loop->list->owner && loop->list->owner->kind == CK_DO_COUNT;
}

void ck_order_place_values(ck_order *order)
{
    if (order->schedule->is_persistent)
        agree_on_turns(order);
    CK_EACH_ACTION_WITHIN (action, &order->team) {
        if (action->kind == CK_DO_COUNT && ck_scheduled(order->schedule, action->node)->loop.carried)
            stream_loads(order, action);
        if (begins_a_nested_step(action))
            ck_action_add_before(order, action, (ck_action){.kind = CK_DO_AGREE, .ring = action->ring});
        if (action->kind != CK_DO_NODE)
            continue;
        const ck_node_schedule *facts = ck_scheduled(order->schedule, action->node);
        if (facts->panels && facts->panels->warmed)
            ck_action_add_before(order, order->team.first,
                                 (ck_action){.kind = CK_DO_WARM, .node = action->node});
        if (action->node->op == CK_OP_ASSIGN && facts->partial_until)
            keep_partial(order, action, facts->partial_until);
    }
}
