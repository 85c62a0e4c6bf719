/* What the files that read a description share. */
#pragma once

#include "base/text.h"
#include "codegen/parse/description.h"

typedef struct {
    const ck_expression *name;
    bool is_variable;
    bool is_read;
    bool has_ended; /* with its block */
} ck_local;

typedef struct ck_recipe_call {
    const ck_expression *call;
    struct ck_recipe_call *next;
} ck_recipe_call;

/* What is known of recipes only while a description is read. Both arrays go by a symbol's index. */
typedef struct {
    const cJSON *bodies[CK_MAX_SYMBOLS]; /* lists of statements, which are read once all names are declared */
    ck_recipe_call *calls[CK_MAX_SYMBOLS];
    ck_symbol *cores; /* NULL until something reads CORES */
    cJSON *standard;  /* parsed at the first name that nothing else gives */
} ck_recipe_notes;

typedef struct {
    ck_arena *arena;
    ck_error *error;
    const ck_description *description;
    ck_description *draft; /* the same one; NULL while a request's schedule is read */
    int term_count;
    int statement_count;
    ck_recipe_notes *notes; /* NULL while a request's schedule is read */

    /* The scope of the expression that is being resolved. */
    ck_symbol *recipe;
    ck_declared_pass *pass; /* set within a body */
    ck_local **locals;      /* those in scope */
    int local_count;
    ck_table *locals_by_name; /* those that have ended too; NULL where there can be none */
    ck_symbol_set *reads;     /* gains each symbol that is read, unless NULL */
    int conditional_depth;    /* above zero in code that may be comptime-dead */
    int fetch_count;
    int complaint_count; /* unknown names in such code */
} ck_reader;

#define ck_reject(reader, place, ...) \
    ck_fail_in((reader)->error, CK_ERROR_INVALID_KERNEL, place, 0, __VA_ARGS__)
#define ck_reject_term(reader, term, ...) \
    ck_fail_in((reader)->error, CK_ERROR_INVALID_KERNEL, (term)->place, (term)->column, __VA_ARGS__)
#define ck_reject_excess(reader, place, what, limit) \
    ck_fail_in((reader)->error, CK_ERROR_LIMIT, place, 0, "too many %s: the limit is %d", what, limit)

/* fields.c: JSON. */

typedef struct {
    const cJSON *json; /* NULL for a key that is left out */
    const ck_place *place;
} ck_field;

typedef bool ck_member_function(ck_reader *reader, ck_field member, void *context);

ck_field ck_field_member(ck_reader *reader, ck_field object, const char *key);
/* Checks that the field is an object with no key twice and none but these, which end with NULL. */
bool ck_field_check_keys(ck_reader *reader, ck_field object, const char *const *keys);
/* Visits the members in the order of their keys. A field that is left out has none. */
bool ck_field_each_member(ck_reader *reader, ck_field object, ck_member_function *visit, void *context);
bool ck_field_each_item(ck_reader *reader, ck_field list, ck_member_function *visit, void *context);
/* Text for people, which a description and a pass may have. */
#define CK_REMARK_KEYS "name", "doc"
bool ck_field_check_remarks(ck_reader *reader, ck_field object);
bool ck_field_check_string(ck_reader *reader, ck_field field, const char *example);
/* The string's place among the choices, or -1 on failure. */
int ck_field_choice(ck_reader *reader, ck_field field, const char *what, const char *const *choices);
bool ck_reader_start(ck_reader *reader, const char *text, const ck_place *place, ck_parser *parser);
/* A member's key, not yet resolved. */
ck_expression *ck_field_key(ck_reader *reader, ck_field member);
/* A string, a number or a boolean, not yet resolved. */
ck_expression *ck_field_expression(ck_reader *reader, ck_field field);
/* The same, resolved; a field that is left out gives NULL and succeeds. */
bool ck_field_resolved(ck_reader *reader, ck_field field, ck_expression **expression);

/* names.c */

