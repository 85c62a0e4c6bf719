#include "clients/cli/start.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/c/message.h"
#include "clients/cli/command.h"
#include "clients/cli/files.h"
#include "protocol/address.h"

enum {
    DEFAULT_IDLE_SECONDS = 600,
    POLL_MICROSECONDS = 5000,
    MOST_POLLS = 60 * (1000000 / POLL_MICROSECONDS),
    /* A daemon that is just leaving holds the cache a moment longer than the socket. */
    ATTEMPTS = 3,
    RETRY_MICROSECONDS = 300000,
    MOST_LOG_BYTES = 1 << 20
};

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* Where there is no $XDG_RUNTIME_DIR, as in a container. Others can write in /tmp, so the folder is checked.
 */
static const char *make_private_folder(ck_arena *arena, ck_error *error)
{
    const char *folder = ck_arena_format(arena, "%s/cubek-%u", setting("TMPDIR", "/tmp"), geteuid());
    struct stat status;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &status) != 0) {
        ck_refuse(error, "cannot make %s for the daemon's socket: %s", folder, strerror(errno));
        return NULL;
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 0077)) {
        ck_refuse(error, "%s is not a folder that only you can use; remove it, or set XDG_RUNTIME_DIR",
                  folder);
        return NULL;
    }
    return folder;
}

static bool find_own_socket(ck_arena *arena, struct sockaddr_un *address, ck_error *error)
{
    const char *folder = setting("XDG_RUNTIME_DIR", NULL);
    if (!folder || *folder != '/')
        folder = make_private_folder(arena, error);
    return folder &&
           ck_socket_address(ck_arena_format(arena, "%s/cubek.sock", folder), CK_TO_LISTEN, address, error);
}

/* The cubekd beside this program is of the same build. */
static const char *find_daemon(ck_arena *arena)
{
    char self[PATH_MAX];
    const char *beside =
        realpath("/proc/self/exe", self) ? ck_arena_format(arena, "%s/cubekd", dirname(self)) : "";
    return access(beside, X_OK) == 0 ? beside : "cubekd";
}

/* It keeps none of our descriptors, or a pipeline that reads our output would wait for it. */
static bool spawn_daemon(const char *const *arguments, const char *log, pid_t *daemon, ck_error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t every_signal;
    sigfillset(&every_signal);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    int failure =
        posix_spawnp(daemon, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return !failure || ck_refuse(error, "no daemon is running, and %s cannot be started: %s", arguments[0],
                                 strerror(failure));
}

static cubek_connection *wait_for_daemon(const char *path, pid_t daemon, const char *log, ck_error *error)
{
    for (int poll = 0; poll < MOST_POLLS; poll++) {
        cubek_error unused;
        bool has_left = waitpid(daemon, NULL, WNOHANG) != 0;
        cubek_connection *connection = cubek_connect(path, &unused);
        if (connection)
            return connection;
        if (has_left) {
            CK_AUTO(ck_text) said = {0};
            ck_file_read(log, MOST_LOG_BYTES, &said, error);
            ck_refuse(error, "no daemon is running, and a new one stopped at once:\n%.*s",
                      (int)ck_max((int64_t)said.length - 1, 0), ck_text_string(&said));
            return NULL;
        }
        usleep(POLL_MICROSECONDS);
    }
    ck_error_set(error, CK_ERROR_TIMEOUT, (ck_location){0},
                 "cubekd (process %d) is not listening after a minute; its log is %s", daemon, log);
    return NULL;
}

static cubek_connection *start(ck_arena *arena, const char *path, ck_error *error)
{
    const char *log = ck_arena_format(arena, "%s.log", path);
    const char *idle = setting("CUBEK_IDLE_SECONDS", ck_arena_format(arena, "%d", DEFAULT_IDLE_SECONDS));
    const char *arguments[] = {find_daemon(arena), "--socket", path, "--idle-exit", idle, NULL};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        usleep(attempt ? RETRY_MICROSECONDS : 0);
        pid_t daemon = 0;
        if (!spawn_daemon(arguments, log, &daemon, error))
            return NULL;
        cubek_connection *connection = wait_for_daemon(path, daemon, log, error);
        if (connection)
            fprintf(stderr,
                    "cubek-client: started your own cubekd (process %d) on %s; it exits when idle for %s s\n",
                    daemon, path, idle);
        if (connection || error->kind == CK_ERROR_TIMEOUT)
            return connection;
    }
    return NULL;
}

/* Of clients that arrive together, the first to take the lock starts the daemon, and the rest find it. */
static cubek_connection *start_once(ck_arena *arena, const char *path, ck_error *error)
{
    const char *lock_path = ck_arena_format(arena, "%s.start", path);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    cubek_connection *connection = NULL;
    cubek_error unused;
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        ck_refuse(error, "no daemon is running, and none can be started: %s: %s", lock_path, strerror(errno));
    else if (!(connection = cubek_connect(path, &unused)))
        connection = start(arena, path, error);
    if (lock >= 0)
        close(lock);
    return connection;
}

cubek_connection *ck_connect_or_start(const char *path, struct sockaddr_un *address, cubek_error *error)
{
    ck_error cause;
    if (!ck_socket_address(path, CK_TO_CONNECT, address, &cause)) {
        ck_error_export_as("connection", &cause, error);
        return NULL;
    }
    if (path || setting("CUBEK_SOCKET", NULL))
        return cubek_connect(address->sun_path, error);
    cubek_connection *connection =
        access(address->sun_path, F_OK) == 0 ? cubek_connect(address->sun_path, error) : NULL;
    if (connection)
        return connection;

    CK_AUTO(ck_arena) arena = {0};
    if (find_own_socket(&arena, address, &cause))
        connection = start_once(&arena, address->sun_path, &cause);
    if (!connection)
        ck_error_export_as("connection", &cause, error);
    return connection;
}
