// Runs of 32 places, and the thin products that are made of them; over cpu.h. Nothing here tests a bound, and
// nothing reads outside its run. Each `place` counts from the run's start, and is known at compile time.

#ifndef RUN
#define RUN 32
#define EACH_OF(counter, count) UNROLLED for (int counter = 0; counter < count; counter++)
#define EACH_IN_RUN(place, start, step) \
    UNROLLED for (i64 passed = 0, place = start; passed < RUN; passed += step, place += step)

// An index rises across a tile from `least` to `greatest` at its first place along the runs, and if it
// `follows` them, by one more at each place. Gives where the runs must end for it to stay below `size`.
INLINE i64 runs_within(i64 end, i64 least, i64 greatest, i64 size, bool follows)
{
    if (least < 0 || greatest >= size)
        return 0;
    return follows ? lesser(end, (size - greatest) & -RUN) : end;
}

// ---- Prefetching. Strides and offsets are in bytes.

// Memory answers in about the time that a core takes over this many bytes.
#define PREFETCH_BYTES 2048

INLINE void prefetch_run(const void *run, i64 ahead, int run_bytes)
{
    EACH_OF(line, (run_bytes + LINE_BYTES - 1) / LINE_BYTES)
    __builtin_prefetch((const char *)run + ahead + line * LINE_BYTES);
}

// For one of a block's columns, whose run lies `offset` into its `length`. Where the columns follow each
// other in memory, what comes after the block is fetched in order, which memory serves faster. Else each
// column fetches its own place in the next block. Columns whose runs are shorter than a line take turns.
INLINE void prefetch_block(const void *run, i64 stride, i64 length, u64 offset, int run_bytes, int column,
                           int columns)
{
    const int turns = (int)lesser(tiles_in(LINE_BYTES, run_bytes), columns);
    if (column % turns != 0)
        return;
    const bool is_dense = stride <= length + LINE_BYTES;
    const i64 ahead = columns * stride + (is_dense ? PREFETCH_BYTES + column * (run_bytes - stride) : 0);
    prefetch_run(run, ahead + (is_dense ? offset * (columns - 1) : offset / run_bytes % turns * stride),
                 run_bytes);
}

// ---- Packed codes

// Each element stands for `places` lanes. Copied into a part of a vector, the elements would pass through the
// stack, where a wide load waits for a narrower store.
#define REPEATED(T)                                                                                         \
    INLINE T##v vrepeated_##T(const T *run, int place, int places)                                          \
    {                                                                                                       \
        const int bytes = sizeof(T) * tiles_in(LANES, places);                                              \
        typedef u64 words __attribute__((vector_size(sizeof(T##v) < 8 ? 8 : sizeof(T##v))));                \
        if (bytes > 8)                                                                                      \
            return vpermute_##T(vload_##T(run + place / places, 0, bytes / sizeof(T)), LANE(i32) / places); \
        u64 word = 0;                                                                                       \
        __builtin_memcpy(&word, run + place / places, bytes);                                               \
        const words everywhere = (words){0} + word;                                                         \
        return vpermute_##T(*(const T##v *)&everywhere, LANE(i32) / places);                                \
    }

REPEATED(i8)
REPEATED(u8)
REPEATED(i16)
REPEATED(u16)
REPEATED(i32)
REPEATED(u32)
REPEATED(i64)
REPEATED(u64)
REPEATED(f32)
REPEATED(f64)

// Each lane shifts its own field out of the word that holds it.
INLINE i32v vfields(const void *run, int place, int bits, bool is_signed)
{
    if (bits == 8)
        return is_signed ? CONVERT(i32, AT(i8, ((const i8 *)run)[place]))
                         : CONVERT(i32, AT(u8, ((const u8 *)run)[place]));
    const int per_word = 32 / bits;
    u32 word;
    __builtin_memcpy(&word, (const u8 *)run + place / per_word * 4, sizeof word);
    const u32v words = per_word >= LANES ? SPLAT(u32, word) : vrepeated_u32(run, place, per_word);
    const u32v low_bit = (LANE(u32) + place) % per_word * bits;
    if (is_signed)
        return (i32v)(words << (32 - bits - low_bit)) >> (32 - bits);
    return (i32v)(words >> low_bit) & ((1 << bits) - 1);
}

// ---- Totals

#ifdef __clang__
#define PICK(a, b, from)                                                              \
    ({                                                                                \
        __typeof__((a) + (a)) picked;                                                 \
        UNROLLED EACH_LANE picked[lane] =                                             \
            (from)[lane] < LANES ? a[(from)[lane] % LANES] : b[(from)[lane] % LANES]; \
        picked;                                                                       \
    })
#else
#define PICK(a, b, from) __builtin_shuffle(a, b, from)
#endif

// Adds up the lanes of each of four vectors. Until the last step nothing leaves its group of four lanes,
// since that is slower.
#define TOTALS(T)                                                        \
    typedef T T##_four __attribute__((vector_size(16)));                 \
    INLINE T##_four totals_##T(const T##v *sums)                         \
    {                                                                    \
        const i32v group = LANE(i32) & ~3, place = LANE(i32) & 3;        \
        const i32v by_turns = group + place / 2 + place % 2 * LANES;     \
        const i32v by_pairs = group + place % 2 + place / 2 * LANES;     \
        const T##v a = sums[0], b = sums[1], c = sums[2], d = sums[3];   \
        const T##v ab = PICK(a, b, by_turns) + PICK(a, b, by_turns + 2); \
        const T##v cd = PICK(c, d, by_turns) + PICK(c, d, by_turns + 2); \
        const union {                                                    \
            T##v whole;                                                  \
            T##_four groups[LANES / 4];                                  \
        } all = {PICK(ab, cd, by_pairs) + PICK(ab, cd, by_pairs + 2)};   \
        T##_four totals = all.groups[0];                                 \
        EACH_OF(at, LANES / 4 - 1) totals += all.groups[at + 1];         \
        return totals;                                                   \
    }

TOTALS(f32)
TOTALS(i32)
#endif
