// Convolutions.
#include "ops/formulas.h"
#include "ops/sliding.h"

static pm_value lower_conv(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), weights = pm_input(node, 1);
    pm_window window = pm_attr_window(b, node, x, weights, NULL);
    pm_value y = pm_convolve(b, x, weights, pm_attr_int(b, node, "group", 1), &window);
    return pm_plus_channel_bias(b, y, pm_input(node, 2));
}

static pm_value lower_conv_transpose(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), weights = pm_input(node, 1);
    pm_window window = pm_attr_transposed_window(b, node, x, weights);
    pm_value y = pm_convolve_transposed(b, x, weights, pm_attr_int(b, node, "group", 1), &window);
    return pm_plus_channel_bias(b, y, pm_input(node, 2));
}

// Adds each block's elements to their places in the image.
static pm_value lower_col2im(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_shape image = pm_shape_from(b, pm_read_integers(b, pm_input(node, 1)));
    pm_shape block = pm_shape_from(b, pm_read_integers(b, pm_input(node, 2)));
    pm_window window = pm_attr_window_over(b, node, &image, &block);
    pm_shape result = {2, {1, 1}};
    for (int k = 0; k < image.rank; k++)
        pm_append_dim(b, &result, image.dims[k]);

    // The place of each tap of each block, with one past the end for the padding.
    int64_t area = pm_shape_count(&image), taps = pm_shape_count(&block);
    pm_value places = pm_reshape(b, pm_iota(b, area, 1, 0), &result);
    places = pm_slide(b, places, &window, (pm_scalar){.i = area});
    if (pm_failed(b))
        return NULL;
    int64_t batch = pm_dim(x, 0), channels = pm_dim(x, 1) / taps, blocks = pm_count(places) / taps;
    pm_expect_shape(b, x, "the input", PM_SHAPE(batch, channels * taps, blocks));
    places = pm_move_axis(b, pm_reshape(b, places, PM_SHAPE(blocks, taps)), 0, 1);

    pm_value zeros = pm_full(b, x->type, PM_SHAPE(batch, channels, area + 1), 0);
    pm_value sums = pm_scatter(b, PM_OP_ADD, zeros, pm_split_axis(b, x, 1, channels, taps), &places,
                               1, &(pm_indexing){{0, 1, PM_BY_INDEX(0)}});
    result.dims[0] = batch;
    result.dims[1] = channels;
    return pm_reshape(b, pm_slice(b, sums, 2, 0, area), &result);
}

static const pm_operator operators[] = {
    {"Col2Im", 18, {3, 3}, lower_col2im},
    {"Conv", 1, {2, 3}, lower_conv},
    {"ConvTranspose", 1, {2, 3}, lower_conv_transpose},
};

PM_DEFINE_FAMILY(convolution, "", operators);
