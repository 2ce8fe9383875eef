#include "cpu/jobs/quads.h"

#include <string.h>

#include "base/error.h"
#include "base/integers.h"

enum {
    WIDEST_PANEL = 64,
};

// A product of pairs takes about 1.4 times as long as one of quads.
static const double most_extras = 0.35;

typedef struct quad_plan {
    int64_t run; // the packer's rows form quads within each run of this many
    int64_t depth;
    bool saturates;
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

// Moves as much of the row as fits into `quads`. True if some is left.
static bool take_quads(quad_row *restrict row, int64_t width, bool saturates,
                       int8_t *restrict quads)
{
    const int16_t mask = saturates ? -1 : 0;
    int16_t left = 0;
    for (int64_t c = 0; c < width; c++) {
        for (int i = 0; i < 4; i += 2) {
            const int16_t first = within(row->weights[i][c], INT8_MIN, INT8_MAX);
            const int16_t used = (int16_t)(first & mask);
            const int16_t second = within(within(row->weights[i + 1][c], INT8_MIN, INT8_MAX),
                                          (int16_t)(-128 - used), (int16_t)(128 - used));
            quads[4 * c + i] = (int8_t)first;
            quads[4 * c + i + 1] = (int8_t)second;
            row->weights[i][c] = (int16_t)(row->weights[i][c] - first);
            row->weights[i + 1][c] = (int16_t)(row->weights[i + 1][c] - second);
            left = (int16_t)(left | row->weights[i][c] | row->weights[i + 1][c]);
        }
    }
    return left != 0;
}

// Writes how many extra terms the panel needs, as an int64.
static void count_extras(const pm_arrangement *self, float *const *panels, int64_t width, char *to)
{
    const quad_plan *plan = self->context;
    int64_t extras = 0;
    for (int64_t k = 0; k < plan->depth && extras <= plan->depth; k++) {
        quad_row row;
        int8_t quads[4 * WIDEST_PANEL];
        read_row(plan, panels[0], width, k, &row);
        while (take_quads(&row, width, plan->saturates, quads))
            extras++;
    }
    memcpy(to, &extras, sizeof(extras));
}

static void arrange_quads(const pm_arrangement *self, float *const *panels, int64_t width, char *to)
{
    const quad_plan *plan = self->context;
    const int64_t row_bytes = 4 * width;
    uint32_t totals[WIDEST_PANEL] = {0};
    char *extra = to + (1 + plan->depth) * row_bytes;
    for (int32_t k = 0; k < plan->depth; k++) {
        quad_row row;
        read_row(plan, panels[0], width, k, &row);
        for (int64_t c = 0; c < width; c++)
            totals[c] += (uint32_t)(row.weights[0][c] + row.weights[1][c] + row.weights[2][c] +
                                    row.weights[3][c]);
        char *quads = to + (1 + k) * row_bytes;
        while (take_quads(&row, width, plan->saturates, (int8_t *)quads)) {
            memcpy(extra, &k, sizeof(k));
            quads = extra + row_bytes;
            extra += 2 * row_bytes;
        }
    }
    memcpy(extra, &(int32_t){-1}, sizeof(int32_t));
    memcpy(to, totals, (size_t)row_bytes);
}

pumice_status pm_hold_quads(const pm_job_source *source, const pm_packer *packer,
                            const char **panels, int64_t *panel_depth)
{
    const int64_t run = packer->depth.levels[packer->depth.count - 1].size;
    const quad_plan plan = {run, packer->depth_count / run * pm_ceil_div(run, 4),
                            source->isa->quads_saturate};
    if (plan.depth > INT32_MAX)
        return PUMICE_OK;
    pm_arrangement arrangement = {"extra quads", 0, 1, {*packer}, 2, count_extras, &plan};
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
    if (most > plan.depth || (double)total > most_extras * (double)(panel_count * plan.depth))
        return PUMICE_OK;

    *panel_depth = plan.depth + 2 * most + 2;
    if (source->isa->quad_unit.multiply)
        *panel_depth = pm_max(*panel_depth, 1 + pm_round_up(plan.depth, PM_BLOCK_WORDS));
    arrangement.name = "quads";
    arrangement.column_bytes = 4 * *panel_depth;
    arrangement.arrange = arrange_quads;
    return pm_hold_panels(source, &arrangement, panels);
}
