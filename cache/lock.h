/* Keeps a second daemon off a path, by a lock on PATH.lock. The kernel drops it when its holder dies. */
#pragma once

#include "base/common.h"

/* A zeroed one is not held. */
typedef struct {
    char *path;
    int descriptor;
} ck_lock;

/* On failure errno is set: to EWOULDBLOCK when another holds it. */
bool ck_lock_take(ck_lock *lock, const char *guarded_path);
void ck_lock_release(ck_lock *lock);
