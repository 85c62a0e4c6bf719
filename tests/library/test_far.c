/* Tensors of more than 2^31 elements on the CPU. Their pages are mapped, and only those in use are touched.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#include "server/device/device.h"

#define SPAN_BYTES (INT64_C(5) << 30)

/* Each tensor of a trial gets a span of its own. */
static unsigned char *map_tensors(ck_trial *trial)
{
    size_t bytes = (size_t)(SPAN_BYTES * trial->binding.tensor_count);
    unsigned char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    for (int at = 0; at < trial->binding.tensor_count; at++)
        trial->binding.words[trial->binding.tensors[at].address_word] = (uintptr_t)(memory + at * SPAN_BYTES);
    return memory;
}

static void launch(ck_trial *trial)
{
    ck_trial_assert(trial, ck_trial_build(trial));
    ck_device *device = ck_device_open("cpu", &trial->error);
    assert_non_null(device);
    ck_module *module = device->calls->module_load(device, trial->binary.data, trial->binary.bytes,
                                                   trial->program.plan, &trial->error);
    bool has_run = module && device->calls->launch(device, module, trial->binding.words, &trial->error) &&
                   device->calls->synchronize(device, &trial->error);
    if (module)
        device->calls->module_unload(device, module);
    device->calls->close(device);
    ck_trial_assert(trial, has_run);
}

static void test_rows_that_start_past_32_bits(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    const int64_t stride = 1100000000;
    const char *tensors = "x=u8[5,3]:strides(1100000000,1) y=u8[5,3]:strides(1100000000,1)";
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "cpu", "{\"kernel\": \"scan\"}", tensors));
    unsigned char *x = map_tensors(&trial);
    for (int row = 0; row < 5; row++)
        memset(x + row * stride, row + 1, 3);
    launch(&trial);
    for (int row = 0; row < 5; row++)
        assert_int_equal(x[SPAN_BYTES + row * stride + 2], 3 * (row + 1));
    munmap(x, (size_t)(SPAN_BYTES * trial.binding.tensor_count));
}

static void test_a_dense_row_longer_than_31_bits(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    const int64_t peak = (INT64_C(1) << 31) + 12345;
    const char *params = CK_JSON({"kernel": "reduce", "comptime": {"op": "argmax"}});
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "cpu", params, "x=u8[2147500000]"));
    unsigned char *x = map_tensors(&trial);
    /* Reading then maps the system's page of zeros 2 MiB at a time. */
    madvise(x, (size_t)SPAN_BYTES, MADV_HUGEPAGE);
    x[12345] = 1;
    x[peak] = 2;
    launch(&trial);
    assert_int_equal(ck_scalar_load(CK_I64, x + SPAN_BYTES).integer, peak);
    munmap(x, (size_t)(SPAN_BYTES * trial.binding.tensor_count));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_that_start_past_32_bits),
        cmocka_unit_test(test_a_dense_row_longer_than_31_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
