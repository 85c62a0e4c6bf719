// sum (16 x 16) = left (16 x 32 bytes) times right, which is 16 x 32 bytes or, if RIGHT_ROWS_ARE_K, its
// transpose.
extern "C" __global__ void __launch_bounds__(32) pass0(const u32 *left, const u32 *right, Sum *sum)
{
    const u32 lane = threadIdx.x;
    const u32 left_tile = shared_base();
    const u32 right_tile = left_tile + 512;
    for (u32 word = lane; word < 128; word += 32) {
        store_shared(left_tile + word * 4, load_global(left + word));
        store_shared(right_tile + word * 4, load_global(right + word));
    }
    sync_plane();

    const u32 down_first = lane % 16 * 32 + lane / 16 * 16;
    const u32 across_first = (lane / 16 * 8 + lane % 8) * 32 + lane / 8 % 2 * 16;
    u32 left_words[4];
    u32 right_words[4];
    load_matrices<false>(left_words, left_tile + down_first);
    load_matrices<RIGHT_ROWS_ARE_K>(right_words, right_tile + (RIGHT_ROWS_ARE_K ? down_first : across_first));
    UNROLL for (int half = 0; half < 2; half++)
    {
        Sum totals[4] = {};
        plane_product<TYPE>(totals, left_words, right_words + half * 2);
        store_global_vector<2>(sum + lane / 4 * 16 + half * 8 + lane % 4 * 2, totals);
        store_global_vector<2>(sum + (lane / 4 + 8) * 16 + half * 8 + lane % 4 * 2, totals + 2);
    }
}
