// For each plane of 32 values: its sum, which values are odd, and each lane's right neighbour, once by a
// shuffle and once through shared memory. `totals` gathers the sum, least and greatest of all.
extern "C" __global__ void __launch_bounds__(96) pass0(const i32 *from, i64 *to, i32 *totals)
{
    const u32 plane = uniform(threadIdx.x / 32);
    const u32 lane = threadIdx.x % 32;
    const u32 index = blockIdx.x * 96 + threadIdx.x;
    const i32 value = load_global(from + index);

    i64 sum = value;
    for (u32 lanes = 16; lanes > 0; lanes /= 2)
        sum += shuffle_xor(sum, lanes);
    const u32 odd = ballot((bool)(value & 1));
    const i8 shuffled = shuffle((i8)value, lane + 1);

    const u32 bytes = shared_base() + plane * 32;
    store_shared(bytes + lane, (i8)value);
    sync_plane();
    const i8 fetched = load_shared<i8>(bytes + (lane + 1) % 32);

    const i64 results[] = {sum, odd, shuffled, fetched};
    store_global_vector<2>(to + index * 4, results);
    store_global_vector<2>(to + index * 4 + 2, results + 2);
    atomic_add(totals, value);
    atomic_min(totals + 1, value);
    atomic_max(totals + 2, value);
}
