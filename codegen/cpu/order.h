/* One order of the tile axes decides every layout and loop of a pass. A tile is stored with the last of its
 * axes innermost, and that axis is the one that its loops turn into vectors. So whatever a loop reads from
 * the workspace either lacks the loop's vector axis or is contiguous along it.
 *
 * For attention the cheapest order ends in the queries, i:
 *
 *     s[j][i]   += k[j, d] * q[d][i]      q is transposed once, and k is read where it lies
 *     top[i]     = max over j of s[j][i]  no step across lanes
 *     acc[e][i] += v[j, e] * p[j][i]      v is read where it lies */
#pragma once

#include "codegen/ir/ir.h"
#include "codegen/processor.h"

enum {
    CK_CPU_ROW_MULTIPLE = 16,   /* the most lanes that a vector has */
    CK_CPU_SUPPOSED_TRIPS = 16, /* of a loop, whose extent is seldom known */
    CK_CPU_FEW_ROWS = 8,        /* up to here, packing a product's large operand costs more than it saves */
    CK_CPU_MOST_THIN_COLUMNS = 4,
    CK_CPU_NO_AXIS = -1,
};

typedef struct {
    int8_t axes[CK_MAX_AXES]; /* all of them, outermost first */
} ck_cpu_order;

typedef enum {
    CK_CPU_BLOCKED,          /* see prelude/cpu_dot.h */
    CK_CPU_THIN_ALONG_STEPS, /* see thin.c; a may have no row */
    CK_CPU_THIN_ALONG_COLUMNS,
    CK_CPU_SLIDING, /* see slides.c; a has the columns too */
} ck_cpu_form;

/* A DOT or ACCUMULATE as c[row, column] += a[row, step] * b[step, column], in loops over its other axes. */
typedef struct {
    const char *why_not; /* NULL when it is one */
    ck_cpu_form form;
    ck_node *a;
    ck_node *b;
    int row;
    int column;
    int step;
    const ck_dot_instruction *instruction; /* NULL if its operands are to have the type of its sums */
    int block_rows;                        /* of a thin one */
    int block_columns;
} ck_cpu_product;

/* Needs ranges. */
ck_cpu_order ck_cpu_order_choose(const ck_pass *pass);

/* CK_CPU_NO_AXIS for none. */
int ck_cpu_innermost(const ck_cpu_order *order, ck_axes axes);

ck_cpu_product ck_cpu_product_of(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node);

/* Those of a value, or of the variable that a statement sets. */
ck_axes ck_cpu_target_axes(const ck_node *node);
ck_dtype ck_cpu_target_type(const ck_node *node);

/* All that a node's loops run over. */
ck_axes ck_cpu_loop_axes(const ck_node *node);

/* The most places that a tile of the axis has within the axis's end. */
int64_t ck_cpu_places(const ck_pass *pass, int axis);

/* The product of those. */
double ck_cpu_elements(const ck_pass *pass, ck_axes axes);

/* The one with the most places; CK_CPU_NO_AXIS for none. */
int ck_cpu_longest_axis(const ck_pass *pass, ck_axes axes);

/* Whether a LOAD, STORE or SHUFFLE touches adjacent elements (or just one) along the axis. For a SHUFFLE this
 * supposes that the shuffled axis is its source's innermost. */
bool ck_cpu_is_contiguous(const ck_node *access, int axis);

/* For a LOAD that takes adjacent elements several times each along the axis, as `packed[n, k // 2]` does, the
 * dimension that they lie along. Else -1. */
int ck_cpu_stretched_dimension(const ck_node *access, int axis);

/* Whether each element of a LOAD or STORE has an address by strides alone, and needs no test of its own. */
bool ck_cpu_is_strided(const ck_pass *pass, const ck_node *access);

/* For a LOAD or STORE that is best done as a transpose, the axis along which its tensor is contiguous. It is
 * in transposes.c. */
int ck_cpu_transposed_axis(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node);

/* Rough cycles for one vector of an elementwise node or an access along the axis, without its operands. */
int ck_cpu_vector_cycles(const ck_node *node, int axis);

/* Rough cycles for running the node once, without its operands. */
double ck_cpu_cycles(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node);
