/* Decides which axes are held, spread and streamed, and sizes their tiles for reuse. Products come first,
 * with the tiles that suit the target's matrix instructions or its caches. The other axes share what room is
 * left, the most contiguous first. */
#include "codegen/bind/facts.h"
#include "codegen/formula/filters.h"
#include "codegen/formula/formula.h"
#include "codegen/ir/instructions.h"

enum {
    LONGEST_HELD_DEPTH = 512,
    LEAST_COLUMNS = 32,   /* so that a reduction down columns still reads whole lines of memory */
    WHILE_ELEMENTS = 128, /* a tile takes as long as its slowest element, so it is kept small */
    RIDDEN_ELEMENTS = 4096,
};

typedef struct {
    ck_formula *formula;
    ck_pass *pass; /* its tiles are those chosen so far, and 1 for the open axes */
    int64_t bounds[CK_MAX_AXES];
    ck_axes open;
    bool is_cpu;
} chooser;

typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t depth;
} product_tiles;

static ck_axes long_axes(const ck_pass *pass, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes)
        axes &= pass->axes[axis].extent->range.high > 1 ? axes : ~ck_axis_bit(axis);
    return axes;
}

static ck_axes own_axes(const ck_node *dot, int side)
{
    return dot->operands[side]->axes & ~dot->operands[1 - side]->axes & ~dot->over;
}

bool ck_is_matrix_product(const ck_pass *pass, const ck_node *node)
{
    return node->op == CK_OP_DOT && long_axes(pass, own_axes(node, 0)) && long_axes(pass, own_axes(node, 1));
}

ck_node *ck_product_within(const ck_pass *pass, ck_node *value)
{
    CK_AUTO(ck_arena) scratch = {0};
    ck_node **products = CK_NEW_ARRAY(&scratch, ck_node *, pass->node_count);
    for (ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        for (int at = 0; at < node->operand_count; at++) {
            if (products[node->operands[at]->id])
                products[node->id] = products[node->operands[at]->id];
        }
        if (ck_is_matrix_product(pass, node))
            products[node->id] = node;
        if (node == value)
            break;
    }
    return products[value->id];
}

static void settle(chooser *self, int axis, int64_t tile, bool is_cut)
{
    ck_formula *formula = self->formula;
    self->open &= ~ck_axis_bit(axis);
    self->pass->axes[axis].tile = tile;
    if (is_cut && self->pass->axes[axis].role == CK_AXIS_WHOLE)
        *(formula->spreadable & ck_axis_bit(axis) ? &formula->spread : &formula->streamed) |=
            ck_axis_bit(axis);
}

/* A whole axis that one such tile would cover is held. */
static void give(chooser *self, int axis, int64_t tile)
{
    if (axis < 0 || !(self->open & ck_axis_bit(axis)))
        return;
    int64_t bound = self->bounds[axis];
    bool must_be_cut = self->pass->axes[axis].asked_parts > 1 || axis == self->formula->split_axis;
    if (self->pass->axes[axis].role == CK_AXIS_WHOLE && tile >= bound && !must_be_cut)
        settle(self, axis, bound, false);
    else
        settle(self, axis, tile > bound ? ck_power_of_two_above(bound) : tile, true);
}

/* One that has its tile already, or else the most contiguous of those that are longest or long enough. */
static int leader_of(const chooser *self, ck_axes axes)
{
    int64_t longest = 0;
    CK_EACH_AXIS (axis, axes) {
        if (!(self->open & ck_axis_bit(axis)) && self->pass->axes[axis].tile > 1)
            return axis;
        longest =
            ck_max(longest, self->open & ck_axis_bit(axis) ? ck_min(self->bounds[axis], CK_MAX_TILE) : 0);
    }
    CK_EACH_AXIS (axis, axes)
        axes &= self->bounds[axis] >= ck_min(longest, LEAST_COLUMNS) ? axes : ~ck_axis_bit(axis);
    return ck_most_contiguous(self->pass, axes & self->open);
}

static int64_t bound_of(const chooser *self, ck_axes axes)
{
    int leader = leader_of(self, axes);
    return leader < 0 ? 1 : self->bounds[leader];
}

/* A matrix instruction takes one axis for each of its sides, so the others become scalars. */
static void give_to_leader(chooser *self, ck_axes axes, int64_t tile)
{
    give(self, leader_of(self, axes), tile);
    CK_EACH_AXIS (axis, axes)
        give(self, axis, 1);
}

