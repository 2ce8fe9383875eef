// A matrix product within Vulkan's guaranteed limits. A thread keeps TILE_M rows of TILE_N vectors
// in registers and reads its operands through the cache. LANES_K threads share out the depth.
//
// Hooks, each 4 wide along its last argument: VECTOR load_a(g, k, m) if A_ALONG_M, else
// load_a(g, m, k); VECTOR load_b(g, k, n) if B_ALONG_N, else load_b(g, n, k);
// Extras load_extras(g, m, n); void store_y(g, m, n, VECTOR sum, Extras extras)

const uint BLOCK_M = LANES_M * TILE_M, BLOCK_N = LANES_N * TILE_N * 4, OWNERS = LANES_M * LANES_N;

uint g, block_m0, block_n0, m0, n0, slice;
VECTOR sum[TILE_M][TILE_N];

#if LANES_K > 1
shared VECTOR partial[TILE_M * TILE_N * THREADS];
#endif

// block[i] holds columns n..n+3 at depth k + i.
void load_block(uint k, uint n, out VECTOR block[4])
{
#if B_ALONG_N
    EACH_LANE(block[j] = load_b(g, k + j, n))
#else
    VECTOR columns[4];
    EACH_LANE(columns[j] = load_b(g, n + j, k))
    EACH_LANE(block[j] = VECTOR(columns[0][j], columns[1][j], columns[2][j], columns[3][j]))
#endif
}

#if SHARES_A
void accumulate(); // shared_tiles.glsl
#else
void accumulate()
{
    // Rows and columns past the edge repeat the last ones, and are never stored.
    for (uint run = 0; run < ceil_div(K, 4 * LANES_K * UNROLL); run++) {
        [[unroll]] for (uint item = 0; item < UNROLL; item++) {
            uint k = ((run * UNROLL + item) * LANES_K + slice) * 4;
            if (K % (4 * LANES_K * UNROLL) != 0 && k >= K)
                continue;
            VECTOR b[TILE_N][4];
            [[unroll]] for (uint c = 0; c < TILE_N; c++)
                load_block(k, min(n0 + c * LANES_N * 4, N - 4), b[c]);
#if A_ALONG_M
            [[unroll]] for (uint depth = 0; depth < 4; depth++) {
                [[unroll]] for (uint r = 0; r < TILE_M; r += 4) {
                    VECTOR a = load_a(g, k + depth, min(m0 + r, M - 4));
                    [[unroll]] for (uint c = 0; c < TILE_N; c++) {
                        EACH_LANE(sum[r + j][c] += a[j] * b[c][depth])
                    }
                }
            }
#else
            [[unroll]] for (uint r = 0; r < TILE_M; r++) {
                VECTOR a = load_a(g, min(m0 + r, M - 1), k);
                [[unroll]] for (uint c = 0; c < TILE_N; c++) {
                    EACH_LANE(sum[r][c] += a[j] * b[c][j])
                }
            }
#endif
        }
    }
}
#endif

void main()
{
    if (SPARE_GROUP)
        return;
    uint thread = gl_LocalInvocationIndex, across = ceil_div(N, BLOCK_N), down = ceil_div(M, BLOCK_M);
    g = GROUP / (across * down);
    block_m0 = GROUP / across % down * BLOCK_M;
    block_n0 = GROUP % across * BLOCK_N;
    m0 = block_m0 + thread / LANES_N % LANES_M * TILE_M;
    n0 = block_n0 + thread % LANES_N * 4;
    slice = thread / OWNERS;

    [[unroll]] for (uint r = 0; r < TILE_M; r++)
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            sum[r][c] = VECTOR(0);

    accumulate();

#if LANES_K > 1
    [[unroll]] for (uint r = 0; r < TILE_M; r++)
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            partial[(r * TILE_N + c) * THREADS + thread] = sum[r][c];
    barrier();
    for (uint item = slice; item < TILE_M * TILE_N; item += LANES_K) {
        uint m = m0 + item / TILE_N, n = n0 + item % TILE_N * LANES_N * 4;
        if (m >= M || n >= N)
            continue;
        Extras extras = load_extras(g, m, n);
        VECTOR total = VECTOR(0);
        [[unroll]] for (uint other = 0; other < LANES_K; other++)
            total += partial[item * THREADS + other * OWNERS + thread % OWNERS];
        store_y(g, m, n, total, extras);
    }
#else
    [[unroll]] for (uint r = 0; r < TILE_M; r++) {
        [[unroll]] for (uint c = 0; c < TILE_N; c++) {
            uint m = m0 + r, n = n0 + c * LANES_N * 4;
            if (m < M && n < N)
                store_y(g, m, n, sum[r][c], load_extras(g, m, n));
        }
    }
#endif
}
