/* Dots by wgmma, which run on their own while the units go on. */
#include <string.h>

#include "codegen/gpu/emit/emitter.h"

enum {
    GROUP_ROWS = 64,
    STEPS_A_PANEL = CK_PANEL_ROW_BYTES / CK_MATRIX_STEP_BYTES,
    TRANSPOSED_STEP_BYTES = 16 * CK_PANEL_ROW_BYTES,
};

static bool rows_are_summed(const ck_product *product, int side)
{
    const ck_stage *stage = product->stages[side];
    return stage && stage->region.row_axis == product->sum_axis;
}

/* The function's name, with its template's arguments. */
static const char *primitive_of(ck_emitter *emitter, const ck_product *product)
{
    const char *type = ck_matrix_type(product->operands[0]->type);
    const char *right = rows_are_summed(product, 1) ? "true" : "false";
    if (product->left_layout)
        return ck_spell(emitter, "group_product_registers<%s, %d, %s>", type, product->shape.columns, right);
    return ck_spell(emitter, "group_product<%s, %d, %s, %s>", type, product->shape.columns,
                    rows_are_summed(product, 0) ? "true" : "false", right);
}

static void write_instruction(const ck_product *product, ck_text *text)
{
    ck_dtype type = product->operands[0]->type;
    int sums = product->shape.columns / 2;
    int right = sums + (product->left_layout ? 4 : 1);
    const char *operand = ck_is_float(type) ? ck_dtypes[type].name : type == CK_I8 ? "s8" : "u8";
    ck_text_format(
        text, "{ .reg .pred add; setp.ne.b32 add, %%%d, 0; wgmma.mma_async.sync.aligned.m64n%d%s.%s.%s {",
        right + 1, product->shape.columns, ck_is_float(type) ? "k16.f32" : "k32.s32", operand, operand);
    for (int at = 0; at < sums; at++)
        ck_text_format(text, "%s%%%d", at ? ", " : "", at);
    if (product->left_layout)
        ck_text_format(text, "}, {%%%d, %%%d, %%%d, %%%d}", sums, sums + 1, sums + 2, sums + 3);
    else
        ck_text_format(text, "}, %%%d", sums);
    ck_text_format(text, ", %%%d, add", right);
    if (ck_is_float(type) && product->left_layout)
        ck_text_format(text, ", 1, 1, %d", rows_are_summed(product, 1));
    else if (ck_is_float(type))
        ck_text_format(text, ", 1, 1, %d, %d", rows_are_summed(product, 0), rows_are_summed(product, 1));
    ck_text_add(text, "; }");
}

/* Inline assembly lists its registers, so each width needs a definition of its own. */
static void define_primitive(ck_emitter *emitter, const ck_product *product)
{
    ck_text *text = &emitter->generated->prelude;
    const char *guard =
        ck_spell(emitter, "HAS_PRODUCT_%s_%d_%d%d%d", ck_matrix_type(product->operands[0]->type),
                 product->shape.columns, product->left_layout != NULL, rows_are_summed(product, 0),
                 rows_are_summed(product, 1));
    if (strstr(ck_text_string(text), guard))
        return;
    ck_text_format(text, "#ifndef %s\n#define %s\n", guard, guard);
    ck_text_format(text,
                   "template <> FN void %s(%s *sum, %sleft, u64 right, bool add)\n{\n    asm volatile(\"",
                   primitive_of(emitter, product), ck_spell_type(product->node->type),
                   product->left_layout ? "const u32 *" : "u64 ");
    write_instruction(product, text);
    ck_text_add(text, "\"\n        : ");
    for (int at = 0; at < product->shape.columns / 2; at++)
        ck_text_format(text, "%s\"+%c\"(sum[%d])", at ? ", " : "",
                       ck_is_float(product->node->type) ? 'f' : 'r', at);
    ck_text_format(text, "\n        : %s, \"l\"(right), \"r\"((u32)add));\n}\n#endif\n",
                   product->left_layout ? "\"r\"(left[0]), \"r\"(left[1]), \"r\"(left[2]), \"r\"(left[3])"
                                        : "\"l\"(left)");
}

static int panel_bytes(const ck_stage *stage)
{
    return stage->region.extents[stage->region.row_axis] * CK_PANEL_ROW_BYTES;
}

/* From one group's 64 rows of the left operand to the next. */
static int group_bytes(const ck_product *product)
{
    return rows_are_summed(product, 0) ? panel_bytes(product->stages[0]) : GROUP_ROWS * CK_PANEL_ROW_BYTES;
}

static const char *first_descriptor(ck_emitter *emitter, const ck_product *product, int side)
{
    const ck_stage *stage = product->stages[side];
    const char *address = ck_stage_address(emitter, stage);
    if (side == 0)
        address = ck_spell(emitter, "%s + group * %d", address, group_bytes(product));
    return ck_let(emitter, CK_U64, side == 0 ? "left" : "right",
                  ck_spell(emitter, "descriptor(%s, %d)", address,
                           rows_are_summed(product, side) ? panel_bytes(stage) : 16));
}

