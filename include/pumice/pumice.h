/* pumice: runs neural networks on any GPU through Vulkan, or on the CPU.
 *
 * Open a device, load a model, create a session from the two, and run it on tensors.
 *
 * - A function that can fail returns a status, and describes the failure in `error` unless that
 *   is NULL. On failure `*out` is NULL. The library never aborts, exits or prints.
 * - In an options struct, zero selects the default of every field but `size`. The struct may be
 *   NULL, and is not used after the call. Structs grow only at their end, enums only by new values.
 * - Every `_free` function accepts NULL, for which accessors give zero or NULL. Strings are UTF-8.
 */
#ifndef PUMICE_PUMICE_H
#define PUMICE_PUMICE_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(PUMICE_BUILDING_SHARED)
#define PUMICE_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define PUMICE_API __attribute__((visibility("default")))
#else
#define PUMICE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** The library's version, such as "0.1.0". */
PUMICE_API const char *pumice_version(void);

/* ---- Errors and memory ---- */

typedef enum pumice_status {
    PUMICE_OK = 0,
    PUMICE_INVALID_ARGUMENT = 1, /**< A bad call, or inputs that do not fit the model. */
    PUMICE_INVALID_MODEL = 2,    /**< The file breaks the rules of its format. */
    PUMICE_UNSUPPORTED = 3,      /**< Valid, but beyond this library or this device. */
    PUMICE_IO_ERROR = 4,
    PUMICE_OUT_OF_MEMORY = 5,
    PUMICE_LIMIT_EXCEEDED = 6, /**< Past a stated limit of size or nesting. */
    PUMICE_DEVICE_ERROR = 7,   /**< No such device, or its driver failed. */
    PUMICE_DEVICE_LOST = 8,    /**< Free the device and its sessions, and open it again. */
    PUMICE_CANCELLED = 9,      /**< By the session's `cancelled` option. */
} pumice_status;

typedef struct pumice_error {
    pumice_status status;
    char message[1020]; /**< Names the cause. Always terminated. */
} pumice_error;

/** Both functions may be called from any thread. */
typedef struct pumice_allocator {
    void *(*allocate)(void *user, size_t bytes); /**< Aligned as malloc; NULL on failure. */
    void (*release)(void *user, void *memory);
    void *user;
} pumice_allocator;

/* ---- Element types ---- */

/** Numbered as in ONNX. The 4-bit and 2-bit types are packed, lowest bits first. */
typedef enum pumice_type {
    PUMICE_UNDEFINED = 0,
    PUMICE_FLOAT32 = 1,
    PUMICE_UINT8 = 2,
    PUMICE_INT8 = 3,
    PUMICE_UINT16 = 4,
    PUMICE_INT16 = 5,
    PUMICE_INT32 = 6,
    PUMICE_INT64 = 7,
    PUMICE_BOOL = 9, /**< One byte, 0 or 1. */
    PUMICE_FLOAT16 = 10,
    PUMICE_FLOAT64 = 11,
    PUMICE_UINT32 = 12,
    PUMICE_UINT64 = 13,
    PUMICE_BFLOAT16 = 16,
    PUMICE_FLOAT8_E4M3FN = 17,
    PUMICE_FLOAT8_E4M3FNUZ = 18,
    PUMICE_FLOAT8_E5M2 = 19,
    PUMICE_FLOAT8_E5M2FNUZ = 20,
    PUMICE_UINT4 = 21,
    PUMICE_INT4 = 22,
    PUMICE_FLOAT4_E2M1 = 23,
    PUMICE_FLOAT8_E8M0 = 24,
    PUMICE_UINT2 = 25,
    PUMICE_INT2 = 26,
} pumice_type;

/** "float32", "uint8" and so on; "undefined" for an unknown value. */
PUMICE_API const char *pumice_type_name(pumice_type type);

/** The width of one element; 0 for an unknown value. */
PUMICE_API size_t pumice_type_bits(pumice_type type);

/* ---- Devices ---- */

/** A processor with its threads, compiled kernels and caches. Threads may share it. */
typedef struct pumice_device pumice_device;

typedef enum pumice_device_kind {
    PUMICE_DEVICE_CPU = 0,
    PUMICE_DEVICE_DISCRETE_GPU = 1,
    PUMICE_DEVICE_INTEGRATED_GPU = 2,
    PUMICE_DEVICE_VIRTUAL_GPU = 3,
    PUMICE_DEVICE_SOFTWARE_GPU = 4, /**< A Vulkan driver on the CPU. "auto" never picks it. */
} pumice_device_kind;

