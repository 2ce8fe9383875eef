// No software driver runs the quads kernels or attention. Here they at least must compile, for a
// device like an H100; variants_test checks their results wherever a GPU has them.
#include "support/random_graphs.h"
#include "support/testing.h"
#include "vulkan/compiler.h"

static const pm_vk_capabilities caps = {
    .max_groups = {65535, 65535, 65535},
    .max_threads = 1024,
    .shared_bytes = 48 << 10,
    .max_buffers = 16,
    .processors = 132,
    .subgroup_size = 32,
    .subgroup_arithmetic = true,
    .half_storage = true,
    .matrix_m = 16,
    .matrix_n = 16,
    .matrix_k = 16,
    .matrix_quads = true,
    .quad_orders = {0x76543210, 0x76543210, 0x76543210},
};

static const pm_target target = {
    .narrow_floats = true,
    .vector_length = 8,
    .max_buffers = 16,
    .max_joined_row = PM_VK_LONGEST_JOINED_ROW,
};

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
        pm_program program;
        assert_int_equal(pm_schedule(&t.arena, &t.b->graph, t.inputs, t.input_count, &output, 1,
                                     &target, &program, NULL),
                         PUMICE_OK);
        compile_program(&compiler, &t,
                        &(pm_vk_context){&caps, &program, .specialise = seed / 4 % 2}, &seen);
        pm_arena_release(&t.arena);
    }
    pm_vk_compiler_destroy(&compiler);
    assert_true(seen.quads >= 40);
    assert_int_equal(seen.attention, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(their_shaders_compile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
