/* Descriptions that the GPU tests share, as the `kernel` of a request. */
#pragma once

#include "tests/support/harness.h"

// clang-format off
#define MATMUL CK_JSON({"kernel": "matmul"})
#define ATTENTION_WITH(...) "{\"kernel\": {\"use\": \"attention\", " CK_JSON(__VA_ARGS__) "}}"
#define CAUSAL ATTENTION_WITH("recipes": {"mask": "j <= i"})
#define WINDOW ATTENTION_WITH("recipes": {"mask": "j <= i and i - j < 100"})
#define SOFT_CAP ATTENTION_WITH("recipes": {"mask": "j <= i", "score": "30 * tanh(s / 30)"})
#define DOCUMENTS \
    ATTENTION_WITH("inputs": {"doc": "i32[J]"}, "recipes": {"mask": "j <= i and doc[i] == doc[j]"})

/* A product and an attention as a user might write them, with no name that the library has. */
#define OWN_PRODUCT_WITH(...)                                                                              \
    "{\"kernel\": {" CK_JSON(                                                                              \
        "types": {"V": "float"}, "inputs": {"p": "V[R, S]", "w": "V[S, U]"}, "outputs": {"z": "V[R, U]"},  \
        "axes": {"r": "R", "u": "U", "s": "S"}, "grid": ["r", "u"],                                        \
        "body": ["held: V.acc[r, u] = 0", {"for": "s", "do": ["held += dot(p[r, s], w[s, u], over=s)"]},   \
                 "z[r, u] = held"],) CK_JSON(__VA_ARGS__) "}}"
#define OWN_PRODUCT OWN_PRODUCT_WITH("tile": {"r": 128, "u": 256, "s": 64})

#define OWN_ATTENTION CK_JSON({"kernel": {                                                                 \
    "inputs": {"asks": "bf16[N, M, X, W]", "tags": "bf16[N, M, Y, W]", "goods": "bf16[N, M, Y, Z]",        \
               "heat": "f32 = 0.125"},                                                                     \
    "outputs": {"mix": "bf16[N, M, X, Z]"},                                                                \
    "axes": {"n": "N", "m": "M", "x": "X", "y": "Y", "w": "W", "z": "Z"}, "grid": ["n", "m", "x"],         \
    "tile": {"x": 128, "y": 128}, "stages": 2,                                                             \
    "body": [                                                                                              \
        "peak: f32[x] = -inf", "mass: f32[x] = 0", "blend: f32[x, z] = 0",                                 \
        {"for": "y", "where": "y <= x", "do": [                                                            \
            "fit = heat * dot(asks[n, m, x, w], tags[n, m, y, w], over=w)",                                \
            "higher = max(peak, max(fit, over=y))",                                                        \
            "level = 0 if higher == -inf else higher",                                                     \
            "weight = exp(fit - level)",                                                                   \
            "fade = exp(peak - level)",                                                                    \
            "peak = higher",                                                                               \
            "mass = mass * fade + sum(weight, over=y)",                                                    \
            "blend = blend * fade + dot(bf16(weight), goods[n, m, y, z], over=y)"]},                       \
        "mix[n, m, x, z] = blend / mass"]}})

#define GATED CK_JSON({"kernel": {                                                                         \
    "inputs": {"x": "bf16[M, K]", "gate": "bf16[N, K]", "up": "bf16[N, K]"},                               \
    "outputs": {"y": "bf16[M, N]"},                                                                        \
    "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["m", "n"], "tile": {"m": 128, "n": 128, "k": 64},     \
    "body": [                                                                                              \
        "opening: f32[m, n] = 0", "value: f32[m, n] = 0",                                                  \
        {"for": "k", "do": ["opening += dot(x[m, k], gate[n, k], over=k)",                                 \
                            "value += dot(x[m, k], up[n, k], over=k)"]},                                   \
        "y[m, n] = opening * sigmoid(opening) * value"]}})

/* One statement over a grid of m and n. */
#define MAP_WITH(statement, ...)                                                                           \
    "{\"kernel\": {\"body\": [" #statement "], " CK_JSON("axes": {"m": "M", "n": "N"}, "grid": ["m", "n"],) \
    CK_JSON(__VA_ARGS__) "}"
// clang-format on
