/* Cache keys and checksums: BLAKE2b over length-prefixed fields, so that no two lists of fields hash alike.
 */
#pragma once

#include <sodium.h>

#include "base/common.h"

typedef struct {
    char hex[2 * crypto_generichash_BYTES + 1];
} ck_key;

typedef crypto_generichash_state ck_hasher;

void ck_hasher_start(ck_hasher *hasher);
void ck_hasher_add(ck_hasher *hasher, const void *data, size_t bytes);
void ck_hasher_add_string(ck_hasher *hasher, const char *string);
ck_key ck_hasher_finish(ck_hasher *hasher);
