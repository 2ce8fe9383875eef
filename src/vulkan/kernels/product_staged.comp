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
shared uvec4 a_block[BLOCK_M * (A_COLS + 1)], b_block[B_ROWS * (B_COLS + 1)];

const uint SUM_VECTORS = MATRIX_M * MATRIX_N / 4;
shared vec4 sums[LANES_M * LANES_N * LANES_K * SUM_VECTORS];

uint thread, g, m0, n0;
uvec4 a_next[A_ITEMS], b_next[B_ITEMS];

// Rows and columns past the edge repeat the last ones, and are never stored.
void fetch(uint k0)
{
    [[unroll]] for (uint item = 0; item < A_ITEMS; item++) {
        uint at = min(item * THREADS + thread, BLOCK_M * A_COLS - 1);
        a_next[item] = load_a8(g, min(m0 + at / A_COLS, M - 1), k0 + at % A_COLS * 8);
    }
    [[unroll]] for (uint item = 0; item < B_ITEMS; item++) {
        uint at = min(item * THREADS + thread, B_ROWS * B_COLS - 1);
#if B_ALONG_N
        b_next[item] = load_b8(g, k0 + at / B_COLS, n0 + at % B_COLS * 8);
#else
        b_next[item] = load_b8(g, min(n0 + at / B_COLS, N - 1), k0 + at % B_COLS * 8);
#endif
    }
}

void stage()
{
    [[unroll]] for (uint item = 0, at = thread; item < A_ITEMS; item++, at += THREADS)
        if (at < BLOCK_M * A_COLS)
            a_block[at / A_COLS * (A_COLS + 1) + at % A_COLS] = a_next[item];
    [[unroll]] for (uint item = 0, at = thread; item < B_ITEMS; item++, at += THREADS)
        if (at < B_ROWS * B_COLS)
            b_block[at / B_COLS * (B_COLS + 1) + at % B_COLS] = b_next[item];
}

void main()
{
    if (SPARE_GROUP)
        return;
    const uint OWNERS = LANES_M * LANES_N;
    uint across = ceil_div(N, BLOCK_N), down = ceil_div(M, BLOCK_M);
    uint owner = gl_SubgroupID % OWNERS, slice = gl_SubgroupID / OWNERS;
    uint row = owner / LANES_N * TILE_M * MATRIX_M, col = owner % LANES_N * TILE_N * MATRIX_N;
    thread = gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID;
    g = GROUP / (across * down);
    m0 = GROUP / across % down * BLOCK_M;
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
        if (k0 + BLOCK_K < K)
            fetch(k0 + BLOCK_K);
        [[unroll]] for (uint item = 0; item < UNROLL; item++) {
            uint k = (slice * UNROLL + item) * MATRIX_K;
            MATRIX(float16_t, MATRIX_K, MATRIX_N, gl_MatrixUseB) b[TILE_N];
            [[unroll]] for (uint c = 0; c < TILE_N; c++) {
                uint n = col + c * MATRIX_N;
#if B_ALONG_N
                coopMatLoad(b[c], b_block, k * (B_COLS + 1) + n / 8, B_COLS + 1, gl_CooperativeMatrixLayoutRowMajor);
#else
                coopMatLoad(b[c], b_block, n * (B_COLS + 1) + k / 8, B_COLS + 1, gl_CooperativeMatrixLayoutColumnMajor);
#endif
            }
            [[unroll]] for (uint r = 0; r < TILE_M; r++) {
                MATRIX(float16_t, MATRIX_M, MATRIX_K, gl_MatrixUseA) a;
                coopMatLoad(a, a_block, (row + r * MATRIX_M) * (A_COLS + 1) + k / 8, A_COLS + 1,
                            gl_CooperativeMatrixLayoutRowMajor);
                [[unroll]] for (uint c = 0; c < TILE_N; c++)
                    sum[r][c] = coopMatMulAdd(a, b[c], sum[r][c]);
            }
        }
    }

    [[unroll]] for (uint r = 0; r < TILE_M; r++) {
        [[unroll]] for (uint c = 0; c < TILE_N; c++) {
            barrier();
            coopMatStore(sum[r][c], sums, gl_SubgroupID * SUM_VECTORS, MATRIX_N / 4, gl_CooperativeMatrixLayoutRowMajor);
            barrier();
            for (uint at = slice * SUBGROUP + gl_SubgroupInvocationID; at < SUM_VECTORS; at += LANES_K * SUBGROUP) {
                uint m = m0 + row + r * MATRIX_M + at * 4 / MATRIX_N;
                uint n = n0 + col + c * MATRIX_N + at * 4 % MATRIX_N;
                vec4 total = vec4(0.0);
                [[unroll]] for (uint other = 0; other < LANES_K; other++)
                    total += sums[(other * OWNERS + owner) * SUM_VECTORS + at];
                if (m < M && n < N)
                    store_y(g, m, n, total, load_extras(g, m, n));
            }
        }
    }
}
