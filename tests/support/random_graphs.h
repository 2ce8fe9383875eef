// Graphs for trials. Each draws its sizes and its inputs from the trial's seed.
#ifndef PUMICE_TESTS_RANDOM_GRAPHS_H
#define PUMICE_TESTS_RANDOM_GRAPHS_H

#include "support/trial.h"

typedef pm_value random_graph(trial *t);

// Odd sizes, views, strides, dilations, groups and batches. Products and windows are followed by
// any of a bias, a residual and an activation.
random_graph random_map, random_rows, random_softmax, random_indexing;
random_graph random_product, random_convolution, random_depthwise, random_pooling;

// 16 to 128 channels in multiples of 16, as real networks have and the fastest paths need.
random_graph random_aligned_product, random_aligned_convolution;

// 3x3 of stride 1, with enough channels and pixels for Winograd's method to pay.
random_graph random_square_convolution;
random_graph random_transposed_convolution;

// Float weights from 8 or 4 bits, with a zero point and a scale for each group of each column.
random_graph random_coded_product;

// Bytes less a zero point, summed as int32. Some are depthwise.
random_graph random_integer_convolution;

// A long run of element-wise steps, some of which quantise.
random_graph random_chain;

// Heads cut from one projection; maybe scaled queries, and a mask.
random_graph random_attention;

// Four convolutions with a shortcut, so that kernels read each other's temporaries.
random_graph random_block;

#endif
