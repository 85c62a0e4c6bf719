#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/embedded.h"
#include "server/compiler/assembler_report.h"
#include "server/device/shared_object.h"
#include "tests/simulator/rig.h"
#include "tests/support/require.h"

static bool build(ck_rig *rig, ck_toolchain toolchain, const char *source, ck_binary *binary)
{
    bool is_cpu = toolchain == CK_TOOLCHAIN_CPU;
    ck_program program = {.prelude =
                              ck_arena_format(&rig->arena, "%s%s%s", ck_embedded_text("prelude/scalar.h"),
                                              is_cpu ? "" : ck_embedded_text("prelude/cuda.cuh"),
                                              is_cpu ? "" : ck_embedded_text("prelude/hopper.cuh")),
                          .source = source,
                          .report = "{\"passes\":[{\"scope\":\"cube\"}]}",
                          .plan = rig->plan};
    return ck_toolchain_build(&rig->arena, toolchain, ck_target_find(is_cpu ? "cpu" : "sm_90a"), &program,
                              binary, &rig->error);
}

static double reported(const ck_binary *binary, const char *name)
{
    cJSON *report = cJSON_Parse(binary->report);
    cJSON *pass = cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(report, "passes"), 0);
    double number = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(pass, name));
    cJSON_Delete(report);
    return number;
}

static void test_the_cpu_compiler_keeps_exact_arithmetic(void **state)
{
    ck_rig *rig = *state;
    ck_binary binary;
    ck_rig_assert_ok(rig,
                     build(rig, CK_TOOLCHAIN_CPU, "f32 rest(f32 a, f32 b) { return a * a - b; }", &binary));
    ck_shared_object object;
    ck_rig_assert_ok(rig, ck_shared_object_open(&object, binary.data, binary.bytes, &rig->error));
    float (*rest)(float, float) = (float (*)(float, float))dlsym(object.library, "rest");
    /* Fused, the last bit of the square would survive. */
    float result = rest ? rest(1 + 0x1p-12F, 1 + 0x1p-11F) : 1;
    ck_shared_object_close(&object);
    assert_true(result == 0);
}

static void test_a_missing_compiler_says_what_to_install(void **state)
{
    ck_rig *rig = *state;
    const char *path = ck_arena_format(&rig->arena, "%s", getenv("PATH"));
    setenv("PATH", CK_KERNELS_FOLDER, true);
    const char *identity = NULL;
    bool found = ck_toolchain_identity(&rig->arena, CK_TOOLCHAIN_CPU, &identity, &rig->error);
    setenv("PATH", path, true);
    assert_false(found);
    ck_rig_assert_error(&rig->error, CK_ERROR_UNSUPPORTED, "install a C compiler");
}

static const struct toolchain {
    const char *name;
    ck_toolchain toolchain;
    const char *identity;
} toolchains[] = {
    {"cc", CK_TOOLCHAIN_CPU, "cc -x c "},
    {"NVRTC", CK_TOOLCHAIN_NVRTC, "nvrtc 1"},
    {"c++", CK_TOOLCHAIN_SIMULATOR, "c++ -x c++ "},
};

static void test_identity_and_rejection(void **state)
{
    ck_rig *rig = *state;
    const struct toolchain *row = rig->row;
    ck_require_toolchain(row->toolchain);
    const char *first = "";
    const char *second = "";
    ck_rig_assert_ok(rig, ck_toolchain_identity(&rig->arena, row->toolchain, &first, &rig->error) &&
                              ck_toolchain_identity(&rig->arena, row->toolchain, &second, &rig->error));
    assert_string_equal(first, second);
    assert_memory_equal(first, row->identity, strlen(row->identity));

    ck_binary binary;
    assert_false(build(rig, row->toolchain, "int value = nowhere_declared;", &binary));
    ck_rig_assert_error(&rig->error, CK_ERROR_INTERNAL, "nowhere_declared");
}

/* What the simulator is tested on must be real CUDA too. */
static const struct kernel {
    const char *name;
    const char *definitions;
} kernels[] = {
    {"reverse", ""},
    {"planes", ""},
    {"approximate", ""},
    {"transpose", ""},
    {"plane_product", "#define TYPE MATRIX_I8\ntypedef i32 Sum;\n#define RIGHT_ROWS_ARE_K 0"},
};

static void test_nvrtc_builds(void **state)
{
    ck_rig *rig = *state;
    const struct kernel *row = rig->row;
    ck_require_toolchain(CK_TOOLCHAIN_NVRTC);
    ck_binary binary;
    const char *source = ck_rig_source(rig, row->name, row->definitions, (ck_edit){0});
    ck_rig_assert_ok(rig, build(rig, CK_TOOLCHAIN_NVRTC, source, &binary));
    assert_memory_equal(binary.data, "\177ELF", 4);
    assert_true(reported(&binary, "registers") > 0 && reported(&binary, "spill_bytes") == 0);
    assert_non_null(strstr(binary.report, "\"scope\":\"cube\""));
    assert_non_null(strstr(binary.report, "\"warnings\":[]"));
}

