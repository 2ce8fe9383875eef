// The operator table, and what a lowering sees of its node.
#ifndef PUMICE_OPS_OPERATOR_H
#define PUMICE_OPS_OPERATOR_H

#include "base/integers.h"
#include "ir/builder.h"
#include "model/model.h"

// An optional that has an element is just that element.
typedef enum pm_operand_kind {
    PM_OPERAND_ABSENT, // left out, or an empty optional
    PM_OPERAND_TENSOR,
    PM_OPERAND_SEQUENCE,
} pm_operand_kind;

// What one of a model's values stands for while it is lowered. Zero is absent.
typedef struct pm_operand {
    pm_operand_kind kind;
    pm_value tensor;
    const pm_value *items; // a sequence's tensors, in the builder's arena
    size_t count;
    size_t room; // places after the items, which are NULL until a longer sequence takes them
} pm_operand;

static inline pm_operand pm_tensor_operand(pm_value tensor)
{
    return (pm_operand){.kind = PM_OPERAND_TENSOR, .tensor = tensor};
}

static inline pm_operand pm_sequence_operand(const pm_value *items, size_t count)
{
    return (pm_operand){.kind = PM_OPERAND_SEQUENCE, .items = items, .count = count};
}

// A model's node with its inputs bound.
typedef struct pm_node {
    const struct pm_operator *op;
    int opset;
    const pm_attribute *attributes; // with no references left among them
    size_t attribute_count;
    const pm_operand *inputs;
    size_t input_count;
    pm_operand *outputs; // zeroed
    size_t output_count;
    const int *output_ids; // PM_NO_VALUE for one that is left out; NULL if none is
} pm_node;

// Returns the first output, or NULL if it has set that with the others.
typedef pm_value pm_lowering(pm_builder *b, const pm_node *node);

enum {
    PM_VARIADIC = 1 << 30,
};

typedef struct pm_operator {
    const char *name;
    int since; // the first opset that this row serves; a later row of the same name takes over
    struct {
        int least, most;
    } inputs; // the first `least` must be present, as must all when `most` is PM_VARIADIC
    pm_lowering *lower;
    int variant;     // tells apart the operators that share a lowering
    bool containers; // inputs may be sequences or absent, and the lowering checks them
} pm_operator;

// One file's rows. Each is listed in families.h.
typedef struct pm_family {
    const char *domain; // "" for ONNX's own
    const pm_operator *operators;
    size_t count;
} pm_family;

#define PM_DEFINE_FAMILY(name, domain, rows) \
    const pm_family pm_##name##_family = {(domain), (rows), PM_COUNT(rows)}

#define PM_FAMILY(name) extern const pm_family pm_##name##_family;
#include "ops/families.h"
#undef PM_FAMILY

// NULL past the last one.
const pm_family *pm_family_at(size_t index);

// NULL if there is none. Operators with subgraphs belong to the runtime, and are not here.
const pm_operator *pm_find_operator(const char *domain, const char *name, int opset);

// Checks the inputs against the row, lowers the node, and checks that every output was given.
// Returns the builder's status. The message names the cause, and the caller adds the place.
pumice_status pm_lower_node(pm_builder *b, const pm_node *node);

/* ---- For lowerings ---- */

// NULL when the input is left out or is no tensor; never for a required one.
pm_value pm_input(const pm_node *node, size_t index);

// The tensors of a variadic node. NULL after a failure.
const pm_value *pm_all_inputs(pm_builder *b, const pm_node *node);

// Ignored if the node has no such output.
void pm_set_output(const pm_node *node, size_t index, pm_value value);

// NULL when the node has none. The getters fail on an attribute of the wrong kind.
const pm_attribute *pm_attr(pm_builder *b, const pm_node *node, const char *name,
                            pm_attribute_kind kind);
const pm_attribute *pm_attr_required(pm_builder *b, const pm_node *node, const char *name,
                                     pm_attribute_kind kind);
bool pm_has_attr(const pm_node *node, const char *name);

int64_t pm_attr_int(pm_builder *b, const pm_node *node, const char *name, int64_t fallback);
float pm_attr_float(pm_builder *b, const pm_node *node, const char *name, float fallback);
const char *pm_attr_string(pm_builder *b, const pm_node *node, const char *name,
                           const char *fallback);
pm_integers pm_attr_ints(pm_builder *b, const pm_node *node, const char *name); // none if absent

// An integer from 1 to INT32_MAX, such as a block size; 1 after a failure. The first requires it.
int64_t pm_attr_size(pm_builder *b, const pm_node *node, const char *name);
int64_t pm_attr_size_or(pm_builder *b, const pm_node *node, const char *name, int64_t fallback);

// An element type by its ONNX number. With PUMICE_UNDEFINED as the fallback, it is required.
pumice_type pm_attr_type(pm_builder *b, const pm_node *node, const char *name,
                         pumice_type fallback);

// The position of a string attribute among `choices`, which are separated by '|' and start with
// the default: "constant|reflect|edge".
int pm_attr_choice(pm_builder *b, const pm_node *node, const char *name, const char *choices);

// A list that later opsets moved from an attribute to an input: whichever the node has.
pm_integers pm_ints_from(pm_builder *b, const pm_node *node, const char *name, size_t input);

// An axis from -rank to rank - 1, counted from the start; 0 after a failure.
int pm_axis(pm_builder *b, int64_t axis, int rank);
int pm_attr_axis(pm_builder *b, const pm_node *node, int64_t fallback, int rank); // "axis"

// A bit for each of these axes, which may not repeat.
uint32_t pm_axes(pm_builder *b, pm_integers axes, int rank);

typedef struct pm_axis_list {
    int items[PM_MAX_RANK];
    int count;
} pm_axis_list;

// Likewise, but in their order. Listing none means all of them.
pm_axis_list pm_list_axes(pm_builder *b, pm_integers axes, int rank);

// The shape whose sizes are listed.
pm_shape pm_shape_from(pm_builder *b, pm_integers sizes);

// These are true if the builder has not failed, before or here. `what` names x in the message.
bool pm_expect_rank(pm_builder *b, pm_value x, const char *what, int least, int most);
bool pm_expect_shape(pm_builder *b, pm_value x, const char *what, const pm_shape *shape);
bool pm_expect_float(pm_builder *b, pm_value x, const char *what);
bool pm_expect_count(pm_builder *b, size_t count, const char *what, size_t expected);

// A vector with a number for each of x's channels, shaped to broadcast against x.
pm_value pm_per_channel(pm_builder *b, pm_value vector, const char *what, pm_value x);

#endif
