/* Shares a streamed axis among cubes. Each layer of its reductions gets a pass, in which a cube takes one
 * *part* of the axis. What needs a reduction then merges the parts' results, in their order, as a formula of
 * its own:
 *
 *     sum(x, over=n)    becomes    sum(sums[parts], over=parts)
 *
 * The number of parts is worked out at each launch, from the cubes that the grid has without them. */
#include "codegen/formula/formula.h"

enum {
    CUBES_FOR_A_CPU = 16,
    CUBES_OF_PRODUCTS = 264, /* two for each multiprocessor of a large GPU */
    CUBES_OF_SUMS = 512,
    MERGED_ROWS = 2,
    MERGED_COLUMNS = 128,
    PRODUCTS_MERGED_AT_ONCE = 16,
    LEAST_PRODUCT_STEPS = 4, /* so that a part's loads can run ahead */
    CPU_CUBES_OF_RIDERS = 32,
    LEAST_RIDDEN_STEPS = 16, /* on the CPU, so that a part's sums are little beside its rows */
};

typedef struct {
    ck_formula *formula;
    int axis;
    int part_axis;
    int parts_axis; /* whole, for merging */
    ck_node *steps; /* in each part */
    bool has_product;
} splitter;

/* A long axis that some reduction leaves the loops at; else one that the schedule asks for, or -1. */
static int axis_to_split(const ck_formula *formula)
{
    const ck_pass *pass = formula->pass;
    int found = -1;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        ck_axes along = ck_is_scan(node) ? ck_axis_bit(node->axis) : ck_reduced_axes(node);
        CK_EACH_AXIS (axis, along & formula->streamed) {
            const ck_axis *own = &pass->axes[axis];
            if (own->asked_parts > 1)
                return axis;
            bool is_outermost = !(node->axes & ~along & formula->streamed);
            bool is_long = pass->size.may_split && own->tile > CK_LARGE_EXTENT;
            if ((is_long || ck_has_riders(formula)) && is_outermost && !own->asked_parts)
                found = axis;
        }
    }
    return found;
}

static int add_axis(ck_pass *pass, const char *name, ck_axis model)
{
    model.name = name;
    pass->axes[pass->axis_count] = model;
    return pass->axis_count++;
}

typedef struct {
    int64_t cubes;
    int64_t least_steps; /* of a part */
} wish;

static wish wish_of(const splitter *self)
{
    bool is_cpu = self->formula->pass->target->family == CK_FAMILY_CPU;
    if (ck_has_riders(self->formula))
        return is_cpu ? (wish){CPU_CUBES_OF_RIDERS, LEAST_RIDDEN_STEPS} : (wish){CUBES_OF_PRODUCTS, 2};
    if (self->has_product)
        return (wish){is_cpu ? CUBES_FOR_A_CPU : CUBES_OF_PRODUCTS, LEAST_PRODUCT_STEPS};
    return (wish){is_cpu ? CUBES_FOR_A_CPU : CUBES_OF_SUMS, 1};
}

static ck_node *count_parts(const splitter *self, ck_prepass_site *site, ck_node *all_steps)
{
    const ck_formula *formula = self->formula;
    ck_pass *pass = formula->pass;
    if (pass->axes[self->axis].asked_parts)
        return ck_constant_integer(pass, CK_I64, pass->axes[self->axis].asked_parts);
    wish wanted = wish_of(self);
    ck_node *parts = ck_constant_integer(pass, CK_I64, wanted.cubes);
    for (int axis = 0; axis < pass->axis_count; axis++) {
        if (pass->axes[axis].role == CK_AXIS_GRID || formula->spread & ck_axis_bit(axis))
            parts = ck_prepass_divide_up(
                site, parts,
                ck_prepass_divide_up(site, pass->axes[axis].extent,
                                     ck_constant_integer(pass, CK_I64, formula->tiles[axis])));
    }
    /* Parts of whole steps, none of them empty. */
    ck_node *least_steps = ck_constant_integer(pass, CK_I64, wanted.least_steps);
    parts = ck_prepass_least(site, parts, ck_prepass_divide_up(site, all_steps, least_steps));
    parts = ck_prepass_divide_up(site, all_steps, ck_prepass_divide_up(site, all_steps, parts));
    parts->range.high = wanted.cubes;
    return parts;
}

