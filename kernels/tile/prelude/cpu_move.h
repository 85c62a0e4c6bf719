// Streamed stores, gathers and transposes, over cpu.h.

// A wide tile may be stored as panels of this many columns, each `panel` elements after the last.
#define PANEL_COLUMNS 16
#define IN_PANELS(column, panel) ((u64)(column) / PANEL_COLUMNS * (panel) + (u64)(column) % PANEL_COLUMNS)

// What stands in for a row that lies outside its tensor, and is read from `start` on.
static const u64 zero_row[4096 / sizeof(u64)] __attribute__((unused, aligned(64)));
#define ZERO_ROW(T, start) ((const T *)((u64)zero_row - (u64)(start) * sizeof(T)))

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

#define STORES_AHEAD_BYTES 2048

INLINE void fetch_to_store(const void *to, bool is_streamed)
{
    if (!is_streamed)
        __builtin_prefetch((const char *)to + STORES_AHEAD_BYTES, 1);
}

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

// ---- Bytes at even spaces. With 3 to 5 between them, each four lanes are picked out of one load of 16
// bytes. The last load ends at the last lane's byte, so that nothing past it is read.

#define FOURS (LANES / 4)
typedef char sixteen_bytes __attribute__((vector_size(16), aligned(1)));

typedef struct {
    i64 stride;
    bool is_short;
    sixteen_bytes picks[FOURS];
} spacing;

INLINE i64 start_of_four(int four, i64 stride)
{
    return four < FOURS - 1 ? 4 * four * stride : (LANES - 1) * stride - 15;
}

INLINE spacing spacing_of(i64 stride)
{
    spacing found = {stride, stride >= 3 && stride <= 5};
    const sixteen_bytes lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    UNROLLED for (int four = 0; four < FOURS; four++) found.picks[four] =
        (lanes * (char)stride - (char)start_of_four(four, stride)) |
        (sixteen_bytes)((lanes & 12) != (char)(4 * four));
    return found;
}

INLINE u8v vload_spaced(const void *first, spacing how, i64 low, i64 high)
{
    const u8 *const from = first;
    u8v x = {0};
#if HAS_AVX512 || HAS_AVX2
    if (LIKELY(how.is_short && low <= 0 && high >= LANES)) {
        union {
            sixteen_bytes bytes;
            u8v vector;
        } picked = {{0}};
        UNROLLED for (int four = 0; four < FOURS; four++) picked.bytes |= __builtin_ia32_pshufb128(
            *(const sixteen_bytes *)(from + start_of_four(four, how.stride)), how.picks[four]);
        return picked.vector;
    }
#endif
    EACH_LANE_BELOW(high) x[lane] = lane >= low ? from[lane * how.stride] : 0;
    return x;
}

// ---- Lanes of two vectors, by constant numbers

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (u32v){__VA_ARGS__})
#endif

#if LANES == 16
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#elif LANES == 8
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#else
#define EVEN_LANES 0, 2, 4, 6
#endif

// Of elements of 32 bits. It reads two whole vectors.
INLINE u32v vevery_other(const void *from)
{
    const u32 *const elements = from;
    return PICK(AT(u32, elements[0]), AT(u32, elements[LANES]), EVEN_LANES);
}

// ---- Walks. One goes through all the places of some axes, the first the fastest, and keeps an offset into
// each of two arrays.

#define MOST_WALKED_AXES 8

typedef struct {
    i64 count;
    i64 strides[2];
} walked_axis;

typedef struct {
    const walked_axis *axes;
    int axis_count;
    i64 left;
    i64 places[MOST_WALKED_AXES];
    i64 offsets[2];
} walk;

INLINE walk start_walk(const walked_axis *axes, int axis_count)
{
    walk along = {axes, axis_count, 1};
    for (int at = 0; at < axis_count; at++)
        along.left *= axes[at].count > 0 ? axes[at].count : 0;
    return along;
}

// Lists the offsets of the next places. The second list may be left out.
static __attribute__((noinline, unused)) void walk_on(walk *along, i64 count, i64 *firsts, i64 *seconds)
{
    const walked_axis *const axes = along->axes;
    along->left -= count;
    for (i64 listed = 0, stretch; listed < count; listed += stretch) {
        const i64 first = along->offsets[0], first_stride = axes->strides[0];
        const i64 second = along->offsets[1], second_stride = axes->strides[1];
        stretch = lesser(axes->count - along->places[0], count - listed);
        for (i64 at = 0; at < stretch; at++)
            firsts[listed + at] = first + at * first_stride;
        for (i64 at = 0; seconds && at < stretch; at++)
            seconds[listed + at] = second + at * second_stride;
        for (i64 at = 0, moved = stretch; at < along->axis_count; at++, moved = 1) {
            const bool wraps = along->places[at] + moved == axes[at].count;
            const i64 change = wraps ? -along->places[at] : moved;
            along->places[at] += change;
            along->offsets[0] += change * axes[at].strides[0];
            along->offsets[1] += change * axes[at].strides[1];
            if (!wraps)
                break;
        }
    }
}

// How many of a walk's places at a time are adjacent in its second array.
INLINE i64 adjacent_places(const walked_axis *axes, int axis_count)
{
    i64 run = 1;
    for (int at = 0; at < axis_count && (axes[at].strides[1] == run || axes[at].count == 1); at++)
        run *= axes[at].count;
    return run;
}

// ---- Transposes

#if LANES == 16
#define ZIP_FROM(n) ZIP_4(n), ZIP_4(n + 4)
#else
#define ZIP_FROM(n) ZIP_2(n)
#endif
#define ZIP_2(n) n, n + LANES, n + 1, n + 1 + LANES
#define ZIP_4(n) ZIP_2(n), ZIP_2(n + 2)

