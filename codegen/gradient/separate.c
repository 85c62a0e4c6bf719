/* Shares a flow's writes out among passes, called *groups* here, and stores what several would work out
 * again.
 *
 * Attention's gradient has d_q, whose grid is the queries, and d_k with d_v, whose grid is the keys. Both
 * need each row's maximum and sum, so those get a pass of their own. Both need the scores too, but those are
 * far larger than what they are made of, and are worked out twice.
 *
 * One walk from the last value to the first decides it all. Each value knows by then which groups read it. */
#include "codegen/gradient/separate.h"

#include <math.h>

#include "codegen/formula/formula.h"

enum {
    DEEPEST_FUSED_HEAD = 1024,   /* the bound of the widest head */
    DEEPEST_FUSED_PRODUCT = 128, /* beyond it, two more products cost more than storing one */
    FEWEST_RIDDEN_ROWS = 256,    /* fewer would make too few parts */
    LAST_CONTEXT = 63,
    MOST_STORED = CK_MAX_SCRATCH_TENSORS * 3 / 4, /* which leaves some for splits */
};

typedef struct {
    /* Of the value and all that it is made from. */
    bool has_product;
    bool has_seed;
    bool has_steps; /* such as a scan's or a shuffle's */
    ck_axes reduced;
    double work; /* the elements of the largest step */

    /* Of the values that it is made from by elementwise operations and that have all its axes. */
    bool is_plain; /* a load, at most cast, masked or moved */
    bool is_masked_load;
    bool has_fused_product;
    bool has_work;
    bool has_saved;

    /* From its readers. */
    ck_groups groups;
    uint64_t contexts; /* a bit for each SHUFFLE that it is read through, and one for none */
    bool is_repeated;  /* along an axis that it lacks */
    bool feeds_wide_product;
    bool needs_own_pass;
} traits;

typedef struct {
    ck_derived *derived;
    ck_pass *pass;
    ck_separation *plan;
    traits *of; /* by node */
    const ck_notes *compared;
    int context_count;
    int most_groups;
    bool lacks_room;
} planner;

static ck_groups group_bit(int group)
{
    return (ck_groups)1 << group;
}

static int64_t longest_of(const ck_pass *pass, ck_axes axes)
{
    int64_t longest = 0;
    CK_EACH_AXIS (axis, axes)
        longest = ck_max(longest, pass->axes[axis].tile);
    return longest;
}

/* Whether a pass can hold a whole accumulator along these axes, beside another. */
static bool are_short(const ck_pass *pass, ck_axes axes)
{
    return longest_of(pass, axes) <=
           (pass->target->family == CK_FAMILY_CPU ? CK_WIDEST_PRODUCT : CK_WIDEST_PRODUCT / 2);
}

static ck_axes own_axes(const ck_node *dot, int side)
{
    return dot->operands[side]->axes & ~dot->operands[1 - side]->axes & ~dot->over;
}

static bool fits_an_output(const planner *self, ck_axes axes)
{
    for (const ck_write *write = self->derived->forward.first; write; write = write->next) {
        if (ck_axes_within(axes, write->scatter.domain))
            return true;
    }
    return false;
}

/* Whether the forward multiplies a value of these axes again, as attention does its scores. */
static bool is_chained(const planner *self, ck_axes axes)
{
    for (const ck_node *node = self->derived->last_forward_value; node; node = node->previous) {
        if (node->op == CK_OP_DOT && (node->operands[0]->axes == axes || node->operands[1]->axes == axes))
            return true;
    }
    return false;
}

/* A product that is shallow, and larger than its operands and than any output. */
static bool is_fused(const planner *self, const ck_node *node)
{
    if (!ck_is_matrix_product(self->pass, node) || fits_an_output(self, node->axes))
        return false;
    int64_t depth = ck_tile_elements(self->pass, node->over);
    return depth <= (is_chained(self, node->axes) ? DEEPEST_FUSED_HEAD : DEEPEST_FUSED_PRODUCT) &&
           depth <= ck_min(ck_tile_elements(self->pass, own_axes(node, 0)),
                           ck_tile_elements(self->pass, own_axes(node, 1)));
}

static bool runs_along(const ck_node *node)
{
    return node->over ||
           (ck_op_has(node->op, CK_HAS_AXIS) && node->op != CK_OP_COORDINATE && node->op != CK_OP_SHUFFLE);
}

/* A `where` becomes a loop's bounds, or lets tiles be skipped, so it stays with its reader. Any other mask is
 * work. */
static bool is_guard(const ck_node *node)
{
    return node->op == CK_OP_SELECT && node->operands[0]->is_condition &&
           node->operands[2]->op == CK_OP_CONSTANT;
}

