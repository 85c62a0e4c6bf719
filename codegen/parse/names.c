/* The one namespace: declaring names, and finding what each use of one means. */
#include <string.h>

#include "codegen/parse/builtins.h"
#include "codegen/parse/habits.h"
#include "codegen/parse/reader.h"

/* The search for a near name is slow beside the rest of parsing, and few complaints are ever shown. */
enum {
    MOST_SUGGESTIONS = 16
};

const char *ck_symbol_describe(const ck_symbol *symbol)
{
    static const char *const kinds[] = {
        [CK_SYMBOL_SLOT] = "a type slot", [CK_SYMBOL_COMPTIME] = "a comptime value",
        [CK_SYMBOL_SIZE] = "a size",      [CK_SYMBOL_SCALAR] = "a scalar input",
        [CK_SYMBOL_LET] = "a let",        [CK_SYMBOL_TENSOR] = "a tensor",
        [CK_SYMBOL_RECIPE] = "a recipe",  [CK_SYMBOL_AXIS] = "an axis",
    };
    return kinds[symbol->kind];
}

bool ck_symbol_is_visible(const ck_symbol *symbol, int layer)
{
    if (symbol->place->layer >= layer || symbol->place->layer == CK_STANDARD_LAYER)
        return symbol->place->layer == layer;
    return !symbol->is_private;
}

ck_symbol *ck_symbol_find(const ck_description *description, const char *name, int layer)
{
    const ck_table_entry *entry = ck_table_find(&description->symbols_by_name, name);
    while (entry && !ck_symbol_is_visible(entry->item, layer))
        entry = ck_table_earlier(entry);
    return entry ? entry->item : NULL;
}

const ck_symbol *ck_argument_find(const ck_description *description, const char *name)
{
    const ck_symbol *symbol = ck_symbol_find(description, name, description->top_layer + 1);
    /* A private name is not seen from a layer above its own. */
    symbol = symbol ? symbol : ck_symbol_find(description, name, description->top_layer);
    bool is_tensor = symbol && symbol->kind == CK_SYMBOL_TENSOR &&
                     description->tensors[symbol->number]->role != CK_TENSOR_SCRATCH;
    return is_tensor || (symbol && symbol->kind == CK_SYMBOL_SCALAR) ? symbol : NULL;
}

const ck_symbol *ck_symbol_named(const ck_description *description, const ck_expression *expression,
                                 ck_symbol_kind kind)
{
    if (expression->kind != CK_SYNTAX_NAME || expression->meaning != CK_MEANS_SYMBOL)
        return NULL;
    const ck_symbol *symbol = description->symbols[expression->number];
    return symbol->kind == kind ? symbol : NULL;
}

ck_symbol *ck_symbol_taken(const ck_reader *reader, const char *name, const ck_place *place)
{
    ck_symbol *symbol = ck_symbol_find(reader->description, name, place->layer);
    return symbol && symbol->is_hideable && symbol->place->layer < place->layer ? NULL : symbol;
}

static bool may_declare(ck_reader *reader, const char *name, const ck_place *place)
{
    if (!ck_is_name(name))
        return ck_reject(reader, place,
                         "'%s' cannot be a name: use up to %d letters, digits and underscores, with no digit "
                         "first, and no keyword",
                         name, CK_MAX_NAME_BYTES);
    const ck_symbol *earlier = ck_symbol_taken(reader, name, place);
    return !earlier ||
           ck_reject(reader, place, "'%s' is declared twice: it is already %s%s; choose another name", name,
                     ck_symbol_describe(earlier),
                     earlier->place->layer < place->layer ? " of the kernel in use" : "");
}

ck_symbol *ck_symbol_make(ck_reader *reader, const char *name, ck_symbol_kind kind, const ck_place *place)
{
    ck_description *draft = reader->draft;
    if (draft->symbol_count == CK_MAX_SYMBOLS) {
        (void)ck_reject_excess(reader, place, "names", CK_MAX_SYMBOLS);
        return NULL;
    }
    ck_symbol *symbol = CK_NEW(reader->arena, ck_symbol);
    symbol->name = ck_arena_copy(reader->arena, name, strlen(name));
    symbol->kind = kind;
    symbol->place = place;
    symbol->is_private = kind == CK_SYMBOL_AXIS || name[0] == '_';
    symbol->index = draft->symbol_count;
    if (kind == CK_SYMBOL_SIZE || kind == CK_SYMBOL_SCALAR || kind == CK_SYMBOL_LET)
        symbol->word = draft->word_count++;
    draft->symbols[draft->symbol_count++] = symbol;
    return symbol;
}

