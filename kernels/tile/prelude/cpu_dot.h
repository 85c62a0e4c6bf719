// Matrix products, over cpu_math.h and cpu_move.h:
//
//     c[row, column] (+)= sum over k of a[row, k] * b[k, column]
//
// A block of 6 rows of c stays in registers while k runs. Each step loads one row of b as vectors and repeats
// six elements of a across a register, so a may have any strides and is often read where it lies in its
// tensor. The columns of c are adjacent, and so are those of b within a panel, which lets a wide tile be read
// straight through. Both may be touched up to the next multiple of 16 columns.

#define BLOCK_ROWS 6
#if HAS_AVX512 || defined(__aarch64__)
#define BLOCK_REGISTERS 4 // of 32
#else
#define BLOCK_REGISTERS 2 // of 16
#endif

// Strides are in elements.
typedef struct {
    i64 rows, columns, depth;
    const void *a;
    i64 a_row, a_step;
    const void *b;
    i64 b_step, b_panel;
    i64 b_column; // not 0 for a b whose steps are adjacent, which only cpu_words.h takes
    void *c;
    i64 c_row;
    bool accumulates;
} product;

// What stands in for a tile that lies outside its tensor, with strides of 0.
static const u64 zero_element __attribute__((unused)) = 0;

#define MULTIPLY_ADD_INTEGERS(a, b, c) ((a) * (b) + (c))
#define REGISTER_ELEMENTS(T) ((i64)(LANES * 4 / sizeof(T)))

// Subtracting zero repeats an element, and unlike adding zero is known to change nothing.
#define DOT_FUNCTIONS(name, T, Sum, MULTIPLY_ADD)                                                         \
    typedef T name##_operand __attribute__((vector_size(LANES * 4)));                                     \
    typedef Sum name##_sums __attribute__((vector_size(LANES * 4)));                                      \
    INLINE void dot_block_##name(const product *p, i64 row, i64 column, int rows, int registers)          \
    {                                                                                                     \
        const name##_operand zero = {0};                                                                  \
        /* A last odd row is done twice over. */                                                          \
        const bool is_single = rows == 2 && row + 1 == p->rows;                                           \
        const i64 a_row = is_single ? 0 : p->a_row, c_row = is_single ? 0 : p->c_row;                     \
        const i64 a_step = p->a_step, b_step = p->b_step;                                                 \
        const T *a = (const T *)p->a + row * p->a_row;                                                    \
        const T *b = (const T *)p->b + IN_PANELS(column, p->b_panel);                                     \
        Sum *const c = (Sum *)p->c + row * p->c_row + column;                                             \
        name##_sums sums[BLOCK_ROWS][BLOCK_REGISTERS];                                                    \
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < registers; v++) sums[r][v] = \
            (name##_sums){0};                                                                             \
        for (i64 left = p->depth; left > 0; left--, a += a_step, b += b_step) {                           \
            name##_operand across[BLOCK_REGISTERS];                                                       \
            UNROLLED for (int v = 0; v < registers; v++) across[v] =                                      \
                *(const name##_operand *)(b + IN_PANELS(v * REGISTER_ELEMENTS(T), p->b_panel));           \
            UNROLLED for (int r = 0; r < rows; r++)                                                       \
            {                                                                                             \
                const name##_operand repeated = a[r * a_row] - zero;                                      \
                UNROLLED for (int v = 0; v < registers; v++) sums[r][v] =                                 \
                    MULTIPLY_ADD(repeated, across[v], sums[r][v]);                                        \
            }                                                                                             \
        }                                                                                                 \
        if (p->accumulates) {                                                                             \
            UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < registers; v++)          \
                sums[r][v] += ((name##_sums *)(c + r * c_row))[v];                                        \
        }                                                                                                 \
        UNROLLED for (int r = 0; r < rows; r++)                                                           \
            UNROLLED for (int v = 0; v < registers; v++)((name##_sums *)(c + r * c_row))[v] = sums[r][v]; \
    }                                                                                                     \
    INLINE void dot_rows_##name(const product *p, i64 row, int rows)                                      \
    {                                                                                                     \
        const i64 width = REGISTER_ELEMENTS(T);                                                           \
        i64 column = 0;                                                                                   \
        for (; p->columns - column > (BLOCK_REGISTERS - 1) * width; column += BLOCK_REGISTERS * width)    \
            dot_block_##name(p, row, column, rows, BLOCK_REGISTERS);                                      \
        if (BLOCK_REGISTERS > 2 && rows == BLOCK_ROWS && p->columns - column > width) {                   \
            dot_block_##name(p, row, column, rows, 2);                                                    \
            column += 2 * width;                                                                          \
        }                                                                                                 \
        for (; column < p->columns; column += width)                                                      \
            dot_block_##name(p, row, column, rows, 1);                                                    \
    }                                                                                                     \
    static __attribute__((noinline, unused)) void dot_##name(const product *given)                        \
    {                                                                                                     \
        const product p = *given;                                                                         \
        i64 row = 0;                                                                                      \
        for (; row + BLOCK_ROWS <= p.rows; row += BLOCK_ROWS)                                             \
            dot_rows_##name(&p, row, BLOCK_ROWS);                                                         \
        for (; row < p.rows; row += 2)                                                                    \
            dot_rows_##name(&p, row, 2);                                                                  \
    }

DOT_FUNCTIONS(f32, f32, f32, MULTIPLY_ADD_F32)
DOT_FUNCTIONS(f64, f64, f64, MULTIPLY_ADD_F64)
DOT_FUNCTIONS(i32, i32, i32, MULTIPLY_ADD_INTEGERS)
