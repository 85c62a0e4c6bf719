/* A line that has arrived, with its payload and descriptors. The requests in it share it. */
#pragma once

#include "protocol/envelope.h"
#include "server/io/block.h"
#include "server/io/socket.h"
#include "server/state/user.h"

enum {
    /* Work on more than this is done off the loop. */
    CK_LONG_BYTES = 32 << 10,
    /* What a descriptor counts as, so that limits on memory bound descriptors too. */
    CK_DESCRIPTOR_WEIGHT_BYTES = 1 << 20
};

typedef struct {
    int references;
    ck_user *user;
    cJSON *json; /* NULL if the line could not be read */
    int64_t line_bytes;
    ck_host_block payload;
    ck_descriptors descriptors;
    int64_t charged_bytes; /* to the user */

    /* Then each request in it gets this error. */
    bool has_failed;
    int code; /* 0 for that of the error's kind */
    ck_error error;
} ck_message;

/* With one reference. */
ck_message *ck_message_create(ck_user *user, int64_t line_bytes);

/* Takes NULL too. */
void ck_message_unreference(ck_message *message);
