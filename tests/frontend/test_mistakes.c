/* Each mistake gets its kind, points at its cause, and says how to mend it. */
#include <stdlib.h>

#include "tests/frontend/support.h"

typedef struct {
    const char *name;
    const char *changes;
    const char *pointer;
    const char *at; /* the text that starts at the column; NULL for no column */
    const char *message;
} kernel_mistake;

typedef struct {
    const char *name;
    const char *changes;
    const char *tensors;
    const char *pointer;
    const char *message;
} argument_mistake;

#define FIRST "/kernel/body/0"
#define SECOND "/kernel/body/1"

/* clang-format off */
static const kernel_mistake syntax[] = {
    {"unclosed bracket", BODY("y[m, n] = exp(x[m, n]"), FIRST, "", "expected ')', not the end"},
    {"missing operand", BODY("y[m, n] = x[m, n] + * 2"), FIRST, "* 2", "expected a value, not '*'"},
    {"missing else", BODY("y[m, n] = 1 if n > 0"), FIRST, "", "expected 'else'"},
    {"no assignment", BODY("x[m, n]"), FIRST, "", "expected '=', '+=', '-=' or '*='"},
    {"C's and", BODY("y[m, n] = m > 0 && n > 0"), FIRST, "&&", "write 'and'"},
    {"C's choice", BODY("y[m, n] = n > 0 ? 1 : 2"), FIRST, "?", "'a if condition else b'"},
    {"C's float", BODY("y[m, n] = 1.0f"), FIRST, "1.0f", "'1.0f' is not a number"},
    {"a slice", BODY("y[m, n] = x[m, :]"), FIRST, ":", "index with an axis"},
    {"two statements", BODY("s = 1; y[m, n] = s"), FIRST, ";", "a string of its own"},
    {"= for ==", BODY({"if": "M = 2", "then": []}), FIRST "/if", "= 2", "write '=='"},
    {"a pasted minus sign", BODY("y[m, n] = 1 \u2212 x[m, n]"), FIRST, "\xe2\x88\x92", "not ASCII"},
    {"columns count characters", BODY("y[m, n] = ('\u00e9' == TARGET) + oops"), FIRST, "oops", "unknown name"},
    {"unclosed text", BODY("y[m, n] = TARGET == 'cpu"), FIRST, "'cpu", "no closing quote"},
    {"assigning to a call", BODY("exp(m) = 1"), FIRST, "exp", "only a name or a tensor's element"},
    {"a star in a body", BODY("y[m, n] = x[*M, n]"), FIRST, "*M", "only in a tensor's shape"},
};

static const kernel_mistake keys[] = {
    {"top level", KERNEL("sheduels": []), "/kernel/sheduels", NULL, "did you mean 'schedules'?"},
    {"of a loop", BODY({"for": "n", "form": 1, "do": []}), FIRST "/form", NULL, "did you mean 'from'?"},
    {"of a pass", KERNEL("passes": [{"gird": [], "body": []}]), "/kernel/passes/0/gird", NULL, "'grid'?"},
    {"of a schedule", KERNEL("schedules": [{"stage": 2}]), "/kernel/schedules/0/stage", NULL, "'stages'?"},
    {"given twice", KERNEL("let": {"a": 1, "a": 2}), "/kernel/let/a", NULL, "given twice"},
    {"no body", KERNEL("body": null), "/kernel", NULL, "the key 'body' is missing"},
    {"no do", BODY({"for": "n"}), FIRST, NULL, "the key 'do' is missing"},
    {"a body that is no list", KERNEL("body": "y[m, n] = 0"), "/kernel/body", NULL, "must be a list"},
    {"a number as a statement", BODY(3), FIRST, NULL, "a statement is a string"},
    {"passes beside a body", KERNEL("body": [], "passes": [{"body": []}]), "/kernel/passes", NULL, "replaces"},
    {"a body beside use", KERNEL("use": "softmax", "body": []), "/kernel/body", NULL, "edit a copy"},
    {"a key with a slash", KERNEL("require": {"N / ": "even"}), "/kernel/require/N ~1 ", "", "a value"},
};

