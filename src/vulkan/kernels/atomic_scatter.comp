// Combines integers into the words of RESULT, in any order. A thread takes a run of updates, and
// first combines those that go to one element.
// Hook: bool update(uint row, uint item, out uint at, out VALUE value); false past the end

void apply(uint at, VALUE value)
{
    if (value == IDENTITY)
        return;
#if WORDS == 2
    // Whatever the order, the low words carry equally often.
    uint high = value.y;
    if (value.x != 0)
        high += uint(atomicAdd(RESULT[2 * at], value.x) > ~value.x);
    if (high != 0)
        atomicAdd(RESULT[2 * at + 1], high);
#elif ADDS
    atomicAdd(RESULT[at], uint(value));
#elif !SIGNED
    EXTREME(RESULT[at], value);
#else
    // The words are unsigned. Each turn that fails has seen the element move towards its end.
    for (uint guess = uint(IDENTITY);;) {
        int old = int(guess), wanted = COMBINE(old, value);
        if (wanted == old)
            break;
        guess = atomicCompSwap(RESULT[at], guess, uint(wanted));
        if (guess == uint(old))
            break;
    }
#endif
}

void main()
{
    uint row = GROUP * THREADS + gl_LocalInvocationIndex, held_at = 0;
    if (SPARE_GROUP || row >= ROWS)
        return;
    VALUE held = IDENTITY;
    uint places[RUN];
    VALUE values[RUN];
    [[unroll]] for (uint item = 0; item < RUN; item++) {
        if (!update(row, item, places[item], values[item])) {
            places[item] = 0;
            values[item] = IDENTITY;
        }
    }
    [[unroll]] for (uint item = 0; item < RUN; item++) {
        VALUE value = values[item];
        if (places[item] != held_at) {
            apply(held_at, held);
            held = IDENTITY;
            held_at = places[item];
        }
        held = COMBINE(held, value);
    }
    apply(held_at, held);
}
