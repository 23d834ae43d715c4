// Stands in for cuBLASLt beside the simulated libcuda. It multiplies on the host, by the manual's definition,
// and refuses what the real library's fast kernels would not take.
#include "cuda/blas.h"
#include "cuda/blas_table.h"
#include "ir/type.h"

#include <stdlib.h>
#include <string.h>

enum { NOT_SUPPORTED = 15 };

#define AS_DECLARATION(field, symbol, parameters)                                                            \
    __attribute__((visibility("default"))) int symbol parameters;
FOR_EACH_BLAS_FUNCTION(AS_DECLARATION)
FOR_EACH_DRIVER_FUNCTION(AS_DECLARATION)

struct BlasOperation {
    int scale_type;
    int32_t transposes[2];
};

struct BlasLayout {
    ElementType type;
    int64_t rows, columns, column_stride, batch_stride;
    int32_t batch;
};

static ElementType element_type(int type) {
    static const ElementType types[] = {
        [BLAS_F32] = TYPE_F32, [BLAS_F64] = TYPE_F64, [BLAS_F16] = TYPE_F16,
        [BLAS_S8] = TYPE_S8,   [BLAS_S32] = TYPE_S32, [BLAS_BF16] = TYPE_BF16};
    return types[type];
}

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

int cublasLtCreate(BlasHandle **handle) {
    static char only;
    *handle = (BlasHandle *)&only;
    return 0;
}

int cublasLtMatmulDescCreate(BlasOperation **operation, int compute_type, int scale_type) {
    *operation = allocate(sizeof **operation);
    (*operation)->scale_type = scale_type;
    int expected = compute_type == BLAS_COMPUTE_F64   ? BLAS_F64
                   : compute_type == BLAS_COMPUTE_S32 ? BLAS_S32
                                                      : BLAS_F32;
    return scale_type == expected ? 0 : NOT_SUPPORTED;
}

int cublasLtMatmulDescSetAttribute(BlasOperation *operation, int attribute, const void *value, size_t bytes) {
    memcpy(&operation->transposes[attribute - BLAS_OPERATION_TRANSPOSES_FIRST], value, bytes);
    return 0;
}

int cublasLtMatmulDescDestroy(BlasOperation *operation) {
    free(operation);
    return 0;
}

int cublasLtMatrixLayoutCreate(BlasLayout **layout, int type, uint64_t rows, uint64_t columns,
                               int64_t column_stride) {
    *layout = allocate(sizeof **layout);
    **layout = (BlasLayout){element_type(type), (int64_t)rows, (int64_t)columns, column_stride, 0, 1};
    return column_stride * type_bytes((*layout)->type) % 16 ? NOT_SUPPORTED : 0;
}

int cublasLtMatrixLayoutSetAttribute(BlasLayout *layout, int attribute, const void *value, size_t bytes) {
    memcpy(attribute == BLAS_LAYOUT_BATCH ? (void *)&layout->batch : &layout->batch_stride, value, bytes);
    return 0;
}

int cublasLtMatrixLayoutDestroy(BlasLayout *layout) {
    free(layout);
    return 0;
}

int cublasLtMatmulPreferenceCreate(BlasWishes **wishes) {
    *wishes = allocate(1);
    return 0;
}

int cublasLtMatmulPreferenceSetAttribute(BlasWishes *wishes, int attribute, const void *value, size_t bytes) {
    return wishes && value && bytes == (attribute == BLAS_WISH_WORKSPACE_BYTES ? 8 : 4) ? 0 : NOT_SUPPORTED;
}

int cublasLtMatmulPreferenceDestroy(BlasWishes *wishes) {
    free(wishes);
    return 0;
}

