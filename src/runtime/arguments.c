#include "runtime/arguments.h"

#include <string.h>

#include "base/element.h"

enum {
    LARGEST_OPTIONS = 4096,
};

pumice_status pm_read_options(void *options, size_t size, const void *given, pumice_error *err)
{
    memset(options, 0, size);
    if (!given)
        return PUMICE_OK;

    size_t given_size = *(const size_t *)given;
    if (given_size == 0 || given_size % sizeof(size_t) || given_size > LARGEST_OPTIONS)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "the options' size is %zu: initialise them with their PUMICE_..._OPTIONS "
                       "macro",
                       given_size);
    for (size_t at = size; at < given_size; at++) {
        if (((const unsigned char *)given)[at])
            return pm_fail(err, PUMICE_UNSUPPORTED,
                           "an option is set that is newer than pumice " PM_VERSION);
    }
    memcpy(options, given, given_size < size ? given_size : size);
    return PUMICE_OK;
}

pumice_status pm_check_allocator(const pumice_allocator *allocator, pumice_error *err)
{
    if (allocator && (!allocator->allocate || !allocator->release))
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "an allocator needs both of its functions");
    return PUMICE_OK;
}

pumice_status pm_read_shape(pumice_type type, const int64_t *dims, size_t rank, pm_shape *shape,
                            pumice_error *err)
{
    *shape = (pm_shape){0};
    if (pumice_type_bits(type) == 0)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%d is not an element type", (int)type);
    PM_REQUIRE(err, dims || rank == 0, "shape");
    if (rank > PM_MAX_RANK)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED, "a tensor has at most %d dimensions, not %zu",
                       PM_MAX_RANK, rank);
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return pm_fail(err, PUMICE_INVALID_ARGUMENT, "dimension %zu is negative: %lld", axis,
                           (long long)dims[axis]);
        shape->dims[shape->rank++] = dims[axis];
    }
    return PUMICE_OK;
}

pumice_status pm_count_bytes(pumice_type type, const pm_shape *shape, size_t *bytes,
                             pumice_error *err)
{
    int64_t count = pm_shape_count(shape);
    *bytes = 0;
    if (count < 0 || (uint64_t)count > SIZE_MAX / 16)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED, "a tensor of shape %s is too large",
                       pm_shape_text(shape).text);
    if (type != PUMICE_UNDEFINED)
        *bytes = pm_type_bytes(type, count);
    return PUMICE_OK;
}
