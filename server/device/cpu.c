/* The host's processors as a device. Slabs are memfds, modules are shared objects, and every call has done
 * its work when it returns. */
#include "server/device/cpu.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "codegen/cpu/launch.h"
#include "server/device/cpu_pages.h"
#include "server/device/cpu_pool.h"
#include "server/vendor/shared_object.h"

enum {
    MOVE_CUBE_BYTES = 256 << 10,
    MOVED_BYTES_A_CYCLE = 16,
    /* Asking whether a range has huge pages is a system call, which would show in a small launch's time. It
     * does not in a write's, and a small model's matrices are each well under one huge page. */
    LEAST_PREPARED_WRITE_BYTES = 128 << 10,
    LEAST_PREPARED_TENSOR_BYTES = CK_SLAB_GRAIN_BYTES,
};

typedef struct {
    ck_device device;
    ck_cpu_pool *pool;
    struct timespec timer;
} cpu_device;

struct ck_module {
    ck_shared_object object;
    ck_plan *plan;
    ck_cpu_entry *entries[CK_MAX_PASSES];
};

static void *at_address(uint64_t address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): device addresses are integers
}

static bool fail_system(ck_error *error, const char *action)
{
    bool is_limit =
        errno == ENOMEM || errno == ENOSPC || errno == EMFILE || errno == ENFILE || errno == EFBIG;
    return ck_fail(error, is_limit ? CK_ERROR_LIMIT : CK_ERROR_INTERNAL, "cannot %s: %s", action,
                   strerror(errno));
}

static bool slab_import(ck_device *device, int descriptor, uint64_t bytes, ck_slab *slab, ck_error *error)
{
    (void)device;
    void *memory = ck_cpu_pages_map(descriptor, bytes);
    if (memory == MAP_FAILED) {
        fail_system(error, "map a buffer's memory");
        close(descriptor);
        return false;
    }
    *slab = (ck_slab){.address = (uintptr_t)memory, .bytes = bytes, .descriptor = descriptor};
    return true;
}

