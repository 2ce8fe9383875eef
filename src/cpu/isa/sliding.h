// Depthwise convolution along a line. See pm_sliding_run.
#ifndef PUMICE_CPU_ISA_SLIDING_H
#define PUMICE_CPU_ISA_SLIDING_H

#include "cpu/isa/windows.h"

enum {
    WIDEST_SPAN = 7,
};

// All constants, so that a tile's loops unroll.
typedef struct sliding_shape {
    pm_window_kind kind;
    int span, stride, height;
} sliding_shape;

INLINE vec load_column(const pm_window_run *run, int64_t at, pm_window_kind kind, bool has_zero)
{
    if (kind == PM_WINDOW_WEIGHTED_BYTES && !has_zero)
        return __builtin_convertvector(vec_load_bytes((const uint8_t *)run->input + at), vec);
    return load_input(run, at, LANES, kind);
}

// `inside` has a bit for each of the tile's columns.
INLINE void slide_rows(const pm_sliding_run *line, vec *sums, tile_place at, uint32_t inside,
                       sliding_shape shape, bool has_zero)
{
    const pm_window_run *run = &line->run;
    const int64_t corner = run->input_at + at.row * run->input_pitch + at.column;
    const int64_t pitch = line->column_pitch;
    const int columns = (at.height - 1) * shape.stride + shape.span, margin = shape.span / 2;
    for (const pm_tap *tap = run->taps, *end = tap + run->tap_count; tap < end; tap++) {
        vec weights[WIDEST_SPAN];
        UNROLLED_FOR (int k = 0; k < shape.span; k++)
            weights[k] = vec_load(run->weights + tap->weights + k * line->weight_pitch + at.column);
        int64_t from = corner + tap->input;
        UNROLLED_FOR (int c = 0; c < columns; c++) {
            // Left to itself, the compiler keeps each column's address and bit, and spills them.
            __asm__("" : "+r"(from), "+r"(inside));
            if ((c >= margin && c < columns - margin) || __builtin_expect(inside >> c & 1, 1)) {
                const vec x = load_column(run, from, shape.kind, has_zero);
                UNROLLED_FOR (int p = 0; p < at.height; p++) {
                    const int k = c - p * shape.stride;
                    if (k >= 0 && k < shape.span)
                        sums[p] = vec_accumulate(x, weights[k], sums[p]);
                }
            }
            from += pitch;
        }
    }
}

// A tile reads and writes a little of many cache lines, which the processor's own prefetching
// cannot follow. So this fetches the next pixels' new rows in order, as if their channels were
// dense.
INLINE void fetch_next_tile(const pm_sliding_run *line, tile_place at, sliding_shape shape)
{
    const pm_window_run *run = &line->run;
    const int size = shape.kind == PM_WINDOW_WEIGHTED_BYTES ? 1 : 4;
    const int64_t corner = run->input_at + (at.row + at.height) * run->input_pitch +
                           at.column * at.height * shape.stride;
    UNROLLED_FOR (int row = 1; row <= shape.stride; row++) {
        const int64_t start = corner + run->taps[pm_max(0, run->tap_count - row)].input;
        UNROLLED_FOR (int i = 0; i < at.height * shape.stride * LANES * size; i += 64)
            __builtin_prefetch(
                (const void *)((uintptr_t)run->input + (uintptr_t)(start * size + i)));
    }
    const pm_finish *finish = &run->finish;
    const uintptr_t to =
        finish->upcoming + (uintptr_t)(at.row * finish->upcoming_pitch +
                                       at.column * at.height * finish->upcoming_step);
    UNROLLED_FOR (int i = 0; i < at.height * LANES * size; i += 64)
        __builtin_prefetch((const void *)(to + (uintptr_t)i), 1);
}

// The last vector of channels overlaps the one before.
INLINE void slide_pixels(const pm_sliding_run *line, int64_t pixel, sliding_shape shape)
{
    const pm_window_run *run = &line->run;
    const int64_t first = pm_max(0, pm_min(line->first_column - pixel * shape.stride, 31));
    const int64_t end = pm_max(first, pm_min(line->end_column - pixel * shape.stride, 31));
    const uint32_t inside = (UINT32_C(1) << end) - (UINT32_C(1) << first);
    for (int64_t channel = 0; channel < run->channels; channel += LANES) {
        const tile_place at = {shape.height, 1, LANES, pixel,
                               pm_min(channel, run->channels - LANES)};
        fetch_next_tile(line, at, shape);
        vec sums[PM_SLIDING_PIXELS] = {{0}};
        // Bytes after a ReLU have no zero point, which is worth a copy of the shortest loop.
        if (shape.kind == PM_WINDOW_WEIGHTED_BYTES &&
            (run->zero != 0 || shape.span > 3 || shape.height != PM_SLIDING_PIXELS))
            slide_rows(line, sums, at, inside, shape, true);
        else
            slide_rows(line, sums, at, inside, shape, false);
        finish_windows(run, sums, at, shape.kind, shape.height == PM_SLIDING_PIXELS);
    }
}

// Likewise the last tile of pixels.
INLINE void slide(const pm_sliding_run *line, pm_window_kind kind, int span, int stride)
{
    const int64_t pixels = line->run.pixels;
    int64_t pixel = 0;
    for (; pixels >= PM_SLIDING_PIXELS && pixels - pixel > PM_FEWEST_SLIDING_PIXELS;
         pixel += PM_SLIDING_PIXELS)
        slide_pixels(line, pm_min(pixel, pixels - PM_SLIDING_PIXELS),
                     (sliding_shape){kind, span, stride, PM_SLIDING_PIXELS});
    for (; pixel < pixels; pixel += PM_FEWEST_SLIDING_PIXELS)
        slide_pixels(line, pm_min(pixel, pixels - PM_FEWEST_SLIDING_PIXELS),
                     (sliding_shape){kind, span, stride, PM_FEWEST_SLIDING_PIXELS});
}

#define EACH_SLIDING_SHAPE(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

#define SLIDE(span, stride)                                                        \
    CROWDED static void slide_floats_##span##_##stride(const pm_sliding_run *line) \
    {                                                                              \
        slide(line, PM_WINDOW_WEIGHTED_SUM, span, stride);                         \
    }                                                                              \
    CROWDED static void slide_bytes_##span##_##stride(const pm_sliding_run *line)  \
    {                                                                              \
        slide(line, PM_WINDOW_WEIGHTED_BYTES, span, stride);                       \
    }

EACH_SLIDING_SHAPE(SLIDE)

static pm_sliding_function *find_sliding(pm_window_kind kind, int64_t span, int64_t stride)
{
#define TRY_SHAPE(own_span, own_stride)                                                \
    if (has_weights(kind) && span == (own_span) && stride == (own_stride))             \
        return kind == PM_WINDOW_WEIGHTED_SUM ? slide_floats_##own_span##_##own_stride \
                                              : slide_bytes_##own_span##_##own_stride;
    EACH_SLIDING_SHAPE(TRY_SHAPE)
    return NULL;
}

#endif
