/* cubekd: the daemon, and by its first argument each of its workers. */
#include <stdlib.h>
#include <string.h>

#include "server/daemon.h"
#include "server/worker/worker.h"

int main(int count, char **arguments)
{
    if (count == 5 && strcmp(arguments[1], CK_WORKER_FLAG) == 0)
        return ck_worker_main(arguments[2], arguments[3], strtoll(arguments[4], NULL, 10));
    CK_AUTO(ck_arena) arena = {0};
    ck_daemon_options options;
    int status = EXIT_SUCCESS;
    return ck_daemon_options_read(&arena, count, arguments, &options, &status) ? ck_daemon_run(&options)
                                                                               : status;
}
