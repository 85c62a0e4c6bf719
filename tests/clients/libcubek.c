/* libcubek, through its public header alone. test_languages.py runs this against its daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cubek.h>
#include <stdlib.h>
#include <string.h>

#define COPY                                                                                               \
    "{\"kernel\": {\"types\": {\"T\": \"any\"}, \"inputs\": {\"x\": \"T[*B]\"}, \"axes\": {\"i\": \"B\"}," \
    "\"outputs\": {\"y\": \"T[*B]\"}, \"grid\": [\"i\"], \"body\": [\"y[i] = x[i]\"]}}"

static int connect_to_daemon(void **state)
{
    cubek_error error;
    *state = cubek_connect(NULL, &error);
    return *state == NULL;
}

static int disconnect(void **state)
{
    cubek_disconnect(*state);
    return 0;
}

static void expect_tensor(cubek_reply *reply, const char *name, const double *expected, size_t count)
{
    cubek_error error;
    cubek_tensor tensor;
    assert_non_null(reply);
    assert_true(cubek_reply_tensor(reply, name, &tensor, &error));
    assert_string_equal(tensor.dtype, "f64");
    assert_memory_equal(tensor.data, expected, count * sizeof *expected);
    assert_false(cubek_reply_tensor(reply, "absent", &tensor, &error));
    cubek_reply_free(reply);
}

static void test_put_and_get_a_reversed_view(void **state)
{
    const double storage[] = {1, 2, 3, 4, 5, 6};
    const cubek_tensor view = {NULL, "f64", 2, {3, 2}, (const int64_t[]){-1, 3}, &storage[2]};
    cubek_error error;
    cubek_reply *reply = cubek_call(*state, "put", "{\"as\": \"x\"}", &view, 1, &error);
    assert_non_null(reply);
    assert_non_null(strstr(cubek_reply_json(reply), "\"shape\":[3,2]"));
    cubek_reply_free(reply);
    reply = cubek_call(*state, "get", "{\"buffer\": \"x\"}", NULL, 0, &error);
    expect_tensor(reply, NULL, (const double[]){3, 6, 2, 5, 1, 4}, 6);
}

/* Far more than a socket holds is sent before any reply is asked for. */
static void test_pipelining(void **state)
{
    enum {
        ELEMENTS = 1 << 17,
        ROUNDS = 20
    };
    static double x[ELEMENTS];
    const cubek_tensor input = {.name = "x", .dtype = "f64", .rank = 1, .shape = {ELEMENTS}, .data = x};
    cubek_error error;
    for (int round = 0; round < ROUNDS; round++) {
        x[ELEMENTS - 1] = round;
        assert_true(cubek_send(*state, "run", COPY, &input, 1, &error));
    }
    assert_null(cubek_call(*state, "info", NULL, NULL, 0, &error));
    for (int round = 0; round < ROUNDS; round++) {
        x[ELEMENTS - 1] = round;
        expect_tensor(cubek_receive(*state, &error), "y", x, ELEMENTS);
    }
    assert_null(cubek_receive(*state, &error));
    assert_string_equal(error.kind, "invalid_request");
}

static void test_errors_leave_the_connection_usable(void **state)
{
    cubek_error error;
    const char *params = "{\"kernel\": {\"use\": \"attention\", \"recipes\": {\"mask\": \"j <= row\"}}}";
    assert_null(cubek_call(*state, "run", params, NULL, 0, &error));
    assert_string_equal(error.kind, "invalid_kernel");
    assert_string_equal(error.pointer, "/kernel/recipes/mask");
    assert_int_equal(error.column, 6);

    assert_null(cubek_call(*state, "run", "{", NULL, 0, &error));
    assert_null(cubek_call(*state, "run", COPY, &(cubek_tensor){.name = "x", .dtype = "f33"}, 1, &error));
    assert_string_equal(error.kind, "invalid_argument");
    cubek_reply *reply = cubek_call(*state, "sync", NULL, NULL, 0, &error);
    assert_non_null(reply);
    cubek_reply_free(reply);

    assert_null(cubek_connect("absent.sock", &error));
    assert_string_equal(error.kind, "connection");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_put_and_get_a_reversed_view, connect_to_daemon, disconnect),
        cmocka_unit_test_setup_teardown(test_pipelining, connect_to_daemon, disconnect),
        cmocka_unit_test_setup_teardown(test_errors_leave_the_connection_usable, connect_to_daemon,
                                        disconnect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
