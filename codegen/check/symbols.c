/* The nodes for sizes and scalars, and the pass's axes and tensors, as the facts have them. */
#include "codegen/check/checker.h"

static ck_node *make_symbol(ck_checker *checker, ck_dtype type, int word, bool is_small)
{
    ck_node *node = ck_node_make(checker->pass, CK_OP_SYMBOL, type);
    node->word = word;
    if (ck_is_float(type) || (type == CK_U64 && !is_small))
        return node;
    int64_t highest = type == CK_U64 ? INT64_MAX : ck_dtype_highest(type).integer;
    node->range = (ck_range){ck_dtype_lowest(type).integer, highest};
    if (is_small)
        node->range =
            (ck_range){ck_max(node->range.low, 1 - CK_SMALL_LIMIT), ck_min(highest, CK_SMALL_LIMIT - 1)};
    return node;
}

static ck_node *make_measure(ck_checker *checker, int number)
{
    const ck_measure *measure = checker->evaluator.description->measures[number];
    const ck_measure_facts *facts = &checker->facts->measures[number];
    if (facts->kind == CK_MEASURE_EXACT || facts->kind == CK_MEASURE_UNUSED)
        return ck_constant_integer(checker->pass, CK_I64, facts->bound);
    ck_node *node = make_symbol(checker, CK_I64, measure->word, facts->kind == CK_MEASURE_SMALL);
    node->name = measure->symbol ? measure->symbol->name : NULL;
    node->range.low = 0;
    if (facts->kind == CK_MEASURE_BOUNDED)
        node->range =
            (ck_range){facts->bound > CK_MOST_EXACT_EXTENT ? CK_MOST_EXACT_EXTENT + 1 : facts->bound / 2 + 1,
                       facts->bound};
    return node;
}

static ck_node *measure_node(ck_checker *checker, int number)
{
    if (!checker->measures[number])
        checker->measures[number] = make_measure(checker, number);
    return checker->measures[number];
}

/* A name that is also a size or an extent is that very node, or has its range if its type is another. */
static ck_node *make_named(ck_checker *checker, const ck_symbol *symbol)
{
    const ck_description *description = checker->evaluator.description;
    const ck_symbol_facts *facts = &checker->facts->symbols[symbol->index];
    ck_dtype type = facts->value.type;
    const ck_node *size = NULL;
    for (int at = 0; at < description->measure_count && !ck_is_float(type); at++) {
        if (description->measures[at]->symbol != symbol ||
            checker->facts->measures[at].kind == CK_MEASURE_UNUSED)
            continue;
        if (type == CK_I64)
            return measure_node(checker, at);
        size = measure_node(checker, at);
    }
    if (size && size->op == CK_OP_CONSTANT)
        return ck_constant(checker->pass, type, size->constant);
    ck_node *node = make_symbol(checker, type, symbol->word, facts->is_small);
    node->name = symbol->name;
    node->is_positive = facts->is_positive;
    if (size || symbol->kind == CK_SYMBOL_SIZE)
        node->range.low = 0;
    return node;
}

bool ck_check_symbol(ck_evaluator *evaluator, const ck_symbol *symbol, ck_value *result)
{
    ck_checker *checker = ck_checker_of(evaluator);
    *result = checker->facts->symbols[symbol->index].value;
    if (ck_value_is_comptime(result))
        return true;
    /* The host's value would hide what it comes of. */
    if (symbol->kind == CK_SYMBOL_LET && ck_is_float(result->type) &&
        ck_symbol_set_has(&evaluator->description->differentiated, symbol->index))
        return ck_evaluate(evaluator, symbol->expression, result);
    if (!checker->symbols[symbol->index])
        checker->symbols[symbol->index] = make_named(checker, symbol);
    const ck_value known = *result;
    *result = ck_node_value(checker->symbols[symbol->index]);
    ck_inherit_looseness(result, &known, 1);
    return true;
}

/* A let that is a loose float comes in both widths. */
static void make_loose_lets(ck_checker *checker)
{
    const ck_description *description = checker->evaluator.description;
    for (int at = 0; at < description->symbol_count; at++) {
        const ck_value *value = &checker->facts->symbols[at].value;
        if (!value->is_loose || value->is_comptime)
            continue;
        ck_node *narrow = checker->symbols[at] = make_named(checker, description->symbols[at]);
        narrow->wide_twin = make_symbol(checker, CK_F64, checker->pass->word_count++, false);
        narrow->wide_twin->name = narrow->name;
        narrow->wide_twin->is_positive = narrow->is_positive;
    }
}

