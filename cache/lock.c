#include "cache/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static int open_locked(const char *path)
{
    for (;;) {
        int descriptor = open(path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (descriptor < 0)
            return -1;
        struct stat status;
        bool is_locked = flock(descriptor, LOCK_EX | LOCK_NB) == 0 && fstat(descriptor, &status) == 0;
        /* The last holder removes the file as it goes, and a lock on a removed file keeps nobody out. */
        if (is_locked && status.st_nlink > 0)
            return descriptor;
        int cause = errno;
        close(descriptor);
        errno = cause;
        if (!is_locked)
            return -1;
    }
}

bool ck_lock_take(ck_lock *lock, const char *guarded_path)
{
    ck_text path = {0};
    ck_text_format(&path, "%s.lock", guarded_path);
    int descriptor = open_locked(path.data);
    if (descriptor < 0) {
        ck_text_release(&path);
        return false;
    }
    *lock = (ck_lock){.path = path.data, .descriptor = descriptor};
    return true;
}

void ck_lock_release(ck_lock *lock)
{
    if (!lock->path)
        return;
    unlink(lock->path);
    close(lock->descriptor);
    free(lock->path);
    *lock = (ck_lock){0};
}
