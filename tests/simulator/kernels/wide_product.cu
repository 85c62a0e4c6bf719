// sum (16 x 16) = left (16 x 32 bytes) times the transpose of right (16 x 32 bytes), across a plane of 64.
extern "C" __global__ void __launch_bounds__(64) pass0(const u32 *left, const u32 *right, Sum *sum)
{
    const u32 row = threadIdx.x % 16;
    const u32 quarter = threadIdx.x / 16;
    u32 left_words[2];
    u32 right_words[2];
    load_global_vector<2>(left_words, left + row * 8 + quarter * 2);
    load_global_vector<2>(right_words, right + row * 8 + quarter * 2);
    Sum totals[4] = {};
    wide_product<TYPE>(totals, left_words, right_words);
    store_global_vector<4>(sum + row * 16 + quarter * 4, totals);
}
