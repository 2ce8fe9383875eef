// A program: the fused kernels and buffers that a back end runs.
//
// A kernel is a nest of loops around a short list of steps. Every view has been folded into the
// addresses of its loads and its store, which are affine in the loop counters.
#ifndef PUMICE_PASSES_PROGRAM_H
#define PUMICE_PASSES_PROGRAM_H

#include "ir/graph.h"

enum {
    PM_MAX_LOOPS = 16,
    PM_MAX_BOUNDS = PM_MAX_RANK,
    PM_MAX_STEPS = 256,
    PM_MAX_LOADS = PM_MAX_STEPS,
};

// offset + the sum of stride[l] * (the counter of loop l)
typedef struct pm_linear {
    int64_t offset;
    int64_t stride[PM_MAX_LOOPS];
} pm_linear;

// Holds where 0 <= at < limit.
typedef struct pm_bound {
    pm_linear at;
    int64_t limit;
} pm_bound;

typedef enum pm_buffer_kind {
    PM_BUFFER_INPUT,  // dense and row-major
    PM_BUFFER_OUTPUT, // dense and row-major; later kernels may read it
    PM_BUFFER_CONSTANT,
    PM_BUFFER_TEMPORARY,
} pm_buffer_kind;

// How a constant buffer is filled from its value's row-major elements.
typedef struct pm_packing {
    int rank;
    int64_t size[PM_MAX_LOOPS];
    int64_t from_offset, from_stride[PM_MAX_LOOPS];
    int64_t to_stride[PM_MAX_LOOPS];
} pm_packing;

typedef struct pm_buffer {
    pm_buffer_kind kind;
    pumice_type type;    // the value's own
    pumice_type storage; // what the memory holds
    int64_t count;       // elements, padding included; never 0 for a buffer that a kernel uses
    // The innermost axis has `row_length` elements, and starts every `row_pitch`. Between the two
    // lies padding, which kernels may overwrite, and which may hold anything.
    int64_t row_length, row_pitch;

    int port; // inputs and outputs: which one

    // Constants. Equal keys mean equal contents, in every plan of one model. See constants.h.
    pm_key key;
    pm_value value;
    const pm_packing *packing; // NULL: the value as it is

    // Temporaries.
    int first_stage, last_stage;
    bool placed_elsewhere; // a back end sets this to keep it out of pm_plan_memory
    int chunk;             // set by pm_plan_memory
    uint64_t offset;
} pm_buffer;

// An element of a buffer: `at`, plus for each index k the value of step index[k], clamped to
// 0..index_limit[k]-1, times index_stride[k]. Where a bound fails, a load touches no memory and
// gives `fill`. Stores have no bounds.
typedef struct pm_access {
    int buffer;
    pm_linear at;
    int index_count;
    int index[PM_MAX_INDICES];
    int64_t index_stride[PM_MAX_INDICES], index_limit[PM_MAX_INDICES];
    int bound_count;
    pm_bound *bounds;
    pm_scalar fill;
} pm_access;

typedef enum pm_step_kind {
    PM_STEP_LITERAL,
    PM_STEP_INDEX,     // the integer access->at
    PM_STEP_INSIDE,    // a bool: whether all of access->bounds hold
    PM_STEP_LOAD,      // from `access`, widened from the buffer's storage
    PM_STEP_MAP,       // `op` over args
    PM_STEP_REDUCE,    // `op` over args[0], across all the inner loops
    PM_STEP_CONTRACT,  // the sum of args[0] * args[1] across all the inner loops
    PM_STEP_SCAN,      // the running `op` over args[0] along the inner loop
    PM_STEP_SORT,      // the position of the next element in order of args[0] along the inner loop
    PM_STEP_PROCEDURE, // the kernel's procedure; args are loads that stand for whole buffers
} pm_step_kind;

typedef struct pm_step {
    pm_step_kind kind;
    pumice_type type; // see ir/operation.h for how each is computed
    pm_op op;
    int arg_count;
    int args[3];    // earlier steps; for a load, its access's indices
    uint32_t loops; // a bit for each loop whose counter can change the value
    pm_scalar literal;
    const pm_access *access;
} pm_step;

// Loops are listed in this order of roles. Within a role the last is the best to vectorise: it is
// contiguous in the accesses that matter most. Every loop has at least 2 iterations.
typedef enum pm_loop_role {
    PM_LOOP_OUTER, // independent iterations; a contraction's batch or group
    PM_LOOP_M,     // independent; of a contraction's operands only the first depends on it
    PM_LOOP_N,     // likewise for the second
    PM_LOOP_INNER, // reduced, contracted, scanned or sorted
    PM_ROLE_COUNT,
} pm_loop_role;

