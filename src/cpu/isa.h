// The routines that are compiled once for each instruction set. None allocates or fails, and none
// touches memory outside what it is given.
#ifndef PUMICE_CPU_ISA_H
#define PUMICE_CPU_ISA_H

#include "base/integers.h"
#include "ir/operation.h"

// Element (row, column) is data[row * pitch + column * step]. A pitch or step of 0 repeats.
typedef struct pm_block {
    void *data;
    int64_t pitch, step;
} pm_block;

// Computes `out` from one block for each operand. Unless stated, `out` has a step of 1, operands
// have a step of 0 or 1, and elements are 32 bits wide.
typedef void pm_block_function(const pm_block *out, const pm_block *in, int64_t rows,
                               int64_t columns);

// What maps do besides the operations of pm_op.
typedef enum pm_helper {
    PM_HELPER_FLOAT_TO_INT,
    PM_HELPER_INT_TO_FLOAT,
    PM_HELPER_FLOAT_TO_BOOL,
    PM_HELPER_INT_TO_BOOL,
    PM_HELPER_SIGN_EXTEND, // drops as many upper bits as the second operand says
    // These take any steps.
    PM_HELPER_INT_TO_LONG, // "long" is int64
    PM_HELPER_LONG_TO_INT,
    PM_HELPER_LONG_TO_FLOAT,
    PM_HELPER_LONG_TO_BOOL,
    PM_HELPER_COPY,
    PM_HELPER_COPY_WIDE,
    PM_HELPER_READ_INT8,
    PM_HELPER_READ_UINT8,
    PM_HELPER_READ_INT16,
    PM_HELPER_READ_UINT16,
    PM_HELPER_WRITE_8,
    PM_HELPER_WRITE_16,
    PM_HELPER_COUNT,
} pm_helper;

// The steps that a chain may have, in the order that it does them. Activations, normalisations and
// quantising are mostly such chains. Each link rounds as its step does alone.
typedef enum pm_chain_link {
    PM_LINK_TO_FLOAT,
    PM_LINK_SUBTRACT,
    PM_LINK_SCALE,
    PM_LINK_DIVIDE,
    PM_LINK_FUNCTION, // ROUND, EXP, SIGMOID, TANH or ERF
    PM_LINK_ADD,
    PM_LINK_AT_LEAST,
    PM_LINK_AT_MOST,
    PM_LINK_SMALL_TO_INT, // of a value that those two keep from saturating
    PM_LINK_BACK_TO_FLOAT,
    PM_LINK_SUBTRACT_AGAIN,
    PM_LINK_TIMES, // of the operands, only this one and PLUS's may have a step
    PM_LINK_RESCALE,
    PM_LINK_PLUS,
    PM_LINK_TO_INT,
    PM_LINK_COUNT,
} pm_chain_link;

enum {
    PM_LINKS_WITH_OPERAND =
        ((1 << PM_LINK_TO_INT) - 1) & ~(1 << PM_LINK_TO_FLOAT | 1 << PM_LINK_FUNCTION |
                                        1 << PM_LINK_SMALL_TO_INT | 1 << PM_LINK_BACK_TO_FLOAT),
};

typedef struct pm_chain {
    uint32_t links; // a bit for each
    pm_op function;
} pm_chain;

// What becomes of integer sums besides: they are widened, (float)(sum + bias) * scale, before the
// steps of floats, and may then be quantised, round(x) + zero. The pointers are by column or NULL.
typedef struct pm_integer_finish {
    const int32_t *bias;
    bool to_float; // if not, the sums are stored after this bias, and nothing else applies
    const float *scale;
    int64_t scale_step;   // 0 for a single scale
    const float *ceiling; // a limit that comes just before the clamp
    uint8_t *bytes;       // takes the place of `out`; the clamp keeps the codes within 0..255
    int32_t zero;
} pm_integer_finish;

