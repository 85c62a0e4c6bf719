/* The life of the loop's process, from its first socket to its last handle. */
#pragma once

#include "server/options.h"

/* Serves until a signal or idleness ends it. Gives the exit status. */
int ck_daemon_run(const ck_daemon_options *options);
