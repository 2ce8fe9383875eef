// The two halves of a pass of a radix sort.
#include "base/integers.h"
#include "ir/procedures/procedures.h"

typedef struct entry {
    uint32_t key, payload;
} entry;

typedef struct block {
    const entry *entries;
    int64_t count;
    int64_t row_start;         // among all entries
    int64_t first_total, step; // where digit 0 has its count, and how far on the next one has
} block;

static int64_t count_blocks(const pm_procedure_use *use)
{
    return use->sources[0][0] * pm_ceil_div(use->sources[0][1], PM_DIGIT_BLOCK);
}

static block block_of(const pm_procedure_data *data, int64_t part)
{
    int64_t length = data->use->sources[0][1], blocks = pm_ceil_div(length, PM_DIGIT_BLOCK);
    int64_t row = part / blocks, first = part % blocks * PM_DIGIT_BLOCK;
    return (block){(const entry *)data->sources[0] + row * length + first,
                   pm_min(PM_DIGIT_BLOCK, length - first), row * length,
                   row * PM_DIGITS * blocks + part % blocks, blocks};
}

static uint32_t digit_of(const pm_procedure_data *data, entry item)
{
    return (item.key >> data->use->setting) % PM_DIGITS;
}

static void count_digits(const pm_procedure_data *data, int64_t part)
{
    block own = block_of(data, part);
    int32_t counts[PM_DIGITS] = {0};
    for (int64_t i = 0; i < own.count; i++)
        counts[digit_of(data, own.entries[i])]++;
    for (int64_t digit = 0; digit < PM_DIGITS; digit++)
        ((int32_t *)data->result)[own.first_total + digit * own.step] = counts[digit];
}

// A running total is where the block's entries with that digit end, so they are placed last first.
static void place_digits(const pm_procedure_data *data, int64_t part)
{
    block own = block_of(data, part);
    int32_t ends[PM_DIGITS];
    for (int64_t digit = 0; digit < PM_DIGITS; digit++)
        ends[digit] = ((const int32_t *)data->sources[1])[own.first_total + digit * own.step];
    entry *row = (entry *)data->result + own.row_start;
    for (int64_t i = own.count; i-- > 0;) {
        int64_t place = --ends[digit_of(data, own.entries[i])];
        if (place >= 0 && place < data->use->result[1])
            row[place] = own.entries[i];
    }
}

const pm_procedure_rules pm_count_digits = {"count_digits", count_blocks, count_digits,
                                            4 * PM_DIGIT_BLOCK};
const pm_procedure_rules pm_place_digits = {"place_digits", count_blocks, place_digits,
                                            16 * PM_DIGIT_BLOCK};
