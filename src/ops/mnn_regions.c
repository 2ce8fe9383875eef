// MNN's regions: nested loops over the elements of a tensor, counted in row-major order.
//
// Raster fills a result from one region of each input. A While over regions is a chain of
// ReadRegion, an operator and WriteRegion, whose outermost loop is the iteration. Their optional
// last input replaces each iteration's number.
#include "ops/mnn.h"

enum {
    LOOPS = 4,
    RASTER_NUMBERS = 11, // an offset and 3 strides for each side, then 3 sizes
};

typedef struct region {
    int64_t offset, strides[LOOPS];
    pm_shape shape;
} region;

// Also leaves no stride on a loop that runs once.
static bool check_region(pm_builder *b, region *r, int64_t size)
{
    int64_t first = r->offset, last = r->offset;
    bool sane = pm_check_shape(b, &r->shape) && first >= INT32_MIN && first <= INT32_MAX;
    for (int k = 0; k < LOOPS && sane; k++) {
        r->strides[k] = r->shape.dims[k] > 1 ? r->strides[k] : 0;
        sane = r->strides[k] >= INT32_MIN && r->strides[k] <= INT32_MAX;
        int64_t span = sane ? (r->shape.dims[k] - 1) * r->strides[k] : 0;
        first = pm_max(first + pm_min(span, 0), -1);
        last = pm_min(last + pm_max(span, 0), size);
    }
    if (!sane || (pm_shape_count(&r->shape) > 0 && (first < 0 || last >= size)))
        pm_invalid(b, "a region of shape %s leaves its tensor", pm_shape_text(&r->shape).text);
    return !pm_failed(b);
}

static pm_value view_region(pm_builder *b, pm_value flat, region r)
{
    if (!check_region(b, &r, pm_count(flat)))
        return pm_stand_in();
    pm_view view = {.offset = {r.offset}};
    for (int k = 0; k < LOOPS; k++)
        view.step[0][k] = r.strides[k];
    return pm_apply_view(b, flat, &r.shape, &view);
}

// The values in the order of their places, if those are one unbroken run; else NULL.
static pm_value as_run(pm_builder *b, pm_value values, const region *r)
{
    int order[LOOPS];
    for (int k = 0; k < LOOPS; k++) {
        int at = k;
        for (; at > 0 && r->strides[order[at - 1]] < r->strides[k]; at--)
            order[at] = order[at - 1];
        order[at] = k;
    }
    int64_t run = 1;
    for (int k = LOOPS - 1; k >= 0; k--) {
        if (r->shape.dims[order[k]] > 1 && r->strides[order[k]] != run)
            return NULL;
        run *= r->shape.dims[order[k]];
    }
    return pm_flatten(b, pm_transpose(b, values, order));
}

static pm_value write_region(pm_builder *b, pm_op op, pm_value base, pm_value values, region r)
{
    if (!check_region(b, &r, pm_count(base)))
        return pm_stand_in();
    pm_value run = pm_count(values) == pm_count(base) ? as_run(b, values, &r) : NULL;
    if (!run)
        return pm_scatter_flat(b, op, base, values,
                               view_region(b, pm_iota(b, pm_count(base), 1, 0), r));
    run = pm_reshape(b, run, &base->shape);
    return op == PM_OP_REPLACE ? run : pm_binary(b, op, base, run);
}

// `side` is 0 for the source, and 1 for the result.
static region raster_region(const int64_t *numbers, size_t k, int side)
{
    const int64_t *view = numbers + k * RASTER_NUMBERS + 4 * side;
    const int64_t *sizes = numbers + k * RASTER_NUMBERS + 8;
    return (region){
        view[0], {0, view[1], view[2], view[3]}, {LOOPS, {1, sizes[0], sizes[1], sizes[2]}}};
}

// Runs that follow one another are a concatenation, whose parts can be stored in place. NULL if the
// regions are not of that kind.
static pm_value join_runs(pm_builder *b, const pm_value *values, size_t count,
                          const int64_t *numbers, pm_value zeros)
{
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, 2 * count + 1);
    int64_t done = 0;
    for (size_t k = 0; k < count; k++) {
        region r = raster_region(numbers, k, 1);
        pm_value run = check_region(b, &r, pm_count(zeros)) ? as_run(b, values[k], &r) : NULL;
        if (!run || r.offset < done || pm_count(run) == 0 || pm_failed(b))
            return NULL;
        parts[2 * k] = pm_slice(b, zeros, 0, done, r.offset - done);
        parts[2 * k + 1] = run;
        done = r.offset + pm_count(run);
    }
    if (!parts)
        return NULL;
    parts[2 * count] = pm_slice(b, zeros, 0, done, pm_count(zeros) - done);
    return pm_concat(b, parts, 2 * count + 1, 0);
}

