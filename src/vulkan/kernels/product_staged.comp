// A matrix product on cooperative matrices of any shape. The workgroup stages both operands in
// shared memory, fetching the next block while it multiplies this one. Its subgroups form a grid of
// LANES_M x LANES_N x LANES_K, each with TILE_M x TILE_N matrices. An accumulator's lanes are
// opaque, so the sums reach the store hook through shared memory.
//
// Hooks, each giving 8 halves along its last argument: uvec4 load_a8(g, m, k);
// uvec4 load_b8(g, k, n) if B_ALONG_N, else load_b8(g, n, k). Both give zeros past K.
// Extras load_extras(g, m, n); void store_y(g, m, n, vec4 sum, Extras extras)

#define MATRIX(type, rows, cols, use) coopmat<type, gl_ScopeSubgroup, rows, cols, use>
#define Sum MATRIX(float, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator)

const uint BLOCK_M = LANES_M * TILE_M * MATRIX_M, BLOCK_N = LANES_N * TILE_N * MATRIX_N;
const uint BLOCK_K = LANES_K * UNROLL * MATRIX_K;

// Rows are padded by one vector, against bank conflicts.
const uint A_COLS = BLOCK_K / 8, A_ITEMS = (BLOCK_M * A_COLS + THREADS - 1) / THREADS;
const uint B_ROWS = B_ALONG_N == 1 ? BLOCK_K : BLOCK_N, B_COLS = BLOCK_K * BLOCK_N / B_ROWS / 8;
const uint B_ITEMS = (B_ROWS * B_COLS + THREADS - 1) / THREADS;
const uint B_START = BLOCK_M * (A_COLS + 1), STAGED = B_START + B_ROWS * (B_COLS + 1);
// Afterwards the same memory takes the sums, a strip of TILE_N matrices from each subgroup at a time.
const uint STRIP_COLS = TILE_N * MATRIX_N / 4, STRIP = MATRIX_M * (STRIP_COLS + 1);
shared uvec4 block[max(STAGED, LANES_M * LANES_N * LANES_K * STRIP)];

uint thread, g, m0, n0;
uvec4 a_next[A_ITEMS], b_next[B_ITEMS];

// Rows and columns past the edge repeat the last ones, and are never stored.
void fetch(uint k0)
{
    [[unroll]] for (uint item = 0; item < A_ITEMS; item++) {
        uint at = within(item * THREADS + thread, BLOCK_M * A_COLS, THREADS);
        a_next[item] = load_a8(g, within(m0 + at / A_COLS, M, BLOCK_M), k0 + at % A_COLS * 8);
    }
    [[unroll]] for (uint item = 0; item < B_ITEMS; item++) {
        uint at = within(item * THREADS + thread, B_ROWS * B_COLS, THREADS);
#if B_ALONG_N
        b_next[item] = load_b8(g, k0 + at / B_COLS, n0 + at % B_COLS * 8);
#else
        b_next[item] = load_b8(g, within(n0 + at / B_COLS, N, BLOCK_N), k0 + at % B_COLS * 8);
#endif
    }
}

void stage()
{
    [[unroll]] for (uint item = 0, at = thread; item < A_ITEMS; item++, at += THREADS)
        if (BLOCK_M * A_COLS % THREADS == 0 || at < BLOCK_M * A_COLS)
            block[at / A_COLS * (A_COLS + 1) + at % A_COLS] = a_next[item];
    [[unroll]] for (uint item = 0, at = thread; item < B_ITEMS; item++, at += THREADS)
        if (B_ROWS * B_COLS % THREADS == 0 || at < B_ROWS * B_COLS)
            block[B_START + at / B_COLS * (B_COLS + 1) + at % B_COLS] = b_next[item];
}

