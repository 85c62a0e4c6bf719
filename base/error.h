/* Failure is `false` (or NULL) and a ck_error, filled where the cause is known. It holds no pointer, so it
 * outlives any arena and can be sent between processes. */
#pragma once

#include "base/common.h"

#define CK_ERROR_KINDS(X) /* id, name in the protocol, JSON-RPC code */ \
    X(INTERNAL, "internal", -32603)                                     \
    X(INVALID_REQUEST, "invalid_request", -32602)                       \
    X(INVALID_KERNEL, "invalid_kernel", -32602)                         \
    X(INVALID_ARGUMENT, "invalid_argument", -32602)                     \
    X(NOT_FOUND, "not_found", -32001)                                   \
    X(UNSUPPORTED, "unsupported", -32002)                               \
    X(LIMIT, "limit", -32003)                                           \
    X(DENIED, "denied", -32004)                                         \
    X(TIMEOUT, "timeout", -32005)                                       \
    X(DEVICE_LOST, "device_lost", -32006)

#define CK_AS_ERROR_KIND(id, name, code) CK_ERROR_##id,
typedef enum {
    CK_ERROR_KINDS(CK_AS_ERROR_KIND) CK_ERROR_KIND_COUNT
} ck_error_kind;

/* A JSON pointer into a request's params, and a column from 1 within that string (0 for none). */
typedef struct {
    const char *pointer;
    int column;
} ck_location;

typedef struct {
    ck_error_kind kind;
    int column;
    char pointer[256];
    char message[1024];
} ck_error;

const char *ck_error_kind_name(ck_error_kind kind);
int ck_error_kind_code(ck_error_kind kind);

/* Text that is too long is cut between characters. */
void ck_error_set(ck_error *error, ck_error_kind kind, ck_location location, const char *format, ...)
    CK_PRINTF(4, 5);

static inline bool ck_failed(void)
{
    return false;
}

/* Both fill the error and give false. They are macros so that the static analyser sees the false. */
#define ck_fail_at(error, kind, location, ...) (ck_error_set(error, kind, location, __VA_ARGS__), ck_failed())
#define ck_fail(error, kind, ...) ck_fail_at(error, kind, (ck_location){0}, __VA_ARGS__)
