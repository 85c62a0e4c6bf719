/* Thin products: dots of a few rows, whose speed is that of reading the large operand, b. That is worked out
 * in registers as it is read, and never stored. The lanes follow b through memory, along the summed axis or
 * along the columns, and the starred loops are unrolled:
 *
 *     for each block of rows, and of columns         for each group of steps
 *         for each run of steps                          for each run of columns, and each block of rows
 *             for each column of the block *                 for each step of the group
 *                 for each vector of the run *                   for each vector of the run *
 *                     for each row of the block *                    for each row of the block *
 *         add up each sum's lanes
 *
 * Plain loops then take the places after the last run. A block that reaches past its tile repeats the last
 * row, and drops those sums. */
#include "codegen/cpu/emit.h"
#include "codegen/emit/scalar.h"
#include "codegen/passes/runs.h"

enum {
    GROUPED_STEPS = 8, /* as many rows of b as a set of the first cache has lines */
};

typedef struct {
    ck_cpu_emitter *emitter;
    ck_writer *writer;
    const ck_node *node;
    ck_cpu_product product;
    const ck_cpu_tile *result;
    ck_cpu_runs runs;
    /* It has no lines. Its last axes are `across`, then the runs' axis, and then any row. */
    ck_cpu_nest frame;
    int across; /* the columns or the steps, whichever the lanes do not follow */
    int across_level;
    const char *row_block;
    const char *sums;
} thin_writer;

static void close_loops(const thin_writer *self, int count)
{
    for (int loop = 0; loop < count; loop++)
        ck_close(self->writer);
}

static const char *count_of(const thin_writer *self, int axis)
{
    return axis == CK_CPU_NO_AXIS ? "1" : self->emitter->spans[axis].count;
}

static const char *open_blocks(const thin_writer *self, int axis, int size)
{
    const char *block = ck_fresh_name(self->writer, "block");
    ck_open(self->writer, "for (i64 %s = 0; %s < %s; %s += %d)", block, block, count_of(self, axis), block,
            size);
    return block;
}

static void open_runs(const thin_writer *self)
{
    const char *run = self->runs.start;
    ck_open(self->writer, "for (i64 %s = 0; %s < %s; %s += RUN)", run, run, self->runs.end, run);
}

static void open_rows(const thin_writer *self)
{
    int row = self->product.row;
    ck_open(self->writer, "EACH_OF(row, %d)", self->product.block_rows);
    if (row != CK_CPU_NO_AXIS)
        ck_line(self->writer, "const i64 %s = lesser(%s + row, %s - 1);", self->frame.places[row],
                self->row_block, count_of(self, row));
}

static void open_real_rows(const thin_writer *self)
{
    open_rows(self);
    ck_line(self->writer, "if (%s + row >= %s) break;", self->row_block, count_of(self, self->product.row));
}

