// Eight threads on one device and one model. A build with ThreadSanitizer looks for races here.
#include <pthread.h>

#include "pumice/diagnostics.h"
#include "runtime/running.h"

enum {
    THREADS = 8,
    LIVES = 3,
    RUNS = 6,
    DEPTH = 96,
    FIRST_ROWS = 40,
    MOST_ELEMENTS = (FIRST_ROWS + RUNS) * DEPTH,
};

typedef struct worker {
    pumice_device *device;
    pumice_model *model;
    int number;
    float x[MOST_ELEMENTS];
    float y[RUNS][MOST_ELEMENTS];
    pumice_error error;
} worker;

// y = Softmax(x @ w), for any number of rows.
static pumice_model *scores(void)
{
    static float w[DEPTH * DEPTH];
    uint64_t random = 1;
    for (size_t i = 0; i < PM_COUNT(w); i++)
        w[i] = (float)random_between(&random, -99, 99) / 700;
    pumice_builder *b = start_builder(NULL);
    pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, (int64_t[]){-1, DEPTH}, 2);
    pumice_value weights =
        pumice_builder_constant(b, "w", PUMICE_FLOAT32, (int64_t[]){DEPTH, DEPTH}, 2, w);
    pumice_builder_output(b, "y",
                          PUMICE_APPLY(b, "Softmax", PUMICE_APPLY(b, "MatMul", x, weights)));
    pumice_model *model;
    assert_int_equal(finish_builder(b, &model, NULL), PUMICE_OK);
    return model;
}

// The rows grow steadily, which makes a GPU's session plan ahead. The threads take turns at
// running in the background and at keeping the result on the device.
static pumice_status run_once(worker *w, pumice_session *session, int run)
{
    int turn = w->number + run;
    int64_t shape[] = {FIRST_ROWS + run, DEPTH};
    pumice_tensor_options lent = PUMICE_TENSOR_OPTIONS(.data = w->x);
    pumice_tensor_options kept = PUMICE_TENSOR_OPTIONS(.device = w->number % 2 ? w->device : NULL);
    pumice_tensor *x = NULL, *y = NULL;
    pumice_error *err = &w->error;
    pumice_status status = pumice_tensor_create(PUMICE_FLOAT32, shape, 2, &lent, &x, err);
    const pumice_tensor *inputs[] = {x};
    if (!status)
        status = pumice_tensor_create(PUMICE_FLOAT32, shape, 2, &kept, &y, err);
    if (!status && turn % 3)
        status = pumice_session_run(session, inputs, 1, &y, 1, err);
    else if (!status && !(status = pumice_session_start(session, inputs, 1, &y, 1, err)))
        status = pumice_session_wait(session, err);
    if (!status)
        status = pumice_tensor_read(y, w->y[run], pumice_tensor_bytes(y), err);
    pumice_tensor_free(x);
    pumice_tensor_free(y);
    return status;
}

static void *work(void *user)
{
    worker *w = user;
    pumice_status status = PUMICE_OK;
    for (int life = 0; life < LIVES && !status; life++) {
        pumice_session *session;
        status = pumice_session_create(w->device, w->model, NULL, &session, &w->error);
        for (int run = 0; run < RUNS && !status; run++) {
            status = run_once(w, session, run);
            if (run == w->number && life == 1)
                pumice_session_trim(session);
            (void)pumice_device_counters(w->device);
        }
        pumice_session_free(session);
    }
    return NULL;
}

static void eight_threads_get_the_bits_that_one_gets(void **state)
{
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.id = *state, .cache_directory = "", .threads = 3);
    static worker workers[THREADS], alone;
    alone = (worker){.model = NULL};
    if (pumice_device_open(&options, &alone.device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    alone.model = scores();
    for (size_t i = 0; i < MOST_ELEMENTS; i++)
        alone.x[i] = (float)(i % 23) / 7;

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = alone;
        workers[i].number = i;
        assert_false(pthread_create(&threads[i], NULL, work, &workers[i]));
    }
    for (int i = 0; i < THREADS; i++)
        assert_false(pthread_join(threads[i], NULL));
    work(&alone);
    pumice_model_free(alone.model);
    pumice_device_free(alone.device);

    assert_string_equal(alone.error.message, "");
    assert_true(alone.y[RUNS - 1][MOST_ELEMENTS - DEPTH - 1] > 0);
    for (int i = 0; i < THREADS; i++) {
        assert_string_equal(workers[i].error.message, "");
        assert_memory_equal(workers[i].y, alone.y, sizeof alone.y);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(eight_threads_get_the_bits_that_one_gets, "cpu"),
        cmocka_unit_test_prestate(eight_threads_get_the_bits_that_one_gets, "vulkan"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