static product_tiles tiles_on_cpu(int fill, int64_t rows)
{
    static const product_tiles by_fill[] = {{64, 64, 128}, {128, 128, 256}, {256, 256, 256}, {512, 256, 256}};
    /* A thin product reads its large operand once, and keeps the small one in the first cache. */
    if (rows <= CK_BLOCK_ROWS / 2)
        return (product_tiles){CK_BLOCK_ROWS, 128, 4096 / ck_power_of_two_above(rows)};
    if (rows <= CK_BLOCK_ROWS)
        return (product_tiles){CK_BLOCK_ROWS, 256, 256};
    return by_fill[fill];
}

static int count_stores_of(const ck_pass *pass, ck_axes axes)
{
    int count = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node))
        count += ck_changes_tensor(node) && node->axes == axes;
    return count;
}

static bool has_a_twin(const ck_pass *pass, const ck_node *dot)
{
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node != dot && node->op == CK_OP_DOT && node->axes == dot->axes)
            return true;
    }
    return false;
}

/* A product that is reduced again leaves room for that work, and has long columns whatever the fill says. */
static product_tiles tiles_of_product(const chooser *self, const ck_node *dot)
{
    bool is_reduced = (own_axes(dot, 0) | own_axes(dot, 1)) & self->formula->streamable;
    int fill = is_reduced ? 2 - self->is_cpu : self->pass->size.fill;
    int64_t rows = bound_of(self, own_axes(dot, 0));
    if (self->is_cpu)
        return tiles_on_cpu(fill, rows);
    const ck_matrix_instruction *instruction = ck_instruction_for(self->pass, dot);
    int bytes = ck_dtypes[dot->operands[0]->type].bytes;
    if (!instruction)
        return fill >= 2 && rows > 64 && bytes <= 4 ? (product_tiles){128, 128, 16}
                                                    : (product_tiles){64, 64, 32};
    int64_t depth = 128 / bytes;
    /* Two products of one shape share the registers, and leave some for a sum of them. */
    if (fill >= 2 && rows > 64 && has_a_twin(self->pass, dot))
        return (product_tiles){128, 64, depth};
    if (fill >= 2 && rows > 64)
        return (product_tiles){
            128, fill == CK_FULLEST && count_stores_of(self->pass, dot->axes) < 2 ? CK_WIDEST_PRODUCT : 128,
            depth};
    return (product_tiles){64, instruction->form->issuer == CK_BY_GROUP ? 128 : 64, depth};
}

/* For a dot that sums over the columns of another, as attention's second does. */
static product_tiles tiles_of_chain(const chooser *self, const ck_node *dot, int64_t rows, int64_t columns)
{
    const ck_matrix_instruction *instruction = self->is_cpu ? NULL : ck_instruction_for(self->pass, dot);
    product_tiles tiles = {64, CK_WIDEST_PRODUCT << self->is_cpu, 64};
    if (!instruction || rows <= 64)
        return tiles;
    if (instruction->form->issuer == CK_BY_GROUP)
        return (product_tiles){128, tiles.columns, columns <= 128 ? 128 : 64};
    return (product_tiles){columns <= 128 ? 128 : 64, tiles.columns, columns <= 64 ? 64 : 32};
}

/* Each later attempt halves the largest side, and from the third on the depth too. */
static product_tiles shrunk(product_tiles tiles, int attempt)
{
    for (int round = 0; round < attempt; round++) {
        *(tiles.columns >= tiles.rows ? &tiles.columns : &tiles.rows) /= 2;
        tiles.depth = round > 0 ? ck_max(tiles.depth / 2, 8) : tiles.depth;
    }
    return tiles;
}

/* Whether the node is a product that has a tile of its own in each step of the dot. */
static bool is_step_of(const ck_pass *pass, const ck_node *node, const ck_node *dot)
{
    return ck_is_matrix_product(pass, node) && node->axes & dot->over;
}

/* A step of attention holds one tile of scores, and a step of its gradient two. A second function, such as a
 * cap's tanh, is kept for its slope, and beside two accumulators there is no room for that. */
static int share_of_registers(const ck_pass *pass, const ck_node *dot, ck_axes step)
{
    int products = 0;
    int functions = 0;
    int accumulators = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        products += is_step_of(pass, node, dot);
        functions += ck_op_is_approximate(node->op) && node->axes == step;
        accumulators += node->op == CK_OP_DOT && node->over == dot->over;
    }
    return products < 2 ? 1 : functions > 1 && accumulators > 1 ? 4 : 2;
}

