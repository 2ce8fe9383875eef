// Planning ahead on several threads, while memory runs out.
#include "formats/onnx_writer.h"
#include "pumice/diagnostics.h"
#include "support/faulty_heap.h"

enum {
    SHORTEST = 20,
    RUNS = 5,
    THREADS = 3,
};

// y = x * x + its length.
static pm_bytes growing(void)
{
    return MODEL(input("x"), node("Size", "x", "s"), node("CastLike", "sx", "n"),
                 node("Mul", "xx", "m"), node("Add", "mn", "y"), output("y"));
}

static pumice_status run_length(pumice_session *session, int64_t length)
{
    float x[SHORTEST + RUNS], y[SHORTEST + RUNS];
    for (int64_t i = 0; i < length; i++)
        x[i] = (float)i;
    pumice_tensor *in, *out;
    pumice_tensor_options around = PUMICE_TENSOR_OPTIONS(.data = x);
    assert_int_equal(pumice_tensor_create(PUMICE_FLOAT32, &length, 1, &around, &in, NULL),
                     PUMICE_OK);
    around.data = y;
    assert_int_equal(pumice_tensor_create(PUMICE_FLOAT32, &length, 1, &around, &out, NULL),
                     PUMICE_OK);
    pumice_status status =
        pumice_session_run(session, (const pumice_tensor *[]){in}, 1, &out, 1, NULL);
    for (int64_t i = 0; status == PUMICE_OK && i < length; i++)
        assert_true(y[i] == (float)(i * i + length));
    pumice_tensor_free(in);
    pumice_tensor_free(out);
    return status;
}

// Which thread meets the failure is chance. Gives whether one did.
static bool live_once(pumice_device *device, pumice_model *model, faulty_heap *heap, size_t failing)
{
    pumice_session *session;
    assert_int_equal(pumice_session_create(device, model, NULL, &session, NULL), PUMICE_OK);
    for (int64_t run = 0; run < RUNS; run++) {
        bool plans_ahead = run == 2;
        uint64_t plans = pumice_device_counters(device).plans_made;
        heap->failed = heap->failed && run > 2;
        heap->fail_at = plans_ahead ? heap->allocations + failing : SIZE_MAX;
        pumice_status status = run_length(session, SHORTEST + run);
        assert_true(status == PUMICE_OK ||
                    (plans_ahead && heap->failed && status == PUMICE_OUT_OF_MEMORY));
        if (plans_ahead && !heap->failed)
            assert_int_equal(pumice_device_counters(device).plans_made, plans + 4);
    }
    pumice_session_free(session);
    return heap->failed;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.id = "vulkan", .allocator = &allocator, .cache_directory = "",
                              .threads = THREADS);
    pumice_device *device;
    if (pumice_device_open(&options, &device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    pm_bytes file = growing();
    pumice_model *model;
    assert_int_equal(pumice_model_load_memory(file.data, file.size, NULL, &model, NULL), PUMICE_OK);

    size_t failing = 0;
    while (live_once(device, model, &heap, failing))
        failing++;
    assert_true(failing > THREADS);
    pumice_model_free(model);
    pumice_device_free(device);
    assert_int_equal(heap.live, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pm_arena_release(&messages);
    return failures;
}
