/* Laying schedules over each other, and checking what comes of it. */
#include <string.h>

#include "codegen/check/checker.h"
#include "codegen/ir/pins.h"

enum {
    OVERLAY = CK_SCHEDULE_LAYERS - 1,
    STAND_IN_TILE = 64
};

static const ck_place request_place = {.pointer = "/schedule"};

static const ck_place *place_of_key(ck_checker *checker, const ck_place *schedule, const char *key,
                                    const char *name)
{
    const ck_place *place = ck_place_member(checker->pass->arena, schedule, key);
    return name ? ck_place_member(checker->pass->arena, place, name) : place;
}

#define REFUSE(checker, place, ...) \
    ck_fail_in((checker)->evaluator.error, CK_ERROR_INVALID_KERNEL, place, 0, __VA_ARGS__)

static void stack_layers(ck_checker *checker, const ck_declared_schedule *alternative)
{
    static const ck_arrangement nothing = {0};
    const ck_declared_schedule *top = &checker->evaluator.description->schedule;
    const ck_declared_schedule *own = &checker->declared->schedule;
    checker->has_own_tiles = top->has_tile || own->has_tile;
    checker->layers[0] = (ck_schedule_layer){&top->arrangement, top->place};
    checker->layers[1] = (ck_schedule_layer){&own->arrangement, own->place};
    checker->layers[OVERLAY] = (ck_schedule_layer){&nothing, own->place};
    if (alternative)
        checker->layers[OVERLAY] = (ck_schedule_layer){&alternative->arrangement, alternative->place};
    else if (checker->facts->schedule)
        checker->layers[OVERLAY] =
            (ck_schedule_layer){&checker->facts->schedule->arrangement, &request_place};
    checker->pass->location = ck_place_locate(checker->layers[OVERLAY].place, 0);
}

/* A request's schedule serves all passes and all shapes. So a size for an axis that another pass tiles, or
 * that this one tiles for other facts, is meant for those. */
static bool is_tiled_elsewhere(const ck_checker *checker, int axis)
{
    const ck_description *description = checker->evaluator.description;
    for (int at = 0; checker->facts->schedule && at < description->pass_count; at++) {
        const ck_declared_pass *pass = &description->passes[at];
        const ck_expression *tile =
            pass->schedule.tiles[axis] ? pass->schedule.tiles[axis] : description->schedule.tiles[axis];
        if ((pass->grid_axes | pass->loop_axes) & ck_axis_bit(axis) && tile && tile->integer != 1)
            return true;
    }
    return false;
}

static bool size_axis(ck_checker *checker, const ck_declared_schedule *alternative, ck_tiling *tiling,
                      int number)
{
    ck_evaluator *evaluator = &checker->evaluator;
    ck_axis *axis = &checker->pass->axes[number];
    const ck_expression *own = checker->declared->schedule.tiles[number];
    own = own ? own : evaluator->description->schedule.tiles[number];
    checker->own_tiles[number] = 1;
    int64_t overlaid = checker->facts->schedule ? checker->facts->schedule->tiles[number] : 0;
    if ((own && !ck_evaluate_tile(evaluator, own, &checker->own_tiles[number])) ||
        (alternative && alternative->tiles[number] &&
         !ck_evaluate_tile(evaluator, alternative->tiles[number], &overlaid)))
        return false;

    axis->is_scalar =
        checker->has_own_tiles ? checker->own_tiles[number] == 1 : tiling->scalars & ck_axis_bit(number);
    if (axis->is_scalar)
        return overlaid <= 1 || is_tiled_elsewhere(checker, number) ||
               REFUSE(checker, place_of_key(checker, checker->layers[OVERLAY].place, "tile", axis->name),
                      "'%s' is a scalar in this kernel, so no schedule can give it a tile of %lld",
                      axis->name, (long long)overlaid);
    if (overlaid || checker->has_own_tiles) {
        axis->tile = overlaid ? overlaid : checker->own_tiles[number];
    } else {
        tiling->picked |= ck_axis_bit(number);
        axis->is_unsized = tiling->leaves_unsized;
        axis->tile = tiling->leaves_unsized ? STAND_IN_TILE : ck_max(tiling->tiles[number], 1);
    }
    return true;
}

/* The last layer that names the axis counts. */
static bool ask_for_tile(ck_checker *checker, const ck_declared_schedule *alternative, int number)
{
    ck_axis *axis = &checker->pass->axes[number];
    const ck_declared_schedule *layers[] = {&checker->evaluator.description->schedule,
                                            &checker->declared->schedule, alternative};
    for (size_t at = 0; at < CK_LENGTH(layers); at++) {
        if (layers[at] && layers[at]->tiles[number] &&
            !ck_evaluate_tile(&checker->evaluator, layers[at]->tiles[number], &axis->asked_tile))
            return false;
    }
    if (checker->facts->schedule && checker->facts->schedule->tiles[number])
        axis->asked_tile = checker->facts->schedule->tiles[number];
    return true;
}