static void size_chain(chooser *self, const ck_node *dot, int side)
{
    int attempt = self->formula->cut->attempt;
    ck_axes rows = own_axes(dot, side);
    ck_axes columns = own_axes(dot, 1 - side);
    product_tiles tiles = tiles_of_chain(self, dot, bound_of(self, rows), bound_of(self, columns));
    tiles.depth /= self->is_cpu ? 1 : share_of_registers(self->pass, dot, dot->operands[side]->axes);
    give_to_leader(self, rows, ck_max(tiles.rows >> (attempt + 1) / 2, CK_BLOCK_ROWS));
    /* Few rows leave registers for more columns, which saves working the first product out again. */
    bool has_few_rows = ck_tile_elements(self->pass, rows) <= CK_BLOCK_ROWS;
    give_to_leader(self, columns, (has_few_rows ? 2 * CK_WIDEST_PRODUCT : tiles.columns) >> attempt / 3);
    give_to_leader(self, dot->over, ck_max(tiles.depth >> attempt, CK_BLOCK_ROWS));
    for (const ck_node *node = self->pass->body.first; node; node = ck_node_following(node)) {
        if (is_step_of(self->pass, node, dot) &&
            bound_of(self, node->over) <= LONGEST_HELD_DEPTH >> attempt / 3)
            give_to_leader(self, node->over, LONGEST_HELD_DEPTH);
    }
}

/* Whether this operand of the dot is made from another product, whose columns it sums over. */
static bool is_chained(const ck_pass *pass, const ck_node *dot, int side)
{
    const ck_node *first = ck_product_within(pass, dot->operands[side]);
    return first && first->axes & dot->over;
}

static void size_product(chooser *self, const ck_node *dot)
{
    for (int side = 0; side < 2; side++) {
        if (is_chained(self->pass, dot, side))
            size_chain(self, dot, side);
    }
    product_tiles tiles = shrunk(tiles_of_product(self, dot), self->formula->cut->attempt);
    give_to_leader(self, own_axes(dot, 0), tiles.rows);
    give_to_leader(self, own_axes(dot, 1), tiles.columns);
    give_to_leader(self, dot->over, tiles.depth);
    CK_EACH_AXIS (axis, dot->axes)
        give(self, axis, 1);
}

static void swap_operands(ck_node *dot)
{
    ck_node *first = dot->operands[0];
    dot->operands[0] = dot->operands[1];
    dot->operands[1] = first;
}

void ck_orient_chains(ck_pass *pass)
{
    for (ck_node *dot = pass->body.first; dot; dot = ck_node_following(dot)) {
        if (!ck_is_matrix_product(pass, dot) || !is_chained(pass, dot, 0) == !is_chained(pass, dot, 1))
            continue;
        if (is_chained(pass, dot, 1))
            swap_operands(dot);
        for (ck_node *step = pass->body.first; step != dot; step = ck_node_following(step)) {
            if (is_step_of(pass, step, dot) && own_axes(step, 0) & dot->over &&
                own_axes(step, 1) & own_axes(dot, 0))
                swap_operands(step);
        }
    }
}

/* The last first, since it is the one whose sums stay in registers. */
static void size_products(chooser *self, const ck_block *block)
{
    for (const ck_node *node = block->last; node && self->open; node = node->previous) {
        size_products(self, &node->otherwise);
        size_products(self, &node->body);
        if (ck_is_matrix_product(self->pass, node))
            size_product(self, node);
    }
}

/* The open axes, of those that can be in the grid, along which a load with a reduced axis is used again. */
static ck_axes reusing_axes(const chooser *self, ck_axes reduced)
{
    ck_axes reusing = 0;
    ck_axes beside = 0;
    for (const ck_node *node = self->pass->body.first; node; node = ck_node_following(node)) {
        for (int at = 0; node->over & reduced && at < node->operand_count; at++)
            beside |= node->operands[at]->axes;
        if (node->op == CK_OP_LOAD && node->axes & reduced)
            reusing |= ~node->axes;
    }
    return long_axes(self->pass, reusing & beside & self->open & ~self->formula->streamable);
}

static bool is_read_again(const ck_pass *pass, int axis)
{
    int loops = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_is_scan(node) && node->axis == axis)
            return false;
        loops += ((ck_changes_tensor(node) ? node->axes : ck_reduced_axes(node)) & ck_axis_bit(axis)) != 0;
    }
    return loops > 1;
}

