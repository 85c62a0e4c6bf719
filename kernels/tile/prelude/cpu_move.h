// Streamed stores, gathers and transposes, over cpu.h.

// A wide tile may be stored as panels of this many columns, each `panel` elements after the last.
#define PANEL_COLUMNS 16
#define IN_PANELS(column, panel) ((u64)(column) / PANEL_COLUMNS * (panel) + (u64)(column) % PANEL_COLUMNS)

// ---- Streamed stores. They pass by the caches, which saves reading each line before it is overwritten.
// Other threads see them only after finish_streams.

#if HAS_AVX512 || HAS_AVX2
#define STREAM(T)                                                             \
    INLINE void vstream_##T(T *to, T##v x, i64 low, i64 high, bool is_large)  \
    {                                                                         \
        if (is_large && low <= 0 && high >= LANES && (u64)to % sizeof x == 0) \
            __asm__("vmovntps %1, %0" : "=m"(*(T##v *)to) : "x"(x));          \
        else                                                                  \
            vstore_##T(to, x, low, high);                                     \
    }
#define finish_streams() __asm__ volatile("sfence" ::: "memory")
#else
#define STREAM(T)                                                            \
    INLINE void vstream_##T(T *to, T##v x, i64 low, i64 high, bool is_large) \
    {                                                                        \
        vstore_##T(to, x, low, high);                                        \
    }
#define finish_streams()
#endif

STREAM(i16)
STREAM(u16)
STREAM(i32)
STREAM(u32)
STREAM(f32)

// ---- Stretched windows. Each lane takes row[start + its place], for places below LANES.

#define STRETCH(T)                                                                        \
    INLINE T##v vstretch_##T(const T *row, i64 start, i64 size, i32v places)              \
    {                                                                                     \
        if (LIKELY(start >= 0 && start <= size - LANES))                                  \
            return vpermute_##T(AT(T, row[start]), places);                               \
        const i64 low = window_low(start, LANES), high = window_high(start, LANES, size); \
        return vpermute_##T(vload_##T(row + start, low, high), places);                   \
    }

STRETCH(i8)
STRETCH(u8)
STRETCH(i16)
STRETCH(u16)
STRETCH(i32)
STRETCH(u32)
STRETCH(i64)
STRETCH(u64)
STRETCH(f32)
STRETCH(f64)

// ---- Gathers of 32-bit elements. Lanes that are not wanted read as zero. Resampling and small strides want
// elements that lie close together, and picking those out of whole registers is several times faster than
// fetching each. All that is read then lies between two wanted elements.

#if HAS_AVX512
INLINE i32v pick_from_32(const i32 *from, u32 readable, i32v places)
{
    const i32v low = (i32v)load_some_u32(from, readable);
    const i32v high = (i32v)load_some_u32(from + 16, readable >> 16);
#ifdef __clang__
    return __builtin_ia32_vpermi2vard512(low, places, high);
#else
    return __builtin_shuffle(low, high, places);
#endif
}

// `first` and `last` are the offsets of the outermost wanted lanes. The other lanes get anything.
INLINE i32v gather_between(const i32 *base, i32v offsets, u32 wanted, i32 first, i32 last)
{
    const i32v places = offsets - first;
    const u32 span = (u32)(last - first);
    if (span >= 64 || first > last || (lanes_where((u32v)places > span) & wanted))
        return __builtin_ia32_gathersiv16si((i32v){0}, base, offsets, wanted, 4);
    const u64 readable = (2ull << span) - 1;
    const i32v near = pick_from_32(base + first, (u32)readable, places);
    return span < 32
               ? near
               : vselect_i32(places < 32, near, pick_from_32(base + first + 32, readable >> 32, places));
}

INLINE i32v vgather(const void *base, i32v offsets, u32 wanted)
{
    if (LIKELY(wanted == 0xffff))
        return gather_between(base, offsets, 0xffff, offsets[0], offsets[LANES - 1]);
    if (!wanted)
        return (i32v){0};
    const i32 first = vpermute_i32(offsets, SPLAT(i32, __builtin_ctz(wanted)))[0];
    const i32 last = vpermute_i32(offsets, SPLAT(i32, 31 - __builtin_clz(wanted)))[0];
    return gather_between(base, offsets, wanted, first, last) &
           (SPLAT(i32, wanted) << (31 - LANE(i32)) >> 31);
}
#else
INLINE i32v vgather(const void *base, i32v offsets, u32 wanted)
{
    i32v result;
    if (!LIKELY(wanted == lanes_below(LANES))) {
        EACH_LANE result[lane] = wanted >> lane & 1 ? ((const i32 *)base)[offsets[lane]] : 0;
        return result;
    }
#if HAS_AVX2
    const i32v places = offsets - offsets[0];
    const i32v span = vpermute_i32(places, SPLAT(i32, LANES - 1));
    if (offsets[0] <= offsets[LANES - 1] && !lanes_where((places < 0) | (places > span) | (span >= LANES))) {
        const i32v *const from = (const i32v *)((const i32 *)base + offsets[0]);
        return vpermute_i32(__builtin_ia32_maskloadd256(from, LANE(i32) <= span), places);
    }
#endif
    UNROLLED EACH_LANE result[lane] = ((const i32 *)base)[offsets[lane]];
    return result;
}
#endif

// ---- Transposes

#if LANES == 16
#define ZIP_FROM(n) ZIP_4(n), ZIP_4(n + 4)
#elif LANES == 8
#define ZIP_FROM(n) ZIP_4(n)
#else
#define ZIP_FROM(n) ZIP_2(n)
#endif
#define ZIP_2(n) n, n + LANES, n + 1, n + 1 + LANES
#define ZIP_4(n) ZIP_2(n), ZIP_2(n + 2)

// Half of a and half of b, from lane n on, taken by turns.
#ifdef __clang__
#define ZIP(a, b, n) __builtin_shufflevector(a, b, ZIP_FROM(n))
#else
#define ZIP(a, b, n) __builtin_shuffle(a, b, (u32v){ZIP_FROM(n)})
#endif

// A zip rotates the bits of an element's row and lane, taken as one number, by one place.
static __attribute__((noinline, unused)) void transpose_block(u32v *block)
{
    u32v rows[LANES], zipped[LANES];
    UNROLLED EACH_LANE rows[lane] = block[lane];
    EACH_DISTANCE
    {
        UNROLLED for (int row = 0; row < LANES / 2; row++)
        {
            zipped[2 * row] = ZIP(rows[row], rows[row + LANES / 2], 0);
            zipped[2 * row + 1] = ZIP(rows[row], rows[row + LANES / 2], LANES / 2);
        }
        UNROLLED EACH_LANE rows[lane] = zipped[lane];
    }
    UNROLLED EACH_LANE block[lane] = rows[lane];
}

// to[column, row] = from[row, column], or zero if the source does not exist. Strides are in elements.
#define TRANSPOSE(U)                                                                                      \
    static __attribute__((noinline, unused)) void transpose_##U(void *to, i64 to_row, i64 to_panel,       \
                                                                const void *from, i64 from_row, i64 rows, \
                                                                i64 columns, bool exists)                 \
    {                                                                                                     \
        for (i64 row = 0; row < rows; row += LANES) {                                                     \
            for (i64 column = 0; column < columns; column += LANES) {                                     \
                const U *const source = (const U *)from + row * from_row + column;                        \
                U *const target = (U *)to + column * to_row + IN_PANELS(row, to_panel);                   \
                u32v block[LANES];                                                                        \
                for (i64 at = 0; at < LANES; at++) {                                                      \
                    const i64 high = exists && row + at < rows ? columns - column : 0;                    \
                    block[at] = CONVERT(u32, vload_##U(source + at * from_row, 0, high));                 \
                }                                                                                         \
                transpose_block(block);                                                                   \
                EACH_LANE_BELOW(columns - column)                                                         \
                vstore_##U(target + lane * to_row, CONVERT(U, block[lane]), 0, rows - row);               \
            }                                                                                             \
        }                                                                                                 \
    }

TRANSPOSE(u8)
TRANSPOSE(u16)
TRANSPOSE(u32)
