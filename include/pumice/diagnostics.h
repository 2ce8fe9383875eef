/* pumice's diagnostics: test modes, counters, profiles and checks against the reference.
 *
 * UNSTABLE. Anything here may change in any release, so use it only with the library that it came
 * with. The conventions are those of pumice.h.
 */
#ifndef PUMICE_DIAGNOSTICS_H
#define PUMICE_DIAGNOSTICS_H

#include <stdbool.h>

#include "pumice/pumice.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Test modes ---- */

typedef enum pumice_matrix_limit {
    PUMICE_MATRICES_BEST = 0,
    PUMICE_MATRICES_KHR = 1, /**< No vendor's extension above VK_KHR_cooperative_matrix. */
    PUMICE_MATRICES_OFF = 2, /**< The portable kernels only. */
} pumice_matrix_limit;

/** Zero is an ordinary device. A mode that does not apply to the device is ignored. */
typedef struct pumice_test_modes {
    /** Sessions run on the plain evaluator of primitives, unfused and in FP32, whatever the
     *  device's id. It is slow, and is what the back ends are checked against. */
    bool reference;
    bool guaranteed_limits; /**< Uses no more than every Vulkan device must offer. */
    bool validation;        /**< Vulkan's validation layer, with synchronization checks. */
    pumice_matrix_limit matrices;
    /** Above 0: leaves out this barrier of each run, counted from 1. Validation should object. */
    int32_t dropped_barrier;
    /** Above 0: each kernel uses this variant of the tuner's list, from 1 and wrapping around. */
    int32_t forced_variant;
} pumice_test_modes;

/** pumice_device_open, in these modes. `modes` may be NULL. */
PUMICE_API pumice_status pumice_device_open_in_modes(const pumice_device_options *options,
                                                     const pumice_test_modes *modes,
                                                     pumice_device **out, pumice_error *error);

/** pumice_model_load, but it makes up the weights that a benchmark file of MNN's leaves out. The
 *  model's results mean nothing. */
PUMICE_API pumice_status pumice_model_load_for_timing(const char *path,
                                                      const pumice_load_options *options,
                                                      pumice_model **out, pumice_error *error);

/* ---- Counters ---- */

/** Totals over a device's sessions and tensors since it was opened. */
typedef struct pumice_counters {
    uint64_t shaders_compiled, pipelines_created, kernels_tuned, validation_errors;
    uint64_t device_allocations, device_bytes; /**< The bytes are those held now. */
    uint64_t host_allocations, host_bytes;     /**< Likewise, through the device's allocator. */
    uint64_t plans_made, planning_nanoseconds; /**< The time includes compiling and tuning. */
} pumice_counters;

PUMICE_API pumice_counters pumice_device_counters(pumice_device *device);

/* ---- Profiles ---- */

/** One of the model's operators. */
typedef struct pumice_node_info {
    const char *name;
    const char *op_type;
} pumice_node_info;

/** One dispatch, or one operator that ran on the host. No string is NULL unless it says so. */
typedef struct pumice_dispatch {
    const pumice_node_info *nodes; /**< What it computes, in the model's order. */
    size_t node_count;
    const char *kind;    /**< "map", "rows", "contract", "scatter", "scan", "sort" or "host". */
    const char *sizes;   /**< Its loops, such as "M=3136 N=64 K=576". */
    const char *variant; /**< The kernel chosen, such as "khr 64x32x64". */
    const char *storage; /**< "buffer" or "image". */
    const char *device;  /**< "cpu" or "vulkan:N". */
    const char *fallback_reason; /**< Why it left the session's GPU; NULL if it did not. */
    double microseconds, flops, bytes;
    int32_t stage;         /**< Rises through the run. Dispatches of one stage may overlap. */
    int32_t variant_count; /**< How many the tuner could choose from. */
} pumice_dispatch;

/** Runs the model once with timers, and calls `visit` for each dispatch in order. `dispatch` lasts
 *  for that call. The outputs are dropped. */
PUMICE_API pumice_status pumice_session_profile(
    pumice_session *session, const pumice_tensor *const *inputs, size_t input_count,
    void (*visit)(void *user, const pumice_dispatch *dispatch), void *user, pumice_error *error);

struct pumice_trainer;

/** Likewise for one step of a trainer, which leaves its weights as they are. */
PUMICE_API pumice_status pumice_trainer_profile(
    struct pumice_trainer *trainer, const pumice_tensor *const *inputs, size_t input_count,
    void (*visit)(void *user, const pumice_dispatch *dispatch), void *user, pumice_error *error);

/* ---- Checking against the reference ---- */

typedef enum pumice_finding {
    PUMICE_FINDING_NONE = 0,
    PUMICE_FINDING_DIVERGES = 1,
    PUMICE_FINDING_NOT_FINITE = 2, /**< An infinity or NaN where the reference has none. */
} pumice_finding;

typedef struct pumice_check_report {
    pumice_finding finding;
    size_t values_compared;
    /** The first value with a finding, or else the one with the largest error. The strings live
     *  with the model, and are empty when nothing was compared. */
    size_t node_index;
    pumice_node_info node;
    const char *value_name;
    double error;     /**< The largest difference, over the reference's largest magnitude. */
    double tolerance; /**< The one that was applied. */
} pumice_check_report;

/** Compares what each node gives on the session's device and precision with the reference. A
 *  `tolerance` of 0 is 1e-3 in FP32 and 3e-2 in FP16. A finding is not a failure of the call. */
PUMICE_API pumice_status pumice_session_check(pumice_session *session,
                                              const pumice_tensor *const *inputs,
                                              size_t input_count, double tolerance,
                                              pumice_check_report *report, pumice_error *error);

/** Sets `steps[i]` to the distance between the values that output i can take, if the model
 *  quantises it, and otherwise to 0. `steps` has room for every output. */
PUMICE_API pumice_status pumice_model_output_steps(const pumice_model *model, double *steps,
                                                   pumice_error *error);

/* ---- Seeing each stage ---- */

typedef enum pumice_stage {
    PUMICE_STAGE_PRIMITIVES = 0,
    PUMICE_STAGE_KERNELS = 1,
    PUMICE_STAGE_GLSL = 2, /**< One call for each shader. */
} pumice_stage;

/** Plans the model afresh for these inputs, runs it, and gives `write` the text of each stage.
 *  Shapes that were prepared get their specialised kernels. `text` lasts for that call. */
PUMICE_API pumice_status pumice_session_dump(pumice_session *session,
                                             const pumice_tensor *const *inputs, size_t input_count,
                                             void (*write)(void *user, pumice_stage stage,
                                                           const char *text),
                                             void *user, pumice_error *error);

/* ---- ONNX test data, and the operator table ---- */

/** Copies a serialised ONNX TensorProto into a new host tensor. Its name goes to `name`, cut to
 *  `name_capacity` bytes and terminated; `name` may be NULL. */
PUMICE_API pumice_status pumice_tensor_decode(const void *data, size_t bytes, char *name,
                                              size_t name_capacity, pumice_tensor **out,
                                              pumice_error *error);

typedef struct pumice_operator_info {
    const char *domain; /**< Empty for the ONNX standard's. */
    const char *name;
    int32_t since; /**< The first opset that it is implemented for. */
} pumice_operator_info;

/** Calls `visit` for each operator that pumice has. `info` lasts for that call. */
PUMICE_API void pumice_operator_list(void (*visit)(void *user, const pumice_operator_info *info),
                                     void *user);

#ifdef __cplusplus
}
#endif

#endif