/* In a descriptor's units of 16 bytes. */
static const char *step_offset(ck_emitter *emitter, const ck_product *product, int side, const char *step)
{
    if (rows_are_summed(product, side))
        return ck_spell(emitter, "%s * %d", step, TRANSPOSED_STEP_BYTES / 16);
    return ck_spell(emitter, "%s / %d * %d + %s %% %d * %d", step, STEPS_A_PANEL,
                    panel_bytes(product->stages[side]) / 16, step, STEPS_A_PANEL, CK_MATRIX_STEP_BYTES / 16);
}

static void issue(ck_emitter *emitter, const ck_product *product, const char *sums, const char *left_words)
{
    int groups = emitter->schedule->planes / CK_GROUP_PLANES;
    int steps = product->depth * ck_dtypes[product->operands[0]->type].bytes / CK_MATRIX_STEP_BYTES;
    define_primitive(emitter, product);
    const char *left = left_words ? left_words : first_descriptor(emitter, product, 0);
    const char *right = first_descriptor(emitter, product, 1);

    const char *step = ck_begin_count(emitter, "step", steps, 1);
    const char *band = ck_begin_count(emitter, "band", product->shape.rows / (groups * GROUP_ROWS), 1);
    if (left_words)
        left = ck_spell(emitter, "%s + (%s * %d + %s) * 4", left, band, steps, step);
    else
        left = ck_spell(emitter, "%s + (%s * %d + %s)", left, band, groups * group_bytes(product) / 16,
                        step_offset(emitter, product, 0, step));
    ck_say(emitter, "%s(%s + %s * %d, %s, %s + (%s), %s);", primitive_of(emitter, product), sums, band,
           product->shape.columns / 2, left, right, step_offset(emitter, product, 1, step),
           product->is_in_place ? "true" : ck_spell(emitter, "%s > 0", step));
    ck_end(emitter);
    ck_end(emitter);
}

void ck_issue_deferred(ck_emitter *emitter)
{
    ck_deferral *deferral = &emitter->deferral;
    const ck_product *product = deferral->product;
    const char *sums = ck_product_sums(emitter, product, NULL);
    ck_take_slot(emitter, product->stages[1]->ring);
    ck_zero_tails(emitter, product->stages[1]->ring, deferral->count);
    ck_say(emitter, "pin(%s);", sums);
    ck_say(emitter, "pin(%s);", deferral->left);
    ck_say(emitter, "products_begin();");
    issue(emitter, product, sums, deferral->left);
    ck_say(emitter, "products_commit();");
    deferral->is_due = false;
    deferral->is_in_flight = true;
}

void ck_land_deferred(ck_emitter *emitter)
{
    ck_deferral *deferral = &emitter->deferral;
    if (!deferral->is_in_flight)
        return;
    ck_say(emitter, "products_wait<0>();");
    ck_say(emitter, "pin(%s);", ck_product_sums(emitter, deferral->product, NULL));
    ck_say(emitter, "pin(%s);", deferral->left);
    ck_release_rings(emitter, deferral->product->node);
    deferral->is_in_flight = false;
}

static const ck_product *next_in_batch(const ck_product *product)
{
    return product->next && product->next->continues_batch ? product->next : NULL;
}

static const char *sums_of(const ck_emitter *emitter, const ck_product *product)
{
    const ck_node *node = product->node;
    return product->is_in_place ? emitter->variables[node->variable->id] : emitter->held[node->id]->name;
}

void ck_emit_group_batch(ck_emitter *emitter, const ck_product *first)
{
    /* Only a batch's first product can have a computed operand. */
    const char *left = ck_left_registers(emitter, first);
    if (left) {
        left = ck_array(emitter, CK_U32, "left", first->left_layout->registers / 2,
                        ck_spell(emitter, "%s[at]", left));
        ck_say(emitter, "pin(%s);", left);
    }
    for (const ck_product *product = first; product; product = next_in_batch(product)) {
        const char *sums = ck_product_sums(emitter, product, NULL);
        if (product->is_in_place && !emitter->lagging_loop)
            ck_say(emitter, "pin(%s);", sums);
    }
    ck_say(emitter, "products_begin();");
    for (const ck_product *product = first; product; product = next_in_batch(product))
        issue(emitter, product, sums_of(emitter, product), product == first ? left : NULL);
    ck_say(emitter, "products_commit();");
    if (emitter->lagging_loop)
        return;

    bool overlaps = emitter->deferral.is_due;
    if (overlaps)
        ck_issue_deferred(emitter);
    ck_say(emitter, "products_wait<%d>();", overlaps);
    for (const ck_product *product = first; product; product = next_in_batch(product))
        ck_say(emitter, "pin(%s);", sums_of(emitter, product));
    if (left)
        ck_say(emitter, "pin(%s);", left);
}