static const kernel_mistake names[] = {
    {"unknown", BODY("y[m, n] = x[m, nn]"), FIRST, "nn", "unknown name 'nn'; did you mean 'n'?"},
    {"a key struck twice", BODY("y[m, n] = expp(n)"), FIRST, "expp", "did you mean 'exp'?"},
    {"like no other", BODY("y[m, n] = gamma"), FIRST, "gamma", "declare it in the signature"},
    {"Python's True", BODY("y[m, n] = True"), FIRST, "True", "did you mean 'true'?"},
    {"NumPy's where", BODY("y[m, n] = where(n > 0, 1, 2)"), FIRST, "where", "'a if condition else b'"},
    {"sorting", BODY("y[m, n] = sorted(x[m, n])"), FIRST, "sorted", "write sort(x, over=n)"},
    {"a function that is no slip", BODY("y[m, n] = asinh(x[m, n])"), FIRST, "asinh", "no inverse hyperbolic"},
    {"one that is easily written", BODY("y[m, n] = exp10(x[m, n])"), FIRST, "exp10", "write '10.0 ** x'"},
    {"a call is not of a constant", BODY("y[m, n] = ifn(x[m, n])"), FIRST, "ifn", "no such function"},
    {"a value is not a function", BODY("y[m, n] = mix"), FIRST, "mix", "declare it in the signature"},
    {"an overlap of a size", KERNEL("overlap": {"N": "copy"}), "/kernel/overlap/N", NULL, "is not a tensor"},
    {"an unknown rule", KERNEL("overlap": {"x": "inplace"}), "/kernel/overlap/x", NULL, "'in_place'?"},
    {"a copied output", KERNEL("overlap": {"y": "copy"}), "/kernel/overlap/y", NULL, "only an input"},
    {"C's type", KERNEL("outputs": {"y": "float[M, N]"}), "/kernel/outputs/y", "float", "write f32"},
    {"in a live arm", BODY("y[m, n] = 1 if n > 0 else z"), FIRST, "z", "unknown name 'z'"},
    {"in a loop that never runs", BODY({"for": "n", "to": 0, "do": ["y[m, n] = z"]}), FIRST "/do/0", "z", "'z'"},
    {"updated in a live branch", BODY({"if": "M > 0", "then": ["z += 1"]}), FIRST "/then/0", "z", "unknown name"},
    {"after its block", BODY({"where": "n > 0", "do": ["s = 1", "y[m, n] = s"]}, "y[m, n] = s"), SECOND, "s",
     "its block has ended"},
    {"never read", BODY("total: f32 = 0", "totl = 1", "y[m, n] = total"), SECOND, "totl", "'total'?"},
    {"named twice", BODY("s = 1", "s = s + 1", "y[m, n] = s"), SECOND, "s", "declare a variable"},
    {"a local and a size", BODY("N = 1", "y[m, n] = N"), FIRST, "N", "'N' is already a size"},
    {"an input and a comptime value", KERNEL("comptime": {"x": 1}), "/kernel/inputs/x", NULL, "declared twice"},
    {"a size and an axis", KERNEL("inputs": {"x": "f32[M, n]"}), "/kernel/inputs/x", "n", "declared twice"},
    {"not a name", KERNEL("let": {"a b": 1}), "/kernel/let/a b", NULL, "cannot be a name"},
    {"lets in a cycle", KERNEL("let": {"a": "b", "b": "a"}), "/kernel/let/b", NULL, "in terms of each other"},
    {"recursion", KERNEL("recipes": {"f(t)": "f(t)"}), "/kernel/recipes/f(t)", NULL, "in terms of itself"},
    {"a recipe's arguments", KERNEL("recipes": {"f(t)": "t"}, "body": ["y[m, n] = f(1, 2)"]), FIRST, "f(",
     "f takes 1 argument, not 2"},
    {"an axis in a let", KERNEL("let": {"a": "n"}), "/kernel/let/a", "n", "only in a body"},
    {"an axis through a recipe, on the host", KERNEL("recipes": {"f()": "n"}, "require": {"f() > 0": "no"}),
     "/kernel/recipes/f()", "n", "only a body can call it"},
    {"a load on the host", KERNEL("require": {"x[0, 0] > 0": "no"}), "/kernel/require/x[0, 0] > 0", "x[", "host"},
    {"a grid axis that is not declared", KERNEL("grid": ["M"]), "/kernel/grid/0", NULL, "did you mean 'm'?"},
    {"a class of types", KERNEL("types": {"T": "floats"}), "/kernel/types/T", NULL, "did you mean 'float'?"},
};

