/* The one evaluator of expressions. The binder runs it on a launch's own numbers, and every value comes out
 * known. The checker runs it on nodes, and what is not known becomes IR. So a `let` on the host and a
 * statement on the device follow the same rules of type and arithmetic. */
#pragma once

#include "codegen/ir/build.h"
#include "codegen/parse/builtins.h"
#include "codegen/parse/description.h"

enum {
    CK_MAX_NODES = 20000,
    CK_MAX_EVALUATION_DEPTH = 400, /* through recipes and lets */
    CK_MAX_HOST_STEPS = 50000,     /* a launch is bound on the daemon's loop */
    CK_MAX_KERNEL_STEPS = 400000,
};

typedef struct ck_evaluator ck_evaluator;

/* What differs between the host and a kernel's body. */
typedef struct {
    /* A slot, a comptime value, a size, a scalar or a let. */
    bool (*read_symbol)(ck_evaluator *evaluator, const ck_symbol *symbol, ck_value *result);
    /* Of an input. NULL but for a schedule's `when`. */
    bool (*is_contiguous)(const ck_evaluator *evaluator, int tensor, int dimension);
    /* The rest are NULL on the host. */
    bool (*read_local)(ck_evaluator *evaluator, const ck_expression *name, ck_value *result);
    bool (*read_axis)(ck_evaluator *evaluator, const ck_expression *at, int axis, ck_value *result);
    bool (*load)(ck_evaluator *evaluator, const ck_expression *access, int tensor, ck_value *result);
    bool (*call)(ck_evaluator *evaluator, const ck_expression *call, const ck_builtin *builtin,
                 ck_value *result);
    /* Runs a recipe's statements, once its arguments are set, and evaluates its result. */
    bool (*run_recipe)(ck_evaluator *evaluator, const ck_symbol *recipe, ck_value *result);
} ck_environment;

/* The first member of the binder and of the checker. */
struct ck_evaluator {
    ck_arena *arena;
    ck_error *error;
    const ck_description *description;
    const ck_target *target;
    const ck_environment *environment;
    uint64_t present_tensors;
    int cores;          /* on the host */
    ck_builder builder; /* its pass is NULL on the host */

    ck_value *frame; /* of the recipe that is being expanded: its arguments, and on the host its locals */
    const ck_expression *standard_call; /* within a standard recipe, the call that led into them */
    const ck_symbol *blamed;            /* a user's recipe that this statement has drawn on */
    int unsure_depth; /* above zero in a term that is worked out even for elements that do not need it */
    int depth;
    int steps_left;
};

/* An error in library text that came of a user's recipe points at that recipe, and one in a standard recipe
 * at its call. */
void ck_evaluator_error(ck_evaluator *evaluator, ck_error_kind kind, const ck_expression *at,
                        const char *format, ...) CK_PRINTF(4, 5);
#define ck_refuse(evaluator, at, ...) \
    (ck_evaluator_error(evaluator, CK_ERROR_INVALID_KERNEL, at, __VA_ARGS__), ck_failed())

/* The builder, set to give new nodes this term's location. */
ck_builder *ck_builder_at(ck_evaluator *evaluator, const ck_expression *at);

/* Gives a value of any kind: the name of an axis is still an AXIS. */
bool ck_evaluate(ck_evaluator *evaluator, const ck_expression *expression, ck_value *result);
/* Makes an AXIS its coordinates, and leaves other values alone. */
bool ck_read_coordinates(ck_evaluator *evaluator, const ck_expression *at, ck_value *value);
bool ck_evaluate_number(ck_evaluator *evaluator, const ck_expression *expression, ck_value *result);
bool ck_evaluate_condition(ck_evaluator *evaluator, const ck_expression *expression, ck_value *result);
bool ck_evaluate_type(ck_evaluator *evaluator, const ck_expression *expression, ck_dtype *type);
/* For a cast, a store or a declaration: the result is KNOWN or a NODE, of this type. */
bool ck_evaluate_as(ck_evaluator *evaluator, const ck_expression *expression, ck_dtype type,
                    ck_value *result);

/* calls.c */

bool ck_evaluate_call(ck_evaluator *evaluator, const ck_expression *call, ck_value *result);
/* The value of a call's keyword argument, or NULL. */
const ck_expression *ck_call_keyword(const ck_expression *call, const char *keyword);
/* Reads the call's `precision=`, which is 'full' unless it is given. */
bool ck_call_precision(ck_evaluator *evaluator, const ck_expression *call, ck_precision *precision);

/* recipes.c */

bool ck_call_recipe(ck_evaluator *evaluator, const ck_expression *call, const ck_symbol *recipe,
                    ck_value *result);
/* With one value for each parameter. `at` is the term that calls or names the recipe. Several results are a
 * LIST. */
bool ck_expand_recipe(ck_evaluator *evaluator, const ck_expression *at, const ck_symbol *recipe,
                      const ck_value *arguments, ck_value *result);
/* The value that a NAME statement gives its name. */
bool ck_evaluate_named(ck_evaluator *evaluator, const ck_statement *statement, ck_value *result);

/* operators.c: all on numbers. */

/* The type that arithmetic on these values is done in. */
bool ck_common_type(ck_evaluator *evaluator, const ck_expression *at, const ck_value *values, int count,
                    ck_dtype *type);
/* The same for two values, but a narrow float stays if it holds both. */
bool ck_shared_type(ck_evaluator *evaluator, const ck_expression *at, const ck_value *values, ck_dtype *type);
/* Casts in place. An integer literal must fit. */
bool ck_convert(ck_evaluator *evaluator, const ck_expression *at, ck_value *value, ck_dtype type);
/* An elementwise operation, by the rules of promotion. `result` may be one of the operands. */
bool ck_apply(ck_evaluator *evaluator, const ck_expression *at, ck_op op, const ck_value *operands,
              ck_value *result);
bool ck_select(ck_evaluator *evaluator, const ck_expression *at, const ck_value *condition, ck_value *arms,
               ck_value *result);
/* For a value that is KNOWN or a NODE, in a kernel. */
ck_node *ck_value_node(ck_evaluator *evaluator, const ck_value *value);
