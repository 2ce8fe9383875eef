// The graph of primitives that operators are lowered to. Every shape is concrete.
#ifndef PUMICE_IR_GRAPH_H
#define PUMICE_IR_GRAPH_H

#include "base/arena.h"
#include "base/hash.h"
#include "base/shape.h"
#include "ir/operation.h"

typedef enum pm_primitive {
    PM_INPUT,    // given at run time
    PM_CONSTANT, // bytes in place
    PM_INDEX,    // each element's own coordinate along `axis`; int32 or int64
    PM_RESHAPE,  // the same elements in the same row-major order
    PM_VIEW,     // see pm_view
    PM_MAP,      // `op` over sources that all have the result's shape
    // `op` (ADD, MUL, MIN, MAX, AND, OR) over `axes` of the source. They stay, with size 1.
    // Over a sliding-window view, this is pooling.
    PM_REDUCE,
    // The sum over `axes` of the product of two sources of one shape; the product never exists.
    // Broadcast and window views make it a matrix product or a convolution. The sources are both
    // of one float type, or both int32, or both int64.
    PM_CONTRACT,
    PM_CONCAT,  // the sources side by side along `axis`
    PM_GATHER,  // sources: data, then indices in the result's shape; see pm_indexing
    PM_SCATTER, // sources: base, updates, then indices in the updates' shape; see pm_indexing
    PM_SCAN,    // the inclusive running `op` (ADD, MUL) along `axis`
    // The int32 positions that order the source along `axis`, stably; NaN counts as the largest.
    // The result may be shorter along that axis, and then has the first ones only.
    PM_SORT,
    PM_PROCEDURE, // see procedure.h
} pm_primitive;

// result[i] = source[offset + step * i], in coordinates, or `fill` where that lies outside the
// source. This covers transposes, slices, reversals, broadcasts, padding and sliding windows.
typedef struct pm_view {
    int64_t offset[PM_MAX_RANK];            // by source axis
    int64_t step[PM_MAX_RANK][PM_MAX_RANK]; // by source axis, then result axis
    pm_scalar fill;
} pm_view;

enum {
    PM_MAX_INDICES = 3,
};

// Where each coordinate of a gather's data, or of a scatter's result, comes from. Indices are int32
// or int64, and are clamped to their axis. A scatter is base with `op` (REPLACE, ADD, MUL, MIN,
// MAX) applied for each update in row-major order.
typedef struct pm_indexing {
    // At least 0: this axis of the gather's result or the scatter's updates, which is no longer
    // than the axis it feeds. Otherwise PM_BY_INDEX(k). Each index serves exactly one axis.
    int from[PM_MAX_RANK];
    // A promise that REPLACE may take the updates in any order: those that meet are equal.
    bool any_order;
} pm_indexing;

#define PM_BY_INDEX(k) (-1 - (k)) // its own inverse

// A value, and the primitive that makes it. Immutable once built.
//
// The builder guarantees that a value with no elements is a PM_CONSTANT or a PM_INPUT, and that no
// other value has such a source.
typedef struct pm_definition {
    pm_primitive kind;
    pumice_type type;
    pm_shape shape;
    int id;     // its place in the graph: sources come first
    int origin; // the operator it was lowered from: an index into the graph's origins, or -1
    int source_count;
    const struct pm_definition *const *sources;

    bool constant;  // depends on no PM_INPUT
    bool keep_fp32; // never narrowed
    pm_key key;     // of the expression; for a constant it is the same in every plan of one model

    pm_op op;
    union {
        int axis;
        int setting; // PM_PROCEDURE
    };
    union {
        uint32_t axes;      // a bit per axis
        uint32_t procedure; // PM_PROCEDURE: a pm_procedure
    };
    bool descending;
    const void *data;            // PM_CONSTANT: row-major in `type`, maybe unaligned
    bool lasting;                // PM_CONSTANT: `data` is the model's own, and outlives the graph
    const pm_view *view;         // PM_VIEW
    const pm_indexing *indexing; // PM_GATHER, PM_SCATTER
} pm_definition;

typedef const pm_definition *pm_value;

// A model's operator, for profiles and messages. The strings outlive the graph.
typedef struct pm_origin {
    const char *name;
    const char *op_type;
} pm_origin;

typedef struct pm_graph {
    PM_LIST(pm_value) values; // by id; some may be dead
    PM_LIST(pm_origin) origins;
} pm_graph;

// Whether some element of this PM_VIEW lies outside its source.
bool pm_view_is_padded(pm_value view);

// Whether it only rearranges its source.
static inline bool pm_is_move(pm_value value)
{
    return value->kind == PM_VIEW || value->kind == PM_RESHAPE;
}

#endif