static bool slab_create(ck_device *device, uint64_t bytes, ck_slab *slab, ck_error *error)
{
    if (bytes > device->info.memory_bytes) {
        return ck_fail(error, CK_ERROR_LIMIT, "%llu bytes were asked for, and this machine has %llu",
                       (unsigned long long)bytes, (unsigned long long)device->info.memory_bytes);
    }
    int descriptor = memfd_create("cubek-slab", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return fail_system(error, "make a buffer's memory");
    /* A mapped file that shrinks gives SIGBUS. */
    if (ftruncate(descriptor, (off_t)bytes) != 0 || fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
        fail_system(error, "size a buffer's memory");
        close(descriptor);
        return false;
    }
    return slab_import(device, descriptor, bytes, slab, error);
}

static void slab_release(ck_device *device, ck_slab *slab)
{
    (void)device;
    munmap(at_address(slab->address), slab->bytes);
    close(slab->descriptor);
    *slab = (ck_slab){.descriptor = -1};
}

/* The parameters are the target, the source (0 for zeros) and the bytes. */
static void move_cubes(const uint64_t *parameters, int64_t first, int64_t end, void *workspace,
                       bool starts_launch)
{
    (void)workspace;
    (void)starts_launch;
    uint64_t offset = (uint64_t)first * MOVE_CUBE_BYTES;
    size_t bytes = (size_t)ck_min(end * MOVE_CUBE_BYTES, (int64_t)parameters[2]) - offset;
    if (parameters[1])
        memcpy(at_address(parameters[0] + offset), at_address(parameters[1] + offset), bytes);
    else
        memset(at_address(parameters[0] + offset), 0, bytes);
}

static bool move(ck_device *device, uint64_t to, uint64_t from, uint64_t bytes, ck_error *error)
{
    if (from && to < from + bytes && from < to + bytes) {
        memmove(at_address(to), at_address(from), bytes);
        return true;
    }
    const uint64_t parameters[] = {to, from, bytes};
    ck_cpu_job job = {.entry = move_cubes,
                      .parameters = parameters,
                      .cubes = ck_divide_up((int64_t)bytes, MOVE_CUBE_BYTES),
                      .cycles = (int64_t)bytes / MOVED_BYTES_A_CYCLE};
    return ck_cpu_pool_run(((cpu_device *)device)->pool, &job, error);
}

static bool copy(ck_device *device, uint64_t to, uint64_t from, uint64_t bytes, ck_error *error)
{
    if (bytes >= LEAST_PREPARED_WRITE_BYTES)
        ck_cpu_pages_prepare(at_address(to), bytes);
    return move(device, to, from, bytes, error);
}

static bool write_memory(ck_device *device, uint64_t to, const void *from, uint64_t bytes, ck_error *error)
{
    return copy(device, to, (uintptr_t)from, bytes, error);
}

static bool read_memory(ck_device *device, void *to, uint64_t from, uint64_t bytes, ck_error *error)
{
    return move(device, (uintptr_t)to, from, bytes, error);
}

static bool zero(ck_device *device, uint64_t to, uint64_t bytes, ck_error *error)
{
    return copy(device, to, 0, bytes, error);
}

static bool zero_borrowed(ck_device *device, uint64_t to, uint64_t bytes, ck_error *error)
{
    return move(device, to, 0, bytes, error);
}

static void module_unload(ck_device *device, ck_module *module)
{
    (void)device;
    ck_shared_object_close(&module->object);
    free(module->plan);
    free(module);
}

static bool take_plan(ck_module *module, const ck_plan *plan, ck_error *error)
{
    module->plan = malloc(ck_plan_bytes(plan));
    if (!module->plan)
        return fail_system(error, "keep a kernel's plan");
    memcpy(module->plan, plan, ck_plan_bytes(plan));
    for (int pass = 0; pass < plan->pass_count; pass++) {
        module->entries[pass] = (ck_cpu_entry *)dlsym(module->object.library, plan->passes[pass].entry);
        if (!module->entries[pass])
            return ck_fail(error, CK_ERROR_INTERNAL, "a kernel's binary lacks %s", plan->passes[pass].entry);
    }
    return true;
}

static ck_module *module_load(ck_device *device, const void *binary, size_t bytes, const ck_plan *plan,
                              ck_error *error)
{
    ck_module *module = calloc(1, sizeof *module);
    if (!module) {
        fail_system(error, "load a kernel");
        return NULL;
    }
    if (ck_shared_object_open(&module->object, binary, bytes, error) && take_plan(module, plan, error))
        return module;
    module_unload(device, module);
    return NULL;
}

/* An output that the kernel covers is not zeroed first, so this is the first that is heard of it. */
static void permit(ck_device *device, const uint64_t (*ranges)[2], int count)
{
    (void)device;
    for (int at = 0; at < count; at++) {
        uint64_t bytes = ranges[at][1] - ranges[at][0];
        if (bytes >= LEAST_PREPARED_TENSOR_BYTES)
            ck_cpu_pages_prepare(at_address(ranges[at][0]), bytes);
    }
}

static bool launch(ck_device *device, ck_module *module, const uint64_t *words, ck_error *error)
{
    const ck_plan *plan = module->plan;
    uint64_t all_words[CK_MAX_WORDS + CK_MAX_STEPS];
    memcpy(all_words, words, (size_t)plan->word_count * sizeof words[0]);
    for (int number = 0; number < plan->pass_count; number++) {
        if (device->skipped_passes >> number & 1)
            continue;
        const ck_pass_plan *pass = &plan->passes[number];
        ck_plan_evaluate(plan, pass, device->info.cores, all_words);
        uint64_t parameters[CK_MAX_PARAMETERS];
        for (int at = 0; at < pass->parameter_count; at++)
            parameters[at] = all_words[pass->parameter_words[at]];
        ck_cpu_job job = {.entry = module->entries[number],
                          .parameters = parameters,
                          .cubes = (int64_t)all_words[pass->cubes_word],
                          .cycles = (int64_t)all_words[pass->parameter_words[CK_CPU_CYCLES_PARAMETER]],
                          .workspace_bytes = (size_t)pass->shared_bytes};
        if (!ck_cpu_pool_run(((cpu_device *)device)->pool, &job, error))
            return false;
    }
    return true;
}

static bool synchronize(ck_device *device, ck_error *error)
{
    (void)device;
    (void)error;
    return true;
}

static bool timer_start(ck_device *device, ck_error *error)
{
    (void)error;
    clock_gettime(CLOCK_MONOTONIC, &((cpu_device *)device)->timer);
    return true;
}

static bool timer_stop(ck_device *device, double *seconds, ck_error *error)
{
    (void)error;
    const struct timespec *start = &((cpu_device *)device)->timer;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *seconds = (double)(now.tv_sec - start->tv_sec) + 1e-9 * (double)(now.tv_nsec - start->tv_nsec);
    return true;
}

static void close_device(ck_device *device)
{
    ck_cpu_pool_destroy(((cpu_device *)device)->pool);
    free(device);
}

static const ck_device_calls calls = {
    .slab_create = slab_create,
    .slab_import = slab_import,
    .slab_release = slab_release,
    .write = write_memory,
    .read = read_memory,
    .zero = zero,
    .copy = copy,
    .module_load = module_load,
    .module_unload = module_unload,
    .permit = permit,
    .launch = launch,
    .synchronize = synchronize,
    .timer_start = timer_start,
    .timer_stop = timer_stop,
    .close = close_device,
};

static const ck_device_calls borrowed_calls = {
    .zero = zero_borrowed,
    .module_load = module_load,
    .module_unload = module_unload,
    .launch = launch,
    .synchronize = synchronize,
    .timer_start = timer_start,
    .timer_stop = timer_stop,
    .close = close_device,
};

static int usable_cores(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return (int)ck_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

/* Leaves the name alone where the system gives none, as on most Arm machines. */
static void read_model_name(ck_device_info *info)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, file))
        is_found = sscanf(line, "model name : %127[^\n]", info->name) == 1;
    fclose(file);
}

static ck_device *open_device(const ck_device_calls *its_calls, int cores, ck_cpu_team *team, ck_error *error)
{
    cpu_device *cpu = calloc(1, sizeof *cpu);
    ck_cpu_pool *pool = cpu ? ck_cpu_pool_create(cores, team) : NULL;
    if (!pool) {
        fail_system(error, "open the CPU device");
        free(cpu);
        return NULL;
    }
    cpu->pool = pool;
    cpu->device.calls = its_calls;
    cpu->device.info = (ck_device_info){
        .id = "cpu",
        .name = "CPU",
        .target = "cpu",
        .toolchain = CK_TOOLCHAIN_CPU,
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
        .cores = cores,
    };
    read_model_name(&cpu->device.info);
    return &cpu->device;
}

ck_device *ck_cpu_device_open(ck_error *error)
{
    return open_device(&calls, usable_cores(), NULL, error);
}

ck_device *ck_cpu_device_borrow(int threads, ck_cpu_team *team, ck_error *error)
{
    int cores = usable_cores();
    return open_device(&borrowed_calls, threads > 0 && threads < cores ? threads : cores, team, error);
}
