#include "protocol/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define AS_INFO(id, name, numpy_name, class, bytes, exponent_bits) \
    {name, numpy_name, CK_CLASS_##class, bytes, exponent_bits},
const ck_dtype_info ck_dtypes[CK_DTYPE_COUNT] = {CK_DTYPES(AS_INFO)};

bool ck_dtype_find(const char *name, ck_dtype *type)
{
    const char *wanted = strcmp(name, "index") == 0 ? "i64" : name;
    for (int candidate = 0; candidate < CK_DTYPE_COUNT; candidate++) {
        const ck_dtype_info *info = &ck_dtypes[candidate];
        if (strcmp(wanted, info->name) == 0 || strcmp(wanted, info->numpy_name) == 0) {
            *type = (ck_dtype)candidate;
            return true;
        }
    }
    return false;
}

typedef struct {
    int fraction_bits;
    int least_exponent; /* of a normal number */
    uint64_t sign;
    uint64_t highest; /* the bits of the greatest finite value */
} narrow_format;

static narrow_format format_of(ck_dtype type)
{
    int bits = 8 * ck_dtypes[type].bytes;
    int exponent_bits = ck_dtypes[type].exponent_bits;
    narrow_format format = {.fraction_bits = bits - 1 - exponent_bits,
                            .least_exponent = 2 - (1 << (exponent_bits - 1)),
                            .sign = 1ULL << (bits - 1)};
    /* e4m3 has no infinity: its top exponent holds numbers, and one NaN. */
    format.highest = format.sign - 1 - (type == CK_E4M3 ? 1 : 1ULL << format.fraction_bits);
    return format;
}

static uint64_t encode_narrow(ck_dtype type, double value)
{
    narrow_format format = format_of(type);
    if (isnan(value))
        return format.sign - 1;
    uint64_t sign = signbit(value) ? format.sign : 0;
    uint64_t overflow = format.highest + (ck_dtypes[type].bytes > 1);
    if (isinf(value))
        return sign | overflow;
    int exponent = value == 0 ? format.least_exponent : (int)ck_max(ilogb(value), format.least_exponent);
    /* The leading one carries into the exponent field, which also handles rounding up to a power of two. */
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
    uint64_t bits = ((uint64_t)(exponent - format.least_exponent) << format.fraction_bits) + significand;
    return sign | (bits > format.highest ? overflow : bits);
}

static double decode_narrow(ck_dtype type, uint64_t bits)
{
    narrow_format format = format_of(type);
    double sign = bits & format.sign ? -1 : 1;
    uint64_t magnitude = bits & (format.sign - 1);
    if (magnitude > format.highest)
        return type != CK_E4M3 && magnitude == format.highest + 1 ? sign * INFINITY : NAN;
    int steps = (int)ck_max((int64_t)(magnitude >> format.fraction_bits) - 1, 0);
    uint64_t significand = magnitude - ((uint64_t)steps << format.fraction_bits);
    return sign * ldexp((double)significand, format.least_exponent + steps - format.fraction_bits);
}

static uint64_t all_ones(ck_dtype type)
{
    return UINT64_MAX >> (64 - 8 * ck_dtypes[type].bytes);
}

typedef union {
    float real;
    uint32_t bits;
} single;

uint64_t ck_scalar_encode(ck_dtype type, ck_scalar value)
{
    if (type == CK_BOOL)
        return value.integer != 0;
    if (type == CK_F32)
        return (single){.real = (float)value.real}.bits;
    if (ck_is_narrow_float(type))
        return encode_narrow(type, value.real);
    return (uint64_t)value.integer & all_ones(type);
}

ck_scalar ck_scalar_decode(ck_dtype type, uint64_t bits)
{
    bits &= all_ones(type);
    if (type == CK_BOOL)
        return (ck_scalar){.integer = bits != 0};
    if (type == CK_F32)
        return (ck_scalar){.real = (single){.bits = (uint32_t)bits}.real};
    if (ck_is_narrow_float(type))
        return (ck_scalar){.real = decode_narrow(type, bits)};
    if (ck_is_signed(type) && bits > all_ones(type) / 2)
        bits |= ~all_ones(type);
    return (ck_scalar){.integer = (int64_t)bits};
}

ck_scalar ck_dtype_highest(ck_dtype type)
{
    if (ck_is_narrow_float(type))
        return ck_scalar_decode(type, format_of(type).highest);
    if (ck_is_float(type))
        return (ck_scalar){.real = type == CK_F32 ? FLT_MAX : DBL_MAX};
    return ck_scalar_decode(type, all_ones(type) >> ck_is_signed(type));
}

ck_scalar ck_dtype_lowest(ck_dtype type)
{
    ck_scalar highest = ck_dtype_highest(type);
    if (ck_is_float(type))
        return (ck_scalar){.real = -highest.real};
    return (ck_scalar){.integer = ck_is_signed(type) ? -highest.integer - 1 : 0};
}

ck_scalar ck_scalar_load(ck_dtype type, const void *address)
{
    uint64_t bits = 0;
    memcpy(&bits, address, (size_t)ck_dtypes[type].bytes);
    return ck_scalar_decode(type, bits);
}

void ck_scalar_store(ck_dtype type, void *address, ck_scalar value)
{
    uint64_t bits = ck_scalar_encode(type, value);
    memcpy(address, &bits, (size_t)ck_dtypes[type].bytes);
}
