/* A thin product: a dot whose summed axis runs across the lanes. The large operand is worked out in
 * registers as it is read, and never stored. Each of a few rows by a few columns has a vector of sums, whose
 * lanes are added up at the end:
 *
 *     for each block of rows, and of columns
 *         for each run
 *             for each column of the block   these three are unrolled
 *                 for each vector of the run
 *                     for each row of the block
 *     for each row and column, the places after the last run
 *
 * A block that reaches past its tile repeats the last row or column, and drops those sums. */
#include "codegen/cpu/emit.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/runs.h"

enum {
    CACHE_LINE_BYTES = 64
};

typedef struct {
    ck_cpu_emitter *emitter;
    const ck_node *node;
    ck_cpu_product product;
    const ck_cpu_tile *result;
    ck_cpu_nest frame; /* has the axes and their places, and no lines */
    int column_level;
    const char *row_block;
    const char *column_block;
    const char *sums;
    ck_cpu_runs runs;
} thin_writer;

static void open_block_axis(const thin_writer *self, int axis, const char *counter, const char *block,
                            int size)
{
    ck_writer *writer = &self->emitter->writer;
    ck_open(writer, "EACH_OF(%s, %d)", counter, size);
    if (axis == CK_CPU_NO_AXIS)
        return;
    const ck_cpu_span *span = &self->emitter->spans[axis];
    ck_line(writer, "const i64 %s = lesser(%s + %s, %s - 1);", self->frame.places[axis], block, counter,
            span->count);
}

static void open_columns(const thin_writer *self)
{
    open_block_axis(self, self->product.column, "column", self->column_block, self->product.block_columns);
}

static void open_rows(const thin_writer *self)
{
    open_block_axis(self, self->product.row, "row", self->row_block, self->product.block_rows);
}

static const char *multiply_add(const ck_cpu_nest *nest, ck_dtype type, const char *a, const char *b,
                                const char *sum)
{
    if (type == CK_F32)
        return CK_CPU_SPELL(nest, "%s = vmultiply_add(%s, %s, %s);", sum, a, b, sum);
    return CK_CPU_SPELL(nest, "%s += %s * %s;", sum, a, b);
}

/* Operands that are left as bytes for an instruction may also be needed as plain vectors. */
static const char *widened_vector(const thin_writer *self, ck_cpu_nest *nest, const ck_node *operand)
{
    const char *vector = ck_cpu_vector(nest, operand);
    return self->product.instruction ? CK_CPU_SPELL(nest, "CONVERT(i32, %s)", vector) : vector;
}

/* Writes the nest's lines in their loops. `finish` follows each column's run, and may be NULL. */
static void write_run_loop(const thin_writer *self, ck_cpu_nest *nest, const char *width, const char *step,
                           const char *finish)
{
    ck_writer *writer = &self->emitter->writer;
    const char *run = self->runs.start;
    int level = self->column_level;
    ck_open(writer, "for (i64 %s = 0; %s < %s; %s += RUN)", run, run, self->runs.end, run);
    ck_cpu_nest_write(nest, 0, level - 1);
    open_columns(self);
    ck_cpu_nest_write(nest, level, level);
    ck_open(writer, "EACH_IN_RUN(%s, %s, %s)", nest->places[self->product.step], run, width);
    ck_cpu_nest_write(nest, level + 1, level + 1);
    open_rows(self);
    ck_cpu_nest_write(nest, level + 2, nest->depth);
    ck_line(writer, "%s", step);
    ck_close(writer);
    ck_close(writer);
    if (finish)
        ck_line(writer, "%s", finish);
    ck_close(writer);
    ck_close(writer);
    ck_cpu_nest_release(nest);
}

/* The next block's columns are fetched while this one's are multiplied. */
static void prefetch(const thin_writer *self, ck_cpu_nest *nest)
{
    const ck_cpu_product *product = &self->product;
    ck_axes own = product->b->axes & ~product->a->axes;
    for (int at = 0; at < self->runs.load_count; at++) {
        const ck_node *load = self->runs.loads[at];
        int places = ck_cpu_places_per_element(self->emitter->pass, load, product->step);
        if (!places || !(load->axes & own) || !(load->axes & ck_axis_bit(product->column)))
            continue;
        ck_cpu_strided found = ck_cpu_run_address(nest, load, product->column);
        int bytes = ck_dtypes[load->type].bytes;
        const char *ahead = CK_CPU_SPELL(nest, "(%s) * %d", found.strides[0], bytes * product->block_columns);
        for (int offset = 0; offset < CK_CPU_RUN * bytes / places; offset += CACHE_LINE_BYTES)
            ck_cpu_before(nest, self->column_level, "prefetch_ahead(%s, %s, %d);", found.address, ahead,
                          offset);
    }
}

