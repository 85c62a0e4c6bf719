/* Makes a formula of each group, and has codegen/formula/ cut it up. */
#include <string.h>

#include "codegen/bind/outline.h"
#include "codegen/formula/formula.h"
#include "codegen/gradient/separate.h"

typedef struct {
    ck_derived *derived;
    ck_flow *flow;
    ck_cut *cut;
    ck_separation plan;
    ck_write stores[CK_MAX_SCRATCH_TENSORS]; /* one for each of the plan's stored values */
} cutter;

/* NULL on failure. */
static ck_tensor *add_scratch(cutter *self, const char *name, ck_dtype type, ck_scratch_shape *shape,
                              ck_location location)
{
    ck_pass *pass = self->flow->pass;
    ck_prepass_site site = {.pass = pass, .scratch = self->cut->scratch, .room = 1};
    const char *why_not = ck_prepass_why_no_room_for(&site, 0, 1, shape->rank + 1);
    if (why_not) {
        ck_flow_fail(self->flow, CK_ERROR_LIMIT, location,
                     "the gradient must keep this value between two passes, but %s, which may take up to 2 "
                     "GiB; try a smaller batch",
                     why_not);
        return NULL;
    }
    if (shape->rank == 0)
        shape->sizes[shape->rank++] = ck_flow_number(self->flow, CK_I64, 1);
    shape->is_aligned = true;
    for (int at = 0; at < shape->rank; at++)
        shape->is_aligned &= shape->sizes[at]->range.low > 0;
    return ck_prepass_tensor(&site, ck_arena_format(pass->arena, "%s_kept_%d", name, pass->tensor_count),
                             type, shape);
}

/* As the first tensor that has them all lies, or else as the one that has most of them. */
static int order_axes(const ck_flow *flow, const ck_node *value, int *order)
{
    const ck_node *model = NULL;
    for (const ck_node *node = flow->pass->body.first; node; node = node->next) {
        if (node->op == CK_OP_LOAD &&
            (!model || ck_axes_count(node->axes & value->axes) > ck_axes_count(model->axes & value->axes)))
            model = node;
    }
    int count = 0;
    ck_axes left = value->axes;
    for (int at = 0, rank = model ? model->operand_count : 0; at <= rank; at++) {
        CK_EACH_AXIS (axis, at < rank ? left & model->operands[at]->axes : left) {
            order[count++] = axis;
            left &= ~ck_axis_bit(axis);
        }
    }
    /* What each row has one of lies along the rows, which are the longest of its axes. */
    bool is_of_rows =
        model && !(model->operand_count > 0 && model->operands[model->operand_count - 1]->axes & value->axes);
    for (int at = 0; is_of_rows && at + 1 < count; at++) {
        int axis = order[at];
        if (flow->pass->axes[axis].tile > flow->pass->axes[order[at + 1]].tile) {
            order[at] = order[at + 1];
            order[at + 1] = axis;
        }
    }
    return count;
}

static void make_store(cutter *self, ck_node *value, ck_write *write)
{
    ck_flow *flow = self->flow;
    int order[CK_MAX_AXES];
    ck_scratch_shape shape = {.rank = order_axes(flow, value, order)};
    if (shape.rank > CK_MAX_RANK) {
        ck_flow_fail(flow, CK_ERROR_LIMIT, value->location,
                     "the gradient must keep this value, which has more than %d axes", CK_MAX_RANK);
        return;
    }
    *write = (ck_write){
        .op = CK_OP_STORE, .scatter = {.value = value, .domain = value->axes}, .location = value->location};
    write->scatter.indices[0] = ck_flow_number(flow, CK_I64, 0);
    for (int at = 0; at < shape.rank; at++) {
        shape.sizes[at] = flow->pass->axes[order[at]].extent;
        shape.inner = at;
        write->scatter.indices[at] = ck_flow_coordinate(flow, order[at]);
    }
    /* A narrow index takes fewer registers, and cannot wrap when it is widened again. */
    if (value->type == CK_I64 && ck_range_fits(value->range, CK_I32))
        write->scatter.value = ck_flow_cast(flow, CK_I32, value);
    write->scatter.tensor = add_scratch(self, value->name ? value->name : ck_ops[value->op].name,
                                        write->scatter.value->type, &shape, value->location);
}

