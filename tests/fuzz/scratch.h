// A folder for a target's files, which goes when the process ends.
#ifndef PUMICE_TESTS_FUZZ_SCRATCH_H
#define PUMICE_TESTS_FUZZ_SCRATCH_H

#include <stdlib.h>

#include "support/scratch_folder.h"

static void *scratch_state;

static inline void remove_scratch(void)
{
    scratch_folder_remove(&scratch_state);
}

static inline scratch_path scratch_file(const char *name)
{
    if (!scratch_state && (scratch_folder_make(&scratch_state) || atexit(remove_scratch)))
        abort();
    return scratch_folder_path(&scratch_state, name);
}

#endif
