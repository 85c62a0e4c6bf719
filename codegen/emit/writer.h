/* Writes indented C-like source, and hands out identifiers. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

typedef struct {
    ck_arena *arena;
    ck_text text;
    int depth;
    int unnamed_count;
    struct ck_name_count *names;
} ck_writer;

void ck_line(ck_writer *writer, const char *format, ...) CK_PRINTF(2, 3);
/* Writes the line and " {", then indents. */
void ck_open(ck_writer *writer, const char *format, ...) CK_PRINTF(2, 3);
void ck_open_block(ck_writer *writer);
void ck_else(ck_writer *writer);
void ck_close(ck_writer *writer);

/* A new identifier from a user's name, or from NULL. It ends in an underscore and a number (`acc_0`), as no
 * keyword, macro or name in a prelude does, so users' names can collide with nothing. */
const char *ck_fresh_name(ck_writer *writer, const char *hint);

void ck_writer_release(ck_writer *writer);
