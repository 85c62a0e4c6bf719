/* libcubek_local: launches cubekd's kernels in this process, on its own memory and streams.
 *
 *     cubek_launcher *launcher = cubek_launcher_open(NULL, &error);
 *     cubek_kernel *softmax = cubek_launcher_kernel(launcher, "softmax", &error);
 *     cubek_argument arguments[] = {{"x", &x}, {"y", &y}};
 *     cubek_local_call call = {.arguments = arguments, .argument_count = 2};
 *     cubek_launch(softmax, &call, &allocator, stream, &error);
 *
 * The daemon compiles, caches and tunes, and is asked only for code that this launcher lacks. That code runs
 * here with no deadline, and a fault in it is this process's. It is taken only from a daemon of root, of the
 * user `cubekd`, or of this process's user.
 *
 * A call that gives NULL or false has filled `error`. Any thread may make any call, at the same time as
 * others, but for closing or freeing what those use. A thread's current GPU and context are left as they
 * were. */
#ifndef CUBEK_LOCAL_H
#define CUBEK_LOCAL_H

#include <cubek.h>

/* A program may have included its own copy, as PyTorch's headers do. */
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cubek_launcher cubek_launcher;
typedef struct cubek_kernel cubek_kernel;
typedef struct cubek_binding cubek_binding;

/* Zeros are the defaults. */
typedef struct {
    const char *socket;   /* NULL finds the daemon as cubek_connect does */
    const char *simulate; /* a GPU's target, such as "sm_90a": tensors on the CPU then go to its simulator */
    int threads;          /* the most that a launch on the CPU uses; 0 for all that the process may use */
    double timeout_seconds; /* for each wait for the daemon; 0 leaves it to $CUBEK_TIMEOUT_SECONDS */

    /* Lends your own threads to launches on the CPU; NULL has the launcher start its own. It calls `work`
     * once on each of at most `threads` threads, and returns when they all have. OpenMP's GOMP_parallel fits.
     */
    void (*team)(void (*work)(void *), void *data, unsigned threads, unsigned flags);
} cubek_launcher_options;

/* It connects for each load and not now, so the daemon may come and go. `options` may be NULL. */
cubek_launcher *cubek_launcher_open(const cubek_launcher_options *options, cubek_error *error);

/* Unloads all code, so queued work must be done, captured graphs of it gone, its bindings freed, and its
 * contexts still alive. Takes NULL. */
void cubek_launcher_close(cubek_launcher *launcher);

/* `kernel` is a library kernel's name, or a description as JSON. The same text gives the same result, which
 * lasts as long as the launcher. */
cubek_kernel *cubek_launcher_kernel(cubek_launcher *launcher, const char *kernel, cubek_error *error);

/* An input, or an output to write in place. */
typedef struct {
    const char *name;
    const DLTensor *tensor; /* on the CPU, a CUDA GPU or a ROCm GPU, with any strides */
    bool is_read_only;
} cubek_argument;

typedef struct {
    /* A JSON object with the scalars under "args", and "types", "comptime", "schedule" and "outputs" as in
     * the protocol. May be NULL. */
    const char *params;
    const cubek_argument *arguments;
    size_t argument_count;
    DLDevice device; /* where every tensor must be. Zeros mean the first one's, or with none the CPU */
} cubek_local_call;

/* `allocate` gives memory for a row-major tensor like `wanted`, at a multiple of 16 bytes, or NULL. `name` is
 * an output's, or NULL for scratch. All of it is the caller's to free, after a failure too. Scratch is in use
 * until the launch's work on the stream is done. */
typedef struct {
    void *(*allocate)(void *context, const char *name, const DLTensor *wanted);
    void *context;
} cubek_allocator;

/* On a GPU it queues the work on `stream`, a CUstream or hipStream_t, in the thread's context if that is on
 * the tensors' GPU and else in the primary one. On the CPU the work is done when it returns. `allocator` may
 * be NULL where nothing has to be made. */
bool cubek_launch(cubek_kernel *kernel, const cubek_local_call *call, const cubek_allocator *allocator,
                  void *stream, cubek_error *error);

/* The same in two steps, for a call that is repeated on other memory. Binding checks the call and loads its
 * code, and keeps no pointer into it. */
cubek_binding *cubek_bind(cubek_kernel *kernel, const cubek_local_call *call, cubek_error *error);
void cubek_binding_free(cubek_binding *binding);

/* What each launch needs made: the outputs that were not given, and then any scratch, whose name is NULL. The
 * tensors have no data, and last as long as the binding. */
const cubek_argument *cubek_binding_needs(const cubek_binding *binding, size_t *count);

/* `addresses` has that of element [0, ..., 0] for each of the call's arguments, and then for each need. The
 * arguments must lie as they did when bound: alike in their remainders by 16, and in how they overlap an
 * output. cubek_binding_suits tells that from the arguments' addresses alone. */
bool cubek_binding_launch(const cubek_binding *binding, void *const *addresses, void *stream,
                          cubek_error *error);
bool cubek_binding_suits(const cubek_binding *binding, void *const *addresses);

/* Waits for the work on a stream of the binding's device. */
bool cubek_binding_wait(const cubek_binding *binding, void *stream, cubek_error *error);

/* JSON with the "device", "key", "cache" and "report" of the load. It lasts as long as the launcher. */
const char *cubek_binding_json(const cubek_binding *binding);

/* A digest of the code generator's sources. The daemon's `generator` must be the same. */
const char *cubek_generator(void);

/* The rest serve frameworks, and need no daemon. Each gives JSON, for the caller to free(). */

/* An object with each library kernel's description. */
char *cubek_library_json(cubek_launcher *launcher, cubek_error *error);

/* A list of the outputs that a call would make, each with its "name", "dtype" and "shape". The call's sizes
 * and scalars are only examples, and no data is needed: each entry of a shape is a formula, which is one of
 *
 *     an integer
 *     ["size", ARGUMENT, DIMENSION] or ["scalar", NAME]
 *     [OPERATION, FORMULA, FORMULA], with "add", "subtract", "multiply", "floor_divide", "modulo", "cdiv",
 *                                    "min" or "max"
 *     ["example", N]: it is N for these examples, and has no formula
 *
 * The formulas hold for all calls with the same types and ranks, and with sizes of 1 in the same places. */
char *cubek_output_formulas(cubek_kernel *kernel, const cubek_local_call *call, cubek_error *error);

/* The code generator's report for a call, as `compile` gives it less what a vendor's compiler adds. */
char *cubek_generator_report(cubek_kernel *kernel, const cubek_local_call *call, cubek_error *error);

#ifdef __cplusplus
}
#endif

#endif
