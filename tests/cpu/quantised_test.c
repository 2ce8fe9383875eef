// Integer products and windows, and the rewriting of quantised graphs that leads to them. Their
// scales are powers of two, so the reference's floats are exact and the results must equal them.
#include "base/integers.h"
#include "cpu/trial.h"
#include "support/faulty_heap.h"

static const pumice_type f32 = PUMICE_FLOAT32, i32 = PUMICE_INT32;

static int64_t lowest_code(pumice_type type)
{
    return type == PUMICE_INT8 ? -128 : 0;
}

static pumice_type random_byte_type(trial *t)
{
    return draw(t, 0, 1) ? PUMICE_INT8 : PUMICE_UINT8;
}

static int64_t random_code(trial *t, pumice_type type)
{
    return lowest_code(type) + (draw(t, 0, 2) ? draw(t, 0, 255) : 255 * draw(t, 0, 1));
}

// Codes within `reach` of `middle`, but for one in `rarity`, which may be any.
static void *random_codes(trial *t, pumice_type type, const pm_shape *shape, int64_t middle,
                          int64_t reach, int64_t rarity)
{
    void *data = random_elements(t, type, shape);
    for (int64_t i = 0; i < pm_shape_count(shape); i++) {
        int64_t code =
            draw(t, 1, rarity) == 1 ? random_code(t, type) : middle + draw(t, -reach, reach);
        pm_element_store(type, data, i, (pm_scalar){.i = code});
    }
    return data;
}

// [1, channels, height, width], stored channels-last or not.
static pm_value random_image(trial *t, pumice_type type, int64_t channels, int64_t side)
{
    const bool last = draw(t, 0, 3);
    const pm_shape shape =
        last ? *PM_SHAPE(1, side, side + 2, channels) : *PM_SHAPE(1, channels, side, side + 2);
    pm_value x = input_of(t, type, &shape, random_codes(t, type, &shape, 0, 0, 1));
    return last ? pm_move_axis(t->b, x, 3, 1) : x;
}

static pm_value channels_last(trial *t, pm_value x)
{
    return pm_move_axis(t->b, x, 1, 3);
}

static pm_value by_channel(trial *t, pm_value vector)
{
    return pm_align(t->b, vector, 4, 1);
}

