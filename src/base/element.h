// Element types: their classes, and reading, writing and converting them at any alignment.
#ifndef PUMICE_BASE_ELEMENT_H
#define PUMICE_BASE_ELEMENT_H

#include <stdbool.h>

#include "pumice/pumice.h"

// One element: `f` for float types, `i` for the others (uint64 keeps its bits).
typedef union pm_scalar {
    double f;
    int64_t i;
} pm_scalar;

bool pm_type_is_float(pumice_type type);
bool pm_type_is_signed(pumice_type type); // floats and signed integers
size_t pm_type_bytes(pumice_type type, int64_t count);

// `index` counts elements. A store rounds to nearest even, and wraps integers.
pm_scalar pm_element_load(pumice_type type, const void *data, int64_t index);
void pm_element_store(pumice_type type, void *data, int64_t index, pm_scalar value);

// What PM_OP_CAST gives (ir/operation.h).
pm_scalar pm_scalar_cast(pm_scalar value, pumice_type from, pumice_type to);

// Casts a dense run of elements.
void pm_convert(void *to, pumice_type to_type, const void *from, pumice_type from_type,
                int64_t count);

// One side of a strided copy. Offsets and strides count elements.
typedef struct pm_strided {
    pumice_type type;
    int64_t offset;
    const int64_t *strides;
} pm_strided;

// Casts a box of `rank` axes (at most 16). Finite values that overflow float16 saturate. This is
// what packs weights, so it is fast between float32 and float16, and within one type.
void pm_copy_strided(void *to, pm_strided to_layout, const void *from, pm_strided from_layout,
                     int rank, const int64_t *sizes);

#endif
