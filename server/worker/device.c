/* A device worker: takes a turn, runs it, waits for the device, and answers. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/worker/commands.h"

static ck_turn_progress *progress;

/* Gives the descriptor, or -1. */
static int share_progress(ck_error *error)
{
    int page = memfd_create("cubek-progress", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (page >= 0 && ftruncate(page, sizeof *progress) == 0 && fcntl(page, F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
        (progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, page, 0)) != MAP_FAILED)
        return page;
    ck_error_set(error, CK_ERROR_LIMIT, (ck_location){0}, "a device's worker cannot share a page: %m");
    return -1;
}

static bool run_job(ck_executor *executor, ck_bytes *turn, ck_error *error)
{
    for (;;) {
        const ck_command *command = CK_WIRE_TAKE(turn, ck_command);
        if (!ck_command_run(executor, command, ck_wire_take(turn), error))
            return false;
        if (command->kind == CK_COMMAND_END_JOB)
            return true;
    }
}

/* Stops at the first failure, since the jobs after it may rely on it. */
static ck_turn_report run_turn(ck_executor *executor, ck_bytes turn, ck_error *error)
{
    uint64_t end_ns = ck_worker_now_ns() + CK_TURN_NS;
    ck_turn_report report = {0};
    bool queues_work = executor->device->info.toolchain != CK_TOOLCHAIN_CPU;
    do {
        progress->begun_jobs = report.done_jobs + 1;
        if (run_job(executor, &turn, error))
            report.done_jobs++;
        else
            report.failed_jobs++;
        if (!queues_work)
            progress->finished_jobs = report.done_jobs;
    } while (turn.bytes > 0 && !report.failed_jobs && ck_worker_now_ns() < end_ns);

    bool is_lost = report.failed_jobs && error->kind == CK_ERROR_DEVICE_LOST;
    /* A GPU reports a fault late, so any job since the last wait may be the one. */
    if (is_lost || !executor->device->calls->synchronize(executor->device, error))
        return (ck_turn_report){.failed_jobs = report.done_jobs + report.failed_jobs};
    return report;
}

static void close_descriptor(int descriptor)
{
    close(descriptor);
}

static bool answer(ck_executor *executor, ck_bytes turn)
{
    executor->results.length = 0;
    executor->new_descriptor = -1;
    ck_error error = {0};
    ck_turn_report report = run_turn(executor, turn, &error);
    ck_descriptors_clear(&executor->descriptors, close_descriptor);
    CK_AUTO(ck_text) message = {0};
    ck_wire_put(&message, executor->results.data, executor->results.length);
    ck_wire_put(&message, &report, sizeof report);
    ck_wire_put_outcome(&message, report.failed_jobs ? &error : NULL);
    return ck_worker_send(&message, executor->new_descriptor);
}

/* A kept file must not outlast its moment for want of a next turn. */
static bool await_turn(ck_executor *executor, ck_text *input, int64_t spin_us, ck_bytes *turn)
{
    ck_kept_files *kept = &executor->kept_files;
    for (bool is_quiet = true; kept->count > 0 && is_quiet;) {
        ck_kept_files_expire(kept, executor->device, ck_worker_now_ns());
        is_quiet =
            poll(&(struct pollfd){.fd = CK_WORKER_SOCKET, .events = POLLIN}, 1, CK_KEEP_FILE_MS / 4) == 0;
    }
    return ck_worker_receive(input, spin_us, turn, &executor->descriptors);
}

int ck_device_worker_main(const char *id, int64_t spin_us)
{
    ck_error error = {0};
    int page = share_progress(&error);
    ck_executor executor = {.device = page < 0 ? NULL : ck_device_open(id, &error)};
    ck_text text = {0};
    ck_wire_put_outcome(&text, executor.device ? NULL : &error);
    bool is_serving = ck_worker_send(&text, page) && executor.device;
    ck_bytes turn;
    while (is_serving && await_turn(&executor, &text, spin_us, &turn))
        is_serving = answer(&executor, turn);
    /* The loop has gone. Unloading a driver that may have faulted could only hang. */
    _exit(EXIT_SUCCESS);
}
