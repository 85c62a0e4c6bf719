/* The method `load`, which hands a kernel's binary and plan to a client that launches it in its own process.
 *
 * The client has bound the call already, but the checker trusts facts, so the daemon binds it again. */
#include <stdio.h>
#include <string.h>

#include "protocol/number.h"
#include "server/methods/invocation.h"
#include "server/methods/methods.h"
#include "server/methods/params.h"

enum {
    MOST_CORES = 1 << 16
};

/* Plans and words are laid out by the generator's sources, so no other build can read them. */
static bool check_generator(const cJSON *params, ck_error *error)
{
    const char *generator = ck_param(params, "generator")->valuestring;
    return strcmp(generator, ck_generator_digest) == 0 ||
           ck_fail_at(error, CK_ERROR_UNSUPPORTED, (ck_location){.pointer = "/generator"},
                      "the client and the daemon are different builds, so they may lay a launch plan out "
                      "differently: the client's generator is %.12s, and this daemon's is %.12s, of "
                      "version " CK_VERSION "; restart the daemon from the client's package, or name such a "
                      "daemon in CUBEK_SOCKET",
                      generator, ck_generator_digest);
}

static bool read_device(const cJSON *params, ck_listed_device *device, ck_error *error)
{
    int64_t cores = 0;
    if (!ck_params_count(params, "cores", &cores, error))
        return false;
    if (cores > MOST_CORES)
        return ck_refuse_param(error, "/cores", "a device may have %d cores", MOST_CORES);
    device->target = ck_invocation_find_target(ck_param(params, "target")->valuestring, error);
    if (!device->target)
        return false;
    ck_device_info *info = &device->info;
    bool is_simulated = cJSON_IsTrue(ck_param(params, "simulated"));
    if (is_simulated && device->target->family == CK_FAMILY_CPU)
        return ck_refuse_param(error, "/simulated", "only a GPU can be simulated");
    snprintf(info->name, sizeof info->name, "%s", ck_param(params, "model")->valuestring);
    snprintf(info->target, sizeof info->target, "%s", device->target->name);
    info->toolchain = is_simulated ? CK_TOOLCHAIN_SIMULATOR : ck_toolchain_of(device->target);
    info->cores = (int)cores;
    return true;
}

static bool check_storages(const cJSON *storages, ck_error *error)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, storages) {
        int64_t number = 0;
        if (!ck_json_integer(member, &number) || number < 1 || number > CK_MAX_TENSORS)
            return ck_refuse_param(error, "/storages", "a storage is a number from 1 to %d", CK_MAX_TENSORS);
    }
    return true;
}

static void write_bytes(ck_text *text, const char *key, const void *data, size_t bytes)
{
    ck_text_format(text, ",\"%s\":", key);
    ck_base64_write_json(text, data, bytes);
}

static bool write_result(ck_request *request, ck_error *error)
{
    (void)error;
    const ck_invocation *invocation = request->invocation;
    const ck_artifact *artifact = &invocation->kernel->artifact;
    ck_text *text = &request->result;
    write_bytes(text, "facts", invocation->binding.facts.data, invocation->binding.facts.bytes);
    write_bytes(text, "plan", artifact->plan, ck_plan_bytes(artifact->plan));
    if (artifact->scratch)
        write_bytes(text, "scratch_plan", artifact->scratch, sizeof *artifact->scratch);
    write_bytes(text, "binary", artifact->binary.data, artifact->binary.bytes);
    ck_text_format(text, ",\"report\":%s}", artifact->report);
    return true;
}

static bool answer(ck_request *request, ck_error *error)
{
    (void)error;
    const ck_invocation *invocation = request->invocation;
    const ck_user *user = request->client->user;
    bool has_tunings = user->tunings.count > 0 || user->released_tunings.count > 0;
    ck_text_format(&request->result, "{\"key\":\"%s\",\"cache\":\"%s\",\"has_tunings\":%s",
                   invocation->kernel->key.hex, invocation->origin, has_tunings ? "true" : "false");
    return ck_request_compute(request, true, write_result, NULL);
}

static bool begin_load(ck_request *request, ck_error *error)
{
    const cJSON *params = request->params;
    ck_outside_launch *outside = CK_NEW(&request->arena, ck_outside_launch);
    outside->storages = ck_param(params, "storages");
    outside->lacks_spare_memory = cJSON_IsFalse(ck_param(params, "prepasses"));
    return check_generator(params, error) && read_device(params, &outside->device, error) &&
           check_storages(outside->storages, error) && ck_invocation_begin_outside(request, outside, answer);
}

const ck_method ck_method_load = {
    .name = "load",
    .begin = begin_load,
    .fields = CK_FIELDS(CK_REQUIRED("kernel", cJSON_String | cJSON_Object), CK_BINDING_OPTIONS,
                        CK_REQUIRED("generator", cJSON_String), CK_REQUIRED("target", cJSON_String),
                        CK_REQUIRED("model", cJSON_String), CK_REQUIRED("cores", cJSON_Number),
                        CK_OPTIONAL("simulated", CK_JSON_BOOL), CK_OPTIONAL("storages", cJSON_Object),
                        CK_OPTIONAL("prepasses", CK_JSON_BOOL)),
};
