// What AVX-512 does better in reduced precision, where it has dot products of bfloat16.
#include "cpu/isa/bf16.h"

enum {
    HEIGHT = 4,
};

INLINE vec add_half_pairs(vec a, vec b, vec sum)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE void multiply_tile(block *work, int64_t row, int width)
{
    vec sums[HEIGHT][PANEL_VECTORS] = {{{0}}};
    const float *second = work->panel;
    for (int64_t k = 0; k < work->words; k++, second += width * LANES) {
        UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
            vec a = vec_load_splat((const void *)(work->rows + (row + r) * work->pitch + 4 * k));
            UNROLLED_FOR (int v = 0; v < width; v++)
                sums[r][v] = add_half_pairs(a, vec_load(second + v * LANES), sums[r][v]);
        }
    }
    UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
        UNROLLED_FOR (int v = 0; v < width; v++)
            work->sums[row + r][v] = sums[r][v];
    }
}

static void multiply_halves(block *work)
{
    multiply_by_tiles(work, HEIGHT, multiply_tile);
}

void pm_add_avx512_bf16(pm_isa *isa)
{
    pm_add_avx512_vnni(isa);
    isa->name = "avx512-bf16";
    isa->half_unit = (pm_block_unit){half_product, arrange_halves};
}
