/* Runs a fuzz target once on each file that is named, for compilers without libFuzzer. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/fuzz/fuzzer.h"

static bool replay(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    struct stat status;
    size_t bytes = fstat(fileno(file), &status) == 0 ? (size_t)status.st_size : 0;
    /* With no byte to spare, so that a sanitizer sees a read past the end. */
    uint8_t *data = bytes ? malloc(bytes) : NULL;
    bool is_read = data && fread(data, 1, bytes, file) == bytes;
    fclose(file);
    if (is_read)
        LLVMFuzzerTestOneInput(data, bytes);
    free(data);
    return is_read;
}

int main(int count, char **arguments)
{
    if (count < 2) {
        fprintf(stderr, "usage: %s FILE...\n", arguments[0]);
        return EXIT_FAILURE;
    }
    for (int at = 1; at < count; at++) {
        fprintf(stderr, "%s\n", arguments[at]);
        if (!replay(arguments[at])) {
            fprintf(stderr, "that file is empty or cannot be read\n");
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
