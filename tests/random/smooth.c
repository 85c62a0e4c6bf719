#include "tests/random/smooth.h"

#include <string.h>

#include "tests/random/draft.h"

enum {
    AXES = 4,
    MOST_INPUTS = 6,
    MOST_NAMES = 8,
};

static const char *const axis_names[AXES] = {"a", "b", "c", "d"};
static const char *const size_names[AXES] = {"A", "B", "C", "D"};

typedef struct {
    const char *text;
    ck_axes axes;
} value;

typedef struct {
    draft dice;
    int extents[AXES];
    int input_count;
    ck_axes input_axes[MOST_INPUTS];
    ck_axes tiled;   /* grid or loop axes, which nothing may run over */
    ck_axes masked;  /* by a `where` around here */
    ck_axes between; /* of the scratch that an earlier pass has filled, if any */
    int name_count;
    value names[MOST_NAMES];
} writer;

#define FORMAT(self, ...) ck_arena_format((self)->dice.arena, __VA_ARGS__)
#define PICKED(self, choices) (choices)[roll(&(self)->dice, CK_LENGTH(choices))]

static int axis_among(writer *self, ck_axes axes)
{
    for (int skipped = roll(&self->dice, ck_axes_count(axes)); skipped > 0; skipped--)
        axes &= axes - 1;
    return ck_axes_first(axes);
}

static ck_axes some_of(writer *self, ck_axes axes)
{
    ck_axes some = ck_axis_bit(axis_among(self, axes));
    CK_EACH_AXIS (axis, axes)
        some |= chance(&self->dice, 60) ? ck_axis_bit(axis) : 0;
    return some;
}

static const char *joined(writer *self, ck_axes axes, const char *const *names)
{
    const char *list = "";
    CK_EACH_AXIS (axis, axes)
        list = FORMAT(self, "%s%s%s", list, *list ? ", " : "", names[axis]);
    return list;
}

/* Replaces $ by the first text, and # by the second. */
static const char *filled(writer *self, const char *pattern, const char *first, const char *second)
{
    CK_AUTO(ck_text) text = {0};
    for (const char *at = pattern; *at; at++) {
        if (*at == '$' || *at == '#')
            ck_text_add(&text, *at == '$' ? first : second);
        else
            ck_text_append(&text, at, 1);
    }
    return FORMAT(self, "%s", text.data);
}

/* Mostly the dimension's own axis. */
static value draw_index(writer *self, int own, ck_axes open)
{
    static const char *const patterns[] = {"$ + 1",  "$ - 2",         "2 * $",    "5 - $",
                                           "$ // 2", "$ // group",    "$ % 3",    "$ + #",
                                           "$ - #",  "2 * $ + # - 1", "picks[$]", "$"};
    if (open & ck_axis_bit(own) && chance(&self->dice, 75))
        return (value){axis_names[own], ck_axis_bit(own)};
    if (chance(&self->dice, 15))
        return (value){"0", 0};
    int first = axis_among(self, open);
    int second = axis_among(self, open);
    const char *pattern = PICKED(self, patterns);
    return (value){filled(self, pattern, axis_names[first], axis_names[second]),
                   ck_axis_bit(first) | (strchr(pattern, '#') ? ck_axis_bit(second) : 0)};
}

static int declare_input(writer *self, ck_axes axes)
{
    const char *sizes = "";
    const char *shape = "";
    CK_EACH_AXIS (axis, axes) {
        bool is_broadcast = chance(&self->dice, 10);
        sizes =
            FORMAT(self, "%s%s%s%s", sizes, *sizes ? ", " : "", size_names[axis], is_broadcast ? "|1" : "");
        shape = FORMAT(self, "%s%s%d", shape, *shape ? "," : "", is_broadcast ? 1 : self->extents[axis]);
    }
    bool is_turned = ck_axes_count(axes) > 1 && chance(&self->dice, 20);
    ck_text_format(&self->dice.inputs, ", \"x%d\": \"T[%s]\"", self->input_count, sizes);
    ck_text_format(&self->dice.sketches, " x%d=@[%s]%s", self->input_count, shape, is_turned ? ":T" : "");
    self->input_axes[self->input_count] = axes;
    return self->input_count++;
}

