/* Help for kernels, made from their descriptions. */
#pragma once

#include "base/text.h"

/* The library that this program was built with, for help that needs no daemon. */
void ck_library_list(ck_text *names);

/* Explains a library kernel, or the description in a file. False, with nothing said, if the word is neither.
 */
bool ck_kernel_explain(const char *word);
