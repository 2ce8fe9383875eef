#include "ops/render/screen.h"

#include <inttypes.h>

#include "ir/procedure.h"

enum {
    LONGEST_SIDE = 16384,
};

// In pixels: more than rounding can move a box's side on the largest image.
static const double box_margin = 1.0 / 64;

pm_screen pm_screen_of(pm_builder *b, int64_t width, int64_t height)
{
    if (width <= LONGEST_SIDE && height <= LONGEST_SIDE)
        return (pm_screen){{width, height}};
    pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the image is %" PRId64 " by %" PRId64 "; the limit is %d",
              width, height, LONGEST_SIDE);
    return (pm_screen){{1, 1}};
}

pm_screen pm_attr_screen(pm_builder *b, const pm_node *node)
{
    int64_t width = pm_attr_size(b, node, "width");
    return pm_screen_of(b, width, pm_attr_size(b, node, "height"));
}

bool pm_expect_floats(pm_builder *b, pm_value x, const char *what, const char *form,
                      const pm_shape *shape)
{
    bool fits = x->type == PUMICE_FLOAT32 && pm_rank(x) == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = shape->dims[axis] < 0 || shape->dims[axis] == pm_dim(x, axis);
    if (!fits)
        pm_invalid(b, "%s must be float32 %s, not %s %s", what, form, pumice_type_name(x->type),
                   pm_shape_text(&x->shape).text);
    return !pm_failed(b);
}

pm_value pm_batched(pm_builder *b, pm_value x, const char *what, int rank, int64_t batch)
{
    if (!pm_expect_rank(b, x, what, rank - 1, rank))
        return pm_stand_in();
    x = pm_align(b, x, rank, rank - pm_rank(x));
    if (pm_dim(x, 0) != 1 && pm_dim(x, 0) != batch)
        return pm_invalid(b, "%s must have a batch of 1 or %" PRId64 ", not %" PRId64, what, batch,
                          pm_dim(x, 0));
    return x;
}

pm_value pm_centres(pm_builder *b, const pm_screen *screen, int axis)
{
    double size = (double)screen->size[axis];
    pm_value pixels = pm_cast(b, pm_iota(b, screen->size[axis], 1 + axis, 0), PUMICE_FLOAT32);
    return pm_with(b, PM_OP_DIV, pm_affine(b, pixels, 2, 1 - size), size);
}

pm_value pm_pair(pm_builder *b, double first, double second, int rank, int axis)
{
    const float both[] = {(float)first, (float)second};
    return pm_align(b, pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(2), both), rank, axis);
}

pm_value pm_determinant(pm_builder *b, pm_value top_left, pm_value top_right, pm_value bottom_left,
                        pm_value bottom_right)
{
    pm_value falling = pm_mul(b, top_left, bottom_right);
    return pm_sub(b, falling, pm_mul(b, top_right, bottom_left));
}

pm_value pm_where(pm_builder *b, pm_value condition, pm_value x, double otherwise)
{
    return pm_select(b, condition, x, pm_number(b, x->type, otherwise));
}

static int64_t count_tiles(const pm_screen *screen, int axis)
{
    return pm_ceil_div(screen->size[axis], PM_TILE_SIDE);
}

// The first column and row of tiles, and those after the last, as lines of the bins. A box that
// holds no pixel's centre has -1 for all four.
pm_value pm_span_tiles(pm_builder *b, const pm_screen *screen, pm_value low, pm_value high,
                       pm_value shown)
{
    pm_value edge = pm_pair(b, (double)screen->size[0] - 1, (double)screen->size[1] - 1, 3, 2);
    pm_value first = pm_unary(b, PM_OP_CEIL, pm_affine(b, low, 1, -0.5 - box_margin));
    pm_value last = pm_unary(b, PM_OP_FLOOR, pm_affine(b, high, 1, -0.5 + box_margin));
    first = pm_with(b, PM_OP_MAX, first, 0);
    last = pm_binary(b, PM_OP_MIN, last, edge);
    pm_value narrower = pm_reduce(b, PM_OP_MIN, pm_sub(b, last, first), 1U << 2);
    shown = pm_binary(b, PM_OP_AND, shown, pm_with_left(b, PM_OP_LESS_EQUAL, 0, narrower));

    pm_value ends[] = {first, pm_affine(b, last, 1, PM_TILE_SIDE)};
    pm_value start = pm_pair(b, 0, (double)count_tiles(screen, 0), 3, 2);
    for (int k = 0; k < 2; k++) {
        pm_value tile = pm_unary(b, PM_OP_FLOOR, pm_affine(b, ends[k], 1.0 / PM_TILE_SIDE, 0));
        ends[k] = pm_where(b, shown, pm_cast(b, pm_add(b, tile, start), PUMICE_INT32), -1);
    }
    return pm_concat(b, ends, 2, 2);
}

// An item adds its bit to the line where it starts and takes it from the one after its last, so
// running totals across the lines have it set in between.
pm_value pm_bin_items(pm_builder *b, const pm_screen *screen, pm_value spans)
{
    int64_t batch = pm_dim(spans, 0), words = pm_round_up(pm_ceil_div(pm_dim(spans, 1), 32), 4);
    pm_view by_word = {.step = {{1}, {0, 32, 1}, {0, 0, 0, 1}}, .fill.i = -1};
    pm_value lines = pm_apply_view(b, spans, PM_SHAPE(batch, words, 32, 4), &by_word);
    pm_value starts = pm_with(b, PM_OP_LESS, pm_iota(b, 4, 4, 3), 2);
    pm_value signs = pm_where(b, starts, pm_integer(b, PUMICE_INT32, 1), -1);
    pm_value bits = pm_binary(b, PM_OP_SHIFT_LEFT, signs, pm_iota(b, 32, 4, 2));
    bits = pm_where(b, pm_with_left(b, PM_OP_LESS_EQUAL, 0, lines), bits, 0);

    int64_t count = count_tiles(screen, 0) + count_tiles(screen, 1) + 1;
    pm_value zeros = pm_full(b, PUMICE_INT32, PM_SHAPE(batch, count, words), 0);
    pm_indexing indexing = {{0, PM_BY_INDEX(0), 1}};
    return pm_scan(b, PM_OP_ADD, pm_scatter(b, PM_OP_ADD, zeros, bits, &lines, 1, &indexing), 1);
}
