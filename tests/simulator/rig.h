/* Runs the handwritten kernels of kernels/ on a simulated device, as they are or with a mistake put in. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "server/device/device.h"

enum {
    CK_RIG_TENSORS = 4,
    CK_RIG_WORDS = 64,
};

typedef struct {
    const char *find; /* must be in the kernel once; NULL for no change */
    const char *replace;
} ck_edit;

/* A row of a table of mistakes. */
typedef struct {
    const char *name;
    ck_edit edit;
    const char *message; /* part of the error; NULL where the mistake must spoil the result instead */
} ck_mistake;

typedef struct {
    ck_dtype type;
    int rows;
    int columns;
    char *host;
    uint64_t address;
} ck_rig_tensor;

typedef struct {
    const void *row; /* the test's initial state */
    ck_arena arena;
    ck_error error;
    ck_device *device;
    ck_slab slab;
    uint64_t used_bytes;
    ck_rig_tensor tensors[CK_RIG_TENSORS];
    int tensor_count;
    uint64_t words[CK_RIG_WORDS];
    ck_plan *plan;
} ck_rig;

int ck_rig_setup(void **state);
int ck_rig_teardown(void **state);

#define CK_RIG_TEST(function) cmocka_unit_test_setup_teardown(function, ck_rig_setup, ck_rig_teardown)

/* Runs a test for each row of a table, whose rows start with their name. Gives the number that failed. */
#define CK_RIG_RUN_ROWS(function, rows) \
    ck_rig_run_rows(#rows, function, rows, sizeof(rows)[0], CK_LENGTH(rows))
int ck_rig_run_rows(const char *group, CMUnitTestFunction function, const void *rows, size_t row_bytes,
                    size_t count);

/* Skips the test where there is no simulator. */
void ck_rig_open(ck_rig *rig, const char *device, int cubes, int units, int shared_bytes);

/* Filled with small seeded integers, whose sums and products are exact in every type. */
ck_rig_tensor *ck_rig_tensor_add(ck_rig *rig, ck_dtype type, int rows, int columns);
double ck_rig_get(const ck_rig_tensor *tensor, int index);
void ck_rig_set(ck_rig_tensor *tensor, int index, double value);

/* These add the entry's parameters, in order. */
void ck_rig_pass(ck_rig *rig, uint64_t value);
void ck_rig_pass_map(ck_rig *rig, const ck_rig_tensor *tensor, int box_rows);

const char *ck_rig_source(ck_rig *rig, const char *kernel, const char *definitions, ck_edit edit);

/* Builds, copies the tensors in, launches, and copies them out. */
bool ck_rig_run(ck_rig *rig, const char *source);

/* Fails the test with the rig's error. */
void ck_rig_assert_ok(const ck_rig *rig, bool succeeded);

/* Asserts that a run ended as the mistake says. */
void ck_rig_assert_caught(const ck_rig *rig, const ck_mistake *mistake, bool ran, bool is_right);
void ck_rig_assert_error(const ck_error *error, ck_error_kind kind, const char *part);

/* What the kernels with a product are told of its element type. */
const char *ck_rig_define_type(ck_rig *rig, ck_dtype type);

/* Whether sum is left times right. An operand has a column for each k, or else a row. */
bool ck_rig_is_product(const ck_rig_tensor *sum, const ck_rig_tensor *left, bool left_rows_are_k,
                       const ck_rig_tensor *right, bool right_rows_are_k);
