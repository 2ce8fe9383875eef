// Finishing a tile of sums while it is still in registers.
#ifndef PUMICE_CPU_ISA_FINISH_H
#define PUMICE_CPU_ISA_FINISH_H

#include "cpu/isa/vector.h"

enum {
    // A product's tile of sums takes three quarters of the registers.
    PANEL_VECTORS = REGISTERS / 8,
    PANEL_COLUMNS = PANEL_VECTORS * LANES,
};

// How many columns vector `v` of `width` has, when the last has `last`.
INLINE int64_t lanes_of(int v, int width, int64_t last)
{
    return v == width - 1 ? last : LANES;
}

// In the functions below, `sums` has `height` rows of `width` vectors, and its corner is at this
// row and column.
typedef struct tile_place {
    int height, width;
    int64_t last, row, column;
} tile_place;

// Replaces each sum by an expression of it and of `y`, its column's element of `values`.
#define BY_COLUMN(values, ...)                                                            \
    UNROLLED_FOR (int v = 0; v < at.width; v++) {                                         \
        const vec y =                                                                     \
            vec_load_up_to((const float *)(const void *)(values) + at.column + v * LANES, \
                           lanes_of(v, at.width, at.last));                               \
        UNROLLED_FOR (int r = 0; r < at.height; r++) {                                    \
            const vec sum = sums[r * at.width + v];                                       \
            sums[r * at.width + v] = (vec)(__VA_ARGS__);                                  \
        }                                                                                 \
    }

#define EACH_SUM(...)                                       \
    UNROLLED_FOR (int i = 0; i < at.height * at.width; i++) \
        sums[i] = (vec)(__VA_ARGS__);

INLINE void fetch_upcoming(const pm_finish *finish, tile_place at)
{
    uintptr_t to = finish->upcoming +
                   (uintptr_t)(at.row * finish->upcoming_pitch + at.column * finish->upcoming_step);
    UNROLLED_FOR (int r = 0; r < at.height; r++, to += (uintptr_t)finish->upcoming_pitch) {
        UNROLLED_FOR (int v = 0; v < at.width * LANES; v += 16)
            __builtin_prefetch((const void *)(to + (uintptr_t)(v * finish->upcoming_step)), 1);
    }
}

INLINE void add_bias_and_residual(const pm_finish *finish, vec *sums, tile_place at)
{
    if (finish->bias) {
        BY_COLUMN(finish->bias, sum + y)
    }
    if (!finish->residual)
        return;
    UNROLLED_FOR (int r = 0; r < at.height; r++) {
        const float *from = finish->residual + (at.row + r) * finish->residual_pitch + at.column;
        UNROLLED_FOR (int v = 0; v < at.width; v++)
            sums[r * at.width + v] +=
                vec_load_up_to(from + v * LANES, lanes_of(v, at.width, at.last));
    }
}

INLINE void clamp_tile(const pm_finish *finish, vec *sums, tile_place at)
{
    if (finish->clamps) {
        const vec low = vec_splat(finish->low), high = vec_splat(finish->high);
        EACH_SUM(vec_at_most(vec_at_least(sums[i], low), high))
    }
}

INLINE void store_tile(const pm_finish *finish, const vec *sums, tile_place at)
{
    const int64_t pitch = finish->out_pitch;
    float *to = finish->out + at.row * pitch + at.column;
    UNROLLED_FOR (int r = 0; r < at.height; r++) {
        UNROLLED_FOR (int v = 0; v < at.width; v++)
            vec_store_up_to(to + r * pitch + v * LANES, sums[r * at.width + v],
                            lanes_of(v, at.width, at.last));
    }
}

INLINE void finish_tile(const pm_finish *finish, vec *sums, tile_place at)
{
    if (finish->divisor != 0) {
        EACH_SUM(sums[i] / finish->divisor)
    }
    add_bias_and_residual(finish, sums, at);
    clamp_tile(finish, sums, at);
    store_tile(finish, sums, at);
}

INLINE void quantise_tile(const pm_finish *finish, vec *sums, tile_place at)
{
    // Adding 1.5 * 2^23 rounds to an integer, which then lies in the lowest bits.
    const vec shift = vec_splat(12582912.0f);
    const uvec zero = (uint32_t)finish->integers.zero - (uvec)shift;
    EACH_SUM((uvec)(sums[i] + shift) + zero)
    const int64_t pitch = finish->out_pitch;
    const int64_t columns = (at.width - 1) * LANES + pm_min(at.last, LANES);
    uint8_t *to = finish->integers.bytes + at.row * pitch + at.column;
    UNROLLED_FOR (int r = 0; r < at.height; r++) {
        UNROLLED_FOR (int v = 0; v < at.width; v += 2) {
            const vec *pair = sums + r * at.width + v;
            store_bytes_up_to(to + r * pitch + v * LANES,
                              vec_to_bytes((ivec)pair[0], (ivec)pair[v + 1 < at.width]),
                              v + 2 < at.width ? 2 * LANES : columns - v * LANES);
        }
    }
}

// The sums are int32, or with `as_floats` whole floats.
INLINE void finish_integer_tile(const pm_finish *finish, vec *sums, tile_place at, bool as_floats)
{
    const pm_integer_finish *integers = &finish->integers;
    if (!as_floats || integers->bias || !integers->to_float) {
        if (as_floats) {
            EACH_SUM(__builtin_convertvector(sums[i], ivec))
        }
        if (integers->bias) {
            BY_COLUMN(integers->bias, (uvec)sum + (uvec)y)
        }
        if (integers->to_float) {
            EACH_SUM(__builtin_convertvector((ivec)sums[i], vec))
        }
    }
    if (integers->scale_step) {
        BY_COLUMN(integers->scale, (sum) * (y))
    } else if (integers->scale) {
        const vec scale = vec_load_splat(integers->scale);
        EACH_SUM(sums[i] * scale)
    }
    add_bias_and_residual(finish, sums, at);
    if (integers->ceiling) {
        BY_COLUMN(integers->ceiling, vec_at_most(sum, y))
    }
    clamp_tile(finish, sums, at);
    if (integers->bytes)
        quantise_tile(finish, sums, at);
    else
        store_tile(finish, sums, at);
}

__attribute__((noinline, unused)) static void finish_integer_vectors(const pm_finish *finish,
                                                                     const vec *sums,
                                                                     const tile_place *at,
                                                                     bool as_floats)
{
    for (int r = 0; r < at->height; r++) {
        for (int v = 0; v < at->width; v++) {
            vec sum = *sums++;
            finish_integer_tile(finish, &sum,
                                (tile_place){1, 1, lanes_of(v, at->width, at->last), at->row + r,
                                             at->column + v * LANES},
                                as_floats);
        }
    }
}

// That is much code to unroll, so only whole tiles of a `common` shape have a copy of their own.
INLINE void finish_integers(const pm_finish *finish, vec *sums, tile_place at, bool as_floats,
                            bool common)
{
    if (common && at.last >= LANES) {
        at.last = LANES;
        finish_integer_tile(finish, sums, at, as_floats);
        return;
    }
    vec stored[PM_TILE_ROWS * PANEL_VECTORS];
    UNROLLED_FOR (int i = 0; i < at.height * at.width; i++)
        stored[i] = sums[i];
    const tile_place place = at;
    finish_integer_vectors(finish, stored, &place, as_floats);
}

#endif
