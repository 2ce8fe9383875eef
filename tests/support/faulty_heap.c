#include "support/faulty_heap.h"

#include <stdlib.h>

#include "support/testing.h"

static void *allocate(void *user, size_t bytes)
{
    faulty_heap *heap = user;
    if (heap->allocations++ == heap->fail_at) {
        heap->failed = true;
        return NULL;
    }
    void *memory = malloc(bytes);
    heap->live += memory != NULL;
    heap->bytes += bytes;
    return memory;
}

static void release(void *user, void *memory)
{
    faulty_heap *heap = user;
    heap->live--;
    free(memory);
}

pumice_allocator faulty_heap_allocator(faulty_heap *heap)
{
    return (pumice_allocator){allocate, release, heap};
}

void fail_each_allocation(pumice_status (*attempt)(const pumice_allocator *allocator, void *user),
                          void *user)
{
    for (size_t n = 0;; n++) {
        faulty_heap heap = {.fail_at = n};
        pumice_allocator allocator = faulty_heap_allocator(&heap);
        pumice_status status = attempt(&allocator, user);
        if (status != (heap.failed ? PUMICE_OUT_OF_MEMORY : PUMICE_OK) || heap.live != 0)
            fail_msg("failing allocation %zu gave status %d and left %zu allocations", n, status,
                     (size_t)heap.live);
        if (!heap.failed) {
            assert_true(n > 0);
            return;
        }
    }
}
