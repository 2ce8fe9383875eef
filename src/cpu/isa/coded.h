// Products with weights of 8 or 4 bits. See pm_coded.
#ifndef PUMICE_CPU_ISA_CODED_H
#define PUMICE_CPU_ISA_CODED_H

#include "cpu/isa/products.h"

INLINE vec code_plus(ivec codes, vec offset)
{
    return __builtin_convertvector(codes, vec) + offset;
}

INLINE void decode_group(float *to, const uint8_t *group, int64_t depth, int64_t width, int bits)
{
    for (int64_t column = 0; column < width; column += LANES) {
        const float *head = (const float *)(const void *)group + column;
        const vec offset = vec_load(head), scale = vec_load(head + width);
        const uint8_t *codes = group + 8 * width + column;
        for (int64_t k = 0; k < depth; k += 8 / bits, codes += width) {
            ivec byte = vec_load_bytes(codes);
            vec_store(to + k * width + column,
                      code_plus(bits == 4 ? byte & 15 : byte, offset) * scale);
            if (bits == 4 && k + 1 < depth)
                vec_store(to + (k + 1) * width + column, code_plus(byte >> 4, offset) * scale);
        }
    }
}

static void decode(float *to, const pm_coded *coded, int64_t columns)
{
    const uint8_t *group = coded->panels;
    for (int64_t column = 0; column < columns; column += PANEL_COLUMNS) {
        int64_t width = pm_min(PANEL_COLUMNS, pm_round_up(columns - column, LANES));
        for (int64_t g = 0; g < coded->groups; g++) {
            if (coded->bits == 4)
                decode_group(to, group, coded->group_depth, width, 4);
            else
                decode_group(to, group, coded->group_depth, width, 8);
            to += coded->group_depth * width;
            group += pm_coded_group_bytes(coded, width);
        }
    }
}

// Adds one group's products to `totals`, for `count` vectors of a panel that is `width` wide.
INLINE void coded_group(vec *totals, const char *first, const int64_t *offsets, int64_t depth,
                        const uint8_t *group, int64_t column, int64_t width, int count, int bits)
{
    const float *head = (const float *)(const void *)group + column;
    const uint8_t *codes = group + 8 * width + column;
    vec sums[4][PANEL_VECTORS], offset[PANEL_VECTORS];
    UNROLLED_FOR (int v = 0; v < count; v++) {
        offset[v] = vec_load(head + v * LANES);
        sums[0][v] = sums[1][v] = sums[2][v] = sums[3][v] = (vec){0};
    }
    for (int64_t k = 0; k < depth; k += 4, codes += width * bits / 2) {
        __builtin_prefetch((const void *)((uintptr_t)codes + 2048));
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            if (__builtin_expect(k + i >= depth, 0))
                break;
            vec a = vec_load_splat((const void *)(first + offsets[k + i]));
            UNROLLED_FOR (int v = 0; v < count; v++) {
                ivec byte = vec_load_bytes(codes + i * bits / 8 * width + v * LANES);
                ivec code = bits == 8 ? byte : i % 2 ? byte >> 4 : byte & 15;
                sums[i][v] = vec_fma(a, code_plus(code, offset[v]), sums[i][v]);
            }
        }
    }
    UNROLLED_FOR (int v = 0; v < count; v++) {
        vec sum = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
        totals[v] = vec_fma(sum, vec_load(head + width + v * LANES), totals[v]);
    }
}

INLINE void coded_tile(const pm_product *product, const pm_coded *coded, const uint8_t *panel,
                       int64_t panel_column, int64_t column, int64_t width, int count)
{
    vec totals[PANEL_VECTORS] = {{0}};
    const char *first = product->first + product->row_offsets[0];
    const int64_t depth = coded->group_depth, group_bytes = pm_coded_group_bytes(coded, width);
    for (int64_t g = 0; g < coded->groups; g++, panel += group_bytes) {
        const int64_t *offsets = product->depth_offsets + g * depth;
        if (coded->bits == 4)
            coded_group(totals, first, offsets, depth, panel, column, width, count, 4);
        else
            coded_group(totals, first, offsets, depth, panel, column, width, count, 8);
    }
    column += panel_column;
    int64_t last = product->columns - column - (count - 1) * LANES;
    finish_tile(&product->finish, totals, (tile_place){1, count, last, 0, column});
}

static void coded_product(const pm_product *product, const pm_coded *coded)
{
    const uint8_t *panel = coded->panels;
    for (int64_t column = 0; column < product->columns; column += PANEL_COLUMNS) {
        int64_t width = pm_min(PANEL_COLUMNS, pm_round_up(product->columns - column, LANES));
        if (width == PANEL_COLUMNS) {
            coded_tile(product, coded, panel, column, 0, PANEL_COLUMNS, PANEL_VECTORS);
        } else {
            for (int64_t part = 0; part < width; part += LANES)
                coded_tile(product, coded, panel, column, part, width, 1);
        }
        panel += coded->groups * pm_coded_group_bytes(coded, width);
    }
}

#endif
