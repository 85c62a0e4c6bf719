/* The examples on a page of the docs. Each is a json block with the params of a `run` request, and then one
 * with its outputs or its error. For use with cmocka. */
#pragma once

#include "tests/support/harness.h"

enum {
    CK_MOST_EXAMPLES = 32
};

typedef struct {
    const char *text;
    size_t example_count;
    ck_known_row examples[CK_MOST_EXAMPLES]; /* named by page and line */
    size_t refusal_count;
    ck_known_row refusals[CK_MOST_EXAMPLES]; /* whose `answer` is the error, as JSON */
} ck_page;

/* `name` is that of a file in docs/. The page lives in the arena. */
const ck_page *ck_page_read(ck_arena *arena, const char *name);