static void make_tensor(ck_checker *checker, const ck_declared_tensor *declared, const ck_tensor_facts *facts)
{
    ck_pass *pass = checker->pass;
    ck_tensor *tensor = CK_NEW(pass->arena, ck_tensor);
    tensor->name = declared->symbol->name;
    tensor->number = pass->tensor_count;
    tensor->type = (ck_dtype)facts->type;
    tensor->rank = declared->rank;
    tensor->address_word = declared->is_phantom ? -1 : pass->word_count++;
    tensor->is_input = declared->role == CK_TENSOR_INPUT;
    tensor->is_aliased = facts->is_aliased;
    int stated = checker->facts->formulas.storages[declared->symbol->number];
    tensor->storage = !facts->is_aliased ? declared->symbol->number : stated - 1;
    tensor->is_aligned = facts->is_aligned;
    tensor->is_near = facts->is_near;
    for (int at = 0; at < tensor->rank; at++) {
        ck_dimension *dimension = &tensor->dimensions[at];
        dimension->size = measure_node(checker, declared->dimensions[at].measure);
        dimension->piece_count = facts->piece_counts[at];
        for (int piece = 0; piece < dimension->piece_count; piece++) {
            dimension->pieces[piece] = (ck_piece){(ck_stride_kind)facts->stride_kinds[at][piece],
                                                  pass->word_count, pass->word_count + 1};
            pass->word_count += 2;
        }
    }
    if (!declared->is_phantom)
        pass->tensors[pass->tensor_count++] = tensor;
    checker->tensors[declared->symbol->number] = tensor;
}

/* An extent that a comptime let chooses is the measure that its arm is written like, so that an axis of
 * `G if c else H` is known to lie within a dimension of H. */
static int chosen_measure(const ck_checker *checker, int number)
{
    const ck_description *description = checker->evaluator.description;
    const ck_launch_facts *facts = checker->facts;
    const ck_expression *choice = description->measures[number]->expression;
    if (choice->kind != CK_SYNTAX_CHOICE || facts->measures[number].kind >= CK_MEASURE_EXACT)
        return number;
    const ck_symbol *let = ck_symbol_named(description, choice->items[0], CK_SYMBOL_LET);
    if (!let || facts->symbols[let->index].value.kind != CK_VALUE_BOOLEAN)
        return number;
    const ck_expression *arm = choice->items[facts->symbols[let->index].value.integer ? 1 : 2];
    for (int at = 0; at < description->measure_count; at++) {
        if (facts->measures[at].kind != CK_MEASURE_UNUSED &&
            ck_expression_equals(description->measures[at]->expression, arm))
            return at;
    }
    return number;
}

static void make_axis(ck_checker *checker, int number)
{
    const ck_declared_axis *declared = &checker->evaluator.description->axes[number];
    ck_axis *axis = &checker->pass->axes[number];
    *axis = (ck_axis){.name = declared->symbol->name,
                      .tile = 1,
                      .extent = measure_node(checker, chosen_measure(checker, declared->measure))};
    if (checker->declared->grid_axes & ck_axis_bit(number)) {
        axis->role = CK_AXIS_GRID;
    } else if (checker->declared->loop_axes & ck_axis_bit(number)) {
        axis->role = CK_AXIS_LOOP;
    } else if (checker->declared->whole_axes & ck_axis_bit(number)) {
        axis->role = CK_AXIS_WHOLE;
        axis->tile = ck_max(ck_min(axis->extent->range.high, INT64_C(1) << 62), 1);
    }
}

void ck_check_signature(ck_checker *checker)
{
    const ck_description *description = checker->evaluator.description;
    ck_pass *pass = checker->pass;
    pass->word_count = description->word_count;
    make_loose_lets(checker);
    for (int role = CK_TENSOR_INPUT; role <= CK_TENSOR_SCRATCH; role++) {
        for (int at = 0; at < description->tensor_count; at++) {
            if ((int)description->tensors[at]->role == role && (checker->facts->present_tensors >> at & 1))
                make_tensor(checker, description->tensors[at], &checker->facts->tensors[at]);
        }
    }
    /* From here on, an input's name stands for its copy. */
    uint64_t copied = ck_copied_tensors(description, &checker->facts->passes);
    for (int at = 0; at < description->tensor_count; at++) {
        if (!(copied >> at & 1))
            continue;
        checker->originals[at] = checker->tensors[at];
        make_tensor(checker, description->tensors[at], &checker->facts->copies[at]);
        checker->tensors[at]->storage = CK_MAX_TENSORS + at;
        checker->tensors[at]->name = ck_arena_format(pass->arena, "%s_copy", checker->tensors[at]->name);
    }
}

void ck_check_axes(ck_checker *checker)
{
    const ck_description *description = checker->evaluator.description;
    ck_pass *pass = checker->pass;
    pass->axis_count = description->axis_count;
    for (int axis = 0; axis < pass->axis_count; axis++)
        make_axis(checker, axis);
    pass->may_spread = !checker->declared->has_grid;
    pass->size = checker->facts->formulas.sizes[pass->number];
    pass->grid_count = checker->declared->grid_count;
    for (int at = 0; at < pass->grid_count; at++)
        pass->grid[at] = checker->declared->grid[at];
}
