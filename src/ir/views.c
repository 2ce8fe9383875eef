// Views and reshapes, and the rules that keep their chains short.
#include <math.h>

#include "base/integers.h"
#include "ir/define.h"

enum {
    SEARCHED_PARTS = 64, // of a concatenation, so that slicing a long one stays linear
    MOST_MERGES = 64,    // for one view, likewise
};

// A view being simplified.
typedef struct view_draft {
    pm_value source;
    pm_shape shape;
    pm_view view;
} view_draft;

// The least and greatest coordinate that a view reads on one source axis.
typedef struct reach {
    int64_t low, high;
} reach;

static reach reach_of(const pm_view *view, const pm_shape *shape, int from)
{
    reach range = {view->offset[from], view->offset[from]};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t travel = view->step[from][axis] * (shape->dims[axis] - 1);
        *(travel < 0 ? &range.low : &range.high) += travel;
    }
    return range;
}

static bool is_padded(const pm_view *view, const pm_shape *shape, const pm_shape *source)
{
    for (int from = 0; from < source->rank; from++) {
        reach range = reach_of(view, shape, from);
        if (range.low < 0 || range.high >= source->dims[from])
            return true;
    }
    return false;
}

bool pm_view_is_padded(pm_value view)
{
    return is_padded(view->view, &view->shape, &view->sources[0]->shape);
}

bool pm_view_stays_near(const pm_view *view, int rank, const int64_t *farthest,
                        const pm_shape *source)
{
    double elements = 1, share = 0; // of the source's length, by which an address may move
    for (int from = 0; from < source->rank; from++) {
        double distance = fabs((double)view->offset[from]);
        for (int axis = 0; axis < rank; axis++)
            distance += fabs((double)view->step[from][axis]) * (double)farthest[axis];
        if (distance > INT32_MAX)
            return false;
        elements *= (double)source->dims[from];
        share += distance / (double)pm_max(source->dims[from], 1);
    }
    return share * elements <= 0x1p60;
}

static bool within_limits(const view_draft *draft)
{
    int64_t last[PM_MAX_RANK];
    for (int axis = 0; axis < draft->shape.rank; axis++)
        last[axis] = draft->shape.dims[axis] - 1;
    return pm_view_stays_near(&draft->view, draft->shape.rank, last, &draft->source->shape);
}

// Whether the view gives all its source's elements in their own order.
static bool only_reshapes(const pm_view *view, const pm_shape *shape, const pm_shape *source)
{
    if (pm_span(shape, 0, PM_MAX_RANK) != pm_span(source, 0, PM_MAX_RANK) ||
        is_padded(view, shape, source))
        return false;
    int64_t strides[PM_MAX_RANK], expected = 1;
    pm_shape_strides(source, strides);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t stride = 0;
        for (int from = 0; from < source->rank; from++)
            stride += view->step[from][axis] * strides[from];
        if (shape->dims[axis] > 1 && stride != expected)
            return false;
        expected *= shape->dims[axis];
    }
    return true;
}

// Whether `inner`, continued over a box of its own coordinates, lies wholly outside its source.
static bool misses_source(pm_value inner, const reach *box)
{
    const pm_shape *source = &inner->sources[0]->shape;
    for (int from = 0; from < source->rank; from++) {
        reach range = {inner->view->offset[from], inner->view->offset[from]};
        for (int axis = 0; axis < pm_rank(inner); axis++) {
            int64_t step = inner->view->step[from][axis];
            range.low += step * (step < 0 ? box[axis].high : box[axis].low);
            range.high += step * (step < 0 ? box[axis].low : box[axis].high);
        }
        if (range.high < 0 || range.low >= source->dims[from])
            return true;
    }
    return false;
}

// Whether the outer view's padding would still be padding if it read the inner one's source.
static bool padding_survives(const view_draft *outer, pm_value inner)
{
    if (pm_view_is_padded(inner) && inner->view->fill.i != outer->view.fill.i)
        return false;
    reach box[PM_MAX_RANK];
    for (int axis = 0; axis < pm_rank(inner); axis++)
        box[axis] = reach_of(&outer->view, &outer->shape, axis);
    for (int axis = 0; axis < pm_rank(inner); axis++) {
        reach whole = box[axis];
        reach margins[] = {{whole.low, -1}, {inner->shape.dims[axis], whole.high}};
        for (int side = 0; side < 2; side++) {
            box[axis] = margins[side];
            if (box[axis].low <= box[axis].high && !misses_source(inner, box))
                return false;
        }
        box[axis] = whole;
    }
    return true;
}

// view(view(x)) -> view(x). Each firing shortens a chain.
static bool merge_views(view_draft *outer)
{
    pm_value inner = outer->source;
    if (inner->kind != PM_VIEW)
        return false;
    bool padded = is_padded(&outer->view, &outer->shape, &inner->shape);
    if (padded && !padding_survives(outer, inner))
        return false;

    view_draft merged = {.source = inner->sources[0], .shape = outer->shape};
    merged.view.fill = padded ? outer->view.fill : inner->view->fill;
    for (int from = 0; from < pm_rank(merged.source); from++) {
        merged.view.offset[from] = inner->view->offset[from];
        for (int middle = 0; middle < pm_rank(inner); middle++) {
            int64_t step = inner->view->step[from][middle];
            merged.view.offset[from] += step * outer->view.offset[middle];
            for (int axis = 0; step != 0 && axis < outer->shape.rank; axis++)
                merged.view.step[from][axis] += step * outer->view.step[middle][axis];
        }
    }
    if (!within_limits(&merged))
        return false;
    *outer = merged;
    return true;
}

