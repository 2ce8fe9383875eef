#include "base/element.h"

#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "base/shape.h"
#include "support/testing.h"

static uint32_t code_of(pumice_type type, double value)
{
    uint32_t code = 0;
    pm_element_store(type, &code, 0, (pm_scalar){.f = value});
    return code;
}

// The values are those of IEEE 754 and of ONNX's notes on its 8-bit and 4-bit floats.
static void narrow_floats_round_and_overflow_as_specified(void **state)
{
    (void)state;
    static const struct {
        pumice_type type;
        uint32_t code;
        double value;
    } cases[] = {
        {PUMICE_FLOAT16, 0x3c00, 1 + 0x1p-11},
        {PUMICE_FLOAT16, 0x3c01, 1 + 0x1p-11 + 0x1p-40}, // rounding twice would give 0x3c00
        {PUMICE_FLOAT16, 0x7bff, 65519.9},
        {PUMICE_FLOAT16, 0x7c00, 65520},
        {PUMICE_FLOAT16, 0x8001, -0x1p-24},
        {PUMICE_BFLOAT16, 0x4049, 3.14159},
        {PUMICE_BFLOAT16, 0x7f80, 1e300},
        {PUMICE_FLOAT8_E4M3FN, 0x7e, 464},
        {PUMICE_FLOAT8_E4M3FN, 0x7f, 465},
        {PUMICE_FLOAT8_E4M3FN, 0x01, 0x1p-9},
        {PUMICE_FLOAT8_E4M3FNUZ, 0x7f, 240},
        {PUMICE_FLOAT8_E4M3FNUZ, 0x80, INFINITY},
        {PUMICE_FLOAT8_E4M3FNUZ, 0x00, -0.0},
        {PUMICE_FLOAT8_E5M2, 0x7b, 57344},
        {PUMICE_FLOAT8_E5M2, 0xfc, -1e6},
        {PUMICE_FLOAT8_E5M2FNUZ, 0x01, 0x1p-17},
        {PUMICE_FLOAT8_E5M2FNUZ, 0x80, NAN},
        {PUMICE_FLOAT4_E2M1, 0x6, 5},
        {PUMICE_FLOAT4_E2M1, 0xf, -INFINITY},
        {PUMICE_FLOAT8_E8M0, 129, 3},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++)
        assert_int_equal(code_of(cases[i].type, cases[i].value), cases[i].code);
}

static void every_narrow_code_survives_a_round_trip(void **state)
{
    (void)state;
    for (pumice_type type = PUMICE_FLOAT32; type <= PUMICE_INT2; type++) {
        size_t bits = pumice_type_bits(type);
        for (uint32_t code = 0; pm_type_is_float(type) && bits <= 16 && code >> bits == 0; code++) {
            double value = pm_element_load(type, &code, 0).f;
            if (!isnan(value))
                assert_int_equal(code_of(type, value), code);
        }
    }
}

static void the_three_ways_to_a_half_agree(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint32_t bits[11];
        float floats[11], back[11];
        uint16_t halves[11];
        for (size_t i = 0; i < 11; i++) // with many ties
            bits[i] = random_bits(&seed) & (round % 2 ? ~0xfffU : ~0U);
        memcpy(floats, bits, sizeof floats);
        pm_convert(halves, PUMICE_FLOAT16, floats, PUMICE_FLOAT32, 11);
        pm_convert(back, PUMICE_FLOAT32, halves, PUMICE_FLOAT16, 11);
        for (size_t i = 0; i < 11; i++) {
            assert_true(isnan(floats[i]) ? isnan(back[i]) : back[i] == pm_half_to_float(halves[i]));
            if (isnan(floats[i]))
                continue;
            assert_int_equal(halves[i], pm_float_to_half(floats[i]));
            assert_int_equal(halves[i], code_of(PUMICE_FLOAT16, (double)floats[i]));
        }
    }
}

static void casts_to_integers_saturate_and_then_wrap(void **state)
{
    (void)state;
    static const struct {
        double value;
        pumice_type to;
        int64_t want;
    } cases[] = {
        {-2.9, PUMICE_INT32, -2},         {1e30, PUMICE_INT32, INT32_MAX},
        {-1e30, PUMICE_INT64, INT64_MIN}, {1e30, PUMICE_UINT64, -1},
        {4e9, PUMICE_UINT32, 4000000000}, {200, PUMICE_INT8, -56},
        {-1, PUMICE_UINT8, 255},          {9, PUMICE_INT4, -7},
        {NAN, PUMICE_INT64, 0},           {NAN, PUMICE_BOOL, 1},
        {0.25, PUMICE_BOOL, 1},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pm_scalar value = {.f = cases[i].value};
        assert_int_equal(pm_scalar_cast(value, PUMICE_FLOAT64, cases[i].to).i, cases[i].want);
    }
    assert_int_equal(pm_scalar_cast((pm_scalar){.i = 256}, PUMICE_INT32, PUMICE_BOOL).i, 1);
    assert_true(pm_scalar_cast((pm_scalar){.i = -1}, PUMICE_UINT64, PUMICE_FLOAT32).f == 0x1p64);
}

