/* The tile IR: one launch of a description, with its types, comptime values and tile sizes fixed.
 *
 * A block lists its nodes in the order that they run. A value is made once, and is read by later nodes of its
 * block and of the blocks within. Only variables and tensors change.
 *
 * The checker has already spelled out what `where` means, with the very node that is the WHERE's condition
 * (nested conditions are joined by AND first):
 *
 *     {"where": "c", "do": ["top = max(s, over=j)"]}      where c
 *                                                             kept = select c, s, -inf
 *                                                             most = reduce max kept over j
 *                                                             some = reduce or c over j
 *                                                             assign top, most  mask some
 *
 * So a back end may run every WHERE's body as it stands. Tails are not spelled out: what runs over an axis
 * leaves out the coordinates past its end, and so do stores. Nothing else can observe an element past the
 * end.
 *
 * Everything lives in the pass's arena. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "codegen/ir/ops.h"
#include "codegen/target.h"
#include "protocol/view.h"

enum {
    CK_MAX_AXES = 32, /* a description may declare 24; the rest are for the passes */
    CK_MAX_TENSORS = 64,
    CK_LARGE_EXTENT = 512,
    CK_MAX_TILE = 1 << 24,
    CK_FULLEST = 3,
    CK_MAX_OPERANDS = CK_MAX_RANK + 1,
};

typedef struct ck_node ck_node;
typedef struct ck_join ck_join;

/* A set of axes: bit n is pass->axes[n]. Scalar axes are never in one. */
typedef uint32_t ck_axes;

static inline ck_axes ck_axis_bit(int axis)
{
    return (ck_axes)1 << axis;
}

static inline int ck_axes_count(ck_axes axes)
{
    return __builtin_popcount(axes);
}

/* For a set that is not empty. */
static inline int ck_axes_first(ck_axes axes)
{
    return __builtin_ctz(axes);
}

static inline bool ck_axes_within(ck_axes part, ck_axes whole)
{
    return (part & ~whole) == 0;
}

/* The least axis of the set that is `from` or more, else CK_MAX_AXES. */
static inline int ck_axes_next(ck_axes axes, int from)
{
    return from < CK_MAX_AXES && axes >> from ? from + __builtin_ctz(axes >> from) : CK_MAX_AXES;
}

#define CK_EACH_AXIS(axis, set) \
    for (int axis = ck_axes_next(set, 0); (axis) < CK_MAX_AXES; (axis) = ck_axes_next(set, (axis) + 1))

typedef enum {
    CK_AXIS_UNUSED,
    CK_AXIS_GRID,
    CK_AXIS_LOOP,
    CK_AXIS_WHOLE
} ck_axis_role;

typedef struct {
    const char *name;
    ck_axis_role role;
    bool is_scalar; /* a tile axis may also have a tile of 1 */
    int64_t tile;   /* at least 1; for a whole axis, at least its extent */
    /* A CONSTANT or a SYMBOL, never negative. Extents and tensor sizes that are written alike are the same
     * node, and a whole axis of up to 512 has a CONSTANT. */
    ck_node *extent;

    /* For codegen/formula/. A whole axis with no known bound has a tile above CK_MAX_TILE. */
    int64_t asked_tile; /* of a whole axis, by a schedule; else 0 */
    int asked_parts;
    bool is_unsized; /* a grid or loop axis that ck_check_unsized has left for the formula's tiles */
} ck_axis;

typedef enum {
    CK_STRIDE_ANY,
    CK_STRIDE_ONE,
    CK_STRIDE_ZERO
} ck_stride_kind;

/* A run of a dimension with one stride. Both words are there whatever the kind. */
typedef struct {
    ck_stride_kind kind;
    int size_word;
    int stride_word; /* in elements */
} ck_piece;

/* A dimension as the signature has it. It has one piece, but for a starred one whose strides do not merge:
 * its coordinate is then taken apart over the pieces, the outermost first. A broadcast dimension has the full
 * size and a stride of zero. At most one piece of a tensor is ONE. A piece of size 1 is never ZERO, and if it
 * is ANY its stride is 0, so that it spoils no alignment. */
