// Arrays into and out of buffers: from NumPy and back, through DLPack, and between memories.
#include "ir/custom_call.h"
#include "pjrt/plugin.h"
#include "runtime/memory.h"
#include "runtime/strided.h"
#include "runtime/threads.h"

// A shorter array is quicker to copy than to borrow.
enum { SHORTEST_LOAN = 1024 };
// The host's promise to leave its array alone for as long as the buffer lives.
enum { UNCHANGED_FOR_LIFE = 2 };

static Memory *memory_for(Client *client, Memory *memory) {
    return memory ? memory : client->memories;
}

static bool read_shape(int type, const int64_t *sizes, size_t rank, Shape *shape, Error *error) {
    *shape = (Shape){.rank = (int)rank, .sizes = sizes};
    if (rank > MAX_RANK)
        return fail(error, "an array of %zu dimensions is not supported: the limit is %d", rank, MAX_RANK);
    if (!type_from_host(type, &shape->type, error))
        return false;
    int64_t bytes = type_bytes(shape->type);
    for (size_t at = 0; at < rank; at++)
        if (sizes[at] < 0 || (sizes[at] && __builtin_mul_overflow(bytes, sizes[at], &bytes)))
            return fail(error, "out of memory: no array can have the shape %s", shape_text(*shape).text);
    return true;
}

// Fills in the strides of `array`, which take `room`.
static bool read_layout(const HostLayout *layout, StridedArray *array, int64_t *room, Error *error) {
    if (!layout)
        return true;
    if (layout->has_strides || layout->tile_count || layout->rank != (size_t)array->rank)
        return fail(error, "a layout with tiles is not supported");
    int64_t stride = array->element_bytes;
    for (int at = 0; at < array->rank; stride *= array->sizes[layout->minor_to_major[at++]])
        room[layout->minor_to_major[at]] = stride;
    array->strides = room;
    return true;
}

static StridedArray dense_array(Shape shape, const void *data) {
    return (StridedArray){data, shape.rank, type_bytes(shape.type), shape.sizes, NULL};
}

static bool check_row_major(const HostLayout *layout, Shape shape, Error *error) {
    int64_t strides[MAX_RANK];
    StridedArray array = dense_array(shape, NULL);
    return read_layout(layout, &array, strides, error) &&
           (strided_is_dense(&array) || fail(error, "a layout other than row-major is not supported"));
}

static bool upload(Buffer *buffer, const StridedArray *array, Error *error) {
    Client *client = buffer->memory->client;
    int64_t bytes = shape_bytes(buffer->shape);
    void *packed = NULL;
    if (!strided_is_dense(array)) {
        packed = memory_allocate(bytes, error);
        if (!packed)
            return false;
        strided_copy(packed, array, threads_available());
    }
    bool uploaded = client->gpu->upload(client->device, buffer->block.address, packed ? packed : array->data,
                                        bytes, error);
    buffer->ticket = client_ticket(client);
    memory_release(packed);
    return uploaded;
}

static bool fill(Buffer *buffer, const StridedArray *array, Error *error) {
    if (!buffer_allocate(buffer, error))
        return false;
    if (buffer->memory->client->gpu)
        return upload(buffer, array, error);
    strided_copy(buffer->block.address, array, threads_available());
    return true;
}

static bool can_borrow(const Buffer *buffer, const StridedArray *array, int alignment) {
    return !buffer->memory->client->gpu && array->data && (uintptr_t)array->data % (unsigned)alignment == 0 &&
           strided_is_dense(array);
}

static void borrow(Buffer *buffer, const void *data, Loan loan) {
    buffer->block = (Block){(char *)data, shape_bytes(buffer->shape)};
    buffer->is_lent = true;
    buffer->loan = loan;
}

static Failure *deliver(Buffer *buffer, Buffer **answer, const Error *error) {
    if (error->failed)
        buffer_destroy(buffer);
    else
        *answer = buffer;
    return failure_from(error);
}

typedef QUESTION(const void *data; int type; const int64_t *sizes; size_t rank; const int64_t *strides;
                 size_t stride_count; int promise; Client * device; Memory * memory; const HostLayout *layout;
                 Event * finished_with_data; Buffer * buffer;) FromHost;

// Programs do change their arrays after device_put, and get away with it on XLA unless the array is aligned
// to 64 bytes. So no others are borrowed.
static Failure *from_host(FromHost *call) {
    Error error = {0};
    Shape shape = token_shape;
    bool is_token = call->type == HOST_TYPE_TOKEN;
    if (!is_token && (!read_shape(call->type, call->sizes, call->rank, &shape, &error) ||
                      !check_row_major(call->layout, shape, &error)))
        return failure_from(&error);
    Buffer *buffer = buffer_new(memory_for(call->subject, call->memory), shape, &error);
    if (!buffer)
        return failure_from(&error);
    buffer->is_token = is_token;
    StridedArray array = dense_array(shape, call->data);
    array.strides = call->stride_count ? call->strides : NULL;
    Event *returned = call->promise == UNCHANGED_FOR_LIFE && shape_bytes(shape) >= SHORTEST_LOAN &&
                              can_borrow(buffer, &array, MEMORY_ALIGNMENT)
                          ? event_pending()
                          : NULL;
    if (returned)
        borrow(buffer, call->data, (Loan){event_fire, returned});
    else
        fill(buffer, &array, &error);
    call->finished_with_data = returned ? returned : &ready_event;
    return deliver(buffer, &call->buffer, &error);
}