/* A symbol that no look-up by name finds. */
ck_symbol *ck_symbol_make(ck_reader *reader, const char *name, ck_symbol_kind kind, const ck_place *place);
/* What a declaration in this place would clash with, or replace; else NULL. */
ck_symbol *ck_symbol_taken(const ck_reader *reader, const char *name, const ck_place *place);
ck_symbol *ck_declare(ck_reader *reader, const char *name, ck_symbol_kind kind, const ck_place *place);
const char *ck_symbol_describe(const ck_symbol *symbol);
/* The local of this name that is in scope, or NULL. */
ck_local *ck_local_find(const ck_reader *reader, const char *name);
bool ck_resolve(ck_reader *reader, ck_expression *expression);
/* The axis of this name, or -1 on failure. */
int ck_resolve_axis(ck_reader *reader, const char *name, const ck_place *place);
/* Resolves every symbol's expressions, and refuses cycles among them. */
bool ck_resolve_symbols(ck_reader *reader);
/* Adds all that the set's recipes read. */
void ck_follow_recipes(const ck_description *description, ck_symbol_set *reads);

/* signature.c: each layer is read in turn, and then the whole is resolved. */

bool ck_read_signature(ck_reader *reader, ck_field layer);
bool ck_finish_signature(ck_reader *reader);

/* recipes.c */

void ck_recipe_notes_release(ck_recipe_notes *notes);
/* A member of `recipes`. */
bool ck_read_recipe(ck_reader *reader, ck_field member, void *unused);
bool ck_resolve_recipe(ck_reader *reader, ck_symbol *recipe);
/* The standard recipe that a name stands for, which is read on first use. `recipe` is NULL if there is none.
 */
bool ck_find_standard_recipe(ck_reader *reader, const ck_expression *name, const ck_symbol **recipe);
void ck_offer_standard_recipes(ck_reader *reader, ck_suggestion *suggestion);
/* For a `for`, or an argument that a recipe loops over. Any other term than an axis is left to the checker.
 */
bool ck_note_loop(ck_reader *reader, const ck_expression *axis);
/* For a resolved call of anything. */
bool ck_note_call(ck_reader *reader, const ck_expression *call);
/* Gives a recipe the loops of those that it calls, which must have theirs already. */
bool ck_inherit_loops(ck_reader *reader, ck_symbol *recipe);

/* lines.c: the statements that are strings. */

/* One line may make several statements, which follow `statement` through `next`. */
bool ck_read_line(ck_reader *reader, ck_field line, ck_statement *statement);
/* For a resolved call of fetch_add. */
bool ck_note_fetch(ck_reader *reader, const ck_expression *call);
/* A recipe's last line. */
bool ck_read_return(ck_reader *reader, ck_field line);

/* body.c */

bool ck_read_recipe_statements(ck_reader *reader, ck_field list);
bool ck_read_passes(ck_reader *reader, ck_field root);

/* Reads the root's `formula` as the only pass. */
bool ck_read_formula(ck_reader *reader, ck_field root);

/* derived.c: the kernels {"gradient": ...} and {"forward": ...}. */

typedef struct {
    ck_derivation derivation;
    ck_field kernel;
    ck_field of;
    ck_field saved;
} ck_wrapper;

/* Any other kernel is its own `kernel`, as written. */
bool ck_read_wrapper(ck_reader *reader, ck_field top, ck_wrapper *wrapper);
/* Both run once all else has been read. The second is for a `backward` that stands in the kernel's place. */
bool ck_derive_signature(ck_reader *reader, const ck_wrapper *wrapper);
bool ck_adopt_backward(ck_reader *reader, const ck_wrapper *wrapper);
void ck_write_wrapper(const ck_wrapper *wrapper, ck_text *text);

/* traits.c */
void ck_find_traits(const ck_description *description, ck_declared_pass *pass);

/* schedule.c: after the bodies, whose variables `layouts` names. */

#define CK_SCHEDULE_KEYS "tile", "scope", "planes", "stages", "wait", "split", "layouts"
bool ck_read_schedules(ck_reader *reader, ck_field root);

/* canonical.c: for JSON that has been read without error. */

void ck_write_canonical(ck_arena *scratch, const cJSON *layer, ck_text *text);
