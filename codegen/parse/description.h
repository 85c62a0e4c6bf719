/* A parsed description, with every name resolved and `use` merged in.
 *
 * The members of a JSON object are read in the order of their keys. So descriptions with one canonical text
 * number their symbols, tensors, axes and words alike, and can share a binary. */
#pragma once

#include "codegen/evaluate/value.h"
#include "codegen/frontend.h"
#include "codegen/parse/table.h"
#include "codegen/plan.h"

enum {
    CK_MAX_SYMBOLS = 512,
    CK_MAX_DECLARED_AXES = 24,
    CK_MAX_MEASURES = CK_MAX_TENSORS * CK_MAX_RANK + CK_MAX_DECLARED_AXES,
    CK_MAX_REQUIREMENTS = 64,
    CK_MAX_STATEMENTS = 2000,
    CK_MAX_BLOCK_DEPTH = 32,
    CK_MAX_LOCALS = 512, /* in scope at once */
    CK_MAX_PARAMETER_NAMES = 32,
    CK_MAX_ALTERNATIVES = 32,
    CK_MAX_PINS = 16,
    CK_MAX_USES = 4,
};

typedef struct {
    uint64_t bits[CK_MAX_SYMBOLS / 64];
} ck_symbol_set;

static inline void ck_symbol_set_add(ck_symbol_set *set, int symbol)
{
    set->bits[symbol / 64] |= UINT64_C(1) << (symbol % 64);
}

static inline bool ck_symbol_set_has(const ck_symbol_set *set, int symbol)
{
    return set->bits[symbol / 64] >> (symbol % 64) & 1;
}

/* The least member that is `from` or more, else CK_MAX_SYMBOLS. */
static inline int ck_symbol_set_next(const ck_symbol_set *set, int from)
{
    for (; from < CK_MAX_SYMBOLS; from += 64 - from % 64) {
        uint64_t rest = set->bits[from / 64] >> (from % 64);
        if (rest)
            return from + __builtin_ctzll(rest);
    }
    return CK_MAX_SYMBOLS;
}

static inline void ck_symbol_set_join(ck_symbol_set *set, const ck_symbol_set *other)
{
    for (size_t at = 0; at < CK_LENGTH(set->bits); at++)
        set->bits[at] |= other->bits[at];
}

static inline bool ck_symbol_sets_meet(const ck_symbol_set *one, const ck_symbol_set *other)
{
    uint64_t common = 0;
    for (size_t at = 0; at < CK_LENGTH(one->bits); at++)
        common |= one->bits[at] & other->bits[at];
    return common != 0;
}

typedef enum {
    CK_SYMBOL_SLOT,
    CK_SYMBOL_COMPTIME,
    CK_SYMBOL_SIZE,
    CK_SYMBOL_SCALAR,
    CK_SYMBOL_LET,
    CK_SYMBOL_TENSOR,
    CK_SYMBOL_RECIPE,
    CK_SYMBOL_AXIS,
} ck_symbol_kind;

typedef enum {
    CK_SLOT_FLOAT,
    CK_SLOT_INT,
    CK_SLOT_SIGNED,
    CK_SLOT_UNSIGNED,
    CK_SLOT_NUMERIC,
    CK_SLOT_ANY,
} ck_slot_class;

/* Each in the order of its enum, and ended by NULL. Scopes and layouts start at their enum's second value. */
extern const char *const ck_slot_class_names[];
extern const char *const ck_scope_names[];
extern const char *const ck_layout_names[];

typedef struct ck_statement ck_statement;

typedef struct ck_symbol {
    ck_value constant; /* a comptime value's default */
    const char *name;
    const ck_place *place;
    ck_expression *expression; /* a default (or NULL), a let, a recipe's result, an axis's extent */
    ck_expression *type;       /* of a scalar */
    const char **parameters;   /* of a recipe */
    ck_symbol_set reads;       /* by `expression` and `type` themselves */
    int parameter_count;

    /* Of a recipe. */
    const ck_place *body_place; /* under `use`, of the body that replaced the first */
    ck_statement *statements;   /* those before `return` */
    int frame_size;             /* its parameters, and then its locals */
    ck_axes loop_axes;          /* with those of the recipes that it calls, as the next has */
    uint32_t looped_parameters;

    ck_symbol_kind kind;
    ck_slot_class slot_class;
    const struct ck_symbol *partner; /* of two slots, each of which was written as the other's default */
    int index;                       /* in `symbols` */
    int number;                      /* in `tensors` or `axes`; for a size, the tensor that first names it */
    int word;                        /* of a size, a scalar or a let */
    bool is_starred;
    bool is_private;  /* from a description that uses this one */
    bool is_hideable; /* a description that uses this one may declare the same name */
} ck_symbol;

