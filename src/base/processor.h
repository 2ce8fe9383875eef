// What this processor can do, as far as the operating system supports it too.
#ifndef PUMICE_BASE_PROCESSOR_H
#define PUMICE_BASE_PROCESSOR_H

#include <stdbool.h>

// Of each architecture, a feature implies those before it on its line.
typedef struct pm_processor_features {
    bool avx2, avx2_vnni;                       // with FMA
    bool avx512, avx512_vnni, avx512_bf16, amx; // F, BW, DQ and VL; AMX for int8 and BF16
    bool neon_dot, neon_fp16;
} pm_processor_features;

// Where there is AMX, this asks Linux to let the process use it.
pm_processor_features pm_find_processor_features(void);

#endif
