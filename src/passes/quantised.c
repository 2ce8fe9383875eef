// Rewrites the float arithmetic between quantised values as integer arithmetic, in one sweep from
// the inputs. Patterns are matched in the old graph, and each rule builds from the replacements of
// the values that its pattern ends at.
#include <math.h>

#include "ir/define.h"
#include "passes/rewrite.h"

enum {
    LONGEST_PATTERN = 32,
    // Each factor is the difference of two bytes, signed or not, so this many sum within an int32.
    LONGEST_SUM = INT32_MAX / (383 * 383),
};

typedef struct entry {
    int uses;
    pm_value bytes;       // of quantised codes: the same as uint8, plus 128 if they are signed
    pm_value sums, scale; // of a contraction that is now their product
} entry;

typedef struct rewriter {
    pm_work *work;
    pm_builder *b;
    // By id in the old graph.
    entry *entries;
    pm_value *now;
} rewriter;

static pm_value replaced(const rewriter *r, pm_value old)
{
    return r->now[old->id];
}

static bool is_byte(pumice_type type)
{
    return type == PUMICE_INT8 || type == PUMICE_UINT8;
}

static int shift_to_unsigned(pm_value codes)
{
    return codes->type == PUMICE_INT8 ? 128 : 0;
}

static bool is_map(pm_value x, pm_op op)
{
    return x->kind == PM_MAP && x->op == op;
}

static bool widens_bytes(pm_value x)
{
    return is_map(x, PM_OP_CAST) && is_byte(x->sources[0]->type) &&
           (x->type == PUMICE_FLOAT32 || x->type == PUMICE_INT32);
}

static bool is_padded(pm_value x)
{
    return x->kind == PM_VIEW && pm_view_is_padded(x);
}

static double number_of(pm_scalar scalar, pumice_type type)
{
    return pm_scalar_cast(scalar, type, PUMICE_FLOAT64).f;
}

// Whether x is a view or a reshape, with no padding but `fill`.
static bool moves_with(pm_value x, double fill)
{
    return pm_is_move(x) && (!is_padded(x) || number_of(x->view->fill, x->type) == fill);
}

// The view or reshape `move`, of another source.
static pm_value move_like(pm_builder *b, pm_value move, pm_value source, double fill)
{
    if (move->kind == PM_RESHAPE)
        return pm_reshape(b, source, &move->shape);
    pm_view view = *move->view;
    view.fill = pm_scalar_cast((pm_scalar){.f = fill}, PUMICE_FLOAT64, source->type);
    return pm_apply_view(b, source, &move->shape, &view);
}

// If *x is some value `op` a literal, moves on to that value. Otherwise changes nothing.
static bool peel(pm_value *x, pm_op op, double *number)
{
    pm_scalar literal;
    if (!is_map(*x, op) || !pm_is_literal((*x)->sources[1], &literal))
        return false;
    *number = number_of(literal, (*x)->type);
    *x = (*x)->sources[0];
    return true;
}

static bool is_code(double number)
{
    return number >= INT8_MIN && number <= UINT8_MAX && number == floor(number);
}

/* ---- Codes ---- */

// real = (codes - zero) * scale, for one zero point and one scale that are known.
typedef struct coding {
    pm_value real, codes;
    double scale, zero;
} coding;

static bool is_usable(const coding *c)
{
    const double unsigned_zero = c->zero + shift_to_unsigned(c->codes);
    return c->scale > 1e-30 && c->scale < 1e30 && unsigned_zero >= 0 && is_code(unsigned_zero);
}

static bool match_quantising(pm_value codes, coding *c)
{
    if (!is_map(codes, PM_OP_CAST) || !is_byte(codes->type) ||
        codes->sources[0]->type != PUMICE_FLOAT32)
        return false;
    *c = (coding){codes->sources[0], codes, .scale = 1};
    double low, high;
    if (!peel(&c->real, PM_OP_MIN, &high) || !peel(&c->real, PM_OP_MAX, &low) ||
        low != -shift_to_unsigned(codes) || high != low + UINT8_MAX)
        return false;
    peel(&c->real, PM_OP_ADD, &c->zero);
    if (!is_map(c->real, PM_OP_ROUND))
        return false;
    c->real = c->real->sources[0];
    peel(&c->real, PM_OP_DIV, &c->scale);
    return is_usable(c);
}