static void add_axes(splitter *self)
{
    ck_pass *pass = self->formula->pass;
    ck_prepass_site site = ck_formula_site(self->formula);
    const ck_axis *split = &pass->axes[self->axis];
    ck_node *all_steps = ck_prepass_divide_up(
        &site, split->extent, ck_constant_integer(pass, CK_I64, self->formula->tiles[self->axis]));
    ck_node *parts = count_parts(self, &site, all_steps);
    self->steps = ck_prepass_divide_up(&site, all_steps, parts);
    self->part_axis =
        add_axis(pass, ck_arena_format(pass->arena, "%s_part", split->name),
                 (ck_axis){.role = CK_AXIS_UNUSED, .is_scalar = true, .tile = 1, .extent = parts});
    self->parts_axis = add_axis(pass, ck_arena_format(pass->arena, "%s_parts", split->name),
                                (ck_axis){.role = CK_AXIS_WHOLE, .tile = parts->range.high, .extent = parts});
}

static void work_on_a_part(const splitter *self, ck_formula *formula, ck_node *steps)
{
    ck_pass *pass = formula->pass;
    formula->split_axis = self->axis;
    formula->part_axis = self->part_axis;
    formula->part_steps = steps;
    formula->step_places = self->formula->tiles[self->axis];
    formula->is_merged = true;
    pass->axes[self->part_axis].role = CK_AXIS_GRID;
    pass->grid[pass->grid_count++] = self->part_axis;
}

/* A scan goes on from the total of the parts before, which is marked by `exclusive`. A join's total also has
 * the scan's direction. */
static void start_scans_from_totals(const splitter *self)
{
    ck_pass *pass = self->formula->pass;
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_SCAN_BY && node->axis == self->axis)
            node = ck_start_joins_from_totals(pass, node);
        if (node->op != CK_OP_SCAN || node->axis != self->axis)
            continue;
        ck_builder builder = ck_builder_after(pass, node);
        ck_node *total = ck_build_reduce(&builder, node->combine, node->operands[0], ck_axis_bit(self->axis));
        total->exclusive = true;
        ck_node_replace(node, ck_build(&builder, node->combine, node->type, total, node));
    }
}

/* One of a layer's reductions. */
typedef struct {
    const ck_reduction *reduction;
    ck_tensor *kept;
    ck_node *best; /* of an ARG, with its own tensor */
    ck_tensor *kept_best;
    ck_node *partials;
    ck_node *merged;
    struct parted_join *join; /* of a REDUCE_BY; its siblings have the same */
} member;

/* All the results of a REDUCE_BY's call, whether or not anything reads them. */
typedef struct parted_join {
    const ck_node *first_sibling;
    ck_node *results[CK_MAX_JOINED];
    ck_tensor *kept[CK_MAX_JOINED];
    ck_node *merged[CK_MAX_JOINED];
} parted_join;

static ck_node *load_parts(const splitter *self, const ck_detached *detached, ck_builder *builder,
                           const ck_node *value, ck_tensor *kept, ck_node *part)
{
    ck_node *places[CK_MAX_AXES] = {0};
    /* A value was stored all along the axes that only its layer's other values have. */
    CK_EACH_AXIS (axis, detached->indices & ~value->axes) {
        if (!builder->pass->axes[axis].is_scalar)
            places[axis] = ck_constant_integer(builder->pass, CK_I64, 0);
    }
    places[self->part_axis] = part ? part : ck_build_coordinate(builder, self->parts_axis);
    return ck_detach_load(detached, builder, value, kept, places);
}

static ck_node *merge_arg(const splitter *self, const ck_detached *detached, ck_builder *builder,
                          const member *own)
{
    const ck_node *node = own->reduction->node;
    ck_node *zero = ck_constant_integer(builder->pass, CK_I64, 0);
    ck_node *has_one = ck_build(builder, CK_OP_LESS_EQUAL, CK_BOOL, zero, own->partials);
    ck_node *winner = ck_build(builder, CK_OP_ARG, CK_I64,
                               load_parts(self, detached, builder, own->best, own->kept_best, NULL));
    winner->combine = node->combine;
    winner->axis = self->parts_axis;
    winner->mask = has_one;
    winner->axes = ck_node_least_axes(builder->pass, winner);
    return ck_build(builder, CK_OP_SELECT, CK_I64, ck_build(builder, CK_OP_LESS, CK_BOOL, winner, zero),
                    winner, load_parts(self, detached, builder, node, own->kept, winner));
}

static ck_node *if_earlier_part(const splitter *self, ck_builder *builder, ck_node *partials,
                                ck_node *identity)
{
    ck_node *is_earlier =
        ck_build(builder, CK_OP_LESS, CK_BOOL, ck_build_coordinate(builder, self->parts_axis),
                 ck_build_first(builder, self->part_axis));
    return ck_build(builder, CK_OP_SELECT, partials->type, is_earlier, partials, identity);
}

