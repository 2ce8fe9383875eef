// Scaled dot-product attention and rotary positions, as every attention operator shares them.
// Heads are laid out as [batch, heads, positions, size].
#ifndef PUMICE_OPS_ATTEND_H
#define PUMICE_OPS_ATTEND_H

#include "ops/operator.h"

// From and to [batch, positions, heads * size].
pm_value pm_split_heads(pm_builder *b, pm_value x, int64_t heads);
pm_value pm_join_heads(pm_builder *b, pm_value x);

// x after the positions of `past`, which may be NULL.
pm_value pm_after_past(pm_builder *b, pm_value past, pm_value x);

// `cache`, with each element of `update` at its place along `axis`. `places` broadcasts to
// `update`.
pm_value pm_write_along(pm_builder *b, pm_value cache, pm_value update, pm_value places, int axis);

// The optional values broadcast to the scores, which are [batch, heads, queries, keys].
typedef struct pm_attention {
    pm_value query, key, value; // adjacent heads of the query may share a head of the others
    double scale;               // 0 for one over the root of the heads' size
    double softcap;             // above 0: scores are squashed to within this
    pm_value bias;              // added to the scores; optional
    pm_value allowed;           // bool; optional
    pm_value sink;              // an extra score that only joins the softmax's sum; optional
    bool may_mask_all;          // a query that is left without a key gives 0, not NaN
} pm_attention;

// In the order of the standard operator's qk_matmul_output_mode.
typedef enum pm_attention_stage {
    PM_ATTENTION_SCALED,
    PM_ATTENTION_CAPPED,
    PM_ATTENTION_MASKED,
    PM_ATTENTION_WEIGHTS,
    PM_ATTENTION_STAGES,
} pm_attention_stage;

// `stages` may be NULL.
pm_value pm_attend(pm_builder *b, const pm_attention *a, pm_value stages[PM_ATTENTION_STAGES]);

// Narrows what is allowed, and adds to the bias.
void pm_allow_only(pm_builder *b, pm_attention *a, pm_value allowed);
void pm_add_bias(pm_builder *b, pm_attention *a, pm_value bias);

// Each key's position: int32, in a shape that broadcasts to the scores.
pm_value pm_key_positions(pm_builder *b, const pm_attention *a);

// One integer, or one for each item of the batch, likewise.
pm_value pm_per_item(pm_builder *b, pm_value numbers);

// Allows the keys from `before` a query to `after` it; a negative reach has no limit. `first` is
// the first query's position among the keys, as pm_per_item gives it.
void pm_allow_window(pm_builder *b, pm_attention *a, pm_value first, int64_t before, int64_t after);

// Turns pairs of each head's leading elements by the angles of `cos` and `sin`, which are
// [batch or 1, positions, pairs]. A pair is adjacent if interleaved, else half the span apart.
pm_value pm_rotate(pm_builder *b, pm_value x, pm_value cos, pm_value sin, bool interleaved);

// [batch or 1, count]: consecutive positions from `first`, which is one integer or one an item.
pm_value pm_positions_from(pm_builder *b, pm_value first, int64_t count);

#endif
