// PM_COUNT_DIGITS

shared uint counts[DIGITS];

void main()
{
    if (SPARE_GROUP)
        return;
    for (uint digit = gl_LocalInvocationIndex; digit < DIGITS; digit += THREADS)
        counts[digit] = 0;
    barrier();
    for (uint round = 0; round < ROUNDS; round++)
        if (entry_in(round) < LENGTH)
            atomicAdd(counts[digit_of(source0(2 * (ROW_START + entry_in(round))))], 1);
    barrier();
    for (uint digit = gl_LocalInvocationIndex; digit < DIGITS; digit += THREADS)
        RESULT[total_at(digit)] = counts[digit];
}
