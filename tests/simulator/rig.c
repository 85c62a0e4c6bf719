#include "tests/simulator/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/require.h"

enum {
    MAX_SOURCE_BYTES = 16 << 10,
    TENSOR_ALIGNMENT = 256,
};

int ck_rig_setup(void **state)
{
    ck_rig *rig = calloc(1, sizeof *rig);
    if (!rig)
        return -1;
    rig->row = *state;
    rig->plan = ck_arena_allocate(&rig->arena, ck_plan_bytes(&(ck_plan){.pass_count = 1}));
    rig->plan->pass_count = 1;
    snprintf(rig->plan->passes[0].entry, sizeof rig->plan->passes[0].entry, "pass0");
    *state = rig;
    return 0;
}

int ck_rig_teardown(void **state)
{
    ck_rig *rig = *state;
    if (rig->slab.bytes)
        rig->device->calls->slab_release(rig->device, &rig->slab);
    if (rig->device)
        rig->device->calls->close(rig->device);
    ck_arena_release(&rig->arena);
    free(rig);
    return 0;
}

int ck_rig_run_rows(const char *group, CMUnitTestFunction function, const void *rows, size_t row_bytes,
                    size_t count)
{
    CK_AUTO(ck_arena) arena = {0};
    struct CMUnitTest *tests = CK_NEW_ARRAY(&arena, struct CMUnitTest, count);
    for (size_t at = 0; at < count; at++) {
        void *row = (char *)rows + at * row_bytes;
        tests[at] = (struct CMUnitTest){*(const char **)row, function, ck_rig_setup, ck_rig_teardown, row};
    }
    return _cmocka_run_group_tests(group, tests, count, NULL, NULL);
}

static int16_t add_word(ck_rig *rig, uint64_t value)
{
    assert_true(rig->plan->word_count < CK_RIG_WORDS);
    rig->words[rig->plan->word_count] = value;
    return (int16_t)rig->plan->word_count++;
}

void ck_rig_open(ck_rig *rig, const char *device, int cubes, int units, int shared_bytes)
{
    ck_require_toolchain(CK_TOOLCHAIN_SIMULATOR);
    rig->device = ck_device_open(device, &rig->error);
    if (!rig->device ||
        !rig->device->calls->slab_create(rig->device, CK_SLAB_GRAIN_BYTES, &rig->slab, &rig->error))
        fail_msg("%s", rig->error.message);
    ck_pass_plan *pass = &rig->plan->passes[0];
    pass->cubes_word = add_word(rig, (uint64_t)cubes);
    pass->units = units;
    pass->shared_bytes = shared_bytes;
}

static uint64_t bytes_of(const ck_rig_tensor *tensor)
{
    return (uint64_t)tensor->rows * tensor->columns * ck_dtypes[tensor->type].bytes;
}

ck_rig_tensor *ck_rig_tensor_add(ck_rig *rig, ck_dtype type, int rows, int columns)
{
    assert_true(rig->tensor_count < CK_RIG_TENSORS);
    ck_rig_tensor *tensor = &rig->tensors[rig->tensor_count++];
    *tensor = (ck_rig_tensor){type, rows, columns, NULL, rig->slab.address + rig->used_bytes};
    tensor->host = ck_arena_allocate(&rig->arena, bytes_of(tensor));
    /* The gap keeps an access that is just outside one tensor out of the next. */
    rig->used_bytes += (uint64_t)ck_round_up((int64_t)bytes_of(tensor), TENSOR_ALIGNMENT) + TENSOR_ALIGNMENT;
    unsigned seed = (unsigned)rig->tensor_count;
    for (int index = 0; index < rows * columns; index++)
        ck_rig_set(tensor, index, rand_r(&seed) % 201 - 100);
    return tensor;
}

double ck_rig_get(const ck_rig_tensor *tensor, int index)
{
    ck_scalar value = ck_scalar_load(tensor->type, tensor->host + index * ck_dtypes[tensor->type].bytes);
    return ck_is_float(tensor->type) ? value.real : (double)value.integer;
}

void ck_rig_set(ck_rig_tensor *tensor, int index, double value)
{
    ck_scalar scalar =
        ck_is_float(tensor->type) ? (ck_scalar){.real = value} : (ck_scalar){.integer = (int64_t)value};
    ck_scalar_store(tensor->type, tensor->host + index * ck_dtypes[tensor->type].bytes, scalar);
}

void ck_rig_pass(ck_rig *rig, uint64_t value)
{
    ck_plan_parameter(&rig->plan->passes[0], add_word(rig, value));
}

void ck_rig_pass_map(ck_rig *rig, const ck_rig_tensor *tensor, int box_rows)
{
    ck_pass_plan *pass = &rig->plan->passes[0];
    ck_map_plan *map = &pass->maps[pass->map_count++];
    *map = (ck_map_plan){.type = (int16_t)tensor->type, .rank = 2};
    map->address_word = add_word(rig, tensor->address);
    map->size_words[0] = add_word(rig, (uint64_t)tensor->columns);
    map->size_words[1] = add_word(rig, (uint64_t)tensor->rows);
    map->stride_words[1] = add_word(rig, (uint64_t)tensor->columns);
    map->box[0] = (int16_t)(128 / ck_dtypes[tensor->type].bytes);
    map->box[1] = (int16_t)box_rows;
}