/** Made by the library only. */
typedef struct pumice_device_info {
    const char *id;          /**< "cpu" or "vulkan:N", for pumice_device_options. */
    const char *name;        /**< As the driver gives it. */
    const char *driver;      /**< Its name and version; empty for the CPU. */
    const char *matrix_tier; /**< The matrix kernels in use, such as "portable" or "avx2". */
    uint64_t memory_bytes;   /**< 0 when unknown. */
    pumice_device_kind kind;
} pumice_device_info;

/** Calls `visit` for the CPU and then each Vulkan device. `info` lasts for that call. A machine
 *  without a Vulkan driver has only the CPU, which is no error. */
PUMICE_API pumice_status pumice_device_list(void (*visit)(void *user,
                                                          const pumice_device_info *info),
                                            void *user, pumice_error *error);

typedef enum pumice_log_level {
    PUMICE_LOG_WARNING = 0, /**< Of something that slows it down, or is about to fail. */
    PUMICE_LOG_INFO = 1,
} pumice_log_level;

typedef struct pumice_device_options {
    size_t size; /**< Set by PUMICE_DEVICE_OPTIONS. */
    /** "cpu", "vulkan" (the best Vulkan device, a software one included), "vulkan:N", or the
     *  default "auto": the best real GPU, or the CPU when there is none or a session's model is
     *  too small to gain. */
    const char *id;
    /** Where shaders and tuning results are kept. Default: "pumice" in the user's cache folder.
     *  The empty string keeps nothing on disk. */
    const char *cache_directory;
    const pumice_allocator *allocator; /**< Copied. Default: malloc. */
    size_t threads;                    /**< Default: the processors that this process may use. */
    /** Hears of what is no failure, a line at a time. It may be called from any thread, until the
     *  device and its sessions are freed, and must not call pumice. */
    void (*log)(void *user, pumice_log_level level, const char *message);
    void *log_user;
    /** The most that the device and its sessions may hold at once, through the allocator and in a
     *  GPU's memory. Past either, calls fail with PUMICE_OUT_OF_MEMORY. Default: no limit. */
    uint64_t max_host_bytes, max_gpu_bytes;
} pumice_device_options;

#define PUMICE_DEVICE_OPTIONS(...)                         \
    {                                                      \
        .size = sizeof(pumice_device_options), __VA_ARGS__ \
    }

PUMICE_API pumice_status pumice_device_open(const pumice_device_options *options,
                                            pumice_device **out, pumice_error *error);

/** Sessions and tensors keep their device alive, so they may be freed in any order. */
PUMICE_API void pumice_device_free(pumice_device *device);

/* ---- Models ---- */

/** A loaded model. Immutable, so threads may share it. */
typedef struct pumice_model pumice_model;

typedef struct pumice_load_options {
    size_t size;                       /**< Set by PUMICE_LOAD_OPTIONS. */
    const pumice_allocator *allocator; /**< Copied. Default: malloc. */
    /** Where external weights are. Default: the model's folder; none for a model in memory. */
    const char *weights_directory;
    /** Gives the whole of a file of external weights, in place of any folder. It is called once
     *  for each `name` while loading, and may write `error->message`. The bytes must outlive the
     *  model and its sessions. */
    pumice_status (*find_weights)(void *user, const char *name, const void **data, size_t *bytes,
                                  pumice_error *error);
    void *weights_user;
    uint64_t max_nodes;   /**< With each call replaced by its function. Default: 4,194,304. */
    uint64_t max_nesting; /**< Levels of subgraphs and calls. The default, 32, is also the most. */
    uint64_t max_expanded_bytes; /**< Of all the sparse weights, once dense. Default: 1 GiB. */
} pumice_load_options;

#define PUMICE_LOAD_OPTIONS(...)                         \
    {                                                    \
        .size = sizeof(pumice_load_options), __VA_ARGS__ \
    }

/** Maps a model file, which must not change while the model or a session of it lives. */
PUMICE_API pumice_status pumice_model_load(const char *path, const pumice_load_options *options,
                                           pumice_model **out, pumice_error *error);

/** Weights are used in place: `data` must outlive the model and its sessions. */
PUMICE_API pumice_status pumice_model_load_memory(const void *data, size_t bytes,
                                                  const pumice_load_options *options,
                                                  pumice_model **out, pumice_error *error);

/** Maps the `bytes` from `offset` of an open file, or with 0 all the rest: a model stored in an
 *  archive, say. The descriptor stays the caller's, who may close it at once. */
PUMICE_API pumice_status pumice_model_load_descriptor(int descriptor, uint64_t offset,
                                                      uint64_t bytes,
                                                      const pumice_load_options *options,
                                                      pumice_model **out, pumice_error *error);

/** Sessions keep their model alive. */
PUMICE_API void pumice_model_free(pumice_model *model);

