// A formula: some of a kernel's steps, compiled to instructions that each work on a whole block.
//
// A block spans two of the kernel's loops, as rows and columns. A value that does not change along
// one of them is computed once along it.
#ifndef PUMICE_CPU_FORMULA_FORMULA_H
#define PUMICE_CPU_FORMULA_FORMULA_H

#include "cpu/isa.h"
#include "passes/program.h"

typedef struct pm_tiling {
    int row_loop, column_loop; // -1 for none
    int64_t rows, columns;     // the most in one block
} pm_tiling;

typedef struct pm_formula_source {
    const pm_isa *isa;
    const pm_program *program;
    const pm_kernel *kernel;
    pm_tiling tiling;
    int result;
    int given;   // a step whose block the caller provides, or -1
    bool stores; // through the kernel's store, rather than into the caller's block
    // Whether the inner loops take several blocks. Each reduction is then a pass of its own.
    bool in_passes;
} pm_formula_source;

typedef struct pm_instruction pm_instruction;

typedef struct pm_pass {
    const pm_instruction *first, *end;
    bool repeats; // for each block of the inner loops
} pm_pass;

typedef struct pm_formula {
    int pass_count; // 1 unless compiled in passes
    const pm_pass *passes;
    size_t scratch_bytes; // a multiple of 64
} pm_formula;

// Where a formula runs. Values stay in `scratch` from one pass to the next.
typedef struct pm_frame {
    void *const *buffers;           // by index in the program
    char *scratch;                  // aligned to 64 bytes
    int64_t counters[PM_MAX_LOOPS]; // at the block's first element
    int64_t rows, columns;
    pm_block given, out; // 32-bit elements with a step of 1
} pm_frame;

// False when out of memory. The formula points into the kernel.
bool pm_formula_compile(pm_arena *arena, const pm_formula_source *source, pm_formula *formula);

void pm_pass_run(const pm_pass *pass, pm_frame *frame);

// The loops along which the stored address moves; all of them for a scatter.
uint32_t pm_store_loops(const pm_kernel *kernel);

// Whether values of this type are computed as float32.
bool pm_is_single(pumice_type type);

static inline int64_t pm_stride(const pm_linear *linear, int loop)
{
    return loop < 0 ? 0 : linear->stride[loop];
}

static inline int64_t pm_linear_at(const pm_linear *linear, const int64_t *counters, int loop_count)
{
    int64_t at = linear->offset;
    for (int l = 0; l < loop_count; l++)
        at += linear->stride[l] * counters[l];
    return at;
}

// The counters first..end-1.
typedef struct pm_interval {
    int64_t first, end;
} pm_interval;

// Narrows `range` to the i for which 0 <= at + i * stride < limit. An empty result has first ==
// end.
pm_interval pm_narrow_interval(pm_interval range, int64_t at, int64_t stride, int64_t limit);

#endif
