// Loading from a descriptor, with weights that the application finds.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "formats/onnx_writer.h"
#include "runtime/running.h"
#include "support/faulty_heap.h"
#include "support/scratch_folder.h"

enum {
    OFFSET = 5, // of the model in its archive
};

typedef struct archive {
    int descriptor;
    uint64_t bytes; // of the model
    int questions;
    running r;
} archive;

static pm_bytes external(const char *name, const char *location)
{
    pm_bytes where = NEST(13, text(1, "location"), text(2, location));
    return weight(name, PUMICE_FLOAT32, WIDTH, JOIN(where, number(14, 1)));
}

// y = x * w + w
static archive open_archive(void **state, const char *location, pm_bytes trailer)
{
    pm_bytes model = MODEL(input("x"), external("w", location), external("v", location),
                           node("Mul", "xw", "p"), node("Add", "pv", "y"), output("y"));
    pm_bytes file = JOIN(LITERAL("PK..."), model, trailer);
    scratch_path path = scratch_folder_path(state, "archive");
    assert_int_equal(pm_write_file(path.text, file.data, file.size, NULL), PUMICE_OK);
    return (archive){open(path.text, O_RDONLY), trailer.size ? model.size : 0,
                     .r.inputs = {{1, 1, 2, 2}}};
}

static pumice_status find_weights(void *user, const char *name, const void **data, size_t *bytes,
                                  pumice_error *error)
{
    static const float weights[WIDTH] = {1, 2, 3, 4};
    ((archive *)user)->questions++;
    *data = weights;
    *bytes = strcmp(name, "short") == 0 ? 8 : sizeof weights;
    (void)snprintf(error->message, sizeof error->message, "no such asset");
    return strcmp(name, "lost") == 0 ? PUMICE_IO_ERROR : PUMICE_OK;
}

// The descriptor that the library gets is closed before the model runs.
static pumice_status load_and_run(const pumice_allocator *allocator, void *user)
{
    archive *a = user;
    a->r.allocator = allocator;
    pumice_load_options options =
        PUMICE_LOAD_OPTIONS(.allocator = allocator, .find_weights = find_weights,
                            .weights_user = a);
    pumice_model *model;
    int copy = dup(a->descriptor);
    pumice_status status =
        pumice_model_load_descriptor(copy, OFFSET, a->bytes, &options, &model, &a->r.error);
    close(copy);
    return status ? status : run_model(&a->r, model);
}

static void a_model_loads_from_within_a_file(void **state)
{
    const pm_bytes trailers[] = {LITERAL(""), LITERAL("the next member")};
    for (size_t i = 0; i < PM_COUNT(trailers); i++) {
        archive a = open_archive(state, "assets/w.bin", trailers[i]);
        assert_gives(&a.r, load_and_run(NULL, &a), 2, 4, 9, 12);
        assert_int_equal(a.questions, 1);
        close(a.descriptor);
    }
}

static void any_allocation_may_fail(void **state)
{
    archive a = open_archive(state, "w", LITERAL(""));
    fail_each_allocation(load_and_run, &a);
    close(a.descriptor);
}

static void failures_name_their_cause(void **state)
{
    static const struct {
        const char *location;
        uint64_t bytes;
        const char *message;
        pumice_status status;
        int questions;
    } cases[] = {
        {"lost", 0, "finding \"lost\": no such asset", PUMICE_IO_ERROR, 1},
        {"short", 0, "which has 8 bytes", PUMICE_INVALID_MODEL, 1},
        {"../w", 0, "outside the model's folder", PUMICE_INVALID_MODEL, 0},
        {"w", UINT64_MAX, "at offset 5 lie outside a file of", PUMICE_INVALID_ARGUMENT, 0},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        archive a = open_archive(state, cases[i].location, LITERAL(""));
        a.bytes = cases[i].bytes;
        assert_int_equal(load_and_run(NULL, &a), cases[i].status);
        assert_contains(a.r.error.message, cases[i].message);
        assert_int_equal(a.questions, cases[i].questions);
        close(a.descriptor);
    }
    assert_int_equal(load_and_run(NULL, &(archive){.descriptor = -1}), PUMICE_IO_ERROR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_loads_from_within_a_file),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(failures_name_their_cause),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, scratch_folder_make, scratch_folder_remove);
    pm_arena_release(&messages);
    return failures;
}
