// Binding builds all of a call's frame but the arrays' addresses, which each call fills into its own copy.
#include "ffi/calls.h"

#include "ffi/builtins.h"
#include "ffi/frame.h"
#include "ir/custom_call.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STACKED_ARRAYS = 32, XLA_TOKEN = 17, OLDEST_STATEFUL_MINOR = 3 };

// clang-format off
static const int xla_types[TYPE_COUNT] = {
    [TYPE_PRED] = 1, [TYPE_S8] = 2, [TYPE_S16] = 3, [TYPE_S32] = 4, [TYPE_S64] = 5,
    [TYPE_U8] = 6, [TYPE_U16] = 7, [TYPE_U32] = 8, [TYPE_U64] = 9,
    [TYPE_F16] = 10, [TYPE_F32] = 11, [TYPE_F64] = 12, [TYPE_C64] = 15, [TYPE_BF16] = 16, [TYPE_C128] = 18,
    [TYPE_F8E5M2] = 19, [TYPE_F8E4M3FN] = 20, [TYPE_F8E4M3B11FNUZ] = 23, [TYPE_F8E5M2FNUZ] = 24,
    [TYPE_F8E4M3FNUZ] = 25, [TYPE_F8E4M3] = 28, [TYPE_F8E3M4] = 29, [TYPE_F8E8M0FNU] = 33,
}; // XLA packs the types under 8 bits, and fusee does not, so handlers cannot take them.
// clang-format on

typedef struct {
    const char *target;
    int operand_count, array_count;
    FfiHandler execute;
    FfiFrame frame;
    const FfiBuffer *buffers;
    FfiState state;
    void (*destroy_state)(void *object);
    // For a callback instead.
    FfiCallback callback;
    const FfiCallbackArray *callback_arrays;
    uint64_t index;
    const int64_t *builtin; // Or the record of a built-in call.
} Call;

typedef struct Block Block;

struct Block {
    Block *next;
    max_align_t data[];
};

// An arena for each executable would use up the address space, so it keeps a list of blocks.
struct FfiCalls {
    Block *blocks;
    int count;
    Call *items;
};

typedef struct {
    FfiCalls *calls;
    FfiRegistry registry;
    Error *error;
} Binder;

// Zeroed. NULL on failure.
static void *keep(const Binder *binder, int64_t count, size_t item_bytes) {
    Block *block = calloc(1, sizeof *block + (size_t)count * item_bytes);
    if (!block) {
        fail(binder->error, "out of memory: cannot hold the custom calls");
        return NULL;
    }
    block->next = binder->calls->blocks;
    binder->calls->blocks = block;
    return block->data;
}

#define KEEP(binder, Type, count) ((Type *)keep(binder, count, sizeof(Type)))

typedef struct {
    FfiText name;
    union {
        FfiScalar scalar;
        FfiArray array;
        FfiText text;
        FfiDictionary dictionary;
    } value;
} Entry;

// Recurs up to MAX_ATTRIBUTE_DEPTH.
static bool bind_dictionary(const Binder *binder, const CallAttribute *source, FfiDictionary *dictionary) {
    static const int kinds[] = {[CALL_SCALAR] = FFI_KIND_SCALAR,
                                [CALL_ARRAY] = FFI_KIND_ARRAY,
                                [CALL_STRING] = FFI_KIND_TEXT,
                                [CALL_DICTIONARY] = FFI_KIND_DICTIONARY};
    int64_t count = source->count;
    Entry *entries = KEEP(binder, Entry, count);
    *dictionary = (FfiDictionary){.header.size = sizeof *dictionary, .count = count};
    dictionary->kinds = KEEP(binder, int, count);
    dictionary->names = KEEP(binder, FfiText *, count);
    dictionary->values = KEEP(binder, void *, count);
    if (!entries || !dictionary->kinds || !dictionary->names || !dictionary->values)
        return false;
    for (int64_t at = 0; at < count; at++) {
        const CallAttribute *attribute = (const CallAttribute *)source->data + at;
        Entry *entry = &entries[at];
        entry->name = (FfiText){attribute->name, strlen(attribute->name)};
        dictionary->kinds[at] = kinds[attribute->kind];
        dictionary->names[at] = &entry->name;
        dictionary->values[at] = &entry->value;
        if (attribute->kind == CALL_SCALAR)
            entry->value.scalar = (FfiScalar){xla_types[attribute->type], attribute->data};
        else if (attribute->kind == CALL_ARRAY)
            entry->value.array =
                (FfiArray){xla_types[attribute->type], (size_t)attribute->count, attribute->data};
        else if (attribute->kind == CALL_STRING)
            entry->value.text = (FfiText){attribute->data, (size_t)attribute->count};
        else if (!bind_dictionary(binder, attribute, &entry->value.dictionary))
            return false;
    }
    return true;
}

