// cuBLASLt's matrices are column-major, so it is asked for the transpose: the right operand times the left.
//
// The algorithm comes from its heuristics and never from a timing, so that runs repeat. All products share
// one workspace, as they share one stream.
#include "cuda/blas.h"

#include "base/integer.h"
#include "cuda/blas_table.h"
#include "cuda/executable.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { WORKSPACE_BYTES = 32 << 20 }; // What the manual advises for Hopper.
enum { FIRST, SECOND, RESULT, MATRICES };

struct BlasProduct {
    BlasOperation *operation;
    BlasLayout *layouts[MATRICES];
    BlasChoice choice;
    union {
        float f32;
        double f64;
        int32_t s32;
    } one;
};

// There is only one real device.
static struct {
    pthread_mutex_t lock;
    Error failure;
    BlasTable table;
    BlasHandle *handle;
    CudaBlock workspace;
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER};

// The library of a newer CUDA than the driver's loads, but does not start.
static bool start(const char *name) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library;
#define AS_LOOKUP(field, symbol, parameters)                                                                 \
    is_whole = is_whole && (blas.table.field = (__typeof__(blas.table.field))dlsym(library, #symbol));
    FOR_EACH_BLAS_FUNCTION(AS_LOOKUP)
    return is_whole && blas.table.create(&blas.handle) == 0;
}

bool blas_open(CudaDevice *device, Error *error) {
    pthread_mutex_lock(&blas.lock);
    if (!blas.handle && !blas.failure.failed && !start("libcublasLt.so.13") && !start("libcublasLt.so.12"))
        fail(&blas.failure, "the program was compiled to use cuBLASLt, which cannot be loaded");
    bool is_open =
        blas.failure.failed
            ? fail(error, "%s", blas.failure.message)
            : blas.workspace.address || cuda_allocate(device, WORKSPACE_BYTES, true, &blas.workspace, error);
    pthread_mutex_unlock(&blas.lock);
    return is_open;
}

static bool check_status(int status, const char *action, Error *error) {
    return !status || fail(error, "cannot %s (cuBLASLt status %d)", action, status);
}

// `outer` and `inner` are the sizes of the row-major matrix.
static int describe_matrix(BlasLayout **layout, int64_t type, int64_t batch, int64_t outer, int64_t inner) {
    int status = blas.table.layout_create(layout, (int)type, (uint64_t)inner, (uint64_t)outer, inner);
    status =
        status ? status : blas.table.layout_set(*layout, BLAS_LAYOUT_BATCH, &(int32_t){(int32_t)batch}, 4);
    return status ? status
                  : blas.table.layout_set(*layout, BLAS_LAYOUT_BATCH_STRIDE, &(int64_t){outer * inner}, 8);
}

static int describe_product(BlasProduct *product, const int64_t *numbers) {
    int sum_type = (int)numbers[BLAS_SUM_TYPE];
    int compute_type = numbers[BLAS_ROUNDS_TO_TF32] ? BLAS_COMPUTE_TF32 : BLAS_COMPUTE_F32;
    if (sum_type == BLAS_F32)
        product->one.f32 = 1;
    else if (sum_type == BLAS_F64)
        product->one.f64 = 1, compute_type = BLAS_COMPUTE_F64;
    else
        product->one.s32 = 1, compute_type = BLAS_COMPUTE_S32;
    int status = blas.table.operation_create(&product->operation, compute_type, sum_type);
    const int64_t chain[] = {numbers[BLAS_COLUMNS], numbers[BLAS_TERMS], numbers[BLAS_ROWS]};
    for (int at = FIRST; !status && at <= SECOND; at++) {
        int32_t is_transposed =
            numbers[at == FIRST ? BLAS_RIGHT_IS_TRANSPOSED : BLAS_LEFT_IS_TRANSPOSED] != 0;
        status = blas.table.operation_set(product->operation, BLAS_OPERATION_TRANSPOSES_FIRST + at,
                                          &is_transposed, sizeof is_transposed);
        status = status
                     ? status
                     : describe_matrix(&product->layouts[at], numbers[BLAS_FACTOR_TYPE], numbers[BLAS_BATCH],
                                       chain[at + !is_transposed], chain[at + is_transposed]);
    }
    return status ? status
                  : describe_matrix(&product->layouts[RESULT], numbers[BLAS_RESULT_TYPE], numbers[BLAS_BATCH],
                                    numbers[BLAS_ROWS], numbers[BLAS_COLUMNS]);
}

static int choose_algorithm(BlasProduct *product, int *found) {
    BlasWishes *wishes = NULL;
    int status = blas.table.wishes_create(&wishes);
    if (status)
        return status;
    status = blas.table.wishes_set(wishes, BLAS_WISH_WORKSPACE_BYTES, &(uint64_t){WORKSPACE_BYTES}, 8);
    // The other ways to split a sum round its parts to the result's type.
    status = status ? status
                    : blas.table.wishes_set(wishes, BLAS_WISH_PARTIAL_SUMS,
                                            &(uint32_t){BLAS_PARTIAL_SUMS_IN_SUM_TYPE}, 4);
    for (int wish = BLAS_WISH_FIRST_ALIGNMENT; !status && wish <= BLAS_WISH_LAST_ALIGNMENT; wish++)
        status = blas.table.wishes_set(wishes, wish, &(uint32_t){CUDA_ARRAY_ALIGNMENT}, 4);
    BlasLayout *const *layouts = product->layouts;
    status = status ? status
                    : blas.table.choose(blas.handle, product->operation, layouts[FIRST], layouts[SECOND],
                                        layouts[RESULT], layouts[RESULT], wishes, 1, &product->choice, found);
    blas.table.wishes_destroy(wishes);
    return status;
}

BlasProduct *blas_prepare(CudaDevice *device, const int64_t *numbers, Error *error) {
    if (!blas_open(device, error))
        return NULL;
    BlasProduct *product = calloc(1, sizeof *product);
    int found = 0;
    if ((product || fail(error, "out of memory")) &&
        check_status(describe_product(product, numbers), "describe a product", error) &&
        check_status(choose_algorithm(product, &found), "choose a product's algorithm", error) &&
        (found || fail(error, "cuBLASLt has no algorithm for a product")))
        return product;
    blas_release(product);
    return NULL;
}

void blas_release(BlasProduct *product) {
    if (product && product->operation)
        blas.table.operation_destroy(product->operation);
    for (int at = 0; product && at < MATRICES; at++)
        if (product->layouts[at])
            blas.table.layout_destroy(product->layouts[at]);
    free(product);
}

bool blas_multiply(CudaQueue *queue, const BlasProduct *product, DeviceAddress result, DeviceAddress left,
                   DeviceAddress right, Error *error) {
    BlasLayout *const *layouts = product->layouts;
    int status = blas.table.multiply(blas.handle, product->operation, &product->one, right, layouts[FIRST],
                                     left, layouts[SECOND], &(uint64_t){0}, result, layouts[RESULT], result,
                                     layouts[RESULT], product->choice.algorithm, blas.workspace.address,
                                     WORKSPACE_BYTES, queue->stream);
    return check_status(status, "run a product", error);
}
