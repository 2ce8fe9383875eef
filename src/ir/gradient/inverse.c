// On each source axis, s = offset + the sum of step * i over some axes of the view. Those terms are
// taken by rising step, and each step must be a multiple of the last that was solved for.
//
// For s = 2 o + k, write s = 2 q + r. Then k = r + 2 j and o = q - j: r and q are digits, and the
// carry j is summed. That is a transposed convolution by phases. For s = o + 3 k the carry would
// take more values than k has, so k itself is summed, with o = s - 3 k.
#include "ir/gradient/inverse.h"

#include <stdlib.h>

#include "base/integers.h"

enum {
    // Each axis of the view gives at most a digit and a summed loop, and each of the source a
    // digit.
    MOST_LOOPS = 3 * PM_MAX_RANK,
};

typedef struct loop {
    int64_t size;
    int64_t radix, phase;      // of a digit
    int64_t step[PM_MAX_RANK]; // by axis of the view, counted in the direction that s rises
} loop;

typedef struct solver {
    const pm_view *view;
    const pm_shape *shape;
    pm_inverse *inverse;
    loop digits[MOST_LOOPS], sums[MOST_LOOPS]; // digits from the lowest of the last axis
    int digit_count, sum_count;
    int64_t offset[PM_MAX_RANK];
    uint32_t taken, reversed; // axes of the view
} solver;

// A term, whose coordinate runs through `range` values from where s is `base`.
typedef struct term {
    int axis;
    int64_t step, range, base;
} term;

static int64_t floor_mod(int64_t a, int64_t b)
{
    return (a % b + b) % b;
}

static int64_t floor_div(int64_t a, int64_t b)
{
    return (a - floor_mod(a, b)) / b;
}

static pm_inversion in_pieces(solver *s, int axis, int64_t period)
{
    s->inverse->cut_axis = axis;
    s->inverse->period = pm_min(period, s->shape->dims[axis]);
    return PM_INVERSE_IN_PIECES;
}

static loop *add_digit(solver *s, int64_t size, int64_t radix)
{
    s->digits[s->digit_count] = (loop){size, radix};
    return &s->digits[s->digit_count++];
}

static loop *add_sum(solver *s, int64_t size)
{
    s->sums[s->sum_count] = (loop){size};
    return &s->sums[s->sum_count++];
}

// Lists the terms by rising step, each counted in the direction that s rises. Gives their number.
static int list_terms(solver *s, int from, term *terms, int64_t *base)
{
    int count = 0;
    *base = s->view->offset[from];
    for (int axis = 0; axis < s->shape->rank; axis++) {
        int64_t step = s->view->step[from][axis], size = s->shape->dims[axis];
        if (step == 0 || size == 1)
            continue;
        if (step < 0) {
            *base += step * (size - 1);
            s->reversed |= 1U << axis;
        }
        int at = count++;
        for (; at > 0 && terms[at - 1].step > llabs(step); at--)
            terms[at] = terms[at - 1];
        terms[at] = (term){axis, llabs(step), size};
    }
    return count;
}

// Takes in the next term. Afterwards `low` is the one that is still to be solved for.
static void combine(solver *s, term *low, term high)
{
    int64_t radix = high.step / low->step;
    if (pm_ceil_div(low->range, radix) > high.range) {
        loop *own = add_sum(s, high.range);
        own->step[high.axis] = 1;
        own->step[low->axis] = -radix;
        low->range += radix * (high.range - 1);
        s->inverse->overlapping = true;
        return;
    }
    high.base = low->base;
    if (low->range > radix) {
        // Digits that start at a multiple of the radix merge into the source's axis without a
        // shift.
        int64_t early = floor_mod(floor_div(low->base, low->step), radix);
        s->offset[low->axis] -= early;
        low->range += early;
        high.base -= early * low->step;
        loop *carry = add_sum(s, pm_ceil_div(low->range, radix));
        carry->step[low->axis] = radix;
        carry->step[high.axis] = -1;
        // The carry takes the higher coordinate down, so its digit runs that much further.
        high.range += carry->size - 1;
        s->inverse->overlapping = true;
    }
    if (radix > 1)
        add_digit(s, pm_min(radix, low->range), radix)->step[low->axis] = 1;
    *low = high;
}

