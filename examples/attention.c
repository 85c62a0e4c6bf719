/* Causal attention from C. Equal scores make each row the mean of the values so far: 1, 2, 3.
 *
 *     cc attention.c $(pkg-config --cflags --libs cubek) && ./a.out */
#include <cubek.h>
#include <stdio.h>

static bool attend(cubek_connection *connection, cubek_error *error)
{
    const float zeros[3] = {0};
    const float values[3] = {1, 3, 5};
    const cubek_tensor inputs[] = {
        {.name = "q", .dtype = "f32", .rank = 4, .shape = {1, 1, 3, 1}, .data = zeros},
        {.name = "k", .dtype = "f32", .rank = 4, .shape = {1, 1, 3, 1}, .data = zeros},
        {.name = "v", .dtype = "f32", .rank = 4, .shape = {1, 1, 3, 1}, .data = values},
    };
    const char *params = "{\"kernel\": {\"use\": \"attention\", \"recipes\": {\"mask\": \"j <= i\"}}}";
    cubek_reply *reply = cubek_call(connection, "run", params, inputs, 3, error);
    cubek_tensor output;
    bool has_output = reply && cubek_reply_tensor(reply, "o", &output, error);
    for (int row = 0; has_output && row < output.shape[2]; row++)
        printf("%g\n", ((const float *)output.data)[row]);
    cubek_reply_free(reply);
    return has_output;
}

int main(void)
{
    cubek_error error;
    cubek_connection *connection = cubek_connect(NULL, &error);
    bool has_run = connection && attend(connection, &error);
    if (!has_run)
        fprintf(stderr, "%s\n", error.message);
    cubek_disconnect(connection);
    return has_run ? 0 : 1;
}
