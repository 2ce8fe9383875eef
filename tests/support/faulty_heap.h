// An allocator that counts, and fails one allocation on request. Threads may share it.
#ifndef PUMICE_TESTS_FAULTY_HEAP_H
#define PUMICE_TESTS_FAULTY_HEAP_H

#include <stdatomic.h>
#include <stdbool.h>

#include "pumice/pumice.h"

typedef struct faulty_heap {
    size_t fail_at; // which allocation fails, from 0; SIZE_MAX for none
    atomic_size_t allocations, live;
    atomic_size_t bytes; // asked for in all
    atomic_bool failed;
} faulty_heap;

pumice_allocator faulty_heap_allocator(faulty_heap *heap);

// Calls `attempt` with each allocation failing in turn, then with none. It must report running out
// of memory exactly when one failed, and free all that it took.
void fail_each_allocation(pumice_status (*attempt)(const pumice_allocator *allocator, void *user),
                          void *user);

#endif
