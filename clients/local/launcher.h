/* Inside libcubek_local: what a launcher holds. Nothing in it is freed before it is closed, so a pointer to
 * any part may be kept without a lock. */
#pragma once

#include <locale.h>
#include <pthread.h>

#include "clients/local/cubek_local.h"
#include "clients/local/local_device.h"
#include "codegen/frontend.h"

struct cubek_launcher {
    ck_arena arena;
    const char *socket;
    double timeout_seconds;
    locale_t plain_locale;
    ck_device_choices choices;

    pthread_mutex_t lock; /* for the two below, and each kernel's code. It is never held across a wait */
    void *kernels;        /* a tree, by text */
    ck_local_device *devices;
};

struct cubek_kernel {
    const char *text;
    cubek_launcher *launcher;
    const char *json; /* as the param `kernel` */
    const ck_description *description;
    ck_arena arena;
    void *code; /* a tree of ck_loaded_code, which code.c keeps */
};

/* Opens the device at its first use. */
ck_local_device *ck_launcher_device(cubek_launcher *launcher, DLDevice place, ck_error *error);

static inline void ck_restore_locale(const locale_t *earlier)
{
    uselocale(*earlier);
}

/* The program's own locale may read and print a decimal comma. This holds for one thread, to the block's end.
 */
#define CK_USE_PLAIN_LOCALE(launcher)                                             \
    __attribute__((cleanup(ck_restore_locale), unused)) locale_t earlier_locale = \
        uselocale((launcher)->plain_locale)
