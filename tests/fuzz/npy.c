// The command's .npy reader: any bytes give a message, or a tensor no larger than the file.
#include <string.h>

#include "../../cli/npy.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    file_content content = {memcpy(allocate(size + 1, 1), data, size), size};
    pumice_tensor *tensor = NULL;
    pumice_error err = {0};
    if (decode_npy(content, &tensor, &err) ? pumice_tensor_bytes(tensor) > size : !err.message[0])
        abort();
    pumice_tensor_free(tensor);
    free(content.data);
    return 0;
}