/* With one row, a factor that is steady all along a run multiplies the run's sum, and not each vector. */
static const ck_node *steady_factor(const thin_writer *self, const ck_node **b)
{
    const ck_node *whole = *b;
    if (whole->op != CK_OP_MULTIPLY || whole->type != CK_F32 || self->product.block_rows > 1 ||
        ck_cpu_tile_of(&self->emitter->storage, whole))
        return NULL;
    for (int side = 1; side >= 0; side--) {
        const ck_node *factor = whole->operands[side];
        if (!ck_cpu_tile_of(&self->emitter->storage, factor) &&
            ck_steady_places(self->emitter->pass, factor, self->product.step) >= CK_CPU_RUN) {
            *b = whole->operands[!side];
            return factor;
        }
    }
    return NULL;
}

static void write_runs(const thin_writer *self)
{
    const ck_cpu_product *product = &self->product;
    ck_cpu_nest nest = self->frame;
    ck_cpu_nest_enter_runs(&nest, &self->runs);
    prefetch(self, &nest);
    const char *sum = CK_CPU_SPELL(&nest, "%s[row][column]", self->sums);
    const char *a = product->instruction ? ck_cpu_run_bytes(&nest, product->a) : NULL;
    const char *b = a ? ck_cpu_run_bytes(&nest, product->b) : NULL;
    const char *step = NULL;
    const char *finish = NULL;
    const char *width = b ? "BYTE_LANES" : "LANES";
    if (b) {
        step = CK_CPU_SPELL(&nest, "%s = thin_%s(%s, %s, %s);", sum, product->instruction->name, a, b, sum);
        ck_cpu_use_instruction(self->emitter, product->instruction);
    } else {
        const ck_node *term = product->b;
        const ck_node *factor = steady_factor(self, &term);
        if (factor) {
            const char *of_run = ck_fresh_name(&self->emitter->writer, "run_sum");
            ck_cpu_before(&nest, self->column_level, "f32v %s = SPLAT(f32, -0.0f);", of_run);
            finish = multiply_add(&nest, CK_F32, of_run, ck_cpu_vector(&nest, factor),
                                  CK_CPU_SPELL(&nest, "%s[0][column]", self->sums));
            sum = of_run;
        }
        a = widened_vector(self, &nest, product->a);
        step = multiply_add(&nest, self->result->type, a, widened_vector(self, &nest, term), sum);
    }
    write_run_loop(self, &nest, width, step, finish);
}

/* The places after the last run are few, so they get the shortest code. */
static void write_rest(const thin_writer *self)
{
    ck_cpu_emitter *emitter = self->emitter;
    const ck_cpu_product *product = &self->product;
    ck_dtype type = self->result->type;
    const char *suffix = ck_cpu_suffix(type);
    ck_open(&emitter->writer, "if (%s < %s)", self->runs.end, emitter->spans[product->step].count);
    ck_cpu_nest nest;
    ck_cpu_nest_over(&nest, emitter, NULL, self->result->axes | self->node->over);
    nest.vector_start = self->runs.end;
    const char *operands[2];
    for (int side = 0; side < 2; side++) {
        const char *vector = widened_vector(self, &nest, side ? product->b : product->a);
        operands[side] = CK_CPU_SPELL(&nest, "vtrim_%s(%s, %s, 0)", suffix, vector, ck_cpu_lanes_left(&nest));
    }
    const char *sum = ck_fresh_name(&emitter->writer, "rest");
    ck_cpu_before(&nest, nest.depth - 1, "%sv %s = {0};", suffix, sum);
    ck_cpu_before(&nest, nest.depth, "%s", multiply_add(&nest, type, operands[0], operands[1], sum));
    ck_cpu_after(&nest, nest.depth - 1, "EACH_DISTANCE %s += vpermute_%s(%s, LANE(i32) ^ distance);", sum,
                 suffix, sum);
    ck_cpu_after(&nest, nest.depth - 1, "%s += %s[0];",
                 ck_cpu_element(&nest, self->result, self->result->axes), sum);
    ck_cpu_nest_end(&nest);
    ck_close(&emitter->writer);
}

