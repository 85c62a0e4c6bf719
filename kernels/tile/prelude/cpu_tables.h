// Products of f32 whose rows and steps each run over several axes; over cpu_dot.h, whose blocks they have:
//
//     c[row, column] (+)= sum over k of a[row_in_a[row] + step_in_a[k]] * b[step_in_b[k] + column]
//
// So a convolution reads each patch where it lies, and a block's six rows may be any six pixels. A block of
// columns goes down all the rows while its part of b stays in the cache.

#ifndef MOST_TABLED
#define MOST_TABLED 1020 // rows or steps at a time: a multiple of BLOCK_ROWS
#define FEWER_ROWS 4     // a block of fewer would wait for its sums

#define LINE_BYTES 64
#define STEPS_FOR_A_LINE 4 // which is about as fast as one core gets lines from memory
#define MOST_LINES_AHEAD 4096

// Lines of memory to fetch on the way.
typedef struct {
    i64 count, fetched;
    const char *lines[MOST_LINES_AHEAD + MOST_TABLED / STEPS_FOR_A_LINE + 1]; // a last block reads on
} lines_ahead;

// Adds those of a box in a tensor, whose strides come first in its axes.
static __attribute__((noinline, unused)) void
list_lines(lines_ahead *ahead, const void *corner, i64 element_bytes, int axis_count, const walked_axis *axes)
{
    i64 run = axes[0].count * axes[0].strides[0];
    int outer = 1;
    for (; outer < axis_count && axes[outer].strides[0] >= 0 &&
           (axes[outer].strides[0] <= run + LINE_BYTES / element_bytes || axes[outer].count == 1);
         outer++)
        run += (axes[outer].count - 1) * axes[outer].strides[0];
    const walked_axis single = {1};
    walk along = outer < axis_count ? start_walk(axes + outer, axis_count - outer) : start_walk(&single, 1);
    i64 starts[64], count = ahead->count;
    while (along.left > 0 && count < MOST_LINES_AHEAD) {
        const i64 runs = lesser(along.left, 64);
        walk_on(&along, runs, starts, 0);
        for (i64 at = 0; at < runs; at++) {
            const u64 start = (u64)corner + starts[at] * element_bytes, end = start + run * element_bytes;
            for (u64 line = start & -LINE_BYTES; line < end && count < MOST_LINES_AHEAD; line += LINE_BYTES)
                ahead->lines[count++] = (const char *)line;
        }
    }
    ahead->count = count;
}

typedef struct {
    const f32 *a, *b;
    f32 *c;
    walk rows;  // through a and c
    walk steps; // through a and b
    i64 columns, b_panel;
    bool accumulates;
    lines_ahead *ahead;
} tabled_product;

typedef struct {
    i64 count;
    i64 in_a[MOST_TABLED], in_other[MOST_TABLED];
} offset_table;

INLINE void fill_table(offset_table *table, walk *along)
{
    table->count = lesser(along->left, MOST_TABLED);
    walk_on(along, table->count, table->in_a, table->in_other);
}

// The addresses are kept from the compiler, which would otherwise add them up anew in each step.
#define AS_IT_IS(address) __asm__("" : "+r"(address))

// Each sum keeps its register. GCC otherwise renames them in an unrolled loop, and runs out.
#if HAS_AVX2
#define MULTIPLY_ADD_IN_PLACE(a, b, sum) \
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define MULTIPLY_ADD_IN_PLACE(a, b, sum) sum = vmultiply_add(a, b, sum)
#endif

INLINE void tabled_step(f32v sums[][BLOCK_REGISTERS], const f32 *const *a, const f32 *b, i64 b_panel,
                        const i64 *step, int height, int registers)
{
    const i64 in_a = step[0], in_b = step[MOST_TABLED];
    f32v across[BLOCK_REGISTERS];
    UNROLLED for (int v = 0; v < registers; v++) across[v] =
        AT(f32, (b + IN_PANELS(v * LANES, b_panel))[in_b]);
    UNROLLED for (int r = 0; r < height; r++)
    {
        const f32v repeated = SPLAT(f32, a[r][in_a]);
        UNROLLED for (int v = 0; v < registers; v++) MULTIPLY_ADD_IN_PLACE(repeated, across[v], sums[r][v]);
    }
}

