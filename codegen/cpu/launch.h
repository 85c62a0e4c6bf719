/* What the CPU back end and the CPU device agree on, beyond codegen/plan.h. */
#pragma once

enum {
    /* This parameter of every pass is a guess at the cycles that all its cubes take. Only the device reads
     * it. */
    CK_CPU_CYCLES_PARAMETER = 0
};
