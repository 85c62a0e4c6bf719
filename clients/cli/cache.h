/* What the actions of the command `cache` share. Their second operand is the key or the file. */
#pragma once

#include "clients/cli/request.h"

ck_exit_status ck_cache_warm(const ck_options *options);

/* "exported 3 kernels" */
void ck_cache_say_done(const ck_options *options, const char *verb, int count);
