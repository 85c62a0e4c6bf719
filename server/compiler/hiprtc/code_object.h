/* Reads an entry's resources from the metadata of AMD's code object. */
#pragma once

#include "server/compiler/assembler_report.h"

/* The registers are a unit's vector and accumulator registers together. The spills are those of vector
 * registers; scalar ones go to lanes of a vector register, and not to memory. */
ck_pass_reader ck_code_object_read;
