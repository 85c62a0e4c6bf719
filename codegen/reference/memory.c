/* Loads and stores. */
#include "codegen/reference/machine.h"

#include <stdlib.h>
#include <string.h>
#include <threads.h>

static int64_t dimension_offset(const ck_machine *machine, const ck_dimension *dimension, int64_t index)
{
    int64_t offset = 0;
    for (int at = dimension->piece_count - 1; at >= 0; at--) {
        const ck_piece *piece = &dimension->pieces[at];
        int64_t place = index;
        if (at > 0) {
            place = index % (int64_t)machine->words[piece->size_word];
            index /= (int64_t)machine->words[piece->size_word];
        }
        offset += place * (int64_t)machine->words[piece->stride_word];
    }
    return offset;
}

static const ck_scalar *dimension_offsets(ck_machine *machine, const ck_node *node, int number)
{
    const ck_dimension *dimension = &node->tensor->dimensions[number];
    ck_scalar limit = ck_machine_launch_value(machine, dimension->size);
    ck_reference_tile indices = ck_machine_tile(machine, node->operands[number]);
    ck_scalar *offsets = ck_machine_temporary(machine, indices.axes);
    int64_t count = ck_machine_elements(machine, indices.axes);
    for (int64_t at = 0; at < count; at++) {
        int64_t index = indices.elements[at].integer;
        bool is_inside = index >= 0 && index < limit.integer;
        offsets[at].integer = is_inside ? dimension_offset(machine, dimension, index) : CK_OFFSET_OUTSIDE;
    }
    return ck_machine_arranged(machine, (ck_reference_tile){offsets, indices.axes},
                               (ck_axis_order){.inner = node->axes});
}

/* Where each element of an access lies, in elements from the tensor's address. */
static void find_offsets(ck_machine *machine, const ck_node *node, ck_scalar *offsets)
{
    int64_t count = ck_machine_elements(machine, node->axes);
    memset(offsets, 0, sizeof *offsets * (size_t)count);
    int taken = machine->temporaries_taken;
    for (int number = 0; number < node->tensor->rank; number++) {
        const ck_scalar *terms = dimension_offsets(machine, node, number);
        for (int64_t at = 0; at < count; at++) {
            bool is_outside =
                offsets[at].integer == CK_OFFSET_OUTSIDE || terms[at].integer == CK_OFFSET_OUTSIDE;
            offsets[at].integer = is_outside ? CK_OFFSET_OUTSIDE : offsets[at].integer + terms[at].integer;
        }
        machine->temporaries_taken = taken;
    }
}

const ck_scalar *ck_machine_offsets(ck_machine *machine, const ck_node *access)
{
    ck_scalar *offsets = ck_machine_temporary(machine, access->axes);
    find_offsets(machine, access, offsets);
    return offsets;
}

static unsigned char *address_of(const ck_machine *machine, const ck_tensor *tensor, int64_t offset)
{
    uint64_t address = machine->words[tensor->address_word];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a launch's words hold addresses */
    return (unsigned char *)(uintptr_t)(address + (uint64_t)offset * (uint64_t)ck_dtypes[tensor->type].bytes);
}

/* Decoding a 16-bit float takes longer than all that a dot then does with it. */
static float f16_values[UINT16_MAX + 1];
static float bf16_values[UINT16_MAX + 1];

static void fill_tables(void)
{
    for (uint64_t bits = 0; bits <= UINT16_MAX; bits++) {
        f16_values[bits] = (float)ck_scalar_decode(CK_F16, bits).real;
        bf16_values[bits] = (float)ck_scalar_decode(CK_BF16, bits).real;
    }
}

static const float *table_for(ck_dtype type)
{
    static once_flag once = ONCE_FLAG_INIT;
    if (type != CK_F16 && type != CK_BF16)
        return NULL;
    call_once(&once, fill_tables);
    return type == CK_F16 ? f16_values : bf16_values;
}

void ck_machine_load(ck_machine *machine, const ck_node *node, ck_scalar *result)
{
    find_offsets(machine, node, result);
    const ck_tensor *tensor = node->tensor;
    const float *table = table_for(tensor->type);
    int64_t count = ck_machine_elements(machine, node->axes);
    for (int64_t at = 0; at < count; at++) {
        if (result[at].integer == CK_OFFSET_OUTSIDE) {
            result[at] = (ck_scalar){0};
            continue;
        }
        const unsigned char *address = address_of(machine, tensor, result[at].integer);
        if (table)
            result[at].real = table[address[0] | address[1] << 8];
        else
            result[at] = ck_scalar_load(tensor->type, address);
    }
}

typedef struct {
    int64_t offset;
    double value;
} addition;

static int compare_additions(const void *one, const void *other)
{
    int64_t offsets[] = {((const addition *)one)->offset, ((const addition *)other)->offset};
    return (offsets[0] > offsets[1]) - (offsets[0] < offsets[1]);
}

static void add_and_round_once(const ck_machine *machine, const ck_node *node, const ck_scalar *offsets,
                               const ck_scalar *values, const ck_scalar *kept)
{
    CK_AUTO(ck_arena) scratch = {0};
    int64_t count = 0;
    addition *additions = CK_NEW_ARRAY(&scratch, addition, ck_machine_elements(machine, node->axes));
    for (int64_t at = ck_machine_elements(machine, node->axes); at-- > 0;) {
        if (offsets[at].integer != CK_OFFSET_OUTSIDE && (!kept || kept[at].integer))
            additions[count++] = (addition){offsets[at].integer, values[at].real};
    }
    qsort(additions, (size_t)count, sizeof *additions, compare_additions);
    for (int64_t at = 0; at < count;) {
        int64_t offset = additions[at].offset;
        unsigned char *address = address_of(machine, node->tensor, offset);
        ck_scalar sum = ck_scalar_load(node->type, address);
        for (; at < count && additions[at].offset == offset; at++)
            sum.real += additions[at].value;
        ck_scalar_store(node->type, address, sum);
    }
}

void ck_machine_store(ck_machine *machine, const ck_node *node)
{
    const ck_tensor *tensor = node->tensor;
    const ck_scalar *offsets = ck_machine_offsets(machine, node);
    const ck_scalar *values = ck_machine_spread(machine, node->operands[tensor->rank], node->axes);
    const ck_scalar *kept = ck_machine_spread(machine, node->mask, node->axes);
    if (node->rounds_once) {
        add_and_round_once(machine, node, offsets, values, kept);
        return;
    }
    int64_t count = ck_machine_elements(machine, node->axes);
    for (int64_t at = 0; at < count; at++) {
        if (offsets[at].integer == CK_OFFSET_OUTSIDE || (kept && !kept[at].integer))
            continue;
        unsigned char *address = address_of(machine, tensor, offsets[at].integer);
        ck_scalar value = values[at];
        if (node->variable)
            machine->variables[node->variable->id][at] = ck_scalar_load(tensor->type, address);
        if (node->op == CK_OP_ATOMIC)
            value = ck_reference_combine(node->combine, tensor->type, ck_scalar_load(tensor->type, address),
                                         value);
        ck_scalar_store(tensor->type, address, value);
    }
}
