/* Runs a kernel in this process, on the reference evaluator and on a device, and compares the two. Link with
 * cubek_harness. Most tests are a table:
 *
 *     static const ck_trial_row rows[] = {
 *         {"transposed b", CK_JSON({"kernel": "matmul"}), "a=bf16[130,200] b=bf16[200,264]:T"},
 *     };
 *     int main(void) { return ck_trial_run_rows("cpu", rows, CK_LENGTH(rows)); }
 *
 * `params` are those of a `run` request, with only the scalars in `args`. `tensors` lists the inputs, and any
 * outputs to be given as buffers, as NAME=TYPE[SHAPE] with any of these after it:
 *
 *     :T               the last two dimensions are swapped in memory
 *     :pad(3)          each run of the innermost dimension is followed by 3 unused elements
 *     :flip(0)         that dimension runs backwards
 *     :strides(0,-2)   these strides, in elements
 *     :offset(1)       that many unused elements come first
 *     :same(x)         shares the storage of the earlier tensor x, and with it the values
 *     :range(-3,9)     random values from here to there; for integers both ends are included
 *     :grain(0.5)      random floats are multiples of this
 *     :special         a few random floats are NaN or infinite
 *     :data(1,nan,-2)  these values in row-major order, repeated as needed
 *
 * Values are otherwise random, seeded by the tensor's name: floats in -1..1, integers over their whole type.
 * Unused elements hold NaNs, and it is a fault if a run changes them, an input, or the bytes beside a tensor.
 */
#pragma once

#include "codegen/compile.h"
#include "codegen/reference/compare.h"
#include "server/compiler/toolchain.h"

/* JSON without escaped quotes. */
#define CK_JSON(...) #__VA_ARGS__

typedef struct {
    const char *name;
    const char *params;
    const char *tensors;
} ck_trial_row;

/* The three copies of every tensor. */
typedef enum {
    CK_TRIAL_INITIAL,  /* what each run starts from; a test may change it after binding */
    CK_TRIAL_EXPECTED, /* after ck_trial_run_reference */
    CK_TRIAL_ACTUAL,   /* after ck_trial_run_device or ck_trial_run_rewritten */
    CK_TRIAL_COPY_COUNT
} ck_trial_copy;

typedef struct {
    const char *name;
    ck_view view;
    size_t start; /* of its storage, in bytes from the start of each copy */
    size_t bytes;
} ck_trial_tensor;

/* Start with `CK_AUTO(ck_trial) trial = {0};`. A step that gives false has filled `error`. */
typedef struct {
    ck_arena arena;
    ck_error error;
    uint64_t seed;      /* may be set before binding, for other random values */
    uint32_t without;   /* so may fast paths to turn off, beside those that CUBEK_TEST_WITHOUT names */
    bool is_sanitized;  /* and this, or CUBEK_TEST_UBSAN, builds simulated sources under UBSan */
    const char *device; /* as given to ck_trial_bind */
    double
        size_of_terms; /* may be set where results can cancel to nothing, and leave only their terms' noise */

    ck_instance instance;
    ck_binding binding;
    ck_trial_tensor *tensors; /* one for each of the binding's */
    unsigned char *memory[CK_TRIAL_COPY_COUNT];
    size_t memory_bytes;

    ck_program program; /* after ck_trial_compile */
    ck_binary binary;   /* after ck_trial_build */
} ck_trial;

void ck_trial_release(ck_trial *trial);

/* Of a device as the next function takes it, or NULL. */
const ck_target *ck_trial_target(const char *device);

/* Parses, binds and fills the tensors. `device` is an id ("cpu", "sim:sm_90a", "cuda:0"), or a bare target
 * ("sm_90a"), which can be built with its real compiler but not run. */
bool ck_trial_bind(ck_trial *trial, const char *device, const char *params, const char *tensors);
/* The same with no memory behind the tensors, so that any shape can be compiled. Nothing can be run. */
bool ck_trial_bind_shapes(ck_trial *trial, const char *device, const char *params, const char *tensors);

/* Each does the earlier steps of compile, build, run that have not been done yet. A device is opened once in
 * a process, and again after a failure on it. New outputs that the plan calls covered start as garbage. */
bool ck_trial_compile(ck_trial *trial);
bool ck_trial_build(ck_trial *trial);
bool ck_trial_run_device(ck_trial *trial);

bool ck_trial_run_reference(ck_trial *trial);
/* Checks each pass, applies `rewrite` (such as ck_passes_run) and interprets what comes of it. */
bool ck_trial_run_rewritten(ck_trial *trial, bool (*rewrite)(ck_pass *pass, ck_error *error));

/* Compares the actual with the expected, by the tolerances of ck_tolerance_find. */
bool ck_trial_compare(ck_trial *trial);

/* Runs a bound trial on the reference evaluator and on its device, and compares. */
bool ck_trial_check(ck_trial *trial);

/* Makes each row a cmocka test of ck_trial_check, and gives the number that failed. The environment variable
 * CUBEK_TEST_FILTER, a pattern with * and ?, picks rows by name. */
int ck_trial_run_rows(const char *device, const ck_trial_row *rows, size_t count);

/* A test with its answer: either outputs, such as "y=f32[2]:data(1,nan)", or "!" and a part of the error's
 * kind or message. */
typedef struct {
    const char *name;
    const char *params;
    const char *tensors;
    const char *answer;
} ck_known_row;

/* Holds both the reference evaluator and the device to each answer. With no device, only the first. */
int ck_trial_run_known(const char *device, const ck_known_row *rows, size_t count);
/* Compares one copy with outputs that are written out. */
bool ck_trial_compare_known(ck_trial *trial, ck_trial_copy copy, const char *outputs);

/* In a cmocka test: unless the step succeeded, releases the trial and fails with its error. */
void ck_trial_assert(ck_trial *trial, bool has_succeeded);
/* In a cmocka test: fails unless the compile's report has these words, or lacks them if they follow a "!". */
void ck_trial_assert_reported(ck_trial *trial, const char *words);
/* In a cmocka test: skips it when this machine cannot compile for the device. */
void ck_trial_require(const char *device);

typedef struct {
    const char *name;
    const char *device;
    const char *params;
    const char *tensors;
    const char *expected; /* in the report or the source */
} ck_rule_row;

/* A cmocka test of such a row: the answer is right, and the expected rule gave it. */
void ck_is_right_by_its_rule(void **state);
/* Runs `test` on each row of any table whose rows start with their name; its state is the row. */
int ck_run_table(const char *group, void (*test)(void **state), const void *rows, size_t row_bytes,
                 size_t count);
#define CK_RUN_TABLE(test, rows) ck_run_table(#rows, test, rows, sizeof(rows)[0], CK_LENGTH(rows))

/* Points the binding's words at a copy of the tensors that starts at `base`. */
void ck_trial_set_addresses(ck_trial *trial, uint64_t base);

/* Aborts if there is none of that name. */
const ck_trial_tensor *ck_trial_tensor_find(const ck_trial *trial, const char *name);
/* Elements are numbered in row-major order. */
void *ck_trial_address(const ck_trial *trial, ck_trial_copy copy, const char *name, int64_t element);
double ck_trial_get(const ck_trial *trial, ck_trial_copy copy, const char *name, int64_t element);
/* Sets an initial value. */
void ck_trial_set(ck_trial *trial, const char *name, int64_t element, double value);
