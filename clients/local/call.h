/* From a call over DLPack to one that the binder takes. */
#pragma once

#include "clients/local/launcher.h"
#include "clients/local/positions.h"

typedef struct {
    ck_arena arena;
    cJSON *params;
    ck_local_device *device;
    ck_call call;
    /* For each argument. */
    void **addresses;
    ck_reach *reaches;
    ck_position *positions;
} ck_read_call;

/* `read` starts as zeros, and is released whatever this gives. */
bool ck_call_read(cubek_kernel *kernel, const cubek_local_call *given, ck_read_call *read, ck_error *error);
void ck_read_call_release(ck_read_call *read);

DLDataType ck_dlpack_type(ck_dtype type);

/* An `invalid_argument` error that points at the argument. */
void ck_argument_error(ck_error *error, const char *name, const char *format, ...) CK_PRINTF(3, 4);
#define ck_refuse_tensor(error, name, ...) (ck_argument_error(error, name, __VA_ARGS__), ck_failed())
