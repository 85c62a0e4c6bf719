/* The reference evaluator is the oracle of other tests, so here it is held to answers worked out from the
 * language's rules. */
#include "tests/support/harness.h"

/* y = an expression of a[n] and b[n], all in one tile of axis n. */
#define MAP(output, expression)                                                                 \
    "{\"kernel\": {\"types\": {\"T\": \"any\", \"U\": \"any = T\"},"                            \
    "\"inputs\": {\"a\": \"T[N]\", \"b\": \"U[N]?\"}, \"outputs\": {\"y\": \"" output "[N]\"}," \
    "\"axes\": {\"n\": \"N\"}, \"grid\": [], \"body\": [\"y[n] = " expression "\"]}}"

/* Statements over a[r, c], where c is a grid axis in tiles of 4. */
#define TILED(output, statements)                                                   \
    "{\"kernel\": {\"types\": {\"T\": \"any\"}, \"inputs\": {\"a\": \"T[R, C]\"},"  \
    "\"outputs\": {\"y\": \"" output "\"}, \"axes\": {\"r\": \"R\", \"c\": \"C\"}," \
    "\"grid\": [\"c\"], \"tile\": {\"c\": 4}, \"body\": [" statements "]}}"

#define STORE(expression) TILED("i32[R, C]", "\"y[r, c] = " expression "\"")
#define STORE_IF_POSITIVE(expression) \
    TILED("i32[R, C]", "{\"where\": \"a[r, c] > 0\", \"do\": [\"y[r, c] = " expression "\"]}")

#define SIGNS "a=i32[6]:data(7,-7,7,-7,5,-2147483648) b=i32[6]:data(2,2,-2,-2,0,-1)"
#define BITS "a=i16[4]:data(0,1,0x0F00,-1)"
#define SIX "a=i32[1,6]:data(1,2,3,4,5,6)"
#define MIXED "a=i32[1,6]:data(-1,2,-3,4,5,-6)"

