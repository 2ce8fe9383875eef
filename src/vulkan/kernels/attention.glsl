
// Makes the first operand of product_quads.comp in registers: a product of queries and keys, and
// then a kernel over its rows. Each lane ends with just the 8 columns of each step that it would
// have loaded. A row is spread over a quad's members, and over the LANES_K subgroups.
//
// Hooks: uvec4 load_q8(g, m, k) and load_k8(g, n, k), which give zeros past DEPTH; and as in
// rows.comp REDUCTIONS and store_y, here named finish_row. Those two read and write `row_values`.

#define EACH_COL                                                                            \
    [[unroll]] for (uint item = 0, col = slice * 32 + member * 8; item < UNROLL * 2;        \
                    col += item++ % 2 == 0 ? 4 : LANES_K * 32 - 4)                          \
        if (K % (UNROLL * LANES_K * 32) == 0 || col < K)

#if LANES_K > 1
#define SHARE(total, combine, partials)                        \
    barrier();                                                 \
    partials[slice * 32 + gl_SubgroupInvocationID] = total;    \
    barrier();                                                 \
    total = partials[gl_SubgroupInvocationID];                 \
    [[unroll]] for (uint other = 1; other < LANES_K; other++)  \
        total = combine(total, partials[other * 32 + gl_SubgroupInvocationID]);
#else
#define SHARE(total, combine, partials)
#endif

#define MERGE(total, combine, partials)                   \
    total = combine(total, subgroupShuffleXor(total, 1)); \
    total = combine(total, subgroupShuffleXor(total, 2)); \
    SHARE(total, combine, partials)

void feed()
{
    Sum scores[TILE_M][UNROLL * 2];
    [[unroll]] for (uint r = 0; r < TILE_M; r++)
        [[unroll]] for (uint c = 0; c < UNROLL * 2; c++)
            scores[r][c] = Sum(0.0);

    for (uint step = 0; step < ceil_div(DEPTH, 32); step++) {
        uint k = step * 32 + member * 8;
        uvec4 queries[TILE_M * 2], keys[UNROLL * 4];
        [[unroll]] for (uint r = 0; r < TILE_M * 2; r++)
            queries[r] = load_q8(g, within(m0 + r * 8 + quad, M, BLOCK_M), k);
        [[unroll]] for (uint q = 0; q < UNROLL * 4; q++)
            keys[q] = load_k8(g, within((q / 4 * LANES_K + slice) * 32 + quad * 4 + q % 4, K, UNROLL * LANES_K * 32), k);
        [[unroll]] for (uint at = 0; at < 4; at += 2)
            [[unroll]] for (uint r = 0; r < TILE_M; r++)
                [[unroll]] for (uint c = 0; c < UNROLL * 2; c++)
                    scores[r][c] = coopMatMulAdd(rows_at(queries[r * 2], queries[r * 2 + 1], at),
                                                 columns_at(keys[c * 2], keys[c * 2 + 1], at), scores[r][c]);
    }

    [[unroll]] for (uint r = 0; r < TILE_M * 2; r++) {
        uint row = g * M + within(m0 + r * 8 + quad, M, BLOCK_M);
        [[unroll]] for (uint item = 0; item < UNROLL * 2; item++) {
            EACH_LANE(row_values[item][j] = scores[r / 2][item / 2 * 2 + j / 2][PLACE(SUM_ORDER, j % 2 * 4 + r % 2 * 2 + item % 2)])
        }
        REDUCTIONS
        EACH_COL finish_row(row, col, item);
        else row_values[item] = vec4(0.0);
        [[unroll]] for (uint slot = 0; slot < UNROLL; slot++)
            a_words[slot][r] = uvec4(pack_halves(row_values[slot * 2]), pack_halves(row_values[slot * 2 + 1]));
    }
}
