// The part of the CUDA driver's interface that fusee uses, as a table. libcuda fills it, or the simulator.
// Each function means what NVIDIA's manual says, and returns a CUresult: 0 for success.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint64_t DeviceAddress;
typedef struct CudaContext CudaContext;
typedef struct CudaModule CudaModule;
typedef struct CudaFunction CudaFunction;
typedef struct CudaStream CudaStream;
typedef struct CudaGraph CudaGraph;
typedef struct CudaGraphExecutable CudaGraphExecutable;
typedef struct CudaGraphNode CudaGraphNode;

typedef struct {
    CudaFunction *function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
    void *kernel, *context; // Unused beside a function.
} CudaLaunch;

enum {
    CUDA_INVALID_VALUE = 1,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_INVALID_PTX = 218,
    CUDA_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_NOT_FOUND = 500,
    CUDA_ILLEGAL_ADDRESS = 700,
    CUDA_MISALIGNED_ADDRESS = 716,
    CUDA_LAUNCH_FAILED = 719,
    CUDA_STREAM_CAPTURE_UNSUPPORTED = 900,
};
enum { CUDA_ATTRIBUTE_MULTIPROCESSORS = 16, CUDA_ATTRIBUTE_MAJOR = 75, CUDA_ATTRIBUTE_MINOR = 76 };
enum { CUDA_FUNCTION_MOST_DYNAMIC_SHARED_BYTES = 8 };
enum { CUDA_JIT_ERROR_LOG = 5, CUDA_JIT_ERROR_LOG_BYTES = 6 };
enum { CUDA_STREAM_NON_BLOCKING = 1, CUDA_CAPTURE_THREAD_LOCAL = 1 };

// clang-format off
#define FOR_EACH_DRIVER_FUNCTION(X) /* field, symbol in libcuda, parameters */ \
    X(initialize,          cuInit,                       (unsigned flags)) \
    X(error_text,          cuGetErrorString,             (int result, const char **text)) \
    X(device_get,          cuDeviceGet,                  (int *device, int ordinal)) \
    X(device_attribute,    cuDeviceGetAttribute,         (int *value, int attribute, int device)) \
    X(context_retain,      cuDevicePrimaryCtxRetain,     (CudaContext **context, int device)) \
    X(context_push,        cuCtxPushCurrent_v2,          (CudaContext *context)) \
    X(context_pop,         cuCtxPopCurrent_v2,           (CudaContext **context)) \
    X(module_load,         cuModuleLoadDataEx,           (CudaModule **module, const void *ptx, unsigned option_count, int *options, void **values)) \
    X(module_unload,       cuModuleUnload,               (CudaModule *module)) \
    X(module_function,     cuModuleGetFunction,          (CudaFunction **function, CudaModule *module, const char *name)) \
    X(function_attribute,  cuFuncSetAttribute,           (CudaFunction *function, int attribute, int value)) \
    X(allocate,            cuMemAlloc_v2,                (DeviceAddress *address, size_t bytes)) \
    X(release,             cuMemFree_v2,                 (DeviceAddress address)) \
    X(copy_to_device,      cuMemcpyHtoDAsync_v2,         (DeviceAddress to, const void *from, size_t bytes, CudaStream *stream)) \
    X(copy_to_host,        cuMemcpyDtoHAsync_v2,         (void *to, DeviceAddress from, size_t bytes, CudaStream *stream)) \
    X(copy_on_device,      cuMemcpyDtoDAsync_v2,         (DeviceAddress to, DeviceAddress from, size_t bytes, CudaStream *stream)) \
    X(fill,                cuMemsetD8Async,              (DeviceAddress to, unsigned char value, size_t bytes, CudaStream *stream)) \
    X(stream_create,       cuStreamCreate,               (CudaStream **stream, unsigned flags)) \
    X(stream_destroy,      cuStreamDestroy_v2,           (CudaStream *stream)) \
    X(stream_wait,         cuStreamSynchronize,          (CudaStream *stream)) \
    X(launch,              cuLaunchKernel,               (CudaFunction *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CudaStream *stream, void **parameters, void **extra)) \
    X(capture_begin,       cuStreamBeginCapture_v2,      (CudaStream *stream, int mode)) \
    X(capture_end,         cuStreamEndCapture,           (CudaStream *stream, CudaGraph **graph)) \
    X(capture_state,       cuStreamGetCaptureInfo_v2,    (CudaStream *stream, int *status, uint64_t *id, CudaGraph **graph, CudaGraphNode *const **last_nodes, size_t *count)) \
    X(graph_instantiate,   cuGraphInstantiateWithFlags,  (CudaGraphExecutable **executable, CudaGraph *graph, unsigned long long flags)) \
    X(graph_change_launch, cuGraphExecKernelNodeSetParams_v2, (CudaGraphExecutable *executable, CudaGraphNode *node, const CudaLaunch *launch)) \
    X(graph_launch,        cuGraphLaunch,                (CudaGraphExecutable *executable, CudaStream *stream)) \
    X(graph_destroy,       cuGraphDestroy,               (CudaGraph *graph)) \
    X(executable_destroy,  cuGraphExecDestroy,           (CudaGraphExecutable *executable))
// clang-format on

#define AS_DRIVER_FIELD(field, symbol, parameters) int(*field) parameters;
typedef struct {
    FOR_EACH_DRIVER_FUNCTION(AS_DRIVER_FIELD)
} Driver;
