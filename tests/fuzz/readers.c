// Hands libFuzzer's inputs to the reader that the variable READER names.
//
// A program that reads is also printed and read back, and is scheduled for both targets, since the passes do
// most of the arithmetic on sizes.
#include "../unit/plugin_calls.h"
#include "api/api.h"
#include "base/integer.h"
#include "formats/npy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const char *input, size_t length);

static void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "%s\n", what);
    abort();
}

// Messages quote the input, so only their start tells whose fault it is.
static bool is_refusal(const Error *error) {
    return error->failed && strncmp(error->message, "internal error", strlen("internal error")) != 0;
}

// NULL if it is refused, which must not be for a fault of ours.
static char *printed(const FuseeModule *module, const char *target, const char *form, size_t *length) {
    Error error = {0};
    CompileOptions options = {.threads = 1, .checked = *length % 2};
    char *text = NULL;
    FILE *stream = open_memstream(&text, length);
    require(stream, "out of memory");
    bool succeeded =
        api_choose_target(target, &options, &error) && api_print(module, options, form, stream, &error);
    fclose(stream);
    require(succeeded || is_refusal(&error), error.message);
    if (succeeded)
        return text;
    free(text);
    return NULL;
}

static void read_program(const char *input, size_t length) {
    Error error = {0};
    FuseeModule *module = api_read(input, length, &error);
    require(module ? !error.failed : is_refusal(&error), error.message);
    if (!module)
        return;
    free(printed(module, length / 2 % 2 ? "cuda:sm_90" : "cpu", "kernels", &length));
    char *text = printed(module, "reference", "hlo", &length);
    fusee_module_release(text ? api_read(text, length, &error) : NULL);
    free(text);
    fusee_module_release(module);
}

static void read_array(const char *input, size_t length) {
    static const int64_t sizes[] = {2, 3, 4};
    static const ElementType types[] = {TYPE_F32, TYPE_PRED, TYPE_BF16, TYPE_C128, TYPE_S4};
    for (int at = 0; length && at < COUNT_OF(types); at++) {
        Shape shape = {types[at], at % (COUNT_OF(sizes) + 1), sizes};
        FILE *stream = fmemopen((void *)input, length, "r");
        void *data = malloc((size_t)shape_bytes(shape));
        require(stream && data, "out of memory");
        npy_read(stream, shape, data, &(Error){0});
        free(data);
        fclose(stream);
    }
}

// A sealed executable is of one build, so the input is laid over a real one: it gives a length, and then
// places with the bits to flip there.
static void read_executable(const char *input, size_t length) {
    static const char program[] = "func.func @main(%x: tensor<9xf32>) -> tensor<9xf32> {\n"
                                  "  %y = stablehlo.add %x, %x : tensor<9xf32>\n"
                                  "  return %y : tensor<9xf32>\n}";
    static const void *client;
    static Call sealed;
    if (!client) {
        client = TRY(CREATE_CLIENT, {NULL}).words[6].pointer;
        HostProgram source = {.code = (char *)program, sizeof program - 1, "mlir", 4};
        sealed = TRY(SERIALISE, TRY(COMPILE, {client}, {&source}).words[4]);
    }
    const unsigned char *bytes = (const unsigned char *)input;
    size_t whole = sealed.words[2].number,
           size = length > 1 && bytes[1] < 128 ? bytes[0] + 256U * bytes[1] : whole;
    unsigned char *damaged = calloc(size ? size : 1, 1);
    require(damaged, "out of memory");
    memcpy(damaged, sealed.words[1].pointer, size < whole ? size : whole);
    for (size_t at = 2; size && at + 2 < length; at += 3)
        damaged[(bytes[at] + 256U * bytes[at + 1]) % size] ^= bytes[at + 2];
    Call call = TRY(DESERIALISE, {client}, {damaged}, N(size));
    require(!call.failure == (size == whole && memcmp(damaged, sealed.words[1].pointer, size) == 0),
            "only a whole executable must load");
    if (call.failure)
        TRY(DESTROY_FAILURE, {call.failure});
    else
        TRY(DESTROY_EXECUTABLE, call.words[3]);
    free(damaged);
}

static void (*reader)(const char *input, size_t length) = read_program;

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    const char *name = getenv("READER");
    require(name && count && arguments, "READER must be hlo, mlir, bytecode, npy or executable");
    if (strcmp(name, "npy") == 0)
        reader = read_array;
    else if (strcmp(name, "executable") == 0)
        reader = read_executable;
    return 0;
}

int LLVMFuzzerTestOneInput(const char *input, size_t length) {
    reader(input, length);
    return 0;
}