static bool match_dequantising(pm_value real, coding *c)
{
    *c = (coding){real, real, .scale = 1};
    peel(&c->codes, PM_OP_MUL, &c->scale);
    peel(&c->codes, PM_OP_SUB, &c->zero);
    if (!widens_bytes(c->codes))
        return false;
    c->codes = c->codes->sources[0];
    return is_usable(c);
}

// codes - zero, for codes of the new graph. Padding with the zero point moves to the outside,
// where it is a plain 0.
static pm_value centred(pm_builder *b, pm_value codes, double zero, pumice_type type, int budget)
{
    if (budget > 0 && is_padded(codes) && moves_with(codes, zero))
        return move_like(b, codes, centred(b, codes->sources[0], zero, type, budget - 1), 0);
    pm_value wide = pm_cast(b, codes, type);
    return zero == 0 ? wide : pm_with(b, PM_OP_SUB, wide, zero);
}

// x in `type`, if it is widened bytes, perhaps less a literal zero point. Otherwise NULL.
static pm_value widened(const rewriter *r, pm_value x, pumice_type type)
{
    double zero = 0;
    peel(&x, PM_OP_SUB, &zero);
    if (!widens_bytes(x) || !is_code(zero))
        return NULL;
    pm_value codes = x->sources[0], bytes = r->entries[codes->id].bytes;
    return centred(r->b, bytes ? bytes : replaced(r, codes),
                   zero + (bytes ? shift_to_unsigned(codes) : 0), type, LONGEST_PATTERN);
}

/* ---- Products ---- */

// Bytes, or a broadcast of them, as int32. Otherwise NULL.
static pm_value byte_integers(const rewriter *r, pm_value x)
{
    pm_scalar literal;
    if (pm_is_literal(x, &literal))
        return is_code(literal.f) ? pm_full(r->b, PUMICE_INT32, &x->shape, literal.f) : NULL;
    if (widens_bytes(x))
        return widened(r, x, PUMICE_INT32);
    if (!moves_with(x, 0) || !widens_bytes(x->sources[0]))
        return NULL;
    return move_like(r->b, x, widened(r, x->sources[0], PUMICE_INT32), 0);
}

// Bytes less any zero points, as int32. Otherwise NULL.
static pm_value centred_integers(const rewriter *r, pm_value x)
{
    pm_value integers = widened(r, x, PUMICE_INT32);
    if (integers || !is_map(x, PM_OP_SUB))
        return integers;
    pm_value codes = byte_integers(r, x->sources[0]), zero = byte_integers(r, x->sources[1]);
    return codes && zero ? pm_sub(r->b, codes, zero) : NULL;
}

// A float operand as integers * scale. The scale is a scalar, or has the operand's shape.
typedef struct factors {
    pm_value integers, scale; // NULL if it is no such product
} factors;

static factors factorise(const rewriter *r, pm_value x, int budget)
{
    pm_builder *b = r->b;
    if (budget > 0 && moves_with(x, 0)) {
        factors inner = factorise(r, x->sources[0], budget - 1);
        if (!inner.integers || (is_padded(x) && pm_rank(inner.scale) > 0))
            return (factors){0};
        return (factors){move_like(b, x, inner.integers, 0),
                         pm_rank(inner.scale) ? move_like(b, x, inner.scale, 0) : inner.scale};
    }
    if (!is_map(x, PM_OP_MUL))
        return (factors){centred_integers(r, x), pm_number(b, PUMICE_FLOAT32, 1)};
    pm_value scale = replaced(r, x->sources[1]);
    if (moves_with(scale, NAN) && pm_count(scale->sources[0]) == 1)
        scale = scale->sources[0];
    return (factors){centred_integers(r, x->sources[0]),
                     pm_count(scale) == 1 ? pm_reshape(b, scale, PM_SCALAR_SHAPE) : scale};
}

// The scale without its repeats along `axes`; NULL if it changes along one.
static pm_value hoisted(pm_builder *b, pm_value scale, uint32_t axes)
{
    pm_shape shape = scale->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!(axes >> axis & 1))
            continue;
        if (is_padded(scale) || !pm_repeats_along(scale, axis))
            return NULL;
        shape.dims[axis] = 1;
    }
    return shape.rank ? pm_apply_view(b, scale->sources[0], &shape, scale->view) : scale;
}

