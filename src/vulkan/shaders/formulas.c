// The GLSL for each type and scalar operation of ir/operation.h.
#include <math.h>
#include <string.h>

#include "base/minifloat.h"
#include "vulkan/shaders/hooks.h"

typedef enum kind {
    FLOAT,
    INT,
    UINT,
    BOOL,
    WIDE,
    UNSIGNED_WIDE,
    KIND_COUNT,
} kind;

static kind kind_of(pumice_type type)
{
    if (pm_type_is_float(type) || type == PUMICE_BOOL)
        return type == PUMICE_BOOL ? BOOL : FLOAT;
    if (pumice_type_bits(type) == 64)
        return pm_type_is_signed(type) ? WIDE : UNSIGNED_WIDE;
    return pm_type_is_signed(type) ? INT : UINT;
}

const char *pm_glsl_type(pm_writer *w, pumice_type type, bool vector)
{
    static const char *const scalars[] = {"float", "int", "uint", "bool", "wide", "wide"};
    static const char *const vectors[] = {"vec4", "ivec4", "uvec4", "bvec4", "wide[4]", "wide[4]"};
    w->uses_wide |= kind_of(type) >= WIDE;
    return (vector ? vectors : scalars)[kind_of(type)];
}

const char *pm_glsl_literal(pm_writer *w, pumice_type type, pm_scalar value, bool fixed)
{
    uint32_t varying = fixed ? 0 : UINT32_MAX;
    if (kind_of(type) >= WIDE) {
        const char *low = pm_uint(w, value.i, varying);
        const char *high = pm_uint(w, (int64_t)((uint64_t)value.i >> 32), varying);
        return pm_say(w, "%s(%s, %s)", pm_glsl_type(w, type, false), low, high);
    }
    if (kind_of(type) != FLOAT)
        return pm_say(w, "%s(%s)", pm_glsl_type(w, type, false), pm_uint(w, value.i, varying));
    float single = (float)value.f;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    if ((fixed || w->context->specialise) && (isnormal(single) || bits == 0))
        return pm_say(w, single < 0 ? "(%s)" : "%s", pm_float_text(single).text);
    return pm_say(w, "uintBitsToFloat(%s)", pm_uint(w, bits, varying));
}

// $0, $1 and $2 are the operands. A missing entry means the one to its left.
static const char *const formulas[PM_OP_COUNT][KIND_COUNT] = {
    [PM_OP_NEG] = {"-$0", [WIDE] = "wide_negate($0)"},
    [PM_OP_ABS] = {"abs($0)", [UINT] = "$0", [WIDE] = "wide_abs($0)", "$0"},
    [PM_OP_NOT] = {"~$0", [BOOL] = "!$0", "~$0"},
    [PM_OP_IS_NAN] = {"is_nan($0)"},
    [PM_OP_FLOOR] = {"floor($0)"},
    [PM_OP_CEIL] = {"ceil($0)"},
    [PM_OP_ROUND] = {"roundEven($0)"},
    [PM_OP_SQRT] = {"sqrt_of($0)"},
    [PM_OP_EXP] = {"exp($0)"},
    [PM_OP_LOG] = {"log_of($0)"},
    [PM_OP_SIN] = {"sin_of($0)"},
    [PM_OP_COS] = {"cos_of($0)"},
    [PM_OP_TANH] = {"tanh_of($0)"},
    [PM_OP_SIGMOID] = {"sigmoid_of($0)"},
    [PM_OP_ERF] = {"erf_of($0)"},
    [PM_OP_ATAN] = {"atan_of($0)"},
    [PM_OP_ADD] = {"$0 + $1", [BOOL] = "$0 || $1", "wide_add($0, $1)"},
    [PM_OP_SUB] = {"$0 - $1", [BOOL] = "$0 != $1", "wide_subtract($0, $1)"},
    [PM_OP_MUL] = {"$0 * $1", [BOOL] = "$0 && $1", "wide_multiply($0, $1)"},
    [PM_OP_DIV] = {"$0 / $1", "divide($0, $1)", [WIDE] = "signed_divide($0, $1)",
                   "long_division($0, $1).xy"},
    [PM_OP_REM] = {"remainder_of($0, $1)", [WIDE] = "signed_remainder($0, $1)",
                   "long_division($0, $1).zw"},
    [PM_OP_POW] = {"pow_of($0, $1)"},
    [PM_OP_MIN] = {"min_of($0, $1)", "min($0, $1)", [BOOL] = "$0 && $1",
                   "signed_less($0, $1) ? $0 : $1", "unsigned_less($0, $1) ? $0 : $1"},
    [PM_OP_MAX] = {"max_of($0, $1)", "max($0, $1)", [BOOL] = "$0 || $1",
                   "signed_less($0, $1) ? $1 : $0", "unsigned_less($0, $1) ? $1 : $0"},
    [PM_OP_AND] = {"$0 & $1", [BOOL] = "$0 && $1", "$0 & $1"},
    [PM_OP_OR] = {"$0 | $1", [BOOL] = "$0 || $1", "$0 | $1"},
    [PM_OP_XOR] = {"$0 ^ $1", [BOOL] = "$0 != $1", "$0 ^ $1"},
    [PM_OP_SHIFT_LEFT] = {"uint($1) < 32 ? $0 << $1 : 0", [WIDE] = "wide_shift_left($0, $1)"},
    [PM_OP_SHIFT_RIGHT] = {"uint($1) < 32 ? $0 >> $1 : 0", [WIDE] = "wide_shift_right($0, $1)"},
    [PM_OP_EQUAL] = {"$0 == $1"},
    [PM_OP_LESS] = {"$0 < $1", [BOOL] = "!$0 && $1", "signed_less($0, $1)",
                    "unsigned_less($0, $1)"},
    [PM_OP_LESS_EQUAL] = {"$0 <= $1", [BOOL] = "!$0 || $1", "!signed_less($1, $0)",
                          "!unsigned_less($1, $0)"},
    [PM_OP_SELECT] = {"$0 ? $1 : $2"},
    [PM_OP_REPLACE] = {"$1"},
};