typedef QUESTION(void *data; const int64_t *sizes; size_t rank; int type; const HostLayout *layout;
                 Client * device; Loan loan; intptr_t stream; Buffer * buffer; Memory * memory;) FromDlpack;

// The data is always the host's. What cannot be viewed is copied here, as jaxlib's own way of falling back on
// a copy does not reach a plugin.
static Failure *from_dlpack(FromDlpack *call) {
    Error error = {0};
    Shape shape;
    int64_t strides[MAX_RANK];
    if (!read_shape(call->type, call->sizes, call->rank, &shape, &error))
        return failure_from(&error);
    StridedArray array = dense_array(shape, call->data);
    Buffer *buffer = read_layout(call->layout, &array, strides, &error)
                         ? buffer_new(memory_for(call->subject, call->memory), shape, &error)
                         : NULL;
    if (buffer && can_borrow(buffer, &array, array.element_bytes))
        borrow(buffer, call->data, call->loan);
    else if (buffer && fill(buffer, &array, &error) && call->loan.give_back)
        call->loan.give_back(call->data, call->loan.state);
    return deliver(buffer, &call->buffer, &error);
}

// The buffer is held.
static bool download(const Buffer *buffer, void *to, Error *error) {
    const Client *client = buffer->memory->client;
    if (client->gpu)
        return client->gpu->download(client->device, to, buffer->block.address, shape_bytes(buffer->shape),
                                     error);
    StridedArray array = dense_array(buffer->shape, buffer->block.address);
    strided_copy(to, &array, threads_available());
    return true;
}

typedef QUESTION(const HostLayout *layout; void *data; size_t bytes; Event * finished;) ToHost;

static Failure *to_host(ToHost *call) {
    Buffer *buffer = call->subject;
    Error error = {0};
    size_t bytes = (size_t)shape_bytes(buffer->shape);
    call->finished = call->data ? &ready_event : NULL;
    if (!call->data) {
        call->bytes = bytes;
    } else if (call->bytes < bytes) {
        fail(&error, "%s does not fit in %zu bytes", shape_text(buffer->shape).text, call->bytes);
    } else if ((buffer->is_token || check_row_major(call->layout, buffer->shape, &error)) &&
               buffer_hold(buffer, &error)) {
        download(buffer, call->data, &error);
        buffer_drop(buffer);
    }
    return failure_from(&error);
}

// The host takes every address for its own, so for a GPU's buffer it gets that of a copy.
static void *host_address(Buffer *buffer, Error *error) {
    if (!buffer->memory->client->gpu)
        return buffer->block.address;
    if (buffer->mirror)
        return buffer->mirror;
    void *copy = memory_allocate(shape_bytes(buffer->shape), error);
    if (!copy || !download(buffer, copy, error) ||
        !atomic_compare_exchange_strong(&buffer->mirror, &(void *){NULL}, copy))
        memory_release(copy);
    return buffer->mirror;
}

static Failure *address(ObjectQuestion *call) {
    Error error = {0};
    if (buffer_hold(call->subject, &error)) {
        call->answer = host_address(call->subject, &error);
        buffer_drop(call->subject);
    }
    return failure_from(&error);
}

typedef QUESTION(void *destination; Buffer * copy;) CopyBuffer;

static Failure *copy_to(Memory *memory, CopyBuffer *call) {
    Buffer *buffer = call->subject;
    Client *client = memory->client;
    Error error = {0};
    if (!buffer_hold(buffer, &error))
        return failure_from(&error);
    Buffer *copy = buffer_new(memory, buffer->shape, &error);
    if (copy && buffer_allocate(copy, &error)) {
        if (client->gpu)
            client->gpu->copy(client->device, copy->block.address, buffer->block.address,
                              shape_bytes(buffer->shape), &error);
        else
            download(buffer, copy->block.address, &error);
        copy->is_token = buffer->is_token;
        copy->ticket = client_ticket(client);
    }
    buffer_drop(buffer);
    return deliver(copy, &call->copy, &error);
}

static Failure *copy_to_memory(CopyBuffer *call) {
    return copy_to(call->destination, call);
}

static Failure *copy_to_device(CopyBuffer *call) {
    return copy_to(memory_for(call->destination, NULL), call);
}

const Entry transfer_entries[] = {ENTRY(22, from_host),      ENTRY(93, from_dlpack),    ENTRY(70, to_host),
                                  ENTRY(73, address), // For unsafe_buffer_pointer,
                                  ENTRY(76, address), // and for NumPy and DLPack.
                                  ENTRY(69, copy_to_device), ENTRY(92, copy_to_memory), {0}};