/** An input or output as the file declares it. Made by the library only; lives with the model. */
typedef struct pumice_value_info {
    const char *name;
    const int64_t *shape;         /**< -1 where the file leaves a dimension open. */
    const char *const *dim_names; /**< Per dimension: its symbolic name, or NULL. */
    int32_t rank;                 /**< -1 when the file gives no shape. */
    pumice_type type;
} pumice_value_info;

/** Weights that the file also lists as inputs are constants, and are not counted. */
PUMICE_API size_t pumice_model_input_count(const pumice_model *model);
PUMICE_API size_t pumice_model_output_count(const pumice_model *model);

/** NULL when `index` is out of range. */
PUMICE_API const pumice_value_info *pumice_model_input(const pumice_model *model, size_t index);
PUMICE_API const pumice_value_info *pumice_model_output(const pumice_model *model, size_t index);

/** What every format states about itself: "format", "producer_name", "producer_version",
 *  "graph_name", "domain", "description", "graph_description" or "version". NULL for other keys. */
PUMICE_API const char *pumice_model_property(const pumice_model *model, const char *key);

/** The author's own key-value pairs. The accessors give NULL when `index` is out of range. */
PUMICE_API size_t pumice_model_metadata_count(const pumice_model *model);
PUMICE_API const char *pumice_model_metadata_key(const pumice_model *model, size_t index);
PUMICE_API const char *pumice_model_metadata_value(const pumice_model *model, size_t index);

/* ---- Tensors ---- */

/** A dense, row-major array in the model's own layout and type. Threads may share one only while
 *  none of them writes it. */
typedef struct pumice_tensor pumice_tensor;

typedef enum pumice_tensor_flag {
    /** With `device`: host memory that it can reach, which spares a run the copy to or from such
     *  memory. The tensor never grows or moves. */
    PUMICE_TENSOR_PINNED = 1,
} pumice_tensor_flag;

typedef struct pumice_tensor_options {
    size_t size; /**< Set by PUMICE_TENSOR_OPTIONS. */
    /** The caller's memory, which must outlive the tensor. Default: the tensor owns zeroed memory,
     *  and grows when a run needs more. */
    void *data;
    /** Keeps the elements in this device's memory, so that an output can be the next run's input
     *  without crossing the bus. Excludes `data`. Default: host memory. */
    pumice_device *device;
    const pumice_allocator *allocator; /**< Copied. Default: the device's, or malloc. */
    uint64_t flags;                    /**< Of pumice_tensor_flag. */
} pumice_tensor_options;

#define PUMICE_TENSOR_OPTIONS(...)                         \
    {                                                      \
        .size = sizeof(pumice_tensor_options), __VA_ARGS__ \
    }

PUMICE_API pumice_status pumice_tensor_create(pumice_type type, const int64_t *shape, size_t rank,
                                              const pumice_tensor_options *options,
                                              pumice_tensor **out, pumice_error *error);
PUMICE_API void pumice_tensor_free(pumice_tensor *tensor);

PUMICE_API pumice_type pumice_tensor_type(const pumice_tensor *tensor);
PUMICE_API size_t pumice_tensor_rank(const pumice_tensor *tensor);
PUMICE_API const int64_t *pumice_tensor_shape(const pumice_tensor *tensor);
PUMICE_API size_t pumice_tensor_bytes(const pumice_tensor *tensor);

/** The elements, until the tensor is next a run's output. NULL when they are in a GPU's memory. */
PUMICE_API void *pumice_tensor_data(const pumice_tensor *tensor);

/** Copies all the elements, wherever they live. `bytes` must equal pumice_tensor_bytes. */
PUMICE_API pumice_status pumice_tensor_read(const pumice_tensor *tensor, void *data, size_t bytes,
                                            pumice_error *error);
PUMICE_API pumice_status pumice_tensor_write(pumice_tensor *tensor, const void *data, size_t bytes,
                                             pumice_error *error);

/* ---- Sessions ---- */

/** A model made ready for a device. One thread at a time may use it. */
typedef struct pumice_session pumice_session;

typedef enum pumice_precision {
    PUMICE_PRECISION_FP32 = 0, /**< True single precision; widens a float16 model. */
    PUMICE_PRECISION_FP16 = 1, /**< May store and multiply halves; sums stay in FP32. */
} pumice_precision;

typedef enum pumice_tuning {
    PUMICE_TUNING_OFF = 0,   /**< Cached results, else the cost model. */
    PUMICE_TUNING_QUICK = 1, /**< Times the few most promising variants of each kernel. */
    PUMICE_TUNING_FULL = 2,
} pumice_tuning;