static void merge_join(const splitter *self, const ck_detached *detached, member *own)
{
    ck_node *node = own->reduction->node;
    parted_join *join = own->join;
    if (!join->merged[0]) {
        ck_builder builder = ck_builder_before(self->formula->pass, join->results[0]);
        ck_node model = *node;
        model.over = ck_axis_bit(self->parts_axis);
        for (int which = 0; which < node->join->value_count; which++) {
            ck_node *partials = load_parts(self, detached, &builder, node, join->kept[which], NULL);
            model.operands[which] =
                node->exclusive
                    ? if_earlier_part(self, &builder, partials, ck_join_identity(builder.pass, node, which))
                    : partials;
        }
        ck_join_build(&builder, &model, join->merged);
    }
    ck_node_replace(node, join->merged[node->word]);
}

/* The places in each of the parts. */
static ck_node *count_places(const splitter *self, ck_builder *builder)
{
    ck_pass *pass = builder->pass;
    ck_node *span = ck_build(builder, CK_OP_MULTIPLY, CK_I64, self->steps,
                             ck_constant_integer(pass, CK_I64, self->formula->tiles[self->axis]));
    ck_node *start =
        ck_build(builder, CK_OP_MULTIPLY, CK_I64, ck_build_coordinate(builder, self->parts_axis), span);
    ck_node *left = ck_build(builder, CK_OP_SUBTRACT, CK_I64, pass->axes[self->axis].extent, start);
    return ck_build(builder, CK_OP_MAX, CK_I64, ck_build(builder, CK_OP_MIN, CK_I64, left, span),
                    ck_constant_integer(pass, CK_I64, 0));
}

/* Each part has measured from its own maximum or mean, and not from that of the whole. */
static ck_node *corrected(const splitter *self, ck_builder *builder, const member *own, const member *leader)
{
    ck_dtype type = own->partials->type;
    if (own->reduction->variance.total) {
        ck_node *count = ck_build_cast(builder, type, count_places(self, builder));
        ck_node *mean = ck_build_mean(builder, leader->partials, count);
        return ck_build(builder, CK_OP_ADD, type, own->partials,
                        ck_build_weighed_square(builder, mean, own->reduction->variance.mean, count));
    }
    ck_node *lowered =
        ck_build(builder, CK_OP_SUBTRACT, type, leader->partials, ck_build_base(builder, leader->merged));
    return ck_build(builder, CK_OP_MULTIPLY, type, own->partials,
                    ck_build(builder, own->reduction->softmax.power, type, lowered));
}

static void merge(const splitter *self, const ck_detached *detached, member *own, const member *leader)
{
    ck_pass *pass = self->formula->pass;
    ck_node *node = own->reduction->node;
    ck_builder builder = ck_builder_after(pass, node);
    ck_op combine = node->op == CK_OP_DOT ? CK_OP_ADD : node->combine;
    ck_node *terms = own->partials = load_parts(self, detached, &builder, node, own->kept, NULL);
    if (leader)
        terms = corrected(self, &builder, own, leader);
    if (node->exclusive)
        terms = if_earlier_part(self, &builder, terms,
                                ck_constant(pass, node->type, ck_identity(combine, node->type)));
    own->merged = node->op == CK_OP_ARG
                      ? merge_arg(self, detached, &builder, own)
                      : ck_build_reduce(&builder, combine, terms, ck_axis_bit(self->parts_axis));
    ck_node_replace(node, own->merged);
}

/* Rows along the axis with the longest tile, or along the parts where all tiles are short. */
static int inner_axis(const splitter *self, ck_axes axes)
{
    int inner = self->part_axis;
    int64_t longest = CK_BLOCK_ROWS - 1;
    int contiguous = ck_most_contiguous(self->formula->pass, axes);
    CK_EACH_AXIS (axis, axes) {
        if (self->formula->tiles[axis] > longest && (axis == contiguous || inner != contiguous)) {
            inner = axis;
            longest = axis == contiguous ? INT64_MAX : longest;
        }
    }
    return inner;
}

static void find_joins(ck_pass *pass, member *members, int count)
{
    for (member *own = members; own < members + count; own++) {
        if (!own->reduction->node->join)
            continue;
        const ck_node *first = ck_join_first_sibling(own->reduction->node);
        for (const member *other = members; other < own; other++)
            own->join = other->join && other->join->first_sibling == first ? other->join : own->join;
        if (!own->join) {
            own->join = CK_NEW(pass->arena, parted_join);
            own->join->first_sibling = first;
        }
    }
}

