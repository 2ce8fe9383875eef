// A matrix product on 16x16 cooperative matrices whose spread over the lanes is known (see
// probe_quads.comp): each quad of lanes holds two rows of A and of the sum, and two columns of B.
//
// The order of the depth is free, as long as both operands agree, and so is the order of the
// columns. Choosing both well lets each lane load 16 contiguous bytes straight into its part of a
// matrix, and end with contiguous sums for the store hook: no staging, and no barrier in the loop.
// Subgroups form a grid of LANES_M x LANES_N x LANES_K, each with TILE_M x TILE_N matrices. A step
// covers a depth of 32, and UNROLL steps are loaded at once.
//
// Hooks, each giving 8 halves along its last argument, and zeros past K: uvec4 load_a8(g, m, k);
// for B, load_weights (weights.glsl) if B_PACKED; else uvec2 load_b4(g, k, n) if B_ALONG_N; else
// uvec4 load_b8(g, n, k).
// Extras load_extras(g, m, n); void store_y(g, m, n, vec4 sum, Extras extras)

#define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>
#define Sum MATRIX(float, gl_MatrixUseAccumulator)
#define PLACE(order, element) (order >> (element) * 4 & 7)

const uint BLOCK_M = LANES_M * TILE_M * 16, BLOCK_N = LANES_N * TILE_N * 16;
const uint OWNERS = LANES_M * LANES_N;
// A lane's results, as vectors, and how many of them it finishes when the depth is shared out.
const uint VECTORS = TILE_M * 2 * TILE_N, ITEMS = (VECTORS + LANES_K - 1) / LANES_K;

#if LANES_K > 1
shared vec4 partial[VECTORS * THREADS];
#endif

uint g, block_m0, m0, n0, quad, member, slice;
uvec4 a_words[UNROLL][TILE_M * 2], b_words[UNROLL][TILE_N * 2];
Sum sum[TILE_M][TILE_N];

// A lane holds B's columns in runs of RUN neighbours, and so the sum's in runs of 2 * RUN.
uint column_of_b(uint q) { return n0 + q / RUN * RUN * 8 + quad * RUN + q % RUN; }
uint row_of_vector(uint v) { return m0 + v / TILE_N * 8 + quad; }

uint column_of_vector(uint v)
{
    uint q = v % TILE_N * 2;
    return n0 + q / RUN * RUN * 8 + member * RUN * 2 + q % RUN * 2;
}

vec4 vector_of_sum(uint v)
{
    vec4 result;
    [[unroll]] for (uint j = 0; j < 4; j++) {
        uint first = v % TILE_N * 2, place = first % RUN * 2 + j;
        uint q = first / RUN * RUN + place % RUN;
        result[j] = sum[v / TILE_N / 2][q / 2][PLACE(SUM_ORDER, q % 2 * 4 + v / TILE_N % 2 * 2 + place / RUN)];
    }
    return result;
}

// Rows and columns past the edge repeat the last ones, and are never stored.
void fetch(uint slot, uint step)
{
    uint k = step * 32 + member * 8;
#if B_PACKED
    [[unroll]] for (uint q = 0; q < TILE_N * 2; q++)
        b_words[slot][q] = load_weights(g, n0 / 16 + q / 2, step, q % 2 * 32 + gl_SubgroupInvocationID);
#elif B_ALONG_N
    [[unroll]] for (uint q = 0; q < TILE_N * 2; q += 4) {
        [[unroll]] for (uint pair = 0; pair < 4; pair++) {
            uvec2 even = load_b4(g, k + pair * 2, column_of_b(q));
            uvec2 odd = load_b4(g, k + pair * 2 + 1, column_of_b(q));
            [[unroll]] for (uint word = 0; word < 2; word++) {
                f16vec2 low = unpackFloat2x16(even[word]), high = unpackFloat2x16(odd[word]);
                b_words[slot][q + word * 2][pair] = packFloat2x16(f16vec2(low.x, high.x));
                b_words[slot][q + word * 2 + 1][pair] = packFloat2x16(f16vec2(low.y, high.y));
            }
        }
    }
#else
    [[unroll]] for (uint q = 0; q < TILE_N * 2; q++)
        b_words[slot][q] = load_b8(g, within(column_of_b(q), N, BLOCK_N), k);
#endif
#if !FED && !SHARES_A
    [[unroll]] for (uint r = 0; r < TILE_M * 2; r++)
        a_words[slot][r] = load_a8(g, within(m0 + r * 8 + quad, M, BLOCK_M), k);
#endif
}

#define FILL(matrix, order, words)                     \
    [[unroll]] for (uint word = 0; word < 4; word++) { \
        f16vec2 pair = unpackFloat2x16(words[word]);   \
        matrix[PLACE(order, word * 2)] = pair.x;       \
        matrix[PLACE(order, word * 2 + 1)] = pair.y;   \
    }

// The matrices for the half of a step that starts at word `at`.
MATRIX(float16_t, gl_MatrixUseA) rows_at(uvec4 top, uvec4 bottom, uint at)
{
    MATRIX(float16_t, gl_MatrixUseA) a;
    uvec4 words = uvec4(top[at], bottom[at], top[at + 1], bottom[at + 1]);
    FILL(a, A_ORDER, words)
    return a;
}

