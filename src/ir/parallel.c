#include "ir/parallel.h"

#include <math.h>

#include "base/integers.h"
#include "ir/define.h"
#include "ir/procedure.h"

enum {
    SCAN_PIECE = 1024,
    MANTISSA_BITS = 23,
    EXPONENT_BIAS = 127,
    NOT_FINITE = 255, // the exponent field of infinities and NaN
};

static const double sign_bit = 0x1p31;

/* ---- Scans ---- */

// Scans pieces of each row, and then starts each piece from the total of those before it.
static pm_value scan_rows(pm_builder *b, pm_op op, pm_value rows)
{
    int64_t count = pm_dim(rows, 0), length = pm_dim(rows, 1);
    if (length <= PM_LONGEST_PLAIN_ROW)
        return pm_scan(b, op, rows, 1);
    int64_t pieces = pm_ceil_div(length, SCAN_PIECE);
    pm_view cut = {.step = {{1}, {0, SCAN_PIECE, 1}}, .fill = pm_op_identity(op, rows->type)};
    pm_value within =
        pm_scan(b, op, pm_apply_view(b, rows, PM_SHAPE(count, pieces, SCAN_PIECE), &cut), 2);
    pm_value totals = scan_rows(b, op, pm_pick(b, within, 2, SCAN_PIECE - 1));
    pm_value before = pm_unsqueeze(b, pm_pad(b, totals, 1, 1, -1, cut.fill), 1U << 2);
    return pm_slice(b, pm_merge_axes(b, pm_binary(b, op, before, within), 1, 2), 1, 0, length);
}

static pm_value as_rows(pm_builder *b, pm_value x, int axis)
{
    int64_t length = pm_dim(x, axis);
    pm_value moved = pm_move_axis(b, x, axis, pm_rank(x) - 1);
    return pm_reshape(b, moved, PM_SHAPE(pm_count(x) / length, length));
}

// Undoes as_rows(x, axis), for rows of any length.
static pm_value from_rows(pm_builder *b, pm_value rows, pm_value x, int axis)
{
    pm_shape shape = {0};
    for (int d = 0; d < pm_rank(x); d++)
        if (d != axis)
            pm_append_dim(b, &shape, pm_dim(x, d));
    pm_append_dim(b, &shape, pm_dim(rows, 1));
    return pm_move_axis(b, pm_reshape(b, rows, &shape), pm_rank(x) - 1, axis);
}

pm_value pm_parallel_scan(pm_builder *b, pm_op op, pm_value x, int axis)
{
    return from_rows(b, scan_rows(b, op, as_rows(b, x, axis)), x, axis);
}

/* ---- Sorts ---- */

static pm_value bits_of(pm_builder *b, pm_value floats)
{
    return pm_bitcast(b, pm_cast(b, floats, PUMICE_FLOAT32), PUMICE_UINT32);
}

// A uint32 with the order of a float, in which the two zeros are equal. NaN gives `of_nan`.
static pm_value rank_float(pm_builder *b, pm_value x, uint32_t of_nan)
{
    pm_value bits = bits_of(b, x);
    pm_value negative = pm_with_left(b, PM_OP_LESS, sign_bit, bits);
    pm_value below = pm_unary(b, PM_OP_NOT, bits), above = pm_with(b, PM_OP_OR, bits, sign_bit);
    pm_value rank = pm_select(b, negative, below, above), is_nan = pm_unary(b, PM_OP_IS_NAN, x);
    return pm_select(b, is_nan, pm_integer(b, PUMICE_UINT32, of_nan), rank);
}

static pm_value unrank_float(pm_builder *b, pm_value rank)
{
    pm_value negative = pm_with(b, PM_OP_LESS, rank, sign_bit);
    pm_value below = pm_unary(b, PM_OP_NOT, rank), above = pm_with(b, PM_OP_XOR, rank, sign_bit);
    return pm_bitcast(b, pm_select(b, negative, below, above), PUMICE_FLOAT32);
}

// The most significant word of x, as a uint32 with its order.
static pm_value rank_of(pm_builder *b, pm_value x)
{
    if (pm_type_is_float(x->type))
        return rank_float(b, x, UINT32_MAX);
    bool is_signed = pm_type_is_signed(x->type);
    if (pumice_type_bits(x->type) == 64)
        x = pm_with(b, PM_OP_SHIFT_RIGHT, pm_cast(b, x, PUMICE_UINT64), 32);
    pm_value word = pm_cast(b, x, PUMICE_UINT32);
    return is_signed ? pm_with(b, PM_OP_XOR, word, sign_bit) : word;
}