static ck_tensor_part part_of(const planner *self, const ck_node *node)
{
    const ck_description *description = self->derived->description;
    for (int at = 0; node->tensor && at < description->tensor_count; at++) {
        if (self->derived->tensors[at] == node->tensor)
            return description->tensors[at]->part;
    }
    return CK_PART_OWN;
}

static void find_traits(const planner *self, const ck_node *node)
{
    traits *own = &self->of[node->id];
    bool is_masking = node->op == CK_OP_SELECT && node->operands[2]->op == CK_OP_CONSTANT;
    bool passes_on = is_guard(node) || node->op == CK_OP_CAST || node->op == CK_OP_SHUFFLE;
    own->is_plain =
        node->op == CK_OP_LOAD || (passes_on && self->of[node->operands[is_masking]->id].is_plain);
    own->is_masked_load = is_masking && self->of[node->operands[1]->id].is_plain;
    own->has_product = ck_is_matrix_product(self->pass, node);
    own->has_seed = part_of(self, node) == CK_PART_SEED;
    own->has_steps = node->join || (ck_op_has(node->op, CK_HAS_AXIS) && node->op != CK_OP_COORDINATE);
    own->has_saved = part_of(self, node) == CK_PART_SAVED;
    own->reduced = ck_reduced_axes(node);
    own->work = (double)ck_tile_elements(self->pass, node->axes | node->over);
    own->has_fused_product = is_fused(self, node);
    own->has_work = runs_along(node) && !own->has_fused_product;
    for (int at = 0; at < node->operand_count; at++) {
        const traits *operand = &self->of[node->operands[at]->id];
        own->has_product |= operand->has_product;
        own->has_seed |= operand->has_seed;
        own->has_steps |= operand->has_steps;
        own->reduced |= operand->reduced;
        own->work = fmax(own->work, operand->work);
        if (runs_along(node) || (node->op == CK_OP_SHUFFLE ? at > 0 : node->operands[at]->axes != node->axes))
            continue;
        own->has_fused_product |= operand->has_fused_product;
        own->has_work |= operand->has_work || (node->op == CK_OP_SHUFFLE && !operand->is_plain);
        own->has_saved |= operand->has_saved;
    }
}

/* ---- Groups */

static int add_group(planner *self, ck_axes axes)
{
    ck_separation *plan = self->plan;
    self->lacks_room |= plan->group_count >= self->most_groups;
    if (self->lacks_room)
        return 0;
    plan->groups[plan->group_count].axes = axes;
    return plan->group_count++;
}

static void make_needed(ck_separation *plan, int group, ck_groups readers)
{
    readers &= ~group_bit(group);
    for (int at = 0; at < plan->group_count; at++) {
        if (readers & (group_bit(at) | plan->groups[at].needs))
            plan->groups[at].needs |= group_bit(group) | plan->groups[group].needs;
    }
}

static void read_by(const planner *self, const ck_node *node, int group)
{
    if (!node)
        return;
    self->of[node->id].groups |= group_bit(group);
    self->of[node->id].contexts |= 1;
}

static bool share_a_fused_product(const planner *self, const ck_write *one, const ck_write *other,
                                  ck_axes apart)
{
    ck_flow *flow = &self->derived->flow;
    const ck_write *writes[] = {one, other};
    CK_AUTO(ck_arena) scratch = {0};
    ck_notes needed[2];
    for (int at = 0; at < 2; at++) {
        ck_write alone = *writes[at];
        alone.next = NULL;
        needed[at] = ck_find_needed(flow, &(ck_write_list){&alone, &alone}, NULL, &scratch);
    }
    CK_EACH_NODE (node, &self->pass->body) {
        if (ck_note_of(&needed[0], node) && ck_note_of(&needed[1], node) && !(node->axes & apart) &&
            is_fused(self, node))
            return true;
    }
    return false;
}

/* Whether the write and the group's are sums of columns and their riders; see formula/riders.c. A GPU
 * would hold a quarter as many rows at once, which may cost it more than the second reading does. */
static bool can_ride(const planner *self, const ck_write *write, const ck_group *group)
{
    ck_axes rows = 0;
    for (const ck_write *other = group->writes.first; other; other = other->next)
        rows |= write->scatter.domain ^ other->scatter.domain;
    ck_write all = *write;
    all.next = group->writes.first;
    ck_axes held = 0;
    for (const ck_write *each = &all; each; each = each->next) {
        const traits *own = &self->of[each->scatter.value->id];
        if (own->has_product || own->has_steps || (own->reduced & rows) == (each->scatter.domain & rows))
            return false;
        held |= own->reduced & ~rows;
    }
    return self->pass->target->family == CK_FAMILY_CPU && ck_axes_count(rows) == 1 &&
           ck_tile_elements(self->pass, rows) >= FEWEST_RIDDEN_ROWS &&
           ck_can_walk_rows(self->pass, ck_axes_first(rows), held);
}

