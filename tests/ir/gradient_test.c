// Gradients of seeded random graphs: against finite differences in float64, and on the CPU.
#include "ir/gradient.h"

#include <math.h>

#include "cpu/backend.h"
#include "ir/derivatives.h"
#include "ir/evaluate.h"
#include "support/gradient_graphs.h"
#include "support/testing.h"

static void assert_ok(const trial *t, pumice_status status)
{
    if (status != PUMICE_OK)
        fail_msg("%s", t->err.message);
}

// The loss with one variable moved along a direction.
static double moved_loss(gradient_problem *p, size_t input, const double *direction,
                         double distance)
{
    trial *t = &p->t;
    const double *start = t->data[input];
    double *moved = PM_NEW(&t->arena, double, (size_t)pm_count(t->inputs[input]));
    for (int64_t i = 0; i < pm_count(t->inputs[input]); i++)
        moved[i] = start[i] + distance * direction[i];
    t->data[input] = moved;
    pm_array loss;
    assert_ok(
        t, pm_evaluate(&t->arena, &p->loss, 1, t->inputs, t->data, t->input_count, &loss, &t->err));
    t->data[input] = start;
    return pm_element_load(loss.type, loss.data, 0).f;
}

static void check_differences(gradient_problem *p, const char *name)
{
    const double distance = 1e-7;
    trial *t = &p->t;
    int64_t at = 0;
    for (size_t k = 0; k < p->variable_count; k++) {
        pm_value x = t->inputs[p->variables[k]];
        const double *direction = random_elements(t, PUMICE_FLOAT64, &x->shape);
        double slope = 0;
        for (int64_t i = 0; i < pm_count(x); i++)
            slope += direction[i] * pm_element_load(t->want.type, t->want.data, at++).f;
        double above = moved_loss(p, p->variables[k], direction, distance);
        double below = moved_loss(p, p->variables[k], direction, -distance);
        double measured = (above - below) / (2 * distance);
        if (!(fabs(slope - measured) <= 1e-5 * (1 + fabs(measured))))
            fail_msg("%s %d, variable %zu: the slope is %g, not %g", name, (int)t->seed, k, slope,
                     measured);
    }
}

static void gradients_match_finite_differences(void **state)
{
    (void)state;
    for (size_t kind = 0; gradient_kind_name(kind); kind++) {
        for (int seed = 0; seed < gradient_cases(kind); seed++) {
            gradient_problem p;
            pose_gradient(&p, kind, seed, PUMICE_FLOAT64);
            check_differences(&p, gradient_kind_name(kind));
            pm_arena_release(&p.t.arena);
        }
    }
}

static void the_cpu_agrees(void **state)
{
    (void)state;
    pm_backend *cpu;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){.threads = 1}, &cpu, NULL), PUMICE_OK);
    check_gradients_on(cpu, false);
    cpu->calls->close(cpu);
}

// No kernel scatters, and no buffer has room for every tap.
static void windows_need_no_scatter_and_no_unfolding(void **state)
{
    (void)state;
    pm_backend *cpu;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){.threads = 1}, &cpu, NULL), PUMICE_OK);
    for (int64_t mode = 0; mode < 12; mode++) {
        trial t;
        trial_begin(&t, 0);
        int64_t stride = 1 + mode % 2, dilation = 1 + mode / 2 % 2 * 2, side = 16 / stride;
        pm_window window = {2,
                            {5, 5},
                            {stride, stride},
                            {dilation, dilation},
                            {2 * dilation, 2 * dilation},
                            {side, side}};
        pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2, 8, 16, 16)), gradients[2];
        pm_value w = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(8, 8, 5, 5));
        pm_value y = mode < 4
                         ? pm_convolve(t.b, x, w, 1, &window)
                         : pm_reduce_windows(t.b, mode < 8 ? PM_OP_MAX : PM_OP_ADD, x, &window);
        pm_value seed = random_input(&t, PUMICE_FLOAT32, &y->shape);
        pm_differentiate(t.b, y, seed, t.inputs, 2, gradients);
        for (int k = 0; k < 2; k++) {
            pm_program program;
            t.output = gradients[k];
            assert_ok(&t, trial_schedule(&t, cpu, PUMICE_PRECISION_FP32, &program));
            for (int i = 0; i < program.kernel_count; i++)
                assert_int_not_equal(program.kernels[i].kind, PM_KERNEL_SCATTER);
            for (int i = 0; i < program.buffer_count; i++)
                assert_true(program.buffers[i].count <= 2 * pm_count(x));
            if (mode < 2)
                assert_int_equal(program.kernels[program.kernel_count - 1].kind,
                                 PM_KERNEL_CONTRACT);
        }
        pm_arena_release(&t.arena);
    }
    cpu->calls->close(cpu);
}

