// Modules: reading them, their lifetime, and their signatures.
#include "api/api.h"
#include "formats/hlo.h"

#include <stdlib.h>

enum { LONGEST_TEXT = INT32_MAX }; // Lines and columns are ints.

static bool check_length(size_t length, Error *error) {
    return length <= LONGEST_TEXT || fail(error, "the program is over the limit of %d bytes", LONGEST_TEXT);
}

// HLO text gives no parameter up, and its tokens are plain empty arrays.
static const Port *plain_ports(Module *module, int count) {
    Port *ports = NEW_ARRAY(&module->arena, Port, count);
    for (int at = 0; at < count; at++)
        ports[at].aliased_result = -1;
    return ports;
}

static bool read_any_format(FuseeModule *module, const char *input, size_t length, TestChoice *test,
                            Error *error) {
    Module *source = &module->source;
    if (mlir_is_format_of(input, length))
        return mlir_read_test(source, input, length, test, &module->signature, error);
    if (!hlo_read(source, input, length, error))
        return false;
    module->signature.parameters = plain_ports(source, source->entry->parameter_count);
    module->signature.results = plain_ports(source, source->entry->result_count);
    return true;
}

FuseeModule *api_read(const char *text, size_t length, Error *error) {
    return api_read_test(text, length, NULL, error);
}

FuseeModule *api_read_test(const char *text, size_t length, TestChoice *test, Error *error) {
    FuseeModule *module = calloc(1, sizeof *module);
    if (!module) {
        fail(error, "out of memory");
        return NULL;
    }
    module->references = 1;
    if (check_length(length, error) && module_open(&module->source, error) &&
        read_any_format(module, text, length, test, error))
        return module;
    module_release(&module->source);
    free(module);
    return NULL;
}

// Reads to the end, not to a size asked beforehand, so that pipes work. The caller frees *text.
static bool read_stream(FILE *file, char **text, size_t *length, Error *error) {
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        char *grown = realloc(*text, capacity);
        if (!grown)
            return fail(error, "out of memory: cannot hold %zu bytes of the program", capacity);
        *text = grown;
        *length += fread(grown + *length, 1, capacity - *length, file);
        if (ferror(file))
            return fail(error, "cannot read: %m");
        if (feof(file))
            return true;
        if (!check_length(*length, error))
            return false;
    }
}

bool api_load_file(const char *path, char **text, size_t *length, Error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, "cannot open: %m");
    bool is_read = read_stream(file, text, length, error);
    fclose(file);
    return is_read;
}

FuseeModule *api_read_file(const char *path, Error *error) {
    char *text = NULL;
    size_t length = 0;
    FuseeModule *module = api_load_file(path, &text, &length, error) ? api_read(text, length, error) : NULL;
    free(text);
    return module;
}

FuseeModule *api_retain(const FuseeModule *module) {
    FuseeModule *shared = (FuseeModule *)module;
    shared->references++;
    return shared;
}

void fusee_module_release(FuseeModule *module) {
    if (!module || --module->references > 0)
        return;
    module_release(&module->source);
    free(module);
}

int fusee_parameter_count(const FuseeModule *module) {
    return module->source.entry->parameter_count;
}

int fusee_result_count(const FuseeModule *module) {
    return module->source.entry->result_count;
}

static FuseeShape shape_among(Node *const *nodes, int count, int index) {
    if (index < 0 || index >= count)
        return (FuseeShape){0};
    Shape shape = nodes[index]->shape;
    return (FuseeShape){type_info[shape.type].name, shape.rank, shape.sizes, (size_t)shape_bytes(shape)};
}

FuseeShape fusee_parameter_shape(const FuseeModule *module, int index) {
    return shape_among(module->source.entry->nodes, fusee_parameter_count(module), index);
}

FuseeShape fusee_result_shape(const FuseeModule *module, int index) {
    return shape_among(module->source.entry->results, fusee_result_count(module), index);
}
