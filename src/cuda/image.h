// A GpuProgram in an archive.
#pragma once

#include "cuda/executable.h"
#include "runtime/archive.h"

// Adds the records of the custom calls, and then what cuda_load_image reads.
bool cuda_save_image(const GpuProgram *program, Archive *archive);
// cuda_load on a saved program. `code_bytes` gets the length of its PTX.
CudaExecutable *cuda_load_image(CudaDevice *device, const char **cursor, RunOptions options,
                                int64_t *code_bytes, Error *error);