ck_symbol *ck_declare(ck_reader *reader, const char *name, ck_symbol_kind kind, const ck_place *place)
{
    ck_symbol *symbol = may_declare(reader, name, place) ? ck_symbol_make(reader, name, kind, place) : NULL;
    if (!symbol)
        return NULL;
    /* No argument or message may mix the two up. Lower layers still find it by the table's spelling. */
    ck_symbol *hidden = ck_symbol_find(reader->description, name, place->layer);
    if (hidden)
        hidden->name = ck_arena_format(reader->arena, "_%s", name);
    ck_table_add(reader->arena, &reader->draft->symbols_by_name, symbol->name, symbol);
    return symbol;
}

static bool has_locals(const ck_reader *reader)
{
    return reader->pass || (reader->recipe && reader->locals_by_name);
}

ck_local *ck_local_find(const ck_reader *reader, const char *name)
{
    const ck_table_entry *entry = has_locals(reader) ? ck_table_find(reader->locals_by_name, name) : NULL;
    ck_local *local = entry ? entry->item : NULL;
    return local && !local->has_ended ? local : NULL;
}

static bool sees_axes(const ck_reader *reader)
{
    return reader->pass || reader->recipe;
}

static const char *nearest_function(ck_reader *reader, const ck_expression *name)
{
    ck_suggestion suggestion = {.word = name->text};
    for (int at = 0; at < reader->description->symbol_count; at++) {
        const ck_symbol *symbol = reader->description->symbols[at];
        if (ck_symbol_is_visible(symbol, name->place->layer) &&
            (symbol->kind == CK_SYMBOL_RECIPE || symbol->kind == CK_SYMBOL_SLOT))
            ck_suggestion_offer(&suggestion, symbol->name);
    }
    for (const ck_builtin *builtin = ck_builtins; builtin->name; builtin++) {
        if (builtin->form >= CK_BUILTIN_MAP)
            ck_suggestion_offer(&suggestion, builtin->name);
    }
    ck_offer_standard_recipes(reader, &suggestion);
    for (int type = 0; type < CK_DTYPE_COUNT; type++)
        ck_suggestion_offer(&suggestion, ck_dtypes[type].name);
    return ck_suggestion_text(reader->arena, &suggestion);
}

static const char *nearest_value(ck_reader *reader, const ck_expression *name)
{
    ck_suggestion suggestion = {.word = name->text};
    for (int at = 0; reader->recipe && at < reader->recipe->parameter_count; at++)
        ck_suggestion_offer(&suggestion, reader->recipe->parameters[at]);
    for (int at = 0; at < reader->local_count; at++)
        ck_suggestion_offer(&suggestion, reader->locals[at]->name->text);
    for (int at = 0; at < reader->description->symbol_count; at++) {
        const ck_symbol *symbol = reader->description->symbols[at];
        if (ck_symbol_is_visible(symbol, name->place->layer) &&
            (sees_axes(reader) || symbol->kind != CK_SYMBOL_AXIS))
            ck_suggestion_offer(&suggestion, symbol->name);
    }
    for (const ck_builtin *builtin = ck_builtins; builtin->form < CK_BUILTIN_MAP; builtin++)
        ck_suggestion_offer(&suggestion, builtin->name);
    for (int type = 0; type < CK_DTYPE_COUNT; type++)
        ck_suggestion_offer(&suggestion, ck_dtypes[type].name);
    return ck_suggestion_text(reader->arena, &suggestion);
}

static const char *list_parameters(ck_reader *reader)
{
    CK_AUTO(ck_text) text = {0};
    for (int at = 0; at < reader->recipe->parameter_count; at++)
        ck_text_format(&text, "%s%s", at ? ", " : "; the recipe's parameters are ",
                       reader->recipe->parameters[at]);
    return ck_arena_copy(reader->arena, ck_text_string(&text), text.length);
}

static const char *suggest_function(ck_reader *reader, const ck_expression *name)
{
    const char *advice = ck_habit_advice(name->text);
    if (advice)
        return ck_arena_format(reader->arena, "; %s", advice);
    const char *nearest = nearest_function(reader, name);
    return *nearest ? nearest : "; the language has no such function, but a recipe can define one";
}

static const char *suggest_value(ck_reader *reader, const ck_expression *name)
{
    if (has_locals(reader) && ck_table_find(reader->locals_by_name, name->text))
        return "; its block has ended, so declare a variable before the block, or use scratch between passes";
    const char *advice = ck_habit_type_advice(name->text);
    if (advice)
        return ck_arena_format(reader->arena, "; %s", advice);
    const char *nearest = nearest_value(reader, name);
    if (*nearest)
        return nearest;
    if (reader->recipe && reader->recipe->parameter_count > 0)
        return list_parameters(reader);
    return reader->pass ? "; declare it in the signature, or give it a value in an earlier statement"
                        : "; declare it in the signature";
}

