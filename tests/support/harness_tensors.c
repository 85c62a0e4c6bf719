#include "tests/support/harness_tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LISTED = 1024,
    ONE_SPECIAL_IN = 101,
};

typedef struct {
    ck_arena *arena;
    const char *at;
    ck_tensor_sketch *sketches;
    int count;
} reader;

/* The modifiers that decide the strides. */
typedef struct {
    bool is_transposed;
    int64_t pad;
    unsigned flipped;
    int stride_count;
    ck_scalar strides[CK_MAX_RANK];
    int64_t offset;
} placement;

static bool take(reader *input, char wanted)
{
    if (*input->at != wanted)
        return false;
    input->at++;
    return true;
}

static const char *read_word(reader *input)
{
    size_t length = strcspn(input->at, "=[]():, \n");
    input->at += length;
    return ck_arena_copy(input->arena, input->at - length, length);
}

/* Reads numbers up to the closing bracket, and gives how many; -1 on a mistake. */
static int read_numbers(reader *input, const char *brackets, ck_dtype type, ck_scalar *values, int capacity)
{
    if (!take(input, brackets[0]))
        return -1;
    int count = 0;
    while (!take(input, brackets[1])) {
        if (count == capacity || (count > 0 && !take(input, ',')))
            return -1;
        char *end = NULL;
        if (ck_is_float(type))
            values[count++].real = strtod(input->at, &end);
        else
            values[count++].integer = (int64_t)strtoull(input->at, &end, 0);
        if (end == input->at)
            return -1;
        input->at = end;
    }
    return count;
}

static bool read_count(reader *input, int64_t *count)
{
    ck_scalar value = {0};
    if (read_numbers(input, "()", CK_I64, &value, 1) != 1)
        return false;
    *count = value.integer;
    return value.integer >= 0;
}

static bool read_sharer(reader *input, ck_tensor_sketch *sketch)
{
    if (!take(input, '('))
        return false;
    const char *name = read_word(input);
    for (int at = 0; at < input->count; at++) {
        if (strcmp(input->sketches[at].tensor.name, name) == 0 && input->sketches[at].same_as < 0)
            sketch->same_as = at;
    }
    return sketch->same_as >= 0 && take(input, ')');
}

static bool read_modifier(reader *input, ck_tensor_sketch *sketch, placement *place)
{
    const ck_view *view = &sketch->tensor.view;
    const char *word = read_word(input);
    if (strcmp(word, "T") == 0) {
        place->is_transposed = true;
        return view->rank >= 2;
    }
    if (strcmp(word, "pad") == 0)
        return read_count(input, &place->pad);
    if (strcmp(word, "offset") == 0)
        return read_count(input, &place->offset);
    if (strcmp(word, "same") == 0)
        return read_sharer(input, sketch);
    if (strcmp(word, "flip") == 0) {
        int64_t dimension = 0;
        if (!read_count(input, &dimension) || dimension >= view->rank)
            return false;
        place->flipped |= 1U << dimension;
        return true;
    }
    if (strcmp(word, "strides") == 0) {
        place->stride_count = read_numbers(input, "()", CK_I64, place->strides, CK_MAX_RANK);
        return place->stride_count == view->rank;
    }
    if (strcmp(word, "range") == 0) {
        sketch->has_range = true;
        return read_numbers(input, "()", view->dtype, sketch->range, 2) == 2;
    }
    if (strcmp(word, "grain") == 0)
        return read_numbers(input, "()", CK_F64, &sketch->grain, 1) == 1;
    if (strcmp(word, "special") == 0) {
        sketch->has_specials = true;
        return ck_is_float(view->dtype);
    }
    if (strcmp(word, "data") != 0)
        return false;
    sketch->data = CK_NEW_ARRAY(input->arena, ck_scalar, MOST_LISTED);
    sketch->data_count = read_numbers(input, "()", view->dtype, sketch->data, MOST_LISTED);
    return sketch->data_count > 0;
}

static void place_tensor(ck_trial_tensor *tensor, const placement *place)
{
    ck_view *view = &tensor->view;
    int64_t stride = 1;
    for (int inward = 0; inward < view->rank; inward++) {
        int dimension = view->rank - 1 - (place->is_transposed && inward < 2 ? 1 - inward : inward);
        view->strides[dimension] = place->stride_count > 0 ? place->strides[dimension].integer : stride;
        stride *= ck_max(view->shape[dimension], 1) + (inward == 0 ? place->pad : 0);
    }
    view->offset = place->offset;
    int64_t after = 1;
    for (int dimension = 0; dimension < view->rank; dimension++) {
        if (place->flipped >> dimension & 1)
            view->strides[dimension] = -view->strides[dimension];
        int64_t reach = ck_max(view->shape[dimension] - 1, 0) * view->strides[dimension];
        view->offset += ck_max(-reach, 0);
        after += ck_max(reach, 0);
    }
    int64_t elements = view->offset + (ck_view_elements(view) > 0 ? after : 0);
    tensor->bytes = (size_t)(elements * ck_dtypes[view->dtype].bytes);
}

