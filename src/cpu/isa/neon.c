// 64-bit Arm.
#define ISA_NAME "neon"
#define ISA_TABLE pm_isa_neon

#include "cpu/isa/neon.h"

// After the vector layer.
#include "cpu/isa/table.h"
