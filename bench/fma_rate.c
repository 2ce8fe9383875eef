// Prints how many GFLOP/s one core reaches in nothing but multiply-adds on its widest vectors.
// Compile with -O2 -march=native -ffp-contract=fast.
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

enum {
    CHAINS = 12,
    STEPS = 2000000,
    TRIES = 100,
};

typedef float vec __attribute__((vector_size(4 * LANES)));

int main(void)
{
    static volatile float unknown = 0.5f;
    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        clock_t start = clock();
        vec factor = (vec){0} + unknown, sums[CHAINS];
        for (int i = 0; i < CHAINS; i++)
            sums[i] = factor + (float)i;
        for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
            for (int i = 0; i < CHAINS; i++)
                sums[i] = sums[i] * factor + factor;
        }
        for (int i = 0; i < CHAINS * LANES; i++)
            unknown = sums[i / LANES][i % LANES] / 2;
        double rate = 2e-9 * LANES * CHAINS * STEPS * CLOCKS_PER_SEC / (double)(clock() - start);
        best = rate > best ? rate : best;
    }
    printf("%.1f\n", best);
    return 0;
}
