#include "protocol/number.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_EXACT (INT64_C(1) << 53)

#define REFUSE(...) \
    ck_fail_at(error, CK_ERROR_INVALID_ARGUMENT, (ck_location){.pointer = pointer}, __VA_ARGS__)

bool ck_json_integer(const cJSON *json, int64_t *value)
{
    if (!cJSON_IsNumber(json) || !(fabs(json->valuedouble) <= (double)MOST_EXACT))
        return false;
    *value = (int64_t)json->valuedouble;
    /* 2^53 + 1 is parsed as 2^53; only its spelling, which ck_json_parse keeps, tells them apart. */
    return (double)*value == json->valuedouble &&
           (!json->valuestring || strtoll(json->valuestring, NULL, 10) == *value);
}

static bool is_decimal_integer(const char *text)
{
    const char *digits = text + (text[0] == '-');
    return isdigit((unsigned char)digits[0]) && digits[strspn(digits, "0123456789")] == '\0';
}

static bool fits(ck_dtype type, int64_t value)
{
    return value >= ck_dtype_lowest(type).integer &&
           (type == CK_U64 || value <= ck_dtype_highest(type).integer);
}

static bool integer_from_string(ck_dtype type, const char *text, ck_scalar *value, const char *pointer,
                                ck_error *error)
{
    if (!is_decimal_integer(text))
        return REFUSE("\"%.40s\" is not an integer, which %s needs", text, ck_dtypes[type].name);
    errno = 0;
    bool is_wide = type == CK_U64 && text[0] != '-';
    value->integer = is_wide ? (int64_t)strtoull(text, NULL, 10) : strtoll(text, NULL, 10);
    if (errno == ERANGE || (!is_wide && !fits(type, value->integer)))
        return REFUSE("%.40s does not fit %s", text, ck_dtypes[type].name);
    return true;
}

static bool integer_from_number(ck_dtype type, const cJSON *json, ck_scalar *value, const char *pointer,
                                ck_error *error)
{
    double number = json->valuedouble;
    if (ck_json_integer(json, &value->integer))
        return fits(type, value->integer) || REFUSE("%.0f does not fit %s", number, ck_dtypes[type].name);
    if (number != trunc(number))
        return REFUSE("%.15g is not an integer, which %s needs", number, ck_dtypes[type].name);
    if (ck_dtypes[type].bytes < 8)
        return REFUSE("%.17g does not fit %s", number, ck_dtypes[type].name);
    return REFUSE("a JSON number beyond 2^53 is not exact; send this integer as a string of digits");
}

static bool float_from_string(const char *text, ck_scalar *value, const char *pointer, ck_error *error)
{
    if (strcmp(text, "nan") != 0 && strcmp(text + (text[0] == '-'), "inf") != 0 && !is_decimal_integer(text))
        return REFUSE("\"%.40s\" is not a number; the special floats are \"nan\", \"inf\" and \"-inf\"",
                      text);
    value->real = strtod(text, NULL);
    return true;
}

bool ck_scalar_from_json(ck_dtype type, const cJSON *json, ck_scalar *value, const char *pointer,
                         ck_error *error)
{
    if (cJSON_IsBool(json)) {
        *value = ck_is_float(type) ? (ck_scalar){.real = cJSON_IsTrue(json)}
                                   : (ck_scalar){.integer = cJSON_IsTrue(json)};
        return true;
    }
    if (cJSON_IsString(json)) {
        return ck_is_float(type) ? float_from_string(json->valuestring, value, pointer, error)
                                 : integer_from_string(type, json->valuestring, value, pointer, error);
    }
    if (cJSON_IsNull(json))
        return REFUSE("null is not a number; the special floats are \"nan\", \"inf\" and \"-inf\"");
    if (!cJSON_IsNumber(json))
        return REFUSE("expected a number, not %s", cJSON_IsArray(json) ? "a list" : "an object");
    if (!ck_is_float(type))
        return integer_from_number(type, json, value, pointer, error);
    value->real = json->valuedouble;
    return true;
}

static void write_finite(ck_text *text, bool is_double, double value)
{
    char digits[32];
    int most = is_double ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
    for (int precision = most - 2; precision <= most; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (precision == most)
            break;
        /* Some clients read an f32 directly and some by way of a double: both must get it back. */
        double read_back = strtod(digits, NULL);
        if (is_double ? read_back == value : (float)read_back == value && strtof(digits, NULL) == value)
            break;
    }
    ck_text_add(text, digits);
}

static void write_float(ck_text *text, ck_dtype type, double value)
{
    if (isnan(value))
        ck_text_add(text, "\"nan\"");
    else if (isinf(value))
        ck_text_add(text, value > 0 ? "\"inf\"" : "\"-inf\"");
    else if (value == 0) /* "-0" would lose its sign in readers that take it for an integer */
        ck_text_add(text, signbit(value) ? "-0.0" : "0");
    else
        write_finite(text, type == CK_F64, value);
}

void ck_scalar_write_json(ck_text *text, ck_dtype type, ck_scalar value)
{
    if (ck_is_float(type)) {
        write_float(text, type, value.real);
        return;
    }
    if (type == CK_BOOL) {
        ck_text_add(text, value.integer ? "true" : "false");
        return;
    }
    bool is_negative = ck_is_signed(type) && value.integer < 0;
    uint64_t magnitude = is_negative ? -(uint64_t)value.integer : (uint64_t)value.integer;
    const char *quote = magnitude > (uint64_t)MOST_EXACT ? "\"" : "";
    char digits[32];
    snprintf(digits, sizeof digits, "%s%s%" PRIu64 "%s", quote, is_negative ? "-" : "", magnitude, quote);
    ck_text_add(text, digits);
}
