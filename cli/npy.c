#include "npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tensors.h"

static const struct {
    pumice_type type;
    const char *code;
} dtypes[] = {
    {PUMICE_FLOAT32, "f4"}, {PUMICE_FLOAT64, "f8"}, {PUMICE_FLOAT16, "f2"}, {PUMICE_BOOL, "b1"},
    {PUMICE_INT8, "i1"},    {PUMICE_INT16, "i2"},   {PUMICE_INT32, "i4"},   {PUMICE_INT64, "i8"},
    {PUMICE_UINT8, "u1"},   {PUMICE_UINT16, "u2"},  {PUMICE_UINT32, "u4"},  {PUMICE_UINT64, "u8"},
};

typedef struct npy_header {
    cli_shape shape;
    pumice_type type;
    bool big_endian, fortran_order;
} npy_header;

// The header is a Python dictionary. Gives the text from a key's value on, or "" without that key.
static const char *value_of(const char *dictionary, const char *key)
{
    const char *found = strstr(dictionary, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool parse_dtype(const char *text, npy_header *header, pumice_error *error)
{
    char order, code[16];
    if (sscanf(text, "%*1['\"]%c%15[^'\"]", &order, code) != 2)
        return fail(error, "the .npy file does not hold a plain array of numbers");
    header->big_endian = order == '>';
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        header->type = dtypes[i].type;
        if (strcmp(code, dtypes[i].code) == 0)
            return true;
    }
    return fail(error, "the NumPy type %c%s is not bool, an integer or a float", order, code);
}

static bool parse_shape(const char *text, cli_shape *out, pumice_error *error)
{
    if (*text++ != '(')
        return fail(error, "the .npy header has no shape");
    for (char *end;; text = end) {
        text += strspn(text, "L, "); // Python 2 wrote (3L, 4L).
        if (*text == ')')
            return true;
        int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0 || out->rank == MAX_RANK)
            return fail(error, "the .npy header has a bad shape");
        out->dims[out->rank++] = size;
    }
}

// Leaves the elements in `content`.
static bool parse_header(file_content *content, npy_header *header, pumice_error *error)
{
    const unsigned char *bytes = content->data;
    if (content->size < 12)
        return fail(error, "the .npy file is cut short");
    if (bytes[6] < 1 || bytes[6] > 3)
        return fail(error, ".npy version %d is unknown", bytes[6]);
    size_t start = bytes[6] == 1 ? 10 : 12, length = 0;
    for (size_t i = start; i > 8; i--)
        length = length << 8 | bytes[i - 1];
    if (length > content->size - start)
        return fail(error, "the .npy file is cut short");

    char *text = memcpy(allocate(length + 1, 1), bytes + start, length);
    header->fortran_order = *value_of(text, "fortran_order") == 'T';
    bool ok = parse_dtype(value_of(text, "descr"), header, error) &&
              parse_shape(value_of(text, "shape"), &header->shape, error);
    free(text);
    content->data += start + length;
    content->size -= start + length;
    return ok;
}

// Where the element with this row-major index lies when the first axis runs fastest.
static size_t fortran_index(const cli_shape *shape, size_t index)
{
    size_t position = 0;
    for (size_t axis = shape->rank; axis-- > 0;) {
        size_t size = (size_t)shape->dims[axis];
        position = position * size + index % size;
        index /= size;
    }
    return position;
}

bool decode_npy(file_content content, pumice_tensor **out, pumice_error *error)
{
    npy_header header = {0};
    if (!parse_header(&content, &header, error))
        return false;

    size_t width = pumice_type_bits(header.type) / 8;
    double needed = (double)width; // cannot wrap around
    for (size_t axis = 0; axis < header.shape.rank; axis++)
        needed *= (double)header.shape.dims[axis];
    if (needed > (double)content.size)
        return fail(error, "the .npy file is cut short: it has %zu of %.0f bytes of elements",
                    content.size, needed);
    if (!create_tensor(header.type, &header.shape, out, error))
        return false;

    unsigned char *to = pumice_tensor_data(*out);
    for (size_t i = 0, count = element_count(*out); i < count; i++) {
        size_t position = header.fortran_order ? fortran_index(&header.shape, i) : i;
        const unsigned char *from = content.data + position * width;
        for (size_t byte = 0; byte < width; byte++)
            *to++ = from[header.big_endian ? width - 1 - byte : byte];
    }
    return true;
}

bool write_npy(const char *path, const pumice_tensor *tensor, pumice_error *error)
{
    const char *code = NULL;
    for (size_t i = 0; i < COUNT(dtypes); i++)
        if (dtypes[i].type == pumice_tensor_type(tensor))
            code = dtypes[i].code;
    if (!code || pumice_tensor_rank(tensor) > MAX_RANK)
        return fail(error, "cannot write %s: NumPy has no %s", path, describe_tensor(tensor).text);

    enum {
        PREFIX = 10,
        ALIGNMENT = 64
    };
    char header[1024] = NPY_SIGNATURE "\x01";
    size_t used = PREFIX;
    used +=
        (size_t)sprintf(header + used, "{'descr': '<%s', 'fortran_order': False, 'shape': (", code);
    for (size_t axis = 0; axis < pumice_tensor_rank(tensor); axis++)
        used += (size_t)sprintf(header + used, "%" PRId64 ",", pumice_tensor_shape(tensor)[axis]);
    used += (size_t)sprintf(header + used, ")}");
    used += (size_t)sprintf(header + used, "%*s\n", (int)(ALIGNMENT - 1 - used % ALIGNMENT), "");
    header[PREFIX - 2] = (char)((used - PREFIX) & 0xff);
    header[PREFIX - 1] = (char)((used - PREFIX) >> 8);
    return write_file(path, header, used, pumice_tensor_data(tensor), pumice_tensor_bytes(tensor),
                      error);
}
