#include "clients/local/call.h"

#include <string.h>

#include "codegen/parse/description.h"
#include "protocol/json.h"

enum {
    /* Type codes of DLPack 1.1, which older copies of its header lack. */
    DLPACK_BOOL = 6,
    DLPACK_FLOAT8_E4M3FN = 10,
    DLPACK_FLOAT8_E5M2 = 12,
};

void ck_argument_error(ck_error *error, const char *name, const char *format, ...)
{
    CK_AUTO(ck_arena) arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *message = ck_arena_format_list(&arena, format, arguments);
    va_end(arguments);
    ck_error_set(error, CK_ERROR_INVALID_ARGUMENT,
                 (ck_location){.pointer = ck_json_pointer(&arena, "/args", name)}, "'%.64s' %s", name,
                 message);
}

DLDataType ck_dlpack_type(ck_dtype type)
{
    static const uint8_t by_class[] = {[CK_CLASS_BOOL] = DLPACK_BOOL,
                                       [CK_CLASS_SIGNED] = kDLInt,
                                       [CK_CLASS_UNSIGNED] = kDLUInt,
                                       [CK_CLASS_FLOAT] = kDLFloat};
    static const uint8_t own[CK_DTYPE_COUNT] = {
        [CK_BF16] = kDLBfloat, [CK_E4M3] = DLPACK_FLOAT8_E4M3FN, [CK_E5M2] = DLPACK_FLOAT8_E5M2};
    return (DLDataType){own[type] ? own[type] : by_class[ck_dtypes[type].class],
                        (uint8_t)(8 * ck_dtypes[type].bytes), 1};
}

static bool read_type(const cubek_argument *argument, ck_dtype *type, ck_error *error)
{
    DLDataType given = argument->tensor->dtype;
    for (*type = 0; *type < CK_DTYPE_COUNT; ++*type) {
        DLDataType ours = ck_dlpack_type(*type);
        if (given.code == ours.code && given.bits == ours.bits && given.lanes == 1)
            return true;
    }
    return ck_refuse_tensor(error, argument->name,
                            "has a type that cubekd lacks: DLPack's code %d, of %d bits and %d lanes",
                            given.code, given.bits, given.lanes);
}

static bool read_view(const cubek_argument *argument, ck_view *view, ck_reach *reach, ck_error *error)
{
    const DLTensor *tensor = argument->tensor;
    if (!read_type(argument, &view->dtype, error))
        return false;
    if (tensor->ndim < 0 || tensor->ndim > CK_MAX_RANK)
        return ck_refuse_tensor(error, argument->name, "has %d dimensions; the limit is %d", tensor->ndim,
                                CK_MAX_RANK);
    view->rank = tensor->ndim;
    for (int at = 0; at < view->rank; at++) {
        view->shape[at] = tensor->shape[at];
        if (view->shape[at] < 0)
            return ck_refuse_tensor(error, argument->name, "has a negative length");
    }
    bool fits = ck_view_make_dense(view);
    /* A stride that is never taken may be anything, and must not cause a compile. */
    for (int at = 0; fits && tensor->strides && at < view->rank; at++) {
        if (view->shape[at] > 1 && ck_view_elements(view) > 0)
            view->strides[at] = tensor->strides[at];
    }
    return (fits && ck_view_span(view, &reach->first, &reach->end)) ||
           ck_refuse_tensor(error, argument->name, "is too large to address");
}

static bool is_output(const ck_description *description, const char *name)
{
    const ck_symbol *symbol = ck_argument_find(description, name);
    return symbol && symbol->kind == CK_SYMBOL_TENSOR &&
           description->tensors[symbol->number]->role == CK_TENSOR_OUTPUT;
}

static bool read_tensors(const cubek_kernel *kernel, const cubek_local_call *given, ck_read_call *read,
                         ck_error *error)
{
    int count = read->call.tensor_count = (int)given->argument_count;
    ck_argument *tensors = CK_NEW_ARRAY(&read->arena, ck_argument, count);
    read->call.tensors = tensors;
    read->addresses = CK_NEW_ARRAY(&read->arena, void *, count);
    read->reaches = CK_NEW_ARRAY(&read->arena, ck_reach, count);
    read->positions = CK_NEW_ARRAY(&read->arena, ck_position, count);
    for (int at = 0; at < count; at++) {
        const cubek_argument *argument = &given->arguments[at];
        tensors[at].name = argument->name;
        if (!read_view(argument, &tensors[at].view, &read->reaches[at], error))
            return false;
        read->reaches[at].is_written = is_output(kernel->description, argument->name);
        if (read->reaches[at].is_written && argument->is_read_only)
            return ck_refuse_tensor(error, argument->name,
                                    "is an output, which is written in place, and it is read-only");
        uintptr_t address = (uintptr_t)argument->tensor->data + argument->tensor->byte_offset;
        int element_bytes = ck_dtypes[tensors[at].view.dtype].bytes;
        if (read->reaches[at].end > 0 && address % (unsigned)element_bytes)
            return ck_refuse_tensor(error, argument->name,
                                    "does not start at a multiple of its elements' %d bytes", element_bytes);
        read->addresses[at] = (void *)address;
    }
    ck_find_positions(read->reaches, read->addresses, count, read->positions);
    for (int at = 0; at < count; at++) {
        tensors[at].storage = read->positions[at].storage;
        tensors[at].view.offset = read->positions[at].offset_bytes / ck_dtypes[tensors[at].view.dtype].bytes;
    }
    return true;
}

