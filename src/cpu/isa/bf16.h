// AVX-512 with bfloat16 as its halves.
#ifndef PUMICE_CPU_ISA_BF16_H
#define PUMICE_CPU_ISA_BF16_H

#include "cpu/isa/avx512.h"
#include "cpu/isa/blocks.h"

INLINE halves vec_to_halves(vec x)
{
    halves rounded;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
    return rounded;
}

#endif
