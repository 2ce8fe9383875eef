// The operators that have subgraphs: If, Loop, Scan and SequenceMap.
#ifndef PUMICE_RUNTIME_CONTROL_H
#define PUMICE_RUNTIME_CONTROL_H

#include "runtime/walk.h"

enum {
    // Loops are written out until one plan has this many nodes from their bodies.
    PM_MAX_UNROLLED_NODES = 4096,
};

typedef struct pm_control_node {
    pm_walk *walk;
    const pm_frame *frame; // of the graph that holds the node
    pm_scope scope;        // for its subgraphs
    const pm_node *node;
} pm_control_node;

typedef struct pm_control {
    const char *name;
    int since;
    void (*lower)(const pm_control_node *control);
    const char *domain;
} pm_control;

// NULL for any other operator, and past the last one.
const pm_control *pm_find_control(const pm_model_node *node);
const pm_control *pm_control_at(size_t index);

// What Loop and Scan have in common. One iteration takes its number, the carried operands and the
// invariant ones. It gives whether to go on, the next carried operands, and a row for each stack.
typedef struct pm_loop_body {
    const pm_model_graph *graph;
    pm_scope scope;
    bool is_scan;
    size_t carried_count;
    size_t scanned_count; // the first invariants, read a row at a time; the captures follow
    size_t stack_count;
} pm_loop_body;

static inline size_t pm_invariant_count(const pm_loop_body *body)
{
    return body->scanned_count + body->graph->capture_count;
}

static inline size_t pm_iteration_result_count(const pm_loop_body *body)
{
    return 1 + body->carried_count + body->stack_count;
}

// `number` is an int64 scalar. Unless it fails, the condition is one bool and the rows are tensors.
void pm_lower_iteration(pm_walk *walk, const pm_loop_body *body, pm_value number,
                        const pm_operand *carried, const pm_operand *invariants,
                        pm_operand *results);

// The iterations first..end-1, for as long as the condition holds.
typedef struct pm_iteration {
    pm_loop_body body;
    int64_t first, end;
    pm_value condition;
    const pm_operand *invariants;
    pm_operand *carried; // replaced by their last values
    pm_operand *stacks;  // receives them; they are absent if no iteration ran
} pm_iteration;

#endif
