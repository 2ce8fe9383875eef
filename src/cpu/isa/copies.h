// Moving blocks between memory and the 32-bit elements that maps work on.
#ifndef PUMICE_CPU_ISA_COPIES_H
#define PUMICE_CPU_ISA_COPIES_H

#include "cpu/isa/vector.h"

// The first loop is the same as the second, for the compiler to vectorise.
#define CONVERSION(name, to_type, from_type)                                                 \
    static void name(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns) \
    {                                                                                        \
        typedef to_type __attribute__((may_alias)) target;                                   \
        typedef from_type __attribute__((may_alias, aligned(1))) source;                     \
        const int64_t to_step = out->step, from_step = in->step;                             \
        for (int64_t row = 0; row < rows; row++) {                                           \
            target *restrict to = (target *)out->data + row * out->pitch;                    \
            const source *restrict from = (const source *)in->data + row * in->pitch;        \
            if (to_step == 1 && from_step == 1) {                                            \
                for (int64_t i = 0; i < columns; i++)                                        \
                    to[i] = (to_type)from[i];                                                \
            } else {                                                                         \
                for (int64_t i = 0; i < columns; i++)                                        \
                    to[i * to_step] = (to_type)from[i * from_step];                          \
            }                                                                                \
        }                                                                                    \
    }

CONVERSION(read_int8, int32_t, int8_t) // NOLINT(bugprone-signed-char-misuse)
CONVERSION(read_uint8, int32_t, uint8_t)
CONVERSION(read_int16, int32_t, int16_t)
CONVERSION(read_uint16, int32_t, uint16_t)
CONVERSION(write_8, uint8_t, uint32_t)
CONVERSION(write_16, uint16_t, uint32_t)
CONVERSION(copy_elements, uint32_t, uint32_t)
CONVERSION(copy_wide, uint64_t, uint64_t)
CONVERSION(int_to_long, int64_t, int32_t)
CONVERSION(long_to_int, uint32_t, uint64_t)
CONVERSION(long_to_float, float, int64_t)

typedef float quad __attribute__((vector_size(16)));

INLINE void transpose_square(float *to, int64_t to_pitch, const float *from, int64_t from_pitch)
{
    quad x[4], y[4];
    UNROLLED_FOR (int i = 0; i < 4; i++)
        memcpy(&x[i], from + i * from_pitch, sizeof(quad));
    // Interleaving rows i and i + 2, twice, transposes.
    UNROLLED_FOR (int round = 0; round < 2; round++) {
        UNROLLED_FOR (int i = 0; i < 2; i++) {
            y[2 * i] = (quad){x[i][0], x[i + 2][0], x[i][1], x[i + 2][1]};
            y[2 * i + 1] = (quad){x[i][2], x[i + 2][2], x[i][3], x[i + 2][3]};
        }
        UNROLLED_FOR (int i = 0; i < 4; i++)
            x[i] = y[i];
    }
    UNROLLED_FOR (int i = 0; i < 4; i++)
        memcpy(to + i * to_pitch, &x[i], sizeof(quad));
}

// For out->step == 1, in->pitch == 1 and at least four rows and columns. The last squares overlap.
static void transpose(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns)
{
    float *to = out->data;
    const float *from = in->data;
    const int64_t pitch = out->pitch, step = in->step;
    for (int64_t next_column = 0; next_column < columns; next_column += 4) {
        int64_t column = pm_min(next_column, columns - 4);
        for (int64_t next_row = 0; next_row < rows; next_row += 4) {
            int64_t row = pm_min(next_row, rows - 4);
            transpose_square(to + row * pitch + column, pitch, from + column * step + row, step);
        }
    }
}

static void copy_rows(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns)
{
    for (int64_t row = 0; row < rows; row++) {
        float *to = (float *)out->data + row * out->pitch;
        const float *from = (const float *)in->data + row * in->pitch;
        const bool moving = in->step != 0;
        for (int64_t i = 0; i < columns; i += LANES) {
            vec x = moving ? vec_load_up_to(from + i, columns - i) : vec_load_splat(from);
            vec_store_up_to(to + i, x, columns - i);
        }
    }
}

static void copy_block(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns)
{
    const pm_block turned_out = {out->data, out->step, out->pitch};
    const pm_block turned_in = {in->data, in->step, in->pitch};
    if (out->step == 1 && out->pitch == columns && in->pitch == in->step * columns) {
        columns *= rows;
        rows = 1;
    }
    const bool squares = rows >= 4 && columns >= 4;
    if (out->step == 1 && (in->step == 0 || in->step == 1) && columns > 1)
        copy_rows(out, in, rows, columns);
    else if (out->pitch == 1 && (in->pitch == 0 || in->pitch == 1) && rows > 1)
        copy_rows(&turned_out, &turned_in, columns, rows);
    else if (squares && out->step == 1 && in->pitch == 1)
        transpose(out, in, rows, columns);
    else if (squares && out->pitch == 1 && in->step == 1)
        transpose(&turned_out, &turned_in, columns, rows);
    else if (columns < 8 && rows > columns)
        copy_elements(&turned_out, &turned_in, columns, rows);
    else
        copy_elements(out, in, rows, columns);
}

#endif