typedef struct pm_loop {
    int64_t size;
    pm_loop_role role;
} pm_loop;

typedef enum pm_kernel_kind {
    // Outer loops only.
    PM_KERNEL_MAP,
    // One or more REDUCE steps, which may feed each other. The store is once per row (sums,
    // pooling, depthwise convolution as a sum of products) or, when its address moves with the
    // inner loops, once per element (softmax, normalisations).
    PM_KERNEL_ROWS,
    // One CONTRACT step, `anchor`, and at least one N loop and one inner loop; maybe no M loop. If
    // just one operand is constant, it is the second. Only the operands depend on inner loops.
    PM_KERNEL_CONTRACT,
    // The store has indices and applies `combine` to what an earlier kernel stored. Loops along
    // which two updates may meet are inner and must run in order, unless `combine` is REPLACE or
    // the kernel is `atomic`.
    PM_KERNEL_SCATTER,
    // One inner loop, and `anchor` is the result. A sort stores its first `kept` iterations only.
    PM_KERNEL_SCAN,
    PM_KERNEL_SORT,
    // No loops: `procedure` computes the store's whole buffer, and `anchor` lists its sources. All
    // are dense and row-major. If `combine` is ADD, it adds to what an earlier kernel stored.
    PM_KERNEL_PROCEDURE,
} pm_kernel_kind;

typedef struct pm_kernel {
    pm_kernel_kind kind;
    int stage; // kernels of one stage are independent, in data and in memory
    int twins; // other products of its sizes in its stage, which it shares the device with; up to 3
    int loop_count;
    pm_loop loops[PM_MAX_LOOPS];
    int step_count;
    const pm_step *steps; // each after its args; none is dead
    int anchor;           // the CONTRACT, SCAN or SORT step, or the last REDUCE; else -1
    int result;           // the step that is stored
    pm_access store;
    pm_op combine;
    bool atomic; // only where the target has atomics
    const struct pm_procedure_use *procedure;
    bool descending;
    int64_t kept;
    bool narrow; // a float contraction that may round its operands to float16
    // Only where the target has max_joined_row: the kernel whose result this one loads, to be
    // computed within it. The buffer between the two is never touched. Such a chain is a
    // contraction, fed with its first operand by a row kernel, which is fed with its main load by a
    // contraction.
    const struct pm_kernel *feeder;
    int origin_count;
    const pm_origin *origins; // the model's operators that it computes, in their order
} pm_kernel;

typedef struct pm_program {
    // The inputs, then the outputs, then the rest. An input may be unused, and either may be empty.
    int buffer_count, input_count, output_count;
    pm_buffer *buffers;
    int kernel_count;
    pm_kernel *kernels; // by rising stage
} pm_program;

// A bit for each loop of this role, and the product of their sizes.
uint32_t pm_role_loops(const pm_kernel *kernel, pm_loop_role role);
int64_t pm_role_size(const pm_kernel *kernel, pm_loop_role role);

// The last loop of this role, or -1.
int pm_last_loop(const pm_kernel *kernel, pm_loop_role role);

// A bit for each loop that has a stride.
uint32_t pm_linear_loops(const pm_linear *linear);

// The product of the sizes of these loops.
double pm_iterations(const pm_kernel *kernel, uint32_t loops);

// Sets `needed[s]` for `result` and each step that it depends on, looking no further than `given`,
// which may be -1. The others stay as they are.
void pm_mark_needed(const pm_kernel *kernel, int result, int given, bool needed[PM_MAX_STEPS]);

// Of the loads that `step` is computed from, the one that visits the most elements; or NULL.
const pm_access *pm_main_load(const pm_kernel *kernel, int step);

// Whether some REDUCE step has a type of 64 bits.
bool pm_has_wide_reduction(const pm_kernel *kernel);

// The loads of a kernel and then of its feeders; gives their number.
int pm_list_loads(const pm_kernel *kernel, const pm_access *loads[PM_MAX_LOADS]);

// Estimates, for choosing a device, splitting long work and profiles.
double pm_kernel_flops(const pm_kernel *kernel);
double pm_kernel_bytes(const pm_program *program, const pm_kernel *kernel);

#endif
