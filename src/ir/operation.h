// The scalar operations of maps and reductions: what every back end must compute.
#ifndef PUMICE_IR_OPERATION_H
#define PUMICE_IR_OPERATION_H

#include "base/element.h"

// Operands share one type, which is also the result's unless stated. Floats narrower than float32
// are computed and kept as float32, and only a cast rounds them. Integers wrap to their width.
// Floats follow C's <math.h> for infinities and NaN.
typedef enum pm_op {
    // One operand.
    // To any type. Float to integer truncates, saturates to int32 or the wider target and then
    // wraps; NaN gives 0. To bool is "not zero". To a narrower float rounds to nearest even, and
    // overflows as ONNX's Cast does with saturate=0.
    PM_OP_CAST,
    // Between float32, int32 and uint32. Of a constant, also from float32 to a narrower float,
    // which keeps all its precision.
    PM_OP_BITCAST,
    PM_OP_NEG,
    PM_OP_ABS,
    PM_OP_NOT, // logical for bool, bitwise for integers
    // One float operand.
    PM_OP_IS_NAN, // gives bool
    PM_OP_FLOOR,
    PM_OP_CEIL,
    PM_OP_ROUND, // ties to even
    PM_OP_SQRT,
    PM_OP_EXP,
    PM_OP_LOG,
    PM_OP_SIN,
    PM_OP_COS,
    PM_OP_TANH,
    PM_OP_SIGMOID,
    PM_OP_ERF,
    PM_OP_ATAN,
    // Two operands.
    PM_OP_ADD,
    PM_OP_SUB,
    PM_OP_MUL,
    PM_OP_DIV, // integers truncate; x / 0 is 0, and the lowest value / -1 wraps
    PM_OP_REM, // has the dividend's sign, as fmod; for integers x % 0 is 0
    PM_OP_POW, // floats only
    PM_OP_MIN, // a NaN operand gives NaN
    PM_OP_MAX,
    PM_OP_AND, // bool and integers
    PM_OP_OR,
    PM_OP_XOR,
    PM_OP_SHIFT_LEFT,  // integers; a count outside the width gives 0
    PM_OP_SHIFT_RIGHT, // logical; unsigned integers only
    PM_OP_EQUAL,       // the comparisons give bool
    PM_OP_LESS,
    PM_OP_LESS_EQUAL,
    // Three operands: a bool, then the values for true and for false.
    PM_OP_SELECT,
    // For a scatter that does not combine: the second operand.
    PM_OP_REPLACE,
    PM_OP_COUNT,
} pm_op;

// What a computed value is kept as: float32 for the narrower floats, else the type itself.
pumice_type pm_computed_type(pumice_type type);

const char *pm_op_name(pm_op op);
int pm_op_arity(pm_op op);

// The reference result. `operand` is the type of the last operand, and `result` the result's.
pm_scalar pm_op_apply(pm_op op, pumice_type operand, pumice_type result, const pm_scalar *args);

// The same for `count` elements. Operand k's start at args[k * spacing]; `results` may be the
// first.
void pm_op_apply_run(pm_op op, pumice_type operand, pumice_type result, const pm_scalar *args,
                     int64_t spacing, int64_t count, pm_scalar *results);

// What a reduction by ADD, MUL, MIN, MAX, AND or OR gives for no elements.
pm_scalar pm_op_identity(pm_op op, pumice_type type);

#endif
