/* Random calls of the library. For a longer run, or to see one again: random_calls DEVICE FIRST_SEED COUNT */
#include "tests/random/judge.h"

static const ck_random_batch batches[] = {
    {"cpu", 0, 6},
    {"sim:sm_90a", 100, 8},
};

int main(int argc, char **argv)
{
    static const ck_random_suite suite = {ck_random_call_make, false, batches, CK_LENGTH(batches)};
    return ck_random_main(&suite, argc, argv);
}