/* Builds them ahead of the call's own nodes. */
static void complete_join(ck_pass *pass, const member *own)
{
    ck_node *first = own->reduction->node;
    while (first != own->join->first_sibling)
        first = first->previous;
    ck_builder builder = ck_builder_before(pass, first);
    ck_join_build(&builder, first, own->join->results);
    for (int which = 0; which < first->join->value_count; which++)
        own->join->results[which]->reverse = first->reverse;
}

static void detach_member(const splitter *self, ck_detached *detached, member *own)
{
    const ck_node *node = own->reduction->node;
    int inner = inner_axis(self, node->axes);
    for (int which = 0; own->join && which < node->join->value_count; which++) {
        if (!own->join->kept[which])
            own->join->kept[which] = ck_detach_value(detached, own->join->results[which], inner);
    }
    own->kept = own->join ? NULL : ck_detach_value(detached, node, inner);
    own->kept_best = own->best ? ck_detach_value(detached, own->best, inner) : NULL;
}

static void detach_riders(const ck_formula *formula, const ck_detached *detached)
{
    for (ck_node *node = formula->pass->body.first, *next; node; node = next) {
        next = node->next;
        if (!ck_is_rider(formula, node))
            continue;
        ck_prepass_import(detached->prepass, node);
        ck_node_remove(node);
    }
}

static bool split_layer(const splitter *self, member *members, int count, ck_error *error)
{
    ck_formula *formula = self->formula;
    ck_axes spread = 0;
    find_joins(formula->pass, members, count);
    for (member *own = members; own < members + count; own++) {
        ck_node *node = own->reduction->node;
        ck_builder builder = ck_builder_before(formula->pass, node);
        own->best = node->op == CK_OP_ARG ? ck_build_best(&builder, node) : NULL;
        if (own->join && !own->join->results[0])
            complete_join(formula->pass, own);
        CK_EACH_AXIS (axis, node->axes)
            spread |= formula->pass->axes[axis].role == CK_AXIS_GRID ? ck_axis_bit(axis)
                                                                     : formula->spread & ck_axis_bit(axis);
    }
    ck_detached detached;
    ck_detach_start(&detached, formula, spread | ck_axis_bit(self->part_axis));
    for (member *own = members; own < members + count; own++)
        detach_member(self, &detached, own);
    detach_riders(formula, &detached);
    ck_formula earlier = ck_detach_finish(&detached);
    work_on_a_part(self, &earlier, ck_prepass_import(detached.prepass, self->steps));
    earlier.has_even_parts = !(formula->stepped & ck_axis_bit(self->axis));
    earlier.runs_backwards = formula->reversed & ck_axis_bit(self->axis);
    earlier.skips_last_part = true;
    for (const member *own = members; own < members + count; own++)
        earlier.skips_last_part &= own->reduction->node->exclusive;

    for (member *own = members; own < members + count; own++) {
        const member *leader = members;
        while (leader < own && leader->reduction->node != ck_leader_of(own->reduction))
            leader++;
        if (own->join)
            merge_join(self, &detached, own);
        else
            merge(self, &detached, own, leader < own ? leader : NULL);
    }
    return ck_cut_formula(&earlier, error);
}

static int list_reductions(ck_arena *arena, const splitter *self, ck_reduction **list)
{
    const ck_pass *pass = self->formula->pass;
    ck_node **roots = CK_NEW_ARRAY(arena, ck_node *, pass->node_count);
    ck_demand demand = {.roots = roots, .over = ck_axis_bit(self->axis)};
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_op_is_statement(node->op))
            roots[demand.root_count++] = node;
    }
    return ck_list_reductions(arena, pass, &demand, list);
}

