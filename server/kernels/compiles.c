#include "server/kernels/compiles.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/counters.h"
#include "server/io/child.h"
#include "server/limits.h"
#include "server/worker/scratch.h"

enum {
    MOST_WORKERS = 128,
    IDLE_MS = 30000,
    MOST_RETRIES = 2
};

typedef struct {
    ck_child child;
    ck_compile_order *order;
} compiler;

static compiler compilers[MOST_WORKERS];
static int64_t usual_workers;
static int64_t running_count;
static uint64_t turn_count;
static TAILQ_HEAD(, ck_compile_order) queue = TAILQ_HEAD_INITIALIZER(queue);

static void assign_orders(ck_task *task);
static ck_task assigner = {.run = assign_orders};

void ck_compiles_submit(ck_compile_order *order)
{
    order->is_queued = true;
    TAILQ_INSERT_TAIL(&queue, order, link);
    ck_counters.queued_compiles++;
    ck_task_schedule(&assigner);
}

bool ck_compiles_withdraw(ck_compile_order *order)
{
    if (!order->is_queued)
        return false;
    order->is_queued = false;
    TAILQ_REMOVE(&queue, order, link);
    ck_counters.queued_compiles--;
    return true;
}

static void count_running(const ck_compile_order *order, int change)
{
    order->user->running_compiles += change;
    running_count += change;
    ck_counters.queued_compiles += change;
}

static ck_compile_order *take_order(compiler *worker)
{
    ck_compile_order *order = worker->order;
    worker->order = NULL;
    count_running(order, -1);
    ck_task_schedule(&assigner);
    return order;
}

static void finish(compiler *worker, ck_bytes artifact, const ck_error *error)
{
    ck_compile_order *order = take_order(worker);
    order->done(order, artifact, error);
}

static void read_answer(compiler *worker, ck_bytes answer)
{
    const uint8_t *called_compiler = CK_WIRE_TAKE(&answer, uint8_t);
    ck_counters.compiles += called_compiler && *called_compiler;
    ck_error error;
    bool is_built = ck_wire_take_outcome(&answer, &error);
    ck_stream_set_deadline(worker->child.stream, IDLE_MS);
    finish(worker, ck_wire_take(&answer), is_built ? NULL : &error);
}

static void remove_scratch(void *context)
{
    ck_scratch_remove(*(pid_t *)context);
}

static void kill_compiler(compiler *worker)
{
    pid_t killed = worker->child.pid;
    ck_child_kill(&worker->child);
    if (!worker->order)
        return;
    pid_t *context = ck_allocate(sizeof *context);
    *context = killed;
    ck_offload(remove_scratch, free, context);
}

static void handle_failure(compiler *worker)
{
    const ck_stream *stream = worker->child.stream;
    bool has_died = stream->has_ended;
    bool never_began = has_died && stream->was_cut_short;
    ck_counters.worker_restarts += has_died || worker->order;
    kill_compiler(worker);
    if (!worker->order)
        return;
    if (never_began && worker->order->retries++ < MOST_RETRIES) {
        ck_compiles_submit(take_order(worker));
        return;
    }
    ck_error error;
    if (has_died)
        ck_error_set(&error, CK_ERROR_INTERNAL, (ck_location){0},
                     "the compiler crashed, was killed, or passed the limit compile_memory_bytes (%lld)",
                     (long long)ck_limits.compile_memory_bytes);
    else
        ck_error_set(&error, CK_ERROR_TIMEOUT, (ck_location){0},
                     "the compile passed the limit compile_ms (%lld); try smaller tiles",
                     (long long)ck_limits.compile_ms);
    ck_counters.timeouts += !has_died;
    finish(worker, (ck_bytes){0}, &error);
}

static void run_compiler(ck_task *task)
{
    compiler *worker = CK_CONTAINER(task, compiler, child.task);
    ck_bytes answer;
    while (worker->child.stream && ck_child_receive(&worker->child, &answer) && worker->order)
        read_answer(worker, answer);
    if (worker->child.stream && ck_child_has_failed(&worker->child))
        handle_failure(worker);
    if (worker->child.stream)
        ck_stream_flush(worker->child.stream, true);
    else
        ck_task_schedule(&assigner);
}

/* Of the user with the fewest compiles running, and then the longest wait. A user with none may have a spare
 * worker, so that another's slow compiles cannot shut it out. */
static ck_compile_order *next_order(void)
{
    ck_compile_order *best = TAILQ_FIRST(&queue);
    if (!best)
        return NULL;
    for (ck_compile_order *order = best; order; order = TAILQ_NEXT(order, link)) {
        int64_t excess = order->user->running_compiles - best->user->running_compiles;
        if (excess < 0 || (excess == 0 && order->user->last_compile_turn < best->user->last_compile_turn))
            best = order;
    }
    return running_count < usual_workers * (best->user->running_compiles == 0 ? 2 : 1) ? best : NULL;
}

/* One that is running, if any is free. */
static compiler *free_compiler(void)
{
    compiler *unstarted = NULL;
    for (compiler *worker = compilers; worker < compilers + 2 * usual_workers; worker++) {
        if (worker->child.stream && !worker->order)
            return worker;
        if (!worker->child.pid && !unstarted)
            unstarted = worker;
    }
    return unstarted;
}

static void begin(compiler *worker, ck_compile_order *order)
{
    ck_compiles_withdraw(order);
    worker->order = order;
    order->user->last_compile_turn = ++turn_count;
    count_running(order, 1);
    char most_bytes[24];
    snprintf(most_bytes, sizeof most_bytes, "%lld", (long long)ck_limits.compile_memory_bytes);
    ck_error error;
    worker->child.task.run = run_compiler;
    if (!worker->child.stream && !ck_child_start(&worker->child, "compile", most_bytes, &error)) {
        finish(worker, (ck_bytes){0}, &error);
        return;
    }
    ck_text message = {0};
    ck_text_append(&message, order->message.data, order->message.length);
    ck_child_send(&worker->child, &message, NULL);
    ck_stream_set_deadline(worker->child.stream, ck_limits.compile_ms);
    ck_task_schedule(&worker->child.task);
}

static void assign_orders(ck_task *task)
{
    (void)task;
    compiler *worker = NULL;
    for (ck_compile_order *order; (order = next_order()) && (worker = free_compiler());)
        begin(worker, order);
}

void ck_compiles_start(void)
{
    int64_t cores = ck_max(sysconf(_SC_NPROCESSORS_ONLN), 2);
    usual_workers = ck_min(ck_min(ck_limits.compile_workers, cores), MOST_WORKERS / 2);
}

void ck_compiles_stop(void)
{
    static const ck_error stopping = {.kind = CK_ERROR_DEVICE_LOST, .message = "the daemon is stopping"};
    for (compiler *worker = compilers; worker < compilers + 2 * usual_workers; worker++) {
        kill_compiler(worker);
        if (worker->order)
            finish(worker, (ck_bytes){0}, &stopping);
    }
}
