// TfIdfVectorizer, for tokens that are integers.
#include <inttypes.h>

#include "ops/operator.h"
#include "ops/unrolled.h"

typedef enum weighting {
    TF,
    IDF,
    TF_IDF,
} weighting;

// How often each of `grams` [gram, token] occurs in each row of x [row, token].
static pm_value count_grams(pm_builder *b, pm_value x, pm_value grams, int64_t most_skipped)
{
    int64_t rows = pm_dim(x, 0), length = pm_dim(grams, 1);
    pm_value counts = pm_full(b, PUMICE_FLOAT32, PM_SHAPE(rows, pm_dim(grams, 0)), 0);
    if (length == 1)
        most_skipped = pm_min(most_skipped, 0);
    else
        most_skipped = pm_min(most_skipped, (pm_dim(x, 1) - 1) / (length - 1) - 1);
    if (most_skipped >= PM_MAX_UNROLLED_STEPS)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "max_skip_count must be below %d",
                  PM_MAX_UNROLLED_STEPS);
    for (int64_t skipped = 0; skipped <= most_skipped && !pm_failed(b); skipped++) {
        int64_t starts = pm_dim(x, 1) - (length - 1) * (skipped + 1);
        pm_view view = {.step = {{1}, {0, 1, 0, skipped + 1}}};
        pm_value runs = pm_apply_view(b, x, PM_SHAPE(rows, starts, 1, length), &view);
        pm_value found = pm_reduce(b, PM_OP_AND, pm_binary(b, PM_OP_EQUAL, runs, grams), 1U << 3);
        found = pm_reduce(b, PM_OP_ADD, pm_cast(b, found, PUMICE_FLOAT32), 1U << 1);
        counts = pm_add(b, counts, pm_reshape(b, found, &counts->shape));
    }
    return counts;
}

// The counts of all the pool's n-grams, in its order. It has those of each length together.
static pm_value count_pool(pm_builder *b, const pm_node *node, pm_value x)
{
    pm_integers pool = pm_attr_ints(b, node, "pool_int64s");
    pm_integers starts = pm_attr_ints(b, node, "ngram_counts");
    int64_t shortest = pm_attr_size(b, node, "min_gram_length");
    int64_t longest = pm_attr_size(b, node, "max_gram_length");
    int64_t most_skipped = pm_attr_int(b, node, "max_skip_count", 0);
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, starts.count);
    for (size_t k = 0; parts && k < starts.count; k++) {
        int64_t length = (int64_t)k + 1, start = starts.items[k];
        int64_t end = k + 1 < starts.count ? starts.items[k + 1] : (int64_t)pool.count;
        if (start < 0 || end < start || end > (int64_t)pool.count || (end - start) % length != 0)
            return pm_invalid(b, "ngram_counts does not fit the pool at length %" PRId64, length);
        pm_value grams = pm_constant(b, PUMICE_INT64, PM_SHAPE((end - start) / length, length),
                                     end > start ? pool.items + start : NULL);
        bool counted = length >= shortest && length <= longest;
        parts[k] = count_grams(b, x, grams, counted ? most_skipped : -1);
    }
    return parts ? pm_concat(b, parts, starts.count, 1) : pm_stand_in();
}

static pm_value lower_tf_idf_vectorizer(pm_builder *b, const pm_node *node)
{
    pm_value input = pm_input(node, 0);
    if (pm_has_attr(node, "pool_strings"))
        return pm_unsupported(b, "strings are not supported");
    pm_expect_rank(b, input, "X", 1, 2);
    pm_value x = pm_cast(b, pm_align(b, input, 2, 2 - pm_rank(input)), PUMICE_INT64);
    pm_value counts = count_pool(b, node, x);

    int mode = pm_attr_choice(b, node, "mode", "TF|IDF|TFIDF");
    const pm_attribute *weights = pm_attr(b, node, "weights", PM_ATTRIBUTE_FLOATS);
    int64_t grams = pm_dim(counts, 1);
    if (mode == IDF)
        counts = pm_with(b, PM_OP_MIN, counts, 1);
    if (mode != TF && weights && pm_expect_count(b, weights->count, "weights", (size_t)grams))
        counts =
            pm_mul(b, counts, pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(grams), weights->floats));

    pm_integers columns = pm_attr_ints(b, node, "ngram_indexes");
    pm_expect_count(b, columns.count, "ngram_indexes", (size_t)grams);
    int64_t width = 0;
    for (size_t k = 0; k < columns.count; k++) {
        if (columns.items[k] < 0)
            pm_invalid(b, "ngram_indexes holds %" PRId64, columns.items[k]);
        width = pm_max(width, pm_min(columns.items[k], INT32_MAX) + 1);
    }
    pm_value places = pm_int64_vector(b, columns.items, (int64_t)columns.count);
    pm_value y = pm_full(b, PUMICE_FLOAT32, PM_SHAPE(pm_dim(x, 0), width), 0);
    y = pm_scatter(b, PM_OP_ADD, y, counts, &places, 1, &(pm_indexing){{0, PM_BY_INDEX(0)}});
    return pm_rank(input) == 1 ? pm_squeeze(b, y, 1) : y;
}

static const pm_operator operators[] = {
    {"TfIdfVectorizer", 9, {1, 1}, lower_tf_idf_vectorizer},
};

PM_DEFINE_FAMILY(ngrams, "", operators);
