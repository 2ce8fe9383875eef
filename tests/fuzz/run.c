// Loading, planning and running through the public API: on the CPU, and then on a GPU on paper.
#include "base/hash.h"
#include "paper_gpu.h"
#include "running.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzzed f;
    if (fuzzed_open(&f, data, size) && fuzzed_run(&f, f.model)) {
        pm_key key = pm_hash((pm_key){0}, data, size);
        attach_paper_gpu(f.device, key.low);
        f.options.precision = key.high % 2 ? PUMICE_PRECISION_FP16 : PUMICE_PRECISION_FP32;
        fuzzed_run(&f, f.model);
    }
    fuzzed_close(&f);
    return 0;
}
