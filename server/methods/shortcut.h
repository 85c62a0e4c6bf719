/* The script and result of a prepared launch's last use, for the next to queue as they are. There is one only
 * where every tensor is a buffer, and it goes when one of those is freed, so it keeps none alive. */
#pragma once

#include "server/methods/invocation.h"

typedef struct ck_shortcut ck_shortcut;

/* Both are for a `launch`, and do nothing if it changes anything of what was prepared. The first gives
 * whether it has queued the request. The second takes a request that is ready to be queued; *slot must stay
 * in place. */
bool ck_shortcut_take(const ck_shortcut *shortcut, const ck_invocation *prepared, ck_request *request);
void ck_shortcut_keep(ck_shortcut **slot, const ck_request *request);

/* Takes NULL too. */
void ck_shortcut_drop(ck_shortcut *shortcut);
