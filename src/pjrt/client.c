// A client, with its one device and that device's memories.
//
// Every client calls its platform "cpu", whatever its target: JAX ties callbacks, linear algebra, donation
// and its persistent cache to that name.
#include "base/build_id.h"
#include "base/integer.h"
#include "pjrt/plugin.h"

#include <stdlib.h>
#include <string.h>

// On the CPU they are all the same memory. A GPU has only the first.
const char *const memory_kinds[MEMORY_KINDS] = {"device", "pinned_host", "unpinned_host"};

Failure *answer_text(ListQuestion *call, const char *text) {
    call->items = text;
    call->count = strlen(text);
    return NULL;
}

uint64_t client_ticket(Client *client) {
    return client->gpu ? ++client->queued : 0;
}

bool client_await(Client *client, uint64_t ticket, Error *error) {
    if (ticket <= client->finished)
        return true;
    uint64_t queued = client->queued;
    if (!client->gpu->wait(client->device, error))
        return false;
    client->finished = queued; // If a slower thread sets it back, that only costs a wait.
    return true;
}

static void *find_note(Memory *memory, const void *key) {
    for (int at = 0; at < MEMORY_NOTES; at++)
        if (memory->notes[at].key == key)
            return memory->notes[at].value;
    return NULL;
}

static void release_note(const Memory *memory, int at) {
    if (memory->notes[at].release)
        memory->notes[at].release(memory->notes[at].value);
}

// jaxlib keeps two, both set while the client is made.
static void set_note(Memory *memory, const void *key, void *value, void (*release)(void *value)) {
    int at = 0;
    while (at < MEMORY_NOTES - 1 && memory->notes[at].key && memory->notes[at].key != key)
        at++;
    release_note(memory, at);
    memory->notes[at] = (__typeof__(*memory->notes)){key, value, release};
}

static const struct {
    Header header;
    size_t instance_bytes;
    AnyFunction find_note, set_note;
} memory_functions = {
    {sizeof memory_functions, NULL}, sizeof(void *), (AnyFunction)find_note, (AnyFunction)set_note};

static bool is_option(const NamedValue *option, const char *name, ValueKind kind) {
    return option->kind == kind && option->name_length == strlen(name) &&
           memcmp(option->name, name, option->name_length) == 0;
}

// The registry's two functions come as addresses.
static bool read_option(const NamedValue *option, CompileOptions *options, Error *error) {
    if (is_option(option, "target", VALUE_TEXT)) {
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)smaller((int64_t)option->count, sizeof name), option->text);
        return api_choose_target(name, options, error) &&
               ((options->back_end->describe && !options->architecture) ||
                fail(error, "the target '%s' is not supported under JAX", name));
    }
    if (is_option(option, "find_handlers", VALUE_INTEGER))
        memcpy((void *)&options->registry.find_handlers, &option->integer, sizeof(void *));
    else if (is_option(option, "find_type", VALUE_INTEGER))
        memcpy((void *)&options->registry.find_type, &option->integer, sizeof(void *));
    else
        return fail(error, "the client option '%.*s' is not supported", (int)option->name_length,
                    option->name);
    return true;
}

static bool open_client(Client *client, Error *error) {
    const BackEnd *back_end = client->options.back_end;
    Target target;
    if (!api_choose_layouts(NULL, &client->options, error) ||
        !api_describe_target(client->options, &target, error))
        return false;
    client->self = client;
    client->gpu = back_end->device;
    client->device = client->gpu ? client->gpu->open(back_end, error) : NULL;
    // All that compiled code depends on. It keys JAX's cache, and guards each entry.
    snprintf(client->version, sizeof client->version, "fusee %s %s %s%s %s%s", fusee_version(),
             build_id().text, back_end->name, client->options.keeps_layouts ? " keep" : "", target.processor,
             target.features);
    snprintf(client->device_kind, sizeof client->device_kind, "%s%s%s", back_end->name,
             client->gpu ? " " : "", client->gpu ? target.processor : "");
    snprintf(client->device_name, sizeof client->device_name, "FuseeDevice(target=%s, id=0)", back_end->name);
    client->memory_count = client->gpu ? 1 : MEMORY_KINDS;
    for (int kind = 0; kind < client->memory_count; kind++) {
        client->memories[kind] = (Memory){&memory_functions, client, .kind = kind};
        client->memory_list[kind] = &client->memories[kind];
    }
    return !error->failed;
}

typedef struct {
    Header header;
    const NamedValue *options;
    size_t option_count;
    void *key_value_store[4];
    Client *client;
} CreateClient;

