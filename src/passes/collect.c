// Collects the live values, with the rewrites that need to know them: a long reduction is cut into
// partial results and their total, a concatenation builds on one that it extends, and a long chain
// of constants is computed in pieces.
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "ir/evaluate.h"
#include "passes/rewrite.h"

enum {
    // For each processor: multiplications that dwarf a dispatch, and the results of two large
    // tiles.
    LEAST_WORK = 4 << 20,
    RESULTS_TO_FILL = 2 * 128 * 64,
    SHORTEST_PART = 1024,

    // A link takes memory for as long as the plan, so large ones are fewer.
    SMALL_LINK = 4096, // elements
    LONGEST_SMALL_CHAIN = 64,
    LONGEST_LARGE_CHAIN = 256,
};

// A value's place among constants.
typedef struct chain_link {
    int length;       // of the longest run of them that it is computed by
    int small_length; // of such a run of small ones
    int uses;
} chain_link;

typedef struct rewriter {
    pm_work *work;
    int next_id;
    pm_value *concats; // by value: the latest concatenation that starts with it
    chain_link *links; // by value
    bool failed;
} rewriter;

// A copy of `like` with other sources. A program may point to it, if it is a constant.
static pm_definition *derive(rewriter *r, pm_value like, int id, const pm_value *sources, int count)
{
    pm_arena *scratch = r->work->scratch;
    pm_arena *arena = like->constant ? r->work->arena : scratch;
    pm_definition *value = pm_arena_copy(arena, like, sizeof *like);
    pm_value *own = pm_arena_copy(arena, sources, (size_t)count * sizeof(pm_value));
    if (!value || !own || !PM_PUSH(scratch, &r->work->values, value)) {
        r->failed = true;
        return NULL;
    }
    value->id = id;
    value->sources = own;
    value->source_count = count;
    return value;
}

// Cuts `axis` into `parts` pieces, along a new last axis.
static pm_value cut(rewriter *r, pm_value source, int axis, int64_t parts, pm_scalar fill)
{
    pm_view *view = PM_NEW(r->work->arena, pm_view, 1);
    pm_definition *value = derive(r, source, r->next_id++, &source, 1);
    if (!view || !value) {
        r->failed = true;
        return NULL;
    }
    int rank = source->shape.rank;
    int64_t piece = pm_ceil_div(source->shape.dims[axis], parts);
    for (int d = 0; d < rank; d++)
        view->step[d][d] = 1;
    view->step[axis][rank] = piece;
    view->fill = fill;
    value->kind = PM_VIEW;
    value->view = view;
    value->data = NULL;
    value->shape.dims[axis] = piece;
    value->shape.dims[value->shape.rank++] = parts;
    value->key = pm_hash(pm_hash(source->key, view, sizeof *view), &parts, sizeof parts);
    return value;
}

// The fewest parts that are short enough; or up to twice as many, if that leaves no remainder.
static int64_t count_parts(int64_t length, int64_t fewest)
{
    for (int64_t parts = fewest; parts <= 2 * fewest && parts <= length; parts++)
        if (length % parts == 0)
            return parts;
    return pm_min(fewest, length);
}

static int longest_axis(pm_value value)
{
    const pm_shape *shape = &value->sources[0]->shape;
    int axis = -1;
    for (int d = 0; d < shape->rank; d++)
        if (value->axes >> d & 1 && (axis < 0 || shape->dims[d] > shape->dims[axis]))
            axis = d;
    return axis;
}

// An FP32 product that is worth a further dispatch, but has too few results to give each processor
// large tiles: a weight's gradient, or a late layer's convolution.
static int64_t parts_to_fill_device(const pm_target *target, pm_value value)
{
    int64_t results = pm_shape_count(&value->shape), depth = pm_reduced_count(value);
    if (value->kind != PM_CONTRACT || target->narrow_floats ||
        (double)results * (double)depth < (double)target->processors * LEAST_WORK)
        return 1;
    return pm_min(target->processors * RESULTS_TO_FILL / pm_max(results, 1), depth / SHORTEST_PART);
}

// 1 if it stays whole. One invocation group for each long row would leave most of a GPU idle, and
// some drivers cap a loop's length.
static int64_t parts_of(const pm_target *target, pm_value value)
{
    if ((value->kind != PM_REDUCE && value->kind != PM_CONTRACT) || value->constant ||
        value->shape.rank == PM_MAX_RANK || !target->max_row)
        return 1;
    int64_t count = pm_reduced_count(value), limit = target->max_row;
    int64_t needed = count > limit ? pm_min(pm_ceil_div(count, pm_max(limit / 4, 1)), limit) : 1;
    int64_t fewest = pm_max(needed, parts_to_fill_device(target, value));
    if (fewest == 1)
        return 1;
    int64_t length = value->sources[0]->shape.dims[longest_axis(value)];
    int64_t parts = count_parts(length, fewest);
    return needed > 1 || length % parts == 0 ? parts : 1;
}

