// Reductions along rows: sums, pooling, depthwise convolution, softmax and the normalisations.
// COL_LANES threads share a row. A vector covers ROW_WIDTH rows or COL_WIDTH columns.
//
// REDUCTIONS does each of them in order: a thread folds the terms of EACH_COL into a variable that
// later hooks read, and then calls MERGE with a function and a shared array. Where a thread's UNROLL
// items are all of its share of the row, hooks keep values for later ones by `item`.
// Hook: void store_y(uint row, uint col, uint item)

#define ROW_LANES (THREADS / COL_LANES)
// Neighbouring threads follow whichever way memory is contiguous.
#define LANE_STEP (ROWS_ADJACENT ? ROW_LANES : 1u)
#define LANE_END (LANE_STEP * COL_LANES)

#if SHUFFLE_WIDTH > 1
#define THREAD (gl_SubgroupID * SHUFFLE_WIDTH + gl_SubgroupInvocationID)
#define SHUFFLE(value, combine)                                                            \
    [[unroll]] for (uint reach = LANE_STEP; reach < min(LANE_END, SHUFFLE_WIDTH); reach *= 2) \
        value = combine(value, subgroupShuffleXor(value, reach));
#else
#define THREAD gl_LocalInvocationIndex
#define SHUFFLE(value, combine)
#endif

// What shuffles cannot reach goes through shared memory, up to 8 values at a time. Every thread of
// a row combines them in the same order, so all end with the same bits.
#if SHARES
#define SHARE(value, combine, partials)                                                      \
    [[unroll]] for (uint reach = max(LANE_STEP, SHUFFLE_WIDTH); reach < LANE_END; reach *= 8) { \
        uint count = min(8u, LANE_END / reach), first = THREAD & ~((count - 1) * reach);     \
        barrier();                                                                           \
        partials[THREAD] = value;                                                            \
        barrier();                                                                           \
        value = partials[first];                                                             \
        [[unroll]] for (uint other = 1; other < count; other++)                              \
            value = combine(value, partials[first + other * reach]);                         \
    }
#else
#define SHARE(value, combine, partials)
#endif

#define EACH_COL                                                                          \
    for (uint run = 0; run < ceil_div(COLS, UNROLL * COL_LANES * COL_WIDTH); run++)       \
        [[unroll]] for (uint item = 0, col = (run * UNROLL * COL_LANES + lane) * COL_WIDTH; \
                        item < UNROLL; item++, col += COL_LANES * COL_WIDTH)              \
            if (COLS % (UNROLL * COL_LANES * COL_WIDTH) == 0 || col < COLS)

#define MERGE(total, combine, partials) \
    SHUFFLE(total, combine)             \
    SHARE(total, combine, partials)

void main()
{
    if (SPARE_GROUP)
        return;
    uint lane = THREAD / LANE_STEP % COL_LANES;
    uint row = (GROUP * ROW_LANES + (ROWS_ADJACENT ? THREAD % ROW_LANES : THREAD / COL_LANES)) * ROW_WIDTH;
    // Threads past the end repeat the last row, so that they reach the barriers.
    bool spare = row >= ROWS;
    row = min(row, ROWS - ROW_WIDTH);

    REDUCTIONS

    if (spare)
        return;
#if STORES_ELEMENTS
    EACH_COL store_y(row, col, item);
#else
    if (lane == 0)
        store_y(row, 0, 0);
#endif
}
