/* Runs the examples of docs/library.md and docs/quantisation.md. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/page.h"

#include <cmocka.h>

#include "kernels/embedded.h"

static ck_arena arena;
static const ck_page *library, *quantisation;

static void test_every_kernel_has_an_example(void **state)
{
    (void)state;
    for (const ck_embedded_file *file = ck_embedded_files; file->path; file++) {
        const char *quoted = ck_arena_format(&arena, ": \"%.*s\"", (int)strcspn(file->path, "."), file->path);
        if (!strchr(file->path, '/') && !strstr(library->text, quoted) && !strstr(quantisation->text, quoted))
            fail_msg("no example calls %s", file->path);
    }
}

static int run_examples(const ck_page *page)
{
    return ck_trial_run_known(getenv("CUBEK_TEST_DEVICE"), page->examples, page->example_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_kernel_has_an_example)};
    library = ck_page_read(&arena, "library.md");
    quantisation = ck_page_read(&arena, "quantisation.md");
    int failed =
        run_examples(library) + run_examples(quantisation) + cmocka_run_group_tests(tests, NULL, NULL);
    ck_arena_release(&arena);
    return failed;
}