static const kernel_mistake types[] = {
    {"a float index", BODY("y[m, n] = x[m, n / 2]"), FIRST, "/ 2", "divide with //"},
    {"signed with unsigned", BODY("y[m, n] = i32(n) + u32(n)"), FIRST, "+", "cast the u32, as in i64(x)"},
    {"an index with u64", BODY("y[m, n] = n * u64(n)"), FIRST, "*", "i64 and u64 differ in sign"},
    {"a literal beyond its operand", BODY("y[m, n] = u8(n) + 256"), FIRST, "+", "256 does not fit u8"},
    {"a literal beyond its cast", BODY("y[m, n] = u32(-1)"), FIRST, "-1", "-1 does not fit u32"},
    {"a number as a condition", BODY({"where": "n", "do": []}), FIRST "/where", "n", "as in x != 0"},
    {"bits of a float", BODY("y[m, n] = x[m, n] & 1"), FIRST, "&", "takes integers"},
    {"bitcast across widths", BODY("y[m, n] = bitcast(x[m, n], i64)"), FIRST, "bitcast", "one width"},
    {"a tensor without an index", BODY("y[m, n] = x + 1"), FIRST, "x +", "a tensor without an index"},
    {"too few indices", BODY("y[m, n] = x[m]"), FIRST, "x[", "x takes 2 indices, not 1"},
    {"indexing a tile", BODY("s = x[m, n]", "y[m, n] = s[n]"), SECOND, "s[", "drop the brackets"},
    {"an attribute", BODY("y[m, n] = f32.maxx"), FIRST, "f32", "did you mean 'max'?"},
    {"outside a list", BODY("y[m, n] = (1, 2)[2]"), FIRST, "2]", "no item 2 in a list of 2"},
    {"a fractional size", KERNEL("outputs": {"y": "f32[M, N / 2]"}), "/kernel/outputs/y", "/", "// or cdiv"},
    {"an absent tensor", KERNEL("inputs": {"x": "f32[M, N]", "b": "f32[N]?"}, "body": ["y[m, n] = b[n]"]), FIRST,
     "b[", "only if has(b)"},
};

static const kernel_mistake axes[] = {
    {"a store lacks an axis", BODY("y[m, 0] = x[m, n]"), FIRST, "x[", "varies along 'n'"},
    {"a variable lacks an axis", BODY("s: f32[m] = x[m, n]"), FIRST, "x[", "declare it with that axis"},
    {"cubes would race", BODY("y[0, n] = sum(x[m, n], over=m)"), FIRST, "y[", "cubes would race"},
    {"a race in a loop with bounds from the grid",
     BODY({"for": "n", "to": "first(m)", "do": ["y[0, 0] = 1"]}), FIRST "/do/0", "y[", "cubes would race"},
    {"a store to an input", BODY("x[m, n] = 0"), FIRST, "x[", "cannot be stored to"},
    {"a store without an index", BODY("y += 1"), FIRST, "y", "a store needs an index"},
    {"a narrow atomic", KERNEL("outputs": {"y": "i16[M, N]"}, "body": ["y[m, n] += 1"]), FIRST, "y[", "32 or 64"},
    {"outside its loop", BODY({"for": "n", "do": []}, "y[m, n] = 0"), SECOND, "n]", "only inside"},
    {"a loop within itself", BODY({"for": "n", "do": [{"for": "n", "do": []}]}), FIRST "/do/0/for", "n",
     "declare another axis"},
    {"a loop over the grid", BODY({"for": "m", "do": []}), FIRST "/for", NULL, "is in the grid"},
    {"if on a tile", BODY({"if": "n > 0", "then": []}), FIRST "/if", ">", "use 'where'"},
    {"a tile as a bound", BODY({"for": "n", "to": "m", "do": []}), FIRST "/to", "m", "must be a scalar"},
    {"over a size", BODY("y[m, n] = sum(x[m, n], over=N)"), FIRST, "N)", "did you mean 'n'?"},
    {"no over", BODY("y[m, n] = sum(x[m, n])"), FIRST, "sum", "as in over=n"},
    {"NumPy's axis", BODY("y[m, n] = sum(x[m, n], axis=n)"), FIRST, "axis", "the choices are over"},
    {"a scan of two axes", BODY("y[m, n] = cumsum(x[m, n], over=(m, n))"), FIRST, "(m, n)", "takes one axis"},
    {"a flag that is not comptime", BODY("y[m, n] = cumsum(x[m, n], over=n, reverse=N > 1)"), FIRST, ">",
     "'reverse' must be comptime"},
    {"a wide ballot", KERNEL("tile": {"m": 65}, "body": ["y[m, n] = ballot(m > 0, over=m)"]), FIRST, "ballot",
     "64 places"},
    {"a dot that cannot be masked",
     KERNEL("axes": {"m": "M", "n": "N", "k": "N"},
            "body": [{"where": "m + n > k", "do": ["y[m, n] = dot(x[m, k], x[n, k], over=k)"]}]),
     FIRST "/do/0", "dot", "none can be masked"},
    {"separable's count", BODY("y[m, n] = dot(separable(n, n), x[m, n], over=n)"), FIRST, "dot", "1, not 2"},
    {"separable's order", BODY("y[m, n] = dot(separable(n, m), x[m, n], over=(m, n))"), FIRST, "dot", "order"},
    {"separable alone", BODY("y[m, n] = separable(n)"), FIRST, "separable", "only dot takes"},
};

