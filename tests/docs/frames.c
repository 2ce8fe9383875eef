// What the fragment of docs/frames.md assumes, and a check of what it leaves.
#include <assert.h>
#include <pumice/frames.h>
#include <stdio.h>

int main(void)
{
    enum {
        stride = 704
    };
    static uint8_t bytes[720 * stride];
    pumice_model *model;
    pumice_session *session;
    pumice_tensor *frame, *scores = NULL;
    pumice_error error;
    assert(!pumice_model_load("model.onnx", NULL, &model, NULL));
#include "snippet1.inc"
    assert(!pumice_session_run(session, (const pumice_tensor *[]){frame}, 1, &scores, 1, NULL));
    assert(pumice_tensor_shape(scores)[1] == 1000);
}
