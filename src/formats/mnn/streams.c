#include "formats/mnn/streams.h"

#include <math.h>
#include <string.h>

#include "base/element.h"

// Fields of 1 to 8 bits, the most significant bit first.
typedef struct fields {
    pm_bytes bytes;
    unsigned width;
} fields;

// The levels that a stream's indices stand for, in rising order.
typedef struct palette {
    int8_t levels[256];
    unsigned count, index_bits;
} palette;

static pm_bytes take(pm_reader *r, pm_bytes *stream, uint64_t size)
{
    if (size > stream->size)
        pm_malformed(r, "the quantised weights are cut short");
    if (r->status)
        return (pm_bytes){0};
    *stream = (pm_bytes){stream->data + size, stream->size - (size_t)size};
    return (pm_bytes){stream->data - size, (size_t)size};
}

static uint32_t take_number(pm_reader *r, pm_bytes *stream, size_t width)
{
    uint32_t value = 0;
    pm_bytes bytes = take(r, stream, width);
    if (bytes.data)
        memcpy(&value, bytes.data, width);
    return value;
}

static fields take_fields(pm_reader *r, pm_bytes *stream, uint64_t count, unsigned width)
{
    if (width < 1 || width > 8)
        pm_malformed(r, "the quantised weights have fields of %u bits", width);
    return (fields){take(r, stream, (count * width + 7) / 8), width};
}

static unsigned field_at(const fields *f, uint64_t index)
{
    uint64_t bit = index * f->width, byte = bit / 8;
    unsigned next = byte + 1 < f->bytes.size ? f->bytes.data[byte + 1] : 0;
    unsigned pair = (unsigned)f->bytes.data[byte] << 8 | next;
    return pair >> (16 - f->width - bit % 8) & ((1U << f->width) - 1);
}

static pm_shape take_shape(pm_reader *r, pm_bytes *stream, bool wide)
{
    pm_shape shape = {(int)take_number(r, stream, 1)};
    if (shape.rank < 1 || shape.rank > 4) {
        pm_malformed(r, "the quantised weights have %d dimensions", shape.rank);
        return (pm_shape){0};
    }
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = take_number(r, stream, wide ? 4 : 2);
    return shape;
}

static palette take_palette(pm_reader *r, pm_bytes *stream)
{
    unsigned given = take_number(r, stream, 1), repeats[256] = {0};
    pm_bytes levels = take(r, stream, given ? given : 256);
    for (size_t i = 0; i < levels.size; i++)
        repeats[levels.data[i] ^ 0x80]++;
    palette p = {.index_bits = 1};
    for (int level = INT8_MIN; level <= INT8_MAX; level++)
        for (unsigned k = 0; k < repeats[level - INT8_MIN]; k++)
            p.levels[p.count++] = (int8_t)level;
    while (1U << p.index_bits < p.count)
        p.index_bits++;
    return p;
}

static bool is_every_byte(const palette *p)
{
    for (int k = 0; k < 256; k++)
        if (p->levels[k] != k + INT8_MIN)
            return false;
    return true;
}

static uint8_t level_at(pm_reader *r, const palette *p, const fields *indices, int64_t k)
{
    unsigned index = field_at(indices, (uint64_t)k);
    if (index >= p->count)
        pm_malformed(r, "a quantised weight has index %u among %u levels", index, p->count);
    return (uint8_t)p->levels[index];
}

pm_mnn_levels pm_mnn_decode_dense(pm_reader *r, pm_bytes stream, bool wide)
{
    pm_shape shape = take_shape(r, &stream, wide);
    int64_t count = pm_checked_count(r, &shape);
    palette p = take_palette(r, &stream);
    fields indices = take_fields(r, &stream, (uint64_t)count, p.index_bits);
    if (r->status)
        return (pm_mnn_levels){0};
    if (is_every_byte(&p))
        return (pm_mnn_levels){{PUMICE_UINT8, {1, {count}}, indices.bytes.data}, INT8_MIN};

    bool nibbles = p.levels[0] >= -8 && p.levels[p.count - 1] < 8;
    pumice_type type = nibbles ? PUMICE_INT4 : PUMICE_INT8;
    uint8_t *data = PM_KEEP(r, uint8_t, pm_type_bytes(type, count));
    for (int64_t k = 0; k < count && !r->status; k++) {
        uint8_t level = level_at(r, &p, &indices, k);
        if (nibbles)
            data[k / 2] |= (uint8_t)((level & 0xf) << (k % 2 * 4));
        else
            data[k] = level;
    }
    return (pm_mnn_levels){{type, {1, {count}}, data}};
}

// Where each row has a (minimum, scale) pair, zero is the level nearest to it.
static void fill_with_zero_levels(uint8_t *data, int64_t count, int64_t rows, unsigned bits,
                                  const pm_array *scales)
{
    for (int64_t row = 0; row < rows && scales->shape.dims[0] == 2 * rows; row++) {
        float minimum = (float)pm_element_load(scales->type, scales->data, 2 * row).f;
        float scale = (float)pm_element_load(scales->type, scales->data, 2 * row + 1).f;
        float steps = scale > 1e-6f ? roundf(-minimum / scale) : 0;
        float level = fmaxf(fminf(steps - (float)(1U << (bits - 1)), INT8_MAX), INT8_MIN);
        memset(data + row * (count / rows), (int)level, (size_t)(count / rows));
    }
}

pm_mnn_levels pm_mnn_decode_sparse(pm_reader *r, pm_bytes stream, bool wide, const pm_array *scales)
{
    pm_shape shape = take_shape(r, &stream, wide);
    int64_t count = pm_checked_count(r, &shape), entries = take_number(r, &stream, 4);
    unsigned step_bits = take_number(r, &stream, 1);
    fields steps = take_fields(r, &stream, (uint64_t)entries, step_bits);
    palette p = take_palette(r, &stream);
    fields indices = take_fields(r, &stream, (uint64_t)entries, p.index_bits);
    uint8_t *data = pm_keep_expanded(r, pm_type_bytes(PUMICE_INT8, count));
    if (!data)
        return (pm_mnn_levels){0};

    fill_with_zero_levels(data, count, shape.dims[0], p.index_bits, scales);
    for (int64_t k = 0, position = 0; k < entries && !r->status; k++) {
        position += field_at(&steps, (uint64_t)k);
        if (position >= count)
            pm_malformed(r, "a sparse weight lies past the last one");
        else
            data[position] = level_at(r, &p, &indices, k);
    }
    return (pm_mnn_levels){{PUMICE_INT8, {1, {count}}, data}};
}
