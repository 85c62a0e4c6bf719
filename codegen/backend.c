#include "codegen/backend.h"

bool ck_refuse_tiles(const ck_pass *pass, ck_generated *generated, const char *needs, ck_error *error)
{
    generated->does_not_fit = true;
    const ck_axis *longest = NULL;
    for (const ck_axis *axis = pass->axes; axis < pass->axes + pass->axis_count; axis++) {
        if (axis->role != CK_AXIS_UNUSED && (!longest || axis->tile > longest->tile))
            longest = axis;
    }
    if (!longest)
        return ck_fail_at(error, CK_ERROR_LIMIT, pass->location, CK_TILES_DO_NOT_FIT ": %s", needs);
    /* A tile's size is the schedule's mistake, but a whole axis is as long as the arguments make it. */
    bool is_whole = longest->role == CK_AXIS_WHOLE;
    return ck_fail_at(error, is_whole ? CK_ERROR_LIMIT : CK_ERROR_INVALID_KERNEL, pass->location,
                      CK_TILES_DO_NOT_FIT ": %s; %s '%s' (%lld)", needs,
                      is_whole ? "loop over the whole axis" : "try a smaller tile of", longest->name,
                      (long long)longest->tile);
}