// What becomes of a block of sums: out = clamp(sum / divisor + bias + residual). Columns are
// contiguous.
typedef struct pm_finish {
    const float *bias, *residual; // by column, and by element; either may be NULL
    float divisor;                // 0 for none
    float *out;
    int64_t residual_pitch, out_pitch;
    bool clamps;
    float low, high;
    pm_integer_finish integers;
    // What is stored next, to be fetched meanwhile: another core may hold it. The steps are bytes.
    uintptr_t upcoming;
    int64_t upcoming_pitch, upcoming_step;
} pm_finish;

enum {
    PM_TILE_ROWS = 6,
    PM_MOST_PRODUCT_ROWS = 16 * PM_TILE_ROWS,
    PM_MOST_TAPS = 256,
};

// The sums over k of first(row, k) * second(k, column), in 32-bit words: floats, pairs of int16, or
// quads of bytes. A sum depends only on its terms and on the height of its tile, where tiles start
// at row 0.
//
// Quads are uint8 less `zero` in the first operand, and int8 in the second. A panel of them has
// `panel_depth` rows: the total of each column, one for each k, and then any extra terms. Each of
// those is a row that starts with its k, and a row of quads. A k of -1 ends them.
typedef struct pm_product {
    // first(row, k) is this many bytes into `first`: row_offsets[row] + depth_offsets[k].
    const char *first;
    const int64_t *row_offsets, *depth_offsets;
    // Panels [depth][panel_columns]. The last may be narrower: a whole number of vectors.
    const float *second;
    int64_t rows, columns, depth;
    int64_t panel_depth;
    int32_t zero;
    // For a pm_block_unit: the k come in contiguous runs of this many, and `scratch` has
    // PM_BLOCK_ROWS rows of pm_block_pitch bytes.
    int64_t run;
    char *scratch;
    // Memory that will be needed next. It is fetched meanwhile, this many bytes for every four k.
    uintptr_t ahead;
    int64_t ahead_step;
    pm_finish finish;
} pm_product;

enum {
    PM_BLOCK_ROWS = 32,
    PM_BLOCK_WORDS = 16,
};

// A product that first copies a block of rows side by side, as a matrix unit needs them. Its panels
// have room for a multiple of PM_BLOCK_WORDS terms.
typedef struct pm_block_unit {
    void (*multiply)(pm_product *product); // NULL where the processor has none
    // For floats, which it rounds to 16 bits: makes a panel [depth][width] into one of pairs.
    void (*arrange)(char *to, const float *panel, int64_t depth, int64_t width);
    bool on_matrices; // so fast that it wants larger blocks, and gains nothing by Winograd's method
} pm_block_unit;

// The extra cache line keeps the rows out of each other's sets.
static inline int64_t pm_block_pitch(int64_t words)
{
    return 4 * pm_round_up(words, PM_BLOCK_WORDS) + 64;
}

// Weights of 8 or 4 bits, in panels as above. A panel is a series of groups, each of which has a
// float offset for every column, then a float scale for each, then its codes: weight = (code +
// offset) * scale. The codes are a byte per column for each k, or for two k, the first in the low
// bits.
typedef struct pm_coded {
    const uint8_t *panels;
    int64_t groups, group_depth;
    int bits;
} pm_coded;

static inline int64_t pm_coded_group_bytes(const pm_coded *coded, int64_t width)
{
    return width * (8 + (coded->group_depth * coded->bits + 7) / 8);
}

// One element of a window, as offsets from the pixel's input and from the weights.
typedef struct pm_tap {
    int64_t input, weights;
} pm_tap;

// A run of pixels that have the same taps. Channels are contiguous, and are the finish's columns.
typedef struct pm_window_run {
    const void *input;
    const float *weights;
    int32_t zero;                  // of an input of bytes
    int64_t input_at, input_pitch; // of the first pixel, and from one to the next
    const pm_tap *taps;
    int64_t tap_count, pixels, channels;
    pm_finish finish;
} pm_window_run;

enum {
    PM_SLIDING_PIXELS = 7, // in a tile
    PM_FEWEST_SLIDING_PIXELS = 4,
};

