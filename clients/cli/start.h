/* Reaching a daemon, and starting the user's own when there is none. */
#pragma once

#include <sys/un.h>

#include "clients/c/cubek.h"

/* A socket that the user names, as `path` or in $CUBEK_SOCKET, is some particular daemon's, so nothing is
 * started in its place. `address` is set to the socket that was tried. */
cubek_connection *ck_connect_or_start(const char *path, struct sockaddr_un *address, cubek_error *error);
