/* The arithmetic of integer ranges, one node at a time. ck_pass_ranges applies it to a whole pass. */
#pragma once

#include "codegen/ir/ir.h"

ck_range ck_range_of_type(ck_dtype type);

/* The node's range, cut to its type's. */
ck_range ck_range_of(const ck_node *node);

/* Whether the type has every value of the range. */
bool ck_range_fits(ck_range range, ck_dtype type);

/* What an elementwise node would give for its operands' ranges if integers had no limit. False when that is
 * unknown or does not fit its type; so true also proves that it does not wrap. */
bool ck_range_of_map(const ck_node *node, ck_range *range);

/* Whether an integer or bool CAST gives its operand's value, whatever that is. */
bool ck_cast_keeps_value(const ck_node *cast);

/* The value behind any number of such casts. */
const ck_node *ck_without_casts(const ck_node *node);
