#include "server/worker/scratch.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"

#define PREFIX "cubekd-compile-%d-"

enum {
    OPEN_FOLDERS = 4
};

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static ck_arena paths;
static const char *outer;
static const char *entered;

void ck_scratch_enter(void)
{
    outer = ck_arena_format(&paths, "%s", temporary_folder());
    entered = mkdtemp(ck_arena_format(&paths, "%s/" PREFIX "XXXXXX", outer, getpid()));
    if (entered)
        setenv("TMPDIR", entered, true);
}

void ck_scratch_leave(void)
{
    if (entered)
        remove_tree(entered);
    setenv("TMPDIR", outer, true);
    ck_arena_release(&paths);
}

/* Anyone can make such a name in /tmp, so only folders of our own count. */
void ck_scratch_remove(pid_t worker)
{
    CK_AUTO(ck_arena) arena = {0};
    const char *prefix = ck_arena_format(&arena, PREFIX, worker);
    DIR *folder = opendir(temporary_folder());
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        const char *path = ck_arena_format(&arena, "%s/%s", temporary_folder(), entry->d_name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid())
            remove_tree(path);
    }
    closedir(folder);
}
