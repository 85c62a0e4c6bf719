/* From a description and a call's arguments to tile IR.
 *
 *     ck_description_parse    once for each description
 *     ck_bind                 at each launch: cheap, and all that a cache hit needs
 *     ck_check                at each compile; it sees the facts and never the arguments, so the facts are a
 *                             sound cache key
 *
 * Error pointers are into a request's params: "/kernel/body/1", "/args/x", "/schedule/tile/m". */
#pragma once

#include <cJSON.h>

#include "codegen/ir/ir.h"

/* Never changes once parsed, so threads may share it. It keeps no pointer into the JSON. */
typedef struct ck_description ck_description;

/* `kernel` is a library name or a description, which may `use` one. NULL on failure. */
const ck_description *ck_description_parse(ck_arena *arena, const cJSON *kernel, ck_error *error);

/* The same text for descriptions that differ only in key order, white space, `name`, `doc` and the spelling
 * of numbers. For the cache key only. */
const char *ck_description_canonical(const ck_description *description);

/* Whether a name in `args` stands for a tensor; so a plain number can be one of no dimensions. */
bool ck_description_has_tensor(const ck_description *description, const char *name);

typedef struct {
    const char *name;
    ck_view view;    /* its storage starts at a multiple of 16 bytes */
    bool is_untyped; /* nested lists: the binding picks the type. view.dtype is BOOL for booleans, else F32 */
    uint64_t storage; /* equal for arguments that share a buffer; 0 shares with none */
} ck_argument;

typedef struct {
    const ck_target *target;
    const ck_argument *tensors; /* inputs, and outputs that are given */
    int tensor_count;
    const cJSON *params; /* read for the scalars in `args`, and `types`, `comptime`, `schedule`, `outputs` */
    int cores;           /* of the device; 0 if there is none */
} ck_call;

typedef enum {
    CK_TENSOR_INPUT,
    CK_TENSOR_OUTPUT,
    CK_TENSOR_SCRATCH
} ck_tensor_role;

typedef struct {
    const char *name;
    ck_tensor_role role;
    int argument; /* in ck_call.tensors; -1 when the caller is to make it: dense, and zeros unless covered */
    ck_view view;
    int address_word; /* the caller sets this word to the address of element [0, ..., 0] */
} ck_bound_tensor;

/* Deterministic bytes without pointers: all that the code may rely on. They can cross to another process. */
typedef struct {
    const void *data;
    size_t bytes;
} ck_facts;

typedef struct {
    ck_bound_tensor *tensors; /* those that are present: inputs, outputs, then scratch */
    int tensor_count;
    uint64_t *words; /* sizes, scalars, extents, strides and addresses; equal facts mean an equal order */
    int word_count;
    ck_facts facts;
} ck_binding;

/* Checks the arguments against the signature, runs `let` and `require`, and sizes the outputs. */
bool ck_bind(ck_arena *arena, const ck_description *description, const ck_call *call, ck_binding *binding,
             ck_error *error);

/* The same facts, for code that has no prepass and so needs no ck_scratch_plan. */
ck_facts ck_facts_without_scratch(ck_arena *arena, const ck_description *description, ck_facts bytes);

/* A description with its facts: what a compile starts from. */
typedef struct {
    const ck_description *description;
    ck_facts facts;
    const ck_target *target;
} ck_instance;

/* The passes that run: any that copy inputs, then those whose `if` holds. `pass` below counts only these. For
 * a derived kernel the latter make one formula; see gradient/gradient.h. */
int ck_instance_pass_count(const ck_instance *instance);
bool ck_pass_is_derived(const ck_instance *instance, int pass);

/* The schedules to try for a pass, best first; at least one. Where the compiler picks the tiles, smaller and
 * smaller picks are among them. */
int ck_instance_schedule_count(const ck_instance *instance, int pass);

/* Type-checks one pass under one schedule. NULL on failure. */
ck_pass *ck_check(ck_arena *arena, const ck_instance *instance, int pass, int schedule, ck_error *error);
/* The same, but where the compiler picks the tiles, it only settles which axes are scalars. */
ck_pass *ck_check_unsized(ck_arena *arena, const ck_instance *instance, int pass, int schedule,
                          ck_error *error);
