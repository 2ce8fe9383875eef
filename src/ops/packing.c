// Pack and Unpack: codes are the digits of a group's number, and the numbers' bits fill words.
#include <inttypes.h>

#include "ops/operator.h"

enum {
    MOST_DIGITS = 64,
};

typedef struct packing {
    uint64_t radix;
    int group, width; // codes and bits in a group
    pumice_type type; // holds a group's number
    int axis;
} packing;

static packing read_packing(pm_builder *b, const pm_node *node)
{
    packing p = {.radix = 2, .group = 1, .width = 1, .type = PUMICE_UINT32};
    p.axis = pm_attr_axis(b, node, -1, pm_rank(pm_input(node, 0)));
    bool by_bits = pm_has_attr(node, "bits");
    if (by_bits && (pm_has_attr(node, "radix") || pm_has_attr(node, "group_size")))
        pm_invalid(b, "bits excludes radix and group_size");
    int64_t radix = pm_attr_size(b, node, by_bits ? "bits" : "radix");
    if (by_bits)
        radix = INT64_C(1) << pm_min(radix, 9);
    int64_t group = by_bits ? 1 : pm_attr_size(b, node, "group_size");
    if (radix < 2 || radix > 256)
        pm_invalid(b, "a code must have from 2 to 256 values");

    int64_t numbers = 1;
    for (int64_t k = 0; k < group && !pm_failed(b); k++) {
        if (numbers > INT64_MAX / radix)
            pm_invalid(b, "a group of %" PRId64 " codes does not fit 63 bits", group);
        else
            numbers *= radix;
    }
    if (pm_failed(b))
        return p;
    p.radix = (uint64_t)radix;
    p.group = (int)group;
    while ((numbers - 1) >> p.width)
        p.width++;
    p.type = p.width > 32 ? PUMICE_UINT64 : PUMICE_UINT32;
    return p;
}

static pm_value place_values(pm_builder *b, pumice_type type, uint64_t radix, int count)
{
    uint64_t powers[MOST_DIGITS] = {1};
    for (int k = 1; k < count; k++)
        powers[k] = powers[k - 1] * radix;
    return pm_cast(b, pm_constant(b, PUMICE_UINT64, PM_SHAPE(count), powers), type);
}

// Replaces each number of the last axis by `count` digits, the least significant first.
static pm_value to_digits(pm_builder *b, pm_value x, uint64_t radix, int count)
{
    pm_value numbers = pm_unsqueeze(b, x, 1U << pm_rank(x));
    pm_value shifted = pm_div(b, numbers, place_values(b, x->type, radix, count));
    return pm_merge_axes(b, pm_with(b, PM_OP_REM, shifted, (double)radix), pm_rank(x) - 1, 2);
}

// The inverse. It makes `numbers` numbers, and takes missing digits as 0.
static pm_value from_digits(pm_builder *b, pm_value x, uint64_t radix, int count, int64_t numbers)
{
    int last = pm_rank(x) - 1;
    pm_value digits =
        pm_split_axis(b, pm_slice(b, x, last, 0, numbers * count), last, numbers, count);
    pm_value terms = pm_mul(b, digits, place_values(b, x->type, radix, count));
    uint32_t places = pm_axis_range(last + 1, last + 2);
    return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, terms, places), places);
}

static int word_bits(pm_builder *b, pumice_type type)
{
    if (type != PUMICE_UINT8 && type != PUMICE_UINT32)
        pm_invalid(b, "words must be uint8 or uint32, not %s", pumice_type_name(type));
    return type == PUMICE_UINT8 ? 8 : 32;
}

static pm_value lower_pack(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    packing p = read_packing(b, node);
    pumice_type type = pm_attr_type(b, node, "output_type", PUMICE_UINT8);
    int word = word_bits(b, type), last = pm_rank(x) - 1;

    pm_value codes = pm_cast(b, pm_move_axis(b, x, p.axis, last), p.type);
    int64_t groups = pm_ceil_div(pm_dim(codes, -1), p.group);
    pm_value bits = to_digits(b, from_digits(b, codes, p.radix, p.group, groups), 2, p.width);
    pm_value words = from_digits(b, bits, 2, word, pm_ceil_div(pm_dim(bits, -1), word));
    return pm_move_axis(b, pm_cast(b, words, type), last, p.axis);
}

static pm_value lower_unpack(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    packing p = read_packing(b, node);
    int word = word_bits(b, x->type), last = pm_rank(x) - 1;
    int64_t count = pm_read_integer(b, pm_input(node, 1)), words = pm_dim(x, p.axis);
    bool plausible = count >= 0 && count <= words * word;
    int64_t groups = plausible ? pm_ceil_div(count, p.group) : 0;
    if (!plausible || pm_ceil_div(groups * p.width, word) != words)
        return pm_invalid(b, "%" PRId64 " codes do not pack into %" PRId64 " words", count, words);

    pm_value bits = to_digits(b, pm_cast(b, pm_move_axis(b, x, p.axis, last), p.type), 2, word);
    pm_value codes = to_digits(b, from_digits(b, bits, 2, p.width, groups), p.radix, p.group);
    return pm_move_axis(b, pm_cast(b, pm_slice(b, codes, last, 0, count), PUMICE_UINT8), last,
                        p.axis);
}

static const pm_operator operators[] = {
    {"Pack", .since = 29, .inputs = {1, 1}, .lower = lower_pack},
    {"Unpack", .since = 29, .inputs = {2, 2}, .lower = lower_unpack},
};

PM_DEFINE_FAMILY(packing, "", operators);
