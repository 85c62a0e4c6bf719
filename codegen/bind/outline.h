/* From the rough size of a pass's work to the few facts by which it is cut up. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    double points; /* along the axes that nothing reduces */
    int64_t longest_reduced;
    bool has_dot;
    bool has_exp;
    bool has_scan;
    bool has_rows; /* what it reduces lies along rows of memory */
    bool is_populated;
} ck_pass_outline;

ck_pass_size ck_weigh_outline(const ck_target *target, const ck_pass_outline *outline);