static void write_totals(const thin_writer *self)
{
    const ck_cpu_product *product = &self->product;
    const ck_cpu_nest *frame = &self->frame;
    ck_writer *writer = &self->emitter->writer;
    const ck_cpu_span *spans = self->emitter->spans;
    const char *type = ck_cpu_suffix(self->result->type);
    const char *assign = self->node->op == CK_OP_ACCUMULATE ? "+=" : "=";
    const char *element = ck_cpu_element(frame, self->result, self->result->axes);
    open_rows(self);
    if (product->row != CK_CPU_NO_AXIS)
        ck_line(writer, "if (%s + row >= %s) break;", self->row_block, spans[product->row].count);
    ck_line(writer, "const %s_four totals = totals_%s(%s[row]);", type, type, self->sums);
    /* A tile's rows are padded, so four totals always fit. */
    if (self->result->inner_axis == product->column && product->block_columns == CK_CPU_MOST_THIN_COLUMNS) {
        ck_line(writer, "const i64 %s = %s;", frame->places[product->column], self->column_block);
        ck_line(writer, "*(%s_four *)&%s %s totals;", type, element, assign);
    } else {
        open_columns(self);
        ck_line(writer, "if (%s + column < %s) %s %s totals[column];", self->column_block,
                spans[product->column].count, element, assign);
        ck_close(writer);
    }
    ck_close(writer);
}

static const char *open_blocks(thin_writer *self, int axis, int size)
{
    ck_writer *writer = &self->emitter->writer;
    const char *block = ck_fresh_name(writer, "block");
    ck_open(writer, "for (i64 %s = 0; %s < %s; %s += %d)", block, block, self->emitter->spans[axis].count,
            block, size);
    return block;
}

void ck_cpu_write_thin_product(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_tile *result)
{
    thin_writer self = {.emitter = emitter,
                        .node = node,
                        .product = ck_cpu_product_of(emitter->pass, &emitter->order, node),
                        .result = result};
    const ck_cpu_product *product = &self.product;
    self.runs.axis = product->step;
    ck_cpu_runs_add(emitter, &self.runs, product->b, NULL);
    ck_cpu_runs_add(emitter, &self.runs, product->a, NULL);
    ck_cpu_runs_find_end(emitter, &self.runs);

    ck_cpu_nest *frame = &self.frame;
    ck_axes rows = product->row == CK_CPU_NO_AXIS ? 0 : ck_axis_bit(product->row);
    ck_cpu_nest_begin(frame, emitter, NULL, product->step);
    ck_cpu_nest_loop(frame, result->axes & ~rows & ~ck_axis_bit(product->column));
    int outer = frame->depth;
    self.column_level = outer + 1;
    ck_cpu_nest_loop(frame, ck_axis_bit(product->column));
    ck_cpu_nest_loop(frame, ck_axis_bit(product->step));
    ck_cpu_nest_loop(frame, rows);

    ck_writer *writer = &emitter->writer;
    for (int level = 0; level < outer; level++)
        ck_cpu_open_loop(frame, frame->axes[level]);
    if (rows)
        self.row_block = open_blocks(&self, product->row, product->block_rows);
    self.column_block = open_blocks(&self, product->column, product->block_columns);
    self.sums = ck_fresh_name(writer, "sums");
    ck_line(writer, "%s %s[%d][%d] = {0};", ck_cpu_vector_type(frame, result->type), self.sums,
            product->block_rows, CK_CPU_MOST_THIN_COLUMNS);
    write_runs(&self);
    write_totals(&self);
    for (int level = 0; level < outer + (rows ? 2 : 1); level++)
        ck_close(writer);
    write_rest(&self);
    ck_report_note(emitter->report, "instructions", "thin %s dot", ck_spell_type(result->type));
    ck_report_fast_path(emitter->report, CK_FAST_BLOCKED_DOT);
}
