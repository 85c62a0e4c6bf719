/* Every algorithm of every description against its formula, on the reference evaluator; and then the devices
 * against the evaluator. A compile takes far longer than a run, so each device has only some of the rows. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tests/library/formulas.h"

#include <cmocka.h>

enum {
    CPU = 1,
    GPU = 2,
    MOST_ASKED = 48,
};

#define PLAIN(kernel) "{\"kernel\": \"" #kernel "\"}", kernel##_formula
#define WITH(kernel, ...) "{\"kernel\": \"" #kernel "\", \"comptime\": " #__VA_ARGS__ "}", kernel##_formula
#define RESIZE(height, width, ...)                                                      \
    "{\"kernel\": \"resample\", \"args\": {\"height\": " #height ", \"width\": " #width \
    "}, \"comptime\": " #__VA_ARGS__ "}",                                               \
        resample_formula
#define RESIZE_3D(...)                                                                      \
    "{\"kernel\": \"resample3d\", \"args\": {\"depth\": 4, \"height\": 11, \"width\": 5}, " \
    "\"comptime\": " #__VA_ARGS__ "}",                                                      \
        resample_formula
#define CAUSAL(kernel)                                                                               \
    "{\"kernel\": {\"use\": \"" kernel "\", \"recipes\": {\"mask\": \"j <= i + lengths[b] - I\"}}}", \
        attention_formula

/* clang-format off */
static const struct row {
    const char *name;
    int passes; /* of those written, that the shape is meant to choose on a GPU */
    int devices;
    const char *params;
    double (*formula)(const question *ask);
    const char *tensors;
} rows[] = {
    {"reduce short rows", 1, 0, PLAIN(reduce), "x=bf16[300,7]"},
    {"reduce rows", 1, CPU, WITH(reduce, {"op": "mean"}), "x=f16[5,2500]:pad(4)"},
    {"reduce columns", 1, 0, WITH(reduce, {"op": "prod", "axis": 1}), "x=f32[2,70,67]:range(0.5,1.6)"},
    {"reduce few columns", 1, 0, WITH(reduce, {"op": "argmin", "axis": 0}), "x=i8[600,3]"},
    {"reduce bytes", 1, 0, WITH(reduce, {"op": "min"}), "x=u8[3,100]:range(200,255)"},
    {"reduce everything", 1, CPU | GPU, WITH(reduce, {"op": "sum", "axis": "all"}), "x=f32[300,301]:T"},
    {"reduce a long row with ties", 1, CPU, WITH(reduce, {"op": "argmax"}), "x=i16[2,70001]:range(-9000,-1)"},
    {"reduce long columns", 1, 0, WITH(reduce, {"op": "max", "axis": 0}), "x=i32[1100,65]:range(-99999,-1)"},

    {"scan short rows", 1, 0, WITH(scan, {"exclusive": true}), "x=f16[70,21]"},
    {"scan short columns", 1, 0, WITH(scan, {"op": "prod", "axis": 0, "reverse": true}),
     "x=f64[9,40]:range(0.5,2)"},
    {"scan long rows", 1, CPU, WITH(scan, {"reverse": true, "exclusive": true}), "x=i32[2,5000]:range(-9,9)"},
    {"scan long columns", 1, 0, WITH(scan, {"op": "prod", "axis": 1}), "x=f32[2,150,35]:range(0.8,1.22)"},
    {"scan a split row", 1, CPU | GPU, WITH(scan, {"reverse": true}), "x=i32[33000]:range(-9,9)"},
    {"scan split columns", 1, 0, WITH(scan, {"axis": 0, "exclusive": true}), "x=f32[32800,2]"},

    {"softmax rows", 1, CPU | GPU, PLAIN(softmax), "x=bf16[9,131]:range(-9,9)"},
    {"softmax columns", 1, 0, WITH(softmax, {"axis": 1, "logarithm": true}), "x=f32[2,19,37]:range(-90,90)"},
    {"softmax long rows", 1, CPU, PLAIN(softmax), "x=f64[2,17000]:range(90,99)"},
    {"softmax long columns", 1, 0, WITH(softmax, {"axis": 0}), "x=f64[600,5]:range(-9,9)"},
    {"softmax a split row", 1, CPU, WITH(softmax, {"logarithm": true}), "x=f32[33000]:range(-9,9)"},

    {"layer_norm", 1, CPU, PLAIN(layer_norm), "x=f16[3,5,77] weight=f16[77] bias=f16[77]"},
    {"layer_norm far from zero", 1, GPU, PLAIN(layer_norm), "x=f32[3,1000]:range(999999,1000001)"},
    {"layer_norm a long row far from zero", 1, CPU, PLAIN(layer_norm),
     "x=f32[2,33000]:range(999999,1000001)"},
    {"layer_norm a long row in place", 1, CPU, PLAIN(layer_norm), "x=f32[1,33000] y=f32[1,33000]:same(x)"},
    {"rms_norm squares beyond f16", 1, CPU, PLAIN(rms_norm),
     "x=f16[70,19]:range(-60000,60000) weight=f16[19]"},
    {"rms_norm a long row", 1, 0, PLAIN(rms_norm), "x=bf16[1,33000]"},

    {"matmul", 1, CPU, PLAIN(matmul), "a=f32[2,70,45]:T b=f32[1,45,67] bias=f32[67]"},
    {"matmul a long k", 1, CPU | GPU, PLAIN(matmul), "a=bf16[1,3,1096] b=bf16[1,1096,40] bias=bf16[40]"},
    {"matmul a long k of bytes", 1, 0, PLAIN(matmul), "a=i8[1,5,1100] b=i8[1,1100,9]:T"},

    {"attention", 2, 0, PLAIN(attention),
     "q=f32[2,4,70,9] k=f32[2,2,75,9] v=f32[2,2,75,5] keep=bool[1,4,70,75] bias=f32[2,1,1,75]"},
    {"attention split keys", 2, CPU | GPU, CAUSAL("attention"),
     "q=f16[3,4,3,16] k=f16[3,2,1100,16] v=f16[3,2,1100,16] lengths=i32[3]:data(1100,2,333)"},
    {"attention split keys with a bias", 2, 0, PLAIN(attention),
     "q=f32[1,6,2,8] k=f32[1,2,1030,8] v=f32[1,2,1030,3] keep=bool[1,6,2,1030] bias=f32[1,6,2,1030]"},
    {"paged_attention", 2, CPU, CAUSAL("paged_attention"),
     "q=f32[2,4,20,8] k=f32[9,5,2,8] v=f32[9,5,2,6] pages=i32[2,16]:range(0,8) lengths=i32[2]:data(77,11)"},
    {"paged_attention split keys", 2, GPU, CAUSAL("paged_attention"),
     "q=bf16[2,4,1,16] k=bf16[9,16,1,16] v=bf16[9,16,1,16] pages=i32[2,70]:range(0,8) "
     "lengths=i32[2]:data(640,0)"},

    {"conv2d many channels", 1, CPU | GPU, WITH(conv2d, {"padding": [1, 1]}),
     "x=bf16[2,40,9,10] w=bf16[20,40,3,3] bias=bf16[20]"},
    {"conv2d few channels in groups", 1, CPU,
     WITH(conv2d, {"stride": [2, 1], "padding": [0, 3], "dilation": [2, 3]}),
     "x=f32[1,6,13,17] w=f32[18,3,3,2] bias=f32[18]"},
    {"conv2d depthwise", 1, CPU, WITH(conv2d, {"stride": [1, 2], "padding": [2, 1]}),
     "x=f16[1,3,19,70] w=f16[6,1,5,3]"},

    {"resample nearest", 1, 0, RESIZE(11, 70, {"filter": "nearest"}), "x=u8[2,44,14]"},
    {"resample nearest at the corners", 1, 0, RESIZE(5, 3, {"filter": "nearest", "align_corners": true}),
     "x=f32[1,3,4]"},
    {"resample linear", 1, 0, RESIZE(19, 70, {"align_corners": true}), "x=f16[2,11,90]"},
    {"resample cubic bytes", 1, CPU | GPU, RESIZE(23, 31, {"filter": "cubic"}), "x=u8[1,10,17]"},
    {"resample lanczos3", 2, CPU, RESIZE(9, 70, {"filter": "lanczos3", "antialias": true}), "x=f32[1,31,41]"},
    {"resample as Pillow does", 2, 0,
     RESIZE(7, 9, {"filter": "cubic", "cubic_a": -0.5, "antialias": true, "border": "renormalize"}),
     "x=f64[1,30,21]"},
    {"resample3d nearest", 1, 0, RESIZE_3D({"filter": "nearest"}), "x=f32[2,7,4,9]"},
    {"resample3d linear", 1, CPU, RESIZE_3D({}), "x=f32[2,7,4,9]"},
    {"resample3d cubic", 3, 0, RESIZE_3D({"filter": "cubic", "antialias": true, "border": "renormalize"}),
     "x=f32[1,7,4,9]"},
};
/* clang-format on */