static void expect_gradient(trial *t, pm_value y, const float *want)
{
    pm_value gradient;
    pm_differentiate(t->b, y, NULL, t->inputs, 1, &gradient);
    assert_ok(t, trial_expect(t, gradient));
    for (int64_t i = 0; i < pm_count(gradient); i++)
        assert_true(pm_element_load(t->want.type, t->want.data, i).f == want[i]);
}

static void corners_and_dead_branches(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_builder *b = t.b;
    pm_value x = input_of(&t, PUMICE_FLOAT32, PM_SHAPE(4), (const float[]){0, 4, 4, -1});
    expect_gradient(&t, pm_with(b, PM_OP_MAX, x, 0), (const float[]){0, 1, 1, 0});
    expect_gradient(&t, pm_unary(b, PM_OP_ABS, x), (const float[]){0, 1, 1, -1});
    expect_gradient(&t, pm_binary(b, PM_OP_MAX, x, x), (const float[]){1, 1, 1, 1});
    expect_gradient(&t, pm_reduce(b, PM_OP_MAX, x, 1), (const float[]){0, 1, 0, 0});
    expect_gradient(&t, pm_cast(b, x, PUMICE_FLOAT16), (const float[]){1, 1, 1, 1});
    expect_gradient(&t, pm_mul(b, x, pm_stop_gradient(b, x)), (const float[]){0, 4, 4, -1});
    pm_value positive = pm_with_left(b, PM_OP_LESS, 0, x);
    pm_value root = pm_select(b, positive, pm_unary(b, PM_OP_SQRT, x), x);
    expect_gradient(&t, root, (const float[]){1, 0.25f, 0.25f, 1});
    pm_value length = pm_unary(b, PM_OP_SQRT, pm_mul(b, x, x));
    expect_gradient(&t, length, (const float[]){0, 1, 1, -1});
    expect_gradient(&t, pm_differentiate_as(b, length, x), (const float[]){1, 1, 1, 1});
    pm_arena_release(&t.arena);
}

// y = sum(w[o][k] * x[o + k]), so dy/dx[s] is the sum of the w with o + k = s. Each w is in one.
static void a_variable_in_the_shape_of_a_window_keeps_its_second_gradient(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_builder *b = t.b;
    pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(3)), by_x, by_w;
    pm_value w = pm_variable(b, random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2, 2)));
    pm_value windows = pm_apply_view(b, x, &w->shape, &(pm_view){.step = {{1, 1}}});
    pm_differentiate(b, pm_mul(b, windows, w), NULL, &x, 1, &by_x);
    pm_differentiate(b, by_x, NULL, &w, 1, &by_w);
    assert_ok(&t, trial_expect(&t, by_w));
    assert_memory_equal(t.want.data, ((const float[]){1, 1, 1, 1}), 4 * sizeof(float));
    pm_arena_release(&t.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(the_cpu_agrees),
        cmocka_unit_test(windows_need_no_scatter_and_no_unfolding),
        cmocka_unit_test(corners_and_dead_branches),
        cmocka_unit_test(a_variable_in_the_shape_of_a_window_keeps_its_second_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