static value draw_load(writer *self, ck_axes open)
{
    bool reads_back = self->between && chance(&self->dice, 60);
    bool is_new = self->input_count == 0 || (self->input_count < MOST_INPUTS && chance(&self->dice, 60));
    int input = reads_back ? 0
                : is_new   ? declare_input(self, some_of(self, open))
                           : roll(&self->dice, self->input_count);
    value load = {.text = ""};
    CK_EACH_AXIS (axis, reads_back ? self->between : self->input_axes[input]) {
        value index = draw_index(self, axis, open);
        load = (value){FORMAT(self, "%s%s%s", load.text, *load.text ? ", " : "", index.text),
                       load.axes | index.axes};
    }
    load.text =
        reads_back ? FORMAT(self, "between[%s]", load.text) : FORMAT(self, "x%d[%s]", input, load.text);
    return load;
}

static value draw_condition(writer *self, ck_axes open)
{
    static const char *const patterns[] = {"$ <= # + 1", "$ + # > 1",    "$ % 3 != 1",
                                           "$ < 3",      "picks[$] > 0", "$ != #"};
    int first = axis_among(self, open);
    int second = axis_among(self, open);
    const char *pattern = PICKED(self, patterns);
    return (value){filled(self, pattern, axis_names[first], axis_names[second]),
                   ck_axis_bit(first) | (strchr(pattern, '#') ? ck_axis_bit(second) : 0)};
}

static value draw_value(writer *self, ck_axes open, int depth);

static value draw_function(writer *self, ck_axes open, int depth)
{
    static const char *const patterns[] = {"tanh($)",
                                           "sin($)",
                                           "cos($)",
                                           "sigmoid($)",
                                           "erf($)",
                                           "erfc($)",
                                           "atan($)",
                                           "gelu($)",
                                           "softplus($)",
                                           "(-$)",
                                           "exp(sin($))",
                                           "exp2(cos($))",
                                           "expm1(tanh($))",
                                           "log(2 + sin($))",
                                           "log2(2 + cos($))",
                                           "log10(2 + sin($))",
                                           "log1p(sigmoid($))",
                                           "sqrt(2 + sin($))",
                                           "rsqrt(2 + cos($))",
                                           "cbrt(2 + sin($))",
                                           "tan(sin($))",
                                           "asin(sin($) / 2)",
                                           "acos(cos($) / 2)",
                                           "sinh(sin($))",
                                           "cosh(sin($))",
                                           "abs($ + 0.11)",
                                           "tanh($) ** 2",
                                           "clamp($, -0.31, 0.43)"};
    value operand = draw_value(self, open, depth - 1);
    return (value){filled(self, PICKED(self, patterns), operand.text, ""), operand.axes};
}

static value draw_pair(writer *self, ck_axes open, int depth)
{
    static const char *const patterns[] = {"($ + #)",
                                           "($ - #)",
                                           "($ * #)",
                                           "($ * #)",
                                           "($ / (2 + sin(#)))",
                                           "max($, # + 0.13)",
                                           "min($ + 0.17, #, 0.29)",
                                           "atan2($, 2 + cos(#))",
                                           "hypot(2 + sin($), #)",
                                           "(2 + sin($)) ** tanh(#)",
                                           "fma($, #, 1)"};
    value first = draw_value(self, open, depth - 1);
    value second = draw_value(self, open, depth - 1);
    if (chance(&self->dice, 15)) {
        value condition = draw_condition(self, open);
        return (value){FORMAT(self, "(%s if %s else %s)", first.text, condition.text, second.text),
                       first.axes | second.axes | condition.axes};
    }
    return (value){FORMAT(self, "(%s)", filled(self, PICKED(self, patterns), first.text, second.text)),
                   first.axes | second.axes};
}

