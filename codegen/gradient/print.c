/* A flow's writes as statements that a user can read. A value is written where it is used, unless it has a
 * name, has several readers, or lies too deep. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "codegen/gradient/derived.h"

enum {
    DEEPEST_LINE = 5
};

typedef struct {
    const ck_pass *pass;
    ck_text *text;
    int *readers;       /* by node */
    const char **names; /* of those that have had a line */
} printer;

static void print_value(const printer *out, const ck_node *node, bool is_bare);

static void print_constant(ck_text *text, const ck_node *node)
{
    if (node->type == CK_BOOL)
        ck_text_add(text, node->constant.integer ? "true" : "false");
    else if (ck_is_float(node->type))
        ck_text_format(text, "%.*g", node->type == CK_F64 ? 17 : 9, node->constant.real);
    else if (node->type == CK_U64)
        ck_text_format(text, "%" PRIu64, (uint64_t)node->constant.integer);
    else
        ck_text_format(text, "%" PRId64, node->constant.integer);
}

static void print_list(const printer *out, ck_node *const *values, int count)
{
    for (int at = 0; at < count; at++) {
        ck_text_add(out->text, at ? ", " : "");
        print_value(out, values[at], true);
    }
}

static void print_access(const printer *out, const ck_tensor *tensor, ck_node *const *indices)
{
    ck_text_format(out->text, "%s[%s", tensor->name, tensor->rank ? "" : "()");
    print_list(out, indices, tensor->rank);
    ck_text_add(out->text, "]");
}

static const char *sign_of(const ck_node *node)
{
    static const char *const signs[CK_OP_COUNT] = {[CK_OP_FLOOR_DIVIDE] = "//",
                                                   [CK_OP_MODULO] = "%",
                                                   [CK_OP_POWER] = "**",
                                                   [CK_OP_SHIFT_LEFT] = "<<",
                                                   [CK_OP_SHIFT_RIGHT] = ">>"};
    if (node->type == CK_BOOL && (node->op == CK_OP_AND || node->op == CK_OP_OR))
        return ck_ops[node->op].name;
    return signs[node->op] ? signs[node->op] : ck_ops[node->op].symbol;
}

static const char *function_of(const printer *out, const ck_node *node)
{
    static const char *const reductions[CK_OP_COUNT] = {
        [CK_OP_ADD] = "sum", [CK_OP_MULTIPLY] = "prod", [CK_OP_MIN] = "min",
        [CK_OP_MAX] = "max", [CK_OP_AND] = "all",       [CK_OP_OR] = "any"};
    if (node->op == CK_OP_CAST)
        return node->is_detached ? "detach" : ck_dtypes[node->type].name;
    if (node->op == CK_OP_REDUCE || node->op == CK_OP_SCAN || node->op == CK_OP_ARG)
        return ck_arena_format(out->pass->arena, "%s%s",
                               node->op == CK_OP_SCAN  ? "cum"
                               : node->op == CK_OP_ARG ? "arg"
                                                       : "",
                               reductions[node->combine]);
    return node->op == CK_OP_ORDER ? "argsort" : node->join ? node->join->name : ck_ops[node->op].name;
}

static void print_call(const printer *out, const ck_node *node)
{
    ck_text_format(out->text, "%s(", function_of(out, node));
    print_list(out, node->operands, node->operand_count);
    ck_axes over = node->over | (ck_op_has(node->op, CK_HAS_AXIS) ? ck_axis_bit(node->axis) : 0);
    bool has_several = ck_axes_count(over) > 1;
    const char *before = has_several ? ", over=(" : ", over=";
    CK_EACH_AXIS (axis, over) {
        ck_text_format(out->text, "%s%s", before, out->pass->axes[axis].name);
        before = ", ";
    }
    ck_text_format(out->text, "%s%s%s)", has_several ? ")" : "", node->exclusive ? ", exclusive=true" : "",
                   node->reverse ? ", reverse=true" : "");
}