/* Puts the formula's value in place of some elements of a copy of the evaluator's, the last among them. */
static void ask_formula(ck_trial *trial, const struct row *row)
{
    int output = 0;
    while (trial->binding.tensors[output].role != CK_TENSOR_OUTPUT)
        output++;
    const ck_trial_tensor *tensor = &trial->tensors[output];
    memcpy(trial->memory[CK_TRIAL_ACTUAL], trial->memory[CK_TRIAL_EXPECTED], trial->memory_bytes);

    cJSON *params = cJSON_Parse(row->params);
    int64_t count = ck_view_elements(&tensor->view);
    for (int64_t asked = 0; asked <= ck_min(count - 1, MOST_ASKED); asked++) {
        question ask = {trial, params, count <= MOST_ASKED ? asked : asked * (count - 1) / MOST_ASKED, {0}};
        int64_t rest = ask.element;
        for (int dimension = tensor->view.rank - 1; dimension >= 0; dimension--) {
            ask.index[dimension] = rest % tensor->view.shape[dimension];
            rest /= tensor->view.shape[dimension];
        }
        double value = row->formula(&ask);
        ck_scalar_store(tensor->view.dtype,
                        ck_trial_address(trial, CK_TRIAL_ACTUAL, tensor->name, ask.element),
                        ck_is_float(tensor->view.dtype) ? (ck_scalar){.real = value}
                                                        : (ck_scalar){.integer = (int64_t)value});
    }
    cJSON_Delete(params);
}

