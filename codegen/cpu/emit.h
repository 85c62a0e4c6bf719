/* Writes a pass as C. Each kept value and each statement gets a nest of loops over the places of its axes. A
 * value that the nest needs is written at the outermost level where its axes have places: as a vector if it
 * has the vector axis, else as a scalar.
 *
 *     level 0        const f32v scale_1 = SPLAT(f32, scale_0);
 *                    for (i64 m_1 = 0; m_1 < m_count_0; m_1++) {
 *     level 1            const f32 *const x_row_0 = x_0 + (m_0 + m_1) * x_stride_0 + n_0;
 *                        for (i64 n_1 = 0; n_1 < n_count_0; n_1 += LANES) {
 *     level 2                const f32v t_0 = vload_f32(x_row_0 + n_1, 0, n_count_0 - n_1);
 *
 * Loops stop at an axis's end, but for the last vector, whose spare lanes hold anything. Only accesses,
 * reductions and operations that can trap need to mind them. All strings live in the pass's arena. */
#pragma once

#include "codegen/cpu/fields.h"
#include "codegen/cpu/storage.h"
#include "codegen/emit/writer.h"
#include "codegen/plan.h"
#include "codegen/report.h"

/* The current tile of an axis, as C expressions. */
typedef struct {
    const char *first;
    const char *count;
    bool fills_vectors; /* the count is known to be a multiple of any number of lanes */
} ck_cpu_span;

typedef struct {
    int nest; /* the names hold only in the nest of this number */
    const char *scalar;
    const char *vector;
} ck_cpu_names;

typedef struct {
    const ck_pass *pass;
    ck_arena *arena;
    ck_pass_plan *plan;
    ck_cpu_order order;
    ck_cpu_storage storage;
    ck_writer writer;
    ck_text arguments; /* their declarations, which come before the writer's text */
    const char **word_names;
    ck_cpu_span spans[CK_MAX_AXES];
    ck_cpu_names *names; /* by node */
    int nest_count;
    const char *fetching; /* a line for each vector of a nest over these axes; or NULL */
    ck_axes fetching_axes;
    bool has_streams; /* some store may pass by the caches */
    cJSON *report;

    const ck_node **part_lasts; /* as ck_parts_plan gives them */
    ck_text parts;              /* their functions */
    ck_text live_fields;
    int part_count;

    bool has_windows;
    bool has_tables;
    ck_text slides; /* their functions */
    bool has_fetches;
    bool has_runs;
    uint32_t used_instructions; /* bit n is ck_dot_instructions[n] */
} ck_cpu_emitter;

enum {
    CK_CPU_MOST_PLAIN_LOADS = 16
};

/* The runs along a tile's axis; see runs.c. */
typedef struct {
    int axis;
    int load_count;
    const ck_node *loads[CK_CPU_MOST_PLAIN_LOADS]; /* those that need no test within them */
    bool has_packed_codes;                         /* one of those has elements that several places share */
    const char *start;                             /* of the current one */
    const char *end;                               /* of the last */
} ck_cpu_runs;

typedef struct {
    ck_cpu_emitter *emitter;
    const ck_node *root; /* the one kept value that is worked out here */
    int number;
    int vector_axis;
    int reversed_axis;
    int grouped_axis; /* its loop covers only the places from `group_first` up to `group_end` */
    const char *group_first;
    const char *group_end;
    int depth;
    int axes[CK_MAX_AXES];           /* outermost first */
    const char *places[CK_MAX_AXES]; /* by axis; NULL for one that stays at place 0 */
    ck_text before[CK_MAX_AXES + 1]; /* by level: lines ahead of the next loop, and lines after it */
    ck_text after[CK_MAX_AXES + 1];

    /* While a join is written: the vectors of its template's nodes, in which no lane is spare. */
    const char **join_names;

    const char *strip_lanes_left; /* NULL unless the nest runs in strips */
    int strip_level;
    bool has_parts_apart;    /* each part of a strip walks a stretch of its own */
    const char *strip_start; /* a line for each part ahead of a strip's loops, and one after; or NULL */
    const char *strip_finish;

    const char *vector_start; /* the first place of the loop over vectors; NULL for 0 */
    const ck_cpu_runs *runs;  /* NULL unless the nest runs in them */
    int start_number;         /* for the names of scalars at a run's start */
    ck_axes steady_axes;      /* what is being written does not wait for their loops */
} ck_cpu_nest;