static bool means(ck_expression *name, ck_meaning meaning, int number)
{
    name->meaning = meaning;
    name->number = number;
    return true;
}

static bool resolve_symbol(ck_reader *reader, ck_expression *name, const ck_symbol *symbol)
{
    if (symbol->kind == CK_SYMBOL_AXIS && !sees_axes(reader))
        return ck_reject_term(reader, name, "the axis '%s' can be read only in a body; its extent is a size",
                              name->text);
    if (reader->reads)
        ck_symbol_set_add(reader->reads, symbol->index);
    return means(name, CK_MEANS_SYMBOL, symbol->index);
}

static bool resolve_builtin(ck_reader *reader, ck_expression *name)
{
    for (const ck_builtin *builtin = ck_builtins; builtin->name; builtin++) {
        if (builtin->name[0] != name->text[0] || strcmp(builtin->name, name->text) != 0)
            continue;
        if (reader->draft) {
            reader->draft->calls_dot |= builtin->op == CK_OP_DOT;
            reader->draft->calls_exp |= builtin->op == CK_OP_EXP || builtin->op == CK_OP_EXP2;
        }
        return means(name, CK_MEANS_BUILTIN, (int)(builtin - ck_builtins));
    }
    ck_dtype type = CK_BOOL;
    return ck_dtype_find(name->text, &type) && means(name, CK_MEANS_TYPE, (int)type);
}

/* CORES becomes a let of that built-in value. So it reaches a kernel as a word, and one binary serves every
 * device of a target. */
static bool resolve_as_let(ck_reader *reader, ck_expression *name)
{
    static const ck_place place = {.pointer = "/kernel", .layer = CK_STANDARD_LAYER};
    ck_symbol **let = &reader->notes->cores;
    if (!*let) {
        *let = ck_symbol_make(reader, name->text, CK_SYMBOL_LET, name->place);
        if (!*let)
            return false;
        (*let)->place = &place;
        (*let)->expression = ck_arena_copy(reader->arena, name, sizeof *name);
    }
    return resolve_symbol(reader, name, *let);
}

static bool resolve_name(ck_reader *reader, ck_expression *name, bool is_called)
{
    for (int at = 0; reader->recipe && at < reader->recipe->parameter_count; at++) {
        if (strcmp(reader->recipe->parameters[at], name->text) == 0)
            return means(name, CK_MEANS_PARAMETER, at);
    }
    ck_local *local = ck_local_find(reader, name->text);
    if (local) {
        local->is_read = true;
        return means(name, CK_MEANS_LOCAL, local->name->number);
    }
    const ck_symbol *symbol = ck_symbol_find(reader->description, name->text, name->place->layer);
    if (symbol)
        return resolve_symbol(reader, name, symbol);
    if (resolve_builtin(reader, name))
        return !reader->notes || !ck_names_builtin(name, CK_BUILTIN_CORES) || resolve_as_let(reader, name);
    if (!ck_find_standard_recipe(reader, name, &symbol))
        return false;
    if (symbol)
        return resolve_symbol(reader, name, symbol);
    const char *hint = "";
    if (reader->complaint_count++ < MOST_SUGGESTIONS)
        hint = is_called ? suggest_function(reader, name) : suggest_value(reader, name);
    name->complaint = ck_arena_format(reader->arena, "unknown name '%s'%s", name->text, hint);
    return reader->conditional_depth > 0 || ck_reject_term(reader, name, "%s", name->complaint);
}

bool ck_resolve(ck_reader *reader, ck_expression *expression)
{
    if (expression->kind == CK_SYNTAX_NAME)
        return resolve_name(reader, expression, false);
    bool branches = expression->kind == CK_SYNTAX_CHOICE || expression->kind == CK_SYNTAX_LOGICAL;
    for (int at = 0; at < expression->count; at++) {
        bool may_be_dead = branches && at > 0;
        reader->conditional_depth += may_be_dead;
        ck_expression *item = expression->items[at];
        bool is_called = expression->kind == CK_SYNTAX_CALL && at == 0 && item->kind == CK_SYNTAX_NAME;
        if (is_called ? !resolve_name(reader, item, true) : !ck_resolve(reader, item))
            return false;
        reader->conditional_depth -= may_be_dead;
    }
    if (expression->kind != CK_SYNTAX_CALL)
        return true;
    return (ck_names_builtin(expression->items[0], CK_BUILTIN_FETCH_ADD) ? ck_note_fetch
                                                                         : ck_note_call)(reader, expression);
}