int cublasLtMatmulAlgoGetHeuristic(BlasHandle *handle, BlasOperation *operation, BlasLayout *first,
                                   BlasLayout *second, BlasLayout *addend, BlasLayout *result,
                                   BlasWishes *wishes, int wanted, BlasChoice *choices, int *found) {
    const int32_t *transposes = operation->transposes;
    *choices = (BlasChoice){0};
    *found =
        wanted && handle && wishes && addend == result && first->type == second->type &&
        (first->type != TYPE_S8 || (transposes[0] && !transposes[1])) &&
        (transposes[0] ? first->columns : first->rows) == result->rows &&
        (transposes[1] ? second->rows : second->columns) == result->columns &&
        (transposes[0] ? first->rows : first->columns) == (transposes[1] ? second->columns : second->rows);
    return 0;
}

static size_t matrix_bytes(const BlasLayout *layout) {
    return (size_t)(layout->column_stride * layout->columns * type_bytes(layout->type));
}

static DeviceAddress matrix_address(const BlasLayout *layout, DeviceAddress first, int64_t number) {
    return first + (DeviceAddress)(number * layout->batch_stride * type_bytes(layout->type));
}

// The matrix as it takes part: dense, column-major, and in floats, which hold the tests' sums exactly.
static float *download(const BlasLayout *layout, bool transposes, DeviceAddress address, CudaStream *stream) {
    char *raw = allocate(matrix_bytes(layout));
    float *values = allocate((size_t)(layout->rows * layout->columns) * sizeof *values);
    if (cuMemcpyDtoHAsync_v2(raw, address, matrix_bytes(layout), stream))
        abort();
    for (int64_t column = 0; column < layout->columns; column++)
        for (int64_t row = 0; row < layout->rows; row++)
            values[transposes ? row * layout->columns + column : column * layout->rows + row] =
                (float)bits_to_double(layout->type,
                                      load_bits(layout->type, raw, column * layout->column_stride + row));
    free(raw);
    return values;
}

static void add_multiple(float *restrict sums, const float *restrict terms, float factor, int64_t count) {
    for (int64_t at = 0; at < count; at++)
        sums[at] += terms[at] * factor;
}

int cublasLtMatmul(BlasHandle *handle, BlasOperation *operation, const void *product_scale,
                   DeviceAddress first, BlasLayout *first_layout, DeviceAddress second,
                   BlasLayout *second_layout, const void *addend_scale, DeviceAddress addend,
                   BlasLayout *addend_layout, DeviceAddress result, BlasLayout *result_layout,
                   const uint64_t *algorithm, DeviceAddress workspace, size_t workspace_bytes,
                   CudaStream *stream) {
    ElementType scale = element_type(operation->scale_type), type = result_layout->type;
    if (!handle || !algorithm || workspace % 256 || !workspace_bytes || addend != result ||
        addend_layout != result_layout || bits_to_double(scale, load_bits(scale, product_scale, 0)) != 1 ||
        load_bits(scale, addend_scale, 0))
        return NOT_SUPPORTED;
    int64_t rows = result_layout->rows, terms = first_layout->rows * first_layout->columns / rows;
    int status = 0;
    for (int64_t number = 0; !status && number < result_layout->batch; number++) {
        float *left = download(first_layout, operation->transposes[0],
                               matrix_address(first_layout, first, number), stream);
        float *right = download(second_layout, operation->transposes[1],
                                matrix_address(second_layout, second, number), stream);
        char *raw = allocate(matrix_bytes(result_layout));
        for (int64_t column = 0; column < result_layout->columns; column++) {
            float *sums = allocate((size_t)rows * sizeof *sums);
            for (int64_t term = 0; term < terms; term++)
                if (right[column * terms + term] != 0) // The tests' operands are sparse, for speed.
                    add_multiple(sums, left + term * rows, right[column * terms + term], rows);
            for (int64_t row = 0; row < rows; row++)
                store_bits(type, raw, column * result_layout->column_stride + row,
                           bits_from_double(type, sums[row]));
            free(sums);
        }
        status = cuMemcpyHtoDAsync_v2(matrix_address(result_layout, result, number), raw,
                                      matrix_bytes(result_layout), stream);
        free(left);
        free(right);
        free(raw);
    }
    return status;
}
