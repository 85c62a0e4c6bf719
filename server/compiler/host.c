#include "server/compiler/host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MAX_ARGUMENTS = 48
};

typedef struct {
    const char *words[MAX_ARGUMENTS + 1];
    int count;
} command_line;

typedef int descriptor;

static void descriptor_release(const descriptor *file)
{
    if (*file >= 0)
        close(*file);
}

static void add_words(command_line *line, const char *const *words)
{
    for (; *words && line->count < MAX_ARGUMENTS; words++)
        line->words[line->count++] = *words;
}

static command_line start_command(const ck_host_compiler *compiler)
{
    command_line line = {.words = {compiler->command}, .count = 1};
    add_words(&line, compiler->options);
    return line;
}

static const char *spell_command(ck_arena *arena, const command_line *line)
{
    CK_AUTO(ck_text) text = {0};
    for (int at = 0; at < line->count; at++)
        ck_text_format(&text, "%s%s", at ? " " : "", line->words[at]);
    return ck_arena_copy(arena, text.data, text.length);
}

static bool system_failure(ck_error *error, const char *action)
{
    return ck_fail(error, CK_ERROR_INTERNAL, "cannot %s: %s", action, strerror(errno));
}

/* The whole file with a zero byte after it, or NULL. */
static const char *read_whole(ck_arena *arena, int file, size_t *bytes)
{
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return NULL;
    char *data = ck_arena_allocate(arena, (size_t)status.st_size + 1);
    if (pread(file, data, (size_t)status.st_size, 0) != status.st_size)
        return NULL;
    *bytes = (size_t)status.st_size;
    return data;
}

/* Gives an errno. The caller's blocked and ignored signals are not the compiler's. */
static int spawn(const command_line *line, int input, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);

    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int failure =
        posix_spawnp(child, line->words[0], &actions, &attributes, (char *const *)line->words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Files in memory stand in for pipes, which would have to be fed and drained at once. */
static bool run(ck_arena *arena, const ck_host_compiler *compiler, const command_line *line,
                const char *source, const char **printed, ck_error *error)
{
    CK_AUTO(descriptor) input = memfd_create("source", MFD_CLOEXEC);
    CK_AUTO(descriptor) output = memfd_create("log", MFD_CLOEXEC);
    size_t bytes = strlen(source);
    if (input < 0 || output < 0 || pwrite(input, source, bytes, 0) != (ssize_t)bytes)
        return system_failure(error, "hold the compiler's input");

    pid_t child = 0;
    int failure = spawn(line, input, output, &child);
    if (failure == ENOENT)
        return ck_fail(error, CK_ERROR_UNSUPPORTED, "there is no `%s` on the daemon's PATH: install %s",
                       compiler->command, compiler->package);
    if (failure)
        return ck_fail(error, CK_ERROR_INTERNAL, "cannot start `%s`: %s", compiler->command,
                       strerror(failure));
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return system_failure(error, "wait for the compiler");

    *printed = read_whole(arena, output, &bytes);
    if (!*printed)
        return system_failure(error, "read the compiler's log");
    if (WIFSIGNALED(status))
        return ck_fail(error, CK_ERROR_INTERNAL, "`%s` was ended by signal %d: %s", compiler->command,
                       WTERMSIG(status), *printed);
    if (WEXITSTATUS(status) != 0)
        return ck_fail(error, CK_ERROR_INTERNAL,
                       "the compiler rejected generated code: %s\nThe command was: %s", *printed,
                       spell_command(arena, line));
    return true;
}

bool ck_host_macros(ck_arena *arena, const ck_host_compiler *compiler, const char **macros, ck_error *error)
{
    command_line line = start_command(compiler);
    add_words(&line, (const char *[]){"-dM", "-E", "-", NULL});
    return run(arena, compiler, &line, "", macros, error);
}

bool ck_host_identity(ck_arena *arena, const ck_host_compiler *compiler, const char *extra,
                      const char **identity, ck_error *error)
{
    command_line line = start_command(compiler);
    const char *options = spell_command(arena, &line);
    const char *macros = NULL;
    if (!ck_host_macros(arena, compiler, &macros, error))
        return false;

    const char *all = ck_arena_format(arena, "%s%s", macros, extra);
    unsigned char digest[crypto_hash_sha256_BYTES];
    char digits[2 * sizeof digest + 1];
    crypto_hash_sha256(digest, (const unsigned char *)all, strlen(all));
    *identity = ck_arena_format(arena, "%s %s", options,
                                sodium_bin2hex(digits, sizeof digits, digest, sizeof digest));
    return true;
}

const char *ck_host_ask(ck_arena *arena, const char *const *words)
{
    command_line line = {0};
    add_words(&line, words);
    const char *printed = NULL;
    ck_error unused;
    return run(arena, &(ck_host_compiler){.command = words[0], .package = ""}, &line, "", &printed, &unused)
               ? printed
               : "";
}

const char *ck_host_version(ck_arena *arena, const ck_host_compiler *compiler)
{
    const char *printed = ck_host_ask(arena, (const char *[]){compiler->command, "--version", NULL});
    return ck_arena_copy(arena, printed, strcspn(printed, "\n"));
}

static bool build_into(ck_arena *arena, const ck_host_compiler *compiler, const char *source,
                       const char *path, ck_binary *binary, ck_error *error)
{
    command_line line = start_command(compiler);
    add_words(&line, (const char *[]){"-pipe", "-shared", "-o", path, "-", NULL});
    add_words(&line, compiler->libraries);
    if (!run(arena, compiler, &line, source, &binary->log, error))
        return false;
    CK_AUTO(descriptor) file = open(path, O_RDONLY | O_CLOEXEC);
    binary->data = read_whole(arena, file, &binary->bytes);
    return binary->data || system_failure(error, "read the compiler's output");
}

/* Linkers replace their output file by name, so it needs a folder that no other user can write. */
bool ck_host_build(ck_arena *arena, const ck_host_compiler *compiler, const char *source, ck_binary *binary,
                   ck_error *error)
{
    const char *temporary = getenv("TMPDIR");
    char *folder = ck_arena_format(arena, "%s/cubekd-XXXXXX", temporary && *temporary ? temporary : P_tmpdir);
    if (!mkdtemp(folder))
        return system_failure(error, ck_arena_format(arena, "make the folder %s", folder));
    const char *path = ck_arena_format(arena, "%s/kernel.so", folder);
    bool built = build_into(arena, compiler, source, path, binary, error);
    unlink(path);
    rmdir(folder);
    return built;
}