static const CallArray *array_of(const CustomCall *source, int number) {
    return number < source->operand_count ? &source->operands[number]
                                          : &source->results[number - source->operand_count];
}

// `arrays` may be NULL before there are any.
static bool invoke(const Call *call, FfiHandler handler, FfiContext context, void *const *arrays,
                   Error *error) {
    FfiBuffer stacked[MOST_STACKED_ARRAYS], *stacked_list[MOST_STACKED_ARRAYS];
    FfiBuffer *buffers = stacked, **list = stacked_list;
    if (call->array_count > MOST_STACKED_ARRAYS) {
        buffers = malloc((size_t)call->array_count * (sizeof(FfiBuffer) + sizeof(FfiBuffer *)));
        if (!buffers)
            return fail(error, "out of memory");
        list = (FfiBuffer **)(buffers + call->array_count);
    }
    for (int at = 0; at < call->array_count; at++) {
        buffers[at] = call->buffers[at];
        buffers[at].data = arrays ? arrays[at] : NULL;
        list[at] = &buffers[at];
    }
    FfiFrame frame = call->frame;
    frame.context = &context;
    frame.stage = context.run ? FFI_STAGE_EXECUTE : FFI_STAGE_INSTANTIATE;
    frame.operands.buffers = list;
    frame.results.buffers = list + call->operand_count;
    bool succeeded = ffi_invoke(handler, &frame, call->target, error);
    if (buffers != stacked)
        free(buffers);
    return succeeded;
}

static bool instantiate(const Binder *binder, Call *call, FfiHandler handler) {
    FfiDescription description = {.size = sizeof description};
    FfiDescribe describe = {sizeof describe, FFI_EXTENSION_DESCRIBE, NULL, &description};
    if (!ffi_invoke(handler, &(FfiFrame){.header.extension = &describe}, call->target, binder->error))
        return false;
    if (description.version.major || description.version.minor < OLDEST_STATEFUL_MINOR)
        return fail(binder->error,
                    "the custom call '%.100s' keeps state as XLA FFI %d.%d did, which is not supported",
                    call->target, description.version.major, description.version.minor);
    bool succeeded = invoke(call, handler, (FfiContext){.state = &call->state}, NULL, binder->error);
    const FfiType *type = call->state.object && binder->registry.find_type
                              ? binder->registry.find_type(call->state.type_id)
                              : NULL;
    call->destroy_state = type ? type->destroy : NULL;
    return succeeded;
}

static bool bind_handlers(const Binder *binder, const CustomCall *source, FfiHandlers handlers, Call *call) {
    FfiBuffer *buffers = KEEP(binder, FfiBuffer, call->array_count);
    int *kinds = KEEP(binder, int, call->array_count);
    if (!buffers || !kinds || !bind_dictionary(binder, &source->configuration, &call->frame.attributes))
        return false;
    for (int at = 0; at < call->array_count; at++) {
        const CallArray *array = array_of(source, at);
        Shape shape = array->shape;
        if (!xla_types[shape.type])
            return fail(binder->error, "the custom call '%.100s' works on %s, which handlers cannot be given",
                        call->target, type_info[shape.type].name);
        kinds[at] = FFI_KIND_BUFFER;
        buffers[at] = (FfiBuffer){.header.size = sizeof(FfiBuffer),
                                  .type = array->is_token ? XLA_TOKEN : xla_types[shape.type],
                                  .rank = array->is_token ? 0 : shape.rank,
                                  .sizes = shape.sizes};
    }
    call->buffers = buffers;
    call->execute = (FfiHandler)handlers.execute;
    call->frame.operands = (FfiBuffers){{.size = sizeof(FfiBuffers)}, source->operand_count, kinds, NULL};
    call->frame.results = (FfiBuffers){{.size = sizeof(FfiBuffers)}, source->result_count, kinds, NULL};
    return !handlers.instantiate || instantiate(binder, call, (FfiHandler)handlers.instantiate);
}