// Rows past the last repeat it.
INLINE void tabled_block(const tabled_product *p, const offset_table *rows, const offset_table *steps,
                         i64 row, i64 column, bool accumulates, int height, int registers)
{
    const f32 *b = p->b + IN_PANELS(column, p->b_panel);
    const i64 b_panel = p->b_panel;
    const f32 *a[BLOCK_ROWS];
    f32v sums[BLOCK_ROWS][BLOCK_REGISTERS];
    AS_IT_IS(b);
    UNROLLED for (int r = 0; r < height; r++)
    {
        a[r] = p->a + rows->in_a[row + r];
        AS_IT_IS(a[r]);
        UNROLLED for (int v = 0; v < registers; v++) sums[r][v] = (f32v){0};
    }
    const i64 *step = steps->in_a, *const end = step + steps->count;
    if (height == BLOCK_ROWS && registers == BLOCK_REGISTERS) {
        lines_ahead *const ahead = p->ahead;
        const i64 rounds = (u64)steps->count / STEPS_FOR_A_LINE, fetches = ahead->fetched < ahead->count;
        const char *const *line = ahead->lines + ahead->fetched;
        ahead->fetched += fetches * rounds;
        for (const i64 *const last = step + rounds * STEPS_FOR_A_LINE; step < last;
             step += STEPS_FOR_A_LINE) {
            __builtin_prefetch(*line, 0, 2);
            line += fetches;
            UNROLLED for (int at = 0; at < STEPS_FOR_A_LINE; at++)
                tabled_step(sums, a, b, b_panel, step + at, height, registers);
        }
    }
    for (; step < end; step++)
        tabled_step(sums, a, b, b_panel, step, height, registers);

    f32 *c[BLOCK_ROWS];
    UNROLLED for (int r = 0; r < height; r++) c[r] = p->c + column + rows->in_other[row + r];
    if (accumulates) {
        UNROLLED for (int r = 0; r < height; r++) UNROLLED for (int v = 0; v < registers; v++) sums[r][v] +=
            AT(f32, c[r][v * LANES]);
    }
    UNROLLED for (int r = 0; r < height; r++) UNROLLED for (int v = 0; v < registers; v++)
        AT(f32, c[r][v * LANES]) = sums[r][v];
}

INLINE void tabled_columns(const tabled_product *p, const offset_table *rows, const offset_table *steps,
                           i64 column, bool accumulates, int registers)
{
    i64 row = 0;
    for (; rows->count - row > FEWER_ROWS; row += BLOCK_ROWS)
        tabled_block(p, rows, steps, row, column, accumulates, BLOCK_ROWS, registers);
    if (row < rows->count)
        tabled_block(p, rows, steps, row, column, accumulates, FEWER_ROWS, registers);
}

static __attribute__((noinline)) void dot_by_tables(const tabled_product *given)
{
    const tabled_product p = *given;
    offset_table rows, steps;
    for (i64 spare = 0; spare <= MOST_TABLED / STEPS_FOR_A_LINE; spare++)
        p.ahead->lines[p.ahead->count + spare] = (const char *)p.c;
    for (walk down = p.rows; down.left > 0;) {
        fill_table(&rows, &down);
        for (i64 spare = rows.count; spare % BLOCK_ROWS != 0; spare++) {
            rows.in_a[spare] = rows.in_a[rows.count - 1];
            rows.in_other[spare] = rows.in_other[rows.count - 1];
        }
        walk deeper = p.steps;
        bool accumulates = p.accumulates;
        do {
            fill_table(&steps, &deeper);
            i64 column = 0;
            for (; p.columns - column > (BLOCK_REGISTERS - 1) * LANES; column += BLOCK_REGISTERS * LANES)
                tabled_columns(&p, &rows, &steps, column, accumulates, BLOCK_REGISTERS);
            for (; BLOCK_REGISTERS > 2 && p.columns - column > LANES; column += 2 * LANES)
                tabled_columns(&p, &rows, &steps, column, accumulates, 2);
            if (column < p.columns)
                tabled_columns(&p, &rows, &steps, column, accumulates, 1);
            accumulates = true;
        } while (deeper.left > 0);
    }
}
#endif
