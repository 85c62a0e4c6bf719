/* Filters read their input in place. In
 *
 *     y[row, column, f] = dot(x[row + r, column + s, c], w[f, c, r, s], over=(c, r, s))
 *
 * the tile of x is put over halos (passes/halo.h), so each element is loaded once, with its padding. The dot
 * then reads that small tile through *windows*: shuffles whose places rise evenly and stay inside. A window
 * is only an address. It is never kept unless a product has its columns there, and one can be read through
 * another. */
#pragma once

#include "codegen/cpu/order.h"
#include "codegen/report.h"

enum {
    /* A window's spare lanes may lie this far past the workspace's last tile. */
    CK_CPU_WINDOW_SLACK_BYTES = 2 * CK_CPU_ROW_MULTIPLE * 8
};

/* Puts the operands of dots over halos. Needs ranges, and keeps them. */
void ck_cpu_find_windows(ck_pass *pass, cJSON *report);

bool ck_cpu_is_window(const ck_pass *pass, const ck_node *node);

/* The value whose tile a SHUFFLE reads: its operand, or what lies behind the windows that it reads through.
 */
const ck_node *ck_cpu_shuffled_value(const ck_pass *pass, const ck_node *shuffle);

/* Whether a dot finds its left operand's elements by tables of offsets into a halo. */
bool ck_cpu_reads_a_window(const ck_pass *pass, const ck_node *dot, const ck_cpu_product *product);

/* Whether such tables can also lead into the tensor of a left operand that is a LOAD. It is in tables.c. */
bool ck_cpu_may_read_a_box(const ck_pass *pass, const ck_node *dot, const ck_cpu_product *product);

/* Whether the dot can slide, if its columns come innermost. This and the next are in slides.c. */
bool ck_cpu_find_sliding(const ck_pass *pass, const ck_node *dot, ck_cpu_product *product);
/* The LOAD that a sliding product reads in place of its left operand; NULL if it could not. */
const ck_node *ck_cpu_sliding_load(const ck_node *operand);

/* Rough cycles for the node's loads from the windows among its operands. */
double ck_cpu_cycles_for_windows(const ck_pass *pass, const ck_cpu_order *order, const ck_node *node);
