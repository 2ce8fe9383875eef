#include "support/damage.h"

#include <stdlib.h>

#include "formats/formats.h"
#include "support/faulty_heap.h"
#include "support/model_checks.h"
#include "support/testing.h"

static pumice_status load(const pumice_allocator *allocator, void *source)
{
    pm_model model;
    pumice_error err = {0};
    pumice_status status =
        pm_model_load(&model, source, &(pumice_load_options){.allocator = allocator}, &err);
    assert_int_equal(status, err.status);
    assert_true(status ? err.message[0] : model_is_well_formed(&model));
    if (!status)
        pm_model_release(&model);
    return status;
}

void load_despite_damage(const void *file, size_t bytes, int rounds)
{
    fail_each_allocation(load, &(pm_model_source){.data = file, .bytes = bytes});

    uint64_t seed = bytes;
    int refused = 0;
    for (int round = 0; round < rounds; round++) {
        size_t kept = round % 8 ? bytes : (size_t)random_between(&seed, 1, (int64_t)bytes);
        uint8_t *copy = memcpy(malloc(kept), file, kept);
        for (int hits = round % 4; hits > 0; hits--) {
            uint8_t *byte = &copy[random_bits(&seed) % kept];
            const int changed[] = {0, 0xff, *byte + 1, *byte - 1, (int)random_bits(&seed)};
            *byte = (uint8_t)changed[random_bits(&seed) % PM_COUNT(changed)];
        }
        faulty_heap heap = {.fail_at = SIZE_MAX};
        pumice_allocator allocator = faulty_heap_allocator(&heap);
        refused += load(&allocator, &(pm_model_source){.data = copy, .bytes = kept}) != PUMICE_OK;
        assert_int_equal(heap.live, 0);
        free(copy);
    }
    assert_in_range(refused, 1, rounds - 1);
}
