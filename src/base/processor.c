#include "base/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>

#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>

// It is denied if a signal stack is too small for the tiles.
static bool may_use_tiles(void)
{
    const long request_permission = 0x1023, tile_data = 18;
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#else
static bool may_use_tiles(void)
{
    return false;
}
#endif

pm_processor_features pm_find_processor_features(void)
{
    // The built-in also asks whether the operating system saves the registers.
    pm_processor_features has = {0};
    has.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    has.avx512 = has.avx2 && __builtin_cpu_supports("avx512f") &&
                 __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl");
    has.avx512_vnni = has.avx512 && __builtin_cpu_supports("avx512vnni");

    // Compilers of different ages know different names for these.
    unsigned dot_products = 0, tiles = 0, unused;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &tiles);
    __get_cpuid_count(7, 1, &dot_products, &unused, &unused, &unused);
    const unsigned all_of_amx = 1U << 22 | 1U << 24 | 1U << 25;
    has.avx2_vnni = has.avx2 && (dot_products >> 4 & 1);
    has.avx512_bf16 = has.avx512_vnni && (dot_products >> 5 & 1);
    has.amx = has.avx512_bf16 && (tiles & all_of_amx) == all_of_amx && may_use_tiles();
    return has;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

pm_processor_features pm_find_processor_features(void)
{
    const unsigned long bits = getauxval(AT_HWCAP);
    const bool dot = bits & HWCAP_ASIMDDP;
    return (pm_processor_features){.neon_dot = dot, .neon_fp16 = dot && (bits & HWCAP_ASIMDFHM)};
}

#elif defined(__ARM_FEATURE_DOTPROD) && defined(__ARM_FEATURE_FP16_FML)

// With no way to ask, what the compiler may assume.
pm_processor_features pm_find_processor_features(void)
{
    return (pm_processor_features){.neon_dot = true, .neon_fp16 = true};
}

#else

pm_processor_features pm_find_processor_features(void)
{
    return (pm_processor_features){0};
}

#endif
