// The main loop of product_quads.comp for large tiles, where many subgroups need the same rows of
// A. The workgroup copies those to shared memory once, two steps a round, arranged so that one load
// gives a lane its part of a matrix. B still goes straight to registers. Both are asked for ahead of
// their use, since so few subgroups fit in a processor that they cannot hide each other's waits.

// A copy is 8 halves of the depth, from both rows that one quad holds.
const uint COPIES = BLOCK_M * 4, OWN_COPIES = (COPIES + THREADS - 1) / THREADS;
const uint STEP_VECTORS = BLOCK_M * 4;

shared uvec4 shared_rows[2 * 2 * STEP_VECTORS]; // by round, step, matrix and lane
uvec4 copied[OWN_COPIES][2];

#define EACH_COPY                                                                          \
    [[unroll]] for (uint own = 0, copy = gl_SubgroupID * 32 + gl_SubgroupInvocationID;     \
                    own < OWN_COPIES; own++, copy += THREADS)                              \
        if (COPIES % THREADS == 0 || copy < COPIES)

void fetch_rows(uint round)
{
    EACH_COPY {
        uint m = block_m0 + copy / 64 * 16 + copy / 8 % 8, k = round * 64 + copy % 8 * 8;
        copied[own][0] = load_a8(g, within(m, M, BLOCK_M), k);
        copied[own][1] = load_a8(g, within(m + 8, M, BLOCK_M), k);
    }
}

// Neighbouring quads swap places in the second step, so that 8 lanes' stores cover all the banks.
uint shared_place(uint round, uint slot, uint tile, uint lane)
{
    return (round % 2 * 2 + slot) * STEP_VECTORS + tile * 64 + (lane ^ slot * 4);
}

void share_rows(uint round)
{
    EACH_COPY {
        uint at = shared_place(round, copy / 4 % 2, copy / 64, copy / 8 % 8 * 4 + copy % 4);
        uvec4 top = copied[own][0], bottom = copied[own][1];
        shared_rows[at] = uvec4(top.x, bottom.x, top.y, bottom.y);
        shared_rows[at + 32] = uvec4(top.z, bottom.z, top.w, bottom.w);
    }
}

void multiply_shared(uint round, uint slot)
{
    uint first = shared_place(round, slot, LANES_M > 1 ? (m0 - block_m0) / 16 : 0, gl_SubgroupInvocationID);
    [[unroll]] for (uint part = 0; part < 2; part++) {
        MATRIX(float16_t, gl_MatrixUseB) b[TILE_N];
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            b[c] = columns_at(b_words[slot][c * 2], b_words[slot][c * 2 + 1], part * 2);
        [[unroll]] for (uint r = 0; r < TILE_M; r++) {
            MATRIX(float16_t, gl_MatrixUseA) a;
            uvec4 words = shared_rows[first + r * 64 + part * 32];
            FILL(a, A_ORDER, words)
            [[unroll]] for (uint c = 0; c < TILE_N; c++)
                sum[r][c] = coopMatMulAdd(a, b[c], sum[r][c]);
        }
    }
}

void accumulate()
{
    uint steps = ceil_div(K, 32), rounds = ceil_div(K, 64);
    fetch_rows(0);
    fetch(0, 0);
    share_rows(0);
    barrier();
    [[dont_unroll]] for (uint round = 0; round < rounds - 1; round++) {
        fetch(1, round * 2 + 1);
        fetch_rows(round + 1);
        multiply_shared(round, 0);
        fetch(0, round * 2 + 2);
        multiply_shared(round, 1);
        share_rows(round + 1);
        barrier();
    }
    if (steps % 2 == 0)
        fetch(1, steps - 1);
    multiply_shared(rounds - 1, 0);
    if (steps % 2 == 0)
        multiply_shared(rounds - 1, 1);
}
