/* From the params of a call to a compiled kernel with its arguments bound. */
#pragma once

#include "server/methods/operand.h"

typedef enum {
    CK_TO_RUN,     /* every input needs contents */
    CK_TO_COMPILE, /* contents are not read */
    CK_TO_PREPARE, /* contents are checked, and must outlast the message */
    CK_TO_RECORD,  /* every tensor is a buffer */
    CK_TO_BENCH,   /* contents are optional */
    CK_TO_TUNE,    /* likewise, and it stops at the binding */
    CK_TO_SHOW,    /* every input needs contents, and it stops at the binding */
} ck_purpose;

/* What the daemon cannot see of a launch that a client makes in its own process. */
typedef struct {
    ck_listed_device device; /* in no list: only its model, target, toolchain and cores are set */
    const cJSON *storages;   /* a number for each tensor that shares memory with another; may be NULL */
    bool lacks_spare_memory;
} ck_outside_launch;

typedef struct ck_invocation {
    ck_purpose purpose;
    const cJSON *params;
    ck_known_description *description;
    ck_operand *operands; /* the tensors in `args` */
    ck_argument *arguments;
    int operand_count;
    ck_listed_device *device; /* NULL when only a target was named */
    const ck_target *target;
    ck_binding binding;
    ck_kernel *kernel;
    ck_facts facts;           /* of the kernel */
    const char *origin;       /* the protocol's `cache` */
    uint64_t tunings_version; /* when the kernel was chosen */
    ck_arena arena;

    /* The rest is private. */
    ck_key tuning_key; /* of the winner that they were made under, if any */
    ck_outside_launch *outside;
    ck_account *account;
    bool holds_description;
    struct ck_held_kernel *held_kernels;
    const struct ck_invocation *precedent;
    ck_request_stage *next;
    ck_text kernel_text;
    ck_known_description *unlisted; /* just parsed */
    bool is_long;
    bool has_new_scalars;
} ck_invocation;

/* Both replace request->invocation, and lead to `next` once it has its kernel. The params must last until
 * then. The second lays the params of a `launch` over a prepared invocation, which must last until the
 * request settles; where only the buffers have changed, it neither binds nor looks for a kernel. */
bool ck_invocation_begin(ck_request *request, const cJSON *params, ck_purpose purpose,
                         ck_request_stage *next);
bool ck_invocation_repeat(ck_request *request, const ck_invocation *precedent, const cJSON *params,
                          ck_purpose purpose, ck_request_stage *next, ck_error *error);

/* The first of those, to compile for a launch outside the daemon, which must last as long as the request. */
bool ck_invocation_begin_outside(ck_request *request, ck_outside_launch *outside, ck_request_stage *next);

/* NULL, as `not_found` at /target. */
const ck_target *ck_invocation_find_target(const char *name, ck_error *error);

/* The facts under one of `tune`'s candidates or winners; the words are the same under all. */
bool ck_invocation_facts_under(ck_invocation *invocation, const cJSON *schedule, ck_facts *facts,
                               ck_error *error);

/* With a reference. Unless it is ready, the request waits for it. */
ck_kernel *ck_invocation_acquire(ck_request *request, ck_facts facts, ck_error *error);

/* For a kernel that is ready, and its facts. If the device has no memory to spare for its prepasses, makes
 * them the facts of a kernel that has none, and gives true. */
bool ck_invocation_drop_scratch(ck_request *request, const ck_kernel *kernel, ck_facts *facts);

/* NULL for a tensor that the request does not give. */
ck_operand *ck_invocation_operand(const ck_invocation *invocation, int tensor);

/* The place of an output among the binding's tensors, or -1 with an error at `pointer`. */
int ck_invocation_find_output(const ck_invocation *invocation, const char *name, const char *pointer,
                              ck_error *error);

/* Appends `"device":"cpu","key":"...","cache":"memory"`, without the first if there is no device. */
void ck_invocation_write_json(ck_text *text, const ck_invocation *invocation);

/* What it takes in the loop's process, but for its description and kernels, which it pays for itself. Both
 * take NULL too. */
int64_t ck_invocation_held_bytes(const ck_invocation *invocation);
int ck_invocation_descriptor_count(const ck_invocation *invocation);

/* Lets go of buffers and contents. */
void ck_invocation_drop_operands(ck_invocation *invocation);

/* Takes NULL too. */
void ck_invocation_destroy(ck_invocation *invocation);