/* A dimension that is broadcast only in part has no like in scratch. */
static bool describe_shape(const ck_tensor *tensor, ck_scratch_shape *shape)
{
    *shape = (ck_scratch_shape){.rank = tensor->rank, .inner = -1};
    for (int at = 0; at < tensor->rank; at++) {
        const ck_dimension *dimension = &tensor->dimensions[at];
        for (int piece = 0; piece < dimension->piece_count; piece++)
            shape->is_broadcast[at] |= dimension->pieces[piece].kind == CK_STRIDE_ZERO;
        shape->sizes[at] = dimension->size;
        shape->inner = shape->is_broadcast[at] ? shape->inner : at;
        if (shape->is_broadcast[at] && dimension->piece_count > 1)
            return false;
    }
    return shape->inner >= 0;
}

/* Atomic sums of a narrow type would be rounded at each step, so they are taken in scratch and rounded once.
 * `dense` is the tensor's first write. Gives the last. */
static ck_write *widen_sums(cutter *self, ck_write *dense)
{
    ck_flow *flow = self->flow;
    ck_write rounding = *dense;
    const ck_tensor *narrow = dense->scatter.tensor;
    ck_scratch_shape shape;
    ck_tensor *sums = describe_shape(narrow, &shape)
                          ? add_scratch(self, narrow->name, CK_F32, &shape, dense->location)
                          : NULL;
    if (!sums && ck_is_fp8(narrow->type))
        ck_flow_fail(flow, CK_ERROR_INVALID_ARGUMENT, dense->location,
                     "%s needs atomics, and 8-bit floats have none", narrow->name);
    ck_write *last = dense;
    for (ck_write *write = dense; write && write->tensor == dense->tensor; write = write->next) {
        last = write;
        ck_node *value = write->scatter.value;
        if (!sums)
            continue;
        write->scatter.tensor = sums;
        write->rounds_once = false;
        write->scatter.value =
            ck_flow_cast(flow, CK_F32, value->op == CK_OP_CAST ? value->operands[0] : value);
    }
    if (!sums)
        return last;
    rounding.scatter.value =
        ck_flow_cast(flow, narrow->type, ck_flow_load(flow, sums, rounding.scatter.indices));
    rounding.next = last->next;
    return last->next = ck_arena_copy(flow->pass->arena, &rounding, sizeof rounding);
}

static void widen_narrow_sums(cutter *self)
{
    for (ck_write *write = self->derived->results.first; write; write = write->next) {
        if (write->next && write->next->op == CK_OP_ATOMIC && write->op == CK_OP_STORE &&
            ck_is_narrow_float(write->scatter.tensor->type))
            write = widen_sums(self, write);
    }
}

/* Gives the group its stores, and has its writes load what the other groups store. */
static void settle_group(cutter *self, int number)
{
    ck_flow *flow = self->flow;
    ck_group *group = &self->plan.groups[number];
    ck_notes made = {0};
    for (int at = 0; at < self->plan.stored_count; at++) {
        const ck_node *value = self->plan.stored[at].value;
        const ck_scatter *kept = &self->stores[at].scatter;
        if (self->plan.stored[at].group == number)
            ck_add_write(self->derived, &group->writes, &self->stores[at]);
        else
            ck_note_set(
                flow, &made, value,
                ck_flow_cast(flow, value->type,
                             ck_flow_load(flow, flow->pass->tensors[kept->tensor->number], kept->indices)));
    }
    for (ck_write *write = group->writes.first; write; write = write->next)
        ck_rebuild_write(flow, write, &made, true);
}

/* A bound is at most twice its extent. */
static int64_t usual_extent(const ck_axis *axis)
{
    return axis->extent->op == CK_OP_CONSTANT ? axis->extent->constant.integer : axis->tile / 8 * 7 + 1;
}

