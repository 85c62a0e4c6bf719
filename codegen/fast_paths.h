/* The optional rules of the back ends. Each has a plainer way behind it, so that one that misbehaves on some
 * chip can be turned off by name. docs/gpu.md and docs/cpu.md say when each applies. */
#pragma once

#include "base/error.h"

// clang-format off
#define CK_FAST_PATHS(X) /* id, name, doc */                                                                  \
    X(WGMMA,            "wgmma",            "Dots by Hopper's warpgroup matrix instructions.")                \
    X(MMA,              "mma",              "Dots by NVIDIA's mma.sync and ldmatrix.")                        \
    X(MFMA,             "mfma",             "Dots by the matrix instructions of AMD's CDNA.")                 \
    X(WMMA,             "wmma",             "Dots by the matrix instructions of AMD's RDNA 3.")               \
    X(TMA_LOAD,         "tma-load",         "A loader brings wgmma's operands by TMA.")                       \
    X(TMA_STORE,        "tma-store",        "The results of wgmma are stored by TMA.")                        \
    X(LOADER_WALK,      "loader-walk",      "The loader tests a mask's tiles and tells the team each step.")  \
    X(LOADER_COPY,      "loader-copy",      "The loader also brings gathered and paged operands.")            \
    X(OVERLAP,          "overlap",          "A step's wgmma runs on during the next step.")                   \
    X(PERSISTENT,       "persistent",       "A cube, or a CPU thread's tile, lasts for many grid points.")    \
    X(CP_ASYNC,         "cp-async",         "A dot's operands reach shared memory by cp.async.")              \
    X(PREFETCH,         "prefetch",         "Loads reach registers, or the CPU's caches, a step early.")      \
    X(REPACK,           "repack",           "A dot's operand is first copied into aligned rows.")             \
    X(BANDS,            "bands",            "Cubes take a product's grid in bands that fit the L2 cache.")    \
    X(STORE_PANELS,     "store-panels",     "A large or costly store is worked out a panel at a time.")       \
    X(PACKED_ROWS,      "packed-rows",      "A long row of narrow elements stays as it was loaded.")          \
    X(PARTIAL_RESULTS,  "partial-results",  "A loop's reductions cross units only after its last step.")      \
    X(MASK_ONCE,        "mask-once",        "A softmax's exponential reuses the scores masked for its max.")  \
    X(APPROXIMATE_MATH, "approximate-math", "exp, exp2, sigmoid and tanh use approximate instructions.")      \
    X(FUSED_SCALE,      "fused-scale",      "Scalar factors before an exponential or a tanh are merged.")     \
    X(FAST_DIVISION,    "fast-division",    "Integer division by a size or a scalar is a multiplication.")    \
    X(WIDE_ACCESS,      "wide-access",      "Neighbouring elements are loaded and stored as one vector.")     \
    X(PACKED_CODES,     "packed-codes",     "Codes such as q[k // 2] load as vectors, and decode in pairs.")     \
    X(NEAR_SHUFFLE,     "near-shuffle",     "A shuffle at a known distance stays in registers and lanes.")    \
    X(TILE_SKIPPING,    "tile-skipping",    "A tile that a mask wholly rules out is skipped.")                \
    X(WHOLE_TILES,      "whole-tiles",      "A tile that a mask wholly keeps runs without the mask.")         \
    X(TILE_BOUNDS,      "tile-bounds",      "What a mask loads is bounded once for each tile of a launch.")   \
    X(BLOCKED_DOT,      "blocked-dot",      "The CPU keeps a block of a dot's sums in registers.")            \
    X(TRANSPOSE,        "transpose",        "The CPU transposes blocks of a tile in registers.")              \
    X(GATHER,           "gather",           "The CPU loads scattered 32-bit elements by vector gathers.")     \
    X(STREAMING_STORE,  "streaming-store",  "The CPU writes large outputs past its caches.")
// clang-format on

#define CK_AS_FAST_PATH_ID(id, name, doc) CK_FAST_##id,
typedef enum {
    CK_FAST_PATHS(CK_AS_FAST_PATH_ID) CK_FAST_PATH_COUNT
} ck_fast_path_id;

typedef struct {
    const char *name;
    const char *doc;
} ck_fast_path;

extern const ck_fast_path ck_fast_paths[CK_FAST_PATH_COUNT];

/* A set of fast paths is a uint32_t in which bit n stands for ck_fast_paths[n]. */
#define CK_FAST_BIT(id) (UINT32_C(1) << (id))
#define CK_ALL_FAST_PATHS (CK_FAST_BIT(CK_FAST_PATH_COUNT) - 1)

/* Adds the names of a comma-separated list to the set; "all" is every one. Spaces around a name and its case
 * do not matter, and `_` or `.` may stand for `-`. On failure the set is unchanged. */
bool ck_fast_paths_parse(const char *list, uint32_t *set, ck_error *error);
