// fusee's C API: read a program, compile it, and run it on arrays that the caller owns.
//
// Errors. A function that takes a FuseeError returns NULL or false on failure, and then fills it in unless
// it is NULL. The library never prints, exits or aborts.
//
// Threads. Modules and executables never change, so any number of threads may use one at once. Only its
// release must come after every other use. A forked child may go on using the library, provided that no
// other thread was compiling or using "cuda-sim" at the time of the fork. NVIDIA's driver does not survive a
// fork, so a child cannot use "cuda" if its parent has.
#ifndef FUSEE_H
#define FUSEE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FUSEE_API __attribute__((visibility("default")))

typedef struct FuseeModule FuseeModule;
typedef struct FuseeExecutable FuseeExecutable;

typedef struct {
    int line, column; // From 1, or 0 if the error has no place in the text.
    char message[512];
} FuseeError;

// Arrays are dense and row-major, whatever layout the program names. An element under 8 bits takes one byte,
// with its value in the low bits. The pointers live as long as the module.
typedef struct {
    const char *type; // As HLO spells it: "f32", "bf16", "pred"...
    int rank;
    const int64_t *sizes;
    size_t bytes;
} FuseeShape;

FUSEE_API const char *fusee_version(void);

// A program is StableHLO, as MLIR text or bytecode, or HLO text; its content tells which. It need not end in
// a NUL, nor outlive the call.
FUSEE_API FuseeModule *fusee_module_read(const char *text, size_t length, FuseeError *error);
FUSEE_API FuseeModule *fusee_module_read_file(const char *path, FuseeError *error);
FUSEE_API void fusee_module_release(FuseeModule *module); // Harmless on NULL.

// Tuples are flattened, depth first. An index out of range gives a shape whose type is NULL.
FUSEE_API int fusee_parameter_count(const FuseeModule *module);
FUSEE_API int fusee_result_count(const FuseeModule *module);
FUSEE_API FuseeShape fusee_parameter_shape(const FuseeModule *module, int index);
FUSEE_API FuseeShape fusee_result_shape(const FuseeModule *module, int index);

// Writes what `target` makes of the module. `form` is "hlo" (after optimising), "kernels", "llvm", and
// "asm" for the CPU or "ptx" for CUDA. This needs no GPU.
FUSEE_API bool fusee_print(const FuseeModule *module, const char *target, const char *form, FILE *stream,
                           FuseeError *error);

// `target` is "cpu", "cuda", "cuda-sim" or "reference". The CUDA targets compile for their device, unless
// they name an architecture, as in "cuda:sm_80". Compiling, and each run, use at most `threads` threads, the
// caller's included; 0 means as many as the process may use. The executable may outlive the module.
FUSEE_API FuseeExecutable *fusee_compile(const FuseeModule *module, const char *target, int threads,
                                         FuseeError *error);
FUSEE_API void fusee_executable_release(FuseeExecutable *executable); // Harmless on NULL.

// Takes one array for each parameter and each result, aligned to its element; 64 bytes is fastest.
// Parameters are only read. A result must overlap no other array, and is unspecified after a failure.
// The arrays are the host's on every target: a run on a GPU copies them there and back.
FUSEE_API bool fusee_run(const FuseeExecutable *executable, const void *const *parameters,
                         void *const *results, FuseeError *error);

#ifdef __cplusplus
}
#endif

#endif