typedef struct {
    ck_node *size; /* a CONSTANT or a SYMBOL */
    int piece_count;
    ck_piece pieces[CK_MAX_RANK];
} ck_dimension;

typedef struct {
    const char *name;
    int number; /* in ck_binding.tensors */
    ck_dtype type;
    int rank;
    ck_dimension dimensions[CK_MAX_RANK];
    int address_word; /* of element [0, ..., 0] */
    bool is_input;
    bool is_aliased; /* another tensor has the same storage, and one of the two can be stored to */
    bool
        is_aligned; /* not empty; the address and every ANY stride are multiples of 16 bytes, none negative */
    int storage;  /* equal for tensors that are the same elements, and -1 if it may overlap another otherwise
                   */
    bool is_near; /* every element is less than 2^31 elements from the address */
} ck_tensor;

typedef enum {
    CK_PIN_NONE,
    CK_PIN_UNIT,
    CK_PIN_CONTIGUOUS,
    CK_PIN_SPLIT_ROWS
} ck_pin;

typedef struct {
    const char *name;
    int id; /* below pass->variable_count */
    ck_dtype type;
    ck_axes axes;
    ck_pin pin; /* the checker has made sure that it holds each element once, in this scope */
    int row_axis;
    int column_axis; /* of a pinned variable */
} ck_variable;

typedef struct {
    ck_node *first;
    ck_node *last;
} ck_block;

/* Both ends are included. A u64 that may reach 2^63, and any float, has INT64_MIN to INT64_MAX. */
typedef struct {
    int64_t low;
    int64_t high;
} ck_range;

/* An integer SYMBOL whose launch facts call it small lies strictly between minus and plus this. */
#define CK_SMALL_LIMIT (INT64_C(1) << 28)

/* Who gets the gradient of a MIN or a MAX whose operands are equal. */
typedef enum {
    CK_TIES_SHARED,
    CK_TIES_CHAINED, /* shared, also with the operands of operand 0, which is part of the same call */
    CK_TIES_TO_BOUND /* operand 1, as in a clamp */
} ck_ties;

struct ck_node {
    ck_op op;
    int id; /* below pass->node_count, for side tables */
    ck_dtype type;
    ck_axes axes;     /* the tile axes that a value varies along, or that a store runs over */
    const char *name; /* the user's, if any: letters, digits and underscores, not unique */
    ck_location location;
    int operand_count;
    ck_node *operands[CK_MAX_OPERANDS];
    ck_node *mask;

    /* Which of these count is said in ops.h. */
    ck_scalar constant;
    int word;
    int axis;
    ck_axes over; /* may be empty */
    int8_t order[CK_MAX_RANK];
    ck_op combine; /* ADD, MULTIPLY, MIN, MAX, AND or OR */
    ck_precision precision;
    const ck_join *join;
    bool exclusive;
    bool reverse;
    bool is_detached; /* of a CAST to its operand's own type: no gradient passes it. Rewrites may drop it */
    bool rounds_once; /* of a gradient's narrow ATOMIC, whose sums a device takes in f32 */
    ck_ties ties;     /* of a MIN or a MAX, which rewrites may drop too */
    ck_tensor *tensor;
    ck_variable *variable;
    ck_block body;
    ck_block otherwise;

    bool is_condition; /* of a WHERE, or a term of one; for codegen/formula/ and codegen/gradient/ */
    ck_range range;    /* the checker's for a SYMBOL; ck_pass_ranges sets the rest */
    bool is_positive;  /* a float SYMBOL that is above zero and finite, with room to spare: 2^-60 to 2^60 */

    /* The checker's own: the same value as an f64 and as an i64. See evaluate/loose.h. */
    ck_node *wide_twin;
    ck_node *integer_twin;

    ck_block *block; /* NULL for a CONSTANT or a SYMBOL */
    ck_node *owner;  /* the FOR, IF or WHERE whose block this is in, or NULL */
    ck_node *previous;
    ck_node *next;
};

