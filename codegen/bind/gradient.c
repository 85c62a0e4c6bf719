/* Which of a gradient's tensors a call has. */
#include "codegen/bind/binder.h"

static bool is_present(const ck_binder *binder, const ck_symbol *symbol)
{
    return symbol->kind != CK_SYMBOL_TENSOR || binder->evaluator.present_tensors >> symbol->number & 1;
}

static void make_present(ck_binder *binder, const ck_symbol *tensor)
{
    binder->evaluator.present_tensors |= UINT64_C(1) << tensor->number;
}

static bool choose(ck_binder *binder, const ck_declared_tensor *tensor)
{
    const char *name = tensor->like->name;
    bool is_seed = tensor->part == CK_PART_SEED;
    bool is_wanted = tensor->is_named || is_present(binder, tensor->symbol);
    if (is_seed && !is_wanted)
        return true;
    if (!is_seed && !is_present(binder, tensor->like))
        return !is_wanted || ck_refuse_argument(binder, "args", NULL,
                                                "'%s' is not given, so it can have no gradient", name);
    ck_dtype type = CK_BOOL;
    if (!ck_evaluate_type(&binder->evaluator, tensor->type, &type))
        return false;
    if (!ck_is_float(type))
        return !is_wanted ||
               ck_refuse_argument(binder, "args", is_seed ? tensor->symbol->name : name,
                                  "%s is %s, and only floats have gradients", name, ck_dtypes[type].name);
    make_present(binder, is_seed ? tensor->like : tensor->symbol);
    return true;
}

static bool has_an_output(const ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->tensor_count; at++) {
        if (description->tensors[at]->role == CK_TENSOR_OUTPUT &&
            is_present(binder, description->tensors[at]->symbol))
            return true;
    }
    return false;
}

bool ck_choose_gradients(ck_binder *binder)
{
    const ck_description *description = binder->evaluator.description;
    for (int at = 0; at < description->tensor_count; at++) {
        if (description->tensors[at]->like && !choose(binder, description->tensors[at]))
            return false;
    }
    if (description->is_gradient && !has_an_output(binder))
        return ck_refuse_argument(
            binder, "args", NULL,
            "no float tensor is given, so there is no gradient; name a float scalar in 'of'");
    for (int at = 0; description->is_gradient && at < description->symbol_count; at++) {
        const ck_symbol *scalar = description->symbols[at];
        bool is_given = binder->arguments[at] && !cJSON_IsNull(binder->arguments[at]);
        if (scalar->kind == CK_SYMBOL_SCALAR && !is_given &&
            ck_symbol_sets_meet(&scalar->reads, &description->differentiated))
            return ck_refuse_argument(binder, "args", NULL,
                                      "the default of '%s' reads a scalar in 'of', and no gradient passes "
                                      "through a default; give it, or make it a let",
                                      scalar->name);
    }
    return true;
}
