// Projecting 3-D Gaussian splats through pinhole cameras. Values keep their small axes first, and
// end in [N, P].
#include <inttypes.h>

#include "ops/render/screen.h"

enum {
    MOST_HARMONICS = 16,
};

// Beyond the screen by this share of its size, a splat is shaped as if it lay just there: the
// projection's linear approximation would stretch it across the image.
static const double screen_margin = 0.15;

// A product of some of a vector's components, and a coefficient.
typedef struct term {
    float coefficient;
    int32_t factors[3];
} term;

enum {
    X,
    Y,
    Z,
    ONE,
};

// The real spherical harmonics of degrees 0 to 3 on the unit sphere, by rising order, with the sign
// (-1)^m.
static const term harmonics[MOST_HARMONICS][2] = {
    {{0.28209479f, {ONE, ONE, ONE}}},
    {{-0.48860251f, {Y, ONE, ONE}}},
    {{0.48860251f, {Z, ONE, ONE}}},
    {{-0.48860251f, {X, ONE, ONE}}},
    {{1.09254843f, {X, Y, ONE}}},
    {{-1.09254843f, {Y, Z, ONE}}},
    {{3 * 0.31539157f, {Z, Z, ONE}}, {-0.31539157f, {ONE, ONE, ONE}}},
    {{-1.09254843f, {X, Z, ONE}}},
    {{0.54627422f, {X, X, ONE}}, {-0.54627422f, {Y, Y, ONE}}},
    {{-3 * 0.59004359f, {X, X, Y}}, {0.59004359f, {Y, Y, Y}}},
    {{2.89061144f, {X, Y, Z}}},
    {{-5 * 0.45704580f, {Y, Z, Z}}, {0.45704580f, {Y, ONE, ONE}}},
    {{5 * 0.37317633f, {Z, Z, Z}}, {-3 * 0.37317633f, {Z, ONE, ONE}}},
    {{-5 * 0.45704580f, {X, Z, Z}}, {0.45704580f, {X, ONE, ONE}}},
    {{1.44530572f, {X, X, Z}}, {-1.44530572f, {Y, Y, Z}}},
    {{-0.59004359f, {X, X, X}}, {3 * 0.59004359f, {X, Y, Y}}},
};

// A unit quaternion's rotation matrix less the identity, row by row, in its (w, x, y, z).
static const term rotation[9][2] = {
    {{-2, {2, 2}}, {-2, {3, 3}}}, {{2, {1, 2}}, {-2, {0, 3}}},  {{2, {1, 3}}, {2, {0, 2}}},
    {{2, {1, 2}}, {2, {0, 3}}},   {{-2, {1, 1}}, {-2, {3, 3}}}, {{2, {2, 3}}, {-2, {0, 1}}},
    {{2, {1, 3}}, {-2, {0, 2}}},  {{2, {2, 3}}, {2, {0, 1}}},   {{-2, {1, 1}}, {-2, {2, 2}}},
};

static pm_value sum_along(pm_builder *b, pm_value x, int axis)
{
    return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, x, 1U << axis), 1U << axis);
}

// Each of `count` polynomials of the vectors [size, N, P]: [count, N, P].
static pm_value evaluate(pm_builder *b, const term (*polynomials)[2], int64_t count, int degree,
                         pm_value vectors)
{
    float coefficients[MOST_HARMONICS][2];
    int32_t factors[3][MOST_HARMONICS][2];
    for (int64_t i = 0; i < count; i++) {
        for (int t = 0; t < 2; t++) {
            coefficients[i][t] = polynomials[i][t].coefficient;
            for (int k = 0; k < degree; k++)
                factors[k][i][t] = polynomials[i][t].factors[k];
        }
    }
    pm_value terms = pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(count, 2, 1, 1), coefficients);
    for (int k = 0; k < degree; k++) {
        pm_value which = pm_constant(b, PUMICE_INT32, PM_SHAPE(count, 2), factors[k]);
        terms = pm_mul(b, terms, pm_take(b, vectors, which, 0));
    }
    return sum_along(b, terms, 1);
}

// Along the first axis. A vector of zeros stays as it is.
static pm_value normalise(pm_builder *b, pm_value vectors)
{
    pm_value square = pm_reduce(b, PM_OP_ADD, pm_mul(b, vectors, vectors), 1);
    return pm_div(b, vectors, pm_unary(b, PM_OP_SQRT, pm_with(b, PM_OP_MAX, square, 1e-24)));
}

// [P, size] as [size, 1, P].
static pm_value planes_of(pm_builder *b, pm_value rows)
{
    return pm_unsqueeze(b, pm_move_axis(b, rows, 1, 0), 1U << 1);
}

// The splats' axes in the world, each as long as its deviation: [coordinate, axis, 1, P].
static pm_value axes_of(pm_builder *b, pm_value scales, pm_value rotations)
{
    pm_value turned = evaluate(b, rotation, 9, 2, normalise(b, planes_of(b, rotations)));
    static const float identity[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    turned = pm_add(b, turned, pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(9, 1, 1), identity));
    turned = pm_split_axis(b, turned, 0, 3, 3);
    return pm_mul(b, turned, planes_of(b, scales));
}

// The entries xx, xy and yy of A A', plus `blur` on the diagonal, for A [2, 3, N, P].
static pm_value covariances_of(pm_builder *b, pm_value a, float blur)
{
    pm_value left =
        pm_take(b, a, pm_constant(b, PUMICE_INT32, PM_SHAPE(3), (int32_t[]){0, 0, 1}), 0);
    pm_value right =
        pm_take(b, a, pm_constant(b, PUMICE_INT32, PM_SHAPE(3), (int32_t[]){0, 1, 1}), 0);
    pm_value sums = sum_along(b, pm_mul(b, left, right), 1);
    return pm_add(b, sums,
                  pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(3, 1, 1), (float[]){blur, 0, blur}));
}

