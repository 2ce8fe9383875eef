// What AVX2 does better where it has integer dot products.
#define QUAD_SHIFT 0
#define VNNI_PREFIX "%{vex%} "

#include "cpu/isa/avx2.h"
#include "cpu/isa/vnni.h"

void pm_add_avx2_vnni(pm_isa *isa)
{
    add_vnni(isa, "avx2-vnni");
}
