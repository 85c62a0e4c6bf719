/* Runs the examples of docs/library.md. Each is a json block with a request's params, then one with its
 * outputs. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#include "kernels/embedded.h"
#include "protocol/tensor.h"

enum {
    MOST_EXAMPLES = 32
};

static ck_arena arena;

/* Appends a tensor in the harness's notation. */
static void write_tensor(ck_text *text, const cJSON *json)
{
    ck_error error = {0};
    ck_wire_tensor tensor;
    ck_bytes storage = {0};
    if (!ck_tensor_parse(json, json->string, &tensor, &error) ||
        !ck_tensor_decode(&arena, &tensor, (ck_bytes){0}, &storage, &error))
        fail_msg("%s: %s", error.pointer, error.message);
    ck_dtype type = tensor.view.dtype;
    ck_text_format(text, " %s=%s[", json->string, ck_dtypes[type].name);
    for (int dimension = 0; dimension < tensor.view.rank; dimension++)
        ck_text_format(text, "%s%" PRId64, dimension > 0 ? "," : "", tensor.view.shape[dimension]);
    ck_text_add(text, "]:data(");
    for (int64_t at = 0; at < ck_view_elements(&tensor.view); at++) {
        ck_scalar value = ck_scalar_load(type, (const char *)storage.data + at * ck_dtypes[type].bytes);
        ck_text_format(text, "%s%.17g", at > 0 ? "," : "",
                       ck_is_float(type) ? value.real : (double)value.integer);
    }
    ck_text_add(text, ")");
}

static const char *tensors_of(const cJSON *object)
{
    CK_AUTO(ck_text) text = {0};
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, object) {
        if (cJSON_IsArray(member) || cJSON_IsObject(member))
            write_tensor(&text, member);
    }
    return ck_arena_copy(&arena, ck_text_string(&text), text.length);
}

/* The next json block, or NULL. */
static const char *next_block(const char **page)
{
    const char *start = strstr(*page, "```json\n");
    if (!start)
        return NULL;
    start += strlen("```json\n");
    *page = strstr(start, "```");
    return ck_arena_copy(&arena, start, (size_t)(*page - start));
}

static const char *read_page(void)
{
    char *page = NULL;
    size_t capacity = 0;
    FILE *file = fopen(CK_LIBRARY_PAGE, "r");
    assert_non_null(file);
    ssize_t length = getdelim(&page, &capacity, '\0', file);
    assert_true(length > 0);
    const char *copy = ck_arena_copy(&arena, page, (size_t)length);
    fclose(file);
    free(page);
    return copy;
}

static size_t read_examples(const char *page, ck_known_row *examples)
{
    size_t count = 0;
    for (const char *block = next_block(&page); block; block = next_block(&page)) {
        cJSON *params = cJSON_Parse(block);
        cJSON *outputs = cJSON_Parse(next_block(&page));
        assert_true(params && outputs && outputs->child && count < MOST_EXAMPLES);
        const char *name = ck_arena_format(&arena, "%.*s", (int)strcspn(block, ","), block);
        examples[count++] =
            (ck_known_row){name, block, tensors_of(ck_json_get(params, "args")), tensors_of(outputs)};
        cJSON_Delete(params);
        cJSON_Delete(outputs);
    }
    return count;
}

static void test_every_kernel_has_an_example(void **state)
{
    (void)state;
    const char *page = read_page();
    for (const ck_embedded_file *file = ck_embedded_files; file->path; file++) {
        const char *quoted = ck_arena_format(&arena, ": \"%.*s\"", (int)strcspn(file->path, "."), file->path);
        if (!strchr(file->path, '/') && !strstr(page, quoted))
            fail_msg("no example calls %s", file->path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_kernel_has_an_example)};
    ck_known_row examples[MOST_EXAMPLES];
    size_t count = read_examples(read_page(), examples);
    int failed = ck_trial_run_known(getenv("CUBEK_TEST_DEVICE"), examples, count) +
                 cmocka_run_group_tests(tests, NULL, NULL);
    ck_arena_release(&arena);
    return failed;
}