/* Under a mask, a row may keep nothing, and must still give a finite value. */
static value draw_crossing(writer *self, ck_axes open, int axis, int depth)
{
    static const char *const sums[] = {"tanh(sum($, over=#) / 3)", "max(max($, over=#), -3.1)",
                                       "min(min($, over=#), 3.1)", "prod(1 + tanh($) / 9, over=#)"};
    static const char *const unmasked_sums[] = {"mean($, over=#)", "tanh(logsumexp($, over=#) / 4)"};
    static const char *const runs[] = {
        "tanh(cumsum($, over=#) / 3)",  "tanh(cumsum($, over=#, reverse=true, exclusive=true))",
        "cumprod(sin($), over=#)",      "cumprod(cos($), over=#, exclusive=true, reverse=true)",
        "max(cummax($, over=#), -3.1)", "shuffle_up($, 1, over=#)",
        "shuffle_xor($, 1, over=#)"};
    static const char *const unmasked_runs[] = {"softmax($, over=#)", "sort($, over=#)"};
    bool is_plain = !(self->masked & ck_axis_bit(axis)) && chance(&self->dice, 35);
    bool keeps_axis = open & ck_axis_bit(axis) && chance(&self->dice, 60);
    ck_axes gained = self->masked & ck_axis_bit(axis) ? self->masked : 0;
    value operand = draw_value(self, open | ck_axis_bit(axis), depth - 1);
    if (keeps_axis)
        return (value){filled(self, is_plain ? PICKED(self, unmasked_runs) : PICKED(self, runs), operand.text,
                              axis_names[axis]),
                       operand.axes | gained | ck_axis_bit(axis)};
    if (gained || chance(&self->dice, 50))
        return (value){filled(self, is_plain ? PICKED(self, unmasked_sums) : PICKED(self, sums), operand.text,
                              axis_names[axis]),
                       (operand.axes | gained) & ~ck_axis_bit(axis)};
    value other = draw_value(self, open | ck_axis_bit(axis), depth - 1);
    const char *first =
        is_plain ? FORMAT(self, "softmax(%s, over=%s)", operand.text, axis_names[axis]) : operand.text;
    return (value){FORMAT(self, "tanh(dot(%s, %s, over=%s) / 3)", first, other.text, axis_names[axis]),
                   (operand.axes | other.axes) & ~ck_axis_bit(axis)};
}

static value draw_value(writer *self, ck_axes open, int depth)
{
    value name = self->name_count > 0 ? self->names[roll(&self->dice, self->name_count)] : (value){0};
    if (name.text && ck_axes_within(name.axes, open) && chance(&self->dice, 25))
        return name;
    int kind = depth > 0 ? roll(&self->dice, 10) : 0;
    ck_axes whole = (ck_axis_bit(AXES) - 1) & ~self->tiled;
    if (kind >= 6 && whole)
        return draw_crossing(self, open, axis_among(self, whole), depth);
    if (kind >= 3)
        return draw_pair(self, open, depth);
    return kind >= 1 ? draw_function(self, open, depth) : draw_load(self, open);
}

/* Gives the loop's statements, and lists its variable as a name. */
static const char *draw_loop(writer *self, ck_axes open, int axis)
{
    static const char *const bounds[] = {"", "", ", \"from\": 1", ", \"to\": \"picks[0] + 2\""};
    ck_axes inner = open | ck_axis_bit(axis);
    value first = draw_value(self, inner, 1);
    value second = draw_value(self, inner, 1);
    const char *mask =
        chance(&self->dice, 40) ? FORMAT(self, ", \"where\": \"%s\"", draw_condition(self, inner).text) : "";
    const char *step = *mask || chance(&self->dice, 40) ? "sum($ * #" : "dot($, #";
    self->names[self->name_count++] = (value){"tanh(total)", open};
    return FORMAT(self,
                  "\"total: T[%s] = 0.5\", {\"for\": \"%s\"%s%s, \"do\": [\"total += %s, over=%s) / 3\"]}, ",
                  joined(self, open, axis_names), axis_names[axis], PICKED(self, bounds), mask,
                  filled(self, step, first.text, second.text), axis_names[axis]);
}

static const char *draw_store(writer *self, const char *tensor, ck_axes axes, const char *also)
{
    value condition = chance(&self->dice, 30) ? draw_condition(self, axes) : (value){0};
    self->masked = condition.axes;
    value stored = draw_value(self, axes, 3);
    self->masked = 0;
    const char *line = FORMAT(self, "\"%s[%s] %s %s%s\"", tensor, joined(self, axes, axis_names),
                              chance(&self->dice, 15) ? "+=" : "=", stored.text, also);
    return condition.text ? FORMAT(self, "{\"where\": \"%s\", \"do\": [%s]}", condition.text, line) : line;
}

