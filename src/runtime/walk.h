// The walk that lowers a model's graphs to primitives, node by node. It recurses into subgraphs and
// functions, whose nesting the readers limit.
#ifndef PUMICE_RUNTIME_WALK_H
#define PUMICE_RUNTIME_WALK_H

#include "ops/operator.h"
#include "runtime/inventory.h"
#include "runtime/names.h"
#include "runtime/work.h"

// What a graph inherits from the nodes around it.
typedef struct pm_scope {
    const pm_attribute *attributes; // what references stand for: the call's, then the defaults
    size_t attribute_count;
    bool keep_fp32;
    int gradient_levels; // Gradient nodes that are lowering the graph again
} pm_scope;

// One graph while it is lowered.
typedef struct pm_frame {
    const pm_model_graph *graph;
    pm_scope scope;
    pm_operand *values; // by id
    // By id: 1 + the last node that reads the value, with the outputs read after all; 0 if unused.
    size_t *needed_until;
    size_t position;         // the node being lowered; SIZE_MAX once the graph is done
    const pm_operand *given; // the call's

    // Only in a graph that needs a Gradient node.
    const bool *variables; // by id: whether one differentiates by the value
    pm_value_index names;
} pm_frame;

// An operand that is needed while its frame's position is below `until`.
typedef struct pm_binding {
    pm_operand operand;
    const pm_frame *frame;
    size_t until;
} pm_binding;

struct pm_iteration;

typedef struct pm_walk {
    pm_builder builder;
    const pm_inventory *inventory;
    // Plans the rest of a loop as one step that repeats at run time. See control.h.
    void (*iterate)(struct pm_walk *walk, const struct pm_iteration *iteration);

    const pm_model_node *node;    // the innermost that is being lowered
    PM_LIST(pm_binding) bindings; // since the owner last emptied the list
    size_t nodes_lowered, nodes_unrolled;
    uint64_t values_framed;
    pm_plan_work work;
} pm_walk;

// A graph with what it reads and which of its values it gives.
typedef struct pm_graph_call {
    const pm_model_graph *graph;
    pm_scope scope;
    const pm_operand *inputs; // those past the count are absent
    size_t input_count;
    const pm_operand *captures;
    const int *output_ids; // NULL: the graph's own outputs
    size_t output_count;
    // By id, or NULL. One that is not absent takes the place of whatever defines the value.
    const pm_operand *given;
} pm_graph_call;

// Lowers the nodes that the outputs need. A failure stays in the builder, and names its node.
void pm_walk_graph(pm_walk *walk, const pm_graph_call *call, pm_operand *outputs);

// The node with its inputs from `values`, by id. It lacks `op`, and is zero after a failure.
pm_node pm_bind_node(pm_builder *b, const pm_model_node *source, const pm_operand *values,
                     const pm_scope *scope);

// Fills a frame's `needed_until`, which starts zeroed.
void pm_find_uses(const pm_graph_call *call, size_t *needed_until);

// Whether the node has an output that is used, and is not given.
bool pm_is_needed(const size_t *needed_until, const pm_operand *given, const pm_model_node *node);

// Notes that an operand is needed until the frame's current node is done.
void pm_walk_keep(pm_walk *walk, const pm_frame *frame, pm_operand operand);

#endif
