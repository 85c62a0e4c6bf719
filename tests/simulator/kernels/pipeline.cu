// A product of `rows` x N, with k in `steps` of 128 bytes: a loader group, a ring of two stages, and a math
// group that keeps one step in flight. Cubes are persistent, and sums leave through TMA in panels of 32
// columns.
constexpr int STEP_ELEMENTS = TYPE == MATRIX_I8 || TYPE == MATRIX_U8 ? 128 : 64;
constexpr int PANEL_BYTES = 64 * 128;
constexpr int RIGHT_PANELS = (N + 63) / 64;
constexpr int RIGHT_BYTES = RIGHT_ROWS_ARE_K ? RIGHT_PANELS * PANEL_BYTES : N * 128;
constexpr int STAGE_BYTES = PANEL_BYTES + RIGHT_BYTES;

FN u32 swizzled(u32 row, u32 byte)
{
    return row * 128 + (byte ^ row % 8 * 16);
}

extern "C" __global__ void __launch_bounds__(256, 2)
    pass0(const __grid_constant__ TensorMap left, const __grid_constant__ TensorMap right,
          const __grid_constant__ TensorMap out, i32 rows, i32 steps)
{
    const u32 out_panel = shared_base();
    const u32 stages = out_panel + PANEL_BYTES;
    const u32 full = stages + 2 * STAGE_BYTES;
    const u32 empty = full + 16;
    const u32 unit = threadIdx.x % 128;
    if (threadIdx.x == 0) {
        for (u32 slot = 0; slot < 16; slot += 8) {
            barrier_init(full + slot, 1);
            barrier_init(empty + slot, 1);
        }
        fence_async(); // for the barriers
    }
    sync_units(0, 256);

    u32 turn = 0;
    if (threadIdx.x < 128) {
        registers_give_up<40>();
        for (i32 top = blockIdx.x * 64; unit == 0 && top < rows; top += gridDim.x * 64) {
            for (i32 k = 0; k < steps * STEP_ELEMENTS; k += STEP_ELEMENTS, turn++) {
                const u32 stage = stages + turn % 2 * STAGE_BYTES;
                const u32 barrier = full + turn % 2 * 8;
                barrier_wait(empty + turn % 2 * 8, turn / 2 % 2 ^ 1);
                barrier_arrive_expecting(barrier, STAGE_BYTES);
                bulk_load(stage, &left, barrier, LEFT_ROWS_ARE_K ? top : k, LEFT_ROWS_ARE_K ? k : top);
                for (i32 panel = 0; RIGHT_ROWS_ARE_K && panel < RIGHT_PANELS; panel++)
                    bulk_load(stage + (1 + panel) * PANEL_BYTES, &right, barrier, panel * 64, k);
                if (!RIGHT_ROWS_ARE_K)
                    bulk_load(stage + PANEL_BYTES, &right, barrier, k, 0);
            }
        }
        return;
    }

    registers_take<216>();
    for (i32 top = blockIdx.x * 64; top < rows; top += gridDim.x * 64) {
        Sum sum[N / 2];
        u32 words[16];
        undefined(sum);
        for (i32 step = 0; step < steps; step++, turn++) {
            const u32 stage = stages + turn % 2 * STAGE_BYTES;
            barrier_wait(full + turn % 2 * 8, turn / 2 % 2);
            for (int part = 0; LEFT_IN_REGISTERS && part < 4; part++) {
                const u32 place = swizzled(unit / 32 * 16 + unit % 16, part * 32 + unit % 32 / 16 * 16);
                load_matrices<false>(words + part * 4, stage + place);
            }
            products_begin();
            for (int part = 0; part < 4; part++) {
                const u64 a = descriptor(stage + part * (LEFT_ROWS_ARE_K ? 2048 : 32), PANEL_BYTES);
                const u64 b =
                    descriptor(stage + PANEL_BYTES + part * (RIGHT_ROWS_ARE_K ? 2048 : 32), PANEL_BYTES);
                if (LEFT_IN_REGISTERS)
                    group_product_registers<TYPE, N, RIGHT_ROWS_ARE_K>(sum, words + part * 4, b,
                                                                       step + part > 0);
                else
                    group_product<TYPE, N, LEFT_ROWS_ARE_K, RIGHT_ROWS_ARE_K>(sum, a, b, step + part > 0);
            }
            products_commit();
            products_wait<LEFT_IN_REGISTERS ? 0 : 1>();
            if (step > 0 && unit == 0)
                barrier_arrive(empty + (turn - 1) % 2 * 8);
        }
        products_wait<0>();
        pin(sum);
        if (unit == 0)
            barrier_arrive(empty + (turn - 1) % 2 * 8);

        for (int column = 0; column < N; column += 32) {
            for (int i = column / 2; i < column / 2 + 16 && i < N / 2; i += 2) {
                const u32 row = unit / 32 * 16 + unit % 32 / 4 + i / 2 % 2 * 8;
                store_shared_vector<2>(out_panel + swizzled(row, i % 16 / 4 * 32 + unit % 4 * 8), sum + i);
            }
            fence_async(); // for the panel
            sync_units(1, 128);
            if (unit == 0) {
                bulk_store(&out, out_panel, column, top);
                bulk_store_wait<0>();
            }
            sync_units(2, 128);
        }
    }
}
