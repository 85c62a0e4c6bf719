/* The host's processors as a device inside a client's process. */
#pragma once

#include "server/device/cpu_pool.h"
#include "server/device/device.h"

/* For memory that is the caller's own. It has no slabs, no transfers and no `permit`, and `zero` touches only
 * the bytes named. It has at most `threads` threads, and for 0 as many as the process may use. They are
 * the team's, unless that is NULL. */
ck_device *ck_cpu_device_borrow(int threads, ck_cpu_team *team, ck_error *error);
