// What the fragment of docs/training.md assumes, and a check of what it leaves.
#include <assert.h>
#include <pumice/training.h>

int main(void)
{
    pumice_model *model;
    pumice_tensor *images, *classes;
    pumice_error error;
    assert(!pumice_model_load("model.onnx", NULL, &model, NULL));
    assert(
        !pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){1, 3, 224, 224}, 4, NULL, &images, NULL));
    assert(!pumice_tensor_create(PUMICE_INT64, (int64_t[]){1}, 1, NULL, &classes, NULL));
#include "snippet1.inc"
    assert(!status && loss > 0);
    assert(!pumice_model_load("tuned.onnx", NULL, &tuned, NULL));
}
