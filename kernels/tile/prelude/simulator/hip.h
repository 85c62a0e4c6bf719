// The simulator's stand-in for the MFMA of hip.cuh. It follows gpu.h.

template <MatrixType TYPE, class Sum> FN void wide_product(Sum *sum, const u32 *left, const u32 *right, LINE)
{
    static_assert(TYPE != MATRIX_U8);
    const ck_sim_product product = {TYPE, 16, false, false, true, sum, left};
    CALL wide_product(line, &product, right);
}
