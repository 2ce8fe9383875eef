// Prints the best class for an image: classify MODEL PIXELS [DEVICE]
// PIXELS holds the raw float32 values of a 1x3x224x224 input.
#include <pumice/pumice.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static float pixels[3 * 224 * 224];
    FILE *file = argc > 2 ? fopen(argv[2], "rb") : NULL;
    if (!file || fread(pixels, sizeof pixels, 1, file) != 1 || fclose(file) != 0) {
        fputs("usage: classify MODEL PIXELS [DEVICE]\n", stderr);
        return 2;
    }

    pumice_device_options where = PUMICE_DEVICE_OPTIONS(.id = argv[3]);
    pumice_tensor_options borrow = PUMICE_TENSOR_OPTIONS(.data = pixels);
    const int64_t shape[] = {1, 3, 224, 224};
    pumice_device *device = NULL;
    pumice_model *model = NULL;
    pumice_session *session = NULL;
    pumice_tensor *image = NULL, *scores = NULL;
    pumice_error error;
    int failed =
        pumice_device_open(&where, &device, &error) ||
        pumice_model_load(argv[1], NULL, &model, &error) ||
        pumice_session_create(device, model, NULL, &session, &error) ||
        pumice_tensor_create(PUMICE_FLOAT32, shape, 4, &borrow, &image, &error) ||
        pumice_session_run(session, (const pumice_tensor *[]){image}, 1, &scores, 1, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        const float *score = pumice_tensor_data(scores);
        size_t best = 0;
        for (size_t i = 1; i < pumice_tensor_bytes(scores) / sizeof *score; i++)
            best = score[i] > score[best] ? i : best;
        printf("class %zu, on %s\n", best, pumice_session_device(session)->name);
    }
    pumice_tensor_free(scores);
    pumice_tensor_free(image);
    pumice_session_free(session);
    pumice_model_free(model);
    pumice_device_free(device);
    return failed;
}
