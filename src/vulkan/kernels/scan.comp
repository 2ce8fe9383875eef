// A running total along each row. Each of a workgroup's threads takes one stretch of a row: it sums
// that, starts from the sum of the stretches before it, and goes over it again.
// Hooks: VALUE term(uint row, uint col, uint item); VALUE combine(VALUE a, VALUE b);
//        void store_y(uint row, uint col, uint item, VALUE total)

shared VALUE stretches[THREADS];

void main()
{
    if (SPARE_GROUP)
        return;
    uint thread = gl_LocalInvocationIndex, lane = thread % COL_LANES;
    uint row = GROUP * (THREADS / COL_LANES) + thread / COL_LANES;
    uint length = ceil_div(COLS, COL_LANES), begin = lane * length;
    uint end = row < ROWS ? min(begin + length, COLS) : 0;

    VALUE total = IDENTITY;
#if COL_LANES > 1
    for (uint col = begin; col < end; col++)
        total = combine(total, term(row, col, 0));
    stretches[thread] = total;
    barrier();
    total = IDENTITY;
    for (uint before = thread - lane; before < thread; before++)
        total = combine(total, stretches[before]);
#endif
    for (uint col = begin; col < end; col++) {
        total = combine(total, term(row, col, 0));
        store_y(row, col, 0, total);
    }
}
