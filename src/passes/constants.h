// The contents of a program's constant buffers, computed on demand.
#ifndef PUMICE_PASSES_CONSTANTS_H
#define PUMICE_PASSES_CONSTANTS_H

#include "passes/program.h"

// Writes `buffer->count` elements of `buffer->storage` to `memory`, with zeros for padding.
// Several threads may call it at once, each with its own `scratch`.
pumice_status pm_constant_fill(pm_arena *scratch, const pm_buffer *buffer, void *memory,
                               pumice_error *err);

// A contraction's second operand, when it is a plain load of a float constant without bounds; else
// NULL. Such a buffer has no packing and serves no other load: a back end packs it as it likes.
const pm_access *pm_contract_weights(const pm_program *program, const pm_kernel *kernel);

// Stands for what pm_weights_matrix gives, in every plan of one model.
pm_key pm_weights_key(const pm_program *program, const pm_kernel *kernel);

// Those weights as a dense array [groups][N][K] of `type` in `scratch`. Groups are the outer loops
// on which they depend; each of the three is row-major over its loops. The last inner loop is
// padded with zeros to a multiple of `k_multiple`.
pumice_status pm_weights_matrix(pm_arena *scratch, const pm_program *program,
                                const pm_kernel *kernel, pumice_type type, int64_t k_multiple,
                                const void **matrix, pumice_error *err);

#endif
