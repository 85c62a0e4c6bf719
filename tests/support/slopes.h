/* Checks a gradient: the reference evaluator's against finite differences of the forward, and a device's
 * against the reference evaluator's. */
#pragma once

#include "tests/support/harness.h"

typedef struct {
    const char *kernel;  /* as JSON */
    const char *tensors; /* its inputs, as the harness takes them, with @ for the float type */
    const char *of;      /* the list, or NULL */
    const char *params;  /* further members of the request, or NULL */
    const char *outputs; /* the list of optional outputs that get a d_NAME too, or NULL */
} ck_gradient_call;

/* In f64, along a random direction and along a few single elements of each input. */
bool ck_gradient_has_the_slopes(const ck_gradient_call *call, ck_error *error);

/* Binds the gradient with a random d_NAME for each float output. `saved` is a list, or NULL. */
bool ck_gradient_bind(ck_trial *trial, const char *device, const ck_gradient_call *call, const char *type,
                      const char *saved);

/* For a trial that has been checked. If its report lists reductions to save, the forward that saves them must
 * give the kernel's results, and the gradient that takes them must give the trial's. */
bool ck_gradient_agrees_when_saved(ck_trial *trial, const ck_gradient_call *call, const char *type);