/* A tensor's size or an axis's extent. Those that are written alike are one measure. */
typedef struct {
    const ck_expression *expression;
    uint64_t fingerprint;
    const ck_symbol *symbol; /* when the expression is only a name */
    int word;
} ck_measure;

typedef struct {
    ck_expression *size;
    int measure;
    bool is_starred;
    bool may_broadcast;
} ck_declared_dimension;

/* What is done when an output shares memory with a tensor. */
typedef enum {
    CK_OVERLAP_ALLOW,
    CK_OVERLAP_REFUSE,
    CK_OVERLAP_COPY,
    CK_OVERLAP_IN_PLACE, /* as COPY, unless the output is the very same view */
} ck_overlap_rule;

/* What a tensor is to a gradient. */
typedef enum {
    CK_PART_OWN,      /* the description declares it */
    CK_PART_SEED,     /* d_y: an input, with the shape of the output y */
    CK_PART_GRADIENT, /* d_x: an output, with the shape of the argument x */
    CK_PART_SAVED,    /* one of the forward's reductions */
} ck_tensor_part;

typedef struct {
    const ck_symbol *symbol;
    const char *text; /* as declared, for messages */
    ck_expression *type;
    ck_tensor_role role;
    ck_overlap_rule overlap;
    bool is_optional;
    int rank;
    int star_count;
    int axis_dimension; /* N's place in [*A, N, *C], or -1 */
    ck_declared_dimension dimensions[CK_MAX_RANK];

    ck_tensor_part part;
    bool is_phantom;       /* scratch or an output that a derived kernel follows, and has no memory for */
    bool starts_as_given;  /* it was declared as an output */
    const ck_symbol *like; /* what a d_NAME is for */
    bool is_named;         /* by `of` */
    uint32_t fingerprint;  /* of a saved reduction */
    int saved_axes[CK_MAX_RANK];
} ck_declared_tensor;

typedef struct {
    const ck_symbol *symbol;
    int measure;
    int written_after; /* how many axes follow it in the text; no generated code may depend on this */
} ck_declared_axis;

typedef struct {
    ck_expression *condition;
    const char *text;
    const char *message;
    ck_symbol_set reads;
} ck_requirement;

typedef enum {
    CK_STATEMENT_NAME,
    CK_STATEMENT_DECLARE,
    CK_STATEMENT_ASSIGN,
    CK_STATEMENT_STORE,
    CK_STATEMENT_FOR,
    CK_STATEMENT_WHERE,
    CK_STATEMENT_WHILE,
    CK_STATEMENT_IF,
} ck_statement_kind;

struct ck_statement {
    ck_statement_kind kind;
    ck_op op;              /* ASSIGN for a plain `=`, else how the old value and the new combine */
    ck_expression *target; /* a local, an indexed tensor, or a loop's axis */
    ck_expression *type;   /* of a declaration, indexed by its axes */
    ck_expression *value;  /* or the condition */
    ck_expression *from;
    ck_expression *to;
    struct ck_statement *body;
    struct ck_statement *otherwise;
    struct ck_statement *next;
    bool fetches;     /* a line that calls fetch_add */
    int result_count; /* if not 0, this names a list of so many values, for the next statements to take apart
                       */
};

typedef struct {
    char variable[CK_MAX_NAME_BYTES + 1];
    ck_pin pin;
} ck_pinning;

/* The keys of a schedule other than `tile`. Zero is a key that is left out. */
typedef struct {
    ck_scope scope;
    int planes;
    int stages;
    ck_wait wait;
    uint16_t splits[CK_MAX_DECLARED_AXES]; /* the parts of each axis */
    int pin_count;
    ck_pinning pins[CK_MAX_PINS];
} ck_arrangement;