static bool ask_of_whole_axes(ck_checker *checker, const ck_declared_schedule *alternative)
{
    ck_axes asked = ck_asked_axes(checker->evaluator.description, checker->declared, alternative,
                                  checker->facts->schedule);
    CK_EACH_AXIS (axis, checker->declared->whole_axes) {
        for (int at = 0; at < CK_SCHEDULE_LAYERS; at++) {
            int parts = checker->layers[at].arrangement->splits[axis];
            if (parts == 1 || (parts && asked & ck_axis_bit(axis)))
                checker->pass->axes[axis].asked_parts = parts;
        }
        if (asked & ck_axis_bit(axis) && !ask_for_tile(checker, alternative, axis))
            return false;
    }
    return true;
}

bool ck_check_tiles(ck_checker *checker, const ck_declared_schedule *alternative, ck_tiling *tiling)
{
    stack_layers(checker, alternative);
    tiling->picked = 0;
    CK_EACH_AXIS (axis, checker->declared->grid_axes | checker->declared->loop_axes) {
        if (!size_axis(checker, alternative, tiling, axis))
            return false;
    }
    return ask_of_whole_axes(checker, alternative);
}

bool ck_tile_is_as_stated(const ck_checker *checker, int axis)
{
    return checker->has_own_tiles && checker->pass->axes[axis].tile == checker->own_tiles[axis];
}

bool ck_check_tile_shown(ck_checker *checker, const ck_expression *call, int number)
{
    const ck_axis *axis = &checker->pass->axes[number];
    const char *function = call->kind == CK_SYNTAX_CALL ? call->items[0]->text : call->text;
    if (axis->role == CK_AXIS_WHOLE)
        return true;
    if (!checker->has_own_tiles)
        return ck_refuse(&checker->evaluator, call,
                         "the result of %s depends on the size of the tile of '%s', so state it, as in "
                         "\"tile\": {\"%s\": 256}",
                         function, axis->name, axis->name);
    return ck_tile_is_as_stated(checker, number) ||
           REFUSE(checker, place_of_key(checker, checker->layers[OVERLAY].place, "tile", axis->name),
                  "the tile of '%s' must stay %lld, since the result of %s depends on it", axis->name,
                  (long long)checker->own_tiles[number], function);
}

static ck_pin pin_in(const ck_schedule_layer *layer, const char *variable)
{
    for (int at = 0; at < layer->arrangement->pin_count; at++) {
        if (strcmp(layer->arrangement->pins[at].variable, variable) == 0)
            return layer->arrangement->pins[at].pin;
    }
    return CK_PIN_NONE;
}

/* The topmost layer that pins the variable, else the lowest. */
static int pinning_layer(const ck_checker *checker, const char *variable)
{
    int layer = OVERLAY;
    while (layer > 0 && pin_in(&checker->layers[layer], variable) == CK_PIN_NONE)
        layer--;
    return layer;
}

ck_pin ck_pin_of(const ck_checker *checker, const char *variable)
{
    return pin_in(&checker->layers[pinning_layer(checker, variable)], variable);
}

static ck_scope scope_of(ck_pin pin)
{
    return pin == CK_PIN_UNIT ? CK_SCOPE_UNIT : CK_SCOPE_PLANE;
}

static const ck_variable *pinned_variable(const ck_node *node)
{
    return node->op == CK_OP_DECLARE && node->variable->pin != CK_PIN_NONE ? node->variable : NULL;
}

/* What a layer states, else what its layouts imply. */
static ck_scope scope_in(const ck_checker *checker, int layer)
{
    ck_scope scope = checker->layers[layer].arrangement->scope;
    for (const ck_node *node = checker->pass->body.first; scope == CK_SCOPE_OPEN && node;
         node = ck_node_following(node)) {
        const ck_variable *variable = pinned_variable(node);
        if (variable && pinning_layer(checker, variable->name) == layer)
            scope = scope_of(variable->pin);
    }
    return scope;
}

bool ck_check_scope(ck_checker *checker)
{
    ck_pass *pass = checker->pass;
    const ck_place *scope_place = checker->layers[0].place;
    const ck_place *planes_place = scope_place;
    for (int at = 0; at < CK_SCHEDULE_LAYERS; at++) {
        const ck_schedule_layer *layer = &checker->layers[at];
        ck_scope scope = scope_in(checker, at);
        if (scope != CK_SCOPE_OPEN) {
            pass->scope = scope;
            scope_place = layer->place;
        }
        if (layer->arrangement->planes) {
            pass->planes = layer->arrangement->planes;
            planes_place = layer->place;
        }
        if (layer->arrangement->stages)
            pass->stages = layer->arrangement->stages;
        if (layer->arrangement->wait)
            pass->wait = layer->arrangement->wait;
    }
    if (pass->scope == CK_SCOPE_CUBE && !pass->planes)
        return REFUSE(checker, place_of_key(checker, scope_place, "scope", NULL),
                      "cube scope needs 'planes', as in \"planes\": 4");
    if (pass->scope == CK_SCOPE_UNIT || pass->scope == CK_SCOPE_PLANE) {
        if (pass->planes > 1 && planes_place == &request_place)
            return REFUSE(checker, place_of_key(checker, planes_place, "planes", NULL),
                          "'planes' is for cube scope, and this is %s scope",
                          ck_scope_names[pass->scope - 1]);
        pass->planes = 0;
    }
    return pass->planes <= pass->target->max_planes ||
           REFUSE(checker, place_of_key(checker, planes_place, "planes", NULL),
                  "a cube may have %d planes on %s", pass->target->max_planes, pass->target->name);
}

