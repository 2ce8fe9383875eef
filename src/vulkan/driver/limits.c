#include "vulkan/driver/limits.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/integers.h"

// From the SPIR-V specification.
enum {
    BOUND_WORD = 3,
    HEADER_WORDS = 5,
    OP_EXECUTION_MODE = 16,
    OP_TYPE_BOOL = 20,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_TYPE_VECTOR = 23,
    OP_TYPE_MATRIX = 24,
    OP_TYPE_ARRAY = 28,
    OP_TYPE_STRUCT = 30,
    OP_TYPE_POINTER = 32,
    OP_CONSTANT = 43,
    OP_VARIABLE = 59,
    MODE_LOCAL_SIZE = 17,
    CLASS_WORKGROUP = 4,
};

typedef struct needs {
    uint64_t *known; // by id: the bytes of a type or of what it points to, or a constant's value
    uint64_t threads, shared_bytes;
} needs;

static void read_instruction(needs *n, const uint32_t *word)
{
    uint64_t *known = n->known;
    switch (word[0] & 0xFFFF) {
    case OP_EXECUTION_MODE:
        if (word[2] == MODE_LOCAL_SIZE)
            n->threads = (uint64_t)word[3] * word[4] * word[5];
        break;
    case OP_TYPE_BOOL:
        known[word[1]] = sizeof(uint32_t);
        break;
    case OP_TYPE_INT:
    case OP_TYPE_FLOAT:
        known[word[1]] = word[2] / 8;
        break;
    case OP_TYPE_VECTOR:
    case OP_TYPE_MATRIX:
        known[word[1]] = known[word[2]] * (word[3] == 3 ? 4 : word[3]);
        break;
    case OP_TYPE_ARRAY:
        known[word[1]] = known[word[2]] * known[word[3]];
        break;
    case OP_TYPE_STRUCT:
        for (uint32_t member = 2; member < word[0] >> 16; member++)
            known[word[1]] += known[word[member]];
        break;
    case OP_TYPE_POINTER:
        known[word[1]] = known[word[3]];
        break;
    case OP_CONSTANT:
        known[word[2]] = word[3];
        break;
    case OP_VARIABLE:
        n->shared_bytes += word[3] == CLASS_WORKGROUP ? known[word[1]] : 0;
        break;
    default:
        break;
    }
}

static uint64_t count_bindings(const pm_vk_shader *shader, pm_vk_binding_kind kind)
{
    uint64_t count = 0;
    for (int i = 0; i < shader->binding_count; i++)
        count += shader->bindings[i].kind == kind;
    return count;
}

pumice_status pm_vk_check_limits(const pm_vk_capabilities *caps, pm_arena *scratch,
                                 const pm_vk_shader *shader, pm_vk_bytes spirv, pumice_error *err)
{
    const uint32_t *words = spirv.data;
    needs n = {PM_NEW(scratch, uint64_t, words[BOUND_WORD])};
    if (!n.known)
        return pm_out_of_memory(err);
    for (size_t at = HEADER_WORDS; at < spirv.size / sizeof *words; at += words[at] >> 16)
        read_instruction(&n, &words[at]);

    const struct {
        const char *what;
        uint64_t taken, allowed;
    } limits[] = {
        {"threads", n.threads, caps->max_threads},
        {"bytes of shared memory", n.shared_bytes, caps->shared_bytes},
        {"workgroups along x", shader->groups[0], caps->max_groups[0]},
        {"workgroups along y", shader->groups[1], caps->max_groups[1]},
        {"buffers", count_bindings(shader, PM_VK_STORAGE_BUFFER), caps->max_buffers},
        {"images", count_bindings(shader, PM_VK_SAMPLED_IMAGE), caps->max_images},
    };
    for (size_t i = 0; i < PM_COUNT(limits); i++)
        if (limits[i].taken > limits[i].allowed)
            return pm_fail(err, PUMICE_DEVICE_ERROR,
                           "it takes %" PRIu64 " %s, and %" PRIu64 " are allowed", limits[i].taken,
                           limits[i].what, limits[i].allowed);
    return PUMICE_OK;
}
