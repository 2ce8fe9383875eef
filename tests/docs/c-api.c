// What the fragments of docs/c-api.md assume, and checks of what they leave.
#include <assert.h>
#include <pumice/pumice.h>
#include <stdio.h>

static void feed_state_back(pumice_device *device)
{
    pumice_tensor_options there = PUMICE_TENSOR_OPTIONS(.device = device);
    pumice_model *model;
    pumice_session *session;
    pumice_tensor *token, *logits, *past, *present;
    pumice_error error = {0};
    assert(!pumice_model_load("decoder.onnx", NULL, &model, NULL));
    assert(!pumice_session_create(device, model, NULL, &session, NULL));
    assert(!pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){1}, 1, NULL, &token, NULL));
    assert(!pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){1}, 1, NULL, &logits, NULL));
    assert(!pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){0}, 1, &there, &past, NULL));
    assert(!pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){0}, 1, &there, &present, NULL));
    for (int step = 1; step <= 3; step++) {
#include "snippet2.inc"
        assert(resident.device == device && pumice_tensor_shape(past)[0] == step);
    }
}

int main(void)
{
    static float pixels[3 * 224 * 224];
    pumice_device *device;
    pumice_model *model;
    pumice_session *session;
#include "snippet1.inc"
    assert(pumice_tensor_shape(scores)[1] == 1000);
    feed_state_back(device);
}
