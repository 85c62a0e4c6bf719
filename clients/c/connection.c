/* libcubek's socket. The daemon stops reading a connection whose replies pile up, so sending also receives.
 */
#include "clients/c/connection.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "clients/c/message.h"
#include "protocol/address.h"
#include "protocol/json.h"

enum {
    READ_BYTES = 1 << 16
};

struct cubek_connection {
    int socket;
    struct sockaddr_un address;
    int64_t sent_count;
    int64_t received_count;
    ck_text inbox;
    size_t taken_bytes;     /* of the inbox */
    double timeout_seconds; /* 0 for none */
    double start_seconds;   /* of the send or receive in progress */
    bool has_timed_out;
};

bool ck_connection_fail(cubek_error *error, const char *format, ...)
{
    CK_AUTO(ck_text) message = {0};
    va_list arguments;
    va_start(arguments, format);
    ck_text_format_list(&message, format, arguments);
    va_end(arguments);
    ck_error described;
    ck_error_set(&described, CK_ERROR_INTERNAL, (ck_location){0}, "%s", message.data);
    return ck_error_export_as("connection", &described, error);
}

static bool refuse(const char *message, cubek_error *error)
{
    ck_error cause;
    ck_error_set(&cause, CK_ERROR_INVALID_REQUEST, (ck_location){0}, "%s", message);
    return ck_error_export(&cause, error);
}

double ck_now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Read as JSON, since strtod would want a decimal comma in some programs' locales. */
bool ck_timeout_parse(const char *name, const char *text, double *seconds, ck_error *error)
{
    cJSON *json = ck_json_parse(text, strlen(text), NULL, error);
    *seconds = cJSON_GetNumberValue(json);
    cJSON_Delete(json);
    return *seconds >= 0 ||
           ck_fail(error, CK_ERROR_INVALID_ARGUMENT,
                   "%s is a number of seconds, such as 30 or 0.5, or 0 for no limit; not '%s'", name, text);
}

static bool fail_late(const cubek_connection *connection, cubek_error *error)
{
    return ck_connection_fail(error, "the daemon on %s did not answer within %g s",
                              connection->address.sun_path, connection->timeout_seconds);
}

/* A daemon that has stopped accepting makes connect() wait, once its backlog is full. */
static bool connect_in_time(cubek_connection *connection, cubek_error *error)
{
    double seconds = fmin(connection->timeout_seconds, INT_MAX);
    struct timeval limit = {(time_t)seconds, (suseconds_t)fmin(ceil(fmod(seconds, 1) * 1e6), 999999)};
    connection->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection->socket >= 0 &&
        setsockopt(connection->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
        TEMP_FAILURE_RETRY(connect(connection->socket, (struct sockaddr *)&connection->address,
                                   sizeof connection->address)) == 0)
        return true;
    if (errno == EAGAIN)
        return fail_late(connection, error);
    bool is_absent = errno == ENOENT || errno == ECONNREFUSED;
    return ck_connection_fail(error, "cannot connect to %s: %s", connection->address.sun_path,
                              is_absent ? "no daemon is listening there; start cubekd" : strerror(errno));
}

cubek_connection *ck_connection_open(const char *path, double timeout_seconds, cubek_error *error)
{
    struct sockaddr_un address;
    ck_error cause;
    if (!ck_socket_address(path, CK_TO_CONNECT, &address, &cause)) {
        ck_error_export_as("connection", &cause, error);
        return NULL;
    }
    cubek_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        abort();
    connection->address = address;
    cubek_set_timeout(connection, timeout_seconds);
    if (connect_in_time(connection, error))
        return connection;
    cubek_disconnect(connection);
    return NULL;
}

const char *ck_connection_path(const cubek_connection *connection)
{
    return connection->address.sun_path;
}

static struct ucred find_peer(const cubek_connection *connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

int ck_connection_peer(const cubek_connection *connection)
{
    return find_peer(connection).pid;
}

uid_t ck_connection_peer_user(const cubek_connection *connection)
{
    return find_peer(connection).uid;
}

void cubek_set_timeout(cubek_connection *connection, double seconds)
{
    connection->timeout_seconds = seconds > 0 ? seconds : 0;
}

void cubek_disconnect(cubek_connection *connection)
{
    if (!connection)
        return;
    if (connection->socket >= 0)
        close(connection->socket);
    ck_text_release(&connection->inbox);
    free(connection);
}

/* Gives the events that came, or 0 on failure. A late reply would be taken for the next request's, so a
 * timeout ends the connection. That also makes the daemon drop the work. */
static int wait_for(cubek_connection *connection, short wanted, cubek_error *error)
{
    struct pollfd events = {connection->socket, wanted, 0};
    while (!connection->has_timed_out) {
        double left_ms = (connection->start_seconds + connection->timeout_seconds - ck_now_seconds()) * 1e3;
        int count = poll(&events, 1,
                         connection->timeout_seconds > 0 ? (int)fmin(ceil(fmax(left_ms, 0)), INT_MAX) : -1);
        if (count > 0)
            return events.revents;
        if (count < 0 && errno != EINTR)
            return ck_connection_fail(error, "cannot wait for the daemon: %s", strerror(errno));
        connection->has_timed_out = count == 0 && left_ms <= 0;
    }
    shutdown(connection->socket, SHUT_RDWR);
    return fail_late(connection, error);
}

/* Waits for at least one byte. Gives 0 on failure. */
static size_t receive_some(cubek_connection *connection, void *destination, size_t capacity,
                           cubek_error *error)
{
    if (connection->timeout_seconds > 0 && !wait_for(connection, POLLIN, error))
        return 0;
    ssize_t count = TEMP_FAILURE_RETRY(recv(connection->socket, destination, capacity, 0));
    if (count > 0)
        return (size_t)count;
    return ck_connection_fail(error, "no reply came: %s",
                              count == 0 ? "the daemon closed the connection" : strerror(errno));
}

/* Starts the clock of a send or a receive. */
static bool begin_waiting(cubek_connection *connection, cubek_error *error)
{
    connection->start_seconds = ck_now_seconds();
    return !connection->has_timed_out ||
           ck_connection_fail(error, "the connection was closed when an earlier request timed out");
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
        if (errno != EAGAIN && errno != EINTR)
            return ck_connection_fail(error, "cannot send to the daemon: %s", strerror(errno));
        int events = wait_for(connection, POLLIN | POLLOUT, error);
        if (!events)
            return false;
        if ((events & POLLIN) && !fill_inbox(connection, error))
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
    if (!begin_waiting(connection, error) || !send_all(connection, outgoing, error))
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
    const char *line = begin_waiting(connection, error) ? receive_line(connection, &length, error) : NULL;
    if (!line)
        return NULL;
    struct iovec payload;
    cubek_reply *reply = ck_reply_decode(line, length, &payload);
    if (!reply) {
        ck_connection_fail(error, "the reply is unreadable: the socket does not seem to be cubekd's");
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
    if (connection->received_count != connection->sent_count && !connection->has_timed_out) {
        refuse("earlier requests are waiting; take their replies with cubek_receive first", error);
        return NULL;
    }
    return cubek_send(connection, method, params, tensors, tensor_count, error)
               ? cubek_receive(connection, error)
               : NULL;
}
