// What 64-bit Arm does better in reduced precision, where it has arithmetic on float16.
//
// A vector holds a word for each of 4 columns, so its lanes sum the even and the odd k apart. Each
// takes only PM_BLOCK_WORDS terms before it joins a float32 sum.
#include "cpu/isa/neon.h"

// After the vector layer.
#include "cpu/isa/blocks.h"

enum {
    HEIGHT = 4,
};

// Saturates, so that a large value times 0 is still 0.
INLINE halves vec_to_halves(vec x)
{
    return (halves)vcvt_f16_f32(vec_at_most(vec_at_least(x, vec_splat(-65504)), vec_splat(65504)));
}

INLINE void add_terms(block *work, int64_t row, int64_t first, int width)
{
    float16x8_t sums[HEIGHT][PANEL_VECTORS] = {{{0}}};
    const float *second = work->panel + first * width * LANES;
    for (int64_t k = first; k < first + PM_BLOCK_WORDS; k++, second += width * LANES) {
        UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
            vec a = vec_load_splat((const void *)(work->rows + (row + r) * work->pitch + 4 * k));
            UNROLLED_FOR (int v = 0; v < width; v++)
                sums[r][v] = vfmaq_f16(sums[r][v], (float16x8_t)a,
                                       (float16x8_t)vec_load(second + v * LANES));
        }
    }
    UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
        UNROLLED_FOR (int v = 0; v < width; v++)
            work->sums[row + r][v] +=
                vpaddq_f32(vcvt_f32_f16(vget_low_f16(sums[r][v])), vcvt_high_f32_f16(sums[r][v]));
    }
}

static void multiply_halves(block *work)
{
    memset(work->sums, 0, sizeof(work->sums));
    for (int64_t k = 0; k < work->words; k += PM_BLOCK_WORDS) {
        for (int64_t row = 0; row < work->height; row += HEIGHT) {
            if (work->vectors == 4)
                add_terms(work, row, k, 4);
            else if (work->vectors == 3)
                add_terms(work, row, k, 3);
            else if (work->vectors == 2)
                add_terms(work, row, k, 2);
            else
                add_terms(work, row, k, 1);
        }
    }
}

void pm_add_neon_fp16(pm_isa *isa)
{
    pm_add_neon_dot(isa);
    isa->name = "neon-fp16";
    isa->half_unit = (pm_block_unit){half_product, arrange_halves};
}
