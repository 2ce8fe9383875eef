// Products of quads that sum two k in 16 bits, which spares a quarter of the multiplications. Only
// for an instruction set that defines DOUBLE_QUADS and vec_add_double_quads(a, b, pitch, sum),
// which is vec_add_quads for a[0] and `b`, and for a[1] and `b + pitch`.
#if !defined(PUMICE_CPU_ISA_DOUBLE_QUADS_H) && defined(DOUBLE_QUADS)
#define PUMICE_CPU_ISA_DOUBLE_QUADS_H

#include "cpu/isa/products.h"

enum {
    // The second k takes the registers of half the rows.
    DOUBLE_ROWS = PM_TILE_ROWS / 2,
};

static void quad_rows_from(pm_product *product, int64_t first);

INLINE void double_step(vec *sums, const char *const *rows, const int64_t *offsets,
                        const float *second)
{
    UNROLLED_FOR (int r = 0; r < DOUBLE_ROWS; r++) {
        const ivec a[2] = {(ivec)vec_load_splat((const void *)(rows[r] + offsets[0])),
                           (ivec)vec_load_splat((const void *)(rows[r] + offsets[1]))};
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vec *sum = &sums[r * PANEL_VECTORS + v];
            *sum = (vec)vec_add_double_quads(a, second + v * LANES, PANEL_COLUMNS, (ivec)*sum);
        }
    }
}

CROWDED static void double_tile(pm_product *product, int64_t row, int64_t column)
{
    const tile_place at = {DOUBLE_ROWS, PANEL_VECTORS, LANES, row, column};
    const char *rows[DOUBLE_ROWS];
    UNROLLED_FOR (int r = 0; r < DOUBLE_ROWS; r++)
        rows[r] = product->first + product->row_offsets[row + r];
    fetch_upcoming(&product->finish, at);
    vec sums[DOUBLE_ROWS * PANEL_VECTORS];
    const float *second = start_quads(product, sums, at);
    const int64_t *offset = product->depth_offsets, *end = offset + product->depth;
    uintptr_t ahead = product->ahead;
    const int64_t ahead_step = product->ahead_step / 2;
    for (const int64_t *fours = end - product->depth % 4; offset < fours; offset += 4) {
        UNROLLED_FOR (int i = 0; i < 4; i += 2, second += 2 * PANEL_COLUMNS)
            double_step(sums, rows, offset + i, second);
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
    }
    product->ahead = ahead;
    for (; offset < end; offset++, second += PANEL_COLUMNS)
        tile_step(sums, rows, *offset, second, at.height, at.width, QUADS);
    add_extra_quads(product, sums, rows, second, at);
    finish_integer_tile(&product->finish, sums, at, false);
}

// Whatever is no whole tile is left to plain quads.
static void double_quad_product(pm_product *product)
{
    const int64_t whole =
        product->columns % PANEL_COLUMNS ? 0 : product->rows - product->rows % PM_TILE_ROWS;
    for (int64_t row = 0; row < whole; row += PM_TILE_ROWS) {
        for (int64_t column = 0; column < product->columns; column += PANEL_COLUMNS) {
            double_tile(product, row, column);
            double_tile(product, row + DOUBLE_ROWS, column);
        }
    }
    quad_rows_from(product, whole);
}

#endif
