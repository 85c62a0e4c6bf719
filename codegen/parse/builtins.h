/* The names that the language gives. A declared name hides one. */
#pragma once

#include "codegen/parse/syntax.h"

typedef enum {
    CK_BUILTIN_TRUE,
    CK_BUILTIN_FALSE,
    CK_BUILTIN_INF,
    CK_BUILTIN_NAN,
    CK_BUILTIN_PI,
    CK_BUILTIN_PLANE_DIM,
    CK_BUILTIN_TARGET,
    CK_BUILTIN_CORES, /* only on the host: a kernel reads it as a let */
    /* Functions that the host can work out too. */
    CK_BUILTIN_MAP,
    CK_BUILTIN_EXTREME, /* elementwise, or with `over` a reduction */
    CK_BUILTIN_CLAMP,
    CK_BUILTIN_SIGN,
    CK_BUILTIN_IS_FINITE,
    CK_BUILTIN_DETACH,
    CK_BUILTIN_BITCAST,
    CK_BUILTIN_HAS,
    CK_BUILTIN_LEN,
    CK_BUILTIN_IS_LITERAL,
    CK_BUILTIN_FACT,
    CK_BUILTIN_IS_CONTIGUOUS,
    CK_BUILTIN_SUM_TYPE,
    CK_BUILTIN_HAS_MATRIX,
    CK_BUILTIN_MATRIX_ROWS,
    CK_BUILTIN_MATRIX_DEPTH,
    CK_BUILTIN_MATRIX_BITS,
    /* Functions of tiles. */
    CK_BUILTIN_SEPARABLE,
    CK_BUILTIN_FIRST,
    CK_BUILTIN_TILE,
    CK_BUILTIN_OWNER,
    CK_BUILTIN_FETCH_ADD,
    /* These need `over`. */
    CK_BUILTIN_REDUCE,
    CK_BUILTIN_DOT,
    CK_BUILTIN_ARG,
    CK_BUILTIN_SCAN,
    CK_BUILTIN_SORT,
    CK_BUILTIN_ARGSORT,
    CK_BUILTIN_SHUFFLE,
    CK_BUILTIN_SHUFFLE_BY,
    CK_BUILTIN_ELECT,
    CK_BUILTIN_BALLOT,
} ck_builtin_form;

typedef struct {
    const char *name;
    ck_builtin_form form;
    ck_op op;
    int arguments; /* without keywords; -1 for any number */
} ck_builtin;

/* Ended by a row whose name is NULL. */
extern const ck_builtin ck_builtins[];

static inline bool ck_names_builtin(const ck_expression *name, ck_builtin_form form)
{
    return name->meaning == CK_MEANS_BUILTIN && ck_builtins[name->number].form == form;
}
