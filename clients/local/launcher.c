/* A launcher, with its kernels and devices. */
#include "clients/local/launcher.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/discovery.h"
#include "clients/c/message.h"
#include "clients/local/code.h"
#include "protocol/json.h"

static bool read_options(const cubek_launcher_options *options, cubek_launcher *launcher, ck_error *error)
{
    if (options->threads < 0)
        return ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "the number of threads cannot be negative");
    launcher->choices.threads = options->threads;
    launcher->choices.team = options->team;
    if (options->simulate) {
        const ck_target *target = launcher->choices.simulated = ck_target_find(options->simulate);
        if (!target || target->family == CK_FAMILY_CPU)
            return ck_fail(error, CK_ERROR_NOT_FOUND,
                           "there is no GPU target '%.64s' to simulate; sm_90a and gfx90a are two",
                           options->simulate);
    }
    launcher->timeout_seconds = options->timeout_seconds;
    return options->timeout_seconds > 0 ||
           ck_timeout_parse(CK_TIMEOUT_VARIABLE, ck_environment(CK_TIMEOUT_VARIABLE, "0"),
                            &launcher->timeout_seconds, error);
}

cubek_launcher *cubek_launcher_open(const cubek_launcher_options *options, cubek_error *error)
{
    static const cubek_launcher_options defaults;
    options = options ? options : &defaults;
    cubek_launcher draft = {0};
    ck_error cause;
    if (!read_options(options, &draft, &cause)) {
        ck_error_export(&cause, error);
        return NULL;
    }
    if (options->socket)
        draft.socket = ck_arena_copy(&draft.arena, options->socket, strlen(options->socket));
    draft.plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!draft.plain_locale)
        abort();
    cubek_launcher *launcher = CK_NEW(&draft.arena, cubek_launcher);
    *launcher = draft;
    pthread_mutex_init(&launcher->lock, NULL);
    return launcher;
}

static void destroy_kernel(void *node)
{
    cubek_kernel *kernel = node;
    ck_code_unload_all(kernel);
    ck_arena arena = kernel->arena;
    ck_arena_release(&arena);
}

void cubek_launcher_close(cubek_launcher *launcher)
{
    if (!launcher)
        return;
    tdestroy(launcher->kernels, destroy_kernel);
    for (ck_local_device *device = launcher->devices, *next; device; device = next) {
        next = device->next;
        ck_local_device_close(device);
    }
    pthread_mutex_destroy(&launcher->lock);
    freelocale(launcher->plain_locale);
    ck_arena arena = launcher->arena;
    ck_arena_release(&arena);
}

ck_local_device *ck_launcher_device(cubek_launcher *launcher, DLDevice place, ck_error *error)
{
    pthread_mutex_lock(&launcher->lock);
    ck_local_device *device = ck_local_device_find(&launcher->devices, &launcher->choices, place, error);
    pthread_mutex_unlock(&launcher->lock);
    return device;
}

static int compare_kernels(const void *left, const void *right)
{
    return strcmp(((const cubek_kernel *)left)->text, ((const cubek_kernel *)right)->text);
}

static cubek_kernel *parse_kernel(cubek_launcher *launcher, const char *text, ck_error *error)
{
    CK_USE_PLAIN_LOCALE(launcher);
    bool is_name = !strpbrk(text, "{\"");
    cJSON *json = is_name ? cJSON_CreateString(text) : ck_json_parse(text, strlen(text), NULL, error);
    if (!json)
        return NULL;
    CK_AUTO(ck_text) written = {0};
    ck_json_write(&written, json);
    cubek_kernel draft = {.launcher = launcher};
    draft.description = ck_description_parse(&draft.arena, json, error);
    cJSON_Delete(json);
    if (!draft.description) {
        ck_arena_release(&draft.arena);
        return NULL;
    }
    draft.text = ck_arena_copy(&draft.arena, text, strlen(text));
    draft.json = ck_arena_copy(&draft.arena, written.data, written.length);
    cubek_kernel *kernel = CK_NEW(&draft.arena, cubek_kernel);
    *kernel = draft;
    return kernel;
}

cubek_kernel *cubek_launcher_kernel(cubek_launcher *launcher, const char *kernel, cubek_error *error)
{
    pthread_mutex_lock(&launcher->lock);
    cubek_kernel **node = tfind(&(cubek_kernel){.text = kernel}, &launcher->kernels, compare_kernels);
    cubek_kernel *kept = node ? *node : NULL;
    pthread_mutex_unlock(&launcher->lock);
    if (kept)
        return kept;

    ck_error cause;
    cubek_kernel *parsed = parse_kernel(launcher, kernel, &cause);
    if (!parsed) {
        ck_error_export(&cause, error);
        return NULL;
    }
    pthread_mutex_lock(&launcher->lock);
    node = tsearch(parsed, &launcher->kernels, compare_kernels);
    if (!node)
        abort();
    kept = *node;
    pthread_mutex_unlock(&launcher->lock);
    if (kept != parsed)
        destroy_kernel(parsed);
    return kept;
}
