/* How to launch a compiled kernel. A plan is plain data, stored beside the binary, so a cache hit needs no
 * IR.
 *
 * A launch starts from a binding's words. Each of a pass's steps appends one more word; then the words that
 * the pass names are its arguments.
 *
 * Cache files and bundles hold a ck_plan as it lies in memory, so its layout must not change. */
#pragma once

#include "protocol/dtype.h"

enum {
    CK_MAX_PASSES = 16,
    CK_MAX_WORDS = 2048, /* of a binding */
    CK_MAX_STEPS = 192,
    CK_MAX_PARAMETERS = 256,
    CK_MAX_MAPS = 12,
    CK_MAX_MAP_RANK = 5,
    CK_MAX_SCRATCH_STEPS = 240,
    CK_MAX_SCRATCH_TENSORS = 16,
    CK_SCRATCH_WORDS = CK_MAX_SCRATCH_STEPS + CK_MAX_SCRATCH_TENSORS,
    CK_MOST_SCRATCH_BYTES = INT32_MAX,
};

/* On signed words. */
typedef enum {
    CK_STEP_CONSTANT,
    CK_STEP_CORES,    /* the device's multiprocessors, or threads */
    CK_STEP_MULTIPLY, /* saturates */
    CK_STEP_DIVIDE_UP,
    CK_STEP_MIN,
    /* With d = |left as an i32|, and n from 0 to below 2^31: n / d is (n * multiplier) >> (31 + shift). */
    CK_STEP_DIVISOR_MULTIPLIER,
    CK_STEP_DIVISOR_SHIFT,
} ck_step_op;

typedef struct {
    int64_t constant;
    int32_t op;
    int16_t left;
    int16_t right;
} ck_step;

/* A tensor as TMA sees it: innermost dimension first, a 128-byte swizzle, zeros outside. Strides are in
 * elements, and the first is not read. A dimension of size 1 may have any stride, which the device replaces.
 */
typedef struct {
    int16_t type; /* a ck_dtype */
    int16_t rank;
    int16_t address_word;
    int16_t size_words[CK_MAX_MAP_RANK];
    int16_t stride_words[CK_MAX_MAP_RANK];
    int16_t box[CK_MAX_MAP_RANK];
} ck_map_plan;

/* On a GPU the entry takes the maps, by value, and then one argument of at most 8 bytes for each parameter;
 * cubes and units are one-dimensional, and all shared memory is dynamic.
 * On the CPU it is a ck_cpu_entry, a cube is a piece of work, and shared_bytes is each thread's workspace. */
typedef struct {
    char entry[16];
    int32_t units;
    int32_t shared_bytes;
    int32_t cubes_word; /* nothing is launched when it is 0 */
    int32_t step_count;
    int32_t parameter_count;
    int32_t map_count;
    ck_step steps[CK_MAX_STEPS];
    int16_t parameter_words[CK_MAX_PARAMETERS];
    ck_map_plan maps[CK_MAX_MAPS];
} ck_pass_plan;

/* Runs the cubes from `first` up to `end`. The workspace is aligned to 64 bytes and holds anything if
 * this is the thread's first call of the launch. Otherwise it is as the last call left it. */
typedef void ck_cpu_entry(const uint64_t *parameters, int64_t first, int64_t end, void *workspace,
                          bool starts_launch);

typedef struct {
    uint64_t covered_tensors; /* bit n: a new binding.tensors[n] need not be zeroed */
    int32_t word_count;       /* of the binding, and of the scratch plan if there is one */
    int32_t pass_count;
    ck_pass_plan passes[];
} ck_plan;

size_t ck_plan_bytes(const ck_plan *plan);

/* Runs the steps. `words` holds the binding's, with room for CK_MAX_STEPS more. */
void ck_plan_evaluate(const ck_plan *plan, const ck_pass_plan *pass, int cores, uint64_t *words);

/* For back ends. Both reuse an equal entry. Past the room they go on counting, which ck_compile refuses. */
int ck_plan_step(ck_pass_plan *pass, int word_count, ck_step step); /* gives the step's word */
int ck_plan_parameter(ck_pass_plan *pass, int word);                /* gives its place among the parameters */

/* The tensors that prepasses fill (prepasses/prepass.h). Whoever launches provides their memory, and puts
 * CK_SCRATCH_WORDS words after the binding's: one for each step, and last the tensors' addresses. */
typedef struct {
    int32_t first_word;
    int32_t step_count;
    int32_t tensor_count;
    int32_t bytes_words[CK_MAX_SCRATCH_TENSORS];
    ck_step steps[CK_MAX_SCRATCH_STEPS];
} ck_scratch_plan;

static inline int ck_scratch_address_word(const ck_scratch_plan *plan, int tensor)
{
    return plan->first_word + CK_MAX_SCRATCH_STEPS + tensor;
}

/* As ck_plan_step. */
int ck_scratch_plan_step(ck_scratch_plan *plan, ck_step step);

/* In bytes, within one piece of memory. */
typedef struct {
    int64_t firsts[CK_MAX_SCRATCH_TENSORS];
    int64_t ends[CK_MAX_SCRATCH_TENSORS];
    int64_t bytes; /* nothing may be launched if this is above CK_MOST_SCRATCH_BYTES */
} ck_scratch_places;

/* Runs the steps. `words` holds the binding's, with room for CK_SCRATCH_WORDS more. */
ck_scratch_places ck_scratch_plan_evaluate(const ck_scratch_plan *plan, uint64_t *words);
