#include "base/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>

pm_processor_features pm_find_processor_features(void)
{
    // The built-in also asks whether the operating system saves the registers.
    pm_processor_features has = {0};
    has.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    has.avx512 = has.avx2 && __builtin_cpu_supports("avx512f") &&
                 __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl");
    has.avx512_vnni = has.avx512 && __builtin_cpu_supports("avx512vnni");
    unsigned eax = 0, ebx, ecx, edx;
    has.avx2_vnni = has.avx2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
    return has;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

pm_processor_features pm_find_processor_features(void)
{
    return (pm_processor_features){.neon_dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP};
}

#elif defined(__ARM_FEATURE_DOTPROD)

// With no way to ask, what the compiler may assume.
pm_processor_features pm_find_processor_features(void)
{
    return (pm_processor_features){.neon_dot = true};
}

#else

pm_processor_features pm_find_processor_features(void)
{
    return (pm_processor_features){0};
}

#endif
