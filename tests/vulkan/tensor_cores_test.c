// No software driver runs the quads kernels or attention. Here they at least must compile, for a
// device like an H100; variants_test checks their results wherever a GPU has them.
#include "support/random_graphs.h"
#include "support/testing.h"
#include "support/vulkan_capabilities.h"
#include "vulkan/driver/compiler.h"
#include "vulkan/shaders/target.h"

// As for shapes that are not prepared, whose products are never split.
static pm_program scheduled(trial *t, pm_value output)
{
    pm_target target = pm_vk_target(&tensor_cores, PUMICE_PRECISION_FP16);
    target.processors = 0;
    pm_program program;
    assert_int_equal(pm_schedule(&t->arena, &t->b->graph, t->inputs, t->input_count, &output, 1,
                                 &target, &program, NULL),
                     PUMICE_OK);
    return program;
}

typedef struct tally {
    int quads, attention;
} tally;

static void compile_program(pm_vk_compiler *compiler, trial *t, const pm_vk_context *context,
                            tally *seen)
{
    for (int k = 0; k < context->program->kernel_count; k++) {
        const pm_kernel *kernel = &context->program->kernels[k];
        pm_vk_variant variants[PM_VK_MAX_VARIANTS];
        int count = pm_vk_variants(context, kernel, variants);
        assert_true(count > 0);
        pm_vk_shader shader;
        pm_vk_bytes spirv;
        if (pm_vk_generate(&t->arena, context, kernel, &variants[draw(t, 0, count - 1)], &shader,
                           &t->err) ||
            pm_vk_compile_glsl(compiler, &t->arena, &shader, &spirv, &t->err))
            fail_msg("seed %d: %s", (int)t->seed, t->err.message);
        seen->quads += strstr(shader.name, "quads") != NULL;
        seen->attention += kernel->feeder != NULL;
    }
}

static void their_shaders_compile(void **state)
{
    (void)state;
    if (!pm_vk_compiler_knows_matrices())
        skip();
    random_graph *const graphs[] = {random_attention, random_product, random_convolution,
                                    random_block};
    pm_vk_compiler compiler;
    tally seen = {0};
    assert_int_equal(pm_vk_compiler_init(&compiler, NULL), PUMICE_OK);
    for (uint64_t seed = 0; seed < 40; seed++) {
        trial t;
        trial_begin(&t, seed);
        pm_value output = graphs[seed % PM_COUNT(graphs)](&t);
        pm_program program = scheduled(&t, output);
        compile_program(&compiler, &t,
                        &(pm_vk_context){&tensor_cores, &program, .specialise = seed / 4 % 2},
                        &seen);
        pm_arena_release(&t.arena);
    }
    pm_vk_compiler_destroy(&compiler);
    assert_true(seen.quads >= 40);
    assert_int_equal(seen.attention, 10);
}

// A hash of all the shaders of one query's attention to a cache of this length.
static pm_key shaders_of_a_step(int64_t length)
{
    trial t;
    trial_begin(&t, 0);
    const pm_shape *cache = PM_SHAPE(12, length, 64);
    pm_value token = input_of(&t, PUMICE_FLOAT32, PM_SHAPE(12, 1, 8), NULL);
    pm_value query = pm_matmul(t.b, token, random_weights(&t, PUMICE_FLOAT32, PM_SHAPE(8, 64)));
    pm_value keys = input_of(&t, PUMICE_FLOAT32, cache, NULL);
    pm_value values = input_of(&t, PUMICE_FLOAT32, cache, NULL);
    pm_value scores = pm_matmul(t.b, query, pm_move_axis(t.b, keys, 1, 2));
    pm_value output = pm_matmul(t.b, pm_softmax(t.b, scores, 1U << 2), values);
    pm_program program = scheduled(&t, output);

    const pm_vk_context context = {&tensor_cores, &program};
    pm_key key = {0};
    for (const pm_kernel *k = program.kernels; k < program.kernels + program.kernel_count; k++) {
        pm_vk_variant variants[PM_VK_MAX_VARIANTS];
        pm_vk_shader shader;
        pm_vk_variants(&context, k, variants);
        assert_int_equal(pm_vk_generate(&t.arena, &context, k, variants, &shader, NULL), PUMICE_OK);
        key = pm_hash(key, shader.source, strlen(shader.source));
    }
    pm_arena_release(&t.arena);
    return key;
}

static void a_growing_cache_keeps_its_shaders(void **state)
{
    (void)state;
    pm_key first = shaders_of_a_step(9);
    for (int64_t length = 10; length < 600; length += 7) {
        if (!pm_key_equal(shaders_of_a_step(length), first))
            fail_msg("a length of %d needs another shader", (int)length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(their_shaders_compile),
        cmocka_unit_test(a_growing_cache_keeps_its_shaders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