static ck_pass_size weigh(const ck_pass *pass)
{
    ck_pass_outline outline = {.points = 1, .is_populated = true};
    ck_axes stored = 0;
    ck_axes reduced = 0;
    ck_axes accumulated = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        stored |= ck_changes_tensor(node) ? node->axes : 0;
        reduced |= ck_is_scan(node) ? ck_axis_bit(node->axis) : ck_reduced_axes(node);
        outline.has_dot |= node->op == CK_OP_DOT;
        accumulated |= node->op == CK_OP_DOT ? node->axes : 0;
        outline.has_scan |= ck_is_scan(node);
    }
    CK_EACH_AXIS (axis, stored | reduced) {
        int64_t extent = usual_extent(&pass->axes[axis]);
        outline.is_populated &= pass->axes[axis].extent->range.low > 0;
        if (reduced & ck_axis_bit(axis))
            outline.longest_reduced = ck_max(outline.longest_reduced, extent);
        /* A head is summed over in one dot, and is the columns of another. */
        if (!(reduced & ck_axis_bit(axis)) ||
            (accumulated & ck_axis_bit(axis) && extent <= CK_WIDEST_PRODUCT))
            outline.points *= (double)extent;
    }
    outline.has_rows = !ck_is_contiguous_somewhere(pass, stored & ~reduced);
    return ck_weigh_outline(pass->target, &outline);
}

/* A pass that only adds under a `where` skips the tiles that keep nothing. */
static void skip_masked_tiles(ck_prepass *emitted, const ck_write *write)
{
    if (write->op != CK_OP_ATOMIC || write->next || !write->mask || !write->mask->is_condition ||
        !write->mask->axes)
        return;
    ck_node *where =
        ck_build(&emitted->builder, CK_OP_WHERE, CK_BOOL, ck_prepass_import(emitted, write->mask));
    emitted->builder.owner = where;
    emitted->builder.block = &where->body;
}

static bool cut_group(cutter *self, int number)
{
    const ck_write_list *writes = &self->plan.groups[number].writes;
    ck_prepass *emitted = ck_start_emitting(self->derived);
    skip_masked_tiles(emitted, writes->first);
    for (const ck_write *write = writes->first; write; write = write->next)
        ck_emit_write(emitted, write);
    ck_finish_emitting(emitted);
    emitted->pass->size = weigh(emitted->pass);
    ck_formula formula = {.pass = emitted->pass, .cut = self->cut, .split_axis = -1};
    if (!ck_cut_formula(&formula, self->flow->error))
        return false;
    for (int at = 0; at < self->plan.stored_count; at++) {
        const ck_node *value = self->plan.stored[at].value;
        if (self->plan.stored[at].group == number)
            ck_report_note(formula.report, "stored", "%s",
                           value->name ? value->name : self->stores[at].scatter.tensor->name);
    }
    return true;
}

/* Each group needs all that those which it needs do, so it has more of them. */
static bool cut_groups(cutter *self)
{
    for (int needs = 0; needs < self->plan.group_count; needs++) {
        for (int at = 0; at < self->plan.group_count; at++) {
            if (__builtin_popcount(self->plan.groups[at].needs) == needs && !cut_group(self, at))
                return false;
        }
    }
    return true;
}

bool ck_derived_cut(ck_derived *derived, ck_cut *cut)
{
    ck_flow *flow = &derived->flow;
    cutter *self = CK_NEW(flow->pass->arena, cutter);
    *self = (cutter){.derived = derived, .flow = flow, .cut = cut};
    ck_separation *plan = &self->plan;
    ck_write_list results = derived->results;
    derived->results = (ck_write_list){0};
    for (const ck_write *write = results.first; write; write = write->next)
        ck_add_write(derived, &derived->results, write);
    if (derived->description->is_gradient) {
        widen_narrow_sums(self);
        ck_separate(derived, cut->room + 1, plan);
    } else if (results.first) {
        plan->groups[plan->group_count++].writes = derived->results;
    }
    derived->results = results;
    for (int at = 0; at < plan->stored_count && !flow->has_failed; at++)
        make_store(self, plan->stored[at].value, &self->stores[at]);
    for (int at = 0; at < plan->group_count && !flow->has_failed; at++)
        settle_group(self, at);
    cut->room -= plan->group_count - 1;
    return !flow->has_failed && cut_groups(self);
}