/* Whether a row takes two registers for each place: it has 64 bits, or comes from two tensors. */
static bool has_wide_places(const ck_pass *pass, int axis)
{
    int rows = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_LOAD && node->axes & ck_axis_bit(axis))
            rows += ck_dtypes[node->type].bytes == 8 ? 2 : node->tensor->rank > 1;
    }
    return rows > 1;
}

/* The shortest first. An axis that several loops would read is worth more room. */
static void hold_what_fits(chooser *self)
{
    for (ck_axes left = self->open & self->formula->streamable; left;) {
        int shortest = ck_axes_first(left);
        CK_EACH_AXIS (axis, left)
            shortest = self->bounds[axis] < self->bounds[shortest] ? axis : shortest;
        left &= ~ck_axis_bit(shortest);
        int64_t beside = ck_most_elements_beside(self->pass, shortest, NULL);
        /* The parts of a split are not worth it, since they are usually far fewer than their bound. */
        bool is_worth_more = is_read_again(self->pass, shortest) && !self->formula->is_merged;
        bool is_cramped = self->is_cpu || beside > 1 || has_wide_places(self->pass, shortest);
        int64_t room = !is_worth_more ? CK_LONGEST_HELD_RUN
                       : is_cramped   ? CK_LONGEST_HELD_ROW / 2
                                      : CK_LONGEST_HELD_ROW;
        room >>= 2 * self->formula->cut->attempt;
        if (self->bounds[shortest] <= room / beside && self->pass->axes[shortest].asked_parts <= 1 &&
            shortest != self->formula->split_axis)
            give(self, shortest, self->bounds[shortest]);
    }
}

static bool has_while(const ck_pass *pass)
{
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_FOR && node->variable)
            return true;
    }
    return false;
}

/* Whether some tensor that has the axis lies along one of its partners, which must then be long too. */
static bool is_transposed(const ck_pass *pass, int axis, ck_axes partners)
{
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->tensor && node->tensor->rank > 1 && node->axes & ck_axis_bit(axis) &&
            node->operands[ck_densest_dimension(node->tensor)]->axes & partners)
            return true;
    }
    return false;
}

/* A reduction reads far more than it stores, so its rows count for more than the order of its results. */
static int most_contiguous(const chooser *self)
{
    int axis = ck_most_contiguous(self->pass, self->open);
    int reduced = ck_most_contiguous(self->pass, self->open & self->formula->streamable);
    bool reads_rows = reduced >= 0 && is_transposed(self->pass, axis, ck_axis_bit(reduced)) &&
                      !is_transposed(self->pass, reduced, ck_axis_bit(axis));
    return reads_rows ? reduced : axis;
}

/* The most that the first axis takes, when others share its values. Its length may not be known, and one long
 * tile would waste most of its places on short rows. */
static int64_t longest_run(const chooser *self, int axis, ck_axes partners)
{
    /* Neighbours along any axis tend to finish together. */
    if (has_while(self->pass))
        return LEAST_COLUMNS;
    if (is_transposed(self->pass, axis, partners))
        return self->is_cpu ? 256 : 64;
    if (self->formula->streamable & ck_axis_bit(axis))
        return self->is_cpu ? CK_LONGEST_HELD_RUN : self->pass->size.has_lone_rows ? CK_MAX_TILE : 1024;
    if (self->formula->streamable & partners)
        return self->is_cpu ? 2048 : 64;
    return self->is_cpu ? 1024 : 512;
}

static void share_room(chooser *self, int64_t elements, int64_t least_first)
{
    elements = ck_max(elements >> 2 * self->formula->cut->attempt, 1);
    for (bool is_first = true; self->open; is_first = false) {
        int axis = most_contiguous(self);
        ck_axes partners = 0;
        int64_t tile =
            ck_power_of_two_within(elements / ck_most_elements_beside(self->pass, axis, &partners));
        partners = long_axes(self->pass, partners & self->open);
        tile = is_first ? ck_max(tile, least_first >> self->formula->cut->attempt) : tile;
        give(self, axis, is_first && partners ? ck_min(tile, longest_run(self, axis, partners)) : tile);
    }
}

/* Whether nothing is stored along these axes. The CPU then holds no tile, so a larger one costs no cache. */
static bool only_folds(const ck_pass *pass, ck_axes axes)
{
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (ck_changes_tensor(node) && node->axes & axes)
            return false;
    }
    return true;
}

/* Each row of each tensor that a sum of columns reads at once is a stream for the processor to prefetch. On
 * an AMD EPYC, one tensor does best with 16 rows, and two with 4. */
