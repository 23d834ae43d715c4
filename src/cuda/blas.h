// Large plain products on cuBLASLt, which is loaded when the first is met. Any thread may call these, with
// the device's context current.
#pragma once

#include "cuda/device.h"

// The numbers of a GPU_STEP_BLAS. Its arrays are dense and row-major, with the batch outermost.
enum {
    BLAS_BATCH,
    BLAS_ROWS,
    BLAS_COLUMNS,
    BLAS_TERMS,
    BLAS_LEFT_IS_TRANSPOSED,  // [terms, rows]
    BLAS_RIGHT_IS_TRANSPOSED, // [columns, terms]
    BLAS_FACTOR_TYPE,
    BLAS_RESULT_TYPE,
    BLAS_SUM_TYPE,
    BLAS_ROUNDS_TO_TF32,
    BLAS_NUMBERS,
};
typedef enum {
    BLAS_F32 = 0,
    BLAS_F64 = 1,
    BLAS_F16 = 2,
    BLAS_S8 = 3,
    BLAS_S32 = 10,
    BLAS_BF16 = 14
} BlasType;

typedef struct BlasProduct BlasProduct;

bool blas_open(CudaDevice *device, Error *error); // The first outcome stands.
BlasProduct *blas_prepare(CudaDevice *device, const int64_t *numbers, Error *error);
void blas_release(BlasProduct *product); // Harmless on NULL.
bool blas_multiply(CudaQueue *queue, const BlasProduct *product, DeviceAddress result, DeviceAddress left,
                   DeviceAddress right, Error *error);
