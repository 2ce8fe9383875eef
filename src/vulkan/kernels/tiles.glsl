// A workgroup's tile of an image, and going through the items that its bins list, a batch at a
// time. Source 0 lists the items, and source 1 is the bins. A thread has PIXELS pixels of a column.

#define PIXELS (TILE_SIDE * TILE_SIDE / THREADS)
#define ITEMS SOURCE0_1
#define WORDS SOURCE1_2
#define BATCH 64
#define TEAM 8 // threads whose counts are summed first

shared uint batch[BATCH];
shared uint counts[THREADS], team_counts[THREADS / TEAM];

uvec2 image_size, first_pixel;
uint image, column_line, row_line;

// A stretch is the 128 bits that each thread reads at once. Its items are numbered from the start of
// the batch.
uint next_word = 0, stretch_end = 0;
uvec4 own_bits = uvec4(0);
uint own_item, own_number = 0;

void find_tile(uint height, uint width)
{
    uvec2 tiles = uvec2(ceil_div(width, TILE_SIDE), ceil_div(height, TILE_SIDE));
    uvec2 tile = uvec2(GROUP % tiles.x, GROUP / tiles.x % tiles.y);
    uint thread = gl_LocalInvocationIndex;
    image_size = uvec2(width, height);
    image = GROUP / tiles.x / tiles.y;
    first_pixel = tile * TILE_SIDE + uvec2(thread % TILE_SIDE, thread / TILE_SIDE * PIXELS);
    column_line = (image * SOURCE1_1 + tile.x) * WORDS;
    row_line = (image * SOURCE1_1 + tiles.x + tile.y) * WORDS;
}

bool has_pixel(uint k) { return all(lessThan(first_pixel + uvec2(0, k), image_size)); }
uint pixel_at(uint k) { return (image * image_size.y + first_pixel.y + k) * image_size.x + first_pixel.x; }

void read_stretch()
{
    uint thread = gl_LocalInvocationIndex, word = next_word + 4 * thread;
    next_word += 4 * THREADS;
    own_item = 32 * word;
    own_bits = word < WORDS ? uvec4(source1_four(column_line + word) & source1_four(row_line + word)) : uvec4(0);
    uvec4 own = uvec4(bitCount(own_bits));
    counts[thread] = own.x + own.y + own.z + own.w;
    barrier();
    uint before = 0;
    [[unroll]] for (uint k = 0; k < TEAM; k++)
        before += k < thread % TEAM ? counts[thread / TEAM * TEAM + k] : 0;
    if (thread % TEAM == TEAM - 1)
        team_counts[thread / TEAM] = before + counts[thread];
    barrier();
    own_number = stretch_end + before;
    [[unroll]] for (uint team = 0; team < THREADS / TEAM; team++) {
        own_number += team < thread / TEAM ? team_counts[team] : 0;
        stretch_end += team_counts[team];
    }
}

// Fills `batch` with the next items, and gives their number. All threads must call it.
uint next_batch()
{
    for (;;) {
        for (; own_bits != uvec4(0) && own_number < BATCH; own_number++) {
            uint k = own_bits.x != 0 ? 0 : own_bits.y != 0 ? 1 : own_bits.z != 0 ? 2 : 3;
            batch[own_number] = min(own_item + 32 * k + uint(findLSB(own_bits[k])), ITEMS - 1);
            own_bits &= own_bits - uvec4(equal(uvec4(k), uvec4(0, 1, 2, 3)));
        }
        if (stretch_end >= BATCH || next_word >= WORDS)
            break;
        read_stretch();
    }
    uint count = min(stretch_end, BATCH);
    stretch_end -= count;
    own_number -= min(own_number, count);
    barrier();
    return count;
}
