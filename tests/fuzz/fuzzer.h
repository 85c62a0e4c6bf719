/* libFuzzer's interface. To fuzz for ten minutes:
 *
 *     CC=clang cmake -B build-fuzz -DCUBEK_FUZZ=ON
 *     cmake --build build-fuzz --target fuzz_description
 *     mkdir -p build-fuzz/corpus
 *     build-fuzz/tests/fuzz_description -max_total_time=600 -max_len=16384 -timeout=20 \
 *         build-fuzz/corpus tests/fuzz/seeds/description
 *
 * Once a finding is mended, its input joins the seeds. */
#pragma once

#include "base/common.h"

/* Aborts on a finding. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* Both change the data in place and give its new size. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most_bytes);