static bool check_names(const cubek_local_call *given, const cJSON *scalars, ck_error *error)
{
    if (given->argument_count > CK_MAX_TENSORS)
        return ck_fail(error, CK_ERROR_LIMIT, "a kernel may have %d tensors", CK_MAX_TENSORS);
    for (size_t at = 0; at < given->argument_count; at++) {
        const char *name = given->arguments[at].name;
        if (!name || !given->arguments[at].tensor)
            return ck_fail(error, CK_ERROR_INVALID_ARGUMENT, "argument %zu lacks its name or its tensor", at);
        bool is_repeated = ck_json_get(scalars, name) != NULL;
        for (size_t earlier = 0; earlier < at; earlier++)
            is_repeated |= strcmp(given->arguments[earlier].name, name) == 0;
        if (is_repeated)
            return ck_refuse_tensor(error, name, "is given twice");
    }
    return true;
}

static bool read_params(const cubek_kernel *kernel, const char *text, ck_read_call *read, ck_error *error)
{
    static const ck_json_field fields[] = {{"args", cJSON_Object, false},
                                           {"types", cJSON_Object, false},
                                           {"comptime", cJSON_Object, false},
                                           {"schedule", CK_JSON_ANY, false},
                                           {"outputs", cJSON_Array, false}};
    const cJSON *values[CK_LENGTH(fields)];
    read->call.params = read->params =
        text ? ck_json_parse(text, strlen(text), NULL, error) : cJSON_CreateObject();
    if (!read->params || !ck_json_read_fields(read->params, "", fields, CK_LENGTH(fields), values, error))
        return false;
    const cJSON *scalar = NULL;
    cJSON_ArrayForEach (scalar, values[0]) {
        if (!cJSON_IsNull(scalar) && ck_description_has_tensor(kernel->description, scalar->string))
            return ck_refuse_tensor(error, scalar->string,
                                    "is a tensor, so it cannot be given in the params");
    }
    return true;
}

static bool choose_place(const cubek_local_call *given, ck_arena *arena, DLDevice *place, ck_error *error)
{
    bool is_named = given->device.device_type != 0;
    if (!is_named && given->argument_count == 0)
        *place = (DLDevice){kDLCPU, 0};
    else
        *place = is_named ? given->device : ck_place_of(given->arguments[0].tensor);
    for (size_t at = 0; at < given->argument_count; at++) {
        const cubek_argument *argument = &given->arguments[at];
        DLDevice own = ck_place_of(argument->tensor);
        if (own.device_type != kDLCPU && own.device_type != kDLCUDA && own.device_type != kDLROCM)
            return ck_refuse_tensor(error, argument->name,
                                    "is on %s; kernels run on the CPU and on CUDA and ROCm GPUs",
                                    ck_place_name(arena, own));
        if (own.device_type != place->device_type || own.device_id != place->device_id)
            return ck_refuse_tensor(error, argument->name, "is on %s, but %s on %s",
                                    ck_place_name(arena, own),
                                    is_named ? "the kernel is to run"
                                             : ck_arena_format(arena, "'%.64s' is", given->arguments[0].name),
                                    ck_place_name(arena, *place));
    }
    return true;
}

bool ck_call_read(cubek_kernel *kernel, const cubek_local_call *given, ck_read_call *read, ck_error *error)
{
    DLDevice place;
    if (!read_params(kernel, given->params, read, error) ||
        !check_names(given, ck_json_get(read->params, "args"), error) ||
        !choose_place(given, &read->arena, &place, error) || !read_tensors(kernel, given, read, error))
        return false;
    read->device = ck_launcher_device(kernel->launcher, place, error);
    if (!read->device)
        return false;
    read->call.target = read->device->target;
    read->call.cores = read->device->info.cores;
    return true;
}

void ck_read_call_release(ck_read_call *read)
{
    cJSON_Delete(read->params);
    ck_arena_release(&read->arena);
}
