#include "codegen/emit/writer.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_STEM = 40
};

struct ck_name_count {
    struct ck_name_count *next;
    const char *stem;
    int count;
};

CK_PRINTF(2, 0) static void write_indented(ck_writer *writer, const char *format, va_list arguments)
{
    ck_text_format(&writer->text, "%*s", 4 * writer->depth, "");
    ck_text_format_list(&writer->text, format, arguments);
}

void ck_line(ck_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_indented(writer, format, arguments);
    va_end(arguments);
    ck_text_add(&writer->text, "\n");
}

void ck_open(ck_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_indented(writer, format, arguments);
    va_end(arguments);
    ck_text_add(&writer->text, " {\n");
    writer->depth++;
}

void ck_open_block(ck_writer *writer)
{
    ck_line(writer, "{");
    writer->depth++;
}

void ck_else(ck_writer *writer)
{
    writer->depth--;
    ck_open(writer, "} else");
}

void ck_close(ck_writer *writer)
{
    writer->depth--;
    ck_line(writer, "}");
}

/* Leading underscores go too: such names belong to the vendors' compilers. */
static const char *stem_of(ck_arena *arena, const char *hint)
{
    char stem[LONGEST_STEM];
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)hint; *at && length < sizeof stem; at++) {
        if (*at < 128 && (isalpha(*at) || (length > 0 && (isdigit(*at) || *at == '_'))))
            stem[length++] = (char)*at;
    }
    return ck_arena_copy(arena, stem, length);
}

const char *ck_fresh_name(ck_writer *writer, const char *hint)
{
    const char *stem = hint ? stem_of(writer->arena, hint) : "";
    if (*stem == '\0' || strcmp(stem, "t") == 0)
        return ck_arena_format(writer->arena, "t_%d", writer->unnamed_count++);
    struct ck_name_count *entry = writer->names;
    while (entry && strcmp(entry->stem, stem) != 0)
        entry = entry->next;
    if (!entry) {
        entry = CK_NEW(writer->arena, struct ck_name_count);
        *entry = (struct ck_name_count){writer->names, stem, 0};
        writer->names = entry;
    }
    return ck_arena_format(writer->arena, "%s_%d", stem, entry->count++);
}

void ck_writer_release(ck_writer *writer)
{
    ck_text_release(&writer->text);
}
