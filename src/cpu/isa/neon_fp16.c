// What 64-bit Arm does in reduced precision, where it multiplies float16 into float32 sums. That is
// no more multiplications a cycle, but half the bytes of weights.
#include "cpu/isa/neon.h"

// After the vector layer.
#include "cpu/isa/blocks.h"

enum {
    HEIGHT = 2,
};

// Saturates, so that a large value times 0 is still 0.
INLINE halves vec_to_halves(vec x)
{
    return (halves)vcvt_f16_f32(vec_at_most(vec_at_least(x, vec_splat(-65504)), vec_splat(65504)));
}

// A vector holds a word for each of 4 columns, so the even and the odd k are summed apart.
INLINE void multiply_tile(block *work, int64_t row, int width)
{
    vec low[HEIGHT][PANEL_VECTORS] = {{{0}}}, high[HEIGHT][PANEL_VECTORS] = {{{0}}};
    const float *second = work->panel;
    for (int64_t k = 0; k < work->words; k++, second += width * LANES) {
        UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
            const void *word = work->rows + (row + r) * work->pitch + 4 * k;
            const float16x8_t a = (float16x8_t)vec_load_splat(word);
            UNROLLED_FOR (int v = 0; v < width; v++) {
                const float16x8_t b = (float16x8_t)vec_load(second + v * LANES);
                low[r][v] = vfmlalq_low_f16(low[r][v], a, b);
                high[r][v] = vfmlalq_high_f16(high[r][v], a, b);
            }
        }
    }
    UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
        UNROLLED_FOR (int v = 0; v < width; v++)
            work->sums[row + r][v] = vpaddq_f32(low[r][v], high[r][v]);
    }
}

static void multiply_halves(block *work)
{
    multiply_by_tiles(work, HEIGHT, multiply_tile);
}

void pm_add_neon_fp16(pm_isa *isa)
{
    pm_add_neon_dot(isa);
    isa->name = "neon-fp16";
    isa->half_unit = (pm_block_unit){half_product, arrange_halves};
}
