// A workgroup's block of a row of entries, for a pass of a radix sort.

#define LENGTH SOURCE0_1
#define BLOCKS ceil_div(LENGTH, DIGIT_BLOCK)
#define ROUNDS (DIGIT_BLOCK / THREADS)
#define ROW_START (GROUP / BLOCKS * LENGTH)

// The thread's entry in a round, counted within the row.
uint entry_in(uint round) { return GROUP % BLOCKS * DIGIT_BLOCK + round * THREADS + gl_LocalInvocationIndex; }

uint digit_of(uint key) { return (key >> SETTING) % DIGITS; }

// Where the block's count of a digit lies, or the running total up to it.
uint total_at(uint digit) { return (GROUP / BLOCKS * DIGITS + digit) * BLOCKS + GROUP % BLOCKS; }