// For floats, where the device cannot be asked to keep NaNs. Its compiler may then invert a
// comparison, or turn one that selects into a minimum, so only the bits can tell.
static const char *const wary_formulas[PM_OP_COUNT] = {
    [PM_OP_LOG] = "unless_nan(log_of($0), $0)",
    [PM_OP_MIN] = "unless_nan(min_of($0, $1), $1)",
    [PM_OP_MAX] = "unless_nan(max_of($0, $1), $1)",
    [PM_OP_EQUAL] = "neither_nan($0, $1) && $0 == $1",
    [PM_OP_LESS] = "neither_nan($0, $1) && $0 < $1",
    [PM_OP_LESS_EQUAL] = "neither_nan($0, $1) && $0 <= $1",
};

// By the result's kind, then the operand's.
static const char *const casts[KIND_COUNT][KIND_COUNT] = {
    [FLOAT] = {"$0", "float($0)", [WIDE] = "signed_to_float($0)", "unsigned_to_float($0)"},
    [INT] = {"to_int($0)", "int($0)", [WIDE] = "int($0.x)"},
    [UINT] = {"to_uint($0)", "uint($0)", [WIDE] = "$0.x"},
    [BOOL] = {"magnitude_bits($0) != 0", "bool($0)", [WIDE] = "$0 != wide(0)"},
    [WIDE] = {"float_to_signed($0)", "widen($0)", [BOOL] = "widen(uint($0))", "$0"},
    [UNSIGNED_WIDE] = {"float_to_unsigned($0)", "widen($0)", [BOOL] = "widen(uint($0))", "$0"},
};

static const char *const bitcasts[KIND_COUNT][KIND_COUNT] = {
    [FLOAT] = {"$0", "intBitsToFloat($0)", "uintBitsToFloat($0)"},
    [INT] = {"floatBitsToInt($0)", "int($0)"},
    [UINT] = {"floatBitsToUint($0)", "uint($0)"},
};

static const char *fill_in(pm_writer *w, const char *const *row, kind operand,
                           const char *const *args)
{
    while (!row[operand])
        operand--;
    pm_text text = pm_text_make(w->arena);
    for (const char *c = row[operand]; *c; c++) {
        if (*c == '$')
            pm_text_append(&text, args[*++c - '0']);
        else
            pm_text_append_bytes(&text, c, 1);
    }
    w->failed |= text.failed;
    return text.failed ? "" : text.data;
}

static const char *round_float(pm_writer *w, pumice_type type, const char *value)
{
    w->uses_minifloats = true;
    if (type == PUMICE_FLOAT8_E8M0)
        return pm_say(w, "round_e8m0(%s)", value);
    const pm_minifloat *format = pm_minifloat_format(type);
    const double landmarks[] = {pm_minifloat_decode(type, format->largest),
                                pm_minifloat_decode(type, pm_minifloat_encode(type, INFINITY)),
                                pm_minifloat_decode(type, format->nan)};
    const char *text[3];
    for (int i = 0; i < 3; i++)
        text[i] = pm_glsl_literal(w, PUMICE_FLOAT32, (pm_scalar){.f = landmarks[i]}, true);
    return pm_say(w, "round_minifloat(%s, %d, %d, %s, %s, %s)", value, format->mantissa_bits,
                  format->bias, text[0], text[1], text[2]);
}

const char *pm_formula(pm_writer *w, pm_op op, pumice_type operand, pumice_type result,
                       const char *const *args)
{
    kind from = kind_of(operand), to = kind_of(result);
    size_t bits = pumice_type_bits(result);
    w->uses_wide |= from >= WIDE || to >= WIDE;
    const char *value;
    if (op == PM_OP_CAST && from == FLOAT && to == UINT && bits < 32)
        value = pm_say(w, "uint(to_int(%s))", args[0]);
    else if (from == FLOAT && wary_formulas[op] && !w->context->caps->keeps_nans)
        value = fill_in(w, &wary_formulas[op], FLOAT, args);
    else
        value = fill_in(w,
                        op == PM_OP_CAST      ? casts[to]
                        : op == PM_OP_BITCAST ? bitcasts[to]
                                              : formulas[op],
                        from, args);
    if (bits >= 32 || to == BOOL)
        return value;
    if (to == FLOAT)
        return op == PM_OP_CAST ? round_float(w, result, value) : value;
    return pm_say(w, "bitfieldExtract(%s, 0, %zu)", value, bits);
}
