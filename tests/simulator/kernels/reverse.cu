// Each cube reverses 256 floats through shared memory.
extern "C" __global__ void __launch_bounds__(64) pass0(const f32 *from, f32 *to)
{
    const u32 unit = threadIdx.x;
    const u32 first = blockIdx.x * 256;
    const u32 tile = shared_base();
    f32 values[4];
    undefined(values);
    load_global_vector<4>(values, from + first + unit * 4);
    store_shared_vector<4>(tile + unit * 16, values);
    sync_units(0, 64);
    for (u32 i = unit; i < 256; i += 64)
        store_global(to + first + i, load_shared<f32>(tile + (255 - i) * 4));
}
