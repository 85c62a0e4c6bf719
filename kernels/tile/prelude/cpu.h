// Vectors for the CPU target, over scalar.h. It compiles with GCC and Clang, and needs -fwrapv,
// -fno-strict-aliasing and -ffp-contract=off.
//
// Every vector has LANES elements, as many as a register has f32s: `f32v`, `u8v`, `i64v`. A `boolv` holds 0
// or -1 in 32 bits, and narrow floats travel as their bits. Rows of tiles are padded to 16 elements, so that
// one source serves every processor.

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define HAS_AVX512 1
#define LANES 16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define IN_EACH_LANE(x) x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x
#define LANES_OF(x) FOUR_OF(x, 0), FOUR_OF(x, 4), FOUR_OF(x, 8), FOUR_OF(x, 12)
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define HAS_AVX2 1
#define LANES 8
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define IN_EACH_LANE(x) x, x, x, x, x, x, x, x
#define LANES_OF(x) FOUR_OF(x, 0), FOUR_OF(x, 4)
#else
#define LANES 4
#define LANE_NUMBERS 0, 1, 2, 3
#define IN_EACH_LANE(x) x, x, x, x
#define LANES_OF(x) FOUR_OF(x, 0)
#endif
#define FOUR_OF(x, first) x[first], x[first + 1], x[first + 2], x[first + 3]
#define LINE_BYTES 64 // of the caches

#define INLINE static inline __attribute__((always_inline))
// For the parts of a long pass. GCC 12's analysis across calls can take a part for one that stores nothing.
#ifdef __clang__
#define APART static __attribute__((noinline))
#else
#define APART static __attribute__((noipa))
#endif
// Keeps the compiler from making a call of each short row that a loop copies.
#define NO_MEMCPY __asm__ volatile("")
#define ENTRY __attribute__((visibility("default")))
#define LIKELY(condition) __builtin_expect(condition, 1)
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define EACH_LANE_BELOW(count) for (i64 lane = 0, lanes = lesser(count, LANES); lane < lanes; lane++)
#define EACH_DISTANCE UNROLLED for (int distance = 1; distance < LANES; distance *= 2)

