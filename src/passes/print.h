// The graph and the fused kernels as text, for people.
#ifndef PUMICE_PASSES_PRINT_H
#define PUMICE_PASSES_PRINT_H

#include "base/text.h"
#include "passes/program.h"

void pm_print_graph(pm_text *text, const pm_graph *graph);
void pm_print_program(pm_text *text, const pm_program *program);

// One line without its end, such as "contract M=56x56 N=64 K=3x3x64".
void pm_print_kernel_summary(pm_text *text, const pm_kernel *kernel);

#endif