/* clang-format off */
static const ck_known_row rows[] = {
    {"floor division", MAP("T", "a[n] // b[n]"), SIGNS, "y=i32[6]:data(3,-4,-4,3,0,-2147483648)"},
    {"modulo", MAP("T", "a[n] % b[n]"), SIGNS, "y=i32[6]:data(1,1,-1,-1,0,0)"},
    {"div_trunc", MAP("T", "div_trunc(a[n], b[n])"), SIGNS, "y=i32[6]:data(3,-3,-3,3,0,-2147483648)"},
    {"rem_trunc", MAP("T", "rem_trunc(a[n], b[n])"), SIGNS, "y=i32[6]:data(1,-1,1,-1,0,0)"},
    {"cdiv", MAP("T", "cdiv(a[n], b[n])"), SIGNS, "y=i32[6]:data(4,-3,-3,4,0,-2147483648)"},
    {"u64 division", MAP("T", "a[n] // b[n]"), "a=u64[1]:data(0xFFFFFFFFFFFFFFFF) b=u64[1]:data(2)",
     "y=u64[1]:data(0x7FFFFFFFFFFFFFFF)"},
    {"u64 order", MAP("bool", "a[n] > b[n]"), "a=u64[2]:data(0x8000000000000000,1) b=u64[2]:data(1)",
     "y=bool[2]:data(1,0)"},
    {"sums wrap in their own type", MAP("i32", "a[n] + b[n]"), "a=i8[2]:data(127,-128) b=i8[2]:data(1,-1)",
     "y=i32[2]:data(-128,127)"},
    {"integer powers", MAP("T", "a[n] ** b[n]"), "a=i8[6]:data(3,2,2,-1,0,0) b=i8[6]:data(4,7,-1,-3,0,-1)",
     "y=i8[6]:data(81,-128,0,-1,1,0)"},
    {"shift left", MAP("T", "a[n] << b[n]"), "a=u8[4]:data(3) b=i64[4]:data(7,8,-1,64)",
     "y=u8[4]:data(128,0,0,0)"},
    {"shift right", MAP("T", "a[n] >> b[n]"), "a=i8[4]:data(-8,-8,-8,8) b=i32[4]:data(1,8,-1,99)",
     "y=i8[4]:data(-4,-1,-1,0)"},
    {"signed mul_hi", MAP("T", "mul_hi(a[n], b[n])"),
     "a=i64[2]:data(-1,0x4000000000000000) b=i64[2]:data(1,-8)", "y=i64[2]:data(-1,-2)"},
    {"unsigned mul_hi", MAP("T", "mul_hi(a[n], a[n])"), "a=u64[1]:data(0xFFFFFFFFFFFFFFFF)",
     "y=u64[1]:data(0xFFFFFFFFFFFFFFFE)"},
    {"saturating_add", MAP("T", "saturating_add(a[n], b[n])"),
     "a=i8[3]:data(100,-100,1) b=i8[3]:data(100,-100,2)", "y=i8[3]:data(127,-128,3)"},
    {"saturating_sub", MAP("T", "saturating_sub(a[n], b[n])"), "a=u64[2]:data(1,5) b=u64[2]:data(2)",
     "y=u64[2]:data(0,3)"},
    {"count_ones", MAP("T", "count_ones(a[n])"), BITS, "y=i16[4]:data(0,1,4,16)"},
    {"leading_zeros", MAP("T", "leading_zeros(a[n])"), BITS, "y=i16[4]:data(16,15,4,0)"},
    {"trailing_zeros", MAP("T", "trailing_zeros(a[n])"), BITS, "y=i16[4]:data(16,0,8,0)"},
    {"find_first_set", MAP("T", "find_first_set(a[n])"), BITS, "y=i16[4]:data(0,1,9,1)"},
    {"reverse_bits", MAP("T", "reverse_bits(a[n])"), BITS, "y=i16[4]:data(0,-32768,0x00F0,-1)"},
    {"abs of the least", MAP("T", "abs(a[n])"), "a=i8[2]:data(-128,-5)", "y=i8[2]:data(-128,5)"},
    {"not", MAP("T", "not a[n] or b[n]"), "a=bool[3]:data(0,1,1) b=bool[3]:data(0,0,1)",
     "y=bool[3]:data(1,0,1)"},

    {"floats to integers saturate", MAP("i8", "a[n]"), "a=f32[5]:data(-1.9,300,-inf,nan,1.9)",
     "y=i8[5]:data(-1,127,-128,0,1)"},
    {"floats to u64", MAP("u64", "a[n]"), "a=f64[3]:data(-1,0x1p63,1e30)",
     "y=u64[3]:data(0,0x8000000000000000,0xFFFFFFFFFFFFFFFF)"},
    {"a long integer is rounded to f32 once", MAP("u32", "bitcast(f32(a[n]), u32)"),
     "a=i64[1]:data(0x1000001000000001)", "y=u32[1]:data(0x5D800001)"},
    {"a cast rounds to even", MAP("u16", "bitcast(bf16(a[n]), u16)"), "a=f32[2]:data(257,259)",
     "y=u16[2]:data(0x4380,0x4382)"},
    {"e4m3 saturates", MAP("f32", "e4m3(a[n])"), "a=f32[3]:data(1000,-inf,nan)",
     "y=f32[3]:data(448,-448,nan)"},
    {"round ties to even", MAP("T", "round(a[n])"), "a=f32[4]:data(0.5,1.5,2.5,-3.5)",
     "y=f32[4]:data(0,2,2,-4)"},
    {"min and max keep a NaN", MAP("T", "min(a[n], b[n]) + max(b[n], 0)"),
     "a=f32[3]:data(nan,1,1) b=f32[3]:data(1,nan,2)", "y=f32[3]:data(nan,nan,3)"},
    {"float modulo has the divisor's sign", MAP("T", "a[n] % b[n]"),
     "a=f32[3]:data(5.5,-5.5,5.5) b=f32[3]:data(2,2,-2)", "y=f32[3]:data(1.5,0.5,-0.5)"},
    {"f32 arithmetic is carried in f64", MAP("T", "(a[n] + b[n]) - a[n]"),
     "a=f32[1]:data(1e9) b=f32[1]:data(1)", "y=f32[1]:data(1)"},
    {"a comparison sees f32 values", MAP("bool", "a[n] + b[n] == a[n]"),
     "a=f32[1]:data(1e9) b=f32[1]:data(1)", "y=bool[1]:data(1)"},
    {"functions", MAP("T", "exp(a[n]) + log2(b[n]) + rsqrt(b[n]) + sigmoid(a[n]) + erf(a[n])"),
     "a=f32[2]:data(0,1) b=f32[2]:data(4,1)", "y=f32[2]:data(4,5.2920412)"},
    {"loads outside give zero", MAP("T", "a[b[n]]"), "a=i32[4]:data(5,6,7,8):flip(0) b=i8[4]:data(3,-1,4,0)",
     "y=i32[4]:data(8,0,0,5)"},

    {"a sum leaves out the tail", STORE("sum(a[r, c] + 1, over=c)"), SIX,
     "y=i32[1,6]:data(14,14,14,14,13,13)"},
    {"a sum repeats what lacks the axis", STORE("sum(2, over=c)"), SIX, "y=i32[1,6]:data(8,8,8,8,4,4)"},
    {"a sum of two axes", STORE("sum(a[r, c], over=(r, c))"), "a=i32[2,2]:data(1,2,3,4)",
     "y=i32[2,2]:data(10)"},
    {"a scan stays in its tile", STORE("cumsum(a[r, c], over=c)"), SIX, "y=i32[1,6]:data(1,3,6,10,5,11)"},
    {"a reverse exclusive scan", STORE("cumprod(a[r, c], over=c, exclusive=true, reverse=true)"), SIX,
     "y=i32[1,6]:data(24,12,4,1,6,1)"},
    {"a scan of the outer axis", STORE("cummax(a[r, c], over=r)"), "a=i32[3,2]:data(1,5,3,2,2,6)",
     "y=i32[3,2]:data(1,5,3,5,3,6)"},
    {"argmax is a coordinate", STORE("argmax(a[r, c], over=c)"),
     "a=f32[2,6]:data(1,3,3,2,0,9,1,nan,9,nan,-inf,-inf)", "y=i32[2,6]:data(1,1,1,1,5,5,1,1,1,1,4,4)"},
    {"shuffle", STORE("shuffle(a[r, c], 3 - c % 4, over=c)"), SIX, "y=i32[1,6]:data(4,3,2,1,0,0)"},
    {"shuffle_up", STORE("shuffle_up(a[r, c], 1, over=c)"), SIX, "y=i32[1,6]:data(1,1,2,3,5,5)"},
    {"shuffle_down", STORE("shuffle_down(a[r, c], 1, over=c)"), SIX, "y=i32[1,6]:data(2,3,4,4,6,6)"},
    {"shuffle_xor", STORE("shuffle_xor(a[r, c], 2, over=c)"), SIX, "y=i32[1,6]:data(3,4,1,2,5,6)"},
    {"ballot", STORE("ballot(a[r, c] > 0, over=c)"), MIXED, "y=i32[1,6]:data(10,10,10,10,1,1)"},
    {"elect under where", STORE_IF_POSITIVE("7 if elect(over=c) else 1"), MIXED,
     "y=i32[1,6]:data(0,7,0,1,7,0)"},
    {"argmin under where", STORE_IF_POSITIVE("argmin(a[r, c], over=c)"), MIXED,
     "y=i32[1,6]:data(0,1,0,1,4,0)"},
    {"an atomic counts each element", TILED("i32[2]", "\"y[c % 2] += a[r, c]\""), SIX, "y=i32[2]:data(9,12)"},

    {"a dot with a batch axis, in any order of axes",
     CK_JSON({"kernel": {"inputs": {"a": "i8[2, 2]", "b": "i8[2, 2, 2]"}, "outputs": {"y": "i32[2, 2]"},
                         "axes": {"k": 2, "n": 2, "p": 2}, "grid": [],
                         "body": ["y[p, n] = dot(a[p, k], b[p, k, n], over=k)"]}}),
     "a=i8[2,2]:data(1,2,100,100) b=i8[2,2,2]:data(1,2,3,4,100,-100,100,1)",
     "y=i32[2,2]:data(7,10,20000,-9900)"},
    {"separable",
     CK_JSON({"kernel": {"inputs": {"a": "f32[2, 3]"}, "outputs": {"y": "f32[2]"},
                         "axes": {"x": 2, "r": 2, "s": 2}, "grid": [],
                         "body": ["y[x] = dot(separable(f32(r + 1), f32(10 * s + 1)), a[r, x + s], over=(r, s))"]}}),
     "a=f32[2,3]:data(1,2,3,4,5,6)", "y=f32[2]:data(141,177)"},
    {"a loop's tiles start at from and end at to",
     CK_JSON({"kernel": {"outputs": {"y": "i32[8]"}, "axes": {"n": 8}, "grid": [], "tile": {"n": 3},
                         "body": [{"for": "n", "from": 2, "to": 7, "do": ["y[n] = first(n)"]}]}}),
     "", "y=i32[8]:data(0,0,2,2,2,5,5,0)"},
    {"owner",
     CK_JSON({"kernel": {"outputs": {"y": "i32[4, 16]", "z": "i32[2, 4]"},
                         "axes": {"r": 4, "c": 16}, "grid": [],
                         "layouts": {"u": "contiguous", "v": "split_rows"},
                         "body": ["u: i32[r, c] = 0", "v: i32[r, c] = 0",
     "y[r, c] = owner(u) - (8 * r + c // 2)",
                                  "z[r - 1, c - 12] = owner(v)"]}}),
     "", "y=i32[4,16]:data(0) z=i32[2,4]:data(28,29,30,31,12,13,14,15)"},
};
/* clang-format on */

int main(void)
{
    return ck_trial_run_known(NULL, rows, CK_LENGTH(rows));
}