int ck_resolve_axis(ck_reader *reader, const char *name, const ck_place *place)
{
    const char *names[CK_MAX_DECLARED_AXES + 1] = {0};
    for (int axis = 0; axis < reader->description->axis_count; axis++)
        names[axis] = reader->description->axes[axis].symbol->name;
    int axis = ck_word_find(names, name);
    if (axis < 0)
        (void)ck_reject(reader, place, "'%s' is not declared in 'axes'%s", name,
                        ck_word_hint(reader->arena, names, name));
    return axis;
}

typedef struct {
    ck_symbol_set entered;
    ck_symbol_set finished;
} cycle_search;

static const ck_place *place_of_definition(const ck_symbol *symbol)
{
    if (symbol->body_place)
        return symbol->body_place;
    return symbol->expression ? symbol->expression->place : symbol->place;
}

static bool check_cycles_from(ck_reader *reader, cycle_search *search, ck_symbol *symbol)
{
    if (ck_symbol_set_has(&search->finished, symbol->index))
        return true;
    ck_symbol_set_add(&search->entered, symbol->index);
    for (int at = ck_symbol_set_next(&symbol->reads, 0); at < CK_MAX_SYMBOLS;
         at = ck_symbol_set_next(&symbol->reads, at + 1)) {
        ck_symbol *read = reader->description->symbols[at];
        if (ck_symbol_set_has(&search->finished, at))
            continue;
        if (read == symbol)
            return ck_reject(reader, place_of_definition(symbol), "'%s' is defined in terms of itself",
                             symbol->name);
        if (ck_symbol_set_has(&search->entered, at))
            return ck_reject(reader, place_of_definition(symbol),
                             "'%s' and '%s' are defined in terms of each other", symbol->name, read->name);
        if (!check_cycles_from(reader, search, read))
            return false;
    }
    ck_symbol_set_add(&search->finished, symbol->index);
    return ck_inherit_loops(reader, symbol);
}

static bool resolve_definition(ck_reader *reader, ck_symbol *symbol)
{
    if (symbol->kind == CK_SYMBOL_RECIPE)
        return ck_resolve_recipe(reader, symbol);
    reader->reads = &symbol->reads;
    return (!symbol->type || ck_resolve(reader, symbol->type)) &&
           (!symbol->expression || ck_resolve(reader, symbol->expression));
}

static const ck_symbol *default_slot_of(const ck_description *description, const ck_symbol *symbol)
{
    return symbol->kind == CK_SYMBOL_SLOT && symbol->expression
               ? ck_symbol_named(description, symbol->expression, CK_SYMBOL_SLOT)
               : NULL;
}

/* Two slots that default to each other are no circle: whichever gets a type gives it to the other. */
static void pair_slots(const ck_description *description)
{
    for (int at = 0; at < description->symbol_count; at++) {
        ck_symbol *slot = description->symbols[at];
        const ck_symbol *named = default_slot_of(description, slot);
        if (!named || named == slot || default_slot_of(description, named) != slot)
            continue;
        ck_symbol *other = description->symbols[named->index];
        slot->partner = other;
        other->partner = slot;
        slot->expression = other->expression = NULL;
        slot->reads = other->reads = (ck_symbol_set){0};
    }
}

bool ck_resolve_symbols(ck_reader *reader)
{
    const ck_description *description = reader->description;
    /* The standard recipes that join on the way are resolved already. */
    int declared_count = description->symbol_count;
    for (int at = 0; at < declared_count; at++) {
        if (!resolve_definition(reader, description->symbols[at]))
            return false;
    }
    reader->reads = NULL;
    pair_slots(description);
    cycle_search search = {0};
    for (int at = 0; at < description->symbol_count; at++) {
        if (!check_cycles_from(reader, &search, description->symbols[at]))
            return false;
    }
    return true;
}

static void add_all_reads(const ck_description *description, const ck_symbol_set *direct,
                          ck_symbol_set *reads)
{
    for (int at = ck_symbol_set_next(direct, 0); at < CK_MAX_SYMBOLS;
         at = ck_symbol_set_next(direct, at + 1)) {
        bool is_new = !ck_symbol_set_has(reads, at);
        ck_symbol_set_add(reads, at);
        if (is_new && description->symbols[at]->kind == CK_SYMBOL_RECIPE)
            add_all_reads(description, &description->symbols[at]->reads, reads);
    }
}

void ck_follow_recipes(const ck_description *description, ck_symbol_set *reads)
{
    ck_symbol_set direct = *reads;
    *reads = (ck_symbol_set){0};
    add_all_reads(description, &direct, reads);
}