// Weighted windows that overlap along a line, and so share their loads. Each of the run's taps
// starts a row of `span`, whose k-th tap at pixel p reads column p * stride + k. The run has at
// least a vector of channels.
typedef struct pm_sliding_run {
    pm_window_run run;
    int64_t column_pitch, weight_pitch;
    int64_t first_column, end_column; // the others are padding: at most span / 2 at either end
} pm_sliding_run;

typedef void pm_sliding_function(const pm_sliding_run *line);

typedef enum pm_window_kind {
    PM_WINDOW_WEIGHTED_SUM,
    // Of uint8 less a zero point, by whole weights. The sums are integers below 2^24, so exact.
    PM_WINDOW_WEIGHTED_BYTES,
    PM_WINDOW_SUM,
    PM_WINDOW_MAX,
    PM_WINDOW_KIND_COUNT,
} pm_window_kind;

// Winograd's transforms for 3x3 filters, on tiles with 2 or 4 outputs a side and 2 more inputs.
// Each works on `count` contiguous channels. A transformed tile's elements are `stride` apart, and
// they and the filter's taps have room for whole vectors.
typedef struct pm_winograd_transforms {
    void (*input)(float *to, int64_t stride, const float *const *pixels, int64_t count);
    void (*filter)(float *to, int64_t stride, const float *taps, int64_t tap_stride, int64_t count);
    // A finish for each line of the tile, whose rows are the line's pixels.
    void (*output)(const pm_finish *lines, int64_t height, int64_t width, const float *from,
                   int64_t stride, int64_t count);
} pm_winograd_transforms;

typedef struct pm_isa {
    const char *name;
    int lanes; // floats in a vector
    int panel_columns;

    // By pm_op, for float32, int32 and int64. NULL where there is no vector form.
    pm_block_function *float_maps[PM_OP_COUNT], *int_maps[PM_OP_COUNT], *long_maps[PM_OP_COUNT];
    // `in` is the first value, with a step of 1, and then the operand of each link that has one.
    void (*chain)(pm_chain chain, const pm_block *out, const pm_block *in, int64_t rows,
                  int64_t columns);
    pm_block_function *helpers[PM_HELPER_COUNT];
    // out = out `op` in, where `out` may repeat along rows, columns or both.
    pm_block_function *float_folds[PM_OP_COUNT], *int_folds[PM_OP_COUNT];

    // These move `ahead` on.
    void (*float_product)(pm_product *product);
    void (*pair_product)(pm_product *product); // gives int32
    void (*quad_product)(pm_product *product); // likewise; NULL where it would be no faster
    // Each half of a quad is first summed in 16 bits, so its positive weights must total at most
    // 128, and its negative ones at least -128.
    bool quads_saturate;
    // Faster, where the same holds with the halves of each even k and the next summed together.
    void (*double_quad_product)(pm_product *product); // or NULL
    pm_block_unit half_unit, quad_unit;
    // To float panels; and a product of one row, which takes the place of its `second`.
    void (*decode)(float *to, const pm_coded *coded, int64_t columns);
    void (*coded_product)(const pm_product *product, const pm_coded *coded);

    void (*windows[PM_WINDOW_KIND_COUNT])(const pm_window_run *run);
    // NULL for a shape that has none.
    pm_sliding_function *(*find_sliding)(pm_window_kind kind, int64_t span, int64_t stride);
    pm_winograd_transforms winograd_2, winograd_4;
} pm_isa;

extern const pm_isa pm_isa_portable, pm_isa_avx2, pm_isa_avx512, pm_isa_neon;

// Each turns the table that it extends into its own.
void pm_add_avx2_vnni(pm_isa *isa);
void pm_add_avx512_vnni(pm_isa *isa);
void pm_add_avx512_bf16(pm_isa *isa);
void pm_add_amx(pm_isa *isa);
void pm_add_neon_dot(pm_isa *isa);
void pm_add_neon_fp16(pm_isa *isa);

// Those that this processor runs, best first; false past the last.
bool pm_usable_isa(size_t index, pm_isa *isa);

#endif
