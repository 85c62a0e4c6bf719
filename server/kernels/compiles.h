/* The queue of compiles, and the worker processes that do them. Users take turns. */
#pragma once

#include "server/state/user.h"

typedef struct ck_compile_order {
    ck_user *user;
    ck_text message; /* for a compile worker */
    /* The artifact lasts until this returns. */
    void (*done)(struct ck_compile_order *order, ck_bytes artifact, const ck_error *error);

    /* The rest is private. */
    bool is_queued;
    int retries;
    TAILQ_ENTRY(ck_compile_order) link;
} ck_compile_order;

void ck_compiles_start(void);

/* Kills the workers, and fails what they were doing. */
void ck_compiles_stop(void);

void ck_compiles_submit(ck_compile_order *order);

/* False if it has begun. */
bool ck_compiles_withdraw(ck_compile_order *order);
