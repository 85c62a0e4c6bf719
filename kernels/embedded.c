#include "kernels/embedded.h"

#include <string.h>

const char *ck_embedded_text(const char *path)
{
    for (const ck_embedded_file *file = ck_embedded_files; file->path; file++) {
        if (strcmp(file->path, path) == 0)
            return file->text;
    }
    return NULL;
}