// GCC widens a whole vector in halves, and converts between 8 and 32 bits lane by lane. It finds the one
// instruction that widens when it is given the lanes, and narrows well in two steps.
#ifdef __clang__
#define CONVERT(T, x) __builtin_convertvector(x, T##v)
#else
#define CONVERT(T, x)                                                                                 \
    ({                                                                                                \
        const __auto_type converted = x;                                                              \
        __builtin_choose_expr(                                                                        \
            sizeof(T) > sizeof converted[0] && sizeof(T) <= 4, (T##v){LANES_OF(converted)},           \
            __builtin_convertvector(__builtin_choose_expr(sizeof(T) == 1 && sizeof converted[0] == 4, \
                                                          __builtin_convertvector(converted, u16v),   \
                                                          converted),                                 \
                                    T##v));                                                           \
    })
#endif

// A strip is as many vectors as it takes to keep the adders busy while each sum waits for its last.
#define PARTS 4
#define STRIP (PARTS * LANES)
#define EACH_PART_FROM(first) UNROLLED for (int part = first; part < PARTS; part++)
#define EACH_PART(place, first, parts, gap) \
    UNROLLED for (i64 part = 0, place = first; part < parts; part++, place += (gap))

// The vector that starts at an element, of any alignment.
#define AT(T, element) (*(T##_in_memory *)&(element))

#define VECTOR_TYPES(T)                                             \
    typedef T T##v __attribute__((vector_size(LANES * sizeof(T)))); \
    typedef T T##_in_memory __attribute__((vector_size(LANES * sizeof(T)), aligned(1)));

VECTOR_TYPES(i8)
VECTOR_TYPES(i16)
VECTOR_TYPES(i32)
VECTOR_TYPES(i64)
VECTOR_TYPES(u8)
VECTOR_TYPES(u16)
VECTOR_TYPES(u32)
VECTOR_TYPES(u64)
VECTOR_TYPES(f32)
VECTOR_TYPES(f64)
typedef i32v boolv;

#define SPLAT(T, x) ((T##v){IN_EACH_LANE((T)(x))})
// For elements of 64 bits, whose vectors fill two registers. GCC would write each lane to the stack, and
// GCC 12 can crash on half of such a vector that was cast.
#define WIDE_SPLAT(T, x)                              \
    ({                                                \
        const T##_half each = (T)(x) - (T##_half){0}; \
        const union {                                 \
            T##_half halves[2];                       \
            T##v whole;                               \
        } repeated = {{each, each}};                  \
        repeated.whole;                               \
    })
#define LANE(T) ((T##v){LANE_NUMBERS})

// The remainder of each lane's place, by a power of two.
#define LANE_REMAINDERS(T, place, period) ((LANE(T) + (T)((period) <= LANES ? 0 : (place))) & (T)((period)-1))

INLINE i64 lesser(i64 a, i64 b)
{
    return a < b ? a : b;
}

INLINE i64 tiles_in(i64 extent, i64 tile)
{
    return (extent - 1) / tile + 1;
}

// ---- The key of a tile that lasts from cube to cube. Its first word is not 0.

INLINE void forget_tile(i64 *key)
{
    key[0] = 0;
}

INLINE bool is_another_tile(i64 *key, int words, const i64 *wanted)
{
    i64 differences = 0;
    UNROLLED for (int at = 0; at < words; at++)
    {
        differences |= key[at] ^ wanted[at];
        key[at] = wanted[at];
    }
    return differences;
}

// ---- Windows. Of `count` places whose indices rise by one from `start`, those from window_low up to
// window_high lie within `size`.

INLINE i64 window_low(i64 start, i64 count)
{
    return start >= 0 ? 0 : start <= -count ? count : -start;
}

INLINE i64 window_high(i64 start, i64 count, i64 size)
{
    return start >= size ? 0 : start <= size - count ? count : size - start;
}

// ---- Sets of lanes, as bits

INLINE u32 lanes_below(i64 count)
{
    return count <= 0 ? 0 : (1u << lesser(count, LANES)) - 1;
}

INLINE u32 lanes_where(boolv mask)
{
#if HAS_AVX512
    return __builtin_ia32_cvtd2mask512(mask);
#elif HAS_AVX2
    return (u32)__builtin_ia32_movmskps256((f32v)mask);
#else
    const i32v bits = mask & (i32v){1, 2, 4, 8};
    return (u32)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

// ---- Loads and stores of some lanes, by element size. The other lanes read as zero, and their memory need
// not exist.

#if HAS_AVX512
typedef char bytes_register __attribute__((vector_size(16)));
typedef i64 i64_register __attribute__((vector_size(64)));

#define SOME_LANES(U, Register, load, store)                            \
    INLINE U##v load_some_##U(const void *from, u32 lanes)              \
    {                                                                   \
        return (U##v)__builtin_ia32_##load(from, (Register){0}, lanes); \
    }                                                                   \
    INLINE void store_some_##U(void *to, U##v x, u32 lanes)             \
    {                                                                   \
        __builtin_ia32_##store(to, (Register)x, lanes);                 \
    }

SOME_LANES(u8, bytes_register, loaddquqi128_mask, storedquqi128_mask)
SOME_LANES(u16, i16v, loaddquhi256_mask, storedquhi256_mask)
SOME_LANES(u32, i32v, loaddqusi512_mask, storedqusi512_mask)

INLINE u64v load_some_u64(const void *from, u32 lanes)
{
    const union {
        i64_register halves[2];
        u64v whole;
    } x = {{__builtin_ia32_loaddqudi512_mask(from, (i64_register){0}, lanes),
            __builtin_ia32_loaddqudi512_mask(from + 64, (i64_register){0}, lanes >> 8)}};
    return x.whole;
}

INLINE void store_some_u64(void *to, u64v whole, u32 lanes)
{
    const union {
        u64v whole;
        i64_register halves[2];
    } x = {whole};
    __builtin_ia32_storedqudi512_mask(to, x.halves[0], lanes);
    __builtin_ia32_storedqudi512_mask(to + 64, x.halves[1], lanes >> 8);
}
#else
#define LOAD_SOME(U)                                                                  \
    INLINE U##v load_some_##U(const void *from, u32 lanes)                            \
    {                                                                                 \
        U elements[LANES] = {0};                                                      \
        for (; lanes; lanes &= lanes - 1)                                             \
            elements[__builtin_ctz(lanes)] = ((const U *)from)[__builtin_ctz(lanes)]; \
        return AT(U, elements[0]);                                                    \
    }
#define STORE_SOME(U)                                                         \
    INLINE void store_some_##U(void *to, U##v x, u32 lanes)                   \
    {                                                                         \
        U elements[LANES];                                                    \
        AT(U, elements[0]) = x;                                               \
        for (; lanes; lanes &= lanes - 1)                                     \
            ((U *)to)[__builtin_ctz(lanes)] = elements[__builtin_ctz(lanes)]; \
    }
#define SOME_LANES(U) LOAD_SOME(U) STORE_SOME(U)

SOME_LANES(u8)
SOME_LANES(u64)

#if HAS_AVX2
// These instructions read each lane's sign bit.
#define AS_SIGNS(lanes) (SPLAT(i32, lanes) << (31 - LANE(i32)))

INLINE u32v load_some_u32(const void *from, u32 lanes)
{
    return (u32v)__builtin_ia32_maskloadd256(from, AS_SIGNS(lanes));
}

INLINE void store_some_u32(void *to, u32v x, u32 lanes)
{
    __builtin_ia32_maskstored256(to, AS_SIGNS(lanes), (i32v)x);
}

// Lanes that are stored one by one and then loaded together keep the load waiting. So whole pairs are loaded
// as words, and only the others are put in, in registers.
INLINE u16v load_some_u16(const void *from, u32 lanes)
{
    typedef i32 words __attribute__((vector_size(16)));
    const u32 pairs = lanes & lanes >> 1 & 0x55;
    u16v x =
        (u16v)__builtin_ia32_maskloadd(from, (words){pairs, pairs, pairs, pairs} << (words){31, 29, 27, 25});
    for (lanes &= ~(pairs * 3); lanes; lanes &= lanes - 1)
        x |= SPLAT(u16, ((const u16 *)from)[__builtin_ctz(lanes)]) &
             (u16v)(LANE(u16) == (u16)__builtin_ctz(lanes));
    return x;
}

STORE_SOME(u16)
#else
SOME_LANES(u16)
SOME_LANES(u32)
#endif
#endif

// ---- Comparisons. GCC takes a vector wider than a register apart lane by lane to compare it, so those of
// 64-bit elements are compared by halves.

#define COMPARISON(name, T, is)                \
    INLINE boolv v##name##_##T(T##v a, T##v b) \
    {                                          \
        return CONVERT(i32, a is b);           \
    }

#define WIDE_COMPARISON(name, T, is)                                                                   \
    INLINE boolv v##name##_##T(T##v a, T##v b)                                                         \
    {                                                                                                  \
        const union {                                                                                  \
            T##v whole;                                                                                \
            T##_half halves[2];                                                                        \
        } x = {a}, y = {b};                                                                            \
        const union {                                                                                  \
            i64_half halves[2];                                                                        \
            i64v whole;                                                                                \
        } result = {{(i64_half)(x.halves[0] is y.halves[0]), (i64_half)(x.halves[1] is y.halves[1])}}; \
        return CONVERT(i32, result.whole);                                                             \
    }

typedef i64 i64_half __attribute__((vector_size(LANES * 4)));
typedef u64 u64_half __attribute__((vector_size(LANES * 4)));
typedef f64 f64_half __attribute__((vector_size(LANES * 4)));

#ifdef __clang__
#define PERMUTE(T, I, x, from)                                        \
    ({                                                                \
        T##v moved;                                                   \
        UNROLLED EACH_LANE moved[lane] = x[from[lane] & (LANES - 1)]; \
        moved;                                                        \
    })
#else
#define PERMUTE(T, I, x, from) __builtin_shuffle(x, CONVERT(I, from))
#endif

// ---- What every type has. I and U are the integers of its width. A load or store takes the lanes from `low`
// up to `high`, either of which may lie outside the vector.

#define VECTOR_FUNCTIONS(T, I, U, COMPARE)                                                      \
    COMPARE(equal, T, ==)                                                                       \
    COMPARE(not_equal, T, !=)                                                                   \
    COMPARE(less, T, <)                                                                         \
    COMPARE(less_equal, T, <=)                                                                  \
    INLINE T##v vselect_##T(boolv condition, T##v a, T##v b)                                    \
    {                                                                                           \
        return (T##v)((I##v)b ^ (((I##v)a ^ (I##v)b) & CONVERT(I, condition)));                 \
    }                                                                                           \
    INLINE T##v vpermute_##T(T##v x, i32v from)                                                 \
    {                                                                                           \
        return PERMUTE(T, I, x, from);                                                          \
    }                                                                                           \
    INLINE T##v vslide_##T(T##v x, int up, T##v rest)                                           \
    {                                                                                           \
        const i32v from = LANE(i32) - up;                                                       \
        return vselect_##T((u32v)from < LANES, vpermute_##T(x, from), rest);                    \
    }                                                                                           \
    INLINE T##v vtrim_##T(T##v x, i64 count, T rest)                                            \
    {                                                                                           \
        if (LIKELY(count >= LANES))                                                             \
            return x;                                                                           \
        return vselect_##T(LANE(i32) < (i32)count, x, SPLAT(T, rest));                          \
    }                                                                                           \
    INLINE T##v vload_##T(const T *from, i64 low, i64 high)                                     \
    {                                                                                           \
        if (LIKELY(low <= 0 && high >= LANES))                                                  \
            return AT(T, *from);                                                                \
        return (T##v)load_some_##U(from, lanes_below(high) & ~lanes_below(low));                \
    }                                                                                           \
    INLINE void vstore_##T(T *to, T##v x, i64 low, i64 high)                                    \
    {                                                                                           \
        if (LIKELY(low <= 0 && high >= LANES))                                                  \
            AT(T, *to) = x;                                                                     \
        else                                                                                    \
            store_some_##U(to, (U##v)x, lanes_below(high) & ~lanes_below(low));                 \
    }                                                                                           \
    INLINE void vstore_where_##T(T *to, T##v x, i64 low, i64 high, boolv mask)                  \
    {                                                                                           \
        store_some_##U(to, (U##v)x, lanes_below(high) & ~lanes_below(low) & lanes_where(mask)); \
    }

#define INTEGER_VECTOR_FUNCTIONS(T, I, U, COMPARE)                \
    VECTOR_FUNCTIONS(T, I, U, COMPARE)                            \
    BINARY_FN(T##v, vmin_##T, vselect_##T(vless_##T(a, b), a, b)) \
    BINARY_FN(T##v, vmax_##T, vselect_##T(vless_##T(a, b), b, a))

INTEGER_VECTOR_FUNCTIONS(i8, i8, u8, COMPARISON)
INTEGER_VECTOR_FUNCTIONS(u8, i8, u8, COMPARISON)
INTEGER_VECTOR_FUNCTIONS(i16, i16, u16, COMPARISON)
INTEGER_VECTOR_FUNCTIONS(u16, i16, u16, COMPARISON)
INTEGER_VECTOR_FUNCTIONS(i32, i32, u32, COMPARISON)
INTEGER_VECTOR_FUNCTIONS(u32, i32, u32, COMPARISON)
INTEGER_VECTOR_FUNCTIONS(i64, i64, u64, WIDE_COMPARISON)
INTEGER_VECTOR_FUNCTIONS(u64, i64, u64, WIDE_COMPARISON)
VECTOR_FUNCTIONS(f32, i32, u32, COMPARISON)
VECTOR_FUNCTIONS(f64, i64, u64, WIDE_COMPARISON)

// ---- Atomics give the old value. `update` is an expression of `old`. One that changes nothing
// leaves the cache line shared.

#define ATOMIC_ADD(element, value) __atomic_fetch_add(&(element), value, __ATOMIC_RELAXED)

#define ATOMIC_UPDATE(T, element, update)                                                                  \
    ({                                                                                                     \
        T *const target = &(element);                                                                      \
        T old, updated;                                                                                    \
        __atomic_load(target, &old, __ATOMIC_RELAXED);                                                     \
        do                                                                                                 \
            updated = (update);                                                                            \
        while (                                                                                            \
            __builtin_memcmp(&updated, &old, sizeof old) != 0 &&                                           \
            !__atomic_compare_exchange(target, &old, &updated, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
        old;                                                                                               \
    })
