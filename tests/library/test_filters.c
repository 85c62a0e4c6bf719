/* Separable filters that slide, whose taps a GPU's units sum by themselves. */
#include <stdlib.h>

#include "tests/support/harness.h"

#define FILTER(...)                                                                                        \
    "{\"kernel\": {\"inputs\": {\"image\": \"f32[Z, H, W]\", \"f\": \"f32[R]\", \"g\": \"f32[S]\"}, "      \
    "\"outputs\": {\"out\": \"f32[Z, H, W]\"}, \"grid\": [\"z\", \"y\", \"x\"], \"axes\": {\"z\": \"Z\", " \
    "\"y\": \"H\", \"x\": \"W\", \"q\": 3, \"r\": \"R\", \"s\": \"S\"}, " #__VA_ARGS__ "}}"

/* clang-format off */
static const ck_trial_row rows[] = {
    {"a radius of 16 in a large tile",
     FILTER("tile": {"y": 16, "x": 128},
            "body": ["out[z, y, x] = dot(separable(f[r], g[s]), image[z, y + r - 16, x + s - 16], over=(r, s))"]),
     "image=f32[1,18,131] f=f32[33] g=f32[33]"},
    {"picked tiles, a stride and a flip, with the factors summed too",
     FILTER("body": ["sums = dot(separable(g[s], f[r]), image[z, y - r + 4, 2 * x + s], over=(s, r))",
                     "out[z, y, x] = sums / sum(2 + f[r], over=r)"]),
     "image=f32[2,21,45]:T f=f32[9] g=f32[6]"},
    {"three axes in three planes",
     FILTER("tile": {"z": 4, "y": 5, "x": 24}, "planes": 3,
            "body": ["taps = image[z + q - 1, y + r - 2, x + s - 3]",
                     "out[z, y, x] = dot(separable(f[q], f[r], g[s] * x), taps, over=(q, r, s))"]),
     "image=f32[5,7,29] f=f32[5] g=f32[7]"},
    {"masked taps, and a factor that changes",
     FILTER("tile": {"y": 8, "x": 16},
            "body": ["v: f32[s] = g[s]", "v += max(image[z, y, x], over=(y, x))",
                     "out[z, y, x] = dot(separable(f[r], v), image[z, y + r, x + s], over=(r, s))",
                     {"where": "s != 2", "do": [
                         "more = dot(separable(f[r], g[s]), image[z, y - r, x - s], over=(r, s))",
                         "out[z, y, x] = out[z, y, x] + more"]}]),
     "image=f32[1,11,37] f=f32[4] g=f32[5]"},
};
/* clang-format on */

int main(void)
{
    const char *device = getenv("CUBEK_TEST_DEVICE");
    return ck_trial_run_rows(device ? device : "sim:sm_90a", rows, CK_LENGTH(rows));
}