void main()
{
    if (SPARE_GROUP)
        return;
    const uint OWNERS = LANES_M * LANES_N;
    uint across = ceil_div(N, BLOCK_N), down = ceil_div(M, BLOCK_M);
    uint owner = gl_SubgroupID % OWNERS, slice = gl_SubgroupID / OWNERS;
    uint row = owner / LANES_N * TILE_M * MATRIX_M, col = owner % LANES_N * TILE_N * MATRIX_N;
    thread = gl_LocalInvocationIndex;
    g = BATCHES > 1 ? GROUP / (across * down) : 0;
    m0 = (GROUP / across - g * down) * BLOCK_M;
    n0 = GROUP % across * BLOCK_N;

    Sum sum[TILE_M][TILE_N];
    [[unroll]] for (uint r = 0; r < TILE_M; r++)
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            sum[r][c] = Sum(0.0);

    fetch(0);
    [[dont_unroll]] for (uint k0 = 0; k0 < K; k0 += BLOCK_K) {
        barrier();
        stage();
        barrier();
        if (K > BLOCK_K) // the last time, a block is fetched again: a branch would cost more
            fetch(k0 + BLOCK_K < K ? k0 + BLOCK_K : k0);
        [[unroll]] for (uint item = 0; item < UNROLL; item++) {
            uint k = (slice * UNROLL + item) * MATRIX_K;
            MATRIX(float16_t, MATRIX_K, MATRIX_N, gl_MatrixUseB) b[TILE_N];
            [[unroll]] for (uint c = 0; c < TILE_N; c++) {
                uint n = col + c * MATRIX_N;
#if B_ALONG_N
                coopMatLoad(b[c], block, B_START + k * (B_COLS + 1) + n / 8, B_COLS + 1, gl_CooperativeMatrixLayoutRowMajor);
#else
                coopMatLoad(b[c], block, B_START + n * (B_COLS + 1) + k / 8, B_COLS + 1, gl_CooperativeMatrixLayoutColumnMajor);
#endif
            }
            [[unroll]] for (uint r = 0; r < TILE_M; r++) {
                MATRIX(float16_t, MATRIX_M, MATRIX_K, gl_MatrixUseA) a;
                coopMatLoad(a, block, (row + r * MATRIX_M) * (A_COLS + 1) + k / 8, A_COLS + 1,
                            gl_CooperativeMatrixLayoutRowMajor);
                [[unroll]] for (uint c = 0; c < TILE_N; c++)
                    sum[r][c] = coopMatMulAdd(a, b[c], sum[r][c]);
            }
        }
    }

    // A driver may decline to unroll this much, and sums indexed by a variable would leave the
    // registers. So the loop stays, and only picks among constant indices.
    const uint VECTORS = MATRIX_M * STRIP_COLS, ITEMS = (VECTORS + LANES_K * SUBGROUP - 1) / (LANES_K * SUBGROUP);
    [[dont_unroll]] for (uint strip = 0; strip < TILE_M; strip++) {
        uvec2 places[ITEMS];
        Extras extras[ITEMS];
        [[unroll]] for (uint item = 0; item < ITEMS; item++) {
            uint at = (item * LANES_K + slice) * SUBGROUP + gl_SubgroupInvocationID;
            places[item] = uvec2(m0 + row + strip * MATRIX_M + at / STRIP_COLS, n0 + col + at % STRIP_COLS * 4);
            extras[item] = load_extras(g, min(places[item].x, M - 1), min(places[item].y, N - 4));
        }
        barrier();
        [[unroll]] for (uint r = 0; r < TILE_M; r++)
            [[unroll]] for (uint c = 0; c < TILE_N; c++)
                if (r == strip)
                    coopMatStore(sum[r][c], block, gl_SubgroupID * STRIP + c * MATRIX_N / 4, STRIP_COLS + 1,
                                 gl_CooperativeMatrixLayoutRowMajor);
        barrier();
        [[unroll]] for (uint item = 0; item < ITEMS; item++) {
            uint at = (item * LANES_K + slice) * SUBGROUP + gl_SubgroupInvocationID;
            if (at >= VECTORS || places[item].x >= M || places[item].y >= N)
                continue;
            vec4 total = vec4(0.0);
            [[unroll]] for (uint other = 0; other < LANES_K; other++)
                total += uintBitsToFloat(block[(other * OWNERS + owner) * STRIP + at + at / STRIP_COLS]);
            store_y(g, places[item].x, places[item].y, total, extras[item]);
        }
    }
}
