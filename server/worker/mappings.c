#include "server/worker/mappings.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "server/worker/worker.h"

enum {
    LEAST_KEPT_BYTES = 1 << 20
};

void ck_mapping_release(ck_mapping *mapping)
{
    if (mapping->start)
        munmap(mapping->start, mapping->bytes);
    *mapping = (ck_mapping){0};
}

/* A descriptor of -1 gives fresh pages. */
static char *map_pages(ck_mapping *mapping, ck_file_range range, ck_error *error)
{
    int64_t skipped = range.offset % sysconf(_SC_PAGESIZE);
    size_t bytes = (size_t)(range.bytes + skipped);
    int protection = PROT_READ | (range.is_written ? PROT_WRITE : 0);
    int flags = MAP_POPULATE | (range.descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    void *start = mmap(NULL, bytes, protection, flags, range.descriptor, range.offset - skipped);
    if (start == MAP_FAILED) {
        ck_error_set(error, CK_ERROR_LIMIT, (ck_location){0}, "cannot map %zu bytes on the host: %m", bytes);
        return NULL;
    }
    *mapping = (ck_mapping){start, bytes};
    return (char *)start + skipped;
}

char *ck_map_scratch(ck_mapping *mapping, int64_t bytes, ck_error *error)
{
    return map_pages(mapping, (ck_file_range){.descriptor = -1, .bytes = bytes, .is_written = true}, error);
}

/* A driver pins only pages that can be written, so that is tried first. The range then says which it was. */
static char *map_writable_if_allowed(ck_mapping *mapping, ck_file_range *range, ck_error *error)
{
    bool must_write = range->is_written;
    range->is_written = true;
    char *data = map_pages(mapping, *range, error);
    if (data || must_write)
        return data;
    range->is_written = false;
    return map_pages(mapping, *range, error);
}

char *ck_map_file(ck_mapping *mapping, ck_file_range range, ck_error *error)
{
    return map_writable_if_allowed(mapping, &range, error);
}

static void let_go(ck_kept_files *kept, ck_device *device, ck_kept_file *file)
{
    if (!file->mapping.start)
        return;
    if (file->is_pinned)
        device->calls->unpin(device, file->mapping.start);
    ck_mapping_release(&file->mapping);
    *file = (ck_kept_file){0};
    kept->count--;
}

static int64_t nanoseconds_of(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static bool is_same_file(const ck_kept_file *file, const struct stat *status)
{
    return file->mapping.start && file->status.st_dev == status->st_dev &&
           file->status.st_ino == status->st_ino;
}

static bool holds(const ck_file_range *outer, const ck_file_range *inner)
{
    return outer->offset <= inner->offset && inner->offset + inner->bytes <= outer->offset + outer->bytes &&
           outer->is_written >= inner->is_written;
}

/* A hole punched in a file takes away its pages, and a driver would go on using those that it pinned.
 * Punching moves the file's time of change, provided that the clock has ticked since the change before. */
static bool would_show_a_change(const struct stat *status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds_of(now) > nanoseconds_of(status->st_ctim);
}

static ck_kept_file *find(ck_kept_files *kept, ck_device *device, const ck_file_range *range,
                          const struct stat *status)
{
    for (ck_kept_file *file = kept->files; file < kept->files + CK_MOST_KEPT_FILES; file++) {
        if (!is_same_file(file, status))
            continue;
        if (file->is_pinned && nanoseconds_of(file->status.st_ctim) != nanoseconds_of(status->st_ctim))
            let_go(kept, device, file);
        else if (holds(&file->range, range))
            return file;
    }
    return NULL;
}

static ck_kept_file *vacate_oldest(ck_kept_files *kept, ck_device *device)
{
    ck_kept_file *oldest = kept->files;
    for (ck_kept_file *file = kept->files; file < kept->files + CK_MOST_KEPT_FILES; file++)
        oldest = file->used_ns < oldest->used_ns ? file : oldest;
    let_go(kept, device, oldest);
    return oldest;
}

char *ck_kept_files_map(ck_kept_files *kept, ck_device *device, ck_mapping *mapping, ck_file_range range,
                        ck_error *error)
{
    struct stat status;
    if (range.bytes < LEAST_KEPT_BYTES || fstat(range.descriptor, &status) != 0)
        return ck_map_file(mapping, range, error);
    ck_kept_file *file = find(kept, device, &range, &status);
    if (!file) {
        char *data = map_writable_if_allowed(mapping, &range, error);
        if (!data || (device->calls->pin && !would_show_a_change(&status)))
            return data;
        file = vacate_oldest(kept, device);
        *file = (ck_kept_file){.mapping = *mapping, .data = data, .range = range, .status = status};
        file->is_pinned = device->calls->pin && device->calls->pin(device, mapping->start, mapping->bytes);
        *mapping = (ck_mapping){0};
        kept->count++;
    }
    file->used_ns = ck_worker_now_ns();
    return file->data + (range.offset - file->range.offset);
}

void ck_kept_files_expire(ck_kept_files *kept, ck_device *device, uint64_t now_ns)
{
    for (ck_kept_file *file = kept->files; kept->count > 0 && file < kept->files + CK_MOST_KEPT_FILES;
         file++) {
        if (now_ns - file->used_ns >= CK_KEEP_FILE_MS * UINT64_C(1000000))
            let_go(kept, device, file);
    }
}