static const char *draw_pass(writer *self, const char *tensor, ck_axes axes)
{
    ck_axes grid = chance(&self->dice, 35) ? some_of(self, axes) : 0;
    ck_axes spare = (ck_axis_bit(AXES) - 1) & ~axes;
    int loop = spare && chance(&self->dice, 30) ? axis_among(self, spare) : -1;
    self->tiled = grid | (loop >= 0 ? ck_axis_bit(loop) : 0);
    self->name_count = 0;
    const char *lines = loop >= 0 ? draw_loop(self, axes, loop) : "";
    const char *also = loop >= 0 ? " + tanh(total)" : "";
    if (chance(&self->dice, 50)) {
        value shared = draw_value(self, axes, 2);
        lines = FORMAT(self, "%s\"shared = %s\", ", lines, shared.text);
        also = FORMAT(self, "%s * shared", also);
        self->names[self->name_count++] = (value){"shared", shared.axes};
    }
    const char *store = draw_store(self, tensor, axes, also);
    static const char *const quoted[AXES] = {"\"a\"", "\"b\"", "\"c\"", "\"d\""};
    return FORMAT(self, "{%s\"body\": [%s%s]}",
                  grid ? FORMAT(self, "\"grid\": [%s], ", joined(self, grid, quoted)) : "", lines, store);
}

ck_gradient_call ck_random_smooth_make(ck_arena *arena, uint64_t seed)
{
    writer state = {.dice = draft_start(arena, seed)};
    writer *self = &state;
    int longest = roll(&self->dice, AXES);
    /* One kernel in seven has an axis that a dot streams. */
    bool is_long = seed % 7 == 0;
    for (int axis = 0; axis < AXES; axis++) {
        self->extents[axis] = roll_between(&self->dice, 1, axis == longest ? 70 : is_long ? 3 : 7);
        self->extents[axis] += is_long && axis == longest ? CK_LARGE_EXTENT : 0;
    }
    const char *passes = "";
    const char *scratch = "";
    if (chance(&self->dice, 30)) {
        ck_axes axes = some_of(self, ck_axis_bit(AXES) - 1);
        passes = FORMAT(self, "%s, ", draw_pass(self, "between", axes));
        scratch = FORMAT(self, "\"between\": \"T[%s]\"", joined(self, axes, size_names));
        self->between = axes;
    }
    ck_axes axes = some_of(self, ck_axis_bit(AXES) - 1);
    passes = FORMAT(self, "%s%s", passes, draw_pass(self, "y", axes));
    const int *extents = self->extents;
    int tiled = roll(&self->dice, AXES);
    int tile = 1 << roll_between(&self->dice, 1, 4);
    const char *schedule = chance(&self->dice, 40) ? FORMAT(self, ", \"schedule\": {\"tile\": {\"%s\": %d}}",
                                                            axis_names[tiled], tile)
                                                   : "";
    ck_gradient_call call = {
        .kernel = FORMAT(self,
                         "{\"types\": {\"T\": \"float\"}, \"inputs\": {\"sizes\": \"u8[A, B, C, D]\", "
                         "\"picks\": \"i32[P]\", \"group\": \"index\"%s}, "
                         "\"outputs\": {\"y\": \"T[%s]\"}, \"scratch\": {%s}, \"axes\": {\"a\": \"A\", "
                         "\"b\": \"B\", \"c\": \"C\", \"d\": \"D\"}, \"passes\": [%s]}",
                         ck_text_string(&self->dice.inputs), joined(self, axes, size_names), scratch, passes),
        .tensors = FORMAT(self, "sizes=u8[%d,%d,%d,%d] picks=i32[70]:range(-1,6)%s", extents[0], extents[1],
                          extents[2], extents[3], ck_text_string(&self->dice.sketches)),
        .params = FORMAT(self, "\"args\": {\"group\": %d}%s", roll_between(&self->dice, -1, 3), schedule)};
    draft_release(&self->dice);
    return call;
}
