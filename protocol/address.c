#include "protocol/address.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/arena.h"

static const char *default_path(ck_arena *arena, ck_address_use use)
{
    const char *chosen = getenv("CUBEK_SOCKET");
    if (chosen && *chosen)
        return chosen;
    const char *folder = getenv("XDG_RUNTIME_DIR");
    if (!folder || !*folder)
        return CK_SYSTEM_SOCKET;
    const char *own = ck_arena_format(arena, "%s/cubek.sock", folder);
    bool only_system_exists = access(own, F_OK) != 0 && access(CK_SYSTEM_SOCKET, F_OK) == 0;
    return use == CK_TO_CONNECT && only_system_exists ? CK_SYSTEM_SOCKET : own;
}

bool ck_socket_address(const char *path, ck_address_use use, struct sockaddr_un *address, ck_error *error)
{
    CK_AUTO(ck_arena) arena = {0};
    const char *chosen = path ? path : default_path(&arena, use);
    size_t length = strlen(chosen);
    if (length == 0 || length >= sizeof address->sun_path)
        return ck_fail(error, CK_ERROR_INVALID_ARGUMENT,
                       "a socket's path takes 1 to %zu bytes, and '%s' has %zu", sizeof address->sun_path - 1,
                       chosen, length);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, chosen, length);
    return true;
}
