/* Makes a model in code, from ONNX's operators and from other models.
 *
 *     pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, (int64_t[]){-1, 3}, 2);
 *     pumice_builder_output(b, "y", PUMICE_APPLY(b, "Mul", x, PUMICE_APPLY(b, "Sigmoid", x)));
 *     status = pumice_builder_finish(b, &model, &error);
 *
 * A builder keeps its first failure and ignores later calls, so only the last needs a check. It
 * copies all that it is given. As with a file, unknown operators are reported when a session is
 * created, and shapes that do not fit when it runs.
 */
#ifndef PUMICE_BUILDER_H
#define PUMICE_BUILDER_H

#include "pumice.h"

#ifdef __cplusplus
extern "C" {
#endif

/** One thread at a time may use it. */
typedef struct pumice_builder pumice_builder;

/** A value of one builder's graph. Zero is none: an optional input that is left out, and what
 *  every call gives after a failure. */
typedef int32_t pumice_value;

/** A view of dense, row-major elements. */
typedef struct pumice_array {
    const void *data;
    const int64_t *shape;
    int32_t rank;
    pumice_type type;
} pumice_array;

/** Numbered as in ONNX. Each says what an attribute's `data` points to. */
typedef enum pumice_attribute_kind {
    PUMICE_ATTRIBUTE_FLOAT = 1,   /**< A float. */
    PUMICE_ATTRIBUTE_INT = 2,     /**< An int64_t. */
    PUMICE_ATTRIBUTE_STRING = 3,  /**< The characters of a terminated string. */
    PUMICE_ATTRIBUTE_TENSOR = 4,  /**< A pumice_array. */
    PUMICE_ATTRIBUTE_GRAPH = 5,   /**< A pumice_model, as the body of an If, a Loop or a Scan. */
    PUMICE_ATTRIBUTE_FLOATS = 6,  /**< `count` floats. */
    PUMICE_ATTRIBUTE_INTS = 7,    /**< `count` int64_t. */
    PUMICE_ATTRIBUTE_STRINGS = 8, /**< `count` pointers to terminated strings. */
} pumice_attribute_kind;

typedef struct pumice_attribute {
    const char *name;
    const void *data;
    uint32_t count; /**< Of a list; ignored for the other kinds. */
    pumice_attribute_kind kind;
} pumice_attribute;

typedef struct pumice_builder_options {
    size_t size;                       /**< Set by PUMICE_BUILDER_OPTIONS. */
    const pumice_allocator *allocator; /**< Copied; the model's too. Default: malloc. */
} pumice_builder_options;

#define PUMICE_BUILDER_OPTIONS(...)                         \
    {                                                       \
        .size = sizeof(pumice_builder_options), __VA_ARGS__ \
    }

PUMICE_API pumice_status pumice_builder_create(const pumice_builder_options *options,
                                               pumice_builder **out, pumice_error *error);
PUMICE_API void pumice_builder_free(pumice_builder *builder);

/** The first failure so far. */
PUMICE_API pumice_status pumice_builder_status(const pumice_builder *builder, pumice_error *error);

/** Gives the model, which outlives the builder, or the first failure. Nothing can be added then. */
PUMICE_API pumice_status pumice_builder_finish(pumice_builder *builder, pumice_model **out,
                                               pumice_error *error);

/* ---- Values. Each has a name of its own; one is made up where `name` is NULL. ---- */

/** The model's next input. A size of -1 is left open, and a rank of -1 takes any shape. */
PUMICE_API pumice_value pumice_builder_input(pumice_builder *builder, const char *name,
                                             pumice_type type, const int64_t *shape, int32_t rank);

PUMICE_API pumice_value pumice_builder_constant(pumice_builder *builder, const char *name,
                                                pumice_type type, const int64_t *shape,
                                                int32_t rank, const void *data);

/** States the type and shape, as for an input, that `value` will show if it then becomes an output.
 *  Nothing checks them. ONNX requires them of a saved model's outputs. */
PUMICE_API void pumice_builder_declare(pumice_builder *builder, pumice_value value,
                                       pumice_type type, const int64_t *shape, int32_t rank);

/** Makes `value` the model's next output, under `name` or else its own. */
PUMICE_API void pumice_builder_output(pumice_builder *builder, const char *name,
                                      pumice_value value);

/** The name lives with the builder. These give NULL and zero for what the graph lacks, which is
 *  no failure. */
PUMICE_API const char *pumice_builder_name(const pumice_builder *builder, pumice_value value);
PUMICE_API pumice_value pumice_builder_find(const pumice_builder *builder, const char *name);

/* ---- Operators ---- */

typedef struct pumice_node {
    size_t size; /**< Set by PUMICE_NODE. */
    const char *op_type;
    const char *domain; /**< Default: ONNX's own. */
    /** The version of the domain. Default: 29 for ONNX's own, in every release; 1 for others. */
    int64_t opset;
    const char *name; /**< For messages, profiles and `fp32_nodes`. Default: none. */
    const pumice_value *inputs;
    size_t input_count;
    const pumice_attribute *attributes;
    size_t attribute_count;
    size_t output_count;             /**< Default: 1. */
    const char *const *output_names; /**< One for each output. */
} pumice_node;

#define PUMICE_NODE(...)                         \
    {                                            \
        .size = sizeof(pumice_node), __VA_ARGS__ \
    }

/** Returns the first output, and stores all of them in `outputs` unless that is NULL. */
PUMICE_API pumice_value pumice_builder_node(pumice_builder *builder, const pumice_node *node,
                                            pumice_value *outputs);

/** One of ONNX's operators, with one output and no attributes. */
PUMICE_API pumice_value pumice_builder_apply(pumice_builder *builder, const char *op_type,
                                             const pumice_value *inputs, size_t input_count);

/** In C: PUMICE_APPLY(builder, "Add", x, y). Each argument is evaluated once. */
#define PUMICE_APPLY(builder, op_type, ...)                                         \
    pumice_builder_apply((builder), (op_type), (const pumice_value[]){__VA_ARGS__}, \
                         sizeof((const pumice_value[]){__VA_ARGS__}) / sizeof(pumice_value))

/* ---- Other models ---- */

typedef struct pumice_call_options {
    size_t size; /**< Set by PUMICE_CALL_OPTIONS. */
    /** What each of `inputs` stands for: one of the model's inputs, or a weight, which it
     *  replaces. Default: the model's inputs, in order. */
    const char *const *input_names;
    /** Put before the names of the model's values and nodes. Default: none. */
    const char *prefix;
} pumice_call_options;

#define PUMICE_CALL_OPTIONS(...)                         \
    {                                                    \
        .size = sizeof(pumice_call_options), __VA_ARGS__ \
    }

/** Adds the whole graph of `model`, which the new model keeps alive: weights are not copied. An
 *  input that gets no value becomes the new model's next input. Values keep their names, so
 *  pumice_builder_find reaches any of them; a name that is taken gets a number at its end.
 *
 *  Returns the model's first output, and stores all of them in `outputs` unless that is NULL. */
PUMICE_API pumice_value pumice_builder_call(pumice_builder *builder, pumice_model *model,
                                            const pumice_value *inputs, size_t input_count,
                                            const pumice_call_options *options,
                                            pumice_value *outputs);

#ifdef __cplusplus
}
#endif

#endif
