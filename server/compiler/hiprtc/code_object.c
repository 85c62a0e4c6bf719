/* The metadata is a MessagePack map for each entry, with sorted keys, so all that is wanted follows ".name".
 * A short string is its length plus 0xa0, then its bytes. */
#include "server/compiler/hiprtc/code_object.h"

#include <string.h>

typedef struct {
    const unsigned char *at;
    const unsigned char *end;
} cursor;

static const char *packed(ck_arena *arena, const char *string)
{
    return ck_arena_format(arena, "%c%s", 0xa0 + (int)strlen(string), string);
}

/* What follows the next occurrence, which is nothing if there is none. */
static cursor after(cursor from, const char *bytes)
{
    const unsigned char *found = memmem(from.at, (size_t)(from.end - from.at), bytes, strlen(bytes));
    return (cursor){found ? found + strlen(bytes) : from.end, from.end};
}

/* Below 0x80 a number is itself. After 0xcc, 0xcd or 0xce it has 1, 2 or 4 bytes, the highest first. */
static double number_of(ck_arena *arena, cursor map, const char *key)
{
    cursor value = after(map, packed(arena, key));
    if (value.at == value.end)
        return 0;
    int tag = *value.at++;
    if (tag < 0xcc || tag > 0xce)
        return tag;
    double number = 0;
    for (int bytes = 1 << (tag - 0xcc); bytes > 0 && value.at < value.end; bytes--)
        number = number * 256 + *value.at++;
    return number;
}

void ck_code_object_read(ck_arena *arena, const ck_binary *binary, const char *entry, cJSON *pass)
{
    cursor whole = {binary->data, (const unsigned char *)binary->data + binary->bytes};
    cursor map = after(whole, ck_arena_format(arena, "%s%s", packed(arena, ".name"), packed(arena, entry)));
    cJSON_AddNumberToObject(pass, "registers", number_of(arena, map, ".vgpr_count"));
    cJSON_AddNumberToObject(pass, "spill_bytes", 4 * number_of(arena, map, ".vgpr_spill_count"));
    cJSON_AddNumberToObject(pass, "stack_bytes", number_of(arena, map, ".private_segment_fixed_size"));
    cJSON_AddArrayToObject(pass, "warnings");
}
