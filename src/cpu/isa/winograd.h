// The transforms of Winograd's F(2, 3) and F(4, 3), applied down a tile and then across it. They
// evaluate at 0, 1, -1 and infinity, and for the larger at 2 and -2 too.
#ifndef PUMICE_CPU_ISA_WINOGRAD_H
#define PUMICE_CPU_ISA_WINOGRAD_H

#include "cpu/isa/finish.h"

enum {
    MOST_POINTS = 6,
};

INLINE vec scaled_plus(float factor, vec x, vec y)
{
    return vec_fma(vec_splat(factor), x, y);
}

// Each of these three transforms x[0], x[step], ... in place.
INLINE void input_line(vec *x, int step, int size)
{
    vec a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    if (size == 2) {
        x[0] = a - c;
        x[step] = b + c;
        x[2 * step] = c - b;
        x[3 * step] = d - b;
        return;
    }
    vec e = x[4 * step], f = x[5 * step];
    vec even = scaled_plus(-4, c, e), odd = scaled_plus(-4, b, d);
    x[0] = scaled_plus(4, a, scaled_plus(-5, c, e));
    x[step] = even + odd;
    x[2 * step] = even - odd;
    x[3 * step] = scaled_plus(2, d - b, e - c);
    x[4 * step] = scaled_plus(-2, d - b, e - c);
    x[5 * step] = scaled_plus(4, b, scaled_plus(-5, d, f));
}

INLINE void filter_line(vec *x, int step, int size)
{
    vec a = x[0], b = x[step], c = x[2 * step];
    const float weight = size == 2 ? 0.5f : -1.0f / 6;
    x[step] = (a + c + b) * weight;
    x[2 * step] = (a + c - b) * weight;
    x[(size + 1) * step] = c;
    if (size == 4) {
        x[0] = a * 0.25f;
        x[3 * step] = scaled_plus(2, b, scaled_plus(4, c, a)) * (1.0f / 24);
        x[4 * step] = scaled_plus(-2, b, scaled_plus(4, c, a)) * (1.0f / 24);
    }
}

INLINE void output_line(vec *x, int step, int size)
{
    vec sum = x[step] + x[2 * step], difference = x[step] - x[2 * step];
    if (size == 2) {
        x[0] += sum;
        x[step] = difference + x[3 * step];
        return;
    }
    vec far_sum = x[3 * step] + x[4 * step], far_difference = x[3 * step] - x[4 * step];
    x[0] += sum + far_sum;
    x[step] = scaled_plus(2, far_difference, difference);
    x[2 * step] = scaled_plus(4, far_sum, sum);
    x[3 * step] = scaled_plus(8, far_difference, difference) + x[5 * step];
}

// Transforms across each line of `x`, and stores the whole vectors.
INLINE void store_lines(float *to, int64_t stride, vec *x, int size, void (*line)(vec *, int, int))
{
    const int points = size + 2;
    UNROLLED_FOR (int i = 0; i < points; i++) {
        line(x + i * points, 1, size);
        UNROLLED_FOR (int j = 0; j < points; j++, to += stride)
            vec_store(to, x[i * points + j]);
    }
}

INLINE void input_vector(float *to, int64_t stride, const float *const *pixels, int64_t channel,
                         int64_t lanes, int size)
{
    const int points = size + 2;
    vec x[MOST_POINTS * MOST_POINTS];
    UNROLLED_FOR (int j = 0; j < points; j++) {
        UNROLLED_FOR (int i = 0; i < points; i++)
            x[i * points + j] = vec_load_up_to(pixels[i * points + j] + channel, lanes);
        input_line(x + j, points, size);
    }
    store_lines(to + channel, stride, x, size, input_line);
}

INLINE void transform_input(float *to, int64_t stride, const float *const *pixels, int64_t count,
                            int size)
{
    int64_t channel = 0;
    for (; channel + LANES <= count; channel += LANES)
        input_vector(to, stride, pixels, channel, LANES, size);
    if (channel < count)
        input_vector(to, stride, pixels, channel, count - channel, size);
}

INLINE void transform_filter(float *to, int64_t stride, const float *taps, int64_t tap_stride,
                             int64_t count, int size)
{
    const int points = size + 2;
    for (int64_t channel = 0; channel < count; channel += LANES) {
        vec x[MOST_POINTS * MOST_POINTS];
        UNROLLED_FOR (int j = 0; j < 3; j++) {
            UNROLLED_FOR (int i = 0; i < 3; i++)
                x[i * points + j] = vec_load(taps + (3 * i + j) * tap_stride + channel);
            filter_line(x + j, points, size);
        }
        store_lines(to + channel, stride, x, size, filter_line);
    }
}

INLINE void transform_output(const pm_finish *lines, int64_t height, int64_t width,
                             const float *from, int64_t stride, int64_t count, int size)
{
    const int points = size + 2;
    for (int64_t channel = 0; channel < count; channel += LANES) {
        vec x[MOST_POINTS * MOST_POINTS];
        UNROLLED_FOR (int j = 0; j < points; j++) {
            UNROLLED_FOR (int i = 0; i < points; i++)
                x[i * points + j] = vec_load(from + (i * points + j) * stride + channel);
            output_line(x + j, points, size);
        }
        for (int64_t i = 0; i < height; i++) {
            vec line[MOST_POINTS];
            UNROLLED_FOR (int j = 0; j < points; j++)
                line[j] = x[i * points + j];
            output_line(line, 1, size);
            if (width == size && count - channel >= LANES) {
                finish_tile(&lines[i], line, (tile_place){size, 1, LANES, 0, channel});
                continue;
            }
            UNROLLED_FOR (int j = 0; j < size; j++) {
                if (j < width)
                    finish_tile(&lines[i], &line[j],
                                (tile_place){1, 1, count - channel, j, channel});
            }
        }
    }
}

#define TRANSFORMS(size)                                                                       \
    static void transform_input_##size(float *to, int64_t stride, const float *const *pixels,  \
                                       int64_t count)                                          \
    {                                                                                          \
        transform_input(to, stride, pixels, count, size);                                      \
    }                                                                                          \
    static void transform_filter_##size(float *to, int64_t stride, const float *taps,          \
                                        int64_t tap_stride, int64_t count)                     \
    {                                                                                          \
        transform_filter(to, stride, taps, tap_stride, count, size);                           \
    }                                                                                          \
    static void transform_output_##size(const pm_finish *lines, int64_t height, int64_t width, \
                                        const float *from, int64_t stride, int64_t count)      \
    {                                                                                          \
        transform_output(lines, height, width, from, stride, count, size);                     \
    }

TRANSFORMS(2)
TRANSFORMS(4)

#endif
