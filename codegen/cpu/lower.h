/* Rewrites of the tile IR for the CPU. Each keeps the meaning. */
#pragma once

#include <cJSON.h>

#include "codegen/cpu/order.h"

/* Leaves no WHERE, BALLOT, OWNER or BOUND, and no SHUFFLE of a value that lacks the axis. A WHERE becomes
 *
 *     if may
 *         if must    the body, simplified with the condition true
 *         else       the body
 *
 * and each value moves into the one branch that reads it. Sets the ranges again. Gives the number of bodies
 * that got an unmasked copy. */
int ck_cpu_lower(ck_pass *pass);

/* Leaves only the DOTs and ACCUMULATEs that are matrix products under the order, with operands of the type
 * that they sum in; the others become sums of products. Adds to `declined` why. */
void ck_cpu_lower_dots(ck_pass *pass, const ck_cpu_order *order, cJSON *declined);
