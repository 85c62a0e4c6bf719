#include "codegen/bind/outline.h"

#include "codegen/bind/facts.h"

enum {
    LEAST_SPLIT_PRODUCT = 1024, /* places of the summed axis */
    LEAST_SPLIT_WORK = 1 << 16, /* elements that one cube would read */
    LEAST_SPLIT_ROW = 1 << 15,
    LONGEST_SHARED_ROW = 2048, /* that shares its cube with others */
    USUAL_COLUMNS = 64,
    CPU_COLUMNS = 2048,
};

/* By the elements of the result, as the library's matmul picks its tiles. */
static uint8_t fill_of_product(bool is_cpu, const ck_pass_outline *outline)
{
    static const double gpu_steps[] = {1 << 19, 96 << 14, 96 << 15};
    static const double cpu_steps[] = {1 << 16, (1 << 20) - 1, (1 << 22) - 1};
    const double *steps = is_cpu ? cpu_steps : gpu_steps;
    double points = outline->points;
    /* The tiles of a softmax do not depend on it, so it has fewer cases to compile. */
    if (outline->has_exp)
        return points > steps[0] ? CK_FULLEST : 0;
    return (uint8_t)((points > steps[0]) + (points > steps[1]) + (points > steps[2]));
}

/* A cube takes one long row, or many columns. A scan that is split reads its input twice, so it waits
 * until the device is emptier. */
static bool fills_device(bool is_cpu, const ck_pass_outline *outline)
{
    double cubes = outline->points / (outline->has_rows ? 1 : is_cpu ? CPU_COLUMNS : USUAL_COLUMNS);
    return cubes >= (is_cpu ? 16 : 256) >> (outline->has_scan ? 1 + is_cpu : 0);
}

ck_pass_size ck_weigh_outline(const ck_target *target, const ck_pass_outline *outline)
{
    bool is_cpu = target->family == CK_FAMILY_CPU;
    int64_t longest = outline->longest_reduced;
    ck_pass_size size = {.is_cut = true, .is_populated = outline->is_populated};
    if (outline->has_dot) {
        size.fill = fill_of_product(is_cpu, outline);
        size.may_split = size.fill == 0 && longest >= LEAST_SPLIT_PRODUCT;
        return size;
    }
    if (longest <= CK_MOST_EXACT_EXTENT)
        return size;
    double work = (double)longest * (outline->points < USUAL_COLUMNS ? outline->points : USUAL_COLUMNS);
    bool is_long = outline->has_rows ? longest >= LEAST_SPLIT_ROW
                                     : longest >= LEAST_SPLIT_PRODUCT && work >= LEAST_SPLIT_WORK;
    bool is_filled = fills_device(is_cpu, outline);
    size.has_lone_rows = outline->has_rows && (!is_filled || longest > LONGEST_SHARED_ROW);
    size.may_split = !is_filled && is_long;
    return size;
}
