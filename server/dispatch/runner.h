/* Drives one device worker: starts it when there is work, gives it turns, and replaces it when it dies,
 * faults or passes its deadline. */
#pragma once

#include "server/dispatch/lane.h"
#include "server/state/pool.h"

ck_runner *ck_runner_create(ck_listed_device *device);

/* Its child must have been reaped. */
void ck_runner_destroy(ck_runner *runner);

/* Starts the worker now, for work that is still waiting for its kernel. */
void ck_runner_warm(ck_runner *runner);

/* A worker that is not wanted is stopped once it has been idle for a while. */
void ck_runner_set_wanted(ck_runner *runner, bool is_wanted);

/* Has the worker unmap it. */
void ck_runner_release_slab(ck_runner *runner, const ck_pooled_slab *slab);

void ck_runner_forget_recording(ck_runner *runner, const struct ck_script *script);

/* For lanes. */
struct ck_share_queue *ck_runner_shares(ck_runner *runner);
void ck_runner_wake(ck_runner *runner);

/* Nobody waits for the turn in progress, so it is not worth a long wait to the others. */
void ck_runner_abandon_turn(ck_runner *runner);

/* From now on no turn, whatever it writes, outlasts its connection. */
void ck_runners_hurry(void);
