#include "cpu/jobs/quads.h"

#include <string.h>

#include "base/error.h"
#include "base/integers.h"

enum {
    WIDEST_PANEL = 64,
    SHALLOWEST_DOUBLED = 32, // since its tiles are smaller
};

// A product of pairs takes about 1.4 times as long as one of quads, and doubling saves a tenth.
static const double most_extras = 0.35, most_doubled_extras = 0.08;

typedef struct quad_plan {
    int64_t run; // the packer's rows form quads within each run of this many
    int64_t depth;
    bool saturates, doubled;
} quad_plan;

// The weights of one k that are still to be placed.
typedef struct quad_row {
    int16_t weights[4][WIDEST_PANEL];
} quad_row;

static void read_row(const quad_plan *plan, const float *panel, int64_t width, int64_t k,
                     quad_row *row)
{
    const int64_t quads = pm_ceil_div(plan->run, 4), start = k % quads * 4;
    memset(row, 0, sizeof(*row));
    for (int64_t i = 0; i < pm_min(4, plan->run - start); i++) {
        int32_t wide[WIDEST_PANEL];
        memcpy(wide, panel + (k / quads * plan->run + start + i) * width, (size_t)width * 4);
        for (int64_t c = 0; c < width; c++)
            row->weights[i][c] = (int16_t)wide[c];
    }
}