static bool read_tensor(reader *input, ck_tensor_sketch *sketch)
{
    *sketch = (ck_tensor_sketch){.tensor.name = read_word(input), .same_as = -1};
    ck_view *view = &sketch->tensor.view;
    if (!take(input, '=') || !ck_dtype_find(read_word(input), &view->dtype))
        return false;
    ck_scalar shape[CK_MAX_RANK] = {{0}};
    view->rank = read_numbers(input, "[]", CK_I64, shape, CK_MAX_RANK);
    if (view->rank < 0)
        return false;
    for (int dimension = 0; dimension < view->rank; dimension++)
        view->shape[dimension] = shape[dimension].integer;

    placement place = {0};
    while (take(input, ':')) {
        if (!read_modifier(input, sketch, &place))
            return false;
    }
    place_tensor(&sketch->tensor, &place);
    return true;
}

bool ck_sketches_parse(ck_arena *arena, const char *text, ck_tensor_sketch *sketches, int *count,
                       ck_error *error)
{
    reader input = {.arena = arena, .at = text ? text : "", .sketches = sketches};
    for (input.at += strspn(input.at, " \n"); *input.at; input.at += strspn(input.at, " \n")) {
        const char *start = input.at;
        if (input.count == CK_MAX_TENSORS || !read_tensor(&input, &sketches[input.count]))
            return ck_fail(error, CK_ERROR_INVALID_REQUEST, "the test's tensor at \"%.60s\" cannot be read",
                           start);
        input.count++;
    }
    *count = input.count;
    return true;
}

static uint64_t random_bits(unsigned short state[3])
{
    uint64_t high = (uint32_t)jrand48(state);
    return high << 32 | (uint32_t)jrand48(state);
}

static double random_real(const ck_tensor_sketch *sketch, unsigned short state[3])
{
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    size_t special = sketch->has_specials ? (size_t)nrand48(state) % ONE_SPECIAL_IN : CK_LENGTH(specials);
    if (special < CK_LENGTH(specials))
        return specials[special];
    double low = sketch->has_range ? sketch->range[0].real : -1;
    double high = sketch->has_range ? sketch->range[1].real : 1;
    double value = low + (high - low) * erand48(state);
    return sketch->grain.real > 0 ? round(value / sketch->grain.real) * sketch->grain.real : value;
}

static ck_scalar random_element(const ck_tensor_sketch *sketch, unsigned short state[3])
{
    ck_dtype type = sketch->tensor.view.dtype;
    if (ck_is_float(type))
        return (ck_scalar){.real = random_real(sketch, state)};
    uint64_t low = (uint64_t)(sketch->has_range ? sketch->range[0] : ck_dtype_lowest(type)).integer;
    uint64_t high = (uint64_t)(sketch->has_range ? sketch->range[1] : ck_dtype_highest(type)).integer;
    uint64_t choices = high - low + 1;
    uint64_t bits = random_bits(state);
    return (ck_scalar){.integer = (int64_t)(choices == 0 ? bits : low + (bits >> 32 | bits << 32) % choices)};
}

void ck_sketch_fill(const ck_tensor_sketch *sketch, uint64_t seed, unsigned char *storage)
{
    for (const char *letter = sketch->tensor.name; *letter; letter++)
        seed = (seed + (unsigned char)*letter) * UINT64_C(0x9E3779B97F4A7C15);
    unsigned short state[3] = {(unsigned short)(seed >> 16), (unsigned short)(seed >> 32),
                               (unsigned short)(seed >> 48)};

    /* A broadcast dimension is written once, however long it is. */
    ck_view distinct = sketch->tensor.view;
    for (int dimension = 0; dimension < distinct.rank; dimension++) {
        if (distinct.strides[dimension] == 0)
            distinct.shape[dimension] = ck_min(distinct.shape[dimension], 1);
    }
    const ck_view *view = &distinct;
    int64_t count = ck_view_elements(view);
    for (int64_t element = 0; element < count; element++) {
        ck_scalar value =
            sketch->data ? sketch->data[element % sketch->data_count] : random_element(sketch, state);
        ck_scalar_store(view->dtype, storage + ck_view_locate(view, element) * ck_dtypes[view->dtype].bytes,
                        value);
    }
}