bool ck_check_requested_schedule(ck_checker *checker)
{
    static const ck_arrangement nothing = {0};
    static const ck_place kernel_place = {.pointer = "/kernel"};
    const ck_requested_schedule *schedule = checker->facts->schedule;
    for (int at = 0; at < CK_SCHEDULE_LAYERS; at++)
        checker->layers[at] = (ck_schedule_layer){&nothing, &kernel_place};
    if (schedule)
        checker->layers[OVERLAY] = (ck_schedule_layer){&schedule->arrangement, &request_place};
    checker->pass->location = ck_place_locate(checker->layers[OVERLAY].place, 0);
    for (int axis = 0; schedule && axis < checker->pass->axis_count; axis++) {
        checker->pass->axes[axis].asked_tile = schedule->tiles[axis];
        checker->pass->axes[axis].asked_parts = schedule->arrangement.splits[axis];
    }
    return ck_check_scope(checker);
}

/* Why a plane's layout would not hold each element once, or NULL. */
static const char *find_inexactness(const ck_pass *pass, const ck_variable *variable, long long rows,
                                    long long columns)
{
    ck_pinned_shape shape = ck_pinned_shape_of(pass, variable);
    long long columns_held = shape.columns_held;
    if (columns_held == 0)
        return "a unit holds one element, which cannot be split over two rows";
    if (columns % columns_held != 0)
        return ck_arena_format(pass->arena, "a unit holds %lld columns, which do not divide a row of %lld",
                               columns_held, columns);
    long long units_per_row = shape.units_a_row;
    long long rows_held = shape.rows_held * shape.rows_a_round;
    if (rows_held < rows)
        return ck_arena_format(pass->arena, "with %lld units to a row, only %lld of its rows are held",
                               units_per_row, rows_held);
    if (pass->target->plane_dim % units_per_row != 0 && shape.rows_a_round < rows)
        return ck_arena_format(
            pass->arena, "with %lld units to a row, the spare units hold some elements twice", units_per_row);
    return NULL;
}

static bool check_layout(ck_checker *checker, const ck_variable *variable)
{
    const ck_pass *pass = checker->pass;
    const ck_place *schedule = checker->layers[pinning_layer(checker, variable->name)].place;
    const ck_place *place = place_of_key(checker, schedule, "layouts", variable->name);
    const char *layout = ck_layout_names[variable->pin - 1];
    if (ck_axes_count(variable->axes) != 2)
        return REFUSE(checker, place, "a layout is for a variable of two tile axes, and '%s' has %d",
                      variable->name, ck_axes_count(variable->axes));
    if (pass->scope != scope_of(variable->pin))
        return REFUSE(checker, place, "the layout '%s' is only for %s scope, and this is %s scope", layout,
                      ck_scope_names[scope_of(variable->pin) - 1], ck_scope_names[pass->scope - 1]);
    long long rows = ck_pinned_tile(pass, variable->row_axis);
    long long columns = ck_pinned_tile(pass, variable->column_axis);
    const char *reason =
        variable->pin == CK_PIN_UNIT ? NULL : find_inexactness(pass, variable, rows, columns);
    return !reason ||
           REFUSE(checker, place, "the layout '%s' cannot hold the %lld x %lld tile '%s' in %d units: %s",
                  layout, rows, columns, variable->name, pass->target->plane_dim, reason);
}

bool ck_check_layouts(ck_checker *checker)
{
    for (const ck_node *node = checker->pass->body.first; node; node = ck_node_following(node)) {
        const ck_variable *variable = pinned_variable(node);
        /* A variable that cannot become a value keeps its axes whole. So does any along which nothing is
         * summed: release 0.1.0 ignored such a tile. */
        const ck_pass_traits *traits = &checker->declared->traits;
        ck_axes streamed = traits->may_hold || !checker->has_own_tiles ? 0 : traits->reduced_axes;
        CK_EACH_AXIS (axis, variable ? variable->axes & ~streamed : 0)
            checker->pass->axes[axis].asked_tile = 0;
        if (variable && !check_layout(checker, variable))
            return false;
    }
    return true;
}
