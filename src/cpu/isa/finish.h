// Finishing a tile of sums while it is still in registers.
#ifndef PUMICE_CPU_ISA_FINISH_H
#define PUMICE_CPU_ISA_FINISH_H

#include "cpu/isa/vector.h"

// How many columns vector `v` of `width` has, when the last has `last`.
INLINE int64_t lanes_of(int v, int width, int64_t last)
{
    return v == width - 1 ? last : LANES;
}

// `sums` has `height` rows of `width` vectors, and its corner is at this row and column.
INLINE void finish_tile(const pm_finish *finish, vec *sums, int height, int width, int64_t last,
                        int64_t row, int64_t column)
{
    if (finish->bias) {
        UNROLLED_FOR (int v = 0; v < width; v++) {
            vec bias = vec_load_up_to(finish->bias + column + v * LANES, lanes_of(v, width, last));
            UNROLLED_FOR (int r = 0; r < height; r++)
                sums[r * width + v] += bias;
        }
    }
    if (finish->residual) {
        UNROLLED_FOR (int r = 0; r < height; r++) {
            const float *from = finish->residual + (row + r) * finish->residual_pitch + column;
            UNROLLED_FOR (int v = 0; v < width; v++)
                sums[r * width + v] += vec_load_up_to(from + v * LANES, lanes_of(v, width, last));
        }
    }
    if (finish->clamps) {
        const vec low = vec_splat(finish->low), high = vec_splat(finish->high);
        UNROLLED_FOR (int i = 0; i < height * width; i++)
            sums[i] = vec_at_most(vec_at_least(sums[i], low), high);
    }
    const int64_t pitch = finish->out_pitch;
    float *to = finish->out + row * pitch + column;
    UNROLLED_FOR (int r = 0; r < height; r++) {
        UNROLLED_FOR (int v = 0; v < width; v++)
            vec_store_up_to(to + r * pitch + v * LANES, sums[r * width + v],
                            lanes_of(v, width, last));
    }
}

#endif
