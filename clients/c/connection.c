/* libcubek's socket. The daemon stops reading a connection whose replies pile up, so sending also receives.
 */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "clients/c/message.h"
#include "protocol/address.h"

enum {
    READ_BYTES = 1 << 16
};

struct cubek_connection {
    int socket;
    int64_t sent_count;
    int64_t received_count;
    ck_text inbox;
    size_t taken_bytes; /* of the inbox */
};

static bool fail_connection(const char *action, const char *cause, cubek_error *error)
{
    ck_error described;
    ck_error_set(&described, CK_ERROR_INTERNAL, (ck_location){0}, "%s: %s", action, cause);
    return ck_error_export_as("connection", &described, error);
}

static bool refuse(const char *message, cubek_error *error)
{
    ck_error cause;
    ck_error_set(&cause, CK_ERROR_INVALID_REQUEST, (ck_location){0}, "%s", message);
    return ck_error_export(&cause, error);
}

cubek_connection *cubek_connect(const char *path, cubek_error *error)
{
    struct sockaddr_un address;
    ck_error cause;
    if (!ck_socket_address(path, CK_TO_CONNECT, &address, &cause)) {
        ck_error_export_as("connection", &cause, error);
        return NULL;
    }
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0 ||
        TEMP_FAILURE_RETRY(connect(descriptor, (struct sockaddr *)&address, sizeof address))) {
        CK_AUTO(ck_arena) arena = {0};
        const char *reason = errno == ENOENT || errno == ECONNREFUSED
                                 ? "no daemon is listening there; start cubekd"
                                 : strerror(errno);
        fail_connection(ck_arena_format(&arena, "cannot connect to %s", address.sun_path), reason, error);
        if (descriptor >= 0)
            close(descriptor);
        return NULL;
    }
    cubek_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        abort();
    connection->socket = descriptor;
    return connection;
}

void cubek_disconnect(cubek_connection *connection)
{
    if (!connection)
        return;
    close(connection->socket);
    ck_text_release(&connection->inbox);
    free(connection);
}

/* Waits for at least one byte. Gives 0 on failure. */
static size_t receive_some(cubek_connection *connection, void *destination, size_t capacity,
                           cubek_error *error)
{
    ssize_t count = TEMP_FAILURE_RETRY(recv(connection->socket, destination, capacity, 0));
    if (count > 0)
        return (size_t)count;
    fail_connection("no reply came", count == 0 ? "the daemon closed the connection" : strerror(errno),
                    error);
    return 0;
}

static bool fill_inbox(cubek_connection *connection, cubek_error *error)
{
    ck_text *inbox = &connection->inbox;
    if (connection->taken_bytes > inbox->length / 2) {
        inbox->length -= connection->taken_bytes;
        memmove(inbox->data, inbox->data + connection->taken_bytes, inbox->length);
        connection->taken_bytes = 0;
    }
    size_t count = receive_some(connection, ck_text_reserve(inbox, READ_BYTES), READ_BYTES, error);
    inbox->length += count;
    return count > 0;
}

static void drop_sent(ck_outgoing *outgoing, size_t bytes)
{
    for (; outgoing->part_count && bytes >= outgoing->parts->iov_len;
         outgoing->parts++, outgoing->part_count--)
        bytes -= outgoing->parts->iov_len;
    if (bytes) {
        outgoing->parts->iov_base = (char *)outgoing->parts->iov_base + bytes;
        outgoing->parts->iov_len -= bytes;
    }
}

/* A daemon that hangs up part way, as on a message past a limit, has said why first. So that is no failure
 * here: cubek_receive finds the reason. */
static bool send_all(cubek_connection *connection, ck_outgoing outgoing, cubek_error *error)
{
    while (outgoing.part_count) {
        struct msghdr message = {.msg_iov = outgoing.parts,
                                 .msg_iovlen = (size_t)ck_min((int64_t)outgoing.part_count, IOV_MAX)};
        ssize_t count = sendmsg(connection->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count >= 0) {
            drop_sent(&outgoing, (size_t)count);
            continue;
        }
        if (errno == EPIPE || errno == ECONNRESET)
            return true;
        struct pollfd events = {connection->socket, POLLIN | POLLOUT, 0};
        if ((errno != EAGAIN && errno != EINTR) || TEMP_FAILURE_RETRY(poll(&events, 1, -1)) < 0)
            return fail_connection("cannot send to the daemon", strerror(errno), error);
        if ((events.revents & POLLIN) && !fill_inbox(connection, error))
            return true;
    }
    return true;
}

bool cubek_send(cubek_connection *connection, const char *method, const char *params,
                const cubek_tensor *tensors, size_t tensor_count, cubek_error *error)
{
    CK_AUTO(ck_arena) arena = {0};
    ck_outgoing outgoing;
    ck_error cause;
    if (!ck_outgoing_encode(&arena, connection->sent_count + 1, method, params, tensors, tensor_count,
                            &outgoing, &cause))
        return ck_error_export(&cause, error);
    if (!send_all(connection, outgoing, error))
        return false;
    connection->sent_count++;
    return true;
}

/* The line stays valid until the inbox is next filled. */
static const char *receive_line(cubek_connection *connection, size_t *length, cubek_error *error)
{
    for (size_t searched = 0;;) {
        const char *start = ck_text_string(&connection->inbox) + connection->taken_bytes;
        size_t waiting = connection->inbox.length - connection->taken_bytes;
        const char *end = memchr(start + searched, '\n', waiting - searched);
        if (end) {
            *length = (size_t)(end - start);
            connection->taken_bytes += *length + 1;
            return start;
        }
        searched = waiting;
        if (!fill_inbox(connection, error))
            return NULL;
    }
}

static bool receive_payload(cubek_connection *connection, struct iovec payload, cubek_error *error)
{
    size_t waiting = connection->inbox.length - connection->taken_bytes;
    size_t done = waiting < payload.iov_len ? waiting : payload.iov_len;
    memcpy(payload.iov_base, ck_text_string(&connection->inbox) + connection->taken_bytes, done);
    connection->taken_bytes += done;
    while (done < payload.iov_len) {
        size_t count =
            receive_some(connection, (char *)payload.iov_base + done, payload.iov_len - done, error);
        if (count == 0)
            return false;
        done += count;
    }
    return true;
}

cubek_reply *cubek_receive(cubek_connection *connection, cubek_error *error)
{
    if (connection->received_count == connection->sent_count) {
        refuse("no request is waiting for a reply", error);
        return NULL;
    }
    connection->received_count++;
    size_t length = 0;
    const char *line = receive_line(connection, &length, error);
    if (!line)
        return NULL;
    struct iovec payload;
    cubek_reply *reply = ck_reply_decode(line, length, &payload);
    if (!reply) {
        fail_connection("the reply is unreadable", "the socket does not seem to be cubekd's", error);
        return NULL;
    }
    if (!receive_payload(connection, payload, error) || ck_reply_is_error(reply, error)) {
        cubek_reply_free(reply);
        return NULL;
    }
    return reply;
}

cubek_reply *cubek_call(cubek_connection *connection, const char *method, const char *params,
                        const cubek_tensor *tensors, size_t tensor_count, cubek_error *error)
{
    if (connection->received_count != connection->sent_count) {
        refuse("earlier requests are waiting; take their replies with cubek_receive first", error);
        return NULL;
    }
    return cubek_send(connection, method, params, tensors, tensor_count, error)
               ? cubek_receive(connection, error)
               : NULL;
}
