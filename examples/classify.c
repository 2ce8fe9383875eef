// Prints the best class for PIXELS, a file of 1x3x224x224 floats. It leaves freeing to the exit; a
// program that goes on calls pumice_tensor_free, pumice_session_free and their like.
#include <pumice/pumice.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static float pixels[3 * 224 * 224];
    const int64_t shape[] = {1, 3, 224, 224};
    pumice_device_options where = PUMICE_DEVICE_OPTIONS(.id = argc > 3 ? argv[3] : "auto");
    pumice_tensor_options borrow = PUMICE_TENSOR_OPTIONS(.data = pixels);
    pumice_device *device;
    pumice_model *model;
    pumice_session *session;
    pumice_tensor *image, *scores = NULL;
    pumice_error error = {.message = "usage: classify MODEL PIXELS [DEVICE]"};
    if (argc < 3 || !freopen(argv[2], "rb", stdin) || !fread(pixels, sizeof pixels, 1, stdin) ||
        pumice_device_open(&where, &device, &error) ||
        pumice_model_load(argv[1], NULL, &model, &error) ||
        pumice_session_create(device, model, NULL, &session, &error) ||
        pumice_tensor_create(PUMICE_FLOAT32, shape, 4, &borrow, &image, &error) ||
        pumice_session_run(session, (const pumice_tensor *[]){image}, 1, &scores, 1, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const float *score = pumice_tensor_data(scores), *best = score;
    for (size_t i = 1; i < pumice_tensor_bytes(scores) / sizeof *score; i++)
        best = score[i] > *best ? &score[i] : best;
    printf("class %td, on %s\n", best - score, pumice_session_device(session)->name);
}