// The highest digit runs only as far as the source does.
static pm_inversion close_axis(solver *s, int from, term top, int64_t size)
{
    int64_t first = pm_max(0, floor_div(-top.base, top.step));
    int64_t count = pm_min(top.range, floor_div(size - 1 - top.base, top.step) + 1) - first;
    if (count <= 0)
        return PM_INVERSE_EMPTY;
    if (top.axis >= 0)
        s->offset[top.axis] += first;
    if (count > 1)
        add_digit(s, count, count)->step[top.axis] = 1;
    s->inverse->start[from] = top.base + first * top.step;
    s->inverse->box.dims[from] = count * top.step;
    return PM_INVERSE_FOUND;
}

static pm_inversion solve_axis(solver *s, int from, int64_t size)
{
    term terms[PM_MAX_RANK] = {{-1, 1, 1}};
    int64_t base;
    int count = list_terms(s, from, terms, &base);
    for (int k = 0; k < count; k++) {
        if (s->taken >> terms[k].axis & 1) // a diagonal
            return in_pieces(s, terms[k].axis, INT64_MAX);
        s->taken |= 1U << terms[k].axis;
    }

    term low = terms[0];
    low.base = base;
    if (low.step > 1) {
        loop *spacing = add_digit(s, 1, low.step);
        spacing->phase = floor_mod(base, low.step);
        low.base -= spacing->phase;
    }
    for (int k = 1; k < count; k++) {
        if (terms[k].step % low.step != 0)
            return in_pieces(s, terms[k].axis,
                             low.step / pm_common_divisor(low.step, terms[k].step));
        combine(s, &low, terms[k]);
    }
    return close_axis(s, from, low, size);
}

static bool append_loop(solver *s, const loop *l, bool summed)
{
    pm_inverse *inverse = s->inverse;
    if (l->size == 1)
        return true;
    if (inverse->loops.rank == PM_MAX_RANK)
        return false;
    int at = inverse->loops.rank++;
    inverse->loops.dims[at] = l->size;
    inverse->summed |= (uint32_t)summed << at;
    for (int axis = 0; axis < s->shape->rank; axis++)
        inverse->back.step[axis][at] = s->reversed >> axis & 1 ? -l->step[axis] : l->step[axis];
    return true;
}

// Carries come before the axes that move nothing, which leaves channels as a product's depth.
static bool lay_out_loops(solver *s)
{
    pm_inverse *inverse = s->inverse;
    bool room = s->digit_count <= PM_MAX_RANK;
    for (int k = 0; room && k < s->digit_count; k++) {
        const loop *digit = &s->digits[s->digit_count - 1 - k];
        inverse->digits.dims[k] = digit->size;
        inverse->radices.dims[k] = digit->radix;
        inverse->phase[k] = digit->phase;
        room = append_loop(s, digit, false);
    }
    inverse->digits.rank = inverse->radices.rank = s->digit_count;
    for (int k = s->sum_count; room && k-- > 0;)
        room = append_loop(s, &s->sums[k], true);
    for (int axis = 0; room && axis < s->shape->rank; axis++) {
        loop idle = {s->taken >> axis & 1 ? 1 : s->shape->dims[axis]};
        idle.step[axis] = 1;
        room = append_loop(s, &idle, true);
    }
    return room;
}

static void find_offsets(solver *s)
{
    pm_inverse *inverse = s->inverse;
    for (int axis = 0; axis < s->shape->rank; axis++) {
        int64_t last = s->shape->dims[axis] - 1;
        int64_t low = s->reversed >> axis & 1 ? last - s->offset[axis] : s->offset[axis];
        int64_t high = inverse->back.offset[axis] = low;
        for (int l = 0; l < inverse->loops.rank; l++) {
            int64_t travel = inverse->back.step[axis][l] * (inverse->loops.dims[l] - 1);
            *(travel < 0 ? &low : &high) += travel;
        }
        inverse->strays |= (uint32_t)(low < 0 || high > last) << axis;
    }
}

static int shortest_axis(const pm_shape *shape)
{
    int best = 0;
    for (int axis = 1; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 &&
            (shape->dims[best] == 1 || shape->dims[axis] < shape->dims[best]))
            best = axis;
    return best;
}

pm_inversion pm_invert_view(const pm_view *view, const pm_shape *shape, const pm_shape *source,
                            pm_inverse *inverse)
{
    *inverse = (pm_inverse){.box.rank = source->rank};
    solver s = {view, shape, inverse};
    for (int from = source->rank; from-- > 0;) {
        pm_inversion outcome = solve_axis(&s, from, source->dims[from]);
        if (outcome != PM_INVERSE_FOUND)
            return outcome;
    }
    if (!lay_out_loops(&s))
        return in_pieces(&s, shortest_axis(shape), INT64_MAX);
    find_offsets(&s);
    return PM_INVERSE_FOUND;
}