// One, or one for each of `count`.
static pm_value random_scales(trial *t, int64_t count, int power)
{
    count = draw(t, 0, 1) ? count : 1;
    float *scales = PM_NEW(&t->arena, float, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        scales[i] = ldexpf(1, power - (int)draw(t, 0, 1));
    return pm_constant(t->b, f32, PM_SHAPE(count), scales);
}

typedef struct convolution {
    pm_window window;
    int64_t groups, outputs;
    pm_value weights; // less their zero point
} convolution;

// The weights are mostly small, with outliers that need extra terms; or they are all over.
static convolution random_filter(trial *t, pm_value x, pumice_type wide)
{
    const int64_t inputs = pm_dim(x, 1), form = draw(t, 0, 5);
    convolution c = {.window.rank = 2,
                     .groups = form < 2 ? inputs : 1 + (form == 2 && inputs % 2 == 0)};
    c.outputs =
        form < 2 ? inputs : c.groups * (draw(t, 0, 3) ? draw(t, 2, draw(t, 0, 3) ? 24 : 90) : 32);
    for (int k = 0; k < 2; k++) {
        c.window.kernel[k] = form < 2 ? 3 + 2 * (draw(t, 0, 2) == 0) : form < 4 ? draw(t, 1, 3) : 1;
        c.window.stride[k] = 1 + (draw(t, 0, 3) == 0);
        c.window.dilation[k] = 1;
        c.window.pad[k] = draw(t, 0, 2) || pm_dim(x, 2 + k) < 5 ? c.window.kernel[k] / 2 : 0;
        c.window.output[k] =
            (pm_dim(x, 2 + k) + 2 * c.window.pad[k] - c.window.kernel[k]) / c.window.stride[k] + 1;
    }
    const pm_shape shape = {4,
                            {c.outputs, inputs / c.groups, c.window.kernel[0], c.window.kernel[1]}};
    const pumice_type type = random_byte_type(t);
    const int64_t zero = lowest_code(type) + (draw(t, 0, 1) ? 128 : draw(t, 64, 191));
    const void *codes =
        random_codes(t, type, &shape, zero, draw(t, 0, 1) ? 64 : 32, draw(t, 0, 5) ? 200 : 1);
    c.weights = pm_cast(t->b, pm_weights(t->b, &(pm_array){type, shape, codes}), wide);
    c.weights = pm_with(t->b, PM_OP_SUB, c.weights, (double)zero);
    return c;
}

typedef struct coding {
    pumice_type type;
    double scale, zero;
} coding;

static coding random_coding(trial *t, double scale)
{
    const pumice_type type = random_byte_type(t);
    return (coding){type, scale, (double)random_code(t, type)};
}

static pm_value quantise(trial *t, pm_value x, coding c)
{
    x = pm_unary(t->b, PM_OP_ROUND, pm_with(t->b, PM_OP_DIV, x, c.scale));
    x = pm_clamp_to_type(t->b, pm_with(t->b, PM_OP_ADD, x, c.zero), c.type);
    return pm_cast(t->b, x, c.type);
}

static pm_value dequantise(trial *t, pm_value codes, coding c)
{
    pm_value steps = pm_with(t->b, PM_OP_SUB, pm_cast(t->b, codes, f32), c.zero);
    return pm_with(t->b, PM_OP_MUL, steps, c.scale);
}

// Whole numbers within -100..100.
static pm_value random_per_channel(trial *t, pm_value like, pumice_type type)
{
    pm_value numbers = random_weights(t, i32, PM_SHAPE(pm_dim(like, 1)));
    return by_channel(t, pm_cast(t->b, numbers, type));
}

static pm_value random_limit(trial *t, pm_value x)
{
    const pm_op op = draw(t, 0, 1) ? PM_OP_MIN : PM_OP_MAX;
    if (draw(t, 0, 2) == 0)
        return pm_binary(t->b, op, x, random_per_channel(t, x, f32));
    return pm_with(t->b, op, x, (double)draw(t, -20, 900) * (op == PM_OP_MIN ? 0.375 : -0.375));
}

// As ConvInteger and QLinearConv are lowered, ending at any of their steps.
static pm_value integer_convolution(trial *t)
{
    pm_builder *b = t->b;
    const pumice_type type = random_byte_type(t);
    pm_value x =
        random_image(t, type, draw(t, 0, 1) ? 4 * draw(t, 1, 18) : draw(t, 3, 20), draw(t, 3, 9));
    pm_value zero = draw(t, 0, 2) ? pm_integer(b, type, random_code(t, type))
                                  : random_input(t, type, PM_SCALAR_SHAPE);
    x = pm_sub(b, pm_cast(b, x, i32), pm_cast(b, zero, i32));
    const convolution c = random_filter(t, x, i32);
    pm_value y = pm_convolve(b, x, c.weights, c.groups, &c.window);
    if (draw(t, 0, 1))
        y = pm_add(b, y, random_per_channel(t, y, i32));
    if (draw(t, 0, 4) == 0)
        return channels_last(t, y);
    pm_value scale = by_channel(t, random_scales(t, c.outputs, -8));
    if (draw(t, 0, 3) == 0)
        scale = pm_mul(b, scale,
                       input_of(t, f32, PM_SCALAR_SHAPE, pm_arena_copy(&t->arena, &(float){2}, 4)));
    y = pm_mul(b, pm_cast(b, y, f32), scale);
    if (draw(t, 0, 1))
        y = pm_add(b, y, random_per_channel(t, y, f32));
    while (draw(t, 0, 1))
        y = random_limit(t, y);
    return channels_last(t, draw(t, 0, 3) ? quantise(t, y, random_coding(t, 2)) : y);
}

// What exporters put between two products, each time quantising again: mostly by the same coding.
static pm_value random_detour(trial *t, pm_value x, coding *c)
{
    switch (draw(t, 0, 4)) {
    case 0:
        x = pm_pad(t->b, x, (int)draw(t, 2, 3), draw(t, 0, 1), 1,
                   (pm_scalar){.f = draw(t, 0, 3) ? 0 : 4});
        break;
    case 1:
        x = pm_add(t->b, x, pm_reverse(t->b, x, 2));
        break;
    case 2:
        x = draw(t, 0, 1)
                ? x
                : pm_mul(t->b, x, pm_clamp(t->b, pm_affine(t->b, x, 1.0 / 64, 0.5), 0, 1));
        break;
    default:
        x = random_limit(t, x);
    }
    if (draw(t, 0, 3) == 0)
        *c = random_coding(t, draw(t, 0, 1) ? c->scale : 4);
    pm_value codes = quantise(t, x, *c);
    if (draw(t, 0, 5) == 0)
        codes = pm_pad(t->b, codes, 3, 1, 0, (pm_scalar){.i = random_code(t, c->type)});
    return dequantise(t, codes, *c);
}

// Float convolutions between dequantising and quantising.
static pm_value quantised_network(trial *t)
{
    coding c = random_coding(t, 2);
    pm_value x = dequantise(t, random_image(t, c.type, draw(t, 3, 20), draw(t, 3, 7)), c);
    for (int layer = 0; layer < 2; layer++) {
        const convolution filter = random_filter(t, x, f32);
        // A scale for each input channel cannot leave the sum.
        const int axis = draw(t, 0, 7) == 0;
        pm_value scales = random_scales(t, pm_dim(filter.weights, axis), -9);
        pm_value weights = pm_mul(t->b, filter.weights, pm_align(t->b, scales, 4, axis));
        x = pm_convolve(t->b, x, weights, filter.groups, &filter.window);
        if (draw(t, 0, 2))
            x = pm_add(t->b, x, random_per_channel(t, x, f32));
        if (draw(t, 0, 1))
            x = random_limit(t, x);
        c = random_coding(t, 2);
        x = dequantise(t, quantise(t, x, c), c);
        while (draw(t, 0, 1))
            x = random_detour(t, x, &c);
    }
    return channels_last(t, draw(t, 0, 1) ? x : quantise(t, x, c));
}

static void try_seeds(pm_value (*build)(trial *), int count)
{
    int products = 0, windows = 0;
    for (int seed = 0; seed < count; seed++) {
        trial t;
        trial_begin(&t, (uint64_t)seed);
        t.tolerance = 0;
        trial_check(&t, build(&t));
        // The last instruction set to run has only pairs.
        products += strstr(t.variants, "integer product") != NULL;
        windows += strstr(t.variants, "byte window") != NULL;
    }
    assert_in_range(products, count / 2, count);
    assert_in_range(windows, count / 5, count);
}

static void integer_convolutions_are_exact(void **state)
{
    (void)state;
    try_seeds(integer_convolution, 300);
}

static void quantised_networks_become_integers(void **state)
{
    (void)state;
    try_seeds(quantised_network, 200);
}

// 255 times each of these pairs, or times two of them, is just within 16 bits or just beyond. The
// last are beyond int8.
static void sums_of_extreme_bytes_do_not_saturate(void **state)
{
    (void)state;
    enum {
        ROWS = 35,
        DEPTH = 136,
        COLUMNS = 80,
    };
    static const int16_t pairs[][2] = {
        {32, 32},   {32, 33},   {-32, -32},  {-33, -32},   {64, 64},    {64, 65},  {-64, -64},
        {-65, -64}, {127, 127}, {127, -128}, {-128, -128}, {255, -255}, {255, 255}};
    uint8_t x[ROWS * DEPTH];
    for (size_t i = 0; i < PM_COUNT(x); i++)
        x[i] = i < DEPTH || i % 3 ? 255 : 0;
    for (size_t p = 0; p < PM_COUNT(pairs); p++) {
        int16_t weights[DEPTH][COLUMNS] = {{0}};
        for (size_t i = 0; i < 8; i++)
            weights[8 + i][2 * p + 2] = pairs[p][i % 2];
        trial t;
        trial_begin(&t, p);
        pm_value first = pm_cast(t.b, input_of(&t, PUMICE_UINT8, PM_SHAPE(ROWS, DEPTH), x), i32);
        pm_value second = pm_constant(t.b, PUMICE_INT16, PM_SHAPE(DEPTH, COLUMNS), weights);
        assert_int_equal(trial_expect(&t, pm_matmul(t.b, first, pm_cast(t.b, second, i32))),
                         PUMICE_OK);
        const char *name;
        for (size_t i = 0; (name = pm_cpu_instruction_set(i)) != NULL; i++) {
            trial_run_on_cpu(&t, &(pm_cpu_options){.threads = 1, .instruction_set = name});
            bool pairs_only = strcmp(name, "portable") == 0 || strcmp(name, "neon") == 0;
            assert_contains(t.variants, pairs_only ? "integer product" : "byte product");
            if (strcmp(name, "avx2") == 0 && p < 8)
                assert_contains(t.variants, "doubled");
        }
        pm_arena_release(&t.arena);
    }
}

// Pairs of int16 serve only where every value of the operand provably fits them.
static void operands_beyond_16_bits_stay_wide(void **state)
{
    (void)state;
    static const struct {
        pm_op op;
        int number;
        const char *variant;
    } cases[] = {
        {PM_OP_ADD, INT16_MAX - 255, "integer product"},
        {PM_OP_ADD, INT16_MAX - 254, "blocks"},
        {PM_OP_SUB, INT16_MAX, "integer product"},
        {PM_OP_SUB, INT16_MAX + 2, "blocks"},
        {PM_OP_MUL, 200, "blocks"},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        trial t;
        trial_begin(&t, i);
        const pm_shape shape = {2, {200, 96}}; // too many to be widened in advance
        const void *codes = random_codes(&t, PUMICE_UINT8, &shape, 0, 0, 1);
        pm_value w = pm_cast(t.b, pm_weights(t.b, &(pm_array){PUMICE_UINT8, shape, codes}), i32);
        w = pm_with(t.b, cases[i].op, w, cases[i].number);
        pm_value x = pm_cast(t.b, random_input(&t, PUMICE_UINT8, PM_SHAPE(9, 200)), i32);
        trial_check(&t, pm_matmul(t.b, x, w));
        assert_contains(t.variants, cases[i].variant);
    }
}

// Weights stay as codes only if those have 8 bits at most, and one scale along the depth.
static void only_narrow_codes_of_one_scale_stay_coded(void **state)
{
    (void)state;
    static const struct {
        pumice_type codes, floats;
        bool scaled_by_depth, coded;
    } cases[] = {
        {PUMICE_INT8, PUMICE_FLOAT32, false, true},
        {PUMICE_INT8, PUMICE_FLOAT16, false, true},
        {PUMICE_INT8, PUMICE_FLOAT32, true, false},
        {PUMICE_INT16, PUMICE_FLOAT32, false, false},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        trial t;
        trial_begin(&t, i);
        const pm_shape shape = {2, {200, 96}};
        const void *codes = random_codes(&t, cases[i].codes, &shape, 0, 1000, 50);
        pm_value w = pm_weights(t.b, &(pm_array){cases[i].codes, shape, codes});
        pm_value scales = random_weights(
            &t, cases[i].floats, cases[i].scaled_by_depth ? PM_SHAPE(200, 1) : PM_SHAPE(96));
        w = pm_cast(t.b, pm_mul(t.b, pm_cast(t.b, w, cases[i].floats), scales), f32);
        trial_check(&t, pm_matmul(t.b, random_input(&t, f32, PM_SHAPE(5, 200)), w));
        assert_int_equal(strstr(t.variants, "coded product") != NULL, cases[i].coded);
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        trial t;
        trial_begin(&t, seed);
        assert_int_equal(trial_expect(&t, quantised_network(&t)), PUMICE_OK);
        fail_each_allocation(trial_run_with_allocator, &t);
        pm_arena_release(&t.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_convolutions_are_exact),
        cmocka_unit_test(quantised_networks_become_integers),
        cmocka_unit_test(sums_of_extreme_bytes_do_not_saturate),
        cmocka_unit_test(operands_beyond_16_bits_stay_wide),
        cmocka_unit_test(only_narrow_codes_of_one_scale_stay_coded),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
