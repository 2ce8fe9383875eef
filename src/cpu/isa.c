#include "cpu/isa.h"

#include "base/integers.h"
#include "base/processor.h"

bool pm_usable_isa(size_t index, pm_isa *isa)
{
    const pm_processor_features has = pm_find_processor_features();
    (void)has;
    const struct {
        bool usable;
        const pm_isa *table;
        void (*extend)(pm_isa *isa);
    } sets[] = {
#if defined(__x86_64__)
        {has.amx, &pm_isa_avx512, pm_add_amx},
        {has.avx512_bf16, &pm_isa_avx512, pm_add_avx512_bf16},
        {has.avx512_vnni, &pm_isa_avx512, pm_add_avx512_vnni},
        {has.avx512, &pm_isa_avx512},
        {has.avx2_vnni, &pm_isa_avx2, pm_add_avx2_vnni},
        {has.avx2, &pm_isa_avx2},
#elif defined(__aarch64__)
        {has.neon_fp16, &pm_isa_neon, pm_add_neon_fp16},
        {has.neon_dot, &pm_isa_neon, pm_add_neon_dot},
        {true, &pm_isa_neon},
#endif
        {true, &pm_isa_portable},
    };
    for (size_t i = 0; i < PM_COUNT(sets); i++) {
        if (!sets[i].usable || index-- > 0)
            continue;
        *isa = *sets[i].table;
        if (sets[i].extend)
            sets[i].extend(isa);
        return true;
    }
    return false;
}
