#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *ck_text_reserve(ck_text *text, size_t bytes)
{
    size_t needed = text->length + bytes + 1;
    if (!text->data || needed > text->capacity) {
        size_t capacity = needed > 2 * text->capacity ? needed + 64 : 2 * text->capacity;
        char *data = realloc(text->data, capacity);
        if (!data)
            abort();
        data[text->length] = '\0';
        text->data = data;
        text->capacity = capacity;
    }
    return text->data + text->length;
}

void ck_text_append(ck_text *text, const void *data, size_t bytes)
{
    char *end = ck_text_reserve(text, bytes);
    if (bytes)
        memcpy(end, data, bytes);
    end[bytes] = '\0';
    text->length += bytes;
}

void ck_text_add(ck_text *text, const char *string)
{
    ck_text_append(text, string, strlen(string));
}

void ck_text_format_list(ck_text *text, const char *format, va_list arguments)
{
    char *formatted = NULL;
    int length = vasprintf(&formatted, format, arguments);
    if (length < 0)
        abort();
    ck_text_append(text, formatted, (size_t)length);
    free(formatted);
}

void ck_text_format(ck_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ck_text_format_list(text, format, arguments);
    va_end(arguments);
}

const char *ck_text_string(const ck_text *text)
{
    return text->data ? text->data : "";
}

void ck_text_release(ck_text *text)
{
    free(text->data);
    *text = (ck_text){0};
}
