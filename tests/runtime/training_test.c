// Training through the public API, with each allocation failing in turn.
#include "pumice/training.h"

#include <math.h>

#include "formats/onnx_writer.h"
#include "runtime/running.h"
#include "support/faulty_heap.h"
#include "support/scratch_folder.h"

// y = w * x, with the constant w as ones; or else y's gradient by w.
static pumice_status build(const pumice_allocator *allocator, bool gradient, pumice_model **model)
{
    pumice_builder *b;
    pumice_builder_options options = PUMICE_BUILDER_OPTIONS(.allocator = allocator);
    PM_TRY(pumice_builder_create(&options, &b, NULL));
    pumice_value x = vector_input(b, "x");
    pumice_value w = pumice_builder_constant(b, "w", PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1,
                                             (float[]){1, 1, 1, 1});
    pumice_value y = PUMICE_APPLY(b, "Mul", w, x);
    if (gradient)
        y = pumice_builder_gradient(b, PUMICE_APPLY(b, "Softplus", y), &w, 1, NULL);
    pumice_builder_output(b, "y", y);
    pumice_status status = pumice_builder_finish(b, model, NULL);
    pumice_builder_free(b);
    return status;
}

static pumice_status differentiate(const pumice_allocator *allocator, void *user)
{
    (void)user;
    pumice_model *model;
    running r = {.allocator = allocator, .inputs = {{0, 1, -1, 2}}};
    PM_TRY(build(allocator, true, &model));
    PM_TRY(run_model(&r, model));
    for (int i = 0; i < WIDTH; i++)
        assert_float_equal(r.output[i], r.inputs[0][i] / (1 + expf(-r.inputs[0][i])), 1e-6);
    return PUMICE_OK;
}

static void the_builder_gives_gradients(void **state)
{
    (void)state;
    fail_each_allocation(differentiate, NULL);
}

typedef struct lesson {
    pumice_device *device;
    pumice_model *model, *trained;
    pumice_trainer *trainer;
    pumice_tensor *x;
} lesson;

static void end_lesson(lesson *l)
{
    pumice_device_free(l->device);
    pumice_model_free(l->model);
    pumice_trainer_free(l->trainer);
    pumice_model_free(l->trained);
    pumice_tensor_free(l->x);
}

// The loss is the mean of w * x, so a step at the rate 4 takes x from w.
static pumice_status teach(lesson *l, const pumice_allocator *allocator, const char *path)
{
    float x[WIDTH] = {1, 2, 3, 4}, loss = 0;
    pumice_device_options device =
        PUMICE_DEVICE_OPTIONS(.id = "cpu", .allocator = allocator, .threads = 1);
    pumice_tensor_options lent = PUMICE_TENSOR_OPTIONS(.data = x, .allocator = allocator);
    PM_TRY(pumice_device_open(&device, &l->device, NULL));
    PM_TRY(build(allocator, false, &l->model));
    PM_TRY(pumice_trainer_create(l->device, l->model, NULL, &l->trainer, NULL));
    PM_TRY(pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1, &lent, &l->x, NULL));
    PM_TRY(pumice_trainer_step(l->trainer, (const pumice_tensor *[]){l->x}, 1, 4, &loss, NULL));
    assert_float_equal(loss, 2.5, 1e-6);
    assert_string_equal(pumice_trainer_weight_name(l->trainer, 0), "w");
    assert_null(pumice_trainer_weight(l->trainer, 1));
    PM_TRY(pumice_trainer_model(l->trainer, &l->trained, NULL));
    return pumice_model_save(l->trained, path, NULL);
}

static pumice_status train_and_save(const pumice_allocator *allocator, void *path)
{
    lesson l = {0};
    pumice_status status = teach(&l, allocator, path);
    end_lesson(&l);
    return status;
}

static void a_trained_model_is_saved(void **state)
{
    scratch_path path = scratch_folder_path(state, "trained.onnx");
    fail_each_allocation(train_and_save, path.text);
    pumice_model *model;
    running r = {.inputs = {{1, 1, 1, 1}}};
    assert_int_equal(pumice_model_load(path.text, NULL, &model, NULL), PUMICE_OK);
    assert_int_equal(run_model(&r, model), PUMICE_OK);
    assert_memory_equal(r.output, ((float[]){0, -1, -2, -3}), sizeof r.output);
}

// y = w * x + v, with w as ones and v as zeros.
static pumice_status build_line(const pumice_allocator *allocator, pumice_model **model)
{
    pumice_builder *b = start_builder(allocator);
    pumice_value x = vector_input(b, "x");
    pumice_value w = pumice_builder_constant(b, "w", PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1,
                                             (float[]){1, 1, 1, 1});
    pumice_value v =
        pumice_builder_constant(b, "v", PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1, (float[WIDTH]){0});
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "Add", PUMICE_APPLY(b, "Mul", w, x), v));
    return finish_builder(b, model, NULL);
}

