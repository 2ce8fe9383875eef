#include "ir/procedures/tiles.h"

#include "base/integers.h"

int64_t pm_count_tiles(const int64_t *sizes)
{
    return sizes[0] * pm_ceil_div(sizes[1], PM_TILE_SIDE) * pm_ceil_div(sizes[2], PM_TILE_SIDE);
}

int64_t pm_count_result_tiles(const pm_procedure_use *use)
{
    return pm_count_tiles(use->result);
}

pm_tile pm_tile_of(const pm_procedure_data *data, const int64_t *sizes, int64_t part)
{
    int64_t height = sizes[1], width = sizes[2];
    int64_t down = pm_ceil_div(height, PM_TILE_SIDE), across = pm_ceil_div(width, PM_TILE_SIDE);
    int64_t image = part / across / down, row = part / across % down, column = part % across;
    int64_t left = column * PM_TILE_SIDE, top = row * PM_TILE_SIDE;
    int64_t items = data->use->sources[0][1], words = data->use->sources[1][2];
    const uint32_t *bins =
        (const uint32_t *)data->sources[1] + image * data->use->sources[1][1] * words;
    return (pm_tile){.left = left,
                     .top = top,
                     .columns = pm_min(PM_TILE_SIDE, width - left),
                     .rows = pm_min(PM_TILE_SIDE, height - top),
                     .first_pixel = (image * height + top) * width + left,
                     .pitch = width,
                     .first_item = image * items,
                     .column_bits = bins + column * words,
                     .row_bits = bins + (across + row) * words,
                     .item_count = items};
}

int64_t pm_next_item(pm_tile *tile)
{
    int64_t word = tile->next / 32, words = pm_ceil_div(tile->item_count, 32);
    for (uint32_t unseen = UINT32_MAX << tile->next % 32; word < words; word++) {
        uint32_t bits = tile->column_bits[word] & tile->row_bits[word] & unseen;
        unseen = UINT32_MAX;
        if (!bits)
            continue;
        int64_t item = word * 32;
        for (; !(bits & 1); bits >>= 1)
            item++;
        tile->next = item + 1;
        return item < tile->item_count ? item : -1;
    }
    return -1;
}
