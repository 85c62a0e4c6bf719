/* Softmax on this program's own memory, with no copy. */
#include <cubek_local.h>
#include <stdio.h>

int main(void)
{
    float scores[3] = {0, 1, 2};
    float shares[3];
    int64_t length = 3;
    DLTensor x = {
        .data = scores, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = &length};
    DLTensor y = x;
    y.data = shares;
    cubek_argument arguments[] = {{.name = "x", .tensor = &x}, {.name = "y", .tensor = &y}};
    cubek_local_call call = {.arguments = arguments, .argument_count = 2};

    /* The output is given and this call has no scratch, so it needs no allocator. The CPU has no stream. */
    cubek_error error;
    cubek_launcher *launcher = cubek_launcher_open(NULL, &error);
    cubek_kernel *softmax = launcher ? cubek_launcher_kernel(launcher, "softmax", &error) : NULL;
    bool has_run = softmax && cubek_launch(softmax, &call, NULL, NULL, &error);
    if (has_run)
        printf("%g %g %g\n", shares[0], shares[1], shares[2]);
    else
        fprintf(stderr, "%s\n", error.message);
    cubek_launcher_close(launcher);
    return !has_run;
}
