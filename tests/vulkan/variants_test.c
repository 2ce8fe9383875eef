// Seeded random graphs agree with the evaluator under every variant that the tuner could choose.
//
// A case's number decides its graph, its seed and its mode. The environment can ask for more:
//   PUMICE_TEST_SEED     the first case (default 0)
//   PUMICE_TEST_CASES    how many, of each kind of graph (default 2; 16 cover every mode)
//   PUMICE_TEST_STRIDE   tries one variant in so many, from a different one in each case
//                        (default 1, but 5 on a software driver, which compiles slowly)
//   PUMICE_TEST_GRAPH    only this kind of graph, such as "product"
//   PUMICE_TEST_VARIANT  only this variant, from 1
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/random_graphs.h"
#include "support/vulkan.h"
#include "vulkan/device/device.h"

typedef struct graph_kind {
    const char *name;
    random_graph *build;
    bool exact; // it gives indices, which rounding to float16 could change
} graph_kind;

static const graph_kind kinds[] = {
    {"aligned_convolution", random_aligned_convolution},
    {"aligned_product", random_aligned_product},
    {"convolution", random_convolution},
    {"product", random_product},
    {"depthwise", random_depthwise},
    {"pooling", random_pooling},
    {"softmax", random_softmax},
    {"block", random_block},
    {"attention", random_attention},
    {"rows", random_rows, .exact = true},
    {"map", random_map},
    {"indexing", random_indexing, .exact = true},
};

typedef struct mode {
    bool clamped, fp16, images, specialised;
} mode;

// Any few neighbours differ in every way. Those that run the matrix tiers come often.
static const mode modes[] = {
    {0, 1, 0, 1}, {0, 1, 0, 0}, {1, 0, 1, 0}, {0, 1, 1, 1}, {0, 0, 0, 0}, {1, 0, 0, 1},
    {0, 1, 0, 1}, {0, 0, 1, 1}, {0, 1, 1, 0}, {1, 1, 0, 0}, {0, 1, 0, 1}, {0, 0, 0, 1},
    {1, 1, 1, 1}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 1, 0, 1},
};

typedef struct sweep {
    pm_pool *pool;
    pm_backend *devices[2]; // by `clamped`
    long first, cases, stride, only_variant;
    const graph_kind *kind;
    atomic_int tried, failures;
} sweep;

static pumice_status try_variant(trial *t, pm_backend *device, pumice_precision precision, mode m,
                                 int variant, bool profile)
{
    pm_compile_options options = {
        .storage = m.images ? PUMICE_STORAGE_IMAGE : PUMICE_STORAGE_BUFFER,
        .specialise = m.specialised,
        .forced_variant = variant,
    };
    return trial_run(t, device, precision, &options, profile, NULL);
}

// The most that one of the trial's kernels has.
static int count_variants(trial *t, const pm_backend *backend, pumice_precision precision, mode m)
{
    const pm_vk_capabilities *caps = &((const pm_vk_device *)backend)->caps;
    pm_program program;
    if (trial_schedule(t, backend, precision, &program) != PUMICE_OK)
        return 1; // running it reports the failure
    pm_vk_image_extent *images = PM_NEW(&t->arena, pm_vk_image_extent, program.buffer_count);
    pm_vk_choose_images(caps, &program, images);
    pm_vk_context context = {caps, &program, m.images ? images : NULL, m.specialised};
    int most = 1;
    pm_vk_variant variants[PM_VK_MAX_VARIANTS];
    for (int k = 0; k < program.kernel_count; k++)
        most = (int)pm_max(most, pm_vk_variants(&context, &program.kernels[k], variants));
    return most;
}

