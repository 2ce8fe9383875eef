// ONNX's Gradient operator. It refers to the values of the graph around it by name, so it belongs
// with the operators that have subgraphs.
#ifndef PUMICE_RUNTIME_DIFFERENTIATE_H
#define PUMICE_RUNTIME_DIFFERENTIATE_H

#include "runtime/control.h"

#define PM_TRAINING_DOMAIN "ai.onnx.preview.training"

void pm_lower_gradient(const pm_control_node *control);

// Fills the frame's `variables` and `names`, if it needs a Gradient node.
void pm_find_variables(pm_walk *walk, pm_frame *frame);

// Calls the walk's `iterate`, and notes that no gradient passes through those iterations.
void pm_iterate_without_gradient(pm_walk *walk, const pm_iteration *loop);

#endif
