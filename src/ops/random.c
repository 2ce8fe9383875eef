// Random numbers, as a hash of each element's place, its stream and the number of the run.
#include "ops/operator.h"

typedef enum distribution {
    UNIFORM,
    NORMAL,
} distribution;

static double attr_seed(pm_builder *b, const pm_node *node)
{
    return pm_attr_float(b, node, "seed", 0);
}

// Every bit of the result depends on every bit of x. The constants are MurmurHash3's.
static pm_value mix(pm_builder *b, pm_value x)
{
    static const struct {
        int shift;
        uint32_t factor;
    } rounds[] = {{16, 0x85ebca6b}, {13, 0xc2b2ae35}, {16, 1}};
    for (size_t k = 0; k < PM_COUNT(rounds); k++) {
        x = pm_binary(b, PM_OP_XOR, x, pm_with(b, PM_OP_SHIFT_RIGHT, x, rounds[k].shift));
        x = pm_affine(b, x, rounds[k].factor, 0);
    }
    return x;
}

// Float32 numbers strictly between 0 and 1. Each call has a stream of its own.
static pm_value uniform(pm_builder *b, double seed, const pm_shape *shape)
{
    pm_key key = pm_hash((pm_key){b->random_streams++, 0}, &seed, sizeof seed);
    pm_value stream = pm_integer(b, PUMICE_UINT32, (uint32_t)key.low);
    if (b->hooks.run_number && !pm_failed(b))
        stream = mix(b, pm_add(b, stream, b->hooks.run_number(b)));

    pm_value places = pm_cast(b, pm_iota(b, pm_shape_count(shape), 1, 0), PUMICE_UINT32);
    pm_value bits = mix(b, pm_add(b, mix(b, pm_binary(b, PM_OP_XOR, places, stream)), stream));
    pm_value whole = pm_cast(b, pm_with(b, PM_OP_SHIFT_RIGHT, bits, 9), PUMICE_FLOAT32);
    return pm_reshape(b, pm_affine(b, whole, 0x1p-23, 0x1p-24), shape);
}

// The Box-Muller transform.
static pm_value normal(pm_builder *b, double seed, const pm_shape *shape)
{
    const double pi = 3.141592653589793;
    pm_value depth = pm_affine(b, pm_unary(b, PM_OP_LOG, uniform(b, seed, shape)), -2, 0);
    pm_value radius = pm_unary(b, PM_OP_SQRT, pm_unary(b, PM_OP_ABS, depth));
    pm_value angle = pm_affine(b, uniform(b, seed, shape), 2 * pi, -pi);
    return pm_mul(b, radius, pm_unary(b, PM_OP_COS, angle));
}

// The shape and default type are those of the input, if there is one.
static pm_value lower_random(pm_builder *b, const pm_node *node)
{
    pm_value like = pm_input(node, 0), numbers;
    if (!like)
        pm_attr_required(b, node, "shape", PM_ATTRIBUTE_INTS);
    pm_shape shape = like ? like->shape : pm_shape_from(b, pm_attr_ints(b, node, "shape"));
    if (node->op->variant == NORMAL) {
        float mean = pm_attr_float(b, node, "mean", 0), scale = pm_attr_float(b, node, "scale", 1);
        numbers = pm_affine(b, normal(b, attr_seed(b, node), &shape), scale, mean);
    } else {
        double low = pm_attr_float(b, node, "low", 0), high = pm_attr_float(b, node, "high", 1);
        numbers = pm_affine(b, uniform(b, attr_seed(b, node), &shape), high - low, low);
    }
    return pm_cast(b, numbers, pm_attr_type(b, node, "dtype", like ? like->type : PUMICE_FLOAT32));
}

static pm_value lower_bernoulli(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), chance = pm_cast(b, x, PUMICE_FLOAT32);
    pm_value drawn = pm_binary(b, PM_OP_LESS, uniform(b, attr_seed(b, node), &x->shape), chance);
    return pm_cast(b, drawn, pm_attr_type(b, node, "dtype", x->type));
}

// The largest of the logits plus Gumbel noise is a sample of their softmax.
static pm_value lower_multinomial(pm_builder *b, const pm_node *node)
{
    pm_value logits = pm_cast(b, pm_input(node, 0), PUMICE_FLOAT32);
    int64_t samples = pm_attr_size_or(b, node, "sample_size", 1);
    pm_expect_rank(b, logits, "the input", 2, 2);
    pm_value noise =
        uniform(b, attr_seed(b, node), PM_SHAPE(pm_dim(logits, 0), samples, pm_dim(logits, 1)));
    noise = pm_unary(b, PM_OP_LOG, pm_unary(b, PM_OP_ABS, pm_unary(b, PM_OP_LOG, noise)));
    pm_value scores = pm_sub(b, pm_unsqueeze(b, logits, 1U << 1), noise);
    pm_value chosen = pm_squeeze(b, pm_arg_extreme(b, PM_OP_MAX, scores, 2, false), 1U << 2);
    return pm_cast(b, chosen, pm_attr_type(b, node, "dtype", PUMICE_INT32));
}

static pm_value lower_dropout(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), given = pm_input(node, 1), training = pm_input(node, 2);
    double ratio = 0;
    if (training && pm_read_integer(b, training))
        ratio = given ? pm_read_number(b, given) : 0.5;
    if (!(ratio >= 0 && ratio < 1))
        return pm_invalid(b, "ratio must be at least 0 and less than 1");
    if (ratio == 0) {
        pm_set_output(node, 1, pm_full(b, node->opset < 10 ? x->type : PUMICE_BOOL, &x->shape, 1));
        return x;
    }
    double seed = (double)pm_attr_int(b, node, "seed", 0);
    pm_value kept = pm_with_left(b, PM_OP_LESS_EQUAL, ratio, uniform(b, seed, &x->shape));
    pm_set_output(node, 1, kept);
    return pm_mul(b, pm_affine(b, x, 1 / (1 - ratio), 0), pm_cast(b, kept, x->type));
}

static const pm_operator operators[] = {
    {"Bernoulli", 15, {1, 1}, lower_bernoulli},
    {"Dropout", 7, {1, 3}, lower_dropout},
    {"Multinomial", 7, {1, 1}, lower_multinomial},
    {"RandomNormal", 1, {0, 0}, lower_random, NORMAL},
    {"RandomNormalLike", 1, {1, 1}, lower_random, NORMAL},
    {"RandomUniform", 1, {0, 0}, lower_random, UNIFORM},
    {"RandomUniformLike", 1, {1, 1}, lower_random, UNIFORM},
};

PM_DEFINE_FAMILY(random, "", operators);
