// Results, as .npy files or as a summary on screen.
//
// Files are written under temporary names and renamed once all are complete. A failure removes them, and
// any folders that were made for them.
#include "base/integer.h"
#include "cli/command.h"
#include "formats/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHOWN_ELEMENTS = 8, LONGEST_FOLDER = PATH_MAX - 64 };

typedef struct {
    char text[PATH_MAX];
} Path;

static Path result_path(const char *folder, int result, bool temporary) {
    Path path;
    if (temporary)
        snprintf(path.text, sizeof path.text, "%s/.%d.npy.%d", folder, result, getpid());
    else
        snprintf(path.text, sizeof path.text, "%s/%d.npy", folder, result);
    return path;
}

static Path path_prefix(const char *folder, size_t length) {
    Path path;
    snprintf(path.text, sizeof path.text, "%.*s", (int)length, folder);
    return path;
}

// Like mkdir -p. Sets made[n] if it made the folder named by the first n characters.
static bool make_folders(const char *folder, bool *made, Error *error) {
    for (size_t length = 1; folder[length - 1]; length++) {
        if (folder[length] && folder[length] != '/')
            continue;
        made[length] = mkdir(path_prefix(folder, length).text, 0777) == 0;
        if (!made[length] && errno != EEXIST)
            return fail(error, "cannot make the folder: %m");
    }
    return true;
}

static bool write_temporary(const Arrays *results, int at, const char *folder, Error *error) {
    struct stat status; // The one thing that would stop the rename, after others had replaced their files.
    if (lstat(result_path(folder, at, false).text, &status) == 0 && S_ISDIR(status.st_mode))
        return fail(error, "cannot write %d.npy: a folder has that name", at);
    FILE *file = fopen(result_path(folder, at, true).text, "wxe");
    if (!file)
        return fail(error, "cannot write %d.npy: %m", at);
    bool written = npy_write(file, results->nodes[at]->shape, results->data[at], error);
    return (fclose(file) == 0 || fail(error, "cannot write %d.npy: %m", at)) && written;
}

bool write_results(const Arrays *results, const char *folder, Error *error) {
    if (!*folder || strlen(folder) > LONGEST_FOLDER)
        return fail(error, "the name of the output folder is %s", *folder ? "too long" : "empty");
    bool made[PATH_MAX] = {0};
    bool succeeded = make_folders(folder, made, error);
    int begun = 0, renamed = 0;
    while (succeeded && begun < results->count)
        succeeded = write_temporary(results, begun++, folder, error);
    while (succeeded && renamed < results->count) {
        if (rename(result_path(folder, renamed, true).text, result_path(folder, renamed, false).text) == 0)
            renamed++;
        else
            succeeded = fail(error, "cannot write %d.npy: %m", renamed);
    }
    if (succeeded)
        return true;
    for (int at = 0; at < begun; at++)
        unlink(result_path(folder, at, at >= renamed).text);
    for (size_t length = strlen(folder); length > 0; length--)
        if (made[length])
            rmdir(path_prefix(folder, length).text);
    return false;
}

static double value_at(ElementType type, const void *data, int64_t at) {
    return bits_to_double(type, load_bits(type, data, at));
}

static void print_element(ElementType type, const void *data, int64_t at) {
    if (type_is_complex(type))
        printf("(%g, %g)", value_at(type_real_part(type), data, 2 * at),
               value_at(type_real_part(type), data, 2 * at + 1));
    else if (type_is_float(type))
        printf("%g", value_at(type, data, at));
    else if (type_is_signed(type))
        printf("%" PRId64, bits_to_integer(type, load_bits(type, data, at)));
    else if (type == TYPE_PRED)
        fputs(load_bits(type, data, at) ? "true" : "false", stdout);
    else
        printf("%" PRIu64, load_bits(type, data, at));
}

static void print_statistics(ElementType type, const void *data, int64_t count) {
    double least = NAN, most = NAN, sum = 0;
    int64_t nans = 0;
    for (int64_t at = 0; at < count; at++) {
        double value = value_at(type, data, at);
        least = fmin(least, value);
        most = fmax(most, value);
        nans += isnan(value) != 0;
        sum += isnan(value) ? 0 : value;
    }
    if (nans < count)
        printf(" min %g, max %g, mean %g%s", least, most, sum / (double)(count - nans), nans ? "," : "");
    if (nans)
        printf(" %" PRId64 " NaN", nans);
}

void summarise_results(const Arrays *results) {
    for (int result = 0; result < results->count; result++) {
        Shape shape = results->nodes[result]->shape;
        int64_t count = shape_elements(shape);
        printf("%d: %s {", result, shape_text(shape).text);
        for (int64_t at = 0; at < smaller(count, SHOWN_ELEMENTS); at++) {
            fputs(at ? ", " : "", stdout);
            print_element(shape.type, results->data[result], at);
        }
        fputs(count > SHOWN_ELEMENTS ? ", ...}" : "}", stdout);
        if (count > SHOWN_ELEMENTS && !type_is_complex(shape.type))
            print_statistics(shape.type, results->data[result], count);
        putchar('\n');
    }
}
