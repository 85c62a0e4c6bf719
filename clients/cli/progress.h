/* One line on standard error that shows a wait and its length. Off a terminal it shows nothing. */
#pragma once

#include "base/common.h"

/* Starts the line, or changes its words. */
void ck_progress_show(const char *format, ...) CK_PRINTF(1, 2);

/* Erases it, if it is shown. */
void ck_progress_end(void);