typedef struct {
    const ck_place *place;
    const char *text; /* of one in a list: its JSON, less `when` */
    ck_expression *when;
    bool has_tile;
    ck_expression *tiles[CK_MAX_DECLARED_AXES];
    ck_arrangement arrangement;
} ck_declared_schedule;

enum {
    CK_NEVER_INDEXED = 0,
    CK_INDEXED_VARIOUSLY = -1
};

/* See traits.c. */
typedef struct {
    ck_axes reduced_axes; /* named by some `over` */
    ck_axes reread_axes;  /* by two, or by one and a store's index */
    ck_axes stored_axes;
    /* For each dimension of each tensor, 1 more than the axis whose bare name is always its index. */
    int16_t indices[CK_MAX_TENSORS][CK_MAX_RANK];
    bool hides_a_tensor; /* it indexes a parameter or a named value, so `indices` may lack an access */
    bool has_one_store;
    bool has_dot;
    bool has_scan;
    bool has_variables;
    bool may_hold; /* something in it may need an axis all at once */
} ck_pass_traits;

typedef struct {
    const ck_place *place;
    ck_expression *condition; /* NULL when the pass always runs */
    bool has_grid;
    int grid_count;
    int grid[CK_MAX_DECLARED_AXES];
    ck_axes grid_axes; /* scalar axes are in these three sets too */
    ck_axes loop_axes;
    ck_axes whole_axes;
    ck_pass_traits traits;
    ck_statement *body;
    uint64_t stored_tensors;
    int local_count;
    ck_symbol_set reads; /* by the body and the tile sizes, through recipes */
    ck_declared_schedule schedule;
    ck_declared_schedule *alternatives; /* its own list, else the description's */
    int alternative_count;
    bool has_own_alternatives;
} ck_declared_pass;

typedef enum {
    CK_AS_WRITTEN,
    CK_AS_GRADIENT, /* codegen/gradient/ differentiates the passes */
    CK_AS_FORWARD,  /* it makes one formula of them, which also saves reductions */
} ck_derivation;

struct ck_description {
    const char *canonical;
    ck_derivation derivation;
    bool is_gradient;             /* derived, or a description's own `backward` */
    ck_symbol_set differentiated; /* the scalars in `of`, and the lets and recipes that read them */
    int top_layer;
    int word_count;      /* of symbols and measures; the tensors' words follow */
    bool is_as_released; /* see codegen/released.h */
    bool calls_dot;
    bool calls_exp;
    const ck_symbol *axis_choice; /* the comptime value `axis`, or NULL */

    int symbol_count;
    int tensor_count;
    int axis_count;
    int measure_count;
    int requirement_count;
    int pass_count;
    int variable_count;
    ck_symbol *symbols[CK_MAX_SYMBOLS];
    ck_table symbols_by_name;
    ck_declared_tensor *tensors[CK_MAX_TENSORS];
    ck_declared_axis axes[CK_MAX_DECLARED_AXES];
    ck_measure *measures[CK_MAX_MEASURES];
    ck_requirement *requirements[CK_MAX_REQUIREMENTS];
    ck_declared_pass *passes;
    const char *variables[CK_MAX_LOCALS]; /* the names that `layouts` may pin */
    ck_declared_schedule schedule;
};

/* As ck_description_parse, but unless `released_library` is NULL, library kernels are its members. */
const ck_description *ck_description_parse_with(ck_arena *arena, const cJSON *kernel,
                                                const cJSON *released_library, ck_error *error);

/* What a name means in text of this layer, or NULL. */
ck_symbol *ck_symbol_find(const ck_description *description, const char *name, int layer);
/* The argument of this name, or NULL. A gradient's d_NAMEs hide only other arguments. */
const ck_symbol *ck_argument_find(const ck_description *description, const char *name);
bool ck_symbol_is_visible(const ck_symbol *symbol, int layer);

/* The symbol that the expression is the bare name of, if it is of this kind. */
const ck_symbol *ck_symbol_named(const ck_description *description, const ck_expression *expression,
                                 ck_symbol_kind kind);

/* The recipe's parameter that an item of a call is for, by its place or its keyword; else -1. */
int ck_parameter_of(const ck_symbol *recipe, const ck_expression *call, int item);

/* Reads a request's `schedule`. */
bool ck_schedule_parse(ck_arena *arena, const ck_description *description, const cJSON *json,
                       ck_declared_schedule *schedule, ck_error *error);
