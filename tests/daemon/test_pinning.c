/* When a worker pins a client's memfd again, on a device that only counts. */
#include <fcntl.h>
#include <unistd.h>

#include "server/worker/mappings.h"
#include "server/worker/worker.h"
#include "tests/daemon/peer.h"

enum {
    BYTES = 2 << 20,
    CLOCK_TICK_MICROSECONDS = 20000
};

static int pins;
static int unpins;
static ck_kept_files kept;

static bool pin(ck_device *device, void *pages, uint64_t bytes)
{
    (void)device;
    (void)pages;
    (void)bytes;
    pins++;
    return true;
}

static void unpin(ck_device *device, void *pages)
{
    (void)device;
    (void)pages;
    unpins++;
}

static ck_device device = {.calls = &(ck_device_calls){.pin = pin, .unpin = unpin}};

static int make_file(int seals)
{
    char *contents = ck_arena_allocate(ck_test_arena(), BYTES);
    contents[5000] = 'a';
    return ck_make_memfd(contents, BYTES, seals);
}

/* Gives the range's first byte, or -1. */
static int transfer(int memfd, int64_t offset, bool is_written)
{
    usleep(CLOCK_TICK_MICROSECONDS);
    CK_AUTO(ck_mapping) mapping = {0};
    ck_error error;
    const char *data = ck_kept_files_map(&kept, &device, &mapping,
                                         (ck_file_range){memfd, offset, BYTES - offset, is_written}, &error);
    return data ? *data : -1;
}

static int expire_all(void **state)
{
    ck_kept_files_expire(&kept, &device, ck_worker_now_ns() + CK_KEEP_FILE_MS * UINT64_C(1000000));
    bool is_balanced = pins == unpins && kept.count == 0;
    pins = unpins = 0;
    return ck_fixture_end_test(state) || !is_balanced;
}

static void a_file_is_pinned_once_for_both_directions(void **state)
{
    (void)state;
    int memfd = make_file(0);
    assert_int_equal(transfer(memfd, 1, false), 0);
    assert_int_equal(transfer(memfd, 5000, true), 'a');
    assert_int_equal(pins, 1);
    assert_int_equal(transfer(memfd, 0, false), 0);
    assert_int_equal(transfer(make_file(0), 5000, false), 'a');
    assert_int_equal(pins, 3);
}

static void a_file_that_may_have_new_pages_is_pinned_again(void **state)
{
    (void)state;
    int memfd = make_file(0);
    assert_int_equal(transfer(memfd, 5000, false), 'a');
    assert_int_equal(fallocate(memfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, BYTES), 0);
    assert_int_equal(transfer(memfd, 5000, false), 0);
    assert_int_equal(pins, 2);
    assert_int_equal(unpins, 1);
}

static void a_sealed_file_is_only_read(void **state)
{
    (void)state;
    int memfd = make_file(F_SEAL_WRITE);
    assert_int_equal(transfer(memfd, 5000, false), 'a');
    assert_int_equal(transfer(memfd, 5000, true), -1);
}

static void only_so_many_are_kept(void **state)
{
    (void)state;
    for (int count = 0; count <= CK_MOST_KEPT_FILES; count++)
        transfer(make_file(0), 0, false);
    assert_int_equal(unpins, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_file_is_pinned_once_for_both_directions, expire_all),
        cmocka_unit_test_teardown(a_file_that_may_have_new_pages_is_pinned_again, expire_all),
        cmocka_unit_test_teardown(a_sealed_file_is_only_read, expire_all),
        cmocka_unit_test_teardown(only_so_many_are_kept, expire_all),
    };
    return CK_RUN_DAEMON_TESTS(tests);
}