static bool bind_callback(const Binder *binder, const CustomCall *source, FfiCallback callback, Call *call) {
    FfiCallbackArray *arrays = KEEP(binder, FfiCallbackArray, call->array_count);
    for (int at = 0; arrays && at < call->array_count; at++) {
        const CallArray *array = array_of(source, at);
        if (array->layout.count)
            return fail(binder->error, "the callback '%.100s' takes only row-major arrays", call->target);
        arrays[at] = (FfiCallbackArray){array->is_token ? "token" : type_info[array->shape.type].name,
                                        array->is_token ? 0 : array->shape.rank, array->shape.sizes, NULL};
    }
    call->callback = callback;
    call->callback_arrays = arrays;
    const CallAttribute *entries = source->configuration.data;
    for (const CallAttribute *entry = entries; entry < entries + source->configuration.count; entry++)
        if (strcmp(entry->name, "index") == 0 && entry->kind == CALL_SCALAR && type_is_integer(entry->type)) {
            call->index = load_bits(entry->type, entry->data, 0);
            return arrays != NULL;
        }
    return fail(binder->error, "the callback '%.100s' needs an integer attribute 'index'", call->target);
}

static bool bind_call(const Binder *binder, const CustomCall *source, Call *call) {
    *call = (Call){.target = source->target,
                   .operand_count = source->operand_count,
                   .array_count = source->operand_count + source->result_count};
    FfiHandlers handlers = {0};
    if (binder->registry.find_handlers)
        binder->registry.find_handlers(source->target, &handlers);
    if (source->configuration.kind != CALL_DICTIONARY)
        return fail(
            binder->error,
            "the custom call '%.100s' is not supported: it does not use the typed FFI (api_version 4)",
            source->target);
    if (handlers.callback)
        return bind_callback(binder, source, handlers.callback, call);
    if (handlers.execute)
        return bind_handlers(binder, source, handlers, call);
    return fail(binder->error, "the custom call '%.100s' is not supported: no handler is registered for it",
                source->target);
}

static bool bind_records(const Binder *binder, const void *records, int64_t bytes) {
    int64_t length = bytes / (int64_t)sizeof(int64_t), *words = KEEP(binder, int64_t, length), count = 0;
    if (!words)
        return false;
    memcpy(words, records, (size_t)bytes);
    for (int64_t at = 0; at < length; at += 1 + words[at])
        count++;
    FfiCalls *calls = binder->calls;
    calls->items = KEEP(binder, Call, count);
    Arena scratch = {0};
    bool succeeded = calls->items && arena_open(&scratch, binder->error);
    for (int64_t at = 0; succeeded && at < length; at += 1 + words[at]) {
        CustomCall source = custom_call_of(&scratch, &words[at + 1]);
        Call *call = &calls->items[calls->count++];
        if (is_builtin_target(source.target))
            call->builtin = &words[at + 1];
        else
            succeeded = bind_call(binder, &source, call);
        arena_rewind(&scratch, 0);
    }
    arena_release(&scratch);
    return succeeded;
}

FfiCalls *ffi_bind(const void *records, int64_t bytes, FfiRegistry registry, Error *error) {
    FfiCalls *calls = calloc(1, sizeof *calls);
    if (!calls)
        fail(error, "out of memory");
    else if (!bytes || bind_records(&(Binder){calls, registry, error}, records, bytes))
        return calls;
    ffi_release(calls);
    return NULL;
}

void ffi_release(FfiCalls *calls) {
    if (!calls)
        return;
    for (int at = 0; at < calls->count; at++)
        if (calls->items[at].destroy_state)
            calls->items[at].destroy_state(calls->items[at].state.object);
    for (Block *block = calls->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(calls);
}

static bool call_back(const Call *call, const FfiRun *run, void *const *arrays, Error *error) {
    const struct {
        void **callables;
        uint32_t count;
    } *list = run->user_data_count ? run->user_data[0].data : NULL;
    if (!list || call->index >= list->count)
        return fail(error, "the run was not given the function for the callback '%.100s'", call->target);
    FfiCallbackArray *filled = malloc(((size_t)call->array_count + 1) * sizeof *filled);
    if (!filled)
        return fail(error, "out of memory");
    for (int at = 0; at < call->array_count; at++) {
        filled[at] = call->callback_arrays[at];
        filled[at].data = arrays[at];
    }
    char message[sizeof error->message] = "the callback was interrupted";
    call->callback(list->callables[call->index], call->operand_count, call->array_count - call->operand_count,
                   filled, message, sizeof message);
    free(filled);
    return !*message || fail(error, "%s", message);
}

bool ffi_call(void *state, int number, void *const *arrays, Error *error) {
    FfiRun *run = state;
    Call *call = &run->calls->items[number];
    if (call->builtin)
        return call_builtin(call->builtin, arrays, error);
    return call->callback ? call_back(call, run, arrays, error)
                          : invoke(call, call->execute, (FfiContext){run, &call->state}, arrays, error);
}