static int16_t within(int16_t x, int16_t low, int16_t high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

// What each half of each column's quad may still add to a 16-bit sum, in either direction.
typedef struct headroom {
    int16_t up[2][WIDEST_PANEL], down[2][WIDEST_PANEL];
} headroom;

static void refill(const quad_plan *plan, headroom *room)
{
    const int16_t most = plan->saturates ? 128 : 256;
    for (int half = 0; half < 2; half++) {
        for (int c = 0; c < WIDEST_PANEL; c++) {
            room->up[half][c] = most;
            room->down[half][c] = (int16_t)-most;
        }
    }
}

// Moves as much of the row as fits into `quads`. True if some is left.
static bool take_quads(quad_row *restrict row, int64_t width, headroom *restrict room,
                       int8_t *restrict quads)
{
    int16_t left = 0, taken[4][WIDEST_PANEL];
    for (int i = 0; i < 4; i++) {
        int16_t *weights = row->weights[i], *up = room->up[i / 2], *down = room->down[i / 2];
        for (int64_t c = 0; c < width; c++) {
            const int16_t part = within(within(weights[c], INT8_MIN, INT8_MAX), down[c], up[c]);
            up[c] = (int16_t)(up[c] - within(part, 0, INT8_MAX));
            down[c] = (int16_t)(down[c] - within(part, INT8_MIN, 0));
            weights[c] = (int16_t)(weights[c] - part);
            left = (int16_t)(left | weights[c]);
            taken[i][c] = part;
        }
    }
    for (int64_t c = 0; c < width; c++) {
        for (int i = 0; i < 4; i++)
            quads[4 * c + i] = (int8_t)taken[i][c];
    }
    return left != 0;
}

// Takes the quads of one k, which share `room` with those of the k before if they are doubled.
static bool take_first(const quad_plan *plan, int64_t k, quad_row *row, int64_t width,
                       headroom *room, int8_t *quads)
{
    if (!plan->doubled || k % 2 == 0)
        refill(plan, room);
    return take_quads(row, width, room, quads);
}

static bool take_extra(const quad_plan *plan, quad_row *row, int64_t width, int8_t *quads)
{
    headroom room;
    refill(plan, &room);
    return take_quads(row, width, &room, quads);
}

// Writes how many extra terms the panel needs, as an int64.
static void count_extras(const pm_arrangement *self, float *const *panels, int64_t width, char *to)
{
    const quad_plan *plan = self->context;
    int64_t extras = 0;
    headroom room;
    for (int64_t k = 0; k < plan->depth && extras <= plan->depth; k++) {
        quad_row row;
        int8_t quads[4 * WIDEST_PANEL];
        read_row(plan, panels[0], width, k, &row);
        for (bool more = take_first(plan, k, &row, width, &room, quads); more; extras++)
            more = take_extra(plan, &row, width, quads);
    }
    memcpy(to, &extras, sizeof(extras));
}

static void arrange_quads(const pm_arrangement *self, float *const *panels, int64_t width, char *to)
{
    const quad_plan *plan = self->context;
    const int64_t row_bytes = 4 * width;
    uint32_t totals[WIDEST_PANEL] = {0};
    char *extra = to + (1 + plan->depth) * row_bytes;
    headroom room;
    for (int32_t k = 0; k < plan->depth; k++) {
        quad_row row;
        read_row(plan, panels[0], width, k, &row);
        for (int64_t c = 0; c < width; c++)
            totals[c] += (uint32_t)(row.weights[0][c] + row.weights[1][c] + row.weights[2][c] +
                                    row.weights[3][c]);
        bool more = take_first(plan, k, &row, width, &room, (int8_t *)to + (1 + k) * row_bytes);
        for (; more; extra += 2 * row_bytes) {
            memcpy(extra, &k, sizeof(k));
            more = take_extra(plan, &row, width, (int8_t *)extra + row_bytes);
        }
    }
    memcpy(extra, &(int32_t){-1}, sizeof(int32_t));
    memcpy(to, totals, (size_t)row_bytes);
}

// Leaves `quads` alone if the plan needs more than this share of extra terms.
static pumice_status try_plan(const pm_job_source *source, const pm_packer *packer,
                              const quad_plan *plan, double allowed, pm_quads *quads)
{
    pm_arrangement arrangement = {
        .name = "extra quads",
        .variety = plan->doubled,
        .packer_count = 1,
        .packers = {*packer},
        .column_bytes = 2, // so the narrowest panel, of 4 columns, has room for its count
        .arrange = count_extras,
        .context = plan,
    };
    const char *counts = NULL;
    PM_TRY(pm_hold_panels(source, &arrangement, &counts));

    const int64_t panel_count = pm_walk_blocks(&packer->groups) * pm_panel_count(packer);
    int64_t most = 0, total = 0;
    for (int64_t panel = 0; panel < panel_count; panel++) {
        int64_t extras;
        memcpy(&extras, counts, sizeof(extras));
        counts += arrangement.column_bytes * pm_panel_width(packer, panel % pm_panel_count(packer));
        most = pm_max(most, extras);
        total += extras;
    }
    if (most > plan->depth || (double)total > allowed * (double)(panel_count * plan->depth))
        return PUMICE_OK;

    *quads = (pm_quads){.panel_depth = plan->depth + 2 * most + 2, .doubled = plan->doubled};
    if (source->isa->quad_unit.multiply)
        quads->panel_depth =
            pm_max(quads->panel_depth, 1 + pm_round_up(plan->depth, PM_BLOCK_WORDS));
    arrangement.name = "quads";
    arrangement.column_bytes = 4 * quads->panel_depth;
    arrangement.arrange = arrange_quads;
    return pm_hold_panels(source, &arrangement, &quads->panels);
}

pumice_status pm_hold_quads(const pm_job_source *source, const pm_packer *packer, pm_quads *quads)
{
    const int64_t run = packer->depth.levels[packer->depth.count - 1].size;
    quad_plan plan = {run, packer->depth_count / run * pm_ceil_div(run, 4),
                      source->isa->quads_saturate};
    *quads = (pm_quads){0};
    if (plan.depth > INT32_MAX)
        return PUMICE_OK;
    plan.doubled = source->isa->double_quad_product && plan.depth >= SHALLOWEST_DOUBLED;
    if (plan.doubled)
        PM_TRY(try_plan(source, packer, &plan, most_doubled_extras, quads));
    plan.doubled = false;
    return quads->panels ? PUMICE_OK : try_plan(source, packer, &plan, most_extras, quads);
}
