#include "codegen/parse/table.h"

#include <sodium.h>
#include <string.h>

/* The key need not be secret: the limits on names bound what a crowded bucket costs. */
static uint8_t bucket_of(const char *name)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    unsigned char hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, (const unsigned char *)name, strlen(name), key);
    return hash[0];
}

static const ck_table_entry *first_named(const ck_table_entry *entry, const char *name)
{
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}

void ck_table_add(ck_arena *arena, ck_table *table, const char *name, void *item)
{
    const ck_table_entry **bucket = &table->buckets[bucket_of(name)];
    ck_table_entry *entry = CK_NEW(arena, ck_table_entry);
    *entry = (ck_table_entry){name, item, *bucket};
    *bucket = entry;
}

const ck_table_entry *ck_table_find(const ck_table *table, const char *name)
{
    return first_named(table->buckets[bucket_of(name)], name);
}

const ck_table_entry *ck_table_earlier(const ck_table_entry *entry)
{
    return first_named(entry->next, entry->name);
}
