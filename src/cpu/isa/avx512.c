// x86-64 with AVX-512.
#define ISA_NAME "avx512"
#define ISA_TABLE pm_isa_avx512

#include "cpu/isa/avx512.h"

#include "cpu/isa/table.h"