static void test_nvrtc_reports_spills(void **state)
{
    ck_rig *rig = *state;
    ck_require_toolchain(CK_TOOLCHAIN_NVRTC);
    const char *source =
        "extern \"C\" __global__ void __launch_bounds__(1024, 2) pass0(f32 *data) {"
        "    f32 held[64];"
        "    UNROLL for (int i = 0; i < 64; i++) held[i] = data[i * 1024 + threadIdx.x];"
        "    sync_units(0, 1024);"
        "    UNROLL for (int i = 0; i < 64; i++) data[i * 1024 + 1023 - threadIdx.x] = held[i];"
        "}";
    ck_binary binary;
    ck_rig_assert_ok(rig, build(rig, CK_TOOLCHAIN_NVRTC, source, &binary));
    assert_true(reported(&binary, "registers") == 32 && reported(&binary, "spill_bytes") > 0);
}

static void test_nvrtc_reports_ignored_register_counts(void **state)
{
    ck_rig *rig = *state;
    ck_require_toolchain(CK_TOOLCHAIN_NVRTC);
    ck_binary binary;
    const char *source = "extern \"C\" __global__ void pass0() { registers_give_up<40>(); }";
    ck_rig_assert_ok(rig, build(rig, CK_TOOLCHAIN_NVRTC, source, &binary));
    assert_non_null(strstr(binary.report, "\"warnings\":[\"(C75"));
}

static void test_each_pass_gets_its_own_part_of_the_report(void **state)
{
    ck_rig *rig = *state;
    ck_plan *plan = ck_arena_allocate(&rig->arena, ck_plan_bytes(&(ck_plan){.pass_count = 2}));
    plan->pass_count = 2;
    memcpy(plan->passes[0].entry, "pass1", sizeof "pass1");
    memcpy(plan->passes[1].entry, "pass10", sizeof "pass10");
    const char *log =
        "ptxas info    : (C7514) Potential Performance Loss: serialized in the function 'pass10'\n"
        "ptxas info    : Function properties for pass10\n"
        "ptxas         .     16 bytes stack frame, 8 bytes spill stores, 12 bytes spill loads\n"
        "ptxas info    : Used 168 registers, used 1 barriers\n"
        "ptxas info    : Function properties for pass1\n"
        "ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
        "ptxas info    : Used 24 registers, used 0 barriers\n";
    assert_string_equal(ck_assembler_report_merge(&rig->arena, "{\"passes\":[{},{}]}", plan, log),
                        "{\"passes\":[{\"registers\":24,\"spill_bytes\":0,\"stack_bytes\":0,\"warnings\":[]},"
                        "{\"registers\":168,\"spill_bytes\":20,\"stack_bytes\":16,\"warnings\":"
                        "[\"(C7514) Potential Performance Loss: serialized in the function 'pass10'\"]}]}");
}

static const struct twins {
    const char *name;
    const char *simulated;
} preludes[] = {
    {"prelude/cuda.cuh", "prelude/simulator/cuda.h"},
    {"prelude/hopper.cuh", "prelude/simulator/hopper.h"},
};

static void test_every_primitive_is_simulated(void **state)
{
    ck_rig *rig = *state;
    const struct twins *row = rig->row;
    int count = 0;
    for (const char *at = strstr(ck_embedded_text(row->name), "FN "); at;
         at = strstr(at + 1, "FN "), count++) {
        size_t length = strcspn(at, "(") + 1;
        const char *name = memrchr(at, ' ', length);
        name = ck_arena_copy(&rig->arena, name, (size_t)(at + length - name));
        bool is_helper = strcmp(name, " atomic_extreme(") == 0;
        if (!is_helper && !strstr(ck_embedded_text(row->simulated), name))
            fail_msg("%s lacks%s)", row->simulated, name);
    }
    assert_true(count > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CK_RIG_TEST(test_the_cpu_compiler_keeps_exact_arithmetic),
        CK_RIG_TEST(test_a_missing_compiler_says_what_to_install),
        CK_RIG_TEST(test_nvrtc_reports_spills),
        CK_RIG_TEST(test_nvrtc_reports_ignored_register_counts),
        CK_RIG_TEST(test_each_pass_gets_its_own_part_of_the_report),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    failures += CK_RIG_RUN_ROWS(test_identity_and_rejection, toolchains);
    failures += CK_RIG_RUN_ROWS(test_nvrtc_builds, kernels);
    failures += CK_RIG_RUN_ROWS(test_every_primitive_is_simulated, preludes);
    return failures;
}
