/* Single tensors of .safetensors files. */
#pragma once

#include "clients/cli/npy.h"

typedef struct {
    const char *path;
    const char *name;     /* NULL for the file's only tensor, else the one called `argument` */
    const char *argument; /* what the kernel calls it */
} ck_safetensors_choice;

/* Reads only the header, and says where in the file the array's bytes start. Its data is left NULL. */
bool ck_safetensors_find(const ck_safetensors_choice *choice, ck_array *array, int64_t *start_bytes,
                         ck_error *error);

/* What comes before the data in a file of one row-major tensor. */
void ck_safetensors_format_header(const char *name, const ck_array *array, ck_text *header);
