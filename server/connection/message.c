#include "server/connection/message.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    LEAST_TRIMMED_LINE_BYTES = 1 << 20
};

ck_message *ck_message_create(ck_user *user, int64_t line_bytes)
{
    ck_message *message = ck_allocate(sizeof *message);
    message->references = 1;
    message->user = user;
    message->charged_bytes = message->line_bytes = line_bytes;
    user->host_bytes += line_bytes;
    return message;
}

/* A long line parses into millions of small pieces, which malloc would keep for good. */
static void delete_json(void *context)
{
    const ck_message *message = context;
    cJSON_Delete(message->json);
    if (message->line_bytes >= LEAST_TRIMMED_LINE_BYTES)
        malloc_trim(0);
}

void ck_message_unreference(ck_message *message)
{
    if (!message || --message->references > 0)
        return;
    message->user->host_bytes -= message->charged_bytes;
    ck_host_block_release(&message->payload);
    ck_descriptors_clear(&message->descriptors, ck_close_off_loop);
    if (message->line_bytes > CK_LONG_BYTES) {
        ck_offload(delete_json, free, message);
        return;
    }
    delete_json(message);
    free(message);
}
