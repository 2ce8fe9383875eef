// Drawing 2-D Gaussian splats: sorting them by depth, binning them into tiles and blending them.
#include <math.h>

#include "ir/derivatives.h"
#include "ir/procedure.h"
#include "ops/render/screen.h"

enum {
    MOST_CHANNELS = 1 << 16, // every few add a blend to the graph
};

// The inputs of a blend's derivative.
enum {
    SPLATS,
    ORDER,
    SORTED,
    BINS,
    INPUT_COUNT,
};

static const pm_indexing by_splat = {{0, PM_BY_INDEX(0), 2}, .any_order = true};

// `order` is [N, P, 1].
static pm_value in_order(pm_builder *b, pm_value x, pm_value order)
{
    return pm_gather(b, x, &order, 1, &x->shape, &by_splat);
}

static void unblend(pm_builder *b, const pm_backward *step)
{
    const pm_value *inputs = step->inputs;
    pm_value given[] = {step->output_gradients[0], NULL};
    given[1] = pm_reduce(b, PM_OP_ADD, pm_mul(b, given[0], step->outputs[0]), 1U << 3);
    pm_value sources[] = {inputs[SORTED], inputs[BINS], pm_concat(b, given, 2, 3)};
    const pm_shape *shape = &inputs[SPLATS]->shape;
    pm_value sorted = pm_run_procedure(b, PM_UNBLEND_SPLATS, 0, sources, PUMICE_FLOAT32, shape);
    step->input_gradients[SPLATS] =
        pm_scatter(b, PM_OP_REPLACE, pm_full(b, PUMICE_FLOAT32, shape, 0), sorted, &inputs[ORDER],
                   1, &by_splat);
}

static pm_value blend(pm_builder *b, const pm_screen *screen, pm_value splats, pm_value order,
                      pm_value bins)
{
    pm_value inputs[INPUT_COUNT] = {splats, order, in_order(b, splats, order), bins};
    pm_value image = pm_run_procedure(
        b, PM_BLEND_SPLATS, 0, (pm_value[]){inputs[SORTED], bins, NULL}, PUMICE_FLOAT32,
        PM_SHAPE(pm_dim(splats, 0), screen->size[1], screen->size[0], PM_SPLAT_CHANNELS));
    pm_derivative derivative = {unblend, .inputs = inputs, .input_count = INPUT_COUNT,
                                .output_count = 1};
    pm_give_derivative(b, &derivative, &image);
    return image;
}

static pm_value is_positive(pm_builder *b, pm_value x)
{
    pm_value above = pm_with_left(b, PM_OP_LESS, 0, x);
    return pm_binary(b, PM_OP_AND, above, pm_with(b, PM_OP_LESS, x, INFINITY));
}

// The tiles in which alpha can reach 1/255.
static pm_value span_tiles(pm_builder *b, const pm_screen *screen, pm_value xy,
                           pm_value covariances, pm_value opacities, pm_value shown)
{
    pm_value variances = pm_strided_slice(b, covariances, 2, 0, 2, 2);
    pm_value reach = pm_affine(b, pm_unary(b, PM_OP_LOG, pm_affine(b, opacities, 255, 0)), 2, 0);
    shown = pm_binary(b, PM_OP_AND, shown, is_positive(b, reach));
    pm_value radii = pm_unary(b, PM_OP_SQRT, pm_mul(b, reach, variances));
    pm_value low = pm_sub(b, xy, radii);
    return pm_span_tiles(b, screen, low, pm_add(b, xy, radii), shown);
}

static pm_value lower_draw_splats(pm_builder *b, const pm_node *node)
{
    pm_screen screen = pm_attr_screen(b, node);
    pm_value centres = pm_input(node, 0), covariances = pm_input(node, 1);
    pm_expect_floats(b, centres, "the centres", "[N, P, 3]", PM_SHAPE(-1, -1, 3));
    int64_t batch = pm_dim(centres, 0), count = pm_dim(centres, 1);
    pm_expect_floats(b, covariances, "the covariances", "[N, P, 3] like the centres",
                     &centres->shape);
    pm_value opacities = pm_batched(b, pm_input(node, 2), "the opacities", 2, batch);
    pm_value colours = pm_batched(b, pm_input(node, 3), "the colours", 3, batch);
    pm_expect_floats(b, opacities, "the opacities", "[N, P] like the centres", PM_SHAPE(-1, count));
    if (!pm_expect_floats(b, colours, "the colours", "[N, P, C] like the centres",
                          PM_SHAPE(-1, count, -1)))
        return NULL;
    int64_t channels = pm_dim(colours, 2) + 1, groups = pm_ceil_div(channels, PM_SPLAT_CHANNELS);
    if (channels - 1 > MOST_CHANNELS)
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the colours may have up to %d channels",
                         MOST_CHANNELS);
    if (pm_count(centres) == 0)
        return pm_full(b, PUMICE_FLOAT32, PM_SHAPE(batch, screen.size[1], screen.size[0], channels),
                       0);

    pm_value xy = pm_slice(b, centres, 2, 0, 2), depths = pm_slice(b, centres, 2, 2, 1), entries[3];
    for (int k = 0; k < 3; k++)
        entries[k] = pm_slice(b, covariances, 2, k, 1);
    pm_value determinant = pm_determinant(b, entries[0], entries[1], entries[1], entries[2]);
    pm_value shown = is_positive(b, depths);
    shown = pm_binary(b, PM_OP_AND, shown, is_positive(b, entries[0]));
    shown = pm_binary(b, PM_OP_AND, shown, is_positive(b, determinant));
    opacities = pm_broadcast(b, pm_unsqueeze(b, opacities, 1U << 2), &depths->shape);
    pm_value order = pm_sort(b, depths, 1, false, count);
    pm_value spans = span_tiles(b, &screen, xy, covariances, opacities, shown);
    pm_value bins = pm_bin_items(b, &screen, in_order(b, spans, order));

    // The exponent is -d' S^-1 d / 2. Alpha is one more channel, in which every splat is 1.
    pm_value factors =
        pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(3), (const float[]){-0.5f, 1, -0.5f});
    pm_value form = pm_mul(b, pm_reverse(b, pm_where(b, shown, covariances, 0), 2), factors);
    pm_value fields[] = {xy, pm_div(b, form, pm_where(b, shown, determinant, 1)), opacities, NULL};
    colours =
        pm_pad(b, colours, 2, 0, groups * PM_SPLAT_CHANNELS + 1 - channels, (pm_scalar){.f = 1});
    pm_value *images = PM_BUILDER_NEW(b, pm_value, (size_t)groups);
    for (int64_t group = 0; images && group < groups; group++) {
        pm_value own = pm_slice(b, colours, 2, group * PM_SPLAT_CHANNELS, PM_SPLAT_CHANNELS);
        fields[3] = pm_broadcast(b, own, PM_SHAPE(batch, count, PM_SPLAT_CHANNELS));
        images[group] = blend(b, &screen, pm_concat(b, fields, PM_COUNT(fields), 2), order, bins);
    }
    return images ? pm_slice(b, pm_concat(b, images, (size_t)groups, 3), 3, 0, channels) : NULL;
}

static const pm_operator operators[] = {
    {"DrawSplats", 1, {4, 4}, lower_draw_splats},
};

PM_DEFINE_FAMILY(splats, "pumice", operators);
