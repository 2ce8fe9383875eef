// Which triangle each pixel sees.
//
// Seen from a sample (fx, fy), a corner is the point (x - fx w, y - fy w), and the sample is inside
// if the three points surround the origin. A vertex gives the same point in all its triangles, and
// each edge's side is decided exactly, so a mesh has neither cracks nor overlaps. Nothing is
// divided by w before that, so a triangle may reach behind the eye.
#include "ir/procedures/procedures.h"
#include "ir/procedures/tiles.h"

typedef struct point {
    float x, y;
} point;

// A product of floats is exact in double.
static double cross(point p, point q)
{
    return (double)p.x * q.y - (double)p.y * q.x;
}

// -1, 0 or 1. An edge through the sample counts as if the sample lay a little to the right, and
// then a little further down.
static int side_of(double area, point p, point q)
{
    double lean = area != 0 ? area : p.y != q.y ? p.y - q.y : q.x - p.x;
    return (lean > 0) - (lean < 0);
}

// Lowers `nearest` if the triangle is there, between the near plane and that depth.
static bool covers(const float *corners, const point *seen, float *nearest)
{
    double z = 0, w = 0;
    int sides = 0;
    for (int64_t k = 0; k < 3; k++) {
        point p = seen[(k + 1) % 3], q = seen[(k + 2) % 3];
        double area = cross(p, q);
        sides += side_of(area, p, q);
        if (sides * sides != (k + 1) * (k + 1))
            return false;
        z += area * corners[4 * k + 2];
        w += area * corners[4 * k + 3];
    }
    if (!(w * sides > 0))
        return false;
    float depth = (float)(z / w);
    if (!(depth >= -1 && depth <= *nearest))
        return false;
    *nearest = depth;
    return true;
}

// The corners' coordinates along one axis, as each column or row of a tile sees them.
typedef struct sights {
    float at[PM_TILE_SIDE][3];
    int64_t first, end; // outside these, all three lie to one side
} sights;

static void look(sights *s, const float *corners, int64_t axis, int64_t start, int64_t count,
                 int64_t size)
{
    s->first = count;
    s->end = 0;
    for (int64_t i = 0; i < count; i++) {
        float sample = (float)(2 * (start + i) + 1 - size) / (float)size;
        int above = 0, below = 0;
        for (int64_t k = 0; k < 3; k++) {
            s->at[i][k] = corners[4 * k + axis] - sample * corners[4 * k + 3];
            above += s->at[i][k] > 0;
            below += s->at[i][k] < 0;
        }
        if (above < 3 && below < 3) {
            s->first = i < s->first ? i : s->first;
            s->end = i + 1;
        }
    }
}

static void cover_tile(const pm_procedure_data *data, int64_t part)
{
    const int64_t *sizes = data->use->result;
    pm_tile tile = pm_tile_of(data, sizes, part);
    int32_t *cover = (int32_t *)data->result + tile.first_pixel;
    float depths[PM_TILE_SIDE][PM_TILE_SIDE];
    for (int64_t y = 0; y < tile.rows; y++) {
        for (int64_t x = 0; x < tile.columns; x++) {
            cover[y * tile.pitch + x] = -1;
            depths[y][x] = 1;
        }
    }
    for (int64_t triangle; (triangle = pm_next_item(&tile)) >= 0;) {
        const float *corners = (const float *)data->sources[0] + 12 * (tile.first_item + triangle);
        sights across, down;
        look(&across, corners, 0, tile.left, tile.columns, sizes[2]);
        look(&down, corners, 1, tile.top, tile.rows, sizes[1]);
        for (int64_t y = down.first; y < down.end; y++) {
            for (int64_t x = across.first; x < across.end; x++) {
                point seen[3];
                for (int k = 0; k < 3; k++)
                    seen[k] = (point){across.at[x][k], down.at[y][k]};
                if (covers(corners, seen, &depths[y][x]))
                    cover[y * tile.pitch + x] = (int32_t)triangle;
            }
        }
    }
}

const pm_procedure_rules pm_cover_pixels = {"cover_pixels", pm_count_result_tiles, cover_tile,
                                            2000 * PM_TILE_PIXELS};
