// NonMaxSuppression, on the host.
#include <math.h>
#include <stdlib.h>

#include "ops/operator.h"

enum {
    BOXES,
    SCORES,
    MOST_KEPT,
    IOU_THRESHOLD,
    SCORE_THRESHOLD,
    INPUT_COUNT,
};

typedef struct rules {
    bool centred;     // a box is its centre and size, not two opposite corners
    bool thresholded; // without a score threshold, even minus infinity passes
} rules;

typedef struct candidate {
    float score;
    float low[2], high[2];
    int64_t box;
} candidate;

typedef struct selection {
    int64_t image, class_index, box;
} selection;

static float float_at(const pm_array *array, int64_t index)
{
    return (float)pm_element_load(array->type, array->data, index).f;
}

static void read_box(const pm_array *boxes, int64_t index, bool centred, candidate *c)
{
    for (int k = 0; k < 2; k++) {
        float first = float_at(boxes, 4 * index + k), second = float_at(boxes, 4 * index + 2 + k);
        c->low[k] = centred ? first - second / 2 : fminf(first, second);
        c->high[k] = centred ? first + second / 2 : fmaxf(first, second);
    }
}

static float area_of(const candidate *c)
{
    return (c->high[0] - c->low[0]) * (c->high[1] - c->low[1]);
}

static bool overlaps(const candidate *x, const candidate *y, float threshold)
{
    float shared = 1;
    for (int k = 0; k < 2; k++) {
        float low = x->low[k] > y->low[k] ? x->low[k] : y->low[k];
        float high = x->high[k] < y->high[k] ? x->high[k] : y->high[k];
        if (high <= low)
            return false;
        shared *= high - low;
    }
    return shared / (area_of(x) + area_of(y) - shared) > threshold;
}

static int by_falling_score(const void *first, const void *second)
{
    const candidate *x = first, *y = second;
    if (x->score != y->score)
        return x->score > y->score ? -1 : 1;
    return (x->box > y->box) - (x->box < y->box);
}

// Puts the boxes kept for one row of the scores first in `candidates`, and counts them.
static size_t select_boxes(const pm_array *inputs, const rules *r, int64_t row,
                           candidate *candidates)
{
    const int64_t *dims = inputs[SCORES].shape.dims;
    float least = float_at(&inputs[SCORE_THRESHOLD], 0);
    size_t count = 0, kept = 0;
    for (int64_t box = 0; box < dims[2]; box++) {
        float score = float_at(&inputs[SCORES], row * dims[2] + box);
        if (r->thresholded ? score > least : !isnan(score)) {
            candidates[count] = (candidate){.score = score, .box = box};
            read_box(&inputs[BOXES], row / dims[1] * dims[2] + box, r->centred,
                     &candidates[count++]);
        }
    }
    qsort(candidates, count, sizeof *candidates, by_falling_score);

    int64_t most = pm_element_load(PUMICE_INT64, inputs[MOST_KEPT].data, 0).i;
    float threshold = float_at(&inputs[IOU_THRESHOLD], 0);
    for (size_t next = 0; next < count && (int64_t)kept < most; next++) {
        size_t other = 0;
        while (other < kept && !overlaps(&candidates[next], &candidates[other], threshold))
            other++;
        if (other == kept)
            candidates[kept++] = candidates[next];
    }
    return kept;
}

static pumice_status suppress(pm_arena *arena, const void *parameters, const pm_array *inputs,
                              pm_array *outputs, pumice_error *err)
{
    const int64_t *dims = inputs[SCORES].shape.dims;
    candidate *candidates = PM_NEW(arena, candidate, (size_t)dims[2]);
    if (!candidates)
        return pm_out_of_memory(err);
    PM_LIST(selection) selected = {0};
    for (int64_t row = 0; dims[2] > 0 && row < dims[0] * dims[1]; row++) {
        size_t kept = select_boxes(inputs, parameters, row, candidates);
        for (size_t k = 0; k < kept; k++)
            if (!PM_PUSH(arena, &selected,
                         (selection){row / dims[1], row % dims[1], candidates[k].box}))
                return pm_out_of_memory(err);
    }
    outputs[0] = (pm_array){PUMICE_INT64, {2, {(int64_t)selected.count, 3}}, selected.items};
    return PUMICE_OK;
}

// 0 if it is left out.
static pm_value scalar_input(pm_builder *b, const pm_node *node, size_t index, pumice_type type)
{
    pm_value given = pm_input(node, index);
    if (!given || pm_count(given) == 0)
        return pm_number(b, type, 0);
    return pm_cast(b, pm_reshape(b, given, PM_SCALAR_SHAPE), type);
}

static pm_value lower_non_max_suppression(pm_builder *b, const pm_node *node)
{
    pm_value boxes = pm_input(node, BOXES), scores = pm_input(node, SCORES);
    pm_expect_rank(b, scores, "scores", 3, 3);
    pm_expect_shape(b, boxes, "boxes", PM_SHAPE(pm_dim(scores, 0), pm_dim(scores, 2), 4));
    pm_expect_float(b, boxes, "boxes");
    pm_expect_float(b, scores, "scores");
    pm_value least = pm_input(node, SCORE_THRESHOLD);
    rules r = {pm_attr_int(b, node, "center_point_box", 0), least && pm_count(least) > 0};

    pm_value inputs[INPUT_COUNT] = {boxes, scores}, selected;
    inputs[MOST_KEPT] = scalar_input(b, node, MOST_KEPT, PUMICE_INT64);
    inputs[IOU_THRESHOLD] = scalar_input(b, node, IOU_THRESHOLD, PUMICE_FLOAT32);
    inputs[SCORE_THRESHOLD] = scalar_input(b, node, SCORE_THRESHOLD, PUMICE_FLOAT32);
    pm_host_call call = {suppress, &r, sizeof r, inputs, INPUT_COUNT, 1};
    pm_call_host(b, &call, &selected);
    return selected;
}

static const pm_operator operators[] = {
    {"NonMaxSuppression", 10, {2, INPUT_COUNT}, lower_non_max_suppression},
};

PM_DEFINE_FAMILY(suppression, "", operators);
