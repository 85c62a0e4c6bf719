/* Loads binaries, and turns a plan and a binding's words into tensor maps and launches. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/device/cuda/internal.h"

typedef struct {
    ck_arena arena;
    const ck_plan *plan;
    CUmodule handle;
    CUfunction entries[CK_MAX_PASSES];
} cuda_module;

static bool find_entries(const ck_cuda_driver *driver, cuda_module *module, ck_error *error)
{
    for (int number = 0; number < module->plan->pass_count; number++) {
        const ck_pass_plan *pass = &module->plan->passes[number];
        /* Without the attribute, a launch may have only 48 KiB. */
        if (!CK_CUDA(driver, error, cuModuleGetFunction, &module->entries[number], module->handle,
                     pass->entry) ||
            !CK_CUDA(driver, error, cuFuncSetAttribute, module->entries[number],
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, pass->shared_bytes))
            return false;
    }
    return true;
}

static void release_module(const ck_cuda_driver *driver, cuda_module *module)
{
    if (module->handle)
        driver->cuModuleUnload(module->handle);
    ck_arena arena = module->arena;
    ck_arena_release(&arena);
}

ck_module *ck_cuda_module_load(ck_device *device, const void *binary, size_t bytes, const ck_plan *plan,
                               ck_error *error)
{
    const ck_cuda_driver *driver = ck_cuda_enter(device)->driver;
    ck_arena arena = {0};
    cuda_module *module = CK_NEW(&arena, cuda_module);
    module->plan = ck_arena_copy(&arena, plan, ck_plan_bytes(plan));
    /* The driver reads the image in place: this copy is aligned for that, and lasts as long as the module. */
    const void *image = ck_arena_copy(&arena, binary, bytes);
    module->arena = arena;
    if (CK_CUDA(driver, error, cuModuleLoadData, &module->handle, image) &&
        find_entries(driver, module, error))
        return (ck_module *)module;
    release_module(driver, module);
    return NULL;
}

void ck_cuda_module_unload(ck_device *device, ck_module *module)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    cuda->driver->cuStreamSynchronize(cuda->stream);
    release_module(cuda->driver, (cuda_module *)module);
}

/* TMA only moves bits and fills with zeros, so the size of an element is all that counts. */
static CUtensorMapDataType map_type(int element_bytes)
{
    switch (element_bytes) {
    case 1:
        return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2:
        return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4:
        return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default:
        return CU_TENSOR_MAP_DATA_TYPE_UINT64;
    }
}

/* No map describes an empty tensor. It gets zeros, which the kernel must not use. */
static bool encode_map(const ck_cuda_driver *driver, const ck_map_plan *plan, const uint64_t *words,
                       CUtensorMap *map, ck_error *error)
{
    static const cuuint32_t every_element[CK_MAX_MAP_RANK] = {1, 1, 1, 1, 1};
    int element_bytes = ck_dtypes[plan->type].bytes;
    cuuint64_t sizes[CK_MAX_MAP_RANK] = {0};
    cuuint64_t stride_bytes[CK_MAX_MAP_RANK] = {(cuuint64_t)element_bytes};
    cuuint32_t box[CK_MAX_MAP_RANK] = {0};
    memset(map, 0, sizeof *map);
    for (int axis = 0; axis < plan->rank; axis++) {
        sizes[axis] = words[plan->size_words[axis]];
        box[axis] = (cuuint32_t)plan->box[axis];
        if (sizes[axis] == 0)
            return true;
        if (axis > 0 && sizes[axis] == 1)
            stride_bytes[axis] = (stride_bytes[axis - 1] * sizes[axis - 1] + 15) / 16 * 16;
        else if (axis > 0)
            stride_bytes[axis] = words[plan->stride_words[axis]] * (cuuint64_t)element_bytes;
    }
    return CK_CUDA(driver, error, cuTensorMapEncodeTiled, map, map_type(element_bytes),
                   (cuuint32_t)plan->rank, (void *)(uintptr_t)words[plan->address_word], sizes,
                   stride_bytes + 1, box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                   CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static bool launch_pass(const ck_cuda_device *cuda, const ck_pass_plan *pass, CUfunction entry,
                        uint64_t *words, ck_error *error)
{
    uint64_t cubes = words[pass->cubes_word];
    if (cubes == 0)
        return true;
    if (cubes > INT32_MAX)
        return ck_fail(error, CK_ERROR_LIMIT, "a launch may have %d cubes; this one needs %" PRIu64,
                       INT32_MAX, cubes);

    _Alignas(128) CUtensorMap maps[CK_MAX_MAPS];
    /* The driver copies as many bytes as each parameter has, which are a word's low ones. NULL ends the list,
     * so that the simulator can count it. */
    void *arguments[CK_MAX_MAPS + CK_MAX_PARAMETERS + 1];
    int count = 0;
    for (int at = 0; at < pass->map_count; at++) {
        if (!encode_map(cuda->driver, &pass->maps[at], words, &maps[at], error))
            return false;
        arguments[count++] = &maps[at];
    }
    for (int at = 0; at < pass->parameter_count; at++)
        arguments[count++] = &words[pass->parameter_words[at]];
    arguments[count] = NULL;
    return CK_CUDA(cuda->driver, error, cuLaunchKernel, entry, (unsigned)cubes, 1, 1, (unsigned)pass->units,
                   1, 1, (unsigned)pass->shared_bytes, cuda->stream, arguments, NULL);
}

bool ck_cuda_launch(ck_device *device, ck_module *module, const uint64_t *words, ck_error *error)
{
    const ck_cuda_device *cuda = ck_cuda_enter(device);
    const cuda_module *loaded = (const cuda_module *)module;
    const ck_plan *plan = loaded->plan;
    uint64_t all_words[CK_MAX_WORDS + CK_MAX_STEPS];
    memcpy(all_words, words, (size_t)plan->word_count * sizeof *words);

    bool launched = true;
    for (int number = 0; launched && number < plan->pass_count; number++) {
        ck_plan_evaluate(plan, &plan->passes[number], device->info.cores, all_words);
        launched = launch_pass(cuda, &plan->passes[number], loaded->entries[number], all_words, error);
    }
    if (cuda->driver->permit)
        cuda->driver->permit(NULL, 0);
    return launched;
}
