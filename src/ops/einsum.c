// Einsum: the operands are multiplied from left to right, and each label is summed over as soon as
// nothing later needs it.
#include <string.h>

#include "ops/operator.h"

// A label is a letter's place in A-Z a-z, or stands for an axis of the ellipsis. Those are counted
// from the last, as they broadcast. A set of labels has a bit for each.
enum {
    LETTERS = 52
};

typedef struct term {
    int rank;
    int labels[PM_MAX_RANK];
    pm_value value;
} term;

static uint64_t bit(int label)
{
    return UINT64_C(1) << label;
}

static uint64_t labels_of(const term *t)
{
    uint64_t set = 0;
    for (int axis = 0; axis < t->rank; axis++)
        set |= bit(t->labels[axis]);
    return set;
}

static void append_label(pm_builder *b, term *t, int label)
{
    if (t->rank == PM_MAX_RANK)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a product has more than %d labels", PM_MAX_RANK);
    else
        t->labels[t->rank++] = label;
}

// Appends the labels of `from` that are in `wanted` and not yet in `t`.
static void append_labels(pm_builder *b, term *t, const term *from, uint64_t wanted)
{
    for (int axis = 0; axis < from->rank; axis++)
        if (wanted & ~labels_of(t) & bit(from->labels[axis]))
            append_label(b, t, from->labels[axis]);
}

static int letter_label(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    return c >= 'a' && c <= 'z' ? c - 'a' + 26 : -1;
}

static int count_letters(const char *text, size_t length)
{
    int count = 0;
    for (size_t k = 0; k < length && count <= PM_MAX_RANK; k++)
        count += letter_label(text[k]) >= 0;
    return count;
}

// An ellipsis stands for `spare` axes.
static term parse_term(pm_builder *b, const char *text, size_t length, int spare)
{
    term t = {0};
    bool had_ellipsis = false;
    for (size_t k = 0; k < length && !pm_failed(b); k++) {
        if (letter_label(text[k]) >= 0) {
            append_label(b, &t, letter_label(text[k]));
        } else if (!had_ellipsis && strncmp(text + k, "...", 3) == 0) {
            had_ellipsis = true;
            k += 2;
            for (int axis = spare - 1; axis >= 0; axis--)
                append_label(b, &t, LETTERS + axis);
        } else if (text[k] != ' ') {
            pm_invalid(b, "a term of the equation holds more than letters and one ellipsis");
        }
    }
    return t;
}

// Returns what follows the inputs' terms.
static const char *parse_inputs(pm_builder *b, const pm_node *node, const char *text, term *terms)
{
    for (size_t k = 0; k < node->input_count && !pm_failed(b); k++) {
        pm_value x = pm_input(node, k);
        size_t length = strcspn(text, ",-");
        terms[k] = parse_term(b, text, length, pm_rank(x) - count_letters(text, length));
        terms[k].value = x;
        if (terms[k].rank != pm_rank(x))
            pm_invalid(b, "term %zu of the equation does not fit shape %s", k,
                       pm_shape_text(&x->shape).text);
        text += length;
        if ((*text == ',') != (k + 1 < node->input_count))
            pm_invalid(b, "the equation needs one term for each of the %zu inputs",
                       node->input_count);
        text += *text == ',';
    }
    return text;
}

// Without an arrow, it is the ellipsis and then the letters that occur once, in ASCII order.
static term parse_output(pm_builder *b, const char *text, const term *terms, size_t count)
{
    uint64_t seen = 0, repeated = 0;
    for (size_t k = 0; k < count; k++) {
        for (int axis = 0; axis < terms[k].rank; axis++) {
            repeated |= seen & bit(terms[k].labels[axis]);
            seen |= bit(terms[k].labels[axis]);
        }
    }
    int spare = 0;
    while (spare < PM_MAX_RANK && seen & bit(LETTERS + spare))
        spare++;

    bool arrow = strncmp(text, "->", 2) == 0;
    if (*text && !arrow)
        pm_invalid(b, "the equation has a stray '-'");
    const char *written = arrow ? text + 2 : "...";
    term output = parse_term(b, written, strlen(written), spare), distinct = {0};
    for (int label = 0; !arrow && label < LETTERS; label++)
        if (seen & ~repeated & bit(label))
            append_label(b, &output, label);
    append_labels(b, &distinct, &output, seen);
    if (distinct.rank != output.rank)
        pm_invalid(b, "the output's labels must be distinct, and come from the inputs");
    return output;
}

// The value of `t` with the axes of `order`. Labels that it lacks get size 1; a label that it
// repeats takes the diagonal.
static pm_value arrange(pm_builder *b, const term *t, const term *order)
{
    pm_shape shape = {.rank = order->rank};
    pm_view view = {0};
    for (int axis = 0; axis < order->rank; axis++) {
        int64_t size = -1;
        for (int from = 0; from < t->rank; from++) {
            if (t->labels[from] != order->labels[axis])
                continue;
            if (size >= 0 && size != pm_dim(t->value, from))
                return pm_invalid(b, "a repeated label has two sizes in shape %s",
                                  pm_shape_text(&t->value->shape).text);
            size = pm_dim(t->value, from);
            view.step[from][axis] = 1;
        }
        shape.dims[axis] = size < 0 ? 1 : size;
    }
    return pm_apply_view(b, t->value, &shape, &view);
}

// x, or x * y, summed over every label but the `kept` ones. Those of `output` come first.
static term combine(pm_builder *b, const term *x, const term *y, uint64_t kept, const term *output)
{
    const term *other = y ? y : x;
    term result = {0};
    append_labels(b, &result, output, labels_of(x) | labels_of(other));
    append_labels(b, &result, x, kept);
    append_labels(b, &result, other, kept);
    term all = result;
    append_labels(b, &all, x, UINT64_MAX);
    append_labels(b, &all, other, UINT64_MAX);

    uint32_t summed = pm_axis_range(result.rank, all.rank);
    pm_value first = arrange(b, x, &all);
    pm_value sums = y ? pm_contract(b, first, arrange(b, y, &all), summed)
                      : pm_reduce(b, PM_OP_ADD, first, summed);
    result.value = pm_squeeze(b, sums, summed);
    return result;
}

static pm_value lower_einsum(pm_builder *b, const pm_node *node)
{
    size_t count = node->input_count;
    const pm_attribute *equation = pm_attr_required(b, node, "equation", PM_ATTRIBUTE_STRING);
    term *terms = PM_BUILDER_NEW(b, term, count);
    uint64_t *needed = PM_BUILDER_NEW(b, uint64_t, count); // after each operand
    if (pm_failed(b))
        return pm_stand_in();
    term output = parse_output(b, parse_inputs(b, node, equation->strings[0], terms), terms, count);
    if (pm_failed(b))
        return pm_stand_in();
    needed[count - 1] = labels_of(&output);
    for (size_t k = count - 1; k > 0; k--)
        needed[k - 1] = needed[k] | labels_of(&terms[k]);

    term product = combine(b, &terms[0], NULL, needed[0], &output);
    for (size_t k = 1; k < count && !pm_failed(b); k++) {
        term next = combine(b, &terms[k], NULL, needed[k] | labels_of(&product), &output);
        product = combine(b, &product, &next, needed[k], &output);
    }
    return product.value;
}

static const pm_operator operators[] = {
    {"Einsum", .since = 12, .inputs = {1, PM_VARIADIC}, .lower = lower_einsum},
};

PM_DEFINE_FAMILY(einsum, "", operators);
