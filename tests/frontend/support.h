/* Rows here say only how they differ from this request, which copies x to y:
 *
 *     {"kernel": {"inputs": {"x": "f32[M, N]"}, "outputs": {"y": "f32[M, N]"}, "axes": {"m": "M", "n": "N"},
 *                 "grid": ["m"], "tile": {"m": 2}, "body": ["y[m, n] = x[m, n]"]}}
 *
 * A key of the kernel is replaced whole, and null removes it. A library name or a `use` stands as it is. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#include "codegen/ir/validate.h"
#include "protocol/json.h"

#define KERNEL(...) "{\"kernel\": {" #__VA_ARGS__ "}}"
#define BODY(...) "{\"kernel\": {\"body\": [" #__VA_ARGS__ "]}}"
#define REQUEST(...) "{" #__VA_ARGS__ "}"

/* The tensors of a row that names none. */
#define USUAL_TENSORS "x=f32[2,3]:data(1,2,3,4,5,6)"

static inline cJSON *parse_json(const char *text)
{
    ck_error error = {0};
    cJSON *json = ck_json_parse(text, strlen(text), NULL, &error);
    if (!json)
        fail_msg("the test's JSON is wrong at column %d: %s", error.column, error.message);
    return json;
}

static inline void fill_in_kernel(cJSON *kernel)
{
    cJSON *usual = parse_json(CK_JSON({"inputs": {"x": "f32[M, N]"}, "outputs": {"y": "f32[M, N]"},
                                       "axes": {"m": "M", "n": "N"}, "grid": ["m"], "tile": {"m": 2},
                                       "body": ["y[m, n] = x[m, n]"]}));
    bool has_passes = ck_json_get(kernel, "passes") != NULL;
    for (const cJSON *member = usual->child; member; member = member->next) {
        const cJSON *own = ck_json_get(kernel, member->string);
        if (cJSON_IsNull(own))
            cJSON_DeleteItemFromObjectCaseSensitive(kernel, member->string);
        else if (!own && !(has_passes && cJSON_IsArray(member)))
            cJSON_AddItemToObject(kernel, member->string, cJSON_Duplicate(member, true));
    }
    cJSON_Delete(usual);
}

/* The whole params of a row. */
static inline const char *whole_request(ck_arena *arena, const char *changes)
{
    cJSON *params = parse_json(changes);
    cJSON *kernel = cJSON_GetObjectItemCaseSensitive(params, "kernel");
    if (!kernel)
        kernel = cJSON_AddObjectToObject(params, "kernel");
    if (cJSON_IsObject(kernel) && !ck_json_get(kernel, "use"))
        fill_in_kernel(kernel);
    CK_AUTO(ck_text) text = {0};
    ck_json_write(&text, params);
    cJSON_Delete(params);
    return ck_arena_copy(arena, text.data, text.length);
}

static inline bool bind_row(ck_trial *trial, const char *target, const char *changes, const char *tensors)
{
    return ck_trial_bind_shapes(trial, target, whole_request(&trial->arena, changes),
                                tensors ? tensors : USUAL_TENSORS);
}

/* Checks every schedule of every pass, and validates the IR. */
static inline bool check_all(ck_trial *trial)
{
    for (int number = 0; number < ck_instance_pass_count(&trial->instance); number++) {
        for (int schedule = 0; schedule < ck_instance_schedule_count(&trial->instance, number); schedule++) {
            CK_AUTO(ck_arena) arena = {0};
            const ck_pass *pass = ck_check(&arena, &trial->instance, number, schedule, &trial->error);
            if (!pass || !ck_pass_validate(pass, "the checker", &trial->error))
                return false;
        }
    }
    return true;
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}
