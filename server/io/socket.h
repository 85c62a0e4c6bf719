/* Bytes and descriptors over a Unix socket. Both calls return as send and recv do. */
#pragma once

#include <sys/types.h>

#include "base/common.h"

enum {
    CK_MOST_DESCRIPTORS_AT_ONCE = 253 /* Linux's SCM_MAX_FD */
};

#define CK_OUT_OF_DESCRIPTORS "the daemon has run out of descriptors; raise its RLIMIT_NOFILE"

/* A queue of descriptors. A zeroed one is empty. */
typedef struct {
    int *items;
    int count;
    bool some_were_lost; /* the process had no room for one that was sent to it */
} ck_descriptors;

void ck_descriptors_add(ck_descriptors *queue, int descriptor);

/* The oldest, or -1. */
int ck_descriptors_take(ck_descriptors *queue);

/* Gives each to `dispose`, if it is not NULL, and empties the queue. */
void ck_descriptors_clear(ck_descriptors *queue, void (*dispose)(int descriptor));

ssize_t ck_socket_send(int socket, const void *data, size_t bytes, const ck_descriptors *descriptors);
ssize_t ck_socket_receive(int socket, void *data, size_t bytes, int flags, ck_descriptors *descriptors);
