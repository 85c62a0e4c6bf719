/* TMA: boxes moved between a tensor and swizzled shared memory. */
#pragma once

#include "server/simulator/races.h"

enum {
    CK_SIM_MAP_RANK = 5,
    CK_SIM_MAP_SEAL = 0x54d4a9e1,
    CK_SIM_BOX_ROW_BYTES = 128,
};

/* What the simulator keeps in a CUtensorMap. */
typedef struct {
    uint32_t seal;
    uint16_t rank;
    uint16_t element_bytes;
    uint64_t address;
    int64_t sizes[CK_SIM_MAP_RANK];
    uint64_t stride_bytes[CK_SIM_MAP_RANK];
    uint32_t box[CK_SIM_MAP_RANK];
} ck_sim_map;

typedef struct {
    ck_sim_map map;
    ck_sim_stamp stamp; /* its kind tells a load from a store */
    int32_t at[CK_SIM_MAP_RANK];
    uint32_t shared;
    uint32_t bytes;
} ck_sim_transfer;

/* Checks a load or a store, and puts it in flight. Gives the bytes of its box. */
uint32_t ck_sim_transfer_issue(ck_sim_core *core, const ck_sim_access *access, const void *map,
                               uint32_t shared, const int *at, int rank);

/* Moves the data of an agent's transfers in a list, all but the latest `pending`. Gives the time just after
 * the issue of the last that it moved, or 0. */
uint64_t ck_sim_transfers_finish(ck_sim_core *core, ck_text *list, int agent, int pending);
