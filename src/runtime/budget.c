#include "runtime/budget.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef union allocation_header {
    size_t bytes;
    max_align_t alignment;
} allocation_header;

// What is refused is never counted, so that it cannot fail another thread's request.
static bool take(pm_budget *budget, size_t bytes)
{
    uint_least64_t held = budget->bytes;
    while (bytes <= budget->limit - held) {
        if (atomic_compare_exchange_weak(&budget->bytes, &held, held + bytes))
            return true;
    }
    budget->refusals++;
    pm_log(budget->logger, PUMICE_LOG_WARNING, "%zu more bytes would pass max_host_bytes", bytes);
    return false;
}

static void *allocate(void *user, size_t bytes)
{
    pm_budget *budget = user;
    if (bytes > PTRDIFF_MAX || !take(budget, bytes))
        return NULL;
    allocation_header *header =
        budget->source.allocate(budget->source.user, sizeof *header + bytes);
    if (!header) {
        budget->bytes -= bytes;
        return NULL;
    }
    header->bytes = bytes;
    budget->allocations++;
    return header + 1;
}

static void release(void *user, void *memory)
{
    pm_budget *budget = user;
    allocation_header *header = (allocation_header *)memory - 1;
    budget->bytes -= header->bytes;
    budget->source.release(budget->source.user, header);
}

pumice_allocator pm_budget_allocator(pm_budget *budget)
{
    return (pumice_allocator){allocate, release, budget};
}

pumice_status pm_blame_budget(const pm_budget *budget, uint64_t refusals, pumice_status status,
                              pumice_error *err)
{
    if (status != PUMICE_OUT_OF_MEMORY || !err || budget->refusals == refusals ||
        strstr(err->message, "max_host_bytes"))
        return status;
    size_t length = strlen(err->message);
    (void)snprintf(err->message + length, sizeof err->message - length,
                   ": more is needed than the %llu bytes of max_host_bytes",
                   (unsigned long long)budget->limit);
    return status;
}
