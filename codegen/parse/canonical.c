/* One text for all spellings of a description. Strings are led by their length, so none can pass for syntax.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/parse/reader.h"

typedef enum {
    PART_DOCUMENTED, /* a description or a pass: its `name` and `doc` do not count */
    PART_PASSES,
    PART_USED, /* a description here is written in its turn, if it is used */
    PART_CODE,
    PART_VERBATIM, /* strings that are data */
} part;

typedef struct {
    const char *key;
    const cJSON *json;
} member;

static bool joins_words(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '.';
}

/* Drops the white space and comments outside quotes, but for one space between words. */
static const char *squeeze(ck_arena *arena, const char *code)
{
    char *squeezed = ck_arena_allocate(arena, strlen(code) + 1);
    char *end = squeezed;
    char quote = '\0';
    while (*code) {
        const char *next = quote ? code : ck_skip_blanks(code);
        if (next > code) {
            if (end > squeezed && joins_words(end[-1]) && joins_words(*next))
                *end++ = ' ';
            code = next;
            continue;
        }
        if (*code == quote)
            quote = '\0';
        else if (!quote && (*code == '\'' || *code == '"'))
            quote = *code;
        *end++ = *code++;
    }
    return squeezed;
}

static void write_string(const char *string, ck_text *text)
{
    ck_text_format(text, "%zu\"%s", strlen(string), string);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const member *)a)->key, ((const member *)b)->key);
}

static void write_json(ck_arena *arena, const cJSON *json, part kind, ck_text *text);

static part part_below(part kind, const char *key)
{
    if (kind != PART_DOCUMENTED)
        return kind;
    if (strcmp(key, "comptime") == 0 || strcmp(key, "require") == 0)
        return PART_VERBATIM;
    if (strcmp(key, "use") == 0 || strcmp(key, "backward") == 0)
        return PART_USED;
    return strcmp(key, "passes") == 0 ? PART_PASSES : PART_CODE;
}

static void write_object(ck_arena *arena, const cJSON *object, part kind, ck_text *text)
{
    static const char *const remarks[] = {CK_REMARK_KEYS, "$schema", "version", NULL};
    member *members = CK_NEW_ARRAY(arena, member, cJSON_GetArraySize(object));
    size_t count = 0;
    for (const cJSON *json = object->child; json; json = json->next) {
        if (kind != PART_DOCUMENTED || ck_word_find(remarks, json->string) < 0)
            members[count++] = (member){squeeze(arena, json->string), json};
    }
    qsort(members, count, sizeof *members, compare_members);
    ck_text_add(text, "{");
    for (size_t at = 0; at < count; at++) {
        write_string(members[at].key, text);
        write_json(arena, members[at].json, part_below(kind, members[at].key), text);
    }
    ck_text_add(text, "}");
}

static void write_json(ck_arena *arena, const cJSON *json, part kind, ck_text *text)
{
    if (cJSON_IsObject(json) && kind == PART_USED) {
        ck_text_add(text, "{}");
    } else if (cJSON_IsObject(json)) {
        write_object(arena, json, kind, text);
    } else if (cJSON_IsArray(json)) {
        ck_text_add(text, "[");
        for (const cJSON *item = json->child; item; item = item->next)
            write_json(arena, item, kind == PART_PASSES ? PART_DOCUMENTED : kind, text);
        ck_text_add(text, "]");
    } else if (cJSON_IsString(json)) {
        write_string(kind == PART_VERBATIM ? json->valuestring : squeeze(arena, json->valuestring), text);
    } else if (cJSON_IsNumber(json)) {
        ck_value number = ck_literal_from_json(json);
        if (number.kind == CK_VALUE_INTEGER)
            ck_text_format(text, "(%s)", ck_wide_text(arena, number.integer));
        else
            ck_text_format(text, "(%a)", number.real);
    } else {
        ck_text_add(text, cJSON_IsTrue(json) ? "(true)" : "(false)");
    }
}

void ck_write_canonical(ck_arena *scratch, const cJSON *layer, ck_text *text)
{
    write_json(scratch, layer, PART_DOCUMENTED, text);
}
