// Depthwise convolution and pooling, with channels across the lanes.
#ifndef PUMICE_CPU_ISA_WINDOWS_H
#define PUMICE_CPU_ISA_WINDOWS_H

#include "cpu/isa/finish.h"
#include "cpu/isa/maps.h"

INLINE bool has_weights(pm_window_kind kind)
{
    return kind == PM_WINDOW_WEIGHTED_SUM || kind == PM_WINDOW_WEIGHTED_BYTES;
}

INLINE vec load_input(const pm_window_run *run, int64_t at, int64_t count, pm_window_kind kind)
{
    if (kind != PM_WINDOW_WEIGHTED_BYTES)
        return vec_load_up_to((const float *)run->input + at, count);
    ivec codes = vec_load_bytes_up_to((const uint8_t *)run->input + at, count);
    return __builtin_convertvector(codes - run->zero, vec);
}

INLINE void finish_windows(const pm_window_run *run, vec *sums, tile_place at, pm_window_kind kind,
                           bool common)
{
    if (kind == PM_WINDOW_WEIGHTED_BYTES)
        finish_integers(&run->finish, sums, at, true, common);
    else
        finish_tile(&run->finish, sums, at);
}

INLINE void window_tile(const pm_window_run *run, int64_t pixel, int64_t channel, int height,
                        int width, int64_t last, pm_window_kind kind)
{
    vec sums[8];
    UNROLLED_FOR (int i = 0; i < height * width; i++)
        sums[i] = vec_splat(kind == PM_WINDOW_MAX ? -INFINITY : 0.0f);
    const int64_t pitch = run->input_pitch, corner = run->input_at + pixel * pitch + channel;
    for (const pm_tap *tap = run->taps, *end = tap + run->tap_count; tap < end; tap++) {
        const int64_t input = corner + tap->input;
        UNROLLED_FOR (int v = 0; v < width; v++) {
            const int64_t count = lanes_of(v, width, last);
            vec weight = {0};
            if (has_weights(kind))
                weight = vec_load_up_to(run->weights + tap->weights + channel + v * LANES, count);
            UNROLLED_FOR (int p = 0; p < height; p++) {
                vec x = load_input(run, input + p * pitch + v * LANES, count, kind);
                vec *sum = &sums[p * width + v];
                *sum = has_weights(kind)       ? vec_fma(x, weight, *sum)
                       : kind == PM_WINDOW_SUM ? *sum + x
                                               : float_max_lanes(*sum, x, x);
            }
        }
    }
    finish_windows(run, sums, (tile_place){height, width, last, pixel, channel}, kind, false);
}

// The channels of `height` pixels, in tiles of `width` vectors as far as they go.
INLINE void window_pixels(const pm_window_run *run, int64_t pixel, int height, int width,
                          pm_window_kind kind)
{
    int64_t channel = 0;
    for (; channel + width * LANES <= run->channels; channel += width * LANES)
        window_tile(run, pixel, channel, height, width, LANES, kind);
    for (; width > 2 && channel + 2 * LANES <= run->channels; channel += 2 * LANES)
        window_tile(run, pixel, channel, height, 2, LANES, kind);
    for (; channel + LANES <= run->channels; channel += LANES)
        window_tile(run, pixel, channel, height, 1, LANES, kind);
    if (channel < run->channels)
        window_tile(run, pixel, channel, height, 1, run->channels - channel, kind);
}

INLINE void windows(const pm_window_run *given, pm_window_kind kind)
{
    // A copy, which the stores cannot alias.
    const pm_window_run run = *given;
    int64_t pixel = 0;
    for (; pixel + 4 <= run.pixels; pixel += 4)
        window_pixels(&run, pixel, 4, 2, kind);
    for (; kind != PM_WINDOW_WEIGHTED_BYTES && pixel + 2 <= run.pixels; pixel += 2)
        window_pixels(&run, pixel, 2, 4, kind);
    for (; pixel < run.pixels; pixel++)
        window_pixels(&run, pixel, 1, kind == PM_WINDOW_WEIGHTED_BYTES ? 2 : 8, kind);
}

static void weighted_sum_windows(const pm_window_run *run)
{
    windows(run, PM_WINDOW_WEIGHTED_SUM);
}

static void weighted_byte_windows(const pm_window_run *run)
{
    windows(run, PM_WINDOW_WEIGHTED_BYTES);
}

static void sum_windows(const pm_window_run *run)
{
    windows(run, PM_WINDOW_SUM);
}

static void max_windows(const pm_window_run *run)
{
    windows(run, PM_WINDOW_MAX);
}

#endif