// One case's variants are dealt out among several tasks, so that all the cores compile.
static void try_share(void *context, size_t index, size_t worker)
{
    (void)worker;
    sweep *s = context;
    long shares = (long)pm_ceil_div((int64_t)pm_pool_threads(s->pool), s->cases);
    long number = s->first + (long)index / shares, share = (long)index % shares;
    long place = number + (s->kind - kinds);
    mode m = modes[place % (long)PM_COUNT(modes)];
    pm_backend *device = s->devices[m.clamped];
    pumice_precision precision =
        m.fp16 && !s->kind->exact ? PUMICE_PRECISION_FP16 : PUMICE_PRECISION_FP32;

    trial t;
    trial_begin(&t, (uint64_t)number);
    t.tolerance = precision == PUMICE_PRECISION_FP16 ? 1e-2 : 1e-4;
    pumice_status built = trial_expect(&t, s->kind->build(&t));
    int count = built == PUMICE_OK ? count_variants(&t, device, precision, m) : 1;
    long stride = pm_min(s->stride, count);
    long variant = s->only_variant ? s->only_variant : 1 + place % stride;
    for (variant += share * stride; variant <= count; variant += shares * stride) {
        if (s->only_variant && variant != s->only_variant)
            break;
        s->tried++;
        if (built == PUMICE_OK &&
            try_variant(&t, device, precision, m, (int)variant, false) == PUMICE_OK)
            continue;
        s->failures++;
        if (built == PUMICE_OK)
            try_variant(&t, device, precision, m, (int)variant, true); // for the variants' names
        fprintf(stderr,
                "FAILED (%s, %s, %s, %s): PUMICE_TEST_GRAPH=%s PUMICE_TEST_SEED=%ld "
                "PUMICE_TEST_CASES=1 PUMICE_TEST_VARIANT=%ld\n",
                m.clamped ? "clamped" : "normal", precision ? "fp16" : "fp32",
                m.images ? "images" : "buffers", m.specialised ? "specialised" : "general",
                s->kind->name, number, variant);
        trial_explain(&t, device, precision);
    }
    pm_arena_release(&t.arena);
}

static sweep the_sweep;

static void every_variant_agrees(void **state)
{
    sweep *s = &the_sweep;
    s->kind = *state;
    s->tried = s->failures = 0;
    int64_t shares = pm_ceil_div((int64_t)pm_pool_threads(s->pool), s->cases);
    pm_parallel_for(s->pool, (size_t)(s->cases * shares), try_share, s);
    print_message("%d variants of %ld cases\n", (int)s->tried, s->cases);
    assert_int_equal(s->failures, 0);
    assert_true(s->tried > 0);
}

static int open_devices(void **state)
{
    (void)state;
    sweep *s = &the_sweep;
    s->first = number_from_environment("PUMICE_TEST_SEED", 0);
    s->cases = pm_max(number_from_environment("PUMICE_TEST_CASES", 2), 1);
    s->only_variant = number_from_environment("PUMICE_TEST_VARIANT", 0);
    assert_int_equal(pm_pool_create(NULL, 0, &s->pool, NULL), PUMICE_OK);
    for (int clamp = 0; clamp < 2; clamp++)
        s->devices[clamp] = open_under_test((pm_vk_options){.testing.clamp = clamp});
    bool software = s->devices[0]->info.kind == PUMICE_DEVICE_SOFTWARE_GPU;
    s->stride = pm_max(number_from_environment("PUMICE_TEST_STRIDE", software ? 5 : 1), 1);
    print_message("%s, %s\n", s->devices[0]->info.name, s->devices[0]->info.matrix_tier);
    return 0;
}

static int close_devices(void **state)
{
    (void)state;
    for (int clamp = 0; clamp < 2; clamp++)
        if (the_sweep.devices[clamp])
            close_under_test(the_sweep.devices[clamp]);
    pm_pool_free(the_sweep.pool);
    return 0;
}

int main(void)
{
    struct CMUnitTest tests[PM_COUNT(kinds)];
    for (size_t i = 0; i < PM_COUNT(kinds); i++)
        tests[i] = (struct CMUnitTest){kinds[i].name, every_variant_agrees,
                                       .initial_state = (void *)&kinds[i]};
    if (getenv("PUMICE_TEST_GRAPH"))
        cmocka_set_test_filter(getenv("PUMICE_TEST_GRAPH"));
    return cmocka_run_group_tests(tests, open_devices, close_devices);
}
