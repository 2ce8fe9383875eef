#include "comparison.h"

#include <math.h>
#include <string.h>

enum {
    ALLOWED_STEPS = 8, // of a quantised output
};

typedef struct deviation {
    double absolute, relative;
} deviation;

// The largest difference, also over the largest finite magnitude expected. Infinities and NaNs must
// match.
static deviation deviation_of(const pumice_tensor *got, const pumice_tensor *expected)
{
    const deviation none = {0}, endless = {INFINITY, INFINITY};
    if (!is_number(pumice_tensor_type(got))) {
        size_t bytes = pumice_tensor_bytes(got);
        bool same = !bytes || !memcmp(pumice_tensor_data(got), pumice_tensor_data(expected), bytes);
        return same ? none : endless;
    }
    number largest = 0, difference = 0;
    for (size_t i = 0, count = element_count(got); i < count; i++) {
        number a = get_element(got, i), b = get_element(expected, i);
        if (isfinite(a) && isfinite(b)) {
            largest = fmaxl(largest, fabsl(b));
            difference = fmaxl(difference, fabsl(a - b));
        } else if (a != b && !(isnan(a) && isnan(b))) {
            return endless;
        }
    }
    if (difference == 0)
        return none;
    return (deviation){(double)difference,
                       largest == 0 ? INFINITY : (double)(difference / largest)};
}

// How many scores each item of a batch has, if they lie along one axis; else 0.
static size_t class_count(const pumice_tensor *tensor)
{
    size_t rank = pumice_tensor_rank(tensor), classes = 1;
    for (size_t axis = rank > 1; axis < rank; axis++) {
        if (pumice_tensor_shape(tensor)[axis] == 1)
            continue;
        if (classes != 1)
            return 0;
        classes = (size_t)pumice_tensor_shape(tensor)[axis];
    }
    return classes;
}

static size_t place_of_largest(const pumice_tensor *tensor, size_t first, size_t count)
{
    size_t best = first;
    for (size_t i = first; i < first + count; i++)
        best = get_element(tensor, i) > get_element(tensor, best) ? i : best;
    return best;
}

// Any of the classes that tie for the first place will do.
static bool has_same_top_classes(const pumice_tensor *got, const pumice_tensor *expected)
{
    size_t classes = class_count(got);
    for (size_t first = 0; classes && first < element_count(got); first += classes)
        if (get_element(expected, place_of_largest(got, first, classes)) <
            get_element(expected, place_of_largest(expected, first, classes)))
            return false;
    return true;
}

static double tolerance_for(pumice_type type, const cli_options *options)
{
    if (options->tolerance >= 0)
        return options->tolerance;
    return !is_float(type) ? 0 : options->precision == PUMICE_PRECISION_FP16 ? 3e-2 : 1e-3;
}

bool compare_output(const char *name, const pumice_tensor *got, const pumice_tensor *expected,
                    double step, const cli_options *options, double *worst, pumice_error *error)
{
    description found = describe_tensor(got), wanted = describe_tensor(expected);
    if (strcmp(found.text, wanted.text) != 0)
        return fail(error, "output \"%s\" is %s, not %s", name, found.text, wanted.text);

    deviation off = deviation_of(got, expected);
    double tolerance = tolerance_for(pumice_tensor_type(expected), options);
    *worst = fmax(*worst, off.relative);
    if (off.relative <= tolerance)
        return true;
    if (step == 0 || options->tolerance >= 0)
        return fail(error, "output \"%s\" is off by %.2g of its largest value; %.2g is allowed",
                    name, off.relative, tolerance);
    double steps = round(off.absolute / step);
    if (steps > ALLOWED_STEPS)
        return fail(error, "output \"%s\" is off by %.0f steps of %.3g; %d are allowed", name,
                    steps, step, ALLOWED_STEPS);
    return has_same_top_classes(got, expected) ||
           fail(error, "output \"%s\" has another top class", name);
}
