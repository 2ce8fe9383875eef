// A stable sort by counting: an element's place is the number of those that come before it.
// Hooks: VALUE term(uint row, uint col, uint item); bool precedes(VALUE a, VALUE b);
//        void store_y(uint row, uint place, uint item, int col)

void main()
{
    if (SPARE_GROUP)
        return;
    uint element = GROUP * THREADS + gl_LocalInvocationIndex;
    uint row = element / COLS, col = element % COLS, place = 0;
    if (row >= ROWS)
        return;
    VALUE own = term(row, col, 0);
    for (uint other = 0; other < COLS && place < KEPT; other++) {
        VALUE value = term(row, other, 0);
        place += uint(other < col ? !precedes(own, value) : precedes(value, own));
    }
    if (place < KEPT)
        store_y(row, place, 0, int(col));
}
