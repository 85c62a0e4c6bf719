/* Inside libcubek: a connection to one given socket. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "clients/c/cubek.h"

#define CK_TIMEOUT_VARIABLE "CUBEK_TIMEOUT_SECONDS"

/* Fills an error of the kind "connection", and gives false. */
bool ck_connection_fail(cubek_error *error, const char *format, ...) CK_PRINTF(2, 3);

/* The timeout is as for cubek_set_timeout, and holds for connecting too. */
cubek_connection *ck_connection_open(const char *path, double timeout_seconds, cubek_error *error);

/* Valid until the connection is closed. */
const char *ck_connection_path(const cubek_connection *connection);

/* The process that made the socket, or 0 where it is in another container. */
int ck_connection_peer(const cubek_connection *connection);

/* The user who made the socket, or -1. */
uid_t ck_connection_peer_user(const cubek_connection *connection);

/* Reads a number of seconds that is not negative. `name` says where the text came from. */
bool ck_timeout_parse(const char *name, const char *text, double *seconds, ck_error *error);

/* The time on a clock that never jumps. */
double ck_now_seconds(void);
