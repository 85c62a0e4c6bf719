/* Inside libcubek: requests into bytes, and bytes into replies. No I/O. */
#pragma once

#include <sys/uio.h>

#include "base/arena.h"
#include "base/error.h"
#include "clients/c/cubek.h"

/* The line, then the ranges of the payload, which point into the caller's tensors. */
typedef struct {
    struct iovec *parts;
    size_t part_count;
} ck_outgoing;

bool ck_outgoing_encode(ck_arena *arena, int64_t id, const char *method, const char *params,
                        const cubek_tensor *tensors, size_t tensor_count, ck_outgoing *outgoing,
                        ck_error *error);

/* Reads a reply's line, and makes room for the payload, which the caller then fills. NULL if it is no reply.
 */
cubek_reply *ck_reply_decode(const char *line, size_t length, struct iovec *payload);

/* Whether the reply is an error, which is then copied out. */
bool ck_reply_is_error(const cubek_reply *reply, cubek_error *error);

/* Both give false. */
bool ck_error_export(const ck_error *cause, cubek_error *error);
bool ck_error_export_as(const char *kind, const ck_error *cause, cubek_error *error);
