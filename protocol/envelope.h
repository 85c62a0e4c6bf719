/* The JSON-RPC 2.0 object around a request or a reply. */
#pragma once

#include "protocol/json.h"

enum {
    CK_CODE_PARSE_ERROR = -32700,
    CK_CODE_INVALID_REQUEST = -32600,
    CK_CODE_UNKNOWN_METHOD = -32601
};

/* What comes with a line. For a batch it is the sum over the members, which take their shares in order. */
typedef struct {
    int64_t payload_bytes;
    int64_t descriptors;
} ck_attachments;

/* Takes any JSON value. After a failure, the next message cannot be found. */
bool ck_envelope_attachments(const cJSON *message, ck_attachments *attachments, ck_error *error);

/* Points into the JSON. */
typedef struct {
    const cJSON *id; /* NULL for a notification */
    const char *method;
    const cJSON *params; /* may be NULL */
} ck_envelope;

/* Sets the id even on failure, where there is a usable one. */
bool ck_envelope_read(const cJSON *request, ck_envelope *envelope, ck_error *error);

/* Appends a JSON-RPC error object. A `code` of 0 stands for that of the error's kind. */
void ck_error_write_json(ck_text *text, const ck_error *error, int code);
