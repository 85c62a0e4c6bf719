extern "C" __global__ void __launch_bounds__(128) pass0(const f32 *from, f32 *to)
{
    const f32 value = load_global(from + threadIdx.x);
    store_global(to + threadIdx.x * 3, approximate_exp2(value));
    store_global(to + threadIdx.x * 3 + 1, approximate_reciprocal(value));
    store_global(to + threadIdx.x * 3 + 2, approximate_tanh(value));
}
