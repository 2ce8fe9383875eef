// What AVX-512 does better where it has integer dot products.
#define QUAD_SHIFT 0
#define VNNI_PREFIX ""

#include "cpu/isa/avx512.h"
#include "cpu/isa/vnni.h"

void pm_add_avx512_vnni(pm_isa *isa)
{
    add_vnni(isa, "avx512-vnni");
}
