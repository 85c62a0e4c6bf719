/* What a processor has beyond plain vectors, and its dot instructions as the rows of a table. They are the
 * CPU's matrix instructions: each adds the products of a few neighbouring places to a 32-bit lane. */
#pragma once

#include "codegen/target.h"

// clang-format off
#define CK_FEATURES(X) /* id, the macro by which a C compiler says that it may be used */ \
    X(AVX2,        "__AVX2__")                                                           \
    X(AVX_VNNI,    "__AVXVNNI__")                                                        \
    X(AVX512_VNNI, "__AVX512VNNI__")                                                     \
    X(AVX512_BF16, "__AVX512BF16__")                                                     \
    X(DOT_PRODUCT, "__ARM_FEATURE_DOTPROD")
// clang-format on

#define CK_AS_FEATURE_ID(id, macro) CK_FEATURE_##id,
typedef enum {
    CK_FEATURES(CK_AS_FEATURE_ID) CK_FEATURE_COUNT
} ck_feature;

/* A set of features is a uint32_t. */
#define CK_FEATURE(id) (UINT32_C(1) << CK_FEATURE_##id)

/* Those that a C compiler's predefined macros name, as `cc -dM -E` lists them. */
uint32_t ck_features_of_macros(const char *macros);

/* The products that an instruction serves; see codegen/cpu/order.h. */
enum {
    CK_IN_BLOCKED = 1,
    CK_IN_THIN = 2,
};

typedef struct {
    const char *name;  /* its mnemonic, which with the type names its functions in prelude/cpu_words.h */
    uint32_t features; /* any one of them has it */
    ck_dtype type;     /* of both operands; the sums have its accumulator's */
    int places;        /* that one lane takes */
    int uses;
    bool needs_symmetry; /* it would saturate unless the left operand is known to stay above -128 */
} ck_dot_instruction;

/* The fastest first, up to a row with no name. */
extern const ck_dot_instruction ck_dot_instructions[];

/* The target's best for that use, or NULL. */
const ck_dot_instruction *ck_dot_instruction_for(const ck_target *target, ck_dtype type, int use,
                                                 bool is_symmetric);
