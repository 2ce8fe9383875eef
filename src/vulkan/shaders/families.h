// The templates: for each, the variants worth trying and the writing of its hooks.
#ifndef PUMICE_VULKAN_SHADERS_FAMILIES_H
#define PUMICE_VULKAN_SHADERS_FAMILIES_H

#include "vulkan/shaders/writer.h"

typedef enum pm_family {
    PM_FAMILY_MAP, // scatters too
    PM_FAMILY_ROWS,
    PM_FAMILY_SCAN,
    PM_FAMILY_SORT,
    PM_FAMILY_PORTABLE,
    PM_FAMILY_STAGED,
    PM_FAMILY_QUADS,
} pm_family;

// What pm_vk_variant's knobs mean. The templates describe each one.
enum {
    PM_KNOB_THREADS,
    PM_KNOB_UNROLL, // a map's ITEMS
    PM_KNOB_LANES_M,
    PM_KNOB_LANES_N,
    PM_KNOB_LANES_K, // a row's COL_LANES
    PM_KNOB_TILE_M,
    PM_KNOB_TILE_N,
    PM_KNOB_SHARES_A,
};

enum {
    PM_WEIGHTS_PLAIN = 0,
    PM_WEIGHTS_ROWS,  // [group][K][N]
    PM_WEIGHTS_TILES, // see kernels/weights.glsl
};

/* ---- ranking.c ---- */

// The cheapest variants offered so far, cheapest first.
typedef struct pm_ranking {
    pm_vk_variant *variants;
    double costs[PM_VK_MAX_VARIANTS];
    int count, limit;
} pm_ranking;

void pm_offer(pm_ranking *ranking, pm_vk_variant variant, double cost);

// A role's size as the cost models see it. A size that may change with the input is rounded to one
// of a few classes, so that new shapes keep their shaders.
int64_t pm_nominal_size(const pm_vk_context *context, const pm_kernel *kernel, pm_loop_role role,
                        uint32_t padded_loops);

/* ---- rows.c and rows_costs.c: every kernel but contractions ---- */

typedef struct pm_row_shape {
    int vector_loop; // along which the hooks are 4 wide, or -1
    uint32_t padded_loops;
    int row_width, col_width;
    int reductions;
    bool rows_adjacent;   // neighbouring rows are neighbours in memory, rather than columns
    bool stores_elements; // and not one value for each row
} pm_row_shape;

pm_row_shape pm_row_shape_of(const pm_kernel *kernel);

// How many threads can combine their values by shuffles; 1 if none.
int pm_shuffle_width(const pm_vk_capabilities *caps, int threads, int lanes);

void pm_rank_rows(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking);
// The hooks of a row kernel that feeds a product, for kernels/attention.glsl.
void pm_write_feeding_rows(pm_writer *w, int items, bool shares);
pumice_status pm_write_rows(pm_writer *w, const pm_vk_variant *variant, pumice_error *err);

/* ---- product.c and product_variants.c ---- */

// The last N loop and the last inner loop.
uint32_t pm_product_padded_loops(const pm_kernel *kernel);

// Whether the first operand comes in whole vectors along M, as that of a weight's gradient does.
bool pm_first_runs_along_m(const pm_vk_context *context, const pm_kernel *kernel);
// Whether the second operand is not packed weights, and is contiguous along N.
bool pm_second_runs_along_n(const pm_program *program, const pm_kernel *kernel);
void pm_rank_products(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking);
void pm_rank_attention(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking);
pumice_status pm_write_product(pm_writer *w, const pm_vk_variant *variant, pumice_error *err);

/* ---- weights.c ---- */

// The elements of a contraction's weights, once packed.
int64_t pm_packed_count(const pm_program *program, const pm_kernel *kernel,
                        pm_vk_weight_format format);

#endif
