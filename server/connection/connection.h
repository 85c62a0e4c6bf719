/* Clients' connections: each reads requests, runs them in order, and writes their replies. */
#pragma once

/* `on_change` is called whenever one has been opened or has gone. */
void ck_connections_start(void (*on_change)(void));

/* Takes over the socket, which must not block. */
void ck_connection_open(int socket);

/* Each answers what it has been sent, and then closes. */
void ck_connections_drain(void);

/* Each closes now, and goes once nothing is working on its requests. */
void ck_connections_abandon(void);