static Failure *create_client(CreateClient *call) {
    Client *client = call->client = calloc(1, sizeof *client);
    if (!client)
        return out_of_memory();
    Error error = {0};
    client->options.back_end = &cpu_back_end;
    for (size_t at = 0; at < call->option_count; at++)
        read_option(&call->options[at], &client->options, &error);
    if (error.failed || !open_client(client, &error))
        free(client);
    return failure_from(&error);
}

static Failure *destroy_client(Command *call) {
    Client *client = call->subject;
    for (int kind = 0; client && kind < client->memory_count; kind++)
        for (int at = 0; at < MEMORY_NOTES; at++)
            release_note(&client->memories[kind], at);
    free(client);
    return NULL;
}

static Failure *platform_name(ListQuestion *call) {
    return answer_text(call, "cpu");
}

static Failure *platform_version(ListQuestion *call) {
    return answer_text(call, ((Client *)call->subject)->version);
}

static Failure *device_kind(ListQuestion *call) {
    return answer_text(call, ((Client *)call->subject)->device_kind);
}

static Failure *device_name(ListQuestion *call) {
    return answer_text(call, ((Client *)call->subject)->device_name);
}

static Failure *zero(NumberQuestion *call) {
    call->answer = 0;
    return NULL;
}

static Failure *yes(FlagQuestion *call) {
    call->answer = true;
    return NULL;
}

static Failure *itself(ObjectQuestion *call) {
    call->answer = call->subject;
    return NULL;
}

static Failure *devices(ListQuestion *call) {
    call->items = (const void *)&((Client *)call->subject)->self;
    call->count = 1;
    return NULL;
}

typedef QUESTION(int number; Client * device;) FindDevice;

static Failure *find_device(FindDevice *call) {
    call->device = call->subject;
    return call->number ? refuse(STATUS_INVALID_ARGUMENT, "there is only device 0, not %d", call->number)
                        : NULL;
}

typedef QUESTION(int replicas, partitions; size_t count; int *devices;) AssignDevices;

static Failure *assign_devices(AssignDevices *call) {
    if (call->replicas != 1 || call->partitions != 1 || !call->count)
        return refuse(STATUS_UNIMPLEMENTED, "several devices are not supported");
    call->devices[0] = 0;
    return NULL;
}

static Failure *no_description_attributes(CountedListQuestion *call) {
    call->count = 0;
    call->items = NULL;
    return NULL;
}

static Failure *no_device_attributes(BytesQuestion *call) {
    *call = (BytesQuestion){call->header, call->subject, .release = free};
    return NULL;
}

static Failure *memories(ListQuestion *call) {
    const Client *client = call->subject;
    call->items = (const void *)client->memory_list;
    call->count = (size_t)client->memory_count;
    return NULL;
}

static Failure *default_memory(ObjectQuestion *call) {
    call->answer = ((Client *)call->subject)->memories;
    return NULL;
}

static Failure *memory_number(NumberQuestion *call) {
    call->answer = ((Memory *)call->subject)->kind;
    return NULL;
}

static Failure *memory_kind(ListQuestion *call) {
    return answer_text(call, memory_kinds[((Memory *)call->subject)->kind]);
}

static Failure *memory_devices(ListQuestion *call) {
    call->items = (const void *)&((Memory *)call->subject)->client->self;
    call->count = 1;
    return NULL;
}

const Entry client_entries[] = {ENTRY(10, create_client),
                                ENTRY(11, destroy_client),
                                ENTRY(12, platform_name),
                                ENTRY(13, zero), // The process.
                                ENTRY(14, platform_version),
                                ENTRY(15, devices),
                                ENTRY(16, devices), // Those that are addressable.
                                ENTRY(17, find_device),
                                ENTRY(18, find_device), // By its number in the machine.
                                ENTRY(19, memories),
                                ENTRY(21, assign_devices),
                                ENTRY(23, zero), // The device's number,
                                ENTRY(24, zero), // and its process.
                                ENTRY(25, no_description_attributes),
                                ENTRY(26, device_kind),
                                ENTRY(27, device_name), // For debugging,
                                ENTRY(28, device_name), // and for users.
                                ENTRY(29, itself),      // The device's description.
                                ENTRY(30, yes),         // It is addressable.
                                ENTRY(31, zero),        // Its number in the machine.
                                ENTRY(32, memories),
                                ENTRY(33, default_memory),
                                ENTRY(128, no_device_attributes),
                                ENTRY(35, memory_number),
                                ENTRY(97, memory_number), // Of its kind.
                                ENTRY(36, memory_kind),
                                ENTRY(37, memory_kind), // Its name for debugging,
                                ENTRY(38, memory_kind), // and for users.
                                ENTRY(39, memory_devices),
                                {0}};