static void a_strided_copy_saturates_finite_values_only(void **state)
{
    (void)state;
    const float floats[] = {-3.4e38f, 7e4f, INFINITY, -INFINITY, 1, 0, 0, 0, 7e4f, -INFINITY};
    const uint16_t want[] = {0xfbff, 0x7bff, 0x7c00, 0xfc00, 0x3c00, 0, 0, 0, 0x7bff, 0xfc00};
    uint16_t halves[10];
    const int64_t one = 1, size = 10;
    pm_copy_strided(halves, (pm_strided){PUMICE_FLOAT16, 0, &one}, floats,
                    (pm_strided){PUMICE_FLOAT32, 0, &one}, 1, &size);
    assert_memory_equal(halves, want, sizeof want);
}

// Lays the axes out in a random order, some reversed or with gaps. Gives the elements spanned.
static int64_t random_layout(uint64_t *seed, const pm_shape *shape, int64_t *strides,
                             int64_t *offset)
{
    int64_t span = 1;
    int first = (int)random_between(seed, 0, 3), direction = random_bits(seed) % 2 ? 1 : -1;
    *offset = 0;
    for (int k = 0; k < shape->rank; k++) {
        int axis = (first + 4 * shape->rank + direction * k) % shape->rank;
        bool reversed = random_bits(seed) % 8 == 0;
        strides[axis] = reversed ? -span : span;
        *offset += reversed ? span * (shape->dims[axis] - 1) : 0;
        span = span * shape->dims[axis] + (random_bits(seed) % 4 == 0);
    }
    return span;
}

static void strided_copies_equal_a_loop_over_elements(void **state)
{
    (void)state;
    static const pumice_type types[] = {PUMICE_FLOAT32, PUMICE_FLOAT16, PUMICE_FLOAT64,
                                        PUMICE_INT8,    PUMICE_UINT8,   PUMICE_INT32,
                                        PUMICE_INT64,   PUMICE_INT4,    PUMICE_FLOAT4_E2M1};
    static const int64_t longest[] = {1, 3000, 130, 36, 12};
    uint64_t seed = 2;
    for (int round = 0; round < 600; round++) {
        pm_shape shape = {.rank = round % 5};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = random_between(&seed, 1, longest[shape.rank]);
        int64_t to_strides[4], from_strides[4];
        pm_strided to = {types[random_bits(&seed) % PM_COUNT(types)], 0, to_strides};
        pm_strided from = {types[random_bits(&seed) % PM_COUNT(types)], 0, from_strides};
        size_t bytes = pm_type_bytes(to.type, random_layout(&seed, &shape, to_strides, &to.offset));
        int64_t span = random_layout(&seed, &shape, from_strides, &from.offset);
        char *source = calloc(pm_type_bytes(from.type, span), 1);
        char *got = calloc(bytes, 1), *want = calloc(bytes, 1);

        for (int64_t i = 0, count = pm_shape_count(&shape); i < count; i++) {
            int64_t to_at = to.offset, from_at = from.offset, rest = i;
            for (int axis = 0; axis < shape.rank; rest /= shape.dims[axis++]) {
                to_at += rest % shape.dims[axis] * to_strides[axis];
                from_at += rest % shape.dims[axis] * from_strides[axis];
            }
            pm_scalar value = {.i = random_between(&seed, -200, 200)};
            value = pm_scalar_cast(value, PUMICE_INT32, from.type);
            pm_element_store(from.type, source, from_at, value);
            pm_element_store(to.type, want, to_at, pm_scalar_cast(value, from.type, to.type));
        }
        pm_copy_strided(got, to, source, from, shape.rank, shape.dims);
        assert_memory_equal(got, want, bytes);
        free(source);
        free(got);
        free(want);
    }
}

static void sizes_never_overflow(void **state)
{
    (void)state;
    assert_int_equal(pm_shape_count(&(pm_shape){2, {1 << 28, 1 << 28}}), INT64_C(1) << 56);
    assert_int_equal(pm_shape_count(&(pm_shape){3, {1 << 28, 1 << 28, 2}}), -1);
    assert_int_equal(pm_shape_count(&(pm_shape){3, {0, INT64_MAX, INT64_MAX}}), -1);
    assert_int_equal(pm_shape_count(&(pm_shape){2, {0, -1}}), -1);
    assert_int_equal(pm_shape_count(&(pm_shape){2, {5, 0}}), 0);
    assert_int_equal(pm_type_bytes(PUMICE_INT4, 3), 2);
    assert_int_equal(pm_type_bytes(PUMICE_INT64, INT64_MAX), SIZE_MAX);
    assert_string_equal(pm_shape_text(&(pm_shape){2, {1, 3}}).text, "[1, 3]");
    assert_string_equal(pumice_type_name((pumice_type)8), "undefined");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrow_floats_round_and_overflow_as_specified),
        cmocka_unit_test(every_narrow_code_survives_a_round_trip),
        cmocka_unit_test(the_three_ways_to_a_half_agree),
        cmocka_unit_test(casts_to_integers_saturate_and_then_wrap),
        cmocka_unit_test(a_strided_copy_saturates_finite_values_only),
        cmocka_unit_test(strided_copies_equal_a_loop_over_elements),
        cmocka_unit_test(sizes_never_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
