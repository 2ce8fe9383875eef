// Converting runs and boxes of elements (base/element.h).
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/element.h"
#include "base/half.h"
#include "base/integers.h"

enum {
    MOST_AXES = 16,
    LONG_RUN = 32, // elements: enough to fill cache lines and to pay for a call
    TILE = 1024,   // elements: with its tables, a tile stays in the first-level cache
};

#define CAST_RUN(to_c_type, from_c_type)                          \
    for (size_t i = 0; i < (size_t)count; i++) {                  \
        from_c_type before;                                       \
        memcpy(&before, from + i * sizeof before, sizeof before); \
        to_c_type after = (to_c_type)before;                      \
        memcpy(to + i * sizeof after, &after, sizeof after);      \
    }

#define PAIR(to_type, from_type) ((int)(to_type) << 8 | (int)(from_type))

// The common pairs for which C's cast is PM_OP_CAST. False for the others.
static bool convert_natively(char *restrict to, pumice_type to_type, const char *restrict from,
                             pumice_type from_type, int64_t count)
{
    switch (PAIR(to_type, from_type)) {
    case PAIR(PUMICE_FLOAT32, PUMICE_UINT8):
        CAST_RUN(float, uint8_t)
        return true;
    case PAIR(PUMICE_FLOAT32, PUMICE_INT8):
        CAST_RUN(float, int8_t)
        return true;
    case PAIR(PUMICE_FLOAT32, PUMICE_INT32):
        CAST_RUN(float, int32_t)
        return true;
    case PAIR(PUMICE_FLOAT32, PUMICE_FLOAT64):
        CAST_RUN(float, double)
        return true;
    case PAIR(PUMICE_FLOAT64, PUMICE_FLOAT32):
        CAST_RUN(double, float)
        return true;
    case PAIR(PUMICE_INT32, PUMICE_UINT8):
        CAST_RUN(int32_t, uint8_t)
        return true;
    case PAIR(PUMICE_INT32, PUMICE_INT64):
        CAST_RUN(uint32_t, uint64_t)
        return true;
    case PAIR(PUMICE_INT64, PUMICE_INT32):
        CAST_RUN(int64_t, int32_t)
        return true;
    default:
        return false;
    }
}

static void convert(void *to, pumice_type to_type, const void *from, pumice_type from_type,
                    int64_t count, bool saturate)
{
    if (count == 0)
        return;
    if (to_type == from_type) {
        memmove(to, from, pm_type_bytes(to_type, count));
    } else if (to_type == PUMICE_FLOAT32 && from_type == PUMICE_FLOAT16) {
        pm_widen_halves(to, from, count);
    } else if (to_type == PUMICE_FLOAT16 && from_type == PUMICE_FLOAT32) {
        pm_narrow_floats(to, from, count, saturate);
    } else if (!convert_natively(to, to_type, from, from_type, count)) {
        bool clamp = saturate && to_type == PUMICE_FLOAT16;
        pumice_type via = clamp ? PUMICE_FLOAT64 : to_type;
        for (int64_t i = 0; i < count; i++) {
            pm_scalar value = pm_scalar_cast(pm_element_load(from_type, from, i), from_type, via);
            if (clamp && isfinite(value.f))
                value.f = fmax(fmin(value.f, (double)PM_HALF_MAX), (double)-PM_HALF_MAX);
            pm_element_store(to_type, to, i, value);
        }
    }
}

void pm_convert(void *to, pumice_type to_type, const void *from, pumice_type from_type,
                int64_t count)
{
    convert(to, to_type, from, from_type, count, false);
}

typedef struct axis {
    int64_t size, to, from; // the last two are strides
} axis;

// Axes are ordered by the destination's stride, the shortest first.
typedef struct box {
    int rank;
    axis axes[MOST_AXES];
    int64_t to, from; // offsets
} box;

typedef struct side {
    pumice_type type;
    size_t width;       // in bytes; 0 for a packed type
    pumice_type staged; // the type in a tile, where every element has whole bytes
} side;

typedef struct copy {
    char *to;
    const char *from;
    side to_side, from_side;
} copy;

static side side_of(pumice_type type)
{
    size_t width = pumice_type_bits(type) / 8;
    pumice_type unpacked = pm_type_is_float(type) ? PUMICE_FLOAT64 : PUMICE_INT8;
    return (side){type, width, width ? type : unpacked};
}

// Steps the box's offsets to its next element, like an odometer. False after the last.
static bool advance(box *b, int64_t *position)
{
    for (int a = 0; a < b->rank; a++) {
        const axis *along = &b->axes[a];
        if (++position[a] < along->size) {
            b->to += along->to;
            b->from += along->from;
            return true;
        }
        position[a] = 0;
        b->to -= along->to * (along->size - 1);
        b->from -= along->from * (along->size - 1);
    }
    return false;
}

// For a box whose first axis is dense on both sides.
static void copy_rows(const copy *c, box rows)
{
    int64_t length = rows.axes[0].size, position[MOST_AXES] = {0};
    rows.axes[0].size = 1;
    do
        convert(c->to + rows.to * (int64_t)c->to_side.width, c->to_side.type,
                c->from + rows.from * (int64_t)c->from_side.width, c->from_side.type, length, true);
    while (advance(&rows, position));
}

// The offsets of a tile's elements, in the destination's order.
typedef struct tile {
    int64_t count;
    int64_t run; // this many in a row are dense in the destination
    int64_t to[TILE], from[TILE];
} tile;

#define GATHER(width)                      \
    for (int64_t i = 0; i < t->count; i++) \
    memcpy(staged + i * (width), from + (offset + t->from[i]) * (width), (width))

