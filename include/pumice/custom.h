/* Operators that the application defines, and gives to a session in its options.
 *
 * An operator is either a lowering, which spells it in other operators and so runs fused on any
 * device, or a function that computes it on the host. Both are called on the thread that runs the
 * session. To fail, they return a status and may write `error->message`.
 */
#ifndef PUMICE_CUSTOM_H
#define PUMICE_CUSTOM_H

#include "builder.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A node that uses the operator. Made by the library only; lasts for the call. */
typedef struct pumice_use_info {
    /** An input that is left out has the type PUMICE_UNDEFINED. A lowering gets no `data`. */
    const pumice_array *inputs;
    size_t input_count;
    const pumice_attribute *attributes;
    size_t attribute_count;
    size_t output_count;
    int64_t opset; /**< The version of the domain that the model imports. */
} pumice_use_info;

/** NULL unless the node has an attribute of this name and kind. */
PUMICE_API const pumice_attribute *
pumice_use_attribute(const pumice_use_info *use, const char *name, pumice_attribute_kind kind);

/** Where a host function puts its outputs. */
typedef struct pumice_results pumice_results;

/** Gives an output its type and shape, which may depend on data, and returns zeroed memory for its
 *  elements. After NULL the run fails with the cause, whatever the function returns. */
PUMICE_API void *pumice_results_reserve(pumice_results *results, size_t index, pumice_type type,
                                        const int64_t *shape, int32_t rank);

/** It has one of the two functions. It takes the place of pumice's own operator of that name. */
typedef struct pumice_operator {
    size_t size; /**< Set by PUMICE_OPERATOR. */
    const char *op_type;
    const char *domain; /**< Default: ONNX's own. */
    /** Sets each of `outputs` from `inputs`, using pumice's own operators but for those with
     *  subgraphs. It is called whenever new shapes are planned, and must then build the same for
     *  the same `use`. The builder is the library's: add no input to it, and do not finish it. */
    pumice_status (*lower)(void *user, const pumice_use_info *use, pumice_builder *builder,
                           const pumice_value *inputs, pumice_value *outputs, pumice_error *error);
    /** Reserves and fills each output. They must depend only on `use`: with constant inputs it is
     *  called while planning, and not in each run. */
    pumice_status (*compute)(void *user, const pumice_use_info *use, pumice_results *results,
                             pumice_error *error);
    void *user; /**< Must outlive the session. */
} pumice_operator;

#define PUMICE_OPERATOR(...)                         \
    {                                                \
        .size = sizeof(pumice_operator), __VA_ARGS__ \
    }

#ifdef __cplusplus
}
#endif

#endif
