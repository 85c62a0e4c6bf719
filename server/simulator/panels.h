/* Reads a wgmma operand from shared memory through its descriptor. */
#pragma once

#include "server/simulator/matrices.h"
#include "server/simulator/races.h"

typedef struct {
    uint64_t descriptor;
    bool rows_are_k;
    int extent; /* along m or n */
    /* Element (place, k) goes to values[place * place_stride + k * k_stride]. */
    float *values;
    int place_stride;
    int k_stride;
} ck_sim_operand;

void ck_sim_operand_read(ck_sim_core *core, const ck_sim_access *access, const ck_sim_format *format,
                         const ck_sim_operand *operand);
