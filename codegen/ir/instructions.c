#include "codegen/ir/instructions.h"

bool ck_instruction_suits(const ck_pass *pass, const ck_matrix_instruction *row, const ck_node *dot,
                          ck_node *const *operands)
{
    return ck_instruction_takes(row, operands[0]->type, operands[1]->type) &&
           row->precision <= dot->precision && ck_target_allows(pass->target, row->form->fast_path);
}

const ck_matrix_instruction *ck_instruction_for(const ck_pass *pass, const ck_node *dot)
{
    CK_EACH_INSTRUCTION (row, pass->target) {
        if (ck_instruction_suits(pass, row, dot, dot->operands))
            return row;
    }
    return NULL;
}