/* Gives the number of passes. */
static int check_formula(const struct row *row, const char *target)
{
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind(&trial, target, row->params, row->tensors) &&
                                ck_trial_run_reference(&trial));
    ask_formula(&trial, row);
    ck_trial_assert(&trial, ck_trial_compare(&trial));
    return ck_instance_pass_count(&trial.instance);
}

/* A description may choose its algorithm by the target. */
static void test_formula(void **state)
{
    const struct row *row = *state;
    assert_int_equal(check_formula(row, "sm_90a"), row->passes);
    check_formula(row, "cpu");
}

/* With CUBEK_TEST_DEVICE set, that device runs every row. */
static int run_on(const char *device, int wanted)
{
    ck_trial_row chosen[CK_LENGTH(rows)];
    size_t count = 0;
    for (size_t at = 0; at < CK_LENGTH(rows); at++) {
        if (!wanted || (rows[at].devices & wanted))
            chosen[count++] = (ck_trial_row){rows[at].name, rows[at].params, rows[at].tensors};
    }
    return ck_trial_run_rows(device, chosen, count);
}

int main(void)
{
    int failed = CK_RUN_TABLE(test_formula, rows);
    const char *device = getenv("CUBEK_TEST_DEVICE");
    return failed + (device ? run_on(device, 0) : run_on("cpu", CPU) + run_on("sim:sm_90a", GPU));
}
