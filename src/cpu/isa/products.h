// Matrix products, a tile of registers at a time. The first operand is read where it lies, through
// two tables of offsets, so a convolution needs no copy of its windows.
#ifndef PUMICE_CPU_ISA_PRODUCTS_H
#define PUMICE_CPU_ISA_PRODUCTS_H

#include "cpu/isa/finish.h"

enum {
    // A tile's sums take three quarters of the registers.
    PANEL_VECTORS = REGISTERS / 8,
    PANEL_COLUMNS = PANEL_VECTORS * LANES,
    // For every four k: enough to fetch a panel in four tiles.
    PREFETCHES = (PANEL_COLUMNS + 15) / 16,
    // Independent sums that it takes to keep the multipliers busy.
    BUSY_SUMS = 8,
};

INLINE vec multiply_add(vec a, vec b, vec sum, bool pairs)
{
    return pairs ? (vec)vec_add_pairs((ivec)a, (ivec)b, (ivec)sum) : vec_accumulate(a, b, sum);
}

INLINE void tile_step(vec *sums, const char *const *rows, int64_t offset, const float *second,
                      int height, int width, bool pairs)
{
    vec b[PANEL_VECTORS];
    UNROLLED_FOR (int v = 0; v < width; v++)
        b[v] = vec_load(second + v * LANES);
    UNROLLED_FOR (int r = 0; r < height; r++) {
        vec a = vec_load_splat((const void *)(rows[r] + offset));
        UNROLLED_FOR (int v = 0; v < width; v++)
            sums[r * width + v] = multiply_add(a, b[v], sums[r * width + v], pairs);
    }
}

INLINE void tile(pm_product *product, const char *const *rows, int64_t row, int64_t column,
                 int height, int width, int64_t last, bool pairs)
{
    // A small tile splits its sums by k.
    const int size = height * width;
    const int chains = pairs ? 1 : 4 * size <= BUSY_SUMS ? 4 : size < BUSY_SUMS ? 2 : 1;
    vec sums[PM_TILE_ROWS * PANEL_VECTORS + BUSY_SUMS];
    UNROLLED_FOR (int i = 0; i < chains * size; i++)
        sums[i] = (vec){0};

    const float *second = product->second + column * product->depth;
    const int64_t *offset = product->depth_offsets, *end = offset + product->depth;
    uintptr_t ahead = product->ahead;
    const int64_t ahead_step = product->ahead_step / PREFETCHES;
    for (const int64_t *fours = end - product->depth % 4; offset < fours; offset += 4) {
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            tile_step(sums + i % chains * size, rows, offset[i], second, height, width, pairs);
            second += width * LANES;
        }
        UNROLLED_FOR (int i = 0; i < PREFETCHES; i++, ahead += ahead_step)
            __builtin_prefetch((const void *)ahead, 0, 2);
    }
    product->ahead = ahead;
    for (; offset < end; offset++, second += width * LANES)
        tile_step(sums, rows, *offset, second, height, width, pairs);

    UNROLLED_FOR (int i = size; i < chains * size; i++)
        sums[i % size] += sums[i];
    finish_tile(&product->finish, sums, height, width, last, row, column);
}

INLINE void tile_row(pm_product *product, int64_t row, int height, bool pairs)
{
    const char *rows[PM_TILE_ROWS];
    UNROLLED_FOR (int r = 0; r < height; r++)
        rows[r] = product->first + product->row_offsets[row + r];
    for (int64_t column = 0; column < product->columns; column += PANEL_COLUMNS) {
        int64_t left = product->columns - column;
        if (PANEL_VECTORS > 3 && left > 3 * LANES)
            tile(product, rows, row, column, height, 4, left - 3 * LANES, pairs);
        else if (PANEL_VECTORS > 2 && left > 2 * LANES)
            tile(product, rows, row, column, height, 3, left - 2 * LANES, pairs);
        else if (left > LANES)
            tile(product, rows, row, column, height, 2, left - LANES, pairs);
        else
            tile(product, rows, row, column, height, 1, left, pairs);
    }
}

typedef void tile_row_function(pm_product *product, int64_t row);

// Each is a function of its own, so that it has all the registers.
#define TILE_ROW(kind, height, pairs)                                         \
    CROWDED static void kind##_row_##height(pm_product *product, int64_t row) \
    {                                                                         \
        tile_row(product, row, height, pairs);                                \
    }

// Defines kind_product.
#define PRODUCT(kind, pairs)                                                                    \
    TILE_ROW(kind, 1, pairs)                                                                    \
    TILE_ROW(kind, 2, pairs)                                                                    \
    TILE_ROW(kind, 3, pairs)                                                                    \
    TILE_ROW(kind, 4, pairs)                                                                    \
    TILE_ROW(kind, 5, pairs)                                                                    \
    TILE_ROW(kind, 6, pairs)                                                                    \
    static void kind##_product(pm_product *product)                                             \
    {                                                                                           \
        static tile_row_function *const by_height[PM_TILE_ROWS] = {                             \
            kind##_row_1, kind##_row_2, kind##_row_3, kind##_row_4, kind##_row_5, kind##_row_6, \
        };                                                                                      \
        for (int64_t row = 0; row < product->rows; row += PM_TILE_ROWS)                         \
            by_height[pm_min(product->rows - row, PM_TILE_ROWS) - 1](product, row);             \
    }

#endif
