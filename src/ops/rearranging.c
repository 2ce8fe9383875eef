// Operators that put elements in another order.
#include <inttypes.h>

#include "ops/operator.h"

static pm_value lower_transpose(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int rank = pm_rank(x);
    pm_integers listed = pm_attr_ints(b, node, "perm");
    pm_axis_list order = pm_list_axes(b, listed, rank);
    pm_expect_count(b, (size_t)order.count, "perm", (size_t)rank);
    for (int axis = 0; listed.count == 0 && axis < rank; axis++)
        order.items[axis] = rank - 1 - axis;
    return pm_transpose(b, x, order.items);
}

static pm_value lower_tile(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers repeats = pm_read_integers(b, pm_input(node, 1));
    pm_expect_count(b, repeats.count, "repeats", (size_t)pm_rank(x));
    for (size_t axis = 0; axis < repeats.count && !pm_failed(b); axis++)
        x = pm_repeat_all(b, x, (int)axis, repeats.items[axis]);
    return x;
}

// Whether a block's position is the inner part of a channel's number, rather than the outer.
static bool blocks_are_inner(pm_builder *b, const pm_node *node)
{
    return pm_attr_choice(b, node, "mode", "DCR|CRD");
}

static pm_value lower_depth_to_space(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t block = pm_attr_size(b, node, "blocksize");
    int64_t batch = pm_dim(x, 0), height = pm_dim(x, 2), width = pm_dim(x, 3);
    int64_t channels = pm_dim(x, 1) / (block * block);
    pm_expect_rank(b, x, "the input", 4, 4);
    if (channels * block * block != pm_dim(x, 1))
        return pm_invalid(
            b, "the square of blocksize %" PRId64 " does not divide the %" PRId64 " channels",
            block, pm_dim(x, 1));
    if (blocks_are_inner(b, node))
        x = pm_reshape(b, x, PM_SHAPE(batch, channels, block, block, height, width));
    else
        x = pm_move_axis(
            b, pm_reshape(b, x, PM_SHAPE(batch, block, block, channels, height, width)), 3, 1);
    x = pm_transpose(b, x, (const int[]){0, 1, 4, 2, 5, 3});
    return pm_reshape(b, x, PM_SHAPE(batch, channels, height * block, width * block));
}

static pm_value lower_space_to_depth(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t block = pm_attr_size(b, node, "blocksize");
    pm_expect_rank(b, x, "the input", 4, 4);
    if (pm_dim(x, 2) % block != 0 || pm_dim(x, 3) % block != 0)
        return pm_invalid(b, "blocksize %" PRId64 " does not divide the height and width of %s",
                          block, pm_shape_text(&x->shape).text);
    x = pm_split_axis(b, x, 3, pm_dim(x, 3) / block, block);
    x = pm_split_axis(b, x, 2, pm_dim(x, 2) / block, block);
    x = pm_transpose(b, x, (const int[]){0, 1, 3, 5, 2, 4});
    return pm_merge_axes(b, blocks_are_inner(b, node) ? x : pm_move_axis(b, x, 1, 3), 1, 3);
}

static pm_value lower_reverse_sequence(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), lengths = pm_input(node, 1);
    int rank = pm_rank(x);
    int batch = pm_axis(b, pm_attr_int(b, node, "batch_axis", 1), rank);
    int time = pm_axis(b, pm_attr_int(b, node, "time_axis", 0), rank);
    if (batch == time)
        return pm_invalid(b, "batch_axis and time_axis are both %d", time);
    pm_expect_shape(b, lengths, "sequence_lens", PM_SHAPE(pm_dim(x, batch)));

    pm_value step = pm_iota(b, pm_dim(x, time), rank, time);
    pm_value last =
        pm_affine(b, pm_align(b, pm_cast(b, lengths, PUMICE_INT32), rank, batch), 1, -1);
    pm_value mirrored = pm_sub(b, last, step);
    pm_value from = pm_select(b, pm_with(b, PM_OP_LESS, mirrored, 0), step, mirrored);
    return pm_take_along(b, x, pm_broadcast(b, from, &x->shape), time);
}

static pm_value lower_trilu(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), shift = pm_input(node, 1);
    pm_expect_rank(b, x, "the input", 2, PM_MAX_RANK);
    int64_t diagonal = shift ? pm_read_integer(b, shift) : 0;
    diagonal = pm_max(-pm_dim(x, -2), pm_min(diagonal, pm_dim(x, -1)));
    pm_value edge = pm_affine(b, pm_iota(b, pm_dim(x, -2), 2, 0), 1, (double)diagonal);
    pm_value column = pm_iota(b, pm_dim(x, -1), 2, 1);
    pm_value kept = pm_attr_int(b, node, "upper", 1) ? pm_binary(b, PM_OP_LESS_EQUAL, edge, column)
                                                     : pm_binary(b, PM_OP_LESS_EQUAL, column, edge);
    return pm_select(b, kept, x, pm_number(b, x->type, 0));
}

static const pm_operator operators[] = {
    {"DepthToSpace", 1, {1, 1}, lower_depth_to_space},
    {"ReverseSequence", 10, {2, 2}, lower_reverse_sequence},
    {"SpaceToDepth", 1, {1, 1}, lower_space_to_depth},
    {"Tile", 6, {2, 2}, lower_tile},
    {"Transpose", 1, {1, 1}, lower_transpose},
    {"Trilu", 14, {1, 2}, lower_trilu},
};

PM_DEFINE_FAMILY(rearranging, "", operators);
