// Buffers: their lifetime, and what the host asks about them.
//
// One thread may delete a buffer while another runs on it or NumPy views it, so one atomic word counts those
// who hold it. The block goes when it is deleted and nobody does, and the struct when it is also destroyed.
#include "base/integer.h"
#include "pjrt/plugin.h"
#include "runtime/memory.h"

#include <stdlib.h>
#include <string.h>

enum { DELETED = 1, DESTROYED = 2, ONE_HOLDER = 4 };

static const unsigned char HOST_TYPES[TYPE_COUNT] = {
    [TYPE_PRED] = 1,        [TYPE_S8] = 2,          [TYPE_S16] = 3,
    [TYPE_S32] = 4,         [TYPE_S64] = 5,         [TYPE_U8] = 6,
    [TYPE_U16] = 7,         [TYPE_U32] = 8,         [TYPE_U64] = 9,
    [TYPE_F16] = 10,        [TYPE_F32] = 11,        [TYPE_F64] = 12,
    [TYPE_BF16] = 13,       [TYPE_C64] = 14,        [TYPE_C128] = 15,
    [TYPE_F8E5M2] = 16,     [TYPE_F8E4M3FN] = 17,   [TYPE_F8E4M3B11FNUZ] = 18,
    [TYPE_F8E5M2FNUZ] = 19, [TYPE_F8E4M3FNUZ] = 20, [TYPE_S4] = 21,
    [TYPE_U4] = 22,         [TYPE_S2] = 24,         [TYPE_U2] = 25,
    [TYPE_F8E4M3] = 26,     [TYPE_F8E3M4] = 27,     [TYPE_F8E8M0FNU] = 28,
    [TYPE_F4E2M1FN] = 29};

int host_type(ElementType type) {
    return HOST_TYPES[type];
}

bool type_from_host(int number, ElementType *type, Error *error) {
    enum { FIRST_MISSING = 30 };
    static const char *const missing[] = {"s1", "u1", "f6e2m3fn", "f6e3m2fn"};
    for (*type = 0; *type < TYPE_COUNT; ++*type)
        if (HOST_TYPES[*type] == number)
            return true;
    if (number >= FIRST_MISSING && number < FIRST_MISSING + COUNT_OF(missing))
        return fail(error, "the element type %s is not supported", missing[number - FIRST_MISSING]);
    return fail(error, "PJRT's element type number %d is not supported", number);
}

Buffer *buffer_new(Memory *memory, Shape shape, Error *error) {
    size_t size_bytes = (size_t)shape.rank * sizeof *shape.sizes;
    Buffer *buffer = malloc(sizeof *buffer + size_bytes);
    if (!buffer) {
        fail(error, "out of memory");
        return NULL;
    }
    *buffer = (Buffer){memory, .shape = {shape.type, shape.rank, buffer->sizes}};
    if (size_bytes)
        memcpy(buffer->sizes, shape.sizes, size_bytes);
    return buffer;
}

bool buffer_allocate(Buffer *buffer, Error *error) {
    const Client *client = buffer->memory->client;
    int64_t bytes = shape_bytes(buffer->shape);
    if (client->gpu)
        return client->gpu->allocate(client->device, bytes, &buffer->block, error);
    buffer->block = (Block){memory_allocate(bytes, error), bytes};
    return buffer->block.address != NULL;
}

static void release_block(Buffer *buffer) {
    const Client *client = buffer->memory->client;
    if (buffer->is_lent && buffer->loan.give_back)
        buffer->loan.give_back(buffer->block.address, buffer->loan.state);
    else if (!buffer->is_lent && client->gpu)
        client->gpu->release(client->device, buffer->block);
    else if (!buffer->is_lent)
        memory_release(buffer->block.address);
    memory_release(buffer->mirror);
    buffer->block = (Block){0};
    buffer->is_lent = false;
    buffer->mirror = NULL;
}

static bool try_hold(Buffer *buffer) {
    uint64_t state = buffer->state;
    while (!(state & DELETED))
        if (atomic_compare_exchange_weak(&buffer->state, &state, state + ONE_HOLDER))
            return true;
    return false;
}