// sum((i * s) * (j * t)) -> sum(i * j) * (s * t), where s and t are constant along the sum.
static pm_value hoist_scales(const rewriter *r, pm_value contraction)
{
    if (contraction->type != PUMICE_FLOAT32 || pm_reduced_count(contraction) > LONGEST_SUM)
        return NULL;
    factors operands[2];
    for (int s = 0; s < 2; s++) {
        operands[s] = factorise(r, contraction->sources[s], LONGEST_PATTERN);
        if (!operands[s].integers)
            return NULL;
        operands[s].scale = hoisted(r->b, operands[s].scale, contraction->axes);
        if (!operands[s].scale)
            return NULL;
    }
    entry *own = &r->entries[contraction->id];
    pm_value sums =
        pm_contract(r->b, operands[0].integers, operands[1].integers, contraction->axes);
    own->sums = pm_cast(r->b, sums, PUMICE_FLOAT32);
    own->scale = pm_mul(r->b, operands[0].scale, operands[1].scale);
    return pm_mul(r->b, own->sums, own->scale);
}

/* ---- Quantising ---- */

// quantise(move(dequantise(codes))) -> move(codes), if the two codings agree. Gives uint8 or NULL.
static pm_value kept_codes(const rewriter *r, pm_value real, const coding *to, int budget)
{
    const double zero = to->zero + shift_to_unsigned(to->codes);
    if (budget > 0 && moves_with(real, 0)) {
        pm_value inner = kept_codes(r, real->sources[0], to, budget - 1);
        return inner ? move_like(r->b, real, inner, zero) : NULL;
    }
    coding from;
    if (!match_dequantising(real, &from) || from.scale != to->scale ||
        from.zero + shift_to_unsigned(from.codes) != zero)
        return NULL;
    return from.codes->type == PUMICE_UINT8 ? replaced(r, from.codes)
                                            : r->entries[from.codes->id].bytes;
}

// A quotient that will be rounded, and then clamped to low..high.
typedef struct division {
    double scale, low, high;
} division;

static division division_for(const coding *c)
{
    const double low = -shift_to_unsigned(c->codes) - c->zero;
    return (division){c->scale, low, low + UINT8_MAX};
}

static pm_value divided(const rewriter *r, pm_value constant, const division *by)
{
    return pm_with(r->b, PM_OP_DIV, constant, by->scale);
}

// x / scale, for x = integer sums * a constant + constants, with the division moved into the
// constants. Otherwise NULL.
static pm_value divided_sums(const rewriter *r, pm_value x, const division *by, int budget)
{
    const entry *own = &r->entries[x->id];
    if (budget == 0 || own->uses > 1)
        return NULL;
    if (own->sums)
        return own->scale->constant ? pm_mul(r->b, own->sums, divided(r, own->scale, by)) : NULL;
    if (moves_with(x, 0)) {
        pm_value inner = divided_sums(r, x->sources[0], by, budget - 1);
        return inner ? move_like(r->b, x, inner, 0) : NULL;
    }
    if (!is_map(x, PM_OP_ADD) && !is_map(x, PM_OP_MUL))
        return NULL;
    const bool swapped = x->sources[0]->constant;
    pm_value rest = x->sources[swapped], constant = x->sources[!swapped];
    if (!constant->constant)
        return NULL;
    if (x->op == PM_OP_MUL) {
        bool sums = is_map(rest, PM_OP_CAST) && rest->sources[0]->type == PUMICE_INT32;
        return sums ? pm_mul(r->b, replaced(r, rest), divided(r, constant, by)) : NULL;
    }
    pm_value inner = divided_sums(r, rest, by, budget - 1);
    return inner ? pm_add(r->b, inner, divided(r, constant, by)) : NULL;
}

// `op` is MIN or MAX. A limit beyond the final clamp has no effect.
static pm_value limited(pm_builder *b, pm_op op, pm_value x, pm_value limit, const division *by)
{
    pm_scalar literal;
    if (pm_is_literal(limit, &literal) &&
        (op == PM_OP_MAX ? literal.f <= by->low : literal.f >= by->high))
        return x;
    return pm_binary(b, op, x, limit);
}

// Whether nothing else needs the codes, or anything between them and the real value.
static bool is_only_decoded(const rewriter *r, const coding *c)
{
    for (pm_value x = c->real; r->entries[x->id].uses == 1; x = x->sources[0]) {
        if (x == c->codes)
            return true;
    }
    return false;
}