static pm_value split(rewriter *r, pm_value value, const pm_value *sources, int64_t parts)
{
    const pm_shape *shape = &sources[0]->shape;
    int axis = longest_axis(value);
    pm_op op = value->kind == PM_CONTRACT ? PM_OP_ADD : value->op;
    pm_value pieces[2];
    for (int s = 0; s < value->source_count; s++)
        pieces[s] = cut(r, sources[s], axis, parts, pm_op_identity(op, value->type));
    pm_definition *partial = derive(r, value, r->next_id++, pieces, value->source_count);
    pm_definition *total = derive(r, value, r->next_id++, (pm_value[]){partial}, 1);
    pm_definition *result = derive(r, value, value->id, (pm_value[]){total}, 1);
    if (r->failed)
        return NULL;
    partial->shape.dims[partial->shape.rank++] = parts;
    partial->keep_fp32 = true;
    total->kind = PM_REDUCE;
    total->op = op;
    total->axes = 1U << shape->rank;
    total->shape.dims[total->shape.rank++] = 1;
    result->kind = PM_RESHAPE;
    return result;
}

// The live concatenation whose parts are the first of this one's, or NULL. In a densely connected
// network each layer extends the one before, and would otherwise copy all its parts one by one.
static pm_value extended_concat(rewriter *r, pm_value value)
{
    if (value->kind != PM_CONCAT || value->constant)
        return NULL;
    pm_value *latest = &r->concats[value->sources[0]->id], prefix = *latest;
    *latest = value;
    bool extends =
        prefix && prefix->axis == value->axis && prefix->source_count < value->source_count &&
        memcmp(prefix->sources, value->sources, (size_t)prefix->source_count * sizeof(pm_value)) ==
            0;
    return extends ? prefix : NULL;
}

static pm_value rewrite(rewriter *r, pm_value value, const pm_value *now)
{
    pm_value prefix = extended_concat(r, value);
    int64_t parts = parts_of(r->work->target, value);
    if (!prefix && parts == 1 && !pm_has_new_source(value, now)) {
        r->failed |= !PM_PUSH(r->work->scratch, &r->work->values, value);
        return value;
    }
    pm_value *sources = pm_new_sources(r->work, value, now);
    if (!sources) {
        r->failed = true;
        return NULL;
    }
    if (prefix) {
        int skipped = prefix->source_count - 1;
        sources[skipped] = now[prefix->id];
        return derive(r, value, value->id, sources + skipped, value->source_count - skipped);
    }
    return parts > 1 ? split(r, value, sources, parts)
                     : derive(r, value, value->id, sources, value->source_count);
}

// A copy of `like` that is a PM_CONSTANT.
static pm_definition *derive_constant(rewriter *r, pm_value like, int id, const pm_array *array)
{
    pm_definition *constant = derive(r, like, id, NULL, 0);
    if (constant) {
        constant->kind = PM_CONSTANT;
        constant->type = array->type;
        constant->data = array->data;
        constant->view = NULL;
    }
    return constant;
}

// Each constant that a kernel reads is computed from the model's weights on its own, so a chain
// that is read at every link would cost its length squared. This computes a link now and then.
static pm_value shorten_chain(rewriter *r, pm_value value)
{
    if (!value->constant)
        return value;
    bool small = pm_shape_count(&value->shape) <= SMALL_LINK, view = value->kind == PM_VIEW;
    chain_link *link = &r->links[value->id];
    for (int s = 0; s < value->source_count; s++) {
        const chain_link *before = &r->links[value->sources[s]->id];
        link->length = (int)pm_max(link->length, before->length + 1);
        if (small || view)
            link->small_length = (int)pm_max(link->small_length, before->small_length + 1);
    }
    bool due = small ? link->small_length > LONGEST_SMALL_CHAIN
                     : link->length > LONGEST_LARGE_CHAIN && link->uses > 1 && !view;
    if (!due)
        return value;
    *link = (chain_link){0};

    pm_array array;
    r->failed |= pm_evaluate(r->work->arena, &value, 1, NULL, NULL, 0, &array, NULL) != PUMICE_OK;
    if (r->failed)
        return NULL;
    r->work->values.count--; // its replacement has its id
    if (array.type == value->type)
        return derive_constant(r, value, value->id, &array);
    pm_definition *wide = derive_constant(r, value, r->next_id++, &array);
    pm_definition *narrow = derive(r, value, value->id, (pm_value[]){wide}, 1);
    if (r->failed)
        return NULL;
    wide->key = pm_hash(value->key, &array.type, sizeof array.type);
    narrow->kind = PM_MAP;
    narrow->op = PM_OP_BITCAST;
    return narrow;
}

pumice_status pm_collect_values(pm_work *work, pm_value *outputs, size_t output_count, int *id_end)
{
    size_t count = work->graph->values.count;
    pm_value *live = PM_NEW(work->scratch, pm_value, count);
    pm_value *concats = PM_NEW(work->scratch, pm_value, count);
    chain_link *links = PM_NEW(work->scratch, chain_link, count);
    if (!live || !concats || !links)
        return pm_out_of_memory(work->err);
    for (size_t o = 0; o < output_count; o++)
        live[outputs[o]->id] = outputs[o];
    for (size_t id = count; id-- > 0;)
        for (int s = 0; live[id] && s < live[id]->source_count; s++) {
            pm_value source = live[id]->sources[s];
            live[source->id] = source;
            links[source->id].uses++;
        }

    rewriter r = {work, (int)count, concats, links};
    for (size_t id = 0; id < count && !r.failed; id++) {
        pm_value value = live[id] ? rewrite(&r, live[id], live) : NULL;
        live[id] = value ? shorten_chain(&r, value) : NULL;
    }
    if (r.failed)
        return pm_out_of_memory(work->err);
    for (size_t o = 0; o < output_count; o++)
        outputs[o] = live[outputs[o]->id];
    *id_end = r.next_id;
    return PUMICE_OK;
}
