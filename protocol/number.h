/* Single elements in JSON, with nothing lost in either direction. What a double cannot hold travels as a
 * string: "nan", "inf", "-inf", and integers beyond 2^53. */
#pragma once

#include <cJSON.h>

#include "base/error.h"
#include "base/text.h"
#include "protocol/dtype.h"

/* An integer must be exact and fit its type. A float is not yet rounded to its type. Fails as
 * `invalid_argument`. */
bool ck_scalar_from_json(ck_dtype type, const cJSON *json, ck_scalar *value, const char *pointer,
                         ck_error *error);

/* Appends JSON that reads back to the same bits. A narrow float is printed as its f32 value. */
void ck_scalar_write_json(ck_text *text, ck_dtype type, ck_scalar value);

/* A whole number of at most 2^53 in size: a length, a stride or an id. */
bool ck_json_integer(const cJSON *json, int64_t *value);
