/* Holds the compiler to what it generated before, so that a change shows all of its effects and a refactor
 * shows none. It needs no vendor's compiler.
 *
 *     golden_sources check FOLDER    compares with the folder
 *     golden_sources write FOLDER    rewrites it; the build's target `goldens` does this for tests/golden
 *     golden_sources dump FOLDER     writes every text in full, to see with diff what lies behind a hash */
#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "tests/cpu/processors.h"
#include "tests/golden/calls.h"
#include "tests/random/generator.h"
#include "tests/support/harness.h"

#include <cmocka.h>

enum {
    RANDOM_KERNELS = 500,
    RANDOM_CALLS = 100,
    RANDOM_PIPELINES = 100,
    RANDOM_FORMULAS = 150,
    HASH_BYTES = 4
};

static const char *const targets[] = {"cpu", "sm_75", "sm_80", "sm_90a", "gfx942", "gfx1100"};

static struct {
    const char *folder;
    bool writes;
    bool dumps;
    ck_text source_hashes;
    ck_text report_hashes;
    int differences;
} run;

static void show_first_difference(const char *path, const char *kept, const char *made)
{
    int line = 1;
    size_t start = 0;
    for (size_t at = 0; kept[at] == made[at]; at++) {
        if (kept[at] == '\n') {
            line++;
            start = at + 1;
        }
    }
    printf("%s:%d has\n  %.*s\nand the compiler now gives\n  %.*s\n", path, line,
           (int)strcspn(kept + start, "\n"), kept + start, (int)strcspn(made + start, "\n"), made + start);
}

static void keep(const char *name, const char *text)
{
    CK_AUTO(ck_arena) arena = {0};
    const char *path = ck_arena_format(&arena, "%s/%s", run.folder, name);
    FILE *file = fopen(path, run.writes ? "we" : "re");
    if (run.writes) {
        assert_non_null(file);
        fputs(text, file);
        assert_int_equal(fclose(file), 0);
        return;
    }
    size_t room = strlen(text) + 1;
    char *kept = ck_arena_allocate(&arena, room + 1);
    if (file) {
        kept[fread(kept, 1, room, file)] = 0;
        fclose(file);
    }
    if (strcmp(kept, text) != 0) {
        show_first_difference(path, kept, text);
        run.differences++;
    }
}

static void write_plan(ck_text *text, const ck_plan *plan)
{
    ck_text_format(text, "%d words; covers %#llx\n", plan->word_count,
                   (unsigned long long)plan->covered_tensors);
    for (const ck_pass_plan *pass = plan->passes; pass < plan->passes + plan->pass_count; pass++) {
        ck_text_format(text, "%s: %d units, %d shared bytes, cubes in word %d\n  steps:", pass->entry,
                       pass->units, pass->shared_bytes, pass->cubes_word);
        for (const ck_step *step = pass->steps; step < pass->steps + pass->step_count; step++)
            ck_text_format(text, " %d(%d,%d,%lld)", step->op, step->left, step->right,
                           (long long)step->constant);
        ck_text_add(text, "\n  parameters:");
        for (int at = 0; at < pass->parameter_count; at++)
            ck_text_format(text, " %d", pass->parameter_words[at]);
        for (const ck_map_plan *map = pass->maps; map < pass->maps + pass->map_count; map++) {
            ck_text_format(text, "\n  map of %s at word %d:", ck_dtypes[map->type].name, map->address_word);
            for (int at = 0; at < map->rank; at++)
                ck_text_format(text, " (size %d, stride %d, box %d)", map->size_words[at],
                               map->stride_words[at], map->box[at]);
        }
        ck_text_add(text, "\n");
    }
}

/* The order of a report's lines means nothing. */
static void sort_lines(cJSON *list)
{
    for (int left = cJSON_GetArraySize(list); left > 0 && cJSON_IsString(list->child); left--) {
        cJSON *least = list->child;
        cJSON *line = least;
        for (int at = 0; at < left; at++, line = line->next)
            least = strcmp(line->valuestring, least->valuestring) < 0 ? line : least;
        cJSON_AddItemToArray(list, cJSON_DetachItemViaPointer(list, least));
    }
}

static void write_report(ck_text *text, const char *report)
{
    cJSON *json = cJSON_Parse(report);
    cJSON *pass = NULL;
    cJSON_ArrayForEach (pass, cJSON_GetObjectItem(json, "passes")) {
        for (cJSON *member = pass->child; member; member = member->next)
            sort_lines(member);
    }
    char *lines = cJSON_Print(json);
    ck_text_format(text, "%s\n", lines);
    cJSON_free(lines);
    cJSON_Delete(json);
}

