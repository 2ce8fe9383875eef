// Seeded random graphs whose values have several uses, as operands, indices and updates at once.
// They are all small whole numbers, so the results must equal the reference's.
#include "cpu/trial.h"

enum {
    STEPS = 12,
    LARGEST = 40, // of the terms of a sum, and of factors
};

static const pumice_type f32 = PUMICE_FLOAT32;

// Each value is float32, and can be broadcast to `shape`.
typedef struct tangle {
    trial *t;
    pm_shape shape;
    pm_value values[STEPS + 1];
    int count;
} tangle;

// Mostly the latest, which makes long runs of steps.
static pm_value any_value(tangle *g)
{
    return g->values[draw(g->t, 0, 1) ? g->count - 1 : draw(g->t, 0, g->count - 1)];
}

static pm_value any_whole_value(tangle *g)
{
    return pm_broadcast(g->t->b, any_value(g), &g->shape);
}

static pm_value any_index(tangle *g)
{
    pm_value x = any_whole_value(g);
    return pm_cast(g->t->b, x, draw(g->t, 0, 2) ? PUMICE_INT32 : PUMICE_INT64);
}

static pm_value small(trial *t, pm_value x)
{
    return pm_clamp(t->b, x, -LARGEST, LARGEST);
}

static pm_value new_leaf(trial *t, const pm_shape *shape)
{
    float *data = random_elements(t, f32, shape);
    for (int64_t i = 0; i < pm_shape_count(shape); i++)
        data[i] = rintf(data[i] * 3);
    return t->input_count == 0 || (t->input_count < MOST_INPUTS && draw(t, 0, 1))
               ? input_of(t, f32, shape, data)
               : pm_weights(t->b, &(pm_array){f32, *shape, data});
}

static pm_value any_operand(tangle *g)
{
    if (draw(g->t, 0, 2))
        return any_value(g);
    pm_shape shape = g->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = draw(g->t, 0, 1) ? shape.dims[d] : 1;
    return new_leaf(g->t, &shape);
}

static pm_value shifted(trial *t, pm_value x, int axis)
{
    pm_value padded = pm_pad(t->b, x, axis, 1, 1, (pm_scalar){.f = (double)draw(t, 0, 1)});
    return pm_slice(t->b, padded, axis, 2 * draw(t, 0, 1), pm_dim(x, axis));
}

// Three taps along the middle axis.
static pm_value windows_of(trial *t, pm_value x)
{
    pm_view view = {.offset = {0, -1}, .step = {{1}, {0, 1, 0, 1}, {0, 0, 1}}};
    return pm_apply_view(t->b, x, PM_SHAPE(pm_dim(x, 0), pm_dim(x, 1), pm_dim(x, 2), 3), &view);
}

static pm_value anchored_step(tangle *g, int axis)
{
    trial *t = g->t;
    pm_builder *b = t->b;
    pm_value x = small(t, any_whole_value(g));
    const int64_t columns = g->shape.dims[2];
    switch (draw(t, 0, 4)) {
    case 0:
        return pm_reduce(b, draw(t, 0, 1) ? PM_OP_ADD : PM_OP_MAX, x, (uint32_t)draw(t, 1, 7));
    case 1:
        return pm_scan(b, PM_OP_ADD, x, axis);
    case 2:
        return pm_cast(b, pm_sort(b, x, axis, draw(t, 0, 1), pm_dim(x, axis)), f32);
    case 3:
        x = windows_of(t, x);
        if (draw(t, 0, 1))
            x = pm_mul(b, x, new_leaf(t, PM_SHAPE(columns, 3)));
        return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, x, 1U << 3), 1U << 3);
    default:
        return columns > 64 ? x : pm_matmul(b, x, new_leaf(t, PM_SHAPE(columns, columns)));
    }
}

static pm_value next_step(tangle *g)
{
    static const pm_op ops[] = {PM_OP_ADD, PM_OP_SUB, PM_OP_MIN, PM_OP_MAX};
    static const pumice_type types[] = {PUMICE_INT32, PUMICE_INT64, PUMICE_UINT8, PUMICE_INT8,
                                        PUMICE_BOOL};
    trial *t = g->t;
    pm_builder *b = t->b;
    const int axis = (int)draw(t, 0, 2);
    const pm_op op = ops[draw(t, 0, 3)];
    pm_value x = any_value(g);
    switch (draw(t, 0, 11)) {
    case 0:
    case 1:
        return pm_with(b, op, x, (double)draw(t, -3, 9));
    case 2:
    case 3:
        return pm_binary(b, op, x, any_operand(g));
    case 4:
        return pm_with(b, PM_OP_MUL, x, draw(t, 0, 1) ? 2 : -1);
    case 5:
        x = small(t, x);
        return pm_mul(b, x, small(t, any_operand(g)));
    case 6:
        return pm_cast(b, pm_cast(b, x, types[draw(t, 0, PM_COUNT(types) - 1)]), f32);
    case 7:
        return shifted(t, x, axis);
    case 8:
        x = pm_broadcast(b, x, &g->shape);
        return pm_take_along(b, x, any_index(g), axis);
    case 9: {
        pm_value base = any_whole_value(g), index = any_index(g);
        pm_indexing along = {{0, 1, 2}};
        along.from[axis] = PM_BY_INDEX(0);
        const bool adds = draw(t, 0, 1);
        x = pm_broadcast(b, adds ? small(t, x) : x, &g->shape);
        return pm_scatter(b, adds ? PM_OP_ADD : PM_OP_MAX, base, x, &index, 1, &along);
    }
    default:
        return anchored_step(g, axis);
    }
}

static void shared_values_reach_all_their_uses(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        trial t;
        trial_begin(&t, seed);
        t.tolerance = 0;
        tangle g = {&t, {3, {1, 1, 1}}};
        for (int d = 0; d < 3; d++)
            g.shape.dims[d] = draw(&t, 1, d == 0 ? 3 : 20);
        if (seed % 40 == 0) // rows that take several blocks
            g.shape = *PM_SHAPE(1, 2, 8300);
        g.values[g.count++] = new_leaf(&t, &g.shape);
        for (int64_t steps = draw(&t, 2, STEPS); steps > 0; steps--) {
            pm_value next = next_step(&g);
            g.values[g.count++] = next;
        }
        trial_check(&t, pm_add(t.b, g.values[g.count - 1], any_value(&g)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_values_reach_all_their_uses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
