#include "clients/cli/random.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/command.h"
#include "protocol/json.h"
#include "protocol/number.h"

enum {
    BLOCK_ELEMENTS = 4096,
    DEFAULT_HIGHEST_INTEGER = 99
};

static bool parse_shape(const char **text, ck_view *view, ck_error *error)
{
    const char *at = *text + strspn(*text, " ");
    while (*at != ']') {
        if (view->rank == CK_MAX_RANK)
            return ck_fail(error, CK_ERROR_LIMIT, "a tensor has at most %d dimensions", CK_MAX_RANK);
        char *end = NULL;
        errno = 0;
        view->shape[view->rank++] = strtoll(at, &end, 10);
        end += strspn(end, " ");
        if (!isdigit((unsigned char)*at) || errno != 0 || (*end != ',' && *end != ']'))
            return ck_refuse(error, "a shape is whole numbers between commas, as in f32[2,1024]");
        at = end + (*end == ',');
        at += strspn(at, " ");
    }
    *text = at + 1;
    return ck_view_make_dense(view) || ck_fail(error, CK_ERROR_LIMIT, "the tensor would pass 2^62 bytes");
}

static bool parse_bound(ck_dtype type, const char *text, size_t length, ck_scalar *bound, ck_error *error)
{
    cJSON *json = ck_json_parse(text, length, NULL, error);
    bool is_good = cJSON_IsNumber(json) ? ck_scalar_from_json(type, json, bound, NULL, error)
                                        : ck_refuse(error, "'%.*s' is not a number", (int)length, text);
    cJSON_Delete(json);
    return is_good;
}

static bool parse_range(const char *text, ck_random_tensor *tensor, ck_error *error)
{
    ck_dtype type = tensor->view.dtype;
    const char *dots = strstr(text, "..");
    if (*text != ':' || !dots)
        return ck_refuse(error, "only a range may follow the shape, as in i32[16]:0..9");
    if (!parse_bound(type, text + 1, (size_t)(dots - text - 1), &tensor->low, error) ||
        !parse_bound(type, dots + 2, strlen(dots + 2), &tensor->high, error))
        return false;
    tensor->has_range = true;
    bool is_ordered = ck_is_float(type) ? tensor->low.real <= tensor->high.real
                                        : tensor->low.integer <= tensor->high.integer;
    return is_ordered || ck_refuse(error, "the range ends before it starts");
}

bool ck_random_tensor_parse(const char *text, ck_random_tensor *tensor, ck_error *error)
{
    CK_AUTO(ck_arena) arena = {0};
    size_t name_length = strcspn(text, "[");
    const char *name = ck_arena_copy(&arena, text, name_length);
    *tensor = (ck_random_tensor){0};
    if (!text[name_length] || !ck_dtype_find(name, &tensor->view.dtype)) {
        CK_AUTO(ck_text) names = {0};
        for (int type = 0; type < CK_DTYPE_COUNT; type++)
            ck_text_format(&names, " %s", ck_dtypes[type].name);
        return ck_refuse(error, "'%s' is not an element type; they are%s", name, names.data);
    }
    tensor->high.integer = tensor->view.dtype == CK_BOOL ? 1 : DEFAULT_HIGHEST_INTEGER;
    const char *at = text + name_length + 1;
    return parse_shape(&at, &tensor->view, error) && (!*at || parse_range(at, tensor, error));
}

static ck_scalar shape_bits(const ck_random_tensor *tensor, uint64_t bits)
{
    if (!ck_is_float(tensor->view.dtype)) {
        uint64_t count = (uint64_t)(tensor->high.integer - tensor->low.integer) + 1;
        return (ck_scalar){.integer = tensor->low.integer + (int64_t)(bits % count)};
    }
    if (tensor->has_range) {
        double share = (double)(bits >> 11) * 0x1p-53;
        return (ck_scalar){.real = tensor->low.real * (1 - share) + tensor->high.real * share};
    }
    /* Box and Muller's transform. */
    double radius = sqrt(-2 * log(((double)(bits >> 32) + 0.5) * 0x1p-32));
    return (ck_scalar){.real = radius * cos(2 * M_PI * (double)(uint32_t)bits * 0x1p-32)};
}

void ck_random_tensor_fill(const ck_random_tensor *tensor, int64_t seed, const char *name, void *data)
{
    ck_dtype type = tensor->view.dtype;
    int64_t elements = ck_view_elements(&tensor->view);
    for (int64_t first = 0; first < elements; first += BLOCK_ELEMENTS) {
        const int64_t place[] = {seed, first};
        unsigned char key[randombytes_SEEDBYTES];
        uint64_t bits[BLOCK_ELEMENTS];
        crypto_generichash(key, sizeof key, (const unsigned char *)name, strlen(name),
                           (const unsigned char *)place, sizeof place);
        randombytes_buf_deterministic(bits, sizeof bits, key);
        for (int64_t element = first; element < ck_min(first + BLOCK_ELEMENTS, elements); element++)
            ck_scalar_store(type, (char *)data + element * ck_dtypes[type].bytes,
                            shape_bits(tensor, bits[element - first]));
    }
}
