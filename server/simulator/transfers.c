#include "server/simulator/transfers.h"

#include <string.h>

#include "server/simulator/primitives.h"

enum {
    CHUNK_BYTES = 16
};

/* The part of a box's row that is inside the tensor. */
typedef struct {
    uint64_t address;
    uint32_t first_byte;
    uint32_t bytes;
} row_span;

static row_span find_row(const ck_sim_transfer *transfer, uint32_t row)
{
    const ck_sim_map *map = &transfer->map;
    int64_t first = ck_max(transfer->at[0], 0);
    int64_t end = ck_min((int64_t)transfer->at[0] + map->box[0], map->sizes[0]);
    if (first >= end)
        return (row_span){0};
    uint64_t address = map->address + (uint64_t)first * map->element_bytes;
    for (int axis = 1; axis < map->rank; axis++) {
        int64_t index = (int64_t)transfer->at[axis] + row % map->box[axis];
        row /= map->box[axis];
        if (index < 0 || index >= map->sizes[axis])
            return (row_span){0};
        address += (uint64_t)index * map->stride_bytes[axis];
    }
    return (row_span){address, (uint32_t)(first - transfer->at[0]) * map->element_bytes,
                      (uint32_t)(end - first) * map->element_bytes};
}

static bool is_store(const ck_sim_transfer *transfer)
{
    return transfer->stamp.kind == CK_SIM_BULK_STORE;
}

static void check_coordinates(ck_sim_core *core, const ck_sim_transfer *transfer)
{
    const ck_sim_map *map = &transfer->map;
    if ((int64_t)transfer->at[0] * map->element_bytes % CHUNK_BYTES)
        ck_sim_fault(
            core, "misaligned: a box must start at a multiple of 16 bytes along its rows, not at element %d",
            transfer->at[0]);
    if (!is_store(transfer))
        return;
    for (int axis = 0; axis < map->rank; axis++) {
        if (transfer->at[axis] < 0)
            ck_sim_fault(core, "a store cannot start at the negative coordinate %d", transfer->at[axis]);
    }
}

static void check_rows(ck_sim_core *core, const ck_sim_transfer *transfer)
{
    for (uint32_t row = 0; row < transfer->bytes / CK_SIM_BOX_ROW_BYTES; row++) {
        row_span span = find_row(transfer, row);
        if (span.bytes)
            ck_sim_check_global_range(core, is_store(transfer) ? "store" : "load", span.address, span.bytes);
        if (is_store(transfer) && span.bytes % CHUNK_BYTES)
            ck_sim_fault(core,
                         "out of bounds: TMA stores whole runs of 16 bytes, and the tensor's rows have %lld",
                         (long long)transfer->map.sizes[0] * transfer->map.element_bytes);
    }
}

uint32_t ck_sim_transfer_issue(ck_sim_core *core, const ck_sim_access *access, const void *map,
                               uint32_t shared, const int *at, int rank)
{
    ck_sim_transfer transfer = {.stamp = access->stamp, .shared = shared, .bytes = CK_SIM_BOX_ROW_BYTES};
    memcpy(&transfer.map, map, sizeof transfer.map);
    if (transfer.map.seal != CK_SIM_MAP_SEAL)
        ck_sim_fault(core, "its tensor map was never encoded; an empty tensor has none");
    if (transfer.map.rank != rank)
        ck_sim_fault(core, "it has %d coordinates for a map of %d dimensions", rank, transfer.map.rank);
    memcpy(transfer.at, at, (size_t)rank * sizeof *at);
    for (int axis = 1; axis < rank; axis++)
        transfer.bytes *= transfer.map.box[axis];
    check_coordinates(core, &transfer);
    check_rows(core, &transfer);
    ck_sim_check_shared_range(core, shared, transfer.bytes, CK_SIM_BOX_ROW_BYTES);

    if (is_store(&transfer)) {
        ck_sim_note_read(core, access, shared, transfer.bytes);
    } else {
        ck_sim_note_write(core, access, shared, transfer.bytes);
        memset(&core->shared[shared], CK_SIM_POISON, transfer.bytes);
    }
    ck_text_append(is_store(&transfer) ? &core->stores : &core->loads, &transfer, sizeof transfer);
    core->now++;
    return transfer.bytes;
}

static void move_row(ck_sim_core *core, const ck_sim_transfer *transfer, uint32_t row)
{
    row_span span = find_row(transfer, row);
    void *global = (void *)(uintptr_t)span.address;
    uint32_t shared = transfer->shared + row * CK_SIM_BOX_ROW_BYTES;
    uint8_t plain[CK_SIM_BOX_ROW_BYTES] = {0};
    if (span.bytes && !is_store(transfer))
        memcpy(&plain[span.first_byte], global, span.bytes);
    for (uint32_t byte = 0; byte < sizeof plain; byte += CHUNK_BYTES) {
        uint8_t *swizzled = &core->shared[ck_sim_swizzle(shared + byte)];
        if (is_store(transfer))
            memcpy(&plain[byte], swizzled, CHUNK_BYTES);
        else
            memcpy(swizzled, &plain[byte], CHUNK_BYTES);
    }
    if (span.bytes && is_store(transfer))
        memcpy(global, &plain[span.first_byte], span.bytes);
}

uint64_t ck_sim_transfers_finish(ck_sim_core *core, ck_text *list, int agent, int pending)
{
    ck_sim_transfer *transfers = (ck_sim_transfer *)list->data;
    size_t count = list->length / sizeof *transfers;
    int due = -pending;
    for (size_t at = 0; at < count; at++)
        due += transfers[at].stamp.agent == agent;

    uint64_t time = 0;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++) {
        if (transfers[at].stamp.agent != agent || due-- <= 0) {
            transfers[kept++] = transfers[at];
            continue;
        }
        for (uint32_t row = 0; row < transfers[at].bytes / CK_SIM_BOX_ROW_BYTES; row++)
            move_row(core, &transfers[at], row);
        time = transfers[at].stamp.time + 1;
    }
    list->length = kept * sizeof *transfers;
    return time;
}

void ck_sim_bulk_store(int line, const void *map, unsigned from, const int *at, int rank)
{
    ck_sim_core *core = ck_sim_enter("bulk_store", line);
    ck_sim_unit *unit = core->unit;
    if (unit->store_agent_time != core->start_time) {
        unit->store_agent = ck_sim_agent_create(core);
        unit->store_agent_time = core->start_time;
    }
    ck_sim_access access = ck_sim_access_make(core, CK_SIM_BULK_STORE, unit->store_agent);
    ck_sim_transfer_issue(core, &access, map, from, at, rank);
}

void ck_sim_bulk_store_wait(int line, int pending)
{
    ck_sim_core *core = ck_sim_enter("bulk_store_wait", line);
    if (core->unit->store_agent_time != core->start_time)
        return;
    int agent = core->unit->store_agent;
    ck_sim_clock_raise(&core->planes[ck_sim_plane_number(core)].known, agent,
                       ck_sim_transfers_finish(core, &core->stores, agent, pending));
}
