/* The command `run`. Values go to standard output, and what happened to standard error. */
#include <ctype.h>
#include <string.h>

#include "clients/cli/check.h"
#include "clients/cli/files.h"
#include "clients/cli/image.h"
#include "clients/cli/print.h"
#include "clients/cli/safetensors.h"
#include "protocol/tensor.h"

typedef struct {
    ck_output *items;
    int count;
} output_list;

/* Reads -o NAME=FILE or -o FILE. The name is NULL in the second form. */
static ck_output parse_destination(ck_arena *arena, const char *word)
{
    size_t length = 0;
    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    if (length == 0 || word[length] != '=')
        return (ck_output){.path = word};
    return (ck_output){.name = ck_arena_copy(arena, word, length), .path = word + length + 1};
}

static bool read_destinations(ck_request *request, const ck_words *words, output_list *destinations,
                              ck_error *error)
{
    *destinations = (output_list){CK_NEW_ARRAY(&request->arena, ck_output, words->count), words->count};
    for (int index = 0; index < words->count; index++) {
        ck_output *destination = &destinations->items[index];
        *destination = parse_destination(&request->arena, words->items[index]);
        if (!destination->path[0] || (!destination->name && words->count > 1))
            return ck_refuse(error, "-o '%s' is not of the form NAME=FILE", words->items[index]);
        for (const ck_output *other = destinations->items; destination->name && other < destination; other++)
            if (strcmp(other->path, destination->path) == 0 || strcmp(other->name, destination->name) == 0)
                return ck_refuse(error, "-o %s repeats an earlier output or file", words->items[index]);
        if (!ck_output_file_probe(destination->path, error))
            return false;
        if (destination->name)
            ck_request_add_output(request, destination->name,
                                  ck_arena_format(&request->arena, "-o %s", words->items[index]));
    }
    return true;
}

static bool take_output(const ck_answer *answer, const char *name, ck_output *output, ck_error *error)
{
    cubek_tensor tensor;
    cubek_error cause;
    if (!cubek_reply_tensor(answer->reply, name, &tensor, &cause))
        return ck_refuse(error, "%s", cause.message);
    ck_view view = {.rank = tensor.rank};
    memcpy(view.shape, tensor.shape, sizeof view.shape);
    ck_dtype_find(tensor.dtype, &view.dtype);
    ck_view_make_dense(&view);
    size_t bytes = (size_t)(ck_view_elements(&view) * ck_dtypes[view.dtype].bytes);
    *output = (ck_output){.name = name, .array = {view, (void *)tensor.data, bytes}};
    return true;
}

/* Outputs that were written into named buffers stay there, and are left out. */
static bool take_outputs(ck_arena *arena, const ck_answer *answer, output_list *outputs, ck_error *error)
{
    const cJSON *members = ck_json_get(answer->result, "outputs");
    *outputs = (output_list){CK_NEW_ARRAY(arena, ck_output, cJSON_GetArraySize(members)), 0};
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, members) {
        if (!ck_json_get(member, "buffer") &&
            !take_output(answer, member->string, &outputs->items[outputs->count++], error))
            return false;
    }
    return true;
}

static bool assign_path(const ck_output *destination, const output_list *outputs, ck_error *error)
{
    CK_AUTO(ck_text) names = {0};
    for (int index = 0; index < outputs->count; index++) {
        ck_output *output = &outputs->items[index];
        if (destination->name ? strcmp(destination->name, output->name) == 0 : outputs->count == 1) {
            output->path = destination->path;
            return true;
        }
        ck_text_format(&names, " %s", output->name);
    }
    return ck_refuse(error, "say which output goes to %s with -o NAME=FILE; those that came back are:%s",
                     destination->path, outputs->count ? names.data : " none");
}

/* The extension picks the format, and .npy is the default. */
static bool write_output(ck_output_file *file, const ck_output *output, ck_error *error)
{
    const char *path = output->path;
    const ck_array *array = &output->array;
    CK_AUTO(ck_text) encoded = {0};
    size_t raw_bytes = 0;
    bool is_png = ck_path_has_extension(path, ".png");
    if (is_png || ck_path_has_extension(path, ".jpg") || ck_path_has_extension(path, ".jpeg")) {
        if (!ck_image_encode(path, is_png ? CK_IMAGE_PNG : CK_IMAGE_JPEG, array, &encoded, error))
            return false;
    } else if (ck_path_has_extension(path, ".json")) {
        ck_tensor_write(&encoded, &array->view, array->data, CK_FORM_DATA);
        ck_text_add(&encoded, "\n");
    } else if (ck_path_has_extension(path, ".safetensors")) {
        ck_safetensors_format_header(output->name, array, &encoded);
        raw_bytes = array->bytes;
    } else {
        ck_npy_format_header(&array->view, &encoded);
        raw_bytes = array->bytes;
    }
    return ck_output_file_open(file, path, error) &&
           ck_output_file_write(file, encoded.data, encoded.length, error) &&
           ck_output_file_write(file, array->data, raw_bytes, error);
}

