#include <string.h>

#include "codegen/formula/formula.h"
#include "codegen/ir/validate.h"
#include "codegen/misfit.h"

bool ck_formula_wants_cutting(const ck_pass *pass)
{
    bool is_asked = false;
    for (int axis = 0; axis < pass->axis_count; axis++)
        is_asked |= pass->axes[axis].asked_tile || pass->axes[axis].asked_parts > 1;
    return pass->size.is_cut || is_asked;
}

static void mark_condition(ck_node *condition)
{
    if (condition->is_condition)
        return;
    condition->is_condition = true;
    for (int at = 0; condition->op == CK_OP_AND && at < condition->operand_count; at++)
        mark_condition(condition->operands[at]);
}

void ck_open_where(ck_pass *pass, ck_node *where)
{
    mark_condition(where->operands[0]);
    ck_builder builder = ck_builder_before(pass, where);
    while (where->body.first) {
        ck_node *moved = where->body.first;
        ck_node_remove(moved);
        ck_node_insert(&builder, moved);
    }
    ck_node_remove(where);
}

/* The checker has spelled out what a `where` means, so its block only lets tiles be skipped. Those on a
 * streamed axis are opened up here, and come back inside the loops. */
static void open_wheres(const ck_formula *formula)
{
    ck_node *next;
    for (ck_node *node = formula->pass->body.first; node; node = next) {
        next = ck_node_following(node);
        if (node->op != CK_OP_WHERE)
            continue;
        mark_condition(node->operands[0]);
        if (node->operands[0]->axes & formula->streamed)
            ck_open_where(formula->pass, node);
    }
}

static bool simplify(const ck_formula *formula, const char *after, ck_error *error)
{
    ck_pass_sweep(formula->pass);
    if (!ck_pass_validate(formula->pass, after, error))
        return false;
    ck_pass_simplify(formula->pass);
    return true;
}

static bool plan(ck_formula *formula, const char *after, ck_error *error)
{
    if (!simplify(formula, after, error))
        return false;
    ck_orient_chains(formula->pass);
    ck_find_obstacles(formula);
    ck_choose_tiles(formula);
    open_wheres(formula);
    if (!simplify(formula, "opening the wheres", error))
        return false;
    ck_prepare_softmaxes(formula);
    return simplify(formula, "preparing the softmaxes", error);
}

static void report_axes(const ck_formula *formula, const char *list, ck_axes axes)
{
    CK_EACH_AXIS (axis, axes)
        ck_report_note(formula->report, list, "%s", formula->pass->axes[axis].name);
}

static bool rewrite(ck_formula *formula, ck_error *error)
{
    const char *after = "checking";
    for (bool has_changed = true; has_changed; after = "storing or splitting") {
        has_changed = false;
        if (!plan(formula, after, error) || !ck_store_costly_value(formula, &has_changed, error) ||
            (!has_changed && !ck_split(formula, &has_changed, error)))
            return false;
    }
    if (!ck_stream(formula, error))
        return false;
    report_axes(formula, "spread", formula->spread);
    report_axes(formula, "streamed", formula->streamed);
    report_axes(formula, "split", formula->split_axis >= 0 ? ck_axis_bit(formula->split_axis) : 0);
    return ck_pass_validate(formula->pass, "streaming", error);
}

bool ck_cut_formula(ck_formula *formula, ck_error *error)
{
    ck_cut *cut = formula->cut;
    static const char *const lists[] = {"spread", "streamed", "split", "stored", "declined"};
    formula->report = cJSON_CreateObject();
    for (size_t at = 0; at < CK_LENGTH(lists); at++)
        cJSON_AddArrayToObject(formula->report, lists[at]);
    if (!rewrite(formula, error)) {
        cJSON_Delete(formula->report);
        return false;
    }
    cut->passes[cut->count] = formula->pass;
    cut->reports[cut->count++] = formula->report;
    return true;
}

bool ck_formula_cut(ck_pass *pass, ck_cut *cut, ck_error *error)
{
    ck_formula formula = {.pass = pass, .cut = cut, .split_axis = -1};
    /* Picked tiles were checked against the layouts, so they must stay. */
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        CK_EACH_AXIS (axis, node->variable && node->variable->pin != CK_PIN_NONE ? node->variable->axes : 0) {
            if (pass->axes[axis].is_unsized)
                return true;
        }
    }
    if (!simplify(&formula, "checking", error))
        return false;
    bool has_pins = ck_forward_variables(pass);
    ck_pass_simplify(pass);
    ck_find_obstacles(&formula);
    ck_choose_tiles(&formula);
    return !(formula.spread || formula.streamed || has_pins) || ck_cut_formula(&formula, error);
}

