// Intel's matrix unit. Tiles 0 to 3 hold 32 x 32 sums, 4 and 5 the first operand's 32 rows, and 6
// and 7 the second's 32 columns.
#include <stdalign.h>

#include "cpu/isa/bf16.h"

// The compilers' own intrinsics do not say that they touch memory.
#define TILES(instructions) __asm__ volatile(instructions : : : "memory")
#define LOAD_TILE(tile, from, pitch)                    \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile \
                     :                                  \
                     : "r"(from), "r"((int64_t)(pitch)) \
                     : "memory")
#define STORE_TILE(tile, to, pitch)                         \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" \
                     :                                      \
                     : "r"(to), "r"((int64_t)(pitch))       \
                     : "memory")
#define MULTIPLY_TILES(sums, first, second)                                    \
    do {                                                                       \
        if (bytes)                                                             \
            TILES("tdpbusd %%tmm" #second ", %%tmm" #first ", %%tmm" #sums);   \
        else                                                                   \
            TILES("tdpbf16ps %%tmm" #second ", %%tmm" #first ", %%tmm" #sums); \
    } while (0)

// Other code in the thread may have its own shapes, so each product sets them and releases them.
static void claim_tiles(void)
{
    static const struct {
        alignas(64) uint8_t palette[16];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}

INLINE void multiply_tiles(block *work, int64_t vector, bool tall, bool wide, bool bytes)
{
    const int64_t pitch = work->pitch, width = work->vectors * LANES;
    const float *second = work->panel + vector * LANES;
    TILES("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3");
    for (int64_t k = 0; k < work->words; k += PM_BLOCK_WORDS) {
        LOAD_TILE(4, work->rows + 4 * k, pitch);
        LOAD_TILE(6, second + k * width, 4 * width);
        MULTIPLY_TILES(0, 4, 6);
        if (wide) {
            LOAD_TILE(7, second + k * width + LANES, 4 * width);
            MULTIPLY_TILES(1, 4, 7);
        }
        if (tall) {
            LOAD_TILE(5, work->rows + 16 * pitch + 4 * k, pitch);
            MULTIPLY_TILES(2, 5, 6);
        }
        if (tall && wide)
            MULTIPLY_TILES(3, 5, 7);
    }
    STORE_TILE(0, &work->sums[0][vector], sizeof(work->sums[0]));
    if (wide)
        STORE_TILE(1, &work->sums[0][vector + 1], sizeof(work->sums[0]));
    if (tall)
        STORE_TILE(2, &work->sums[16][vector], sizeof(work->sums[0]));
    if (tall && wide)
        STORE_TILE(3, &work->sums[16][vector + 1], sizeof(work->sums[0]));
}

INLINE void multiply_block(block *work, bool bytes)
{
    for (int64_t vector = 0; vector < work->vectors; vector += 2)
        multiply_tiles(work, vector, work->height > 16, vector + 1 < work->vectors, bytes);
}

static void multiply_halves(block *work)
{
    multiply_block(work, false);
}

static void tiled_half_product(pm_product *product)
{
    claim_tiles();
    half_product(product);
    TILES("tilerelease");
}

INLINE vec add_quads(vec a, vec b, vec sum)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

// The zero point's share of the sums, and the panel's extra terms.
static void complete_quads(const pm_product *product, const float *totals, block *work)
{
    const int64_t width = work->vectors * LANES;
    for (int64_t v = 0; product->zero != 0 && v < work->vectors; v++) {
        const uvec share = (uvec)vec_load(totals + v * LANES) * (uint32_t)product->zero;
        for (int64_t r = 0; r < work->height; r++)
            work->sums[r][v] = (vec)((uvec)work->sums[r][v] - share);
    }
    for (const float *extra = work->panel + product->depth * width;; extra += 2 * width) {
        int32_t k;
        memcpy(&k, extra, sizeof(k));
        if (k < 0)
            return;
        for (int64_t r = 0; r < work->height; r++) {
            vec a = vec_load_splat((const void *)(work->rows + r * work->pitch + 4 * (int64_t)k));
            for (int64_t v = 0; v < work->vectors; v++)
                work->sums[r][v] =
                    add_quads(a, vec_load(extra + width + v * LANES), work->sums[r][v]);
        }
    }
}

// Whatever follows a panel's last k is multiplied by the zeros that end each row.
static void tiled_quad_product(pm_product *product)
{
    claim_tiles();
    block work;
    for (int64_t row = 0; row < product->rows; row += PM_BLOCK_ROWS) {
        start_block(product, &work, row, false);
        for (int64_t column = 0; column < product->columns; column += PANEL_COLUMNS) {
            choose_panel(product, &work, column);
            const float *totals = work.panel;
            work.panel += work.vectors * LANES;
            multiply_block(&work, true);
            complete_quads(product, totals, &work);
            finish_block(product, &work, row, column, true);
        }
    }
    TILES("tilerelease");
}

void pm_add_amx(pm_isa *isa)
{
    pm_add_avx512_vnni(isa);
    isa->name = "amx";
    isa->half_unit = (pm_block_unit){tiled_half_product, arrange_halves, true};
    isa->quad_unit = (pm_block_unit){tiled_quad_product, NULL, true};
}