/* Two large accumulators would crowd each other, so products share a pass only if that saves one. */
static bool can_share_a_pass(const planner *self, const ck_write *write, const ck_group *group)
{
    const ck_write *other = group->writes.first;
    ck_axes apart = write->scatter.domain ^ other->scatter.domain;
    if (write->op != CK_OP_STORE || other->op != CK_OP_STORE || write->mask || other->mask ||
        write->tensor == other->tensor || group->needs)
        return false;
    if (can_ride(self, write, group))
        return true;
    if (!are_short(self->pass, apart))
        return false;
    if (!self->of[write->scatter.value->id].has_product && !self->of[other->scatter.value->id].has_product)
        return !apart;
    return group->writes.first == group->writes.last && share_a_fused_product(self, write, other, apart);
}

static void group_results(planner *self)
{
    ck_separation *plan = self->plan;
    const ck_write *before = NULL;
    int group = 0;
    for (const ck_write *write = self->derived->results.first; write && !self->lacks_room;
         before = write, write = write->next) {
        int earlier = group;
        bool follows = before && before->tensor == write->tensor;
        for (group = follows ? plan->group_count : 0; group < plan->group_count; group++) {
            if (can_share_a_pass(self, write, &plan->groups[group]))
                break;
        }
        group = group < plan->group_count ? group : add_group(self, write->scatter.domain);
        plan->groups[group].axes |= write->scatter.domain;
        plan->groups[group].has_product |= self->of[write->scatter.value->id].has_product;
        ck_add_write(self->derived, &plan->groups[group].writes, write);
        if (follows)
            make_needed(plan, earlier, group_bit(group));
        for (int at = 0; at < write->scatter.tensor->rank; at++)
            read_by(self, write->scatter.indices[at], group);
        read_by(self, write->scatter.value, group);
        read_by(self, write->mask, group);
    }
}

/* ---- What to store */

static bool is_shared(const traits *own)
{
    return __builtin_popcount(own->groups) > 1 || __builtin_popcountll(own->contexts) > 1;
}

/* Whether a group would work the value out again for each of its tiles along some axis. */
static bool is_worked_out_again(const planner *self, const ck_node *node, const ck_group *group)
{
    ck_axes lacked = group->axes & ~node->axes;
    if (!ck_axes_within(node->axes, group->axes))
        return lacked != 0;
    return !are_short(self->pass, lacked & ~self->of[node->id].reduced);
}

/* Roughly the operations that storing the value would save. */
static double gain_of_storing(const planner *self, const ck_node *node)
{
    const traits *own = &self->of[node->id];
    if (own->needs_own_pass)
        return INFINITY;
    if (own->is_plain || own->has_fused_product || node->op == CK_OP_COORDINATE || is_guard(node))
        return 0;
    bool saves_once = is_shared(own) && own->has_work &&
                      (own->is_repeated || runs_along(node) || node->op == CK_OP_SHUFFLE);
    /* Logits would take more memory than their gradient, to save one product in four. */
    saves_once &= own->is_repeated || !ck_is_matrix_product(self->pass, node) ||
                  fits_an_output(self, node->axes) ||
                  __builtin_popcount(own->groups) + __builtin_popcountll(own->contexts) > 3;
    double repeats = saves_once || (own->is_repeated && own->has_work && own->has_product);
    for (int at = 0; own->is_repeated && at < self->plan->group_count; at++) {
        const ck_group *group = &self->plan->groups[at];
        bool is_in_a_loop =
            own->has_saved && group->has_product && node->axes && !ck_axes_within(node->axes, group->axes);
        if (own->groups & group_bit(at) &&
            (is_in_a_loop || (own->has_work && is_worked_out_again(self, node, group))))
            repeats += (double)ck_tile_elements(self->pass, group->axes & ~node->axes);
    }
    return own->work * (repeats + (own->feeds_wide_product && (own->has_seed || own->is_masked_load)));
}

/* A pass over rows can store what it finds for each, and passes that only store can be one. */
static bool can_store(const planner *self, const ck_node *node, int number)
{
    const ck_group *group = &self->plan->groups[number];
    const traits *own = &self->of[node->id];
    if (group->needs & own->groups)
        return false;
    if (!group->writes.first)
        return node->axes == group->axes ||
               (group->has_product == own->has_product && are_short(self->pass, group->axes ^ node->axes) &&
                (ck_axes_within(node->axes, group->axes) || ck_axes_within(group->axes, node->axes)));
    return own->groups & group_bit(number) && group->writes.first->op == CK_OP_STORE && !own->has_product &&
           !group->has_product && own->contexts == 1 && ck_axes_within(node->axes, group->axes) &&
           ck_axes_within(group->axes & ~node->axes, own->reduced);
}