static const char *why_not_split(const splitter *self)
{
    const ck_formula *formula = self->formula;
    CK_AUTO(ck_arena) scratch = {0};
    ck_reduction *list = NULL;
    int count = list_reductions(&scratch, self, &list);
    int passes = 0;
    int tensors = count;
    ck_axes indices = formula->spread;
    for (int at = 0; at < count; at++) {
        passes = (int)ck_max(passes, list[at].layer + 1);
        tensors += list[at].node->op == CK_OP_ARG;
        indices |= list[at].node->axes;
    }
    for (const ck_node *node = formula->pass->body.first; node; node = ck_node_following(node)) {
        bool is_first = ck_join_first_sibling(node) == node;
        bool is_scan = ck_is_scan(node) && node->axis == self->axis && is_first;
        passes += is_scan;
        tensors += is_scan;
        if (node->join && ck_join_axis(node) == self->axis)
            tensors += is_first ? node->join->value_count - 1 : -(node->op == CK_OP_REDUCE_BY);
        indices |= is_scan ? node->axes & ~ck_axis_bit(self->axis) : 0;
    }
    const ck_node *early = formula->early_loads[self->axis];
    return ck_why_not_detached(formula, passes + !!early, tensors + !!early,
                               indices | (early ? early->axes : 0));
}

/* A product's tiles are too few to occupy the device, which is why it was split. */
static void resize_for_merging(const splitter *self, ck_axes stored)
{
    ck_pass *pass = self->formula->pass;
    ck_axes grid = 0;
    for (int at = 0; at < pass->grid_count; at++)
        grid |= ck_axis_bit(pass->grid[at]);
    /* A whole axis of the results serves as their columns. */
    int columns = ck_most_contiguous(pass, stored & ~grid ? stored & ~grid : stored);
    for (int at = 0; at < pass->grid_count; at++) {
        ck_axis *axis = &pass->axes[pass->grid[at]];
        axis->tile = ck_min(self->formula->tiles[pass->grid[at]],
                            pass->grid[at] == columns ? MERGED_COLUMNS : MERGED_ROWS);
        axis->is_unsized = false;
    }
    ck_axis *parts = &pass->axes[self->parts_axis];
    parts->asked_tile = parts->tile > PRODUCTS_MERGED_AT_ONCE ? PRODUCTS_MERGED_AT_ONCE : 0;
}

/* Where the stores still run along the axis, the parts share those too, and the first makes the others. */
static void finish_in_parts(const splitter *self)
{
    ck_formula *formula = self->formula;
    ck_pass *pass = formula->pass;
    ck_axes stored = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node))
        stored |= ck_changes_tensor(node) ? node->axes : 0;
    formula->is_merged = true;
    if (!(stored & ck_axis_bit(self->axis))) {
        pass->scope = CK_SCOPE_OPEN;
        pass->planes = pass->stages = 0;
        if (self->has_product)
            resize_for_merging(self, stored);
        return;
    }
    work_on_a_part(self, formula, self->steps);
    formula->runs_backwards = formula->reversed & ck_axis_bit(self->axis);
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (!ck_changes_tensor(node) || node->axes & ck_axis_bit(self->axis))
            continue;
        ck_builder builder = ck_builder_before(pass, node);
        ck_node *is_first =
            ck_build(&builder, CK_OP_EQUAL, CK_BOOL, ck_build_first(&builder, self->part_axis),
                     ck_constant_integer(pass, CK_I64, 0));
        node->mask = node->mask ? ck_build(&builder, CK_OP_AND, CK_BOOL, node->mask, is_first) : is_first;
    }
}

bool ck_split(ck_formula *formula, bool *has_changed, ck_error *error)
{
    splitter self = {.formula = formula, .axis = formula->is_merged ? -1 : axis_to_split(formula)};
    if (self.axis < 0)
        return true;
    const char *why_not = why_not_split(&self);
    if (why_not) {
        ck_report_note(formula->report, "declined", "splitting %s: %s", formula->pass->axes[self.axis].name,
                       why_not);
        return true;
    }
    *has_changed = true;
    /* One part would read what another stores. The split follows once no such load is left. */
    if (formula->early_loads[self.axis])
        return ck_store_value(formula, formula->early_loads[self.axis], self.axis, error);
    ck_drop_pins(formula->pass);
    for (const ck_node *node = formula->pass->body.first; node; node = ck_node_following(node))
        self.has_product |= ck_is_matrix_product(formula->pass, node);
    add_axes(&self);
    start_scans_from_totals(&self);
    CK_AUTO(ck_arena) scratch = {0};
    ck_reduction *list = NULL;
    int count = list_reductions(&scratch, &self, &list);
    member *members = CK_NEW_ARRAY(&scratch, member, count);
    for (int layer = 0; layer < count; layer++) {
        int member_count = 0;
        for (int at = 0; at < count; at++) {
            if (list[at].layer == layer)
                members[member_count++] = (member){.reduction = &list[at]};
        }
        if (member_count > 0 && !split_layer(&self, members, member_count, error))
            return false;
    }
    finish_in_parts(&self);
    return true;
}