#define PINNED(...) \
    "{\"kernel\": {\"axes\": {\"m\": 24, \"n\": 8}, \"grid\": [], \"body\": [\"s: f32[m, n] = 0\", \"t: f32[n] = 0\"]," \
    #__VA_ARGS__ "}}"

static const kernel_mistake schedules[] = {
    {"a tile of nothing", KERNEL("tile": {"m": 0}), "/kernel/tile/m", NULL, "at least 1"},
    {"a tile from a size", KERNEL("tile": {"m": "M"}), "/kernel/tile/m", "M", "use 'schedules' with 'when'"},
    {"a size that shows is not stated", KERNEL("tile": null, "body": ["y[m, n] = first(m)"]), FIRST, "first",
     "so state it"},
    {"a size that shows is changed",
     REQUEST("kernel": {"body": ["y[m, n] = cumsum(x[m, n], over=m)"]}, "schedule": {"tile": {"m": 4}}),
     "/schedule/tile/m", NULL, "must stay 2"},
    {"an output's stride in a when", KERNEL("schedules": [{"when": "is_contiguous(y, 1)"}]), "/kernel/schedules/0/when", "is_contiguous", "for an input"},
    {"a stride in a let", KERNEL("let": {"dense": "is_contiguous(x, 1)"}, "schedules": [{"when": "dense"}]), "/kernel/let/dense", "is_contiguous", "works only"},
    {"a scalar is tiled", KERNEL("tile": {}, "schedules": [{"tile": {"m": 4}}]), "/kernel/schedules/0/tile/m",
     NULL, "'m' is a scalar"},
    {"an axis that the request invents", REQUEST("schedule": {"tile": {"q": 4}}), "/schedule/tile/q", NULL,
     "the choices are m, n"},
    {"a scope", KERNEL("scope": "warp"), "/kernel/scope", NULL, "unit, plane, cube"},
    {"a cube without planes", KERNEL("scope": "cube"), "/kernel/scope", NULL, "needs 'planes'"},
    {"too many planes", KERNEL("scope": "cube", "planes": 33), "/kernel/planes", NULL, "32 planes on sm_90a"},
    {"no stages", KERNEL("stages": 0), "/kernel/stages", NULL, "from 1 to"},
    {"a layout of no variable", PINNED("layouts": {"z": "unit"}), "/kernel/layouts/z", NULL, "not a declared"},
    {"a layout of one axis", PINNED("layouts": {"t": "unit"}), "/kernel/layouts/t", NULL, "two tile axes"},
    {"a layout's scope", PINNED("scope": "plane", "layouts": {"s": "unit"}), "/kernel/layouts/s", NULL,
     "only for unit scope"},
    {"an inexact layout", PINNED("layouts": {"s": "contiguous"}), "/kernel/layouts/s", NULL, "do not divide"},
    {"the owner of an unpinned variable", BODY("s: f32[m, n] = 0", "y[m, n] = owner(s)"), SECOND, "s)", "pins"},
};

static const kernel_mistake extensions[] = {
    {"no such recipe", KERNEL("use": "softmax", "recipes": {"mask": "true"}), "/kernel/recipes/mask", NULL,
     "no recipe 'mask' to replace"},
    {"a clash with the signature", KERNEL("use": "softmax", "inputs": {"N": "f32"}), "/kernel/inputs/N", NULL,
     "of the kernel in use"},
    {"a private name", KERNEL("use": "attention", "recipes": {"mask": "_sharers > d"}), "/kernel/recipes/mask",
     "_sharers", "the recipe's parameters are b, h, i, j"},
    {"other parameters", KERNEL("use": "attention", "recipes": {"mask(i, j)": "j <= i"}),
     "/kernel/recipes/mask(i, j)", NULL, "has 4 parameters, not 2"},
};

