#include "cache/key.h"

#include <string.h>

void ck_hasher_start(ck_hasher *hasher)
{
    crypto_generichash_init(hasher, NULL, 0, crypto_generichash_BYTES);
}

void ck_hasher_add(ck_hasher *hasher, const void *data, size_t bytes)
{
    uint64_t length = bytes;
    crypto_generichash_update(hasher, (const unsigned char *)&length, sizeof length);
    crypto_generichash_update(hasher, data, bytes);
}

void ck_hasher_add_string(ck_hasher *hasher, const char *string)
{
    ck_hasher_add(hasher, string, strlen(string));
}

ck_key ck_hasher_finish(ck_hasher *hasher)
{
    unsigned char digest[crypto_generichash_BYTES];
    crypto_generichash_final(hasher, digest, sizeof digest);
    ck_key key;
    sodium_bin2hex(key.hex, sizeof key.hex, digest, sizeof digest);
    return key;
}