// The int32 `payloads` of each row, in the order of their uint32 keys.
static pm_value sort_words(pm_builder *b, pm_value keys, pm_value payloads, bool descending)
{
    pm_value pair[2] = {descending ? pm_unary(b, PM_OP_NOT, keys) : keys};
    pair[1] = pm_bitcast(b, payloads, PUMICE_UINT32);
    pm_value entries = pm_stack(b, pair, 2, 2);
    const pm_shape *counted =
        PM_SHAPE(pm_dim(keys, 0), PM_DIGITS, pm_ceil_div(pm_dim(keys, 1), PM_DIGIT_BLOCK));
    for (int bit = 0; bit < 32; bit += PM_DIGIT_BITS) {
        pm_value sources[PM_MAX_PROCEDURE_SOURCES] = {entries};
        pm_value counts = pm_run_procedure(b, PM_COUNT_DIGITS, bit, sources, PUMICE_INT32, counted);
        sources[1] = scan_rows(b, PM_OP_ADD, pm_merge_axes(b, counts, 1, 2));
        entries =
            pm_run_procedure(b, PM_PLACE_DIGITS, bit, sources, PUMICE_UINT32, &entries->shape);
    }
    return pm_bitcast(b, pm_pick(b, entries, 2, 1), PUMICE_INT32);
}

pm_value pm_parallel_sort(pm_builder *b, pm_value x, int axis, bool descending, int64_t kept)
{
    pm_value rows = as_rows(b, x, axis);
    pm_value order = pm_index(b, PUMICE_INT32, &rows->shape, 1), keys = rank_of(b, rows);
    if (pumice_type_bits(x->type) == 64) {
        order = sort_words(b, pm_cast(b, rows, PUMICE_UINT32), order, descending);
        keys = pm_take_along(b, keys, order, 1);
    }
    order = sort_words(b, keys, order, descending);
    return from_rows(b, pm_slice(b, order, 1, 0, kept), x, axis);
}

/* ---- Scatters ---- */

uint32_t pm_colliding_axes(pm_value scatter)
{
    pm_scalar only;
    if (scatter->op == PM_OP_REPLACE &&
        (scatter->indexing->any_order || pm_is_literal(scatter->sources[1], &only)))
        return 0;
    return pm_indexed_axes(scatter->indexing, pm_rank(scatter), pm_rank(scatter->sources[1]));
}

// Updates are numbered over `count` axes from `first`. `own` has each one's number, and `last` that
// of the last which goes to the same element. Both have size 1 on axes that make no difference.
typedef struct contest {
    int first, count;
    pm_value own, last;
} contest;

static contest hold_contest(pm_builder *b, pm_value scatter)
{
    uint32_t colliding = pm_colliding_axes(scatter);
    contest c = {0};
    while (!(colliding >> c.first & 1))
        c.first++;
    while (colliding >> (c.first + c.count))
        c.count++;

    pm_shape shape = scatter->sources[1]->shape, numbered = shape, table = scatter->shape;
    int index_count = scatter->source_count - 2;
    uint32_t others = pm_axis_range(0, shape.rank) & ~pm_axis_range(c.first, c.first + c.count);
    pm_value indices[PM_MAX_INDICES];
    uint32_t cut = pm_cut_repeats(b, scatter->sources + 2, index_count, others, indices);
    for (int d = 0; d < table.rank; d++) {
        int axis = scatter->indexing->from[d];
        if (axis >= 0 && others >> axis & 1)
            numbered.dims[axis] = 1;
        if (axis >= 0 && cut >> axis & 1)
            shape.dims[axis] = table.dims[d] = 1;
    }
    pm_value numbers = pm_reshape(b, pm_iota(b, pm_shape_count(&numbered), 1, 0), &numbered);
    c.own = pm_broadcast(b, numbers, &shape);
    pm_value latest =
        pm_scatter(b, PM_OP_MAX, pm_full(b, PUMICE_UINT32, &table, 0),
                   pm_cast(b, c.own, PUMICE_UINT32), indices, index_count, scatter->indexing);
    latest = pm_gather(b, latest, indices, index_count, &shape, scatter->indexing);
    c.last = pm_cast(b, latest, PUMICE_INT32);
    return c;
}

// Each update is swapped for the last of those that it meets, so that all of them are equal.
pm_value pm_parallel_replace(pm_builder *b, pm_value scatter)
{
    pm_value updates = scatter->sources[1];
    contest c = hold_contest(b, scatter);
    pm_value lost_by =
        pm_reduce(b, PM_OP_MAX, pm_sub(b, c.last, c.own), pm_axis_range(0, pm_rank(updates)));
    if (!lost_by->constant || pm_read_integer(b, lost_by) > 0) {
        pm_value rows = pm_merge_axes(b, updates, c.first, c.count);
        pm_value last = pm_broadcast(b, pm_merge_axes(b, c.last, c.first, c.count), &rows->shape);
        updates = pm_reshape(b, pm_take_along(b, rows, last, c.first), &updates->shape);
    }
    pm_indexing indexing = *scatter->indexing;
    indexing.any_order = true;
    return pm_scatter(b, PM_OP_REPLACE, scatter->sources[0], updates, scatter->sources + 2,
                      scatter->source_count - 2, &indexing);
}

static pm_value scatter_on_zeros(pm_builder *b, pm_value like, pm_op op, pm_value updates)
{
    return pm_scatter_like(b, like, op, pm_full(b, updates->type, &like->shape, 0), updates);
}

