// x86-64 with AVX2 and FMA.
#define ISA_NAME "avx2"
#define ISA_TABLE pm_isa_avx2
#define QUAD_SHIFT 0
#define DOUBLE_QUADS

#include "cpu/isa/avx2.h"

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    return sum;
}

// A tile leaves no registers for `b`.
INLINE ivec vec_add_quads(ivec a, const float *b, ivec sum)
{
    ivec terms;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(terms)
            : "v"(a), "m"(*(const char(*)[sizeof(ivec)])b), "v"(_mm256_set1_epi16(1)));
    return sum;
}

INLINE ivec vec_add_double_quads(const ivec a[2], const float *b, int64_t pitch, ivec sum)
{
    ivec terms, more;
    __asm__("vpmaddubsw %5, %3, %1\n\tvpmaddubsw %6, %4, %2\n\tvpaddw %2, %1, %1\n\t"
            "vpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(terms), "=&v"(more)
            : "v"(a[0]), "v"(a[1]), "m"(*(const char(*)[sizeof(ivec)])b),
              "m"(*(const char(*)[sizeof(ivec)])(b + pitch)), "v"(_mm256_set1_epi16(1)));
    return sum;
}

#include "cpu/isa/table.h"