#define CK_CPU_SPELL(nest, ...) ck_arena_format((nest)->emitter->arena, __VA_ARGS__)

/* ---- nest.c */

/* The name of a launch word, declared on first use. `declaration` is all that comes before the name. */
const char *ck_cpu_argument(ck_cpu_emitter *emitter, int word, const char *hint, const char *declaration,
                            const char *conversion);
/* A value with no axes, which has been written already if it stands in a block. */
const char *ck_cpu_uniform(ck_cpu_emitter *emitter, const ck_node *node);

/* Begin, add loops from the outside in, write lines, and end, which hands them to the writer. */
void ck_cpu_nest_begin(ck_cpu_nest *nest, ck_cpu_emitter *emitter, const ck_node *root, int vector_axis);
void ck_cpu_nest_loop(ck_cpu_nest *nest, ck_axes axes);
void ck_cpu_nest_end(ck_cpu_nest *nest);
/* Adds the last loops, with the vector axis cut into strips of PARTS vectors, so that a reduction has that
 * many running values in flight. The loop over strips goes outside these axes' loops, and the one over a
 * strip's vectors, which counts `part`, inside them. What no whole strip covers follows in strips of one
 * vector. */
void ck_cpu_nest_loop_in_strips(ck_cpu_nest *nest, ck_axes axes);
/* For a nest whose loops are written by hand: a loop, the lines of the levels from `first` to `last`, and the
 * end. */
void ck_cpu_open_loop(const ck_cpu_nest *nest, int axis);
void ck_cpu_nest_write(const ck_cpu_nest *nest, int first, int last);
void ck_cpu_nest_release(ck_cpu_nest *nest);
/* Begins with all its loops, the innermost over vectors. */
void ck_cpu_nest_over(ck_cpu_nest *nest, ck_cpu_emitter *emitter, const ck_node *root, ck_axes axes);
/* The same, for working the value out. If that reads many vectors which lack the next axis out, as a
 * depthwise filter does its weights, that axis's loop goes innermost so that they stay in registers. */
void ck_cpu_nest_for(ck_cpu_nest *nest, ck_cpu_emitter *emitter, const ck_node *root, ck_axes axes,
                     const ck_node *value);

int ck_cpu_level(const ck_cpu_nest *nest, ck_axes axes);
/* The vector axis as a set. */
ck_axes ck_cpu_lane_axes(const ck_cpu_nest *nest);
/* The places from the current vector's first to the axis's end. */
const char *ck_cpu_lanes_left(const ck_cpu_nest *nest);

void ck_cpu_before(ck_cpu_nest *nest, int level, const char *format, ...) CK_PRINTF(3, 4);
void ck_cpu_after(ck_cpu_nest *nest, int level, const char *format, ...) CK_PRINTF(3, 4);
/* Declares a constant, and gives its name. */
const char *ck_cpu_let(ck_cpu_nest *nest, int level, const char *type, const char *hint, const char *value);

/* Both give text that is safe as an operand. The scalar of a value that has the vector axis is that at place
 * 0; the vector of one that lacks it repeats it. */
const char *ck_cpu_scalar(ck_cpu_nest *nest, const ck_node *node);
const char *ck_cpu_vector(ck_cpu_nest *nest, const ck_node *node);
/* The value in the lane called `lane`. */
const char *ck_cpu_lane(ck_cpu_nest *nest, const ck_node *node);

/* The tile's element at the places of these axes, and at place 0 of its others. */
const char *ck_cpu_element(const ck_cpu_nest *nest, const ck_cpu_tile *tile, ck_axes axes);
/* The tile's vector at the current places, which may be assigned to. */
const char *ck_cpu_tile_vector(const ck_cpu_nest *nest, const ck_cpu_tile *tile);

const char *ck_cpu_number(const ck_cpu_nest *nest, int64_t value);
/* The sum or product of two integer expressions, leaving out zeros and ones. Factors are safe as operands. */
const char *ck_cpu_plus(const ck_cpu_nest *nest, const char *left, const char *right);
const char *ck_cpu_times(const ck_cpu_nest *nest, const char *left, const char *right);

