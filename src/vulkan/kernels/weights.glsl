// Weights for the cooperative-matrix kernels, as shaders/weights.c packs them: in tiles of 16
// columns by a depth of 32, each 64 vectors of 8 halves. Hook: uint weight_group(uint g)

uvec4 load_weights(uint g, uint tile, uint step, uint at)
{
    uint tiles = ceil_div(N, 16);
    return WEIGHTS[((weight_group(g) * tiles + within(tile, tiles, LANES_N * TILE_N)) * ceil_div(K, 32) + step) * 64 + at];
}

uvec4 load_b8(uint g, uint n, uint k)
{
    uint at = n % 2 * 32 + n % 16 / 2 * 4 + k % 32 / 8;
    return !RAGGED_DEPTH || k < K ? load_weights(g, n / 16, k / 32, at) : uvec4(0);
}
