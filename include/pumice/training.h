/* Gradients, training on a device, and saving the result. The conventions are those of pumice.h. */
#ifndef PUMICE_TRAINING_H
#define PUMICE_TRAINING_H

#include "builder.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Adds the gradient of the sum of `y`'s elements by each of `xs`, which may be inputs, constants
 *  or any other float values. As in ONNX's Gradient operator they count as independent: no gradient
 *  passes through one of them to another.
 *
 *  Returns the first gradient, and stores all `count` in `gradients` unless that is NULL. */
PUMICE_API pumice_value pumice_builder_gradient(pumice_builder *builder, pumice_value y,
                                                const pumice_value *xs, size_t count,
                                                pumice_value *gradients);

/** A model's weights and an optimiser's state, in a device's memory. One thread at a time may use
 *  it. */
typedef struct pumice_trainer pumice_trainer;

/** Each is a mean over its elements. */
typedef enum pumice_loss {
    PUMICE_LOSS_OUTPUT = 0, /**< The model computes its own loss. */
    /** Of scores [batch, classes, ...] and int64 targets [batch, ...]. A target of -100 is left
     *  out. */
    PUMICE_LOSS_CROSS_ENTROPY = 1,
    PUMICE_LOSS_SQUARED_ERROR = 2, /**< The targets have the output's type and shape. */
} pumice_loss;

typedef enum pumice_optimiser {
    PUMICE_OPTIMISER_SGD = 0,
    PUMICE_OPTIMISER_ADAM = 1,
} pumice_optimiser;

typedef struct pumice_trainer_options {
    size_t size; /**< Set by PUMICE_TRAINER_OPTIONS. */
    /** The value that the loss is taken of: any of the main graph's. Default: the first output. */
    const char *output_name;
    /** The initializers to train. Default: the float ones with at least one axis that the loss
     *  depends on, but not those that serve as statistics, bounds, divisors or sizes. */
    const char *const *weight_names;
    size_t weight_count;
    const pumice_session_options *session; /**< Precision, tuning and so on; no output names. */
    pumice_loss loss;
    pumice_optimiser optimiser;
    float momentum;     /**< SGD's, or Adam's beta 1. Default: none for SGD, 0.9 for Adam. */
    float square_decay; /**< Adam's beta 2. Default: 0.999. */
    float epsilon;      /**< Adam's. Default: 1e-8. */
    float weight_decay; /**< This much of each weight is added to its gradient. */
    /** Not zero: every batch norm of the main graph uses each batch's statistics, and updates its
     *  running ones. Default: only those that the model has in training mode. */
    uint32_t batch_statistics;
    uint32_t reserved; /**< Zero. */
} pumice_trainer_options;

#define PUMICE_TRAINER_OPTIONS(...)                         \
    {                                                       \
        .size = sizeof(pumice_trainer_options), __VA_ARGS__ \
    }

/** A NULL `device` opens one with the default options. The trainer keeps both alive, and never
 *  changes the model. */
PUMICE_API pumice_status pumice_trainer_create(pumice_device *device, pumice_model *model,
                                               const pumice_trainer_options *options,
                                               pumice_trainer **out, pumice_error *error);
PUMICE_API void pumice_trainer_free(pumice_trainer *trainer);

/** Takes one step at this learning rate, and waits. `inputs` are the model's, and then the targets
 *  if the loss has any. `*loss`, unless it is NULL, receives the loss from before the step.
 *
 *  The first step compiles kernels that are specialised to its shapes. A step that fails changes
 *  nothing. */
PUMICE_API pumice_status pumice_trainer_step(pumice_trainer *trainer,
                                             const pumice_tensor *const *inputs, size_t input_count,
                                             float rate, float *loss, pumice_error *error);

/** The initializers that training changes: the trained ones, then the running statistics. The
 *  accessors give NULL when `index` is out of range. A tensor lasts until the next step, and is
 *  float32 where the model has a narrower type. */
PUMICE_API size_t pumice_trainer_weight_count(const pumice_trainer *trainer);
PUMICE_API const char *pumice_trainer_weight_name(const pumice_trainer *trainer, size_t index);
PUMICE_API const pumice_tensor *pumice_trainer_weight(const pumice_trainer *trainer, size_t index);

/** The model that the trainer was given, with a copy of the weights as they are now. */
PUMICE_API pumice_status pumice_trainer_model(const pumice_trainer *trainer, pumice_model **out,
                                              pumice_error *error);

/** Writes a model as one ONNX file of less than 2 GiB, whole or not at all. Each domain's nodes
 *  must be of one opset, and none may be particular to MNN. */
PUMICE_API pumice_status pumice_model_save(const pumice_model *model, const char *path,
                                           pumice_error *error);

#ifdef __cplusplus
}
#endif

#endif