static pm_value lower_raster(pm_builder *b, const pm_node *node)
{
    pm_shape shape = pm_shape_from(b, pm_attr_ints(b, node, "shape"));
    pm_integers numbers = pm_attr_ints(b, node, "regions");
    size_t count = node->input_count;
    pm_value *values = PM_BUILDER_NEW(b, pm_value, count);
    if (!pm_expect_count(b, numbers.count, "the regions", count * RASTER_NUMBERS))
        return NULL;
    pumice_type type = count ? pm_input(node, 0)->type : PUMICE_FLOAT32;
    pm_value zeros = pm_flatten(b, pm_full(b, type, &shape, 0));
    for (size_t k = 0; k < count; k++) {
        pm_value source = pm_flatten(b, pm_cast(b, pm_input(node, k), type));
        values[k] = view_region(b, source, raster_region(numbers.items, k, 0));
    }
    pm_value joined = join_runs(b, values, count, numbers.items, zeros),
             result = joined ? joined : zeros;
    for (size_t k = 0; k < count && !joined; k++)
        result =
            write_region(b, PM_OP_REPLACE, result, values[k], raster_region(numbers.items, k, 1));
    return pm_reshape(b, result, &shape);
}

static region stated_region(pm_builder *b, const pm_node *node, bool counted)
{
    region r = {pm_attr_int(b, node, "offset", 0),
                .shape = pm_shape_from(b, pm_attr_ints(b, node, "sizes"))};
    pm_integers strides = pm_attr_ints(b, node, "strides");
    pm_expect_count(b, (size_t)r.shape.rank, "the sizes", LOOPS);
    pm_expect_count(b, strides.count, "the strides", LOOPS);
    for (int k = 0; k < LOOPS && !pm_failed(b); k++)
        r.strides[k] = (int32_t)strides.items[k];
    r.offset = (int32_t)r.offset;
    if (counted)
        r.offset += r.strides[0] * (int32_t)pm_attr_int(b, node, "first", 0);
    return r;
}

// For iterations whose numbers come from data. Positions outside the tensor are not `valid`.
static pm_value indirect_positions(pm_builder *b, const pm_node *node, pm_value numbers,
                                   int64_t size, pm_value *valid)
{
    region r = stated_region(b, node, false);
    numbers = pm_flatten(b, pm_cast(b, numbers, PUMICE_INT32));
    numbers = pm_slice(b, numbers, 0, pm_attr_int(b, node, "first", 0), r.shape.dims[0]);
    // Clamped first, so that a wild number cannot wrap around to a valid position.
    int64_t most = size / pm_max(1, pm_max(r.strides[0], -r.strides[0])) + 1;
    numbers = pm_align(b, pm_clamp(b, numbers, (double)-most, (double)most), LOOPS, 0);
    pm_value positions = pm_affine(b, numbers, (double)r.strides[0], (double)r.offset);
    for (int k = 1; k < LOOPS; k++) {
        pm_value steps = pm_iota(b, r.shape.dims[k], LOOPS, k);
        positions = pm_add(b, positions, pm_affine(b, steps, (double)r.strides[k], 0));
    }
    *valid = pm_is_position(b, positions, size);
    return positions;
}

static pm_value lower_read_region(pm_builder *b, const pm_node *node)
{
    pm_value flat = pm_flatten(b, pm_input(node, 0)), numbers = pm_input(node, 1), valid;
    if (!numbers)
        return view_region(b, flat, stated_region(b, node, true));
    pm_value taken =
        pm_take(b, flat, indirect_positions(b, node, numbers, pm_count(flat), &valid), 0);
    return pm_select(b, valid, taken, pm_number(b, flat->type, 0));
}

// What lies outside the tensor goes to a spare element after it.
static pm_value lower_write_region(pm_builder *b, const pm_node *node)
{
    pm_value base = pm_input(node, 0), numbers = pm_input(node, 2), valid;
    pm_op op = pm_mnn_combiner(b, node);
    region r = stated_region(b, node, true);
    pm_value values = pm_broadcast(b, pm_cast(b, pm_input(node, 1), base->type), &r.shape);
    if (!numbers)
        return write_region(b, op, base, values, r);
    int64_t size = pm_count(base);
    pm_value positions = indirect_positions(b, node, numbers, size, &valid);
    positions = pm_select(b, valid, positions, pm_integer(b, PUMICE_INT32, size));
    pm_value longer = pm_slice(b, pm_flatten(b, base), 0, 0, size + 1);
    longer = pm_scatter_flat(b, op, longer, values, positions);
    return pm_reshape(b, pm_slice(b, longer, 0, 0, size), &base->shape);
}

// The loops are (iteration, row, inner, column).
static pm_value lower_region_product(pm_builder *b, const pm_node *node)
{
    if (!pm_expect_rank(b, pm_input(node, 0), "the first operand", LOOPS, LOOPS))
        return NULL;
    return pm_contract(b, pm_input(node, 0), pm_input(node, 1), 1U << 2);
}

static const pm_operator operators[] = {
    {"Raster", 1, {0, PM_VARIADIC}, lower_raster},
    {"ReadRegion", 1, {1, 2}, lower_read_region},
    {"RegionProduct", 1, {2, 2}, lower_region_product},
    {"WriteRegion", 1, {2, 3}, lower_write_region},
};

PM_DEFINE_FAMILY(mnn_regions, "mnn", operators);