// view(concat(..., x, ...)) -> view(x), when it reads x alone. Each firing shortens a chain.
static bool enter_part(view_draft *draft)
{
    pm_value whole = draft->source;
    if (whole->kind != PM_CONCAT || whole->source_count > SEARCHED_PARTS)
        return false;
    reach range = reach_of(&draft->view, &draft->shape, whole->axis);
    int64_t start = 0;
    for (int k = 0; k < whole->source_count; k++) {
        int64_t end = start + whole->sources[k]->shape.dims[whole->axis];
        if (range.low >= start && range.high < end) {
            draft->source = whole->sources[k];
            draft->view.offset[whole->axis] -= start;
            return true;
        }
        start = end;
    }
    return false;
}

// Whether the view is nothing but its fill, or one element of a constant.
static bool reads_one_number(const view_draft *draft, pm_scalar *number)
{
    pm_value source = draft->source;
    bool fixed = source->kind == PM_CONSTANT && pm_count(source) > 1;
    int64_t at = 0;
    for (int from = 0; from < pm_rank(source); from++) {
        reach range = reach_of(&draft->view, &draft->shape, from);
        if (range.high < 0 || range.low >= source->shape.dims[from]) {
            *number = draft->view.fill;
            return true;
        }
        fixed = fixed && range.low == range.high;
        at = fixed ? at * source->shape.dims[from] + range.low : 0;
    }
    if (fixed)
        *number = pm_element_load(source->type, source->data, at);
    return fixed;
}

static pm_value define_reshape(pm_builder *b, pm_value x, const pm_shape *shape)
{
    if (pm_shape_equal(&x->shape, shape))
        return x;
    if (x->kind == PM_CONSTANT)
        return pm_retype_constant(b, x, x->type, shape);
    pm_definition draft = {
        .kind = PM_RESHAPE, .type = x->type, .shape = *shape, .source_count = 1, .sources = &x};
    return pm_intern(b, &draft);
}

static pm_value define_view(pm_builder *b, view_draft *draft)
{
    pm_value x = draft->source;
    if (only_reshapes(&draft->view, &draft->shape, &x->shape)) {
        if (x->kind == PM_RESHAPE)
            return define_reshape(b, x->sources[0], &draft->shape);
        if (x->kind == PM_CONSTANT || pm_shape_equal(&x->shape, &draft->shape))
            return define_reshape(b, x, &draft->shape);
    }
    if (!is_padded(&draft->view, &draft->shape, &x->shape))
        draft->view.fill.i = 0;
    pm_definition view = {.kind = PM_VIEW,
                          .type = x->type,
                          .shape = draft->shape,
                          .source_count = 1,
                          .sources = &x,
                          .view = &draft->view};
    return pm_intern(b, &view);
}

pm_value pm_apply_view(pm_builder *b, pm_value x, const pm_shape *shape, const pm_view *view)
{
    if (!pm_check_shape(b, shape))
        return pm_stand_in();
    if (pm_span(shape, 0, PM_MAX_RANK) == 0)
        return pm_constant(b, x->type, shape, NULL);

    // Steps that are never taken are zero, so that equal views have equal keys.
    view_draft draft = {.source = x, .shape = *shape, .view.fill = view->fill};
    for (int from = 0; from < pm_rank(x); from++) {
        draft.view.offset[from] = view->offset[from];
        for (int axis = 0; axis < shape->rank; axis++)
            draft.view.step[from][axis] = shape->dims[axis] > 1 ? view->step[from][axis] : 0;
    }
    if (!within_limits(&draft))
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a view of shape %s reaches too far",
                         pm_shape_text(&x->shape).text);

    pm_scalar number = view->fill;
    bool uniform = pm_count(x) == 0;
    for (int merges = 0; !uniform && merges < MOST_MERGES; merges++)
        if (!merge_views(&draft) && !enter_part(&draft))
            break;
    if (uniform || reads_one_number(&draft, &number))
        draft = (view_draft){.source = pm_literal(b, x->type, number), .shape = *shape};
    return pm_failed(b) ? pm_stand_in() : define_view(b, &draft);
}

// The view for a reshape that only splits axes, and adds or drops those of size 1.
static bool splits_axes(const pm_shape *source, const pm_shape *shape, pm_view *view)
{
    int axis = 0;
    for (int from = 0; from < source->rank; from++) {
        for (int64_t left = source->dims[from]; left > 1; axis++) {
            if (left % shape->dims[axis] != 0)
                return false;
            left /= shape->dims[axis];
            view->step[from][axis] = left;
        }
    }
    return true;
}

pm_value pm_reshape(pm_builder *b, pm_value x, const pm_shape *shape)
{
    if (!pm_check_shape(b, shape))
        return pm_stand_in();
    if (pm_shape_equal(&x->shape, shape))
        return x;
    if (pm_span(shape, 0, PM_MAX_RANK) != pm_count(x))
        return pm_invalid(b, "cannot reshape %s to %s", pm_shape_text(&x->shape).text,
                          pm_shape_text(shape).text);
    if (pm_count(x) == 0)
        return pm_constant(b, x->type, shape, NULL);
    pm_scalar number;
    if (pm_is_literal(x, &number))
        return pm_splat(b, x->type, shape, number);

    while (x->kind == PM_RESHAPE ||
           (x->kind == PM_VIEW && only_reshapes(x->view, &x->shape, &x->sources[0]->shape)))
        x = x->sources[0];
    pm_view view = {0};
    if (x->kind != PM_CONSTANT && splits_axes(&x->shape, shape, &view))
        return pm_apply_view(b, x, shape, &view);
    return define_reshape(b, x, shape);
}
