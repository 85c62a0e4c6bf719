// The dot instructions of codegen/processor.c, over cpu_dot.h and cpu_runs.h. Each takes *words*: 32 bits
// that hold two or four neighbouring places of the summed axis. Where the compiler may not use an
// instruction, a model in plain C stands in, so that any machine can test the code around it.

#ifndef HAS_X86
#define HAS_X86 (HAS_AVX512 || HAS_AVX2)
#define THREE_OPERANDS(text, constraint, Vector, a, b, c)                   \
    ({                                                                      \
        Vector sum = c;                                                     \
        __asm__(text : "+" constraint(sum) : constraint(a), constraint(b)); \
        sum;                                                                \
    })
#define X86_OPERANDS " %2, %1, %0"

// Adds the products of each lane's parts, which have the types A and B.
#define MODEL(Vector, A, B, a, b, c)                                 \
    ({                                                               \
        typedef A As __attribute__((vector_size(sizeof(Vector))));   \
        typedef B Bs __attribute__((vector_size(sizeof(Vector))));   \
        const As lefts = (As)(a);                                    \
        const Bs rights = (Bs)(b);                                   \
        Vector sum = c;                                              \
        for (int at = 0; at < (int)(sizeof lefts / sizeof(A)); at++) \
            sum[at * sizeof(A) / 4] += lefts[at] * rights[at];       \
        sum;                                                         \
    })

#if HAS_X86 && defined(__AVX512VNNI__) && defined(__AVX512VL__)
#define VPDPBUSD(Vector, a, b, c) THREE_OPERANDS("vpdpbusd" X86_OPERANDS, "v", Vector, a, b, c)
#elif HAS_AVX2 && defined(__AVXVNNI__)
#define VPDPBUSD(Vector, a, b, c) THREE_OPERANDS("%{vex%} vpdpbusd" X86_OPERANDS, "x", Vector, a, b, c)
#else
#define VPDPBUSD(Vector, a, b, c) MODEL(Vector, u8, i8, a, b, c)
#endif

#if HAS_X86
#define TWO_OPERANDS(mnemonic, Vector, a, b)                            \
    ({                                                                  \
        Vector result;                                                  \
        __asm__(mnemonic X86_OPERANDS : "=v"(result) : "v"(a), "v"(b)); \
        result;                                                         \
    })
// Each product is added at once. A compiler would put the additions off, and run out of registers.
#define VPMADDWD(Vector, a, b, c)                                                                       \
    ({                                                                                                  \
        Vector sum = c, pairs;                                                                          \
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(pairs) : "v"(a), "v"(b)); \
        sum;                                                                                            \
    })
#else
#define VPMADDWD(Vector, a, b, c) MODEL(Vector, i16, i16, a, b, c)
#endif

#if defined(__ARM_FEATURE_DOTPROD)
#define SDOT(Vector, a, b, c) THREE_OPERANDS("sdot %0.4s, %1.16b, %2.16b", "w", Vector, a, b, c)
#define UDOT(Vector, a, b, c) THREE_OPERANDS("udot %0.4s, %1.16b, %2.16b", "w", Vector, a, b, c)
#else
#define SDOT(Vector, a, b, c) MODEL(Vector, i8, i8, a, b, c)
#define UDOT(Vector, a, b, c) MODEL(Vector, u8, u8, a, b, c)
#endif

INLINE f32v vdpbf16ps(i32v a, i32v b, f32v c)
{
#if HAS_AVX512 && defined(__AVX512BF16__)
    return THREE_OPERANDS("vdpbf16ps" X86_OPERANDS, "v", f32v, a, b, c);
#else
    c = vmultiply_add((f32v)(a & ~0xffff), (f32v)(b & ~0xffff), c);
    return vmultiply_add((f32v)(a << 16), (f32v)(b << 16), c);
#endif
}

// ---- Blocked products. Both operands are first packed into words, with zeros after the last place. The left
// one's words are then `flip`ped, since vpdpbusd multiplies unsigned bytes by signed ones. What that adds to
// each row is what a row of zeros would get, and is taken off at the end.

#define TOP_BITS ((i32)0x80808080)

