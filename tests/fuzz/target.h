// What the libFuzzer targets share. docs/fuzzing.md says how to run them.
#ifndef PUMICE_TESTS_FUZZ_TARGET_H
#define PUMICE_TESTS_FUZZ_TARGET_H

#include <stdlib.h>

#include "pumice/pumice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A small file may rightly ask for gigabytes, which would only slow the search.
static inline void *allocate_little(void *user, size_t bytes)
{
    (void)user;
    return bytes <= 4 << 20 ? malloc(bytes) : NULL;
}

static inline void release_little(void *user, void *memory)
{
    (void)user;
    free(memory);
}

static const pumice_allocator little_heap = {allocate_little, release_little, NULL};

#endif