/* ---- parts.c */

/* What is set aside of a function while one of its parts is written. */
typedef struct {
    ck_text text;
    int depth;
    ck_text arguments;
    const char **word_names;
} ck_cpu_function;

/* Needs the storage. */
void ck_cpu_plan_parts(ck_cpu_emitter *emitter);
/* Declares a scalar with no value yet, which later parts can use too. */
const char *ck_cpu_lasting_scalar(ck_cpu_emitter *emitter, ck_dtype type, const char *hint);
/* Gives a name for the value that later parts can use too: itself, in a pass that stays whole. */
const char *ck_cpu_share(ck_cpu_emitter *emitter, ck_dtype type, const char *hint, const char *value);
/* What is written between these two becomes a function, and a call to it. */
ck_cpu_function ck_cpu_begin_part(ck_cpu_emitter *emitter);
void ck_cpu_end_part(ck_cpu_emitter *emitter, const ck_cpu_function *caller);
/* Adds the functions, ahead of the entry. */
void ck_cpu_write_parts(ck_cpu_emitter *emitter, ck_text *source);

/* ---- map.c */

/* "f32v"; and the "f32" that ends the names of its functions. */
const char *ck_cpu_vector_type(const ck_cpu_nest *nest, ck_dtype type);
const char *ck_cpu_suffix(ck_dtype type);
/* A scalar as a lane holds it. */
const char *ck_cpu_to_lane(const ck_cpu_nest *nest, ck_dtype type, const char *scalar);
const char *ck_cpu_splat(const ck_cpu_nest *nest, ck_dtype type, const char *scalar);
const char *ck_cpu_combine(const ck_cpu_nest *nest, ck_op combine, ck_dtype type, const char *left,
                           const char *right);
/* Writes an elementwise node that has the vector axis, and gives its name. */
const char *ck_cpu_map_vector(ck_cpu_nest *nest, const ck_node *node);

/* ---- loads.c */

/* Both write a LOAD or a SHUFFLE, and give its name. */
const char *ck_cpu_load_scalar(ck_cpu_nest *nest, const ck_node *node);
const char *ck_cpu_load_vector(ck_cpu_nest *nest, const ck_node *node);

/* ---- stores.c */

/* A STORE or an ATOMIC. */
void ck_cpu_write_store(ck_cpu_emitter *emitter, const ck_node *node);
/* Whether a STORE passes by the caches; NULL if it never does. */
const char *ck_cpu_is_streamed(ck_cpu_nest *nest, const ck_node *store);

/* ---- access.c */

/* The address of a strided access's element at the current places, and its strides along two axes. */
typedef struct {
    const char *address;
    const char *strides[2];
    const char *exists; /* NULL if it always does */
} ck_cpu_strided;

ck_cpu_strided ck_cpu_find_strides(ck_cpu_nest *nest, const ck_node *node, int first_axis, int second_axis);

/* An access's element at the current places, and at place 0 of `axes`. Only the dimensions that have none of
 * those count towards `exists`. It has no strides. */
ck_cpu_strided ck_cpu_find_corner(ck_cpu_nest *nest, const ck_node *node, ck_axes axes);
/* Of a LOAD, a STORE or a SHUFFLE whose indices all rise evenly along the axis. */
const char *ck_cpu_stride_along(ck_cpu_nest *nest, const ck_node *node, int axis);

/* Whether no element of a LOAD whose indices all rise evenly lies outside. For a nest with no loops. */
const char *ck_cpu_all_exist(ck_cpu_nest *nest, const ck_node *node);

/* Of a tensor's element, with no test of its bounds. Each dimension must be one piece. */
const char *ck_cpu_address_at(ck_cpu_nest *nest, const ck_node *node, const char *const *indices);
const char *ck_cpu_is_large(ck_cpu_nest *nest, const ck_tensor *tensor, int least_bytes);

/* ---- ahead.c */

/* Declares a `lines_ahead` for the dot to fetch, and gives its name. */
const char *ck_cpu_list_lines_ahead(ck_cpu_nest *nest, const ck_node *dot);

typedef struct {
    const char *name;
    const char *fetches; /* for each vector */
} ck_cpu_fetcher;

