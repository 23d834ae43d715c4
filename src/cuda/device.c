// Opens a device, lends its streams, and puts the driver's results into words.
//
// The context is the primary one, which other users of CUDA in the process share, so that their addresses
// mean the same to us. It is current only between a push and a pop.
#include "cuda/device.h"

#include <stdlib.h>

bool cuda_check(const Driver *driver, int result, const char *action, Error *error) {
    if (result == 0)
        return true;
    if (result == CUDA_STUB_LIBRARY)
        return fail(error,
                    "the cuda target needs an NVIDIA driver, and libcuda.so.1 is only the toolkit's stub");
    if (result == CUDA_NO_DEVICE)
        return fail(error, "the cuda target needs an NVIDIA GPU, and the driver finds none");
    if (result == CUDA_UNSUPPORTED_PTX_VERSION)
        return fail(error, "the NVIDIA driver is too old: it must support CUDA 12.1 or later");
    if (result == CUDA_OUT_OF_MEMORY)
        return fail(error, "out of GPU memory: cannot %s", action);
    const char *text = NULL;
    driver->error_text(result, &text);
    return fail(error, "cannot %s: %s (CUDA error %d)", action, text ? text : "no reason is given", result);
}

static bool open_first_device(CudaDevice *device, const Driver *driver, Error *error) {
    int handle = 0, major = 0, minor = 0, result = driver->initialize(0);
    result = result ? result : driver->device_get(&handle, 0);
    result = result ? result : driver->device_attribute(&major, CUDA_ATTRIBUTE_MAJOR, handle);
    result = result ? result : driver->device_attribute(&minor, CUDA_ATTRIBUTE_MINOR, handle);
    result = result
                 ? result
                 : driver->device_attribute(&device->multiprocessors, CUDA_ATTRIBUTE_MULTIPROCESSORS, handle);
    if (!cuda_check(driver, result, "start the NVIDIA driver", error))
        return false;
    device->capability = 10 * major + minor;
    if (device->capability < CUDA_OLDEST_CAPABILITY)
        return fail(error, "the GPU is too old: it is sm_%d, and the cuda target needs sm_%d or later",
                    device->capability, CUDA_OLDEST_CAPABILITY);
    if (!cuda_check(driver, driver->context_retain(&device->context, handle), "open the GPU", error))
        return false;
    if (!cuda_check(driver, driver->context_push(device->context), "use the GPU", error))
        return false;
    result = driver->stream_create(&device->stream, CUDA_STREAM_NON_BLOCKING);
    driver->context_pop(&(CudaContext *){NULL});
    if (!cuda_check(driver, result, "create a stream", error))
        return false;
    device->driver = driver;
    return true;
}

bool cuda_open(CudaDevice *device, const Driver *driver, Error *error) {
    pthread_mutex_lock(&device->lock);
    bool is_open = device->driver || open_first_device(device, driver, error);
    pthread_mutex_unlock(&device->lock);
    return is_open;
}

bool cuda_push_context(const CudaDevice *device, Error *error) {
    return cuda_check(device->driver, device->driver->context_push(device->context), "use the GPU", error);
}

void cuda_pop_context(const CudaDevice *device) {
    CudaContext *popped;
    device->driver->context_pop(&popped);
}

static CudaQueue *new_queue(CudaDevice *device, Error *error) {
    CudaQueue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        fail(error, "out of memory");
        return NULL;
    }
    *queue = (CudaQueue){.device = device, .stream = device->stream};
    int result = device->driver->stream_create(&queue->capture_stream, CUDA_STREAM_NON_BLOCKING);
    if (cuda_check(device->driver, result, "create a stream", error))
        return queue;
    free(queue);
    return NULL;
}

CudaQueue *cuda_enter(CudaDevice *device, Error *error) {
    if (!cuda_push_context(device, error))
        return NULL;
    pthread_mutex_lock(&device->lock);
    CudaQueue *queue = device->idle_queues;
    if (queue)
        device->idle_queues = queue->next;
    pthread_mutex_unlock(&device->lock);
    queue = queue ? queue : new_queue(device, error);
    if (!queue)
        cuda_pop_context(device);
    return queue;
}

void cuda_leave(CudaQueue *queue) {
    if (!queue)
        return;
    CudaDevice *device = queue->device;
    pthread_mutex_lock(&device->lock);
    queue->next = device->idle_queues;
    device->idle_queues = queue;
    pthread_mutex_unlock(&device->lock);
    cuda_pop_context(device);
}

bool cuda_wait(CudaQueue *queue, Error *error) {
    const Driver *driver = queue->device->driver;
    return cuda_check(driver, driver->stream_wait(queue->stream), "finish the work on the GPU", error);
}

bool cuda_upload(CudaQueue *queue, DeviceAddress to, const void *from, int64_t bytes, Error *error) {
    const Driver *driver = queue->device->driver;
    return !bytes || cuda_check(driver, driver->copy_to_device(to, from, (size_t)bytes, queue->stream),
                                "copy to the GPU", error);
}

bool cuda_download(CudaQueue *queue, void *to, DeviceAddress from, int64_t bytes, Error *error) {
    const Driver *driver = queue->device->driver;
    return !bytes || cuda_check(driver, driver->copy_to_host(to, from, (size_t)bytes, queue->stream),
                                "copy from the GPU", error);
}

bool cuda_copy(CudaQueue *queue, DeviceAddress to, DeviceAddress from, int64_t bytes, Error *error) {
    const Driver *driver = queue->device->driver;
    return !bytes || cuda_check(driver, driver->copy_on_device(to, from, (size_t)bytes, queue->stream),
                                "copy on the GPU", error);
}
