// A tile of an image, and going through the items that its bins list.
#ifndef PUMICE_IR_PROCEDURES_TILES_H
#define PUMICE_IR_PROCEDURES_TILES_H

#include "ir/procedure.h"

enum {
    PM_TILE_PIXELS = PM_TILE_SIDE * PM_TILE_SIDE,
};

typedef struct pm_tile {
    int64_t left, top, columns, rows; // in its image, which may cut it short
    int64_t first_pixel, pitch;       // among all images
    int64_t first_item;               // of its image

    const uint32_t *column_bits, *row_bits;
    int64_t item_count, next;
} pm_tile;

// `sizes` start with N, H and W.
int64_t pm_count_tiles(const int64_t *sizes);
int64_t pm_count_result_tiles(const pm_procedure_use *use);

// The first source lists the items, and the second is the bins.
pm_tile pm_tile_of(const pm_procedure_data *data, const int64_t *sizes, int64_t part);

// The number of the tile's next item within its image, or -1.
int64_t pm_next_item(pm_tile *tile);

#endif