static void open_vectors(const thin_writer *self, const char *width)
{
    ck_open(self->writer, "EACH_IN_RUN(%s, %s, %s)", self->frame.places[self->runs.axis], self->runs.start,
            width);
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

/* Begins a nest for one run, which fetches what b needs `distance` places of `across` later. */
static void begin_run(const thin_writer *self, ck_cpu_nest *nest, int distance)
{
    *nest = self->frame;
    ck_cpu_nest_enter_runs(nest, &self->runs);
    ck_axes own = self->product.b->axes & ~self->product.a->axes;
    for (int at = 0; at < self->runs.load_count; at++) {
        const ck_node *load = self->runs.loads[at];
        int places = ck_cpu_places_per_element(self->emitter->pass, load, self->runs.axis);
        if (!places || places >= CK_CPU_RUN || !(load->axes & own) ||
            !(load->axes & ck_axis_bit(self->across)))
            continue;
        ck_cpu_strided found = ck_cpu_run_address(nest, load, self->across);
        int bytes = ck_dtypes[load->type].bytes;
        int run_bytes = CK_CPU_RUN * bytes / places;
        const char *stride = CK_CPU_SPELL(nest, "(%s) * %d", found.strides[0], bytes);
        const char *line =
            CK_CPU_SPELL(nest, "prefetch_run(%s, %s * %d, %d)", found.address, stride, distance, run_bytes);
        if (self->across == self->product.column)
            line = CK_CPU_SPELL(nest,
                                "prefetch_block(%s, %s, %s / RUN * %d, (u64)%s / RUN * %d, %d, column, %d)",
                                found.address, stride, self->runs.end, run_bytes, self->runs.start, run_bytes,
                                run_bytes, distance);
        ck_cpu_before(nest, self->across_level, "%s;", line);
    }
}

/* Writes the nest's lines and then `step`, for one place of `across`. */
static void end_run(const thin_writer *self, ck_cpu_nest *nest, const char *width, const char *step)
{
    int level = self->across_level;
    ck_cpu_nest_write(nest, 0, level);
    open_vectors(self, width);
    ck_cpu_nest_write(nest, level + 1, level + 1);
    open_rows(self);
    ck_cpu_nest_write(nest, level + 2, nest->depth);
    ck_line(self->writer, "%s", step);
    close_loops(self, 2);
    ck_cpu_nest_release(nest);
}

/* ---- Along the summed axis */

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

static void write_run_of_steps(const thin_writer *self)
{
    const ck_cpu_product *product = &self->product;
    ck_cpu_nest nest;
    begin_run(self, &nest, product->block_columns);
    const char *sum = CK_CPU_SPELL(&nest, "%s[row][column]", self->sums);
    const char *a = product->instruction ? ck_cpu_run_bytes(&nest, product->a) : NULL;
    const char *b = a ? ck_cpu_run_bytes(&nest, product->b) : NULL;
    if (b) {
        ck_cpu_use_instruction(self->emitter, product->instruction);
        end_run(self, &nest, "BYTE_LANES",
                CK_CPU_SPELL(&nest, "%s = thin_%s(%s, %s, %s);", sum, product->instruction->name, a, b, sum));
        return;
    }
    const ck_node *term = product->b;
    const ck_node *factor = steady_factor(self, &term);
    const char *scale = factor ? ck_cpu_vector(&nest, factor) : NULL;
    if (factor) {
        sum = ck_fresh_name(self->writer, "run_sum");
        ck_line(self->writer, "f32v %s = SPLAT(f32, -0.0f);", sum);
    }
    a = widened_vector(self, &nest, product->a);
    b = widened_vector(self, &nest, term);
    end_run(self, &nest, "LANES", multiply_add(&nest, self->result->type, a, b, sum));
    if (factor)
        ck_line(self->writer, "%s",
                multiply_add(&nest, CK_F32, sum, scale, CK_CPU_SPELL(&nest, "%s[0][column]", self->sums)));
}

static void open_columns(const thin_writer *self, const char *block, int columns)
{
    ck_open(self->writer, "EACH_OF(column, %d)", columns);
    ck_line(self->writer, "const i64 %s = %s + column;", self->frame.places[self->product.column], block);
}

static void write_totals(const thin_writer *self, const char *block, int columns)
{
    const char *type = ck_cpu_suffix(self->result->type);
    const char *assign = self->node->op == CK_OP_ACCUMULATE ? "+=" : "=";
    const char *element = ck_cpu_element(&self->frame, self->result, self->result->axes);
    bool are_adjacent =
        self->result->inner_axis == self->product.column && columns == CK_CPU_MOST_THIN_COLUMNS;
    open_real_rows(self);
    ck_line(self->writer, "const %s_four totals = totals_%s(%s[row]);", type, type, self->sums);
    open_columns(self, block, are_adjacent ? 1 : columns);
    if (are_adjacent)
        ck_line(self->writer, "*(%s_four *)&%s %s totals;", type, element, assign);
    else
        ck_line(self->writer, "%s %s totals[column];", element, assign);
    close_loops(self, 2);
}

/* Takes as many blocks of this many columns as are left after `block`. */
static void write_column_blocks(const thin_writer *self, const char *block, int columns)
{
    ck_open(self->writer, "for (; %s + %d <= %s; %s += %d)", block, columns,
            count_of(self, self->product.column), block, columns);
    ck_line(self->writer, "%s %s[%d][%d] = {0};", ck_cpu_vector_type(&self->frame, self->result->type),
            self->sums, self->product.block_rows, CK_CPU_MOST_THIN_COLUMNS);
    open_runs(self);
    open_columns(self, block, columns);
    write_run_of_steps(self);
    close_loops(self, 2);
    write_totals(self, block, columns);
    ck_close(self->writer);
}

static void write_along_steps(thin_writer *self)
{
    self->row_block = open_blocks(self, self->product.row, self->product.block_rows);
    const char *block = ck_fresh_name(self->writer, "block");
    ck_line(self->writer, "i64 %s = 0;", block);
    write_column_blocks(self, block, self->product.block_columns);
    if (self->product.block_columns > 1)
        write_column_blocks(self, block, 1);
    ck_close(self->writer);
}

/* ---- Along the columns */

static const char *end_of_group(const thin_writer *self, const char *group)
{
    return CK_CPU_SPELL(&self->frame, "lesser(%s + %d, %s)", group, GROUPED_STEPS,
                        count_of(self, self->product.step));
}

static void write_along_columns(thin_writer *self)
{
    const ck_cpu_product *product = &self->product;
    const char *step = self->frame.places[product->step];
    const char *group = open_blocks(self, product->step, GROUPED_STEPS);
    open_runs(self);
    self->row_block = open_blocks(self, product->row, product->block_rows);
    ck_line(self->writer, "%s %s[%d][RUN / LANES] = {0};",
            ck_cpu_vector_type(&self->frame, self->result->type), self->sums, product->block_rows);
    ck_open(self->writer, "for (i64 %s = %s; %s < %s; %s++)", step, group, step, end_of_group(self, group),
            step);
    ck_cpu_nest nest;
    begin_run(self, &nest, GROUPED_STEPS);
    const char *sum = CK_CPU_SPELL(&nest, "%s[row][(%s) / LANES]", self->sums, ck_cpu_place_in_run(&nest));
    const char *a = ck_cpu_vector(&nest, product->a);
    end_run(self, &nest, "LANES",
            multiply_add(&nest, self->result->type, a, ck_cpu_vector(&nest, product->b), sum));
    ck_close(self->writer);

    open_real_rows(self);
    open_vectors(self, "LANES");
    ck_line(self->writer, "%s += %s;", ck_cpu_tile_vector(&self->frame, self->result), sum);
    close_loops(self, 5);
}

/* ---- Both */

static void write_rest(const thin_writer *self)
{
    const ck_cpu_product *product = &self->product;
    const char *suffix = ck_cpu_suffix(self->result->type);
    ck_open(self->writer, "if (%s < %s)", self->runs.end, count_of(self, self->runs.axis));
    ck_cpu_nest nest;
    ck_cpu_nest_begin(&nest, self->emitter, NULL, self->runs.axis);
    bool is_along_columns = self->runs.axis == product->column;
    if (is_along_columns) {
        nest.grouped_axis = product->step;
        nest.group_first = open_blocks(self, product->step, GROUPED_STEPS);
        nest.group_end = end_of_group(self, nest.group_first);
    }
    ck_cpu_nest_loop(&nest, self->result->axes);
    int level = nest.depth;
    ck_cpu_nest_loop(&nest, self->node->over);
    nest.vector_start = self->runs.end;
    const char *operands[2];
    for (int side = 0; side < 2; side++) {
        const char *vector = widened_vector(self, &nest, side ? product->b : product->a);
        operands[side] = CK_CPU_SPELL(&nest, "vtrim_%s(%s, %s, 0)", suffix, vector, ck_cpu_lanes_left(&nest));
    }
    const char *sum = ck_fresh_name(self->writer, "rest");
    ck_cpu_before(&nest, level, "%sv %s = {0};", suffix, sum);
    ck_cpu_before(&nest, nest.depth, "%s",
                  multiply_add(&nest, self->result->type, operands[0], operands[1], sum));
    if (is_along_columns) {
        ck_cpu_after(&nest, level, "%s += %s;", ck_cpu_tile_vector(&nest, self->result), sum);
    } else {
        ck_cpu_after(&nest, level, "EACH_DISTANCE %s += vpermute_%s(%s, LANE(i32) ^ distance);", sum, suffix,
                     sum);
        ck_cpu_after(&nest, level, "%s += %s[0];", ck_cpu_element(&nest, self->result, self->result->axes),
                     sum);
    }
    ck_cpu_nest_end(&nest);
    close_loops(self, 1 + is_along_columns);
}

void ck_cpu_write_thin_product(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_tile *result)
{
    ck_cpu_product product = ck_cpu_product_of(emitter->pass, &emitter->order, node);
    bool is_along_steps = product.form == CK_CPU_THIN_ALONG_STEPS;
    thin_writer self = {.emitter = emitter,
                        .writer = &emitter->writer,
                        .node = node,
                        .product = product,
                        .result = result,
                        .runs.axis = is_along_steps ? product.step : product.column,
                        .across = is_along_steps ? product.column : product.step,
                        .sums = ck_fresh_name(&emitter->writer, "sums")};
    ck_cpu_runs_add(emitter, &self.runs, product.b, NULL);
    ck_cpu_runs_add(emitter, &self.runs, product.a, NULL);
    ck_cpu_runs_find_end(emitter, &self.runs);

    ck_cpu_nest *frame = &self.frame;
    ck_axes rows = product.row == CK_CPU_NO_AXIS ? 0 : ck_axis_bit(product.row);
    ck_cpu_nest_begin(frame, emitter, NULL, self.runs.axis);
    ck_cpu_nest_loop(frame, result->axes & ~rows & ~ck_axis_bit(product.column));
    int outer_loops = frame->depth;
    ck_cpu_nest_loop(frame, ck_axis_bit(self.across));
    self.across_level = frame->depth;
    ck_cpu_nest_loop(frame, ck_axis_bit(self.runs.axis));
    ck_cpu_nest_loop(frame, rows);

    for (int loop = 0; loop < outer_loops; loop++)
        ck_cpu_open_loop(frame, frame->axes[loop]);
    if (is_along_steps)
        write_along_steps(&self);
    else
        write_along_columns(&self);
    close_loops(&self, outer_loops);
    write_rest(&self);
    ck_report_note(emitter->report, "instructions", "thin %s dot along %s", ck_spell_type(result->type),
                   emitter->pass->axes[self.runs.axis].name);
    ck_report_fast_path(emitter->report, CK_FAST_BLOCKED_DOT);
}
