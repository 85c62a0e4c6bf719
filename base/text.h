/* A growing run of bytes, always followed by a zero. A zeroed one is empty. Aborts when memory runs out. */
#pragma once

#include <stdarg.h>

#include "base/common.h"

typedef struct {
    char *data; /* NULL until something is added */
    size_t length;
    size_t capacity;
} ck_text;

void ck_text_append(ck_text *text, const void *data, size_t bytes);
void ck_text_add(ck_text *text, const char *string);
void ck_text_format(ck_text *text, const char *format, ...) CK_PRINTF(2, 3);
void ck_text_format_list(ck_text *text, const char *format, va_list arguments) CK_PRINTF(2, 0);

/* Room for that many more bytes at the end, not yet counted in the length. */
char *ck_text_reserve(ck_text *text, size_t bytes);

/* Never NULL. Valid until the text changes. */
const char *ck_text_string(const ck_text *text);
void ck_text_release(ck_text *text);
