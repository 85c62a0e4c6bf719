// Products of f32 whose rows and steps each run over several axes; over cpu_dot.h, whose blocks they have:
//
//     c[row, column] (+)= sum over k of a[row_in_a[row] + step_in_a[k]] * b[step_in_b[k] + column]
//
// So a convolution reads each patch where it lies, and a block's six rows may be any six pixels. A block of
// columns goes down all the rows while its part of b stays in the cache.

#ifndef MOST_TABLED
#define MOST_TABLED 1020 // rows or steps at a time: a multiple of BLOCK_ROWS
#define FEWER_ROWS 4     // a block of fewer would wait for its sums

#define STEPS_FOR_A_LINE 4 // which is about as fast as one core gets lines from memory
#define STEPS_AT_ONCE 320  // at most, so that a block of columns of b fits the first cache

typedef struct {
    const f32 *a, *b;
    f32 *c;
    walk rows;  // through a and c
    walk steps; // through a and b
    i64 columns, b_panel;
    bool accumulates;
    lines_ahead *ahead;
} tabled_product;

// Offsets in a are in bytes, which saves a shift in each step.
typedef struct {
    i64 count;
    i64 in_a[MOST_TABLED], in_other[MOST_TABLED];
    bool is_straight; // each step takes the next row of b's panel
} offset_table;

INLINE void fill_table(offset_table *table, walk *along, i64 most)
{
    table->count = lesser(along->left, most);
    walk_on(along, table->count, table->in_a, table->in_other);
    i64 bends = 0;
    for (i64 at = 0; at < table->count; at++) {
        table->in_a[at] *= sizeof(f32);
        bends |= table->in_other[at] - table->in_other[0] - at * PANEL_COLUMNS;
    }
    table->is_straight = !bends;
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

INLINE void tabled_step(f32v sums[][BLOCK_REGISTERS], const char *const *a, i64 in_a, const f32 *b,
                        i64 b_panel, int height, int registers)
{
    f32v across[BLOCK_REGISTERS];
    UNROLLED for (int v = 0; v < registers; v++) across[v] = AT(f32, b[IN_PANELS(v * LANES, b_panel)]);
    UNROLLED for (int r = 0; r < height; r++)
    {
        const f32v repeated = SPLAT(f32, *(const f32 *)(a[r] + in_a));
        UNROLLED for (int v = 0; v < registers; v++) MULTIPLY_ADD_IN_PLACE(repeated, across[v], sums[r][v]);
    }
}

// Rows past the last repeat it.
INLINE void tabled_block(const tabled_product *p, const offset_table *rows, const offset_table *steps,
                         fetcher *ahead, i64 row, i64 column, bool accumulates, int height, int registers)
{
    const f32 *b = p->b + IN_PANELS(column, p->b_panel);
    const i64 b_panel = p->b_panel;
    const char *a[BLOCK_ROWS];
    f32v sums[BLOCK_ROWS][BLOCK_REGISTERS];
    UNROLLED for (int r = 0; r < height; r++)
    {
        a[r] = (const char *)p->a + rows->in_a[row + r];
        AS_IT_IS(a[r]);
        UNROLLED for (int v = 0; v < registers; v++) sums[r][v] = (f32v){0};
    }
    const i64 *step = steps->in_a, *const end = step + steps->count;
    if (registers == BLOCK_REGISTERS && steps->is_straight) {
        const f32 *b_row = b + steps->in_other[0];
        for (const i64 *const last = step + (steps->count & -STEPS_FOR_A_LINE); step < last;
             step += STEPS_FOR_A_LINE, b_row += STEPS_FOR_A_LINE * PANEL_COLUMNS) {
            AS_IT_IS(b_row);
            fetch_on(ahead, 1);
            UNROLLED for (int at = 0; at < STEPS_FOR_A_LINE; at++)
                tabled_step(sums, a, step[at], b_row + at * PANEL_COLUMNS, b_panel, height, registers);
        }
    }
    for (; step < end; step++)
        tabled_step(sums, a, *step, b + step[MOST_TABLED], b_panel, height, registers);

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
                           fetcher *ahead, i64 column, bool accumulates, int registers)
{
    i64 row = 0;
    for (; rows->count - row > FEWER_ROWS; row += BLOCK_ROWS)
        tabled_block(p, rows, steps, ahead, row, column, accumulates, BLOCK_ROWS, registers);
    if (row < rows->count)
        tabled_block(p, rows, steps, ahead, row, column, accumulates, FEWER_ROWS, registers);
}

static __attribute__((noinline)) void dot_by_tables(const tabled_product *given)
{
    const tabled_product p = *given;
    offset_table rows, steps;
    const i64 blocks = p.rows.left / BLOCK_ROWS * (p.columns / (BLOCK_REGISTERS * LANES));
    fetcher ahead = start_fetching(p.ahead, blocks * (p.steps.left / STEPS_FOR_A_LINE));
    for (walk down = p.rows; down.left > 0;) {
        fill_table(&rows, &down, MOST_TABLED);
        for (i64 spare = rows.count; spare % BLOCK_ROWS != 0; spare++) {
            rows.in_a[spare] = rows.in_a[rows.count - 1];
            rows.in_other[spare] = rows.in_other[rows.count - 1];
        }
        walk deeper = p.steps;
        bool accumulates = p.accumulates;
        do {
            fill_table(&steps, &deeper, tiles_in(deeper.left, tiles_in(deeper.left, STEPS_AT_ONCE)));
            i64 column = 0;
            for (; p.columns - column > (BLOCK_REGISTERS - 1) * LANES; column += BLOCK_REGISTERS * LANES)
                tabled_columns(&p, &rows, &steps, &ahead, column, accumulates, BLOCK_REGISTERS);
            for (; BLOCK_REGISTERS > 2 && p.columns - column > LANES; column += 2 * LANES)
                tabled_columns(&p, &rows, &steps, &ahead, column, accumulates, 2);
            if (column < p.columns)
                tabled_columns(&p, &rows, &steps, &ahead, column, accumulates, 1);
            accumulates = true;
        } while (deeper.left > 0);
    }
}
#endif
