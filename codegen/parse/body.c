/* Passes and their statements. Scopes are settled here, so the checker meets no name twice. */
#include <string.h>

#include "codegen/parse/reader.h"

typedef struct {
    ck_statement **end;
    int depth;
    const cJSON *return_line; /* in a recipe's outermost block */
} block_reading;

static bool read_block(ck_reader *reader, ck_field list, int depth, ck_statement **block);

static bool require_member(ck_reader *reader, ck_field object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object.json, key) ||
           ck_reject(reader, object.place, "the key '%s' is missing", key);
}

static bool read_if(ck_reader *reader, ck_field object, int depth, ck_statement *statement)
{
    static const char *const keys[] = {"if", "then", "else", NULL};
    statement->kind = CK_STATEMENT_IF;
    if (!ck_field_check_keys(reader, object, keys) || !require_member(reader, object, "then") ||
        !ck_field_resolved(reader, ck_field_member(reader, object, "if"), &statement->value))
        return false;
    reader->conditional_depth++;
    bool is_read = read_block(reader, ck_field_member(reader, object, "then"), depth, &statement->body) &&
                   read_block(reader, ck_field_member(reader, object, "else"), depth, &statement->otherwise);
    reader->conditional_depth--;
    return is_read;
}

/* `key` is "where" or "while". */
static bool read_masked(ck_reader *reader, ck_field object, const char *key, int depth,
                        ck_statement *statement)
{
    statement->kind = strcmp(key, "while") == 0 ? CK_STATEMENT_WHILE : CK_STATEMENT_WHERE;
    return require_member(reader, object, "do") &&
           ck_field_resolved(reader, ck_field_member(reader, object, key), &statement->value) &&
           read_block(reader, ck_field_member(reader, object, "do"), depth, &statement->body);
}

static int read_axis_name(ck_reader *reader, ck_field field)
{
    if (!ck_field_check_string(reader, field, "k"))
        return -1;
    return ck_resolve_axis(reader, field.json->valuestring, field.place);
}

static bool read_for(ck_reader *reader, ck_field object, int depth, ck_statement *statement)
{
    statement->kind = CK_STATEMENT_FOR;
    ck_field name = ck_field_member(reader, object, "for");
    bool is_parameter = reader->recipe && cJSON_IsString(name.json) &&
                        ck_word_find(reader->recipe->parameters, name.json->valuestring) >= 0;
    if ((!is_parameter && read_axis_name(reader, name) < 0) ||
        !ck_field_resolved(reader, name, &statement->target) ||
        !ck_field_resolved(reader, ck_field_member(reader, object, "from"), &statement->from) ||
        !ck_field_resolved(reader, ck_field_member(reader, object, "to"), &statement->to) ||
        !ck_note_loop(reader, statement->target))
        return false;
    if (!cJSON_GetObjectItemCaseSensitive(object.json, "where"))
        return require_member(reader, object, "do") &&
               read_block(reader, ck_field_member(reader, object, "do"), depth, &statement->body);
    statement->body = CK_NEW(reader->arena, ck_statement);
    return read_masked(reader, object, "where", depth, statement->body);
}

static bool read_statement(ck_reader *reader, ck_field item, void *context)
{
    static const char *const keys[] = {"for", "from", "to",   "where", "while",
                                       "do",  "if",   "then", "else",  NULL};
    static const char *const for_keys[] = {"for", "from", "to", "where", "do", NULL};
    static const char *const where_keys[] = {"where", "do", NULL};
    static const char *const while_keys[] = {"while", "do", NULL};
    block_reading *block = context;
    if (++reader->statement_count > CK_MAX_STATEMENTS)
        return ck_reject_excess(reader, item.place, "statements", CK_MAX_STATEMENTS);
    if (item.json == block->return_line)
        return ck_read_return(reader, item);
    if (cJSON_IsString(item.json) && !*ck_skip_blanks(item.json->valuestring))
        return true;
    ck_statement *statement = CK_NEW(reader->arena, ck_statement);
    *block->end = statement;
    block->end = &statement->next;

    if (cJSON_IsString(item.json)) {
        bool is_read = ck_read_line(reader, item, statement);
        while (*block->end)
            block->end = &(*block->end)->next;
        return is_read;
    }
    if (cJSON_IsObject(item.json) && !ck_field_check_keys(reader, item, keys))
        return false;
    if (ck_field_member(reader, item, "for").json)
        return ck_field_check_keys(reader, item, for_keys) && read_for(reader, item, block->depth, statement);
    if (ck_field_member(reader, item, "where").json)
        return ck_field_check_keys(reader, item, where_keys) &&
               read_masked(reader, item, "where", block->depth, statement);
    if (ck_field_member(reader, item, "while").json)
        return ck_field_check_keys(reader, item, while_keys) &&
               read_masked(reader, item, "while", block->depth, statement);
    if (ck_field_member(reader, item, "if").json)
        return read_if(reader, item, block->depth, statement);
    return ck_reject(reader, item.place,
                     "a statement is a string, or an object with 'for', 'where', 'while' or 'if'");
}

static bool reject_unread(ck_reader *reader, const ck_expression *name)
{
    ck_suggestion suggestion = {.word = name->text};
    for (int at = 0; at < reader->local_count; at++) {
        if (reader->locals[at]->is_variable)
            ck_suggestion_offer(&suggestion, reader->locals[at]->name->text);
    }
    return ck_reject_term(reader, name, "no statement reads '%s' before its block ends%s", name->text,
                          suggestion.nearest
                              ? ck_suggestion_text(reader->arena, &suggestion)
                              : "; to keep it, declare a variable before the block, or store it");
}