#if LANES == 8
// AVX2 moves lanes cheaply only within each half of a register, so the halves change places last.
INLINE void transpose_block(u32v *rows)
{
    u32v pairs[LANES], fours[LANES];
    UNROLLED for (int row = 0; row < LANES; row += 2)
    {
        pairs[row] = PICK(rows[row], rows[row + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[row + 1] = PICK(rows[row], rows[row + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    UNROLLED for (int row = 0; row < LANES; row += 2)
    {
        const int from = (row & 4) + (row & 2) / 2;
        fours[row] = PICK(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        fours[row + 1] = PICK(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLLED for (int row = 0; row < LANES / 2; row++)
    {
        rows[row] = PICK(fours[row], fours[row + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        rows[row + 4] = PICK(fours[row], fours[row + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}
#else
// A zip takes half of a and half of b by turns. It rotates the bits of an element's row and lane, taken as
// one number, by one place.
INLINE void transpose_block(u32v *rows)
{
    u32v zipped[LANES];
    EACH_DISTANCE
    {
        UNROLLED for (int row = 0; row < LANES / 2; row++)
        {
            zipped[2 * row] = PICK(rows[row], rows[row + LANES / 2], ZIP_FROM(0));
            zipped[2 * row + 1] = PICK(rows[row], rows[row + LANES / 2], ZIP_FROM(LANES / 2));
        }
        UNROLLED EACH_LANE rows[lane] = zipped[lane];
    }
}
#endif

static __attribute__((noinline, unused)) void transpose_cut_block(u32v *rows)
{
    transpose_block(rows);
}

// A tile beside a part of a tensor. The tile's rows are adjacent, and may be touched up to the next multiple
// of LANES. The first axis of its columns is adjacent in the tensor.
typedef struct {
    void *tile;
    i64 panel;
    void *tensor;
    i64 rows, tensor_row;
    int axis_count;
    const walked_axis *columns; // with the tile's strides, and then the tensor's
} turned;

#define MOST_TURNED_COLUMNS 512

// Columns go on from one axis to the next for as long as they stay adjacent, as a 3 x 3 filter's do. A last
// block overlaps the one before, since that is cheaper than a mask.
#define TRANSPOSE(U)                                                                                      \
    INLINE void turn_block_##U(U *tile, const i64 *places, U *tensor, i64 row, bool loads)                \
    {                                                                                                     \
        u32v block[LANES];                                                                                \
        UNROLLED EACH_LANE block[lane] =                                                                  \
            CONVERT(u32, AT(U, *(loads ? tensor + lane * row : tile + places[lane])));                    \
        transpose_block(block);                                                                           \
        UNROLLED EACH_LANE AT(U, *(loads ? tile + places[lane] : tensor + lane * row)) =                  \
            CONVERT(U, block[lane]);                                                                      \
    }                                                                                                     \
    INLINE void turn_cut_block_##U(U *tile, const i64 *places, U *tensor, i64 row, i64 rows, i64 columns, \
                                   bool loads)                                                            \
    {                                                                                                     \
        u32v block[LANES];                                                                                \
        EACH_LANE block[lane] = CONVERT(                                                                  \
            u32, vload_##U(loads ? tensor + lane * row : tile + places[lesser(lane, columns - 1)], 0,     \
                           !loads        ? LANES                                                          \
                           : lane < rows ? columns                                                        \
                                         : 0));                                                           \
        transpose_cut_block(block);                                                                       \
        EACH_LANE_BELOW(loads ? columns : rows)                                                           \
        vstore_##U(loads ? tile + places[lane] : tensor + lane * row, CONVERT(U, block[lane]), 0,         \
                   loads ? LANES : columns);                                                              \
    }                                                                                                     \
    INLINE void turn_##U(const turned *part, bool loads)                                                  \
    {                                                                                                     \
        const i64 tensor_row = part->tensor_row, run = adjacent_places(part->columns, part->axis_count);  \
        walk along = start_walk(part->columns, part->axis_count);                                         \
        i64 places[MOST_TURNED_COLUMNS];                                                                  \
        for (i64 done = 0, columns; along.left > 0; done += columns) {                                    \
            U *const first = (U *)part->tensor + along.offsets[1];                                        \
            columns = lesser(run - done % run, MOST_TURNED_COLUMNS);                                      \
            walk_on(&along, columns, places, 0);                                                          \
            for (i64 row = 0; row < part->rows; row += LANES) {                                           \
                U *const tile = (U *)part->tile + IN_PANELS(row, part->panel);                            \
                for (i64 next = 0; next < columns; next += LANES) {                                       \
                    const i64 column = columns < LANES ? 0 : lesser(next, columns - LANES);               \
                    U *const tensor = first + row * tensor_row + column;                                  \
                    if (LIKELY(columns >= LANES && row + LANES <= part->rows))                            \
                        turn_block_##U(tile, places + column, tensor, tensor_row, loads);                 \
                    else                                                                                  \
                        turn_cut_block_##U(tile, places + column, tensor, tensor_row, part->rows - row,   \
                                           columns - column, loads);                                      \
                }                                                                                         \
            }                                                                                             \
        }                                                                                                 \
    }                                                                                                     \
    static __attribute__((noinline, unused)) void load_turned_##U(const turned *part)                     \
    {                                                                                                     \
        turn_##U(part, true);                                                                             \
    }                                                                                                     \
    static __attribute__((noinline, unused)) void store_turned_##U(const turned *part)                    \
    {                                                                                                     \
        turn_##U(part, false);                                                                            \
    }

TRANSPOSE(u8)
TRANSPOSE(u16)
TRANSPOSE(u32)
