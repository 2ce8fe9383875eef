// From a graph of primitives to a program: fusion, layout and the memory plan.
#ifndef PUMICE_PASSES_SCHEDULE_H
#define PUMICE_PASSES_SCHEDULE_H

#include "passes/program.h"

// What the passes need to know of a back end.
typedef struct pm_target {
    // Weights and activations around products and windows are stored as float16.
    bool narrow_floats;
    // Products may round their operands to 16 bits all the same, though nothing is stored so.
    bool narrow_products;
    // Kernels can store elements narrower than 32 bits (float16 apart). Otherwise those are stored
    // as int32, uint32 or float32, outputs too, and the back end narrows outputs as it copies them.
    bool small_stores;
    // Products and windows compute an operand once before they use it, so steps that decode narrow
    // integers are never worth a buffer of their wider result.
    bool stages_operands;
    // The maps that follow a product cost less in its kernel than in another anchor's.
    bool cheap_epilogues;
    // Products of bytes are faster than those of floats; see quantised.c.
    bool integer_products;
    int vector_length; // rows of temporaries and packed constants are padded to a multiple of this
    int max_buffers;   // in one kernel, the store's included
    // The most elements that one row of a reduction should have; longer ones are done in two
    // kernels. At least 16, or 0 for no limit.
    int64_t max_row;
    // The longest row of scores that attention may have to be one kernel; see pm_kernel's feeder.
    int64_t max_joined_row;
    // Kernels can combine integers atomically: ADD of 32 or 64 bits, and MIN and MAX of 32. Long
    // scatters and scans are then composed of kernels in which little runs in order.
    bool atomics;
    // That share out a product. 0 where kernels must not change with the sizes, or none would gain.
    int processors;
} pm_target;

// Fuses and lays out what `outputs` need. `inputs` must hold every PM_INPUT that they depend on.
// The program lives in `arena`; the `value` of its constants points into the graph.
pumice_status pm_schedule(pm_arena *arena, const pm_graph *graph, const pm_value *inputs,
                          size_t input_count, const pm_value *outputs, size_t output_count,
                          const pm_target *target, pm_program *program, pumice_error *err);

typedef struct pm_memory_plan {
    int chunk_count;
    uint64_t *chunk_bytes;
} pm_memory_plan;

// Gives each temporary a chunk and an offset, so that two overlap only if no stage needs both.
// Offsets and sizes are multiples of `alignment`. Only a single larger buffer exceeds
// `chunk_limit`.
pumice_status pm_plan_memory(pm_arena *arena, pm_program *program, uint64_t alignment,
                             uint64_t chunk_limit, pm_memory_plan *plan, pumice_error *err);

#endif
