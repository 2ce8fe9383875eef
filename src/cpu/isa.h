// The routines that are compiled once for each instruction set. None allocates or fails, and none
// touches memory outside what it is given.
#ifndef PUMICE_CPU_ISA_H
#define PUMICE_CPU_ISA_H

#include "ir/operation.h"

// Element (row, column) is data[row * pitch + column * step]. A pitch or step of 0 repeats.
typedef struct pm_block {
    void *data;
    int64_t pitch, step;
} pm_block;

// Computes `out` from one block for each operand. Unless stated, `out` has a step of 1, operands
// have a step of 0 or 1, and elements are 32 bits wide.
typedef void pm_block_function(const pm_block *out, const pm_block *in, int64_t rows,
                               int64_t columns);

// What maps do besides the operations of pm_op.
typedef enum pm_helper {
    PM_HELPER_FLOAT_TO_INT,
    PM_HELPER_INT_TO_FLOAT,
    PM_HELPER_FLOAT_TO_BOOL,
    PM_HELPER_INT_TO_BOOL,
    PM_HELPER_SIGN_EXTEND, // drops as many upper bits as the second operand says
    // These take any steps.
    PM_HELPER_COPY,
    PM_HELPER_READ_INT8,
    PM_HELPER_READ_UINT8,
    PM_HELPER_READ_INT16,
    PM_HELPER_READ_UINT16,
    PM_HELPER_WRITE_8,
    PM_HELPER_WRITE_16,
    PM_HELPER_COUNT,
} pm_helper;

typedef struct pm_isa {
    const char *name;
    int lanes; // floats in a vector

    // By pm_op, for float32 and for int32. NULL where there is no vector form.
    pm_block_function *float_maps[PM_OP_COUNT], *int_maps[PM_OP_COUNT];
    pm_block_function *helpers[PM_HELPER_COUNT];
    // out = out `op` in, where `out` may repeat along rows, columns or both.
    pm_block_function *float_folds[PM_OP_COUNT], *int_folds[PM_OP_COUNT];
} pm_isa;

extern const pm_isa pm_isa_portable, pm_isa_avx2, pm_isa_avx512, pm_isa_neon;

// Those that this processor runs, best first; NULL past the last.
const pm_isa *pm_usable_isa(size_t index);

#endif