/* Declares a `fetcher` for the node's loops, which take a vector at a time along these axes. */
ck_cpu_fetcher ck_cpu_declare_fetcher(ck_cpu_nest *nest, const ck_node *node, ck_axes axes);
/* The node of the block whose loops should fetch, or NULL. */
const ck_node *ck_cpu_fetching_node(const ck_cpu_emitter *emitter, const ck_block *block);
/* Sets `fetching` for that node, which is written next. */
void ck_cpu_start_fetching(ck_cpu_emitter *emitter, const ck_node *node);

/* ---- lasting.c */

/* Lists the grid's axes in the order that keeps a lasting tile longest, the slowest first. */
void ck_cpu_order_grid(const ck_cpu_emitter *emitter, int *grid);
/* At the start of the entry. */
void ck_cpu_forget_lasting_tiles(ck_cpu_emitter *emitter);
/* A condition: whether the tile must be made now. */
const char *ck_cpu_is_another_tile(ck_cpu_emitter *emitter, const ck_cpu_tile *tile);

/* ---- transposes.c */

/* Lists some of an access's axes from `first` on, in the order that dimensions usually lie in memory. */
int ck_cpu_list_outwards(const ck_node *access, ck_axes among, int first, int *axes);
/* A LOAD or a STORE whose tensor is contiguous along `across`, and whose tile is not. */
void ck_cpu_write_transpose(ck_cpu_emitter *emitter, const ck_node *node, int across);

/* ---- tables.c */

/* Declares whether the product can read its left operand's current tile where it lies, and gives that name.
 */
const char *ck_cpu_test_in_place(ck_cpu_emitter *emitter, const ck_cpu_product *product);
/* Writes a blocked product whose rows or steps have several axes; false for any other. */
bool ck_cpu_write_by_tables(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_product *product,
                            const ck_cpu_tile *result);

/* ---- slides.c */

void ck_cpu_write_slides(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_product *product,
                         const ck_cpu_tile *result);

/* ---- runs.c. Set the axis, add each value that will be written, and write where the runs end. */

void ck_cpu_runs_add(const ck_cpu_emitter *emitter, ck_cpu_runs *runs, const ck_node *value,
                     const ck_node *root);
void ck_cpu_runs_find_end(ck_cpu_emitter *emitter, ck_cpu_runs *runs);
/* Sets the places of a tile that the runs cover. */
void ck_cpu_assign_runs(ck_cpu_emitter *emitter, const ck_cpu_tile *tile, const ck_node *root,
                        const ck_node *value, const ck_cpu_runs *runs);

/* All of such a nest's lines must be written inside the loop over runs. */
void ck_cpu_nest_enter_runs(ck_cpu_nest *nest, const ck_cpu_runs *runs);
const char *ck_cpu_place_in_run(const ck_cpu_nest *nest);
/* Where a plain load's run starts, with its stride along another axis. */
ck_cpu_strided ck_cpu_run_address(ck_cpu_nest *nest, const ck_node *load, int other_axis);
/* Both write a value and give its name, or NULL if a run has no way of its own: as a vector, or as `bytes`.
 */
const char *ck_cpu_run_vector(ck_cpu_nest *nest, const ck_node *node);
const char *ck_cpu_run_bytes(ck_cpu_nest *nest, const ck_node *node);

/* ---- thin.c */

void ck_cpu_write_thin_product(ck_cpu_emitter *emitter, const ck_node *node, const ck_cpu_tile *result);

/* ---- fold.c. The node's tile has been declared, but for a scalar's, which these name. */

void ck_cpu_write_reduce(ck_cpu_emitter *emitter, const ck_node *node);
void ck_cpu_write_scan(ck_cpu_emitter *emitter, const ck_node *node);
/* Notes that the code uses it. */
void ck_cpu_use_instruction(ck_cpu_emitter *emitter, const ck_dot_instruction *instruction);
/* A DOT or an ACCUMULATE. */
void ck_cpu_write_product(ck_cpu_emitter *emitter, const ck_node *node);

/* ---- join.c. Writes a REDUCE_BY or a SCAN_BY with the siblings after it, whose tiles are all declared. */

void ck_cpu_write_join(ck_cpu_emitter *emitter, const ck_node *node);

/* ---- sort.c */

void ck_cpu_write_sort(ck_cpu_emitter *emitter, const ck_node *node);
