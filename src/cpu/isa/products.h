// Matrix products, a tile of registers at a time. The first operand is read where it lies, through
// two tables of offsets, so a convolution needs no copy of its windows.
#ifndef PUMICE_CPU_ISA_PRODUCTS_H
#define PUMICE_CPU_ISA_PRODUCTS_H

#include "cpu/isa/finish.h"

enum {
    // For every four k: enough to fetch a panel in four tiles.
    PREFETCHES = (PANEL_COLUMNS + 15) / 16,
    // Independent sums that it takes to keep the multipliers busy.
    BUSY_SUMS = 8,
};

// What a 32-bit word of the operands holds.
typedef enum word_kind {
    FLOATS,
    PAIRS,
    QUADS,
} word_kind;

// The file of each instruction set first defines vec_add_pairs(a, b, sum): sum + a0 * b0 + a1 * b1,
// where each lane of `a` and `b` is two int16. If it defines QUAD_SHIFT, it also has vec_add_quads:
// the same for four uint8 in `a`, each less QUAD_SHIFT, and four int8 that `b` points to.
#if !defined(QUAD_SHIFT)
#define QUAD_SHIFT 0
#define NO_QUADS
#define vec_add_quads(a, b, sum) (sum)
#endif

INLINE void tile_step(vec *sums, const char *const *rows, int64_t offset, const float *second,
                      int height, int width, word_kind kind)
{
    vec b[PANEL_VECTORS];
    UNROLLED_FOR (int v = 0; v < width; v++)
        b[v] = vec_load(second + v * LANES);
    UNROLLED_FOR (int r = 0; r < height; r++) {
        vec a = vec_load_splat((const void *)(rows[r] + offset));
        UNROLLED_FOR (int v = 0; v < width; v++) {
            vec *sum = &sums[r * width + v];
            if (kind == FLOATS)
                *sum = vec_accumulate(a, b[v], *sum);
            else if (kind == PAIRS)
                *sum = (vec)vec_add_pairs((ivec)a, (ivec)b[v], (ivec)*sum);
            else
                *sum = (vec)vec_add_quads((ivec)a, second + v * LANES, (ivec)*sum);
        }
    }
}

// The zero point's share of the sums. Gives the panel's next row.
INLINE const float *start_quads(const pm_product *product, vec *sums, tile_place at)
{
    const float *totals = product->second + at.column * product->panel_depth;
    UNROLLED_FOR (int v = 0; v < at.width; v++) {
        uvec share = (uvec)vec_load(totals + v * LANES) * (uint32_t)(QUAD_SHIFT - product->zero);
        UNROLLED_FOR (int r = 0; r < at.height; r++)
            sums[r * at.width + v] = (vec)share;
    }
    return totals + at.width * LANES;
}

INLINE void add_extra_quads(const pm_product *product, vec *sums, const char *const *rows,
                            const float *extras, tile_place at)
{
    for (;; extras += 2 * at.width * LANES) {
        int32_t k;
        memcpy(&k, extras, sizeof(k));
        if (k < 0)
            return;
        tile_step(sums, rows, product->depth_offsets[k], extras + at.width * LANES, at.height,
                  at.width, QUADS);
    }
}

