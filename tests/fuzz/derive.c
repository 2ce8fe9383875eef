// What is made from a model: its gradient, a step of training, a front for frames, and a saved
// file.
#include "pumice/frames.h"
#include "pumice/training.h"
#include "running.h"
#include "scratch.h"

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

static void feed_frames(const fuzzed *original, size_t choice)
{
    pumice_frame_options options = PUMICE_FRAME_OPTIONS(.format = (pumice_pixels)(choice % 7),
                                                        .filter = (pumice_filter)(choice % 3));
    pumice_tensor_options little = PUMICE_TENSOR_OPTIONS(.allocator = &little_heap);
    pumice_model *model;
    if (pumice_model_with_frames(original->model, &options, &model, NULL))
        return;
    fuzzed f = *original;
    f.options.cancelled_user = &f;
    if (!pumice_tensor_create(PUMICE_UINT8, (int64_t[]){6, 12}, 2, &little, &f.inputs[0], NULL))
        fuzzed_run(&f, model);
    pumice_tensor_free(f.inputs[0]);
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
        feed_frames(&f, size);
        save(&f);
    }
    fuzzed_close(&f);
    return 0;
}