typedef enum {
    CK_SCOPE_OPEN,
    CK_SCOPE_UNIT,
    CK_SCOPE_PLANE,
    CK_SCOPE_CUBE
} ck_scope;

/* Where a step waits for a product that overlaps its arithmetic. */
typedef enum {
    CK_WAIT_OPEN,
    CK_WAIT_EARLY, /* where the assembler puts it */
    CK_WAIT_LATE
} ck_wait;

/* What a launch's facts say of a pass's work, if it has whole axes to cut up. */
typedef struct {
    bool is_cut;        /* it has an axis that is long, may be spread, or is named by `tile` */
    uint8_t fill;       /* of a product: from 0, if it cannot fill the device, to CK_FULLEST */
    bool may_split;     /* it cannot fill the device, and a reduction is long */
    bool has_lone_rows; /* it reduces rows so long, or so few, that each gets a cube */
    bool is_populated;  /* no grid axis or whole axis is empty */
} ck_pass_size;

typedef struct {
    ck_arena *arena;
    const ck_target *target;
    int number;           /* among the description's passes */
    int word_count;       /* of a binding, the same in every pass */
    ck_location location; /* of the schedule */

    int axis_count;
    ck_axis axes[CK_MAX_AXES];
    int grid_count;
    int grid[CK_MAX_AXES]; /* as listed */
    int tensor_count;
    ck_tensor *tensors[CK_MAX_TENSORS]; /* those that are present */

    /* Short whole axes that a sliding filter sums over, in a tile with outputs enough to share among units.
     */
    ck_axes tap_axes;

    bool may_spread; /* the description gave it no `grid` */
    ck_pass_size size;

    /* For prepasses, as in ck_launch_facts. */
    ck_axes large_axes;
    bool lacks_spare_memory;

    /* Zero leaves the choice to the back end. */
    ck_scope scope;
    int planes;
    int stages;
    ck_wait wait;

    ck_block body;
    int node_count;
    int variable_count;
    struct ck_naming *last_naming; /* see check/naming.h */
} ck_pass;

#define CK_EACH_NODE(node, block) for (ck_node *node = (block)->first; (node); (node) = (node)->next)

/* Program order through all blocks: `for (n = pass->body.first; n; n = ck_node_following(n))`. */
ck_node *ck_node_following(const ck_node *node);

/* Whether the node stands in one of the owner's blocks, at any depth. */
bool ck_node_is_inside(const ck_node *node, const ck_node *owner);

/* Where an axis ends as seen from a node: its loop's `to`, else its extent. */
ck_node *ck_axis_end(const ck_pass *pass, const ck_node *from, int axis);

/* The elements in a tile of these axes, or INT64_MAX if that overflows. */
int64_t ck_tile_elements(const ck_pass *pass, ck_axes axes);

/* Whether a load from this tensor gives the same wherever it stands in the pass. */
bool ck_tensor_is_constant(const ck_pass *pass, const ck_tensor *tensor);

static inline bool ck_is_dot(const ck_node *node)
{
    return ck_op_is(node->op, CK_CLASS_PRODUCT);
}

/* Whether a SHUFFLE's place is known to be `combine` (XOR, SUBTRACT, ADD) of the element's own and
 * `constant`, which is above 0 and below the tile's size. */
static inline bool ck_shuffle_has_distance(const ck_node *shuffle)
{
    return shuffle->constant.integer > 0;
}

/* Whether a statement other than its DECLARE gives `variable` new values. */
static inline bool ck_changes_variable(const ck_node *node)
{
    return node->variable && ck_op_is_statement(node->op) && node->op != CK_OP_DECLARE &&
           node->op != CK_OP_FOR;
}

/* Whether the node is a CONSTANT of this value; a float zero must be positive. */
bool ck_node_is(const ck_node *node, double value);

/* Whether both do the same to the same operands. Their gradients may still differ. */
bool ck_nodes_match(const ck_node *a, const ck_node *b);
/* The same for nodes that match, given the same seed. */
uint32_t ck_node_hash(const ck_node *node, uint64_t seed);

/* What `combine` gives for nothing. */
ck_scalar ck_identity(ck_op combine, ck_dtype type);
