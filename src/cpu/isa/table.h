// Every routine, compiled over the vector layer of the file that includes this.
#ifndef PUMICE_CPU_ISA_TABLE_H
#define PUMICE_CPU_ISA_TABLE_H

#include "cpu/isa/chains.h"
#include "cpu/isa/coded.h"
#include "cpu/isa/copies.h"
#include "cpu/isa/double_quads.h"
#include "cpu/isa/longs.h"
#include "cpu/isa/maps.h"
#include "cpu/isa/products.h"
#include "cpu/isa/sliding.h"
#include "cpu/isa/windows.h"
#include "cpu/isa/winograd.h"

PRODUCT(float, FLOATS)
PRODUCT(pair, PAIRS)
#if !defined(NO_QUADS)
PRODUCT(quad, QUADS)
#endif

const pm_isa ISA_TABLE = {
    .name = ISA_NAME,
    .lanes = LANES,
    .panel_columns = PANEL_COLUMNS,
    .float_maps =
        {
            [PM_OP_NEG] = float_neg,
            [PM_OP_ABS] = float_abs,
            [PM_OP_IS_NAN] = float_is_nan,
            [PM_OP_FLOOR] = float_floor,
            [PM_OP_CEIL] = float_ceil,
            [PM_OP_ROUND] = float_round,
            [PM_OP_SQRT] = float_sqrt,
            [PM_OP_EXP] = float_exp,
            [PM_OP_LOG] = float_log,
            [PM_OP_SIN] = float_sin,
            [PM_OP_COS] = float_cos,
            [PM_OP_TANH] = float_tanh,
            [PM_OP_SIGMOID] = float_sigmoid,
            [PM_OP_ERF] = float_erf,
            [PM_OP_ATAN] = float_atan,
            [PM_OP_ADD] = float_add,
            [PM_OP_SUB] = float_sub,
            [PM_OP_MUL] = float_mul,
            [PM_OP_DIV] = float_div,
            [PM_OP_POW] = float_pow,
            [PM_OP_MIN] = float_min,
            [PM_OP_MAX] = float_max,
            [PM_OP_EQUAL] = float_equal,
            [PM_OP_LESS] = float_less,
            [PM_OP_LESS_EQUAL] = float_less_equal,
            [PM_OP_SELECT] = any_select,
        },
    .int_maps =
        {
            [PM_OP_NEG] = int_neg,
            [PM_OP_ABS] = int_abs,
            [PM_OP_ADD] = int_add,
            [PM_OP_SUB] = int_sub,
            [PM_OP_MUL] = int_mul,
            [PM_OP_MIN] = int_min,
            [PM_OP_MAX] = int_max,
            [PM_OP_AND] = int_and,
            [PM_OP_OR] = int_or,
            [PM_OP_XOR] = int_xor,
            [PM_OP_SHIFT_LEFT] = int_shift_left,
            [PM_OP_SHIFT_RIGHT] = int_shift_right,
            [PM_OP_EQUAL] = int_equal,
            [PM_OP_LESS] = int_less,
            [PM_OP_LESS_EQUAL] = int_less_equal,
            [PM_OP_SELECT] = any_select,
        },
    .long_maps =
        {
            [PM_OP_ADD] = long_add,
            [PM_OP_SUB] = long_sub,
            [PM_OP_MUL] = long_mul,
            [PM_OP_MIN] = long_min,
            [PM_OP_MAX] = long_max,
            [PM_OP_EQUAL] = long_equal,
            [PM_OP_LESS] = long_less,
            [PM_OP_LESS_EQUAL] = long_less_equal,
            [PM_OP_SELECT] = long_select,
        },
    .chain = chain_block,
    .helpers =
        {
            [PM_HELPER_FLOAT_TO_INT] = float_to_int,
            [PM_HELPER_INT_TO_FLOAT] = int_to_float,
            [PM_HELPER_FLOAT_TO_BOOL] = float_to_bool,
            [PM_HELPER_INT_TO_BOOL] = int_to_bool,
            [PM_HELPER_SIGN_EXTEND] = sign_extend,
            [PM_HELPER_READ_INT8] = read_int8,
            [PM_HELPER_READ_UINT8] = read_uint8,
            [PM_HELPER_READ_INT16] = read_int16,
            [PM_HELPER_READ_UINT16] = read_uint16,
            [PM_HELPER_WRITE_8] = write_8,
            [PM_HELPER_WRITE_16] = write_16,
            [PM_HELPER_COPY] = copy_block,
            [PM_HELPER_COPY_WIDE] = copy_wide,
            [PM_HELPER_INT_TO_LONG] = int_to_long,
            [PM_HELPER_LONG_TO_INT] = long_to_int,
            [PM_HELPER_LONG_TO_FLOAT] = long_to_float,
            [PM_HELPER_LONG_TO_BOOL] = long_to_bool,

        },
    .float_folds =
        {
            [PM_OP_ADD] = float_add_fold,
            [PM_OP_MIN] = float_min_fold,
            [PM_OP_MAX] = float_max_fold,
        },
    .int_folds =
        {
            [PM_OP_ADD] = int_add_fold,
            [PM_OP_MIN] = int_min_fold,
            [PM_OP_MAX] = int_max_fold,
        },
    .float_product = float_product,
    .pair_product = pair_product,
#if !defined(NO_QUADS)
    .quad_product = quad_product,
    .quads_saturate = true,
#endif
#if defined(DOUBLE_QUADS)
    .double_quad_product = double_quad_product,
#endif
    .decode = decode,
    .coded_product = coded_product,
    .windows = {weighted_sum_windows, weighted_byte_windows, sum_windows, max_windows},
    .find_sliding = find_sliding,
    .winograd_2 = {transform_input_2, transform_filter_2, transform_output_2},
    .winograd_4 = {transform_input_4, transform_filter_4, transform_output_4},
};

#endif