static bool read_block(ck_reader *reader, ck_field list, int depth, ck_statement **block)
{
    if (depth == CK_MAX_BLOCK_DEPTH)
        return ck_reject_excess(reader, list.place, "blocks within each other", CK_MAX_BLOCK_DEPTH);
    int outer_locals = reader->local_count;
    int earlier_complaints = reader->complaint_count;
    block_reading reading = {.end = block, .depth = depth + 1};
    if (reader->recipe && depth == 0)
        reading.return_line = cJSON_GetArrayItem(list.json, cJSON_GetArraySize(list.json) - 1);
    if (!ck_field_each_item(reader, list, read_statement, &reading))
        return false;
    /* An unknown name may be the mistyped reader, and makes the better message. */
    for (int at = outer_locals; at < reader->local_count && reader->complaint_count == earlier_complaints;
         at++) {
        if (!reader->locals[at]->is_variable && !reader->locals[at]->is_read)
            return reject_unread(reader, reader->locals[at]->name);
    }
    while (reader->local_count > outer_locals)
        reader->locals[--reader->local_count]->has_ended = true;
    return true;
}

bool ck_read_recipe_statements(ck_reader *reader, ck_field list)
{
    if (!list.json->child)
        return ck_read_return(reader, list);
    ck_local *locals[CK_MAX_LOCALS];
    reader->locals = locals;
    reader->locals_by_name = &(ck_table){0};
    bool is_read = read_block(reader, list, 0, &reader->recipe->statements);
    reader->locals = NULL;
    reader->locals_by_name = NULL;
    return is_read;
}

static bool read_grid_axis(ck_reader *reader, ck_field item, void *context)
{
    ck_declared_pass *pass = context;
    int axis = read_axis_name(reader, item);
    if (axis < 0)
        return false;
    if (pass->grid_axes & ck_axis_bit(axis))
        return ck_reject(reader, item.place, "'%s' is in the grid twice", item.json->valuestring);
    pass->grid_axes |= ck_axis_bit(axis);
    pass->grid[pass->grid_count++] = axis;
    return true;
}

static bool read_body(ck_reader *reader, ck_field body, ck_declared_pass *pass)
{
    ck_description *draft = reader->draft;
    reader->pass = pass;
    reader->reads = &pass->reads;
    if (!read_block(reader, body, 0, &pass->body))
        return false;
    reader->pass = NULL;
    reader->reads = NULL;
    ck_follow_recipes(draft, &pass->reads);
    for (int axis = 0; axis < draft->axis_count; axis++) {
        if (ck_symbol_set_has(&pass->reads, draft->axes[axis].symbol->index))
            pass->whole_axes |= ck_axis_bit(axis) & ~(pass->grid_axes | pass->loop_axes);
    }
    ck_find_traits(draft, pass);
    return true;
}

static bool read_pass(ck_reader *reader, ck_field object)
{
    ck_declared_pass *pass = &reader->draft->passes[reader->draft->pass_count++];
    pass->place = object.place;
    pass->has_grid = ck_field_member(reader, object, "grid").json != NULL;
    return require_member(reader, object, "body") &&
           ck_field_resolved(reader, ck_field_member(reader, object, "if"), &pass->condition) &&
           ck_field_each_item(reader, ck_field_member(reader, object, "grid"), read_grid_axis, pass) &&
           read_body(reader, ck_field_member(reader, object, "body"), pass);
}

bool ck_read_formula(ck_reader *reader, ck_field root)
{
    ck_description *draft = reader->draft;
    draft->passes = CK_NEW(reader->arena, ck_declared_pass);
    draft->pass_count = 1;
    draft->schedule.place = draft->passes->schedule.place = draft->passes->place = root.place;
    return read_body(reader, ck_field_member(reader, root, "formula"), draft->passes);
}

static bool read_listed_pass(ck_reader *reader, ck_field object, void *unused)
{
    (void)unused;
    static const char *const keys[] = {CK_REMARK_KEYS,   "if", "grid", "body", "schedules",
                                       CK_SCHEDULE_KEYS, NULL};
    return ck_field_check_keys(reader, object, keys) && ck_field_check_remarks(reader, object) &&
           read_pass(reader, object);
}

bool ck_read_passes(ck_reader *reader, ck_field root)
{
    ck_field passes = ck_field_member(reader, root, "passes");
    int count = passes.json ? cJSON_GetArraySize(passes.json) : 1;
    if (count > CK_MAX_PASSES)
        return ck_reject_excess(reader, passes.place, "passes", CK_MAX_PASSES);
    reader->draft->passes = CK_NEW_ARRAY(reader->arena, ck_declared_pass, count);
    if (!passes.json)
        return read_pass(reader, root);
    if (ck_field_member(reader, root, "grid").json || ck_field_member(reader, root, "body").json)
        return ck_reject(reader, passes.place, "'passes' replaces 'grid' and 'body'; move them into a pass");
    if (count == 0)
        return ck_reject(reader, passes.place, "this must be a list of at least one pass");
    return ck_field_each_item(reader, passes, read_listed_pass, NULL);
}
