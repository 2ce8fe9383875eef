// Compositing Gaussian splats from front to back, and its gradient.
#include <math.h>
#include <string.h>

#include "ir/procedures/procedures.h"
#include "ir/procedures/tiles.h"

typedef struct splat {
    float x, y, a, b, c, opacity, channels[PM_SPLAT_CHANNELS];
} splat;

_Static_assert(sizeof(splat) == PM_SPLAT_FIELDS * sizeof(float), "a splat is a row of floats");

// The usual limits, which trained scenes rely on.
static const float least_alpha = 1.0f / 255, most_alpha = 0.99f, least_light = 1e-4f;

// What a splat does to a pixel.
typedef struct touch {
    int64_t pixel; // in the tile
    float dx, dy, falloff, alpha;
    float light; // that reaches the splat
} touch;

typedef struct canvas {
    pm_tile tile;
    float light[PM_TILE_PIXELS];
    int64_t open; // pixels that still have light
} canvas;

static void begin(canvas *c, const pm_procedure_data *data, const int64_t *sizes, int64_t part)
{
    c->tile = pm_tile_of(data, sizes, part);
    c->open = c->tile.rows * c->tile.columns;
    for (int pixel = 0; pixel < PM_TILE_PIXELS; pixel++)
        c->light[pixel] = 1;
}

static int64_t next_splat(canvas *c)
{
    int64_t item = c->open ? pm_next_item(&c->tile) : -1;
    return item < 0 ? -1 : c->tile.first_item + item;
}

// Lists the pixels that the splat changes, and dims their light.
static int shade(canvas *c, const splat *s, touch touches[PM_TILE_PIXELS])
{
    // Below this exponent alpha is surely too small, which spares most calls of expf.
    float faint = logf(least_alpha / s->opacity) - 0.01f;
    int count = 0;
    for (int64_t y = 0; y < c->tile.rows; y++) {
        for (int64_t x = 0; x < c->tile.columns; x++) {
            int64_t pixel = y * PM_TILE_SIDE + x;
            float dx = (float)(c->tile.left + x) + 0.5f - s->x;
            float dy = (float)(c->tile.top + y) + 0.5f - s->y;
            float exponent = (s->a * dx + s->b * dy) * dx + s->c * dy * dy;
            if (!(exponent >= faint) || c->light[pixel] < least_light)
                continue;
            float falloff = expf(exponent), alpha = s->opacity * falloff;
            if (alpha < least_alpha)
                continue;
            alpha = alpha < most_alpha ? alpha : most_alpha;
            touches[count++] = (touch){pixel, dx, dy, falloff, alpha, c->light[pixel]};
            c->light[pixel] *= 1 - alpha;
            c->open -= c->light[pixel] < least_light;
        }
    }
    return count;
}

static int64_t image_pixel(const pm_tile *tile, int64_t pixel)
{
    return tile->first_pixel + pixel / PM_TILE_SIDE * tile->pitch + pixel % PM_TILE_SIDE;
}

static void blend_tile(const pm_procedure_data *data, int64_t part)
{
    canvas c;
    begin(&c, data, data->use->result, part);
    float sums[PM_TILE_PIXELS][PM_SPLAT_CHANNELS] = {{0}};
    touch touches[PM_TILE_PIXELS];
    for (int64_t number; (number = next_splat(&c)) >= 0;) {
        const splat *s = (const splat *)data->sources[0] + number;
        for (int i = shade(&c, s, touches); i-- > 0;)
            for (int k = 0; k < PM_SPLAT_CHANNELS; k++)
                sums[touches[i].pixel][k] += touches[i].light * touches[i].alpha * s->channels[k];
    }
    for (int64_t y = 0; y < c.tile.rows; y++)
        memcpy((float *)data->result + PM_SPLAT_CHANNELS * image_pixel(&c.tile, y * PM_TILE_SIDE),
               sums[y * PM_TILE_SIDE], (size_t)c.tile.columns * sizeof sums[0]);
}

// `given` is the pixel's gradient and its product with the whole blend. `passed` is the part of
// that product which the splats so far account for; the rest lies behind, and this splat dims it.
static void add_gradient(const splat *s, const touch *t, const float *given, float *passed,
                         splat *sum)
{
    float worth = 0;
    for (int k = 0; k < PM_SPLAT_CHANNELS; k++) {
        worth += given[k] * s->channels[k];
        sum->channels[k] += given[k] * t->light * t->alpha;
    }
    *passed += worth * t->light * t->alpha;
    if (t->alpha >= most_alpha)
        return;
    float by_alpha = worth * t->light - (given[PM_SPLAT_CHANNELS] - *passed) / (1 - t->alpha);
    float by_exponent = by_alpha * t->alpha;
    sum->opacity += by_alpha * t->falloff;
    sum->x -= by_exponent * (2 * s->a * t->dx + s->b * t->dy);
    sum->y -= by_exponent * (2 * s->c * t->dy + s->b * t->dx);
    sum->a += by_exponent * t->dx * t->dx;
    sum->b += by_exponent * t->dx * t->dy;
    sum->c += by_exponent * t->dy * t->dy;
}

static void unblend_tile(const pm_procedure_data *data, int64_t part)
{
    canvas c;
    begin(&c, data, data->use->sources[2], part);
    float passed[PM_TILE_PIXELS] = {0};
    touch touches[PM_TILE_PIXELS];
    for (int64_t number; (number = next_splat(&c)) >= 0;) {
        const splat *s = (const splat *)data->sources[0] + number;
        splat *sum = (splat *)data->result + number;
        for (int i = shade(&c, s, touches); i-- > 0;) {
            const float *given = (const float *)data->sources[2] +
                                 (PM_SPLAT_CHANNELS + 1) * image_pixel(&c.tile, touches[i].pixel);
            add_gradient(s, &touches[i], given, &passed[touches[i].pixel], sum);
        }
    }
}

static int64_t count_gradient_tiles(const pm_procedure_use *use)
{
    return pm_count_tiles(use->sources[2]);
}

const pm_procedure_rules pm_blend_splats = {"blend_splats", pm_count_result_tiles, blend_tile,
                                            20000 * PM_TILE_PIXELS};
const pm_procedure_rules pm_unblend_splats = {"unblend_splats", count_gradient_tiles, unblend_tile,
                                              80000 * PM_TILE_PIXELS, .accumulates = true};