// Replaces the model by one whose weight has taken Adam's first step, which moves each element by
// the rate, 1, against its gradient's sign. A step that fails is taken again.
static pumice_status train_round(lesson *l, const char *weight, pumice_status *step_status)
{
    pumice_trainer_options adam = PUMICE_TRAINER_OPTIONS(.weight_names = &weight, .weight_count = 1,
                                                         .optimiser = PUMICE_OPTIMISER_ADAM);
    PM_TRY(pumice_trainer_create(l->device, l->model, &adam, &l->trainer, NULL));
    const pumice_tensor *inputs[] = {l->x};
    pumice_status status = pumice_trainer_step(l->trainer, inputs, 1, 1, NULL, NULL);
    if (status) {
        *step_status = status;
        assert_false(pumice_trainer_step(l->trainer, inputs, 1, 1, NULL, NULL));
    }
    PM_TRY(pumice_trainer_model(l->trainer, &l->trained, NULL));
    pumice_trainer_free(l->trainer);
    pumice_model_free(l->model);
    *l = (lesson){l->device, l->trained, .x = l->x};
    return PUMICE_OK;
}

static pumice_status begin_rounds(lesson *l, const pumice_allocator *allocator)
{
    static float x[WIDTH] = {1, 2, -3, 4};
    pumice_device_options device =
        PUMICE_DEVICE_OPTIONS(.id = "cpu", .allocator = allocator, .threads = 1);
    pumice_tensor_options lent = PUMICE_TENSOR_OPTIONS(.data = x);
    PM_TRY(pumice_device_open(&device, &l->device, NULL));
    PM_TRY(build_line(allocator, &l->model));
    return pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1, &lent, &l->x, NULL);
}

static pumice_status train_each_weight(const pumice_allocator *allocator, void *user)
{
    (void)user;
    lesson l = {0};
    pumice_status step_status = PUMICE_OK, status = begin_rounds(&l, allocator);
    for (int round = 0; round < 2 && !status; round++)
        status = train_round(&l, round ? "v" : "w", &step_status);
    if (!status) {
        running r = {.inputs = {{1, 1, 1, 1}}};
        assert_gives(&r, run_model(&r, l.model), -1, -1, 1, -1);
        l.model = NULL;
    }
    end_lesson(&l);
    return status ? status : step_status;
}

static void a_step_that_fails_changes_nothing(void **state)
{
    (void)state;
    fail_each_allocation(train_each_weight, NULL);
}

static void training_in_rounds_holds_no_earlier_weights(void **state)
{
    (void)state;
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    lesson l = {0};
    assert_false(begin_rounds(&l, &allocator));
    size_t live[5];
    for (size_t round = 0; round < PM_COUNT(live); round++) {
        assert_false(train_round(&l, "w", &(pumice_status){0}));
        live[round] = heap.live;
    }
    assert_int_equal(live[PM_COUNT(live) - 1], live[1]);
    end_lesson(&l);
}

static void a_step_keeps_within_the_sessions_limits(void **state)
{
    (void)state;
    lesson l = {0};
    assert_false(begin_rounds(&l, NULL));
    pumice_session_options session = PUMICE_SESSION_OPTIONS(.max_operations = 4 * WIDTH);
    pumice_trainer_options options = PUMICE_TRAINER_OPTIONS(.session = &session);
    pumice_error error;
    assert_false(pumice_trainer_create(l.device, l.model, &options, &l.trainer, NULL));
    assert_int_equal(
        pumice_trainer_step(l.trainer, (const pumice_tensor *[]){l.x}, 1, 1, NULL, &error),
        PUMICE_LIMIT_EXCEEDED);
    assert_contains(error.message, "(Gradient)");
    end_lesson(&l);
}

// Outside a function it refers to nothing, so the attribute is absent.
static void a_training_mode_that_is_a_reference_trains_no_statistics(void **state)
{
    (void)state;
    messages = pm_arena_make(NULL);
    pm_bytes one = nest(9, LITERAL("\0\0\x80\x3f"));
    pm_bytes mode = NEST(5, text(1, "training_mode"), text(21, "mode"), number(20, 2));
    pm_bytes file =
        MODEL(input("x"), weight("w", PUMICE_FLOAT32, 1, one), weight("s", PUMICE_FLOAT32, 1, one),
              NEST(1, operation("BatchNormalization", "xwwss", "y"), mode), output("y"));
    pumice_model *model;
    pumice_trainer *trainer;
    pumice_device *device;
    pumice_device_options cpu = PUMICE_DEVICE_OPTIONS(.id = "cpu");
    assert_false(pumice_device_open(&cpu, &device, NULL));
    assert_false(pumice_model_load_memory(file.data, file.size, NULL, &model, NULL));
    assert_false(pumice_trainer_create(device, model, NULL, &trainer, NULL));
    assert_int_equal(pumice_trainer_weight_count(trainer), 1);
    pumice_trainer_free(trainer);
    pumice_model_free(model);
    pumice_device_free(device);
    pm_arena_release(&messages);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_builder_gives_gradients),
        cmocka_unit_test(a_step_keeps_within_the_sessions_limits),
        cmocka_unit_test(a_step_that_fails_changes_nothing),
        cmocka_unit_test(training_in_rounds_holds_no_earlier_weights),
        cmocka_unit_test(a_training_mode_that_is_a_reference_trains_no_statistics),
        cmocka_unit_test_setup_teardown(a_trained_model_is_saved, scratch_folder_make,
                                        scratch_folder_remove),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
