/* A compile worker: from a description and its facts to an artifact, one at a time. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "server/worker/scratch.h"
#include "server/worker/worker.h"

/* AddressSanitizer's shadow memory alone would pass the limit. */
#ifdef __SANITIZE_ADDRESS__
#define IS_MEMORY_LIMITED false
#else
#define IS_MEMORY_LIMITED true
#endif

enum {
    LEAST_ROOM_BYTES = 64 << 20 /* more than opening NVRTC takes at once */
};

static void end_process_group(int signal_number)
{
    (void)signal_number;
    kill(0, SIGKILL);
}

static int64_t read_kibibytes(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return line ? strtoll(line + strlen(name), NULL, 10) : 0;
}

/* The most that this process has had of the memory that the limit counts, as nearly as Linux tells. */
static int64_t peak_data_bytes(void)
{
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return 0;
    status[fread(status, 1, sizeof status - 1, file)] = 0;
    fclose(file);
    int64_t given_back = read_kibibytes(status, "VmPeak:") - read_kibibytes(status, "VmSize:");
    return (read_kibibytes(status, "VmData:") + given_back) * 1024;
}

/* No compiler has a status for it. One in another process says so in words. One in this process may fail with
 * no word at all, and then the sign is that little room was left. */
static bool ran_out_of_memory(const ck_error *error, int64_t most_bytes)
{
    static const char *const phrases[] = {"out of memory", "memory exhausted", "cannot allocate",
                                          "OUT_OF_MEMORY", "failed to map segment"};
    for (size_t at = 0; at < CK_LENGTH(phrases); at++) {
        if (strcasestr(error->message, phrases[at]))
            return true;
    }
    return IS_MEMORY_LIMITED && most_bytes - peak_data_bytes() < ck_max(LEAST_ROOM_BYTES, most_bytes / 4);
}

static bool build(ck_bytes request, bool *calls_compiler, ck_text *packed, ck_error *error)
{
    CK_AUTO(ck_arena) arena = {0};
    ck_toolchain toolchain = *CK_WIRE_TAKE(&request, ck_toolchain);
    const ck_target *target = ck_target_find(ck_wire_take(&request).data);
    ck_bytes text = ck_wire_take(&request);
    ck_bytes facts = ck_wire_take(&request);

    cJSON *json = ck_json_parse(text.data, text.bytes, NULL, error);
    const ck_description *description = json ? ck_description_parse(&arena, json, error) : NULL;
    cJSON_Delete(json);
    ck_target restricted = ck_toolchain_target(target, ck_fast_paths_turned_off());
    ck_instance instance = {
        .description = description, .facts = {facts.data, facts.bytes}, .target = &restricted};
    ck_program program;
    if (!description || !ck_compile(&arena, &instance, &program, error))
        return false;
    *calls_compiler = true;
    ck_binary binary;
    ck_scratch_enter();
    bool is_built = ck_toolchain_build(&arena, toolchain, target, &program, &binary, error);
    ck_scratch_leave();
    if (!is_built)
        return false;
    ck_artifact_write(packed, &(ck_artifact){.plan = program.plan,
                                             .binary = {binary.data, binary.bytes},
                                             .report = binary.report,
                                             .prelude = program.prelude,
                                             .source = program.source,
                                             .ir = program.ir,
                                             .schedule = program.schedule,
                                             .scratch = program.scratch});
    return true;
}

static bool answer(ck_bytes request, int64_t most_memory_bytes)
{
    CK_AUTO(ck_text) artifact = {0};
    ck_error error = {0};
    bool calls_compiler = false;
    bool is_built = build(request, &calls_compiler, &artifact, &error);
    if (!is_built && calls_compiler && ran_out_of_memory(&error, most_memory_bytes))
        ck_error_set(&error, CK_ERROR_LIMIT, (ck_location){0},
                     "the compiler passed the limit compile_memory_bytes (%lld); try smaller tiles",
                     (long long)most_memory_bytes);
    CK_AUTO(ck_text) message = {0};
    ck_wire_put(&message, &calls_compiler, sizeof calls_compiler);
    ck_wire_put_outcome(&message, is_built ? NULL : &error);
    ck_wire_put(&message, artifact.data, artifact.length);
    return ck_worker_send(&message, -1);
}

int ck_compile_worker_main(int64_t most_memory_bytes)
{
    /* If the daemon is killed, a compiler that this process started must go too. */
    signal(SIGHUP, end_process_group);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    /* The system's compiler inherits the limit. */
    if (IS_MEMORY_LIMITED)
        setrlimit(RLIMIT_DATA, &(struct rlimit){(rlim_t)most_memory_bytes, (rlim_t)most_memory_bytes});
    CK_AUTO(ck_text) input = {0};
    ck_descriptors none = {0};
    ck_bytes request;
    while (ck_worker_receive(&input, 0, &request, &none)) {
        if (!answer(request, most_memory_bytes))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