// Stands for x / scale. Rounding and clamping keep order, so they commute with MIN and MAX, and
// quantising twice by one scale is quantising once between the limits of both.
static pm_value quotient(const rewriter *r, pm_value x, const division *by, int budget)
{
    pm_builder *b = r->b;
    const bool limits = is_map(x, PM_OP_MIN) || is_map(x, PM_OP_MAX);
    if (budget > 0 && limits && r->entries[x->id].uses == 1 && x->sources[1]->constant) {
        pm_value inner = quotient(r, x->sources[0], by, budget - 1);
        return limited(b, x->op, inner, divided(r, x->sources[1], by), by);
    }
    coding decoding, earlier;
    if (budget > 0 && match_dequantising(x, &decoding) && is_only_decoded(r, &decoding) &&
        match_quantising(decoding.codes, &earlier) && earlier.zero == decoding.zero &&
        earlier.scale == by->scale && decoding.scale == by->scale) {
        const division own = division_for(&earlier);
        pm_value inner = quotient(r, earlier.real, by, budget - 1);
        inner = limited(b, PM_OP_MAX, inner, pm_number(b, PUMICE_FLOAT32, own.low), by);
        return limited(b, PM_OP_MIN, inner, pm_number(b, PUMICE_FLOAT32, own.high), by);
    }
    pm_value folded = divided_sums(r, x, by, budget);
    return folded ? folded : divided(r, replaced(r, x), by);
}

// Codes are kept unsigned, which is how processors multiply them.
static pm_value requantise(const rewriter *r, const coding *c)
{
    pm_builder *b = r->b;
    pm_value bytes = kept_codes(r, c->real, c, LONGEST_PATTERN);
    if (!bytes) {
        const division by = division_for(c);
        pm_value steps = pm_unary(b, PM_OP_ROUND, quotient(r, c->real, &by, LONGEST_PATTERN));
        steps = pm_clamp(b, pm_affine(b, steps, 1, -by.low), 0, UINT8_MAX);
        bytes = pm_cast(b, steps, PUMICE_UINT8);
    }
    r->entries[c->codes->id].bytes = bytes;
    if (c->codes->type == PUMICE_UINT8)
        return bytes;
    return pm_cast(b, pm_with(b, PM_OP_SUB, pm_cast(b, bytes, PUMICE_INT32), 128), PUMICE_INT8);
}

/* ---- The sweep ---- */

static pm_value rewrite(const rewriter *r, pm_value old)
{
    if (old->constant)
        return old;
    r->b->origin = old->origin;
    r->b->keep_fp32 = old->keep_fp32;
    coding c;
    if (match_quantising(old, &c))
        return requantise(r, &c);
    pm_value bytes = pm_is_move(old) ? r->entries[old->sources[0]->id].bytes : NULL;
    if (bytes) {
        double fill = old->view ? (double)old->view->fill.i : 0;
        r->entries[old->id].bytes = move_like(r->b, old, bytes, fill + shift_to_unsigned(old));
    }
    pm_value simpler = old->kind == PM_CONTRACT ? hoist_scales(r, old) : widened(r, old, old->type);
    return simpler ? simpler : pm_follow_sources(r->work, r->b, old, r->now);
}

static bool computes_with_bytes(const pm_graph *graph)
{
    for (size_t id = 0; id < graph->values.count; id++) {
        if (!graph->values.items[id]->constant && widens_bytes(graph->values.items[id]))
            return true;
    }
    return false;
}

pumice_status pm_use_integers(pm_work *work, pm_value *outputs, size_t output_count)
{
    const pm_graph *old = work->graph;
    const size_t count = old->values.count;
    if (!computes_with_bytes(old))
        return PUMICE_OK;
    pm_builder *b = pm_extend_graph(work);
    rewriter r = {work, b, PM_NEW(work->scratch, entry, count)};
    r.now = PM_NEW(work->scratch, pm_value, count);
    if (!b || !r.entries || !r.now)
        return pm_out_of_memory(work->err);

    const pm_value *values = old->values.items;
    for (size_t o = 0; o < output_count; o++)
        r.entries[outputs[o]->id].uses++;
    for (size_t id = count; id-- > 0;) {
        for (int s = 0; r.entries[id].uses && s < values[id]->source_count; s++)
            r.entries[values[id]->sources[s]->id].uses++;
    }
    for (size_t id = 0; id < count && !pm_failed(b); id++) {
        if (r.entries[id].uses)
            r.now[id] = rewrite(&r, values[id]);
    }
    for (size_t o = 0; o < output_count; o++)
        outputs[o] = replaced(&r, outputs[o]);
    return b->status;
}
