// Recognising what people give in place of a model (formats/reader.h).
#include <string.h>

#include "base/integers.h"
#include "formats/reader.h"

#define EXPORT_IT ": export it to ONNX"

static const struct {
    size_t offset;
    const char *bytes, *meaning;
} signatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer: fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04", "a ZIP archive, such as a PyTorch checkpoint: unpack it or export to ONNX"},
    {0, "\x1f\x8b\x08", "compressed with gzip: unpack it"},
    {0, "GGUF", "a GGUF model" EXPORT_IT},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model" EXPORT_IT},
    {0, "7767517", "an ncnn model: use the ONNX file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model" EXPORT_IT},
    {4, "ORTM", "an ONNX Runtime .ort model: use the ONNX file that it was made from"},
    {8, "{\"", "a safetensors file, which has weights but no graph" EXPORT_IT},
};

static bool has_at(pm_bytes file, size_t offset, const char *bytes)
{
    size_t length = strlen(bytes);
    return file.size >= offset + length && memcmp(file.data + offset, bytes, length) == 0;
}

// The first character of a text file that is not blank, or 0 for a binary file.
static int first_mark(pm_bytes file)
{
    int first = 0;
    for (size_t i = has_at(file, 0, "\xef\xbb\xbf") ? 3 : 0; i < file.size && i < 512; i++) {
        int byte = file.data[i];
        if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r')
            return 0;
        if (!first && byte > ' ')
            first = byte;
    }
    return first;
}

const char *pm_recognise_impostor(pm_bytes file)
{
    if (file.size == 0)
        return "empty";
    int first = first_mark(file);
    if (first == '<')
        return "a web page: download the raw file instead";
    if (first == '{')
        return "JSON text, such as a server's error reply";
    for (size_t i = 0; i < PM_COUNT(signatures); i++)
        if (has_at(file, signatures[i].offset, signatures[i].bytes))
            return signatures[i].meaning;
    return first && file.size >= 8 ? "plain text" : NULL;
}
