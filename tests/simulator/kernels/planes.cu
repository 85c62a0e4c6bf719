// For each plane of values: its sum, which values are odd, and each lane's right neighbour, once by a
// shuffle and once through shared memory. `totals` gathers the sum, least and greatest of all.
extern "C" __global__ void __launch_bounds__(3 * PLANE_LANES) pass0(const i32 *from, i64 *to, i32 *totals)
{
    const u32 plane = uniform(threadIdx.x / PLANE_LANES);
    const u32 lane = threadIdx.x % PLANE_LANES;
    const u32 index = blockIdx.x * 3 * PLANE_LANES + threadIdx.x;
    const i32 value = load_global(from + index);

    i64 sum = value;
    for (u32 lanes = PLANE_LANES / 2; lanes > 0; lanes /= 2)
        sum += shuffle_xor(sum, lanes);
    const Lanes odd = ballot((bool)(value & 1));
    const i8 shuffled = shuffle((i8)value, lane + 1);

    const u32 bytes = shared_base() + plane * PLANE_LANES;
    store_shared(bytes + lane, (i8)value);
    sync_plane();
    const i8 fetched = load_shared<i8>(bytes + (lane + 1) % PLANE_LANES);

    const i64 results[] = {sum, (i64)odd, shuffled, fetched};
    store_global_vector<2>(to + index * 4, results);
    store_global_vector<2>(to + index * 4 + 2, results + 2);
    atomic_add(totals, value);
    atomic_min(totals + 1, value);
    atomic_max(totals + 2, value);
}