// 2^(exponent - EXPONENT_BIAS), or its inverse. Both stay normal numbers.
static pm_value power_of(pm_builder *b, pm_value exponent, bool inverse)
{
    pm_value field = pm_clamp(b, exponent, 1, 2 * EXPONENT_BIAS - 1);
    if (inverse)
        field = pm_with_left(b, PM_OP_SUB, 2 * EXPONENT_BIAS, field);
    return pm_bitcast(b, pm_with(b, PM_OP_SHIFT_LEFT, field, MANTISSA_BITS), PUMICE_FLOAT32);
}

// 1 for +infinity, 2^32 for -infinity, and both for NaN, so that their sum tells which there were.
static pm_value tally_infinities(pm_builder *b, pm_value x)
{
    pm_value up = pm_unary(b, PM_OP_NOT, pm_with(b, PM_OP_LESS, x, INFINITY));
    pm_value down = pm_unary(b, PM_OP_NOT, pm_with_left(b, PM_OP_LESS, -INFINITY, x));
    pm_value high = pm_with(b, PM_OP_SHIFT_LEFT, pm_cast(b, down, PUMICE_INT64), 32);
    return pm_add(b, high, pm_cast(b, up, PUMICE_INT64));
}

static pm_value sum_of_tally(pm_builder *b, pm_value tally)
{
    pm_value no_down = pm_with(b, PM_OP_LESS, tally, 0x1p32);
    pm_value any_up = pm_cast(b, pm_cast(b, tally, PUMICE_UINT32), PUMICE_BOOL);
    pm_value sum = pm_number(b, PUMICE_FLOAT32, -INFINITY);
    sum = pm_select(b, any_up, pm_number(b, PUMICE_FLOAT32, NAN), sum);
    return pm_select(b, no_down, pm_number(b, PUMICE_FLOAT32, INFINITY), sum);
}

// x again. A product of two broadcast values comes as another value, so that each reader computes
// it and none has to store it.
static pm_value anew(pm_builder *b, pm_value x)
{
    bool outer = x->kind == PM_MAP && x->op == PM_OP_MUL;
    for (int k = 0; outer && k < 2; k++)
        outer = x->sources[k]->kind == PM_VIEW && pm_count(x->sources[k]->sources[0]) < pm_count(x);
    return outer ? pm_mul(b, x->sources[1], x->sources[0]) : x;
}

// Each element finds the exponent of its largest update, and adds them all in 64-bit fixed point at
// that scale. Even a billion of them keep more bits than a float has.
static pm_value scatter_sums(pm_builder *b, pm_value scatter, int64_t meeting)
{
    pm_value updates = pm_cast(b, scatter->sources[1], PUMICE_FLOAT32);
    pm_value fields = pm_with(b, PM_OP_SHIFT_RIGHT, bits_of(b, anew(b, updates)), MANTISSA_BITS);
    pm_value exponents =
        scatter_on_zeros(b, scatter, PM_OP_MAX, pm_with(b, PM_OP_AND, fields, NOT_FINITE));
    pm_value own = pm_gather_like(b, scatter, exponents);

    // A scaled update is below 4. The unit is an integer, so that no compiler merges it with the
    // power into a factor that overflows.
    int64_t unit = 60 - (int64_t)ceil(log2((double)meeting));
    pm_value scaled = pm_mul(b, updates, power_of(b, own, true));
    pm_value raised = pm_with(b, PM_OP_ADD, bits_of(b, scaled), (double)(unit << MANTISSA_BITS));
    pm_value terms = pm_cast(b, pm_bitcast(b, raised, PUMICE_FLOAT32), PUMICE_INT64);
    pm_value tallies = tally_infinities(b, updates);
    terms = pm_select(b, pm_with(b, PM_OP_EQUAL, own, NOT_FINITE), tallies, terms);
    pm_value totals = scatter_on_zeros(b, scatter, PM_OP_ADD, terms);

    pm_value whole = pm_cast(b, totals, PUMICE_FLOAT32);
    pm_value lowered = pm_with(b, PM_OP_SUB, bits_of(b, whole), (double)(unit << MANTISSA_BITS));
    lowered = pm_bitcast(b, lowered, PUMICE_FLOAT32);
    pm_value sums = pm_mul(b, lowered, power_of(b, exponents, false));
    sums = pm_select(b, pm_with(b, PM_OP_EQUAL, whole, 0), whole, sums);
    pm_value infinite = sum_of_tally(b, totals);
    sums = pm_select(b, pm_with(b, PM_OP_EQUAL, exponents, NOT_FINITE), infinite, sums);
    return pm_add(b, pm_cast(b, scatter->sources[0], PUMICE_FLOAT32), sums);
}

pm_value pm_parallel_scatter(pm_builder *b, pm_value scatter, int64_t meeting)
{
    if (scatter->op == PM_OP_ADD)
        return pm_cast(b, scatter_sums(b, scatter, meeting), scatter->type);
    uint32_t winner = scatter->op == PM_OP_MAX ? UINT32_MAX : 0;
    pm_value base = rank_float(b, scatter->sources[0], winner);
    pm_value updates = rank_float(b, scatter->sources[1], winner);
    pm_value ranks = pm_scatter_like(b, scatter, scatter->op, base, updates);
    return pm_cast(b, unrank_float(b, ranks), scatter->type);
}
