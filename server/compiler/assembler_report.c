/* The log of ptxas has a section for each entry, with warnings anywhere:
 *
 *   ptxas info    : (C7514) Potential Performance Loss: ... in function 'pass0'
 *   ptxas info    : Function properties for pass0
 *   ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
 *   ptxas info    : Used 168 registers, used 1 barriers
 */
#include "server/compiler/assembler_report.h"

#include <ctype.h>
#include <string.h>

/* The number that stands just before the first `unit`, or 0. */
static double number_before(const char *text, const char *unit)
{
    const char *end = strstr(text, unit);
    double number = 0;
    double weight = 1;
    for (; end && end > text && isdigit((unsigned char)end[-1]); end--) {
        number += weight * (end[-1] - '0');
        weight *= 10;
    }
    return number;
}

static void add_resources(ck_arena *arena, cJSON *pass, const char *entry, const char *log)
{
    const char *section = strstr(log, ck_arena_format(arena, "Function properties for %s\n", entry));
    if (!section)
        return;
    cJSON_AddNumberToObject(pass, "registers", number_before(section, " registers"));
    cJSON_AddNumberToObject(pass, "spill_bytes",
                            number_before(section, " bytes spill stores") +
                                number_before(section, " bytes spill loads"));
    cJSON_AddNumberToObject(pass, "stack_bytes", number_before(section, " bytes stack frame"));
}

/* A warning that names no function may be about any of them. */
static void add_warnings(ck_arena *arena, cJSON *pass, const char *entry, const char *log)
{
    cJSON *warnings = cJSON_AddArrayToObject(pass, "warnings");
    const char *quoted = ck_arena_format(arena, "function '%s'", entry);
    for (const char *at = strstr(log, "(C75"); at; at = strstr(at + 1, "(C75")) {
        const char *warning = ck_arena_copy(arena, at, strcspn(at, "\n"));
        if (strstr(warning, quoted) || !strstr(warning, "function '"))
            cJSON_AddItemToArray(warnings, cJSON_CreateString(warning));
    }
}

void ck_assembler_log_read(ck_arena *arena, const ck_binary *binary, const char *entry, cJSON *pass)
{
    add_resources(arena, pass, entry, binary->log);
    add_warnings(arena, pass, entry, binary->log);
}

const char *ck_assembler_report_merge(ck_arena *arena, const ck_plan *plan, const ck_binary *binary,
                                      ck_pass_reader *read)
{
    cJSON *whole = cJSON_Parse(binary->report);
    cJSON *passes = cJSON_GetObjectItemCaseSensitive(whole, "passes");
    for (int number = 0; number < ck_min(plan->pass_count, cJSON_GetArraySize(passes)); number++)
        read(arena, binary, plan->passes[number].entry, cJSON_GetArrayItem(passes, number));
    char *printed = cJSON_PrintUnformatted(whole);
    const char *merged = printed ? ck_arena_copy(arena, printed, strlen(printed)) : binary->report;
    cJSON_free(printed);
    cJSON_Delete(whole);
    return merged;
}
