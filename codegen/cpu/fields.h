/* Recognises codes that are packed in order, from the low bits of each element up. These are all fields of 4
 * bits, for a u8 `q` and an i32 `words`:
 *
 *     q[n, k // 2] >> k % 2 * 4 & 15                   unsigned
 *     i32(q[n, k // 2]) << 28 - k % 2 * 4 >> 28        signed
 *     words[n, k // 8] >> k % 8 * 4 & 15               unsigned
 *
 * Memory is little-endian, so the element's width then makes no difference. It all needs ranges. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    CK_CPU_RUN = 32 /* places; as in prelude/cpu_runs.h */
};

typedef struct {
    const ck_node *load; /* NULL if the value is no field */
    int bits;            /* 1, 2, 4 or 8 */
    bool is_signed;
} ck_cpu_field;

/* Sees through casts that change no value. */
ck_cpu_field ck_cpu_field_of(const ck_pass *pass, const ck_node *value, int axis);

/* The same for a value of 8 bits whose fields have 8 or 4, which may also be the loaded bytes themselves. */
ck_cpu_field ck_cpu_bytes_of(const ck_pass *pass, const ck_node *value, int axis);

/* How many places along the axis share each element of a LOAD whose elements are adjacent, and whose tiles
 * start at the first place of one: a power of two, or 0 for any other load. */
int ck_cpu_places_per_element(const ck_pass *pass, const ck_node *load, int axis);

/* If the value is the remainder of a place along the axis by a power of two, up to a run, that power; else 0.
 */
int ck_cpu_period_of(const ck_pass *pass, const ck_node *value, int axis);
