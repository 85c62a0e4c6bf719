// The primitives of every NVIDIA target. It follows scalar.h. Generated code reaches memory and other units
// only through these, so that the simulator can stand in for them. Shared memory is addressed by byte offset.

#define UNROLL _Pragma("unroll")
#define UNROLL_SOME _Pragma("unroll 4")
#define UNROLL_NONE _Pragma("unroll 1")

// Follows each declaration that has no initial value. The simulator poisons the registers.
template <class T> FN void undefined(T &)
{
}

template <class T, int N> struct alignas(sizeof(T) * N) Vector {
    T elements[N];
};

// ---- Global memory. N elements move as one access of at most 16 bytes, aligned to its size.

template <class T> FN T load_global(const T *from)
{
    return *from;
}

template <class T> FN void store_global(T *to, T value)
{
    *to = value;
}

template <int N, class T> FN void load_global_vector(T *to, const T *from)
{
    const Vector<T, N> vector = *(const Vector<T, N> *)from;
    UNROLL for (int i = 0; i < N; i++) to[i] = vector.elements[i];
}

template <int N, class T> FN void store_global_vector(T *to, const T *from)
{
    Vector<T, N> vector;
    UNROLL for (int i = 0; i < N; i++) vector.elements[i] = from[i];
    *(Vector<T, N> *)to = vector;
}

// For i32, u32, i64, u64, f32 and f64. Minima and maxima of floats keep a NaN.
template <class T> FN void atomic_add(T *to, T value)
{
    atomicAdd(to, value);
}

FN void atomic_add(i64 *to, i64 value)
{
    atomicAdd((u64 *)to, (u64)value);
}

template <class T> FN void atomic_min(T *to, T value)
{
    atomicMin(to, value);
}

template <class T> FN void atomic_max(T *to, T value)
{
    atomicMax(to, value);
}

template <class Bits, bool LEAST, class T> FN void atomic_extreme(T *to, T value)
{
    Bits seen = *(volatile Bits *)to;
    for (;;) {
        const T old = *(const T *)&seen;
        if (old != old || (LEAST ? old <= value : old >= value))
            return;
        const Bits before = atomicCAS((Bits *)to, seen, *(const Bits *)&value);
        if (before == seen)
            return;
        seen = before;
    }
}

FN void atomic_min(f32 *to, f32 value)
{
    atomic_extreme<u32, true>(to, value);
}

FN void atomic_min(f64 *to, f64 value)
{
    atomic_extreme<u64, true>(to, value);
}

FN void atomic_max(f32 *to, f32 value)
{
    atomic_extreme<u32, false>(to, value);
}

FN void atomic_max(f64 *to, f64 value)
{
    atomic_extreme<u64, false>(to, value);
}

// ---- Shared memory. The 128-byte swizzle repeats every 1024 bytes, so the base is a multiple of that.

FN u32 shared_base()
{
    extern __shared__ __align__(1024) u8 shared_memory[];
    return (u32)__cvta_generic_to_shared(shared_memory);
}

template <class T> FN T load_shared(u32 from)
{
    return *(const T *)__cvta_shared_to_generic(from);
}

template <class T> FN void store_shared(u32 to, T value)
{
    *(T *)__cvta_shared_to_generic(to) = value;
}

template <int N, class T> FN void load_shared_vector(T *to, u32 from)
{
    load_global_vector<N>(to, (const T *)__cvta_shared_to_generic(from));
}

template <int N, class T> FN void store_shared_vector(u32 to, const T *from)
{
    store_global_vector<N>((T *)__cvta_shared_to_generic(to), from);
}

// ---- Planes and cubes. All 32 lanes take part in each of these.

FN void sync_plane()
{
    __syncwarp();
}

// Barrier 0 with every unit of the cube is __syncthreads().
FN void sync_units(u32 barrier, u32 units)
{
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(units) : "memory");
}

// For any element type. Only the low five bits of the lane count.
template <class T> FN T shuffle(T value, u32 lane)
{
    return (T)__shfl_sync(~0u, +value, lane);
}

template <class T> FN T shuffle_xor(T value, u32 lanes)
{
    return (T)__shfl_xor_sync(~0u, +value, lanes);
}

FN u32 ballot(bool value)
{
    return __ballot_sync(~0u, value);
}

// For a value that the lanes agree on: tells the compiler so. The simulator checks it.
template <class T> FN T uniform(T value)
{
    return shuffle(value, 0);
}

// ---- Arithmetic

// Two floats rounded into one word.
FN u32 pack_bf16(f32 low, f32 high)
{
    u32 word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

FN u32 pack_f16(f32 low, f32 high)
{
    u32 word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

// These three are only for results that end in 16 bits or fewer. They flush subnormal numbers to zero.
FN f32 approximate_exp2(f32 value)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

FN f32 approximate_reciprocal(f32 value)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

// About 11 good bits.
FN f32 approximate_tanh(f32 value)
{
    asm("tanh.approx.f32 %0, %0;" : "+f"(value));
    return value;
}

// ---- Matrices across a plane

enum MatrixType {
    MATRIX_F16,
    MATRIX_BF16,
    MATRIX_I8,
    MATRIX_U8
};

// Four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8, and gets
// row l / 4, columns l % 4 * 2 and the next, of each matrix or of its transpose.
template <bool TRANSPOSE> FN void load_matrices(u32 *to, u32 from)
{
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(from)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(from)
                     : "memory");
}

#define PLANE_PRODUCT(shape_and_types, constraint)                                       \
    asm("mma.sync.aligned." shape_and_types                                              \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"               \
        : constraint(sum[0]), constraint(sum[1]), constraint(sum[2]), constraint(sum[3]) \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))

// sum (16 x 8) += left (16 x 32 bytes) times right (32 bytes x 8). With g = lane / 4 and t = lane % 4:
// left[i] is row g + i % 2 * 8, word t + i / 2 * 4; right[i] is column g, word t + i * 4; and sum[i] is
// row g + i / 2 * 8, column 2 * t + i % 2. Sums are f32, or i32 for the 8-bit types.
template <MatrixType TYPE, class Sum> FN void plane_product(Sum *sum, const u32 *left, const u32 *right)
{
    if constexpr (TYPE == MATRIX_F16)
        PLANE_PRODUCT("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    else if constexpr (TYPE == MATRIX_BF16)
        PLANE_PRODUCT("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    else if constexpr (TYPE == MATRIX_I8)
        PLANE_PRODUCT("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    else
        PLANE_PRODUCT("m16n8k32.row.col.s32.u8.u8.s32", "+r");
}