static int64_t share_of_streams(const ck_pass *pass, ck_axes axes)
{
    int64_t loads = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node))
        loads += node->op == CK_OP_LOAD && ck_axes_within(axes, node->axes);
    return loads > 1 ? 4 : 1;
}

static void size_the_rest(chooser *self)
{
    ck_formula *formula = self->formula;
    int columns = most_contiguous(self);
    bool keeps_columns = columns >= 0 && !(formula->streamable & ck_axis_bit(columns));
    if (keeps_columns)
        self->pass->axes[columns].tile = ck_min(self->bounds[columns], LEAST_COLUMNS);
    ck_axes reduced = self->open & formula->streamable;
    int longest = leader_of(self, reduced);
    hold_what_fits(self);
    if (keeps_columns)
        self->pass->axes[columns].tile = 1;

    ck_axes streamed = formula->streamed | (self->open & formula->streamable);
    ck_axes reusing = reusing_axes(self, reduced);
    int64_t elements = self->is_cpu || streamed ? 4096 : 2048;
    if (ck_axes_count(reusing) > 1 || (reusing && !is_read_again(self->pass, longest))) {
        for (int side = 0; side < 2 && reusing & self->open; side++)
            give(self, leader_of(self, reusing & self->open), ck_max(16 >> formula->cut->attempt, 1));
        elements = self->is_cpu ? 65536 : 8192;
    } else if (self->is_cpu && reduced && (streamed || keeps_columns) && only_folds(self->pass, reduced)) {
        elements = self->pass->size.has_lone_rows ? elements : 32768;
        elements /=
            keeps_columns
                ? share_of_streams(self->pass, ck_axis_bit(columns) | ck_axis_bit(ck_axes_first(reduced)))
                : 1;
    } else if (self->is_cpu && streamed && keeps_columns) {
        elements = 16384;
    } else if (!streamed && has_while(self->pass)) {
        elements = WHILE_ELEMENTS;
    }
    bool reads_columns =
        keeps_columns && reduced && is_transposed(self->pass, ck_axes_first(reduced), ck_axis_bit(columns));
    share_room(self, elements, reads_columns ? LEAST_COLUMNS : 1);
}

static void size_filters(chooser *self)
{
    int64_t tiles[CK_MAX_AXES] = {0};
    if (self->is_cpu && self->formula->cut->attempt == 0)
        ck_find_filter_tiles(self->pass, self->bounds, tiles);
    CK_EACH_AXIS (axis, self->open) {
        if (tiles[axis])
            give(self, axis, tiles[axis]);
    }
}

/* Riders need the rows to be the only streamed axis. A step's rows stay in the cache for all its loops. */
static void size_ridden_rows(chooser *self)
{
    const ck_formula *formula = self->formula;
    if (!(formula->ridden & self->open) || formula->cut->attempt > 0)
        return;
    int rows = ck_axes_first(formula->ridden);
    CK_EACH_AXIS (axis, formula->streamable & ~formula->ridden)
        give(self, axis, self->bounds[axis]);
    int64_t beside = ck_most_elements_beside(self->pass, rows, NULL);
    give(self, ck_most_contiguous(self->pass, self->open & ~formula->ridden),
         ck_power_of_two_within(ck_max(RIDDEN_ELEMENTS / beside, 1)));
    beside = ck_most_elements_beside(self->pass, rows, NULL);
    give(self, rows, ck_power_of_two_within(ck_max(RIDDEN_ELEMENTS / beside, 1)));
}

void ck_choose_tiles(ck_formula *formula)
{
    ck_pass trial = *formula->pass;
    chooser self = {.formula = formula, .pass = &trial, .is_cpu = trial.target->family == CK_FAMILY_CPU};
    formula->spread = formula->streamed = 0;
    for (int axis = 0; axis < trial.axis_count; axis++) {
        ck_axis *own = &trial.axes[axis];
        self.bounds[axis] = own->role == CK_AXIS_WHOLE ? own->tile : ck_max(own->extent->range.high, 1);
        if (own->role == CK_AXIS_UNUSED ||
            (!own->is_unsized && !((formula->spreadable | formula->streamable) & ck_axis_bit(axis))))
            continue;
        own->tile = 1;
        self.open |= ck_axis_bit(axis);
        if (own->asked_tile)
            settle(&self, axis, own->asked_tile, true);
    }
    size_filters(&self);
    size_ridden_rows(&self);
    size_products(&self, &trial.body);
    size_the_rest(&self);
    for (int axis = 0; axis < trial.axis_count; axis++)
        formula->tiles[axis] = trial.axes[axis].tile;
}
