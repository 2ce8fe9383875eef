// PM_PLACE_DIGITS. A running total is where the block's entries with that digit end, so the rounds
// go backwards. In each, the threads that share a digit find each other by their bits in a mask.

#define MASK_WORDS (THREADS / 32)

shared uint ends[DIGITS], masks[MASK_WORDS][DIGITS];

void main()
{
    if (SPARE_GROUP)
        return;
    uint thread = gl_LocalInvocationIndex, word = thread / 32, bit = 1u << thread % 32;
    for (uint digit = thread; digit < DIGITS; digit += THREADS) {
        ends[digit] = uint(source1(total_at(digit)));
        for (uint k = 0; k < MASK_WORDS; k++)
            masks[k][digit] = 0;
    }
    barrier();
    for (uint round = ROUNDS; round-- > 0;) {
        bool present = entry_in(round) < LENGTH;
        uint at = 2 * (ROW_START + min(entry_in(round), LENGTH - 1));
        uint key = source0(at), payload = source0(at + 1), digit = digit_of(key);
        if (present)
            atomicOr(masks[word][digit], bit);
        barrier();
        int earlier = 0, sharers = 0;
        for (uint k = 0; k < MASK_WORDS; k++) {
            sharers += bitCount(masks[k][digit]);
            earlier += bitCount(masks[k][digit] & (k < word ? ~0u : k == word ? bit - 1 : 0));
        }
        uint place = ends[digit] - uint(sharers - earlier);
        barrier();
        if (present && earlier == 0) {
            ends[digit] = place;
            for (uint k = 0; k < MASK_WORDS; k++)
                masks[k][digit] = 0;
        }
        barrier();
        if (present && place < LENGTH) {
            RESULT[2 * (ROW_START + place)] = key;
            RESULT[2 * (ROW_START + place) + 1] = payload;
        }
    }
}