/* No file takes its place until all are written, so a full disk leaves the old set. */
static bool save_outputs(ck_arena *arena, const output_list *destinations, const output_list *outputs,
                         ck_error *error)
{
    ck_output_file *files = CK_NEW_ARRAY(arena, ck_output_file, outputs->count);
    bool is_good = true;
    for (int index = 0; is_good && index < destinations->count; index++)
        is_good = assign_path(&destinations->items[index], outputs, error);
    for (int index = 0; is_good && index < outputs->count; index++)
        is_good = !outputs->items[index].path || write_output(&files[index], &outputs->items[index], error);
    for (int index = 0; index < outputs->count; index++) {
        is_good = is_good && ck_output_file_commit(&files[index], error);
        ck_output_file_release(&files[index]);
    }
    return is_good;
}

static void print_outputs(const ck_answer *answer, const output_list *outputs)
{
    for (const ck_output *output = outputs->items; output < outputs->items + outputs->count; output++) {
        CK_AUTO(ck_text) line = {0};
        ck_text_format(&line, "%s: ", output->name);
        ck_format_signature(&line, &output->array.view);
        if (output->path) {
            fprintf(stderr, "%s saved in %s\n", line.data, output->path);
            continue;
        }
        ck_text_add(&line, " = ");
        ck_format_elements(&line, &output->array);
        puts(line.data);
    }
    fflush(stdout);
    const char *cache = ck_json_string(answer->result, "cache");
    CK_AUTO(ck_arena) arena = {0};
    const char *duration = ck_duration_in_words(&arena, answer->seconds);
    if (strcmp(cache, "compiled") == 0)
        fprintf(stderr, "compiled, and ran on %s, in %s\n", ck_json_string(answer->result, "device"),
                duration);
    else
        fprintf(stderr, "ran on %s in %s, from the %s cache\n", ck_json_string(answer->result, "device"),
                duration, cache);
}

static void print_result_json(const ck_options *options, const ck_answer *answer, const output_list *outputs)
{
    cJSON *members = cJSON_GetObjectItemCaseSensitive(answer->result, "outputs");
    cJSON *checks = options->is_checked ? cJSON_AddObjectToObject(answer->result, "check") : NULL;
    for (const ck_output *output = outputs->items; output < outputs->items + outputs->count; output++) {
        CK_AUTO(ck_text) tensor = {0};
        if (output->path) {
            ck_text_add(&tensor, "{");
            ck_view_write_json(&tensor, &output->array.view);
            ck_text_add(&tensor, ",\"file\":");
            ck_json_write_string(&tensor, output->path);
            ck_text_add(&tensor, "}");
        } else {
            ck_tensor_write(&tensor, &output->array.view, output->array.data, CK_FORM_DATA);
        }
        cJSON_AddRawToObject(members, output->name, tensor.data);
        if (checks) {
            cJSON *check = cJSON_AddObjectToObject(checks, output->name);
            cJSON_AddBoolToObject(check, "agrees", output->agrees);
            cJSON_AddNumberToObject(check, "wrong_count", (double)output->difference.wrong_count);
        }
    }
    /* Each output's first entry is the daemon's, whose name the list borrows. */
    for (int index = 0; index < outputs->count; index++)
        cJSON_DeleteItemFromObjectCaseSensitive(members, outputs->items[index].name);
    cJSON_AddNumberToObject(answer->result, "seconds", answer->seconds);
    ck_print_json(answer->result);
}

static const char *target_of(const cJSON *info, const char *id)
{
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, ck_json_get(info, "devices")) {
        if (strcmp(ck_json_string(device, "id"), id) == 0)
            return ck_json_string(device, "target");
    }
    return id;
}

static ck_exit_status check(const ck_options *options, const ck_request *request, const char *device,
                            const output_list *outputs)
{
    CK_AUTO(ck_answer) info = {0};
    ck_exit_status status = ck_ask(options, "info", NULL, &info);
    if (status != CK_EXIT_SUCCESS)
        return status;
    ck_error error;
    if (!ck_check_outputs(request, target_of(info.result, device), outputs->items, outputs->count, &error))
        return ck_report(options, request, &error);
    for (const ck_output *output = outputs->items; output < outputs->items + outputs->count; output++) {
        if (output->agrees) {
            fprintf(stderr,
                    "%s agrees with the reference evaluator: the worst error is %.2g of the tolerance\n",
                    output->name, output->difference.worst_share);
        } else {
            fprintf(stderr, "%s DIFFERS from the reference evaluator: %s\n", output->name,
                    output->difference.description);
            status = CK_EXIT_MISMATCH;
        }
    }
    return status;
}

ck_exit_status ck_command_run(const ck_options *options)
{
    CK_AUTO(ck_request) request = {0};
    CK_AUTO(ck_answer) answer = {0};
    output_list destinations;
    output_list outputs;
    ck_error error;
    if (!ck_request_build(&request, options, CK_WITH_DATA, &error) ||
        !read_destinations(&request, &options->outputs, &destinations, &error))
        return ck_report(options, NULL, &error);
    ck_exit_status status = ck_ask(options, "run", &request, &answer);
    if (status != CK_EXIT_SUCCESS)
        return status;
    if (!take_outputs(&request.arena, &answer, &outputs, &error) ||
        !save_outputs(&request.arena, &destinations, &outputs, &error))
        return ck_report(options, NULL, &error);

    if (!options->is_json)
        print_outputs(&answer, &outputs);
    if (options->is_checked)
        status = check(options, &request, ck_json_string(answer.result, "device"), &outputs);
    if (options->is_json && (status == CK_EXIT_SUCCESS || status == CK_EXIT_MISMATCH))
        print_result_json(options, &answer, &outputs);
    return status;
}
