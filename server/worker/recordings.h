/* The recordings that a device worker keeps, so that a replay sends it one command. Where the device has
 * graphs, the first replay captures one, and each replay launches that. */
#pragma once

#include "server/worker/commands.h"

/* `commands` are those of one job, without its end. With none, the recording is forgotten. */
void ck_recording_store(ck_executor *executor, int64_t number, ck_bytes commands);

bool ck_recording_replay(ck_executor *executor, int64_t number, ck_error *error);

/* For when a module that they may launch is about to be unloaded. */
void ck_recordings_forget(ck_executor *executor);
