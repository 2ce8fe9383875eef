// Summaries of timings.
#ifndef CLI_STATISTICS_H
#define CLI_STATISTICS_H

#include <stddef.h>

void sort_samples(double *samples, size_t count);

// Interpolates in sorted samples, of which there is at least one: 0.5 gives the median.
double quantile(const double *sorted, size_t count, double fraction);

#endif