const char *ck_rig_source(ck_rig *rig, const char *kernel, const char *definitions, ck_edit edit)
{
    char *text = ck_arena_allocate(&rig->arena, MAX_SOURCE_BYTES);
    FILE *file = fopen(ck_arena_format(&rig->arena, "%s/%s.cu", CK_KERNELS_FOLDER, kernel), "re");
    assert_non_null(file);
    assert_in_range(fread(text, 1, MAX_SOURCE_BYTES, file), 1, MAX_SOURCE_BYTES - 1);
    fclose(file);
    if (!edit.find)
        return ck_arena_format(&rig->arena, "%s\n#line 1\n%s", definitions, text);

    const char *found = strstr(text, edit.find);
    if (!found || strstr(found + 1, edit.find)) {
        fail_msg("%s.cu must have '%s' once", kernel, edit.find);
        return "";
    }
    return ck_arena_format(&rig->arena, "%s\n#line 1\n%.*s%s%s", definitions, (int)(found - text), text,
                           edit.replace, found + strlen(edit.find));
}

static bool launch(ck_rig *rig, ck_module *module)
{
    ck_device *device = rig->device;
    uint64_t ranges[CK_RIG_TENSORS][2];
    for (int at = 0; at < rig->tensor_count; at++) {
        const ck_rig_tensor *tensor = &rig->tensors[at];
        ranges[at][0] = tensor->address;
        ranges[at][1] = tensor->address + bytes_of(tensor);
        if (!device->calls->write(device, tensor->address, tensor->host, bytes_of(tensor), &rig->error))
            return false;
    }
    device->calls->permit(device, (const uint64_t(*)[2])ranges, rig->tensor_count);
    bool ran = device->calls->launch(device, module, rig->words, &rig->error);
    for (int at = 0; ran && at < rig->tensor_count; at++) {
        const ck_rig_tensor *tensor = &rig->tensors[at];
        ran = device->calls->read(device, tensor->host, tensor->address, bytes_of(tensor), &rig->error);
    }
    return ran && device->calls->synchronize(device, &rig->error);
}

bool ck_rig_run(ck_rig *rig, const char *source)
{
    ck_device *device = rig->device;
    ck_program program = {.prelude = "#error the simulator has its own", .source = source, .plan = rig->plan};
    ck_binary binary;
    if (!ck_toolchain_build(&rig->arena, device->info.toolchain, ck_target_find(device->info.target),
                            &program, &binary, &rig->error))
        return false;
    ck_module *module = device->calls->module_load(device, binary.data, binary.bytes, rig->plan, &rig->error);
    if (!module)
        return false;
    bool ran = launch(rig, module);
    device->calls->module_unload(device, module);
    return ran;
}

void ck_rig_assert_ok(const ck_rig *rig, bool succeeded)
{
    if (!succeeded)
        fail_msg("%s", rig->error.message);
}

void ck_rig_assert_error(const ck_error *error, ck_error_kind kind, const char *part)
{
    if (error->kind != kind || !strstr(error->message, part))
        fail_msg("wanted %s with '%s', but got %s: %s", ck_error_kind_name(kind), part,
                 ck_error_kind_name(error->kind), error->message);
}

void ck_rig_assert_caught(const ck_rig *rig, const ck_mistake *mistake, bool ran, bool is_right)
{
    if (mistake->message) {
        assert_false(ran);
        ck_rig_assert_error(&rig->error, CK_ERROR_DEVICE_LOST, mistake->message);
    } else {
        ck_rig_assert_ok(rig, ran);
        assert_false(is_right);
    }
}

const char *ck_rig_define_type(ck_rig *rig, ck_dtype type)
{
    static const char *const names[CK_DTYPE_COUNT] = {
        [CK_F16] = "F16", [CK_BF16] = "BF16", [CK_I8] = "I8", [CK_U8] = "U8"};
    return ck_arena_format(&rig->arena, "#define TYPE MATRIX_%s\ntypedef %s Sum;\n", names[type],
                           ck_is_float(type) ? "f32" : "i32");
}

static double operand_at(const ck_rig_tensor *operand, bool rows_are_k, int place, int k)
{
    return ck_rig_get(operand, rows_are_k ? k * operand->columns + place : place * operand->columns + k);
}

bool ck_rig_is_product(const ck_rig_tensor *sum, const ck_rig_tensor *left, bool left_rows_are_k,
                       const ck_rig_tensor *right, bool right_rows_are_k)
{
    CK_AUTO(ck_arena) arena = {0};
    int depth = left_rows_are_k ? left->rows : left->columns;
    double *rights = CK_NEW_ARRAY(&arena, double, sum->columns *depth);
    double *lefts = CK_NEW_ARRAY(&arena, double, depth);
    for (int at = 0; at < sum->columns * depth; at++)
        rights[at] = operand_at(right, right_rows_are_k, at / depth, at % depth);
    for (int row = 0; row < sum->rows; row++) {
        for (int k = 0; k < depth; k++)
            lefts[k] = operand_at(left, left_rows_are_k, row, k);
        for (int column = 0; column < sum->columns; column++) {
            double expected = 0;
            for (int k = 0; k < depth; k++)
                expected += lefts[k] * rights[column * depth + k];
            if (ck_rig_get(sum, row * sum->columns + column) != expected)
                return false;
        }
    }
    return true;
}
