// Transposes each of four 8 x 8 matrices of 16-bit elements.
extern "C" __global__ void __launch_bounds__(32) pass0(const u16 *from, u16 *to)
{
    const u32 row = shared_base() + threadIdx.x * 16;
    u16 elements[8];
    u32 words[4];
    load_global_vector<8>(elements, from + threadIdx.x * 8);
    store_shared_vector<8>(row, elements);
    sync_plane();
    load_matrices<true>(words, row);
    store_matrices(row + 512, words);
    sync_plane();
    load_shared_vector<8>(elements, row + 512);
    store_global_vector<8>(to + threadIdx.x * 8, elements);
}
