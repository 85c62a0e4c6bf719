/* Text in aligned columns. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* Start with `CK_AUTO(ck_text) table = {0};`, and add rows whose cells are parted by tabs and that end in a
 * line break. A cell that starts with this mark is set flush right. */
#define CK_RIGHT "\v"

/* On standard output. */
void ck_table_print(const ck_text *table, int indent);

/* Another program's text as one cell: control characters become spaces. */
const char *ck_cell(ck_arena *arena, const char *text);
