// Makes the values of a graph, sharing equal expressions and simplifying as it goes.
//
// The builder keeps its first error and ignores later calls, so a lowering reads like its formula.
// No function here returns NULL: after a failure each gives a float32 scalar that stands in for
// the result. Check pm_failed before trusting a shape in a division, a subscript or a loop.
#ifndef PUMICE_IR_BUILDER_H
#define PUMICE_IR_BUILDER_H

#include "base/error.h"
#include "base/table.h"
#include "ir/graph.h"

// A step whose results' sizes depend on data. It allocates them in `arena`. A float narrower than
// float32 may arrive as float32: see each array's `type`.
typedef pumice_status pm_host_function(pm_arena *arena, const void *parameters,
                                       const pm_array *inputs, pm_array *outputs,
                                       pumice_error *err);

// What it points to lasts only for the call that it is given to.
typedef struct pm_host_call {
    pm_host_function *function;
    const void *parameters; // plain data, without pointers
    size_t parameter_bytes;
    const pm_value *inputs;
    size_t input_count, output_count;
} pm_host_call;

typedef struct pm_builder pm_builder;

// How the builder learns values that depend on a PM_INPUT. Failures go into `b->err`.
typedef struct pm_builder_hooks {
    void *user;
    // Computes `value`, whose elements the plan then depends on. They must last as long as the
    // builder's arena. Without this hook such a read is unsupported.
    pumice_status (*read)(pm_builder *b, pm_value value, pm_array *result);
    // Runs the call, and gives a value for each result: the plan depends on their shapes alone.
    // Without this hook the inputs are read, and the results are constants.
    pumice_status (*host)(pm_builder *b, const pm_host_call *call, pm_value *outputs);
    // A uint32 scalar that differs from run to run. Without this hook, random values repeat.
    pm_value (*run_number)(pm_builder *b);
} pm_builder_hooks;

struct pm_builder {
    pm_arena *arena; // holds the graph
    pumice_error *err;
    pumice_status status; // the first failure
    pm_graph graph;
    uint64_t random_streams; // used so far, so that no two random tensors are equal

    // The owner may change these at any time.
    pm_builder_hooks hooks;
    int origin;                // given to new values; see pm_begin_origin
    bool keep_fp32;            // likewise
    uint64_t max_tensor_bytes; // for pm_builder_table; 0 for no limit

    // Private.
    pm_table values, views; // by key, so that equal ones are shared
    pm_table known;         // by a value's key: the pm_array that pm_read found
    pm_table derivatives;   // by a value's key; see derivatives.h
    uint32_t distinguished; // values so far
};

// Allocates nothing. `err` may be NULL.
pm_builder pm_builder_make(pm_arena *arena, pumice_error *err);

// Adds an origin to the graph, and makes it the current one.
void pm_begin_origin(pm_builder *b, const char *name, const char *op_type);

/* ---- Failures ---- */

static inline bool pm_failed(const pm_builder *b)
{
    return b->status != PUMICE_OK;
}

// Each records a failure unless there is one, and returns the stand-in value.
pm_value pm_refuse(pm_builder *b, pumice_status status, const char *format, ...) PM_PRINTF(3, 4);
#define pm_invalid(b, ...) pm_refuse((b), PUMICE_INVALID_MODEL, __VA_ARGS__)
#define pm_unsupported(b, ...) pm_refuse((b), PUMICE_UNSUPPORTED, __VA_ARGS__)

// What a builder that has failed returns.
pm_value pm_stand_in(void);

// Keeps the status of a call that wrote its own message to `b->err`. True if nothing has failed.
bool pm_keep_status(pm_builder *b, pumice_status status);

// Zeroed, in the builder's arena. NULL once the builder has failed.
void *pm_builder_array(pm_builder *b, size_t count, size_t size);
#define PM_BUILDER_NEW(b, type, count) ((type *)pm_builder_array((b), (count), sizeof(type)))

