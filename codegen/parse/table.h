/* Things by name, so that a look-up costs the same however many names there are. A zeroed table is empty. */
#pragma once

#include "base/arena.h"

typedef struct ck_table_entry {
    const char *name;
    void *item;
    const struct ck_table_entry *next;
} ck_table_entry;

typedef struct {
    const ck_table_entry *buckets[256];
} ck_table;

/* The name must outlive the table. It may be there already. */
void ck_table_add(ck_arena *arena, ck_table *table, const char *name, void *item);

/* The newest entry of that name, and the one of its name before an entry; NULL if there is none. */
const ck_table_entry *ck_table_find(const ck_table *table, const char *name);
const ck_table_entry *ck_table_earlier(const ck_table_entry *entry);
