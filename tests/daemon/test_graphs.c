/* How a worker turns recordings into graphs, on a device that only notes its calls. */
#include <string.h>

#include "server/worker/recordings.h"
#include "tests/daemon/fixture.h"

static char calls_made[64];
static char failing_call;

static bool note(char call, ck_error *error)
{
    calls_made[strlen(calls_made)] = call;
    return call != failing_call || ck_fail(error, CK_ERROR_INTERNAL, "call %c failed", call);
}

static bool zero(ck_device *device, uint64_t to, uint64_t bytes, ck_error *error)
{
    (void)device;
    (void)to;
    return note((char)('0' + bytes), error);
}

static bool graph_begin(ck_device *device, ck_error *error)
{
    (void)device;
    return note('(', error);
}

static ck_graph *graph_end(ck_device *device, ck_error *error)
{
    return note(')', error) ? (ck_graph *)device : NULL;
}

static bool graph_launch(ck_device *device, ck_graph *graph, ck_error *error)
{
    assert_ptr_equal(graph, device);
    return note('G', error);
}

static void graph_destroy(ck_device *device, ck_graph *graph)
{
    assert_ptr_equal(graph, device);
    calls_made[strlen(calls_made)] = 'x';
}

static const struct story {
    const char *name;
    char failing_call;
    bool succeeds;
    const char *calls; /* of two replays, and then forgetting */
} stories[] = {
    {"a graph is captured once and launched each time", 0, true, "(12)GGx"},
    {"without a capture the commands run one by one", '(', true, "(1212"},
    {"so they do without a graph", ')', true, "(12)1212"},
    {"part of a recording is never launched as a graph", '2', false, "(12)x1212"},
};

static void replay_twice(void **state)
{
    static const ck_device_calls calls = {.zero = zero,
                                          .graph_begin = graph_begin,
                                          .graph_end = graph_end,
                                          .graph_launch = graph_launch,
                                          .graph_destroy = graph_destroy};
    const struct story *row = *state;
    memset(calls_made, 0, sizeof calls_made);
    failing_call = row->failing_call;
    ck_executor executor = {.device = &(ck_device){.calls = &calls}};
    CK_AUTO(ck_text) commands = {0};
    for (int bytes = 1; bytes <= 2; bytes++) {
        ck_wire_put(&commands, &(ck_command){.kind = CK_COMMAND_ZERO, .bytes = bytes}, sizeof(ck_command));
        ck_wire_put(&commands, NULL, 0);
    }
    ck_recording_store(&executor, 7, (ck_bytes){commands.data, commands.length});
    ck_error error;
    for (int count = 0; count < 2; count++)
        assert_int_equal(ck_recording_replay(&executor, 7, &error), row->succeeds);
    ck_recording_store(&executor, 7, (ck_bytes){0});
    assert_false(ck_recording_replay(&executor, 7, &error));
    assert_string_equal(calls_made, row->calls);
    ck_text_release(&executor.slabs);
}

int main(void)
{
    struct CMUnitTest tests[CK_LENGTH(stories)];
    for (size_t at = 0; at < CK_LENGTH(stories); at++)
        tests[at] = (struct CMUnitTest){
            .name = stories[at].name, .test_func = replay_twice, .initial_state = (void *)&stories[at]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