static void print_operation(const printer *out, const ck_node *node)
{
    bool is_choice = node->op == CK_OP_SELECT;
    if (node->operand_count == 1) {
        ck_text_add(out->text, node->op == CK_OP_NEGATE ? "-" : node->type == CK_BOOL ? "not " : "~");
        print_value(out, node->operands[0], false);
        return;
    }
    print_value(out, node->operands[is_choice], is_choice && node->operands[1]->op != CK_OP_SELECT);
    ck_text_format(out->text, " %s ", is_choice ? "if" : sign_of(node));
    print_value(out, node->operands[!is_choice], is_choice && node->operands[0]->op != CK_OP_SELECT);
    if (is_choice) {
        ck_text_add(out->text, " else ");
        print_value(out, node->operands[2], true);
    }
}

static void print_value(const printer *out, const ck_node *node, bool is_bare)
{
    if (out->names[node->id]) {
        ck_text_add(out->text, out->names[node->id]);
    } else if (node->op == CK_OP_CONSTANT) {
        print_constant(out->text, node);
    } else if (node->op == CK_OP_SYMBOL) {
        ck_text_add(out->text,
                    node->name ? node->name : ck_arena_format(out->pass->arena, "size_%d", node->word));
    } else if (node->op == CK_OP_COORDINATE) {
        ck_text_add(out->text, out->pass->axes[node->axis].name);
    } else if (node->op == CK_OP_LOAD) {
        print_access(out, node->tensor, node->operands);
    } else if (sign_of(node) || node->op == CK_OP_SELECT || node->op == CK_OP_NEGATE ||
               node->op == CK_OP_NOT) {
        ck_text_add(out->text, is_bare ? "" : "(");
        print_operation(out, node);
        ck_text_add(out->text, is_bare ? "" : ")");
    } else {
        print_call(out, node);
    }
}

static void print_write(const printer *out, const ck_write *write)
{
    const ck_scatter *scatter = &write->scatter;
    ck_text_add(out->text, "    ");
    print_access(out, scatter->tensor, scatter->indices);
    ck_text_format(out->text, " %s= ",
                   write->op == CK_OP_STORE      ? ""
                   : write->combine == CK_OP_ADD ? "+"
                                                 : ck_ops[write->combine].name);
    print_value(out, scatter->value, true);
    if (write->mask) {
        ck_text_add(out->text, "  where ");
        print_value(out, write->mask, true);
    }
    ck_text_add(out->text, "\n");
}

static const char *name_for(const printer *out, ck_table *taken, const ck_node *node, int line)
{
    ck_arena *arena = out->pass->arena;
    const char *name = node->name;
    if (!name || ck_table_find(taken, name))
        name = ck_arena_format(arena, "%s%d", name ? name : "t", line);
    ck_table_add(arena, taken, name, NULL);
    return name;
}

void ck_derived_print(ck_derived *derived, ck_text *text)
{
    ck_pass *pass = derived->flow.pass;
    printer out = {.pass = pass,
                   .text = text,
                   .readers = CK_NEW_ARRAY(pass->arena, int, pass->node_count),
                   .names = CK_NEW_ARRAY(pass->arena, const char *, pass->node_count)};
    ck_notes needed = ck_find_needed(&derived->flow, &derived->results, NULL, NULL);
    CK_EACH_NODE (node, &pass->body) {
        for (int at = 0; ck_note_of(&needed, node) && at < node->operand_count; at++)
            out.readers[node->operands[at]->id]++;
    }
    ck_text_add(text, derived->description->is_gradient ? "gradient\n" : "forward\n");
    ck_table *taken = CK_NEW(pass->arena, ck_table);
    int *depths = CK_NEW_ARRAY(pass->arena, int, pass->node_count);
    int lines = 0;
    CK_EACH_NODE (node, &pass->body) {
        for (int at = 0; at < node->operand_count; at++)
            depths[node->id] = (int)ck_max(depths[node->id], depths[node->operands[at]->id] + 1);
        bool is_short = node->op == CK_OP_COORDINATE || (node->op == CK_OP_LOAD && depths[node->id] <= 1);
        if (!ck_note_of(&needed, node) || is_short ||
            !(node->name || out.readers[node->id] > 1 || depths[node->id] >= DEEPEST_LINE))
            continue;
        const char *name = name_for(&out, taken, node, ++lines);
        ck_text_format(text, "    %s = ", name);
        print_value(&out, node, true);
        ck_text_add(text, "\n");
        out.names[node->id] = name;
        depths[node->id] = 0;
    }
    for (const ck_write *write = derived->results.first; write; write = write->next)
        print_write(&out, write);
}
