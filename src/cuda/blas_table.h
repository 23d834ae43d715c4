// The part of cuBLASLt's interface that fusee uses. Each function means what NVIDIA's manual says, and
// returns a status: 0 for success.
#pragma once

#include "cuda/driver.h"

typedef struct BlasHandle BlasHandle;
typedef struct BlasOperation BlasOperation;
typedef struct BlasLayout BlasLayout;
typedef struct BlasWishes BlasWishes;

typedef struct {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} BlasChoice;

enum { BLAS_COMPUTE_F32 = 68, BLAS_COMPUTE_F64 = 70, BLAS_COMPUTE_S32 = 72, BLAS_COMPUTE_TF32 = 77 };
enum { BLAS_OPERATION_TRANSPOSES_FIRST = 3 };                         // s32, and the second's follows.
enum { BLAS_LAYOUT_BATCH = 5, BLAS_LAYOUT_BATCH_STRIDE = 6 };         // s32, s64
enum { BLAS_WISH_WORKSPACE_BYTES = 1, BLAS_WISH_PARTIAL_SUMS = 3 };   // u64, u32
enum { BLAS_WISH_FIRST_ALIGNMENT = 5, BLAS_WISH_LAST_ALIGNMENT = 8 }; // u32, one for each matrix.
enum { BLAS_PARTIAL_SUMS_IN_SUM_TYPE = 2 };

// clang-format off
#define FOR_EACH_BLAS_FUNCTION(X) /* field, symbol in libcublasLt, parameters */ \
    X(create,            cublasLtCreate,                       (BlasHandle **handle)) \
    X(operation_create,  cublasLtMatmulDescCreate,             (BlasOperation **operation, int compute_type, int scale_type)) \
    X(operation_set,     cublasLtMatmulDescSetAttribute,       (BlasOperation *operation, int attribute, const void *value, size_t bytes)) \
    X(operation_destroy, cublasLtMatmulDescDestroy,            (BlasOperation *operation)) \
    X(layout_create,     cublasLtMatrixLayoutCreate,           (BlasLayout **layout, int type, uint64_t rows, uint64_t columns, int64_t column_stride)) \
    X(layout_set,        cublasLtMatrixLayoutSetAttribute,     (BlasLayout *layout, int attribute, const void *value, size_t bytes)) \
    X(layout_destroy,    cublasLtMatrixLayoutDestroy,          (BlasLayout *layout)) \
    X(wishes_create,     cublasLtMatmulPreferenceCreate,       (BlasWishes **wishes)) \
    X(wishes_set,        cublasLtMatmulPreferenceSetAttribute, (BlasWishes *wishes, int attribute, const void *value, size_t bytes)) \
    X(wishes_destroy,    cublasLtMatmulPreferenceDestroy,      (BlasWishes *wishes)) \
    X(choose,            cublasLtMatmulAlgoGetHeuristic,       (BlasHandle *handle, BlasOperation *operation, BlasLayout *first, BlasLayout *second, BlasLayout *addend, BlasLayout *result, BlasWishes *wishes, int wanted, BlasChoice *choices, int *found)) \
    X(multiply,          cublasLtMatmul,                       (BlasHandle *handle, BlasOperation *operation, const void *product_scale, DeviceAddress first, BlasLayout *first_layout, DeviceAddress second, BlasLayout *second_layout, const void *addend_scale, DeviceAddress addend, BlasLayout *addend_layout, DeviceAddress result, BlasLayout *result_layout, const uint64_t *algorithm, DeviceAddress workspace, size_t workspace_bytes, CudaStream *stream))
// clang-format on

typedef struct {
    FOR_EACH_BLAS_FUNCTION(AS_DRIVER_FIELD)
} BlasTable;
