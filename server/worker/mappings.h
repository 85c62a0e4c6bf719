/* Memory on the host for a worker's transfers.
 *
 * Mapping a large file and pinning it for a GPU takes several times as long as the copy. So a client's memfd
 * stays mapped and pinned for a moment after a transfer, for the next one that brings the same file. */
#pragma once

#include <sys/stat.h>

#include "server/device/device.h"

/* Lasts for one command. A zeroed one is empty. */
typedef struct {
    void *start;
    size_t bytes;
} ck_mapping;

void ck_mapping_release(ck_mapping *mapping);

/* Fresh pages, or NULL. */
char *ck_map_scratch(ck_mapping *mapping, int64_t bytes, ck_error *error);

typedef struct {
    int descriptor; /* borrowed */
    int64_t offset;
    int64_t bytes;
    bool is_written;
} ck_file_range;

char *ck_map_file(ck_mapping *mapping, ck_file_range range, ck_error *error);

enum {
    CK_MOST_KEPT_FILES = 16
};

typedef struct {
    ck_mapping mapping; /* empty for a free entry */
    char *data;
    ck_file_range range;
    struct stat status;
    bool is_pinned;
    uint64_t used_ns;
} ck_kept_file;

/* A zeroed set is empty. */
typedef struct {
    ck_kept_file files[CK_MOST_KEPT_FILES];
    int count;
} ck_kept_files;

/* As ck_map_file, but the set may take the mapping over, or have one already. */
char *ck_kept_files_map(ck_kept_files *kept, ck_device *device, ck_mapping *mapping, ck_file_range range,
                        ck_error *error);

/* Lets go of those that have not been used for CK_KEEP_FILE_MS before `now_ns`. */
void ck_kept_files_expire(ck_kept_files *kept, ck_device *device, uint64_t now_ns);

enum {
    CK_KEEP_FILE_MS = 1000
};
