// Loading, planning and running on the CPU, through the public API.
#include "running.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzzed f;
    if (fuzzed_open(&f, data, size))
        fuzzed_run(&f, f.model);
    fuzzed_close(&f);
    return 0;
}
