/* What codegen/gradient/ needs of the checker, for a derived kernel. */
#pragma once

#include "codegen/frontend.h"

typedef struct {
    ck_pass *pass;
    ck_tensor *tensors[CK_MAX_TENSORS]; /* by the description's numbers, phantoms too; NULL when absent */
} ck_checked;

/* One of the forward's passes, by its place among the facts' running ones, with its stated tiles only. */
bool ck_check_forward(ck_arena *arena, const ck_instance *instance, int running, ck_checked *checked,
                      ck_error *error);

/* A pass with no body, whose axes are all whole, under the request's schedule. */
bool ck_check_frame(ck_arena *arena, const ck_instance *instance, ck_checked *frame, ck_error *error);