static void gather(char *restrict staged, const char *restrict from, const side *s, int64_t offset,
                   const tile *t)
{
    switch (s->width) {
    case 1:
        GATHER(1);
        break;
    case 2:
        GATHER(2);
        break;
    case 4:
        GATHER(4);
        break;
    case 8:
        GATHER(8);
        break;
    default:
        for (int64_t i = 0; i < t->count; i++)
            pm_element_store(s->staged, staged, i,
                             pm_element_load(s->type, from, offset + t->from[i]));
    }
}

#define SCATTER(bytes)                             \
    for (int64_t i = 0; i < t->count; i += t->run) \
    memcpy(to + (offset + t->to[i]) * width, staged + i * width, (bytes))

static void scatter(char *restrict to, const char *restrict staged, const side *s, int64_t offset,
                    const tile *t)
{
    int64_t width = (int64_t)s->width;
    switch (t->run * width) {
    case 0:
        for (int64_t i = 0; i < t->count; i++)
            pm_element_store(s->type, to, offset + t->to[i], pm_element_load(s->staged, staged, i));
        break;
    case 2:
        SCATTER(2);
        break;
    case 4:
        SCATTER(4);
        break;
    default:
        SCATTER((size_t)(t->run * width));
    }
}

// For a box that tiles of these extents divide evenly.
static void copy_whole_tiles(const copy *c, box b, const int64_t *extents)
{
    tile t;
    t.count = t.run = 1;
    t.to[0] = t.from[0] = 0;
    for (int a = 0; a < b.rank; a++) {
        axis *along = &b.axes[a];
        for (int64_t i = t.count; i < t.count * extents[a]; i++) {
            t.to[i] = t.to[i - t.count] + along->to;
            t.from[i] = t.from[i - t.count] + along->from;
        }
        if (t.run == t.count && along->to == t.run)
            t.run *= extents[a];
        t.count *= extents[a];
        *along = (axis){along->size / extents[a], along->to * extents[a], along->from * extents[a]};
    }

    char gathered[TILE * sizeof(pm_scalar)], converted[TILE * sizeof(pm_scalar)];
    bool same = c->to_side.staged == c->from_side.staged;
    int64_t position[MOST_AXES] = {0};
    do {
        gather(gathered, c->from, &c->from_side, b.from, &t);
        if (!same)
            convert(converted, c->to_side.staged, gathered, c->from_side.staged, t.count, true);
        scatter(c->to, same ? gathered : converted, &c->to_side, b.to, &t);
    } while (advance(&b, position));
}

// A tile spans a long run of the source, then as much of the destination as fits, so that both
// sides use whole cache lines however many short axes those runs are made of.
static void choose_tile(const box *b, int64_t *extents)
{
    int64_t count = 1;
    for (int a = 0; a < b->rank; a++)
        extents[a] = 1;
    while (2 * count <= LONG_RUN) {
        int nearest = -1;
        for (int a = 0; a < b->rank; a++)
            if (extents[a] == 1 && b->axes[a].size > 1 &&
                (nearest < 0 || llabs(b->axes[a].from) < llabs(b->axes[nearest].from)))
                nearest = a;
        if (nearest < 0)
            break;
        extents[nearest] = pm_min(b->axes[nearest].size, LONG_RUN / count);
        count *= extents[nearest];
    }
    for (int a = 0; a < b->rank; a++) {
        count /= extents[a];
        extents[a] = pm_min(b->axes[a].size, TILE / count);
        count *= extents[a];
    }
}

// What the tiles leave over along an axis is a box of its own, less than half as long.
static void copy_tiles(const copy *c, box b)
{
    int64_t extents[MOST_AXES];
    choose_tile(&b, extents);
    for (int a = 0; a < b.rank; a++) {
        box rest = b;
        rest.axes[a].size %= extents[a];
        b.axes[a].size -= rest.axes[a].size;
        if (rest.axes[a].size == 0)
            continue;
        rest.to += b.axes[a].size * b.axes[a].to;
        rest.from += b.axes[a].size * b.axes[a].from;
        copy_tiles(c, rest);
    }
    copy_whole_tiles(c, b, extents);
}

static void insert_axis(box *b, axis fresh)
{
    int a = b->rank++;
    for (; a > 0 && llabs(b->axes[a - 1].to) > llabs(fresh.to); a--)
        b->axes[a] = b->axes[a - 1];
    b->axes[a] = fresh;
}

static void merge_axes(box *b)
{
    int kept = 0;
    for (int a = 0; a < b->rank; a++) {
        axis *last = &b->axes[kept ? kept - 1 : 0];
        if (kept && b->axes[a].to == last->to * last->size &&
            b->axes[a].from == last->from * last->size)
            last->size *= b->axes[a].size;
        else
            b->axes[kept++] = b->axes[a];
    }
    b->rank = kept;
}

void pm_copy_strided(void *to, pm_strided to_layout, const void *from, pm_strided from_layout,
                     int rank, const int64_t *sizes)
{
    assert(rank <= MOST_AXES);
    box b = {.to = to_layout.offset, .from = from_layout.offset};
    for (int a = 0; a < rank; a++) {
        if (sizes[a] == 0)
            return;
        if (sizes[a] > 1)
            insert_axis(&b, (axis){sizes[a], to_layout.strides[a], from_layout.strides[a]});
    }
    merge_axes(&b);

    copy c = {to, from, side_of(to_layout.type), side_of(from_layout.type)};
    const axis *first = &b.axes[0];
    if (b.rank > 0 && first->to == 1 && first->from == 1 &&
        (first->size >= LONG_RUN || b.rank == 1) && c.to_side.width && c.from_side.width)
        copy_rows(&c, b);
    else
        copy_tiles(&c, b);
}
