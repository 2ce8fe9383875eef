#include <unistd.h>

#include "base/element.h"
#include "formats/formats.h"
#include "onnx_writer.h"
#include "support/damage.h"
#include "support/faulty_heap.h"
#include "support/model_checks.h"
#include "support/scratch_folder.h"

static pumice_status load_bytes(pm_model *model, pm_bytes file, const pumice_allocator *allocator,
                                pumice_error *err)
{
    return pm_model_load(model, &(pm_model_source){.data = file.data, .bytes = file.size},
                         &(pumice_load_options){.allocator = allocator}, err);
}

static pm_model load(pm_bytes file)
{
    pm_model model;
    pumice_error err;
    if (load_bytes(&model, file, NULL, &err))
        fail_msg("%s", err.message);
    assert_true(model_is_well_formed(&model));
    return model;
}

static void assert_refused(pm_bytes file, pumice_status status, const char *cause)
{
    pm_model model;
    pumice_error err = {0};
    load_bytes(&model, file, NULL, &err);
    assert_contains(err.message, cause);
    assert_int_equal(err.status, status);
}

static pm_bytes function(const char *name, pm_bytes body)
{
    return NEST(25, text(1, name), names(4, "a"), names(5, "b"), body);
}

static pm_bytes sparse_weight(int64_t rows, const char *coordinates)
{
    pm_bytes values = NEST(1, number(1, 1), number(2, PUMICE_INT8), text(8, "s"), text(9, "\x07"));
    pm_bytes indices = NEST(2, number(1, 1), number(1, 2), number(2, 7), text(7, coordinates));
    return NEST(15, values, indices, number(3, rows), number(3, 3));
}

// Its nodes are out of order, and the If reads "r" only from two graphs further in.
static pm_bytes rich_model(void)
{
    pm_bytes shape = NEST(2, nest(1, text(2, "batch")), nest(1, number(1, 3)));
    pm_bytes type = nest(9, nest(1, nest(4, nest(1, NEST(1, number(1, PUMICE_INT8), shape)))));
    pm_bytes branch = JOIN(if_node("x", "i", output("r")), output("i"));
    pm_bytes ints = NEST(5, text(1, "k"), number(8, -1), text(8, "\x02\x03"));
    pm_bytes reference = NEST(5, text(1, "alpha"), number(20, 1), text(21, "slope"));
    pm_bytes slope = NEST(11, text(1, "slope"), LITERAL("\x15\x00\x00\x00\x3f"), number(20, 1));
    return JOIN(MODEL(if_node("x", "y", branch), NEST(1, operation("F", "c", "r"), ints),
                      node("Clip", "x_w", "c"), weight("w", 1, 1, text(9, "abcd")), input("w"),
                      NEST(11, text(1, "x"), nest(2, type)), output("y"),
                      sparse_weight(2, "\x01\x02")),
                NEST(14, text(1, "author"), text(2, "me")),
                function("F", JOIN(NEST(7, operation("Elu", "a", "b"), reference), slope,
                                   nest(9, number(2, 18)))));
}

static void names_order_and_functions_are_resolved(void **state)
{
    (void)state;
    pm_bytes file = rich_model();
    pm_model model = load(file);
    const pm_model_graph *graph = &model.graph;
    assert_string_equal(model.metadata[0].value, "me");

    assert_int_equal(graph->input_count, 1);
    const pm_declaration *x = &graph->inputs[0];
    assert_true(x->optional && x->container == PM_CONTAINER_SEQUENCE && x->info.rank == 2);
    assert_true(x->info.type == PUMICE_INT8 && x->info.shape[0] == -1 && x->info.shape[1] == 3);
    assert_string_equal(x->info.dim_names[0], "batch");
    assert_in_range((uintptr_t)graph->weights[0].array.data - (uintptr_t)file.data, 0, file.size);
    assert_memory_equal(graph->weights[1].array.data, "\0\0\0\0\0\x07", 6);

    const pm_model_node *clip = &graph->nodes[0], *call = &graph->nodes[1];
    assert_true(clip->index == 2 && clip->opset == 21 && clip->inputs[1] == PM_NO_VALUE);
    assert_memory_equal(call->attributes[0].ints, ((int64_t[]){-1, 2, 3}), 24);
    assert_int_equal(call->function->body.nodes[0].opset, 18);
    assert_string_equal(call->function->body.nodes[0].attributes[0].reference, "slope");
    assert_true(call->function->defaults[0].floats[0] == 0.5f);

    const pm_model_graph *outer = graph->nodes[2].attributes[0].graphs;
    const pm_model_graph *inner = outer->nodes[0].attributes[0].graphs;
    assert_int_equal(inner->outputs[0].value, inner->captures[0].value);
    assert_int_equal(inner->captures[0].outer, outer->captures[0].value);
    assert_int_equal(outer->captures[0].outer, call->outputs[0]);
    pm_model_release(&model);
}