bool buffer_hold(Buffer *buffer, Error *error) {
    return try_hold(buffer) || fail(error, "the buffer has been deleted or donated");
}

// The last holder of a deleted buffer stays one while it releases the block, lest the struct go meanwhile.
void buffer_drop(Buffer *buffer) {
    uint64_t state = buffer->state;
    do {
        if (state / ONE_HOLDER == 1 && (state & DELETED))
            release_block(buffer);
    } while (!atomic_compare_exchange_weak(&buffer->state, &state, state - ONE_HOLDER));
    if (state - ONE_HOLDER == (DELETED | DESTROYED))
        free(buffer);
}

void buffer_delete(Buffer *buffer) {
    if (!try_hold(buffer))
        return;
    buffer->state |= DELETED;
    buffer_drop(buffer);
}

void buffer_destroy(Buffer *buffer) {
    if (!buffer)
        return;
    buffer_delete(buffer);
    if (atomic_fetch_or(&buffer->state, DESTROYED) == DELETED)
        free(buffer);
}

bool buffer_bequeath(Buffer *buffer, Buffer *heir) {
    if (atomic_fetch_or(&buffer->state, DELETED) != ONE_HOLDER || buffer->is_lent)
        return false;
    heir->block = buffer->block;
    buffer->block = (Block){0};
    return true;
}

static Failure *destroy(Command *call) {
    buffer_destroy(call->subject);
    return NULL;
}

static Failure *delete_buffer(Command *call) {
    buffer_delete(call->subject);
    return NULL;
}

static Failure *is_deleted(FlagQuestion *call) {
    call->answer = ((Buffer *)call->subject)->state & DELETED;
    return NULL;
}

static Failure *hold(Command *call) {
    Error error = {0};
    buffer_hold(call->subject, &error);
    return failure_from(&error);
}

static Failure *drop(Command *call) {
    buffer_drop(call->subject);
    return NULL;
}

static Failure *element_type(NumberQuestion *call) {
    const Buffer *buffer = call->subject;
    call->answer = buffer->is_token ? HOST_TYPE_TOKEN : host_type(buffer->shape.type);
    return NULL;
}

static Failure *sizes(ListQuestion *call) {
    const Buffer *buffer = call->subject;
    call->items = buffer->sizes;
    call->count = buffer->is_token ? 0 : (size_t)buffer->shape.rank;
    return NULL;
}

static Failure *no_dynamic_dimensions(ListQuestion *call) {
    call->items = NULL;
    call->count = 0;
    return NULL;
}

static Failure *size_in_bytes(SizeQuestion *call) {
    call->answer = (size_t)shape_bytes(((Buffer *)call->subject)->shape);
    return NULL;
}

static Failure *device(ObjectQuestion *call) {
    call->answer = ((Buffer *)call->subject)->memory->client;
    return NULL;
}

static Failure *memory(ObjectQuestion *call) {
    call->answer = ((Buffer *)call->subject)->memory;
    return NULL;
}

static Failure *is_on_host(FlagQuestion *call) {
    call->answer = !((Buffer *)call->subject)->memory->client->gpu;
    return NULL;
}

// The host asks only when it means to wait, and waiting here is quicker than being woken by another thread.
static Failure *readiness(ObjectQuestion *call) {
    const Buffer *buffer = call->subject;
    Error error = {0};
    client_await(buffer->memory->client, buffer->ticket, &error);
    call->answer = event_from(&error);
    return NULL;
}

const Entry buffer_entries[] = {ENTRY(58, destroy),
                                ENTRY(59, element_type),
                                ENTRY(60, sizes),
                                ENTRY(61, sizes), // Without padding.
                                ENTRY(62, no_dynamic_dimensions),
                                ENTRY(64, size_in_bytes),
                                ENTRY(65, device),
                                ENTRY(66, memory),
                                ENTRY(67, delete_buffer),
                                ENTRY(68, is_deleted),
                                ENTRY(71, is_on_host),
                                ENTRY(72, readiness),
                                ENTRY(74, hold),
                                ENTRY(75, drop),
                                {0}};
