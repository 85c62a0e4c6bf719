/* One line on standard error for each event. Any thread may call. Under systemd, lines carry the journal's
 * priority in place of a time. */
#pragma once

#include "base/common.h"

/* The values are syslog's. */
typedef enum {
    CK_LOG_ERROR = 3,
    CK_LOG_WARNING = 4,
    CK_LOG_INFO = 6,
    CK_LOG_DEBUG = 7
} ck_log_level;

/* "error", "warning", "info" or "debug". False for any other name. */
bool ck_log_set_level(const char *name);

/* Control characters are escaped, so a client's text cannot forge a line. */
void ck_log(ck_log_level level, const char *format, ...) CK_PRINTF(2, 3);
