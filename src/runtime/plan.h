// Plans, and the bounded cache that keeps them.
//
// A plan is a tree of segments. The root's key stands for the shapes of the inputs. A segment runs
// its programs and then ends: with the results, or with a step that tells something new, such as a
// branch's condition or how many boxes were kept. That is hashed into the key of the next segment.
// Values pass between programs in numbered cells.
#ifndef PUMICE_RUNTIME_PLAN_H
#define PUMICE_RUNTIME_PLAN_H

#include "passes/backend.h"
#include "runtime/control.h"
#include "runtime/piece.h"

enum {
    PM_CACHED_SEGMENTS = 128,
};

// What is planned as a whole: the main graph, or one iteration of a loop.
typedef struct pm_routine {
    pm_key key;
    pm_loop_body body;     // for the main graph, only `graph` is set
    const int *output_ids; // NULL in a loop
    size_t output_count;
    bool tensors_only; // its results go to the caller's tensors
    // In a loop, by invariant. Those without a type are arguments instead.
    const pm_array *constants;
} pm_routine;

typedef struct pm_launch_output {
    size_t cell;
    size_t result; // 1 + the routine's result that it is; 0 if none
    bool on_host;
    pumice_type type;
    pm_shape shape;
} pm_launch_output;

// One program on one back end.
typedef struct pm_launch {
    pm_backend *backend; // NULL for the reference evaluator
    pm_program program;
    pm_executable *executable; // NULL when there is nothing to compute
    const pm_piece *piece;     // for the evaluator, whose plans are never kept
    const char *fallback_reason;

    const size_t *inputs; // cells
    const pm_launch_output *outputs;
    size_t input_count, output_count;
    pm_port *ports; // room for both
} pm_launch;

typedef struct pm_constant_cell {
    size_t cell;
    pm_array array;
} pm_constant_cell;

typedef enum pm_ending {
    PM_END_RESULTS, // the operands are the results
    PM_END_READ,    // the planner reads the one operand
    PM_END_HOST,    // a host function takes the operands
    PM_END_LOOP,    // the operands are the condition, the carried values and the invariants
} pm_ending;

typedef struct pm_segment {
    pm_arena arena; // holds the segment too
    PM_LIST(pm_constant_cell) constants;
    PM_LIST(pm_launch *) launches;
    size_t cell_count;

    pm_ending ending;
    const pm_model_node *node; // that ends it, or NULL
    const size_t *operands;    // cells
    size_t operand_count;
    size_t first_output; // the ending fills cells from this one on
    struct {
        pm_host_function *function;
        const void *parameters;
        size_t output_count;
        pm_origin origin;
    } host;
    struct {
        pm_routine routine;
        int64_t first, end;
    } loop; // its outputs are the stacks, then the carried values

    bool specialised;
    bool running;
    pm_key key;
    bool permanent;
    struct pm_segment *newer, *older;
} pm_segment;

typedef PM_LIST(pm_segment *) pm_segment_list;

// NULL when out of memory.
pm_segment *pm_segment_create(const pumice_allocator *allocator);
void pm_segment_free(pm_segment *segment); // accepts NULL

typedef struct pm_plans {
    pm_table segments;
    pm_segment *newest, *oldest; // by last use, leaving out the permanent ones
    size_t evictable;
    size_t longest_path; // the most segments that one call has gone through
} pm_plans;

pm_plans pm_plans_make(const pumice_allocator *allocator);
void pm_plans_release(pm_plans *plans);

// NULL if there is none. Counts as a use.
pm_segment *pm_plans_find(pm_plans *plans, pm_key key);

// Takes the segment, unless memory runs out. It replaces one of the same key, and the ones unused
// for longest make room. A segment stays valid without its parent, since planning is repeatable.
bool pm_plans_add(pm_plans *plans, pm_key key, pm_segment *segment);

// If `room` more segments would not fit, takes the one unused for longest out of the cache, for the
// caller to free on any thread. NULL if they fit, or if that one has programs for the CPU.
pm_segment *pm_plans_evict_for(pm_plans *plans, size_t room, const pm_backend *gpu);

void pm_plans_make_permanent(pm_plans *plans, pm_segment *segment);

#endif
