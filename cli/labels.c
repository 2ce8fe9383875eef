#include "labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "system.h"
#include "tensors.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct ranked_class {
    double score;
    size_t index;
} ranked_class;

// Splits the text in place. Empty lines at the end do not count, nor do blank ones past `capacity`:
// within it, a space can be a class, as in text recognition.
static size_t split_lines(char *text, const char **lines, size_t capacity)
{
    size_t count = 0;
    for (size_t line = 0; *text; line++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        if (line < capacity)
            lines[line] = text;
        if (text[line < capacity ? 0 : strspn(text, " \t")])
            count = line + 1;
        text = next;
    }
    return count;
}

// The best first, then by index. NaN comes before all, so that it is seen.
static int by_score(const void *left, const void *right)
{
    const ranked_class *a = left, *b = right;
    if (!isnan(a->score) != !isnan(b->score))
        return isnan(a->score) ? -1 : 1;
    if (a->score < b->score || a->score > b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void print_rows(const pumice_tensor *scores, const char **names, size_t classes, size_t top)
{
    ranked_class *ranking = allocate(classes, sizeof *ranking);
    size_t rows = element_count(scores) / classes;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < classes; i++)
            ranking[i] = (ranked_class){(double)get_element(scores, row * classes + i), i};
        qsort(ranking, classes, sizeof *ranking, by_score);
        if (rows > 1)
            printf("row %zu:\n", row);
        for (size_t i = 0; i < top && i < classes; i++)
            print_line(stdout, "%10.4f %5zu  %s", ranking[i].score, ranking[i].index,
                       names[ranking[i].index]);
    }
    free(ranking);
}

// The size of the last axis that is longer than 1.
static size_t class_count(const pumice_tensor *scores)
{
    for (size_t axis = pumice_tensor_rank(scores); axis-- > 0;)
        if (pumice_tensor_shape(scores)[axis] > 1)
            return (size_t)pumice_tensor_shape(scores)[axis];
    return 1;
}

bool print_top_classes(const char *labels_path, const pumice_tensor *scores, size_t top,
                       pumice_error *error)
{
    size_t classes = class_count(scores);
    const char **names = allocate(classes, sizeof *names);
    file_content content;
    bool ok = read_file(labels_path, &content, error);
    if (ok && memchr(content.data, '\0', content.size))
        ok = fail(error, "%s is not UTF-8 text", labels_path);
    if (ok) {
        size_t start = starts_with(content, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
        size_t count = split_lines((char *)content.data + start, names, classes);
        if (count != classes)
            ok = fail(error, "%s has %zu labels, but the first output, %s, has %zu classes",
                      labels_path, count, describe_tensor(scores).text, classes);
    }
    if (ok)
        print_rows(scores, names, classes, top);
    free(content.data);
    free(names);
    return ok;
}