static void typed_fields_hold_every_element_type(void **state)
{
    (void)state;
    const struct {
        pumice_type type;
        pm_bytes field, want;
    } cases[] = {
        {PUMICE_FLOAT32, text(4, "abcdefgh"), LITERAL("abcdefgh")},
        {PUMICE_FLOAT32, JOIN(LITERAL("%abcd"), text(4, "efgh")), LITERAL("abcdefgh")},
        {PUMICE_FLOAT64, text(10, "abcdefghijklmnop"), LITERAL("abcdefghijklmnop")},
        {PUMICE_FLOAT16, JOIN(number(5, 0x3c00), number(5, 1)), LITERAL("\0\x3c\x01\0")},
        {PUMICE_INT8, JOIN(number(5, -2), number(5, 3)), LITERAL("\xfe\x03")},
        {PUMICE_INT4, number(5, 0xf1), LITERAL("\xf1")},
        {PUMICE_UINT32, text(11, "\x01\x02"), LITERAL("\x01\0\0\0\x02\0\0\0")},
        {PUMICE_BOOL, text(9, "\x01\xff"), LITERAL("\x01\x01")},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pm_bytes tensor =
            JOIN(number(1, 2), number(2, cases[i].type), text(8, "t"), cases[i].field);
        pm_array array;
        const char *name;
        assert_int_equal(
            pm_read_tensor_proto(&messages, tensor.data, tensor.size, &array, &name, NULL), 0);
        assert_string_equal(name, "t");
        assert_memory_equal(array.data, cases[i].want.data, cases[i].want.size);
    }
}