// Gives [N, P, C]. `rays` run from the camera to the splats, in the world.
static pm_value shade(pm_builder *b, pm_value coefficients, pm_value rays)
{
    pm_value directions = pm_pad(b, normalise(b, rays), 0, 0, 1, (pm_scalar){.f = 1});
    pm_value basis = evaluate(b, harmonics, pm_dim(coefficients, 1), 3, directions);
    basis = pm_unsqueeze(b, pm_move_axis(b, basis, 0, 2), 1U << 3);
    pm_value sums = sum_along(b, pm_mul(b, basis, coefficients), 2);
    return pm_with(b, PM_OP_MAX, pm_affine(b, sums, 1, 0.5), 0);
}

static bool check_inputs(pm_builder *b, const pm_node *node)
{
    int64_t count = pm_dim(pm_input(node, 0), 0), terms = pm_dim(pm_input(node, 3), 1);
    pm_expect_floats(b, pm_input(node, 0), "the positions", "[P, 3]", PM_SHAPE(-1, 3));
    pm_expect_floats(b, pm_input(node, 1), "the scales", "[P, 3] like the positions",
                     PM_SHAPE(count, 3));
    pm_expect_floats(b, pm_input(node, 2), "the rotations", "[P, 4] like the positions",
                     PM_SHAPE(count, 4));
    pm_expect_floats(b, pm_input(node, 3), "the harmonics", "[P, K, C] like the positions",
                     PM_SHAPE(count, -1, -1));
    if (terms != 1 && terms != 4 && terms != 9 && terms != MOST_HARMONICS)
        pm_invalid(b, "a splat must have 1, 4, 9 or 16 harmonics, not %" PRId64, terms);
    pm_expect_floats(b, pm_input(node, 4), "the views", "[N, 4, 4]", PM_SHAPE(-1, 4, 4));
    return pm_expect_floats(b, pm_input(node, 5), "the lenses", "[N, 4] like the views",
                            PM_SHAPE(pm_dim(pm_input(node, 4), 0), 4));
}

static pm_value lower_project_splats(pm_builder *b, const pm_node *node)
{
    pm_screen screen = pm_attr_screen(b, node);
    float nearest = pm_attr_float(b, node, "near", 0.2f),
          blur = pm_attr_float(b, node, "blur", 0.3f);
    if (!check_inputs(b, node))
        return NULL;
    pm_value view = pm_unsqueeze(b, pm_move_axis(b, pm_input(node, 4), 0, 2), 1U << 3);
    view = pm_slice(b, view, 0, 0, 3);
    pm_value turn = pm_slice(b, view, 1, 0, 3);
    pm_value seen = sum_along(b, pm_mul(b, turn, planes_of(b, pm_input(node, 0))), 1);
    seen = pm_add(b, seen, pm_pick(b, view, 1, 3));
    pm_value depth = pm_slice(b, seen, 0, 2, 1),
             in_front = pm_with_left(b, PM_OP_LESS, nearest, depth);
    pm_value distance = pm_where(b, in_front, depth, 1);

    pm_value lens = pm_unsqueeze(b, pm_move_axis(b, pm_input(node, 5), 0, 1), 1U << 2);
    pm_value focus = pm_slice(b, lens, 0, 0, 2), middle = pm_slice(b, lens, 0, 2, 2);
    pm_value tangents = pm_div(b, pm_slice(b, seen, 0, 0, 2), distance);
    pm_value pixels = pm_add(b, pm_mul(b, tangents, focus), middle);
    pm_value centres = pm_concat(b, (pm_value[]){pixels, pm_where(b, in_front, depth, 0)}, 2, 0);

    // How a pixel moves with a point in the world: (focus * turn - (pixel - middle) * forward) / z.
    pm_value size = pm_pair(b, (double)screen.size[0], (double)screen.size[1], 3, 0);
    pm_value held = pm_binary(b, PM_OP_MAX, pixels, pm_affine(b, size, -screen_margin, 0));
    held = pm_binary(b, PM_OP_MIN, held, pm_affine(b, size, 1 + screen_margin, 0));
    held = pm_unsqueeze(b, pm_sub(b, held, middle), 1U << 1);
    pm_value sideways = pm_slice(b, turn, 0, 0, 2), forward = pm_slice(b, turn, 0, 2, 1);
    pm_value rates = pm_determinant(b, pm_unsqueeze(b, focus, 1U << 1), held, forward, sideways);
    rates = pm_unsqueeze(b, pm_div(b, rates, distance), 1U << 2);
    pm_value axes = pm_mul(b, rates, axes_of(b, pm_input(node, 1), pm_input(node, 2)));
    pm_set_output(node, 1, pm_move_axis(b, covariances_of(b, sum_along(b, axes, 1), blur), 0, 2));

    pm_value rays = sum_along(b, pm_mul(b, turn, pm_unsqueeze(b, seen, 1U << 1)), 0);
    pm_set_output(node, 2, shade(b, pm_input(node, 3), rays));
    return pm_move_axis(b, centres, 0, 2);
}

static const pm_operator operators[] = {
    {"ProjectSplats", 1, {6, 6}, lower_project_splats},
};

PM_DEFINE_FAMILY(projection, "pumice", operators);
