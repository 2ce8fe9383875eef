// Independent elements, or for a scatter, independent runs of updates that are applied in order.
// Hook: void store_y(uint row, uint col, uint item)

void main()
{
    if (SPARE_GROUP)
        return;
    [[unroll]] for (uint item = 0; item < ITEMS; item++) {
        uint row = ((GROUP * ITEMS + item) * THREADS + gl_LocalInvocationIndex) * WIDTH;
        if (row < ROWS)
            for (uint col = 0; col < COLS; col++)
                store_y(row, col, item);
    }
}
