// Whether an output is near enough to a stored one.
#ifndef CLI_COMPARISON_H
#define CLI_COMPARISON_H

#include "options.h"

// `step` is 0 unless the output is quantised. Raises `*worst` to the output's error, as a share of
// its largest expected value.
bool compare_output(const char *name, const pumice_tensor *got, const pumice_tensor *expected,
                    double step, const cli_options *options, double *worst, pumice_error *error);

#endif
