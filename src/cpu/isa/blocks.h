// What the products of a pm_block_unit share. The file of an instruction set defines the two
// functions that are declared here.
#ifndef PUMICE_CPU_ISA_BLOCKS_H
#define PUMICE_CPU_ISA_BLOCKS_H

#include "cpu/isa/finish.h"

// Some rows of the first operand, one panel of the second, and the sums of their products.
typedef struct block {
    vec sums[PM_BLOCK_ROWS][PANEL_VECTORS];
    const char *rows; // there are PM_BLOCK_ROWS to read, whatever the `height`
    int64_t pitch, height;
    const float *panel;
    int64_t vectors, words; // its width, and its depth with the padding
} block;

// Rounds to nearest.
INLINE halves vec_to_halves(vec x);
// Sets the sums, where each word is two of those.
static void multiply_halves(block *work);

// For a unit that works in vector registers, on `height` rows and a constant number of vectors.
INLINE void multiply_by_tiles(block *work, int height,
                              void (*tile)(block *, int64_t row, int width))
{
    for (int64_t row = 0; row < work->height; row += height) {
        if (work->vectors == 4)
            tile(work, row, 4);
        else if (work->vectors == 3)
            tile(work, row, 3);
        else if (work->vectors == 2)
            tile(work, row, 2);
        else
            tile(work, row, 1);
    }
}

static void arrange_halves(char *to, const float *panel, int64_t depth, int64_t width)
{
    for (int64_t k = 0; k < pm_round_up(depth, 2 * PM_BLOCK_WORDS); k += 2) {
        for (int64_t column = 0; column < width; column += LANES, to += sizeof(uvec)) {
            uvec words = {0};
            UNROLLED_FOR (int i = 0; i < 2; i++) {
                vec x = k + i < depth ? vec_load(panel + (k + i) * width + column) : (vec){0};
                words |= __builtin_convertvector(vec_to_halves(x), uvec) << 16 * i;
            }
            memcpy(to, &words, sizeof(words));
        }
    }
}

// A run's last vector ends in zeros, which the next run overwrites.
INLINE void copy_row(const pm_product *product, const char *row, char *to, int64_t words,
                     bool narrows)
{
    const int64_t bytes = narrows ? 2 : 4;
    memset(to + 4 * (words - PM_BLOCK_WORDS), 0, 4 * PM_BLOCK_WORDS);
    for (int64_t k = 0; k < product->depth; k += product->run) {
        const float *from = (const float *)(const void *)(row + product->depth_offsets[k]);
        for (int64_t i = 0; i < product->run; i += LANES) {
            const vec x = vec_load_up_to(from + i, product->run - i);
            if (narrows) {
                const halves rounded = vec_to_halves(x);
                memcpy(to + (k + i) * bytes, &rounded, sizeof(rounded));
            } else {
                memcpy(to + (k + i) * bytes, &x, sizeof(x));
            }
        }
    }
}

INLINE void start_block(const pm_product *product, block *work, int64_t row, bool narrows)
{
    work->words = pm_round_up(pm_ceil_div(product->depth, narrows ? 2 : 1), PM_BLOCK_WORDS);
    work->rows = product->scratch;
    work->pitch = pm_block_pitch(work->words);
    work->height = pm_min(PM_BLOCK_ROWS, product->rows - row);
    for (int64_t r = 0; r < work->height; r++)
        copy_row(product, product->first + product->row_offsets[row + r],
                 product->scratch + r * work->pitch, work->words, narrows);
}

INLINE void choose_panel(const pm_product *product, block *work, int64_t column)
{
    work->panel = product->second + column * product->panel_depth;
    work->vectors = pm_min(PANEL_VECTORS, pm_ceil_div(product->columns - column, LANES));
}

INLINE void finish_sums(const pm_finish *finish, const vec *from, tile_place at, bool integers)
{
    vec sums[PANEL_VECTORS];
    UNROLLED_FOR (int v = 0; v < at.width; v++)
        sums[v] = from[v];
    if (integers)
        finish_integer_tile(finish, sums, at, false);
    else
        finish_tile(finish, sums, at);
}

INLINE void finish_block(const pm_product *product, const block *work, int64_t row, int64_t column,
                         bool integers)
{
    const pm_finish finish = product->finish; // a copy, which the stores cannot alias
    const int64_t left = product->columns - column;
    for (int64_t r = 0; r < work->height; r++) {
        if (left >= PANEL_COLUMNS) {
            finish_sums(&finish, work->sums[r],
                        (tile_place){1, PANEL_VECTORS, LANES, row + r, column}, integers);
            continue;
        }
        for (int64_t v = 0; v < work->vectors; v++)
            finish_sums(&finish, work->sums[r] + v,
                        (tile_place){1, 1, left - v * LANES, row + r, column + v * LANES},
                        integers);
    }
}

static void half_product(pm_product *product)
{
    block work;
    for (int64_t row = 0; row < product->rows; row += PM_BLOCK_ROWS) {
        start_block(product, &work, row, true);
        for (int64_t column = 0; column < product->columns; column += PANEL_COLUMNS) {
            choose_panel(product, &work, column);
            multiply_halves(&work);
            finish_block(product, &work, row, column, false);
        }
    }
}

#endif
