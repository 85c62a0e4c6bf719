/* Rewrites of the tile IR for the CPU. Each keeps the meaning. */
#pragma once

#include "codegen/cpu/order.h"
#include "codegen/report.h"

/* Leaves no WHERE, BALLOT, OWNER or BOUND, and no SHUFFLE of a value that lacks the axis. A WHERE becomes
 *
 *     if may
 *         if must    the body, simplified with the condition true
 *         else       the body
 *
 * and each value moves into the one branch that reads it. Sets the ranges again. */
void ck_cpu_lower(ck_pass *pass, cJSON *report);

/* Leaves only the DOTs and ACCUMULATEs that are matrix products under the order, with operands of the type
 * that they sum in or that their instruction takes; the others become sums of products. The report says why.
 */
void ck_cpu_lower_dots(ck_pass *pass, const ck_cpu_order *order, cJSON *report);
