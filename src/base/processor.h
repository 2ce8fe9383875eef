// What this processor can do, as far as the operating system supports it too.
#ifndef PUMICE_BASE_PROCESSOR_H
#define PUMICE_BASE_PROCESSOR_H

#include <stdbool.h>

typedef struct pm_processor_features {
    bool avx2;   // with FMA
    bool avx512; // F, BW, DQ and VL
    bool avx2_vnni, avx512_vnni;
    bool neon_dot;
} pm_processor_features;

pm_processor_features pm_find_processor_features(void);

#endif
