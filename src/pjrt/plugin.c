// The table that the host is given, and its extensions. No place in it is left empty, as jaxlib calls even
// optional ones unchecked.
#include "pjrt/plugin.h"
#include "base/integer.h"

#include <pthread.h>
#include <stdlib.h>

enum { MINOR_VERSION = 114, PLACES = 138 };
enum { EXTENSION_LAYOUTS = 4, EXTENSION_FFI = 5, EXTENSION_SHARDINGS = 19 };

// clang-format off
#define FOR_EACH_REFUSAL(X) /* place, what it is for */ \
    X(34,  "memory statistics") \
    X(82,  "compiling for an absent machine") \
    X(89,  "compiling without loading") \
    X(95,  "describing the topology") \
    X(103, "a transfer in pieces") \
    X(112, "an uninitialised buffer") \
    X(113, "running in several processes") \
    X(124, "reading the compile options back") \
    X(131, "bitcasting a buffer")
// clang-format on

#define AS_REFUSAL(place, purpose)                                                                           \
    static Failure *refuse_##place(void) {                                                                   \
        return refuse(STATUS_UNIMPLEMENTED, purpose " is not supported");                                    \
    }
FOR_EACH_REFUSAL(AS_REFUSAL)

static Failure *unsupported(void) {
    return refuse(STATUS_UNIMPLEMENTED, "this part of the PJRT interface is not supported");
}

typedef struct {
    Header header;
    const NamedValue *items;
    size_t count;
} PluginAttributes;

// JAX writes each program for the older of its own StableHLO and this, so newer ops never arrive.
static Failure *plugin_attributes(PluginAttributes *call) {
    static const int64_t version[] = {1, 24, 0};
    static const NamedValue attribute =
        NAMED_VALUE("stablehlo_current_version", VALUE_INTEGERS, .integers = version, COUNT_OF(version));
    call->items = &attribute;
    call->count = 1;
    return NULL;
}

static const char ranks[MAX_RANK + 1];

void *layout_of_rank(int rank) {
    return (void *)&ranks[rank];
}

// As XLA spells it: {2,1,0}.
static Failure *layout_text(BytesQuestion *call) {
    enum { LONGEST_TEXT = 3 * MAX_RANK + 3 };
    char *text = malloc(LONGEST_TEXT);
    if (!text)
        return out_of_memory();
    size_t length = 0;
    text[length++] = '{';
    for (int at = (int)((const char *)call->subject - ranks) - 1; at >= 0; at--)
        length += (size_t)snprintf(text + length, LONGEST_TEXT - length, at ? "%d," : "%d", at);
    text[length++] = '}';
    *call = (BytesQuestion){call->header, call->subject, text, length, text, free};
    return NULL;
}

typedef QUESTION(int type; const int64_t *sizes; size_t rank; void *layout;) DefaultLayout;

static Failure *default_layout(DefaultLayout *call) {
    if (call->rank > MAX_RANK)
        return refuse(STATUS_UNIMPLEMENTED, "an array of over %d dimensions is not supported", MAX_RANK);
    call->layout = layout_of_rank((int)call->rank);
    return NULL;
}

static Failure *buffer_layout(ObjectQuestion *call) {
    const Buffer *buffer = call->subject;
    call->answer = layout_of_rank(buffer->is_token ? 0 : buffer->shape.rank);
    return NULL;
}

// Without this answer, jaxlib would convert every program to HLO to look for them.
static Failure *no_shardings(ListsQuestion *call) {
    *call = (ListsQuestion){call->header, .subject = call->subject};
    return NULL;
}

#define EXTENSION(name, kind, next, ...)                                                                     \
    static const struct {                                                                                    \
        Extension base;                                                                                      \
        AnyFunction functions[sizeof((AnyFunction[]){__VA_ARGS__}) / sizeof(AnyFunction)];                   \
    } name = {{sizeof name, kind, next}, {__VA_ARGS__}}
#define ANY(function) (AnyFunction)(function)

EXTENSION(shardings, EXTENSION_SHARDINGS, NULL, ANY(no_shardings), ANY(no_shardings));
// Types and handlers are not registered here: the client's registry finds them where stock XLA keeps them.
EXTENSION(ffi, EXTENSION_FFI, &shardings.base, ANY(unsupported), ANY(add_user_data), ANY(unsupported));
EXTENSION(layouts, EXTENSION_LAYOUTS, &ffi.base, ANY(do_nothing) /* destroying one */, ANY(layout_text),
          ANY(default_layout), ANY(buffer_layout), ANY(default_layout) /* of a topology */,
          ANY(result_layouts), ANY(parameter_layouts));

static struct {
    Header header, version_header;
    int major, minor;
    AnyFunction functions[PLACES];
} table = {{sizeof table, &layouts}, {sizeof(Header) + 2 * sizeof(int), NULL}, .minor = MINOR_VERSION};

static void fill_table(void) {
#define AS_REFUSAL_ENTRY(place, purpose) ENTRY(place, refuse_##place),
    static const Entry own_entries[] = {ENTRY(3, do_nothing) /* starting */, ENTRY(4, plugin_attributes),
                                        FOR_EACH_REFUSAL(AS_REFUSAL_ENTRY){0}};
    const Entry *const parts[] = {own_entries,      failure_entries, client_entries,     buffer_entries,
                                  transfer_entries, compile_entries, executable_entries, execute_entries};
    for (int place = 0; place < PLACES; place++)
        table.functions[place] = ANY(unsupported);
    for (int part = 0; part < COUNT_OF(parts); part++)
        for (const Entry *entry = parts[part]; entry->function; entry++)
            table.functions[entry->place] = entry->function;
}

FUSEE_API const void *GetPjrtApi(void);

const void *GetPjrtApi(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return &table;
}
