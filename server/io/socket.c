#include "server/io/socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(CK_MOST_DESCRIPTORS_AT_ONCE * sizeof(int))];
} control_data;

void ck_descriptors_add(ck_descriptors *queue, int descriptor)
{
    int *items = reallocarray(queue->items, (size_t)queue->count + 1, sizeof *items);
    if (!items)
        abort();
    queue->items = items;
    queue->items[queue->count++] = descriptor;
}

int ck_descriptors_take(ck_descriptors *queue)
{
    if (queue->count == 0)
        return -1;
    int oldest = queue->items[0];
    memmove(queue->items, queue->items + 1, (size_t)--queue->count * sizeof oldest);
    return oldest;
}

void ck_descriptors_clear(ck_descriptors *queue, void (*dispose)(int descriptor))
{
    for (int at = 0; dispose && at < queue->count; at++)
        dispose(queue->items[at]);
    free(queue->items);
    *queue = (ck_descriptors){0};
}

ssize_t ck_socket_send(int socket, const void *data, size_t bytes, const ck_descriptors *descriptors)
{
    if (descriptors->count == 0)
        return send(socket, data, bytes, MSG_NOSIGNAL);
    if (descriptors->count > CK_MOST_DESCRIPTORS_AT_ONCE)
        abort();
    size_t list_bytes = (size_t)descriptors->count * sizeof(int);
    control_data control;
    memset(&control, 0, sizeof control);
    control.header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(list_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.space + CMSG_LEN(0), descriptors->items, list_bytes);
    struct iovec part = {(void *)data, bytes};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_SPACE(list_bytes)};
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t ck_socket_receive(int socket, void *data, size_t bytes, int flags, ck_descriptors *descriptors)
{
    control_data control;
    struct iovec part = {data, bytes};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    if (received < 0)
        return received;
    descriptors->some_were_lost |= (message.msg_flags & MSG_CTRUNC) != 0;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
            int descriptor = -1;
            memcpy(&descriptor, CMSG_DATA(header) + at, sizeof descriptor);
            ck_descriptors_add(descriptors, descriptor);
        }
    }
    return received;
}
