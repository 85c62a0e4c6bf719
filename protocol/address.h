/* Where the daemon listens. */
#pragma once

#include <sys/un.h>

#include "base/error.h"

#define CK_SYSTEM_SOCKET "/run/cubek/cubek.sock"

typedef enum {
    CK_TO_LISTEN,
    CK_TO_CONNECT
} ck_address_use;

/* `path` if it is not NULL, else $CUBEK_SOCKET, else $XDG_RUNTIME_DIR/cubek.sock, else the system's socket. A
 * client passes over the user's own socket when there is none. Fails on a path too long for a socket. */
bool ck_socket_address(const char *path, ck_address_use use, struct sockaddr_un *address, ck_error *error);