static void a_bad_file_gets_a_message_that_names_the_cause(void **state)
{
    (void)state;
    pm_bytes whole = MODEL(input("x"), output("x"));
    const struct {
        pm_bytes file;
        const char *cause;
    } cases[] = {
        {{0}, "the file is empty"},
        {LITERAL("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "Git LFS pointer"},
        {LITERAL("\xef\xbb\xbf\r\n<!DOCTYPE html>"), "a web page"},
        {LITERAL("{\"error\": \"Entry not found\"}"), "JSON"},
        {LITERAL("PK\x03\x04\0\0"), "ZIP"},
        {LITERAL("\x1c\0\0\0TFL3"), "TensorFlow Lite"},
        {LITERAL("\xff\0\xfe\1"), "neither ONNX nor MNN"},
        {{whole.data, whole.size - 15}, "truncated"},
        {{whole.data, whole.size - 13}, "truncated"},
        {MODEL(node("Relu", "q", "y")), "node 0 \"\" (Relu): nothing defines the value \"q\""},
        {MODEL(output("q")), "output 0: nothing defines the value \"q\""},
        {MODEL(input("x"), node("Relu", "x", "x")), "\"x\" is defined twice"},
        {MODEL(node("Relu", "a", "b"), node("Relu", "b", "a")), "cycle"},
        {MODEL(input("x"), if_node("x", "y", output("y"))), "cycle"},
        {MODEL(weight("w", 1, 2, text(9, "abcd"))), "shape [2] needs 8 bytes, but has 4"},
        {MODEL(weight("w", 1, -2, text(9, ""))), "weight \"w\": the shape [-2] is negative"},
        {MODEL(weight("w", 1, 1LL << 40, number(1, 1LL << 40))), "too large"},
        {MODEL(sparse_weight(2, "\x01\x03")), "outside the shape [2, 3]"},
        {JOIN(whole, function("F", nest(7, operation("F", "a", "b")))), "\"F\" calls itself"},
        {JOIN(MODEL(input("x"), node("F", "xx", "y")),
              function("F", nest(7, operation("Relu", "a", "b")))),
         "more inputs"},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++)
        assert_refused(cases[i].file, PUMICE_INVALID_MODEL, cases[i].cause);
    assert_refused(MODEL(weight("w", 8, 1, text(6, "a"))), PUMICE_UNSUPPORTED, "strings");
}

static pm_bytes nested_graphs(int depth)
{
    pm_bytes graph = output("x");
    for (int level = 0; level < depth; level++)
        graph = JOIN(if_node("x", "y", graph), output("y"));
    return MODEL(input("x"), graph);
}

// Function k calls function k - 1 twice.
static pm_bytes doubling_functions(int depth)
{
    pm_bytes file = MODEL(input("x"), node(pm_arena_printf(&messages, "%d", depth), "x", "y"));
    for (int k = 1; k <= depth; k++) {
        const char *callee = pm_arena_printf(&messages, "%d", k - 1);
        pm_bytes body =
            JOIN(nest(7, operation(callee, "a", "t")), nest(7, operation(callee, "t", "b")));
        file = JOIN(file, function(pm_arena_printf(&messages, "%d", k), body));
    }
    return file;
}

static void limits_are_enforced(void **state)
{
    (void)state;
    pm_model model = load(nested_graphs(PM_MAX_NESTING));
    pm_model_release(&model);
    assert_refused(nested_graphs(PM_MAX_NESTING + 1), PUMICE_LIMIT_EXCEEDED, "nested graphs");
    assert_refused(doubling_functions(PM_MAX_NESTING + 1), PUMICE_LIMIT_EXCEEDED, "nested graphs");
    assert_refused(doubling_functions(30), PUMICE_LIMIT_EXCEEDED, "nodes");
    assert_refused(MODEL(weight("w", 1, 1, text(1, "aaaaaaaaaaaa"))), PUMICE_LIMIT_EXCEEDED,
                   "13 dimensions are past the limit of 12");
    assert_refused(MODEL(sparse_weight(1 << 30, "\x01\x02")), PUMICE_LIMIT_EXCEEDED, "expand");
}

static void the_nodes_of_all_graphs_are_counted_before_any_is_read(void **state)
{
    (void)state;
    pm_bytes branch = JOIN(node("Neg", "x", "a"), node("Neg", "a", "b"), output("b"));
    pm_bytes file = JOIN(MODEL(input("x"), if_node("x", "y", branch), node("F", "y", "z")),
                         function("F", nest(7, operation("Relu", "a", "b"))));
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    pm_model_source source = {.data = file.data, .bytes = file.size};
    pumice_load_options options = {.allocator = &allocator, .max_nodes = 4};
    pm_model model;
    assert_int_equal(pm_model_load(&model, &source, &options, NULL), PUMICE_LIMIT_EXCEEDED);
    assert_int_equal(heap.allocations, 0);
    options.max_nodes = 5;
    assert_int_equal(pm_model_load(&model, &source, &options, NULL), PUMICE_OK);
    pm_model_release(&model);
}

static size_t memory_for_reversed_chain(int length)
{
    pm_bytes *nodes = PM_NEW(&messages, pm_bytes, (size_t)length + 1);
    nodes[length] = END_OF_PARTS;
    for (int k = 0; k < length; k++)
        nodes[length - 1 - k] =
            NEST(1, text(1, pm_arena_printf(&messages, "%d", k)),
                 text(2, pm_arena_printf(&messages, "%d", k + 1)), text(4, "Abs"));
    pm_bytes file = MODEL(input("0"), join(nodes));
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    pm_model model;
    assert_int_equal(load_bytes(&model, file, &allocator, NULL), 0);
    assert_true(model_is_well_formed(&model));
    pm_model_release(&model);
    return heap.bytes;
}

static void a_long_chain_needs_no_deep_stack_and_linear_memory(void **state)
{
    (void)state;
    assert_true(memory_for_reversed_chain(100000) < 12 * memory_for_reversed_chain(10000));
}

static void damage_and_lack_of_memory_are_survived(void **state)
{
    (void)state;
    pm_bytes file = rich_model();
    load_despite_damage(file.data, file.size, 20000);
}

static void put(void **state, const char *name, pm_bytes content)
{
    scratch_path path = scratch_folder_path(state, name);
    assert_int_equal(pm_write_file(path.text, content.data, content.size, NULL), PUMICE_OK);
}

static pm_bytes external_weight(const char *name, const char *location, const char *offset)
{
    pm_bytes where = JOIN(NEST(13, text(1, "location"), text(2, location)),
                          NEST(13, text(1, "offset"), text(2, offset)), number(14, 1));
    return weight(name, PUMICE_UINT8, 4, where);
}

static pm_bytes external_model(const char *location, const char *offset)
{
    return MODEL(external_weight("w", location, offset));
}

static pumice_status load_external(const pumice_allocator *allocator, void *path)
{
    pm_model model;
    PM_TRY(pm_model_load(&model, &(pm_model_source){path},
                         &(pumice_load_options){.allocator = allocator}, NULL));
    assert_memory_equal(model.graph.weights[0].array.data, "bcde", 4);
    pm_model_release(&model);
    return PUMICE_OK;
}

static void external_data_stays_within_the_folder(void **state)
{
    pm_make_folders(scratch_folder_path(state, "model/sub").text, NULL);
    put(state, "model/sub/data", LITERAL("abcde"));
    put(state, "model/pointer", LITERAL("version https://git-lfs.github.com/spec/v1"));
    put(state, "model-secret", LITERAL("abcde"));
    assert_int_equal(symlink("../model-secret", scratch_folder_path(state, "model/link").text), 0);
    scratch_path path = scratch_folder_path(state, "model/model.onnx");
    scratch_path secret = scratch_folder_path(state, "model-secret");
    put(state, "model/model.onnx", external_model("sub/data", "1"));
    fail_each_allocation(load_external, path.text);

    const char *cases[][3] = {
        {"../model-secret", "1", "outside"},
        {secret.text, "1", "outside"},
        {"sub\\..\\..\\model-secret", "1", "outside"},
        {"C:\\model-secret", "1", "outside"},
        {"link", "1", "outside"},
        {"missing", "1", "missing\": No such file"},
        {"sub/data", "2", "cut short"},
        {"sub/data", "-1", "no size"},
        {"pointer", "500", "Git LFS"},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        put(state, "model/model.onnx", external_model(cases[i][0], cases[i][1]));
        pm_model model;
        pumice_error err = {0};
        pm_model_load(&model, &(pm_model_source){path.text}, &(pumice_load_options){0}, &err);
        assert_contains(err.message, cases[i][2]);
    }
    assert_refused(external_model("data", "1"), PUMICE_INVALID_ARGUMENT, "no folder");
}

static void link_to(void **state, const char *target, const char *name)
{
    scratch_path path = scratch_folder_path(state, name);
    unlink(path.text);
    assert_int_equal(symlink(scratch_folder_path(state, target).text, path.text), 0);
}

#define SNAPSHOT "le modèle/hub/models--a--b/snapshots/main/onnx"
#define OWN_BLOBS "le modèle/hub/models--a--b/blobs/"
#define SHARED_BLOBS "le modèle/hub/blobs/"
#define HASH "0123456789abcdef0123456789abcdef012345"

// As huggingface_hub lays it out, where either file may have moved on to the shared store.
static void a_cache_of_symbolic_links_works(void **state)
{
    static const struct {
        const char *model, *data;
        pumice_status status;
    } cases[] = {
        {"elsewhere/1", "elsewhere/2", PUMICE_OK},
        {OWN_BLOBS "aa" HASH, OWN_BLOBS "bb" HASH, PUMICE_OK},
        {OWN_BLOBS "aa" HASH, SHARED_BLOBS "bb/bb" HASH, PUMICE_OK},
        {SHARED_BLOBS "aa/aa" HASH, OWN_BLOBS "bb" HASH, PUMICE_OK},
        {SHARED_BLOBS "aa/aa" HASH, SHARED_BLOBS "bb/bb" HASH, PUMICE_OK},
        {OWN_BLOBS "aa" HASH, SHARED_BLOBS "bb/token", PUMICE_INVALID_MODEL},
        {OWN_BLOBS "aa" HASH, "elsewhere/bb" HASH, PUMICE_INVALID_MODEL},
        {OWN_BLOBS "aa" HASH, "elsewhere/blobs/bb" HASH, PUMICE_INVALID_MODEL},
    };
    const char *folders[] = {SNAPSHOT, OWN_BLOBS, SHARED_BLOBS "aa", SHARED_BLOBS "bb",
                             "elsewhere/blobs"};
    for (size_t i = 0; i < PM_COUNT(folders); i++)
        pm_make_folders(scratch_folder_path(state, folders[i]).text, NULL);
    scratch_path path = scratch_folder_path(state, SNAPSHOT "/model.onnx");
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        put(state, cases[i].model, external_model("données 1", "1"));
        put(state, cases[i].data, LITERAL("abcde"));
        link_to(state, cases[i].model, SNAPSHOT "/model.onnx");
        link_to(state, cases[i].data, SNAPSHOT "/données 1");
        assert_int_equal(load_external(NULL, path.text), cases[i].status);
    }
}

static void a_file_of_weights_is_mapped_once_however_it_is_spelled(void **state)
{
    put(state, "data", LITERAL("abcde"));
    put(state, "twice.onnx",
        MODEL(external_weight("v", "data", "0"), external_weight("w", ".//data", "1")));
    scratch_path path = scratch_folder_path(state, "twice.onnx");
    pm_model model;
    assert_int_equal(
        pm_model_load(&model, &(pm_model_source){path.text}, &(pumice_load_options){0}, NULL), 0);
    assert_int_equal(model.files.count, 2);
    pm_model_release(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_order_and_functions_are_resolved),
        cmocka_unit_test(typed_fields_hold_every_element_type),
        cmocka_unit_test(a_bad_file_gets_a_message_that_names_the_cause),
        cmocka_unit_test(limits_are_enforced),
        cmocka_unit_test(the_nodes_of_all_graphs_are_counted_before_any_is_read),
        cmocka_unit_test(a_long_chain_needs_no_deep_stack_and_linear_memory),
        cmocka_unit_test(damage_and_lack_of_memory_are_survived),
        cmocka_unit_test(external_data_stays_within_the_folder),
        cmocka_unit_test(a_cache_of_symbolic_links_works),
        cmocka_unit_test(a_file_of_weights_is_mapped_once_however_it_is_spelled),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, scratch_folder_make, scratch_folder_remove);
    pm_arena_release(&messages);
    return failures;
}
