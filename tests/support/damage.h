// Loading a model file while memory runs out, and after damaging it.
#ifndef PUMICE_TESTS_DAMAGE_H
#define PUMICE_TESTS_DAMAGE_H

#include <stddef.h>

// Fails each allocation in turn. Then each of `rounds` seeded mutations and truncations must give
// a message or a well-formed model, and leak nothing.
void load_despite_damage(const void *file, size_t bytes, int rounds);

#endif
