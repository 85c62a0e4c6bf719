// Sums the rows, of 256 floats, of `count` floats through a ring of two slots, and reverses the sums.
FN void fetch(const f32 *from, i32 count, i32 row)
{
    const i32 first = row * 256 + threadIdx.x * 4;
    const u32 bytes = clamp_i32(count - first, 0, 4) * 4;
    copy_async(shared_base() + row % 2 * 1024 + threadIdx.x * 16, from + first, bytes);
    copies_commit();
}

extern "C" __global__ void __launch_bounds__(64) pass0(const f32 *from, f32 *to, i32 count)
{
    f32 sums[4] = {};
    fetch(from, count, 0);
    for (i32 row = 0; row * 256 < count; row++) {
        copies_wait<0>();
        sync_units(0, 64);
        fetch(from, count, row + 1);
        for (i32 i = 0; i < 4; i++)
            sums[i] += load_shared<f32>(shared_base() + row % 2 * 1024 + (255 - threadIdx.x * 4 - i) * 4);
    }
    copies_wait<0>(); // the last, empty row
    store_global_vector<4>(to + threadIdx.x * 4, sums);
}