MATRIX(float16_t, gl_MatrixUseB) columns_at(uvec4 left, uvec4 right, uint at)
{
    MATRIX(float16_t, gl_MatrixUseB) b;
    uvec4 words = uvec4(left[at], left[at + 1], right[at], right[at + 1]);
    FILL(b, B_ORDER, words)
    return b;
}

void multiply(uint slot)
{
    [[unroll]] for (uint at = 0; at < 4; at += 2) {
        MATRIX(float16_t, gl_MatrixUseB) b[TILE_N];
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            b[c] = columns_at(b_words[slot][c * 2], b_words[slot][c * 2 + 1], at);
        [[unroll]] for (uint r = 0; r < TILE_M; r++) {
            MATRIX(float16_t, gl_MatrixUseA) a = rows_at(a_words[slot][r * 2], a_words[slot][r * 2 + 1], at);
            [[unroll]] for (uint c = 0; c < TILE_N; c++)
                sum[r][c] = coopMatMulAdd(a, b[c], sum[r][c]);
        }
    }
}

#if FED
void feed(); // attention.glsl fills all of a_words, for a depth that takes a single round
#endif

#if SHARES_A
void accumulate(); // shared_rows.glsl
#else
// Whether this subgroup has a turn-th step. Written so that constant sizes settle most cases.
bool has_step(uint turn)
{
    uint steps = ceil_div(K, 32);
    return turn < steps / LANES_K || (turn == steps / LANES_K && slice < steps % LANES_K);
}

void accumulate()
{
    // Operands carried round the loop would be copied, which waits for their loads.
    uint whole = ceil_div(K, 32) / LANES_K / UNROLL * UNROLL;
    [[dont_unroll]] for (uint turn = 0; turn < whole; turn += UNROLL) {
        [[unroll]] for (uint slot = 0; slot < UNROLL; slot++)
            fetch(slot, (turn + slot) * LANES_K + slice);
        [[unroll]] for (uint slot = 0; slot < UNROLL; slot++)
            multiply(slot);
    }
    [[unroll]] for (uint slot = 0; slot < UNROLL; slot++)
        if (has_step(whole + slot))
            fetch(slot, (whole + slot) * LANES_K + slice);
    [[unroll]] for (uint slot = 0; slot < UNROLL; slot++)
        if (has_step(whole + slot))
            multiply(slot);
}
#endif

Extras extras_of_vector(uint v)
{
    return load_extras(g, within(row_of_vector(v), M, BLOCK_M), within(column_of_vector(v), N, BLOCK_N) & ~3);
}

void main()
{
    if (SPARE_GROUP)
        return;
    uint across = ceil_div(N, BLOCK_N), down = ceil_div(M, BLOCK_M);
    uint lane = gl_SubgroupInvocationID, owner = gl_SubgroupID % OWNERS;
    g = BATCHES > 1 ? GROUP / (across * down) : 0;
    uint block = GROUP - g * across * down;
#if SHARES_A
    // Blocks that run together cover a square, so that the last cache serves both their operands.
    uint band = 2048 / BLOCK_M, top = block / (band * across) * band, height = min(band, down - top);
    block = (top + (block - top * across) % height) * across + (block - top * across) / height;
#endif
    block_m0 = block / across * BLOCK_M;
    m0 = block_m0 + owner / LANES_N * TILE_M * 16;
    n0 = block % across * BLOCK_N + owner % LANES_N * TILE_N * 16;
    quad = lane / 4;
    member = lane % 4;
    slice = LANES_K > 1 ? gl_SubgroupID / OWNERS % LANES_K : 0;

#if FED
    feed();
#endif

    // Biases and residuals are asked for before the loop, where there are registers to keep them.
    Extras extras[ITEMS];
    if (EARLY_EXTRAS)
        [[unroll]] for (uint item = 0; item < ITEMS; item++)
            extras[item] = extras_of_vector((item * LANES_K + slice) % VECTORS);

    [[unroll]] for (uint r = 0; r < TILE_M; r++)
        [[unroll]] for (uint c = 0; c < TILE_N; c++)
            sum[r][c] = Sum(0.0);

    accumulate();

#if LANES_K > 1
    [[unroll]] for (uint v = 0; v < VECTORS; v++)
        partial[v * THREADS + gl_SubgroupID * 32 + lane] = vector_of_sum(v);
    barrier();
#endif
    if (!EARLY_EXTRAS)
        [[unroll]] for (uint item = 0; item < ITEMS; item++)
            extras[item] = extras_of_vector((item * LANES_K + slice) % VECTORS);
    [[unroll]] for (uint item = 0; item < ITEMS; item++) {
        uint v = item * LANES_K + slice, m = row_of_vector(v), n = column_of_vector(v);
        if (v >= VECTORS || (M % BLOCK_M != 0 && m >= M) || (N % BLOCK_N != 0 && n >= N))
            continue;
#if LANES_K > 1
        vec4 total = partial[v * THREADS + owner * 32 + lane];
        [[unroll]] for (uint other = 1; other < LANES_K; other++)
            total += partial[v * THREADS + (other * OWNERS + owner) * 32 + lane];
#else
        vec4 total = vector_of_sum(item);
#endif
        store_y(g, m, n, total, extras[item]);
    }
}