// Likewise, for numbers that are worked out for each place of a result. The result's size is
// checked only once it exists, so this refuses a table with more entries than it may have bytes.
void *pm_builder_table(pm_builder *b, size_t count, size_t size);
#define PM_BUILDER_TABLE(b, type, count) ((type *)pm_builder_table((b), (count), sizeof(type)))

/* ---- Shapes ---- */

// PM_SHAPE(2, 3) points to a shape that lasts for the enclosing block.
#define PM_SHAPE(...) \
    (&(const pm_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define PM_SCALAR_SHAPE (&(const pm_shape){0})

static inline int pm_rank(pm_value x)
{
    return x->shape.rank;
}

// A negative axis counts from the end. An axis that `x` lacks has size 1.
int64_t pm_dim(pm_value x, int axis);
int64_t pm_count(pm_value x);

// The product of the sizes of axes first..end-1.
int64_t pm_span(const pm_shape *shape, int first, int end);

// A bit for each of the axes first..end-1.
uint32_t pm_axis_range(int first, int end);

// Fails past PM_MAX_RANK. Other limits: INT32_MAX elements on an axis, and 2^56 in all.
void pm_append_dim(pm_builder *b, pm_shape *shape, int64_t size);

// Whether the builder has not failed, before or because a value cannot have this shape.
bool pm_check_shape(pm_builder *b, const pm_shape *shape);

// As NumPy broadcasts.
pm_shape pm_broadcast_shapes(pm_builder *b, const pm_shape *first, const pm_shape *second);

/* ---- Leaves ---- */

// A new PM_INPUT; no two are the same value.
pm_value pm_new_input(pm_builder *b, pumice_type type, const pm_shape *shape);

// The model's own bytes, used in place: they must stay at this address while the model lives.
pm_value pm_weights(pm_builder *b, const pm_array *array);

// Any other data. It is copied, and keyed by its content.
pm_value pm_constant(pm_builder *b, pumice_type type, const pm_shape *shape, const void *data);

// A PM_CONSTANT's bytes as elements of another type, in a shape that has as many bytes.
pm_value pm_retype_constant(pm_builder *b, pm_value constant, pumice_type type,
                            const pm_shape *shape);

// Scalars. For a float type narrower than float32, the number keeps float32's precision.
pm_value pm_literal(pm_builder *b, pumice_type type, pm_scalar value);
pm_value pm_number(pm_builder *b, pumice_type type, double value);
pm_value pm_integer(pm_builder *b, pumice_type type, int64_t value);

pm_value pm_full(pm_builder *b, pumice_type type, const pm_shape *shape, double value);
pm_value pm_int64_vector(pm_builder *b, const int64_t *values, int64_t count);

// Each element's own coordinate along `axis`. `type` is int32 or int64.
pm_value pm_index(pm_builder *b, pumice_type type, const pm_shape *shape, int axis);

// The int32 numbers 0..count-1 along `axis`, in a shape whose other sizes are 1.
pm_value pm_iota(pm_builder *b, int64_t count, int rank, int axis);

/* ---- Moving data. Axes are never negative. ---- */

pm_value pm_reshape(pm_builder *b, pm_value x, const pm_shape *shape);
pm_value pm_apply_view(pm_builder *b, pm_value x, const pm_shape *shape, const pm_view *view);

// Drops axes of size 1; adds them where `axes` has a bit, counted in the result.
pm_value pm_squeeze(pm_builder *b, pm_value x, uint32_t axes);
pm_value pm_unsqueeze(pm_builder *b, pm_value x, uint32_t axes);

// Adds axes of size 1 around x's own, which then start at `axis` of `rank`.
pm_value pm_align(pm_builder *b, pm_value x, int rank, int axis);

// Makes one axis two, the second of size `inner`; and `count` axes one.
pm_value pm_split_axis(pm_builder *b, pm_value x, int axis, int64_t outer, int64_t inner);
pm_value pm_merge_axes(pm_builder *b, pm_value x, int first, int count);

// The result's axis i is x's axis order[i].
pm_value pm_transpose(pm_builder *b, pm_value x, const int *order);
pm_value pm_move_axis(pm_builder *b, pm_value x, int from, int to);

pm_value pm_broadcast(pm_builder *b, pm_value x, const pm_shape *shape);

// Repeats each element along an axis, or the whole axis.
pm_value pm_repeat_each(pm_builder *b, pm_value x, int axis, int64_t times);
pm_value pm_repeat_all(pm_builder *b, pm_value x, int axis, int64_t times);

// `count` elements from `start`. Any that lie outside x are zero.
pm_value pm_slice(pm_builder *b, pm_value x, int axis, int64_t start, int64_t count);
pm_value pm_strided_slice(pm_builder *b, pm_value x, int axis, int64_t start, int64_t count,
                          int64_t step);
pm_value pm_reverse(pm_builder *b, pm_value x, int axis);

// A slice of one element, without the axis.
pm_value pm_pick(pm_builder *b, pm_value x, int axis, int64_t position);

// A negative amount cuts.
pm_value pm_pad(pm_builder *b, pm_value x, int axis, int64_t before, int64_t after, pm_scalar fill);

pm_value pm_concat(pm_builder *b, const pm_value *parts, size_t count, int axis);

// Along a new axis.
pm_value pm_stack(pm_builder *b, const pm_value *parts, size_t count, int axis);

/* ---- Maps. Operands are broadcast as in NumPy. ---- */

pm_value pm_unary(pm_builder *b, pm_op op, pm_value x);
pm_value pm_binary(pm_builder *b, pm_op op, pm_value x, pm_value y);
pm_value pm_select(pm_builder *b, pm_value condition, pm_value if_true, pm_value if_false);
pm_value pm_cast(pm_builder *b, pm_value x, pumice_type type);
pm_value pm_bitcast(pm_builder *b, pm_value x, pumice_type type);

// A constant in a float type, keeping float32's precision where a cast would round further.
pm_value pm_constant_as(pm_builder *b, pm_value constant, pumice_type type);

// Brings floats within the range of an integer type.
pm_value pm_clamp_to_type(pm_builder *b, pm_value x, pumice_type type);

// x `op` number, and number `op` x. The number takes x's type.
pm_value pm_with(pm_builder *b, pm_op op, pm_value x, double number);
pm_value pm_with_left(pm_builder *b, pm_op op, double number, pm_value x);

pm_value pm_add(pm_builder *b, pm_value x, pm_value y);
pm_value pm_sub(pm_builder *b, pm_value x, pm_value y);
pm_value pm_mul(pm_builder *b, pm_value x, pm_value y);
pm_value pm_div(pm_builder *b, pm_value x, pm_value y);

// scale * x + shift, leaving out a scale of 1 and a shift of 0.
pm_value pm_affine(pm_builder *b, pm_value x, double scale, double shift);
pm_value pm_clamp(pm_builder *b, pm_value x, double low, double high);

/* ---- Reductions, products and indexing. `axes` has a bit per axis; they stay, with size 1. ----
 */

pm_value pm_reduce(pm_builder *b, pm_op op, pm_value x, uint32_t axes);
pm_value pm_mean(pm_builder *b, pm_value x, uint32_t axes);

// Broadcasts its operands. Takes any numeric type, and widens narrow integers on the way.
pm_value pm_contract(pm_builder *b, pm_value x, pm_value y, uint32_t axes);

pm_value pm_scan(pm_builder *b, pm_op op, pm_value x, int axis);

// The first `kept` int32 positions in sorted order.
pm_value pm_sort(pm_builder *b, pm_value x, int axis, bool descending, int64_t kept);

// The indices are broadcast to `shape`, or to the updates' shape. See pm_indexing.
pm_value pm_gather(pm_builder *b, pm_value data, const pm_value *indices, int index_count,
                   const pm_shape *shape, const pm_indexing *indexing);
pm_value pm_scatter(pm_builder *b, pm_op op, pm_value base, pm_value updates,
                    const pm_value *indices, int index_count, const pm_indexing *indexing);

// NumPy's take and take_along_axis, but indices are clamped: see pm_wrap_negative.
pm_value pm_take(pm_builder *b, pm_value data, pm_value indices, int axis);
pm_value pm_take_along(pm_builder *b, pm_value data, pm_value indices, int axis);

// Takes along several axes at once. `positions` has, by axis, a vector of indices or NULL.
pm_value pm_take_each(pm_builder *b, pm_value data, const pm_value *positions);

// Adds `size` to the negative ones.
pm_value pm_wrap_negative(pm_builder *b, pm_value indices, int64_t size);

/* ---- Formulas that many operators share ---- */

// NumPy's matmul, vectors and batches included.
pm_value pm_matmul(pm_builder *b, pm_value x, pm_value y);

// |x| < limit
pm_value pm_is_within(pm_builder *b, pm_value x, double limit);

// log(1 + x) and exp(x) - 1, precise near zero.
pm_value pm_log1p(pm_builder *b, pm_value x);
pm_value pm_expm1(pm_builder *b, pm_value x);

pm_value pm_softmax(pm_builder *b, pm_value x, uint32_t axes);
pm_value pm_log_softmax(pm_builder *b, pm_value x, uint32_t axes);

// (x - mean) / sqrt(variance + epsilon), and x / sqrt(mean of squares + epsilon).
pm_value pm_standardise(pm_builder *b, pm_value x, uint32_t axes, double epsilon);
pm_value pm_rms_normalise(pm_builder *b, pm_value x, uint32_t axes, double epsilon);

pm_value pm_gelu(pm_builder *b, pm_value x, bool tanh_form);
pm_value pm_softplus(pm_builder *b, pm_value x);

// The int32 position of the first (or last) extreme along `axis`. `op` is MIN or MAX.
pm_value pm_arg_extreme(pm_builder *b, pm_op op, pm_value x, int axis, bool last);

/* ---- Sliding windows over the axes after the first two: [N, C, spatial...] ---- */

enum {
    PM_MAX_SPATIAL = 4,
};

// Output o's tap k reads position o * stride + k * dilation - pad. In a transposed convolution,
// input o's tap k adds to that position.
typedef struct pm_window {
    int rank;
    int64_t kernel[PM_MAX_SPATIAL], stride[PM_MAX_SPATIAL], dilation[PM_MAX_SPATIAL];
    int64_t pad[PM_MAX_SPATIAL];    // before the first element; `output` implies what comes after
    int64_t output[PM_MAX_SPATIAL]; // the result's spatial sizes
} pm_window;

// [N, C, output..., kernel...]
pm_value pm_slide(pm_builder *b, pm_value x, const pm_window *window, pm_scalar fill);

// `op` over each window, ignoring the padding: [N, C, output...].
pm_value pm_reduce_windows(pm_builder *b, pm_op op, pm_value x, const pm_window *window);

// Weights are [Co, Ci / groups, kernel...]; when transposed, [Ci, Co / groups, kernel...].
pm_value pm_convolve(pm_builder *b, pm_value x, pm_value weights, int64_t groups,
                     const pm_window *window);
pm_value pm_convolve_transposed(pm_builder *b, pm_value x, pm_value weights, int64_t groups,
                                const pm_window *window);

/* ---- Reading values while planning ---- */

// The elements, which live in the builder's arena. A float narrower than float32 may arrive as
// float32. After a failure, the array is empty.
pm_array pm_read(pm_builder *b, pm_value x);

// The only element of x, of any type. 0 after a failure.
double pm_read_number(pm_builder *b, pm_value x);
int64_t pm_read_integer(pm_builder *b, pm_value x);

typedef struct pm_integers {
    const int64_t *items;
    size_t count;
} pm_integers;

// All the elements of x, of any type. None after a failure.
pm_integers pm_read_integers(pm_builder *b, pm_value x);

// Whether x is a PM_CONSTANT of one element, or a broadcast of one. Computes nothing.
bool pm_is_literal(pm_value x, pm_scalar *value);

// Fills all of `outputs`, even after a failure. With constant inputs, the results are constants.
void pm_call_host(pm_builder *b, const pm_host_call *call, pm_value *outputs);

#endif