static const char *reason_for(const ck_node *holder, ck_arena *arena)
{
    if (holder->variable)
        return ck_arena_format(arena, "the variable '%s' has it", holder->variable->name);
    if (holder->tensor)
        return ck_arena_format(arena, "this reaches elements of %s that another place of it stores",
                               holder->tensor->name);
    if (ck_is_scan(holder) || holder->op == CK_OP_ARG || holder->op == CK_OP_REDUCE_BY)
        return "a loop over it could not run in this one's order too";
    return "this needs all of it at once";
}

void ck_formula_explain_misfit(ck_pass *pass, ck_error *error)
{
    ck_formula formula = {.pass = pass, .split_axis = -1};
    ck_pass_simplify(pass);
    ck_find_obstacles(&formula);
    int longest = -1;
    CK_EACH_AXIS (axis, formula.used & ~formula.spreadable & ~formula.streamable) {
        if (formula.holders[axis] &&
            pass->axes[axis].tile > (longest < 0 ? CK_LARGE_EXTENT : pass->axes[longest].tile))
            longest = axis;
    }
    if (longest < 0 || !strstr(error->message, CK_TILES_DO_NOT_FIT))
        return;
    const ck_node *holder = formula.holders[longest];
    const char *way_out = holder->tensor ? "store to another tensor, or in another pass"
                                         : "loop over it with 'for', or put it in the grid";
    (void)ck_fail_at(error, CK_ERROR_LIMIT, holder->location,
                     CK_TILES_DO_NOT_FIT ": the axis '%s' is held whole, since %s; %s",
                     pass->axes[longest].name, reason_for(holder, pass->arena), way_out);
}

/* The axes for each of whose tiles a load is made again. */
static ck_axes repeating_axes(const ck_pass *pass, const ck_node *load, ck_axes followed)
{
    ck_axes around = 0;
    for (int at = 0; at < pass->grid_count; at++)
        around |= ck_axis_bit(pass->grid[at]);
    for (const ck_node *owner = load->owner; owner; owner = owner->owner)
        around |= owner->op == CK_OP_FOR ? ck_axis_bit(owner->axis) : 0;
    return around & ~followed;
}

typedef struct {
    const ck_tensor *tensor;
    ck_axes repeating;
    int loads;
} reading;

static void write_reading(ck_text *text, const ck_pass *pass, const reading *read)
{
    if (read->loads > 2)
        ck_text_format(text, "%d times", read->loads);
    else
        ck_text_format(text, "%s", read->loads == 1 ? "once" : "twice");
    const char *before = " for each tile of ";
    CK_EACH_AXIS (axis, read->repeating) {
        ck_text_format(text, "%s%s", before, pass->axes[axis].name);
        before = " and ";
    }
}

/* Loads of one tensor that repeat alike are counted together. */
static int list_readings(const ck_pass *pass, ck_arena *arena, reading *readings)
{
    ck_axes *followed = CK_NEW_ARRAY(arena, ck_axes, pass->node_count);
    int count = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        followed[node->id] = node->axes | (node->op == CK_OP_FIRST ? ck_axis_bit(node->axis) : 0);
        for (int at = 0; at < node->operand_count; at++)
            followed[node->id] |= followed[node->operands[at]->id];
        if (node->op != CK_OP_LOAD || !node->tensor->is_input)
            continue;
        /* A part's loop has its own stretch of the axis. */
        for (const ck_node *owner = node->owner; owner; owner = owner->owner)
            followed[node->id] |= owner->op == CK_OP_FOR && followed[node->id] & ck_axis_bit(owner->axis)
                                      ? followed[owner->operands[0]->id]
                                      : 0;
        ck_axes repeating = repeating_axes(pass, node, followed[node->id]);
        int at = 0;
        while (at < count && (readings[at].tensor != node->tensor || readings[at].repeating != repeating))
            at++;
        if (at == count)
            readings[count++] = (reading){.tensor = node->tensor, .repeating = repeating};
        readings[at].loads++;
    }
    return count;
}

void ck_formula_report_reads(const ck_pass *pass, cJSON *report)
{
    CK_AUTO(ck_arena) scratch = {0};
    reading *readings = CK_NEW_ARRAY(&scratch, reading, pass->node_count);
    int count = list_readings(pass, &scratch, readings);
    cJSON *reads = cJSON_AddObjectToObject(report, "reads");
    for (int tensor = 0; tensor < pass->tensor_count; tensor++) {
        CK_AUTO(ck_text) text = {0};
        for (const reading *read = readings; read < readings + count; read++) {
            if (read->tensor->number != tensor)
                continue;
            ck_text_format(&text, "%s", text.length ? ", plus " : "");
            write_reading(&text, pass, read);
        }
        if (text.length)
            cJSON_AddStringToObject(reads, pass->tensors[tensor]->name, text.data);
    }
}
