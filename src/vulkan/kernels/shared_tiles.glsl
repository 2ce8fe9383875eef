// The main loop of product_portable.comp for large problems. In each round the workgroup copies two
// runs of four depths of both operands to shared memory, so every address is worked out only once.
// The next round is asked for before this one is multiplied.

// A copy is a block of 4 by 4 elements. Each run is padded, to spread the banks.
const uint RUNS = 2, VECTORS = (BLOCK_M + BLOCK_N) / 4, RUN_PITCH = 4 * VECTORS + 4;
const uint A_COPIES = BLOCK_M / 4 * RUNS, COPIES = VECTORS * RUNS;
const uint OWN_COPIES = (COPIES + THREADS - 1) / THREADS;

shared VECTOR tiles[2 * RUNS * RUN_PITCH]; // by round and depth: A's rows, then B's columns
VECTOR copied[OWN_COPIES][4];

// The modulo lets the compiler see which copies can be A's.
#define EACH_COPY                                                                                  \
    [[unroll]] for (uint own = 0, copy = gl_LocalInvocationIndex % THREADS; own < OWN_COPIES;      \
                    own++, copy += THREADS)                                                        \
        if (COPIES % THREADS == 0 || copy < COPIES)

// A copy's vector and its run. Neighbouring threads follow whichever way memory runs.
uvec2 place_of(uint copy)
{
    if (copy < A_COPIES)
        return A_ALONG_M != 0 ? uvec2(copy % (BLOCK_M / 4), copy / (BLOCK_M / 4)) : uvec2(copy / RUNS, copy % RUNS);
    copy -= A_COPIES;
    return uvec2(BLOCK_M / 4, 0) +
           (B_ALONG_N != 0 ? uvec2(copy % (BLOCK_N / 4), copy / (BLOCK_N / 4)) : uvec2(copy / RUNS, copy % RUNS));
}

// block[i] holds rows m..m+3 at depth k + i.
void load_rows(uint k, uint m, out VECTOR block[4])
{
#if A_ALONG_M
    EACH_LANE(block[j] = load_a(g, k + j, min(m, M - 4)))
#else
    VECTOR rows[4];
    EACH_LANE(rows[j] = load_a(g, within(m + j, M, BLOCK_M), k))
    EACH_LANE(block[j] = VECTOR(rows[0][j], rows[1][j], rows[2][j], rows[3][j]))
#endif
}

void fetch(uint round)
{
    EACH_COPY {
        uvec2 place = place_of(copy);
        uint k = (round * RUNS + place.y) * 4;
        if (K % (4 * RUNS) != 0 && k >= K) {
            EACH_LANE(copied[own][j] = VECTOR(0))
        } else if (copy < A_COPIES) {
            load_rows(k, block_m0 + place.x * 4, copied[own]);
        } else {
            load_block(k, min(block_n0 + place.x * 4 - BLOCK_M, N - 4), copied[own]);
        }
    }
}

void share(uint round)
{
    EACH_COPY {
        uvec2 place = place_of(copy);
        EACH_LANE(tiles[(round % 2 * RUNS + place.y) * RUN_PITCH + j * VECTORS + place.x] = copied[own][j])
    }
}

void multiply(uint round)
{
    [[unroll]] for (uint depth = 0; depth < 4 * RUNS; depth++) {
        uint first = (round % 2 * RUNS + depth / 4) * RUN_PITCH + depth % 4 * VECTORS;
        VECTOR b[TILE_N];
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            b[c] = tiles[first + (BLOCK_M + n0 - block_n0) / 4 + c * LANES_N];
        [[unroll]] for (uint r = 0; r < TILE_M; r += 4) {
            VECTOR a = tiles[first + (m0 - block_m0) / 4 + r / 4];
            [[unroll]] for (uint c = 0; c < TILE_N; c++) {
                EACH_LANE(sum[r + j][c] += a[j] * b[c])
            }
        }
    }
}

void accumulate()
{
    uint rounds = ceil_div(K, 4 * RUNS);
    fetch(0);
    share(0);
    barrier();
    [[dont_unroll]] for (uint round = 0; round < rounds; round++) {
        fetch(min(round + 1, rounds - 1));
        multiply(round);
        share(round + 1);
        barrier();
    }
}
