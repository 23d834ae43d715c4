// A CUDA device, with its stream and its pooled memory. Any thread may call these.
//
// All work goes through one stream, in order, so the host waits only when it needs a value.
#pragma once

#include "base/error.h"
#include "cuda/driver.h"

#include <pthread.h>

enum { CUDA_OLDEST_CAPABILITY = 80, CUDA_POOL_BLOCKS = 4096 };

typedef struct {
    DeviceAddress address; // 0 if the block is empty.
    int64_t bytes;
} CudaBlock;

typedef struct {
    CudaBlock block;
    uint64_t time; // Of its release.
} KeptBlock;

typedef struct CudaQueue CudaQueue;

// Starts as {.lock = PTHREAD_MUTEX_INITIALIZER}, and lasts as long as the process.
typedef struct {
    pthread_mutex_t lock;
    const Driver *driver; // NULL until the device is open. It and the next four never change afterwards.
    CudaContext *context;
    CudaStream *stream;
    int capability, multiprocessors; // sm_86 is 86.
    CudaQueue *idle_queues;
    struct {
        int64_t used, peak, cached;
        uint64_t clock;
        int count;
        KeptBlock kept[CUDA_POOL_BLOCKS]; // By falling size, then by falling address.
    } pool;
} CudaDevice;

// One thread's way into the device's stream.
struct CudaQueue {
    CudaDevice *device;
    CudaStream *stream;
    CudaStream *capture_stream; // Its own, as a capture would take in other threads' work.
    CudaQueue *next;
};

const Driver *cuda_load_driver(Error *error); // libcuda's functions.
// Opens the driver's first device, unless that has been done.
bool cuda_open(CudaDevice *device, const Driver *driver, Error *error);
// Whether `result` is success. If not, the error says "cannot ACTION", and why.
bool cuda_check(const Driver *driver, int result, const char *action, Error *error);

// Makes the device's context this thread's, until cuda_pop_context brings the caller's own back.
bool cuda_push_context(const CudaDevice *device, Error *error);
void cuda_pop_context(const CudaDevice *device);

// Pushes the context and takes a queue. Whatever is given the queue must be called on the same thread.
CudaQueue *cuda_enter(CudaDevice *device, Error *error);
void cuda_leave(CudaQueue *queue); // Harmless on NULL.
bool cuda_wait(CudaQueue *queue, Error *error);

// A block has at least `bytes`, is not zeroed, and is aligned to 256. An `exact` one has no spare bytes.
bool cuda_allocate(CudaDevice *device, int64_t bytes, bool exact, CudaBlock *block, Error *error);
// Work on the block may still be in the stream, where it comes before its next owner's. Empties *block.
void cuda_release(CudaDevice *device, CudaBlock *block);
void cuda_empty_pool(CudaDevice *device); // Gives the blocks that are not in use back to the driver.

// These only queue the copy: the host's memory must stay until cuda_wait.
bool cuda_upload(CudaQueue *queue, DeviceAddress to, const void *from, int64_t bytes, Error *error);
bool cuda_download(CudaQueue *queue, void *to, DeviceAddress from, int64_t bytes, Error *error);
bool cuda_copy(CudaQueue *queue, DeviceAddress to, DeviceAddress from, int64_t bytes, Error *error);