// The elements have the type T, and in a word the type Part, whose unsigned twin is U.
#define PACKING(T, Part, U)                                                                                \
    /* From lines whose places are adjacent. */                                                            \
    INLINE void pack_along_##T##_##Part(i32 *to, i64 to_line, const T *from, i64 from_line, i64 from_step, \
                                        i64 lines, i64 depth, i32 flip)                                    \
    {                                                                                                      \
        for (i64 line = 0; line < lines && depth > 0; line++, to += to_line, from += from_line) {          \
            Part *const parts = (Part *)to;                                                                \
            to[(depth - 1) * (i64)sizeof(Part) / 4] = flip;                                                \
            for (i64 k = 0; from_step == 1 && k < depth; k += LANES)                                       \
                AT(Part, parts[k]) = CONVERT(Part, vload_##T(from + k, 0, depth - k)) ^ (Part)flip;        \
            for (i64 k = 0; from_step != 1 && k < depth; k++)                                              \
                parts[k] = (Part)from[k * from_step] ^ (Part)flip;                                         \
        }                                                                                                  \
    }                                                                                                      \
    /* From adjacent lines, into adjacent words. */                                                        \
    INLINE void pack_across_##T##_##Part(i32 *to, i64 to_step, i64 to_panel, const T *from, i64 from_step, \
                                         i64 from_panel, i64 lines, i64 depth, i32 flip)                   \
    {                                                                                                      \
        const int places = 4 / sizeof(Part);                                                               \
        for (i64 line = 0; line < lines; line += LANES) {                                                  \
            const T *source = from + IN_PANELS(line, from_panel);                                          \
            i32 *target = to + IN_PANELS(line, to_panel);                                                  \
            for (i64 k = 0; k < depth; k += places, source += places * from_step, target += to_step) {     \
                i32v word = SPLAT(i32, flip);                                                              \
                EACH_OF(at, places)                                                                        \
                {                                                                                          \
                    const T##v part =                                                                      \
                        vload_##T(source + at * from_step, 0, k + at < depth ? lines - line : 0);          \
                    word ^= (CONVERT(i32, part) & (U)-1) << 8 * sizeof(Part) * at;                         \
                }                                                                                          \
                AT(i32, *target) = word;                                                                   \
            }                                                                                              \
        }                                                                                                  \
    }

PACKING(i8, i16, u16)
PACKING(u8, i16, u16)
PACKING(i8, i8, u8)
PACKING(u8, u8, u8)
PACKING(u16, u16, u16)

// `spare` has room for each row and each column of words, with one more word to each, and with all
// three counts rounded up to 16.
#define WORD_PRODUCT(name, T, Part, Sum, MULTIPLY_ADD, flip)                                                 \
    DOT_FUNCTIONS(words_##name, i32, Sum, MULTIPLY_ADD)                                                      \
    static __attribute__((noinline, unused)) void dot_##name(const product *given, i32 *spare)               \
    {                                                                                                        \
        product p = *given;                                                                                  \
        p.depth = (given->depth * (i64)sizeof(Part) + 3) / 4;                                                \
        p.b = spare;                                                                                         \
        p.b_step = PANEL_COLUMNS;                                                                            \
        p.b_panel = (p.depth + 1) * PANEL_COLUMNS;                                                           \
        i32 *const a = spare + (p.columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS * p.b_panel;                  \
        const i64 line = (p.depth + 15) & -16;                                                               \
        for (i64 column = 0; given->b_column && column < p.columns; column += PANEL_COLUMNS) {               \
            const i64 lines = lesser(p.columns - column, PANEL_COLUMNS);                                     \
            pack_along_##T##_##Part(a, line, (const T *)given->b + column * given->b_column,                 \
                                    given->b_column, 1, lines, given->depth, 0);                             \
            load_turned_u32(&(turned){spare + IN_PANELS(column, p.b_panel), 0, a, PANEL_COLUMNS, line, 1,    \
                                      &(walked_axis){p.depth, {p.b_step, 1}}});                              \
        }                                                                                                    \
        if (!given->b_column)                                                                                \
            pack_across_##T##_##Part(spare, p.b_step, p.b_panel, given->b, given->b_step, given->b_panel,    \
                                     p.columns, given->depth, 0);                                            \
        p.a = a;                                                                                             \
        if (given->a_row == 1 && given->a_step != 1) {                                                       \
            p.a_step = (p.rows + 15) & -16;                                                                  \
            pack_across_##T##_##Part(a, p.a_step, PANEL_COLUMNS, given->a, given->a_step, PANEL_COLUMNS,     \
                                     p.rows, given->depth, flip);                                            \
        } else {                                                                                             \
            p.a_row = line;                                                                                  \
            p.a_step = 1;                                                                                    \
            pack_along_##T##_##Part(a, p.a_row, given->a, given->a_row, given->a_step, p.rows, given->depth, \
                                    flip);                                                                   \
        }                                                                                                    \
        dot_words_##name(&p);                                                                                \
        for (i64 column = 0; flip && column < p.columns; column += LANES) {                                  \
            const i32 *const b = spare + IN_PANELS(column, p.b_panel);                                       \
            Sum##v excess = {0};                                                                             \
            for (i64 k = 0; k < p.depth; k++)                                                                \
                excess = MULTIPLY_ADD(SPLAT(i32, flip), AT(i32, b[k * p.b_step]), excess);                   \
            for (i64 row = 0; row < p.rows; row++)                                                           \
                AT(Sum, ((Sum *)p.c)[row * p.c_row + column]) -= excess;                                     \
        }                                                                                                    \
    }

#define BY_VPMADDWD(a, b, c) VPMADDWD(i32v, a, b, c)
#define BY_UNSIGNED_LEFT(a, b, c) VPDPBUSD(i32v, a, b, c)
#define BY_UNSIGNED_RIGHT(a, b, c) VPDPBUSD(i32v, b, a, c)
#define BY_SDOT(a, b, c) SDOT(i32v, a, b, c)
#define BY_UDOT(a, b, c) UDOT(i32v, a, b, c)

