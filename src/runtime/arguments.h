// What every entry point of the API does with its arguments.
#ifndef PUMICE_RUNTIME_ARGUMENTS_H
#define PUMICE_RUNTIME_ARGUMENTS_H

#include "base/error.h"
#include "base/shape.h"

// Returns early if the pointer is NULL. `name` is what the public header calls it.
#define PM_REQUIRE(err, pointer, name)                                   \
    do {                                                                 \
        if (!(pointer)) {                                                \
            pm_fail((err), PUMICE_INVALID_ARGUMENT, "%s is NULL", name); \
            return PUMICE_INVALID_ARGUMENT;                              \
        }                                                                \
    } while (0)

// Copies an options struct from any version of the header into ours, which has `size` bytes.
// Fields that the caller lacks are zero, as are all when `given` is NULL.
pumice_status pm_read_options(void *options, size_t size, const void *given, pumice_error *err);

// Accepts NULL.
pumice_status pm_check_allocator(const pumice_allocator *allocator, pumice_error *err);

// Checks the element type and the sizes of a tensor that the caller describes.
pumice_status pm_read_shape(pumice_type type, const int64_t *dims, size_t rank, pm_shape *shape,
                            pumice_error *err);

// Fails if they are too many. A tensor of PUMICE_UNDEFINED has none.
pumice_status pm_count_bytes(pumice_type type, const pm_shape *shape, size_t *bytes,
                             pumice_error *err);

#endif
