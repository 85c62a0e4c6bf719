#include "codegen/processor.h"

#include <string.h>

#define AS_DEFINITION(id, macro) [CK_FEATURE_##id] = "#define " macro " ",

uint32_t ck_features_of_macros(const char *macros)
{
    static const char *const definitions[] = {CK_FEATURES(AS_DEFINITION)};
    uint32_t features = 0;
    for (int feature = 0; feature < CK_FEATURE_COUNT; feature++)
        features |= strstr(macros, definitions[feature]) ? UINT32_C(1) << feature : 0;
    return features;
}

#define VNNI (CK_FEATURE(AVX_VNNI) | CK_FEATURE(AVX512_VNNI))
#define EITHER (CK_IN_BLOCKED | CK_IN_THIN)

// clang-format off
const ck_dot_instruction ck_dot_instructions[] = {
    {"vpdpbusd",   VNNI,                    CK_I8,   4, EITHER,        false},
    {"vpdpbusd",   VNNI,                    CK_U8,   4, CK_IN_BLOCKED, false},
    {"vpmaddubsw", CK_FEATURE(AVX2),        CK_I8,   4, CK_IN_THIN,    true},
    {"vpmaddwd",   CK_FEATURE(AVX2),        CK_I8,   2, EITHER,        false},
    {"vpmaddwd",   CK_FEATURE(AVX2),        CK_U8,   2, CK_IN_BLOCKED, false},
    {"vdpbf16ps",  CK_FEATURE(AVX512_BF16), CK_BF16, 2, CK_IN_BLOCKED, false},
    {"sdot",       CK_FEATURE(DOT_PRODUCT), CK_I8,   4, EITHER,        false},
    {"udot",       CK_FEATURE(DOT_PRODUCT), CK_U8,   4, CK_IN_BLOCKED, false},
    {0},
};
// clang-format on

const ck_dot_instruction *ck_dot_instruction_for(const ck_target *target, ck_dtype type, int use,
                                                 bool is_symmetric)
{
    for (const ck_dot_instruction *row = ck_dot_instructions; row->name; row++) {
        if (row->features & target->features && row->type == type && row->uses & use &&
            (is_symmetric || !row->needs_symmetry))
            return row;
    }
    return NULL;
}