// A pass defines those that it calls, which saves every other the time to read them.
#define DEFINE_vpmaddwd_i8 WORD_PRODUCT(vpmaddwd_i8, i8, i16, i32, BY_VPMADDWD, 0)
#define DEFINE_vpmaddwd_u8 WORD_PRODUCT(vpmaddwd_u8, u8, i16, i32, BY_VPMADDWD, 0)
#define DEFINE_vpdpbusd_i8 WORD_PRODUCT(vpdpbusd_i8, i8, i8, i32, BY_UNSIGNED_LEFT, TOP_BITS)
#define DEFINE_vpdpbusd_u8 WORD_PRODUCT(vpdpbusd_u8, u8, u8, i32, BY_UNSIGNED_RIGHT, TOP_BITS)
#define DEFINE_sdot_i8 WORD_PRODUCT(sdot_i8, i8, i8, i32, BY_SDOT, 0)
#define DEFINE_udot_u8 WORD_PRODUCT(udot_u8, u8, u8, i32, BY_UDOT, 0)
#define DEFINE_vdpbf16ps_bf16 WORD_PRODUCT(vdpbf16ps_bf16, u16, u16, f32, vdpbf16ps, 0)

// ---- Thin products of signed bytes. A vector of them is no longer than a run, so with 16 lanes it has sums
// for only the first 8.

#if LANES == 4
#define BYTE_LANES 16
#else
#define BYTE_LANES 32
#endif

typedef i8 bytes __attribute__((vector_size(BYTE_LANES)));
typedef i16 byte_pairs __attribute__((vector_size(BYTE_LANES)));
typedef i32 byte_sums __attribute__((vector_size(BYTE_LANES)));

// Fields of 8 or 4 bits, from a place of a run on.
INLINE bytes vbytes(const void *run, int place, int bits, bool is_signed)
{
    bytes whole;
    if (bits == 8) {
        __builtin_memcpy(&whole, (const u8 *)run + place, sizeof whole);
        return whole;
    }
    typedef u8 packed __attribute__((vector_size(BYTE_LANES / 2), aligned(1)));
    const packed *codes = (const packed *)((const u8 *)run + place / 2);
#if HAS_X86
    byte_pairs pairs;
    __asm__("vpmovzxbw %1, %0" : "=v"(pairs) : "m"(*codes));
#else
    const byte_pairs pairs = __builtin_convertvector(*codes, byte_pairs);
#endif
    whole = (bytes)((pairs | pairs << 4) & 0x0f0f);
    if (!is_signed)
        return whole;
#if HAS_X86
#define NIBBLES 0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1
    return TWO_OPERANDS("vpshufb", bytes, ((bytes){NIBBLES, NIBBLES}), whole);
#else
    return (whole ^ 8) - 8;
#endif
}

// A move of half a register clears its other half. In C the halves would be joined on the stack, where a wide
// load waits for a narrower store.
INLINE i32v add_byte_sums(i32v sums, byte_sums more)
{
#if HAS_AVX512
    i32v widened;
    __asm__("vmovdqa32 %1, %t0" : "=v"(widened) : "v"(more));
    return sums + widened;
#else
    return sums + more;
#endif
}

INLINE i32v thin_sdot(bytes a, bytes b, i32v sums)
{
    return add_byte_sums(sums, SDOT(byte_sums, a, b, (byte_sums){0}));
}

// The second product is the same for every column.
INLINE i32v thin_vpdpbusd(bytes a, bytes b, i32v sums)
{
    const byte_sums flip = (byte_sums){0} + TOP_BITS;
    const byte_sums excess = VPDPBUSD(byte_sums, flip, a, (byte_sums){0});
    return add_byte_sums(sums, VPDPBUSD(byte_sums, (byte_sums)b ^ flip, a, -excess));
}

INLINE i32v thin_vpmaddwd(bytes a, bytes b, i32v sums)
{
    const byte_pairs left = (byte_pairs)a, right = (byte_pairs)b;
    const byte_sums odd = VPMADDWD(byte_sums, left >> 8, right >> 8, (byte_sums){0});
    return add_byte_sums(sums, VPMADDWD(byte_sums, left << 8 >> 8, right << 8 >> 8, odd));
}

// b gives its sign to a, which is above -128. Two products then come to at most 2 * 128 * 127, which an i16
// holds.
INLINE i32v thin_vpmaddubsw(bytes a, bytes b, i32v sums)
{
#if HAS_X86
    typedef char chars __attribute__((vector_size(BYTE_LANES)));
    const chars sizes = __builtin_ia32_psignb256((chars)b, (chars)b);
    const byte_pairs pairs = __builtin_ia32_pmaddubsw256(sizes, __builtin_ia32_psignb256((chars)a, (chars)b));
    return add_byte_sums(sums, __builtin_ia32_pmaddwd256(pairs, (byte_pairs){0} + 1));
#else
    const bytes is_negative = b < 0;
    return add_byte_sums(sums, MODEL(byte_sums, u8, i8, (b ^ is_negative) - is_negative,
                                     (a ^ is_negative) - is_negative, (byte_sums){0}));
#endif
}
#endif
