#include "runtime/arguments.h"

#include <string.h>

enum {
    LARGEST_OPTIONS = 4096,
};

pumice_status pm_read_options(void *options, size_t size, const void *given, pumice_error *err)
{
    memset(options, 0, size);
    if (!given)
        return PUMICE_OK;

    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t) || given_size > LARGEST_OPTIONS)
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
