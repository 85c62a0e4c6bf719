/* PTX's canonical layouts for the 128-byte swizzle. Before the swizzle, which acts on address bits,
 *
 *   K-major:  byte b of row p is at        start + p / 8 * stride + p % 8 * 128 + b
 *   MN-major: element p of row k is at     start + k / 8 * stride + k % 8 * 128 + p / 64 * leading + p % 64 *
 * 2
 */
#include "server/simulator/panels.h"

#include <inttypes.h>

enum {
    CHUNK_BYTES = 16,
    ROW_BYTES = 128,
    PATTERN_BYTES = 1024,
    PANEL_ELEMENTS = 64,
};

static const uint64_t FIELD_BITS = 0x00003fff3fff3fff;
static const uint64_t SWIZZLE_128 = UINT64_C(1) << 62;

typedef struct {
    uint32_t start;
    uint32_t leading;
    uint32_t stride;
} layout;

static layout decode_descriptor(ck_sim_core *core, const ck_sim_operand *operand)
{
    uint64_t bits = operand->descriptor;
    if ((bits & ~FIELD_BITS) != SWIZZLE_128)
        ck_sim_fault(core, "the descriptor %#" PRIx64 " is not a plain one with the 128-byte swizzle", bits);
    layout panel = {(bits & 0x3fff) << 4, (bits >> 16 & 0x3fff) << 4, (bits >> 32 & 0x3fff) << 4};

    uint32_t row_bytes =
        operand->rows_are_k ? 2 * ck_min(operand->extent, PANEL_ELEMENTS) : CK_SIM_DEPTH_BYTES;
    if (panel.start % PATTERN_BYTES + row_bytes > ROW_BYTES)
        ck_sim_fault(core,
                     "misaligned: an operand at shared byte %d must keep its %u bytes in the first row of a "
                     "%d-byte swizzle pattern",
                     (int)panel.start - CK_SIM_SHARED_BASE, row_bytes, PATTERN_BYTES);
    bool has_panels = operand->rows_are_k && operand->extent > PANEL_ELEMENTS;
    if (panel.stride % PATTERN_BYTES || (has_panels && panel.leading % PATTERN_BYTES))
        ck_sim_fault(core,
                     "misaligned: a descriptor's offsets, %u and %u bytes, must keep to the %d-byte pattern",
                     panel.leading, panel.stride, PATTERN_BYTES);
    return panel;
}

static inline const uint8_t *read_chunk(ck_sim_core *core, const ck_sim_access *access,
                                        uint32_t plain_address)
{
    uint32_t address = ck_sim_swizzle(plain_address);
    ck_sim_check_shared_range(core, address, CHUNK_BYTES, CHUNK_BYTES);
    ck_sim_note_read(core, access, address, CHUNK_BYTES);
    return &core->shared[address];
}

void ck_sim_operand_read(ck_sim_core *core, const ck_sim_access *access, const ck_sim_format *format,
                         const ck_sim_operand *operand)
{
    layout panel = decode_descriptor(core, operand);
    int rows = operand->rows_are_k ? format->depth : operand->extent;
    int row_elements = operand->rows_are_k ? operand->extent : format->depth;
    int row_stride = operand->rows_are_k ? operand->k_stride : operand->place_stride;
    int element_stride = operand->rows_are_k ? operand->place_stride : operand->k_stride;
    int chunk_elements = CHUNK_BYTES / format->element_bytes;
    for (int row = 0; row < rows; row++) {
        uint32_t row_address = panel.start + row / 8 * panel.stride + row % 8 * ROW_BYTES;
        for (int element = 0; element < row_elements; element += chunk_elements) {
            uint32_t byte = element * format->element_bytes;
            const uint8_t *chunk =
                read_chunk(core, access, row_address + byte / ROW_BYTES * panel.leading + byte % ROW_BYTES);
            ck_sim_decode(format, chunk, CHUNK_BYTES,
                          &operand->values[row * row_stride + element * element_stride], element_stride);
        }
    }
}