typedef enum pumice_storage {
    PUMICE_STORAGE_AUTO = 0,
    PUMICE_STORAGE_BUFFER = 1,
    PUMICE_STORAGE_IMAGE = 2, /**< Vulkan images, for each tensor that can be one. */
} pumice_storage;

typedef struct pumice_session_options {
    size_t size; /**< Set by PUMICE_SESSION_OPTIONS. */
    /** Called on the caller's thread while kernels are tuned. */
    void (*progress)(void *user, size_t done, size_t total);
    void *progress_user;
    pumice_precision precision;
    pumice_tuning tuning;
    pumice_storage storage;
    uint32_t reserved; /**< Zero. */
    /** The values that a run gives, in this order: any of the main graph's, by name. What they do
     *  not need is not computed. Default: the model's outputs. */
    const char *const *output_names;
    size_t output_count;
    /** Nodes that stay in FP32 under PUMICE_PRECISION_FP16, each by its name or, if it has none,
     *  its first output's. */
    const char *const *fp32_nodes;
    size_t fp32_node_count;
    /** The application's own operators: see custom.h. */
    const struct pumice_operator *operators;
    size_t operator_count;
    /** Asked on the running thread before each program and each iteration of a loop. Any answer
     *  but zero ends the run with PUMICE_CANCELLED. It may read a flag or a clock, but must not
     *  use the session. */
    int (*cancelled)(void *user);
    void *cancelled_user;
    /** Limits on each value that a run takes or computes, whether or not it is ever stored. */
    uint64_t max_tensor_bytes; /**< Default: none. */
    uint64_t max_rank;         /**< The default, 12, is also the most. */
    /** For a `cancelled` that is slow to call: a run lets at least this long pass before each
     *  question, so a shorter one asks none. Default: no wait. */
    uint64_t cancel_interval_ns;
    /** The most arithmetic in one plan: that of a run, or of one iteration of a loop that repeats.
     *  It bounds the wait for the next question to `cancelled`. Default: no limit. */
    uint64_t max_operations;
} pumice_session_options;

#define PUMICE_SESSION_OPTIONS(...)                         \
    {                                                       \
        .size = sizeof(pumice_session_options), __VA_ARGS__ \
    }

/** A NULL `device` opens one with the default options. If the model has operators that pumice
 *  lacks, the error lists them all. */
PUMICE_API pumice_status pumice_session_create(pumice_device *device, pumice_model *model,
                                               const pumice_session_options *options,
                                               pumice_session **out, pumice_error *error);
PUMICE_API void pumice_session_free(pumice_session *session);

/** Plans, compiles and tunes kernels specialised to these inputs' shapes, so that runs with them
 *  are as fast as they can be. It runs the model once, and the session keeps that plan for good.
 *  Optional: a run plans what it lacks. */
PUMICE_API pumice_status pumice_session_prepare(pumice_session *session,
                                                const pumice_tensor *const *inputs,
                                                size_t input_count, pumice_error *error);

/** Runs the model and waits. `inputs` and `outputs` follow the model's order.
 *
 *  Where `outputs[i]` is NULL, the run stores a new host tensor, which the caller frees. Any other
 *  output takes the result's type and shape: it grows if it owns its memory, and must be large
 *  enough otherwise. No output may also be an input. A run that repeats known shapes into the same
 *  outputs allocates nothing. After a failure, what the outputs hold is unspecified. */
PUMICE_API pumice_status pumice_session_run(pumice_session *session,
                                            const pumice_tensor *const *inputs, size_t input_count,
                                            pumice_tensor **outputs, size_t output_count,
                                            pumice_error *error);

/** Begins pumice_session_run on another thread, and returns. Every output must be given. The two
 *  arrays are copied; the tensors and the session are in use until pumice_session_wait. Freeing the
 *  session waits too. */
PUMICE_API pumice_status pumice_session_start(pumice_session *session,
                                              const pumice_tensor *const *inputs,
                                              size_t input_count, pumice_tensor *const *outputs,
                                              size_t output_count, pumice_error *error);

/** 1 while a run that was started has not ended, so that a wait would block; otherwise 0. */
PUMICE_API int pumice_session_busy(const pumice_session *session);

/** Waits for the run that was started, and gives its result. */
PUMICE_API pumice_status pumice_session_wait(pumice_session *session, pumice_error *error);

/** Gives back all the memory that the session can make again: its working memory, its plans, the
 *  prepared ones too, and packed weights that no other session uses. */
PUMICE_API void pumice_session_trim(pumice_session *session);

/** The device that the session runs on; it lives with the session. Under "auto" it is settled by
 *  the first prepare or run. */
PUMICE_API const pumice_device_info *pumice_session_device(const pumice_session *session);

#ifdef __cplusplus
}
#endif

#endif
