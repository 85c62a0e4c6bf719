#include "server/worker/recordings.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    char digits[24];
} recording_name;

typedef struct {
    char *key;
    recording_name name;
    ck_text commands;
    bool was_captured; /* or that was tried */
    ck_graph *graph;
} recording;

static recording_name name_of(int64_t number)
{
    recording_name name;
    snprintf(name.digits, sizeof name.digits, "%lld", (long long)number);
    return name;
}

static void forget(ck_executor *executor, char **key)
{
    recording *stored = CK_CONTAINER(key, recording, key);
    ck_registry_remove(&executor->recordings, key);
    if (stored->graph)
        executor->device->calls->graph_destroy(executor->device, stored->graph);
    ck_text_release(&stored->commands);
    free(stored);
}

void ck_recordings_forget(ck_executor *executor)
{
    for (char **key; (key = ck_registry_any(&executor->recordings));)
        forget(executor, key);
}

void ck_recording_store(ck_executor *executor, int64_t number, ck_bytes commands)
{
    recording_name name = name_of(number);
    char **old = ck_registry_find(&executor->recordings, name.digits);
    if (old)
        forget(executor, old);
    if (commands.bytes == 0)
        return;
    recording *stored = ck_allocate(sizeof *stored);
    *stored = (recording){.key = stored->name.digits, .name = name};
    ck_text_append(&stored->commands, commands.data, commands.bytes);
    ck_registry_add(&executor->recordings, &stored->key);
}

static bool run_commands(ck_executor *executor, const recording *stored, ck_error *error)
{
    for (ck_bytes rest = {stored->commands.data, stored->commands.length}; rest.bytes > 0;) {
        const ck_command *command = CK_WIRE_TAKE(&rest, ck_command);
        if (!ck_command_run(executor, command, ck_wire_take(&rest), error))
            return false;
    }
    return true;
}

/* Nothing runs during a capture. So if it fails the commands can be run one by one, which also finds any
 * error that matters. */
static ck_graph *capture(ck_executor *executor, const recording *stored)
{
    ck_device *device = executor->device;
    ck_error unused;
    if (!device->calls->graph_begin || !device->calls->graph_begin(device, &unused))
        return NULL;
    bool is_whole = run_commands(executor, stored, &unused);
    ck_graph *graph = device->calls->graph_end(device, &unused);
    if (graph && !is_whole)
        device->calls->graph_destroy(device, graph);
    return is_whole ? graph : NULL;
}

bool ck_recording_replay(ck_executor *executor, int64_t number, ck_error *error)
{
    recording_name name = name_of(number);
    char **key = ck_registry_find(&executor->recordings, name.digits);
    if (!key)
        return ck_fail(error, CK_ERROR_INTERNAL, "the device's worker lacks recording %s", name.digits);
    recording *stored = CK_CONTAINER(key, recording, key);
    if (!stored->was_captured)
        stored->graph = capture(executor, stored);
    stored->was_captured = true;
    return stored->graph ? executor->device->calls->graph_launch(executor->device, stored->graph, error)
                         : run_commands(executor, stored, error);
}