static void store(planner *self, ck_node *node)
{
    ck_separation *plan = self->plan;
    traits *own = &self->of[node->id];
    int group = 0;
    while (group < plan->group_count && (own->needs_own_pass || !can_store(self, node, group)))
        group++;
    if (own->groups == group_bit(group) && own->contexts == 1)
        return;
    group = group < plan->group_count ? group : add_group(self, node->axes);
    self->lacks_room |= plan->stored_count == MOST_STORED;
    if (self->lacks_room)
        return;
    plan->stored[plan->stored_count++] = (ck_stored){node, group};
    plan->groups[group].axes |= node->axes;
    plan->groups[group].has_product |= own->has_product;
    make_needed(plan, group, own->groups);
    own->groups = group_bit(group);
    own->contexts = 1;
}

static void tell_operand(planner *self, const ck_node *node, const ck_node *operand, int place)
{
    const traits *own = &self->of[node->id];
    traits *theirs = &self->of[operand->id];
    theirs->groups |= own->groups;
    if (node->op == CK_OP_SHUFFLE && place == 0) {
        self->context_count = (int)ck_min(self->context_count + 1, LAST_CONTEXT);
        theirs->contexts |= (uint64_t)1 << self->context_count | (__builtin_popcountll(own->contexts) > 1);
        bool is_renamed =
            ck_note_of(&self->derived->flow.rearranged, node) || node->operands[1]->op == CK_OP_COORDINATE;
        theirs->is_repeated |= !is_renamed;
        return;
    }
    theirs->contexts |= own->contexts;
    theirs->is_repeated |= !ck_axes_within(node->axes | node->over, operand->axes);
    if (place == 1 && is_guard(node)) {
        theirs->is_repeated |= own->is_repeated;
        theirs->feeds_wide_product |= own->feeds_wide_product;
    }
    if (place >= 0 && ck_is_matrix_product(self->pass, node))
        theirs->feeds_wide_product |=
            ck_tile_elements(self->pass, own_axes(node, 1 - place)) > CK_WIDEST_PRODUCT;
}

/* One loop has one direction, so a long axis cannot have scans both ways in one pass. */
static void find_opposite_scan(const planner *self, const ck_node *node)
{
    traits *own = &self->of[node->id];
    for (int at = 0; ck_is_scan(node) && at < self->plan->group_count; at++) {
        ck_group *group = &self->plan->groups[at];
        if (own->groups & group_bit(at) && self->pass->axes[node->axis].tile > CK_LARGE_EXTENT)
            own->needs_own_pass |= group->scanned[!node->reverse] & ck_axis_bit(node->axis);
    }
}

/* Gives the least gain among the values that it has stored. */
static double try_to_plan(planner *self, double least_gain)
{
    ck_separation *plan = self->plan;
    double least_taken = INFINITY;
    CK_EACH_NODE (node, &self->pass->body) {
        find_traits(self, node);
        self->of[node->id].needs_own_pass = ck_note_of(self->compared, node) == node;
    }
    group_results(self);
    for (ck_node *node = self->pass->body.last; node && !self->lacks_room; node = node->previous) {
        const traits *own = &self->of[node->id];
        if (!own->groups)
            continue;
        find_opposite_scan(self, node);
        double gain = gain_of_storing(self, node);
        if (gain > least_gain) {
            store(self, node);
            least_taken = fmin(least_taken, gain);
        }
        for (int at = 0; ck_is_scan(node) && at < plan->group_count; at++)
            plan->groups[at].scanned[node->reverse] |=
                own->groups & group_bit(at) ? ck_axis_bit(node->axis) : 0;
        for (int at = 0; at < node->operand_count; at++)
            tell_operand(self, node, node->operands[at], at);
        if (node->mask)
            tell_operand(self, node, node->mask, -1);
    }
    return least_taken;
}

/* Where a launch has no room for all, the values that gain least are worked out again. */
void ck_separate(ck_derived *derived, int most_groups, ck_separation *plan)
{
    ck_pass *pass = derived->flow.pass;
    ck_notes compared = ck_find_compared(derived, pass->arena);
    for (double least_gain = 0; !isinf(least_gain);) {
        CK_AUTO(ck_arena) scratch = {0};
        *plan = (ck_separation){0};
        planner self = {.derived = derived,
                        .pass = pass,
                        .plan = plan,
                        .of = CK_NEW_ARRAY(&scratch, traits, pass->node_count),
                        .compared = &compared,
                        .most_groups = most_groups};
        least_gain = fmax(2 * least_gain, try_to_plan(&self, least_gain));
        if (!self.lacks_room)
            return;
    }
    ck_flow_fail(&derived->flow, CK_ERROR_LIMIT, pass->location,
                 "the gradient would take more than %d passes; name fewer inputs in 'of'", CK_MAX_PASSES);
}