INLINE void tile(pm_product *product, const char *const *rows, tile_place at, word_kind kind)
{
    // A small tile splits its sums by k.
    const int height = at.height, width = at.width, size = height * width;
    const int chains = kind != FLOATS ? 1 : 4 * size <= BUSY_SUMS ? 4 : size < BUSY_SUMS ? 2 : 1;
    vec sums[PM_TILE_ROWS * PANEL_VECTORS + BUSY_SUMS];
    UNROLLED_FOR (int i = 0; i < chains * size; i++)
        sums[i] = (vec){0};

    if (height == PM_TILE_ROWS)
        fetch_upcoming(&product->finish, at);
    const float *second = kind == QUADS ? start_quads(product, sums, at)
                                        : product->second + at.column * product->depth;
    const int64_t *offset = product->depth_offsets, *end = offset + product->depth;
    uintptr_t ahead = product->ahead;
    const int64_t ahead_step = product->ahead_step / PREFETCHES;
    const bool unrolls = kind == FLOATS || height == PM_TILE_ROWS;
    for (const int64_t *fours = end - product->depth % 4; unrolls && offset < fours; offset += 4) {
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            tile_step(sums + i % chains * size, rows, offset[i], second, height, width, kind);
            second += width * LANES;
        }
        UNROLLED_FOR (int i = 0; i < PREFETCHES; i++, ahead += ahead_step)
            __builtin_prefetch((const void *)ahead, 0, 2);
    }
    product->ahead = ahead;
    for (; offset < end; offset++, second += width * LANES)
        tile_step(sums, rows, *offset, second, height, width, kind);
    if (kind == QUADS)
        add_extra_quads(product, sums, rows, second, at);

    UNROLLED_FOR (int i = size; i < chains * size; i++)
        sums[i % size] += sums[i];
    if (kind == FLOATS)
        finish_tile(&product->finish, sums, at);
    else
        finish_integers(&product->finish, sums, at, false, height == PM_TILE_ROWS);
}

INLINE void tile_row(pm_product *product, int64_t row, int height, word_kind kind)
{
    const char *rows[PM_TILE_ROWS];
    UNROLLED_FOR (int r = 0; r < height; r++)
        rows[r] = product->first + product->row_offsets[row + r];
    int64_t column = 0;
    for (; kind == FLOATS && height == PM_TILE_ROWS && column + PANEL_COLUMNS <= product->columns;
         column += PANEL_COLUMNS)
        tile(product, rows, (tile_place){height, PANEL_VECTORS, LANES, row, column}, kind);
    for (; column < product->columns; column += PANEL_COLUMNS) {
        int64_t left = product->columns - column;
        if (PANEL_VECTORS > 3 && left > 3 * LANES)
            tile(product, rows, (tile_place){height, 4, left - 3 * LANES, row, column}, kind);
        else if (PANEL_VECTORS > 2 && left > 2 * LANES)
            tile(product, rows, (tile_place){height, 3, left - 2 * LANES, row, column}, kind);
        else if (left > LANES)
            tile(product, rows, (tile_place){height, 2, left - LANES, row, column}, kind);
        else
            tile(product, rows, (tile_place){height, 1, left, row, column}, kind);
    }
}

typedef void tile_row_function(pm_product *product, int64_t row);

// Each is a function of its own, so that it has all the registers.
#define TILE_ROW(kind, height, words)                                         \
    CROWDED static void kind##_row_##height(pm_product *product, int64_t row) \
    {                                                                         \
        tile_row(product, row, height, words);                                \
    }

// Defines kind_product.
#define PRODUCT(kind, words)                                                                    \
    TILE_ROW(kind, 1, words)                                                                    \
    TILE_ROW(kind, 2, words)                                                                    \
    TILE_ROW(kind, 3, words)                                                                    \
    TILE_ROW(kind, 4, words)                                                                    \
    TILE_ROW(kind, 5, words)                                                                    \
    TILE_ROW(kind, 6, words)                                                                    \
    static void kind##_rows_from(pm_product *product, int64_t first)                            \
    {                                                                                           \
        static tile_row_function *const by_height[PM_TILE_ROWS] = {                             \
            kind##_row_1, kind##_row_2, kind##_row_3, kind##_row_4, kind##_row_5, kind##_row_6, \
        };                                                                                      \
        for (int64_t row = first; row < product->rows; row += PM_TILE_ROWS)                     \
            by_height[pm_min(product->rows - row, PM_TILE_ROWS) - 1](product, row);             \
    }                                                                                           \
    static void kind##_product(pm_product *product)                                             \
    {                                                                                           \
        kind##_rows_from(product, 0);                                                           \
    }

#endif
