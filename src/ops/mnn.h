// What the lowerings of the domain "mnn" share. Only the MNN reader writes such nodes: they hold
// the rules in which MNN's operators differ from ONNX's, and are no public interface.
#ifndef PUMICE_OPS_MNN_H
#define PUMICE_OPS_MNN_H

#include "ops/delegate.h"
#include "ops/formulas.h"

// MNN's converter leaves some operands of mixed types. They meet in a float, or else in int32.
pumice_type pm_mnn_common_type(pumice_type first, pumice_type second);

// What a scatter does for the BinaryOp in the attribute "code"; none or a negative one overwrites.
pm_op pm_mnn_combiner(pm_builder *b, const pm_node *node);

// The row-major position of each of x's elements.
pm_value pm_positions(pm_builder *b, pm_value x);

// `base` with `updates` combined in at these row-major positions, which are broadcast.
pm_value pm_scatter_flat(pm_builder *b, pm_op op, pm_value base, pm_value updates,
                         pm_value positions);

#define PM_DELEGATE(b, name, node, ...)                               \
    pm_delegate((b), (name), (node), (const pm_value[]){__VA_ARGS__}, \
                PM_COUNT(((const pm_value[]){__VA_ARGS__})))

// A node that only holds attributes, for pm_delegate.
#define PM_ATTRIBUTES(...)                                               \
    (&(const pm_node){.attributes = (const pm_attribute[]){__VA_ARGS__}, \
                      .attribute_count = PM_COUNT(((const pm_attribute[]){__VA_ARGS__}))})
#define PM_INT_ATTRIBUTE(name, value)      \
    {                                      \
        (name), NULL, PM_ATTRIBUTE_INT, 1, \
        {                                  \
            .ints = &(const int64_t)       \
            {                              \
                (value)                    \
            }                              \
        }                                  \
    }
#define PM_INTS_ATTRIBUTE(name, values, count)    \
    {                                             \
        (name), NULL, PM_ATTRIBUTE_INTS, (count), \
        {                                         \
            .ints = (values)                      \
        }                                         \
    }
#define PM_STRING_ATTRIBUTE(name, value)      \
    {                                         \
        (name), NULL, PM_ATTRIBUTE_STRING, 1, \
        {                                     \
            .strings = &(const char *const)   \
            {                                 \
                (value)                       \
            }                                 \
        }                                     \
    }

#endif
