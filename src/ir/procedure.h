// Procedures: the few algorithms that no composition of the other primitives makes fast.
//
// A procedure reads up to three dense row-major arrays of 32-bit elements and writes one. Its work
// falls into independent parts, which are a CPU's tasks and a GPU's workgroups. Each is written in
// C under procedures/, and in GLSL as vulkan/kernels/NAME.comp. Whatever its sources hold, it
// stays within their bounds.
#ifndef PUMICE_IR_PROCEDURE_H
#define PUMICE_IR_PROCEDURE_H

#include "ir/builder.h"

enum {
    PM_MAX_PROCEDURE_SOURCES = 3,
    PM_MAX_PROCEDURE_RANK = 4,

    PM_DIGIT_BITS = 8,
    PM_DIGITS = 1 << PM_DIGIT_BITS,
    PM_DIGIT_BLOCK = 2048, // entries in a part

    PM_TILE_SIDE = 16, // in pixels
    PM_PAIRS_IN_PART = 128,
    PM_LONGEST_WALK = 64, // triangles that are searched between two pixels
    PM_SPLAT_CHANNELS = 4,
    PM_SPLAT_FIELDS = 6 + PM_SPLAT_CHANNELS,
};

// `entries` are uint32 [rows, count, 2]: a key and its payload. The setting is the digit's lowest
// bit.
//
// `bins` are int32 [N, lines, words], with a bit for each triangle or splat, and a multiple of 4
// words. The image's columns of tiles are the first lines, and its rows of tiles follow. A tile
// looks at the items that have their bit in both of its lines, in order.
//
// `corners` are float32 [N, triangles, 3, 4], in clip space. `splats` are float32 [N, count,
// PM_SPLAT_FIELDS]: the centre x and y in pixels; a, b and c of the exponent a dx dx + b dx dy +
// c dy dy; the opacity; and the channels.
typedef enum pm_procedure {
    // entries -> int32 [rows, PM_DIGITS, blocks]: how many keys of each block have each digit.
    PM_COUNT_DIGITS,
    // entries, the running totals of those counts along each row -> entries, stably sorted by
    // digit.
    PM_PLACE_DIGITS,
    // corners, bins -> int32 [N, H, W]: the nearest triangle at each pixel's centre, or -1.
    PM_COVER_PIXELS,
    // corners, int32 twins [triangles, 3], the cover -> int32 [N, 2, H, W]: the silhouette edge
    // between a pixel and its right neighbour, and its next in the column; or -1. Edge 3 t + k runs
    // from corner k of triangle t to the next, and its twin is the same edge in another triangle,
    // or -1.
    PM_FIND_SILHOUETTES,
    // splats, bins -> float32 [N, H, W, PM_SPLAT_CHANNELS], composited from the first to the last.
    PM_BLEND_SPLATS,
    // splats, bins, float32 [N, H, W, PM_SPLAT_CHANNELS + 1] -> the gradient of the splats. A pixel
    // has its gradient, and then that gradient's dot product with what was blended.
    PM_UNBLEND_SPLATS,
    PM_PROCEDURE_COUNT,
} pm_procedure;

// All that a back end needs to know of one use. Plain bytes without padding; unused sizes are 0.
typedef struct pm_procedure_use {
    int64_t procedure, setting;
    int64_t sources[PM_MAX_PROCEDURE_SOURCES][PM_MAX_PROCEDURE_RANK];
    int64_t result[PM_MAX_PROCEDURE_RANK];
} pm_procedure_use;

typedef struct pm_procedure_data {
    const pm_procedure_use *use;
    const void *sources[PM_MAX_PROCEDURE_SOURCES]; // aligned
    void *result;
} pm_procedure_data;

typedef struct pm_procedure_rules {
    const char *name;
    int64_t (*count_parts)(const pm_procedure_use *use);
    void (*run_part)(const pm_procedure_data *data, int64_t part);
    double part_work; // typical operations in a part
    // Parts add to a result that starts as zeros, which are the value's last source. In C they must
    // run one at a time, and a GPU leaves the order of the sums open.
    bool accumulates;
} pm_procedure_rules;

const pm_procedure_rules *pm_rules_of(int64_t procedure);

// Of a PM_PROCEDURE: its use, and the number of sources that it reads.
pm_procedure_use pm_use_of(pm_value value);
int pm_read_sources(pm_value value);

// The sources end with NULL, or after PM_MAX_PROCEDURE_SOURCES. None may be empty.
pm_value pm_run_procedure(pm_builder *b, pm_procedure procedure, int setting,
                          const pm_value sources[PM_MAX_PROCEDURE_SOURCES], pumice_type type,
                          const pm_shape *shape);

#endif
