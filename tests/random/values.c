/* Literals, casts, and the bounds that keep floats exact. */
#include <inttypes.h>

#include "tests/random/draft.h"

enum {
    F16_MAGNITUDE = 15
};

term make_term(const char *text, ck_dtype type, ck_axes axes)
{
    int magnitude = type == CK_BOOL ? 0 : 8 * ck_dtypes[type].bytes;
    return (term){.text = text, .type = type, .axes = axes, .magnitude = magnitude, .is_finite = true};
}

static int64_t edge_integer(draft *kernel, ck_dtype type)
{
    int64_t lowest = ck_dtype_lowest(type).integer;
    int64_t highest = ck_dtype_highest(type).integer;
    return ONE_OF(kernel, int64_t, lowest, highest, highest - 1, ck_is_signed(type) ? -1 : 64, 31, 32);
}

term literal(draft *kernel, ck_dtype type)
{
    if (type == CK_BOOL)
        return make_term(ONE_WORD(kernel, "true", "false"), type, 0);
    if (ck_is_float(type)) {
        const char *text = ONE_WORD(kernel, "0.0", "1.0", "2.0", "(-1.0)", "0.5", "(-1.5)", "3.0");
        return (term){.text = text, .type = type, .magnitude = 2, .fraction = 1, .is_finite = true};
    }
    int64_t value = chance(kernel, 20) ? edge_integer(kernel, type) : roll(kernel, 10);
    if (type == CK_U64)
        return make_term(TEXT(kernel, "%" PRIu64, (uint64_t)value), type, 0);
    return make_term(TEXT(kernel, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value), type, 0);
}

term limit(draft *kernel, term value, int magnitude, int fraction)
{
    const char *type = ck_dtypes[value.type].name;
    if (value.magnitude <= magnitude && value.fraction <= fraction)
        return value;
    const char *text = value.fraction > 0 ? TEXT(kernel, "floor(%s)", value.text) : value.text;
    if (value.magnitude > magnitude) {
        bool clamps = ck_is_float(value.type) && chance(kernel, 40);
        text = clamps ? TEXT(kernel, "clamp(%s, -8, 8)", text) : TEXT(kernel, "(%s %% 7)", text);
        value.magnitude = SMALL_BITS;
    }
    value.text = ck_is_narrow_float(value.type) ? TEXT(kernel, "%s(%s)", type, text) : text;
    value.fraction = 0;
    return value;
}

term saturated(term value)
{
    if (!value.is_finite && ck_is_float(value.type) && ck_dtypes[value.type].bytes == 1)
        value.magnitude = (int)ck_max(value.magnitude, bits_for((int64_t)ck_dtype_highest(value.type).real));
    return value;
}

term convert(draft *kernel, term value, ck_dtype type)
{
    if (value.type == type)
        return value;
    const char *name = ck_dtypes[type].name;
    if (!ck_is_float(type))
        return make_term(TEXT(kernel, "%s(%s)", name, value.text), type, value.axes);
    /* Rounding keeps a value within its bounds, so long as it does not overflow. */
    value =
        limit(kernel, value, type == CK_F16 ? F16_MAGNITUDE : EXACT_BITS - value.fraction, value.fraction);
    value.text = TEXT(kernel, "%s(%s)", name, value.text);
    value.type = type;
    return saturated(value);
}

term make_finite(draft *kernel, term value)
{
    return value.is_finite ? value : convert(kernel, convert(kernel, value, CK_I8), value.type);
}

term either(term value, term other)
{
    value.axes |= other.axes;
    value.magnitude = (int)ck_max(value.magnitude, other.magnitude);
    value.fraction = (int)ck_max(value.fraction, other.fraction);
    value.is_finite = value.is_finite && other.is_finite;
    return value;
}