#define PAIR(...) "{\"kernel\": {\"types\": {\"T\": \"float\"}, \"inputs\": {\"x\": \"T[M, N]\", " #__VA_ARGS__ "}}}"

static const argument_mistake arguments[] = {
    {"sizes disagree", PAIR("z": "T[N]"), "x=f32[2,3] z=f32[4]", "/args/z", "N is 3 in x, but 4 in z"},
    {"an expression disagrees", PAIR("z": "T[N + 1]"), "x=f32[2,3] z=f32[3]", "/args/z", "must be 4"},
    {"neither the size nor 1", PAIR("z": "T[N|1]"), "x=f32[2,3] z=f32[2]", "/args/z", "3 in x, but 2 in z"},
    {"types disagree", PAIR("z": "T[N]"), "x=f32[2,3] z=f16[3]", "/args/z", "must be f32, as x is"},
    {"outside the class", PAIR("z": "T[N]?"), "x=i32[2,3]", "/args/x", "T takes only float types, not i32"},
    {"the rank", "{}", "x=f32[6]", "/args/x", "x is f32[M, N], so it needs 2 dimensions"},
    {"a missing tensor", PAIR("z": "T[N]"), "x=f32[2,3]", "/args", "'z' is missing; it is T[N]"},
    {"a missing scalar", PAIR("z": "f32"), "x=f32[2,3]", "/args", "the scalar 'z' is missing"},
    {"a tensor for a scalar", PAIR("z": "f32"), "x=f32[2,3] z=f32[1]", "/args/z", "give a plain number"},
    {"a fraction for an integer", REQUEST("kernel": {"inputs": {"x": "f32[M, N]", "k": "i32"}}, "args": {"k": 1.5}),
     NULL, "/args/k", "k: "},
    {"an unknown argument", "{}", "x=f32[2,3] xx=f32[1]", "/args/xx", "did you mean 'x'?"},
    {"a comptime value among the arguments", REQUEST("kernel": "softmax", "args": {"axis": 0}), NULL, "/args/axis",
     "give it under 'comptime'"},
    {"an unknown comptime value", REQUEST("kernel": "softmax", "comptime": {"axes": 0}), NULL, "/comptime/axes",
     "did you mean 'axis'?"},
    {"a number for a boolean", REQUEST("kernel": "softmax", "comptime": {"logarithm": 1}), NULL,
     "/comptime/logarithm", "must be a boolean"},
    {"text for a number",
     REQUEST("kernel": {"comptime": {"K": 1}, "body": ["y[m, n] = K < 2"]}, "comptime": {"K": "two"}), NULL,
     "/comptime/K", "'K' must be a number, not 'two'"},
    {"an axis out of range", REQUEST("kernel": "softmax", "comptime": {"axis": 2}), NULL, "/comptime/axis",
     "out of range for x"},
    {"an unknown type", REQUEST("kernel": "softmax", "types": {"T": "bf61"}), NULL, "/types/T", "'bf16'?"},
    {"an unknown output", REQUEST("outputs": ["z"]), NULL, "/outputs/0", "no output 'z'"},
    {"stars that do not broadcast", REQUEST("kernel": "matmul"), "a=f32[2,1,1] b=f32[3,1,1]", "/args/b",
     "*B is [2] in a, but [3] in b"},
    {"a requirement", KERNEL("require": {"N % 2 == 0": "N must be even"}), NULL, "/args",
     "N must be even (\"N % 2 == 0\" fails, with N = 3)"},
    {"a requirement comes before the outputs",
     KERNEL("require": {"N > 5": "too short"}, "outputs": {"y": "f32[M, N - 5]"}), NULL, "/args", "too short"},
    {"a negative size", KERNEL("outputs": {"y": "f32[M, N - 5]"}), NULL, "/kernel/outputs/y", "comes to -2"},
    {"a size that overflows", KERNEL("outputs": {"y": "f32[M, N * 2 ** 62 * 4]"}), NULL, "/kernel/outputs/y",
     "overflows"},
    {"an output's shape", "{}", "x=f32[2,3] y=f32[3,2]", "/args/y", "must have the shape [2, 3], not [3, 2]"},
    {"an output that overlaps itself", "{}", "x=f32[2,3] y=f32[2,3]:strides(0,1)", "/args/y", "overlap itself"},
    {"a size that only an output has", KERNEL("outputs": {"y": "f32[M, W]"}), NULL, "/args", "given as a buffer"},
};
/* clang-format on */

