/* What a framework may ask with no daemon and no launch. */
#include <string.h>

#include "clients/c/message.h"
#include "clients/local/call.h"
#include "clients/local/formulas.h"
#include "codegen/compile.h"
#include "codegen/parse/include.h"
#include "kernels/embedded.h"
#include "protocol/json.h"

/* The text's memory passes to the caller. */
static char *hand_over(bool is_written, ck_text *text, const ck_error *cause, cubek_error *error)
{
    if (is_written)
        return text->data;
    ck_text_release(text);
    ck_error_export(cause, error);
    return NULL;
}

static bool write_library_kernel(const ck_embedded_file *file, ck_text *text, ck_error *error)
{
    cJSON *description = ck_json_parse(file->text, strlen(file->text), NULL, error);
    bool is_read = description && ck_expand_include(description, error);
    if (is_read) {
        ck_json_separate(text);
        ck_text_format(text, "\"%.*s\":", (int)strcspn(file->path, "."), file->path);
        ck_json_write(text, description);
    }
    cJSON_Delete(description);
    return is_read;
}

char *cubek_library_json(cubek_launcher *launcher, cubek_error *error)
{
    CK_USE_PLAIN_LOCALE(launcher);
    ck_text text = {0};
    ck_error cause;
    bool is_written = true;
    ck_text_add(&text, "{");
    for (const ck_embedded_file *file = ck_embedded_files; is_written && file->path; file++)
        is_written = strchr(file->path, '/') || write_library_kernel(file, &text, &cause);
    ck_text_add(&text, "}");
    return hand_over(is_written, &text, &cause, error);
}

char *cubek_output_formulas(cubek_kernel *kernel, const cubek_local_call *call, cubek_error *error)
{
    CK_USE_PLAIN_LOCALE(kernel->launcher);
    CK_AUTO(ck_read_call) read = {0};
    ck_text text = {0};
    ck_error cause;
    bool is_written = ck_call_read(kernel, call, &read, &cause) &&
                      ck_write_output_formulas(&read.arena, kernel->description, &read.call, &text, &cause);
    return hand_over(is_written, &text, &cause, error);
}

static bool write_report(const cubek_kernel *kernel, ck_read_call *read, ck_text *text, ck_error *error)
{
    ck_binding binding;
    if (!ck_bind(&read->arena, kernel->description, &read->call, &binding, error))
        return false;
    ck_instance instance = {kernel->description, binding.facts, read->call.target};
    ck_program program;
    if (!ck_compile(&read->arena, &instance, &program, error))
        return false;
    ck_text_add(text, program.report);
    return true;
}

char *cubek_generator_report(cubek_kernel *kernel, const cubek_local_call *call, cubek_error *error)
{
    CK_USE_PLAIN_LOCALE(kernel->launcher);
    CK_AUTO(ck_read_call) read = {0};
    ck_text text = {0};
    ck_error cause;
    bool is_written = ck_call_read(kernel, call, &read, &cause) && write_report(kernel, &read, &text, &cause);
    return hand_over(is_written, &text, &cause, error);
}