static void add_hash(ck_text *hashes, const ck_text *text)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    char digits[2 * HASH_BYTES + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)ck_text_string(text), text->length, NULL, 0);
    ck_text_format(hashes, " %s", sodium_bin2hex(digits, sizeof digits, hash, HASH_BYTES));
}

/* A refusal is kept like any other result. */
static void generate(const char *name, const char *target, const char *params, const char *tensors,
                     bool is_whole)
{
    CK_AUTO(ck_trial) trial = {0};
    CK_AUTO(ck_text) source = {0};
    CK_AUTO(ck_text) report = {0};
    bool is_bound = ck_trial_bind_shapes(&trial, target, params, tensors);
    /* The goldens are the same on every machine. */
    if (is_bound && trial.instance.target->family == CK_FAMILY_CPU)
        ck_processor_give_features(&trial, CK_FEATURE(AVX2));
    if (is_bound && ck_trial_compile(&trial)) {
        ck_text_format(&source, "%s\n/* The plan\n", trial.program.source);
        write_plan(&source, trial.program.plan);
        ck_text_add(&source, "*/\n");
        write_report(&report, trial.program.report);
    } else {
        if (trial.error.kind == CK_ERROR_INTERNAL)
            printf("%s on %s: %s\n", name, target, trial.error.message);
        run.differences += trial.error.kind == CK_ERROR_INTERNAL;
        ck_text_format(&report, "%s\n", trial.error.message);
    }
    add_hash(&run.source_hashes, &source);
    add_hash(&run.report_hashes, &report);
    if (is_whole || run.dumps) {
        keep(ck_arena_format(&trial.arena, "whole/%s.%s.source", name, target), ck_text_string(&source));
        keep(ck_arena_format(&trial.arena, "whole/%s.%s.report", name, target), ck_text_string(&report));
    }
}

static void add_to_both(const char *words)
{
    ck_text_add(&run.source_hashes, words);
    ck_text_add(&run.report_hashes, words);
}

static void generate_calls(void)
{
    for (const ck_golden_call *call = ck_golden_calls; call->name; call++) {
        CK_AUTO(ck_arena) arena = {0};
        add_to_both(call->name);
        for (size_t at = 0; at < CK_LENGTH(targets); at++)
            generate(call->name, targets[at], call->params, call->tensors,
                     strstr(call->whole_on, ck_arena_format(&arena, " %s ", targets[at])) != NULL);
        add_to_both("\n");
    }
}

static void generate_random(const char *kind, ck_random_kernel (*make)(ck_arena *, uint64_t, int), int count)
{
    for (int seed = 0; seed < count; seed++) {
        CK_AUTO(ck_arena) arena = {0};
        const char *name = ck_arena_format(&arena, "%s-%d", kind, seed);
        add_to_both(name);
        for (size_t at = 0; at < CK_LENGTH(targets); at++) {
            ck_random_kernel kernel = make(&arena, (uint64_t)seed, ck_target_find(targets[at])->plane_dim);
            generate(name, targets[at], kernel.params, kernel.tensors, false);
        }
        add_to_both("\n");
    }
}

static void test_the_generated_code_is_what_was_kept(void **state)
{
    (void)state;
    CK_AUTO(ck_arena) arena = {0};
    if (run.writes) {
        mkdir(run.folder, 0777);
        mkdir(ck_arena_format(&arena, "%s/whole", run.folder), 0777);
    }
    add_to_both("call");
    for (size_t at = 0; at < CK_LENGTH(targets); at++)
        add_to_both(ck_arena_format(&arena, " %s", targets[at]));
    add_to_both("\n");
    generate_calls();
    generate_random("random-kernel", ck_random_kernel_make, RANDOM_KERNELS);
    generate_random("random-call", ck_random_call_make, RANDOM_CALLS);
    generate_random("random-pipeline", ck_random_pipeline_make, RANDOM_PIPELINES);
    generate_random("random-formula", ck_random_formula_make, RANDOM_FORMULAS);
    keep("sources.txt", run.source_hashes.data);
    keep("reports.txt", run.report_hashes.data);
    ck_text_release(&run.source_hashes);
    ck_text_release(&run.report_hashes);
    ck_arena_release(&arena);
    if (run.differences)
        fail_msg("If that is meant, run `cmake --build build --target goldens`, and read the diff.");
}

int main(int count, char **arguments)
{
    const char *action = count == 3 ? arguments[1] : "";
    run.dumps = strcmp(action, "dump") == 0;
    run.writes = run.dumps || strcmp(action, "write") == 0;
    if ((!run.writes && strcmp(action, "check") != 0) || sodium_init() < 0) {
        fputs("usage: golden_sources check|write|dump FOLDER\n", stderr);
        return 2;
    }
    run.folder = arguments[2];
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_generated_code_is_what_was_kept)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
