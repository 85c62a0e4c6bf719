/* PNG and JPEG pictures, as tensors of [channels, height, width]. */
#pragma once

#include "clients/cli/npy.h"

typedef enum {
    CK_IMAGE_NONE,
    CK_IMAGE_PNG,
    CK_IMAGE_JPEG
} ck_image_format;

/* By the first bytes, since downloaded pictures often have the wrong extension. */
ck_image_format ck_image_format_of(const ck_text *content);

/* Replaces a file's content with its pixels, to which the array then points. They are u8, but a 16-bit PNG
 * gives u16 if `keeps_depth`. A JPEG is turned upright as its Exif data says. `path` is for messages. */
bool ck_image_decode(const char *path, ck_text *content, bool keeps_depth, ck_array *array, ck_error *error);

/* Appends the file for a row-major u8 array of [height, width] or [channels, height, width]. */
bool ck_image_encode(const char *path, ck_image_format format, const ck_array *array, ck_text *file,
                     ck_error *error);
