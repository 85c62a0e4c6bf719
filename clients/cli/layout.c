/* The command `layout`: which unit of a plane holds each element of a pinned tile. It needs no daemon. */
#include <stdlib.h>
#include <string.h>

#include "clients/cli/command.h"
#include "clients/cli/print.h"

enum {
    MOST_SIDE = 1024
};

typedef struct {
    const char *name;
    int rows;
    int columns;
    int plane_dim;
    int unit_rows; /* what one unit holds */
    int unit_columns;
    int units_across;
    int units_down;
} layout;

static bool parse_tile(const char *text, layout *tile, ck_error *error)
{
    char *end = NULL;
    long rows = strtol(text, &end, 10);
    long columns = *end && strchr("xX,", *end) ? strtol(end + 1, &end, 10) : 0;
    if (*end || rows < 1 || columns < 1 || rows > MOST_SIDE || columns > MOST_SIDE)
        return ck_refuse(error, "a tile is ROWSxCOLUMNS, each from 1 to %d, as in 16x8; not '%s'", MOST_SIDE,
                         text);
    tile->rows = (int)rows;
    tile->columns = (int)columns;
    return true;
}

static bool share_out(layout *tile, ck_error *error)
{
    if (strcmp(tile->name, "unit") == 0) {
        tile->unit_rows = tile->rows;
        tile->unit_columns = tile->columns;
        tile->units_across = tile->units_down = 1;
        return true;
    }
    if (strcmp(tile->name, "contiguous") != 0 && strcmp(tile->name, "split_rows") != 0)
        return ck_refuse(error, "unknown layout '%s'; they are unit, contiguous and split_rows", tile->name);
    int elements = (int)ck_divide_up(tile->rows * tile->columns, tile->plane_dim);
    tile->unit_rows = strcmp(tile->name, "split_rows") == 0 ? 2 : 1;
    tile->unit_columns = elements / tile->unit_rows;
    if (tile->unit_columns == 0)
        return ck_refuse(error, "split_rows needs two elements a unit, but %dx%d over %d units gives one",
                         tile->rows, tile->columns, tile->plane_dim);
    if (tile->columns % tile->unit_columns != 0)
        return ck_refuse(error, "%s does not fit: a unit would hold %d columns, which does not divide %d",
                         tile->name, tile->unit_columns, tile->columns);
    tile->units_across = tile->columns / tile->unit_columns;
    tile->units_down = tile->plane_dim / tile->units_across;
    if (tile->units_down * tile->unit_rows < tile->rows)
        return ck_refuse(error, "%s does not fit: at %d units a row, %d units cover %d of the %d rows",
                         tile->name, tile->units_across, tile->plane_dim, tile->units_down * tile->unit_rows,
                         tile->rows);
    if (tile->plane_dim % tile->units_across != 0 && tile->unit_rows == 2 && tile->units_down < tile->rows)
        return ck_refuse(error,
                         "split_rows does not fit: %d units a row does not divide %d, so some elements "
                         "would be held twice",
                         tile->units_across, tile->plane_dim);
    return true;
}

static int owner(const layout *tile, int row, int column)
{
    return row % tile->units_down * tile->units_across + column / tile->unit_columns;
}

static void draw(const layout *tile)
{
    printf("%s, %dx%d: ", tile->name, tile->rows, tile->columns);
    if (strcmp(tile->name, "unit") == 0)
        printf("one unit holds the whole tile, row-major\n\n     ");
    else
        printf("each of %d units holds %dx%d elements\n\n     ", tile->plane_dim, tile->unit_rows,
               tile->unit_columns);
    int width = tile->columns > 100 ? 5 : 3;
    for (int column = 0; column < tile->columns; column++)
        printf("%s%*d", column % tile->unit_columns ? "" : "  ", width, column);
    for (int row = 0; row < tile->rows; row++) {
        printf("\n%4d ", row);
        for (int column = 0; column < tile->columns; column++)
            printf("%s%*d", column % tile->unit_columns ? "" : " |", width, owner(tile, row, column));
        printf(" |");
    }
    putchar('\n');
}

static void print_owners(const layout *tile)
{
    printf("{\"layout\":\"%s\",\"plane_dim\":%d,\"owners\":[", tile->name, tile->plane_dim);
    for (int row = 0; row < tile->rows; row++) {
        for (int column = 0; column < tile->columns; column++)
            printf("%s%d", column ? "," : row ? ",[" : "[", owner(tile, row, column));
        putchar(']');
    }
    puts("]}");
}

ck_exit_status ck_command_layout(const ck_options *options)
{
    layout tile = {.name = options->operands.items[0], .plane_dim = (int)options->plane_dim};
    ck_error error;
    if (!parse_tile(options->operands.items[1], &tile, &error) || !share_out(&tile, &error))
        return ck_report(options, NULL, &error);
    if (options->is_json)
        print_owners(&tile);
    else
        draw(&tile);
    return CK_EXIT_SUCCESS;
}