/* The string that a JSON pointer leads to, or the key there if the mistake is in a key. */
static const char *text_at(ck_arena *arena, const cJSON *json, const char *here, const char *pointer)
{
    if (strcmp(here, pointer) == 0)
        return strstr(here, "/require/") ? json->string : json->valuestring;
    const char *text = NULL;
    int index = 0;
    for (const cJSON *item = json->child; item && !text; item = item->next) {
        const char *key = item->string ? item->string : ck_arena_format(arena, "%d", index++);
        text = text_at(arena, item, ck_json_pointer(arena, here, key), pointer);
    }
    return text;
}

static void assert_column(const char *changes, const ck_error *error, const char *at)
{
    CK_AUTO(ck_arena) arena = {0};
    cJSON *params = parse_json(whole_request(&arena, changes));
    const char *text = ck_arena_format(&arena, "%s", text_at(&arena, params, "", error->pointer));
    cJSON_Delete(params);
    assert_true(error->column > 0);
    for (int column = 1; column < error->column && *text; column += (*text & 0xC0) != 0x80)
        text++;
    if (*at ? strncmp(text, at, strlen(at)) != 0 : *text != '\0')
        fail_msg("column %d is at \"%s\", not \"%s\"", error->column, text, at);
}

static ck_error refusal_of(const char *changes, const char *tensors)
{
    CK_AUTO(ck_trial) trial = {0};
    assert_false(bind_row(&trial, "sm_90a", changes, tensors) && check_all(&trial));
    return trial.error;
}

static void test_kernel_mistake(void **state)
{
    const kernel_mistake *row = *state;
    ck_error error = refusal_of(row->changes, NULL);
    assert_holds(error.message, row->message);
    assert_int_equal(error.kind, CK_ERROR_INVALID_KERNEL);
    assert_string_equal(error.pointer, row->pointer);
    if (row->at)
        assert_column(row->changes, &error, row->at);
    else
        assert_int_equal(error.column, 0);
}

static void test_argument_mistake(void **state)
{
    const argument_mistake *row = *state;
    ck_error error = refusal_of(row->changes, row->tensors);
    assert_holds(error.message, row->message);
    assert_int_equal(error.kind, CK_ERROR_INVALID_ARGUMENT);
    assert_string_equal(error.pointer, row->pointer);
}

static void test_the_library_blames_the_recipe_that_it_cannot_use(void **state)
{
    (void)state;
    ck_error error = refusal_of(CK_JSON({"kernel": {"use": "attention", "recipes": {"mask": "i - j"}}}),
                                         "q=f32[1,1,4,8] k=f32[1,1,4,8] v=f32[1,1,4,8]");
    assert_string_equal(error.pointer, "/kernel/recipes/mask");
    assert_holds(error.message, "a condition must be a bool");
}

static void test_other_kinds(void **state)
{
    (void)state;
    ck_error error = refusal_of(CK_JSON({"kernel": "sofmax"}), NULL);
    assert_int_equal(error.kind, CK_ERROR_NOT_FOUND);
    assert_holds(error.message, "did you mean 'softmax'?");
    assert_int_equal(refusal_of(CK_JSON({"kernel": "prelude/cpu.h"}), NULL).kind, CK_ERROR_NOT_FOUND);
    assert_int_equal(refusal_of(CK_JSON({"kernel": {"version": 2}}), NULL).kind, CK_ERROR_UNSUPPORTED);
    assert_int_equal(refusal_of(CK_JSON({"kernel": 7}), NULL).kind, CK_ERROR_INVALID_REQUEST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_library_blames_the_recipe_that_it_cannot_use),
        cmocka_unit_test(test_other_kinds),
    };
    return CK_RUN_TABLE(test_kernel_mistake, syntax) + CK_RUN_TABLE(test_kernel_mistake, keys) +
           CK_RUN_TABLE(test_kernel_mistake, names) + CK_RUN_TABLE(test_kernel_mistake, types) +
           CK_RUN_TABLE(test_kernel_mistake, axes) + CK_RUN_TABLE(test_kernel_mistake, schedules) +
           CK_RUN_TABLE(test_kernel_mistake, extensions) + CK_RUN_TABLE(test_argument_mistake, arguments) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
