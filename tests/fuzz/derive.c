// What is made from a model: its gradient, a step of training, a front for frames, and a saved
// file.
#include "base/hash.h"
#include "pumice/frames.h"
#include "pumice/training.h"
#include "running.h"
#include "scratch.h"
#include "support/testing.h"

static void differentiate(fuzzed *f)
{
    pumice_builder_options options = PUMICE_BUILDER_OPTIONS(.allocator = &little_heap);
    pumice_builder *b;
    if (pumice_builder_create(&options, &b, NULL))
        return;
    pumice_value y = pumice_builder_call(b, f->model, NULL, 0, NULL, NULL);
    pumice_value xs[MOST_TENSORS], gradients[MOST_TENSORS] = {0};
    size_t count = 0;
    for (size_t i = 0; i < f->input_count; i++) {
        const pumice_value_info *input = pumice_model_input(f->model, i);
        if (input->type == PUMICE_FLOAT32)
            xs[count++] = pumice_builder_find(b, input->name);
    }
    pumice_builder_gradient(b, y, xs, count, gradients);
    for (size_t i = 0; i < count; i++)
        pumice_builder_output(b, NULL, gradients[i]);
    pumice_model *model;
    if (!pumice_builder_finish(b, &model, NULL))
        fuzzed_run(f, model);
    pumice_model_free(model);
    pumice_builder_free(b);
}

static void train(fuzzed *f, size_t choice)
{
    pumice_trainer_options options =
        PUMICE_TRAINER_OPTIONS(.session = &f->options, .optimiser = (pumice_optimiser)(choice % 2),
                               .batch_statistics = choice / 2 % 2);
    pumice_trainer *trainer;
    pumice_model *trained = NULL;
    if (!pumice_trainer_create(f->device, f->model, &options, &trainer, NULL) &&
        !pumice_trainer_step(trainer, (const pumice_tensor *const *)f->inputs, f->input_count, 0.1F,
                             NULL, NULL))
        pumice_trainer_model(trainer, &trained, NULL);
    pumice_model_free(trained);
    pumice_trainer_free(trainer);
}

// Mostly the default of 0, and now and then out of range.
static int32_t setting(uint64_t *random, int32_t most)
{
    uint32_t dice = random_bits(random) % 64;
    return dice < 32    ? 0
           : dice == 32 ? INT32_MAX
                        : (int32_t)random_between(random, -(dice == 33), most);
}

static void feed_frames(const fuzzed *original, uint64_t random)
{
    pumice_frame_options options = PUMICE_FRAME_OPTIONS(.input = NULL);
    options.format = (pumice_pixels)setting(&random, PUMICE_PIXELS_NV21);
    options.yuv = (pumice_yuv)setting(&random, PUMICE_YUV_BT709_LIMITED);
    options.filter = (pumice_filter)setting(&random, PUMICE_FILTER_ANTIALIAS);
    options.warp = (pumice_warp)setting(&random, PUMICE_WARP_EDGE);
    for (size_t i = 0; i < PM_COUNT(options.region); i++)
        options.region[i] = setting(&random, 5);
    pumice_model *model;
    if (original->input_count == MOST_TENSORS ||
        pumice_model_with_frames(original->model, &options, &model, NULL))
        return;

    fuzzed f = *original;
    f.options.cancelled_user = &f;
    int64_t frame[] = {6 + setting(&random, 3) % 4, 12 + setting(&random, 3) % 4};
    pumice_tensor **matrix = &f.inputs[f.input_count];
    pumice_tensor_create(PUMICE_UINT8, frame, 2, NULL, &f.inputs[0], NULL);
    pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){2, 3}, 2, NULL, matrix, NULL);
    for (size_t i = 0; i < 6; i++) // any bits: huge, infinite and NaN too
        ((uint32_t *)pumice_tensor_data(*matrix))[i] = random_bits(&random);
    f.input_count = pumice_model_input_count(model);
    fuzzed_run(&f, model);
    pumice_tensor_free(f.inputs[0]);
    pumice_tensor_free(*matrix);
    pumice_model_free(model);
}

// Whatever can be saved must load again.
static void save(const fuzzed *f)
{
    scratch_path path = scratch_file("saved.onnx");
    pumice_model *again;
    if (pumice_model_save(f->model, path.text, NULL))
        return;
    if (pumice_model_load(path.text, NULL, &again, NULL) ||
        pumice_model_input_count(again) != f->input_count)
        abort();
    pumice_model_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzzed f;
    if (fuzzed_open(&f, data, size)) {
        differentiate(&f);
        train(&f, size);
        feed_frames(&f, pm_hash((pm_key){0}, data, size).low);
        save(&f);
    }
    fuzzed_close(&f);
    return 0;
}
