#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef _WIN32
#define mkdir(path, mode) mkdir(path)
#endif

bool read_file(const char *path, file_content *out, pumice_error *error)
{
    *out = (file_content){0};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(error, "cannot read %s: it is not a file", path);
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail(error, "cannot read %s: %s", path, strerror(errno));

    out->data = allocate((size_t)status.st_size + 1, 1);
    out->size = fread(out->data, 1, (size_t)status.st_size, file);
    bool ok = !ferror(file) || fail(error, "cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return ok;
}

bool starts_with(file_content content, const char *signature)
{
    return strncmp((const char *)content.data, signature, strlen(signature)) == 0;
}

bool write_file(const char *path, const char *text, size_t text_size, const void *data, size_t size,
                pumice_error *error)
{
    FILE *file = fopen(path, "wb");
    bool ok = file && fwrite(text, 1, text_size, file) == text_size &&
              (size == 0 || fwrite(data, 1, size, file) == size);
    if (file && fclose(file) != 0)
        ok = false;
    return ok || fail(error, "cannot write %s: %s", path, strerror(errno));
}

bool exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool make_folder(const char *path, pumice_error *error)
{
    char *parent = format("%s", path);
    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0777); // If this matters, the last one fails too.
        *slash = '/';
    }
    free(parent);
    if (is_folder(path) || mkdir(path, 0777) == 0)
        return true;
    return fail(error, "cannot make the folder %s: %s", path, strerror(errno));
}

double milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

bool is_terminal(FILE *stream)
{
    return isatty(fileno(stream));
}
