#include "cpu/isa.h"

bool pm_usable_isa(size_t index, pm_isa *isa)
{
    pm_isa usable[4];
    size_t count = 0;
#if defined(__x86_64__)
    // These also ask whether the operating system saves the registers.
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx512 && __builtin_cpu_supports("avx512vnni")) {
        usable[count] = pm_isa_avx512;
        usable[count].name = "avx512-vnni";
        usable[count++].pair_product = pm_avx512_vnni_pair_product;
    }
    if (avx512)
        usable[count++] = pm_isa_avx512;
    if (avx2)
        usable[count++] = pm_isa_avx2;
#elif defined(__aarch64__)
    usable[count++] = pm_isa_neon;
#endif
    usable[count++] = pm_isa_portable;
    if (index < count)
        *isa = usable[index];
    return index < count;
}
