// What the fragments of docs/embedding.md assume, and checks of what they leave.
#include <assert.h>
#include <fcntl.h>
#include <pumice/vulkan.h>
#include <sched.h>
#include <stdio.h>

static const void *map_asset(const char *name, size_t *bytes)
{
    return NULL;
}

#include "snippet1.inc"

static void draw_a_frame(void)
{
    sched_yield();
}

// Only compiled here: tests/vulkan/lent_test.c runs these calls.
void lend(VkInstance instance, VkPhysicalDevice physical_device, VkDevice vk_device, VkQueue queue,
          uint32_t queue_family, VkDeviceCreateInfo create_info, VkBuffer buffer)
{
    pumice_device *device;
    pumice_tensor *image;
    pumice_error error;
#include "snippet3.inc"
}

int main(void)
{
    pumice_model *model;
    pumice_session *session;
    pumice_tensor *image, *scores;
    pumice_error error;
    assert(!load_asset(open("model.onnx", O_RDONLY), 0, 0, &model));
    assert(!pumice_session_create(NULL, model, NULL, &session, NULL));
    assert(
        !pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){1, 3, 224, 224}, 4, NULL, &image, NULL));
    assert(!pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, NULL, &scores, NULL));
#include "snippet2.inc"
    assert(pumice_tensor_shape(scores)[1] == 1000);
}
